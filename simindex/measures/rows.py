"""Conversion of texts and dense or sparse vectors to the dense blocks that the formulas take."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import count, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simindex.analysis.tokenizer import tokenize
from simindex.errors import InputError, InputTypeError
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import make_slices

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

type Vector = str | ArrayLike | sparray | spmatrix

# Maps left rows (n, d), right rows (m, d) and the vectors' length (None for texts) to an (n, m)
# matrix. Columns that are zero in all rows may be omitted, so d can be less than the length.
Formula = Callable[[Array, Array, int | None], Array]

# Sparse rows are densified in blocks, restricted to the columns that the block uses.
_MAX_BLOCK_ROWS = 64
# Blocks of wide rows are smaller, so that a dense block takes about 32 MB.
_MAX_BLOCK_CELLS = 1 << 22


class _Row(NamedTuple):
    values: Array
    columns: Array | None  # None for a dense vector.
    length: int | None  # None for a text.


def count_word_ids(word_ids: Array) -> Any:
    """Return a stand-in for the text with these `word_ids`, for comparison with other stand-ins."""
    columns, counts = np.unique(word_ids, return_counts=True)
    return _Row(counts.astype(np.float64), columns, None)


def evaluate_pair(formula: Formula, a: Vector, b: Vector) -> float:
    return float(evaluate_all_pairs(formula, [a], [b])[0, 0])


def evaluate_all_pairs(formula: Formula, a: Iterable[Vector], b: Iterable[Vector]) -> Array:
    """Return the float64 matrix of `formula` for each item of `a` with each item of `b`."""
    word_columns = defaultdict[str, int](count().__next__)
    left, right = ([_convert_to_row(item, word_columns) for item in items] for items in (a, b))
    length = _get_common_length(left + right)
    results = np.empty((len(left), len(right)))
    block_size = _choose_block_size(left + right, length)
    for rows, columns in product(
        make_slices(len(left), block_size), make_slices(len(right), block_size)
    ):
        block, left_count = _densify_rows(left[rows] + right[columns]), rows.stop - rows.start
        results[rows, columns] = formula(block[:left_count], block[left_count:], length)
    return results


def apply_per_row(row_formula: Callable[..., Array]) -> Callable[..., Array]:
    """Make a `Formula` from a function of one row (d,), rows (m, d) and each pair's dimension."""

    def evaluate_block(left: Array, right: Array, length: int | None, **options: Any) -> Array:
        results = np.empty((len(left), len(right)))
        for index, row in enumerate(left):
            # A pair of texts has one dimension per word that occurs in either.
            dimensions = (
                np.count_nonzero(row + right, axis=1)
                if length is None
                else np.full(len(right), length)
            )
            results[index] = row_formula(row, right, dimensions, **options)
        return results

    return evaluate_block


def _choose_block_size(rows: list[_Row], length: int | None) -> int:
    max_width = max((len(row.values) for row in rows), default=0)
    size = _MAX_BLOCK_ROWS
    # A block has `size` rows from each side.
    while size > 1 and 2 * size * min(2 * size * max_width, length or math.inf) > _MAX_BLOCK_CELLS:
        size //= 2
    return size


def _convert_to_row(item: Any, word_columns: dict[str, int]) -> _Row:
    if isinstance(item, _Row):
        return item
    if isinstance(item, str):
        counts = Counter(map(word_columns.__getitem__, tokenize(item)))
        return _Row(np.fromiter(counts.values(), np.float64), np.fromiter(counts, np.int64), None)
    from scipy.sparse import csr_array, issparse

    try:
        vector = item if issparse(item) else np.asarray(item, np.float64)
    except TypeError, ValueError:
        raise InputTypeError(f"expected a str or a numeric vector, not {item!r:.60}") from None
    if not vector.ndim or vector.shape[:-1] not in [(), (1,)]:
        raise InputError(f"expected one vector, not shape {vector.shape}; for lists use pairwise()")
    if issparse(vector):
        sparse = csr_array(vector.reshape(1, -1), dtype=np.float64, copy=True)
        sparse.sum_duplicates()
        row = _Row(sparse.data, sparse.indices, vector.shape[-1])
    else:
        row = _Row(vector.ravel(), None, vector.shape[-1])
    if not np.isfinite(row.values).all():
        raise InputError("a vector contains NaN or infinity; all values must be finite")
    return row


def _get_common_length(rows: list[_Row]) -> int | None:
    """Return the length that all vectors must have, or None for texts."""
    lengths = sorted({row.length for row in rows if row.length is not None})
    if lengths and any(row.length is None for row in rows):
        raise InputTypeError("cannot compare a text with a vector; pass only texts or only vectors")
    if len(lengths) > 1:
        raise InputError(f"cannot compare vectors of lengths {lengths}; the lengths must be equal")
    return lengths[0] if lengths else None


def _densify_rows(rows: list[_Row]) -> Array:
    values = [row.values for row in rows]
    if all(row.columns is None for row in rows):
        return np.array(values)
    columns = [np.arange(len(row.values)) if row.columns is None else row.columns for row in rows]
    used_columns, column_indices = np.unique(np.concatenate(columns), return_inverse=True)
    row_indices = np.repeat(np.arange(len(rows)), list(map(len, values)))
    block = np.zeros((len(rows), len(used_columns)))
    block[row_indices, column_indices] = np.concatenate(values)
    return block
