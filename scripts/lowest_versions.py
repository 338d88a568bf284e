"""Print a pip constraints file that holds each dependency at its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"
BOUND = re.compile(r"([\w.-]+)(?:\[.*\])?(>=|==)([\w.]+)")


def lowest_versions(project: dict) -> dict[str, str]:
    extras = project["optional-dependencies"].values()
    requirements = [*project["dependencies"], *(each for extra in extras for each in extra)]
    bounds = [match.groups() for match in map(BOUND.match, requirements) if match]
    floors = {name: version for name, operator, version in bounds if operator == ">="}
    # An exact pin wins, or pip could not satisfy both.
    return floors | {name: version for name, operator, version in bounds if operator == "=="}


if __name__ == "__main__":
    for name, version in lowest_versions(tomllib.loads(PYPROJECT.read_text())["project"]).items():
        print(f"{name}=={version}")
