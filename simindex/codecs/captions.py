"""Passages with their captions: the rows that word vectors and topics are learned from and embed.

A document's caption, which is its title and searched fields, precedes its first passage. Repeating
it before every sentence would overcount its words, and make the short sentences all alike.
"""

from collections.abc import Iterator

import numpy as np

from simindex.codecs.forward_index import ForwardIndex, ForwardIndexWriter, ShardSource
from simindex.embeddings.shards import Shard
from simindex.runtime.arrays import Array, compute_offsets, gather_run_positions
from simindex.runtime.kernels import kernel


@kernel
def _prepend_labels(
    tokens: Array, offsets: Array, label_tokens: Array, label_offsets: Array, label_rows: Array
) -> tuple[Array, Array]:
    """Return the rows with each label inserted before its item of the ascending `label_rows`."""
    output = np.empty(len(tokens) + len(label_tokens), np.int32)
    output_offsets, write_offset, label = np.zeros(len(offsets), np.int64), 0, 0
    for row in range(len(offsets) - 1):
        first_label = label
        while label < len(label_rows) and label_rows[label] == row:
            label += 1
        for position in range(label_offsets[first_label], label_offsets[label]):
            output[write_offset] = label_tokens[position]
            write_offset += 1
        for position in range(offsets[row], offsets[row + 1]):
            output[write_offset] = tokens[position]
            write_offset += 1
        output_offsets[row + 1] = write_offset
    return output, output_offsets


class CaptionedPassages(ShardSource):
    """The rows of a segment that is being written.

    `label_ids` are the captions' labels, and `passage_ids` the passage that each precedes.
    """

    def __init__(
        self,
        passages: ForwardIndexWriter,
        labels: ForwardIndexWriter,
        label_ids: Array,
        passage_ids: Array,
    ) -> None:
        self._passages, self._labels = passages, labels
        self._label_ids, self._passage_ids = label_ids, passage_ids
        lengths = np.bincount(passage_ids, np.diff(labels.offsets)[label_ids], len(passages))
        self.offsets = passages.offsets + compute_offsets(lengths.astype(np.int64))

    def iter_shards(self, max_token_count: int, stage: str = "") -> Iterator[Shard]:
        text_fraction = (self._passages.token_count + len(self)) / (self.token_count + len(self))
        max_token_count = max(1, int(max_token_count * text_fraction))
        for tokens, offsets, _, first_id in self._passages.iter_shards(max_token_count, stage):
            start, end = self._passage_ids.searchsorted([first_id, first_id + len(offsets) - 1])
            if len(label_ids := self._label_ids[start:end]):
                span = slice(label_ids[0], label_ids[-1] + 1)
                label_tokens, label_offsets = self._labels.read_rows(span)
                positions, label_offsets = gather_run_positions(
                    label_offsets, label_ids - span.start
                )
                label_rows = self._passage_ids[start:end] - first_id
                tokens, offsets = _prepend_labels(
                    tokens, offsets, label_tokens[positions], label_offsets, label_rows
                )
            yield Shard(tokens, offsets, int(self.offsets[first_id]), first_id)


class CaptionReader:
    """Adds captions to the rows of a stored segment. The arguments are as for the class above."""

    def __init__(
        self, labels: ForwardIndex, label_ids: Array, passage_ids: Array, passage_count: int
    ) -> None:
        self._labels, self._label_ids = labels, label_ids
        self._label_offsets = compute_offsets(np.bincount(passage_ids, minlength=passage_count))

    def prepend_captions(
        self, passage_ids: Array, tokens: Array, offsets: Array
    ) -> tuple[Array, Array]:
        """Return the `tokens` and `offsets` of `passage_ids`, with their captions."""
        indexes, label_offsets = gather_run_positions(self._label_offsets, passage_ids)
        label_tokens, token_offsets = self._labels.read_rows(self._label_ids[indexes])
        label_rows = np.arange(len(passage_ids))
        return _prepend_labels(
            tokens, offsets, label_tokens, token_offsets[label_offsets], label_rows
        )
