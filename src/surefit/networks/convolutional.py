"""The gated network with a convolutional layer: each gate is a filter that chooses patches.

    f(x) = sum_j sum_r mean over the patches p of region r of [p . g_j > 0] (p W_jr) + b

The penalty is `sum_j |W_j|`, over all regions together. At fixed gates f is linear in the weights.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from surefit.core.fields import FLAG, Fields, Record, require, tensor
from surefit.core.rows import Array
from surefit.networks.atoms import Gates
from surefit.networks.formula import Formula, NumPyOps, Tensor, Weights, as_float
from surefit.networks.inputs import append_ones, gate_rounding, open_gates, predict_in_blocks
from surefit.networks.interface import Network
from surefit.networks.patches import PATCHES, Patches

_ENTRIES_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class ConvolutionalNetwork(Network):
    """Gated filters, average pooling, and a linear layer. It can jump where a gate flips.

    Attributes
    ----------
    gates : ndarray of shape (p, m)
        A filter for each gate: a patch line by line, with a pixel's channels together.
    weights : ndarray of shape (m, regions * p, c)
        For each gate, the weights of each region's mean patch. Unused gates have zero weights.
    output_bias : ndarray of shape (c,)
        The intercept, which is not penalised.
    bias : bool
        Whether each patch ends in a constant 1, which p counts.
    patches : object
        The image's `height`, `width` and `channels`, a patch's `size`, and the pooling's `grid`.

    Examples
    --------
    >>> from surefit import ConvGatedRegressor
    >>> X = np.random.default_rng(0).normal(size=(30, 16))
    >>> model = ConvGatedRegressor(image_shape=(4, 4), gates=2, pool_grid=2).fit(X, X[:, 5])
    >>> model.network_.weights.shape
    (2, 40, 1)
    """

    gates: NDArray
    weights: NDArray
    output_bias: NDArray
    bias: bool
    patches: Patches

    kind = "convolutional"
    fields: ClassVar[Fields] = {
        "gates": tensor("p", "m"),
        "weights": tensor("m", None, "c"),
        "output_bias": tensor("c"),
        "bias": FLAG,
        "patches": PATCHES,
    }

    @property
    def n_features(self) -> int:
        """The number of columns that `predict` takes."""
        return self.patches.n_features

    @property
    def n_neurons(self) -> int:
        """The number of gates in use."""
        return int(self.weights.any(axis=(1, 2)).sum())

    @property
    def penalty(self) -> float:
        """The sum over gates of the Frobenius norm of their weights."""
        return float(np.linalg.norm(self.weights, axis=(1, 2)).sum())

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""

        def forward(rows: NDArray) -> NDArray:
            return np.tensordot(pooled_features(self.patches, self.gates, rows), self.weights)

        return (
            predict_in_blocks(forward, X, self.n_features, len(self.output_bias)) + self.output_bias
        )

    def formula(self) -> Formula:
        (p, m), patches, c = self.gates.shape, self.patches, len(self.output_bias)
        by_region = self.weights.reshape(m, -1, p, c).swapaxes(0, 1).reshape(-1, c)
        trained = {"weights": by_region, "output_bias": self.output_bias}
        forward = partial(_forward, patches=patches, bias=self.bias)
        fixed = {"gates": self.gates} | patches.layout
        return Formula(forward, c, trained, fixed, scratch=4 * patches.n_positions * (p + m))

    def fits_bias(self, bias: bool) -> bool:
        return self.bias == bias

    def fixed_gates(self) -> Gates:
        return Gates.unsigned(self.gates.T)

    @classmethod
    def _read_fields(cls, record: Record) -> dict[str, Any]:
        found = super()._read_fields(record)
        patches, p = found["patches"], len(found["gates"])
        require(p == patches.n_pixels + found["bias"], "the gates do not fit the patches")
        require(found["weights"].shape[1] == patches.n_regions * p, "the weights do not fit")
        require(len(found["weights"]), "the network has no gate")
        return found


def cut(patches: Patches, X: Array, bias: bool) -> NDArray:
    """The patches of all rows, which may end in a column of ones, (n * regions * positions, p)."""
    pixels = patches.cut(NumPyOps, patches.layout, X.toarray() if issparse(X) else X)
    return append_ones(pixels) if bias else pixels


def pooled_features(patches: Patches, gates: NDArray, X: NDArray) -> NDArray:
    """What the weights multiply, (n, m, regions * p)."""
    (p, m), shares = gates.shape, patches.layout["pool_shares"]
    features = np.empty((X.shape[0], m, len(shares), p))
    step = max(_ENTRIES_AT_ONCE // (shares.size * max(p, m)), 1)
    for start in range(0, len(features), step):
        pixels = cut(patches, X[start : start + step], p > patches.n_pixels)
        masks = open_gates(pixels, gates).reshape(-1, *shares.shape, m) * shares[:, :, None]
        means = masks.mT @ pixels.reshape(-1, *shares.shape, p)
        features[start : start + step] = means.swapaxes(1, 2)
    return features.reshape(len(features), m, -1)


def _forward(xp: Any, w: Weights, X: Tensor, *, patches: Patches, bias: bool) -> Tensor:
    (p, m), (regions, positions) = w["gates"].shape, w["pool_shares"].shape
    pixels = patches.cut(xp, w, X)
    pixels = xp.constant_pad_nd(pixels, (0, 1), 1.0) if bias else pixels
    is_open = pixels @ w["gates"] > xp.abs(gate_rounding(p) * pixels) @ xp.abs(w["gates"])
    masks = as_float(is_open, X).reshape(-1, regions, positions, m)
    masks = xp.permute(masks * w["pool_shares"].reshape(regions, -1, 1), (0, 1, 3, 2))
    means = masks @ pixels.reshape(-1, regions, positions, p)
    return means.reshape(-1, regions * m * p) @ w["weights"] + w["output_bias"]
