"""The losses: value, gradient, curvature and conjugate, row by row and before weighting.

F holds outputs and Y targets, both (n, c). Classes are coded as +1 and -1, or one-hot for softmax.
A *residual* is minus the gradient in F; a row's dual variable is its weight times a residual.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from surefit.rows import Array, Block, RowBlocks, namespace
from surefit.rows.arrays import column_sums
from surefit.rows.blocks import first

# A residual is recovered from a dual variable by one division, so limits hold only to rounding.
_ROUNDING = 1e-14


class Loss(ABC):
    quadratic = False  # The curvature is the same everywhere, and for every output.
    kinked = False  # The curvature jumps, so a Newton step cannot trust it at first.
    coupled = False  # The outputs of a row interact.
    shift_invariant = False  # The loss depends on F - Y alone.

    @abstractmethod
    def evaluate(self, F: Array, Y: Array) -> tuple[Array, Array]:
        """Values whose row sums are the losses, and the residuals."""

    @abstractmethod
    def curvature(self, F: Array, Y: Array, caution: float) -> tuple[Array, Array | None]:
        """`(h, r)` for row Hessians `diag(h) - r r'`. h has one column if the outputs share it.

        `caution` runs from 0, the true Hessian, to 1, a model that lies above the loss.
        """

    @abstractmethod
    def dual_value(self, R: Array, Y: Array) -> Array:
        """Values whose row sums are `-conjugate(-R)`, for R inside the domain."""

    @abstractmethod
    def outside_domain(self, R: Array, Y: Array) -> Array:
        """True wherever the conjugate at `-R` is infinite."""

    def largest_slope(self, n_outputs: int) -> float:
        """The most that a row's loss changes for a unit move of its outputs."""
        return np.inf

    def best_constant(self, rows: RowBlocks) -> NDArray:
        """The prediction, (c,), that is best when it must be the same for all rows."""
        # Measuring from one of the targets makes the mean of equal targets exact.
        origin = rows.combine(first, _first_target)
        return origin + rows.sum(_weighted_targets, origin)

    def imbalance(self, R: Array, Y: Array, weight: Array) -> Array:
        """The sums over rows that `balance` needs."""
        xp = namespace(R)
        positive = xp.where(R > 0, R, 0.0)
        sums = [column_sums(weight * part) for part in (positive, positive - R)]
        return xp.stack(sums)

    def balance(self, R: Array, Y: Array, sums: Array | None) -> Array:
        """Residuals near R, in the domain; given `sums`, their weighted columns sum to zero."""
        if sums is None:
            return R
        # Subtracting the mean could leave the domain; scaling down the heavier sign cannot.
        xp = namespace(R)
        factors = xp.min(sums, axis=0) / xp.where(sums > 0, sums, 1.0)
        return R * xp.where(R > 0, factors[0, :], factors[1, :])


class SquaredError(Loss):
    quadratic = True
    shift_invariant = True

    def evaluate(self, F: Array, Y: Array) -> tuple[Array, Array]:
        R = Y - F
        return 0.5 * R * R, R

    def curvature(self, F: Array, Y: Array, caution: float) -> tuple[Array, None]:
        return namespace(F).ones_like(F[:, :1]), None

    def dual_value(self, R: Array, Y: Array) -> Array:
        return R * (Y - 0.5 * R)

    def outside_domain(self, R: Array, Y: Array) -> Array:
        return ~namespace(R).isfinite(R)


@dataclass(frozen=True)
class Huber(SquaredError):
    delta: float
    quadratic = False
    kinked = True

    def evaluate(self, F: Array, Y: Array) -> tuple[Array, Array]:
        errors = Y - F
        R = namespace(F).clip(errors, -self.delta, self.delta)
        return R * (errors - 0.5 * R), R

    def curvature(self, F: Array, Y: Array, caution: float) -> tuple[Array, None]:
        xp = namespace(F)
        size = xp.clip(xp.abs(Y - F) / self.delta, 1.0, None)
        return xp.where(size > 1, caution / size, 1.0), None

    def outside_domain(self, R: Array, Y: Array) -> Array:
        return ~(namespace(R).abs(R) <= self.delta * (1 + _ROUNDING))

    def largest_slope(self, n_outputs: int) -> float:
        return self.delta * n_outputs**0.5

    def best_constant(self, rows: RowBlocks) -> NDArray:
        def pull(block: Block, constant: float, output: int) -> Array:
            residuals = self.evaluate(constant + 0 * block.Y, block.Y)[1]
            return namespace(residuals).sum(block.weight[:, 0] * residuals[:, output])

        def root(output: int, low: float, high: float) -> float:
            def total_pull(constant: float) -> float:
                return rows.sum(pull, constant, output)

            return brentq(total_pull, low, high, xtol=1e-16 * self.delta, maxiter=500, disp=False)

        lows, highs = target_range(rows)
        return np.array([root(j, lows[j], highs[j]) for j in range(rows.n_outputs)])


class SquaredHinge(Loss):
    kinked = True

    def evaluate(self, F: Array, Y: Array) -> tuple[Array, Array]:
        shortfall = namespace(F).maximum(1 - Y * F, 0.0)
        return 0.5 * shortfall * shortfall, Y * shortfall

    def curvature(self, F: Array, Y: Array, caution: float) -> tuple[Array, None]:
        xp = namespace(F)
        return xp.where(Y * F < 1, xp.ones_like(F), caution), None

    def dual_value(self, R: Array, Y: Array) -> Array:
        return R * (Y - 0.5 * R)

    def outside_domain(self, R: Array, Y: Array) -> Array:
        return ~((R * Y >= 0) & namespace(R).isfinite(R))


class Logistic(Loss):
    def evaluate(self, F: Array, Y: Array) -> tuple[Array, Array]:
        xp = namespace(F)
        margin, limit = Y * F, _exponent_limit(F)
        clipped = xp.clip(margin, -limit, limit)
        odds = xp.exp(-clipped)
        # In float32, which only searches, log is several times faster than log1p.
        values = xp.log(1 + odds) if F.dtype == xp.float32 else xp.log1p(odds)
        return values + (clipped - margin) * xp.astype(margin < 0, F.dtype), Y * odds / (1 + odds)

    def curvature(self, F: Array, Y: Array, caution: float) -> tuple[Array, None]:
        decay = _floored_exp(-namespace(F).abs(F))
        return (1 - caution) * decay / (1 + decay) ** 2 + caution / 4, None

    def dual_value(self, R: Array, Y: Array) -> Array:
        wrong = R * Y
        return _entropy(wrong) + _entropy_of_complement(wrong)

    def outside_domain(self, R: Array, Y: Array) -> Array:
        return ~((R * Y >= 0) & (R * Y <= 1 + _ROUNDING))

    def largest_slope(self, n_outputs: int) -> float:
        return 1.0

    def best_constant(self, rows: RowBlocks) -> NDArray:
        positive = rows.sum(_weighted_targets, -1.0)
        negative = -rows.sum(_weighted_targets, 1.0)
        return np.log(positive / negative)


class Softmax(Loss):
    coupled = True

    def evaluate(self, F: Array, Y: Array) -> tuple[Array, Array]:
        xp = namespace(F)
        shifted = F - xp.max(F, axis=1, keepdims=True)
        odds = _floored_exp(shifted)
        scale = xp.sum(odds, axis=1, keepdims=True)
        return xp.log(scale) - xp.sum(Y * shifted, axis=1, keepdims=True), Y - odds / scale

    def curvature(self, F: Array, Y: Array, caution: float) -> tuple[Array, Array]:
        xp = namespace(F)
        odds = _floored_exp(F - xp.max(F, axis=1, keepdims=True))
        probabilities = odds / xp.sum(odds, axis=1, keepdims=True)
        return probabilities + caution / 2, probabilities

    def dual_value(self, R: Array, Y: Array) -> Array:
        return namespace(R).where(Y > 0, _entropy_of_complement(R), _entropy(-R))

    def outside_domain(self, R: Array, Y: Array) -> Array:
        xp = namespace(R)
        size = xp.sum(xp.abs(R), axis=1, keepdims=True)
        sums_to_zero = xp.abs(xp.sum(R, axis=1, keepdims=True)) <= _ROUNDING * size
        return ~(xp.where(Y > 0, R <= 1 + _ROUNDING, R <= 0) & sums_to_zero)

    def largest_slope(self, n_outputs: int) -> float:
        return 2**0.5

    def best_constant(self, rows: RowBlocks) -> NDArray:
        logits = np.log(rows.sum(_weighted_targets, 0.0))
        return logits - logits.mean()

    def imbalance(self, R: Array, Y: Array, weight: Array) -> Array:
        xp = namespace(R)
        R = _close_rows(R, Y)
        return xp.stack([column_sums(weight * R), column_sums(weight * (Y - R))])

    def balance(self, R: Array, Y: Array, sums: Array | None) -> Array:
        if sums is None:
            return _close_rows(R, Y)
        # Mix the probabilities with one constant distribution until the class totals match.
        xp = namespace(R)
        missing, predicted = sums[0, :], sums[1, :]
        share = xp.clip(xp.max(-missing / xp.where(predicted > 0, predicted, 1.0)), 0.0, 1.0)
        mixed_in = xp.maximum(missing + share * predicted, 0.0)
        return _close_rows((1 - share) * R - mixed_in, Y)


def hessian_diagonal(diagonal: Array, coupling: Array | None) -> Array:
    """The diagonal of the row Hessians that `Loss.curvature` describes."""
    return diagonal if coupling is None else diagonal - coupling * coupling


def target_range(rows: RowBlocks) -> tuple[NDArray, NDArray]:
    """The least and the greatest of each target, among the rows that have weight."""
    extremes = rows.combine(np.maximum, _extreme_targets)
    return -extremes[0], extremes[1]


def _extreme_targets(block: Block) -> Array:
    xp = namespace(block.Y)
    signed = (xp.where(block.weight > 0, Y, -np.inf) for Y in (-block.Y, block.Y))
    return xp.stack([xp.max(each, axis=0) for each in signed])


def _first_target(block: Block) -> Array:
    return block.Y[0, :]


def _close_rows(R: Array, Y: Array) -> Array:
    """Softmax residuals whose true class is rebuilt from the rest, where 1 - p loses its digits."""
    others = R * (1 - Y)
    return others - Y * namespace(R).sum(others, axis=1, keepdims=True)


def _weighted_targets(block: Block, origin: Array) -> Array:
    return namespace(block.Y).sum(block.weight * (block.Y - origin), axis=0)


def _exponent_limit(array: Array) -> float:
    # Subnormal numbers are slow. Stopping here changes a loss by far less than alpha can be.
    return 30.0 if array.dtype == namespace(array).float32 else 200.0


def _floored_exp(exponent: Array) -> Array:
    xp = namespace(exponent)
    return xp.exp(xp.clip(exponent, -_exponent_limit(exponent), 0.0))


def _entropy(q: Array) -> Array:
    xp = namespace(q)
    return -q * xp.log(xp.where(q > 0, q, 1.0))


def _entropy_of_complement(q: Array) -> Array:
    xp = namespace(q)
    return (q - 1) * xp.log1p(-xp.where(q < 1, q, 0.0))
