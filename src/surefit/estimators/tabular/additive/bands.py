"""Pointwise 95% bands for an additive network's centred curves.

At the optimum the penalty acts as a normal prior on each term's weights, with the precision
`alpha / |w|`. With H the loss's Hessian, and s the dispersion that the residuals show,

    V = (H + precision)^-1,    shrinkage = V precision w,    band = 1.96 sqrt(s V + shrinkage^2)

on the curves' scale. The posterior `s V` alone is too narrow where the penalty pulls a strong
effect towards zero. The monotone constraints are left out, which widens the bands.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.core.rows import Block
from surefit.networks.additive import AdditiveNetwork, Term
from surefit.solvers.additive.preconditioner import TermFactor, TermRidge
from surefit.solvers.additive.solver import TermGeneration
from surefit.solvers.newton import Curvature

_DRAWS, _MOST_DRAWN = 400, 2**23
_NORMAL_QUANTILE = 1.96


def curve_bands(
    solver: TermGeneration, network: AdditiveNetwork, copies: NDArray | None
) -> dict[Term, NDArray]:
    """Their half-widths, (nodes, c). If equal rows were merged, `copies` counts each one's."""
    design = solver.roughly_smoothed()
    W, rows = design.weights_of(solver.network), design.problem.rows
    if not (eta := design.norms(W)).any():
        return {}
    ridge = TermRidge(design, Curvature(design, 0.0), rows_per_weight=20)
    factors = ridge.factorise(eta, np.flatnonzero(eta))
    precision = design.problem.alpha / design.spread(np.where(eta > 0, eta, np.inf))
    if copies is not None:
        rows.assign("copies", copies[:, None])
    noise, n_rows = rows.sum(_noise_and_count)
    count, rng = int(np.clip(_MOST_DRAWN // len(W), 50, _DRAWS)), np.random.default_rng(0)
    by_output, is_monotone = [], solver.coding.is_monotone
    for (factor, _), own in zip(factors.parts, W.T, strict=True):
        assert isinstance(factor, TermFactor)
        factor.restrict(factor.free)
        draws = factor.draws(count, rng)
        shrinkage = factor.solve(precision * own[:, None], np.zeros(1))[0]
        # Residuals are smaller than errors by the degrees of freedom that the fit has used.
        used = np.sum(1 - precision[:, 0] * draws.var(axis=1), where=factor.free & (own != 0))
        dispersion = noise / ridge.curvature.totals.sum() / np.clip(1 - used / n_rows, 0.1, 1)
        parts = np.hstack([draws * np.sqrt(dispersion / count), shrinkage])
        weights = design.network(parts, np.zeros(count + 1)).weights
        # Only a pair with a monotone column has marginal effects.
        terms = [term for term in weights if len(term) == 1 or is_monotone[list(term)].any()]
        tables = network.family.centred(network.family.tables({t: weights[t] for t in terms}))[1]
        by_output.append({t: np.linalg.norm(tables[t], axis=1) for t in tables if len(t) == 1})
    return {
        term: _NORMAL_QUANTILE * np.column_stack([own[term] for own in by_output])
        for term in by_output[0]
    }


def _noise_and_count(block: Block) -> tuple[float, float]:
    """The variance of the weighted residuals' sum, in which each given row is one observation."""
    copies = block.state.pop("copies", np.ones_like(block.weight))
    return np.sum(np.square(block.weight * block.state["residuals"]) / copies), copies.sum()
