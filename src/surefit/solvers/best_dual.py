"""The best dual point of a run."""

from surefit.certificates.dual import dual_value, shrinkage
from surefit.certificates.problem import Problem
from surefit.rows import Block, namespace


class BestDual:
    """Bounds do not rise at every step, so the best one's point is kept beside each block."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.value = 0.0
        problem.rows.each(_forget)

    def offer(self, price: float) -> bool:
        """Consider the point in `state["dual"]`, which has this price. True if it is the best."""
        value = dual_value(self._problem, shrinkage(self._problem.alpha, price))
        if not value > self.value:
            return False
        self.value = value
        self._problem.rows.each(_copy, "dual", "best_dual")
        return True

    def restore(self) -> None:
        """Put the best point, not yet shrunk, in `state["dual"]`."""
        self._problem.rows.each(_copy, "best_dual", "dual")


def _forget(block: Block) -> None:
    block.state["best_dual"] = namespace(block.Y).zeros_like(block.Y)


def _copy(block: Block, source: str, target: str) -> None:
    block.state[target] = block.state[source]
