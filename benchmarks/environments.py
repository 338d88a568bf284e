"""The peers' virtual environments, under build/peers."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_REQUIREMENTS = Path(__file__).with_name("requirements")


def interpreter(environment: str | None) -> Path:
    """The environment's Python, after installing its pinned packages if they have changed."""
    if environment is None:
        return Path(sys.executable)
    folder = ROOT / "build" / "peers" / environment
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    lists = sorted(_REQUIREMENTS.glob(f"{environment}*.txt"))
    wanted = "".join(path.read_text() for path in lists)
    if stamp.is_file() and stamp.read_text() == wanted:
        return python
    print(f"Installing the peers of {folder.relative_to(ROOT)}", file=sys.stderr)
    if not python.exists():
        venv.create(folder, with_pip=True, symlinks=True)
    for path in lists:
        flags = ["--no-deps"] if path.stem.endswith("no-deps") else []
        subprocess.run([python, "-m", "pip", "install", "-q", *flags, "-r", path], check=True)
    stamp.write_text(wanted)
    return python
