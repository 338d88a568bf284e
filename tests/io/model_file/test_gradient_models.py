"""The estimators that carry no certificate: their files, and the commands that take them."""

import json
import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.exceptions import NotFittedError

import surefit
from surefit import LayerwiseRegressor, LeakyHingeClassifier, SingleIndexRegressor, load, save
from surefit.cli import main
from surefit.core.runtime.errors import InputError
from surefit.io.model_file.container import pack, unpack
from tests.io.model_file.test_bad_files import assert_refused, places
from tests.io.model_file.test_round_trip import assert_same

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "c"])
Y = X["a"].abs() + X["b"]
WORDS = np.array(["low", "mid", "high"])[np.digitize(X["a"], [-0.5, 0.5])]
CASES = {
    "layerwise": (LayerwiseRegressor(n_random_features=16, width=12), Y),
    "single": (SingleIndexRegressor(max_iter=5), Y),
    "leaky": (LeakyHingeClassifier(width=4, max_iter=20, loss="log_loss"), WORDS),
    "steps": (LayerwiseRegressor(n_random_features=8, alpha=0.1, n_steps=3, batch_size=8), Y),
    "convolutional": (LayerwiseRegressor(n_components=2, image_shape=(3,), patch_size=2), Y),
    "layerwise constant": (LayerwiseRegressor(n_random_features=8, width=2), 0 * Y),
    "multi": (SingleIndexRegressor(n_directions=2, max_iter=2), Y),
    "spherical": (SingleIndexRegressor(method="spherical", init="pca", max_iter=5), Y),
    "single constant": (SingleIndexRegressor(), 0 * Y),
    "separated": (LeakyHingeClassifier(stop="errors", fit_intercept=False), X["a"] > 0),
}
each_model = pytest.mark.parametrize("case", ["layerwise", "single", "leaky"])


@cache
def fitted(case):
    model, y = CASES[case]
    with warnings.catch_warnings(action="ignore"):
        return model.set_params(random_state=0).fit(X, y)


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_is_whole(case, path):
    model = fitted(case)
    save(model, path)
    loaded, first = load(path), path.read_bytes()
    assert_same(loaded, model)
    assert_same(loaded.predict(X), model.predict(X))
    save(pickle.loads(pickle.dumps(loaded)), path, proof=False)
    assert path.read_bytes() == first


@each_model
def test_an_unfitted_model_is_refused(case, path):
    with pytest.raises(NotFittedError):
        save(type(CASES[case][0])(), path)


@each_model
def test_every_wrong_field_is_refused_despite_a_good_checksum(case, path):
    save(fitted(case), path)
    record = unpack(path)[0]
    for container, key in places(record):
        value = container[key]
        if isinstance(container, dict) and container is not record["parameters"]:
            wrong = ["?"]
            if isinstance(value, np.ndarray):
                wrong += [np.ones(np.add(value.shape, 1), value.dtype), value * np.nan]
            for container[key] in wrong:
                assert_refused(path, pack(record, None), "damaged")
            container[key] = value


@pytest.mark.parametrize(
    ("case", "change", "message"),
    [
        ("leaky", {"slope": 2}, "slope"),
        ("leaky", {"hidden_weights": np.ones((3, 3, 0)), "hidden_bias": np.ones((3, 0))}, "pairs"),
        ("single", {"scale": np.zeros(1)}, "scale"),
        (
            "layerwise",
            {"units": np.ones((0, 3), np.float32), "feature_weights": np.ones(0)},
            "empty",
        ),
    ],
)
def test_an_inconsistent_model(case, change, message, path):
    save(fitted(case), path)
    assert_refused(path, pack(unpack(path)[0] | change, None), f"damaged: .*{message}")


@each_model
def test_what_needs_a_certificate_refuses(case):
    model, y = fitted(case), CASES[case][1]
    for refusal, message in (
        (lambda: surefit.verify(model, X, y), "has no certificate"),
        (lambda: surefit.regularization_path(model, X, y), "has no regularization path"),
        (lambda: surefit.plot.bounds(model), "cannot be drawn"),
        (lambda: surefit.plot.path([model]), "cannot be drawn"),
        (lambda: surefit.audit(model, X, y, alpha=0.1), "cannot be audited"),
    ):
        with pytest.raises(InputError, match=f"{type(model).__name__} {message}"):
            refusal()


@each_model
def test_the_commands(case, path):
    model, y, table = fitted(case), CASES[case][1], path.with_name("rows.csv")
    save(model, path)
    X.assign(y=y).to_csv(table, index=False)

    def run(command, *arguments, code=0):
        result = CliRunner().invoke(main, [command, str(path), *map(str, arguments)])
        assert result.exit_code == code, result.output
        return result

    predicted = json.loads(run("predict", table, "--json").stdout)["columns"]["prediction"]
    assert predicted == pytest.approx(model.predict(X).tolist())
    assert json.loads(run("score", table, "--target", "y", "--json").stdout)["rows"] == len(X)
    assert "has no certificate" in run("inspect").stdout
    assert json.loads(run("inspect", "--json").stdout)["scope"] is None
    assert "no certificate to verify" in run("verify", table, code=2).stderr
