import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from surefit.datasets import make_spirals
from surefit.runtime.errors import InputError


def test_points_lie_on_two_opposite_arms():
    X, y = make_spirals(101, turns=2, random_state=0)
    points = X[:, 0] + 1j * X[:, 1]
    radius = np.abs(points)
    assert_allclose(points, (1 - 2 * y) * radius * np.exp(4j * np.pi * radius), atol=1e-12)
    assert radius.min() > 0
    assert radius.max() == pytest.approx(1)
    assert np.bincount(y).tolist() == [51, 50]
    assert 0 < y[:20].mean() < 1


def test_noise_is_seeded_and_has_the_stated_size():
    clean, noisy, again = (make_spirals(2000, noise=s, random_state=1)[0] for s in (0, 0.1, 0.1))
    assert_array_equal(noisy, again)
    assert (noisy - clean).std() == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_samples", 1), ("n_samples", 2.5), ("noise", -1), ("noise", np.nan), ("turns", 0)],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(InputError, match=f"{name}="):
        make_spirals(**{name: value})
