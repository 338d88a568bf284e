"""The ridge problem of an additive network, on two levels.

A term's shapes fall quickly in variance. For most of them the ridge term `alpha / eta` outweighs
the loss's curvature, so the diagonal stands for them well. The few *leading* ones get a Gram
matrix, from a sample of the rows. Together they precondition conjugate gradients.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from surefit.core.kernels.term_layout import Leading, Sets
from surefit.core.rows import Block
from surefit.solvers.additive.coding import MOST_LEADING
from surefit.solvers.additive.design import TermDesign
from surefit.solvers.group_lasso.ridge import Factors
from surefit.solvers.linear import Cholesky, nonnegative_solve
from surefit.solvers.newton import Curvature, subsampled_weights

_LEADING = 0.5  # The least curvature of a leading shape, over its ridge term.
# Past the first count, a shape must be this much stronger to lead. The second is never passed.
_MANY_WEIGHTS, _STRONGER, _MOST_WEIGHTS = 1000, 3.0, 4000
_ROWS_PER_WEIGHT, _FEWEST_ROWS = 5, 1000
_SINGLE_CONDITION = 1e5
_SAME_CURVATURE = 0.3
_ROWS_AT_ONCE = 1024


class LeadingGram(NamedTuple):
    """One output's Hessian in the weights `chosen`, with the intercept eliminated as in `Gram`."""

    chosen: NDArray
    matrix: NDArray
    cross: NDArray
    total: float


class TermRidge:
    """See `Ridge`. With `rows_per_weight` infinite, the Gram matrices take all rows.

    Those of an `earlier` ridge on the same design serve again, if its curvature was much the same.
    """

    def __init__(
        self,
        design: TermDesign,
        curvature: Curvature,
        rows_per_weight: float = _ROWS_PER_WEIGHT,
        earlier: "TermRidge | None" = None,
    ) -> None:
        self.design, self.curvature, self._rows_per_weight = design, curvature, rows_per_weight
        self._diagonals = design.squares(design.problem.rows.sum(_curvature_histograms))
        self._grams: list[LeadingGram] = []
        if earlier and np.allclose(self._diagonals, earlier._diagonals, _SAME_CURVATURE, 0):
            self._grams = earlier._grams

    def factorise(self, eta: NDArray, working: NDArray) -> Factors:
        design, diagonal = self.design, self._diagonals.mean(axis=1)
        largest = np.zeros(len(eta))
        np.maximum.at(largest, design.owners, diagonal)
        # A term that may come next counts as just large enough for its first shapes to lead.
        variances = np.zeros(len(eta))
        variances[working] = 3 * _LEADING / np.maximum(largest[working], 1e-300)
        scores = diagonal * np.maximum(variances, eta / design.problem.alpha)[design.owners]
        # Ramps overlap, so no diagonal can stand for them.
        scores[design.bounded[:, 0] & (scores > 0)] += 4 * _LEADING
        if not self._grams or not self._covers(self._choose(scores, 3 * _LEADING, 0.7)):
            chosen, single = self._choose(scores, _LEADING, 1), scores.max() < _SINGLE_CONDITION
            outputs = range(len(self.curvature.totals))
            self._grams = [self._gram(chosen, output, single) for output in outputs]
        pairs = zip(self._grams, self._diagonals.T, strict=True)
        return Factors([TermFactor(design, gram, own, eta) for gram, own in pairs], exact=False)

    def _covers(self, chosen: NDArray) -> bool:
        return bool(np.isin(chosen, self._grams[0].chosen, kind="table").all())

    def _choose(self, scores: NDArray, least: float, share: float) -> NDArray:
        """The leading weights. Of each column they are the first so many."""
        design, split = self.design, self.design.n_curve_weights
        share /= len(self.curvature.totals) ** (1 / 3)
        for count, ceiling in (_MANY_WEIGHTS, _STRONGER * least), (_MOST_WEIGHTS, np.inf):
            if np.count_nonzero(scores > least) > (most := int(share * count)):
                least = min(np.partition(scores, -most)[-most], ceiling)
        owners = design.owners[:split]
        counts = np.bincount(owners, scores[:split] > least).clip(max=MOST_LEADING)
        of_curves = np.arange(split) - design.starts[owners] < counts[owners]
        return np.flatnonzero(np.append(of_curves, scores[split:] > least))

    def _gram(self, chosen: NDArray, output: int, single: bool) -> LeadingGram:
        design, coding, rows = self.design, self.design.coding, self.design.problem.rows
        dtype, split = np.float32 if single else np.float64, design.n_curve_weights
        counts = np.bincount(design.owners[chosen[chosen < split]], minlength=len(coding.sizes))
        factors = design.factors[:, chosen[chosen >= split] - split]
        is_shape, (owners, ranks) = factors >= 0, np.divmod(factors, coding.widths[0])
        used, places = np.unique(owners[is_shape], return_inverse=True)
        np.maximum.at(widths := np.zeros(len(used), int), places, ranks[is_shape] + 1)
        found = np.full(factors.shape, widths.sum(), np.uint32)
        found[is_shape] = (np.cumsum(widths) - widths)[places] + ranks[is_shape]
        wanted = Leading(coding.leading.astype(dtype), counts, (found[0], found[1], found[2]))
        sets = coding.sets(used, dtype, widths)

        budget = _FEWEST_ROWS + self._rows_per_weight * len(chosen)
        total = self.curvature.totals[output]
        sample = total, np.inf if 1.5 * budget > rows.n_rows else budget
        matrix = rows.sum(_sampled_gram, output, *sample, wanted, sets, len(chosen))
        scales = np.append(design.gains[chosen], 1) * np.sqrt(total)
        matrix = matrix * scales * scales[:, None]
        cross, total, matrix = matrix[-1, :-1], matrix[-1, -1], matrix[:-1, :-1]
        if np.isfinite(sample[1]):
            # The sample may have missed the few rows on which a feature is large.
            seen, whole = np.einsum("ii->i", matrix), self._diagonals[chosen, output]
            seen += np.where(seen < 0.1 * whole, 0.5 * whole, 0)
        return LeadingGram(chosen, matrix - np.outer(cross, cross / total), cross, float(total))


class TermFactor:
    """See `RidgeFactor`. Only the weights that are `free` move."""

    def __init__(
        self, design: TermDesign, gram: LeadingGram, diagonal: NDArray, eta: NDArray
    ) -> None:
        self._design, self._gram, self._diagonal = design, gram, diagonal
        self._alpha, self._eta = design.problem.alpha, eta[design.owners]
        self.free = self._eta > 0
        if not design.bounded.any():
            self.restrict(self.free)

    def restrict(self, free: NDArray) -> None:
        self.free, self._places = free, np.flatnonzero(free[self._gram.chosen])
        self._leading = self._gram.chosen[self._places]
        self._root = np.sqrt(self._eta[self._leading])[:, None]
        self._inverse = (free * self._eta / (self._eta * self._diagonal + self._alpha))[:, None]
        self._factor = Cholesky(lambda: self._scaled(self._places))

    def _scaled(self, places: NDArray) -> NDArray:
        root = np.sqrt(self._eta[self._gram.chosen[places]])
        matrix = self._gram.matrix.take(places, axis=0).take(places, axis=1)
        matrix *= root
        matrix *= root[:, None]
        np.einsum("ii->i", matrix)[:] += self._alpha
        return matrix

    def solve(self, rhs: NDArray, intercept_rhs: NDArray) -> tuple[NDArray, NDArray]:
        cross, total, W = self._gram.cross[self._places], self._gram.total, self._inverse * rhs
        centred = rhs[self._leading] - cross[:, None] * (intercept_rhs / total)
        W[self._leading] = solution = self._root * self._factor.solve(self._root * centred)
        return W, (intercept_rhs - cross @ solution) / total

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        design, chosen = self._design, self._gram.chosen
        by_weight = np.vecdot(Q, Q) * self._diagonal * (1 - self._diagonal * self._inverse[:, 0])
        by_weight[chosen] = 0
        hessian = np.diag(np.bincount(design.owners, by_weight, len(design.sizes))[patterns])
        is_own = design.owners[chosen, None] == patterns
        for q in Q[chosen].T:
            directions = is_own * q[:, None]
            images = self._gram.matrix @ directions
            half_solved = self._factor.half_solve(self._root * images[self._places])
            hessian += directions.T @ images - half_solved.T @ half_solved
        return hessian / self._alpha

    def draws(self, count: int, rng: np.random.Generator) -> NDArray:
        """Normal weights (p, count), with the inverse of the ridge matrix as covariance."""
        W = rng.standard_normal((len(self.free), count))
        leading = self._root * solve_triangular(self._factor.upper, W[self._leading])
        W *= np.sqrt(self._inverse)
        W[self._leading] = leading
        return W

    def likely_face(self, W: NDArray, correlations: NDArray, residual_sum: float) -> NDArray:
        """The weights that stay free, if this factor's matrix is the true one. For one output."""
        gram, bounded, used = self._gram, self._design.bounded[:, 0], self._eta > 0
        free = used & (~bounded | (self._diagonal * W + correlations > 0))
        target = gram.matrix @ W[gram.chosen] + correlations[gram.chosen]
        target -= gram.cross * (residual_sum / gram.total)
        places = np.flatnonzero(used[gram.chosen])
        places = places[np.argsort(bounded[gram.chosen[places]], kind="stable")]
        split = np.count_nonzero(~bounded[weights := gram.chosen[places]])
        if split < len(places):
            matrix, target = self._scaled(places), np.sqrt(self._eta[weights]) * target[places]
            coupling = np.column_stack([matrix[:split, split:], target[:split]])
            half = Cholesky(matrix[:split, :split].copy).half_solve(coupling)
            eliminated = half[:, :-1].T @ half
            schur = matrix[split:, split:] - eliminated[:, :-1]
            free[weights[split:]] = nonnegative_solve(schur, target[split:] - eliminated[:, -1]) > 0
        return free


def _curvature_histograms(block: Block) -> NDArray:
    return block.state["features"].correlations(block.state["separable"])


def _sampled_gram(
    block: Block,
    output: int,
    total: float,
    budget: float,
    wanted: Leading,
    sets: Sets,
    width: int,
) -> NDArray:
    """Under the curvature over its `total`, and with the intercept last."""
    features, weight = block.state["features"], block.state["separable"][:, output] / total
    rows = np.flatnonzero(
        weight := subsampled_weights(weight, budget) if budget < np.inf else weight
    )
    matrix = np.zeros((width + 1, width + 1), sets.shapes.dtype)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        own = rows[start : start + _ROWS_AT_ONCE]
        part = features.leading(own, np.sqrt(weight[own]), wanted, sets)
        matrix += part.T @ part
    return matrix
