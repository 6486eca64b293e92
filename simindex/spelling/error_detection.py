"""Kernels that decide which tokens may be errors, and how much evidence a correction requires."""

from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel
from simindex.spelling.alphabet import Record
from simindex.spelling.language_model import (
    MIN_FAMILIAR_COUNT,
    SEEN,
    TRUSTED,
    UNKNOWN,
    VALID,
    compute_general_log_probability,
    copy_candidate,
    load_dictionary_index,
    load_model,
    look_up_word,
    prefetch_word,
)
from simindex.spelling.morphology import compute_regularity, is_compound
from simindex.spelling.segmentation import should_join
from simindex.spelling.tokens import (
    AT_CHUNK_END,
    AT_CHUNK_START,
    CAPITALIZED,
    ENDS_SENTENCE,
    HYPHENATED,
    MIXED_CASE,
    NO_CORRECTION,
    UPPERCASE,
)

# The decoder's state for one token.
TOKEN_STATE = np.dtype(
    [
        ("is_adjacent", np.bool_),  # Whether only whitespace separates it from the previous token.
        ("joins_next", np.bool_),
        # The nats by which a correction must outscore the typed word; infinite if there is none.
        ("margin", np.float64),
        ("extra_edit_cost", np.float64),  # For each edit of a correction after the first.
        # Whether the corpus has the word, perhaps only because the text is a part of the corpus.
        ("is_discounted", np.bool_),
        ("corpus_evidence", np.float64),  # The nats by which the corpus still favors it.
        # The range of the token's candidates, the typed word first, and the one on the best path.
        ("candidates_start", np.int64),
        ("candidates_end", np.int64),
        ("best_candidate", np.int64),
    ],
    align=True,
)

_CONTEXT_RADIUS = 5  # The tokens on each side that indicate the type of text.
LANGUAGE_RADIUS = 8  # Those that identify its language.
_MAX_ACRONYM_LENGTH = 5  # A longer uppercase token is more often a word.
MIN_COMMON_LOG_PROBABILITY = -11.0  # About 5,000 words of a language are more probable.


@subkernel
def _is_correctable(token: Record, typed: Record, model_address: int) -> Any:
    threshold = load_model(model_address).prior.real_word_threshold
    is_common = (typed.status == VALID) & (typed.log_probability > threshold)
    return not (token.flags & NO_CORRECTION or typed.status == TRUSTED or is_common)


@subkernel
def _compute_margin(tokens: Array, typed_words: Array, position: int, model_address: int) -> Any:
    """Return a correctable token's margin, from its status, its case and its neighbors."""
    prior = load_model(model_address).prior
    flags, typed = tokens[position].flags, typed_words[position]
    # Among other unfamiliar words, it is more probably jargon or another language.
    unfamiliar_count = uppercase_count = adjacent_lowercase_count = 0
    window_end = min(position + _CONTEXT_RADIUS + 1, len(tokens))
    for neighbor in range(max(position - _CONTEXT_RADIUS, 0), window_end):
        other, is_uppercase = typed_words[neighbor], tokens[neighbor].flags & UPPERCASE != 0
        if neighbor != position and tokens[neighbor].word.length:
            unfamiliar_count += (other.status < VALID) & (other.corpus_count < MIN_FAMILIAR_COUNT)
            uppercase_count += is_uppercase & (other.status >= VALID)
            adjacent_lowercase_count += (abs(neighbor - position) == 1) & (not is_uppercase)
    margin = prior.base_margin + prior.unfamiliar_neighbor_margin * max(unfamiliar_count - 1, 0)
    if typed.status == VALID:
        margin += prior.valid_word_margin
    elif typed.status == SEEN:
        margin += prior.seen_word_margin
    if flags & MIXED_CASE:
        return margin + prior.mixed_case_margin
    if flags & HYPHENATED:
        margin += prior.hyphenated_margin
    if flags & UPPERCASE:  # An acronym, unless the surrounding text is uppercase too.
        is_all_caps = (
            not adjacent_lowercase_count and uppercase_count >= min(2, len(tokens) - 1) > 0
        )
        is_long = tokens[position].word.length > _MAX_ACRONYM_LENGTH
        return margin if is_all_caps or is_long else np.inf
    if flags & CAPITALIZED and not _starts_sentence(tokens, position):
        margin += prior.capitalized_margin
    return margin


@subkernel
def _starts_sentence(tokens: Array, position: int) -> Any:
    return position == 0 or tokens[position - 1].flags & ENDS_SENTENCE > 0


@subkernel
def _may_be_name(tokens: Array, position: int) -> Any:
    """Whether a token has a capital that the start of a sentence does not explain."""
    flags = tokens[position].flags
    if flags & (CAPITALIZED | UPPERCASE) != CAPITALIZED:
        return False
    if position + 1 == len(tokens) or not _starts_sentence(tokens, position):
        return True
    return tokens[position + 1].flags & (CAPITALIZED | UPPERCASE) == CAPITALIZED


@subkernel
def _discount_corpus_word(word: Record, model_address: int, typed: Record, state: Record) -> None:
    """Remove the evidence that a word would give itself if the text were a part of the corpus."""
    prior = load_model(model_address).prior
    general_log_probability = compute_general_log_probability(word, model_address)
    state.is_discounted, state.extra_edit_cost = True, prior.corpus_extra_edit_cost
    state.margin += prior.corpus_word_margin
    if typed.corpus_count <= prior.max_discounted_count:
        typed.corpus_count = 0
    else:
        corpus_evidence = max(typed.log_probability - general_log_probability, 0.0)
        state.corpus_evidence = corpus_evidence + prior.recurring_word_margin
    typed.log_probability = general_log_probability + state.corpus_evidence
    typed.first_corpus_id = typed.last_corpus_id = -1


@subkernel
def _assess_token(
    tokens: Array,
    typed_words: Array,
    position: int,
    model_address: int,
    workspace: Record,
    state: Record,
) -> None:
    """Set a correctable token's state from `margin` to `corpus_evidence`."""
    model, word, typed = load_model(model_address), tokens[position].word, typed_words[position]
    prior = model.prior
    state.margin = _compute_margin(tokens, typed_words, position, model_address)
    is_known = typed.status != UNKNOWN
    state.extra_edit_cost = prior.known_extra_edit_cost if is_known else prior.extra_edit_cost
    if typed.status >= VALID or state.margin == np.inf:
        return
    if typed.corpus_count and prior.max_discounted_count:
        _discount_corpus_word(word, model_address, typed, state)
        state.margin += prior.corpus_name_margin * _may_be_name(tokens, position)
    dictionary = load_dictionary_index(model_address)
    regularity = compute_regularity(word, dictionary, model.endings, workspace.word)
    form_margin = prior.inflection_margin * regularity
    if prior.compound_margin > form_margin and is_compound(word, dictionary, workspace.word):
        form_margin = prior.compound_margin
    state.margin += form_margin


@subkernel
def has_rare_context(
    typed_words: Array, tokens: Array, position: int, is_corpus_word: bool, model_address: int
) -> Any:
    """Whether so many of a token's neighbors are rare that the text may be in another language."""
    rare_count, word_count, total = 0, 0, 0.0
    window_end = min(position + LANGUAGE_RADIUS + 1, len(tokens))
    for neighbor in range(max(position - LANGUAGE_RADIUS, 0), window_end):
        if neighbor != position and tokens[neighbor].word.length:
            log_probability = typed_words[neighbor].log_probability
            rare_count += log_probability < MIN_COMMON_LOG_PROBABILITY
            word_count, total = word_count + 1, total + log_probability
    min_mean = load_model(model_address).prior.min_context_log_probability
    # One rare word may be another typo, or a name. A word of the corpus counts as a second.
    return rare_count + is_corpus_word >= 2 and total < min_mean * word_count


@subkernel
def detect_errors(
    tokens: Array, model_address: int, workspaces: Array, typed_words: Array, states: Array
) -> Any:
    """Fill `typed_words`, and the fields of each state that precede `candidates_start`.

    Return the number of tokens that may change. Both tokens of a join get the joined word.
    """
    for position in range(len(tokens)):
        prefetch_word(tokens[position].word, model_address)
    workspace, previous_flags = workspaces[0], 0
    for position in range(len(tokens)):
        token, state = tokens[position], states[position]
        look_up_word(token.word, model_address, typed_words[position])
        state.is_adjacent = previous_flags & AT_CHUNK_END != 0 and token.flags & AT_CHUNK_START != 0
        state.is_discounted, state.corpus_evidence = False, 0.0
        state.joins_next, state.margin, previous_flags = False, np.inf, token.flags
    position = suspect_count = 0
    while position < len(tokens):
        token, typed, state = tokens[position], typed_words[position], states[position]
        following = position + 1
        if following < len(tokens) and states[following].is_adjacent:
            state.joins_next = should_join(
                token, tokens[following], typed, typed_words[following], model_address, workspace
            )
        if state.joins_next:
            copy_candidate(workspace.candidate, typed)
            copy_candidate(workspace.candidate, typed_words[following])
        elif _is_correctable(token, typed, model_address):
            _assess_token(tokens, typed_words, position, model_address, workspace, state)
        suspect_count += state.joins_next | (state.margin < np.inf)
        position += 1 + state.joins_next
    return suspect_count
