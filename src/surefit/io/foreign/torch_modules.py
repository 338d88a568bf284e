"""A torch module's network, found by watching a copy of it run. This imports torch."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode

from surefit.core.runtime.errors import InputError
from surefit.io.foreign.network import Chain, ForeignNetwork, Original, first_line, not_supported

_ROWS_AT_ONCE = 4096
_TRACED_ROWS = 3
_DEFAULT_SLOPE = 0.01
# Any of these that does change values is caught when the outputs are compared.
_REARRANGING = {
    *("view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze", "getitem", "contiguous"),
    *("clone", "detach", "to", "cpu", "float", "double", "type", "as_tensor"),
}
_CLASS_NAMES = {"batch_norm": "BatchNorm without running statistics", "layer_norm": "LayerNorm"}
_EXPORT = "Pass its weights as plain arrays, or export it to ONNX."


def read_module(module: Any, rows: NDArray) -> ForeignNetwork:
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(f"The steps of a TorchScript module cannot be followed. {_EXPORT}")
    is_double = any(parameter.dtype == torch.float64 for parameter in module.parameters())
    dtype = torch.float64 if is_double else torch.float32
    try:
        private = deepcopy(module).to("cpu", dtype).eval()
    except Exception as error:
        raise InputError(f"The module cannot be copied ({first_line(error)}). {_EXPORT}") from error

    def run(rows: NDArray) -> NDArray:
        blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        outputs = [_forward(private, torch.tensor(block.copy(), dtype=dtype)) for block in blocks]
        return np.concatenate([_array(each).ravel() for each in outputs]).reshape(len(rows), -1)

    sample = torch.tensor(np.resize(rows, (_TRACED_ROWS, rows.shape[1])), dtype=dtype)
    with _Tracer(sample) as tracer:
        output = _forward(private, sample)
    foreign = tracer.chain_of(output).finished(has_dropout=tracer.saw_dropout)
    if output.numel() != _TRACED_ROWS * foreign.n_outputs:
        raise not_supported("returns only a part of its last layer's outputs")
    return replace(foreign, original=Original(run, torch.finfo(dtype).eps))


def _forward(module: Any, rows: Any) -> Any:
    try:
        with torch.no_grad():
            output = module(rows)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The module fails on rows of {rows.shape[1]} features ({first_line(error)}). Give X "
            f"the columns that it was trained on. {_EXPORT}"
        ) from error
    if not isinstance(output, torch.Tensor):
        raise InputError(f"The module returns a {type(output).__name__}, not a tensor. {_EXPORT}")
    return output


class _Tracer(TorchFunctionMode):
    """Knows, for each tensor that depends on the rows, its chain or why it has none.

    A step that is not supported counts only if it reaches the output, so that a `forward` may
    assert and log as it likes.
    """

    def __init__(self, rows: Any) -> None:
        super().__init__()
        # Holding each tensor keeps its id from being used again.
        self._known: dict[int, tuple[Any, Chain | InputError]] = {id(rows): (rows, Chain())}
        self.saw_dropout = False

    def chain_of(self, tensor: Any) -> Chain:
        if id(tensor) not in self._known:
            raise InputError(f"The module's output cannot be traced to its input. {_EXPORT}")
        if isinstance(chain := self._known[id(tensor)][1], InputError):
            raise chain
        return chain

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        operands = [
            each for each in _tensors([args, [*kwargs.values()]]) if id(each) in self._known
        ]
        if not operands:
            return func(*args, **kwargs)
        step: Chain | InputError
        try:
            step = self._step(getattr(func, "__name__", "?").strip("_"), operands, args, kwargs)
        except InputError as refusal:
            step = refusal
        try:
            result = func(*args, **kwargs)
        except Exception:
            if isinstance(step, InputError):
                raise step from None  # Such as a convolution, which fails on flat rows.
            raise
        self._known |= {id(tensor): (tensor, step) for tensor in _tensors(result)}
        return result

    def _step(self, name: str, operands: list[Any], args: Sequence[Any], kwargs: Any) -> Chain:
        chain, *others = map(self.chain_of, operands)
        if others:
            raise chain.meeting(name)
        values = [*args, *kwargs.values()]
        is_first = values[0] is operands[0]
        constants = [each for each in _tensors(values) if each is not operands[0]]
        match name, [_array(each) for each in constants]:
            case "linear", [weight, *bias] if is_first:
                return chain.times(weight.T).plus(bias[0] if bias else None)
            case "matmul" | "mm" | "mv", [weight] if is_first:
                return chain.times(weight)
            case "addmm", [bias, weight] if values[1] is operands[0]:
                return chain.times(weight).plus(bias)
            case "add" | "radd" | "iadd", [bias]:
                return chain.plus(bias)
            case "relu", []:
                return chain.relu()
            case "leaky_relu", []:
                return chain.relu(kwargs.get("negative_slope", (*args, _DEFAULT_SLOPE)[1]))
            case "batch_norm", [mean, variance, *_] if not kwargs.get("training", True):
                scale, shift = (kwargs.get(key) for key in ("weight", "bias"))
                scale = 1.0 if scale is None else _array(scale)
                shift = 0.0 if shift is None else _array(shift)
                return chain.normalised(mean, variance, scale, shift, kwargs["eps"])
            case "clamp" | "clamp_min" | "clip", [] if values[1:] == [0] and "max" not in kwargs:
                return chain.relu()
            case "sigmoid" | "softmax" | "log_softmax", []:
                return chain.then(name)
            case "dropout", []:
                self.saw_dropout |= kwargs.get("p", 1) > 0
                if kwargs.get("p", 1) > 0 and kwargs.get("training"):
                    remedy = "Give F.dropout training=self.training."
                    raise not_supported("applies dropout even in eval mode", remedy)
                return chain
        if name in _REARRANGING:
            return chain
        raise chain.refusal(_CLASS_NAMES.get(name, f"the step {name!r}"))


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _array(tensor: Any) -> NDArray:
    return tensor.detach().double().numpy()
