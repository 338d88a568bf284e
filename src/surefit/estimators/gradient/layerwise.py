"""Layer-wise training of a three-layer network, on the squared error.

    f(x) = a . relu(W act(V x) + b) + intercept,    with V and b random and frozen

From W = 0, one gradient step on half the rows makes every middle neuron a multiple of the feature

    phi(x) = mean_i y_i k(x_i, x),    k(x, x') = act(V x) . act(V x') / m

Further steps improve the feature, and ridge regression on the other half fits a. With one step, the
method is that of Nichani, Damian and Lee, *Provable Guarantees for Nonlinear Feature Learning in
Three-Layer Neural Networks* (2023).
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from surefit.core.moments import centres_and_scales
from surefit.core.runtime.arguments import check_choice, check_positive, is_count
from surefit.core.runtime.errors import InputError, require_memory
from surefit.core.runtime.scoring import Regressor
from surefit.core.runtime.warning_filters import warn
from surefit.estimators.gradient.base import GradientEstimator, check_targets
from surefit.estimators.gradient.layerwise_network import ACTIVATIONS, FrozenLayer, LayerwiseNetwork
from surefit.estimators.gradient.middle_layer import MiddleLayer, initial_link, unit_scale
from surefit.estimators.gradient.whitening import ShrunkWhitening
from surefit.networks.patches import Patches

# Largest first, so that a tie goes to the smoothest link.
_ALPHAS = np.array([1e2, 1e1, 1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
_DOUBLINGS = 2 ** np.arange(8)  # The numbers of steps that "auto" compares.
_TRIAL_STEPS = 4  # One step can favour the activation that later steps leave behind.
_LEAST_GAIN, _EXPLAINED = 0.05, 0.999  # Of the error, from one doubling; and of the variance.
_FEWEST_FILTERS = 64
_SHARING_A_PASS = [("relu", "abs"), ("cubic",)]


class _Candidate(NamedTuple):
    """A whole network, with its leave-one-out R^2 on the second half."""

    score: float
    n_steps: int
    alpha: float
    network: LayerwiseNetwork


class LayerwiseRegressor(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Regressor, GradientEstimator
):
    """A three-layer network that learns nonlinear features, and then a function of them.

    The first layer is random and frozen. Gradient steps on the middle layer, on half the rows,
    give the features. Ridge regression on the other half fits the top. Columns need no scaling.
    The model is not convex, and carries no certificate.

    Parameters
    ----------
    n_components : int, default=1
        The number of features to learn, and so the middle layer's rank.
    activation : {"auto", "relu", "abs", "cubic"}, default="auto"
        Of the first layer. "relu" finds a feature that is mostly linear, "abs" one that is mostly
        quadratic, and "cubic", which is `t^3 - 3 t`, a cubic one. "auto" takes the best on
        held-out rows, and leaves out "cubic" if `n_steps=1`.
    n_random_features : int or "infinite", default=16384
        The first layer's width. "infinite" uses its closed-form kernel, in time quadratic in the
        rows. That model holds half of them, so it cannot be saved, pickled or exported.
    width : int, default=200
        The middle layer's width, an even number. About half of its neurons stay inactive.
    alpha : float or "auto", default="auto"
        The top layer's ridge penalty, beside the mean squared error. "auto" takes the power of ten
        with the least leave-one-out error.
    n_steps : int or "auto", default="auto"
        Gradient steps on the middle layer. 1 is the paper's method. "auto" doubles them, up to 128,
        while that lowers the error on the second half.
    batch_size : int, optional
        Rows in each step after the first. By default, and in the first step, the whole first half.
    image_shape : tuple of int, optional
        (length,), (height, width) or (height, width, channels), of the image that each row holds.
        The first layer is then convolutional. It has `n_random_features` units over all positions,
        but at least 64 filters.
    patch_size : int, default=3
        With `image_shape`: the side of a filter.
    pool_grid : int, default=1
        With `image_shape`: activations are averaged within this many regions along each side.
    random_state : int, RandomState or Generator, optional
        For the halves, the frozen weights and the minibatches.

    Attributes
    ----------
    network_ : LayerwiseNetwork
        The weights, as plain arrays.
    activation_ : str
        The activation that was used.
    alpha_ : float
        The penalty that was used.
    n_steps_ : int
        The steps that were kept.
    validation_score_ : float
        The leave-one-out R^2 on the second half, to which the features have not been fitted.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import LayerwiseRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> y = np.tanh(X[:, 0] * X[:, 1])
    >>> model = LayerwiseRegressor(n_random_features=512, random_state=0).fit(X, y)
    >>> model.n_steps_ > 1, model.validation_score_ > 0.9
    (True, True)
    >>> model.transform(X).shape
    (1000, 1)
    """

    def __init__(
        self,
        *,
        n_components: int = 1,
        activation: str = "auto",
        n_random_features: int | str = 16384,
        width: int = 200,
        alpha: float | str = "auto",
        n_steps: int | str = "auto",
        batch_size: int | None = None,
        image_shape: Sequence[int] | None = None,
        patch_size: int = 3,
        pool_grid: int = 1,
        random_state: Any = None,
    ) -> None:
        self.activation, self.n_random_features, self.width = activation, n_random_features, width
        self.alpha, self.n_steps, self.batch_size = alpha, n_steps, batch_size
        self.image_shape, self.patch_size, self.pool_grid = image_shape, patch_size, pool_grid
        self.n_components, self.random_state = n_components, random_state

    def transform(self, X: ArrayLike) -> NDArray:
        """The features, (n, n_components). On the second half each has mean 0 and variance 1."""
        rows = self._rows_to_predict(X)
        return self.network_.feature(rows).reshape(len(rows), -1)

    def predict(self, X: ArrayLike) -> NDArray:
        """The link of the learned features, (n,)."""
        rows = self._rows_to_predict(X)
        return self.network_.predict(rows)

    @property
    def _n_features_out(self) -> int:
        return len(self.network_.link.hidden_weights)

    def _fit(self, X: NDArray, y: ArrayLike) -> None:
        alphas, y, (n, d) = self._check_settings(), check_targets(X, y), X.shape
        count = 0 if self.n_random_features == "infinite" else int(self.n_random_features)
        patches, k = None, int(self.n_components)
        if self.image_shape is not None:
            patches = Patches.of(self.image_shape, self.patch_size, self.pool_grid, d)
            count = max(count // patches.n_positions, _FEWEST_FILTERS)
        require_memory(
            n * (28 * d + 128 * k) + count * (4 * d + 64 * k) + 12 * int(self.width) ** 2,
            purpose=f"n_random_features={self.n_random_features!r} and width={self.width}, on "
            f"{n:,} rows of {d:,} columns,",
            remedy="Lower one of the four.",
        )
        score, self.n_steps_, self.alpha_, self.network_ = self._train(X, y, count, patches, alphas)
        self.activation_, self.validation_score_ = self.network_.activation, score
        if score < _chance(n):
            warn(
                f"The learned feature predicts little or nothing: R^2 is {score:.2g} on "
                f"{n - n // 2:,} held-out rows. Give more rows, or try another activation, a "
                "larger width or n_components, or TabularRegressor.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _train(
        self, X: NDArray, y: NDArray, count: int, patches: Patches | None, alphas: NDArray
    ) -> _Candidate:
        """A `count` of 0 means infinite."""
        rng, k = self._rng(), int(self.n_components)
        whitening = (
            ShrunkWhitening.by_channel(X, patches.channels) if patches else ShrunkWhitening.of(X)
        )
        (mean,), (scale,) = centres_and_scales(y[:, None])
        Z, y = whitening(X).astype(np.float32), (y - mean) * scale
        order = rng.permutation(len(y))  # Tables often come sorted.
        first, second = order[: max(len(y) // 2, 1)], order[len(y) // 2 :]
        Z1, y1, Z2, y2 = Z[first], y[first], Z[second], y[second]
        start, layer = initial_link(int(self.width), k, rng), FrozenLayer(Z1, infinite=True)
        if count:
            V = rng.standard_normal(
                (count, patches.n_pixels if patches else X.shape[1]), np.float32
            )
            V /= np.maximum(np.sqrt(np.vecdot(V, V)), 1e-30)[:, None]
            layer = FrozenLayer(V, infinite=False, patches=patches)
        middle = MiddleLayer(layer, Z1, y1, start, alphas)

        def with_top(name: str, weights: NDArray, values: NDArray, n_steps: int) -> _Candidate:
            centre, rate = unit_scale(values)
            link, alpha, error = start.ridge_cv((values - centre) * rate, y2, alphas)
            link = link.unstandardised(mean, 1 / scale if scale else 0.0)
            network = LayerwiseNetwork(whitening, layer, name, weights * rate, -centre * rate, link)
            score = 1 - error / y2.var() if np.ptp(y2) else not scale
            return _Candidate(float(score), n_steps, alpha, network)

        def later(earlier: _Candidate, stops: Sequence[int]) -> Iterator[_Candidate]:
            name, weights = earlier.network.activation, earlier.network.feature_weights
            n_batches = -(-len(y1) // int(self.batch_size or len(y1)))
            counts = np.diff([earlier.n_steps, *stops])
            path = middle.descend(name, weights, counts, n_batches, rng)
            for n_steps, reached in zip(stops, path, strict=True):
                yield with_top(name, reached, layer.apply(Z2, {name: reached})[name], int(n_steps))

        groups = [(self.activation,)] if self.activation != "auto" else _SHARING_A_PASS
        fits: list[_Candidate] = []
        for activations in groups[: 1 if self.n_steps == 1 else None]:
            weights = middle.first_step(activations, k)
            fits += [with_top(a, weights[a], t, 1) for a, t in layer.apply(Z2, weights).items()]
        if self.n_steps != "auto":
            best = _best(fits)
            return best if self.n_steps == 1 else next(later(best, [int(self.n_steps)]))
        trials = [next(later(each, [_TRIAL_STEPS])) for each in fits]
        last = _best(trials)
        for following in later(last, _DOUBLINGS[_DOUBLINGS > _TRIAL_STEPS].tolist()):
            trials.append(following)
            if 1 - following.score > (1 - _LEAST_GAIN) * (1 - last.score):
                break
            if (last := following).score > _EXPLAINED:
                break
        best = _best(fits + trials)
        # Among so many, a useless fit can win by luck, and it may extrapolate wildly.
        return best if best.score >= _chance(len(y)) else _best(fits[:2])

    def _check_settings(self) -> NDArray:
        """Returns the penalties to choose from."""
        check_choice("activation", self.activation, ("auto", *ACTIVATIONS))
        count, batch = self.n_random_features, self.batch_size
        for name, valid, wanted in (
            ("n_random_features", is_count(count) or count == "infinite", 'a count, or "infinite"'),
            ("width", is_count(self.width) and self.width % 2 == 0, "an even count"),
            ("n_steps", is_count(self.n_steps) or self.n_steps == "auto", 'a count, or "auto"'),
            ("n_components", is_count(self.n_components), "a count"),
            ("image_shape", self.image_shape is None or count != "infinite", 'None for "infinite"'),
            ("batch_size", batch is None or is_count(batch, 2), "2 or more, or None"),
        ):
            if not valid:
                raise InputError(f"{name}={getattr(self, name)!r}. Set {name} to {wanted}.")
        if self.alpha == "auto":
            return _ALPHAS
        return np.array([check_positive("alpha", self.alpha, ', which is not "auto"')])


def _best(candidates: list[_Candidate]) -> _Candidate:
    return max(candidates, key=lambda candidate: candidate.score)


def _chance(n_rows: int) -> float:
    """Chance alone gives a score of a few over the number of rows."""
    return min(0.01 + 12 / n_rows, 0.99)
