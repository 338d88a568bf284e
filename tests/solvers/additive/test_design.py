"""Both kinds of coded rows against the terms' plain features."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from surefit.core.losses import SquaredError
from surefit.core.problem import Problem
from surefit.core.rows import Rows
from surefit.estimators.tabular.additive.axes import Detail, curve_axis, level_axis
from surefit.networks.additive import TermFamily
from surefit.solvers.additive.coding import Coding, code_rows
from surefit.solvers.additive.design import TermDesign, product_prices
from surefit.solvers.additive.preconditioner import TermRidge
from surefit.solvers.newton import Curvature

N = 90


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(("is_fine", "c"), [(False, 1), (True, 2)])
def test_products_prices_and_gram_matrices(is_compiled, is_fine, c):
    rng, weight, detail = np.random.default_rng(0), np.full(N, 1 / N), Detail(is_fine, True)
    X = np.column_stack([rng.lognormal(size=(N, 2)), rng.integers([2, 20], size=(N, 2))])
    X[rng.random(X.shape) < [0.1, 0, 0, 0.1]] = np.nan
    curves = (curve_axis(x, weight, 0, 0, detail, is_time=False) for x in X.T[:3])
    axes = *curves, level_axis(X[:, 3], weight, 20, detail)
    family = TermFamily(axes, np.triu(rng.uniform(1, 2, (4, 4))), rng.uniform(1, 2, 4))
    coding, Y = Coding(axes, is_compiled=is_compiled), rng.normal(size=(N, c))
    rows = Rows(X, Y, weight, 50, n_outputs=c)
    rows.each(code_rows, coding)
    problem = Problem(rows, SquaredError(), 1.0, fit_intercept=True)
    design = TermDesign(problem, family, coding, [(0, 1, 3), (1, 3), (0, 2), (0, 2, 3)])
    A = np.hstack([family.features(X, term) for term in design.terms])

    W = rng.normal(size=design.shape)
    design.move_to(W, np.zeros(c))
    Z = (Y - A @ W) / N
    assert_allclose(design.correlate("residuals")[0], A.T @ Z, atol=1e-5)
    for order in 2, 3:
        terms = np.array(list(combinations(range(4), order)))
        prices = family.gains_of(terms.T) * product_prices(problem, coding, terms, "residuals")
        expected = [np.linalg.norm(family.features(X, tuple(term)).T @ Z) for term in terms]
        assert_allclose(prices, expected, rtol=1e-4)

    sizes = design.sizes.clip(max=5)
    chosen = np.concatenate(
        [start + np.arange(own) for start, own in zip(design.starts, sizes, strict=True)]
    )
    gram = TermRidge(design, Curvature(design, 0.0), np.inf)._gram(chosen, 0, False)
    assert_allclose(gram.matrix, np.cov(A[:, chosen].T, bias=True), atol=1e-5)
