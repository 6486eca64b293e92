"""The language model: a word's unigram and bigram probability, and how far it is trusted.

A word's probability is the maximum over the delete indexes that contain it.
"""

from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import prefetch, subkernel
from simindex.runtime.pinned import Int32Array, Int64Array, UInt32Array, make_loader
from simindex.spelling.alphabet import Record
from simindex.spelling.bigrams import get_bigram_terms
from simindex.spelling.delete_index import (
    find_bucket,
    find_entry,
    get_inflection_score,
    get_weight,
    get_word_id,
    is_valid_word,
    read_item,
)
from simindex.spelling.error_model import UNITS_PER_NAT
from simindex.spelling.keys import hash_word
from simindex.spelling.priors import Prior, discount_frequency


class DeleteIndex(NamedTuple):
    """Wraps a delete index for pinning, so that a model can refer to any number of them."""

    items: UInt32Array


class ModelData(NamedTuple):
    """All that the spelling kernels read. They take its pinned address as `model_address`."""

    index_addresses: Int64Array  # Pinned `DeleteIndex` tuples, the dictionary's first.
    live_counts: Int64Array  # By vocabulary id.
    edit_costs: Int32Array
    endings: Int32Array
    dictionary_bigrams: UInt32Array
    corpus_bigrams: UInt32Array
    prior: Prior


load_model = make_loader(ModelData)
load_delete_index = make_loader(DeleteIndex)

DICTIONARY_INDEX = 0

# A word's status. UNKNOWN: no index has it. SEEN: one has it, but it may be a typo. VALID: the
# dictionary says that it is correct. TRUSTED: the user does, or it is frequent in the corpus.
UNKNOWN, SEEN, VALID, TRUSTED = range(4)
MIN_FAMILIAR_COUNT = 3  # From this count, a word is part of the corpus's usage.

_ABSENT_LOG_PROBABILITY = -1e4
_COUNT_NOISE = 4.5  # A difference of this size between small counts is not significant.
_OOV_REFERENCE_LENGTH = 8  # The length that `Prior.oov_log_probability` is for.

# One interpretation of a token: the typed word, an index entry, or the typed word split by spaces.
CANDIDATE = np.dtype(
    [
        ("log_probability", np.float64),
        ("status", np.int64),
        ("corpus_count", np.int64),
        ("inflection_score", np.float64),
        # Rows in the two bigram tables, or -1. The first and last differ only for a split word.
        ("first_corpus_id", np.int64),
        ("first_dictionary_id", np.int64),
        ("last_corpus_id", np.int64),
        ("last_dictionary_id", np.int64),
        ("index_number", np.int64),
        ("entry", np.int64),  # 0 if the letters are the typed ones.
        ("split_mask", np.int64),  # One bit for each letter that a space is inserted before.
        ("score", np.float64),  # `log_probability` minus the cost of the edits.
        # Set by the decoder: the best path's score up to here, and its previous candidate.
        ("path_score", np.float64),
        ("backpointer", np.int64),
    ]
)

_discount_frequency = subkernel(discount_frequency)


@subkernel
def copy_candidate(source: Record, target: Record) -> None:
    """Copy all but the decoder's fields. numba compiles a record assignment to byte moves."""
    target.log_probability, target.score = source.log_probability, source.score
    target.status, target.corpus_count = source.status, source.corpus_count
    target.inflection_score = source.inflection_score
    target.first_corpus_id, target.last_corpus_id = source.first_corpus_id, source.last_corpus_id
    target.first_dictionary_id = source.first_dictionary_id
    target.last_dictionary_id = source.last_dictionary_id
    target.index_number, target.entry = source.index_number, source.entry
    target.split_mask = source.split_mask


@subkernel
def load_dictionary_index(model_address: int) -> Any:
    return load_delete_index(load_model(model_address).index_addresses[DICTIONARY_INDEX]).items


@subkernel
def _get_live_count(index: Array, entry: int, live_counts: Array) -> Any:
    """An index that was built for a later snapshot may have ids that this snapshot lacks."""
    word_id = get_word_id(index, entry)
    return live_counts[word_id] if word_id < len(live_counts) else 0


@subkernel
def compute_corpus_log_probability(index: Array, entry: int, model_address: int) -> Any:
    """Return the log probability of a corpus word, lowered if documents with it were deleted."""
    model = load_model(model_address)
    weight = get_weight(index, entry)
    if not is_valid_word(index, entry):
        count = _get_live_count(index, entry, model.live_counts)
        if not count:
            return _ABSENT_LOG_PROBABILITY
        frequency = _discount_frequency(count * 1.0, model.prior.half_discount_count)
        weight = min(weight, round(UNITS_PER_NAT * log(frequency)))
    return weight / UNITS_PER_NAT + model.prior.corpus_log_offset


@subkernel
def compute_oov_log_probability(word: Record, model_address: int) -> Any:
    prior = load_model(model_address).prior
    extra_letters = word.length - _OOV_REFERENCE_LENGTH
    return prior.oov_log_probability + prior.oov_letter_log_probability * extra_letters


@subkernel
def prefetch_word(word: Record, model_address: int) -> None:
    """Prefetch the postings of a `WORD`. In a loop before the lookups, the cache misses overlap."""
    index_addresses, word_hash = load_model(model_address).index_addresses, hash_word(word)
    for index_number in range(len(index_addresses)):
        index = load_delete_index(index_addresses[index_number]).items
        prefetch(index, read_item(index, find_bucket(index, word_hash)))


@subkernel
def look_up_word(word: Record, model_address: int, candidate: Record) -> None:
    """Fill in the `CANDIDATE` record `candidate` for the unchanged `WORD` `word`."""
    model, word_hash = load_model(model_address), hash_word(word)
    log_probability, status, count, inflection_score = _ABSENT_LOG_PROBABILITY, UNKNOWN, 0, 0.0
    corpus_id = dictionary_id = -1
    for index_number in range(len(model.index_addresses)):
        index = load_delete_index(model.index_addresses[index_number]).items
        entry = find_entry(index, word, word_hash)
        if not entry:
            continue
        is_valid = is_valid_word(index, entry)
        if index_number == DICTIONARY_INDEX:
            dictionary_id, status = get_word_id(index, entry), VALID if is_valid else SEEN
            log_frequency = get_weight(index, entry) / UNITS_PER_NAT
            log_probability = log_frequency + model.prior.dictionary_log_offset
            continue
        live_count = _get_live_count(index, entry, model.live_counts)
        if is_valid or live_count > model.prior.max_ignored_count:
            corpus_id, count = get_word_id(index, entry), max(count, live_count)
            inflection_score = max(inflection_score, get_inflection_score(index, entry))
            is_trusted = is_valid or count >= model.prior.min_trusted_count
            status = max(status, TRUSTED if is_trusted else SEEN)
            penalty = (status == SEEN) * model.prior.unverified_penalty
            corpus_log_probability = compute_corpus_log_probability(index, entry, model_address)
            log_probability = max(log_probability, corpus_log_probability - penalty)
    if status == UNKNOWN:
        log_probability = compute_oov_log_probability(word, model_address)
    candidate.log_probability, candidate.inflection_score = log_probability, inflection_score
    candidate.status, candidate.corpus_count = status, count
    candidate.first_corpus_id = candidate.last_corpus_id = corpus_id
    candidate.first_dictionary_id = candidate.last_dictionary_id = dictionary_id
    candidate.index_number = candidate.entry = candidate.split_mask = candidate.score = 0


@subkernel
def compute_general_log_probability(word: Record, model_address: int) -> Any:
    """Return the log probability of a `WORD` without the evidence of the corpus."""
    dictionary = load_dictionary_index(model_address)
    log_probability = compute_oov_log_probability(word, model_address)
    entry = find_entry(dictionary, word, hash_word(word))
    if not entry:
        return log_probability
    log_offset = load_model(model_address).prior.dictionary_log_offset
    return max(log_probability, get_weight(dictionary, entry) / UNITS_PER_NAT + log_offset)


@subkernel
def compute_min_correction_log_probability(typed: Record, model_address: int) -> Any:
    """Return the log probability that a word needs to replace the `CANDIDATE` `typed`."""
    prior = load_model(model_address).prior
    if not (typed.corpus_count and prior.min_frequency_ratio):
        return -np.inf
    min_count = prior.min_frequency_ratio * typed.corpus_count + _COUNT_NOISE
    min_frequency = _discount_frequency(min_count, prior.half_discount_count)
    return log(min_frequency) + prior.frequency_ratio_log_offset


@subkernel
def score_bigram(first: Record, second: Record, model_address: int) -> tuple[float, bool]:
    """Return ln(P(second | first) / P(second)), and whether a table has the bigram.

    The corpus bigrams back off to the dictionary's, and those to the unigram probability.
    """
    model = load_model(model_address)
    dictionary_probability, dictionary_backoff = get_bigram_terms(
        model.dictionary_bigrams, first.last_dictionary_id, second.first_dictionary_id
    )
    corpus_probability, corpus_backoff = get_bigram_terms(
        model.corpus_bigrams, first.last_corpus_id, second.first_corpus_id
    )
    inverse_unigram = exp(-second.log_probability)
    dictionary_ratio = dictionary_probability * inverse_unigram + dictionary_backoff
    ratio = corpus_probability * inverse_unigram + corpus_backoff * dictionary_ratio
    return log(ratio), dictionary_probability + corpus_probability > 0
