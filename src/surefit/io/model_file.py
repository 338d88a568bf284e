"""Saving and loading. docs/model-files.md defines the format."""

from typing import Any

from surefit.io.atomic import StrPath, write_atomically
from surefit.io.container import ModelFileError, damaged, pack, unpack
from surefit.io.estimator_records import NETWORK_ESTIMATORS, estimator_record, read_estimator
from surefit.io.feature_records import FEATURE_ESTIMATORS, feature_record, read_feature_estimator
from surefit.io.fields import Record
from surefit.io.tabular_records import TABULAR_ESTIMATORS, read_tabular, tabular_record
from surefit.networks import ParallelNetwork
from surefit.runtime.errors import InputError

_SAVABLE = [
    *TABULAR_ESTIMATORS.values(),
    *(entry[0] for entry in (*NETWORK_ESTIMATORS.values(), *FEATURE_ESTIMATORS.values())),
]


def save(model: Any, path: StrPath, *, proof: bool = True) -> None:
    """Write a fitted estimator to one file. If that fails, an existing file stays whole.

    The proof has a number per training row and reveals the training residuals. With `proof=False`
    the model predicts the same and keeps its certificate's figures, but cannot be verified.
    """
    write_model(model, path, proof=proof, source=None)


def load(path: StrPath) -> Any:
    """Read the estimator that `save` wrote. Nothing in the file is run as code.

    Raises ValueError, with the cause, for a truncated, damaged, foreign or newer file.
    """
    return read_model(path)[0]


def write_model(model: Any, path: StrPath, *, proof: bool, source: Record | None) -> None:
    """`save`, with a JSON record of how the training file was read."""
    if type(model) not in _SAVABLE:
        raise InputError(
            f"A model file cannot hold a {type(model).__name__}. "
            "Call save(model, path) with one of surefit's own estimators."
        )
    write_atomically(path, pack(_record(model, proof), source, _oldest_version(model)))


def read_model(path: StrPath) -> tuple[Any, Record | None]:
    """`load`, with the record that `write_model` was given."""
    try:
        record, source = unpack(path)
        if record["estimator"] in FEATURE_ESTIMATORS:
            return read_feature_estimator(record), source
        from_record = read_tabular if record["estimator"] in TABULAR_ESTIMATORS else read_estimator
        return from_record(record), source
    except ModelFileError:
        raise
    except KeyError as error:
        raise damaged(path, f"{error!s:.80} is missing or unknown") from error
    except (AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path, f"{error!s:.200}") from error


def _record(model: Any, proof: bool) -> Record:
    if type(model).__name__ in FEATURE_ESTIMATORS:
        return feature_record(model)
    to_record = tabular_record if type(model).__name__ in TABULAR_ESTIMATORS else estimator_record
    return to_record(model, proof=proof)


def _oldest_version(model: Any) -> int:
    """The first format that holds the model, so that as many releases as possible open it."""
    is_parallel = isinstance(getattr(model, "network_", None), ParallelNetwork)
    return 2 if is_parallel or type(model).__name__ in FEATURE_ESTIMATORS else 1
