"""How a convolutional layer sees a row: as an image, cut into patches that are pooled by region."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from surefit.core.fields import COUNT, nested, require
from surefit.core.runtime.arguments import check_count, is_count
from surefit.core.runtime.errors import InputError, require_memory
from surefit.networks.formula import Tensor, Weights


@dataclass(frozen=True)
class Patches:
    """Every `size` by `size` patch that lies inside the image, in `grid` by `grid` regions.

    A row holds the image line by line, with a pixel's channels together. Along a side that is too
    short, the patch or the grid shrinks to fit.
    """

    height: int
    width: int
    channels: int
    size: int
    grid: int

    def __post_init__(self) -> None:
        require(min(self.height, self.width, self.channels, self.size, self.grid), "a size is 0")

    @classmethod
    def of(cls, image_shape: Any, patch_size: Any, pool_grid: Any, n_features: int) -> Self:
        """From an estimator's arguments. Without a shape, a row is a signal in one dimension."""
        shape = (n_features,) if image_shape is None else image_shape
        is_listed = np.ndim(shape) == 1 and 1 <= len(shape) <= 3
        if not (is_listed and all(map(is_count, shape)) and math.prod(shape) == n_features):
            raise InputError(
                f"image_shape={image_shape!r} does not fit the {n_features} columns of X. Give "
                "(length,), (height, width) or (height, width, channels), with that product."
            )
        height, width, channels = map(int, (1, *shape, 1) if len(shape) == 1 else (*shape, 1)[:3])
        sizes = check_count("patch_size", patch_size), check_count("pool_grid", pool_grid)
        patches = cls(height, width, channels, *sizes)
        require_memory(
            64 * patches.n_positions * patches.n_pixels,
            purpose=f"patch_size={patch_size} on images of shape {tuple(shape)}",
            remedy="Use smaller patches or images.",
        )
        return patches

    @property
    def n_features(self) -> int:
        return self.height * self.width * self.channels

    @property
    def n_pixels(self) -> int:
        """The numbers in one patch."""
        return math.prod(self._window) * self.channels

    @property
    def n_positions(self) -> int:
        return math.prod(self._positions)

    @property
    def n_regions(self) -> int:
        return math.prod(min(self.grid, count) for count in self._positions)

    @cached_property
    def layout(self) -> dict[str, NDArray]:
        """For `cut` and `pool`. Small regions are filled up with patches whose share is 0."""
        columns = np.arange(self.n_features).reshape(self.height, self.width, self.channels)
        windows = sliding_window_view(columns, (*self._window, self.channels))
        down, across = (np.array_split(range(n), min(self.grid, n)) for n in self._positions)
        regions = [windows[np.ix_(a, b)].reshape(-1, self.n_pixels) for a in down for b in across]
        index = np.zeros((len(regions), *regions[0].shape), np.int64)
        shares = np.zeros(index.shape[:2])
        for at, region in enumerate(regions):
            index[at, : len(region)], shares[at, : len(region)] = region, 1 / len(region)
        return {"patch_columns": index.ravel(), "pool_shares": shares}

    def cut(self, xp: Any, w: Weights, X: Tensor) -> Tensor:
        """The patches of all rows, (n * regions * positions, pixels). `w` holds the `layout`."""
        return xp.index_select(X, 1, w["patch_columns"]).reshape(-1, self.n_pixels)

    def pool(self, xp: Any, w: Weights, values: Tensor, count: int) -> Tensor:
        """The regions' means of `count` values for each patch, (n, regions * count)."""
        regions, positions = w["pool_shares"].shape
        by_region = values.reshape(-1, regions, positions, count)
        means = xp.permute(by_region, (0, 1, 3, 2)) @ w["pool_shares"].reshape(regions, -1, 1)
        return means.reshape(-1, regions * count)

    @property
    def _window(self) -> tuple[int, int]:
        return min(self.size, self.height), min(self.size, self.width)

    @property
    def _positions(self) -> tuple[int, int]:
        return self.height - self._window[0] + 1, self.width - self._window[1] + 1


PATCHES = nested(Patches, height=COUNT, width=COUNT, channels=COUNT, size=COUNT, grid=COUNT)
