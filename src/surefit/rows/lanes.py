"""A 64-byte SIMD vector for numba kernels.

LLVM does not keep accumulators in registers across a loop whose length is known only at run time,
so the fused kernels name their vectors themselves. LLVM maps them to whatever the processor has.
Offsets count elements from the start of a C-contiguous array, and are not checked.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike, NDArray

LANE_BYTES = 64
_FLAGS = ("contract", "nnan", "nsz")

kernel = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LANE_BYTES, dtype=np.uint8)
    start = -raw.ctypes.data % LANE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * LANE_BYTES // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = context.get_value_type(Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _spread(context: Any, builder: Any, lanes: Lanes, number: Any) -> Any:
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * lanes.count)


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(_address(context, builder, array, *arguments), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])

    return types.void(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    """The same number in every lane."""
    lanes = Lanes(value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, lanes, arguments[0])

    return lanes(value), generate


@intrinsic
def lane_count(typing_context: Any, array: Any) -> Any:
    """How many of the array's numbers fill a vector, as a constant for the compiler."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, Lanes(array.dtype).count)

    return types.intp(array), generate


@intrinsic
def filled(typing_context: Any, array: Any, value: Any) -> Any:
    """The same number in every lane, in the array's precision."""
    lanes = Lanes(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[1], value, array.dtype)
        return _spread(context, builder, lanes, number)

    return lanes(array, value), generate


def _call(builder: Any, name: str, lanes: Lanes, arguments: Any) -> Any:
    kind, name = arguments[0].type, f"llvm.{name}.v{lanes.count}f{lanes.dtype.bitwidth}"
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    return builder.call(get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def absolute(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "fabs", vector, arguments)

    return vector(vector), generate


@intrinsic
def root(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "sqrt", vector, arguments)

    return vector(vector), generate


@intrinsic
def fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` with one rounding, on every processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "fma", a, arguments)

    return a(a, a, a), generate


@intrinsic
def where_positive(typing_context: Any, test: Any, yes: Any, no: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(arguments[0].type, None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), *arguments[1:])

    return test(test, test, test), generate


def _across_lanes(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduction(typing_context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value, count = arguments[0], vector.count
            while count > 1:
                count //= 2
                low = _shuffle(builder, value, list(range(count)))
                value = emit(builder, low, _shuffle(builder, value, list(range(count, 2 * count))))
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.dtype(vector), generate

    return reduction


def _lane_by_lane(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, *arguments)

        return left(left, left), generate

    return operation


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


add = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
minus = _lane_by_lane(lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
times = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
larger = _lane_by_lane(_larger)
smaller = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(_larger)
