from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from surefit.datasets import make_alternating_circle, make_cube, make_parity
from surefit.runtime.errors import InputError


def test_the_circle_is_even_and_its_halves_are_exactly_opposite():
    X, y = make_alternating_circle(6)
    assert_allclose(X @ [1, 1j], np.exp(2j * np.pi * np.arange(6) / 6), atol=1e-15)
    assert_array_equal(X[:3], -X[3:])
    assert y.tolist() == [1, -1, 1, -1, 1, -1]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("majority", [-1, -1, -1, 1, -1, 1, 1, 1]),
        ("product", [1, 1, -1, -1, -1, -1, 1, 1]),
        ("parity", [-1, 1, 1, -1, 1, -1, -1, 1]),
        (np.array([1.0] * 7 + [-1.0]), [1] * 7 + [-1]),
    ],
)
def test_the_cube_counts_in_binary(labels, expected):
    X, y = make_cube(labels=labels)
    assert_allclose(X * 3**0.5, list(product([-1, 1], repeat=3)))
    assert (y.dtype, y.tolist()) == (np.int64, expected)


def test_parity_reads_only_the_first_signs():
    X, y = make_parity(400, n_features=70, n_informative=3, random_state=0)
    assert_allclose(np.abs(X), 70**-0.5)
    assert_array_equal(y, np.sign(X[:, :3].prod(axis=1)))
    assert abs(np.sign(X).mean()) < 0.03
    assert_array_equal(X, make_parity(400, n_features=70, random_state=0)[0])


def test_parity_on_every_corner_is_the_cube():
    X, y = make_parity(None, n_features=4)
    assert_array_equal(np.c_[X, y], np.column_stack(make_cube(4, labels="product")))


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (make_alternating_circle, {"n_samples": 7}),
        (make_alternating_circle, {"n_samples": 8.0}),
        (make_cube, {"n_features": 4}),
        (make_cube, {"n_features": 21}),
        (make_cube, {"labels": "xor"}),
        (make_cube, {"labels": "product", "n_features": 1}),
        (make_cube, {"labels": [1, -1]}),
        (make_cube, {"labels": [0, 1] * 4}),
        (make_parity, {"n_samples": 0}),
        (make_parity, {"n_informative": 11}),
    ],
)
def test_bad_arguments_are_named(make, arguments):
    with pytest.raises(InputError, match=f"{next(iter(arguments))}="):
        make(**arguments)
