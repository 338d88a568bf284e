"""Benign overfitting in leaky ReLU networks with moderate input dimension."""

from surefit.experiments.benign import flips, noise, regimes, steps, stopping, width

EXPERIMENTS = (
    stopping.EXPERIMENT,
    regimes.EXPERIMENT,
    flips.EXPERIMENT,
    steps.EXPERIMENT,
    width.EXPERIMENT,
    noise.EXPERIMENT,
)
