"""An altered model is refuted, even if its digest has been taken again."""

import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from surefit import verify
from surefit.certificates.scopes import TermProof
from surefit.certificates.terms import price_of_terms
from surefit.core.losses import SquaredError
from surefit.core.problem import Problem
from surefit.core.rows import Rows
from surefit.networks.additive import TermFamily


@pytest.fixture
def model(frequency):
    return pickle.loads(pickle.dumps(frequency))


def arrays(value):
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays(item)
    elif hasattr(value, "__dict__") and not isinstance(value, str):
        yield from arrays(vars(value))


def test_every_array_of_the_predictor_is_in_the_digest(model):
    found = list(arrays(model.predictor_))
    assert len(found) > 30
    for array in found:
        before, array.flat[-1] = array.flat[-1], array.flat[-1] + 1
        assert model.predictor_.digest() != model.certificate_.digest
        array.flat[-1] = before


def with_axis(model, j, **changes):
    family = model.network_.family
    axes = (*family.axes[:j], replace(family.axes[j], **changes), *family.axes[j + 1 :])
    network = replace(model.network_, family=replace(family, axes=axes))
    model.predictor_ = replace(model.predictor_, network=network)


def with_witness(model, **changes):
    witness = replace(model.certificate_.witness, **changes)
    model.certificate_ = replace(model.certificate_, witness=witness)


def restated(model, **changes):
    model.certificate_ = replace(model.certificate_, **changes)


def raise_the_bound(model):
    restated(model, lower_bound=model.certificate_.objective, gap=0.0)


def allow_all_pairs(model):
    network = model.network_
    gains = network.family.gains
    network = network.with_gains(np.where(np.triu(gains == 0), 10.0, gains))
    model.predictor_ = replace(model.predictor_, network=network)
    restated(model, proof=TermProof.of(network))


ALTERATIONS = {
    "intercept": (lambda m: m.network_.output_bias.__iadd__(0.01), "objective"),
    "alpha": (lambda m: setattr(m, "alpha_", m.alpha_ / 2), "objective"),
    "negative ramp": (lambda m: m.network_.weights[0,].put(0, -1e-9), "form"),
    "bound": (raise_the_bound, "proves a lower bound of"),
    "shrink": (lambda m: with_witness(m, shrink=1.01), "domain|above alpha"),
    "sentence": (lambda m: restated(m, proof=TermProof()), "widened"),
    "cheap pairs": (allow_all_pairs, "above alpha"),
    "lost constraint": (lambda m: with_axis(m, 0, n_ramps=3), "monotone constraint"),
    # No training row lacks a debt.
    "table": (lambda m: m.network_.tables[0, 1][:, -1].__iadd__(1), "tables that predict"),
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_model_is_refuted(model, policies, counts, name):
    alter, reason = ALTERATIONS[name]
    alter(model)
    restated(model, digest=model.predictor_.digest())
    result = verify(model, policies[0], counts)
    assert result.verdict == "refuted" and any(map(result.reason.count, reason.split("|")))


def test_a_change_that_the_rows_do_not_show_is_refuted_by_the_digest(model, policies, counts):
    model.network_.family.axes[1].shapes[-1] += 1
    assert "digest" in verify(model, policies[0], counts).reason


@pytest.mark.parametrize("name", ["age", "years", "prior"])
def test_other_rows_are_refuted(frequency, policies, counts, name):
    X = policies[0]
    assert verify(frequency, X.assign(**{name: X[name].to_numpy()[::-1]}), counts).verdict == (
        "refuted"
    )


def test_the_sentence_names_what_was_set_from_the_data(frequency, amounts):
    assert "each term inside the monotone constraints" in str(frequency.certificate_)
    assert "monotone" not in str(amounts.certificate_)
    assert "the shapes and each term's cost were set from the data" in str(amounts.certificate_)


def test_the_price_of_each_term_is_that_of_its_features(frequency, policies):
    predictor = frequency.predictor_
    X, axes = predictor.encode(predictor.schema.read(policies[0])), predictor.network.family.axes
    z = np.random.default_rng(0).normal(size=(len(X), 2))
    rows = Rows(X, z, np.ones(len(X)), 64, mixed=False)
    rows.assign("dual", z)
    for j, k in zip(*np.triu_indices(len(axes)), strict=True):
        gains, term = np.zeros((len(axes),) * 2), tuple({j: 0, k: 0})
        gains[j, k] = 0.7
        family = TermFamily(axes, gains)
        sums = family.features(X, term).T @ z
        gained = np.where(family.bounded(term)[:, None], sums.clip(0), sums)
        price = price_of_terms(Problem(rows, SquaredError(), 1.0, False), family)
        assert price.value == pytest.approx(np.linalg.norm(gained), rel=1e-12)


def with_predictor(model, **changes):
    """And with the digest that goes with it."""
    model = deepcopy(model)
    model.predictor_ = replace(model.predictor_, **changes)
    restated(model, digest=model.predictor_.digest())
    return model


def test_scales_at_which_a_price_would_underflow_are_refuted(amounts, policies):
    network, tiny = amounts.network_, 2.0**-300
    axes = tuple(replace(axis, pair_shapes=tiny * axis.pair_shapes) for axis in network.family.axes)
    gains = np.diag(network.family.gains.diagonal()) + np.triu(network.family.gains, 1) / tiny**2
    network = replace(network, family=replace(network.family, axes=axes, gains=gains))
    assert "out of scale" in verify(with_predictor(amounts, network=network), *policies).reason


def test_class_scores_may_not_be_cut(tiers, policies):
    y = pd.qcut(policies[1], 3, ["low", "mid", "top"]).astype(str)
    assert verify(tiers, policies[0], y).ok
    assert "are cut" in verify(with_predictor(tiers, limits=(-1.0, 1.0)), policies[0], y).reason
