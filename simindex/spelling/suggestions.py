"""The kernel that ranks the spellings of isolated words, including the typed spelling."""

from math import log
from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel
from simindex.spelling.alphabet import MAX_LETTERS, WORD, Record
from simindex.spelling.candidates import (
    MATCH,
    WORKSPACE,
    find_matches,
    insert_match,
    read_indexed_word,
)
from simindex.spelling.error_model import INFINITE_COST, UNITS_PER_NAT
from simindex.spelling.language_model import (
    SEEN,
    UNKNOWN,
    compute_min_correction_log_probability,
    look_up_word,
)

# `word_index` refers to the input words, and `score` has `UNITS_PER_NAT` to the nat.
_NUMERIC_FIELDS = [("word_index", np.int32), ("distance", np.int32), ("score", np.int32)]
# The kernel writes zero-padded code points, which Python reads through a view as a string.
SUGGESTION_ROW = np.dtype([*_NUMERIC_FIELDS, ("letters", np.int32, MAX_LETTERS)], align=True)
SUGGESTION_ROW_VIEW = np.dtype([*_NUMERIC_FIELDS, ("word", np.str_, MAX_LETTERS)], align=True)

_MAX_PENALTY = 36 * UNITS_PER_NAT  # A word with a score below minus this is hardly ever intended.
_TYPED_WORD_HASH = 1 << 62  # Above all word hashes, so that the typed word wins ties.
# A rare word with a different last letter is more often an inflection than a typo.
_SUFFIX_MARGIN = 4 * UNITS_PER_NAT


@subkernel
def _compute_typed_bonus(word: Record, typed: Record) -> Any:
    """Return the nats to add to a rare word's log probability, as evidence that it is correct.

    A short word is often close to a frequent word by chance. A typo seldom recurs, and its
    inflections are seldom as frequent as it is. The constants trade top-1 accuracy on lists of
    misspellings against the fraction of their intended words that suggest themselves.
    """
    length_bonus = max(-4.0, 6.0 - word.length)
    recurrence_bonus = 0.4 * log(max(typed.corpus_count, 1)) - 0.5
    return length_bonus + recurrence_bonus + typed.inflection_score


@subkernel
def _is_typo_of_match(
    word: Record, typed_score: int, match: Record, model_address: int, workspace: Record
) -> Any:
    """Whether `match` outscores the `SEEN` word in `workspace.candidate` by the required margin."""
    typed, correction, margin = workspace.candidate, workspace.word, 0
    read_indexed_word(model_address, match.index_number, match.entry, correction)
    has_same_ending = correction.letters[correction.length - 1] == word.letters[word.length - 1]
    if typed.corpus_count and not has_same_ending:
        margin = INFINITE_COST if word.length > correction.length else _SUFFIX_MARGIN
    min_log_probability = compute_min_correction_log_probability(typed, model_address)
    is_frequent = match.weight / UNITS_PER_NAT >= min_log_probability
    return (match.score > typed_score + margin) & is_frequent


@subkernel
def _rank_spellings(word: Record, model_address: int, workspace: Record, matches: Array) -> int:
    """Fill `matches` with the best spellings of `word`, and return their count."""
    typed = workspace.candidate
    look_up_word(word, model_address, typed)
    match_count, typed_score, is_typo = 0, 0, typed.status == UNKNOWN
    if typed.status <= SEEN or len(matches) > 1:
        match_count = find_matches(
            word, model_address, -_MAX_PENALTY, _MAX_PENALTY, 0, workspace, matches
        )
    if typed.status == SEEN:
        log_probability = typed.log_probability + _compute_typed_bonus(word, typed)
        typed_score = min(0, round(UNITS_PER_NAT * log_probability))
        if match_count:
            is_typo = _is_typo_of_match(word, typed_score, matches[0], model_address, workspace)
            if not is_typo:
                typed_score = max(typed_score, matches[0].score)
    # A typo that only the dictionary contains is not suggested.
    if typed.corpus_count or not is_typo:
        fields = 0, 0, _TYPED_WORD_HASH, 0, typed_score, typed_score
        match_count = insert_match(matches, match_count, fields)
    return match_count


@kernel
def write_suggestions(packed_words: bytes, model_address: int, topn: int, rows: Array) -> int:
    """Write up to `topn` of `SUGGESTION_ROW` for each word, best first. Return the row count.

    `packed_words` holds `WORD` records. Viewing them here is faster than doing so in Python.
    """
    words = np.frombuffer(packed_words, WORD)
    workspaces, matches, row_count = np.empty(1, WORKSPACE), np.empty(topn, MATCH), 0
    for word_index in range(len(words)):
        word, workspace = words[word_index], workspaces[0]
        for rank in range(_rank_spellings(word, model_address, workspace, matches)):
            match, row, spelling = matches[rank], rows[row_count], word
            if match.entry:
                spelling = workspace.word
                read_indexed_word(model_address, match.index_number, match.entry, spelling)
            row.word_index, row.distance, row.score = word_index, match.distance, match.score
            for position in range(MAX_LETTERS):
                row.letters[position] = 0
            for position in range(spelling.length):
                row.letters[position] = spelling.letters[position]
            row_count += 1
    return row_count
