"""`surefit verify`."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import click

import surefit
from surefit.cli import options
from surefit.cli.options import TableFlags
from surefit.cli.terminal import show
from surefit.core.runtime.errors import InputError


@click.command()
@options.model_file
@options.table_file
@options.target
@options.weight
@click.option(
    "--max-time", type=options.POSITIVE, metavar="SECONDS", help="Give up as inconclusive then."
)
@options.scheduler
@options.reading
@options.as_json
def verify(
    model_path: str,
    file: str,
    max_time: float | None,
    scheduler: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Recheck a model's certificate against its training FILE.

    A certificate is about the training objective within its scope, not about errors on new rows.
    """
    from surefit.cli.inputs.cluster import connected, examples_on_cluster
    from surefit.cli.inputs.examples import in_file_terms
    from surefit.cli.inputs.long_files import is_long, long_examples
    from surefit.cli.inputs.model_input import ModelInput
    from surefit.cli.inputs.source import load_model
    from surefit.cli.summary import certified_members
    from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
    from surefit.estimators.tabular.base import proved_whole
    from surefit.estimators.tabular.table_model import TableModel

    flags = TableFlags(**given)
    model, source = load_model(model_path)
    if not certified_members(model):
        raise InputError(
            f"{model_path} holds a {type(model).__name__}, which has no certificate to verify. "
            "Use `surefit score` to judge it."
        )
    is_additive, on_cluster = (
        isinstance(proved_whole(model), AdditiveEstimator),
        scheduler is not None,
    )
    if on_cluster and isinstance(model, TableModel) and not is_additive:
        raise InputError("This model is verified on one machine. Leave --scheduler out.")
    with nullcontext() if scheduler is None else connected(scheduler):
        if is_additive and (on_cluster or (source.schema.has_header and is_long(file))):
            examples = long_examples(file, model, source, flags, on_cluster=on_cluster)
        elif scheduler is None:
            examples = ModelInput.read(file, model, source, flags).examples(needs_weight=True)
        else:
            examples = examples_on_cluster(file, source, flags)
            vars(model).pop("feature_names_in_", None)  # The columns were picked by name already.
        result = surefit.verify(model, examples.X, examples.y, examples.weight, max_time)
    result = replace(result, reason=in_file_terms(result.reason, examples.lines, source.target))
    figures = {"ok": result.ok, "verdict": result.verdict, "reason": result.reason}
    show(figures, [str(result)], as_json=as_json)
    if not result.ok:
        raise SystemExit(1)
