"""A fitted model and its certificates, as JSON figures and as lines of text."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from surefit.certificates.record import Certificate, Status, strength
from surefit.certificates.scopes import Scope
from surefit.cli.inputs.model_input import response_of
from surefit.cli.inputs.source import Source
from surefit.cli.options import CLASSIFICATION, REGRESSION
from surefit.cli.terminal import aligned, in_flags, wrapped
from surefit.core.losses import Huber, Quantile, Tweedie
from surefit.core.runtime.wording import counted, excerpt, rounded_down, rounded_up
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import TabularEstimator, proved_whole
from surefit.plot.scales import figure, percent
from surefit.plot.term_views import TermViews

_ABOUT_BLENDS = "Each member has its own certificate. None covers their average."
ABOUT_TERMS = (
    "The objective is the mean training loss, plus alpha times a penalty on the terms. That this "
    "loss and this alpha are the best ones is not proved."
)
_TERM_NOUNS = "curve", "pair", "triple"
OWN_LOSSES = {"deviance", "pinball"}
_MOST_TERMS, _LONGEST_NAME = 15, 40


def task_of(model: Any) -> str:
    return CLASSIFICATION if is_classifier(model) else REGRESSION


def certified_members(model: Any) -> list[Any]:
    """The estimators that have a certificate: a blend's members, the model, or none."""
    return [
        each for each in getattr(model, "estimators_", [model]) if hasattr(each, "certificate_")
    ]


def _weakest_certificate(model: Any) -> Certificate:
    return min((member.certificate_ for member in certified_members(model)), key=strength)


def summarise(model: Any, source: Source) -> dict[str, Any]:
    """The JSON keys that `fit`, `inspect` and `audit` share."""
    basics = {
        "estimator": type(model).__name__,
        "task": task_of(model),
        "rows": source.rows,
        "features": len(source.features),
        "target": source.target,
        "classes": model.classes_.tolist() if is_classifier(model) else None,
    }
    if not (members := certified_members(model)):
        return basics | {"scope": None, "proof": False}
    certificate = _weakest_certificate(model)
    split = "random rows" if source.group is None else "rows of new groups"
    split = getattr(model, "validation_split_", split) if source.validation_scores else ""
    return basics | {
        "alpha": members[0].alpha_,
        "standardized": getattr(model, "scaling_", None) is not None,
        "members": len(members),
        "neurons": sum(
            int(own.network_.n_neurons) for own in getattr(model, "_relu_members", []) or members
        ),
        **_parallel_figures(model),
        **_response_figures(model, source),
        **_additive_figures(model, source),
        "objective": certificate.objective,
        "lower_bound": certificate.lower_bound,
        "gap": certificate.gap,
        "scope": certificate.scope,
        "status": certificate.status,
        "proof": certificate.has_proof,
        "validation_scores": source.validation_scores,
        "baseline_scores": source.baseline_scores,
        "validation_split": split or None,
        "time_column": _feature(getattr(model, "time_column_", None), source),
        "id_column": _feature(getattr(model, "id_column_", None), source),
        "known_id_split": getattr(model, "known_id_split_", "") or None,
        "known_id_scores": getattr(model, "known_id_scores_", {}),
        "proof_cost": getattr(model, "proof_cost_", None),
        "choice": in_flags(getattr(model, "choice_", "")) or None,
    }


def _parallel_figures(model: Any) -> dict[str, Any]:
    network = getattr(model, "network_", None)
    if network is None or network.widths is None:
        return {}
    low_rank = model.low_rank_
    return {
        "subnetworks": network.n_atoms,
        "widths": list(network.widths),
        "gated": network.is_gated,
        "low_rank": None if low_rank is None else asdict(low_rank) | {"guarantee": str(low_rank)},
    }


def _response_figures(model: Any, source: Source) -> dict[str, Any]:
    if (response := response_of(model)) is None:
        return {}
    loss = response.loss
    return {
        "loss": loss.name,
        "link": loss.link,
        "tweedie_power": loss.power if isinstance(loss, Tweedie) else None,
        "quantile": loss.quantile if isinstance(loss, Quantile) else None,
        "huber_delta": loss.delta if isinstance(loss, Huber) else None,
        "exposure": _feature(response.exposure, source),
        "offset": _feature(response.offset, source),
    }


def _additive_figures(model: Any, source: Source) -> dict[str, Any]:
    """`terms` has the largest first. Under a log link their ends are relativities."""
    if not isinstance(model := proved_whole(model), AdditiveEstimator):
        return {}
    predictor, views = model.predictor_, TermViews(model.predictor_)
    names = [_feature(each.label, source) for each in predictor.inputs]
    directions = [axis.direction for axis in predictor.network.family.axes]
    total = sum(views.sizes.values()) or 1
    return {
        "increasing": [name for name, own in zip(names, directions, strict=True) if own > 0],
        "decreasing": [name for name, own in zip(names, directions, strict=True) if own < 0],
        "intercept": np.asarray(model.intercept_).tolist(),
        "terms": [
            {"columns": [names[j] for j in term], "share": size / total}
            | dict(zip(("low", "high"), views.extremes(term), strict=True))
            for term, size in views.sizes.items()
        ],
    }


def _feature(label: str | int | None, source: Source) -> str | None:
    return source.features[label] if isinstance(label, int) else label


def summary_lines(model: Any, summary: dict[str, Any]) -> list[str]:
    what = summary["task"].capitalize()
    if summary["target"] is not None:
        what += f" of {excerpt(summary['target'])}"
    if summary["classes"] is not None:
        what += f" into {len(summary['classes'])} classes"
    n_roles = sum(summary.get(role) is not None for role in ("exposure", "offset"))
    what += f" from {counted(summary['features'] - n_roles, 'feature')}"
    if summary["rows"] is not None:
        what += f", on {counted(summary['rows'], 'row')}"
    if not certified_members(model):
        return [what, f"{summary['estimator']}, trained by gradient descent, has no certificate."]
    size = counted(summary["neurons"], "neuron")
    if "subnetworks" in summary:
        noun = "gated subnetwork" if summary["gated"] else "subnetwork"
        widths = ",".join(map(str, summary["widths"]))
        size = f"{counted(summary['subnetworks'], noun)} of widths {widths}"
    if is_additive := "terms" in summary:
        orders = [len(term["columns"]) for term in summary["terms"]]
        counts = [counted(orders.count(at), noun) for at, noun in enumerate(_TERM_NOUNS, 1)]
        counts = counts[: max([2, *orders])]
        size = f"{', '.join(counts[:-1])} and {counts[-1]}"
    if is_blend := summary["members"] > 1:
        has_additive = any(isinstance(own, AdditiveEstimator) for own in model.estimators_)
        size += f" in {counted(len(model._relu_members), 'network')}"
        size += f"{' beside an additive one' * has_additive}, the leading one"
    return [
        what,
        *wrapped(f"{summary['estimator']} with {size} at alpha {summary['alpha']:.3g}"),
        *wrapped(" ".join(about_response(summary, excerpt))),
        *(_term_lines(summary) if is_additive else []),
        "",
        *_score_lines(summary),
        "",
        *certificate_lines(model),
        *(wrapped(_ABOUT_BLENDS) if is_blend else []),
        *(wrapped(ABOUT_TERMS) if is_additive else []),
        *wrapped(summary["choice"] or ""),
        *(["", *wrapped(summary["low_rank"]["guarantee"])] if summary.get("low_rank") else []),
    ]


def about_response(summary: dict[str, Any], name: Callable[[str], str]) -> list[str]:
    """Sentences on the loss, the exposure and the offset, unless all are the plainest."""
    loss, link = summary.get("loss"), summary.get("link")
    said = []
    if link == "log":
        power = summary["tweedie_power"]
        family = f"{loss}".capitalize() + " deviance" + (f" of power {power:g}" if power else "")
        said.append(f"The loss is the {family}, with a log link.")
    elif quantile := summary.get("quantile"):
        said.append(f"It predicts the {quantile:g} quantile, not the mean, under the pinball loss.")
    elif delta := summary.get("huber_delta"):
        said.append(f"The loss is Huber's, which is linear past an error of {delta:g}.")
    if (exposure := summary.get("exposure")) is not None:
        said.append(f"It learns a rate per unit of {name(exposure)}, and predicts totals.")
    if (offset := summary.get("offset")) is not None:
        scale = {"log": "logarithm", "logit": "log-odds"}.get(f"{link}", "output")
        said.append(f"The offset {name(offset)} is added to its {scale}.")
    return said


def about_terms(summary: dict[str, Any], name: Callable[[str], str]) -> list[str]:
    """Sentences on how an additive model's terms make a prediction, and on its constraints."""
    classes, intercept = summary["classes"], summary["intercept"]
    subject = "prediction" if summary["exposure"] is None else "rate"
    before = "The" if summary["offset"] is None else "Before the offset, the"
    if classes and len(classes) > 2:
        return ["Each term adds to each class's score, and the highest score wins."]
    if classes:
        odds = f"log-odds of {name(str(classes[1]))}"
        said = [f"{before} {odds} are {figure(intercept)}, plus an effect from each term."]
        subject = f"chance of {name(str(classes[1]))}"
    elif summary["link"] == "log":
        said = [
            f"{before} {subject} is {figure(np.exp(intercept))}, times a relativity from each term."
        ]
    else:
        said = [f"{before} {subject} is {figure(intercept)}, plus an effect from each term."]
    limits = []
    for key, verb in ("increasing", "falls"), ("decreasing", "rises"):
        if names := [name(each) for each in summary[key]]:
            which = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            limits.append(f"never {verb} as {which} rises")
    if limits:
        said.append(f"With the other columns fixed, the {subject} {', and '.join(limits)}.")
    return said


def _term_lines(summary: dict[str, Any]) -> list[str]:
    terms, unit = summary["terms"], "relativities" if summary["link"] == "log" else "effects"
    if not terms:
        return ["", "The penalty removed every term, so no feature changes the prediction."]
    rows = [
        (
            " and ".join(excerpt(name, _LONGEST_NAME)[1:-1] for name in term["columns"]),
            percent(term["share"]),
            f"{figure(term['low'], 3)} to {figure(term['high'], 3)}",
        )
        for term in terms[:_MOST_TERMS]
    ]
    if rest := terms[_MOST_TERMS:]:
        rows.append((f"{len(rest):,} more", percent(sum(term["share"] for term in rest)), ""))
    table = aligned([("Term", "share", unit), *rows])
    return ["", *wrapped(" ".join(about_terms(summary, excerpt))), *table]


def _score_lines(summary: dict[str, Any]) -> list[str]:
    scores, baseline = summary["validation_scores"], summary["baseline_scores"]
    if not scores:
        return ["No rows were held out, so nothing here says how well the model predicts."]
    constant = "class shares" if summary["task"] == CLASSIFICATION else "the mean"
    constant = "a constant" if OWN_LOSSES & set(scores) else constant
    columns = {"model": scores, f"baseline ({constant})": baseline}
    said = [f"Held out: {split}."] if (split := summary["validation_split"]) else []
    if known := summary["known_id_scores"]:
        columns["known IDs"] = known
        said.append(f"For known IDs: {summary['known_id_split']}.")
    rows = [
        (name, *(f"{own[name]:.4g}" if name in own else "" for own in columns.values()))
        for name in sorted(scores, key=lambda name: name not in OWN_LOSSES)
    ]
    return [*aligned([("Held-out rows", *columns), *rows]), *wrapped(" ".join(said))]


def certificate_lines(model: Any, title: str = "Certificate") -> list[str]:
    certificate, count = _weakest_certificate(model), len(certified_members(model))
    if caveat := neurons_caveat(model):
        # A tiny gap and "converged" would be read as praise of the model.
        is_finished = certificate.status == Status.CONVERGED
        ending = "" if is_finished else f" The fit did not finish: status {certificate.status}."
        return [f"{title}: output weights only (scope neurons)", *wrapped(caveat + ending)]
    title += f", the weakest of {count}" if count > 1 else ""
    bound, gap = rounded_down(certificate.lower_bound), rounded_up(certificate.gap, 2)
    return [
        f"{title}: scope {certificate.scope}, status {certificate.status}",
        f"objective {certificate.objective:.6g}, lower bound {bound:.6g}, gap {gap:.2g}",
        *wrapped(str(certificate)),
    ]


def neurons_caveat(model: Any) -> str | None:
    """What to say in place of the gap, if the weakest certificate has the scope "neurons"."""
    if _weakest_certificate(model).scope != Scope.NEURONS:
        return None
    is_tabular = isinstance(model, TabularEstimator)
    # The first tabular files, which have no importances, are of networks that L-BFGS trained.
    by_adam = is_tabular and hasattr(model, "feature_importances_")
    whose = "each member's" if is_tabular else "the"
    whose = "each ReLU member's" if is_tabular and model._additive_member else whose
    return (
        f"The hidden layers were trained by {'Adam' if by_adam else 'a local search'}, and are "
        f"not covered. The proof is only about {whose} output "
        "weights (a Lasso). As much could be proved of random hidden weights, so it "
        "says nothing about how good the model is."
    )
