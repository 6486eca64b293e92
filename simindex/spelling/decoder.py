"""The kernel that corrects running text: Viterbi decoding over each token's candidates.

A candidate's score is its log probability given its neighbors, minus the cost of its edits. A token
that is not suspected of an error has one candidate, the typed word.
"""

from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel
from simindex.spelling.alphabet import MAX_LETTERS, Record, append_letters, fold_letter
from simindex.spelling.candidates import MATCH, WORKSPACE, find_matches, read_indexed_word
from simindex.spelling.delete_index import find_entry
from simindex.spelling.error_detection import (
    MIN_COMMON_LOG_PROBABILITY,
    TOKEN_STATE,
    detect_errors,
    has_rare_context,
)
from simindex.spelling.error_model import UNITS_PER_NAT
from simindex.spelling.keys import hash_word
from simindex.spelling.language_model import (
    CANDIDATE,
    DICTIONARY_INDEX,
    MIN_FAMILIAR_COUNT,
    SEEN,
    VALID,
    compute_min_correction_log_probability,
    compute_oov_log_probability,
    copy_candidate,
    load_dictionary_index,
    load_model,
    look_up_word,
    score_bigram,
)
from simindex.spelling.segmentation import SPLIT_SCRATCH_SIZE, find_best_split
from simindex.spelling.tokens import FIRST_IN_CHUNK

# A row's operation: keep the typed word, replace it, or join it with the next word.
KEEP, REPLACE, JOIN = range(3)

_MAX_TEXT_LENGTH = 2 * MAX_LETTERS  # A split inserts at most one space per letter.
# The fields are those of `model.CorrectionCandidate`.
_NUMERIC_FIELDS = [
    *((name, np.int32) for name in ("chunk_index", "token_index", "operation", "status")),
    ("log_odds", np.int32),
    ("has_rare_context", np.bool_),
]
# The kernel writes zero-padded code points, which Python reads through a view as a string.
RESULT_ROW = np.dtype([*_NUMERIC_FIELDS, ("letters", np.int32, _MAX_TEXT_LENGTH)], align=True)
RESULT_ROW_VIEW = np.dtype([*_NUMERIC_FIELDS, ("text", np.str_, _MAX_TEXT_LENGTH)], align=True)

_HIGH_LOG_PROBABILITY = -6.0  # Only a few dozen words of a language are more probable.
_LONG_WORD_LENGTH = 8  # Longer words have suffixes of up to three letters, and others of two.
# A word that such an edit corrects is not also tested for a split, unless it is short and the
# correction is rare: a short word has rare neighbors by chance, as "alot" has "alto".
_MAX_CHEAP_EDIT_COST, _SHORT_WORD_LENGTH = 6.0, 6
_TYPICAL_CONTEXT_GAIN = 3.0  # The nats that a fitting context adds to a correction.
_MIN_HABITUAL_LENGTH = 5  # A shorter word that recurs is more often a term, such as "enum".
_MIN_ELONGATION = 3  # Few words have a letter three times in a row.
# Only candidates within this many nats of the best correction are reported. So a query word whose
# evident correction is not searchable is not changed to an unrelated word that is.
_REPORT_BEAM_WIDTH = 3.0
_SPACE, _MAX_ASCII = ord(" "), 127


@subkernel
def _differs_only_in_affix(word: Record, other: Record) -> Any:
    """Whether two words may be forms of one stem."""
    min_length, prefix, suffix = min(word.length, other.length), 0, 0
    while prefix < min_length and word.letters[prefix] == other.letters[prefix]:
        prefix += 1
    while (
        suffix < min_length
        and word.letters[word.length - 1 - suffix] == other.letters[other.length - 1 - suffix]
    ):
        suffix += 1
    max_suffix_length = 2 + (word.length > _LONG_WORD_LENGTH)
    return (prefix >= max(word.length, other.length) - max_suffix_length) | (suffix == min_length)


@subkernel
def _has_same_outer_letters(word: Record, other: Record) -> Any:
    has_same_last = word.letters[word.length - 1] == other.letters[other.length - 1]
    return has_same_last & (word.letters[0] == other.letters[0])


@subkernel
def _count_diacritics(word: Record) -> int:
    count = 0
    for position in range(word.length):
        count += fold_letter(word.letters[position])[0] != word.letters[position]
    return count


@subkernel
def _is_ascii(word: Record) -> bool:
    all_bits = 0
    for position in range(word.length):
        all_bits |= word.letters[position]
    return all_bits <= _MAX_ASCII


@subkernel
def _is_ascii_folding(word: Record, other: Record) -> bool:
    """Whether the ASCII word `other` is `word` without its diacritics."""
    if word.length != other.length:
        return False
    for position in range(word.length):
        if fold_letter(word.letters[position])[0] != other.letters[position]:
            return False
    return True


@subkernel
def _find_unelongated_word(
    word: Record, model_address: int, shortened: Record, candidate: Record
) -> bool:
    """Fill `candidate` if `word` is a valid one with a letter repeated three times or more."""
    dictionary = load_dictionary_index(model_address)
    for kept_count in range(1, _MIN_ELONGATION):
        start = shortened.length = 0
        for end in range(1, word.length + 1):
            if end == word.length or word.letters[end] != word.letters[start]:
                is_elongated = end - start >= _MIN_ELONGATION
                append_letters(word, start, start + kept_count if is_elongated else end, shortened)
                start = end
        if not _MIN_ELONGATION <= shortened.length < word.length:
            continue
        entry = find_entry(dictionary, shortened, hash_word(shortened))
        look_up_word(shortened, model_address, candidate)
        if entry and candidate.status >= VALID:
            candidate.index_number, candidate.entry = DICTIONARY_INDEX, entry
            cost = load_model(model_address).prior.elongation_cost
            candidate.score = candidate.log_probability - cost
            return True
    return False


@subkernel
def _append_corrections(
    word: Record,
    state: Record,
    model_address: int,
    workspace: Record,
    matches: Array,
    candidates: Array,
) -> Any:
    """Score a suspect token's typed candidate, append its corrections, and return their end."""
    prior, typed = load_model(model_address).prior, candidates[state.candidates_start]
    if typed.status == SEEN:
        oov_log_probability = compute_oov_log_probability(word, model_address)
        typed.log_probability = max(typed.log_probability, oov_log_probability)
    typed.score, best_score = typed.log_probability + state.margin, -np.inf

    # `find_matches` does not apply `cost_scale`, so distant matches need a lower threshold there.
    min_score = (
        typed.score
        - state.corpus_evidence
        - prior.max_context_gain
        + _HIGH_LOG_PROBABILITY * (prior.cost_scale - 1)
    ) / prior.cost_scale
    threshold = round(UNITS_PER_NAT * min_score)
    beam_width = round(UNITS_PER_NAT * prior.beam_width)
    stage_penalty = round(UNITS_PER_NAT * prior.stage_penalty)
    match_count = find_matches(
        word, model_address, threshold, beam_width, stage_penalty, workspace, matches
    )

    min_log_probability = compute_min_correction_log_probability(typed, model_address)
    keeps_diacritics = prior.keeps_diacritics != 0 and not _is_ascii(word)
    listed_bonus = prior.listed_typo_bonus * (
        typed.status == SEEN and typed.first_dictionary_id >= 0
    )
    may_be_habitual = (state.is_discounted | (listed_bonus > 0)) & (
        word.length >= _MIN_HABITUAL_LENGTH
    )
    correction, end, min_cost = workspace.word, state.candidates_start + 1, np.inf
    for rank in range(match_count):
        match, candidate = matches[rank], candidates[end]
        cost = (match.weight - match.score) / UNITS_PER_NAT
        is_habitual = may_be_habitual & (cost <= prior.max_habitual_cost)
        is_too_rare = match.weight / UNITS_PER_NAT < min_log_probability
        if match.score < matches[0].score - beam_width or (is_too_rare and not is_habitual):
            continue
        read_indexed_word(model_address, match.index_number, match.entry, correction)
        if keeps_diacritics and _is_ascii(correction):
            if _is_ascii_folding(word, correction):  # "naïve" is a spelling of "naive".
                return state.candidates_start + 1
            continue
        look_up_word(correction, model_address, candidate)
        candidate.index_number, candidate.entry = match.index_number, match.entry
        # Terms are often derived by an affix, as "profiler" is.
        is_habitual &= (candidate.status >= VALID) & _has_same_outer_letters(word, correction)
        # One rare word of the corpus is not corrected to another, which may be a typo too.
        is_unfamiliar = (candidate.status < VALID) & (candidate.corpus_count < MIN_FAMILIAR_COUNT)
        if (is_too_rare and not is_habitual) or (state.is_discounted and is_unfamiliar):
            continue
        edit_count = match.distance
        if edit_count > 1:  # An omitted diacritic is hardly an edit.
            omitted_count = _count_diacritics(correction) - _count_diacritics(word)
            edit_count = max(edit_count - max(omitted_count, 0), 1)
        penalty = prior.cost_scale * cost + min(state.extra_edit_cost * (edit_count - 1), cost)
        penalty += prior.affix_cost * _differs_only_in_affix(word, correction)
        penalty -= is_habitual * (state.corpus_evidence + listed_bonus)
        candidate.score = candidate.log_probability - penalty
        if (
            word.length > _SHORT_WORD_LENGTH
            or candidate.log_probability > MIN_COMMON_LOG_PROBABILITY
        ):
            min_cost = min(min_cost, cost)
        end, best_score = end + 1, max(best_score, candidate.score)

    if typed.status >= VALID:
        return end
    if prior.elongation_cost < np.inf:
        end += _find_unelongated_word(word, model_address, correction, candidates[end])
    # A corpus word may be a term, so splitting it is discouraged unless it might be replaced.
    is_contested = best_score > typed.score - _TYPICAL_CONTEXT_GAIN
    can_split = (prior.split_cost < np.inf) & ((typed.corpus_count == 0) | is_contested)
    should_try = can_split and (min_cost > _MAX_CHEAP_EDIT_COST or best_score <= typed.score)
    if should_try and find_best_split(word, model_address, workspace, candidates, end):
        is_term = state.is_discounted and not is_contested
        candidates[end].score -= prior.corpus_split_cost * is_term
        end += 1
    return end


@subkernel
def _build_lattice(
    tokens: Array,
    typed_words: Array,
    model_address: int,
    workspaces: Array,
    matches: Array,
    states: Array,
    candidates: Array,
) -> None:
    """Fill `candidates`, and each state's range in it."""
    end = 0
    for position in range(len(tokens)):
        state = states[position]
        state.candidates_start = end
        copy_candidate(typed_words[position], candidates[end])
        end += 1
        if state.margin < np.inf:
            word = tokens[position].word
            end = _append_corrections(
                word, state, model_address, workspaces[0], matches, candidates
            )
        state.candidates_end = end


@subkernel
def _find_best_path(model_address: int, states: Array, candidates: Array) -> None:
    """Set each state's `best_candidate` by the Viterbi algorithm."""
    previous_start, previous_end = 0, 1  # A placeholder: the first token has no predecessor.
    for position in range(len(states)):
        start, end = states[position].candidates_start, states[position].candidates_end
        # A token's only candidate is on every path, so the scores before it can be dropped.
        has_previous_choice = previous_end - previous_start > 1
        has_choice = has_previous_choice | (end - start > 1)
        needs_bigrams = has_choice & states[position].is_adjacent
        for current in range(start, end):
            candidate = candidates[current]
            candidate.path_score, candidate.backpointer = -np.inf, previous_start
            for previous in range(previous_start, previous_end):
                score = candidate.score
                if has_previous_choice:
                    score += candidates[previous].path_score
                if needs_bigrams:
                    score += score_bigram(candidates[previous], candidate, model_address)[0]
                if score > candidate.path_score:
                    candidate.path_score, candidate.backpointer = score, previous
        previous_start, previous_end = start, end
    best = previous_start
    for current in range(previous_start + 1, previous_end):
        if candidates[current].path_score > candidates[best].path_score:
            best = current
    for position in range(len(states) - 1, -1, -1):
        states[position].best_candidate, best = best, candidates[best].backpointer


@subkernel
def _compute_log_odds(position: int, model_address: int, states: Array, candidates: Array) -> Any:
    """Overwrite the `path_score` of a token's candidates with their log odds over the typed word.

    The neighboring tokens are fixed to the best path. Return the minimum log odds to report.
    """
    state, typed_score = states[position], 0.0
    min_log_odds = -load_model(model_address).prior.max_reported_deficit
    for current in range(state.candidates_start, state.candidates_end):
        candidate = candidates[current]
        score = candidate.score
        if state.is_adjacent:
            previous = candidates[states[position - 1].best_candidate]
            score += score_bigram(previous, candidate, model_address)[0]
        if position + 1 < len(states) and states[position + 1].is_adjacent:
            following = candidates[states[position + 1].best_candidate]
            score += score_bigram(candidate, following, model_address)[0]
        if current == state.candidates_start:
            typed_score = score
        else:
            min_log_odds = max(min_log_odds, score - typed_score - _REPORT_BEAM_WIDTH)
        candidate.path_score = score - typed_score
    return min_log_odds


@subkernel
def _write_text(word: Record, split_mask: int, row: Record) -> None:
    """Write `word` to a result row, with a space before each letter in `split_mask`."""
    letters, length = row.letters, 0
    for position in range(_MAX_TEXT_LENGTH):
        letters[position] = 0
    for position in range(word.length):
        if split_mask >> position & 1:
            letters[length] = _SPACE
            length += 1
        letters[length] = word.letters[position]
        length += 1


@subkernel
def _write_rows(
    tokens: Array,
    typed_words: Array,
    model_address: int,
    report_all: bool,
    workspaces: Array,
    states: Array,
    candidates: Array,
    rows: Array,
) -> int:
    """Write the result of `decode_tokens` to `rows`, and return the row count."""
    row_count, chunk_index, token_index = 0, -1, 0
    for position in range(len(tokens)):
        token, state = tokens[position], states[position]
        token_index += 1
        if token.flags & FIRST_IN_CHUNK:
            chunk_index, token_index = chunk_index + 1, 0
        is_reported, min_log_odds = report_all & (state.margin < np.inf), np.inf
        if is_reported:
            min_log_odds = _compute_log_odds(position, model_address, states, candidates)
        for current in range(state.candidates_start, state.candidates_end):
            candidate, operation = candidates[current], REPLACE
            if current == state.candidates_start:
                operation = JOIN if state.joins_next else KEEP
                is_selected = is_reported | state.joins_next
            elif is_reported:
                is_selected = candidate.path_score >= min_log_odds
            else:
                is_selected = current == state.best_candidate
            if not is_selected:
                continue
            row, word = rows[row_count], token.word
            row.chunk_index, row.token_index = chunk_index, token_index
            row.operation, row.status = operation, candidate.status
            row.log_odds = round(UNITS_PER_NAT * candidate.path_score) if is_reported else 0
            row.has_rare_context = has_rare_context(
                typed_words, tokens, position, state.is_discounted, model_address
            )
            if candidate.entry:
                word = workspaces[0].word
                read_indexed_word(model_address, candidate.index_number, candidate.entry, word)
            _write_text(word, candidate.split_mask, row)
            row_count += 1
    return row_count


@kernel
def decode_tokens(tokens: Array, model_address: int, report_all: bool, rows: Array) -> int:
    """Write `RESULT_ROW` records for an array of `TOKEN`, in order, and return the row count.

    There is one row for each change on the best path. With `report_all`, each suspect token instead
    has a row for the typed word, followed by rows for its probable corrections.
    """
    workspaces = np.empty(1, WORKSPACE)
    matches = np.empty(load_model(model_address).prior.max_candidates, MATCH)
    typed_words, states = np.empty(len(tokens), CANDIDATE), np.empty(len(tokens), TOKEN_STATE)
    suspect_count = detect_errors(tokens, model_address, workspaces, typed_words, states)
    if not suspect_count:
        return 0
    # In addition to its matches, a suspect token may have a split and an unelongated word.
    capacity = len(tokens) + suspect_count * (len(matches) + 2) + SPLIT_SCRATCH_SIZE
    candidates = np.empty(capacity, CANDIDATE)
    _build_lattice(tokens, typed_words, model_address, workspaces, matches, states, candidates)
    _find_best_path(model_address, states, candidates)
    return _write_rows(
        tokens, typed_words, model_address, report_all, workspaces, states, candidates, rows
    )
