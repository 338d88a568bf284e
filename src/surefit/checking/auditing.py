"""The public `audit`: read a network, measure it, and try to beat it.

With P the network's objective, P' that of a fit that starts from it, and L that fit's global bound,

    (P - P') / P  <=  (P - optimum) / P  <=  (P - L) / P

Layers before the last two are frozen, and their outputs stand for the rows. A leaky network is a
ReLU network of twice the width, with the same objective at `alpha / (1 + slope)`. So L holds for
leaky networks too, but P' must come from one of them.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype
from sklearn.exceptions import ConvergenceWarning

from surefit.certificates.claims import NetworkClaim
from surefit.certificates.dual_point import EPSILON
from surefit.certificates.record import Certificate, Status
from surefit.certificates.scopes import Scope
from surefit.checking.findings import Audit, HeldOutLosses, Suboptimality
from surefit.core.losses import LOSSES, Loss
from surefit.core.rows import Array, Block
from surefit.core.runtime.arguments import check_choice, check_positive, on_host
from surefit.core.runtime.deadline import Deadline, interruptible
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.threads import one_blas_thread
from surefit.core.runtime.validation import check_rows, check_weights
from surefit.core.runtime.wording import listed, rounded_up
from surefit.estimators.convex.base import DEFAULT_MAX_ITER
from surefit.estimators.convex.relu import ReLUClassifier, ReLURegressor
from surefit.estimators.convex.training_set import TrainingSet
from surefit.io.foreign.network import ForeignNetwork, term_sizes, through
from surefit.io.foreign.sources import read_network
from surefit.networks.atoms import Atoms
from surefit.networks.leaky import LeakyFamily
from surefit.networks.relu import ReLUNetwork
from surefit.solvers.certifying import certify
from surefit.solvers.growth.heuristic import HeuristicColumnGeneration
from surefit.solvers.objective import MAX_NEURONS
from surefit.solvers.stopping import Fit, Monitor

AUDITED_LOSSES = "squared_error", "huber", "log_loss", "squared_hinge"

_SAME_ALPHA = 0.01  # Relative, so that a rounded conversion draws no remark.
# Weight decay leaves unused neurons at 1e-300 and less, where their lengths underflow.
_VANISHED = 1e-200
_WEAKEST_SHARE = 1e-12  # Of the strongest neuron: weaker ones are lost in the float32 search.
_SUMMING_ERROR = 1e-12  # Relative: for the sums over rows and neurons, whose terms are positive.


def audit(
    network: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float | None = None,
    loss: str | None = None,
    certify: str = "auto",
    held_out: tuple[ArrayLike, ArrayLike] | None = None,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
    random_state: Any = None,
) -> Audit:
    """Measure how far a ReLU or LeakyReLU network is from the best one of any width.

    The objective is the mean loss plus `alpha * sum_j |u_j| |a_j|`, where `u_j` includes the
    neuron's bias. A network without hidden or output biases is compared with others like it.
    Batch norm is folded into the weights, and layers before the last two are frozen.

    Parameters
    ----------
    network : estimator, torch module, ONNX model, path, tuple or mapping
        A fitted `MLPRegressor`, `MLPClassifier` or ReLU estimator; a torch module or its
        `state_dict`; an ONNX model; `hidden_weights` (features, m), `hidden_bias` (m,),
        `output_weights` (m, c) and `output_bias` (c,), in that order or by name; or a file of
        one of the last three kinds. It is never changed.
    X, y : array-like
        The training rows, as the network saw them, and their targets or labels.
    alpha : float, optional
        The weight of the penalty. A scikit-learn MLP or a ReLU estimator brings its own. For torch
        it is the coupled `weight_decay`, times `c / 2` under `MSELoss`.
    loss : {"squared_error", "huber", "log_loss", "squared_hinge"}, optional
        By default the network's own, or else "log_loss" for labels and "squared_error" otherwise.
    certify : {"auto", "neurons", "patterns", "global"}, default="auto"
        The scope of the new model's certificate. Only "global" bounds the distance from above.
    held_out : (X, y), optional
        Rows that the network was not trained on, to see if a lower objective predicts better.
    sample_weight, max_time, random_state : optional
        As for `ReLURegressor`. `max_time` and Ctrl-C keep what has been proved so far.

    Returns
    -------
    Audit
        `objective` is the network's. `model` is a fitted ReLU estimator, started from the network
        and no worse. `suboptimality` is `(at_least, at_most)` for
        `(objective - global optimum) / objective`, with None for `at_most` unless
        `certify="global"`. Print it to read what is proved.

    Examples
    --------
    >>> from surefit import audit
    >>> X, y = [[-1.0], [0.0], [1.0]], [1.0, 0.0, 1.0]
    >>> one_neuron = [[1.0]], [0.0], [[1.0]], [0.0]
    >>> result = audit(one_neuron, X, y, alpha=0.01, loss="squared_error", random_state=0)
    >>> round(result.objective, 4), result.suboptimality.at_least > 0.8
    (0.1767, True)
    """
    settings = {"certify": certify, "max_time": max_time, "random_state": random_state}
    return compare(network, X, y, sample_weight, loss, alpha, held_out, **settings)


def compare(
    source: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    loss: str | None,
    alpha: float | None,
    held_out: tuple[Any, Any] | None,
    **settings: Any,
) -> Audit:
    """`audit`, with any arguments of the new estimator as `settings`."""
    if isinstance(source, ReLURegressor) and (source.exposure, source.offset) != (None, None):
        _refuse("an exposure or an offset")
    if alpha is not None:
        check_positive("alpha", alpha, ", but without a penalty no bound can be proved")
    reader = ReLURegressor(**settings)
    reader._check_parameters()
    X, y, sample_weight = map(on_host, (X, y, sample_weight))
    if getattr(X, "ndim", 2) > 2:
        raise InputError(
            f"X has shape {tuple(X.shape)}. Give each row as one vector: X.reshape(len(X), -1)."
        )
    rows = check_rows(reader, X, reset=True)
    names = list(reader.feature_names_in_) if hasattr(reader, "feature_names_in_") else None
    foreign = _align_columns(read_network(source, rows), rows, names)
    if sample_weight is not None:
        check_weights(sample_weight, len(rows))
    own_alpha = _own_alpha(foreign, sample_weight, len(rows))
    alpha = _known_alpha(own_alpha) if alpha is None else float(alpha)
    network, X = foreign.network, through(foreign.frozen, rows) if foreign.frozen else X
    loss = stated_loss(foreign, loss) or guessed_loss(foreign.n_outputs, y)
    y = _labels(y) if _classifies(loss) else y

    model = _estimator(foreign, loss, settings | {"alpha": alpha / (1 + foreign.slope)})
    given = model._scaled_training_set(X, y, sample_weight, whole=True)
    network = model._scaling.inverse.folded_into(network) if model._scaling else network
    assert isinstance(given, TrainingSet)
    if _classifies(loss):
        network = _align_classes(network, foreign.classes, model.classes_)
    elif (n_targets := given.objective.loss.n_outputs(given.Y)) != foreign.n_outputs:
        raise InputError(
            f"The network has {foreign.n_outputs} output{'s' * (foreign.n_outputs > 1)} and the "
            f"target has {n_targets}. "
            'Give a target for each output or, if they are logits, loss="log_loss".'
        )
    excess = 0.0
    if _has_two_logits(foreign, loss):
        # Only their difference counts. What they share costs a penalty and changes no loss.
        paid, network = alpha * network.penalty, _mixed(network, np.array([[-1.0], [1.0]]))
        excess = max(paid - (1 + foreign.slope) * given.objective.alpha * network.penalty, 0.0)

    family = given.objective.family
    atoms = family.atoms(network)  # With `|u_j| = |a_j|` below, as in every fitted network.
    atoms = atoms.take(atoms.strengths > _VANISHED).balanced()
    own = LeakyFamily(family.bias, foreign.slope) if foreign.slope else family
    start = audited = NetworkClaim(given.as_given(), own.network(atoms), family)
    objective, leaky = audited.objective() + excess, None
    unseen = None if held_out is None else _held_out_rows(held_out, reader, foreign, model, loss)
    if isinstance(own, LeakyFamily):
        atoms = _better_leaky(given, own, atoms, model)
        start = replace(audited, network=own.network(atoms))
        leaky = foreign.slope, len(atoms), start.objective()
    _fit_from(start, model, X, y, sample_weight)
    notes = (
        *_notes_on_objective(foreign, loss, alpha, own_alpha),
        *_notes_on_order(foreign, model, has_names=names is not None),
        *foreign.notes,
    )
    better = start if leaky else replace(start, network=model.network_)
    bounds = _suboptimality(objective, audited, better, model.certificate_)
    losses = _held_out_losses(unseen, audited.network, model.network_) if unseen else None
    return Audit(
        objective, model, bounds, network.n_neurons, alpha, notes, losses, foreign.frozen, leaky
    )


def _own_alpha(foreign: ForeignNetwork, sample_weight: Any, n_rows: int) -> float | None:
    if foreign.alpha is None or not foreign.sums_weights or sample_weight is None:
        return foreign.alpha
    return foreign.alpha / float(np.mean(np.broadcast_to(sample_weight, n_rows)))


def _known_alpha(own: float | None) -> float:
    if not own:
        raise InputError(
            "The network does not say what penalty it was trained with, or it had none. Give "
            "alpha: for torch it is weight_decay, halved under MSELoss."
        )
    return own


def _better_leaky(given: TrainingSet, family: LeakyFamily, start: Atoms, model: Any) -> Atoms:
    """The best leaky network that growing finds from `start`. It uses half of the model's time."""
    problem = given.merged().problem
    problem = replace(problem, alpha=(1 + family.slope) * problem.alpha)
    monitor = Monitor(model.tol, DEFAULT_MAX_ITER, Deadline(model.max_time).share(0.5))
    model.set_params(max_time=model.max_time and model.max_time / 2)
    rng = np.random.default_rng(model._seed())
    with interruptible(), np.errstate(all="ignore"), one_blas_thread():
        search = HeuristicColumnGeneration(problem, family, _strongest(start), rng, monitor)
        search.offer(start)
        return search.run().best


def _held_out_rows(
    held_out: Any, reader: Any, foreign: ForeignNetwork, model: Any, loss: str
) -> TrainingSet:
    if not isinstance(held_out, tuple | list) or len(held_out) != 2:
        raise InputError("held_out is not a pair. Give (X, y) of rows that it was not trained on.")
    X, y = map(on_host, held_out)
    rows = check_rows(reader, X, reset=False)
    if len(rows) < 2:
        raise InputError("held_out has only one row. Give at least two, and better hundreds.")
    X = through(foreign.frozen, rows) if foreign.frozen else X
    y = _labels(y) if _classifies(loss) else y
    return model._training_set(X, y, None, reset=False, whole=True)


def _held_out_losses(unseen: TrainingSet, audited: Any, new: Any) -> HeldOutLosses:
    X, loss = unseen.X[:, : new.n_features], unseen.objective.loss
    before, after = (loss.evaluate(each.predict(X), unseen.Y)[0].sum(1) for each in (audited, new))
    error = np.std(before - after, ddof=1) / math.sqrt(len(X))
    return HeldOutLosses(float(before.mean()), float(after.mean()), float(error))


def _refuse(feature: str) -> NoReturn:
    raise InputError(
        f"audit does not take a model with {feature}. Use verify to recheck it, or fit it again "
        'with certify="global" to bound its distance from the best network.'
    )


def _labels(y: Any) -> Any:
    if np.ndim(y) != 2:
        return y
    if np.shape(y)[1] > 1:
        raise InputError(
            f"y has shape {tuple(np.shape(y))}, but a classifier takes one label for each row. "
            "If the rows are one-hot, give y.argmax(axis=1)."
        )
    return np.asarray(y)[:, 0]


def _has_two_logits(foreign: ForeignNetwork, loss: str) -> bool:
    return _classifies(loss) and foreign.n_outputs == 2


def _estimator(foreign: ForeignNetwork, loss: str, settings: dict[str, Any]) -> Any:
    kind = ReLUClassifier if _classifies(loss) else ReLURegressor
    model = kind(loss=loss, bias=foreign.bias, fit_intercept=foreign.fit_intercept, **settings)
    model.set_params(standardize=foreign.standardize)
    if foreign.huber_delta is not None:
        model.set_params(huber_delta=foreign.huber_delta)
    if _has_two_logits(foreign, loss):
        if loss != "log_loss":
            raise InputError(
                f'The network has two outputs for two classes, and loss="{loss}" takes one. '
                'Use loss="log_loss", or a network with a single output.'
            )
        # The cheapest output weights with a difference of d are (-d/2, d/2), of length d/sqrt(2).
        model.set_params(alpha=model._alpha / math.sqrt(2))
    return model


def _notes_on_objective(
    foreign: ForeignNetwork, loss: str, alpha: float, own: float | None
) -> Iterator[str]:
    if _has_two_logits(foreign, loss):
        yield (
            "Its two logits act only through their difference, so the new model has one output. "
            "That model's alpha is smaller by the square root of 2, "
            "which gives both forms the same optimum."
        )
    if foreign.slope:
        yield (
            "The new model has plain ReLUs, two of which make a leaky one. Its alpha is smaller by "
            f"{1 + foreign.slope:g}, which gives every leaky network the same objective. It may do "
            "better than any of them, so a global bound from it is not tight."
        )
    if foreign.loss not in (None, loss):
        yield f"Its own loss is {foreign.loss}, so it was trained for another objective."
    if own is not None and not math.isclose(own, alpha, rel_tol=_SAME_ALPHA):
        yield f"Its own alpha is {own:.3g} in these units, so it was trained for another objective."
    biases = foreign.network.hidden_bias
    if foreign.bias and len(biases) and not biases.any():
        yield "Its hidden biases are all zero. Leave them out to compare it with networks without."


def _notes_on_order(foreign: ForeignNetwork, model: Any, *, has_names: bool) -> Iterator[str]:
    if foreign.feature_names is not None and not has_names:
        yield "The data have no column names, so their order was taken to be the network's."
    if foreign.classes is None and hasattr(model, "classes_"):
        classes = model.classes_.tolist()
        if foreign.n_outputs == 1 and classes not in ([0, 1], [-1, 1]):
            yield f"It names no classes, so a positive output was taken to mean {classes[1]!r}."
        elif foreign.n_outputs > 1 and classes != list(range(len(classes))):
            yield "It names no classes, so its outputs were matched to the labels in sorted order."


def _fit_from(start: NetworkClaim, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit `model`, leaving its arguments as they were. `start` is on the same problem."""
    model.network_ = start.family.network(_strongest(start.family.atoms(start.network).balanced()))
    model.set_params(warm_start=True).fit(X, y, sample_weight).set_params(warm_start=False)
    found = model.certificate_
    if found.objective <= start.objective():
        return
    # The search lost by rounding, or had too little time to make up for neurons that it left out.
    kept = _carried_over(found, start, model.tol)
    model._keep(start.network, kept)
    last = model.history_[-1]
    model.history_[-1] = last._replace(objective=kept.objective, lower_bound=kept.lower_bound)
    if found.status == Status.CONVERGED and kept.status != Status.CONVERGED:
        warnings.warn(
            "The search found nothing better than the network itself, whose certificate has a "
            f"gap of {rounded_up(kept.gap, 2):g}. That certificate is still valid.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _strongest(atoms: Atoms) -> Atoms:
    atoms = atoms.take(atoms.strengths > _WEAKEST_SHARE * atoms.strengths.max(initial=0))
    return atoms.take(np.argsort(-atoms.strengths, kind="stable")[:MAX_NEURONS])


def _carried_over(found: Certificate, start: NetworkClaim, tol: float) -> Certificate:
    """A certificate of the same scope for the starting network, from the fit's dual point."""
    limit = None if found.status in (Status.CONVERGED, Status.STALLED) else found.status
    if found.scope == Scope.GLOBAL:
        objective = start.objective()
        bound = min(found.lower_bound, objective)
        gap = start.gap(objective, bound)
        status = limit or (Status.CONVERGED if gap <= tol else Status.STALLED)
        return replace(found, objective=objective, lower_bound=bound, gap=gap, status=status)
    assert found.witness is not None
    witness = replace(found.witness, shrink=1.0)
    fit = Fit(start.network, found.proof, limit, witness)
    return certify(start.problem, start.family, fit, tol)


def _suboptimality(
    objective: float, audited: NetworkClaim, better: NetworkClaim, certificate: Certificate
) -> Suboptimality:
    """A better network proves the first bound, and only a global certificate the second."""
    is_global = certificate.scope == Scope.GLOBAL
    if objective <= audited.rounding():
        return Suboptimality(0.0, 0.0 if is_global else None)
    error = _SUMMING_ERROR * objective + _error_from_outputs(audited)
    reached = better.objective() * (1 + _SUMMING_ERROR) + _error_from_outputs(better)
    at_least = (objective - error - reached) / objective
    at_most = 1 - certificate.lower_bound / (objective + error)
    return Suboptimality(float(max(at_least, 0)), float(at_most) if is_global else None)


def _error_from_outputs(claim: NetworkClaim) -> float:
    """How far the mean loss can move when each output is off by its worst rounding error."""
    network, loss = claim.network, claim.problem.loss
    assert isinstance(network, ReLUNetwork)
    n_terms = network.n_features + network.n_neurons + 16

    def error(block: Block) -> Array:
        rows = block.X[:, : network.n_features]
        shifts = n_terms * EPSILON * term_sizes(network, rows)
        outputs = network.predict(rows)
        residuals = loss.evaluate(outputs, block.Y)[1]
        # Fully damped, the quadratic model lies above the loss. This takes twice its second term.
        curvature = loss.curvature(outputs, block.Y, 1.0)[0]
        return np.sum(block.weight * shifts * (np.abs(residuals) + curvature * shifts))

    return float(claim.problem.rows.sum(error))


def _align_columns(
    foreign: ForeignNetwork, rows: NDArray, names: list[str] | None
) -> ForeignNetwork:
    """The network for `rows` as they are, once it has agreed with its source on them."""
    network, own = foreign.network, foreign.feature_names
    places = np.arange(rows.shape[1])
    if own is not None and names is not None and own != names:
        if missing := [name for name in own if name not in names]:
            raise InputError(
                f"The data lack the network's {listed('column', missing)}; they have the "
                f"{listed('column', names)}. Give the columns that it was trained on."
            )
        if extra := [name for name in names if name not in own]:
            raise InputError(f"The network does not take the {listed('column', extra)}. Drop them.")
        places = np.array([names.index(name) for name in own])
    if foreign.n_features != rows.shape[1]:
        is_transposed = foreign.original is None and network.n_neurons == rows.shape[1]
        raise InputError(
            f"The network takes {foreign.n_features} feature{'s' * (foreign.n_features != 1)}, but "
            f"the data have {rows.shape[1]}. "
            "Give the columns that it was trained on, in their order."
            + " Or hidden_weights is transposed: it must be (features, neurons)."
            * is_transposed
        )
    foreign.check_against_original(rows[:, places])
    return foreign.with_columns(np.argsort(places))


def _align_classes(network: ReLUNetwork, own: NDArray | None, classes: NDArray) -> ReLUNetwork:
    """Outputs in the order of `classes`. Without labels of its `own`, they are in it already."""
    n_outputs = len(network.output_bias)
    if own is not None and len(own) != max(n_outputs, 2):
        raise InputError(
            f"The network names {len(own)} classes for its {n_outputs} outputs. "
            "Audit a classifier of two or more classes."
        )
    places = list(range(len(classes))) if own is None else _places(classes.tolist(), own.tolist())
    if sorted(places) != list(range(max(n_outputs, 2))):
        has = f"{max(n_outputs, 2)} classes" if own is None else listed("the label", own.tolist())
        raise InputError(
            f"The network has {has}, but the target has the {listed('label', classes.tolist())}. "
            "Give the rows that it was trained on, with every class among them."
        )
    # A single output is the logit of the second class.
    mixing = np.eye(n_outputs)[:, places] if n_outputs > 1 else np.array([[places[1] - places[0]]])
    return _mixed(network, mixing)


def _places(labels: list[Any], own: list[Any]) -> list[int]:
    """Where each label is among the network's own, or -1."""
    if not set(labels) & set(own):
        # A file cannot tell the number 1 from the text "1".
        labels, own = [str(label) for label in labels], [str(label) for label in own]
    return [own.index(label) if label in own else -1 for label in labels]


def _mixed(network: ReLUNetwork, mixing: NDArray) -> ReLUNetwork:
    weights, bias = network.output_weights @ mixing, network.output_bias @ mixing
    return replace(network, output_weights=weights, output_bias=bias)


def _classifies(loss: str | Loss) -> bool:
    return (LOSSES[loss] if isinstance(loss, str) else loss).classifies


def stated_loss(foreign: ForeignNetwork, loss: str | None) -> str | None:
    """The loss that was asked for, if it suits the network, or else the network's own."""
    if foreign.link == "sigmoid" and foreign.n_outputs > 1:
        raise InputError(
            f"The network is multilabel, with a sigmoid on each of {foreign.n_outputs} outputs, "
            "and surefit has no loss for that. Audit a network with one label for each row."
        )
    if foreign.link not in (None, "sigmoid") and foreign.n_outputs == 1:
        raise InputError(
            f"The network takes the {foreign.link} of a single output, which is constant. "
            "Use a sigmoid, or two outputs."
        )
    if foreign.loss not in (None, *AUDITED_LOSSES):
        _refuse(f'loss="{foreign.loss}"')
    if loss is None:
        return foreign.loss
    check_choice("loss", loss, AUDITED_LOSSES)
    if foreign.loss and _classifies(foreign.loss) != _classifies(loss):
        kind = "is a classifier" if _classifies(foreign.loss) else "is a regressor"
        kind = f"ends in a {foreign.link}" if foreign.link else kind
        raise InputError(
            f'The network {kind}, so loss="{loss}" cannot measure it. Use loss="{foreign.loss}".'
        )
    return loss


def guessed_loss(n_outputs: int, y: ArrayLike) -> str:
    """For raw outputs, which may be values or logits."""
    targets = np.asarray(y)
    if targets.ndim > 1 and targets.shape[1] > 1:
        return "squared_error"
    if n_outputs > 1 or infer_dtype(targets.ravel()) in ("string", "boolean"):
        return "log_loss"
    if set(targets.ravel().tolist()) not in ({0, 1}, {-1, 1}):
        return "squared_error"
    warnings.warn(
        'The target has two values, so the output was taken as a logit, with loss="log_loss". '
        'Give that, or loss="squared_error", to say how the network was trained.',
        stacklevel=4,
    )
    return "log_loss"
