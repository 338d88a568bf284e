"""Rechecking a certificate from the data and the stored proof."""

from surefit.checking.verification import verify

__all__ = ["verify"]
