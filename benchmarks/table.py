"""The results as Markdown."""

from statistics import geometric_mean, median

from benchmarks.results import Result
from benchmarks.runs import Timing, fastest


def markdown(results: dict[str, Result]) -> str:
    """One suite's table, by case title, and its summary."""
    rows = [{"Case": title} | _cells(result) for title, result in results.items()]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{summary(results)}\n"


def summary(results: dict[str, Result]) -> str:
    timed = {title: result for title, result in results.items() if result.ours.reached}
    sentences = []
    if timed:
        mean = geometric_mean(result.ratio for result in timed.values())
        bounded = any(result.ratio_is_lower_bound for result in timed.values())
        worst = min(timed, key=lambda title: timed[title].ratio)
        sentences += [
            f"Geometric mean of the ratios: {_figure(mean, bounded)}.",
            f"Worst: {_ratio(timed[worst])} ({worst}).",
            f"Slower on {sum(result.ratio < 1 for result in timed.values())} of {len(timed)}.",
        ]
    if missed := [title for title in results if title not in timed]:
        sentences.append(f"**Missed the target, and left out of the mean: {'; '.join(missed)}.**")
    return " ".join(sentences)


def _cells(result: Result) -> dict[str, str]:
    cells = {"surefit": _timing(result.ours)}
    cells |= {name: _timing(timing) for name, timing in result.peers.items()}
    name, winner = fastest(result.peers)
    cells |= {"Fastest peer": name if winner.reached else "none", "Ratio": _ratio(result)}
    if result.suite != "grown":
        return cells | {"Expanded matrix": _megabytes(result.sizes["expanded_bytes"])}
    seeds = result.runs["surefit"]
    return cells | {
        "Best baseline": f"{result.reference:.5g}",
        "surefit over it": ", ".join(f"{run.final / result.reference:.4f}" for run in seeds),
        "Whole fit": f"{_figure(median(run.seconds for run in seeds))} s",
    }


def _timing(timing: Timing) -> str:
    return f"{_figure(timing.seconds, not timing.reached)} s, {_megabytes(timing.run.peak_bytes)}"


def _ratio(result: Result) -> str:
    return "missed" if result.ratio is None else _figure(result.ratio, result.ratio_is_lower_bound)


def _figure(value: float, lower_bound: bool = False) -> str:
    digits = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return f"more than {digits}" if lower_bound else digits


def _megabytes(size: int | None) -> str:
    return "? MB" if size is None else f"{size / 1e6:.0f} MB"
