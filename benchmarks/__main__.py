"""Race surefit against its peers. benchmarks/README.md gives the method."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import convex_race, grown_race, report
from benchmarks.cases import CaseError, cases
from benchmarks.environments import ROOT
from benchmarks.machine import describe
from benchmarks.processes import Contenders
from benchmarks.results import Result
from benchmarks.table import summary

_RACES = {"gated": convex_race.race, "cones": convex_race.race, "grown": grown_race.race}


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.threads < 1 or (options.limit is not None and options.limit <= 0):
        parser.error("--threads and --limit must be positive.")
    # Idle BLAS threads spin, so the scorer's would take cores from the run that resumes.
    threadpool_limits(1)
    try:
        suites = {
            suite: problems
            for suite in options.suite or _RACES
            if (problems := dict(cases(options.tables, suite, options.case)))
        }
    except CaseError as error:
        parser.error(str(error))
    if not suites:
        parser.error("No standard case has such a table. Only the suite grown takes other tables.")

    machine = describe(
        {None, "current", *(["adelie"] if "gated" in suites else [])}, options.threads
    )
    with closing(Contenders(options.threads)) as contenders:
        for suite, problems in suites.items():
            results: dict[str, Result] = {}
            for title, problem in problems.items():
                results[title] = _RACES[suite](contenders, problem, options.limit)
                text = report.write(options.out, suite, results, machine)
                print(f"{suite}: {title}. So far: {summary(results)}", file=sys.stderr)
            print(text, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, several = parser.add_argument, {"nargs": "+", "action": "extend"}
    add("tables", type=Path, help="a folder of NAME.csv.gz files, each with a column named target")
    add("--suite", **several, choices=list(_RACES), help="default: all")
    add("--case", **several, metavar="NAME[:LOSS]", help="tables; default: the standard ones")
    add("--threads", type=int, default=1, help="for every contender; default: 1")
    add("--limit", type=float, metavar="SECONDS", help="replaces the peers' limit, for a trial")
    add("--out", type=Path, default=ROOT / "build" / "benchmarks", help="default: build/benchmarks")
    return parser


if __name__ == "__main__":
    main()
