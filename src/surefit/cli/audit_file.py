"""The training file of a network that was trained elsewhere."""

from dataclasses import replace

import pandas as pd

from surefit.checking.loss_choice import (
    CLASSIFICATION_LOSSES,
    REGRESSION_LOSSES,
    guessed_loss,
    stated_loss,
)
from surefit.cli.later_file import options_as_in_fit
from surefit.cli.names import match_names
from surefit.cli.requests import AuditRequest, Reading
from surefit.cli.source import Source
from surefit.cli.task import CLASSIFICATION, REGRESSION, read_target
from surefit.cli.training_file import TrainingFile, find_roles, in_numbers, opened, read_columns
from surefit.io.foreign import ForeignNetwork
from surefit.runtime.errors import InputError
from surefit.tables.options import ReadOptions
from surefit.tables.table import Table


def read_audit_file(
    file: str,
    foreign: ForeignNetwork,
    source: Source | None,
    request: AuditRequest,
    reading: Reading,
) -> tuple[TrainingFile, ForeignNetwork, str]:
    """The rows, the network with its columns named as in the file, and the loss.

    `source` is what a surefit model remembers of its fit.
    """
    options = ReadOptions(**reading) if source is None else options_as_in_fit(source, reading)
    loss = stated_loss(foreign, request.loss)
    with opened(file, options) as table:
        foreign = _named_as_in(table, foreign)
        if source is not None:
            request = _as_in_fit(request, source, table.names)
        request = _without_spare_columns(request, foreign.feature_names, table.names)
        roles = find_roles(table.names, request)
        loss = _loss_for(table.infer([roles.target])[roles.target].dropna(), foreign, loss)
        task = CLASSIFICATION if loss in CLASSIFICATION_LOSSES else REGRESSION
        y, task = read_target(table, roles.target, task, to_regress="a regressor")
        training = read_columns(table, roles, y, task, options)
        return in_numbers(table, training, offer_tabular=False), foreign, loss


def _loss_for(target: pd.Series, foreign: ForeignNetwork, stated: str | None) -> str:
    has_fractions = target.dtype.kind == "f" and (target % 1).any()
    if foreign.n_outputs > 1 and (stated in REGRESSION_LOSSES or (not stated and has_fractions)):
        raise InputError(
            f"The network has {foreign.n_outputs} outputs, so the target must hold classes. "
            "To audit a regressor with several targets, use surefit.audit in Python."
        )
    return stated or guessed_loss(foreign.n_outputs, target)


def _named_as_in(table: Table, foreign: ForeignNetwork) -> ForeignNetwork:
    own = foreign.feature_names or []
    found = match_names(own, table.names)
    # Where either side had no header, its names are made up, and only positions can match.
    is_nameless = not table.grid.has_header or all(name.startswith("column_") for name in own)
    if not own or (is_nameless and len(found) < len(own)):
        return replace(foreign, feature_names=None)
    return replace(foreign, feature_names=[found.get(name, name) for name in own])


def _as_in_fit(request: AuditRequest, source: Source, names: list[str]) -> AuditRequest:
    found = match_names(source.schema.names, names)
    if request.target is None and request.target_column is None:
        request = replace(request, target=found.get(source.target or ""))
    if request.weight is None and source.weight is not None:
        request = replace(request, weight=found.get(source.weight, source.weight))
    return request


def _without_spare_columns(
    request: AuditRequest, features: list[str] | None, names: list[str]
) -> AuditRequest:
    """A network that names its features needs no --drop, and none of them is the target."""
    if features is None:
        return request
    roles = find_roles(names, request)
    spare = [name for name in roles.features if name not in features]
    if roles.target in features and spare and not (request.target or request.target_column):
        request = replace(request, target=spare.pop())
    return replace(request, drop=(*roles.dropped, *spare))
