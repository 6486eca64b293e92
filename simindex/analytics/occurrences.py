"""Locating the occurrences of a word sequence.

The postings store no positions. They select the rows that contain the words, and the forward index
gives the positions. A row is a passage or a label: a title, a heading or a searched field.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simindex.analysis.tokenizer import tokenize
from simindex.codecs.forward_index import ForwardIndex
from simindex.codecs.postings import Postings
from simindex.codecs.vocabulary import Vocabulary
from simindex.runtime.arrays import Array, compute_offsets, find_run_starts, make_balanced_slices
from simindex.runtime.properties import lazy_property
from simindex.search.index_reader import DocIdSet

# The approximate number of tokens that are decoded at a time, which bounds memory.
BLOCK_TOKENS = 1 << 19
# The id that precedes and follows each row in a token stream.
ROW_SEPARATOR = -1


class RowSet(NamedTuple):
    """The selected passages of a segment, or their documents' labels."""

    forward_index: ForwardIndex
    postings: Postings
    mask: Array | None  # True for each selected row; None selects all.

    @classmethod
    def from_passages(cls, selection: DocIdSet) -> RowSet:
        mask = None if selection.is_match_all else selection.mask
        return cls(selection.segment.forward_index, selection.segment.postings, mask)

    @classmethod
    def from_labels(cls, selection: DocIdSet) -> RowSet:
        segment, mask = selection.segment, None
        if not selection.is_match_all:
            mask = selection.mask[segment.passage_layout.offsets[segment.labels.documents]]
        return cls(segment.label_forward_index, segment.label_postings, mask)

    def apply_mask(self, rows: Array) -> Array:
        return rows if self.mask is None else np.asarray(rows[self.mask[rows]])

    def find_candidates(self, term_groups: Sequence[Array], sample_step: int) -> Array:
        """Return, ascending, the selected rows that may contain a term of every group.

        Only every `sample_step`-th posting of the rarest group is considered.
        """
        entries, frequency_bits = self.postings.entries, self.postings.frequency_bits
        (starts, ends), *other_ranges = sorted(
            map(self.postings.find_ranges, term_groups),
            key=lambda ranges: int((ranges[1] - ranges[0]).sum()),
        )
        if not len(starts):
            return np.zeros(0, np.int64)
        offsets = compute_offsets(ends - starts)
        sampled = np.arange(0, offsets[-1], sample_step)
        range_indices = offsets.searchsorted(sampled, "right") - 1
        rows = entries[sampled + (starts - offsets[:-1])[range_indices]] >> frequency_bits
        rows.sort()
        rows = rows[find_run_starts(rows)]
        for starts, ends in other_ranges:
            if len(starts) == 1:  # A group of several terms is cheaper to check in the tokens.
                postings = entries[starts[0] : ends[0]]
                matches = postings.take(postings.searchsorted(rows << frequency_bits), mode="clip")
                rows = rows[matches >> frequency_bits == rows]
        return self.apply_mask(rows.astype(np.int64))

    def iter_token_blocks(
        self, rows: Array, block_tokens: int | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of `rows`, each with its word ids delimited by `ROW_SEPARATOR`."""
        if not len(rows):
            return
        offsets = compute_offsets(self.postings.lengths[rows])
        block_tokens = block_tokens or BLOCK_TOKENS
        fits_one_block = offsets[-1] <= block_tokens
        blocks = [slice(None)] if fits_one_block else make_balanced_slices(offsets, block_tokens)
        for block in blocks:
            tokens, token_offsets = self.forward_index.read_rows(rows[block])
            yield rows[block], np.insert(tokens, token_offsets, ROW_SEPARATOR)


class Occurrences(NamedTuple):
    """The matches of a word sequence in one block of rows."""

    rows: Array
    tokens: Array  # The rows' word ids, delimited by `ROW_SEPARATOR`.
    starts: Array  # The position of each match in `tokens`.
    length: int  # The number of words in the sequence.

    def get_context_words(self, window: int) -> Array:
        """Return the tokens within `window` of a match in the same row, excluding the matches."""
        tokens, is_context = self.tokens, np.zeros(len(self.tokens), bool)
        for positions, direction in ((self.starts, -1), (self.starts + self.length - 1, 1)):
            for _ in range(window):
                positions = positions[tokens[positions + direction] != ROW_SEPARATOR] + direction
                is_context[positions] = True
        for offset in range(self.length):
            is_context[self.starts + offset] = False
        return np.asarray(tokens[is_context])


class Corpus:
    """Live passages with their labels. If `is_complete`, it is all that the vocabulary counted."""

    def __init__(
        self, vocabulary: Vocabulary, live_docs: Sequence[DocIdSet], is_complete: bool = False
    ) -> None:
        self.vocabulary = vocabulary
        self._is_complete = is_complete
        labeled = (selection for selection in live_docs if selection.segment.manifest.label_count)
        self.row_sets = [*map(RowSet.from_passages, live_docs), *map(RowSet.from_labels, labeled)]

    @lazy_property
    def word_counts(self) -> Array:
        """The number of occurrences of each word."""
        if self._is_complete:
            return self.vocabulary.counts
        counts = np.zeros(len(self.vocabulary) + 1, np.int64)  # The last item is the separator's.
        for row_set in self.row_sets:
            rows = row_set.apply_mask(np.arange(len(row_set.postings.lengths)))
            for _, tokens in row_set.iter_token_blocks(rows):
                np.add.at(counts, tokens, 1)
        return counts[:-1]

    @property
    def token_count(self) -> int:
        return int(self.word_counts.sum())

    def count_rows(self, word_ids: Sequence[int]) -> int:
        """Return the number of rows that contain the sequence `word_ids`."""
        return sum(
            len(np.unique(np.flatnonzero(block.tokens == ROW_SEPARATOR).searchsorted(block.starts)))
            for block in self.iter_occurrences(word_ids)
        )

    def find_word_ids(self, text: str) -> list[int]:
        """Return the ids of the words of `text`, or [] if any does not occur in the live text."""
        word_ids = list(map(self.vocabulary.find_word_id, tokenize(text)))
        counts = self.vocabulary.counts
        return word_ids if all(word_id >= 0 and counts[word_id] > 0 for word_id in word_ids) else []

    def iter_occurrences(
        self,
        word_ids: Sequence[int],
        sample_step: int = 1,
        next_word_ids: Array | None = None,
        row_sets: Sequence[RowSet] | None = None,
        block_tokens: int | None = None,
    ) -> Iterator[Occurrences]:
        """Yield the matches of the sequence `word_ids` in every `sample_step`-th candidate row.

        Rows that contain none of `next_word_ids` may be skipped.
        """
        get_terms = self.vocabulary.table.get_primary_terms
        term_groups = list(get_terms(np.unique(word_ids))[:, None])
        if next_word_ids is not None:
            term_groups.append(np.unique(get_terms(next_word_ids)))
        for row_set in self.row_sets if row_sets is None else row_sets:
            candidates = row_set.find_candidates(term_groups, sample_step)
            for rows, tokens in row_set.iter_token_blocks(candidates, block_tokens):
                [starts] = (tokens == word_ids[0]).nonzero()
                for offset, word_id in enumerate(word_ids[1:], 1):
                    starts = starts[tokens[starts + offset] == word_id]
                yield Occurrences(rows, tokens, starts, len(word_ids))

    def count_context_words(
        self, word_ids: Sequence[int], window: int, sample_step: int = 1
    ) -> tuple[int, Array]:
        """Return the number of matches, and each word's count within `window` of them."""
        match_count, context_counts = 0, np.zeros(len(self.vocabulary), np.int64)
        for occurrences in self.iter_occurrences(word_ids, sample_step):
            match_count += len(occurrences.starts)
            np.add.at(context_counts, occurrences.get_context_words(window), 1)
        return match_count, context_counts
