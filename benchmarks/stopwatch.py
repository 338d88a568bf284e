"""The clock of one run, inside the contender's process."""

from collections.abc import Callable
from time import perf_counter

from benchmarks.problem import Weights

_SHORTEST_INTERVAL = 0.005


class Stop(BaseException):
    """Unwinds a solver that has reached its target or its limit, past its own error handling."""


class Stopwatch:
    """Wall time that stands still while weights are being scored.

    `submit(seconds, weights)` says whether the weights are good enough to stop at. Iterates are
    submitted each time the clock has grown by the fraction `spacing`.
    """

    def __init__(
        self, limit: float, spacing: float, submit: Callable[[float, Weights], bool]
    ) -> None:
        self.limit = limit
        self.history: list[tuple[float, float]] = []  # a contender's own (seconds, objective)
        self._spacing = spacing
        self._submit = submit
        self.start()

    def start(self) -> None:
        self._origin = perf_counter()
        self._stopped_at: float | None = None
        self._due = 0.0

    def stop(self, seconds: float | None = None) -> None:
        """Freeze the clock: now, or at the time that a solver measured for itself."""
        self._stopped_at = self.seconds if seconds is None else seconds

    @property
    def seconds(self) -> float:
        return perf_counter() - self._origin if self._stopped_at is None else self._stopped_at

    def offer(self, iterate: Callable[[], Weights]) -> None:
        """Call at every step of a solver. Raises Stop when the run is over."""
        seconds = self.seconds
        if seconds < self._due:
            return
        if self._submit(seconds, iterate()) or seconds >= self.limit:
            self.stop(seconds)
            raise Stop
        self._due = min(seconds + max(self._spacing * seconds, _SHORTEST_INTERVAL), self.limit)
        self._origin = perf_counter() - seconds
