"""The second stage of a blend's fit: choose each member's alpha and share on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.core.moments import centre_and_spread
from surefit.core.runtime.deadline import Deadline, Report
from surefit.core.runtime.threads import in_threads
from surefit.estimators.tabular.blending.binning import (
    FIRST_WAVE,
    LATER_WAVES,
    PLAIN,
    MemberConfig,
    bin_table,
    has_curves,
)
from surefit.estimators.tabular.blending.paths import AlphaPath, Candidate, follow_path
from surefit.estimators.tabular.encoding.targets import ScaledTarget
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.additive import Response
from surefit.estimators.tabular.prediction.predictor import Link
from surefit.estimators.tabular.selection.trends import TimeModel, fit_trend, time_models
from surefit.estimators.tabular.selection.validation import LEAST_SHARE, HeldOutRows, Validation

_ALPHA_WITHOUT_EVIDENCE = 0.01
_TIME_MODEL_SHARE = 0.4  # Of the time for one blend.
_NO_WORSE = 1.02  # A simpler model of time is kept unless another beats it by more.
_LONG_ROWS, _MEMBERS_IF_LONG = 100_000, 2
_WORTH_A_WAVE = 0.04  # The share of the error that the last must have saved, for a next.


class BlendSettings(NamedTuple):
    """Without an `alpha`, held-out rows choose one. `scope` is that of the certificates.

    The table has `n_rows` distinct ones, or is sampled from so many.
    """

    alpha: float | None
    scope: str
    seed: int
    verbose: bool | int
    n_rows: int
    link: Link | None = None

    @property
    def is_single(self) -> bool:
        """A wider scope speaks of one network, so that network alone predicts."""
        return self.scope != "neurons"


def fit_link(response: Response, data: TrainingData) -> Link:
    """With a unit in which the best constant is about 0, and its errors about 1."""
    y, cells, target = data.merged.y, data.cells, data.target
    rates, weight = response.training_rows(y[:, None], data.weight, cells)
    centre, spread = centre_and_spread(rates[:, 0], weight)
    if response.loss.link != "log":
        return Link(response, target, ScaledTarget(centre, spread or 1.0))
    unit = ScaledTarget(float(response.best_constant(y, data.weight, cells)[0]), 1.0)
    return Link(response, target, unit, centre)


class BlendSearch:
    """For one blend. It tries the first wave of members at once, and the others in `go_on`.

    Attributes
    ----------
    held_out : HeldOutRows, optional
        The validation's, under the `time_model`. `trend` is that of all its rows.
    candidates : list of Candidate
        Each has one of the `shares`, which may be 0. Any `additive` outputs have the last.
    tried : list of ndarray
        The held-out outputs of every step of a ReLU network.
    """

    def __init__(
        self,
        validation: Validation,
        time_model: TimeModel | None,
        settings: BlendSettings,
        deadline: Deadline,
        report: Report,
    ) -> None:
        """Without a `time_model`, the held-out rows choose one."""
        self.validation, self._settings, self._report = validation, settings, report
        self.additive: NDArray | None = None
        self.tried: list[NDArray] = []
        data, held_out = validation.data, validation.held_out
        first = [PLAIN] if settings.is_single else FIRST_WAVE
        # Without curves, the later waves would repeat the first.
        goes_on = not settings.is_single and has_curves(data, settings.n_rows)
        self._waves = dict(LATER_WAVES) if goes_on else {}
        has_time = not (settings.is_single or settings.link or data.schema.time_column is None)
        if held_out and has_time and not time_model:
            own = deadline.share(_TIME_MODEL_SHARE)
            time_model = self._best_time_model(held_out, first[0], own)
        self.time_model = time_model or TimeModel()
        self.trend = fit_trend(data, self.time_model, data.weight)
        self.held_out = held_out and held_out.under(self.time_model).through(settings.link)
        if self.held_out:
            self.candidates = self._candidates(first, self.held_out, deadline)
            self._share()
        else:
            path = self._path(first[0], self.time_model)
            alpha, start = settings.alpha or _ALPHA_WITHOUT_EVIDENCE, path.start(data.weight)
            self.candidates = [Candidate(path, alpha, start, np.zeros((0, 1)))]
            self.shares, self.outputs = np.ones(1), np.zeros((0, 1))
        self.is_cut_short, self.went_on = deadline.expired, False

    @property
    def additive_share(self) -> float:
        return 0.0 if self.additive is None else float(self.shares[-1])

    def join(self, additive: NDArray) -> None:
        """Give a share to the additive network, whose held-out outputs these are."""
        self.additive = additive
        self._share()

    def go_on(self, deadline: Deadline) -> None:
        """Try further waves, while each gains."""
        held_out, is_gaining = self.held_out, not self.is_cut_short
        while held_out and self._waves and is_gaining and not deadline.expired:
            self.went_on = True
            leaders = [own for own in self.candidates if own.path.config.name in self._waves]
            leader = min(leaders, key=lambda own: held_out.error(own.outputs))
            before, wave = self.outputs, self._waves.pop(leader.path.config.name)
            self.candidates += self._candidates(wave, held_out, deadline)
            self._share()
            is_gaining = held_out.advantage(self.outputs, before)[0] > _WORTH_A_WAVE
        self.is_cut_short |= deadline.expired

    def _share(self) -> None:
        assert self.held_out
        outputs, count = [each.outputs for each in self.candidates], len(self.candidates)
        outputs += [] if self.additive is None else [self.additive]
        self.shares = self.held_out.shares(outputs)
        if self._settings.n_rows > _LONG_ROWS:  # Each member costs many passes over them all.
            kept = [
                *np.argsort(-self.shares[:count], kind="stable")[:_MEMBERS_IF_LONG],
                *range(count, len(outputs)),
            ]
            self.shares[:] = 0
            self.shares[kept] = self.held_out.shares([outputs[at] for at in kept])
        if not self.shares[:count].any():  # Another blend may gain, and each needs a member.
            best = int(np.argmin([self.held_out.error(each) for each in outputs[:count]]))
            self.shares[[best, -1]] = LEAST_SHARE, 1 - LEAST_SHARE
        self.outputs = np.tensordot(self.shares, outputs, 1)

    def _best_time_model(
        self, held_out: HeldOutRows, config: MemberConfig, deadline: Deadline
    ) -> TimeModel:
        """The one under which this kind of member does best."""
        models = time_models(held_out.data.target)
        seconds = deadline.remaining / len(models)  # Each is scored, however short that is.

        def trial(model: TimeModel) -> tuple[float, Candidate]:
            candidate = self._follow(config, rows := held_out.under(model), Deadline(seconds))
            return rows.error(candidate.outputs), candidate

        errors, candidates = zip(*in_threads(trial, models, None), strict=True)
        self.tried += [outputs for each in candidates for outputs in each.tried]
        return models[np.argmax(np.array(errors) <= _NO_WORSE * min(errors))]

    def _candidates(
        self, configs: Sequence[MemberConfig], held_out: HeldOutRows, deadline: Deadline
    ) -> list[Candidate]:
        """The best step of each kind that there is time for."""
        found = list(
            in_threads(lambda own: self._follow(own, held_out, deadline), configs, deadline)
        )
        self.tried += [outputs for each in found for outputs in each.tried]
        return found

    def _follow(self, config: MemberConfig, held_out: HeldOutRows, deadline: Deadline) -> Candidate:
        path = self._path(config, held_out.time_model)
        return follow_path(path, held_out, self._settings.alpha, deadline, self._report)

    def _path(self, config: MemberConfig, time_model: TimeModel) -> AlphaPath:
        data, settings = self.validation.data, self._settings
        # Each kind has a random stream of its own, so that threads change no result.
        rng = np.random.default_rng([settings.seed, *config.name.encode()])
        hidden = None if time_model.sees_time else data.schema.time_column
        table = bin_table(config, data, settings.n_rows, rng, hidden)
        trend = fit_trend(data, time_model, data.weight)
        return AlphaPath.of(config, table, data, trend, settings.link, rng)


def start_searches(
    validations: list[Validation], settings: BlendSettings, deadline: Deadline, report: Report
) -> list[BlendSearch]:
    """One for each validation."""
    if len(validations) == 1:
        return [BlendSearch(validations[0], None, settings, deadline, report)]
    # Known IDs come first: their later rows show best whether a trend goes on.
    known = BlendSearch(validations[1], None, settings, deadline.share(0.5), report)
    time_model = TimeModel(known.time_model.has_trend)
    return [BlendSearch(validations[0], time_model, settings, deadline, report), known]
