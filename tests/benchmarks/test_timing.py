from math import log10

import pytest

from benchmarks import stopwatch
from benchmarks.grown_race import median_seed
from benchmarks.results import Result
from benchmarks.runs import Run, Timing, cheapest
from benchmarks.searches import search_schedule, search_tolerance
from benchmarks.table import summary


def run(seconds: float, value: float, **settings: float) -> Run:
    return Run(settings, 15.0, seconds, [(seconds, value)])


def result(ours: tuple[float, bool], *peers: tuple[float, bool]) -> Result:
    timings = {str(peer): Timing(*peer, run(1, 1)) for peer in peers}
    return Result("gated", {}, 1.0, 1e-6, Timing(*ours, run(1, 1)), timings, {})


def test_the_first_iterate_at_the_target_is_charged() -> None:
    assert Run({}, 15, 4, [(1, 3.0), (2, 1.0), (3, 2.0), (4, 0.5)]).time_to(1.0) == 2


def test_the_median_of_the_best_settings_is_charged() -> None:
    runs = [run(0.1, 2.0, tol=1), run(5, 1.0, tol=3), *(run(t, 1.0, tol=2) for t in (9, 1, 2))]
    timing = cheapest(runs, 1.0)
    assert (timing.seconds, timing.reached) == (2, True)


@pytest.mark.parametrize(("ran_for", "claim"), [(16.0, 15.0), (3.0, 3.0)])
def test_a_miss_claims_no_more_than_was_seen(ran_for: float, claim: float) -> None:
    timing = cheapest([run(ran_for, 2.0)], 1.0)
    assert (timing.seconds, timing.reached) == (claim, False)


def test_surefit_is_charged_for_its_middle_seed() -> None:
    timing = median_seed([run(1, 1.0), run(2, 9.0), run(3, 1.0)], 1.0)
    assert (timing.seconds, timing.reached) == (3, True)
    assert not median_seed([run(1, 1.0), run(2, 9.0), run(3, 9.0)], 1.0).reached


@pytest.mark.parametrize("first", [1e-2, 1e-7, 1e-12])
def test_the_tolerance_search_ends_near_the_loosest_that_works(first: float) -> None:
    def attempt(tol: float) -> Run:
        return run(-log10(tol), 1 + 10 * tol, tol=tol)

    timing = cheapest(search_tolerance(attempt, first, 1.0, 1e-6), 1 + 1e-6)
    assert timing.reached
    assert timing.seconds == pytest.approx(7, abs=0.6)


def test_the_tolerance_search_gives_up_at_the_limit() -> None:
    assert len(search_tolerance(lambda tol: Run({}, 15, 15.01, []), 1e-3, 1.0, 1e-6)) == 1


@pytest.mark.parametrize("needed", [0.2, 1.0, 4.0])
def test_the_schedule_search_ends_near_the_shortest_that_works(needed: float) -> None:
    def attempt(seconds: float) -> Run:
        return run(seconds, 1.0 if seconds >= needed else 2.0, schedule=seconds)

    timing = cheapest(search_schedule(attempt, 1.0, 5.0), 1.0)
    assert needed <= timing.seconds <= needed / 0.85


def test_scoring_is_off_the_clock(monkeypatch: pytest.MonkeyPatch) -> None:
    now, seen = [0.0], []
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now[0])

    def score_slowly(seconds: float, _: object) -> bool:
        seen.append(seconds)
        now[0] += 100
        return False

    watch = stopwatch.Stopwatch(3.0, 0.03, score_slowly)
    with pytest.raises(stopwatch.Stop):
        for _ in range(10):
            now[0] += 1
            watch.offer(lambda: None)
    assert seen == [1, 2, 3]


def test_the_summary_shows_bounds_losses_and_misses() -> None:
    text = summary(
        {
            "bounded": result((1, True), (8, False), (15, False)),
            "lost": result((2, True), (1, True), (1.25, False)),
            "missed": result((1, False), (1, True)),
        }
    )
    assert "ratios: more than 2. Worst: 0.5 (lost). Slower on 1 of 2." in text
    assert "left out of the mean: missed" in text
