"""Structs of arrays that are passed to kernels by address.

numba type-checks and unboxes every array argument, which for the dozens that a query reads takes
longer than the query. Instead, a named tuple of arrays is serialized once into a descriptor of
int64 words, and kernels receive the descriptor's address. An array of such addresses also lets one
call process all segments.

Each field of the named tuple is annotated as `int`, `float`, one of the array types below, or
another such named tuple.
"""

from collections.abc import Callable, Iterator
from functools import cache, reduce
from itertools import count
from typing import Annotated, Any, get_type_hints

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel


def _make_array_type(item_type: Any, ndim: int = 1) -> Any:
    return types.Array(item_type, ndim, "C", readonly=True)


BoolArray = Annotated[Array, _make_array_type(types.bool_)]
UInt8Array = Annotated[Array, _make_array_type(types.uint8)]
UInt16Array = Annotated[Array, _make_array_type(types.uint16)]
UInt32Array = Annotated[Array, _make_array_type(types.uint32)]
Int32Array = Annotated[Array, _make_array_type(types.int32)]
Int64Array = Annotated[Array, _make_array_type(types.int64)]
Float32Array = Annotated[Array, _make_array_type(types.float32)]
Float64Array = Annotated[Array, _make_array_type(types.float64)]
Int8Matrix = Annotated[Array, _make_array_type(types.int8, 2)]
Int16Matrix = Annotated[Array, _make_array_type(types.int16, 2)]
Int64Matrix = Annotated[Array, _make_array_type(types.int64, 2)]
Float32Matrix = Annotated[Array, _make_array_type(types.float32, 2)]
Float64Matrix = Annotated[Array, _make_array_type(types.float64, 2)]
# Unsigned integers of any width as rows of little-endian bytes, so one signature serves all files.
PackedUInts = Annotated[Array, _make_array_type(types.uint8, 2)]


def view_packed_uints(values: Array) -> PackedUInts:
    return values.view(np.uint8).reshape(-1, values.itemsize)


@subkernel
def read_packed_uint(values: PackedUInts, index: int) -> int:
    value = 0
    for byte in range(values.shape[1]):
        value |= np.int64(values[index, byte]) << 8 * byte  # type: ignore[assignment]
    return value


class Pinned:
    """A named tuple and its descriptor. `address` is valid for the lifetime of this object.

    Kernels see a field that is None as an empty array, or as zero.
    """

    __slots__ = ("_descriptor", "address", "value")

    def __init__(self, value: tuple[Any, ...]) -> None:
        self.value = value
        words = _serialize_value(value, _resolve_numba_type(type(value)))
        self._descriptor = np.array(list(words), np.int64)
        self.address: int = self._descriptor.ctypes.data


def make_loader[Fields: tuple[Any, ...]](fields: type[Fields]) -> Callable[[Any], Fields]:
    """Create an intrinsic with which kernels load a `fields` tuple from a `Pinned.address`."""
    tuple_type = _resolve_numba_type(fields)

    def load_pinned(_: Any, address: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            int64 = arguments[0].type
            descriptor = builder.inttoptr(arguments[0], int64.as_pointer())
            words = (builder.load(builder.gep(descriptor, [int64(index)])) for index in count())
            return _emit_load(context, builder, tuple_type, words)

        return tuple_type(types.int64), generate_code

    loader: Callable[[Any], Fields] = intrinsic(load_pinned)
    return loader


@cache
def _resolve_numba_type(hint: Any) -> Any:
    if hint in (int, float):
        return types.int64 if hint is int else types.float64
    if hasattr(hint, "__metadata__"):
        return hint.__metadata__[0]
    field_hints = get_type_hints(hint, include_extras=True).values()
    return types.BaseTuple.from_types(list(map(_resolve_numba_type, field_hints)), hint)


@cache
def _get_dtype(scalar_type: Any) -> np.dtype[Any]:
    return np.dtype(str(scalar_type))


def _serialize_value(value: Any, numba_type: Any) -> Iterator[int]:
    """Yield the descriptor's words: a scalar's bits, or an array's data pointer and shape."""
    if isinstance(numba_type, types.BaseTuple):
        for field, field_type in zip(value or [None] * len(numba_type), numba_type, strict=True):
            yield from _serialize_value(field, field_type)
    elif not isinstance(numba_type, types.Array):
        yield int(np.array(value or 0, _get_dtype(numba_type)).view(np.int64))
    elif value is None:
        yield from [0] * (1 + numba_type.ndim)
    elif (
        value.dtype == _get_dtype(numba_type.dtype)
        and value.ndim == numba_type.ndim
        and value.flags.c_contiguous
    ):
        yield from (value.ctypes.data, *value.shape)
    else:
        raise TypeError(
            f"expected {numba_type}, not an array of {value.dtype} with strides {value.strides}"
        )


def _emit_load(context: Any, builder: Any, numba_type: Any, words: Iterator[Any]) -> Any:
    """Emit the inverse of `_serialize_value`. The arrays have no owner and no reference count."""
    if isinstance(numba_type, types.BaseTuple):
        fields = [_emit_load(context, builder, field_type, words) for field_type in numba_type]
        return context.make_tuple(builder, numba_type, fields)
    if not isinstance(numba_type, types.Array):
        return builder.bitcast(next(words), context.get_value_type(numba_type))
    array = cgutils.create_struct_proxy(numba_type)(context, builder)  # Zero-initialized.
    array.data = builder.inttoptr(next(words), array.data.type)
    shape = [next(words) for _ in range(numba_type.ndim)]
    item_size = shape[0].type(np.dtype(str(numba_type.dtype)).itemsize)
    strides = [item_size]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array.itemsize = item_size
    array.nitems = reduce(builder.mul, shape)
    array.shape = cgutils.pack_array(builder, shape)
    array.strides = cgutils.pack_array(builder, strides)
    return array._getvalue()
