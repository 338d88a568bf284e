"""The `surefit` program: its commands, and how errors become messages and exit codes."""

import gc
import io
import sys
import warnings
from typing import Any

import click

from surefit import __version__
from surefit.cli.commands.audit import audit
from surefit.cli.commands.export import export
from surefit.cli.commands.fit import fit
from surefit.cli.commands.inspect import inspect
from surefit.cli.commands.ntk import ntk
from surefit.cli.commands.predict import predict
from surefit.cli.commands.report import report
from surefit.cli.commands.reproduce import reproduce
from surefit.cli.commands.score import score
from surefit.cli.commands.verify import verify
from surefit.cli.terminal import in_flags, note, printable
from surefit.core.runtime.errors import MissingExtra

_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 50_000


class _BadInput(click.ClickException):
    exit_code = 2


class _Program(click.Group):
    """Turns warnings into notes, and bad input into a short message and exit code 2."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """As a process. Searching the libraries' objects for garbage would take a fifth of it."""
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        try:
            return super().__call__(*arguments, **options)
        finally:
            gc.freeze()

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


@click.group(
    cls=_Program,
    commands=[audit, export, fit, inspect, ntk, predict, report, reproduce, score, verify],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="surefit")
def main() -> None:
    """Train ReLU networks on tables, and recheck what was proved about their training.

    The default model is an additive network that is proved optimal, unless a blend with networks
    trained by Adam predicts better. No certificate is about errors on new rows.

    FILE is delimited text, xlsx, xls, ods, ARFF, JSON lines, Parquet or Feather, plain or gzipped;
    a folder of Parquet files; or - for standard input. The exit code is 0 for success, 1 for a
    failed verification and 2 for bad input or usage.
    """
