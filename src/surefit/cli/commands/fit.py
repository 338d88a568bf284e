"""`surefit fit`."""

import re
import sys
import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import surefit
from surefit.cli import options
from surefit.cli.options import CLASSIFICATION, REGRESSION, TableFlags
from surefit.cli.terminal import show
from surefit.core.runtime.deadline import interruptible
from surefit.core.runtime.errors import InputError

# For each --model, the names in `surefit` of its regressor and classifier.
_ESTIMATORS = {
    "tabular": ("TabularRegressor", "TabularClassifier"),
    "additive": ("AdditiveRegressor", "AdditiveClassifier"),
    "relu": ("ReLURegressor", "ReLUClassifier"),
    "gated": ("GatedReLURegressor", "GatedReLUClassifier"),
    "parallel": ("ParallelReLURegressor", "ParallelReLUClassifier"),
}
# The flags that go to the estimator as they are.
_LOSS_FLAGS = "loss", "tweedie_power", "quantile"
_PARAMETERS = "alpha", "certify", "widths", "rank", "gated", "max_time", *_LOSS_FLAGS
# The flags that shape an additive model's terms.
_TERM_FLAGS = "increasing", "decreasing", "interactions"
# The models that encode raw columns, and hold rows out themselves.
_FOR_TABLES = ["tabular", "additive"]
# The flags that only some models can use: those models, and why the others cannot.
_ONLY_FOR = {
    "categorical": (_FOR_TABLES, "takes only numbers"),
    "time": (_FOR_TABLES, "holds out rows at random"),
    "certify": (["relu", "tabular", "parallel"], "has only one scope"),
    **dict.fromkeys(["increasing", "decreasing"], (_FOR_TABLES, "is no sum of terms")),
    "interactions": (["additive"], "does not take a list or a count of pairs"),
    **dict.fromkeys(["widths", "rank", "gated"], (["parallel"], "has no subnetworks")),
}


def _widths(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) < 2 or not all(re.fullmatch("[1-9][0-9]{0,8}", part) for part in parts):
        remedy = "Give two or more small whole numbers above 0, such as 2,1."
        raise click.BadParameter(f"{text!r} cannot be used. {remedy}")
    return tuple(map(int, parts))


def _losses() -> tuple[str, ...]:
    from surefit.core.losses import loss_names

    return loss_names(classifies=False)


def _columns(flag: str, about: str) -> options.Decorator:
    return click.option(flag, multiple=True, metavar="COLUMN", help=f"{about} Repeatable.")


@click.command()
@options.table_file
@options.target
@options.output("MODEL", "The model file.  [default: FILE's name with .surefit, in this folder]")
@click.option(
    "--model",
    type=click.Choice(list(_ESTIMATORS)),
    default="tabular",
    show_default=True,
    help="tabular encodes the columns, and keeps an additive network that is proved optimal, "
    "unless a blend with networks trained by Adam is better. additive fits only its readable "
    "curves and pairs. The others take only numbers.",
)
@click.option(
    "--task",
    type=click.Choice([REGRESSION, CLASSIFICATION]),
    help="By default numbers are classes only if they are two, or named or typed as codes.",
)
@click.option(
    "--alpha",
    type=options.POSITIVE,
    help="The penalty. Given it, relu, gated and parallel take the columns unscaled.  [default: "
    "chosen on held-out rows]",
)
@click.option(
    "--loss",
    type=options.LossChoice(_losses),
    metavar="NAME",
    help="A regression's loss: squared_error, huber, quantile, or with a log link poisson, gamma "
    "or tweedie.  [default: chosen for tabular and additive, else squared_error]",
)
@click.option(
    "--tweedie-power",
    type=click.FloatRange(1, 2, min_open=True, max_open=True),
    metavar="P",
    help="Use the Tweedie loss, with this power.  [default: 1.5]",
)
@click.option(
    "--quantile",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="Q",
    help="Use the quantile loss, and predict this quantile.  [default: 0.5]",
)
@click.option(
    "--exposure",
    metavar="COLUMN",
    help="How long each row was at risk. The model learns a rate, and predicts totals.",
)
@click.option("--offset", metavar="COLUMN", help="Add it to the model, on the link's scale.")
@_columns(
    "--increasing",
    "The prediction, or the chance of the last class in sorted order, may only rise with it. For "
    "tabular and additive.",
)
@_columns("--decreasing", "The same, but it may only fall.")
@click.option(
    "--interactions",
    multiple=True,
    metavar="N|A:B",
    help="The most pairs to use, or a pair of columns to allow. Pairs are repeatable. For additive "
    "only.  [default: auto]",
)
@click.option(
    "--certify",
    type=click.Choice([*options.SCOPES.choices, "additive"]),
    help="The certificate's scope. neurons covers only the output weights, and patterns is local. "
    "additive, for tabular, covers the whole model. Not for --model additive or gated.",
)
@click.option(
    "--widths",
    type=_widths,
    metavar="M1,M2",
    help="A subnetwork's hidden layers. For parallel only.  [default: 2,1]",
)
@click.option(
    "--rank",
    type=click.IntRange(min=1),
    metavar="N",
    help="Train on N leading directions of the features. For parallel only.",
)
@click.option("--gated", is_flag=True, help="Fix which units are on. For parallel only.")
@options.max_time
@options.seed
@options.drop
@_columns("--categorical", "Take a column's numbers as categories. For tabular and additive.")
@options.weight
@click.option("--group", metavar="COLUMN", help="Hold out rows together that share its value.")
@click.option(
    "--time",
    metavar="COLUMN",
    help="The column that says when rows happened, or none. Later rows are then held out. For "
    "tabular and additive.  [default: found by measuring]",
)
@click.option("--no-proof", is_flag=True, help="Leave out the proof that verify needs.")
@options.scheduler
@options.reading
@options.as_json
def fit(
    file: str,
    output: str | None,
    model: str,
    task: str | None,
    seed: int,
    no_proof: bool,
    scheduler: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Train a model on FILE and save it. The target is the last column, unless you name one."""
    parameters = {name: value for name in _PARAMETERS if (value := given.pop(name))}
    terms = {name: given.pop(name) for name in _TERM_FLAGS}
    flags = TableFlags(**given)
    _check_flags(model, given | parameters | terms, on_cluster=scheduler is not None)
    parameters |= _implied_loss(parameters)
    task = _implied_task(task, model, given | parameters)

    from surefit.cli.fitting import fit_network, fit_tabular, response_arguments, term_arguments
    from surefit.cli.inputs.cluster import connected, read_on_cluster
    from surefit.cli.inputs.examples import naming_lines, read_training_file
    from surefit.cli.inputs.long_files import is_long, read_long_file
    from surefit.cli.inputs.source import save_model
    from surefit.cli.outputs import check_output
    from surefit.cli.scoring import baseline_warning
    from surefit.cli.summary import summarise, summary_lines
    from surefit.core.runtime.validation import WildTargetWarning

    if output is None:
        name = "model" if file == "-" else Path(file).absolute().name.removesuffix(".gz")
        output = f"{Path(name).stem}.surefit"
    check_output(output, file)
    with nullcontext() if scheduler is None else connected(scheduler):
        if model == "additive" and (scheduler is not None or is_long(file)):
            training = read_long_file(file, flags, task, on_cluster=scheduler is not None)
        elif scheduler is None:
            training = read_training_file(file, flags, task, is_tabular=model in _FOR_TABLES)
        else:
            training = read_on_cluster(file, flags, task)
        parameters |= response_arguments(training, flags, by_name=model in _FOR_TABLES)
        if model in _FOR_TABLES:
            parameters |= term_arguments(training, parameters, **terms)
        elif "alpha" not in parameters:
            parameters |= {"alpha": "auto", "standardize": True}
        estimator = getattr(surefit, _ESTIMATORS[model][training.task == CLASSIFICATION])(
            random_state=seed, verbose=sys.stderr.isatty(), **parameters
        )
        train = fit_tabular if model in _FOR_TABLES else fit_network
        # Reading the file has named the lines of outlying targets.
        with interruptible(), warnings.catch_warnings(action="ignore", category=WildTargetWarning):
            with naming_lines(training.examples.lines, training.source.target):
                scores, baseline = train(estimator, training)
            source = replace(training.source, validation_scores=scores, baseline_scores=baseline)
            X, y = training.examples.X, training.examples.y
            output = save_model(estimator, source, X, y, output, proof=not no_proof)
    summary = summarise(estimator, source) | {"proof": not no_proof, "output": output}
    lines = [*summary_lines(estimator, summary), "", f"Saved {output}"]
    show({"below_baseline": baseline_warning(estimator, source)} | summary, lines, as_json=as_json)


def _implied_loss(parameters: dict[str, Any]) -> dict[str, str]:
    implied: dict[str, str] = {}
    for name, loss in ("tweedie_power", "tweedie"), ("quantile", "quantile"):
        if name in parameters:
            if (other := (parameters | implied).get("loss", loss)) != loss:
                raise InputError(
                    f"{_flag(name)} is for --loss {loss}, not {other}. Ask for one loss."
                )
            implied["loss"] = loss
    return implied


def _implied_task(task: str | None, model: str, flags: dict[str, Any]) -> str | None:
    """Claims are often just 0 or 1, and would pass for classes."""
    for name in ("loss", "exposure") if model in _FOR_TABLES else ("loss", "exposure", "offset"):
        if flags.get(name) is not None:
            if task == CLASSIFICATION:
                raise InputError(
                    f"With --model {model}, --{name} is for regressions, so it cannot go with "
                    "--task classification. Leave one of the two out."
                )
            return REGRESSION
    return task


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _check_flags(model: str, flags: dict[str, Any], *, on_cluster: bool) -> None:
    """Refuse flags that contradict each other, before anything is read."""
    given = {name for name, value in flags.items() if value not in (None, ())}
    if on_cluster and model == "tabular":
        raise InputError(
            f"--model {model} needs the table on one machine, so it cannot use "
            "--scheduler. Give --model gated, relu, parallel or additive."
        )
    local = [f"--{name}" for name in ("group", "rank") if name in given]
    local += [
        f"--certify {scope}" for scope in ("patterns", "global") if flags.get("certify") == scope
    ]
    if on_cluster and local and model != "additive":
        raise InputError(
            f"{local[0]} needs all rows on one machine, so it cannot go with --scheduler. "
            "Leave one of the two out."
        )
    for name, (models, reason) in _ONLY_FOR.items():
        if name in given and model not in models:
            raise InputError(
                f"--model {model} {reason}, so it cannot use {_flag(name)}. "
                f"Leave the flag out, or use --model {models[0]}."
            )
    if flags.get("certify") == "additive" and model != "tabular":
        raise InputError(f"--model {model} is no additive network. Leave --model out.")
    if given >= {"certify", "gated"}:
        raise InputError(
            "--gated always certifies its gates, so it cannot use --certify. "
            "Leave one of the two out."
        )
