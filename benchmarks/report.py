"""A suite's three files: the raw numbers, the table and the picture."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.plot import draw
from benchmarks.results import Result
from benchmarks.table import markdown


def write(folder: Path, suite: str, results: dict[str, Result], machine: dict[str, Any]) -> str:
    """Returns the table."""
    cases = {
        title: {"ratio": result.ratio, "ratio_is_lower_bound": result.ratio_is_lower_bound}
        | asdict(result)
        for title, result in results.items()
    }
    # JSON has no infinity, which stands here for no limit, or a run that diverged.
    raw = json.loads(json.dumps(cases), parse_constant=lambda _: None)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{suite}.json").write_text(json.dumps({"machine": machine, "cases": raw}))
    heading = f"## {suite}\n\n{machine['processor']}, {machine['threads']} thread(s).\n\n"
    text = heading + markdown(results)
    (folder / f"{suite}.md").write_text(text)
    draw(results, folder / f"{suite}.png")
    return text
