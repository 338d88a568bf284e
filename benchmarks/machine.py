"""The hardware and the versions that a race ran on."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.environments import ROOT, interpreter

_LIST_PACKAGES = (
    "from importlib.metadata import distributions\n"
    "for package in distributions(): print(package.name, package.version)"
)


def describe(environments: set[str | None], threads: int) -> dict[str, Any]:
    """Installs the environments that are missing, so that no race waits on one."""
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "system": platform.platform(),
        "python": platform.python_version(),
        "threads": threads,
        "commit": _commit(),
        "packages": {name or "harness": _packages(name) for name in environments},
        "load_at_start": os.getloadavg()[0],
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _commit() -> str | None:
    try:
        return _output(["git", "describe", "--always", "--dirty"]).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _packages(environment: str | None) -> dict[str, str]:
    listing = _output([interpreter(environment), "-c", _LIST_PACKAGES])
    return dict(sorted(line.rsplit(maxsplit=1) for line in listing.splitlines()))


def _output(command: list[str | Path]) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
