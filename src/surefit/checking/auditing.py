"""The public `audit`."""

from typing import Any

from numpy.typing import ArrayLike

from surefit.checking.findings import Audit


def audit(
    network: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float,
    loss: str | None = None,
    certify: str = "auto",
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
    random_state: Any = None,
) -> Audit:
    """Measure how far a one-hidden-layer ReLU network is from the best one of any width.

    The objective is the mean loss plus `alpha * sum_j |u_j| |a_j|`, where `u_j` includes the
    neuron's bias. A network without hidden or output biases is compared with others like it.

    Parameters
    ----------
    network : estimator, torch module, ONNX model, path, tuple or mapping
        A fitted `MLPRegressor`, `MLPClassifier` or ReLU estimator; a torch module or its
        `state_dict`; an ONNX model; `hidden_weights` (features, m), `hidden_bias` (m,),
        `output_weights` (m, c) and `output_bias` (c,), in that order or by name; or a file of
        one of the last three kinds. It is never changed.
    X, y : array-like
        The training rows, as the network saw them, and their targets or labels.
    alpha : float
        The weight of the penalty. It is scikit-learn's `alpha` over its batch size (the number of
        rows for L-BFGS), or torch's coupled `weight_decay`, times `c / 2` under `MSELoss`.
    loss : {"squared_error", "huber", "log_loss", "squared_hinge"}, optional
        By default the network's own, or else "log_loss" for labels and "squared_error" otherwise.
    certify : {"auto", "neurons", "patterns", "global"}, default="auto"
        The scope of the new model's certificate. Only "global" bounds the distance from above.
    sample_weight, max_time, random_state : optional
        As for `ReLURegressor`. `max_time` and Ctrl-C keep what has been proved so far.

    Returns
    -------
    Audit
        `objective` is the network's. `model` is a fitted ReLU estimator, started from the network
        and no worse. `suboptimality` is `(at_least, at_most)` for
        `(objective - global optimum) / objective`, with None for `at_most` unless
        `certify="global"`. Print it to read what is proved.
    """
    # Late, so that `verify` does not wait for the readers.
    from surefit.checking.comparison import compare

    return compare(
        network,
        X,
        y,
        sample_weight,
        alpha=alpha,
        loss=loss,
        certify=certify,
        max_time=max_time,
        random_state=random_state,
    )
