"""Kernels for word boundary errors: missing spaces and extra spaces."""

from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel
from simindex.spelling.alphabet import MAX_LETTERS, Record, append_letters
from simindex.spelling.language_model import (
    MIN_FAMILIAR_COUNT,
    TRUSTED,
    UNKNOWN,
    VALID,
    copy_candidate,
    load_model,
    look_up_word,
    prefetch_word,
    score_bigram,
)
from simindex.spelling.tokens import CAPITALIZED, NO_JOIN, UPPERCASE

SPLIT_SCRATCH_SIZE = MAX_LETTERS + 1  # The number of candidates that `find_best_split` overwrites.

_MAX_PART_LENGTH = 24  # Hardly any word is longer. It bounds the lookups for a long string.
# Two words whose log probabilities sum to this or more are too frequent to be halves of one word.
_MAX_JOIN_LOG_PROBABILITY = -15.0
_UNFAMILIAR_JOIN_COST = 4.0  # "web site" is not an error if the corpus does not use "website".
# Such a word is probable next to almost any valid one, as in "construct or".
_MIN_FUNCTION_WORD_LOG_PROBABILITY = -6.5
# A word list without counts makes "see" and "the" as rare as "seethe". So for joining, a word that
# only such a list contains has at least this log probability.
_LISTED_WORD_LOG_PROBABILITY = -7.0


@subkernel
def find_best_split(
    word: Record, model_address: int, workspace: Record, candidates: Array, slot: int
) -> bool:
    """Write the best segmentation of `word` to `candidates[slot]`. Return whether there is one.

    Adjacent parts must be an observed bigram, which keeps compounds whole. `candidates[slot + n]`
    is scratch memory for the best segmentation of the first n letters.
    """
    split_cost = load_model(model_address).prior.split_cost
    part_word, part, length = workspace.word, workspace.candidate, word.length
    for end in range(1, length + 1):
        candidates[slot + end].score = -np.inf
    for start in range(length):
        prefix = candidates[slot + start] if start else part
        if start and prefix.score == -np.inf:
            continue
        max_end, part_word.length = min(start + _MAX_PART_LENGTH, length - (start == 0)), 0
        for end in range(start + 1, max_end + 1):
            append_letters(word, end - 1, end, part_word)
            prefetch_word(part_word, model_address)
        for end in range(start + 1, max_end + 1):
            part_word.length = end - start
            look_up_word(part_word, model_address, part)
            if part.status < VALID and not part.corpus_count:
                continue
            score, best = part.log_probability, candidates[slot + end]
            if start:
                bigram_score, is_observed = score_bigram(prefix, part, model_address)
                score += prefix.score + bigram_score - split_cost if is_observed else -np.inf
            if score > best.score:
                copy_candidate(prefix, best)
                best.score, best.split_mask = score, prefix.split_mask | (start > 0) << start
                best.last_corpus_id = part.last_corpus_id
                best.last_dictionary_id = part.last_dictionary_id
    if candidates[slot + length].score == -np.inf:
        return False
    copy_candidate(candidates[slot + length], candidates[slot])
    return True


@subkernel
def _get_half_log_probability(half: Record, min_trusted_count: float) -> Any:
    is_listed = (half.status == TRUSTED) & (half.corpus_count < min_trusted_count)
    if is_listed & (half.first_dictionary_id < 0):
        return max(half.log_probability, _LISTED_WORD_LOG_PROBABILITY)
    return half.log_probability


@subkernel
def should_join(
    first_token: Record,
    second_token: Record,
    first: Record,
    second: Record,
    model_address: int,
    workspace: Record,
) -> bool:
    """Whether two adjacent tokens, typed as `first` and `second`, are more probable as one word.

    If so, `workspace.candidate` is the joined word.
    """
    if (first_token.flags | second_token.flags) & NO_JOIN:
        return False
    # A joined word with an internal capital would be an identifier.
    if second_token.flags & CAPITALIZED and not first_token.flags & second_token.flags & UPPERCASE:
        return False
    prior = load_model(model_address).prior
    separate_score = _get_half_log_probability(first, prior.min_trusted_count)
    separate_score += _get_half_log_probability(second, prior.min_trusted_count)
    first_word, second_word = first_token.word, second_token.word
    is_too_long = first_word.length + second_word.length > MAX_LETTERS
    if separate_score >= _MAX_JOIN_LOG_PROBABILITY or is_too_long:
        return False
    are_valid = min(first.status, second.status) >= VALID
    max_log_probability = max(first.log_probability, second.log_probability)
    has_dictionary_entries = min(first.first_dictionary_id, second.first_dictionary_id) >= 0
    if (
        are_valid
        & has_dictionary_entries
        & (max_log_probability > _MIN_FUNCTION_WORD_LOG_PROBABILITY)
    ):
        return False
    joined_word, joined = workspace.word, workspace.candidate
    joined_word.length = 0
    append_letters(first_word, 0, np.int64(first_word.length), joined_word)  # type: ignore[arg-type]
    append_letters(second_word, 0, np.int64(second_word.length), joined_word)  # type: ignore[arg-type]
    look_up_word(joined_word, model_address, joined)
    cost = prior.join_cost + (joined.corpus_count < MIN_FAMILIAR_COUNT) * _UNFAMILIAR_JOIN_COST
    if joined.status == UNKNOWN or joined.log_probability <= separate_score + cost:
        return False
    return not score_bigram(first, second, model_address)[1]
