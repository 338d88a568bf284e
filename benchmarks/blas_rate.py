"""The rate at which this machine's BLAS multiplies square matrices."""

import timeit

import numpy as np
from threadpoolctl import threadpool_limits

_SIZE = 2000


def blas_rate(dtype: type, threads: int = 1, repeats: int = 4) -> float:
    """Operations a second, in the best of a few products."""
    A = np.random.default_rng(0).standard_normal((_SIZE, _SIZE)).astype(dtype)
    with threadpool_limits(threads):
        return 2 * _SIZE**3 / min(timeit.repeat(lambda: A @ A, number=1, repeat=repeats))
