"""`surefit audit`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from surefit.cli import options
from surefit.cli.inputs.columns import find_roles, match_names
from surefit.cli.options import CLASSIFICATION, REGRESSION, TableFlags
from surefit.cli.terminal import in_flags, note, show, wrapped
from surefit.core.runtime.deadline import Deadline, interruptible
from surefit.core.runtime.errors import InputError

if TYPE_CHECKING:
    from surefit.cli.inputs.examples import TrainingFile
    from surefit.io.foreign.network import ForeignNetwork


def _losses() -> tuple[str, ...]:
    from surefit.checking.auditing import AUDITED_LOSSES

    return tuple(AUDITED_LOSSES)


@click.command()
@click.argument("network", type=click.Path(exists=True, dir_okay=False))
@options.table_file
@click.option(
    "--alpha",
    type=options.POSITIVE,
    help="The penalty: scikit-learn's alpha over its batch size, or torch's weight_decay, "
    "halved under MSELoss. A surefit model brings its own.",
)
@click.option(
    "--held-out",
    type=click.Path(exists=True),
    metavar="FILE",
    help="Rows that NETWORK was not trained on, to see if a lower objective predicts better.",
)
@click.option(
    "--loss",
    type=options.LossChoice(_losses),
    help="By default the network's outputs and the target decide.",
)
@click.option(
    "--certify",
    type=options.SCOPES,
    default="auto",
    show_default=True,
    help="The certificate's scope. Only global proves how near the optimum the network is.",
)
@options.max_time
@options.seed
@options.target
@options.drop
@options.weight
@options.output(
    "MODEL", "Save the model that was started from NETWORK, and has no higher a training objective."
)
@options.reading
@options.as_json
def audit(
    network: str,
    file: str,
    loss: str | None,
    alpha: float | None,
    held_out: str | None,
    seed: int,
    output: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Bound how far NETWORK is from the optimum on its training FILE.

    NETWORK has layers of ReLUs or LeakyReLUs, of which all but the last two are frozen. It is an
    ONNX file, an .npz or .safetensors file of its arrays, or a surefit relu model. FILE holds the
    numbers as the network saw them.
    """
    from surefit.checking.auditing import compare
    from surefit.cli.inputs.source import save_model
    from surefit.cli.outputs import check_output
    from surefit.cli.summary import certificate_lines, summarise

    settings = {name: given.pop(name) for name in ("certify", "max_time")}
    flags = TableFlags(**given)
    if output is not None:
        check_output(output, network, file, *filter(None, [held_out]))
    foreign, training, loss = _read(network, file, flags, loss)
    X, y, weight = training.examples.X, training.examples.y, training.examples.weight
    if alpha is None and foreign.alpha is None:
        raise InputError(f"{network} does not say what penalty it was trained with. Give --alpha.")
    if output is not None and foreign.frozen:
        raise InputError(
            "A model file cannot hold this network's frozen layers. Leave out -o, or use "
            "surefit.audit in Python, whose result has the new model and its features."
        )
    unseen = None
    if held_out is not None:
        examples = _read(network, held_out, replace(flags, weight=None), loss)[1].examples
        unseen = examples.X, examples.y
    with interruptible():
        settings |= {"random_state": seed, "verbose": sys.stderr.isatty()}
        result = compare(foreign, X, y, weight, loss, alpha, unseen, **settings)
        if Deadline().interrupted:
            note("Stopped by Ctrl-C. What follows was proved by then.")
        if output is not None:
            output = save_model(result.model, training.source, X, y, output, proof=True)

    model = summarise(result.model, training.source)
    shared = {key: model.pop(key) for key in ("task", "rows", "features", "target", "classes")}
    figures = shared | {
        "features": X.shape[1],
        "loss": result.model.loss,
        "alpha": result.alpha,
        "bias": result.model.bias,
        "fit_intercept": result.model.fit_intercept,
        "neurons": result.n_neurons,
        "objective": result.objective,
        "suboptimality": result.suboptimality._asdict(),
        "frozen_layers": len(foreign.frozen),
        "held_out": result.held_out and result.held_out._asdict(),
        "model": {key: value for key, value in model.items() if not key.endswith("_scores")},
        "notes": list(result.notes),
        "output": output,
    }
    lines = [
        *(line for sentence in in_flags(str(result)).splitlines() for line in wrapped(sentence)),
        "",
        *certificate_lines(result.model, "The new model's certificate"),
        *([] if output is None else ["", f"Saved {output}"]),
    ]
    show(figures, lines, as_json=as_json)


def _read(
    network: str, file: str, flags: TableFlags, loss: str | None
) -> tuple[ForeignNetwork, TrainingFile, str]:
    """The network with its features named as in the file, the file's rows, and the loss."""
    from surefit.checking.auditing import guessed_loss, stated_loss
    from surefit.cli.inputs.examples import numeric_features, open_table, read_columns, read_target
    from surefit.cli.inputs.model_input import options_as_in_fit
    from surefit.cli.inputs.source import Source, load_model
    from surefit.core.losses import LOSSES
    from surefit.core.tables.schema import Schema
    from surefit.io.foreign.sources import read_network_file
    from surefit.io.model_file.container import is_model_file

    foreign = read_network_file(network)
    # Only a surefit model remembers its fit's flags.
    source = load_model(network)[1] if is_model_file(network) else Source([], Schema())
    reading, loss = options_as_in_fit(source, flags), stated_loss(foreign, loss)
    with open_table(file, reading) as table:
        found = match_names(source.schema.names, table.names)
        if flags.target is None and flags.target_column is None:
            flags = replace(flags, target=found.get(source.target or ""))
        if flags.weight is None and source.weight is not None:
            flags = replace(flags, weight=found.get(source.weight, source.weight))
        features = _named_as_in(table.names, table.grid.has_header, foreign.feature_names or [])
        roles = find_roles(table.names, _without_spare_columns(flags, features, table.names))

        target = table.infer([roles.target])[roles.target].dropna()
        has_fractions = target.dtype.kind == "f" and (target % 1).any()
        if foreign.n_outputs > 1 and (not LOSSES[loss].classifies if loss else has_fractions):
            raise InputError(
                f"The network has {foreign.n_outputs} outputs, so the target must hold classes. "
                "To audit a regressor with several targets, use surefit.audit in Python."
            )
        loss = loss or guessed_loss(foreign.n_outputs, target)
        task = CLASSIFICATION if LOSSES[loss].classifies else REGRESSION
        y, task = read_target(table, roles.target, task, to_regress="a regressor")
        training = read_columns(table, roles, y, task, reading)
        training.examples.X = numeric_features(table, training.examples.X, offer_tabular=False)
    return replace(foreign, feature_names=features), training, loss


def _named_as_in(names: list[str], has_header: bool, features: list[str]) -> list[str] | None:
    """The network's `features` as the file spells them, or None if only positions can match."""
    found = match_names(features, names)
    # Where either side had no header, its names are made up.
    is_nameless = not has_header or all(name.startswith("column_") for name in features)
    if not features or (is_nameless and len(found) < len(features)):
        return None
    return [found.get(name, name) for name in features]


def _without_spare_columns(
    flags: TableFlags, features: list[str] | None, names: list[str]
) -> TableFlags:
    """A network that names its features needs no --drop, and none of them is the target."""
    if features is None:
        return flags
    roles = find_roles(names, flags)
    spare = [name for name in roles.features if name not in features]
    if roles.target in features and spare and not (flags.target or flags.target_column):
        flags = replace(flags, target=spare.pop())
    return replace(flags, drop=(*roles.dropped, *spare))
