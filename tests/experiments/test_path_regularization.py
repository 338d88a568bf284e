"""The real experiments on a few of their runs, and then on numbers that should fail."""

from functools import cache

import numpy as np
import pytest
from experiments.small_lab import SmallLab, holds, is_drawn, named, replaced
from pandas import DataFrame
from PIL import Image

from surefit.experiments import path_regularization
from surefit.experiments.path_regularization import EXPERIMENTS
from surefit.experiments.reproduce import reproduce

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BY_NAME = named(experiment for experiment in EXPERIMENTS if not experiment.needs_data)
SMALLER = {
    "toy": lambda each: replaced(each, {"steps": 30}),
    "spirals": lambda each: replaced(each, {"steps": 30}) if each["alpha"] == 1e-3 else None,
    "sparsity": lambda each: each | {"rows": 5},
    "low-rank": lambda each: each | {"rows": 20, "features": 2},
    "scaling": lambda each: each | {"series": "", "rows": 3, "features": 2, "rank": 1},
}


@cache
def table(name):
    lab = SmallLab(lambda each: None if each["seed"] else SMALLER[name](each))
    return BY_NAME[name].measure(lab)


@pytest.mark.parametrize("name", BY_NAME)
def test_the_figure_is_drawn(name):
    assert is_drawn(BY_NAME[name], table(name))


@pytest.mark.parametrize(
    ("name", "words", "broken"),
    [
        ("toy", "No gradient run", {"lower_bound": lambda t: 10 * t.lower_bound}),
        ("toy", "With 16", {"objective": lambda t: t.groupby("task").objective.transform("min")}),
        ("spirals", "separates", {"test_accuracy": 0.5}),
        ("spirals", "ahead of two", {"test_accuracy": 1.0}),
        ("low-rank", "delta", {"delta": 1e-9}),
    ],
)
def test_a_claim_holds_until_its_numbers_are_broken(name, words, broken):
    assert holds(BY_NAME[name], words, table(name))
    assert not holds(BY_NAME[name], words, table(name).assign(**broken))


def test_what_the_claims_take_for_granted():
    toy, sparse, ranks = (table(name) for name in ("toy", "sparsity", "low-rank"))
    optima = toy[toy.method == "convex"]
    assert (optima.scope == "global").all() and (optima.gap <= 1e-4).all()
    assert (sparse.subnetworks_in_use <= 5 + 1).all()
    assert (ranks.full_lower_bound >= (1 - 1e-4) * ranks.full_objective).all()
    assert (ranks.objective >= ranks.full_lower_bound).all()


def test_counts_that_rise_with_alpha_fail():
    sparsity, numbers = BY_NAME["sparsity"], table("sparsity")
    assert holds(sparsity, "fewer", numbers.assign(subnetworks_in_use=[0, 1, 3, 6, 6]))
    assert not holds(sparsity, "fewer", numbers.assign(subnetworks_in_use=[7, 6, 5, 4, 3]))


@pytest.mark.parametrize("words", ["rows^6", "rows^3", "features^3"])
def test_an_exponential_time_or_an_unproved_fit_fails(words):
    scaling, numbers = BY_NAME["scaling"], table("scaling")
    size = numbers[words[:-2]]
    assert holds(scaling, words, numbers.assign(seconds=size**2.0))
    assert not holds(scaling, words, numbers.assign(seconds=2.0**size))
    assert not holds(scaling, words, numbers.assign(seconds=1.0, status="time_limit"))


def test_the_test_rows_choose_nothing():
    numbers = table("spirals").assign(test_accuracy=0.97, validation_accuracy=0.9)
    decoy = numbers.assign(test_accuracy=0.5, validation_accuracy=0.95)
    both = DataFrame([*numbers.to_dict("records"), *decoy.to_dict("records")])
    assert not holds(BY_NAME["spirals"], "separates", both)


def write_stripes(folder, count, rng):
    """Stripes of either phase, which no linear model can tell apart."""
    for name in ("across", "down"):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            stripes = np.tile((np.arange(2) + index) % 2, (2, 1)) * 200 + rng.integers(
                50, size=(2, 2)
            )
            pixels = stripes.T if name == "across" else stripes
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{index}.png")


def test_settings_are_chosen_on_validation_images_and_beat_a_linear_model(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    write_stripes(tmp_path / "stripes/train", 24, rng)
    write_stripes(tmp_path / "stripes/test", 10, rng)
    monkeypatch.setattr(path_regularization, "EXPERIMENTS", (named(EXPERIMENTS)["images"],))
    arguments = {"quick": True, "data": tmp_path / "stripes", "n_workers": 1}
    outcome = reproduce(["path-regularization"], tmp_path / "out", **arguments)
    assert outcome.claims[0]["measured"] > 0.2
    table = outcome.files[0].read_text()
    assert (table.count(",validation,"), table.count(",test,")) == (24, 24)
