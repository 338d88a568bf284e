"""What reaches the terminal: results on standard output, notes and errors on standard error."""

import io
import json
import math
import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from surefit.runtime.extras import MissingExtra

_INTERRUPTED = 130
_NOTES = "surefit.notes"
# Python arguments that have a flag, as whole words: a path or a column may contain one.
_ARGUMENT = re.compile(
    r"""(?<![^\s(])
    (?: (alpha|certify|loss|max_time|rank) = ["']? ([a-z_]+|\d[\d.e+-]*(?<!\.)) ["']? | max_time )
    (?=[.,:;)]*(?:\s|$))""",
    re.VERBOSE,
)
# Advice about arguments that have no flag.
_REWORDED = {
    "Fit again with warm_start=True to go on.": "Run the command again to let it finish.",
    'patterns="grow" with certify=': "certify=",
}


class _BadInput(click.ClickException):
    exit_code = 2


class Program(click.Group):
    """Turns warnings into notes, and bad input into a short message and exit code 2."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # Names may outrun the locale.
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(in_flags(str(message)))
                return super().invoke(ctx)
        except (ValueError, MissingExtra) as error:
            raise _BadInput(printable(in_flags(str(error)))) from error
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of a pipe has seen enough.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _BadInput(
                f"{place}{error.strerror or error}. Check the path, its permissions and the disk."
            ) from error
        except MemoryError as error:
            raise _BadInput("Memory ran out. Use fewer rows or columns.") from error
        except KeyboardInterrupt:
            # Click would exit with 1, which here means a failed verification.
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


def note(message: str) -> None:
    """Each piece of a long file may give cause for the same one, which is said once."""
    context = click.get_current_context(silent=True)
    said = context.meta.setdefault(_NOTES, {}) if context else {}
    if message not in said:
        said[message] = None
        click.echo(f"Note: {printable(message)}", err=True)


def notes_so_far() -> list[str]:
    return list(click.get_current_context().meta.get(_NOTES, ()))


def show(result: Mapping[str, Any], lines: Iterable[str], *, as_json: bool) -> None:
    """Print a command's result, as one JSON object or as its lines of text."""
    if as_json:
        click.echo(json.dumps(_finite(result), allow_nan=False))
    else:
        click.echo("\n".join(map(printable, lines)))


def in_flags(message: str) -> str:
    """The library's message for the command line: `certify="global"` reads `--certify global`."""

    def flag(found: re.Match[str]) -> str:
        # A fit gets only a share of --max-time, so its own limit is not the user's figure.
        return "--max-time" if found[1] in (None, "max_time") else f"--{found[1]} {found[2]}"

    for advice, reworded in _REWORDED.items():
        message = message.replace(advice, reworded)
    return _ARGUMENT.sub(flag, message)


def printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text.replace("\n", " "))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
