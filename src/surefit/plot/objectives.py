"""Pictures of objectives and their lower bounds: over time, and along a regularization path."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier

from surefit.certificates.record import Certificate, strength
from surefit.certificates.scopes import Scope
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.wording import rounded_up
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import TabularEstimator, proved_whole
from surefit.networks.interface import Network
from surefit.plot.canvas import (
    BLUE,
    GREY,
    INK,
    VERMILLION,
    given_or_new,
    matplotlib,
    series_style,
    split_off_lower_panel,
)
from surefit.plot.scene import fitted_estimator, require_fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_GAP = 1e-12  # A certificate reports anything less as 0, which a log scale cannot show.
_STEPS: dict[str, Any] = {"drawstyle": "steps-post", "marker": "o", "markersize": 3}
# Hollow, so that the objective stays visible where the bound meets it.
_RINGS: dict[str, Any] = _STEPS | {"markersize": 7, "fillstyle": "none", "linestyle": "dashed"}
_BOUND_DOTS: dict[str, Any] = {"markersize": 8, "fillstyle": "none", "color": VERMILLION}
_MARKERS = {Scope.GLOBAL: "o", Scope.GATES: "D", Scope.PATTERNS: "s", Scope.NEURONS: "^"}
_BOUND_NAMES = {
    Scope.GLOBAL: "global bound: any two-layer network",
    Scope.ADDITIVE: "bound for any terms on these knots",
    Scope.TRIPLES: "bound for any terms on these knots, triples included",
    Scope.GATES: "bound for these gates only",
    Scope.PATTERNS: "local bound: these patterns only",
    Scope.NEURONS: "weak bound: these neurons only",
}
_PARALLEL_BOUND_NAMES = _BOUND_NAMES | {
    Scope.GLOBAL: "global bound: any subnetworks of widths {widths}",
    Scope.NEURONS: "weak bound: these subnetworks only",
}
_FAMILIES = {
    (True, True): "",
    (True, False): ", no intercept",
    (False, True): ", no hidden biases",
    (False, False): ", no biases",
}


def bounds(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fit's objective and lower bound against time, with their gap on a log scale below.

    Parameters
    ----------
    model : fitted surefit estimator
        For a tabular model, the picture is of its weakest member's last, convex stage.
    ax : matplotlib Axes, optional
        Its lower part is split off for the gap. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        The upper panel.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import surefit
    >>> X, y = surefit.datasets.make_spirals(40, turns=0.5, random_state=0)
    >>> model = surefit.GatedReLUClassifier(gates=4, random_state=0)
    >>> ax = surefit.plot.bounds(model.fit(X, y), ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['objective', 'bound for these gates only']
    """
    if isinstance(estimator := proved_whole(model), AdditiveEstimator):
        require_fitted(estimator, "certificate_")
    else:
        estimator = _certified_estimator(model)
    certificate = estimator.certificate_
    seconds, objective, bound = np.array(estimator.history_, dtype=float).T
    bound = np.where(bound > 0, bound, np.nan)
    gap = 1 - bound / objective
    gap[-1] = certificate.gap

    ax = given_or_new(ax)
    ax.plot(seconds, objective, color=BLUE, label="objective", **_STEPS)
    ax.plot(seconds, bound, color=VERMILLION, label=_bound_name(certificate), **_RINGS)
    ax.fill_between(seconds, bound, objective, step="post", color=GREY, alpha=0.15, linewidth=0)
    ax.set_ylabel("training objective")
    status = certificate.status.replace("_", " ")
    n_members = len(getattr(model, "estimators_", ()))
    scope = f"Weakest of {n_members} members, scope" if n_members > 1 else "Scope"
    last = rounded_up(certificate.gap, 2)
    ax.set_title(f"{scope} {certificate.scope}: gap {last:.2g}, {status}", pad=22)
    # Above the axes, since a bound that rises in one jump crosses every place inside them.
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
    ax.legend(ncols=2, fontsize="small", frameon=False, **above)
    _draw_gap(split_off_lower_panel(ax), seconds, np.maximum(gap, _LEAST_GAP), estimator.tol)
    return ax


def _draw_gap(ax: Axes, seconds: NDArray, gap: NDArray, tol: float) -> None:
    ax.plot(seconds, gap, color=INK, label="gap", **_STEPS)
    ax.axhline(tol, color=GREY, linestyle=":")
    ax.text(1.01, tol, "tol", transform=ax.get_yaxis_transform(), va="center", size="small")
    ax.set(yscale="log", xlabel="seconds", ylabel="relative gap")
    ax.set_ylim(min(np.nanmin(gap), tol) / 5, max(np.nanmax(gap), 10 * tol) * 5)


def path(models: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the objective and its lower bound against alpha, with the neurons in use below.

    For parallel models the lower panel counts subnetworks. For one tabular model, the picture is
    of the held-out errors along its own `alpha_path_`, with a line for each style.

    Parameters
    ----------
    models : fitted surefit estimators, or one tabular model
        The result of `regularization_path`, or other fits of one table in any order.
    ax : matplotlib Axes, optional
        Its lower part is split off for the neurons. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        The upper panel.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import surefit
    >>> X, y = surefit.datasets.make_spirals(40, turns=0.5, random_state=0)
    >>> model = surefit.GatedReLUClassifier(gates=4, random_state=0)
    >>> fits = surefit.regularization_path(model, X, y, alphas=[0.1, 0.01])
    >>> surefit.plot.path(fits, ax=Figure().subplots()).get_title()
    'Regularization path'
    """
    if isinstance(models, TabularEstimator):
        return _tabular_path(models, ax)
    remedy = "Pass the list that surefit.regularization_path returns."
    if isinstance(models, BaseEstimator) or not isinstance(models, Iterable):
        raise InputError(f"models is one {type(models).__name__}, not a list of fits. {remedy}")
    models = list(models)
    if any(getattr(model, "additive_", None) for model in models):
        raise InputError(f"Additive networks do not form such a path. {remedy}")
    if any(len(getattr(model, "estimators_", ())) > 1 for model in models):
        raise InputError(
            "A blend's members have different objectives, so blends do not form a path. "
            "Pass one tabular model, not in a list, to see the alphas that it tried."
        )
    fits = sorted(map(_certified_estimator, models), key=lambda fit: fit.alpha_)
    if not fits:
        raise InputError(f"models is empty. {remedy}")
    alphas = np.array([fit.alpha_ for fit in fits], dtype=float)
    certificates = [fit.certificate_ for fit in fits]

    ax = given_or_new(ax)
    objectives = [certificate.objective for certificate in certificates]
    ax.plot(alphas, objectives, color=BLUE, marker="o", markersize=3.5, label="objective")
    lower_bounds = np.array([certificate.lower_bound for certificate in certificates])
    # With certify="auto" the scope can change along the path.
    for name, scope in {_bound_name(each): each.scope for each in certificates}.items():
        chosen = np.array([_bound_name(each) == name for each in certificates])
        ax.plot(alphas[chosen], lower_bounds[chosen], _MARKERS[scope], label=name, **_BOUND_DOTS)
    ax.set(ylabel="training objective", title="Regularization path")
    ax.legend(loc="best", fontsize="small")
    lower, (widths, units) = split_off_lower_panel(ax), _in_use([fit.network_ for fit in fits])
    lower.plot(alphas, widths, color=INK, marker="o", markersize=3.5, label=units)
    _label_widths(lower, alphas.tolist(), widths, units)
    return ax


def _tabular_path(model: TabularEstimator, ax: Axes | None) -> Axes:
    _certified_estimator(model)
    if not (steps := model.alpha_path_):
        raise InputError(
            "This model has no alpha path: it tried no ReLU network, its table was too small to "
            "hold rows out, or its file predates them. Fit it again, on more rows if need be."
        )
    ax = given_or_new(ax)
    lower = split_off_lower_panel(ax)
    for place, style in enumerate(dict.fromkeys(step.style for step in steps)):
        own = [(s.alpha, s.error, s.n_neurons) for s in steps if s.style == style]
        alphas, errors, widths = np.array(own).T
        ax.plot(alphas, errors, label=style, markersize=3.5, **series_style(place))
        lower.plot(alphas, widths, markersize=3.5, **series_style(place))
    error = "squared error of probabilities" if is_classifier(model) else "scaled MSE"
    ax.set(ylabel=f"held-out {error}", title="Alphas tried, by style")
    ax.legend(loc="best", fontsize="small", ncols=2)
    _label_widths(lower, [s.alpha for s in steps], [s.n_neurons for s in steps], "neurons")
    return ax


def _in_use(networks: list[Network]) -> tuple[list[int], str]:
    """Neurons are all that a mixed list has in common."""
    if len({network.atom_name for network in networks}) == 1:
        return [network.n_atoms for network in networks], f"{networks[0].atom_name}s"
    return [network.n_neurons for network in networks], "neurons"


def _label_widths(ax: Axes, alphas: list[float], widths: list[int], units: str) -> None:
    ticker = matplotlib("ticker")
    ax.set(xscale="log", xlabel="alpha", ylabel=f"{units} in use")
    most = max(*widths, 1)
    ax.set_ylim(-0.08 * most, 1.12 * most)
    ax.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
    if max(alphas) < 100 * min(alphas):
        # On so short a range matplotlib would label minor ticks, and they collide.
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _bound_name(certificate: Certificate) -> str:
    names = _BOUND_NAMES if certificate.widths is None else _PARALLEL_BOUND_NAMES
    name = names[certificate.scope].format(widths=certificate.widths)
    return name + _FAMILIES[certificate.bias, certificate.fit_intercept]


def _certified_estimator(model: Any) -> ConvexEstimator:
    """The model itself, or the member of a tabular one whose certificate is the weakest."""
    if isinstance(model, TabularEstimator):
        require_fitted(model, "estimators_")
        return min(model.estimators_, key=lambda member: strength(member.certificate_))
    return fitted_estimator(model)
