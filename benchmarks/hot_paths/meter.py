"""Timing the calls of a few functions inside a whole fit, and counting their operations."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from pkgutil import resolve_name
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import DTypeLike

# From a call's arguments, once it has returned: its operations, and their precision.
Count = Callable[..., tuple[float, DTypeLike]]

_LEAST_SECONDS = 2.0


@dataclass(frozen=True)
class HotPath:
    """`counts` is keyed by dotted names. With `replayed_every`, only one call in that many is
    counted, from a copy of its arguments as they went in, and the rate is that of those calls."""

    name: str
    counted: str
    counts: dict[str, Count]
    replayed_every: int = 0


class Meter:
    def __init__(self, path: HotPath) -> None:
        self.path, self._n_calls = path, 0
        self.operations: Counter[str] = Counter()
        self.seconds = self.overhead = self._counted_seconds = 0.0

    def share_of(self, rates: dict[str, float]) -> float:
        at_full_rate = sum(count / rates[name] for name, count in self.operations.items())
        return at_full_rate / self._counted_seconds

    def around(self, function: Callable[..., Any], count: Count) -> Callable[..., Any]:
        def metered(*arguments: Any, **options: Any) -> Any:
            entered, every = perf_counter(), self.path.replayed_every
            is_counted = not every or self._n_calls % every == 0
            seen = deepcopy(arguments) if every and is_counted else arguments
            began = perf_counter()
            result = function(*arguments, **options)
            took = perf_counter() - began
            if is_counted:
                operations, dtype = count(*seen)
                self.operations[np.dtype(dtype).name] += int(operations)
                self._counted_seconds += took
            self._n_calls += 1
            self.seconds += took
            self.overhead += perf_counter() - entered - took
            return result

        return metered


def measure(work: Callable[[], object], paths: Sequence[HotPath]) -> tuple[float, list[Meter]]:
    """The seconds of one warm run, less the counting. The meters' seconds are of one run too."""
    work()
    meters, n_runs, seconds = [Meter(path) for path in paths], 0, 0.0
    with ExitStack() as patches:
        for meter in meters:
            for name, count in meter.path.counts.items():
                patches.enter_context(patch(name, meter.around(resolve_name(name), count)))
        began = perf_counter()
        while seconds < _LEAST_SECONDS:
            work()
            n_runs += 1
            seconds = perf_counter() - began - sum(meter.overhead for meter in meters)
    for meter in meters:
        meter.seconds /= n_runs
    return seconds / n_runs, meters
