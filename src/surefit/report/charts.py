"""Charts as marks in percentages of their frame, so that text keeps its size at any width.

A mark's `tone` is a class in the style sheet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.report.axes import Axis

MAIN, SECOND, MUTED = "c0", "c1", "muted"
N_TONES = 8


def series_tone(index: int) -> str:
    return f"c{index % N_TONES}"


def binned(axis: Axis, values: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """Edges and counts. Values beyond the axis count in the outer bins."""
    edges = np.linspace(axis.low, axis.high, most + 1)
    if 3 < axis.high - axis.low < 10 * most and not (values % 1).any():
        # Bins that held different counts of whole numbers would draw a comb.
        width = np.ceil((axis.high - axis.low) / most)
        edges = np.arange(np.ceil(axis.low) - 0.5, axis.high + width, width)
    bins = np.searchsorted(edges[1:-1], values)
    return edges, np.bincount(bins, minlength=len(edges) - 1)


@dataclass(frozen=True)
class Path:
    """`kind` is line, dashed or area."""

    kind: str
    tone: str
    steps: str


@dataclass(frozen=True)
class Dots:
    """Each point is x, y, a radius in pixels and a tooltip. `kind` is dots, rings or cloud."""

    kind: str
    tone: str
    points: list[tuple[float, float, float, str]]


@dataclass
class Chart:
    """`legend` has a tone for each name."""

    x: Axis
    y: Axis
    paths: list[Path] = field(default_factory=list)
    dots: list[Dots] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)

    def line(self, x: ArrayLike, y: ArrayLike, tone: str, *, kind: str = "line") -> None:
        self.paths.append(Path(kind, tone, self._steps(x, y)))

    def diagonal(self) -> None:
        ends = [self.x.low, self.x.high]
        self.line(ends, ends, MUTED, kind="dashed")

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, tone: str) -> None:
        outline = self._steps(np.append(x, np.flip(x)), np.append(low, np.flip(high)))
        self.paths.append(Path("area", tone, outline))

    def bars(self, edges: NDArray, heights: NDArray, tone: str, *, kind: str = "bars") -> None:
        """From the bottom of the frame."""
        floor, gap = self.y.low, 0.05 * np.diff(edges)
        spans = zip(edges[:-1] + gap, edges[1:] - gap, heights, strict=True)
        boxes = (self._steps([a, a, b, b], [floor, top, top, floor]) for a, b, top in spans)
        self.paths.append(Path(kind, tone, "".join(boxes)))

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        tone: str,
        *,
        kind: str = "dots",
        radius: ArrayLike = 3.0,
        tips: Sequence[str] = (),
    ) -> None:
        across, down = self._placed(x, y)
        radii = np.broadcast_to(radius, len(across)).round(1).tolist()
        parts = zip(across, down, radii, tips or [""] * len(across), strict=True)
        self.dots.append(Dots(kind, tone, [p for p in parts if not np.isnan(p[0] + p[1])]))

    def _placed(self, x: ArrayLike, y: ArrayLike) -> tuple[list[float], list[float]]:
        return self.x.place(x).round(2).tolist(), (100 - self.y.place(y)).round(2).tolist()

    def _steps(self, x: ArrayLike, y: ArrayLike) -> str:
        points = zip(*self._placed(x, y), strict=True)
        steps = " ".join(f"{a:g},{b:g}" for a, b in points if not np.isnan(a + b))
        return f"M{steps}" if steps else ""
