"""The real experiments on a few of their runs, and then on numbers that should fail."""

from functools import cache

import pytest
from matplotlib.figure import Figure
from pandas import DataFrame

from surefit.experiments.path_regularization import EXPERIMENTS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BY_NAME = {experiment.name: experiment for experiment in EXPERIMENTS if not experiment.needs_data}
SMALLER = {
    "toy": lambda each: each | ({"steps": 30} if "steps" in each else {}),
    "spirals": lambda each: (
        each["alpha"] == 1e-3 and each | ({"steps": 30} if "steps" in each else {})
    ),
    "sparsity": lambda each: each | {"rows": 5},
    "low-rank": lambda each: each | {"rows": 20, "features": 2},
    "scaling": lambda each: each | {"rows": 4 if each["rows"] > 200 else 3},
}


class SmallLab:
    quick, data = True, None

    def __init__(self, name):
        self._smaller = SMALLER[name]

    def run(self, trial, settings, timed=False):
        rows = []
        for each in filter(None, (self._smaller(each) for each in settings if each["seed"] == 0)):
            result = trial(**each)
            rows += [each | row for row in (result if isinstance(result, list) else [result])]
        return DataFrame(rows)


@cache
def table(name):
    return BY_NAME[name].measure(SmallLab(name))


def holds(name, words, numbers):
    (claim,) = (claim for claim in BY_NAME[name].judge(numbers) if words in claim.claim)
    return claim.holds


@pytest.mark.parametrize("name", BY_NAME)
def test_the_figure_is_drawn(name):
    figure = Figure()
    BY_NAME[name].draw(table(name), figure)
    assert all(ax.has_data() for ax in figure.axes)


@pytest.mark.parametrize(
    ("name", "words", "broken"),
    [
        ("toy", "proved", {"scope": "patterns"}),
        ("toy", "No gradient run", {"lower_bound": lambda t: 10 * t.lower_bound}),
        ("toy", "With 16", {"objective": lambda t: t.groupby("task").objective.transform("min")}),
        ("spirals", "separates", {"test_accuracy": 0.5}),
        ("spirals", "ahead of two", {"test_accuracy": 1.0}),
        ("low-rank", "all proved", {"lower_bound_at_rank": 0.0}),
        ("low-rank", "never beats", {"objective": 0.0}),
        ("low-rank", "delta", {"delta": 1e-9}),
    ],
)
def test_a_claim_holds_until_its_numbers_are_broken(name, words, broken):
    assert holds(name, words, table(name))
    assert not holds(name, words, table(name).assign(**broken))


@pytest.mark.parametrize("words", ["fewer", "plus one"])
def test_counts_that_rise_with_alpha_and_past_the_rows_fail(words):
    assert holds("sparsity", words, table("sparsity").assign(subnetworks_in_use=[0, 1, 3, 6, 6]))
    assert not holds(
        "sparsity", words, table("sparsity").assign(subnetworks_in_use=range(3, 8)[::-1])
    )


@pytest.mark.parametrize("size", ["rows", "features", "m1", "m2"])
def test_a_steep_time_fails(size):
    assert holds("scaling", size, table("scaling").assign(seconds=1.0))
    assert not holds("scaling", size, table("scaling").assign(seconds=lambda t: t[size] ** 4.0))


def test_the_test_rows_choose_nothing():
    numbers = table("spirals").assign(test_accuracy=0.97, validation_accuracy=0.9)
    decoy = numbers.assign(test_accuracy=0.5, validation_accuracy=0.95)
    both = DataFrame([*numbers.to_dict("records"), *decoy.to_dict("records")])
    assert not holds("spirals", "separates", both)
