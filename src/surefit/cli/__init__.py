"""The command line: arguments in, text out."""

from surefit.cli.commands import main

__all__ = ["main"]
