import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import PARALLEL_SOLVERS, SOLVERS, make_case
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import surefit

BRIEF = {"alpha": 0.03, "max_iter": 3, "certify": "neurons"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize(
    ("network", "arguments"),
    # The checks fit unscaled noise, on which growing would take most of the suite's time.
    [("GatedReLU", {}), ("ReLU", BRIEF), ("ParallelReLU", BRIEF), ("ConvGated", {"gates": 8})],
)
def test_every_check_passes(network, arguments, task):
    results = check_estimator(getattr(surefit, network + task)(**arguments), on_fail=None)
    assert len(results) > 50
    assert [r["check_name"] for r in results if r["status"] not in ("passed", "skipped")] == []


@pytest.mark.parametrize(("loss", "count"), [("huber", 1), ("squared_hinge", 3)])
@pytest.mark.parametrize("solver", SOLVERS + PARALLEL_SOLVERS)
def test_clone_pickle_and_grid_search_keep_unusual_arguments(solver, loss, count):
    case = make_case(loss, count, n=45, bias=False, fit_intercept=False)
    estimator = case.estimator(solver, tol=1e-3, max_iter=150, max_time=600)
    np.testing.assert_equal(clone(estimator).get_params(), estimator.get_params())

    pipeline = make_pipeline(StandardScaler(), estimator)
    grid = {f"{pipeline.steps[1][0]}__alpha": [100.0, 0.01]}
    best = GridSearchCV(pipeline, grid, cv=2).fit(case.X, case.y).best_estimator_
    assert best[-1].alpha == 0.01
    copy = pickle.loads(pickle.dumps(best))
    np.testing.assert_array_equal(copy.predict(case.X), best.predict(case.X))
    assert surefit.verify(copy[-1], copy[0].transform(case.X), case.y).ok


def test_frames_keep_their_column_names():
    case = make_case("squared_error", 1)
    frame = pd.DataFrame(case.X, columns=["a", "b"])
    model = surefit.ReLURegressor(random_state=0).fit(frame, case.y)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert surefit.verify(model, frame, case.y).ok
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])


def test_only_the_log_loss_gives_probabilities():
    assert not hasattr(surefit.ReLUClassifier(loss="squared_hinge"), "predict_proba")
    case = make_case("log_loss", 2)
    model = case.fit("gated")
    expected = 1 / (1 + np.exp(-model.network_.predict(case.X)[:, 0]))
    np.testing.assert_allclose(model.predict_proba(case.X)[:, 1], expected)
