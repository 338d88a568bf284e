"""The experiments' own maths, and claims that fail when their numbers are broken."""

import numpy as np
import pandas as pd
import pytest

from surefit.datasets import make_spiked
from surefit.experiments.spiked import exponents, failure, population
from surefit.experiments.spiked.recovery import rows_needed
from surefit.features.single_index.neuron import METHODS, Neuron


@pytest.mark.parametrize("method", METHODS)
def test_the_expected_step_is_that_of_a_large_sample(method):
    X, y, truth = make_spiked(200_000, n_features=2, spike=3, random_state=0)
    (a, b), w = truth.direction, np.array([0.6, 0.8])
    sampled = Neuron(X @ [[a, -b], [b, a]], y, np.array([1, 0.25]), method).step(w)
    np.testing.assert_allclose(population.steps(w[:, None], 3, method)[:, 0], sampled, atol=0.025)


def test_three_numbers_stand_for_a_whole_start():
    truth = make_spiked(1, n_features=20, spike=9, alignment=0.5, random_state=0)[2]
    rng = np.random.default_rng(0)
    whole = np.mean([truth.overlap(w) for w in rng.normal(size=(2000, 20))])
    assert exponents.start_overlaps(20, 9, 0.5, 20000, rng).mean() == pytest.approx(whole, abs=0.02)


def test_rows_needed_interpolates_or_admits_a_lower_bound():
    overlaps = [0, 1, 0, 0]
    table = pd.DataFrame({"cell": [0, 0, 1, 1], "rows": [100, 400] * 2, "overlap": overlaps})
    needed = rows_needed(table, ["cell"])
    np.testing.assert_allclose(needed.rows, [200, 400])
    assert list(needed.reached) == [True, False]


def test_the_failure_is_claimed_only_if_it_happens():
    runs = [(loss, name) for loss in ("sample", "population") for name in (*METHODS, "auto")]
    table = pd.DataFrame(runs, columns=["loss", "method"])
    table["overlap"] = 1.0 * (table.method != "spherical")
    assert all(claim.holds for claim in failure.judge(table))
    assert not any(claim.holds for claim in failure.judge(table.assign(overlap=1 - table.overlap)))
