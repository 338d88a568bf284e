"""Which loss a foreign network is measured by."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from surefit.io.foreign import ForeignNetwork
from surefit.runtime.errors import InputError
from surefit.runtime.validation import check_choice

REGRESSION_LOSSES = ("squared_error", "huber")
CLASSIFICATION_LOSSES = ("log_loss", "squared_hinge")


def stated_loss(foreign: ForeignNetwork, loss: str | None) -> str | None:
    """The loss that was asked for, if it suits the network, or else the network's own."""
    if foreign.link == "sigmoid" and foreign.n_outputs > 1:
        raise InputError(
            f"The network is multilabel, with a sigmoid on each of {foreign.n_outputs} outputs, "
            "and surefit has no loss for that. Audit a network with one label for each row."
        )
    if foreign.link not in (None, "sigmoid") and foreign.n_outputs == 1:
        raise InputError(
            f"The network takes the {foreign.link} of a single output, which is constant. "
            "Use a sigmoid, or two outputs."
        )
    if loss is None:
        return foreign.loss
    check_choice("loss", loss, REGRESSION_LOSSES + CLASSIFICATION_LOSSES)
    if foreign.loss and (foreign.loss in REGRESSION_LOSSES) != (loss in REGRESSION_LOSSES):
        kind = "is a regressor" if foreign.loss in REGRESSION_LOSSES else "is a classifier"
        kind = f"ends in a {foreign.link}" if foreign.link else kind
        raise InputError(
            f'The network {kind}, so loss="{loss}" cannot measure it. Use loss="{foreign.loss}".'
        )
    return loss


def guessed_loss(n_outputs: int, y: ArrayLike) -> str:
    """For raw outputs, which may be values or logits."""
    targets = np.asarray(y)
    if targets.ndim > 1 and targets.shape[1] > 1:
        return "squared_error"
    if n_outputs > 1 or infer_dtype(targets.ravel()) in ("string", "boolean"):
        return "log_loss"
    if set(targets.ravel().tolist()) not in ({0, 1}, {-1, 1}):
        return "squared_error"
    warnings.warn(
        'The target has two values, so the output was taken as a logit, with loss="log_loss". '
        'Give that, or loss="squared_error", to say how the network was trained.',
        stacklevel=4,
    )
    return "log_loss"
