"""Decides whether a commit appends a segment, merges the whole index, or retrains the model.

Each rule triggers only when the accumulated changes are proportional to the work that it causes,
so the amortized cost of a commit is bounded regardless of the index's size.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from simindex.indexing.segment_chain import DeltaSegment
from simindex.indexing.snapshot import Snapshot
from simindex.runtime.arrays import Array
from simindex.runtime.system import can_replace

# This many segments of a tier merge into one of the next. More would rewrite less but slow queries.
TIER_FACTOR = 4
# Smaller segments are all in the lowest tier, as their fixed overhead exceeds their content.
_LOWEST_TIER_BYTES = 1 << 10
# The approximate stored size of a document or a deletion, excluding text: id, offsets and codes.
_DOCUMENT_OVERHEAD_BYTES = 100
# The model is stale when this fraction of its training text has changed. Below it the model is
# still mostly valid, and a growing index reads its text only about four times in total.
_MAX_CHANGED_FRACTION = 0.3
# A word has drifted when its count has risen by this much, and by this multiple of its old count.
_MIN_DRIFT_INCREASE, _MIN_DRIFT_RATIO = 10, 3
# The vocabulary has drifted when such words exceed both this fraction of the added tokens and this
# fraction of all tokens. Similar text mostly repeats known words, while a new subject adds its own.
# The second threshold keeps a few atypical documents from retraining a large index.
_DRIFT_FRACTION_OF_ADDED, _DRIFT_FRACTION_OF_TOTAL = 0.15, 0.01
# The file is rewritten when unreachable frames exceed this multiple of the live bytes.
_MAX_GARBAGE_RATIO = 1.5
# Garbage and changes below these sizes do not justify a rewrite, even of a tiny index.
_GARBAGE_ALLOWANCE_BYTES, _CHANGE_ALLOWANCE_BYTES = 1 << 22, 1 << 18


# Append a frame; or write a new file, with the current model or with a retrained one.
CommitAction = Literal["append", "merge", "retrain"]


class CommitPlan(NamedTuple):
    """How to make a transaction durable."""

    action: CommitAction
    # The text added or deleted since the model was fitted, including this commit.
    changed_bytes: int
    # The delta segments from this index on are merged into an appended frame.
    first_merged_delta: int
    # The estimated size of that frame's segment.
    segment_bytes: int


class MergePolicy:
    """The policy for a commit on top of `snapshot`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._fitted_bytes = snapshot.base.manifest.model.text_bytes

    def plan_commit(self, added_bytes: int, change_count: int, removed_docs: Array) -> CommitPlan:
        """Plan a commit of `change_count` upserts and deletions, with `added_bytes` of new text.

        `removed_docs` has the ascending global doc ids that the commit deletes or replaces.
        """
        snapshot = self._snapshot
        removed_bytes = self._count_text_bytes(snapshot.split_doc_ids(removed_docs))
        changed_bytes = snapshot.commit_manifest.changed_bytes + added_bytes + removed_bytes
        commit_size = _estimate_size(added_bytes, change_count)
        action: CommitAction = "append"
        if self._needs_retraining(changed_bytes, added_bytes - removed_bytes):
            action = "retrain"
        elif snapshot.base.needs_upgrade or self._needs_full_merge(commit_size, len(removed_docs)):
            action = "merge"
        if action != "append" and not self._can_replace_file():
            action = "append"
        first_merged_delta, segment_bytes = _select_tier_merge(snapshot.delta_segments, commit_size)
        return CommitPlan(action, changed_bytes, first_merged_delta, segment_bytes)

    def revise_plan(
        self, plan: CommitPlan, token_count: int, compute_word_counts: Callable[[], Array]
    ) -> CommitPlan:
        """Turn an append into retraining if the tokenized segment shows vocabulary drift.

        `compute_word_counts` returns each word's count after the commit. That is a pass over the
        whole vocabulary, so it is called only if the segment's `token_count` could matter.
        """
        base = self._snapshot.base
        min_drifted_tokens = _DRIFT_FRACTION_OF_TOTAL * base.segment.manifest.token_count
        if (
            base.settings.auto_retrain
            and TIER_FACTOR * token_count > min_drifted_tokens
            and self._can_replace_file()
            and _detect_vocabulary_drift(compute_word_counts(), base.model.fitted_counts)
        ):
            return plan._replace(action="retrain")
        return plan

    def is_model_stale(self, changed_bytes: int) -> bool:
        return changed_bytes > _MAX_CHANGED_FRACTION * self._fitted_bytes

    def _can_replace_file(self) -> bool:
        """A new file takes over only one path, so other hard links would miss all later commits.

        On Windows, a program that has the file open may prevent its replacement. A file of format 1
        cannot be appended to, and is replaced regardless.
        """
        base = self._snapshot.base
        return base.is_converted or (base.file.hard_link_count <= 1 and can_replace(base.path))

    def _count_text_bytes(self, doc_ids_by_segment: list[Array]) -> int:
        return sum(
            segment.count_text_bytes(doc_ids)
            for segment, doc_ids in zip(self._snapshot.segments, doc_ids_by_segment, strict=True)
            if len(doc_ids)
        )

    def _needs_retraining(self, changed_bytes: int, net_added_bytes: int) -> bool:
        snapshot = self._snapshot
        if not (snapshot.settings.auto_retrain and self.is_model_stale(changed_bytes)):
            return False
        stored_bytes = sum(segment.manifest.text_bytes for segment in snapshot.segments)
        live_bytes = stored_bytes - self._count_text_bytes(snapshot.deleted_docs) + net_added_bytes
        # With less than half as much text as the model was fitted on, a new model would be worse.
        return 2 * live_bytes > self._fitted_bytes

    def _needs_full_merge(self, commit_size: int, removed_count: int) -> bool:
        snapshot = self._snapshot
        base, deltas = snapshot.base, snapshot.delta_segments
        live_bytes = base.file.image_size + sum(delta.frame.byte_count for delta in deltas)
        garbage_bytes = base.file.size - live_bytes
        base_size = _estimate_size(base.segment.manifest.text_bytes, base.segment.document_count)
        appended_size = commit_size + sum(map(_estimate_delta_size, deltas))
        deleted_count = removed_count + sum(map(len, snapshot.deleted_docs))
        is_mostly_deleted = 2 * deleted_count > snapshot.document_bases[-1]
        return (
            garbage_bytes > _MAX_GARBAGE_RATIO * live_bytes + _GARBAGE_ALLOWANCE_BYTES
            or appended_size > base_size + _CHANGE_ALLOWANCE_BYTES
            or (is_mostly_deleted and _estimate_size(0, deleted_count) > _CHANGE_ALLOWANCE_BYTES)
        )


def _estimate_size(text_bytes: int, document_count: int) -> int:
    return text_bytes + _DOCUMENT_OVERHEAD_BYTES * document_count


def _estimate_delta_size(delta: DeltaSegment) -> int:
    change_count = delta.segment.document_count + len(delta.deleted_docs)
    return _estimate_size(delta.segment.manifest.text_bytes, change_count)


def _compute_tier(size: int) -> int:
    """The sizes in each tier are `TIER_FACTOR` times those of the tier below."""
    return (size // _LOWEST_TIER_BYTES).bit_length() // int(math.log2(TIER_FACTOR))


def _select_tier_merge(deltas: list[DeltaSegment], size: int) -> tuple[int, int]:
    """Return the first of `deltas` to merge with a commit of `size`, and the merged size."""
    sizes = list(map(_estimate_delta_size, deltas))

    def find_run_start(end: int, max_tier: int) -> int:
        while end and _compute_tier(sizes[end - 1]) <= max_tier:
            end -= 1
        return end

    end = len(deltas)
    while True:
        start = find_run_start(end, tier := _compute_tier(size))
        if end - start + 1 < TIER_FACTOR:
            # The tier is not full. Absorb smaller segments, which a larger one would otherwise
            # separate from all future segments of their tier.
            start = find_run_start(end, tier - 1)
        if start == end:
            return end, size
        size, end = size + sum(sizes[start:end]), start


def _detect_vocabulary_drift(word_counts: Array, fitted_counts: Array) -> bool:
    """Return whether many added tokens are words that were rare when the model was fitted."""
    old_counts = np.zeros(len(word_counts), np.int64)
    old_counts[: len(fitted_counts)] = fitted_counts
    increases = np.maximum(word_counts - old_counts, 0)
    is_drifted = (increases >= _MIN_DRIFT_INCREASE) & (increases > _MIN_DRIFT_RATIO * old_counts)
    threshold = max(
        _DRIFT_FRACTION_OF_ADDED * increases.sum(), _DRIFT_FRACTION_OF_TOTAL * word_counts.sum()
    )
    return bool(increases[is_drifted].sum() > threshold)
