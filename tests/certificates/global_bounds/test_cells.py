import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from surefit.certificates.global_bounds.cells import MOST_POINTS, max_price_by_cells, price_by_cells
from surefit.certificates.global_bounds.pricing_problem import PricingProblem
from surefit.core.runtime.deadline import Deadline


def f(convex, concave, points):
    return np.abs(points @ convex.T).sum(axis=1) - np.abs(points @ concave.T).sum(axis=1)


def brute_force(convex, concave):
    """Bounded least squares for every vector of signs, whether or not it is a cell's."""
    best = 0.0
    for signs in itertools.product([-1, 1], repeat=len(convex)):
        corner = np.array(signs) @ convex
        if len(concave):
            corner -= lsq_linear(concave.T, corner, (-1, 1), "bvls", tol=1e-14).x @ concave
        best = max(best, np.linalg.norm(corner))
    return best


def maximum_on_the_circle(convex, concave):
    """Between two kinks f is linear, so it peaks at a kink or along that piece's gradient."""
    rows = np.vstack([convex, concave])
    kinks = np.sort(np.arctan2(rows[:, 0], -rows[:, 1]) % np.pi)
    middles = (kinks + np.append(kinks[1:], kinks[0] + np.pi)) / 2
    inside = np.column_stack([np.cos(middles), np.sin(middles)])
    slopes = np.sign(inside @ convex.T) @ convex - np.sign(inside @ concave.T) @ concave
    angles = np.append(kinks, np.arctan2(slopes[:, 1], slopes[:, 0]))
    return f(convex, concave, np.column_stack([np.cos(angles), np.sin(angles)])).max()


def nearly_cancelling(n, r, noise):
    random = np.random.default_rng(n)
    convex = random.normal(size=(n, r))
    return convex, convex + noise * random.normal(size=(n, r))


@settings(max_examples=80)
@given(st.integers(0, 6), st.integers(0, 7), st.integers(1, 5), st.booleans(), st.integers(0, 999))
def test_the_bound_is_the_maximum(p, q, r, degenerate, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(p + q, r))
    rows = np.rint(rows) if degenerate else rows * 10 ** random.uniform(-2, 1, r)
    convex, concave = rows[:p], rows[p:]
    price, expected = price_by_cells(convex, concave, 0, Deadline()), brute_force(convex, concave)
    assert price.bound == pytest.approx(expected, rel=1e-9, abs=1e-10)
    attained = f(convex, concave, price.points).max(initial=0)
    assert expected - 1e-9 <= attained <= price.bound


@pytest.mark.parametrize("noise", [1e-1, 1e-3])
def test_a_small_difference_of_large_sums(noise):
    convex, concave = nearly_cancelling(300, 2, noise)
    expected = maximum_on_the_circle(convex, concave)
    assert expected <= price_by_cells(convex, concave, 0, Deadline()).bound <= expected + 2e-9


def test_points_are_the_best_few_above_the_threshold():
    convex, concave = nearly_cancelling(25, 4, 0.03)
    full = price_by_cells(convex, concave, 0, Deadline())
    values = f(convex, concave, full.points)
    assert len(values) == MOST_POINTS
    assert (np.diff(values) <= 1e-12).all()
    assert values[0] == pytest.approx(full.bound, rel=1e-9)
    np.testing.assert_allclose(np.linalg.norm(full.points, axis=1), 1)

    few = price_by_cells(convex, concave, 0.95 * full.bound, Deadline())
    assert few.bound == pytest.approx(full.bound, rel=1e-9)
    assert 0 < len(few.points) < MOST_POINTS
    assert f(convex, concave, few.points).min() > 0.95 * full.bound


@pytest.mark.parametrize("factor", [1.001, 3, np.inf])
def test_a_threshold_above_the_maximum_is_proved(factor):
    convex, concave = nearly_cancelling(25, 4, 0.03)
    attained = f(convex, concave, price_by_cells(convex, concave, 0, Deadline()).points)[0]
    price = price_by_cells(convex, concave, factor * attained, Deadline())
    assert attained <= price.bound <= factor * attained + 1e-10
    assert price.points.shape == (0, 4)


def test_rows_merged_as_parallel_are_allowed_for():
    convex = np.array([[1, 4e-14], [-1, 4e-14]])
    concave = np.array([[2.0, 0]])
    assert 8e-14 <= price_by_cells(convex, concave, 0, Deadline()).bound < 1e-12


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_bound_scales_with_the_rows(scale):
    convex, concave = nearly_cancelling(12, 3, 0.1)
    expected = price_by_cells(convex, concave, 0, Deadline()).bound
    price = price_by_cells(scale * convex, scale * concave, 0, Deadline())
    assert price.bound / scale == pytest.approx(expected, rel=1e-9)


def test_no_bound_is_given_after_the_deadline():
    convex, concave = nearly_cancelling(200, 6, 0.1)
    assert price_by_cells(convex, concave, 0, Deadline(0.05)) is None
    pricing = PricingProblem(np.eye(6), np.ones(6), 0.0, ((convex, concave),))
    assert max_price_by_cells(pricing, 0, Deadline(1e-9))[0] == np.inf


def test_no_bound_is_given_for_nan():
    with pytest.raises(ValueError, match="NaN"):
        price_by_cells(np.eye(2), np.array([[np.nan, 1]]), 0, Deadline())
