"""The certificate and its bounds. Imports no solver, so that it can judge them."""

from surefit.certificates.record import Certificate, Scope, Status, Step

__all__ = ["Certificate", "Scope", "Status", "Step"]
