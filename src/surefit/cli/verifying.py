"""`surefit verify`."""

from surefit.checking import verify
from surefit.cli.later_file import LaterFile
from surefit.cli.requests import LabelFlags, Reading
from surefit.cli.source import load_model
from surefit.cli.summary import is_certified
from surefit.cli.terminal import show
from surefit.runtime.errors import InputError


def run(
    model_path: str,
    file: str,
    flags: LabelFlags,
    reading: Reading,
    *,
    max_time: float | None,
    as_json: bool,
) -> bool:
    """Print the verdict, and return whether the certificate holds."""
    model, source = load_model(model_path)
    if not is_certified(model):
        raise InputError(
            f"{model_path} holds a {type(model).__name__}, which has no certificate to verify. "
            "Use `surefit score` to judge it."
        )
    examples = LaterFile(file, model, source, reading).examples(flags, needs_weight=True)
    result = verify(model, examples.X, examples.y, sample_weight=examples.weight, max_time=max_time)
    show(
        {"ok": result.ok, "verdict": result.verdict, "reason": result.reason},
        [str(result)],
        as_json=as_json,
    )
    return result.ok
