"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


class MissingExtra(ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def import_extra(module: str, *, purpose: str) -> ModuleType:
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs {package}. Install it with: pip install {package}"
        ) from error
