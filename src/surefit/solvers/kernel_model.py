"""A model of a sparse table's kernel that can be inverted: a diagonal, and a part of low rank.

Two rows share few rare columns, so those add little to the kernel but its diagonal. Frequent
columns add large eigenvalues, and are kept as features. The head, which is the few most frequent,
counts with every mask. The body, which comes next, counts along the masks' leading direction.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, diags_array

from surefit.networks.features import masked_features
from surefit.solvers.linear import Cholesky

_HEAD_COLUMNS = 32
_HEAD_FEATURES = 1024
_BODY_COLUMNS = 512


class Columns:
    """X's most frequent columns in that order, and the squared lengths of its rows."""

    def __init__(self, X: csc_array) -> None:
        squares = X * X
        self.row_squares = squares.sum(axis=1)
        shares = (1 / np.maximum(self.row_squares, 1e-300)) @ squares
        self.frequent = X[:, np.argsort(-shares, kind="stable")[: _HEAD_COLUMNS + _BODY_COLUMNS]]


class KernelModel:
    """`(X X') * (M diag(scales) M')` is about `diag(rest) + F F'`, for features F."""

    def __init__(self, columns: Columns, M: NDArray, scales: NDArray) -> None:
        count = min(_HEAD_COLUMNS, max(_HEAD_FEATURES // len(scales), 1))
        self._X, self._lengths = columns.frequent[:, :count].toarray("C"), np.sqrt(scales)
        scaled = M * self._lengths
        leading = scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, -1]
        self._body = columns.frequent[:, count:].copy()
        self._body.data *= leading[self._body.indices]
        self._head, self._masked_body = masked_features(M, self._X), masked_features(M, self._body)
        outside_head = (columns.row_squares - np.vecdot(self._X, self._X)) * (M @ scales)
        self.rest = np.maximum(outside_head - (self._body * self._body).sum(axis=1), 0)[:, None]

    def correlations(self, Z: NDArray) -> NDArray:
        """F' Z."""
        head = self._lengths[:, None, None] * self._head.correlations(Z)
        return np.vstack([head.reshape(-1, Z.shape[1]), self._body.T @ Z])

    def outputs(self, W: NDArray) -> NDArray:
        """F W."""
        split = len(W) - self._body.shape[1]
        head = self._lengths[:, None, None] * W[:split].reshape(len(self._lengths), -1, W.shape[1])
        return self._head.outputs(head) + self._body @ W[split:]

    def energy(self, Z: NDArray) -> float:
        return float(np.sum(self.rest * Z**2) + np.sum(self.correlations(Z) ** 2))

    def gram(self, weight: NDArray) -> NDArray:
        """`F' diag(weight) F`."""
        lengths = np.repeat(self._lengths, self._X.shape[1])
        head = self._head.gram(np.arange(len(self._lengths)), weight) * np.outer(lengths, lengths)
        by_mask = self._masked_body.correlations(weight[:, None] * self._X)
        cross = np.hstack(list(by_mask)) * lengths
        body = self._body.T @ (diags_array(weight) @ self._body)
        return np.block([[head, cross.T], [cross, body.toarray()]])


class ModelInverse:
    """Inverts 1 plus the model, scaled by `root` on both sides, beside any free intercept."""

    def __init__(self, model: KernelModel, root: NDArray, fit_intercept: bool) -> None:
        self._model, self._root, self.diagonal = model, root, 1 + root**2 * model.rest
        weight = root**2 / self.diagonal
        self._total = weight.sum() if fit_intercept else np.inf
        gram, cross = model.gram(weight[:, 0]), model.correlations(weight)
        gram -= cross * (cross.T / self._total)
        np.einsum("ii->i", gram)[:] += 1
        self._factor = Cholesky(gram.copy)

    def solve(self, U: NDArray) -> NDArray:
        rough = self._without_features(U)
        W = self._factor.solve(self._model.correlations(self._root * rough))
        return rough - self._without_features(self._root * self._model.outputs(W))

    def _without_features(self, U: NDArray) -> NDArray:
        scaled = U / self.diagonal
        return scaled - self._root / self.diagonal * (self._root.T @ scaled / self._total)
