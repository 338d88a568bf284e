"""Ergen and Pilanci's path-regularised parallel ReLU networks."""

from surefit.experiments.path_regularization import (
    images,
    low_rank,
    scaling,
    sparsity,
    spirals,
    toy,
)

EXPERIMENTS = (
    toy.EXPERIMENT,
    spirals.EXPERIMENT,
    sparsity.EXPERIMENT,
    low_rank.EXPERIMENT,
    scaling.EXPERIMENT,
    images.EXPERIMENT,
)
