"""Scoring a model on a file's rows, and telling whether they are its training table.

Scores stand beside those of the baseline, which always predicts the mean or the shares of the
classes, or for a deviance or a pinball loss the best constant. A model that is behind it gets a
warning.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier

from surefit.certificates.record import Status
from surefit.cli.inputs.examples import in_file_terms
from surefit.cli.inputs.model_input import response_cells, response_of
from surefit.cli.inputs.source import Source, table_fingerprint
from surefit.cli.summary import certified_members, task_of
from surefit.cli.terminal import note
from surefit.cli.thresholds import Threshold, decision_rates
from surefit.core.losses import Loss, Quantile
from surefit.core.metrics import Scores, class_shares, classification_scores, regression_scores
from surefit.core.response import Cells, Response
from surefit.core.runtime.errors import InputError
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import TabularEstimator, member_training_sets, proved_whole
from surefit.estimators.tabular.encoding.cells import Kind, spelled_as
from surefit.estimators.tabular.table_model import TableModel, training_cells

# 1 where higher is better. R² says the same as the RMSE.
_DIRECTIONS = dict.fromkeys(["pinball", "deviance", "rmse", "mae", "log_loss", "brier"], -1)
_DIRECTIONS |= {"accuracy": 1, "roc_auc": 1}
_TIE = 1e-6
# Wide enough for cells that were rounded on their way to a file. Other rows differ by percents.
_SAME_LOSS = 1e-6


class ScorePair(NamedTuple):
    model: Scores
    baseline: Scores


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model with some rows. X has the model's columns in their order, and y may be unknown."""

    model: Any
    source: Source
    X: pd.DataFrame
    y: NDArray | None = None
    weight: NDArray | None = None
    threshold: Threshold | None = None

    @property
    def is_tabular(self) -> bool:
        """Whether it encodes raw columns, as blends and additive models do."""
        return isinstance(self.model, TableModel)

    @property
    def is_additive(self) -> bool:
        return isinstance(proved_whole(self.model), AdditiveEstimator)

    @property
    def is_blend(self) -> bool:
        return isinstance(proved_whole(self.model), TabularEstimator)

    @property
    def response(self) -> Response | None:
        return response_of(self.model)

    @property
    def has_log_link(self) -> bool:
        return self.response is not None and self.response.loss.link == "log"

    @property
    def quantile(self) -> float | None:
        """The one that the model predicts, in place of the mean."""
        loss = self.response and self.response.loss
        return loss.quantile if isinstance(loss, Quantile) else None

    @property
    def exposure(self) -> NDArray | None:
        if (response := self.response) is None or response.exposure is None:
            return None
        return response_cells(response, self.X)[response.exposure]

    @property
    def is_classifier(self) -> bool:
        return is_classifier(self.model)

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.model, "predict_proba")

    @property
    def names(self) -> dict[Any, str]:
        """For each label of a column of X, its name in the training file."""
        return dict(zip(self.X.columns, self.source.features, strict=True))

    @property
    def kinds(self) -> dict[Any, Kind]:
        """Of the columns of X that the model reads, but for an ID: a few would show nothing."""
        if not self.is_tabular:
            return dict.fromkeys(self.X.columns, Kind.NUMBER)
        schema = self.model.predictor_.schema
        return {name: own.kind for name, own in schema.fields.items() if name != schema.id_column}

    def codes(self, labels: NDArray) -> NDArray:
        """Each label's position in `classes_`, or -1."""
        classes = pd.Index(self.model.classes_, dtype=object)
        return classes.get_indexer(pd.Index(spelled_as(self.model.classes_, labels), dtype=object))

    def outputs(self, X: pd.DataFrame) -> NDArray:
        """(rows, outputs): values or probabilities, or else 1 for the predicted class."""
        if self.is_tabular:  # Without its warning of unfamiliar cells, which the commands give.
            predictor = self.model.predictor_
            raw = predictor.outputs(predictor.schema.read(X))
            if self.is_classifier:
                return predictor.probabilities(raw)
            return predictor.predictions(raw)[:, None]
        if self.has_probabilities:
            return self.model.predict_proba(X)
        predicted = self.model.predict(X)
        if self.is_classifier:
            return 1.0 * (self.codes(predicted)[:, None] == np.arange(len(self.model.classes_)))
        return predicted.reshape(len(X), -1)

    def decisions(self, outputs: NDArray) -> NDArray:
        """A classifier's predictions, as positions in `classes_`."""
        return self.threshold.decide(outputs) if self.threshold else outputs.argmax(axis=1)

    def note_impossible_targets(self, lines: NDArray | None, target: str | None) -> None:
        if cause := self._impossible_target():
            note(f"No loss is given for these rows. {in_file_terms(cause, lines, target)}")

    def _impossible_target(self) -> str | None:
        """Such as a negative count. The other scores still hold."""
        if (
            self.y is None
            or not (response := self.response)
            or not (self.has_log_link or self.quantile)
        ):
            return None
        try:
            Y = self.y.astype(np.float64)[:, None]
            response.check_targets(Y, response_cells(response, self.X), [None])
        except InputError as error:
            return str(error)
        return None

    def take(self, rows: NDArray) -> Self:
        y, weight = (None if part is None else part[rows] for part in (self.y, self.weight))
        return replace(self, X=self.X.iloc[rows], y=y, weight=weight)

    def sample(self, most: int) -> Self:
        return self if len(self.X) <= most else self.take(sampled(len(self.X), most))

    def scores(self, outputs: NDArray) -> ScorePair:
        """Empty without targets. No constant beats the baseline, which knows these very rows."""
        y, weight = self.y, self.weight
        if y is None:
            return ScorePair({}, {})
        if not self.is_classifier:
            y = y.astype(np.float64)
            guesses = outputs[:, 0], np.full(len(y), np.average(y, weights=weight))
            model, baseline = (regression_scores(y, guess, weight) for guess in guesses)
            if (response := self.response) and not self._impossible_target():
                own = loss_scores(response, y, guesses[0], weight, response_cells(response, self.X))
                model, baseline = own.model | model, own.baseline | baseline
            return ScorePair(model, baseline)
        codes = self.codes(y)
        shares = class_shares(codes + 1, outputs.shape[1] + 1, weight)[1:]
        guesses = outputs, np.broadcast_to(shares, outputs.shape)
        both = [classification_scores(codes, guess, weight) for guess in guesses]
        if self.threshold:
            for scores, guess in zip(both, guesses, strict=True):
                scores["accuracy"] = float(
                    np.average(self.decisions(guess) == codes, weights=weight)
                )
        if not self.has_probabilities:
            both = [{"accuracy": scores["accuracy"]} for scores in both]
        return ScorePair(*both)

    def figures(self, outputs: NDArray, scores: ScorePair, rows_are: str) -> dict[str, Any]:
        """The JSON keys that `score` and `report` share."""
        is_training, judged = rows_are == "training", dict(scores.model)
        if self.threshold:  # One is chosen for the costs of mistakes, and not for their number.
            judged.pop("accuracy", None)
        on_file = ScorePair(judged, scores.baseline)
        warning = baseline_warning(self.model, self.source, on_file, is_training=is_training)
        return {
            "below_baseline": warning,
            "task": task_of(self.model),
            "rows": len(self.X),
            "rows_are": rows_are,
            "scores": scores.model,
            "baseline_scores": scores.baseline,
            "totals": self._totals(outputs),
            "threshold": self._at_threshold(outputs),
        }

    def _totals(self, outputs: NDArray) -> dict[str, float] | None:
        """For a model of counts or amounts, whose predictions are meant to add up."""
        is_summed = self.has_log_link or (self.exposure is not None and not self.quantile)
        if self.y is None or not is_summed:
            return None
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        observed, expected = (
            float(weight @ self.y.astype(np.float64)),
            float(weight @ outputs[:, 0]),
        )
        ratio = observed / expected if expected else math.nan
        return {"observed": observed, "expected": expected, "ratio": ratio}

    def _at_threshold(self, outputs: NDArray) -> dict[str, Any] | None:
        if self.y is None or (cut := self.threshold) is None:
            return None
        is_member = self.codes(self.y) == cut.code
        rates = decision_rates(is_member, outputs[:, cut.code], self.weight, cut.value)
        label = self.model.classes_.tolist()[cut.code]
        return {"class": label, "value": cut.value} | {k: own.item() for k, own in rates.items()}

    def identify_rows(self) -> tuple[str, str]:
        """Whether the rows are "training" or "unknown", and the evidence in words.

        A model holds no rows, so nothing in it can show that rows are new.
        """
        source, is_certified = self.source, bool(certified_members(self.model))
        if self.y is None:
            return "unknown", "Without targets, the rows cannot be told from the training rows."
        if source.fingerprint is None and not is_certified:
            return "unknown", "This kind of model keeps no trace of its training rows."
        if source.rows in (None, len(self.X)):
            if source.fingerprint == table_fingerprint(self.model, self.X, self.y):
                return "training", "They have the training table's fingerprint."
            if is_certified and self._gives_training_loss():
                return "training", "They give the certificate's training objective."
        return "unknown", "A part of the training table, or an edited copy, cannot be recognised."

    def _gives_training_loss(self) -> bool:
        try:
            member, X, Y, weight, loss = self._as_in_training()
        except InputError:
            return False
        # A constant classifier's loss depends on the shares of the classes alone.
        if self.is_classifier and not member.network_.n_neurons:
            return False
        losses, _ = loss.evaluate(member.network_.predict(X), Y)
        # The penalty is the same on any rows, so it is no evidence.
        trained = member.certificate_.objective - member.alpha_ * member.network_.penalty
        found = np.average(losses.sum(axis=1), weights=weight)
        return trained > 0 and math.isclose(found, trained, rel_tol=_SAME_LOSS)

    def _as_in_training(self) -> tuple[Any, NDArray, NDArray, NDArray, Loss]:
        """The first certified network's estimator, its X, Y and weights, and its loss."""
        member, y = proved_whole(self.model), np.asarray(self.y)
        weight = np.ones(len(y)) if self.weight is None else self.weight
        if self.is_additive:
            predictor = member.predictor_
            table, response = predictor.schema.read(self.X), predictor.response
            if self.is_classifier:
                y = predictor.target.encode(y)
                weight = predictor.target.weigh(y, weight)
            else:
                response.check_targets(y.astype(np.float64)[:, None], table.cells, [None])
            Y, weight = response.targets(predictor.target, y, weight, table.cells)
            return member, predictor.encode(table), Y, weight, response.training_loss
        if self.is_blend:
            rows = training_cells(member, self.X, y, self.weight)
            member, X, y, weight = next(member_training_sets(member, *rows))
        else:
            X = self.X.to_numpy(np.float64)
        X, cells = member._split(X)
        return member, X, *member._coded(y, weight, cells, reset=False)


def loss_scores(
    response: Response, y: NDArray, predicted: NDArray, weight: NDArray | None, cells: Cells
) -> ScorePair:
    """Any deviance or pinball loss: of the predictions, and of the best constant for these rows."""
    weight = np.ones(len(y)) if weight is None else weight
    exposure = None if response.exposure is None else cells[response.exposure]
    shares = response.weights(weight, cells)
    if not shares.any() or not (own := response.loss_scores(y, predicted, weight, exposure)):
        return ScorePair({}, {})
    used, guess = shares > 0, np.zeros(len(y))
    if response.loss.link != "log" or y[used].any():  # Otherwise the best rate is 0.
        constant = response.best_constant(y, weight, cells)
        guess = response.outputs(np.tile(constant, (len(y), 1)), cells)[:, 0]
    return ScorePair(own, response.loss_scores(y, guess, weight, exposure))


def sampled(n_rows: int, most: int) -> NDArray:
    """The same random rows on every run, in their order."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(most, n_rows), replace=False))


def baseline_warning(
    model: Any, source: Source, on_file: ScorePair | None = None, *, is_training: bool = False
) -> str | None:
    """Where the model is behind the baseline, the likely cause and a remedy.

    It compares the fit's held-out scores, and those `on_file`, which `is_training` is about.
    """
    held_out = ScorePair(source.validation_scores, source.baseline_scores)
    places = {"this file": on_file, "held-out rows": held_out}
    behind = {place: each for place, each in places.items() if each and _worse_scores(each)}
    if not behind:
        return None
    figures = "; ".join(f"on {place}, {_first_worse_score(each)}" for place, each in behind.items())
    constant = "the shares of the classes" if is_classifier(model) else "the mean"
    if any("pinball" in each.model for each in behind.values()):
        constant = "the same quantile"
    opening = f"Worse than the baseline, which always predicts {constant}: {figures}."
    if not any(_worse_scores(each)[0] == _compared_scores(each)[0] for each in behind.values()):
        ahead = _compared_scores(next(iter(behind.values())))[0]
        return (
            f"{opening} It is not behind in {ahead}, so the columns may say only a little about "
            "the target. Judge it by the score that matters to you, or add better columns."
        )
    if "held-out rows" in behind or is_training:
        return f"{opening} {_cause_in_fit(model)}"
    if not held_out.model:
        return (
            f"{opening} These rows may be unlike the training rows. If not: {_cause_in_fit(model)}"
        )
    return (
        f"{opening} It did better on held-out rows, so these are likely too few to judge by, or "
        "unlike the training rows. Check their units and labels, or fit again with such rows."
    )


def _compared_scores(scores: ScorePair) -> list[str]:
    """The first is the one that fits minimise, if it is known."""
    names = [name for name in _DIRECTIONS if name in scores.model and name in scores.baseline]
    # A quantile is no mean, and the absolute error rewards the median of skewed amounts.
    return names[: {"pinball": 1, "deviance": 2}.get(names[0])] if names else []


def _worse_scores(scores: ScorePair) -> list[str]:
    model, baseline = scores
    if "r2" not in baseline and baseline.get("accuracy", 1) == 1:
        return []  # All rows have one target, so only a constant could match the baseline.
    return [
        name
        for name in _compared_scores(scores)
        if _DIRECTIONS[name] * (model[name] - baseline[name]) < 0
        and not math.isclose(model[name], baseline[name], rel_tol=_TIE)
    ]


def _first_worse_score(scores: ScorePair) -> str:
    name = _worse_scores(scores)[0]
    own, baseline = scores.model[name], scores.baseline[name]
    digits = next(count for count in range(4, 18) if f"{own:.{count}g}" != f"{baseline:.{count}g}")
    return f"{name} {own:.{digits}g} against {baseline:.{digits}g}"


def _cause_in_fit(model: Any) -> str:
    members, is_tabular = certified_members(model), isinstance(model, TableModel)
    if any(member.certificate_.status == Status.TIME_LIMIT for member in members):
        return "The fit was cut short, which is the likely cause. Give it more time."
    if (is_tabular and model.alpha is None) or (members and model.alpha == "auto"):
        return (
            "The columns likely say little about the target, or the rows are too few. Check that "
            "the target is the right one, and add rows or better columns."
        )
    if is_tabular:
        return (
            "The given alpha may not suit the table, or the columns say little about the target. "
            "Leave --alpha out, so that the fit chooses it."
        )
    if members and not model.network_.n_neurons:
        return "The penalty removed every neuron. Lower --alpha, or leave it out to have it chosen."
    is_gated = members and model.network_.is_gated
    return (
        "This model neither scales its columns nor tunes its settings, so it has likely fitted "
        f"noise{', and it jumps where a gate flips' if is_gated else ''}. Use --model tabular, "
        f"which does both, or {'leave --alpha out' if members else 'standardise the columns'}."
    )
