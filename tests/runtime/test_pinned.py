"""Structs of arrays that are passed to kernels by address."""

from typing import NamedTuple

import numpy as np
import pytest

from simindex.runtime.kernels import kernel
from simindex.runtime.pinned import (
    Float32Matrix,
    Int32Array,
    PackedUInts,
    Pinned,
    make_loader,
    read_packed_uint,
    view_packed_uints,
)

MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)


class Inner(NamedTuple):
    scale: float
    matrix: Float32Matrix


class Outer(NamedTuple):
    row: int
    inner: Inner
    packed: PackedUInts
    missing: Int32Array


load_outer = make_loader(Outer)


@kernel
def read_fields(address):
    row, (scale, matrix), packed, missing = load_outer(address)
    layout = matrix.shape, matrix.strides, matrix.size
    return scale * matrix[row, 2], read_packed_uint(packed, row), len(missing), layout


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i8"])
def test_a_kernel_reads_every_field_type_with_one_signature(dtype):
    maximum = np.iinfo(dtype).max
    packed = view_packed_uints(np.array([0, maximum, 1], dtype))
    pinned = Pinned(Outer(1, Inner(0.5, MATRIX), packed, None))
    layout = MATRIX.shape, MATRIX.strides, MATRIX.size
    assert read_fields(pinned.address) == (3.0, maximum, 0, layout)
    assert len(read_fields.signatures) == 1


@pytest.mark.parametrize("matrix", [MATRIX.astype("f8"), MATRIX.T, MATRIX[0]])
def test_a_mismatched_dtype_or_layout_is_rejected(matrix):
    with pytest.raises(TypeError, match=r"expected .*float32, 2d, C"):
        Pinned(Inner(1.0, matrix))
