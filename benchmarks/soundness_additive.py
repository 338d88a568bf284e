"""Set additive certificates against cvxpy: python -m benchmarks.soundness_additive [COUNT].

Each problem is stated again from the model's public names alone. The objective at cvxpy's weights,
recomputed in NumPy, is one that the family reaches, so no lower bound may exceed it.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from typing import Any
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp, xlogy

import surefit
from surefit.estimators.tabular.additive import choosing

NUMERIC = ("squared_error", "huber", "poisson", "gamma", "tweedie", "quantile")
TASKS = (*NUMERIC, "two classes", "three classes")
KINDS = ("normal", "skewed", "ties", "levels", "grades", "flag")


def eager_widening() -> Any:
    """So few rows would seldom pay for finer pairs or triples, so `widen` takes them anyway."""
    return patch.multiple(choosing, _WORTH_WIDENING=np.inf, _WIDENING_TOLL=-0.45)


@dataclass(frozen=True)
class Case:
    task: str
    X: pd.DataFrame
    y: NDArray
    weight: NDArray
    settings: dict[str, Any]

    def fit(self, **changes: Any) -> Any:
        settings = self.settings | changes
        if self.task in NUMERIC:
            model = surefit.AdditiveRegressor(loss=self.task, **settings)
        else:
            model = surefit.AdditiveClassifier(**settings)
        with eager_widening():
            return model.fit(self.X, self.y, self.weight)


class Program:
    """The problem that a model's certificate is about."""

    def __init__(self, case: Case, model: Any) -> None:
        self.task, self.model, used = case.task, model, case.weight > 0
        X, y, weight = case.X[used], case.y[used], case.weight[used]
        if (name := getattr(model, "exposure", None)) is not None:
            y, weight = y / X[name].to_numpy(), weight * X[name].to_numpy()
        self.offset = np.zeros((len(X), 1)) if model.offset is None else X[[model.offset]].values
        self.shares = weight / weight.sum()
        self.Y = y[:, None] * 1.0 if self.task in NUMERIC else 1.0 * (y[:, None] == model.classes_)
        self.Y = 2 * self.Y[:, 1:] - 1 if self.task == "two classes" else self.Y
        columns = model.term_columns_
        terms = [term for order in (1, 2, 3) for term in combinations(columns, order)]
        designs = {term: model.term_features(X, term) for term in terms}
        self.designs = {term: A for term, A in designs.items() if A.any()}

    def solve(self) -> float:
        """The objective at cvxpy's weights, once they have been moved inside their bounds."""
        n, c = self.Y.shape
        weights = {term: cp.Variable((A.shape[1], c)) for term, A in self.designs.items()}
        bounds = {term: self.model.term_bounds(term) for term in weights}
        intercept, F = cp.Variable((1, c)), cp.Variable((n, c))
        terms = sum(self.designs[term] @ W for term, W in weights.items())
        constraints = [np.ones((n, 1)) @ intercept + self.offset + terms == F]
        constraints += [
            W[bounds[term] == 0] >= 0 for term, W in weights.items() if 0 in bounds[term]
        ]
        penalty = sum(cp.norm(W, "fro") for W in weights.values())
        objective = self.shares @ self._convex_losses(F) + self.model.alpha_ * penalty
        with warnings.catch_warnings(action="ignore"):
            cp.Problem(cp.Minimize(objective), constraints).solve(
                cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-9, accept_unknown=True
            )
        found = {term: np.maximum(W.value, bounds[term][:, None]) for term, W in weights.items()}
        return self.objective(intercept.value, found)

    def objective(self, intercept: NDArray, weights: dict[tuple, NDArray]) -> float:
        F = intercept + self.offset + sum(self.designs[term] @ W for term, W in weights.items())
        penalty = sum(np.linalg.norm(W) for W in weights.values())
        return float(self.shares @ self._losses(F) + self.model.alpha_ * penalty)

    def _losses(self, F: NDArray) -> NDArray:
        if self.task == "three classes":
            return logsumexp(F, axis=1) - np.sum(self.Y * F, axis=1)
        y, f, model = self.Y[:, 0], F[:, 0], self.model
        match self.task:
            case "squared_error":
                return (y - f) ** 2 / 2
            case "huber":
                inside = np.minimum(np.abs(y - f), model.huber_delta)
                return inside * (np.abs(y - f) - inside / 2)
            case "quantile":
                return np.maximum(model.quantile * (y - f), (model.quantile - 1) * (y - f))
            case "poisson":
                return xlogy(y, y) - y * f - y + np.exp(f)
            case "gamma":
                return y * np.exp(-f) + f - np.log(y) - 1
            case "tweedie":
                u, v = model.tweedie_power - 1, 2 - model.tweedie_power
                return y * np.exp(-u * f) / u + np.exp(v * f) / v - y**v / (u * v)
        return np.logaddexp(0, -y * f)

    def _convex_losses(self, F: cp.Variable) -> cp.Expression:
        """Up to a constant."""
        if self.task == "three classes":
            return cp.log_sum_exp(F, axis=1) - cp.sum(cp.multiply(self.Y, F), axis=1)
        y, f, model = self.Y[:, 0], F[:, 0], self.model
        match self.task:
            case "squared_error":
                return cp.square(y - f) / 2
            case "huber":
                return cp.huber(y - f, model.huber_delta) / 2
            case "quantile":
                return cp.abs(y - f) / 2 + (model.quantile - 0.5) * (y - f)
            case "poisson":
                return cp.exp(f) - cp.multiply(y, f)
            case "gamma":
                return cp.exp(np.log(y) - f) + f
            case "tweedie":
                u, v = model.tweedie_power - 1, 2 - model.tweedie_power
                return cp.multiply(y, cp.exp(-u * cp.multiply(y > 0, f))) / u + cp.exp(v * f) / v
        return cp.logistic(-cp.multiply(y, f))


def random_column(kind: str, n: int, rng: np.random.Generator) -> tuple[pd.Series, NDArray]:
    """Its cells, and the numbers behind them."""
    z = rng.standard_normal(n)
    codes = np.digitize(z, np.sort(rng.standard_normal(rng.integers(1, 10))))
    cells = {
        "normal": z * 10 ** rng.uniform(-6, 6),
        "skewed": np.exp(2 * z),
        "ties": np.round(2 * z),
        "levels": np.array(list("qwertyuiop"))[codes],
        "grades": pd.Categorical.from_codes(codes, list("qwertyuiop"), ordered=True),
        "flag": 1.0 * (z > 0),
    }[kind]
    return pd.Series(cells).mask(rng.random(n) < rng.choice([0, 0, 0.03, 0.2])), z


def random_target(task: str, signal: NDArray, exposure: NDArray, rng: np.random.Generator) -> Any:
    mean, noisy = np.exp(signal.clip(-3, 3)), signal + 0.5 * rng.standard_t(4, len(signal))
    match task:
        case "poisson":
            return rng.poisson(exposure * mean) + (signal == signal.max())
        case "gamma":
            return exposure * rng.gamma(3, mean / 3)
        case "tweedie":
            return rng.gamma(2 * rng.poisson(exposure * mean) + (signal == signal.max()))
        case "two classes" | "three classes":
            return np.argsort(np.argsort(noisy)) * (2 + (task == "three classes")) // len(noisy)
    return exposure * noisy


def random_case(seed: int) -> Case:
    rng, task = np.random.default_rng(seed), TASKS[seed % len(TASKS)]
    widens = seed % 7 == 3
    n, kinds = int(rng.integers(8, 90)), rng.choice(KINDS, rng.integers(3 if widens else 1, 5))
    columns, Z = zip(*(random_column(kind, n, rng) for kind in kinds), strict=True)
    X = pd.DataFrame({f"{kind} {j}": columns[j] for j, kind in enumerate(kinds)})
    signal = (
        np.sin(2 * Z[0]) + rng.normal() * Z[0] * np.tanh(Z[-1]) + rng.normal(0, 0.5, len(Z)) @ Z
    )
    settings: dict[str, Any] = {
        "alpha": None if rng.random() < 0.3 else 10 ** rng.uniform(-3.5, -0.7),
        "interactions": ["auto", "auto", "auto", 0, 1, list(combinations(X, 2))[:2]][
            rng.integers(6)
        ],
        "cv": 2,
    }
    if widens:
        settings |= {"widen": True, "interactions": "auto"}
    elif task != "three classes" and rng.random() < 0.5:
        ordered = (name for name in X if not name.startswith("levels"))
        settings["monotone"] = {name: int(rng.choice([1, 1, -1, -1, 0])) for name in ordered}
    if task != "three classes" and rng.random() < 0.3:
        X["offset"], settings["offset"] = rng.normal(0, 0.5, n), "offset"
        signal += X["offset"].to_numpy()
    exposure = np.ones(n)
    if task in NUMERIC and rng.random() < 0.4:
        X["years"], settings["exposure"] = (exposure := rng.uniform(0.1, 3, n)), "years"
    settings |= {
        "huber": {"huber_delta": rng.uniform(0.1, 2)},
        "tweedie": {"tweedie_power": rng.uniform(1.05, 1.95)},
        "quantile": {"quantile": rng.uniform(0.05, 0.95)},
    }.get(task, {})
    y = random_target(task, signal, exposure, rng)
    weight = rng.integers(0, 4, n) * rng.uniform(0.5, 1, n) if seed % 3 == 0 else np.ones(n)
    weight[np.argsort(y)[[0, n // 2, -1]]] = 1
    if seed % 5 == 0:  # These are to stop early.
        settings |= [{"max_time": 10 ** rng.uniform(-3, -1)}, {"tol": 0.3}][rng.integers(2)]
    return Case(task, X, y, weight, settings)


@dataclass(frozen=True)
class Outcome:
    """The certificate's figures are over cvxpy's optimum."""

    seed: int
    task: str
    bound: float
    objective: float
    gap: float
    scope: str
    status: str
    verdict: str
    stops_early: bool


def compare(seed: int) -> Outcome:
    case = random_case(seed)
    with warnings.catch_warnings(action="ignore"):
        model = case.fit()
    certificate, optimum = model.certificate_, Program(case, model).solve()
    order = np.random.default_rng(seed).permutation(len(case.y))
    verdict = surefit.verify(model, case.X.iloc[order], case.y[order], case.weight[order]).verdict
    ratios = certificate.lower_bound / optimum, certificate.objective / optimum
    stops_early = not case.settings.keys().isdisjoint({"max_time", "tol"})
    return Outcome(
        seed,
        case.task,
        *ratios,
        certificate.gap,
        certificate.scope,
        certificate.status,
        verdict,
        stops_early,
    )


def main(count: int) -> None:
    outcomes = [compare(seed) for seed in range(count)]
    highest, whole = max(o.bound for o in outcomes), [o for o in outcomes if not o.stops_early]
    print(f"{count} problems. The highest lower bound is {highest:.12f} times cvxpy's optimum.")
    ratios = [outcome.objective for outcome in whole]
    print(f"{len(whole)} ran to the end, at {min(ratios):.7f} to {max(ratios):.7f} times that.")
    for name in ("scope", "status", "verdict"):
        print(dict(Counter(str(getattr(outcome, name)) for outcome in outcomes)))
    for outcome in whole:
        if outcome.status != "converged":
            print(f"Seed {outcome.seed}, {outcome.task}: {outcome.status} at {outcome.gap:.2g}.")
    if wrong := [o.seed for o in outcomes if not o.bound <= 1 or o.verdict != "verified"]:
        raise SystemExit(f"The certificates of the seeds {wrong} are wrong.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
