"""The numbers that each member was fitted on, rebuilt from the raw training table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import InputError
from surefit.tabular.base import TabularEstimator, training_columns
from surefit.tabular.frames import listed
from surefit.tabular.targets import Member
from surefit.tabular.training_table import labelled_rows


def replay(
    model: TabularEstimator, X: Any, y: Any, sample_weight: Any = None
) -> Iterator[tuple[Member, NDArray, NDArray, NDArray]]:
    """Yield each member with its X, y and weights, row for row as in its certificate.

    Raises InputError if this cannot be the training data.
    """
    rows = labelled_rows(training_columns(model, X), y, sample_weight)
    in_training = np.any([each.fitted_on for each in model.preparations_], axis=0)
    if rows.n_given != len(in_training):
        raise InputError(
            f"The model was trained on {len(in_training)} rows, and X has {rows.n_given}. "
            "Pass the training table."
        )
    if not np.array_equal(rows.used, np.flatnonzero(in_training)):
        raise InputError(
            "Other rows had a weight of zero in training. Pass the training sample_weight."
        )
    for member, preparation in zip(model.estimators_, model.preparations_, strict=True):
        encoder, target = preparation.encoder, preparation.target
        cells = encoder.read(rows.frame)
        own = np.flatnonzero(preparation.fitted_on[rows.used])
        # Encoding would clip these cells back into range, and so hide the change.
        if changed := encoder.outside_range(cells, margin=0):
            raise InputError(
                f"The columns {listed(changed)} reach outside their range in training. "
                "Pass the training table."
            )
        encoded = target.encode(rows.y[own])
        yield member, encoder.encode(cells, own), encoded, target.weigh(encoded, rows.weight[own])
