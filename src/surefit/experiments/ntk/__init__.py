"""NTK with Convex Two-Layer ReLU Networks."""

from surefit.experiments.ntk import (
    bounds,
    cones,
    cube,
    equivalence,
    jumps,
    twins,
    width_eigenvalue,
    width_margin,
)

EXPERIMENTS = (
    cones.EXPERIMENT,
    equivalence.EXPERIMENT,
    cube.EXPERIMENT,
    bounds.EXPERIMENT,
    width_margin.EXPERIMENT,
    width_eigenvalue.EXPERIMENT,
    twins.EXPERIMENT,
    jumps.EXPERIMENT,
)
