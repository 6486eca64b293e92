"""Gapped local alignment from seeds, as in BLAST (Altschul et al. 1997).

Two seeds on nearby diagonals start an extension in both directions, which stops once its score is
`X_DROP` below its best. A matching word scores its weight, and every other word costs `EDIT_COST`.
"""

import numpy as np

from simindex.analytics.reuse.seeds import SEED_LENGTH, Seeds, TrigramIndex, find_document
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, prefetch, subkernel

# Scores are in bits, like the weights. An alignment crosses up to 12 edited words in a row.
EDIT_COST, X_DROP = 3, 36
# The words of stock phrases count for this fraction of their weight as evidence.
STOCK_WEIGHT = 0.25
# A weaker alignment is not even a part of a reused stretch.
MIN_PIECE_EVIDENCE = 40

# The columns of an alignment. Ranges are positions, and their ends are exclusive.
DOCUMENT, SOURCE, START, END, SOURCE_START, SOURCE_END, EVIDENCE = range(7)
_COLUMN_COUNT = 7

_MAX_SEED_DISTANCE = 40
# A diagonal is a source position minus a checked position. Seeds pair up across adjacent bands.
_BAND_BITS, _BAND_TABLE_SIZE = 3, 1 << 13
# Both limits only bound the work on repetitive text.
_MAX_BACKWARD_WORDS, _MAX_OPEN_ALIGNMENTS = 1000, 256
_ROW_SIZE = 128
_UNREACHABLE = -(1 << 40)
_PREFETCH_DISTANCE = 8


def align_documents(
    index: TrigramIndex,
    terms: Array,
    weights: Array,
    seeds: Seeds,
    document_offsets: Array,
    documents: Array,
) -> Array:
    """Return a row for each alignment of the checked `documents` with another document.

    `terms` and `weights` have an item per checked position. `terms` may be the index's own.
    """
    capacity = (
        1024 + int((document_offsets[documents + 1] - document_offsets[documents]).sum()) // 8
    )
    while True:
        rows = np.empty((capacity, _COLUMN_COUNT), np.int64)
        row_count = _align_documents(
            terms, weights, *seeds, document_offsets, documents, terms is index.stream.terms,
            index.stream.terms, index.document_offsets, index.block_documents,
            np.full((_BAND_TABLE_SIZE, 2), _UNREACHABLE, np.int64),
            np.empty((_MAX_OPEN_ALIGNMENTS, 3), np.int64), np.empty(_ROW_SIZE, np.int64), rows,
        )  # fmt: skip
        if row_count <= capacity:
            return rows[:row_count].copy()
        capacity = row_count


@subkernel
def _extend_alignment(
    terms: Array,
    weights: Array,
    position: int,
    max_length: int,
    source_terms: Array,
    source_position: int,
    max_source_length: int,
    step: int,
    row: Array,
) -> tuple[int, int, int]:
    """Return the best score and its two lengths, reading from both positions in direction `step`.

    `row` is a ring buffer for the cells `low` to `high` of the previous row, which are within
    `X_DROP` of the best score.
    """
    best_score = best_length = best_source_length = low = np.int64(0)
    high = min(max_source_length, X_DROP // EDIT_COST)
    for column in range(high + 1):
        row[column] = -EDIT_COST * column
    for length in range(1, max_length + 1):
        term, weight = terms[np.uint64(position)], np.int64(weights[np.uint64(position)])
        position += step
        diagonal = left = np.int64(_UNREACHABLE)
        new_low = new_high = -1
        for column in range(low, min(max_source_length + 1, low + _ROW_SIZE)):  # type: ignore[call-overload]
            cell = np.uint64(column & _ROW_SIZE - 1)
            above = row[cell] if column <= high else _UNREACHABLE
            score = max(max(above, diagonal), left) - EDIT_COST
            source_index = np.uint64(source_position + step * (column - 1))
            if column > low and source_terms[source_index] == term:
                score = max(score, diagonal + weight)
                if score > best_score:
                    best_score, best_length, best_source_length = score, length, column  # type: ignore[assignment]
            if score >= best_score - X_DROP:
                new_low, new_high = column if new_low < 0 else new_low, column
            elif column > high:
                break
            diagonal, left, row[cell] = above, score, score  # type: ignore[assignment]
        if new_low < 0:
            break
        low, high = new_low, new_high  # type: ignore[assignment]
    return best_score, best_length, best_source_length  # type: ignore[return-value]


@kernel
def _align_documents(
    terms: Array,
    weights: Array,
    list_offsets: Array,
    lists: Array,
    document_offsets: Array,
    documents: Array,
    is_stored: bool,
    source_terms: Array,
    source_offsets: Array,
    block_documents: Array,
    last_seeds: Array,
    open_alignments: Array,
    row: Array,
    rows: Array,
) -> int:
    """Fill `rows` up to its capacity, and return the number of alignments.

    `last_seeds` is a direct-mapped table from a band to the band and position of its last seed.
    `open_alignments` has the end and the source range of those that reach the current position.
    """
    row_count = 0
    for document in documents:
        start, end, open_count = document_offsets[document], document_offsets[document + 1], 0
        for position in range(start, end):
            prefetch(lists, np.int64(list_offsets[min(position + _PREFETCH_DISTANCE, end - 1)]))  # type: ignore[arg-type]
            list_offset = np.int64(list_offsets[position])
            for item in range(list_offset + 1, list_offset + 1 + abs(lists[list_offset])):
                source_position = np.int64(lists[np.uint64(item)])
                if is_stored and start <= source_position < end:
                    continue
                band, distance = source_position - position >> _BAND_BITS, 0
                for neighbor in range(band - 1, band + 2):
                    slot = np.uint64(neighbor & _BAND_TABLE_SIZE - 1)
                    seed_position = last_seeds[slot, 1]
                    if last_seeds[slot, 0] == neighbor and (
                        seed_position >= max(start, position - _MAX_SEED_DISTANCE)
                    ):
                        distance = max(distance, position - seed_position + 1)
                if not 0 < distance <= SEED_LENGTH:  # Otherwise it overlaps the previous seed.
                    slot = np.uint64(band & _BAND_TABLE_SIZE - 1)
                    last_seeds[slot, 0], last_seeds[slot, 1] = band, position
                if distance <= SEED_LENGTH:
                    continue

                index, is_aligned = 0, False
                while index < open_count and not is_aligned:
                    if open_alignments[index, 0] <= position:
                        open_count -= 1
                        for column in range(3):
                            open_alignments[index, column] = open_alignments[open_count, column]
                    else:
                        is_aligned = (
                            open_alignments[index, 1] <= source_position < open_alignments[index, 2]
                        )
                        index += 1
                if is_aligned or open_count == _MAX_OPEN_ALIGNMENTS:
                    continue

                source = find_document(source_position, source_offsets, block_documents)  # type: ignore[arg-type]
                forward_score, length, source_length = _extend_alignment(
                    terms, weights, position, end - position, source_terms, source_position,  # type: ignore[arg-type]
                    source_offsets[source + 1] - source_position, np.int64(1), row,  # type: ignore[arg-type]
                )  # fmt: skip
                match_end, source_end = position + length, source_position + source_length
                backward_score, length, source_length = _extend_alignment(
                    terms, weights, position - 1, min(position - start, _MAX_BACKWARD_WORDS),
                    source_terms, source_position - 1, source_position - source_offsets[source],  # type: ignore[arg-type]
                    np.int64(-1), row,  # type: ignore[arg-type]
                )  # fmt: skip
                match_start, source_start = position - length, source_position - source_length
                open_alignments[open_count, 0] = match_end
                open_alignments[open_count, 1] = source_start
                open_alignments[open_count, 2] = source_end
                open_count += 1

                stock_weight, stock_end = 0, match_start
                for index in range(match_start, match_end):
                    if lists[list_offsets[index]] < 0:
                        stock_end = index + SEED_LENGTH
                    stock_weight += weights[index] * (index < stock_end)
                evidence = forward_score + backward_score - (1 - STOCK_WEIGHT) * stock_weight
                if evidence >= MIN_PIECE_EVIDENCE:
                    if row_count < len(rows):
                        rows[row_count, DOCUMENT], rows[row_count, SOURCE] = document, source
                        rows[row_count, START], rows[row_count, END] = match_start, match_end
                        rows[row_count, SOURCE_START] = source_start
                        rows[row_count, SOURCE_END] = source_end
                        rows[row_count, EVIDENCE] = evidence
                    row_count += 1
    return row_count
