"""`surefit reproduce`."""

import sys
from itertools import groupby
from pathlib import Path

from surefit.cli.summary import wrapped
from surefit.cli.terminal import note, show
from surefit.experiments.catalogue import PAPERS
from surefit.experiments.reproduce import Outcome, reproduce
from surefit.runtime.wording import counted


def run(name: str, output: str, *, quick: bool, data: str | None, as_json: bool) -> None:
    try:
        outcome = reproduce(
            list(PAPERS) if name == "all" else [name],
            Path(output),
            quick=quick,
            data=None if data is None else Path(data),
            verbose=sys.stderr.isatty(),
        )
    except KeyboardInterrupt:
        note("The finished runs are kept. Give the same command to resume.")
        raise
    for experiment in outcome.skipped:
        note(f"Skipped {experiment}, which needs --data.")
    figures = {
        "name": name,
        "quick": quick,
        "output": output,
        "claims": outcome.claims,
        "skipped": outcome.skipped,
        "files": [path.name for path in outcome.files],
    }
    show(figures, _lines(outcome, output), as_json=as_json)


def _lines(outcome: Outcome, output: str) -> list[str]:
    lines = []
    for title, claims in groupby(outcome.claims, lambda c: f"{c['paper']}: {c['experiment']}"):
        lines.append(title)
        for claim in claims:
            measured = (
                "no finite value" if claim["measured"] is None else f"{claim['measured']:.3g}"
            )
            needed = f"{claim['comparison']} {claim['threshold']:g}"
            first, *rest = wrapped(f"{claim['claim']} Measured {measured}; needs {needed}.")
            lines.append(f"  {'holds' if claim['holds'] else 'FAILS'}  {first}")
            lines += [f"{'':9}{line}" for line in rest]
        lines.append("")
    held = sum(claim["holds"] for claim in outcome.claims)
    total = counted(len(outcome.claims), "claim")
    return [*lines, f"{held} of {total} held. The figures and raw numbers are in {output}"]
