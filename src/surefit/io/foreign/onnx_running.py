"""The values of an ONNX graph's tensors, from onnx's own evaluator."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from surefit.io.foreign.record import Original, first_line
from surefit.runtime.errors import InputError

_ROWS_AT_ONCE = 4096
_MOST_BATCHES = 256  # A graph may be fixed to one row at a time, and the evaluator is slow.


class Evaluator:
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
