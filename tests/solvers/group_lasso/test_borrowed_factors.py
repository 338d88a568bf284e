import pytest
from oracle import make_case, optimum_of_scope

from surefit.solvers.group_lasso import direct, ridge


@pytest.mark.parametrize(("loss", "count"), [("squared_error", 2), ("log_loss", 2)])
def test_steps_on_an_earlier_kernels_factor_reach_the_optimum(loss, count, monkeypatch):
    iterate, borrowed = direct.conjugate_gradients, []
    monkeypatch.setattr(ridge, "_FEWEST_BORROWING", 0)
    monkeypatch.setattr(direct, "conjugate_gradients", lambda *a: borrowed.append(1) or iterate(*a))
    case = make_case(loss, count, n=30, features=12, n_gates=20)
    model = case.fit("gated", tol=1e-7)
    assert borrowed and model.certificate_.status == "converged"
    assert model.certificate_.objective == pytest.approx(optimum_of_scope(case, model), rel=1e-6)
