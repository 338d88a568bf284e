"""Tensors: the same code runs on the processor and, if there is one, on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from oracle import TASKS, make_case, objective_of

import surefit
from surefit.core.rows.blocks import Block
from surefit.estimators.convex import training_set
from surefit.solvers.group_lasso import ridge
from surefit.solvers.growth import minibatch

no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=no_gpu)])
def device(request):
    return request.param


def check_against_numpy(case, solver, device, closeness, **parameters):
    X, y, weight = (torch.tensor(each, device=device) for each in (case.table, case.y, case.weight))
    model = case.estimator(solver, **parameters).fit(X, y, weight)
    objective = model.certificate_.objective
    assert objective == pytest.approx(objective_of(case, model), rel=1e-10)
    expected = case.fit(solver, **parameters).certificate_.objective
    assert objective == pytest.approx(expected, rel=closeness)
    assert case.verify(model).ok and surefit.verify(model, X, y, weight).ok
    predict = model.predict if case.regression else model.decision_function
    assert predict(X).device == X.device
    np.testing.assert_allclose(predict(X).cpu(), predict(case.table), atol=1e-12)
    assert model.score(X, y) == pytest.approx(model.score(case.table, case.y))
    return model


@pytest.mark.parametrize(("loss", "count"), TASKS)
@pytest.mark.parametrize("solver", ["gated", "gated parallel"])
def test_gated_networks_reach_the_numpy_objective(device, solver, loss, count):
    check_against_numpy(make_case(loss, count, n=300), solver, device, 1e-4)


@pytest.mark.parametrize(("loss", "count"), [("squared_error", 1), ("log_loss", 3)])
@pytest.mark.parametrize("solver", ["neurons", "parallel"])
def test_grown_networks_come_within_two_percent(device, solver, loss, count):
    check_against_numpy(make_case(loss, count, n=200), solver, device, 0.02, tol=1e-2)


@pytest.mark.parametrize(("solver", "loss"), [("gated", "quantile"), ("neurons", "tweedie")])
def test_exposure_and_offset_columns_of_a_tensor(device, solver, loss):
    check_against_numpy(make_case(loss, 1, n=60), solver, device, 0.02, tol=1e-2)


@pytest.mark.parametrize("solver", ["gated", "neurons"])
def test_large_tensors_are_used_in_place(device, monkeypatch, solver):
    monkeypatch.setattr(training_set, "MOST_COPIED_ENTRIES", 0)
    monkeypatch.setattr(ridge.Ridge, "_is_too_large", lambda *arguments: solver == "gated")
    case = make_case("huber", 1, n=300, bias=solver == "gated")
    case = replace(case, weight=case.weight * (np.arange(300) % 5 > 0))
    check_against_numpy(case, solver, device, 0.02, tol=1e-3)


@pytest.mark.filterwarnings("ignore:.*ran out of iterations")
def test_minibatch_rounds(device, monkeypatch):
    for name, value in {
        "_FEWEST_ROWS": 1,
        "_FEWEST_COLUMNS": 1,
        "_FEWEST_ENTRIES": 1,
        "_FULL_ROWS": 1,
        "_FIRST_SLOTS": 32,
    }.items():
        monkeypatch.setattr(minibatch, name, value)
    check_against_numpy(make_case("squared_error", 1, n=200), "neurons", device, 0.02, max_iter=1)


def test_the_solver_works_on_the_tensors_device(device, monkeypatch):
    seen, run = set(), Block.run

    def watched(block, function, arguments):
        seen.add((function.__module__.split(".")[1], getattr(block.X.device, "type", "NumPy")))
        return run(block, function, arguments)

    monkeypatch.setattr(Block, "run", watched)
    case = make_case("squared_error", 1)
    case.estimator("gated").fit(torch.tensor(case.X, device=device), case.y)
    assert {where for package, where in seen if package == "solvers"} == {device}


@pytest.mark.parametrize("solver", ["cones", "grown"])
def test_patterns_are_proved_on_the_host(device, solver):
    model = check_against_numpy(make_case("squared_error", 1), solver, device, 1e-12)
    assert model.certificate_.scope == "patterns"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_any_number_type_and_text_labels(device, dtype):
    case = make_case("log_loss", 2, alpha=100.0)
    X = torch.tensor(3 * case.X, device=device).to(dtype).requires_grad_(dtype.is_floating_point)
    labels = np.array(["no", "yes"])[case.y]
    for solver in ("gated", "neurons", "parallel"):
        model = case.estimator(solver).fit(X, labels)
        assert set(model.predict(X)) <= {"no", "yes"}
        assert model.predict_proba(X).dtype == torch.float64
        assert surefit.verify(model, X, labels).ok


def test_bad_tensors_are_refused(device):
    X, model = torch.ones((5, 2), device=device), surefit.GatedReLURegressor()
    for bad, message in [(X[0], "shape"), (X.to_sparse(), "dense"), (1j * X, "real")]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad, np.ones(5))
    X[3, 1] = torch.nan
    for call in (lambda: model.fit(X, np.ones(5)), lambda: surefit.ntk.kernel(X)):
        with pytest.raises(ValueError, match="NaN at row 3, column 1"):
            call()


@pytest.mark.parametrize("gates", [None, np.random.default_rng(1).standard_normal((3, 9))])
def test_the_kernel_agrees_with_numpy_on_awkward_rows(device, monkeypatch, gates):
    monkeypatch.setattr("surefit.ntk.tangent_kernel._TORCH_SIDE", 7)
    X = np.random.default_rng(0).standard_normal((20, 3))
    X[:5] = 0 * X[5], X[5], 1e-9 - X[5], X[5] + 1e-9, 1e-170 * X[6]
    rows = torch.tensor(X, device=device)
    H = surefit.ntk.kernel(rows, gates=gates)
    assert H.device == rows.device and torch.equal(H, H.T)
    expected = surefit.ntk.kernel(X, gates=gates)
    np.testing.assert_allclose(H.cpu(), expected, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(
        surefit.ntk.kernel(X[:9], rows, gates).cpu(), expected[:9], atol=1e-13
    )
    assert surefit.ntk.kernel(rows[7], rows[8], gates) == pytest.approx(expected[7, 8])


@pytest.mark.parametrize(("total", "cause"), [(10_000, "A fit on 300 rows"), (100_000, "50 gates")])
def test_a_fit_must_fit_in_the_memory_of_its_gpu(monkeypatch, total, cause):
    monkeypatch.setattr(training_set, "MOST_COPIED_ENTRIES", 0)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, total))
    case = make_case("squared_error", 1, n=300)
    with pytest.raises(ValueError, match=f"{cause}.* would need about .* and cpu has"):
        case.estimator("gated", gates=50).fit(torch.tensor(case.X), case.y)


def test_unsigned_counts_are_taken():
    case = make_case("squared_error", 1)
    case = replace(case, X=np.round(np.abs(9 * case.X)))
    X = torch.tensor(case.X).to(torch.uint32)
    assert case.verify(case.estimator("gated").fit(X, case.y, case.weight)).ok
