"""Checked access to the fields of a model file. A ValueError here means a damaged file."""

import math
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike, NDArray

# JSON values, with arrays among them.
Record = dict[str, Any]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def field(record: Record, key: str, *types: type) -> Any:
    require(type(record[key]) in types, f"{key} has the wrong type")
    return record[key]


def number(record: Record, key: str) -> float:
    value = float(field(record, key, float, int))
    require(math.isfinite(value), f"{key} is not finite")
    return value


def count(record: Record, key: str) -> int:
    require(field(record, key, int) >= 0, f"{key} is negative")
    return record[key]


def texts(record: Record, key: str) -> list[str]:
    """A list of distinct strings."""
    values = field(record, key, list)
    require(all(type(value) is str for value in values), f"{key} is not all text")
    require(len(set(values)) == len(values), f"{key} repeats a value")
    return values


def array(
    record: Record, key: str, shape: tuple[int | None, ...], dtype: DTypeLike = np.float64
) -> NDArray:
    """A finite array. None in `shape` stands for any length."""
    value = field(record, key, np.ndarray)
    require(value.dtype == dtype, f"{key} has the type {value.dtype}")
    fits = value.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True)
    )
    require(fits, f"{key} has the shape {value.shape}, which does not fit the rest of the model")
    require(np.isfinite(value).all(), f"{key} is not finite")
    return value


def bits(record: Record, key: str, shape: tuple[int, ...]) -> NDArray:
    """The booleans that `np.packbits` packed."""
    size = math.prod(shape)
    packed = array(record, key, ((size + 7) // 8,), np.uint8)
    return np.unpackbits(packed, count=size).view(np.bool_).reshape(shape)


def has_declared_types(instance: Any) -> bool:
    """Whether a dataclass that was filled from JSON holds what its annotations say."""
    hints = get_type_hints(type(instance))
    return all(_is_a(getattr(instance, name), hint) for name, hint in hints.items())


def _is_a(value: Any, hint: Any) -> bool:
    outer, inner = get_origin(hint) or hint, get_args(hint)
    if outer is UnionType:
        return any(_is_a(value, option) for option in inner)
    if type(value) is not outer:
        return False
    if inner:
        return all(_is_a(item, inner[-1]) for item in (value.values() if outer is dict else value))
    return has_declared_types(value) if is_dataclass(value) else True


def floats(values: Any) -> NDArray:
    return np.asarray(values, dtype=np.float64)
