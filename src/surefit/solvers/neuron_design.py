"""Fixed hidden neurons as a design: one group for each neuron's output weights."""

from collections.abc import Iterator
from functools import reduce
from operator import add

from surefit.certificates.problem import Problem
from surefit.networks.activation_products import activations_in_parts, correlations, outputs
from surefit.networks.atoms import AtomFamily, Gates, unit_rows
from surefit.networks.features import DenseFeatures, Features
from surefit.rows import Array, Block, namespace
from surefit.rows.arrays import take_rows
from surefit.rows.windows import read
from surefit.solvers.design import Design

_MOST_STORED_ACTIVATIONS = 2**25
_GRAM_STRETCH = 4


def neuron_design(problem: Problem, family: AtomFamily, neurons: Gates) -> Design:
    """A neuron's feature is its activation at unit length."""
    small = problem.rows.n_rows * len(neurons.hidden) <= _MOST_STORED_ACTIVATIONS
    build = _stored if small else _Recomputed
    return Design(problem, build, family, unit_rows(neurons.hidden), neurons.signs)


def _stored(block: Block, family: AtomFamily, hidden: Array, signs: Array) -> Features:
    ones = namespace(block.Y).ones_like(block.weight)
    return DenseFeatures(family.activations(block.X, hidden, signs), ones)


class _Recomputed:
    """Holds a few rows' activations at a time, so that they stay in the cache."""

    gram_speedup = DenseFeatures.gram_speedup

    def __init__(self, block: Block, family: AtomFamily, hidden: Array, signs: Array) -> None:
        self._source, self._family, self._gates = block.source, family, (hidden, signs)
        self._xp, self.n_masks = namespace(block.Y), hidden.shape[0]
        self.X = self._xp.ones_like(block.weight)

    def outputs(self, W: Array) -> Array:
        return outputs(self._family, self._source, *self._gates, W[:, 0, :])

    def correlations(self, Z: Array) -> Array:
        return correlations(self._family, self._source, *self._gates, Z)[:, None, :]

    def gram(self, chosen: Array, weight: Array) -> Array:
        roots = self._xp.sqrt(weight)[:, None]
        parts = (part * roots[own, :] for own, part in self._parts(chosen, _GRAM_STRETCH))
        return reduce(add, (part.T @ part for part in parts))

    def masks(self, chosen: Array) -> Array:
        return self._xp.concat([part for _, part in self._parts(chosen)])

    def _parts(self, chosen: Array, stretch: int = 1) -> Iterator[tuple[slice, Array]]:
        gates = [take_rows(each, chosen) for each in self._gates]
        return activations_in_parts(self._family, read(self._source), *gates, stretch=stretch)
