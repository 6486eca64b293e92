"""The features of a pair of records. Each is a difference: 0 for equal records, and at most 1."""

import math
from typing import NamedTuple

import numpy as np

from simindex.analytics.matching.alignment import align_words, has_digit
from simindex.analytics.matching.records import MIN_IDEOGRAPH, RecordArrays, load_records
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.top_k import decode_id

FEATURE_NAMES = (
    "trigrams",  # 1 - the tf-idf cosine over character trigrams
    "first_words",  # how far the first words, which usually name the entity, are unmatched
    "query_words",  # the unmatched fraction of the query's words, weighted by rarity
    "reference_words",  # the same for the candidate
    "missing_words",  # words that either record lacks, if even the rarest shared word is common
    "numbers",  # 1 if each record has a number that the other lacks
)
_QUERY_TERM, _CANDIDATE_TERM = 1, 2
_MIN_INFORMATIVE_LENGTH = 3  # Shorter words, like "AG", are common even if a table has few.


class _Coverage(NamedTuple):
    """How much of a record the other one accounts for. The fractions are weighted by idf."""

    unmatched: float  # the mean of 1 - similarity
    missing: float  # the mean of its square, in which a typo or an abbreviation hardly counts
    max_matched_idf: float
    has_unmatched_number: bool


@subkernel
def _measure_coverage(
    records: RecordArrays, record: int, idf: Array, similarities: Array
) -> _Coverage:
    first_word = records.record_offsets[record]
    total = unmatched = missing = max_matched_idf = 0.0
    has_unmatched_number = False
    for word in range(first_word, records.record_offsets[record + 1]):
        weight, gap = np.float64(idf[records.word_terms[word]]), 1 - similarities[word - first_word]
        start, is_number = records.word_offsets[word], has_digit(records, word)
        if not is_number and records.characters[start] < MIN_IDEOGRAPH:
            weight *= min(1.0, (records.word_offsets[word + 1] - start) / _MIN_INFORMATIVE_LENGTH)
        total += weight
        unmatched += weight * gap
        missing += weight * gap * gap
        max_matched_idf = max(max_matched_idf, weight * (1 - gap))
        has_unmatched_number |= is_number and gap == 1
    return _Coverage(unmatched / total, missing / total, max_matched_idf, has_unmatched_number)


@kernel
def compute_features(
    queries_address: int,
    references_address: int,
    query_ids: Array,
    heaps: Array,
    term_map: Array,
    query_idf: Array,
    reference_idf: Array,
    max_idf: float,
    term_flags: Array,
    query_similarities: Array,
    reference_similarities: Array,
    edit_table: Array,
    features: Array,
) -> None:
    """Fill `features` (queries, candidates, features) for each occupied slot of `heaps`.

    `term_map` has the reference's id for each term of the queries, or -1.
    """
    queries, references = load_records(queries_address), load_records(references_address)
    for row in range(len(query_ids)):
        query = query_ids[row]
        query_words = queries.word_terms[
            queries.record_offsets[query] : queries.record_offsets[query + 1]
        ]
        query_trigrams = queries.trigram_terms[
            queries.trigram_offsets[query] : queries.trigram_offsets[query + 1]
        ]
        query_norm = 0.0
        for term in query_trigrams:
            query_norm += (query_idf[term] + 1.0) ** 2
        _set_flags(query_words, term_map, term_flags, _QUERY_TERM)
        _set_flags(query_trigrams, term_map, term_flags, _QUERY_TERM)
        for slot in range(heaps.shape[1]):
            if not heaps[row, slot]:
                continue
            record = decode_id(heaps[row, slot])
            dot_product = norm = 0.0
            offsets = references.trigram_offsets
            for term in references.trigram_terms[offsets[record] : offsets[record + 1]]:
                squared_weight = (reference_idf[term] + 1.0) ** 2
                norm += squared_weight
                dot_product += squared_weight * (term_flags[term] & _QUERY_TERM)

            offsets = references.record_offsets
            words = references.word_terms[offsets[record] : offsets[record + 1]]
            for index in range(len(words)):
                reference_similarities[index] = term_flags[words[index]] & _QUERY_TERM
                term_flags[words[index]] |= _CANDIDATE_TERM
            for index in range(len(query_words)):
                term = term_map[query_words[index]]
                query_similarities[index] = term >= 0 and term_flags[term] >= _CANDIDATE_TERM
            for term in words:
                term_flags[term] &= _QUERY_TERM
            align_words(
                queries,
                query,
                references,
                record,
                query_similarities,
                reference_similarities,
                edit_table,
            )

            left = _measure_coverage(queries, query, query_idf, query_similarities)
            right = _measure_coverage(references, record, reference_idf, reference_similarities)
            commonness = 1 - right.max_matched_idf / max_idf
            features[row, slot, 0] = 1 - dot_product / math.sqrt(query_norm * norm)
            features[row, slot, 1] = 1 - (query_similarities[0] + reference_similarities[0]) / 2
            features[row, slot, 2] = left.unmatched
            features[row, slot, 3] = right.unmatched
            # The second term is 0 if one record merely adds words to the other.
            mismatch = math.sqrt((left.missing + right.missing) / 2) + math.sqrt(
                min(left.missing, right.missing)
            )
            features[row, slot, 4] = commonness * mismatch / 2
            features[row, slot, 5] = left.has_unmatched_number and right.has_unmatched_number
        _set_flags(query_words, term_map, term_flags, 0)
        _set_flags(query_trigrams, term_map, term_flags, 0)


@subkernel
def _set_flags(query_terms: Array, term_map: Array, term_flags: Array, value: int) -> None:
    for term in query_terms:
        if term_map[term] >= 0:
            term_flags[term_map[term]] = value
