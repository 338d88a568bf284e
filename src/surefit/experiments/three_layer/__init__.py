"""Provable Guarantees for Nonlinear Feature Learning in Three-Layer Neural Networks."""

from surefit.experiments.three_layer import cubic, depth, dimension, feature, samples, steps

EXPERIMENTS = (
    feature.EXPERIMENT,
    samples.EXPERIMENT,
    dimension.EXPERIMENT,
    depth.EXPERIMENT,
    steps.EXPERIMENT,
    cubic.EXPERIMENT,
)
