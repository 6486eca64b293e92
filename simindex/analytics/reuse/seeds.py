"""The trigram index: where in the stored documents each sequence of three terms occurs.

A *key* has a trigram's 32-bit hash above its position, so sorting the keys groups each trigram's
occurrences in index order. The index is built in memory from the forward index, on first use.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from simindex.analytics.reuse.token_stream import TokenStream, concatenate_streams
from simindex.codecs.postings import seek_posting
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.word_table import WordTable
from simindex.errors import InputError
from simindex.runtime.arrays import Array, compute_offsets, gather_run_positions
from simindex.runtime.kernels import inline_subkernel, kernel
from simindex.runtime.machine import get_available_memory

SEED_LENGTH = 3
# A trigram that more distinct documents have is a stock phrase, and seeds only the first of them.
# This bounds the work per word, however many documents share a template.
MAX_SOURCES = 10
# The checked document may be one of the sources itself.
_MAX_DOCUMENTS = MAX_SOURCES + 1
_MAX_SEEDS_PER_DOCUMENT = 2
_POSITION_MASK = (1 << 32) - 1
# Offsets into the seed lists are int32, and the lists take at most two items per token.
_MAX_TOKENS = 1 << 30
_PEAK_BYTES_PER_TOKEN = 24
_BLOCK_BITS = 5
_MULTIPLIER = 0x1E3779B97F4A7C15


class Seeds(NamedTuple):
    """For each checked position, where its trigram occurs in the sources.

    A list starts with its length, negated for a stock phrase. The list at offset 0 is empty.
    """

    list_offsets: Array
    lists: Array


class TrigramIndex:
    """The trigrams of a list of segments. Its document ids run through all of them."""

    def __init__(self, segments: list[SegmentReader], stream: TokenStream, keys: Array) -> None:
        self.segment_refs = list(map(ref, segments))
        self.stream = stream
        self.keys = keys
        self.passage_offsets = compute_offsets(stream.passage_lengths)
        self.document_offsets = offsets = compute_offsets(stream.document_lengths)
        block_starts = np.arange(0, len(stream.terms), 1 << _BLOCK_BITS)
        self.block_documents = (offsets.searchsorted(block_starts, "right") - 1).astype(np.int32)
        self._content_hashes = np.empty(len(offsets) - 1, np.int64)
        _hash_documents(stream.terms, offsets, self._content_hashes)

    def get_duplicate_terms(self, document_mask: Array) -> Array:
        """Return the tokens of the documents in `document_mask` that equal an earlier one."""
        documents = np.flatnonzero(document_mask)
        _, first_indices = np.unique(self._content_hashes[documents], return_index=True)
        duplicates = np.delete(documents, first_indices)
        return np.asarray(
            self.stream.terms[gather_run_positions(self.document_offsets, duplicates)[0]]
        )

    def select_keys(self, document_mask: Array) -> Array:
        """Return the keys of the documents in `document_mask`."""
        if document_mask.all():
            return self.keys
        position_mask = np.repeat(document_mask, self.stream.document_lengths)
        return np.asarray(self.keys[position_mask[self.keys & _POSITION_MASK]])

    def find_seeds(
        self, keys: Array, token_count: int, source_mask: Array, is_stored: bool
    ) -> Seeds:
        """Look up the sorted `keys` of a stream of `token_count` tokens, or of the stored one."""
        max_list_size = 1 + _MAX_DOCUMENTS * _MAX_SEEDS_PER_DOCUMENT
        capacity = 2 + min(len(keys) * max_list_size, 2 * len(self.keys))
        seeds = Seeds(np.zeros(token_count, np.int32), np.zeros(capacity, np.int32))
        _join_keys(
            keys, self.keys, is_stored, self.document_offsets, self.block_documents, source_mask,
            self._content_hashes, np.empty(_MAX_DOCUMENTS, np.int64), *seeds,
        )  # fmt: skip
        return seeds


# By the first segment, so that snapshots share an index, and it is freed with their file.
_indexes: WeakKeyDictionary[SegmentReader, TrigramIndex] = WeakKeyDictionary()


def get_trigram_index(segments: list[SegmentReader], table: WordTable) -> TrigramIndex:
    """Return the index of `segments`, reading only those that the latest index did not have."""
    streams, key_runs, shared_count = [], [], 0
    if cached := _indexes.get(segments[0]):
        for segment, segment_ref in zip(segments, cached.segment_refs, strict=False):
            if segment is not segment_ref():
                break
            shared_count += 1
        if shared_count == len(segments) == len(cached.segment_refs):
            return cached
        streams.append(prefix := cached.stream.get_prefix(segments[:shared_count]))
        keys, is_whole = cached.keys, shared_count == len(cached.segment_refs)
        key_runs.append(keys if is_whole else keys[keys & _POSITION_MASK < len(prefix.terms)])
    _check_size(sum(segment.manifest.token_count for segment in segments))
    for segment in segments[shared_count:]:
        first_position = sum(len(stream.terms) for stream in streams)
        streams.append(stream := TokenStream.from_segment(segment, table))
        offsets = compute_offsets(stream.document_lengths)
        key_runs.append(compute_keys(stream.terms, offsets, first_position))
    keys = key_runs[0]
    if len(key_runs) > 1:
        keys = np.concatenate(key_runs)
        keys.sort(kind="stable")  # Timsort merges the sorted runs in linear time.
    index = _indexes[segments[0]] = TrigramIndex(segments, concatenate_streams(streams), keys)
    return index


def _check_size(token_count: int) -> None:
    max_token_count = min(_MAX_TOKENS, get_available_memory() // _PEAK_BYTES_PER_TOKEN)
    if token_count >= max_token_count:
        raise InputError(
            f"cannot find reuse among {token_count:,} words; with this machine's memory the limit "
            f"is {max_token_count:,}, so build several smaller indexes"
        )


def compute_keys(terms: Array, document_offsets: Array, first_position: int = 0) -> Array:
    """Return the sorted keys of all trigrams that lie within one document."""
    keys = np.empty(len(terms), np.int64)
    keys = keys[: _fill_keys(terms, document_offsets, first_position, keys)]
    keys.sort()
    return keys


@inline_subkernel
def _mix_hash(value: int, term: int) -> int:
    return ((value ^ value >> 29) + term + 1) * _MULTIPLIER


@kernel
def _fill_keys(terms: Array, document_offsets: Array, first_position: int, keys: Array) -> int:
    count = 0
    for document in range(len(document_offsets) - 1):
        end = document_offsets[document + 1] - SEED_LENGTH + 1
        for position in range(document_offsets[document], end):
            value = np.int64(0)
            for offset in range(SEED_LENGTH):
                value = _mix_hash(value, terms[np.uint64(position + offset)])  # type: ignore[arg-type, assignment]
            keys[np.uint64(count)] = value >> 32 << 32 | first_position + position
            count += 1
    return count


@kernel
def _hash_documents(terms: Array, document_offsets: Array, hashes: Array) -> None:
    for document in range(len(hashes)):
        value = np.int64(0)
        for position in range(document_offsets[document], document_offsets[document + 1]):
            value = _mix_hash(value, terms[np.uint64(position)])  # type: ignore[arg-type, assignment]
        hashes[document] = value


@inline_subkernel
def find_document(position: int, document_offsets: Array, block_documents: Array) -> int:
    """Return the document that contains `position`, starting from that of its block."""
    document = np.int64(block_documents[position >> _BLOCK_BITS])
    while document_offsets[document + 1] <= position:
        document += 1
    return document  # type: ignore[return-value]


@kernel
def _join_keys(
    keys: Array,
    source_keys: Array,
    is_stored: bool,
    document_offsets: Array,
    block_documents: Array,
    source_mask: Array,
    content_hashes: Array,
    distinct_hashes: Array,
    list_offsets: Array,
    lists: Array,
) -> None:
    """Fill the arrays of `Seeds` by a merge join, which visits each source key at most once."""
    start = cursor = np.int64(0)
    list_offset, source_count = np.int64(1), len(source_keys)
    while start < len(keys):
        trigram, end = keys[start] >> 32, start + 1
        while end < len(keys) and keys[end] >> 32 == trigram:
            end += 1
        if cursor < source_count and source_keys[cursor] >> 32 < trigram:
            cursor = seek_posting(source_keys, cursor, source_count, trigram << 32)  # type: ignore[arg-type, assignment]
        # Most stored trigrams occur only once, and would seed nothing but themselves.
        if is_stored and (cursor + 1 == source_count or source_keys[cursor + 1] >> 32 != trigram):
            start, cursor = end, cursor + 1
            continue
        size = document_count = distinct_count = repeat_count = 0
        previous_document = -1
        while cursor < source_count and source_keys[cursor] >> 32 == trigram:
            position = source_keys[cursor] & _POSITION_MASK
            cursor += 1
            document = find_document(position, document_offsets, block_documents)
            if not source_mask[document]:
                continue
            if document != previous_document:
                previous_document, repeat_count = document, 0
                document_count += 1
                # Equal documents count once: a duplicated row is no stock phrase.
                index, distinct_hashes[distinct_count] = 0, content_hashes[document]
                while distinct_hashes[index] != content_hashes[document]:
                    index += 1
                distinct_count += index == distinct_count
            repeat_count += 1
            if document_count <= _MAX_DOCUMENTS and repeat_count <= _MAX_SEEDS_PER_DOCUMENT:
                size += 1
                lists[list_offset + size] = position
            if distinct_count > MAX_SOURCES:
                break
        if size:
            lists[list_offset] = -size if distinct_count > MAX_SOURCES else size
            for index in range(start, end):
                list_offsets[keys[index] & _POSITION_MASK] = list_offset
            list_offset += size + 1
        start = end
