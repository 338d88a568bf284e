"""What can be asked of a Dask collection without importing Dask for everything else."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import Unusable


class ClusterGone(Unusable):
    """An array was held by a cluster that has since been closed."""


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith(("dask.", "dask_expr."))


def as_dask_array(value: Any) -> Any:
    """With chunks of known size."""
    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=True)
    return value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value


def require_reachable(dual: Any) -> None:
    if not is_dask(dual):
        return
    from distributed import futures_of

    if any(future.client.status != "running" for future in futures_of(dual)):
        raise ClusterGone(
            "The certificate's dual point was on a Dask cluster that has been closed. Save the "
            "model while the cluster runs, or save it without its proof."
        )


def fetch(dual: Any) -> NDArray:
    """A certificate's dual point, wherever it is."""
    require_reachable(dual)
    return np.asarray(dual, dtype=np.float64)
