"""Gradient-Based Feature Learning under Structured Data."""

from surefit.experiments.spiked import (
    degrees,
    exponents,
    failure,
    links,
    phases,
    principal,
    rivals,
)

EXPERIMENTS = (
    failure.EXPERIMENT,
    exponents.EXPERIMENT,
    phases.EXPERIMENT,
    degrees.EXPERIMENT,
    rivals.EXPERIMENT,
    principal.EXPERIMENT,
    links.EXPERIMENT,
)
