"""The record types in which kernels receive queries.

Records are packed as bytes. A word's records are cached, so encoding a query only joins bytes.
"""

import struct

import numpy as np

# A term that contributes to BM25.
TERM_RECORD = np.dtype(
    [
        ("weight", np.float64),  # for all its occurrences in the query
        ("covered_words", np.int64),  # for a variant, a bit for each aligned word that it replaces
        ("term_id", np.int32),  # -1 if out of vocabulary
        ("is_variant", np.bool_),  # an alternative form, which does not raise the maximum score
        ("is_required", np.bool_),
        ("is_terminator", np.bool_),  # no term: this record ends a query
    ],
    align=True,
)
# A word of the query, for the features of hybrid search. The fields are those of `QueryWord`.
WORD_RECORD = np.dtype(
    [
        ("weight", np.float64),  # of its primary term, for one occurrence
        ("word_id", np.int32),
        ("fallback_id", np.int32),
        ("term_id", np.int32),  # its primary term
        ("term_frequency", np.int32),
        ("flags", np.int64),  # as in `WordTable.flags`
    ],
    align=True,
)
_TERM_STRUCT, _WORD_STRUCT = struct.Struct("dqi???x"), struct.Struct("diiiiq")

TERMINATOR = _TERM_STRUCT.pack(0.0, 0, -1, False, False, True)


def pack_term(term_id: int, weight: float) -> bytes:
    return _TERM_STRUCT.pack(weight, 0, term_id, False, False, False)


def pack_variant(term_id: int, weight: float, covered_words: int) -> bytes:
    return _TERM_STRUCT.pack(weight, covered_words, term_id, True, False, False)


def pack_required_term(term_id: int) -> bytes:
    """Pack a term that every hit must contain. The record itself adds nothing to the score."""
    return _TERM_STRUCT.pack(0.0, 0, term_id, False, True, False)


def pack_word(
    weight: float, word_id: int, fallback_id: int, term_id: int, term_frequency: int, flags: int
) -> bytes:
    return _WORD_STRUCT.pack(weight, word_id, fallback_id, term_id, term_frequency, flags)


def join_term_records(packed_queries: list[bytes]) -> np.ndarray:
    """Return one `TERM_RECORD` array for a batch, with a terminator after each query."""
    return np.frombuffer(TERMINATOR.join(packed_queries) + TERMINATOR, TERM_RECORD)
