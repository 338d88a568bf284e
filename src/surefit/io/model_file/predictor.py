"""The part of a table model's record that predicts. It needs neither scikit-learn nor numba."""

from dataclasses import replace

import numpy as np

from surefit.core.fields import (
    NUMBER,
    TEXT,
    Field,
    Record,
    array,
    field,
    member_of,
    nested,
    number,
    optional,
    read_fields,
    require,
    tensor,
    write_fields,
)
from surefit.core.metrics import Scores
from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.encoding.columns import (
    OneHotColumn,
)
from surefit.estimators.tabular.encoding.targets import Target
from surefit.estimators.tabular.prediction.additive import AdditivePredictor
from surefit.estimators.tabular.prediction.interface import Predictor
from surefit.estimators.tabular.prediction.intervals import summarised
from surefit.estimators.tabular.prediction.predictor import (
    AdditiveMember,
    Blend,
    BlendMember,
    IdEffects,
    Link,
    TabularPredictor,
    Trend,
)
from surefit.io.atomic import StrPath
from surefit.io.model_file.additive import read_additive_predictor, read_response, response_record
from surefit.io.model_file.container import reporting_damage, unpack
from surefit.io.model_file.table_parts import (
    ENDS,
    NAME,
    column_record,
    encoder_record,
    limits_record,
    read_column,
    read_encoder,
    read_error_model,
    read_limits,
    read_schema,
    read_target,
    require_same_columns,
    table_record,
    target_record,
)
from surefit.networks.relu import ReLUNetwork

_OLD_MARGIN = 0.5


def load_predictor(path: StrPath) -> tuple[Predictor | None, Record | None]:
    """A file's predictor, or None if its model takes no raw table, with the record of its source.

    Certificates and arguments are neither read nor checked.
    """
    with reporting_damage(path):
        record, source = unpack(path)
        if record["estimator"] in ("AdditiveRegressor", "AdditiveClassifier"):
            return read_additive_predictor(record), source
        if record["estimator"] not in ("TabularRegressor", "TabularClassifier"):
            return None, source
        additive = read_additive_predictor(record["additive"]) if "additive" in record else None
        if additive and "members" not in record:
            return additive, source
        record = in_current_format(record)
        networks = [ReLUNetwork.from_record(each["model"]["network"]) for each in record["members"]]
        return read_predictor(record, networks, additive), source


# Members, and what a blend adds to them.

_MEMBER = {"style": TEXT, "share": NUMBER, "temperature": NUMBER}


def _member_records(predictor: TabularPredictor) -> list[Record]:
    """Without their networks. Each repeats the target."""
    target = target_record(predictor.blends[0].target)
    return [
        encoder_record(member.encoder)
        | {"target": target, **write_fields(_MEMBER, member), "for_known_ids": place > 0}
        for place, blend in enumerate(predictor.blends)
        for member in blend.members
    ]


def _read_member(record: Record, network: ReLUNetwork, target: Target, own: Target) -> BlendMember:
    member = BlendMember(network, read_encoder(record), **read_fields(_MEMBER, record))
    is_positive = member.share > 0 and member.temperature > 0
    require(is_positive, "a network's share or temperature is not positive")
    require(network.n_features == member.encoder.width, "a network does not fit its columns")
    fits = all(np.array_equal(vars(own)[key], value) for key, value in vars(target).items())
    require(
        fits and len(network.output_bias) == target.n_outputs, "a network does not fit the target"
    )
    return member


def _read_id_effects(record: Record, n_outputs: int) -> IdEffects:
    if not isinstance(column := read_column(record), OneHotColumn):
        raise ValueError("its IDs are no category")
    return IdEffects(column, array(record, "values", (column.width, n_outputs)))


_ID_EFFECTS = Field(
    lambda effects: column_record(effects.column) | {"values": effects.values},
    lambda record, key, sizes: _read_id_effects(record[key], sizes["c"]),
)
_TREND = nested(Trend, name=NAME, kind=member_of(Kind), **ENDS, origin=NUMBER, slope=tensor("c"))
_ADJUSTMENT = {
    "shift": tensor("c"),
    "trend": optional(_TREND),
    "id_effects": optional(_ID_EFFECTS),
    "training_error": optional(NUMBER),
}


# The whole.


def predictor_record(predictor: TabularPredictor) -> Record:
    """Without the columns' names and the members' networks, which the estimator's record has."""
    record = table_record(predictor)
    if any(blend.additive for blend in predictor.blends):
        shares = [blend.additive.share if blend.additive else 0.0 for blend in predictor.blends]
        record["additive_shares"] = np.array(shares)
    if link := predictor.link:
        own = {"target": target_record(link.target), "size": link.size}
        record["link"] = response_record(link.response) | own
    return record | {
        "limits": limits_record(predictor.limits),
        "adjustments": [write_fields(_ADJUSTMENT, blend) for blend in predictor.blends],
        "members": _member_records(predictor),
    }


def read_predictor(
    record: Record, networks: list[ReLUNetwork], additive: AdditivePredictor | None
) -> TabularPredictor:
    """From a record of the current format, and the networks of its members."""
    schema, members = read_schema(record), field(record, "members", list)
    require(members, "it has no network")
    target = read_target(members[0], record["estimator"])
    blends = [
        Blend(target, [], **read_fields(_ADJUSTMENT, each, {"c": target.n_outputs}))
        for each in field(record, "adjustments", list)
    ]
    places = [int(field(member, "for_known_ids", bool)) for member in members]
    is_whole = set(places) == set(range(len(blends))) and places == sorted(places)
    require(is_whole, "a blend lacks its networks")
    for place, member, network in zip(places, members, networks, strict=True):
        own = read_target(member, record["estimator"])
        blends[place].members.append(_read_member(member, network, target, own))
    if errors := field(record, "error_models", list):
        require(len(errors) == len(blends), "a blend lacks its sizes of errors")
        pairs = zip(blends, errors, strict=True)
        blends = [replace(blend, error_model=read_error_model(own)) for blend, own in pairs]
    link = _read_link(record, target) if "link" in record else None
    if additive:
        shares = array(record, "additive_shares", (len(blends),)).tolist()
        require(min(shares) >= 0 and 0 < max(shares) < 1, "a share is out of range")
        fits = (additive.schema.names, additive.target.n_outputs) == (
            schema.names,
            target.n_outputs,
        )
        require(fits, "the additive network does not fit the blend")
        blends = [
            replace(blend, additive=AdditiveMember.of(additive, share, link)) if share else blend
            for blend, share in zip(blends, shares, strict=True)
        ]
    require(additive or "additive_shares" not in record, "a blend lacks its additive network")
    ends = read_limits(record["target_range"]), read_limits(record["limits"])
    predictor = TabularPredictor.of(schema, blends, *ends, link)
    require(len(blends) == 1 or predictor.known_ids, "it has no known IDs")
    require_same_columns(predictor, [column for blend in blends for column in blend.columns])
    for trend in (blend.trend for blend in blends if blend.trend):
        require(
            predictor.schema.fields[trend.name].kind is trend.kind,
            "a trend does not fit its column",
        )
    return predictor


def _read_link(record: Record, unit: Target) -> Link:
    own, names = record["link"], read_schema(record).names
    target = read_target(own, record["estimator"])
    link = Link(read_response(own, target), target, unit, number(own, "size"))
    require(set(link.response.columns) <= set(names), "the exposure or offset is no column")
    require(link.size > 0 and target.width == 1, "the link does not fit the target")
    return link


# Formats 1 and 2, rewritten as format 3 has them.


def in_current_format(record: Record) -> Record:
    if "alpha_path" not in record:
        record = _from_version_1(record)
    return record if "adjustments" in record else _from_version_2(record)


def current_scores(scores: Record, *, is_binary: bool) -> Scores:
    """Formats 1 and 2 summed the Brier score over both of two classes."""
    halved = "brier" if is_binary else None
    return {name: number(scores, name) / (2 if name == halved else 1) for name in scores}


def _from_version_1(record: Record) -> Record:
    """Such a model has one plain member."""
    plain = {"gains": None, "mixing": None, "style": "plain", "share": 1.0, "temperature": 1.0}
    members = [plain | member for member in field(record, "members", list)]
    require(len(members) < 2, "its networks have no shares")
    return record | {"alpha_path": [], "importances": None, "error_sizes": None, "members": members}


def _from_version_2(record: Record) -> Record:
    """Such a model has one blend, which is neither shifted nor cut, and intervals of one width."""
    members = [member | {"for_known_ids": False} for member in field(record, "members", list)]
    require(members, "it has no network")
    scaled = {c["name"]: c for each in members for c in each["columns"] if c["kind"] == "scaled"}
    varying = (c for c in scaled.values() if c["low"] < c["high"])
    n_outputs = len(members[0]["model"]["network"]["output_bias"])
    terms = dict.fromkeys(("trend", "id_effects", "training_error"))
    errors, target = record["error_sizes"], members[0]["target"]
    return record | {
        **dict.fromkeys(("time_column", "id_column")),
        **dict.fromkeys(("validation_split", "known_id_split"), ""),
        **{key: {"low": None, "high": None} for key in ("target_range", "limits")},
        "validation_scores": current_scores(record["validation_scores"], is_binary=n_outputs == 1),
        "baseline_scores": current_scores(record["baseline_scores"], is_binary=n_outputs == 1),
        "known_id_scores": {},
        "ranges": [c | {"kind": c["reads"], "margin": _OLD_MARGIN} for c in varying],
        "zones": [],
        "file_types": {},
        "adjustments": [{"shift": np.zeros(n_outputs)} | terms],
        "error_models": [] if errors is None else [_error_model(errors, number(target, "scale"))],
        "members": members,
    }


def _error_model(record: Record, scale: float) -> Record:
    sizes = array(record, "sizes", (None,))
    require(len(sizes) and scale > 0, "it has no held-out errors")
    coverages, sizes = summarised(sizes / scale, array(record, "coverages", sizes.shape))
    encoder: Record = {"columns": [], "gains": None, "mixing": None}
    return encoder | {"coverages": coverages, "sizes": sizes, "weights": np.zeros(1), "rates": []}
