"""Model files."""

from surefit.io.model_file import load, save

__all__ = ["load", "save"]
