"""The stemmed words of consecutive documents as one array, and their character offsets."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simindex.analysis.tokenizer import tokenize, tokenize_with_spans
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.word_table import WordTable
from simindex.runtime.arrays import (
    Array,
    compute_offsets,
    decode_utf8,
    encode_utf8,
    find_run_starts,
)
from simindex.runtime.parallel import make_slices
from simindex.search.hit_reader import HitReader

# Passage texts are decompressed in batches, which bounds their memory.
_BATCH_PASSAGES = 4096


class TokenStream(NamedTuple):
    """Term ids in reading order, deleted documents included. A *position* indexes `terms`."""

    terms: Array  # int32
    passage_lengths: Array  # Without the tokens that a passage shares with the previous one.
    overlaps: Array  # The number of those shared tokens.
    document_lengths: Array

    @classmethod
    def from_segment(cls, segment: SegmentReader, table: WordTable) -> TokenStream:
        word_ids, offsets = segment.forward_index.read_rows(np.arange(segment.passage_count))
        lengths, overlaps = np.diff(offsets), _count_overlapping_tokens(segment)
        if overlaps.any():
            overlaps = np.minimum(overlaps, lengths)
            lengths = lengths - overlaps
            run_lengths = np.column_stack([overlaps, lengths]).ravel()
            word_ids = word_ids[np.repeat(np.tile([False, True], len(lengths)), run_lengths)]
        if len(word_ids) > len(table.flags):
            terms = table.get_primary_terms(slice(None))[word_ids]
        else:
            terms = table.get_primary_terms(word_ids)
        document_offsets = compute_offsets(lengths)[segment.passage_layout.offsets]
        return cls(terms, lengths, overlaps, np.diff(document_offsets))

    def get_prefix(self, segments: list[SegmentReader]) -> TokenStream:
        """Return the part of the stream that its first `segments` contribute."""
        passages = slice(sum(segment.passage_count for segment in segments))
        lengths = self.document_lengths[: sum(segment.document_count for segment in segments)]
        terms = self.terms[: lengths.sum()]
        return TokenStream(terms, self.passage_lengths[passages], self.overlaps[passages], lengths)


def concatenate_streams(streams: list[TokenStream]) -> TokenStream:
    if len(streams) == 1:
        return streams[0]
    return TokenStream(*map(np.concatenate, zip(*streams, strict=True)))


def _count_overlapping_tokens(segment: SegmentReader) -> Array:
    """Return for each passage how many of its first tokens are also in the previous passage."""
    counts, layout = np.zeros(segment.passage_count, np.int64), segment.passage_layout
    if layout.is_unsplit:
        return counts
    starts, sizes = (array.astype(np.int64) for array in layout.stored_arrays[1:3])
    is_overlapping = np.append(False, starts[1:] < (starts + sizes)[:-1])
    is_overlapping[layout.offsets[:-1]] = False
    read_hits = partial(_read_passages, HitReader([segment]))
    for batch in make_slices(len(counts), _BATCH_PASSAGES):
        if len(passage_ids := np.flatnonzero(is_overlapping[batch]) + batch.start):
            shared_sizes = starts[passage_ids - 1] + sizes[passage_ids - 1] - starts[passage_ids]
            counts[passage_ids] = [
                len(tokenize(decode_utf8(encode_utf8(text)[:size])))
                for (text, _), size in zip(read_hits(passage_ids), shared_sizes, strict=True)
            ]
    return counts


def _read_passages(hit_reader: HitReader, passage_ids: Array) -> list[tuple[str, int]]:
    """Return each passage's text, and its character offset in the document."""
    hits = hit_reader.read_hits(passage_ids, np.zeros(len(passage_ids)))
    return [(hit.text, hit.span[0]) for hit in hits]


def locate_tokens(
    stream: TokenStream, passage_offsets: Array, hit_reader: HitReader, positions: Array
) -> Array:
    """Return the character span in its document of the token at each position, with shape (n, 2).

    The index stores no such offsets, so the passages that hold the tokens are tokenized again.
    """
    positions, inverse = np.unique(positions, return_inverse=True)
    passage_ids = passage_offsets.searchsorted(positions, "right") - 1
    token_indices = positions - passage_offsets[passage_ids] + stream.overlaps[passage_ids]
    run_starts = find_run_starts(passage_ids)
    runs, spans = list(pairwise([*run_starts.tolist(), len(positions)])), []
    for batch in make_slices(len(runs), _BATCH_PASSAGES):
        passages = _read_passages(hit_reader, passage_ids[run_starts[batch]])
        for (text, offset), (run_start, run_end) in zip(passages, runs[batch], strict=True):
            tokens = tokenize_with_spans(text) or [("", 0, len(text))]
            for index in token_indices[run_start:run_end].tolist():
                # An older version of the tokenizer may have stored more tokens.
                _, start, end = tokens[min(index, len(tokens) - 1)]
                spans.append((offset + start, offset + end))
    return np.asarray(np.array(spans, np.int64).reshape(-1, 2)[inverse])
