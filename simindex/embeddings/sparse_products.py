"""Multithreaded products of sparse matrices with a dense float32 matrix."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from simindex.runtime.arrays import Array, make_balanced_slices
from simindex.runtime.kernels import CACHE_LINE_BYTES, kernel, prefetch
from simindex.runtime.parallel import make_slices, map_in_threads
from simindex.storage.sparse import SpilledCsr

type SparseMatrix = csr_array | SpilledCsr

# The dense matrix is processed in panels of this many columns, so that one panel fits in the cache.
PANEL_WIDTH = 64
_HALF_WIDTH = PANEL_WIDTH // 2
# The size of one thread's task, which takes a few milliseconds.
TASK_ENTRIES, TASK_ROWS = 1 << 18, 2048
_PREFETCH_DISTANCE = 32  # in entries of the sparse matrix


class PanelMatrix:
    """A dense float32 matrix, laid out as the right operand of sparse products.

    Reading it dominates the time of a product. `use_bfloat16` halves its bytes and keeps 3 digits:
    a uint32 then holds column c of a panel in its low half, and column c + 32 in its high half.
    """

    def __init__(self, dense: Array, threads: int, use_bfloat16: bool) -> None:
        self._column_slices = make_slices(dense.shape[1], PANEL_WIDTH)
        width, dtype = (_HALF_WIDTH, np.uint32) if use_bfloat16 else (PANEL_WIDTH, np.float32)
        self._panels = _allocate_aligned((len(self._column_slices), len(dense), width), dtype)

        def copy_rows(rows: slice) -> None:
            for panel, columns in zip(self._panels, self._column_slices, strict=True):
                block = dense[rows, columns]
                if use_bfloat16:
                    rounded = block.view(np.uint32) + 0x8000
                    low, high = rounded[:, :_HALF_WIDTH], rounded[:, _HALF_WIDTH:]
                    panel[rows, : low.shape[1]] = low >> 16
                    panel[rows, : high.shape[1]] |= high & 0xFFFF0000
                else:
                    panel[rows, : block.shape[1]] = block

        for_each_row_block(copy_rows, len(dense), threads)

    def multiply(self, matrix: SparseMatrix, out: Array, threads: int) -> None:
        """out = matrix @ self."""

        def multiply_rows(rows: slice) -> None:
            if isinstance(matrix, SpilledCsr):
                indptr = (block := matrix[rows]).indptr
            else:
                indptr = (block := matrix).indptr[rows.start : rows.stop + 1]
            csr_arrays = block.data, block.indices, indptr.astype(np.int64)
            if out.shape[1] == PANEL_WIDTH and out.flags.c_contiguous:
                _multiply_panel(*csr_arrays, self._panels[0], out[rows])
                return
            sums = np.empty((rows.stop - rows.start, PANEL_WIDTH), np.float32)
            for panel, columns in zip(self._panels, self._column_slices, strict=True):
                _multiply_panel(*csr_arrays, panel, sums)
                out[rows, columns] = sums[:, : columns.stop - columns.start]

        # Each row has a fixed cost too, which bounds the size of a task's `sums`.
        row_cost = TASK_ENTRIES // (4 * TASK_ROWS)
        cumulative_costs = matrix.indptr[:] + np.arange(len(out) + 1) * row_cost
        tasks = make_balanced_slices(cumulative_costs, TASK_ENTRIES)
        list(map_in_threads(multiply_rows, tasks, threads))


def multiply_chain(
    factors: Sequence[SparseMatrix],
    dense: Array,
    out: Array,
    threads: int,
    use_bfloat16: bool = False,
) -> None:
    """out = factors[0] @ factors[1] @ ... @ dense, in float32. See `PanelMatrix` for bfloat16.

    Each panel goes through all factors before the next one starts, so it stays in the cache, and
    no intermediate product is held in full.
    """
    buffers = [np.empty((factor.shape[0], PANEL_WIDTH), np.float32) for factor in factors[1:]]
    for columns in make_slices(dense.shape[1], PANEL_WIDTH):
        operand = dense[:, columns]
        targets = [out[:, columns], *(buffer[:, : operand.shape[1]] for buffer in buffers)]
        for factor, target in zip(factors[::-1], targets[::-1], strict=True):
            PanelMatrix(operand, threads, use_bfloat16).multiply(factor, target, threads)
            operand = target


def for_each_row_block(action: Callable[[slice], object], row_count: int, threads: int) -> None:
    """Call `action` on blocks of rows, whose boundaries do not depend on `threads`."""
    list(map_in_threads(action, make_slices(row_count, TASK_ROWS), threads))


def _allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros that start on a cache line, so that each row spans the fewest lines."""
    size = math.prod(shape)
    buffer = np.zeros(size + CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def _load_column_pair(panel: Array, row: int | np.uint64, column: int) -> tuple[Any, Any]:
    """In kernels only: return the columns `column` and `column + 32` of a row, as float32."""
    raise NotImplementedError


@overload(_load_column_pair)  # type: ignore[untyped-decorator]
def _compile_load_column_pair(panel: Any, row: Any, column: Any) -> Any:
    def load_float32(panel: Any, row: Any, column: Any) -> Any:
        return panel[row, column], panel[row, column + _HALF_WIDTH]

    def load_bfloat16(panel: Any, row: Any, column: Any) -> Any:
        bits = panel[row, column]
        return np.uint32(bits << 16).view(np.float32), np.uint32(bits & 0xFFFF0000).view(np.float32)

    return load_float32 if panel.dtype == types.float32 else load_bfloat16


@kernel
def _multiply_panel(data: Array, indices: Array, indptr: Array, panel: Array, sums: Array) -> None:
    """sums = CSR(data, indices, indptr) @ panel. Each pass over a row adds four entries."""
    # With a constant trip count, LLVM unrolls the column loops into scalar code.
    half_width, last_entry = sums.shape[1] // 2, len(indices) - 1
    panel_width = panel.shape[1]
    for row in range(len(sums)):
        for column in range(PANEL_WIDTH):
            sums[row, column] = 0
        start, end = indptr[row], indptr[row + 1]
        remainder_start = end - (end - start) % 4
        for entry in range(start, remainder_start, 4):
            for step in range(4):
                upcoming = np.uint64(min(entry + step + _PREFETCH_DISTANCE, last_entry))
                offset = indices[upcoming] * panel_width
                for line in range(0, _HALF_WIDTH, CACHE_LINE_BYTES // 4):
                    prefetch(panel, offset + line)
                    if panel_width == PANEL_WIDTH:
                        prefetch(panel, offset + _HALF_WIDTH + line)
            # Unsigned indexes need no test for wraparound.
            e0, e1 = np.uint64(entry), np.uint64(entry + 1)
            e2, e3 = np.uint64(entry + 2), np.uint64(entry + 3)
            w0, w1, w2, w3 = data[e0], data[e1], data[e2], data[e3]
            r0, r1 = np.uint64(indices[e0]), np.uint64(indices[e1])
            r2, r3 = np.uint64(indices[e2]), np.uint64(indices[e3])
            for column in range(half_width):
                low0, high0 = _load_column_pair(panel, r0, column)
                low1, high1 = _load_column_pair(panel, r1, column)
                low2, high2 = _load_column_pair(panel, r2, column)
                low3, high3 = _load_column_pair(panel, r3, column)
                low_sum, high_sum = sums[row, column], sums[row, column + _HALF_WIDTH]
                low_sum = low_sum + w0 * low0 + w1 * low1 + w2 * low2 + w3 * low3
                high_sum = high_sum + w0 * high0 + w1 * high1 + w2 * high2 + w3 * high3
                sums[row, column], sums[row, column + _HALF_WIDTH] = low_sum, high_sum
        for entry in range(remainder_start, end):
            weight, panel_row = data[entry], np.uint64(indices[entry])
            for column in range(half_width):
                low, high = _load_column_pair(panel, panel_row, column)
                sums[row, column] += weight * low
                sums[row, column + _HALF_WIDTH] += weight * high
