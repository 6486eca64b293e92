"""Recognizes a query that is exactly a document's title, file name or searched field.

Both are reduced to a *key*, a hash of the word ids in order. A title has a second key without what
most titles of the index add to their subject: a section number, and a suffix such as the site name.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba.extending import register_jitable

from simindex.codecs.labels import HEADING
from simindex.codecs.segment_reader import SegmentReader
from simindex.codecs.vocabulary import Vocabulary
from simindex.runtime.arrays import Array, make_readonly
from simindex.runtime.kernels import kernel, subkernel
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.statistics import CollectionStatistics
from simindex.settings import TITLE_FIELD

# Added to a score once for an exact field or file name, and twice for an exact title. It is above
# every other score, so those hits come first and keep their order. Reported scores are capped at 1.
EXACT_BONUS = 16.0
_MAX_KEY_LENGTH = 32
# One word that equals a category or a file name is weak evidence.
_MIN_FIELD_KEY_LENGTH = 2
_KEY_MULTIPLIER, _KEY_MASK = 1_000_003, (1 << 43) - 1  # Their product fits in an int64.
_TITLE_SAMPLE_SIZE = 64
# A numbering or a suffix is a convention if this fraction of the titles, and this many, have it.
_MIN_CONVENTION_FRACTION, _MIN_CONVENTION_COUNT = 1 / 3, 3
_MIN_SUFFIX_FRACTION = 0.9

# For each segment, the conventions that its keys were computed for, and the keys.
_label_keys: WeakKeyDictionary[SegmentReader, tuple[object, Array]] = WeakKeyDictionary()


@register_jitable  # type: ignore[untyped-decorator]
def _extend_key(key: Any, word_id: Any) -> Any:
    return (key * _KEY_MULTIPLIER + word_id + 2) & _KEY_MASK


def compute_query_keys(queries: Sequence[ParsedQuery], statistics: CollectionStatistics) -> Array:
    """Return the key of each query, or -1. An unfinished last word counts as typed."""
    keys = []
    for query in queries:
        key = 0
        if len(query.sequence) <= _MAX_KEY_LENGTH:
            for word in query.sequence:
                key = _extend_key(key, word.id)
            for prefix in query.prefixes:
                key = _extend_key(key, statistics.vocabulary.find_word_id(prefix))
        keys.append(key or -1)
    return np.array(keys, np.int64)


@subkernel
def split_bonus(score: float) -> tuple[float, float]:
    """Return the multiple of `EXACT_BONUS` in `score`, and the remainder."""
    remainder = score % EXACT_BONUS
    return score - remainder, remainder


class TitleConventions:
    """The numbering and the suffix that are common in a sample of the titles of `segments`."""

    def __init__(self, segments: Sequence[SegmentReader], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        titles = _sample_titles(segments)
        min_count = max(_MIN_CONVENTION_COUNT, _MIN_CONVENTION_FRACTION * len(titles))
        self._is_numbered = sum(self._is_number(title[0]) for title in titles) >= min_count
        suffix_counts = Counter(title[start:] for title in titles for start in range(1, len(title)))
        # A longer suffix that clearly fewer titles have includes a word of their subject.
        min_count = max(min_count, _MIN_SUFFIX_FRACTION * max(suffix_counts.values(), default=0))
        suffixes = [suffix for suffix, count in suffix_counts.items() if count >= min_count]
        self._suffix = np.array(max(suffixes, key=len, default=()), np.int32)

    def _is_number(self, word_id: int) -> bool:
        return self._vocabulary.get_word(word_id).replace(".", "").isdecimal()

    def get_label_keys(self, segment: SegmentReader) -> Array:
        """Return each label's key and its key without conventions, (labels, 2); 0 for none."""
        conventions = self._is_numbered, self._suffix.tolist()
        cached = _label_keys.get(segment)
        if cached is None or cached[0] != conventions:
            cached = _label_keys[segment] = conventions, self._compute_label_keys(segment)
        return cached[1]

    def _compute_label_keys(self, segment: SegmentReader) -> Array:
        keys = np.zeros((segment.manifest.label_count, 2), np.int64)
        for field_index, field in enumerate(segment.manifest.label_fields):
            if field == HEADING or not len(keys):
                continue
            is_title, lengths = field == TITLE_FIELD, segment.label_postings.lengths
            min_length = 1 if is_title else _MIN_FIELD_KEY_LENGTH
            is_eligible = (lengths >= min_length) & (lengths <= _MAX_KEY_LENGTH)
            label_ids = np.flatnonzero((segment.labels.fields == field_index) & is_eligible)
            tokens, offsets = segment.label_forward_index.read_rows(label_ids)
            is_numbered = np.zeros(len(label_ids), bool)
            if is_title and self._is_numbered:
                word_ids, inverse = np.unique(tokens[offsets[:-1]], return_inverse=True)
                is_numbered = np.fromiter(map(self._is_number, word_ids.tolist()), bool)[inverse]
            suffix = self._suffix if is_title else self._suffix[:0]
            _compute_keys(tokens, offsets, is_numbered, suffix, label_ids, keys)
        return make_readonly(keys)


def _sample_titles(segments: Sequence[SegmentReader]) -> list[tuple[int, ...]]:
    """Return the word ids of distinct, evenly spaced titles. Overlong ones are left out."""
    titles: list[tuple[int, ...]] = []
    step = 1 + sum(segment.document_count for segment in segments) // _TITLE_SAMPLE_SIZE
    for segment in segments:
        fields = segment.manifest.label_fields
        if TITLE_FIELD in fields and segment.manifest.label_count:
            label_ids = np.flatnonzero(segment.labels.fields == fields.index(TITLE_FIELD))[::step]
            tokens, offsets = segment.label_forward_index.read_rows(label_ids)
            titles += [tuple(tokens[start:end].tolist()) for start, end in pairwise(offsets)]
    return [title for title in dict.fromkeys(titles) if len(title) <= _MAX_KEY_LENGTH]


@kernel
def _compute_keys(
    tokens: Array, offsets: Array, is_numbered: Array, suffix: Array, label_ids: Array, keys: Array
) -> None:
    for row in range(len(label_ids)):
        start, end = offsets[row], offsets[row + 1]
        has_suffix = end - start > len(suffix)
        for index in range(len(suffix)):
            has_suffix = has_suffix and tokens[end - len(suffix) + index] == suffix[index]
        key = subject_key = 0
        for position in range(start, end):
            key = _extend_key(key, tokens[position])
            if start + is_numbered[row] <= position < end - len(suffix) * has_suffix:
                subject_key = _extend_key(subject_key, tokens[position])
        keys[label_ids[row], 0], keys[label_ids[row], 1] = key, subject_key
