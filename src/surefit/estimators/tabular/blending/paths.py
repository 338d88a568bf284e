"""One kind of ReLU member, trained along a warm path of alphas until held-out rows stop improving.

A step takes a round of Adam, from the last step's weights, on

    mean of loss(relu(Z U) A + b, y) + alpha / 2 * (|U|^2 + |A|^2)

where Z holds the binned inputs times their gains, and a column of ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from surefit.core.losses import WithOffset
from surefit.core.runtime.deadline import Deadline, Report
from surefit.estimators.convex.relu import ReLUClassifier, ReLURegressor
from surefit.estimators.tabular.blending.binning import (
    BinnedTable,
    MemberConfig,
)
from surefit.estimators.tabular.encoding.targets import ClassTarget
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.predictor import Lesson, Link, Trend
from surefit.estimators.tabular.selection.validation import HeldOutRows
from surefit.solvers.growth.lookup import AdamSchedule, LookupTrainer, LookupWeights

MemberEstimator = ReLUClassifier | ReLURegressor

SMALL_TABLE_ROWS = 200

# Between alphas. A lone network has no average to make up for a coarse path.
_RATIO, _LONE_RATIO = 6.0, 3.0
_LEAST_ALPHA = 4e-7
_BATCH_ROWS = 224
_FIRST_EFFORT, _SEARCH_EFFORT = 0.35, 0.75  # Of a full round.
_OVERFITTED = 1.005  # A path does not recover from so much more error.
_RELEVANCE_BELOW = 0.005  # Until then the networks are too small to say what matters.
_SMALL_ALPHA = 0.002  # Above it, a path that gains nothing may only have yet to start.

# A smaller alpha costs neurons, so it has to earn them: by this share of the best error so far,
# plus this much of a scaled target's variance or of the Brier score.
_RELATIVE_GAIN = 0.002
_ABSOLUTE_GAIN = 1e-6

# Short rounds hide the harm of a tiny alpha. A converged network buys neurons for the noise, whose
# price is about this times its spread over the root of the rows.
_NOISE_PRICE = 0.12


class PathStep(NamedTuple):
    """One entry of `alpha_path_`.

    Attributes
    ----------
    style : str
        The way of encoding and training.
    alpha : float
        The weight of the penalty.
    error : float
        The held-out mean squared error of the scaled target, or the Brier score.
    n_neurons : int
        The network's width.
    """

    style: str
    alpha: float
    error: float
    n_neurons: int


@dataclass(frozen=True, eq=False)
class AlphaPath:
    """Trains networks of one kind. `estimator` is unfitted, and has their loss."""

    config: MemberConfig
    table: BinnedTable
    trainer: LookupTrainer
    lesson: Lesson
    estimator: MemberEstimator
    width: int

    @classmethod
    def of(
        cls,
        config: MemberConfig,
        table: BinnedTable,
        data: TrainingData,
        trend: Trend | None,
        link: Link | None,
        rng: np.random.Generator,
    ) -> Self:
        estimator, n = _estimator(config, data, link), len(data.y)
        lesson = Lesson.of(data.merged.y, data.cells, data.target, trend, link)
        Y, loss = estimator._targets(lesson.y, data.weight, reset=True)
        if lesson.offset is not None:
            Y, loss = np.column_stack([Y, lesson.offset]), WithOffset(loss)
            estimator.set_params(offset=table.encoder.width)
        width = config.width // (2 if data.is_small else 1)
        width = 64 if n < SMALL_TABLE_ROWS else width
        trainer = LookupTrainer(table.rows, table.spreads, Y, loss, rng)
        return cls(config, table, trainer, lesson, estimator, width)

    def on(self, data: TrainingData, trend: Trend | None, link: Link | None) -> Self:
        """The same path, for another trend, or for all rows in place of a sample."""
        table = self.table
        if len(data.y) != len(self.lesson.y):
            table = replace(table, rows=table.lookup_rows(data.cells, data.cells))
        path = self.of(self.config, table, data, trend, link, self.trainer.rng)
        return replace(path, width=self.width)

    def alphas(self, last: float | None) -> list[float]:
        """The more rows, the smaller the first. They end at `last`, if it is given."""
        n, ratio = len(self.lesson.y), _LONE_RATIO if self.config.converges else _RATIO
        first = 0.1 if n < 300 else 0.024 if n < 2000 else 0.012
        count = 1 + int(math.log(first / _LEAST_ALPHA, ratio))
        alphas = [float(f"{first / ratio**step:.2g}") for step in range(count)]
        return alphas if last is None else [*(each for each in alphas if each > 1.5 * last), last]

    def start(self, weight: NDArray) -> LookupWeights:
        return self.trainer.empty(self.table.gains, self.width, weight * self.lesson.exposure)

    def step(
        self, start: LookupWeights, weight: NDArray, alpha: float, deadline: Deadline
    ) -> LookupWeights:
        """Move the gains towards the inputs in use, and `train`."""
        if alpha < _RELEVANCE_BELOW and self.config.relevance and start.in_use.any():
            gains = self.table.relevant_gains(start.parts()[0], start.gains, self.config.relevance)
            start = start.with_gains(gains)
        effort = _SEARCH_EFFORT if start.in_use.any() else _FIRST_EFFORT
        return self.train(start, weight, alpha, deadline, effort)

    def train(
        self,
        start: LookupWeights,
        weight: NDArray,
        alpha: float,
        deadline: Deadline,
        effort: float = 1.0,
    ) -> LookupWeights:
        """A full round takes eight passes over 7,500 rows: more over fewer, and fewer over more."""
        size = len(weight) / 7500
        steps = 300 * size ** (0.4 if size > 1 else 0.17)
        steps = max(effort * steps * math.sqrt(min(len(weight) / 200, 1)), 40)
        batch_rows = int(np.clip(_BATCH_ROWS * size**0.3, _BATCH_ROWS / 2, 1024))
        rate = self.config.rate * math.sqrt(128 / start.width * max(200 / steps, 1))
        schedule = AdamSchedule(round(steps), batch_rows, rate)
        return self.trainer.train(start, weight * self.lesson.exposure, alpha, schedule, deadline)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A path's best step. `outputs` are those of the held-out rows, times `temperature`.

    `tried` has those of all `steps`, with the trend, if there are several splits.
    """

    path: AlphaPath
    alpha: float
    weights: LookupWeights
    outputs: NDArray
    temperature: float = 1.0
    steps: Sequence[PathStep] = ()
    tried: Sequence[NDArray] = ()


def follow_path(
    path: AlphaPath, held_out: HeldOutRows, given: float | None, deadline: Deadline, report: Report
) -> Candidate:
    """To the best alpha, or to the `given` one. The first alpha is scored even if time is up."""
    steps: list[PathStep] = []
    tried: list[NDArray] = []
    data, config, least_error, failures = held_out.data, path.config, math.inf, 0
    rows = path.table.lookup_rows(held_out.cells, held_out.unclipped)
    paths = [path.on(data, trend, None) if trend else path for trend in held_out.trends]
    networks = [path.start(split.train) for split in held_out.splits]
    for alpha in path.alphas(given):
        by_split = zip(paths, networks, held_out.splits, strict=True)
        networks = [own.step(start, split.train, alpha, deadline) for own, start, split in by_split]
        pairs = zip(networks, held_out.places, strict=True)
        outputs = np.concatenate([network.outputs(rows, places) for network, places in pairs])
        temperature = 1.0 if config.converges else held_out.temperature(outputs)
        outputs *= temperature
        error = held_out.error(outputs)
        steps.append(PathStep(config.name, alpha, error, int(networks[0].in_use.sum())))
        if len(held_out.splits) > 1:
            tried.append(outputs + held_out.offsets)
        report(None, f"{config.name}, alpha {alpha:.2g}, held-out error {error:.4g}")
        if given is not None or error < least_error * (1 - _RELATIVE_GAIN) - _ABSOLUTE_GAIN:
            best = Candidate(path, given or alpha, networks[0], outputs, temperature, steps, tried)
            least_error, failures = error, 0
        elif alpha < _SMALL_ALPHA:
            failures += 1
        is_overfitted = error > _OVERFITTED * least_error and given is None and not config.converges
        if failures > config.converges or is_overfitted or deadline.expired:
            break
        noise_price = _NOISE_PRICE * math.sqrt(least_error / len(data.y))
        if config.converges and given is None and alpha < noise_price:
            break
    return best


def _estimator(config: MemberConfig, data: TrainingData, link: Link | None) -> MemberEstimator:
    if isinstance(data.target, ClassTarget):
        return ReLUClassifier(loss="squared_hinge" if config.has_hinge else "log_loss")
    if link:
        loss = link.unit_loss
        names = {"delta": "huber_delta", "quantile": "quantile", "power": "tweedie_power"}
        own = {names[key]: value for key, value in vars(loss).items() if key in names}
        return ReLURegressor(loss=loss.name, **own)
    return ReLURegressor()
