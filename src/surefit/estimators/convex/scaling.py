"""The columns' scaling under `standardize=True`, which comes before the network."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from surefit.core.fields import nested, tensor
from surefit.core.problem import Problem
from surefit.core.rows import Array
from surefit.core.rows.arrays import send
from surefit.core.rows.windows import is_mapped
from surefit.core.runtime.errors import require_machine_memory
from surefit.networks.formula import Formula, Tensor, Weights
from surefit.networks.relu import ReLUNetwork
from surefit.solvers.standard_columns import StandardColumns


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network takes `(X - mean) / scale`, of the columns that are features.

    Attributes
    ----------
    mean : ndarray of shape (features,)
        Zeros without `bias`, and after a fit on a large sparse matrix.
    scale : ndarray of shape (features,)
        Each column's root mean square about `mean`.

    Examples
    --------
    >>> from surefit import ReLURegressor
    >>> model = ReLURegressor(standardize=True).fit([[1000.0], [3000.0]], [0.0, 1.0])
    >>> model.scaling_([[4000.0]])
    array([[2.]])
    """

    mean: NDArray
    scale: NDArray

    @classmethod
    def of(cls, problem: Problem, bias: bool, *, is_sparse: bool) -> Self:
        """From the problem on the columns as they are."""
        columns = StandardColumns.of(problem, bias and not is_sparse)
        features = slice(problem.rows.n_columns - bias)
        return cls(columns.means[features], columns.spread[features])

    def is_that_of(self, problem: Problem, bias: bool) -> bool:
        """To rounding. `problem` is on the columns as they are."""
        own = self.of(problem, bias, is_sparse=not self.mean.any())
        allowed = 1e-6 * own.scale + 1e-12 * np.abs(own.mean)
        return bool(np.all(np.abs([self.mean - own.mean, self.scale - own.scale]) <= allowed))

    def __call__(self, X: Array) -> Array:
        if issparse(X) and not self.mean.any():
            return csr_array(X * (1 / self.scale))
        X = np.asarray(X) if isinstance(X, list) or hasattr(X, "iloc") else X
        if issparse(X) or is_mapped(X):
            remedy = "Scale X beforehand, and leave standardize=False."
            size = 16 * X.shape[0] * X.shape[1]
            require_machine_memory(size, purpose="A standardised copy of X", remedy=remedy)
            X = X.toarray() if issparse(X) else np.asarray(X)
        return (X - send(self.mean, X)) / send(self.scale, X)

    @property
    def inverse(self) -> "Scaling":
        return Scaling(-self.mean / self.scale, 1 / self.scale)

    def folded_into(self, network: ReLUNetwork) -> ReLUNetwork:
        """The same function of the columns as they are."""
        weights = network.hidden_weights / self.scale[:, None]
        bias = network.hidden_bias - self.mean @ weights
        return replace(network, hidden_weights=weights, hidden_bias=bias)

    def before(self, network: Formula) -> Formula:
        fixed = network.fixed | {"column_means": self.mean, "column_scales": self.scale}
        return replace(network, forward=partial(_scaled, network=network.forward), fixed=fixed)


SCALING = nested(Scaling, mean=tensor("features"), scale=tensor("features"))


def _scaled(xp: Any, w: Weights, X: Tensor, *, network: Any) -> Tensor:
    return network(xp, w, (X - w["column_means"]) / w["column_scales"])
