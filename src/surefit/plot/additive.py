"""The picture of an additive model: a panel for each curve, and a heat map for each pair."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.core.runtime.arguments import on_host
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.wording import counted, quoted
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import proved_whole
from surefit.estimators.tabular.encoding.targets import finite_numbers
from surefit.estimators.tabular.encoding.training_data import labelled_rows
from surefit.estimators.tabular.prediction.additive import AdditivePredictor
from surefit.plot.canvas import (
    BLUE,
    GREY,
    INK,
    LITERAL,
    VERMILLION,
    clip_label,
    legend_entry,
    matplotlib,
    series_colour,
)
from surefit.plot.scales import Axis, figure, visible
from surefit.plot.scene import require_fitted
from surefit.plot.segments import Outcomes, Totals
from surefit.plot.term_views import CurveView, LevelView, PairView, TermViews, View, ratio_range

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_CURVES, _MOST_PAIRS, _MOST_PANELS = 9, 3, 60
_PANELS_ACROSS, _PANEL_SIZE = 3, (4.2, 3.3)
_STRIP = 0.16  # Of a panel's height, for the density.
_COLOURS = 7
_MOST_TICKS = 20
_CHARACTERS_PER_INCH = 15


def terms(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    columns: Sequence[Any] | None = None,
    classes: Sequence[Any] | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Draw an additive model's curves, with their bands and the rows' density, and its pairs.

    The bands are those of `bands_`, which hold pointwise. Under a log link the effects are
    drawn as relativities, which multiply the prediction.

    Parameters
    ----------
    model : fitted additive estimator, or a tabular one that is no blend
    X : frame, array or list of rows, optional
        Cells of a heat map that none of these rows is near are crossed out.
    y, sample_weight : array-like, optional
        Under a log link, each curve then gets the observed totals over the expected ones.
    columns : list, optional
        The terms to draw, each a column or a tuple of them. By default the 9 curves, the 3 pairs
        and the triple with the largest mean effects. A triple is drawn at a few values of a column.
    classes : list, optional
        Of more than two, those to draw. By default the 4 that each curve moves most. A heat map
        shows the first, or by default the one that it moves most.
    fig : matplotlib Figure, optional
        An empty one to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from matplotlib.figure import Figure
    >>> import surefit
    >>> X = pd.DataFrame({"area": range(30, 90), "town": ["Ayr", "Ely", "Rye"] * 20})
    >>> y = 3 * X["area"] + 30 * (X["town"] == "Ely")
    >>> model = surefit.AdditiveRegressor(loss="squared_error", interactions=0).fit(X, y)
    >>> [ax.get_title("left") for ax in surefit.plot.terms(model, fig=Figure()).axes]
    ['area', 'town']
    """
    if not isinstance(model := proved_whole(model), AdditiveEstimator):
        raise InputError(
            f"{type(model).__name__} has no terms to draw. Pass a fitted AdditiveRegressor or "
            'AdditiveClassifier, or a tabular model that was fitted with certify="additive".'
        )
    require_fitted(model, "predictor_")
    predictor = model.predictor_
    views = TermViews(
        predictor, *_rows(predictor, X, y, sample_weight), _series(predictor, classes)
    )
    chosen = views.curves[:_MOST_CURVES] + views.pairs[:_MOST_PAIRS] + views.triples[:1]
    if columns is not None:
        given = [columns] if isinstance(columns, str | int | tuple) else columns
        chosen = [predictor.term_named(each) for each in given]
        if not 0 < len(chosen) <= _MOST_PANELS:
            raise InputError(f"columns names {len(chosen)} terms. Name from 1 to {_MOST_PANELS}.")
    panels = views.panels(chosen)
    across = min(max(len(panels), 1), _PANELS_ACROSS)
    down = max(math.ceil(len(panels) / across), 1)
    fig = _given_or_new(fig, across, down + 0.3 * down * bool(views.outcomes))
    grid = fig.add_gridspec(down, across)
    names = [] if predictor.classes is None else list(map(str, predictor.classes))
    for at, view in enumerate(panels):
        _Panel(view, views.neutral, names).draw(fig, grid[at])
    width = int(_CHARACTERS_PER_INCH * fig.bbox.width / fig.dpi)
    caption = _caption(views, panels, names, len(set(views.sizes) - set(chosen)))
    fig.supxlabel(textwrap.fill(caption, width), size="small", x=0.01, ha="left", **LITERAL)
    return fig


def _rows(
    predictor: AdditivePredictor, X: Any, y: Any, weight: Any
) -> tuple[NDArray | None, Outcomes | None]:
    if X is None:
        if y is not None or weight is not None:
            raise InputError("y and sample_weight need their rows. Pass X too.")
        return None, None
    if y is None or predictor.response.loss.link != "log":
        return predictor.encode(predictor.schema.read(X)), None
    rows = labelled_rows(predictor.schema.match(X), on_host(y), on_host(weight))
    table = predictor.schema.read(rows.frame)
    outcomes = Outcomes(finite_numbers(rows.y), predictor.outputs(table)[:, 0], rows.weight)
    return predictor.encode(table), outcomes


def _series(predictor: AdditivePredictor, classes: Sequence[Any] | None) -> list[int]:
    if classes is None:
        return []
    if predictor.classes is None or len(labels := predictor.classes.tolist()) == 2:
        raise InputError("classes is for a model of more than two classes. Leave it out.")
    given = [classes] if np.isscalar(classes) else list(classes)
    if not 0 < len(given) <= _COLOURS or any(label not in labels for label in given):
        raise InputError(f"classes={classes!r:.80}. Name up to {_COLOURS} of {quoted(labels)}.")
    return [labels.index(label) for label in given]


def _given_or_new(fig: Figure | None, across: float, down: float) -> Figure:
    if fig is None:
        size = _PANEL_SIZE[0] * across, _PANEL_SIZE[1] * down + 0.8
        return matplotlib("pyplot").figure(figsize=size, layout="constrained")
    if not isinstance(fig, matplotlib("figure").FigureBase):
        raise InputError(f"fig has type {type(fig).__name__}. Pass a matplotlib Figure, or None.")
    return fig


def _caption(views: TermViews, panels: list[Any], classes: list[str], n_left_out: int) -> str:
    if not panels:
        return "The model has no terms: it predicts a constant."
    what = "a class's score" if len(classes) > 2 else "the prediction"
    what = f"the log-odds of {_literal(classes[1])}" if len(classes) == 2 else what
    said = [
        "Relativities multiply the prediction." if views.is_relative else f"Effects add to {what}."
    ]
    if any(not isinstance(view, PairView) for view in panels):
        said.append(
            "Shading and whiskers are pointwise 95% bands. Grey bars show where the "
            "training rows lie."
        )
    if any(isinstance(view, PairView) and view.is_empty.any() for view in panels):
        said.append("A cross marks a cell without rows.")
    if views.outcomes:
        total = views.outcomes.total
        said.append(
            "O / E is a group's observed total over its expected one, with a 95% interval. In all, "
            f"{figure(total.observed[0])} observed and {figure(total.expected[0])} expected."
        )
    if n_left_out:
        said.append(f"Not drawn: {counted(n_left_out, 'other term')}.")
    return " ".join(said)


def _literal(text: str, length: int = 28) -> str:
    return visible(clip_label(text, length))


class _Panel:
    def __init__(self, view: View, neutral: float, classes: list[str]) -> None:
        self.view, self.neutral = view, neutral
        self.classes = classes if len(classes) > 2 else []
        # A class keeps its colour from panel to panel, while there are enough.
        places = view.series if len(classes) <= _COLOURS else range(len(view.series))
        self.colours = [series_colour(place) for place in places] if self.classes else [BLUE]
        self.unit = "relativity" if neutral else "log-odds" if len(classes) == 2 else "effect"

    def draw(self, fig: Figure, cell: Any) -> None:
        view, detail = self.view, self.view.detail
        if isinstance(view, PairView):
            self._pair(ax := fig.add_subplot(cell), view)
            whose = f" for {_literal(self.classes[view.series[0]])}" if self.classes else ""
            detail = (_literal(detail, 40) + whose).strip()
        elif isinstance(view, CurveView):
            ax = self._curve(fig, cell, view)
        else:
            assert isinstance(view, LevelView)
            ax = self._levels(fig, cell, view)
        title = _literal(view.title, 40)
        ax.set_title(title + f"\n{detail}" * bool(detail), loc="left", size="medium", **LITERAL)
        if self.classes and not isinstance(view, PairView):
            handles = [legend_entry(color=colour) for colour in self.colours]
            style: dict[str, Any] = {"fontsize": "x-small", "handlelength": 1, "frameon": False}
            # Set afterwards, since matplotlib may drop a label that starts with "_".
            legend = ax.legend(
                handles,
                ["?"] * len(handles),
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                borderaxespad=3 + 2 * isinstance(view, LevelView),
                ncols=2,
                **style,
            )
            for text, output in zip(legend.get_texts(), view.series, strict=True):
                text.set(text=_literal(self.classes[output], 20), **LITERAL)

    def _curve(self, fig: Figure, cell: Any, view: CurveView) -> Axes:
        cells = cell.subgridspec(2, 1, height_ratios=(5, 2), hspace=0) if view.totals else [cell]
        ax = fig.add_subplot(cells[0])
        _scale(ax, "x", view.x)
        _scale(ax, "y", view.y)
        ax.set_ylabel(self.unit, size="small")
        ax.set_ylim(bottom=float(view.y.value_at(-100 * _STRIP / (1 - _STRIP))))
        left, right, heights = view.bars.T
        strip: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "alpha": 0.35,
            "color": GREY,
        }
        ax.bar(left, _STRIP * heights, right - left, align="edge", **strip)
        ax.axhline(self.neutral, color=GREY, linewidth=0.8, linestyle="dashed")
        shade = 0.1 if len(self.colours) > 2 else 0.2
        for at, colour in enumerate(self.colours):
            values, low, high = (own[:, at] for own in view.effects)
            ax.fill_between(view.points, low, high, color=colour, alpha=shade, linewidth=0)
            ax.plot(view.points, values, color=colour)
            if view.missing:
                place, (values, low, high) = view.missing
                ax.plot([place] * 2, [low[0, at], high[0, at]], color=colour, alpha=0.5)
                ax.plot(place, values[0, at], "o", color=colour, markersize=4)
        if view.totals and view.groups:
            lower = fig.add_subplot(cells[1])
            _scale(lower, "x", view.x)
            _draw_ratios(lower, "y", view.groups.middles, view.totals)
            ax.tick_params(labelbottom=False)
        return ax

    def _levels(self, fig: Figure, cell: Any, view: LevelView) -> Axes:
        cells = cell.subgridspec(1, 2, width_ratios=(5, 2), wspace=0) if view.totals else [cell]
        ax, rows = fig.add_subplot(cells[0]), np.arange(len(view.names))
        _scale(ax, "x", view.y)
        ax.set_xlim(left=float(view.y.value_at(-100 * _STRIP / (1 - _STRIP))))
        ax.set_xlabel(self.unit, size="small")
        ax.set_yticks(rows, [_literal(name, 16) for name in view.names], **LITERAL)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        strip: dict[str, Any] = {
            "transform": ax.get_yaxis_transform(),
            "alpha": 0.25,
            "color": GREY,
        }
        ax.barh(rows, _STRIP * view.bars, min(0.7, len(rows) / 12), **strip)
        ax.axvline(self.neutral, color=GREY, linewidth=0.8, linestyle="dashed")
        for at, colour in enumerate(self.colours):
            values, low, high = (own[:, at] for own in view.effects)
            places = rows + 0.6 * ((at + 0.5) / len(self.colours) - 0.5)
            ax.hlines(places, low, high, color=colour, alpha=0.5)
            ax.plot(values, places, "o", color=colour, markersize=3 if self.classes else 4.5)
            if view.rest is not None:
                marks = view.rest[:, at]
                ax.plot(marks, np.full(len(marks), places[-1]), "|", color=colour, alpha=0.5)
        if view.totals:
            beside = fig.add_subplot(cells[1], ylim=ax.get_ylim(), yticks=[])
            _draw_ratios(beside, "x", rows, view.totals)
        return ax

    def _pair(self, ax: Axes, view: PairView) -> None:
        colours = matplotlib("colors").LinearSegmentedColormap.from_list(
            "", [BLUE, "white", VERMILLION]
        )
        mesh = ax.pcolormesh(view.shades, cmap=colours, vmin=-1, vmax=1)
        down, across = np.nonzero(view.is_empty)
        ax.plot(across + 0.5, down + 0.5, "x", color=GREY, markersize=3, markeredgewidth=0.6)
        for side, title, names in zip((ax.yaxis, ax.xaxis), view.titles, view.names, strict=True):
            labels = [_literal(name, 13) for name in names]
            is_crowded = side is ax.xaxis and len(labels) * max(map(len, labels)) > 24
            places = (np.arange(len(labels)) + 0.5)[:: (step := 1 + (len(labels) > _MOST_TICKS))]
            side.set_ticks(places, labels[::step], rotation=90 * is_crowded, **LITERAL)
            side.set_label_text(_literal(title), size="small", **LITERAL)
        ax.tick_params(length=0, labelsize="x-small")
        bar = ax.figure.colorbar(mesh, ax=ax, aspect=25)
        ends = view.ends[0], self.neutral, view.ends[1]
        bar.set_ticks([-1, 0, 1], labels=[figure(end, 3) for end in ends], size="x-small")
        bar.set_label(self.unit, size="small")


def _scale(ax: Axes, side: str, axis: Axis) -> None:
    if axis.bend:
        getattr(ax, f"set_{side}scale")("function", functions=(axis.forward, axis.inverse))
    elif axis.is_log:
        ax.set(**{f"{side}scale": "log"})
    labels = [visible(text) for text in axis.labels.values()]
    getattr(ax, f"set_{side}ticks")(list(axis.labels), labels, **LITERAL)
    ax.set(**{f"{side}lim": (axis.low, axis.high)})
    ax.minorticks_off()
    ax.tick_params(labelsize="small")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_ratios(ax: Axes, side: str, places: NDArray, totals: Totals) -> None:
    """Along the axis `side`. A ratio beyond it is a hollow dot at its end."""
    axis, ratios, order = ratio_range(totals), totals.ratios, 1 if side == "y" else -1
    _scale(ax, side, axis)
    getattr(ax, f"set_{side}label")("O / E", size="small")
    (ax.axhline if side == "y" else ax.axvline)(1, color=GREY, linewidth=0.8, linestyle="dashed")
    whiskers = ax.vlines if side == "y" else ax.hlines
    whiskers(places, ratios - totals.margins, ratios + totals.margins, color=INK, alpha=0.4)
    shown = ratios.clip(axis.low, axis.high)
    for own, face in (shown == ratios, INK), (shown != ratios, "white"):
        style: dict[str, Any] = {"color": INK, "markerfacecolor": face, "markersize": 3.5}
        ax.plot(*(places[own], shown[own])[::order], "o", clip_on=False, in_layout=False, **style)
