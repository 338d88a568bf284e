"""The top eigenvector of a symmetric operator. Nothing here needs to be trusted by a proof."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh_tridiagonal


def top_eigenvector(
    apply: Callable[[NDArray], NDArray | None], start: NDArray, *, tol: float, max_steps: int
) -> tuple[NDArray, float]:
    """A unit vector and its residual, relative to the eigenvalue, by Lanczos's method.

    `apply` may return None to stop early. ARPACK would then have no vector to give.
    """
    basis = np.empty((min(max_steps, len(start)) + 1, len(start)))
    basis[0] = start / np.linalg.norm(start)
    diagonal, beside = np.zeros((2, len(basis)))
    mix, residual = np.ones(1), np.inf
    for k in range(len(basis) - 1):
        image = apply(basis[k])
        if image is None:
            break
        known = basis[: k + 1]
        # Once is not enough to keep the basis orthogonal.
        for _ in range(2):
            shadow = known @ image
            image = image - shadow @ known
            diagonal[k] += shadow[k]
        beside[k] = np.linalg.norm(image)
        values, vectors = eigh_tridiagonal(
            diagonal[: k + 1], beside[:k], select="i", select_range=(k, k)
        )
        mix = vectors[:, 0]
        residual = beside[k] * abs(mix[-1]) / max(abs(values[0]), 1e-200)
        if residual <= tol:
            break
        basis[k + 1] = image / beside[k]
    return mix @ basis[: len(mix)], float(residual)
