"""What `fit` was told about its file. The model file keeps it for the other commands."""

from dataclasses import asdict, dataclass, field
from typing import Any

from surefit.estimators.base import ConvexEstimator
from surefit.io.container import damaged
from surefit.io.fields import has_declared_types, require
from surefit.io.model_file import read_model
from surefit.tables.options import ReadOptions
from surefit.tables.schema import Schema


@dataclass(frozen=True)
class Source:
    """`spellings` has the training file's way of writing a label, such as TRUE or +1."""

    features: list[str]
    schema: Schema
    target: str | None = None
    weight: str | None = None
    group: str | None = None
    dropped: list[str] = field(default_factory=list)
    options: ReadOptions = field(default_factory=ReadOptions)
    spellings: dict[str, str] = field(default_factory=dict)
    rows: int | None = None
    validation_scores: dict[str, float] = field(default_factory=dict)
    baseline_scores: dict[str, float] = field(default_factory=dict)

    def to_record(self) -> dict[str, Any]:
        record = asdict(self)
        # The schema has the sheet, as a preference. Earlier releases know it in neither place.
        del record["options"]["sheet"]
        if self.schema.sheet is None:
            del record["schema"]["sheet"]
        return record


def load_model(path: str) -> tuple[Any, Source]:
    """A model that was saved from Python knows only its features, and gets a source of those."""
    model, record = read_model(path)
    try:
        source = _source_of_features(model) if record is None else _read_source(record)
        require(len(set(source.features)) == model.n_features_in_, "the features do not fit")
        require(source.validation_scores.keys() == source.baseline_scores.keys(), "scores differ")
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise damaged(path, "its record of the training file cannot be read") from error
    if isinstance(model, ConvexEstimator):
        try:
            model._check_parameters()
        except ValueError as error:
            raise damaged(path, "an argument of its estimator is out of range") from error
    return model, source


def _read_source(record: dict[str, Any]) -> Source:
    schema, options = Schema.from_dict(record["schema"]), ReadOptions(**record["options"])
    source = Source(**{**record, "schema": schema, "options": options})
    require(has_declared_types(source), "a field has the wrong type")
    return source


def _source_of_features(model: Any) -> Source:
    has_names = hasattr(model, "feature_names_in_")
    positions = (f"column_{position + 1}" for position in range(model.n_features_in_))
    features = list(model.feature_names_in_ if has_names else positions)
    return Source(
        features,
        Schema(names=features, has_header=has_names),
        validation_scores=getattr(model, "validation_scores_", {}),
        baseline_scores=getattr(model, "baseline_scores_", {}),
    )
