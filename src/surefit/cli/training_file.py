"""The file of a fit: which column plays which part."""

from collections import Counter
from dataclasses import dataclass, replace

from numpy.typing import NDArray

from surefit.cli.examples import Examples, as_labels, as_numbers, labelled, report_notes
from surefit.cli.names import find_column, find_columns, find_target
from surefit.cli.requests import FitRequest
from surefit.cli.source import Source
from surefit.cli.task import CLASSIFICATION, label_spellings, read_target
from surefit.runtime.errors import InputError
from surefit.tables.notes import excerpt
from surefit.tables.options import ReadOptions
from surefit.tables.table import Table


@dataclass(frozen=True, eq=False)
class TrainingFile:
    examples: Examples
    groups: NDArray | None
    categorical: list[str]
    task: str
    source: Source


def read_training_file(file: str, request: FitRequest, options: ReadOptions) -> TrainingFile:
    table = Table(file, options)
    try:
        return _assign_columns(table, request, options)
    finally:
        report_notes(table)  # They often explain an error, too.


def _assign_columns(table: Table, request: FitRequest, options: ReadOptions) -> TrainingFile:
    names = table.names
    dropped = find_columns(request.drop, names, "--drop")
    categorical = find_columns(request.categorical, names, "--categorical")
    weight = None if request.weight is None else find_column(request.weight, names, "--weight")
    group = None if request.group is None else find_column(request.group, names, "--group")
    others = [name for name in (weight, group, *dropped) if name is not None]
    free = [name for name in names if name not in set(others)]
    target = find_target(request, names) or (free or names)[-1]
    for name, uses in Counter([target, *others, *categorical]).items():
        if uses > 1:
            raise InputError(
                f"Column {excerpt(name)} can be only one of the target, --weight, --group, --drop "
                "and --categorical. Name it once."
            )
    features = [name for name in free if name != target]
    if not features:
        raise InputError(
            f"No column is left to predict {excerpt(target)} from. Drop fewer, or give the "
            "--separator if the file has more columns than were found."
        )

    y, task = read_target(table, target, request.task)
    X = table.infer(features, categorical)
    report_notes(table)
    examples = labelled(table, X, y, weight)
    rows = examples.X.index
    if request.model != "tabular":
        examples = replace(examples, X=as_numbers(table, examples.X))
    spellings = {}
    if task == CLASSIFICATION:
        examples = replace(examples, y=as_labels(examples.y))
        spellings = label_spellings(table, target, examples.y, rows)
    groups = None if group is None else table.text(group).to_numpy(object)[rows]
    source = Source(
        features, table.schema, target, weight, group, dropped, options, spellings, len(rows)
    )
    return TrainingFile(examples, groups, categorical, task, source)
