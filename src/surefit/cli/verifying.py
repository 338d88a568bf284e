"""`surefit verify`."""

from contextlib import nullcontext

from surefit.checking import verify
from surefit.cli.cluster import connected
from surefit.cli.cluster_file import examples_on_cluster
from surefit.cli.later_file import LaterFile
from surefit.cli.requests import LabelFlags, Reading
from surefit.cli.source import load_model
from surefit.cli.summary import is_certified
from surefit.cli.terminal import show
from surefit.runtime.errors import InputError
from surefit.tabular.base import TabularEstimator


def run(
    model_path: str,
    file: str,
    flags: LabelFlags,
    reading: Reading,
    *,
    max_time: float | None,
    scheduler: str | None,
    as_json: bool,
) -> bool:
    """Print the verdict, and return whether the certificate holds."""
    model, source = load_model(model_path)
    if not is_certified(model):
        raise InputError(
            f"{model_path} holds a {type(model).__name__}, which has no certificate to verify. "
            "Use `surefit score` to judge it."
        )
    if scheduler is not None and isinstance(model, TabularEstimator):
        raise InputError("A tabular model is verified on one machine. Leave --scheduler out.")
    with nullcontext() if scheduler is None else connected(scheduler):
        if scheduler is None:
            examples = LaterFile(file, model, source, reading).examples(flags, needs_weight=True)
        else:
            examples = examples_on_cluster(file, source, flags)
            vars(model).pop("feature_names_in_", None)  # The columns were picked by name already.
        result = verify(model, examples.X, examples.y, examples.weight, max_time)
    show(
        {"ok": result.ok, "verdict": result.verdict, "reason": result.reason},
        [str(result)],
        as_json=as_json,
    )
    return result.ok
