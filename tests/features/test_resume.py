"""A real experiment, killed midway and run again."""

import subprocess
import sys
import time

from surefit.experiments import spiked
from surefit.experiments.reproduce import reproduce

SCRIPT = """
import pathlib, sys
from surefit.experiments import spiked
from surefit.experiments.reproduce import reproduce
spiked.EXPERIMENTS = (spiked.principal.EXPERIMENT,)
reproduce(["spiked"], pathlib.Path(sys.argv[1]), n_workers=1)
"""


def test_a_killed_run_resumes_with_the_same_results(tmp_path, monkeypatch):
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    # The child does the long run, so it cannot finish first. The quick one shares its first seeds.
    with subprocess.Popen([sys.executable, "-c", SCRIPT, killed]) as process:
        while process.poll() is None and len(list(killed.glob("runs/*.json"))) < 2:
            time.sleep(0.01)
        process.kill()
    kept = {path: path.stat().st_mtime_ns for path in killed.glob("runs/*.json")}
    assert len(kept) >= 2 and not (killed / "claims.json").exists()

    monkeypatch.setattr(spiked, "EXPERIMENTS", (spiked.principal.EXPERIMENT,))
    for folder in killed, whole:
        files = reproduce(["spiked"], folder, quick=True, n_workers=1).files
    assert sum((whole / "runs" / path.name).exists() for path in kept) >= 2
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    for file in files:
        assert (killed / file.name).read_bytes() == file.read_bytes()
