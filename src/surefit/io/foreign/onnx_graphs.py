"""The network in an ONNX graph, found by following its nodes. This imports onnx."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from surefit.core.runtime.errors import InputError
from surefit.io.foreign.network import Chain, ForeignNetwork, Original, first_line, not_supported

# Any of these that does change values is caught when the outputs are compared.
_REARRANGING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"}
_LINKS = {"Sigmoid": "sigmoid", "Softmax": "softmax", "LogSoftmax": "log_softmax"}
_WITH_WEIGHTS = {"Gemm", "MatMul", "Add", "BatchNormalization"}
_LOOKUPS = {"ArrayFeatureExtractor", "Gather"}
_ROWS_AT_ONCE = 4096
_MOST_BATCHES = 256  # A graph may be fixed to one row at a time, and the evaluator is slow.


@dataclass(frozen=True, eq=False)
class _Flow:
    """A tensor that depends on the rows. `scores` names the last one that held plain numbers."""

    chain: Chain
    scores: str
    is_label: bool = False
    classes: NDArray | None = None


def read_onnx_file(path: Path) -> ForeignNetwork:
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as ONNX ({first_line(error)}). Export it again, and keep any "
            ".data file beside it."
        ) from error
    return read_graph(model)


def read_graph(model: Any) -> ForeignNetwork:
    evaluator = _Evaluator(model)
    flows = {evaluator.input.name: _Flow(Chain(), evaluator.input.name)}
    for node in model.graph.node:
        if node.op_type != "Shape" and any(name in flows for name in node.input):
            try:
                flows[node.output[0]] = _follow(node, flows, evaluator)
            except (IndexError, KeyError, TypeError) as error:
                raise InputError(
                    f"The ONNX graph's {node.op_type!r} node is malformed. Export it again."
                ) from error
    ends = [flows[output.name] for output in model.graph.output if output.name in flows]
    if not ends:
        raise InputError("No output of the ONNX graph depends on its input. Export it again.")
    end = max(ends, key=lambda flow: (flow.chain.link is not None, not flow.is_label))
    if any(flow.chain.layers is not end.chain.layers for flow in ends):
        raise not_supported("has outputs that come from different layers", "Export only one.")
    foreign = end.chain.finished(has_dropout=any(n.op_type == "Dropout" for n in model.graph.node))
    return replace(
        foreign,
        loss="log_loss" if any(flow.is_label for flow in ends) else foreign.loss,
        classes=next((flow.classes for flow in ends if flow.classes is not None), None),
        original=evaluator.original(end.scores),
    )


def _follow(node: Any, flows: dict[str, _Flow], evaluator: "_Evaluator") -> _Flow:
    flow, *others = (flows[name] for name in node.input if name in flows)
    step, constants = node.op_type, [name for name in node.input if name and name not in flows]
    settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if flow.is_label:
        if step in _LOOKUPS and flow.classes is None and node.input[1] in flows and not others:
            return replace(flow, classes=_labels(evaluator.constant(constants[0])))
        if step in _REARRANGING:
            return flow
        raise flow.chain.refusal(f"the step {step!r}")
    if step == "ZipMap":
        labels = settings.get("classlabels_strings") or settings["classlabels_int64s"]
        return replace(flow, is_label=True, classes=_labels(labels))
    if step == "ArgMax":
        return replace(flow, is_label=True)
    # skl2onnx gives both classes' probabilities, as (1 - p, p).
    if flow.chain.link == "sigmoid" and step in ("Sub", "Concat"):
        return replace(flow, scores=node.output[0])
    if others:
        raise flow.chain.meeting(step)
    # The second input of these is no weight, and may depend on the number of rows.
    if step in _REARRANGING or (step == "Gather" and node.input[0] in flows):
        return replace(flow, scores=node.output[0])
    values = [evaluator.constant(name) for name in constants if step in _WITH_WEIGHTS]
    chain = _extended(flow.chain, step, values, settings, is_first=node.input[0] in flows)
    return _Flow(chain, node.output[0])


def _extended(
    chain: Chain, step: str, constants: list[NDArray], settings: dict[str, Any], *, is_first: bool
) -> Chain:
    match step, [each.astype(np.float64) for each in constants]:
        case "Gemm", [weight, *bias] if is_first and not settings.get("transA"):
            weight = settings.get("alpha", 1.0) * (weight.T if settings.get("transB") else weight)
            beta = settings.get("beta", 1.0)
            return chain.times(weight).plus(beta * bias[0] if bias and beta else None)
        case "MatMul", [weight] if is_first:
            return chain.times(weight)
        case "Gemm" | "MatMul", _:
            raise not_supported(
                f"has a {step} that takes the rows as columns", "Export it with rows as rows."
            )
        case "Add", [addend]:
            return chain.plus(addend)
        case "Relu", _:
            return chain.relu()
        case "LeakyRelu", _:
            return chain.relu(settings.get("alpha", 0.01))
        case "BatchNormalization", [scale, shift, mean, variance] if is_first:
            return chain.normalised(mean, variance, scale, shift, settings.get("epsilon", 1e-5))
    if step in _LINKS:
        return chain.then(_LINKS[step])
    raise chain.refusal(f"the step {step!r}")


def _labels(values: Any) -> NDArray:
    labels = np.ravel(values).tolist()
    return np.array([each.decode() if isinstance(each, bytes) else each for each in labels])


class _Evaluator:
    """The values of a graph's tensors, from onnx's own evaluator."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}
        inputs = [each for each in model.graph.input if each.name not in self._stored]
        if len(inputs) != 1:
            raise InputError(
                f"The ONNX graph has {len(inputs)} inputs. Export it with a single one, which "
                "takes a matrix of rows, and with its weights inside."
            )
        self.input = inputs[0]

    def constant(self, name: str) -> NDArray:
        with _damage_reported():
            if name in self._stored:
                return numpy_helper.to_array(self._stored[name])
            return np.asarray(self._function(name)({}))

    def original(self, name: str) -> Original:
        """The tensor `name` as a function of the input rows."""
        declared = self.input.type.tensor_type
        sizes = [dimension.dim_value for dimension in declared.shape.dim]  # 0 is any size.
        with _damage_reported():
            dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
            function = self._function(name)

        def run(rows: NDArray) -> NDArray:
            n, d = rows.shape
            fixed = math.prod(sizes) // d if sizes else 0
            batch = fixed or min(n, _ROWS_AT_ONCE)
            shape = [size or -1 for size in sizes] if sizes and sizes.count(0) < 2 else [-1, d]
            n_batches = min(math.ceil(n / batch), _MOST_BATCHES)
            batches = np.resize(rows, (n_batches, batch, d)).astype(dtype)
            with _damage_reported(), np.errstate(all="ignore"):
                outputs = [function({self.input.name: each.reshape(shape)}) for each in batches]
                return np.array(outputs, dtype=np.float64).reshape(n_batches * batch, -1)[:n]

        # A graph of doubles may still cast to single precision inside.
        return Original(run, float(np.finfo(np.float16 if dtype == np.float16 else np.float32).eps))

    def _function(self, name: str) -> Callable[[dict[str, NDArray]], NDArray]:
        """Only the nodes that `name` needs: the evaluator lacks some that make labels."""
        needed, nodes = {name}, []
        for node in reversed(self._model.graph.node):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "part",
            [self.input],
            [helper.make_empty_tensor_value_info(name)],
            [tensor for key, tensor in self._stored.items() if key in needed],
        )
        opsets = {each.domain: each.version for each in self._model.opset_import}
        evaluator = ReferenceEvaluator(graph, opsets=opsets)
        return lambda inputs: evaluator.run(None, inputs)[0]


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(
            f"The ONNX graph cannot be run ({first_line(error)}). Export it again, or pass its "
            "weights as plain arrays."
        ) from error
