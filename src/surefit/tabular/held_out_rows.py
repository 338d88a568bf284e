"""The rows that judge the styles and alphas, and the blend that serves them best."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar, nnls
from scipy.special import log_softmax

from surefit.tabular.holdout import Split
from surefit.tabular.metrics import Scores
from surefit.tabular.targets import ClassTarget, Target, class_scores

# Held-out rows are noisy, so the blend leans to equal shares as this many rows would.
_PRIOR_ROWS = 20
_LEAST_SHARE = 0.06
_TEMPERATURES = 0.5, 12.0


class HeldOutRows:
    """Of all splits, one after another. `y` is the encoded target of the distinct rows.

    Outputs are a network's raw ones, (rows, c).
    """

    def __init__(self, splits: Sequence[Split], y: NDArray, target: Target) -> None:
        self.splits, self._target = splits, target
        self.rows = [np.flatnonzero(split.held_out) for split in splits]
        self.y = y[np.concatenate(self.rows)]
        weight = np.concatenate([split.held_out[split.held_out > 0] for split in splits])
        self.weight = weight / weight.sum()
        trivial = [target.trivial_output(y, split.train) for split in splits]
        self._baseline = np.repeat(trivial, [len(rows) for rows in self.rows], axis=0)

    def scores(self, outputs: NDArray) -> Scores:
        return self._target.scores(self.y, self._target.link(outputs), self.weight)

    def baseline_scores(self) -> Scores:
        return self._target.scores(self.y, self._baseline, self.weight)

    def error(self, outputs: NDArray) -> float:
        """The mean squared error of a scaled target, or the Brier score."""
        return float(np.square(self._misses(outputs)).sum())

    def temperature(self, outputs: NDArray) -> float:
        """The factor on class scores that gives the best probabilities."""
        if not isinstance(self._target, ClassTarget):
            return 1.0
        scores = class_scores(outputs)
        # Rows without an error would ask for certainty. As Platt does, allow for one unseen error.
        doubt = 1 / (len(scores) + 2)

        def log_loss(log_factor: float) -> float:
            logs = log_softmax(np.exp(log_factor) * scores, axis=1)
            of_truth = logs[np.arange(len(logs)), self.y]
            by_row = (1 - doubt) * of_truth + doubt * logs.mean(axis=1)
            return doubt * log_factor**2 - float((self.weight * by_row).sum())

        best = minimize_scalar(log_loss, bounds=np.log(_TEMPERATURES), options={"xatol": 0.02})
        return float(np.exp(best.x))

    def shares(self, outputs: Sequence[NDArray]) -> NDArray:
        """Each network's share of the blend. Those that would add little get none."""
        misses = np.array([self._misses(each).ravel() for each in outputs])
        gram = misses @ misses.T
        gram = gram / (np.diagonal(gram).min() + 1e-12)
        gram += np.eye(len(gram)) * _PRIOR_ROWS / len(self.y) + 1
        # With the ones added, the least squares solution is a multiple of the one that sums to 1.
        values, vectors = np.linalg.eigh(gram)
        root = np.sqrt(values.clip(1e-9))[:, None]
        shares = nnls(root * vectors.T, (vectors.T / root).sum(axis=1))[0]
        shares[shares < _LEAST_SHARE * shares.sum()] = 0
        return shares / shares.sum()

    def _misses(self, outputs: NDArray) -> NDArray:
        predicted = self._target.link(outputs).reshape(len(outputs), -1)
        truth = self.y[:, None]
        if isinstance(self._target, ClassTarget):
            truth = truth == np.arange(self._target.width)
        return (predicted - truth) * np.sqrt(self.weight)[:, None]
