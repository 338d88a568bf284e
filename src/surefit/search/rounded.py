"""A fast float32 view of the problem, with rounded kinks, for the steps that only search."""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.problem import Problem, score_outputs
from surefit.losses import Loss
from surefit.networks.atoms import AtomFamily, Atoms
from surefit.rows import Array, Block, namespace

_BLOCK_ROWS = 4224


class RoundedProblem:
    """The leading `n_rows` of a problem. Nothing computed here enters a certificate."""

    def __init__(self, problem: Problem, family: AtomFamily, n_rows: int) -> None:
        self.problem, self.family = problem, family
        self.rows = problem.rows.leading(n_rows, block_rows=_BLOCK_ROWS, single=True)
        sizes = problem.column_sizes
        self.spread = np.where(sizes > 0, sizes, 1.0)
        self._squared_spread = np.tile(self.spread, family.slots) ** 2
        # Shifting the targets keeps a large mean from using up float32's digits.
        self._shift = problem.best_constant * problem.loss.shift_invariant
        self.rows.each(_prepare, family)

    def loss_and_pull(self, atoms: Atoms, band: float) -> tuple[float, Atoms]:
        """The loss and minus its gradient. The residuals stay in the blocks."""
        widths = self._widths(atoms.hidden, band)
        arguments = atoms.hidden, atoms.output, atoms.intercept, widths
        loss, hidden, output, intercept = self.rows.sum(_descend, self.problem.loss, *arguments)
        # Each width follows its atom's length, which keeps the activations homogeneous.
        through_width = np.vecdot(output, atoms.output) - np.vecdot(hidden, atoms.hidden)
        hidden += (through_width * (2 * band / widths) ** 2)[:, None] * (
            atoms.hidden * self._squared_spread
        )
        return float(loss), Atoms(hidden, output, intercept)

    def correlate(self, hidden: NDArray, output: NDArray, band: float) -> tuple[NDArray, NDArray]:
        """For other atoms, the gradients of their correlation with the last residuals."""
        return self.rows.sum(_correlate, hidden, output, self._widths(hidden, band))

    def _widths(self, hidden: NDArray, band: float) -> NDArray:
        return 2 * band * np.sqrt((hidden * hidden) @ self._squared_spread) + 1e-30


def _prepare(block: Block, family: AtomFamily) -> None:
    block.state["layer"] = family.layer(block.X)
    if isinstance(block.Y, np.ndarray):
        # Sums across a few outputs are far faster when each output is contiguous.
        block.Y = np.asfortranarray(block.Y)


def _descend(
    block: Block, loss: Loss, hidden: Array, output: Array, intercept: Array, widths: Array
) -> tuple[Array, ...]:
    xp, layer = namespace(block.X), block.state["layer"]
    outputs = layer.outputs(hidden, output, widths) + xp.astype(intercept, block.X.dtype)
    value = score_outputs(block, loss, outputs)
    z = block.state["z"] = block.weight * block.state["residuals"]
    return value, *layer.pull_back(z), xp.sum(z, axis=0)


def _correlate(block: Block, hidden: Array, output: Array, widths: Array) -> tuple[Array, Array]:
    block.state["layer"].outputs(hidden, output, widths)
    return block.state["layer"].pull_back(block.state["z"])
