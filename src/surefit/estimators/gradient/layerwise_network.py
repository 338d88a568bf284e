"""The three-layer network whose middle layer has a low rank: its weights and its products.

Products with the frozen first layer's features go a cache-sized tile at a time. ReLU is the mean
of the identity and the absolute value. So one pass over tiles of absolute values serves both
activations, and choosing between them costs little more than using one.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array

from surefit.core.runtime.errors import InputError
from surefit.estimators.gradient.link import Link
from surefit.estimators.gradient.whitening import FARTHEST, ShrunkWhitening, longest_row
from surefit.networks.formula import Formula, NumPyOps, Tensor, Weights, at_least_one
from surefit.networks.patches import Patches
from surefit.networks.relu import two_layers

ACTIVATIONS = ("relu", "abs", "cubic")

_TILE_ROWS, _TILE_UNITS = 192, 512


@dataclass(frozen=True, eq=False)
class FrozenLayer:
    """`units` (m, features) are the unit rows of V or, if `infinite`, the rows of the first half.

    A row's features are `act(V z)`, or its kernel values with the units. Activations that are
    passed together are "relu" and "abs". The arithmetic has the precision of Z. With `patches`,
    the units are filters, and each has a feature for each region: its mean activation there.
    Weights and residuals have a column for each learned feature, or are vectors for one.
    """

    units: NDArray
    infinite: bool
    patches: Patches | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.units) * (self.patches.n_regions if self.patches else 1)

    def require_no_rows(self) -> None:
        """Before the layer leaves this process."""
        if self.infinite:
            raise InputError(
                'With n_random_features="infinite" the model is made of its training rows, so it '
                "cannot be saved, pickled or exported. Fit it with a count, such as the default "
                "n_random_features=16384."
            )

    def __getstate__(self) -> dict[str, Any]:
        self.require_no_rows()
        return vars(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FrozenLayer":
        return FrozenLayer(self.units.copy(), self.infinite, self.patches)

    def apply(self, Z: NDArray, weights: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Each activation's features of the rows Z, times its weights."""
        cast = {name: each.astype(Z.dtype) for name, each in weights.items()}
        sums = {name: np.zeros((len(Z), *each.shape[1:])) for name, each in weights.items()}
        for rows, units, tile in self._tiles(Z, cubic="cubic" in weights):
            for name, total in sums.items():
                total[rows] += tile @ cast[name][units]
        if "relu" in sums:
            linear = Z @ (self._linear_part(Z.dtype).T @ cast["relu"])
            both = sums["relu"] + (linear / Z.shape[1] if self.infinite else linear)
            sums["relu"] = both / (4 if self.infinite else 2)
        return sums

    def step(
        self, Z: NDArray, rows: NDArray, residuals: NDArray, activations: Collection[str]
    ) -> dict[str, NDArray]:
        """The weights of `mean_i residuals_i k(z_i, .)`, over these rows of the first half Z."""
        total = np.zeros((self.n_outputs, *residuals.shape[1:]))
        if self.infinite:
            total[rows] = residuals / len(rows)
            return dict.fromkeys(activations, total)
        Z, residuals = Z[rows], residuals.astype(Z.dtype)
        for block, units, tile in self._tiles(Z, cubic="cubic" in activations):
            total[units] += (residuals[block].T @ tile).T
        sums = dict.fromkeys(activations, total)
        if "relu" in sums:
            sums["relu"] = (total + self._linear_part(Z.dtype) @ (Z.T @ residuals)) / 2
        return {name: each / (len(Z) * len(total)) for name, each in sums.items()}

    def _tiles(self, Z: NDArray, *, cubic: bool) -> Iterator[tuple[slice, slice, NDArray]]:
        """Each tile is overwritten by the next."""
        if self.patches:
            yield from self._pooled_tiles(Z, self.patches, "cubic" if cubic else "abs")
            return
        space = np.empty(_TILE_ROWS * _TILE_UNITS, Z.dtype)
        for first in range(0, len(self.units), _TILE_UNITS):
            units = slice(first, first + _TILE_UNITS)
            right = np.ascontiguousarray(self.units[units].T, Z.dtype)
            right_squares = np.square(right).sum(axis=0)
            for start in range(0, len(Z), _TILE_ROWS):
                rows = slice(start, start + _TILE_ROWS)
                left = Z[rows]
                tile = space[: len(left) * right.shape[1]].reshape(len(left), -1)
                np.matmul(left, right, out=tile)
                if self.infinite:
                    kernel = _cubic_kernel if cubic else _abs_kernel
                    left_squares = np.square(left).sum(axis=1, keepdims=True)
                    tile = kernel(tile, left_squares, right_squares, Z.shape[1])
                elif cubic:
                    tile *= tile * tile - 3
                else:
                    np.abs(tile, out=tile)
                yield rows, units, tile

    def _pooled_tiles(
        self, Z: NDArray, patches: Patches, activation: str
    ) -> Iterator[tuple[slice, slice, NDArray]]:
        layout = patches.layout | {"pool_shares": patches.layout["pool_shares"].astype(Z.dtype)}
        filters, count = np.ascontiguousarray(self.units.T, Z.dtype), len(self.units)
        step = max(_TILE_ROWS * _TILE_UNITS // (patches.n_positions * count), 1)
        for start in range(0, len(Z), step):
            rows = slice(start, start + step)
            values = _act(NumPyOps, patches.cut(NumPyOps, layout, Z[rows]) @ filters, activation)
            yield rows, slice(None), patches.pool(NumPyOps, layout, values, count)

    def _linear_part(self, dtype: np.dtype) -> NDArray | csr_array:
        """The map (features, columns) that gives the features without any activation."""
        if not self.patches:
            return self.units
        columns, shares = self.patches.layout.values()
        regions, pixels = len(shares), self.patches.n_pixels
        places = np.arange(regions * pixels).reshape(regions, 1, pixels)
        places, shares = np.broadcast_arrays(places, shares[:, :, None])
        mean_patches = csr_array((shares.ravel(), (places.ravel(), columns)))
        return csr_array(block_diag([self.units] * regions) @ mean_patches, dtype=dtype)


@dataclass(frozen=True, eq=False)
class LayerwiseNetwork:
    """The weights of a fitted `LayerwiseRegressor`.

    The middle layer W is the product of `feature_weights`, (m,) or (m, k) for k features, and
    `link.hidden_weights`.

    Attributes
    ----------
    whitening : callable
        Rescales the rows for the first layer.
    first_layer : object
        The frozen random features, or their kernel.
    activation : str
        The first layer's.
    feature_weights, feature_offset : ndarray, and float or ndarray
        The learned features, as affine functions of the first layer's outputs.
    link : callable
        The top of the network, from the feature to the prediction.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import LayerwiseRegressor
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = LayerwiseRegressor(n_random_features=64, random_state=0).fit(X, np.tanh(X[:, 0]))
    >>> network = model.network_
    >>> np.allclose(network.link(network.feature(X)), model.predict(X))
    True
    """

    whitening: ShrunkWhitening
    first_layer: FrozenLayer
    activation: str
    feature_weights: NDArray
    feature_offset: float | NDArray
    link: Link

    def feature(self, X: NDArray) -> NDArray:
        """(n,) or (n, k). In float64, so that no row's value depends on the rows beside it."""
        values = self.first_layer.apply(self.whitening(X), {self.activation: self.feature_weights})
        return values[self.activation] + self.feature_offset

    def predict(self, X: NDArray) -> NDArray:
        """The link of the feature, (n,)."""
        return self.link(self.feature(X))

    def formula(self) -> Formula:
        """For the exports. `predict` computes the same, a tile at a time."""
        whitening, layer, link = self.whitening, self.first_layer, self.link
        layer.require_no_rows()
        trained = {
            "feature_weights": self.feature_weights.reshape(layer.n_outputs, -1),
            "feature_offset": np.ravel(self.feature_offset),
            "hidden_weights": at_least_one(link.hidden_weights, axis=1),
            "hidden_bias": at_least_one(link.hidden_bias),
            "output_weights": at_least_one(link.output_weights)[:, None],
            "output_bias": np.array([link.intercept]),
        }
        fixed = {
            "centre": whitening.centre,
            "scale": whitening.scale,
            "axes": at_least_one(whitening.axes, axis=1),
            "stretch": at_least_one(whitening.stretch),
            "units": layer.units.T,
        }
        forward, scratch = partial(_forward, activation=self.activation), 4 * len(layer.units)
        if patches := layer.patches:
            forward, fixed = partial(forward, patches=patches), fixed | patches.layout
            scratch *= patches.n_positions
        return Formula(forward, 1, trained, fixed, scratch=scratch)


def _forward(
    xp: Any, w: Weights, X: Tensor, *, activation: str, patches: Patches | None = None
) -> Tensor:
    Z = xp.clamp((X - w["centre"]) * w["scale"], -FARTHEST, FARTHEST)
    Z = Z + (Z @ w["axes"] * w["stretch"]) @ w["axes"].T
    longest = longest_row(len(w["centre"]))
    Z = Z * (longest / xp.sqrt(xp.clamp(xp.sum(Z * Z, 1, keepdim=True), longest**2)))
    features = _act(xp, (patches.cut(xp, w, Z) if patches else Z) @ w["units"], activation)
    if patches:
        features = patches.pool(xp, w, features, w["units"].shape[1])
    return two_layers(xp, w, features @ w["feature_weights"] + w["feature_offset"])


def _act(xp: Any, dots: Tensor, activation: str) -> Tensor:
    if activation == "cubic":
        return dots * (dots * dots - 3)
    return xp.relu(dots) if activation == "relu" else xp.abs(dots)


def _abs_kernel(dots: NDArray, left: NDArray, right: NDArray, d: int) -> NDArray:
    """The mean of `|v . x| |v . x'|` over unit v, from `x . x'` and the squared lengths."""
    lengths = np.sqrt(left) * np.sqrt(right)
    cosines = (dots / (lengths + np.finfo(dots.dtype).tiny)).clip(-1, 1)
    return 2 / (np.pi * d) * (lengths * np.sqrt(1 - cosines**2) + dots * np.arcsin(cosines))


def _cubic_kernel(dots: NDArray, left: NDArray, right: NDArray, d: int) -> NDArray:
    """The same for `t^3 - 3 t`, by the sphere's moments of degree 6, 4 and 2."""
    sixth = (9 * left * right + 6 * dots**2) / ((d + 2) * (d + 4))
    return dots * (sixth - 9 * (left + right) / (d + 2) + 9) / d
