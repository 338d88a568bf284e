"""Rechecking a certificate, and measuring a network that was trained elsewhere."""

from surefit.checking.auditing import audit
from surefit.checking.verification import verify

__all__ = ["audit", "verify"]
