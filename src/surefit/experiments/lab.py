"""Where an experiment's runs are done: cached, in parallel unless timed, and with progress."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from pandas import DataFrame
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from surefit.experiments.cache import Entry, Row, fingerprint
from surefit.experiments.workers import Workers
from surefit.runtime.progress import Report

Trial = Callable[..., Row | list[Row]]


def grid(**choices: Iterable[Any]) -> list[Row]:
    """The settings of every combination."""
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


@dataclass(frozen=True)
class Lab:
    """`data` is the user's path, for an experiment that needs one."""

    quick: bool
    data: Path | None
    cache: Path
    workers: Workers
    report: Report

    def run(self, trial: Trial, settings: Iterable[Row], *, timed: bool = False) -> DataFrame:
        """A table of the rows of `trial(**each)`, in order, each beside its settings.

        `trial` is a module's own function, and its settings, seed included, decide its result. They
        and the rows hold what JSON can, or arrays. Timed runs go one at a time, with all threads.
        """
        settings = list(settings)
        name = f"{trial.__module__}.{trial.__qualname__}"
        shared = {"trial": name, "data": self.data and fingerprint(self.data)}
        entries = [Entry(self.cache, shared | {"settings": each}) for each in settings]
        found = [entry.read() for entry in entries]
        missing = [index for index, rows in enumerate(found) if rows is None]
        jobs = [partial(_perform, trial, settings[i], entries[i], timed) for i in missing]
        self._show(len(found) - len(missing), len(found))
        for done, (place, rows) in enumerate(self.workers.results(jobs, alone=timed), 1):
            found[missing[place]] = rows
            self._show(len(found) - len(missing) + done, len(found))
        return DataFrame([row for rows in found for row in rows or ()])

    def _show(self, done: int, total: int) -> None:
        self.report(done / max(total, 1), f"{done} of {total} runs")


def _perform(trial: Trial, settings: Row, entry: Entry, timed: bool) -> list[Row]:
    # One thread, so that the rounding is the same however many workers there are.
    with threadpool_limits(None if timed else 1), warnings.catch_warnings():
        # A fit's status belongs in its row.
        warnings.simplefilter("ignore", ConvergenceWarning)
        result = trial(**settings)
    return entry.write(
        [settings | row for row in (result if isinstance(result, list) else [result])]
    )
