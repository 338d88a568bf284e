"""The real experiments on a few small runs, and then on numbers that should fail."""

from functools import cache

import numpy as np
import pytest
from experiments.small_lab import SmallLab, holds, is_drawn, named, replaced

from surefit.experiments.ntk import EXPERIMENTS

BY_NAME = named(EXPERIMENTS)
SMALLER = {"draws": 3, "steps": 40, "widths": [64, 256]}


def shrink(each):
    is_kept = each.get("seed", 0) == 0 and each.get("width", 0) <= 1024
    return replaced(each, SMALLER) if is_kept else None


@cache
def table(name):
    return BY_NAME[name].measure(SmallLab(shrink))


@pytest.mark.parametrize("name", BY_NAME)
def test_the_figure_is_drawn(name):
    assert is_drawn(BY_NAME[name], table(name))


@pytest.mark.parametrize(
    ("name", "words", "broken"),
    [
        ("cube", "has no margin", {"infinite_margin": 0.01}),
        ("cube", "No trained", {"correct": 8}),
        ("bounds", "doubling", {"gap": 0.1}),
        ("width-margin", "Hoeffding", {"fixed": lambda t: t.fixed.where(t.rows > 8)}),
        ("width-eigenvalue", "Chernoff", {"width": np.nan}),
        ("twins", "stays closer", {"largest_distance": 0.1}),
        ("twins", "part", {"largest_distance": 0.1}),
        ("jumps", "clearly worse", {"relu_error": lambda t: t.gated_error}),
        ("jumps", "shrink", {"largest_jump": 1.0}),
    ],
)
def test_a_claim_holds_until_its_numbers_are_broken(name, words, broken):
    assert holds(BY_NAME[name], words, table(name))
    assert not holds(BY_NAME[name], words, table(name).assign(**broken))


def test_what_is_true_by_construction():
    cones, spectra, cube, bounds = map(table, ("cones", "equivalence", "cube", "bounds"))
    assert (cones.lower - 1e-6 <= cones.known).all() and (cones.known <= cones.upper + 1e-6).all()
    assert (cones.upper - cones.lower <= 1e-6).all()
    assert spectra.cones_spectrum_error.max() <= 1e-10 < 1e-3 < spectra.random_spectrum_error.min()
    assert cube[cube.model == "chosen gates"].correct.tolist() == [8]
    assert bounds.lower.max() <= bounds.upper.min()
    assert bounds[bounds.method == "auto"].gap.max() <= 1e-6


@pytest.mark.parametrize(
    ("name", "words", "column", "base", "right", "wrong"),
    [
        ("width-margin", "do need", "fixed", "margin", -2, -1),
        ("width-margin", "refitted", "refitted", "margin", -1, -2),
        ("width-eigenvalue", "grows", "width", "eigenvalue", -1, -2),
    ],
)
def test_the_wrong_power_fails(name, words, column, base, right, wrong):
    for power in (right, wrong):
        numbers = table(name).assign(**{column: table(name)[base] ** power})
        assert holds(BY_NAME[name], words, numbers) == (power == right)
