"""Build the archives into dist/, and run the main job from each kind of install.

The wheel, the source archive and the repository's git URL each go into a new environment outside
the checkout. The URL gives the last commit, so commit first.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

import surefit

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
JOB = (
    "fit rentals.csv --target rentals --seed 0 -o model.surefit",
    "verify model.surefit rentals.csv",
    "predict model.surefit new_rentals.csv -o predictions.csv",
    "report model.surefit new_rentals.csv -o report.html",
)
EXPORT = "export model.surefit -o model.onnx"


def require(holds: object, problem: str) -> None:
    if not holds:
        sys.exit(f"Release check failed: {problem}")


def run(*command: str | Path, folder: Path = ROOT, status: int = 0, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command,
        cwd=folder,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    require(done.returncode == status, f"{shlex.join(map(str, command))}\n{done.stdout}")
    return done.stdout


def build_archives() -> tuple[Path, Path]:
    """The wheel is built from the source archive, which shows that this can be done."""
    shutil.rmtree(DIST, ignore_errors=True)
    run(sys.executable, "-m", "build", "--outdir", DIST)
    (wheel,), (source,) = DIST.glob("*.whl"), DIST.glob("*.tar.gz")
    run(sys.executable, "-m", "twine", "check", "--strict", wheel, source)
    return wheel, source


def check_contents(wheel: Path, source: Path) -> None:
    """Each archive holds the tracked files that belong in it, and nothing else."""
    tracked = set(run("git", "ls-files").splitlines())
    with tarfile.open(source) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO"}
    require(held == tracked, f"{source.name} and git differ in {sorted(held ^ tracked)}")
    with zipfile.ZipFile(wheel) as archive:
        held = {f"src/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    package = {name for name in tracked if name.startswith("src/")}
    require(held == package, f"{wheel.name} and git differ in {sorted(held ^ package)}")


def forbid_caches(environment: Path) -> None:
    """As in a read-only install. Permissions would not stop root, but a file in the way does."""
    (package,) = environment.glob("lib/*/site-packages/surefit")
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()


def run_main_job(origin: str, folder: Path, *, read_only: bool) -> bytes:
    """Returns the predictions."""
    environment = folder / "environment"
    python, program = environment / "bin/python", environment / "bin/surefit"
    venv.create(environment, with_pip=True)
    run(python, "-m", "pip", "install", "--no-compile", origin, folder=folder)
    if read_only:
        forbid_caches(environment)

    def call(*command: str | Path, status: int = 0) -> str:
        return run(*command, folder=folder, status=status, XDG_CACHE_HOME=str(folder / "cache"))

    require(surefit.__version__ in call(program, "--version").split(), "the version differs")
    call(python, shutil.copy(ROOT / "examples/write_rentals.py", folder))
    for line in JOB:
        call(program, *line.split())

    refusal = call(program, *EXPORT.split(), status=2)
    run("sh", "-c", refusal.partition("Install it with:")[2], folder=folder)
    call(program, *EXPORT.split())
    call(python, "-c", "import onnx; onnx.checker.check_model('model.onnx', full_check=True)")

    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    call(python, "-c", example)
    return (folder / "predictions.csv").read_bytes()


def main() -> None:
    require(not run("git", "status", "--porcelain"), "there are changes that are not committed")
    wheel, source = build_archives()
    check_contents(wheel, source)
    predictions = set()
    for origin in (str(wheel), str(source), f"git+{ROOT.as_uri()}"):
        print(f"Running the main job from {origin}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            predictions.add(run_main_job(origin, Path(folder), read_only=origin == str(wheel)))
    require(len(predictions) == 1, "the installs predict differently")
    print(f"surefit {surefit.__version__} is ready in {DIST}")


if __name__ == "__main__":
    main()
