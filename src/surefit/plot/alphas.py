"""The fits along a regularization path."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from surefit.certificates import Scope
from surefit.networks import Network, ParallelNetwork
from surefit.plot.canvas import (
    BLUE,
    INK,
    VERMILLION,
    given_or_new,
    matplotlib,
    split_off_lower_panel,
)
from surefit.plot.models import bound_name, certified_estimator
from surefit.runtime.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = {Scope.GLOBAL: "o", Scope.GATES: "D", Scope.PATTERNS: "s", Scope.NEURONS: "^"}


def path(models: Iterable[Any], *, ax: Axes | None = None) -> Axes:
    """Draw the objective and its lower bound against alpha, with the neurons in use below.

    For parallel models the lower panel counts subnetworks.

    Parameters
    ----------
    models : fitted surefit estimators
        The result of `regularization_path`, or other fits of one table in any order.
    ax : matplotlib Axes, optional
        Its lower part is split off for the neurons. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        The upper panel.
    """
    remedy = "Pass the list that surefit.regularization_path returns."
    if isinstance(models, BaseEstimator) or not isinstance(models, Iterable):
        raise InputError(f"models is one {type(models).__name__}, not a list of fits. {remedy}")
    fits = sorted(map(certified_estimator, models), key=lambda fit: fit.alpha)
    if not fits:
        raise InputError(f"models is empty. {remedy}")
    alphas = np.array([fit.alpha for fit in fits], dtype=float)
    certificates = [fit.certificate_ for fit in fits]

    ax = given_or_new(ax)
    objectives = [certificate.objective for certificate in certificates]
    ax.plot(alphas, objectives, color=BLUE, marker="o", markersize=3.5, label="objective")
    lower_bounds = np.array([certificate.lower_bound for certificate in certificates])
    # With certify="auto" the scope can change along the path.
    for name, scope in {bound_name(each): each.scope for each in certificates}.items():
        chosen = np.array([bound_name(each) == name for each in certificates])
        ax.plot(
            alphas[chosen],
            lower_bounds[chosen],
            linestyle="none",
            marker=_MARKERS[scope],
            markersize=8,
            fillstyle="none",
            color=VERMILLION,
            label=name,
        )
    ax.set(ylabel="training objective", title="Regularization path")
    ax.legend(loc="best", fontsize="small")
    _draw_widths(split_off_lower_panel(ax), alphas, *_in_use([fit.network_ for fit in fits]))
    return ax


def _in_use(networks: list[Network]) -> tuple[list[int], str]:
    """Neurons are all that a mixed list has in common."""
    parallel = [network for network in networks if isinstance(network, ParallelNetwork)]
    if len(parallel) == len(networks):
        return [network.n_subnetworks for network in parallel], "subnetworks"
    return [network.n_neurons for network in networks], "neurons"


def _draw_widths(ax: Axes, alphas: NDArray, widths: list[int], units: str) -> None:
    ticker = matplotlib("ticker")
    ax.plot(alphas, widths, color=INK, marker="o", markersize=3.5, label=units)
    ax.set(xscale="log", xlabel="alpha", ylabel=f"{units} in use")
    most = max(*widths, 1)
    ax.set_ylim(-0.08 * most, 1.12 * most)
    ax.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
    if alphas[-1] < 100 * alphas[0]:
        # On so short a range matplotlib would label minor ticks, and they collide.
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
