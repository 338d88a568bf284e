"""Each bound on the price, against a price that is known by other means."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.soundness import exact_price
from benchmarks.wide_proofs import semidefinite_bound
from surefit.certificates.global_bounds import outputs
from surefit.certificates.global_bounds.branch_and_bound import (
    WORTH_SINGLE_PRECISION,
    BranchAndBound,
)
from surefit.certificates.global_bounds.max_cut import max_cut_bound
from surefit.certificates.global_bounds.pricing_problem import PricingProblem
from surefit.certificates.global_bounds.schedule import CostModel
from surefit.certificates.global_bounds.spectral import spectral_bound
from surefit.core.losses import SquaredError
from surefit.core.problem import Problem
from surefit.core.rows import Rows
from surefit.core.runtime.deadline import Deadline


def convex_problem(rank, seed):
    """Without concave rows the price is the longest signed sum of the rows."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((rank + 2, rank)) * 0.5 ** np.arange(rank)
    signs = np.array(list(product((1, -1), repeat=len(rows))))
    sides = ((rows, rows[:0]), (rows[:0], rows))
    pricing = PricingProblem(np.eye(rank), np.abs(rows).sum(axis=0) + 1, 0.0, sides)
    return pricing, np.linalg.norm(signs @ rows, axis=1).max()


def needle(rank, seed):
    """Concave rows that all vanish in one direction, where the price is 1."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((rank, rank)))[0]
    convex, concave = axes[:1], 3 * rng.standard_normal((2 * rank, rank - 1)) @ axes[1:]
    sides = ((convex, concave), (convex[:0], np.vstack([convex, concave])))
    return PricingProblem(np.eye(rank), np.abs(sides[1][1]).sum(axis=0), 0.0, sides), 1.0


def proves(pricing, threshold, expected_work):
    sweep = BranchAndBound(pricing, threshold, expected_work)
    sweep._n_wanted = 0  # The expected work is only to choose the precision.
    while not sweep.finished and sweep.maxima.max_price <= threshold and not sweep.undecided:
        sweep.advance(Deadline(), 0.0)
    return sweep.finished


@pytest.mark.parametrize("expected_work", [0, 2 * WORTH_SINGLE_PRECISION])
@pytest.mark.parametrize(
    ("make", "rank"),
    [*product([convex_problem], [1, 2, 3, 5, 8]), *product([needle], [2, 3, 5, 7])],
)
def test_a_sweep_proves_what_is_true_and_nothing_less(make, rank, expected_work):
    pricing, price = make(rank, seed=rank)
    assert proves(pricing, price * 1.01, expected_work)
    assert not proves(pricing, price * (1 - 1e-9), expected_work)


@settings(max_examples=40)
@given(st.sampled_from([convex_problem, needle]), st.integers(2, 9), st.integers(0, 10**6))
def test_the_spectral_bound_is_above_the_price(make, rank, seed):
    pricing, price = make(rank, seed)
    assert price <= spectral_bound(pricing, 0.0, Deadline()) < np.inf


@settings(max_examples=40)
@given(st.integers(2, 9), st.integers(1, 8), st.integers(0, 10**6))
def test_the_low_rank_bound_is_above_the_price(rank, kept, seed):
    (pricing, price), kept = convex_problem(rank, seed), min(kept, rank)
    signs = np.array(list(product((1, -1), repeat=rank + 2)))
    inside = np.linalg.norm(signs @ pricing.rows[:, :kept], axis=1).max()
    assert CostModel(pricing, 0.0, rank).whole(inside, kept) >= price


def few_rows(n, d, c, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d)) + seed % 3, rng.standard_normal((n, c))


@settings(max_examples=20)
@given(st.integers(1, 6), st.sampled_from([1, 3, 20]), st.integers(0, 10**6))
def test_the_max_cut_bound_is_above_the_price_and_its_neurons_below(n, d, seed):
    X, Z = few_rows(n, d, 1, seed)
    pricing, price = PricingProblem.of_rows(X, Z[:, 0], 1.0), exact_price(X, Z)
    bounds, maxima = max_cut_bound(pricing, 0.0, 20, Deadline())
    assert maxima.max_price - 1e-12 <= price <= bounds.max() + pricing.error


def test_the_max_cut_bound_against_cvxpy():
    X, Z = few_rows(12, 30, 1, seed=1)
    pricing = PricingProblem.of_rows(X, Z[:, 0], 1.0)
    theirs = np.array([semidefinite_bound(*side, 1e-6)[0] for side in pricing.sides])
    ours = max_cut_bound(pricing, 0.0, 320, Deadline())[0]
    assert np.all(theirs * (1 - 1e-4) <= ours) and np.all(ours <= theirs * 1.005)


@pytest.mark.parametrize("over_inputs", [True, False])
@pytest.mark.parametrize(("d", "c"), [(1, 2), (2, 4), (3, 2)])
def test_each_cover_for_several_outputs_proves_what_is_true_and_nothing_less(d, c, over_inputs):
    X, Z = few_rows(6, d, c, seed=d)
    problem = Problem(Rows(X, Z, np.ones(6)), SquaredError(), 1.0, fit_intercept=False)
    problem.rows.assign("dual", Z)
    pricing, price = outputs.OutputsPricing.of(problem), exact_price(X, Z)
    search = outputs._Search(pricing, 1.001 * price, price, 0.3, Deadline())
    bound = search.over_inputs() if over_inputs else search.over_outputs()
    assert price <= bound + pricing.error <= (1.0011 if over_inputs else 1.6) * price
