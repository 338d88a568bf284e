"""The network in an ONNX graph. This imports onnx."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from surefit.io.foreign.chain import Chain, joined_paths
from surefit.io.foreign.onnx_running import Evaluator
from surefit.io.foreign.record import DROPOUT_NOTE, ForeignNetwork, first_line, not_supported
from surefit.runtime.errors import InputError

# Any of these that does change values is caught when the outputs are compared.
_REARRANGING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"}
_LINKS = {"Sigmoid": "sigmoid", "Softmax": "softmax", "LogSoftmax": "log_softmax"}
_LOOKUPS = {"ArrayFeatureExtractor", "Gather"}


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
    evaluator = Evaluator(model)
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
    if any(flow.chain.biases is not end.chain.biases for flow in ends):
        raise not_supported("has outputs that come from different layers", "Export only one.")
    foreign = end.chain.finished()
    return replace(
        foreign,
        loss="log_loss" if any(flow.is_label for flow in ends) else foreign.loss,
        classes=next((flow.classes for flow in ends if flow.classes is not None), None),
        original=evaluator.original(end.scores),
        notes=(DROPOUT_NOTE,) if any(n.op_type == "Dropout" for n in model.graph.node) else (),
    )


def _follow(node: Any, flows: dict[str, _Flow], evaluator: Evaluator) -> _Flow:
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
        raise joined_paths(step)
    # The second input of these is no weight, and may depend on the number of rows.
    if step in _REARRANGING or (step == "Gather" and node.input[0] in flows):
        return replace(flow, scores=node.output[0])
    values = [evaluator.constant(name) for name in constants if step in ("Gemm", "MatMul", "Add")]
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
    if step in _LINKS:
        return chain.then(_LINKS[step])
    raise chain.refusal(f"the step {step!r}")


def _labels(values: Any) -> NDArray:
    labels = np.ravel(values).tolist()
    return np.array([each.decode() if isinstance(each, bytes) else each for each in labels])
