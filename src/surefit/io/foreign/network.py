"""A network from another library: its weights, and what its source says about them.

Every reader ends in `from_layers`. Those that follow a computation step by step build a `Chain`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, softmax

from surefit.core.runtime.arguments import on_host
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import MAX_FEATURE
from surefit.core.runtime.wording import listed
from surefit.networks.leaky import LeakyFamily
from surefit.networks.relu import ReLUFamily, ReLUNetwork

LINKS: dict[str | None, Callable[[NDArray], NDArray]] = {
    None: np.asarray,
    "sigmoid": expit,
    "softmax": partial(softmax, axis=1),
    "log_softmax": partial(log_softmax, axis=1),
}

_DROPOUT_NOTE = (
    "Its dropout was switched off. Training with dropout minimises another objective than this one."
)
_BATCH_NORM_NOTE = (
    "Its batch norm was folded into the weights, with the running statistics. Weight decay during "
    "training acted on the weights before that, so it minimised another objective than this one."
)
_NAMES = ("hidden_weights", "hidden_bias", "output_weights", "output_bias")
_LAYOUT = "hidden_weights (features, m), hidden_bias (m,), output_weights (m, c), output_bias (c,)"
_PREPARE_ROWS = "Take that step out of the network, and give the rows as they come out of it."


@dataclass(frozen=True)
class Original:
    """The source as a function of rows. It may answer for the leading rows only."""

    run: Callable[[NDArray], NDArray]
    epsilon: float


class Layer(NamedTuple):
    """`rows @ weights + bias`, and then a ReLU with this `slope` below zero, unless it is None."""

    weights: Any
    bias: Any = None
    slope: float | None = 0.0


def through(layers: Sequence[Layer], rows: NDArray) -> NDArray:
    for weights, bias, slope in layers:
        rows = rows @ weights + bias
        rows = np.maximum(rows, slope * rows)
    return rows


@dataclass(frozen=True, eq=False)
class ForeignNetwork:
    """`network` has the last two layers' weights, and takes the outputs of the `frozen` layers.

    Its activation has this `slope` below zero. `bias` and `fit_intercept` say whether it has hidden
    and output biases at all. `link` is what the source applies to the raw outputs. The fields from
    `loss` to `feature_names` are None where the source does not tell. `sums_weights` means that
    `alpha` is to be divided by the rows' mean weight.
    """

    network: ReLUNetwork
    bias: bool
    fit_intercept: bool
    link: str | None = None
    loss: str | None = None
    huber_delta: float | None = None
    alpha: float | None = None
    classes: NDArray | None = None
    feature_names: list[str] | None = None
    original: Original | None = None
    notes: tuple[str, ...] = ()
    sums_weights: bool = False
    standardize: bool = False  # Its penalty is on the weights of standardised columns.
    frozen: tuple[Layer, ...] = ()
    slope: float = 0.0

    @property
    def n_features(self) -> int:
        return len(self.frozen[0].weights) if self.frozen else self.network.n_features

    def with_columns(self, order: NDArray) -> Self:
        """For rows whose column i is its own column `order[i]`."""
        if self.frozen:
            first, *later = self.frozen
            return replace(self, frozen=(first._replace(weights=first.weights[order]), *later))
        weights = self.network.hidden_weights[order]
        return replace(self, network=replace(self.network, hidden_weights=weights))

    @property
    def n_outputs(self) -> int:
        return len(self.network.output_bias)

    def check_against_original(self, rows: NDArray) -> None:
        """Refuse weights that do not give the source's own outputs on these rows."""
        if self.original is None:
            return
        theirs = self.original.run(rows)
        rows, network = rows[: len(theirs)], self.network
        if self.slope:
            network = LeakyFamily(True, self.slope).network(ReLUFamily(True).atoms(network))
        ours = LINKS[self.link](network.predict(through(self.frozen, rows)))
        if self.link == "sigmoid" and theirs.shape[1] == 2 * self.n_outputs:
            ours = np.hstack([1 - ours, ours])
        if theirs.shape != ours.shape:
            raise not_supported(
                f"gives {theirs.shape[1]} values for each row, but its last layer has "
                f"{self.n_outputs}"
            )
        n_terms = network.n_features + network.n_neurons + 8
        n_terms += sum(len(layer.weights) + 8 for layer in self.frozen)
        reach = through([Layer(abs(W), abs(b)) for W, b, _ in self.frozen], abs(rows))
        sizes = term_sizes(network, reach).max(axis=1, keepdims=True) + bool(self.link)
        wrong = np.argwhere(~(np.abs(theirs - ours) <= 2 * n_terms * self.original.epsilon * sizes))
        if len(wrong):
            place = tuple(wrong[0])
            raise not_supported(
                f"gives {theirs[place]:.6g} on row {place[0]} (counting from 0), where its "
                f"layers alone give {ours[place]:.6g}, so it computes something more"
            )


def term_sizes(network: ReLUNetwork, rows: NDArray) -> NDArray:
    """For each output, (n, c), the sum of its terms' sizes, which sets its rounding error."""
    return ReLUNetwork(*map(np.abs, vars(network).values())).predict(np.abs(rows))


def not_supported(what: str, remedy: str = "") -> InputError:
    return InputError(
        f"The network {what}. audit takes linear layers with a ReLU or LeakyReLU between each two, "
        f"batch norm, and at most a sigmoid or softmax at the end. {remedy}".rstrip()
    )


def first_line(error: Any) -> str:
    """Another library's error, short enough to quote."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def from_arrays(
    hidden_weights: Any, hidden_bias: Any, output_weights: Any, output_bias: Any
) -> ForeignNetwork:
    """Float64 copies. A bias of None is one that the network does not have."""
    hidden = _numbers("hidden_weights", hidden_weights)
    output = _numbers("output_weights", output_weights)
    output = output[:, None] if output.ndim == 1 else output
    biases = _bias("hidden_bias", hidden_bias), _bias("output_bias", output_bias)
    _check_shapes(hidden, output, *biases)
    first, second = (
        np.zeros(size) if bias is None else bias
        for bias, size in zip(biases, output.shape, strict=True)
    )
    network = ReLUNetwork(hidden, first, output, second)
    return ForeignNetwork(network, hidden_bias is not None, output_bias is not None)


def from_layers(layers: Sequence[Layer]) -> ForeignNetwork:
    """All but the last two are frozen. The last one's slope is not used."""
    if len(layers) < 2:
        raise not_supported("gives an output that has not passed through a hidden layer")
    frozen = []
    for layer, following in pairwise(layers):
        # Each pair is checked as a network of its own.
        foreign = from_arrays(layer.weights, layer.bias, following.weights, following.bias)
        network = foreign.network
        frozen.append(Layer(network.hidden_weights, network.hidden_bias, layer.slope))
    return replace(foreign, frozen=tuple(frozen[:-1]), slope=layers[-2].slope or 0.0)


def read_arrays(arrays: Sequence[Any] | Mapping[Any, Any]) -> ForeignNetwork:
    """The four arrays, in order or by name, or a torch state_dict."""
    if not isinstance(arrays, Mapping):
        if len(arrays) != len(_NAMES):
            raise InputError(
                f"The network has {len(arrays)} parts, and one hidden layer has 4. Give {_LAYOUT}, "
                "with None for a bias that it lacks."
            )
        return from_arrays(*arrays)
    if {"hidden_weights", "output_weights"} <= set(arrays) <= set(_NAMES):
        return from_arrays(*map(arrays.get, _NAMES))
    names = [str(name) for name in arrays]
    if any(name.endswith("running_mean") for name in names):
        raise InputError(
            "A state_dict does not say where its BatchNorm layers act. Give the module itself, or "
            "its ONNX file."
        )
    if not names or not all(name.rpartition(".")[2] in ("weight", "bias") for name in names):
        held = f"the {listed('array', names, most=8)}" if names else "no arrays"
        raise InputError(
            f"The network has {held}. Give a torch state_dict of Linear layers, or just "
            f"{_LAYOUT}. Leave out a bias that it lacks."
        )
    return _read_state_dict(arrays)


def _read_state_dict(arrays: Mapping[str, Any]) -> ForeignNetwork:
    layers = list(dict.fromkeys(name.rpartition(".")[0] for name in arrays))
    shapes = {layer: np.shape(arrays.get(f"{layer}.weight", ())) for layer in layers}
    if len(layers) < 2 or any(len(shape) != 2 for shape in shapes.values()):
        raise not_supported(
            f"has the {listed('layer', layers)}, which are not two or more Linear layers"
        )
    # Files sort their names, so the order in which they come says nothing.
    is_numbered = len({re.sub(r"\d+", "#", layer) for layer in layers}) == 1
    numbered = sorted(layers, key=lambda layer: [int(n) for n in re.findall(r"\d+", layer)])
    tried = [numbered, numbered[::-1]] if len(layers) == 2 else [numbered] * is_numbered
    orders = [own for own in tried if all(shapes[a][0] == shapes[b][1] for a, b in pairwise(own))]
    orders = orders[:1] if is_numbered else orders
    if len(orders) != 1:
        described = " and ".join(f"{layer!r} {shape}" for layer, shape in shapes.items())
        raise InputError(
            f"The shapes of the layers {described} do not tell which feeds the other. "
            f"Give the module itself, its ONNX file, or {_LAYOUT}."
        )
    parts = []
    for layer in orders[0]:
        weight = _numbers(f"{layer}.weight", arrays[f"{layer}.weight"])
        parts.append(Layer(weight.T, arrays.get(f"{layer}.bias")))
    note = "A state_dict does not record its activation, so a ReLU and nothing else was assumed."
    return replace(from_layers(parts), notes=(note,))


def _numbers(name: str, values: Any) -> NDArray:
    try:
        array = np.asarray(on_host(values)).astype(np.float64, order="C", casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of real numbers. Give {_LAYOUT}.") from error
    if (unusable := array[~(np.abs(array) <= MAX_FEATURE)]).size:
        raise InputError(
            f"The network's {name} contains {unusable[0]:g}, so its training diverged. "
            "Train it again, with a smaller learning rate."
        )
    return array


def _bias(name: str, values: Any) -> NDArray | None:
    return None if values is None else np.atleast_1d(_numbers(name, values).squeeze())


def _check_shapes(
    hidden: NDArray, output: NDArray, hidden_bias: NDArray | None, output_bias: NDArray | None
) -> None:
    def fit_together(first: NDArray, second: NDArray) -> bool:
        return (
            first.ndim == second.ndim == 2
            and first.shape[1] == len(second)
            and second.shape[1] > 0
            and (hidden_bias is None or hidden_bias.shape == second.shape[:1])
            and (output_bias is None or output_bias.shape == second.shape[1:])
        )

    if fit_together(hidden, output):
        return
    transposed = {
        "Both weight matrices look": (hidden.T, output.T),
        "hidden_weights looks": (hidden.T, output),
        "output_weights looks": (hidden, output.T),
    }
    hints = [
        f" {which} transposed, as torch stores weights: apply .T."
        for which, pair in transposed.items()
        if fit_together(*pair)
    ]
    arrays = zip(_NAMES, (hidden, hidden_bias, output, output_bias), strict=True)
    given = ", ".join(f"{name} {array.shape}" for name, array in arrays if array is not None)
    raise InputError(
        f"The shapes {given} do not fit together. With m neurons and c outputs they must be "
        f"{_LAYOUT}.{''.join(hints[:1])}"
    )


@dataclass(frozen=True, eq=False)
class Chain:
    """What has been done to the input rows so far. A step that does not belong is refused."""

    layers: tuple[Layer, ...] = ()
    link: str | None = None
    # A batch norm that the next layer is to take in: its factors and its shifts.
    waiting: tuple[NDArray, NDArray] | None = None
    has_batch_norm: bool = False

    @property
    def _ends_linear(self) -> bool:
        return bool(self.layers) and self.layers[-1].slope is None and not self.link

    def times(self, matrix: NDArray) -> Self:
        if matrix.ndim not in (1, 2):
            raise not_supported(f"multiplies by an array of shape {matrix.shape}")
        if self.link:
            raise not_supported(f"has a {self.link} between its layers")
        if self._ends_linear:
            raise not_supported("has two linear layers with no ReLU between them")
        layer = Layer(matrix[:, None] if matrix.ndim == 1 else matrix, None, None)
        if self.waiting:
            factors, shifts = self._across(self.waiting, len(layer.weights))
            layer = Layer(factors[:, None] * layer.weights, shifts @ layer.weights, None)
        return replace(self, layers=(*self.layers, layer), waiting=None)

    def plus(self, bias: NDArray | None) -> Self:
        if bias is None:
            return self
        if not self._ends_linear:
            raise self.refusal("an added constant that is no layer's bias")
        weights, earlier, _ = self.layers[-1]
        (added,) = self._across([bias], weights.shape[1])
        return self._with_last(bias=added if earlier is None else earlier + added)

    def normalised(
        self, mean: NDArray, variance: NDArray, scale: Any, shift: Any, epsilon: float
    ) -> Self:
        """Batch norm with fixed statistics. It joins the layer before it, or else the next."""
        factors = scale / np.sqrt(variance + epsilon)
        shifts, chain = shift - mean * factors, replace(self, has_batch_norm=True)
        if self.link or self.waiting:
            raise self.refusal("a batch norm")
        if not self._ends_linear:
            return replace(chain, waiting=(factors, shifts))
        weights, bias, _ = self.layers[-1]
        factors, shifts = self._across([factors, shifts], weights.shape[1])
        bias = shifts if bias is None else bias * factors + shifts
        return chain._with_last(weights=weights * factors, bias=bias)

    def relu(self, slope: float = 0.0) -> Self:
        if not 0 <= slope < 1:
            raise not_supported(f"has a LeakyReLU of slope {slope:g}, which is not from 0 to 1")
        if not self.layers or self.link or self.waiting:
            raise self.refusal("a ReLU")
        earlier = self.layers[-1].slope
        return self._with_last(slope=slope * (1.0 if earlier is None else earlier))

    def then(self, link: str) -> Self:
        if len(self.layers) < 2 or not self._ends_linear:
            raise self.refusal(f"a {link}")
        return replace(self, link=link)

    def refusal(self, step: str) -> InputError:
        """The error for a step that has no place here."""
        if not self.layers:
            return not_supported(f"has {step} before its first layer", _PREPARE_ROWS)
        return not_supported(f"has {step} after its layer {len(self.layers)}")

    def _with_last(self, **changes: Any) -> Self:
        return replace(self, layers=(*self.layers[:-1], self.layers[-1]._replace(**changes)))

    @staticmethod
    def _across(arrays: Sequence[NDArray], width: int) -> list[NDArray]:
        """Each as one number for each unit of a layer."""
        for each in arrays:
            if each.size not in (1, width):
                raise not_supported(f"applies an array of shape {each.shape} to {width} units")
        return [np.broadcast_to(each.ravel(), width) for each in arrays]

    def meeting(self, step: str) -> InputError:
        """The error for a step that joins this chain to another."""
        return not_supported(f"has a skip connection or parallel branches, which meet in {step}")

    def finished(self, *, has_dropout: bool) -> ForeignNetwork:
        foreign = from_layers(self.layers)
        if self.layers[-1].slope is not None:
            raise not_supported("has a ReLU at its end")
        notes = (_DROPOUT_NOTE,) * has_dropout + (_BATCH_NORM_NOTE,) * self.has_batch_norm
        return replace(foreign, link=self.link, loss="log_loss" if self.link else None, notes=notes)
