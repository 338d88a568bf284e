"""The outcome of one case."""

from dataclasses import dataclass
from typing import Any

from benchmarks.problem import Problem
from benchmarks.runs import Run, Timing, fastest


@dataclass(frozen=True)
class Result:
    """The target is `reference * (1 + accuracy)`. `runs` holds every run, charged or not."""

    suite: str
    sizes: dict[str, Any]
    reference: float
    accuracy: float
    ours: Timing
    peers: dict[str, Timing]
    runs: dict[str, list[Run]]

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over surefit's; None if surefit missed the target."""
        return fastest(self.peers)[1].seconds / self.ours.seconds if self.ours.reached else None

    @property
    def ratio_is_lower_bound(self) -> bool:
        return not fastest(self.peers)[1].reached


def sizes(problem: Problem) -> dict[str, Any]:
    n, d = problem.X.shape
    facts = {"rows": n, "columns": d, "alpha": problem.alpha, "loss": problem.loss}
    if problem.gates is not None:
        facts["expanded_bytes"] = 8 * n * problem.gates.size
    return facts
