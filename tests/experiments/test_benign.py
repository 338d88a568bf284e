"""The benign experiments on tiny runs, and then on inputs that should fail their claims."""

import numpy as np
import pytest
from experiments.small_lab import SmallLab, is_drawn, named

from surefit.datasets import make_benign
from surefit.experiments import benign
from surefit.experiments.benign import EXPERIMENTS, trial

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


NOISE = named(EXPERIMENTS)["noise"]
TINY_LAB = SmallLab(lambda each: {"seed": each["seed"], "n": 10, "d": 20, "k": 1, "width": 4})


def first_seed_of_two_noises(each):
    return None if each["seed"] or each["noise"] == "student" else each | {"width": 8}


def noise_verdicts():
    table = NOISE.measure(SmallLab(first_seed_of_two_noises))
    return [claim.holds for claim in NOISE.judge(table)]


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda each: each.name)
def test_the_figure_is_drawn_and_the_claims_can_fail(experiment):
    table = experiment.measure(TINY_LAB)
    assert is_drawn(experiment, table)
    assert all(np.isfinite(claim.measured) for claim in experiment.judge(table))
    broken = table.assign(error=np.nan, ratio=np.nan, fitted=False, separable=True)
    assert not any(claim.holds for claim in experiment.judge(broken))


def test_a_claim_fails_when_its_training_rows_are_broken(monkeypatch):
    assert noise_verdicts() == [True, True]

    def without_signal(*arguments, **options):
        X, y, truth = make_benign(*arguments, **options)
        X[:, 0] *= options["noise"] == "gaussian"
        return X, y, truth

    monkeypatch.setattr(benign, "make_benign", without_signal)
    assert noise_verdicts() == [False, True]


@pytest.mark.parametrize(("stop", "error"), [("loss", 0.034), ("errors", 0.005)])
def test_the_error_matches_an_independent_prototype(stop, error):
    errors = [trial(seed=seed, stop=stop, width=4)["error"] for seed in range(6)]
    assert np.mean(errors) == pytest.approx(error, abs=np.std(errors))


def test_the_shared_test_rows_give_the_error_of_fresh_ones():
    X, y, _ = make_benign(30, n_features=40, n_flipped=3, gamma=0.03, random_state=0)
    fresh, labels, _ = make_benign(20_000, n_features=40, gamma=0.03, random_state=1)
    expected = np.mean(labels * (fresh @ benign.max_margin(X, y)) <= 0)
    row = trial(seed=0, n=30, d=40, k=3, gamma=0.03, width=4, learning_rate="auto")
    assert expected > 0.1
    assert row["linear_error"] == pytest.approx(expected, abs=0.015)
