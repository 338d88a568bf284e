"""What the last few steps have shown of a Hessian that is known only roughly."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

_REMEMBERED = 6
_PATIENCE = 12  # Steps. A fit that needs fewer has a good model, which corrections only spoil.
_MOST_CORRECTION = 10.0  # In each update, as a factor on the curvature along the step.


class Secants:
    def __init__(self) -> None:
        self._pairs: deque[tuple[NDArray, NDArray]] = deque(maxlen=_REMEMBERED)
        self._n_steps = 0

    def learn(self, step: NDArray, change_in_gradient: NDArray) -> None:
        self._pairs.append((step, change_in_gradient))
        self._n_steps += 1

    def correct(self, hessian: NDArray, variables: NDArray) -> None:
        """BFGS updates in place, where the Hessian covers only these variables."""
        if self._n_steps < _PATIENCE:
            return
        for step, change in ((a[variables], b[variables]) for a, b in self._pairs):
            image = hessian @ step
            modelled, seen = step @ image, step @ change
            if not (modelled > 0 and seen > 0):
                continue
            # Powell's damping: the change is mixed with the model's own until it is credible.
            credible = np.clip(seen, modelled / _MOST_CORRECTION, modelled * _MOST_CORRECTION)
            if credible != seen:
                change = image + (credible - modelled) / (seen - modelled) * (change - image)
            hessian += np.outer(change, change / credible) - np.outer(image, image / modelled)
