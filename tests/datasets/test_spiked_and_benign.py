import numpy as np
import pytest
from numpy.testing import assert_allclose

from surefit.core.runtime.errors import InputError
from surefit.datasets import make_benign, make_spiked


def test_make_spiked_returns_the_truth():
    X, y, truth = make_spiked(
        40000, n_features=3, link="hermite2", spike=3, alignment=0.6, random_state=0
    )
    assert_allclose(np.cov(X.T), truth.covariance, atol=0.02)
    assert truth.direction @ truth.spike_direction == pytest.approx(0.6)
    assert truth.feature.std() == pytest.approx(1, abs=0.02)
    assert_allclose(y, (truth.feature**2 - 1) / np.sqrt(2), atol=1e-12)
    correlation = np.corrcoef(X[:, 0], truth.feature)[0, 1]
    assert truth.overlap([2, 0, 0]) == pytest.approx(abs(correlation), abs=0.02)


@pytest.mark.parametrize("wrong", [{"link": "cubic"}, {"spike": -1}, {"alignment": 2}])
def test_make_spiked_names_a_bad_argument(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        make_spiked(**wrong)


@pytest.mark.parametrize("noise", ["gaussian", "rademacher", "uniform", "laplace", "student"])
def test_make_benign_returns_the_truth(noise):
    rows, y, truth = make_benign(400, n_features=50, n_flipped=7, noise=noise, random_state=0)
    assert (y != truth.clean_labels).sum() == 7
    assert_allclose(rows @ truth.direction, np.sqrt(0.05) * truth.clean_labels)
    assert rows[:, 1:].var() == pytest.approx(0.95 / 50, rel=0.2)


@pytest.mark.parametrize("options", [{"n_flipped": 101}, {"gamma": 2}, {"noise": "pink"}], ids=str)
def test_make_benign_names_a_bad_argument(options):
    with pytest.raises(InputError, match=next(iter(options))):
        make_benign(**options)


def test_several_directions_are_uncorrelated_features_of_unit_variance():
    X, y, truth = make_spiked(
        20_000, n_directions=3, alignment=0.6, link="hermite1", random_state=0
    )
    np.testing.assert_allclose(np.cov(truth.feature.T), np.eye(3), atol=0.03)
    np.testing.assert_allclose(np.cov(X.T), truth.covariance, atol=0.02)
    np.testing.assert_allclose(y, truth.feature.sum(axis=1) / np.sqrt(3))
    assert truth.overlap(np.triu(np.ones((3, 3))) @ truth.direction) == pytest.approx(1)
    assert truth.overlap(truth.direction[[0, 1, 1]]) == 0


def test_several_classes_each_have_a_column_and_flip_to_another():
    X, y, truth = make_benign(90, n_classes=3, n_flipped=20, gamma=0.25, random_state=0)
    np.testing.assert_array_equal(X[:, :3], 0.5 * np.eye(3)[truth.clean_labels])
    assert np.sum(y != truth.clean_labels) == 20 and set(y) == {0, 1, 2}
