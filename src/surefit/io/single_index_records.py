"""What a fitted `SingleIndexRegressor` holds, to and from its record in a model file."""

from typing import Any

from surefit.io.fields import Record, array, count, floats, number, require

_ARRAYS = ("direction", "mean", "scale", "link_weights", "link_bias", "link_coef")


def single_index_record(model: Any) -> Record:
    arrays = {name: floats(getattr(model, f"{name}_")) for name in _ARRAYS}
    return arrays | {"intercept": float(model.intercept_), "n_iter": int(model.n_iter_)}


def read_single_index(record: Record, model: Any) -> None:
    model.link_weights_ = array(record, "link_weights", (None, None))
    (k, m), d = model.link_weights_.shape, model.n_features_in_
    require(0 < k <= d and m > 0, "the link's size is out of range")
    model.direction_ = array(record, "direction", (d,) if k == 1 else (k, d))
    model.mean_, model.scale_ = array(record, "mean", (d,)), array(record, "scale", (k,))
    require((model.scale_ > 0).all(), "scale is not positive")
    model.link_bias_ = array(record, "link_bias", (m,))
    model.link_coef_ = array(record, "link_coef", (m,))
    model.intercept_, model.n_iter_ = number(record, "intercept"), count(record, "n_iter")
