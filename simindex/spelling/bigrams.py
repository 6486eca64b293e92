"""An interpolated bigram model: P(b | a) = direct(a, b) + backoff(a) P(b).

The table is one uint32 array: the row count, each row's start offset with its backoff weight, one
end offset, and then each row's successor ids with their direct probabilities. Offsets and ids take
the upper 24 bits of an item, and a quantized log probability takes the lower 8.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from simindex.runtime.arrays import Array, make_readonly
from simindex.runtime.kernels import subkernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_STEPS_PER_NAT = 14  # One byte then covers probabilities down to one in 80 million.
_PROBABILITIES = np.exp(-np.arange(256) / _STEPS_PER_NAT)
# Their sum fits in 24 bits. A large corpus loses its rarest bigrams, the least informative ones.
_MAX_BIGRAMS = 2_000_000
_MAX_ROWS = 1 << 23
# Scales Witten-Bell smoothing, because the text to correct may differ from the corpus.
_SMOOTHING = 4.0

EMPTY_BIGRAMS = make_readonly(np.zeros(1, np.uint32))


def build_bigram_table(bigram_counts: csr_array) -> Array:
    """Build the table. `bigram_counts[a, b]` counts word b directly after word a."""
    if bigram_counts.shape[0] > _MAX_ROWS:
        bigram_counts = bigram_counts[:_MAX_ROWS, :_MAX_ROWS]
    offsets, successors, counts = bigram_counts.indptr, bigram_counts.indices, bigram_counts.data
    row_totals = bigram_counts.sum(axis=1, dtype=np.float64) + _SMOOTHING * np.diff(offsets)
    min_count = 1
    while np.count_nonzero(counts >= min_count) > _MAX_BIGRAMS:
        min_count += 1 + min_count // 4
    if min_count > 1:
        frequent = np.flatnonzero(counts >= min_count)
        offsets = np.searchsorted(frequent, offsets)
        successors, counts = successors[frequent], counts[frequent]
    probabilities = counts / np.repeat(row_totals, np.diff(offsets))
    backoffs = 1 - np.diff(np.append(0, np.cumsum(probabilities))[offsets])
    rows = _pack_items(offsets + len(offsets) + 1, np.append(backoffs, 1))
    parts = [len(backoffs)], rows, _pack_items(successors, probabilities)
    return make_readonly(np.concatenate(parts, dtype=np.uint32, casting="unsafe"))


def _pack_items(values: Array, probabilities: Array) -> Array:
    steps = np.rint(-_STEPS_PER_NAT * np.log(probabilities.clip(_PROBABILITIES[-1], 1)))
    items: Array = values.astype(np.uint32) << 8 | steps.astype(np.uint32)
    return items


@subkernel
def _get_value(item: Any) -> Any:
    return np.int64(item) >> 8


@subkernel
def get_bigram_terms(table: Array, first_id: int, second_id: int) -> tuple[float, float]:
    """Return the direct probability and the backoff weight. An unknown word has the id -1."""
    if not 0 <= first_id < table[0]:
        return 0.0, 1.0
    low, end = _get_value(table[first_id + 1]), _get_value(table[first_id + 2])
    high = end if second_id >= 0 else low
    while low < high:
        middle = (low + high) >> 1
        if _get_value(table[np.uint64(middle)]) < second_id:
            low = middle + 1
        else:
            high = middle
    is_observed = low < end and _get_value(table[low]) == second_id
    probability = _PROBABILITIES[table[low] & 255] if is_observed else 0.0
    return probability, _PROBABILITIES[table[first_id + 1] & 255]
