"""The ridge problem through the Gram matrix of a working set, for tables of many rows."""

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.threads import own_threads, thread_count
from surefit.solvers.design import Curvature, Gram
from surefit.solvers.linear import Cholesky, spans

# On long tables a sample's Gram matrix preconditions, and each iteration gains about a digit.
_SAMPLE_ROWS_PER_COLUMN = 50
_SHARED_BYTES = 2**31


class Grams:
    """Each output's Gram matrix, kept until a pattern outside it is wanted."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature = curvature
        self._patterns = np.zeros(0, dtype=int)
        self._grams: list[Gram] = []

    def covers(self, patterns: NDArray) -> bool:
        return bool(self._grams) and bool(np.isin(patterns, self._patterns).all())

    def covering(self, patterns: NDArray, output: int) -> tuple[Gram, NDArray]:
        """A Gram matrix that holds these patterns, and where they are in it."""
        if not self.covers(patterns):
            self._patterns, self._grams = patterns, []
            outputs = range(len(self.curvature.totals))
            # With one column to a pattern, a product costs about as much as the whole matrix.
            sample = _SAMPLE_ROWS_PER_COLUMN if self.curvature.design.shape[1] > 1 else np.inf
            # Each thread holds a block's matrix, its own sum, and that sum's successor.
            room = _SHARED_BYTES // (24 * (len(patterns) * self.curvature.design.shape[1]) ** 2 + 1)
            with own_threads(max(min(thread_count(), room), 1)):
                self._grams = [self.curvature.gram(patterns, each, sample) for each in outputs]
        return self._grams[output], np.searchsorted(self._patterns, patterns)


class GramFactor:
    """See `RidgeFactor`."""

    def __init__(self, grams: Grams, output: int, eta: NDArray, working: NDArray) -> None:
        self._grams, self._output = grams, output
        self._alpha, self._size = (
            grams.curvature.design.problem.alpha,
            grams.curvature.design.shape[1],
        )
        self._used = np.flatnonzero(eta)
        self._root = np.repeat(np.sqrt(eta[self._used]), self._size)[:, None]
        gram, places = grams.covering(working, output)
        self._factorise(gram, spans(places[np.searchsorted(working, self._used)], self._size))

    def _factorise(self, gram: Gram, columns: NDArray) -> None:
        self._cross, self._total, self._sample = gram.cross[columns, None], gram.total, gram.sample

        def scaled() -> NDArray:
            if len(columns) == len(gram.matrix):
                matrix = gram.matrix * self._root
            else:
                matrix = gram.matrix[np.ix_(columns, columns)]
                matrix *= self._root
            matrix *= self._root.T
            np.einsum("ii->i", matrix)[:] += self._alpha
            return matrix

        self._factor = Cholesky(scaled)

    def solve(self, right: NDArray, right_intercept: NDArray) -> tuple[NDArray, NDArray]:
        c = right.shape[2]
        centred = right[self._used].reshape(-1, c) - self._cross * (right_intercept / self._total)
        solution = self._root * self._factor.solve(self._root * centred)
        W = np.zeros_like(right)
        W[self._used] = solution.reshape(-1, self._size, c)
        return W, (right_intercept - self._cross[:, 0] @ solution) / self._total

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        gram, places = self._grams.covering(patterns, self._output)
        used = spans(places[np.searchsorted(patterns, self._used)], self._size)
        if gram.sample != self._sample:
            # With the factor of other rows, the difference below could be indefinite.
            self._factorise(gram, used)
        block_rows = gram.matrix.reshape(-1, self._size, len(gram.matrix))
        hessian = np.zeros((len(patterns), len(patterns)))
        for q in np.moveaxis(Q[patterns], 2, 0):
            if self._size == 1:
                images = q * gram.matrix[places]
            else:  # A loop, since indexing would copy the whole matrix.
                pairs = zip(q, places, strict=True)
                images = np.array([q_j @ block_rows[place] for q_j, place in pairs])
            hessian += np.vecdot(images.reshape(len(patterns), -1, self._size)[:, places], q)
            absorbed = self._factor.half_solve(self._root * images[:, used].T)
            hessian -= absorbed.T @ absorbed
        return hessian / self._alpha
