"""A gated network rewritten as a ReLU network, on given rows.

    [g . x > 0] (w . x) = relu((w + t g) . x) - relu(t g . x)

holds on every row that is off the gate's plane, once t exceeds 0 and each `-(w . x) / (g . x)`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from surefit.core.runtime.errors import InputError
from surefit.networks.gated import GatedNetwork
from surefit.networks.inputs import append_ones, open_gates
from surefit.networks.relu import ReLUNetwork
from surefit.ntk.inputs import check_features, check_matrix

_ENTRIES_AT_ONCE = 2**18
# Of the most that the rows and weights could give each output, were no term to cancel.
_TOLERANCE = 1e-6


def to_relu(network: Any, X: ArrayLike) -> ReLUNetwork:
    """The ReLU network of twice the width that has a gated network's outputs on the rows of X.

    `[g . x > 0] (w . x) = relu((w + t g) . x) - relu(t g . x)` once t is large enough for every
    row. On other rows, near a gate's plane, the two networks differ.

    Parameters
    ----------
    network : GatedNetwork, or a fitted GatedReLURegressor or GatedReLUClassifier
        It is not changed.
    X : array of shape (n, features)
        A row is refused if it lies on the plane of a gate whose neuron jumps there.

    Returns
    -------
    ReLUNetwork
        With two balanced neurons for each gate in use. With c outputs there are c + 1, since the
        outputs share the second.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import GatedReLURegressor, ntk
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> model = GatedReLURegressor(alpha=0.01, gates=5, random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> relu = ntk.to_relu(model, X)
    >>> relu.n_neurons == 2 * model.network_.n_neurons
    True
    >>> np.allclose(relu.predict(X)[:, 0], model.predict(X))
    True
    """
    gated = _gated_network(network, X)
    given = check_features(check_matrix(X), gated.n_features, "X", "the network")
    rows = append_ones(given) if gated.bias else given
    used = np.flatnonzero(gated.weights.any(axis=(1, 2)) & gated.gates.any(axis=0))
    gates, weights = gated.gates[:, used], gated.weights[used]
    m, d, c = weights.shape

    multiples, nearest = _gate_multiples(rows, gates, weights, used)
    hidden = np.concatenate([weights, np.zeros((m, d, 1))], axis=2)
    hidden += (gates * multiples).T[:, :, None]
    hidden = hidden.transpose(1, 0, 2).reshape(d, m * (c + 1))
    output = np.tile(np.vstack([np.eye(c), -np.ones(c)]), (m, 1))
    lengths = np.linalg.norm(hidden, axis=0)
    balance = np.sqrt(np.linalg.norm(output, axis=1) / np.where(lengths > 0, lengths, 1))
    hidden, output = hidden * balance, output / balance[:, None]
    sizes = (np.abs(rows) @ np.abs(weights).sum(axis=0)).max(axis=0)
    output[:, sizes == 0] = 0  # A constant output must not pick up the others' rounding.
    bias = hidden[-1] if gated.bias else np.zeros(len(output))
    relu = ReLUNetwork(hidden[: gated.n_features], bias, output, gated.output_bias.copy())

    errors = np.abs(relu.predict(given) - gated.predict(given)).max(axis=0)
    if (lost := ~(errors <= _TOLERANCE * (sizes + np.abs(gated.output_bias)))).any():
        k = int(lost.argmax())
        scales = " The outputs share those neurons, so it helps to give them one scale." * (c > 1)
        worst = int((multiples * np.linalg.norm(gates, axis=0)).argmax())
        raise InputError(
            f"Row {nearest[worst]} lies almost on the plane of gate {used[worst]} (counting from "
            f"0). ReLU neurons steep enough to follow the jump there lose {errors[k]:.2g} of "
            f"output {k} to rounding. Leave out that row, or fit again with other gates.{scales}"
        )
    return relu


def _gated_network(network: Any, X: ArrayLike) -> GatedNetwork:
    if hasattr(network, "fit") and hasattr(network, "get_params"):
        check_is_fitted(network)
    gated = getattr(network, "network_", network)
    if not isinstance(gated, GatedNetwork):
        raise InputError(
            f"to_relu takes a two-layer gated network, not a {type(network).__name__}. Pass a "
            "fitted GatedReLURegressor or GatedReLUClassifier, or its network_."
        )
    if getattr(network, "scaling_", None):
        raise InputError(
            "The model standardises its columns first. Pass its network_, and scaling_(X) as X."
        )
    if hasattr(network, "feature_names_in_") and hasattr(X, "columns"):
        validate_data(network, X, reset=False, skip_check_array=True)
    return gated


def _gate_multiples(
    X: NDArray, gates: NDArray, weights: NDArray, numbers: NDArray
) -> tuple[NDArray, NDArray]:
    """A large enough t for each gate, and the row that needs it most."""
    m, d, c = weights.shape
    slopes = weights.transpose(1, 0, 2).reshape(d, m * c)
    needed, nearest = np.zeros(m), np.zeros(m, dtype=int)
    step = max(_ENTRIES_AT_ONCE // max(m * c, 1), 1)
    for start in range(0, len(X) if m else 0, step):
        rows = X[start : start + step]
        clear = open_gates(rows, gates) | open_gates(rows, -gates)
        if not clear.all():
            jumps = (open_gates(rows, slopes) | open_gates(rows, -slopes)).reshape(-1, m, c)
            if len(blocked := np.argwhere(~clear & jumps.any(axis=2))):
                row, gate = blocked[0]
                raise InputError(
                    f"Row {start + row} lies on the plane of gate {numbers[gate]} (counting from "
                    "0), where the gated network jumps. A ReLU network is continuous, so it "
                    "needs a gap between each row and the jump. Leave out such rows, or use "
                    "random gates, whose planes miss them."
                )
        preactivations = np.where(clear, rows @ gates, np.inf)
        ratios = (-(rows @ slopes).reshape(-1, m, c) / preactivations[:, :, None]).max(axis=2)
        most = ratios.max(axis=0)
        nearest = np.where(most > needed, start + ratios.argmax(axis=0), nearest)
        needed = np.maximum(needed, most)
    # Twice the least keeps the rows off the new kinks. The rest keeps t above 0.
    natural = np.linalg.norm(weights, axis=(1, 2)) / np.linalg.norm(gates, axis=0)
    return 2 * needed + 1e-3 * natural, nearest
