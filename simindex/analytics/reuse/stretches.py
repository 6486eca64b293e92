"""From alignments to reused stretches: overlaps are removed, and neighbors pool their evidence."""

import numpy as np

from simindex.analytics.reuse.alignment import (
    DOCUMENT,
    END,
    EVIDENCE,
    SOURCE,
    SOURCE_END,
    SOURCE_START,
    START,
)
from simindex.runtime.arrays import Array

# In bits: about a dozen words of ordinary text.
MIN_EVIDENCE = 100
# Reordered clauses align separately. They are neighbors within these distances, in words.
_MAX_GAP, _MAX_SOURCE_GAP = 12, 200


def select_stretches(rows: Array) -> Array:
    """Return the alignments that are reuse, sorted by document, source and start.

    Those of one document and one source do not overlap in the document.
    """
    if not len(rows):
        return rows
    rows = _remove_overlaps(rows)
    gaps, source_gaps = (
        rows[1:, START] - rows[:-1, END],
        np.maximum(
            rows[1:, SOURCE_START] - rows[:-1, SOURCE_END],
            rows[:-1, SOURCE_START] - rows[1:, SOURCE_END],
        ),
    )
    is_chain_start = mark_pair_starts(rows)
    is_chain_start[1:] |= (gaps > _MAX_GAP) | (source_gaps > _MAX_SOURCE_GAP)
    chain_ids = is_chain_start.cumsum() - 1
    rows = rows[np.bincount(chain_ids, rows[:, EVIDENCE])[chain_ids] >= MIN_EVIDENCE]
    return _merge_continuations(rows) if len(rows) else rows


def mark_pair_starts(rows: Array) -> Array:
    """Return whether each of the sorted `rows` is the first of its document and source."""
    pairs = rows[:, [DOCUMENT, SOURCE]]
    return np.append(True, (pairs[1:] != pairs[:-1]).any(axis=1))


def _remove_overlaps(rows: Array) -> Array:
    """Sort the rows, and cut from each the words that an earlier one of its source has."""
    order = -rows[:, EVIDENCE], -rows[:, END], rows[:, START], rows[:, SOURCE], rows[:, DOCUMENT]
    rows = rows[np.lexsort(order)]
    pair_bases = mark_pair_starts(rows).cumsum() << 32
    covered_ends = np.append(0, np.maximum.accumulate(rows[:, END] + pair_bases)[:-1]) - pair_bases
    lengths = rows[:, END] - rows[:, START]
    overlaps = np.clip(covered_ends - rows[:, START], 0, lengths)
    rows[:, START] += overlaps
    rows[:, SOURCE_START] += (rows[:, SOURCE_END] - rows[:, SOURCE_START]) * overlaps // lengths
    rows[:, EVIDENCE] -= rows[:, EVIDENCE] * overlaps // lengths
    return np.asarray(rows[overlaps < lengths])


def _merge_continuations(rows: Array) -> Array:
    """Join each row with the previous one, if it follows that closely in both texts."""
    is_first = mark_pair_starts(rows)
    for start, end in (START, END), (SOURCE_START, SOURCE_END):
        gaps = rows[1:, start] - rows[:-1, end]
        is_first[1:] |= (gaps < 0) | (gaps > _MAX_GAP)
    merged, last_rows = rows[is_first], rows[np.append(is_first[1:], True)]
    merged[:, END], merged[:, SOURCE_END] = last_rows[:, END], last_rows[:, SOURCE_END]
    return np.asarray(merged)
