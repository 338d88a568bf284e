"""A classifier's predictions against the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.report.axes import share_axis
from surefit.report.charts import MAIN, Chart
from surefit.report.subject import Subject
from surefit.report.wording import percent
from surefit.runtime.wording import counted

MOST_CLASSES = 30

_MOST_MISTAKES = 6
_UNKNOWN, _OTHERS = "(new labels)", "(others)"
_Z = 1.96


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[i, j]` rows of the class `actual[i]` were taken for `predicted[j]`.

    Both lists begin with the same `n_classes` classes.
    """

    actual: list[str]
    predicted: list[str]
    counts: NDArray
    n_classes: int

    def verdict(self, row: int, column: int) -> str:
        """Among the merged classes, right and wrong answers share a cell."""
        if row == column < self.n_classes:
            return "right"
        is_merged = row == column == self.n_classes and self.actual[row] == _OTHERS
        return "muted" if is_merged else "wrong"

    @property
    def shares(self) -> NDArray:
        return self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)


@dataclass(frozen=True)
class Mistake:
    actual: str
    predicted: str
    rows: int
    share: float


@dataclass(frozen=True)
class ClassificationFit:
    confusion: Confusion
    mistakes: list[Mistake]
    calibration: Chart | None


def classification_fit(subject: Subject, outputs: NDArray) -> ClassificationFit:
    assert subject.y is not None
    names, actual, predicted = subject.class_names, subject.codes(subject.y), outputs.argmax(axis=1)
    calibration = None
    if subject.has_probabilities and len(names) == 2:
        calibration = _calibration(f"predicted chance of {names[1]}", outputs[:, 1], actual == 1)
    elif subject.has_probabilities:
        title = "predicted chance of the chosen class"
        calibration = _calibration(title, outputs.max(axis=1), actual == predicted)
    mistakes = _mistakes(names, actual, predicted) if len(names) > 4 else []
    return ClassificationFit(_confusion(names, actual, predicted), mistakes, calibration)


def predicted_shares(subject: Subject, outputs: NDArray) -> list[tuple[str, float]]:
    """For the classes that are predicted most often."""
    names, shares = subject.class_names, pd.Series(outputs.argmax(axis=1)).value_counts(True)
    return [(names[code], share) for code, share in shares.head(MOST_CLASSES // 2).items()]


def _confusion(names: list[str], actual: NDArray, predicted: NDArray) -> Confusion:
    sizes = np.bincount(actual[actual >= 0], minlength=len(names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    others, unknown = len(shown), len(shown) + 1
    places = np.append(np.full(len(names), others), unknown)  # The code -1 takes the last.
    places[shown] = np.arange(len(shown))
    counts = np.zeros((unknown + 1, unknown + 1), dtype=int)
    np.add.at(counts, (places[actual], places[predicted]), 1)

    labels = np.array([*(names[code] for code in shown), _OTHERS, _UNKNOWN], dtype=object)
    is_class = np.arange(len(labels)) < len(shown)
    rows, columns = is_class | counts.any(axis=1), is_class | counts.any(axis=0)
    return Confusion(list(labels[rows]), list(labels[columns]), counts[rows][:, columns], others)


def _mistakes(names: list[str], actual: NDArray, predicted: NDArray) -> list[Mistake]:
    pairs = pd.DataFrame({"actual": actual, "predicted": predicted})[actual != predicted]
    labels = [*names, _UNKNOWN]
    return [
        Mistake(labels[truth], labels[guess], rows, rows / np.count_nonzero(actual == truth))
        for (truth, guess), rows in pairs.value_counts().head(_MOST_MISTAKES).items()
    ]


def _calibration(title: str, chances: NDArray, outcomes: NDArray) -> Chart:
    n_bins = 10 if len(chances) >= 500 else 5
    bins = np.minimum((chances * n_bins).astype(int), n_bins - 1)
    sizes = np.bincount(bins)
    promised, observed = (
        np.bincount(bins, part)[sizes > 0] / sizes[sizes > 0] for part in (chances, outcomes)
    )
    sizes = sizes[sizes > 0]
    # Wilson's interval.
    middle = (sizes * observed + _Z**2 / 2) / (sizes + _Z**2)
    reach = _Z * np.sqrt(sizes * observed * (1 - observed) + _Z**2 / 4) / (sizes + _Z**2)

    chart = Chart(share_axis(title), share_axis("how often it was so"))
    chart.diagonal()
    for across, low, high in zip(promised, middle - reach, middle + reach, strict=True):
        chart.line([across, across], [low, high], MAIN, kind="whisker")
    tips = [
        f"{counted(int(size), 'row')}: predicted {percent(chance)}, observed {percent(share)}"
        for size, chance, share in zip(sizes, promised, observed, strict=True)
    ]
    chart.points(promised, observed, MAIN, radius=3 + 5 * np.sqrt(sizes / sizes.max()), tips=tips)
    return chart
