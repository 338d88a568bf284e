"""Stage one from end to end: several directions, and a check on rows that the search never saw."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.features.single_index.link import tuned_link
from surefit.features.single_index.neuron import train_neuron
from surefit.features.single_index.pursuit import Found, Profile, pursue
from surefit.features.single_index.starts import shrunken_starts, slice_moments
from surefit.features.single_index.whitening import Whitening, unit
from surefit.runtime.deadline import Deadline

_HELD_SHARE, _MOST_HELD, _FEWEST_HELD = 0.15, 2000, 3


@dataclass(frozen=True, eq=False)
class Directions:
    """W (features, k), in the user's columns. `predicts` is None if no rows were held out."""

    W: NDArray
    steps: int
    predicts: bool | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """The estimator's arguments, as checked."""

    method: str
    n_directions: int
    init: str
    rate: float
    steps: int
    rng: np.random.Generator
    deadline: Deadline

    def run(self, X: NDArray, y: NDArray, white: Whitening) -> Directions:
        """For a standardised target. There are fewer directions than asked if the rank is less."""
        n_held = min(int(_HELD_SHARE * len(y)), _MOST_HELD)
        if self.method == "auto" and n_held >= _FEWEST_HELD:
            held, kept = np.split(self.rng.permutation(len(y)), [n_held])
            part = Whitening.of(X[kept])
            if part.rank >= min(self.n_directions, white.rank) and np.ptp(y[kept]) > 0:
                return self._checked(white, y, part, y[kept], X[held], y[held])
        found = self._find(white, y)
        return Directions(white.basis @ np.linalg.qr(found.V)[0], found.steps)

    def _checked(
        self,
        white: Whitening,
        y: NDArray,
        part: Whitening,
        y_part: NDArray,
        X_held: NDArray,
        y_held: NDArray,
    ) -> Directions:
        """Search on a part of the rows, check on the others, and finish on all."""
        candidates = [self._find(part, y_part)]
        k = candidates[0].V.shape[1]
        scarce = len(y_part) < 5 * k * part.rank
        if scarce and k == 1 and self.init == "auto":
            starts = filter(np.any, shrunken_starts(part, y_part))
            candidates += [Found(unit(start[:, None])) for start in starts]
        Z_held, errors = (X_held - part.mean) @ part.basis, []
        for found in candidates:
            V = np.linalg.qr(found.V)[0]
            link = tuned_link(part.Z @ V, y_part)[0]
            errors.append(np.sum((link(Z_held @ V) - y_held) ** 2))
        best = int(np.argmin(errors))
        # A useless model explains at most a chi-squared draw over the number of rows.
        chance = min(6 / len(y_held), 0.5)
        predicts = bool(errors[best] < (1 - chance) * np.sum((y_held - y_part.mean()) ** 2))
        found = candidates[best]
        V = white.loadings @ (part.basis @ found.V)
        if best == 0:  # Descent would undo the others' shrinkage.
            last = Profile(white.Z, y, k).descend(V, self.steps, self.deadline)
            V, found = last.V, Found(last.V, max(found.steps, last.steps))
        return Directions(white.basis @ np.linalg.qr(V)[0], found.steps, predicts)

    def _find(self, white: Whitening, y: NDArray) -> Found:
        """One direction at a time, for what the earlier ones leave, and then all together."""
        k = min(self.n_directions, white.rank)
        V, left, steps = np.empty((white.rank, 0)), y, 0
        for index in range(k):
            if index:
                T = white.Z @ V
                left = y - tuned_link(T, y)[0](T)
            rest, axes = white.without(V)
            found = self._one(rest, (left - left.mean()) / (left.std() or 1.0))
            V, steps = np.column_stack([V, axes @ found.V]), max(steps, found.steps)
        if k == 1 or self.method != "auto":
            return Found(V, steps)
        starts = [V, slice_moments(white.Z, y)[1][:, :k]] if self.init == "auto" else [V]
        profile = Profile(white.Z, y, k)
        ends = [profile.descend(start, self.steps, self.deadline) for start in starts]
        return min(ends, key=lambda found: found.loss)

    def _one(self, white: Whitening, y: NDArray) -> Found:
        init, steps, rng, deadline = self.init, self.steps, self.rng, self.deadline
        if self.method == "auto":
            return pursue(white, y, init=init, steps=steps, rng=rng, deadline=deadline)
        v, taken = train_neuron(
            white,
            y,
            method=self.method,
            init=init,
            rate=self.rate,
            steps=steps,
            rng=rng,
            deadline=deadline,
        )
        return Found(v[:, None], taken)
