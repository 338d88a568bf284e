"""The link of both regressors: ridge regression on fixed ReLUs of the learned features.

For features T (n, k) and the activations `H = relu(T @ hidden_weights + hidden_bias)`, it solves

    minimise over a, b:  mean_i (y_i - H_i . a - b)^2 + alpha |a|^2

The penalty is chosen by exact leave-one-out error. Generalised cross-validation would not do: it
overlooks a row that alone sets the slope of a tail, and the link then extrapolates badly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_BLOCK_ENTRIES = 2**17


@dataclass(frozen=True, eq=False)
class Link:
    """`relu(T @ hidden_weights + hidden_bias) @ output_weights + intercept`, for T (n, k).

    Shapes: hidden_weights (k, m), hidden_bias (m,), output_weights (m,). For k = 1, T may be (n,).
    """

    hidden_weights: NDArray
    hidden_bias: NDArray
    output_weights: NDArray
    intercept: float

    @property
    def signs(self) -> NDArray:
        """The hidden weights: (m,) for a link of one feature, where they are +1 and -1."""
        return self.hidden_weights[0] if len(self.hidden_weights) == 1 else self.hidden_weights

    def __call__(self, T: ArrayLike) -> NDArray:
        blocks = self._activations(np.asarray(T, dtype=np.float64))
        return np.concatenate([self.output_weights @ H for _, H in blocks]) + self.intercept

    def with_slopes(self, T: NDArray) -> tuple[NDArray, NDArray]:
        """The values (n,), and their derivatives in the features, of T's shape."""
        values, slopes = np.empty(len(T)), np.empty((len(T), len(self.hidden_weights)))
        for rows, H in self._activations(T):
            values[rows] = self.output_weights @ H + self.intercept
            slopes[rows] = ((self.hidden_weights * self.output_weights) @ (H > 0).astype(float)).T
        return values, slopes.reshape(T.shape)

    def unstandardised(self, mean: float, spread: float) -> Self:
        """The link that predicts y, where this one predicts `(y - mean) / spread`."""
        intercept = float(mean + spread * self.intercept)
        return replace(self, output_weights=spread * self.output_weights, intercept=intercept)

    def ridge(self, T: NDArray, y: NDArray, alpha: float) -> Self:
        """The link with these ReLUs that fits y best at the penalty alpha."""
        means, covariance, with_y = self._moments(T, y)
        covariance.flat[:: len(means) + 1] += alpha
        weights = np.linalg.solve(covariance, with_y)
        return replace(self, output_weights=weights, intercept=float(y.mean() - means @ weights))

    def ridge_cv(self, T: NDArray, y: NDArray, alphas: NDArray) -> tuple[Self, float, float]:
        """The fit of least mean squared leave-one-out error, with its alpha and that error.

        The first of `alphas` wins a tie.
        """
        n, level = len(y), y.mean()
        means, covariance, with_y = self._moments(T, y)
        variances, axes = np.linalg.eigh(covariance)
        # Directions that hold only rounding error get no weight, however small alpha is.
        kept = variances > 1e-12 * (variances.sum() + means @ means)
        axes, inverses = axes[:, kept], 1 / (variances[kept, None] + alphas)
        solutions = (with_y @ axes)[:, None] * inverses
        errors = np.zeros(len(alphas))
        for rows, H in self._activations(T):
            U = (H.T - means) @ axes
            residuals = (y[rows] - level)[:, None] - U @ solutions
            leverages = (1 + U**2 @ inverses) / n
            errors += np.square(residuals / np.maximum(1 - leverages, 1e-8)).sum(axis=0) / n
        best = errors.argmin()
        weights = axes @ solutions[:, best]
        link = replace(self, output_weights=weights, intercept=float(level - means @ weights))
        return link, float(alphas[best]), float(errors[best])

    def _moments(self, T: NDArray, y: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The activations' means, their covariance, and their covariance with y."""
        targets, m = np.column_stack([np.ones(len(y)), y - y.mean()]), len(self.hidden_bias)
        gram, sums = np.zeros((m, m)), np.zeros((2, m))
        for rows, H in self._activations(T):
            gram += H @ H.T
            sums += targets[rows].T @ H.T
        means, with_y = sums / len(y)
        return means, gram / len(y) - np.outer(means, means), with_y

    def _activations(self, T: NDArray) -> Iterator[tuple[slice, NDArray]]:
        """Blocks of rows and their activations (m, rows). Each block overwrites the last."""
        n, m = len(T), len(self.hidden_bias)
        step = min(max(_BLOCK_ENTRIES // max(m, 1), 256), n)
        layer = np.column_stack([self.hidden_weights.T, self.hidden_bias])
        inputs = np.vstack([T.T, np.ones(n)])
        buffer, zeros = np.empty((m, step)), np.zeros(step)
        for start in range(0, n, step):
            rows, size = slice(start, start + step), min(step, n - start)
            values = np.matmul(layer, inputs[:, rows], out=buffer[:, :size])
            yield rows, np.maximum(values, zeros[:size], out=values)
