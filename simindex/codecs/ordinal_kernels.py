"""Single-pass kernels over doc values ordinals, each of which takes numpy several passes.

They are imported on first use, so that writing doc values does not load numba.
"""

from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel


@kernel
def mark_by_table(ordinals: Array, table: Array, mask: Array) -> None:
    """Fill `mask` with the Boolean that `table` has for each of `ordinals`."""
    for index in range(len(ordinals)):
        mask[index] = table[ordinals[index]]


@kernel
def mark_range(ordinals: Array, start: Any, width: Any, mask: Array) -> None:
    """Fill `mask` with whether each ordinal is in [start, start + width).

    All numbers are uint32, so an ordinal below `start` wraps around and fails the one comparison.
    """
    for index in range(len(ordinals)):
        mask[index] = np.uint32(ordinals[index] - start) < width


@kernel
def count_ordinals(ordinals: Array, document_ids: Array, counts: Array) -> None:
    """Increment `counts` at the ordinal of each of `document_ids`."""
    for document_id in document_ids:
        counts[ordinals[document_id]] += 1


@kernel
def select_up_to_rank(ranks: Array, document_ids: Array, max_rank: int, indices: Array) -> int:
    """Write the `indices` of the `document_ids` ranked at most `max_rank`; return their count."""
    count = 0
    for index in range(len(document_ids)):
        if ranks[document_ids[index]] <= max_rank:
            indices[count] = index
            count += 1
    return count
