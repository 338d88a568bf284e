"""Each bound on the price, against a price that is known by other means."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefit.certificates.boxes.sweep import WORTH_SINGLE_PRECISION, Sweep
from surefit.certificates.forecast import Forecast
from surefit.certificates.landscape import Landscape
from surefit.certificates.spectral import spectral_bound
from surefit.runtime.deadline import Deadline


def convex_landscape(rank, seed):
    """Without concave rows the height is the longest signed sum of the rows."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((rank + 2, rank)) * 0.5 ** np.arange(rank)
    signs = np.array(list(product((1, -1), repeat=len(rows))))
    sides = ((rows, rows[:0]), (rows[:0], rows))
    landscape = Landscape(sides, np.eye(rank), np.abs(rows).sum(axis=0) + 1, 0.0)
    return landscape, np.linalg.norm(signs @ rows, axis=1).max()


def needle(rank, seed):
    """Concave rows that all vanish in one direction, where the height is 1."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((rank, rank)))[0]
    convex, concave = axes[:1], 3 * rng.standard_normal((2 * rank, rank - 1)) @ axes[1:]
    sides = ((convex, concave), (convex[:0], np.vstack([convex, concave])))
    return Landscape(sides, np.eye(rank), np.abs(sides[1][1]).sum(axis=0), 0.0), 1.0


def proves(landscape, threshold, expected_work):
    sweep = Sweep(landscape, threshold, expected_work)
    sweep._n_wanted = 0  # The expected work is only to choose the precision.
    while not sweep.finished and sweep.peaks.top <= threshold and not sweep.blurred:
        sweep.advance(Deadline(), 0.0)
    return sweep.finished


@pytest.mark.parametrize("expected_work", [0, 2 * WORTH_SINGLE_PRECISION])
@pytest.mark.parametrize(
    ("make", "rank"),
    [*product([convex_landscape], [1, 2, 3, 5, 7, 9]), *product([needle], [2, 3, 5, 7])],
)
def test_a_sweep_proves_what_is_true_and_nothing_less(make, rank, expected_work):
    landscape, height = make(rank, seed=rank)
    assert proves(landscape, height * 1.01, expected_work)
    assert not proves(landscape, height * (1 - 1e-9), expected_work)


@settings(max_examples=40)
@given(st.sampled_from([convex_landscape, needle]), st.integers(2, 9), st.integers(0, 10**6))
def test_the_spectral_bound_is_above_the_height(make, rank, seed):
    landscape, height = make(rank, seed)
    assert height <= spectral_bound(landscape, 0.0, Deadline()) < np.inf


@settings(max_examples=40)
@given(st.integers(2, 9), st.integers(1, 8), st.integers(0, 10**6))
def test_the_low_rank_bound_is_above_the_height(rank, kept, seed):
    (landscape, height), kept = convex_landscape(rank, seed), min(kept, rank)
    signs = np.array(list(product((1, -1), repeat=rank + 2)))
    inside = np.linalg.norm(signs @ landscape.rows[:, :kept], axis=1).max()
    assert Forecast(landscape, 0.0, rank).whole(inside, kept) >= height
