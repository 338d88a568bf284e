"""The experiments' own maths, and claims that fail when their numbers are broken."""

import numpy as np
import pandas as pd
import pytest
from experiments.small_lab import SmallLab, is_drawn, named, replaced
from numpy.polynomial.hermite_e import hermegauss, hermevander

from surefit.datasets import make_spiked
from surefit.estimators.gradient.single_index_search import METHODS, neuron_gradient
from surefit.experiments.spiked import EXPERIMENTS, recovery
from surefit.experiments.spiked.recovery import FAMILIES, rows_needed

FAILURE = named(EXPERIMENTS)["failure"]


@pytest.mark.parametrize("method", METHODS)
def test_the_expected_step_is_that_of_a_large_sample(method):
    X, y, truth = make_spiked(200_000, n_features=2, spike=3, random_state=0)
    (a, b), w = truth.direction, np.array([0.6, 0.8])
    sampled = neuron_gradient(w, X @ [[a, -b], [b, a]], y, np.array([1, 0.25]), method)
    expected = recovery.descent_directions(w[:, None], 3, method)[:, 0]
    np.testing.assert_allclose(expected, sampled, atol=0.025)


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_a_bounded_link_starts_at_its_degree_with_the_sign_of_a_relu(degree):
    z, weights = hermegauss(60)
    products = (weights * FAMILIES["bounded"][degree](z)) @ hermevander(z, degree)
    np.testing.assert_allclose(products[1:degree], 0, atol=1e-9)
    assert products[degree] * ((weights * np.maximum(z, 0)) @ hermevander(z, degree))[degree] > 0.1


def shrink(each):
    tiny = {"rows": 64, "seeds": 1, "updates": 1, "starts": 20, "directions": 1}
    return None if each.get("seed") else replaced(each, tiny)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda each: each.name)
def test_the_figure_is_drawn_and_every_claim_is_a_number(experiment, monkeypatch):
    monkeypatch.setattr(recovery, "flow_overlap", lambda rows, seed, **_: float(rows > 300))
    table = experiment.measure(SmallLab(shrink))
    assert is_drawn(experiment, table)
    assert np.isfinite([claim.measured for claim in experiment.judge(table)]).all()


def test_steady_steps_keep_what_a_spike_gives_the_start():
    model = {"n_features": 32, "link": FAMILIES["bounded"][4]}
    without, given = (
        sum(recovery.flow_overlap(2048, seed, spike=spike, **model) > 0.9 for seed in range(8))
        for spike in (0, 1000)
    )
    assert without <= 3 and given >= 6


def test_a_random_start_has_the_exponent_of_its_phase():
    table = pd.DataFrame(recovery._slopes(0.25, 2000, 0)).query("sizes == 'large'")
    assert table.phase.nunique() == 3
    np.testing.assert_allclose(table.slope, table.predicted, atol=0.05)


def test_three_numbers_stand_for_a_whole_start():
    truth = make_spiked(1, n_features=20, spike=9, alignment=0.5, random_state=0)[2]
    rng = np.random.default_rng(0)
    whole = np.mean([truth.overlap(w) for w in rng.normal(size=(2000, 20))])
    assert recovery.start_overlaps(20, 9, 0.5, 20000, rng).mean() == pytest.approx(whole, abs=0.02)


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
    assert all(claim.holds for claim in FAILURE.judge(table))
    assert not any(claim.holds for claim in FAILURE.judge(table.assign(overlap=1 - table.overlap)))
