"""The benign experiments on tiny runs, and then on inputs that should fail their claims."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from pandas import DataFrame

from surefit.datasets import make_benign
from surefit.experiments.benign import EXPERIMENTS, noise, trial

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@cache
def tiny_run(seed):
    return trial.trial(seed=seed, n=10, d=20, k=1, width=4)


class TinyLab:
    """Records the settings that were asked for, and runs far smaller ones."""

    quick = True

    def run(self, _, settings):
        return DataFrame(each | tiny_run(each["seed"]) for each in settings)


class OneSeedLab:
    quick = True

    def run(self, trial, settings):
        return DataFrame(each | trial(**each) for each in settings if each["seed"] == 0)


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda each: each.name)
def test_the_figure_is_drawn_and_the_claims_can_fail(experiment):
    table, figure = experiment.measure(TinyLab()), Figure()
    experiment.draw(table, figure)
    assert all(ax.has_data() for ax in figure.axes)
    assert all(np.isfinite(claim.measured) for claim in experiment.judge(table))
    broken = table.assign(error=np.nan, ratio=np.nan, fitted=False, separable=True)
    assert not any(claim.holds for claim in experiment.judge(broken))


def test_a_claim_fails_when_its_training_rows_are_broken(monkeypatch):
    assert [claim.holds for claim in noise.judge(noise.measure(OneSeedLab()))] == [True, True]

    def without_signal(*arguments, **options):
        X, y, truth = make_benign(*arguments, **options)
        X[:, 0] *= options["noise"] == "gaussian"
        return X, y, truth

    monkeypatch.setattr(trial, "make_benign", without_signal)
    assert [claim.holds for claim in noise.judge(noise.measure(OneSeedLab()))] == [False, True]


def test_the_shared_test_rows_give_the_error_of_fresh_ones():
    X, y, _ = make_benign(30, n_features=40, n_flipped=3, gamma=0.03, random_state=0)
    fresh, labels, _ = make_benign(20_000, n_features=40, gamma=0.03, random_state=1)
    expected = np.mean(labels * (fresh @ trial.max_margin(X, y)) <= 0)
    row = trial.trial(seed=0, n=30, d=40, k=3, gamma=0.03, width=4, learning_rate="auto")
    assert expected > 0.1
    assert row["linear_error"] == pytest.approx(expected, abs=0.015)
