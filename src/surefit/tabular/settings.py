"""Checks of the tabular estimators' arguments, made before any work."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from surefit.runtime.errors import InputError

_SCOPES = ("auto", "neurons", "patterns")


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_cv(value: Any) -> bool:
    if _is_number(value, Integral):
        return value >= 2
    return not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))


# For each argument that may also be None: what else it may be, and that in words.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "alpha": (
        lambda value: _is_number(value) and 0 < value < math.inf,
        "a positive number, since a certificate needs a penalty",
    ),
    "cv": (_is_cv, "a number of folds from 2, a splitter or a list of (train, test) positions"),
    "max_time": (lambda value: _is_number(value) and value > 0, "a positive number of seconds"),
    "n_jobs": (
        lambda value: _is_number(value, Integral) and value != 0,
        "a number of threads, with -1 for all",
    ),
}


def check_settings(settings: Mapping[str, Any]) -> None:
    for name, (is_valid, wanted) in _RULES.items():
        if settings[name] is not None and not is_valid(settings[name]):
            raise InputError(f"{name}={settings[name]!r} cannot be used. Pass None or {wanted}.")
    if settings["certify"] not in _SCOPES:
        raise InputError(
            f"certify={settings['certify']!r} cannot be used. Pass one of {', '.join(_SCOPES)}."
        )


def thread_count(n_jobs: int | None) -> int | None:
    """As in scikit-learn, -1 is every core and -2 all but one. None sets no limit."""
    if n_jobs is None:
        return None
    return int(n_jobs) if n_jobs > 0 else max((os.cpu_count() or 1) + 1 + int(n_jobs), 1)
