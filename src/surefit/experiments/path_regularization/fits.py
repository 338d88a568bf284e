"""What every experiment records of a convex fit."""

from typing import Any

from surefit.experiments.cache import Row


def fit_figures(model: Any) -> Row:
    certificate = model.certificate_
    return {
        "objective": certificate.objective,
        "lower_bound": certificate.lower_bound,
        "gap": certificate.gap,
        "scope": str(certificate.scope),
        "status": str(certificate.status),
        "subnetworks_in_use": model.network_.n_subnetworks,
    }
