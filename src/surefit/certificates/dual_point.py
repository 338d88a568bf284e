"""Dual points: their feasibility, their value, and the witness from which one is rebuilt.

Row i has the weight p_i, and a dual point is `z_i = p_i r_i`, with the r_i in each block's
`state["dual"]`. By the Fenchel-Young inequality, any outputs f satisfy

    sum_i p_i loss(f_i, y_i)  >=  - sum_i p_i loss*(-r_i, y_i)  -  sum_i z_i . f_i

The *price* of z over a scope is the most that one of its atoms of unit penalty adds to the last
sum. If that is at most alpha, and the columns of z sum to zero where there is an intercept, the
last sum is at most alpha times the network's penalty. So every network of the scope has

    objective  >=  dual_value(z)  =  - sum_i p_i loss*(-r_i, y_i)
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.losses import Loss, hessian_diagonal
from surefit.core.problem import Problem, without_overflow
from surefit.core.rows import Array, Block, namespace
from surefit.core.rows.arrays import column_sums
from surefit.networks.atoms import Gates
from surefit.networks.convolutional import ConvolutionalNetwork, pooled_features
from surefit.networks.designs.masked import plain_design
from surefit.networks.interface import AtomFamily

EPSILON = float(np.finfo(np.float64).eps)


def propose_dual(problem: Problem) -> None:
    """Turn the residuals in each block's state into a dual point that lacks only its shrinking."""
    sums = problem.rows.sum(_imbalance, problem.loss) if problem.fit_intercept else None
    problem.rows.each(_balance, problem.loss, sums)


def weighted_dual(problem: Problem) -> Array:
    """z, (n, c). On a cluster it stays with the workers."""
    rows: Any = problem.rows
    if rows.sharded:
        return rows.keep(weighted_block, rows.n_outputs)
    return rows.gather(weighted_block)


def weighted_block(block: Block) -> Array:
    """One block's rows of z."""
    return block.weight * block.state["dual"]


def shrinkage(alpha: float, price: float) -> float:
    """The factor that brings a dual point's price down to alpha."""
    return alpha / max(price, alpha) if np.isfinite(price) else 0.0


def dual_value(problem: Problem, shrink: float = 1.0) -> float:
    """The value of `shrink` times the dual point, less an allowance for rounding."""
    # Where z sums to zero the targets may be centred, which keeps a large mean from cancelling.
    value, size = problem.rows.sum(_value_and_size, problem.loss, shrink, problem.centre)
    return float(value - (64 * EPSILON + 4 * imbalance(problem)) * size)


def imbalance(problem: Problem) -> float:
    """How far the dual point's column sums are from zero, relative to their terms."""
    if not problem.fit_intercept:
        return 0.0
    sums, sizes = problem.rows.sum(_column_sums)
    if problem.loss.coupled:
        sizes = sizes.sum()
    return float(np.max(np.abs(sums) / np.where(sizes > 0, sizes, 1)))


def rows_outside_domain(problem: Problem) -> int:
    return int(problem.rows.sum(_count_outside, problem.loss))


def _count_outside(block: Block, loss: Loss) -> Array:
    xp = namespace(block.Y)
    return xp.count_nonzero(xp.any(loss.outside_domain(block.state["dual"], block.Y), axis=1))


def _imbalance(block: Block, loss: Loss) -> Array:
    return loss.imbalance(block.state["residuals"], block.Y, block.weight)


def _balance(block: Block, loss: Loss, sums: NDArray | None) -> None:
    block.state["dual"] = loss.balance(block.state["residuals"], block.Y, sums)


def _value_and_size(block: Block, loss: Loss, shrink: float, centre: Array) -> tuple[Array, Array]:
    xp = namespace(block.Y)
    R, Y = shrink * block.state["dual"], block.Y - centre
    values = loss.dual_value(R, Y)
    sizes = xp.abs(values) + loss.dual_sizes(R, Y)
    return xp.sum(block.weight * values), xp.sum(block.weight * sizes)


def _column_sums(block: Block) -> tuple[Array, Array]:
    xp = namespace(block.Y)
    z = weighted_block(block)
    return column_sums(z), xp.sum(xp.abs(z), axis=0)


@dataclass(frozen=True, eq=False)
class Witness:
    """A solver's iterate. The dual point is `shrink` times its balanced residuals.

    Nothing here is trusted: a wrong witness only gives a point that fails its recheck.

    Attributes
    ----------
    gates : Gates or None
        G atoms. None stands for a gated network's own.
    weights : ndarray of shape (G, slots * d, c) or (G, c)
        Of the rows that each gate lets through, or of each atom's activation.
    intercept : ndarray of shape (c,)
    shrink : float
    owners : ndarray of shape (P,) or None
        For the scope "patterns": the gate whose mask each pattern is.
    smoothing : float
        For a loss that is not differentiable: the width at which its residuals are taken.
    """

    gates: Gates | None
    weights: NDArray
    intercept: NDArray
    shrink: float = 1.0
    owners: NDArray | None = None
    smoothing: float = 0.0

    @property
    def pattern_gates(self) -> Gates:
        assert self.gates is not None and self.owners is not None
        return self.gates.take(self.owners)

    def with_patterns(self, gates: Gates) -> "Witness":
        """The same dual point, for a scope with these patterns too."""
        assert self.gates is not None and self.owners is not None
        idle = np.zeros((len(gates.hidden), *self.weights.shape[1:]))
        return replace(
            self,
            gates=Gates(*map(np.vstack, zip(self.gates, gates, strict=True))),
            weights=np.concatenate([self.weights, idle]),
            owners=np.append(self.owners, len(self.weights) + np.arange(len(idle))),
        )


def rebuild_dual(
    problem: Problem, family: AtomFamily, witness: Witness, own_gates: Gates | None = None
) -> None:
    """Put the witness's dual point in `state["dual"]`. `own_gates` are a gated network's."""
    gates, weights = witness.gates or own_gates, witness.weights
    assert gates is not None
    used = np.flatnonzero(weights.any(axis=tuple(range(1, weights.ndim))))
    iterate = replace(witness, gates=gates.take(used), weights=weights[used])
    problem.rows.each(_score_iterate, problem.loss, family, iterate)
    propose_dual(problem)
    problem.rows.each(scale_dual, witness.shrink)


def rebuild_pooled_dual(problem: Problem, network: ConvolutionalNetwork, witness: Witness) -> None:
    """As `rebuild_dual`, for weights on this network's pooled features."""

    def score(block: Block) -> None:
        features, weights = (
            pooled_features(network.patches, network.gates, block.X),
            witness.weights,
        )
        outputs, terms = np.tensordot(features, weights), np.tensordot(abs(features), abs(weights))
        loss = problem.loss.smoothed(witness.smoothing)
        keep_residuals(block, loss, outputs, witness.intercept, terms)

    problem.rows.each(score)
    propose_dual(problem)
    problem.rows.each(scale_dual, witness.shrink)


def rebuilding_noise(problem: Problem, family: AtomFamily, witness: Witness) -> tuple[float, float]:
    """How far the last rebuilt point's price and value may move when its sums round otherwise.

    It allows for another machine, or another order of the rows. No proof rests on it.
    """
    loss = problem.loss.smoothed(witness.smoothing)
    price, value = problem.rows.sum(_noise, loss, family, problem.centre)
    return float(price), float(value)


def scale_dual(block: Block, factor: float) -> None:
    """A row of weight zero has no dual variable, and may not even have a known label."""
    block.state["dual"] = np.where(block.weight > 0, factor * block.state["dual"], 0.0)


def _score_iterate(block: Block, loss: Loss, family: AtomFamily, iterate: Witness) -> None:
    assert iterate.gates is not None
    (hidden, signs), weights, intercept = iterate.gates, iterate.weights, iterate.intercept
    X, (d, c) = block.X, (block.X.shape[1], len(intercept))
    if not len(hidden):
        outputs, slopes = np.zeros((len(block.Y), c)), np.zeros((d, c))
    elif weights.ndim == 2:
        outputs = family.activations(X, hidden, signs) @ weights
        slopes = np.abs(hidden).reshape(len(hidden), -1, d).sum(axis=1).T @ np.abs(weights)
    else:
        by_mask = weights.reshape(-1, d, c)
        outputs = plain_design(family.slot_masks(X, hidden, signs), X).outputs(by_mask)
        slopes = np.abs(by_mask).sum(axis=0)
    keep_residuals(block, loss.smoothed(iterate.smoothing), outputs, intercept, abs(X) @ slopes)


def keep_residuals(
    block: Block, loss: Loss, outputs: NDArray, intercept: NDArray, terms: NDArray
) -> None:
    """Of `outputs` plus the intercept. `terms` is the size of what each output adds up."""
    whole = without_overflow(block, loss, outputs + intercept)
    if loss.shift_invariant:
        # A large intercept leaves the targets first, where every machine rounds it alike.
        residuals = loss.evaluate(outputs, block.Y - intercept)[1]
    else:
        residuals, terms = loss.evaluate(whole, block.Y)[1], terms + np.abs(intercept)
    block.state.update(outputs=whole, residuals=residuals, terms=terms)


def _noise(block: Block, loss: Loss, family: AtomFamily, centre: Array) -> tuple[Array, Array]:
    outputs, terms = block.state["outputs"], block.state.pop("terms")
    curvature = hessian_diagonal(*loss.curvature(outputs, block.Y, 0.0))
    slips = 2 * EPSILON * block.weight * terms
    # The dual value's slope in an output. Both parts are in the residuals' units.
    slopes = curvature * np.abs(outputs - centre) + np.abs(block.state["residuals"])
    return family.reach(block.X) @ (slips * curvature).sum(axis=1), np.sum(slips * slopes)
