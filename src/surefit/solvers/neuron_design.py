"""Fixed hidden neurons as a design: one group for each neuron's output weights."""

from surefit.certificates.problem import Problem
from surefit.networks.atoms import AtomFamily, Gates, unit_rows
from surefit.networks.features import DenseFeatures, Features
from surefit.rows import Array, Block, namespace
from surefit.solvers.design import Design

_MOST_STORED_ACTIVATIONS = 2**25


def neuron_design(problem: Problem, family: AtomFamily, neurons: Gates) -> Design:
    """A neuron's feature is its activation at unit length."""
    small = problem.rows.n_rows * len(neurons.hidden) <= _MOST_STORED_ACTIVATIONS
    build = _stored if small else _Recomputed
    return Design(problem, build, family, unit_rows(neurons.hidden), neurons.signs)


def _stored(block: Block, family: AtomFamily, hidden: Array, signs: Array) -> Features:
    ones = namespace(block.Y).ones_like(block.weight)
    return DenseFeatures(family.activations(block.X, hidden, signs), ones)


class _Recomputed:
    """Holds one block's activations at a time, so that memory does not grow with rows by width."""

    gram_speedup = DenseFeatures.gram_speedup

    def __init__(self, block: Block, family: AtomFamily, hidden: Array, signs: Array) -> None:
        self._arguments = family, hidden, signs
        self._block = Block(block.source, block.Y, block.weight)
        self.X, self.n_masks = namespace(block.Y).ones_like(block.weight), hidden.shape[0]

    def outputs(self, W: Array) -> Array:
        return self._block.run(_stored, self._arguments).outputs(W)

    def correlations(self, Z: Array) -> Array:
        return self._block.run(_stored, self._arguments).correlations(Z)

    def gram(self, chosen: Array, weight: Array) -> Array:
        return self._block.run(_stored, self._arguments).gram(chosen, weight)

    def masks(self, chosen: Array) -> Array:
        return self._block.run(_stored, self._arguments).masks(chosen)
