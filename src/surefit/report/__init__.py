"""One self-contained HTML page about a model and a file of rows."""

from surefit.report.page import Page, render
from surefit.report.subject import Origin, Subject

__all__ = ["Origin", "Page", "Subject", "render"]
