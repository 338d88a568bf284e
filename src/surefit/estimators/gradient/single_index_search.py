"""The search for the directions of a single-index or multi-index model, `y = g(V' x)`.

The paper's three methods train one ReLU neuron by gradient descent on the unit sphere:

    minimise over |w| = 1:  mean_i (relu(w . x_i / s) - y_i)^2 / 2,    s = 1 or sqrt(w' S w)

where S is the covariance. A ReLU sees only the Hermite degrees that it shares with the link, with
matching signs, and is blind to the third. So the default method is projection pursuit, which
refits the link at every step. It runs L-BFGS on the whitened rows z, from several starts:

    minimise over unit columns of V:  min over g of  mean_i (g(V' z_i) - y_i)^2 / 2 + penalty(g)

Where rows are few, it also follows a path of ridge penalties on the directions, which draw them
towards the columns' long axes, and held-out rows choose. Neither problem is convex. Targets are
standardised throughout.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.deadline import Deadline
from surefit.estimators.gradient.link import Link
from surefit.estimators.gradient.whitening import Whitening, unit_columns
from surefit.solvers.descent.lbfgs import lbfgs

METHODS = ("spherical", "normalized", "preconditioned")

_KINK_RANGE = 4.0  # In standard deviations from the mean.
_PENALTIES, _PROFILE_PENALTY = np.logspace(4, -5, 19), 0.01  # On the summed squared error.
_HELD_SHARE, _MOST_HELD, _FEWEST_HELD = 0.15, 2000, 3
_RANDOM_STARTS, _FINALISTS, _TRIAL_STEPS = 2, 2, 8
_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN = 8192, 100
_EXPLAINED = 0.01  # Of the target's variance. No other start is tried once so little is left.
_SLICES = 10
_SHRINKAGES = 30.0, 3.0, 0.3, 0.03, 0.003  # Beside the mean squared error.
_PLENTY = 30  # Rows for each entry of the directions, from which shrinking gains too little.
_WAVES, _WAVE_STEPS, _WAVES_KEPT, _FREQUENCIES = 64, 30, 3, (1.5, 4.0)


def fit_link(T: NDArray, y: NDArray) -> tuple[Link, float]:
    """The link of the projections T (n, k) with the least leave-one-out error, and that error."""
    n, k = T.shape
    grid = _even_kinks(100 if k == 1 else min(200 * k, 1000), k)
    link, _, error = grid.ridge_cv(T, y, _PENALTIES / n)
    return link, error


def _even_kinks(count: int, k: int) -> Link:
    """ReLUs of k projections. Random biases would leave gaps that the link cannot bend in."""
    bias = np.linspace(-_KINK_RANGE, _KINK_RANGE, count + 2)[1:-1]
    if k == 1:
        signs = np.resize([1.0, -1.0], count)
        return Link(signs[None], signs * bias, np.zeros(count), 0.0)
    # Part of the model's form, like the biases, so the user's seed does not move them.
    normals = np.random.default_rng(0).standard_normal((k, count))
    return Link(normals / np.linalg.norm(normals, axis=0), bias, np.zeros(count), 0.0)


@dataclass(frozen=True, eq=False)
class Directions:
    """Unit directions (rank, k) in whitened coordinates, and the steps of their last descent."""

    V: NDArray
    steps: int = 0
    loss: float = np.inf
    shrinkage: float = 0.0


@dataclass(frozen=True, eq=False)
class DirectionSearch:
    """The fields are the estimator's arguments, as checked."""

    method: str
    n_directions: int
    init: str
    rate: float
    steps: int
    rng: np.random.Generator
    deadline: Deadline

    def run(self, X: NDArray, y: NDArray, white: Whitening) -> tuple[Directions, bool | None]:
        """The directions, and whether they predict held-out rows; None if none were held out.

        There are fewer directions than asked for if the rank is less.
        """
        n_held = min(int(_HELD_SHARE * len(y)), _MOST_HELD)
        if self.method != "auto" or n_held < _FEWEST_HELD:
            return self._find(white, y), None
        held, kept = np.split(self.rng.permutation(len(y)), [n_held])
        part = Whitening.of(X[kept])
        if part.rank < min(self.n_directions, white.rank) or not np.ptp(y[kept]):
            return self._find(white, y), None

        candidates, k = [self._find(part, y[kept])], min(self.n_directions, part.rank)
        if self.init == "auto" and len(kept) < _PLENTY * k * part.rank:
            candidates += self._shrunk(part, y[kept], candidates[0].V)
        Z_held, errors = (X[held] - part.mean) @ part.basis, []
        for found in candidates:
            V = np.linalg.qr(found.V)[0]
            link = fit_link(part.Z @ V, y[kept])[0]
            errors.append(np.sum((link(Z_held @ V) - y[held]) ** 2))
        best = int(np.argmin(errors))
        # A useless model explains at most a chi-squared draw over the number of rows.
        chance = min(6 / n_held, 0.5)
        predicts = bool(errors[best] < (1 - chance) * np.sum((y[held] - y[kept].mean()) ** 2))
        V = white.loadings @ (part.basis @ candidates[best].V)
        shrinkage, steps = candidates[best].shrinkage, candidates[best].steps
        last = ProfileLoss(white.Z, y, k, shrinkage / white.variances)
        found = last.descend(V, self.steps, self.deadline)
        return Directions(found.V, max(steps, found.steps)), predicts

    def _shrunk(self, white: Whitening, y: NDArray, found: NDArray) -> Iterator[Directions]:
        """The directions at each penalty, from the longest axes and from those that were found."""
        k, variances = found.shape[1], white.variances[:, None]
        V = np.eye(white.rank, k)
        for shrinkage in _SHRINKAGES:
            starts = [V, found, (y @ white.Z)[:, None]][: 3 if k == 1 else 2]
            starts[1:] = [each * variances / (variances + shrinkage) for each in starts[1:]]
            profile = ProfileLoss(white.Z, y, k, shrinkage / white.variances)
            best = self._best_descent(profile, list(filter(np.any, starts)))
            V = best.V
            yield Directions(V, best.steps, shrinkage=shrinkage)

    def _find(self, white: Whitening, y: NDArray) -> Directions:
        """One direction at a time, for the earlier ones' residuals, and then all together."""
        k = min(self.n_directions, white.rank)
        V, residuals, steps = np.empty((white.rank, 0)), y, 0
        find_one = self._pursue if self.method == "auto" else self.train_neuron
        for index in range(k):
            if index:
                T = white.Z @ V
                residuals = y - fit_link(T, y)[0](T)
            rest, axes = white.without(V)
            target = (residuals - residuals.mean()) / (residuals.std() or 1.0)
            found = find_one(rest, target)
            V, steps = np.column_stack([V, axes @ found.V]), max(steps, found.steps)
        if k == 1 or self.method != "auto":
            return Directions(V, steps)
        starts = [V, _slice_moments(white.Z, y)[1][:, :k]] if self.init == "auto" else [V]
        return self._best_descent(ProfileLoss(white.Z, y, k), starts)

    def train_neuron(self, white: Whitening, y: NDArray, *, steady: bool = False) -> Directions:
        """One direction by the paper's `method`.

        A spike makes the first steps long enough to forget the start. `steady` gives every step
        the length that it would have on whitened rows, which is closer to the gradient flow.
        """
        # No method depends on a rotation of the rows, and on the principal axes S is diagonal.
        axes, sizes = white.principal_axes()
        # In float32, since a step costs what it takes to read the rows twice.
        X = np.asfortranarray(white.Z @ (axes * sizes), np.float32)
        if self.init == "pca":
            w = np.zeros(white.rank)
            w[0] = 1.0 if y @ X[:, 0] >= 0 else -1.0
        else:
            # Uniform in the user's columns, and not once whitened: that is how a spike helps.
            w = unit_columns(self.rng.standard_normal(white.rank))
        y, variances, taken = y.astype(np.float32), sizes**2, 0
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            while taken < self.steps and not self.deadline.expired:
                rate, taken = self.rate, taken + 1
                if self.method != "spherical":
                    # The normalised loss curves as 1 / w'Sw, so along a short axis no fixed rate
                    # converges. This cap tightens to the rate that would suit whitened rows.
                    leeway = 1 if steady else self.steps / taken
                    rate *= min(1.0, w @ (variances * w) * leeway**2)
                gradient = neuron_gradient(w, X, y, variances, self.method)
                w = unit_columns(w - min(rate, 1e100) * gradient)
        return Directions(unit_columns(axes @ (sizes * w))[:, None], taken)

    def _pursue(self, white: Whitening, y: NDArray) -> Directions:
        """One direction by projection pursuit. Each start has a short trial, and the best go on."""
        n, rank = white.Z.shape
        count = max(_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN * rank)
        rows = self.rng.choice(n, count, replace=False) if count < n else slice(None)
        trial, tried = ProfileLoss(white.Z[rows], y[rows]), []
        for start in self._starts(white, y, rows):
            tried.append(trial.descend(start, min(_TRIAL_STEPS, self.steps), self.deadline))
            if 2 * tried[-1].loss < _EXPLAINED or self.deadline.expired or rank == 1:
                break
        tried.sort(key=lambda found: found.loss)
        distinct: list[NDArray] = []
        for found in tried:
            if all(abs(np.vdot(found.V, other)) < 0.95 for other in distinct):
                distinct.append(found.V)
        finalists = distinct[: 1 if 2 * tried[0].loss < _EXPLAINED else _FINALISTS]
        return self._best_descent(ProfileLoss(white.Z, y), finalists)

    def _starts(self, white: Whitening, y: NDArray, rows: NDArray | slice) -> Iterator[NDArray]:
        axes, sizes = white.principal_axes()
        if self.init == "auto":
            waves = _fourier_starts(white.Z[rows], y[rows], self.rng, self.deadline)
            draws = self.rng.standard_normal((_RANDOM_STARTS, white.rank))
            yield from filter(np.any, chain(_moment_starts(white.Z, y), waves, [axes[:, 0]], draws))
        elif self.init == "pca":
            yield axes[:, 0]
        else:
            yield axes @ (sizes * self.rng.standard_normal(white.rank))

    def _best_descent(self, profile: "ProfileLoss", starts: list[NDArray]) -> Directions:
        ends = [profile.descend(start, self.steps, self.deadline) for start in starts]
        return min(ends, key=lambda found: found.loss)


def neuron_gradient(w: NDArray, X: NDArray, y: NDArray, variances: NDArray, method: str) -> NDArray:
    """What `method` subtracts from a unit w at a rate of 1, if S is the diagonal `variances`."""
    spherical = method == "spherical"
    size = 1.0 if spherical else np.sqrt(w @ (variances * w))
    z = X @ (w / size).astype(X.dtype)
    gradient = (((z - y) * (z > 0)) @ X).astype(float) / (len(z) * size)
    gradient -= (gradient @ w) * (w if spherical else variances * w / size**2)
    return gradient / variances if method == "preconditioned" else gradient


class ProfileLoss:
    """Half the penalised mean squared error of the best coarse link, given the directions.

    `costs` (rank,) penalise the squares of the unit directions' entries.
    """

    def __init__(
        self, Z: NDArray, y: NDArray, n_directions: int = 1, costs: NDArray | float = 0.0
    ) -> None:
        self._Z, self._y, self._shape = Z, y, (Z.shape[1], n_directions)
        self._costs = np.broadcast_to(np.reshape(costs, (-1, 1)), self._shape)
        count = 24 if n_directions == 1 else min(50 * n_directions, 400)
        self._link, self._curvature = _even_kinks(count, n_directions), 1.0

    def evaluate(self, flat: NDArray) -> tuple[float, NDArray]:
        W, n = flat.reshape(self._shape), len(self._y)
        lengths = np.linalg.norm(W, axis=0)
        V = W / lengths
        T = self._Z @ V
        link = self._link.ridge(T, self._y, _PROFILE_PENALTY / n)
        values, slopes = link.with_slopes(T)
        residual = values - self._y
        self._curvature = float(np.vdot(slopes, slopes)) / slopes.size
        # The link is at its optimum, so its own change adds nothing to the gradient.
        in_V = self._Z.T @ (slopes * residual[:, None]) / n + self._costs * V
        gradient = (in_V - V * (in_V * V).sum(axis=0)) / lengths
        penalty = _PROFILE_PENALTY * link.output_weights @ link.output_weights
        penalty += n * np.vdot(self._costs * V, V)
        return float(residual @ residual + penalty) / (2 * n), gradient.ravel()

    def descend(self, start: NDArray, steps: int, deadline: Deadline) -> Directions:
        curvatures: list[float] = []

        def precondition(gradient: NDArray) -> NDArray:
            # Once at the start and once a step. It makes the first step Gauss-Newton's.
            curvatures.append(max(self._curvature, 1e-12))
            return gradient / (curvatures[0] + self._costs.ravel())

        start = unit_columns(start.reshape(self._shape)).ravel()
        flat, loss = lbfgs(
            self.evaluate, start, precondition, steps=steps, deadline=deadline, negligible=1e-5
        )
        return Directions(unit_columns(flat.reshape(self._shape)), len(curvatures) - 1, loss)


def _moment_starts(Z: NDArray, y: NDArray) -> Iterator[NDArray]:
    """Directions from the target's moments, the cheapest first.

    Descent from a random start is slow when the link has no low Hermite degree. Some function of
    such a target nearly always has degree 1 or 2, and that shows in a mean or a covariance.
    """
    yield y @ Z
    means, spreads = _slice_moments(Z, y)
    yield spreads[:, 0]
    yield means[:, 0]
    # Principal Hessian directions, of the target and of its size. Clipped, against heavy tails.
    for weights in np.clip(y, -3, 3), np.minimum(np.abs(y - np.median(y)), 3):
        vectors = np.linalg.eigh((Z.T * (weights - weights.mean())) @ Z)[1]
        yield from (vectors[:, -1], vectors[:, 0])


def _slice_moments(Z: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Sliced inverse regression and sliced average variance estimation.

    Returns the axes along which the rows' mean, and their covariance, most depend on y, best first.
    """
    rank = Z.shape[1]
    means, spreads = np.zeros((2, rank, rank))
    for rows in np.array_split(np.argsort(y, kind="stable"), min(_SLICES, len(y))):
        part = Z[rows]
        mean, excess = part.mean(axis=0), part.T @ part / len(rows) - np.eye(rank)
        means += np.outer(mean, mean)
        spreads += excess @ excess
    return np.linalg.eigh(means)[1][:, ::-1], np.linalg.eigh(spreads)[1][:, ::-1]


def _fourier_starts(
    Z: NDArray, y: NDArray, rng: np.random.Generator, deadline: Deadline
) -> Iterator[NDArray]:
    """Peaks of the target's Fourier transform `c(w) = mean y exp(i w . z)`, from many starts.

    A periodic link hardly shows in the moments. On Gaussian rows, its peak is a Gaussian bump, so
    `w + grad log |c|` is the top. Where noise hides the bump, that step jumps about to find it.
    """
    Z, y = Z.astype(np.float32), np.clip(y, -3, 3).astype(np.float32)
    y -= y.mean()
    weighted, frequencies = Z.T * y, np.linspace(*_FREQUENCIES, _WAVES)
    V = unit_columns(rng.standard_normal((Z.shape[1], _WAVES)))
    best, best_powers = V.copy(), np.zeros(_WAVES)
    for _ in range(_WAVE_STEPS):
        if deadline.expired:
            break
        phases = Z @ (V * frequencies).astype(np.float32)
        cos, sin = np.cos(phases), np.sin(phases)
        real, imaginary = y @ cos, y @ sin
        power = real**2 + imaginary**2
        higher = power > best_powers
        best[:, higher], best_powers[higher] = V[:, higher], power[higher]
        slope = (weighted @ cos) * imaginary - (weighted @ sin) * real
        V = unit_columns(power * frequencies * V + slope)
    yield from best.T[np.argsort(-best_powers)[:_WAVES_KEPT]]
