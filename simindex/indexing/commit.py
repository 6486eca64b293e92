"""Makes a transaction durable, by executing the merge policy's plan."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from simindex.codecs.field_names import FieldNames, find_retired_hashes
from simindex.embeddings.model import Model
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.embeddings.word_table import WordTable
from simindex.errors import BusyError
from simindex.indexing.background import JobRunner
from simindex.indexing.merge_policy import CommitPlan, MergePolicy
from simindex.indexing.pending_changes import PendingChanges
from simindex.indexing.segment_chain import (
    apply_rule_changes,
    build_deletion_datasets,
    get_last_read_options,
)
from simindex.indexing.segment_writer import PostingsLoader, SegmentWriter
from simindex.indexing.snapshot import Snapshot
from simindex.runtime.arrays import Array, encode_utf8, find_run_starts
from simindex.runtime.resources import Resources
from simindex.spelling.rules import SpellingRules
from simindex.storage.journal import NO_FRAME
from simindex.storage.manifest import CommitManifest, SegmentManifest
from simindex.storage.spill import ArraySource, SpillStore

# A smaller segment is written in less time than threads take to start.
_MIN_THREADED_BYTES = 1 << 18


def commit_changes(snapshot: Snapshot, changes: PendingChanges, resources: Resources) -> None:
    """The caller holds the write lock, and has loaded `snapshot` under it."""
    removed_docs = np.sort(np.array(changes.find_removed_documents(snapshot), np.int64))
    texts = (str(record.text) for record in changes.records.values() if record)
    added_bytes = sum(len(text if text.isascii() else encode_utf8(text)) for text in texts)
    policy = MergePolicy(snapshot)
    plan = policy.plan_commit(added_bytes, len(changes.records), removed_docs)

    def prepare_delta(spill_store: SpillStore) -> _DeltaWriter:
        return _DeltaWriter(snapshot, changes, removed_docs, plan, spill_store, resources)

    if plan.action == "append":
        with SpillStore(snapshot.base.path.parent) as spill_store:
            delta = prepare_delta(spill_store)
            plan = policy.revise_plan(plan, delta.token_count, delta.compute_word_counts)
            if plan.action == "append":
                delta.append_frame()
        del delta  # Release its memory before a rewrite.
    if plan.action != "append":
        from simindex.indexing.merge import rewrite_index  # It imports scipy and the training code.

        try:
            rewrite_index(snapshot, changes, resources, plan.action, plan.changed_bytes)
        except BusyError:  # Another program has opened the file meanwhile. A later commit merges.
            if snapshot.base.is_converted:
                raise
            with SpillStore(snapshot.base.path.parent) as spill_store:
                prepare_delta(spill_store).append_frame()


class _ExistingModel(NamedTuple):
    """The `SegmentModel` of an appended segment: the base's model, with any new words."""

    model: Model
    word_table: WordTable

    def get_word_table(self) -> WordTable:
        return self.word_table

    def get_embedding(self, load_postings: PostingsLoader) -> TextEmbedding:
        return TextEmbedding.create(self.model.space.rows, self.word_table, self.model.weights)

    def handle_vectors_encoded(self) -> None:
        pass


class _DeltaWriter:
    """A frame with `changes` and with the delta segments that `plan` merges into it.

    The constructor tokenizes the documents. Only `append_frame` modifies the file.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        changes: PendingChanges,
        removed_docs: Array,
        plan: CommitPlan,
        spill_store: SpillStore,
        resources: Resources,
    ) -> None:
        self._snapshot, self._changes, self._plan = snapshot, changes, plan
        deltas, first_segment = snapshot.delta_segments, plan.first_merged_delta + 1
        self._merged_deltas = deltas[plan.first_merged_delta :]
        self._previous = deltas[plan.first_merged_delta - 1] if plan.first_merged_delta else None

        # The merged segments' deleted documents are omitted, and so need no deletion entry.
        deletions = [removed_docs, *(delta.deleted_docs for delta in self._merged_deltas)]
        deleted_docs = np.sort(np.concatenate(deletions))
        self._deleted_docs = deleted_docs[deleted_docs < snapshot.document_bases[first_segment]]

        if plan.segment_bytes < _MIN_THREADED_BYTES:
            resources = resources.copy_single_threaded()
        self._writer = writer = SegmentWriter(
            spill_store,
            resources,
            snapshot.settings,
            changes.numbering,
            snapshot.embedder,
            snapshot.commit_manifest.dense_dim,
        )
        if self._merged_deltas or any(changes.records.values()):
            writer.add_records(changes.iterate_live_records(snapshot, first_segment))
        self.token_count = writer.passages.token_count
        self._final_word_ids, self._vocabulary_delta = snapshot.vocabulary.assign_word_ids(
            dict(zip(writer.word_ids, writer.word_counts.tolist(), strict=True)),
            writer.assign_word_languages(),
        )
        self._changed_word_ids, self._count_changes = self._compute_count_changes()

    def _compute_count_changes(self) -> tuple[Array, Array]:
        """Return distinct word ids, and for each its added minus its deleted occurrences."""
        word_ids, counts = self._final_word_ids, self._writer.word_counts
        if not len(self._deleted_docs):
            return word_ids, counts
        doc_ids_by_segment = self._snapshot.split_doc_ids(self._deleted_docs)
        deleted_tokens = [
            segment.read_word_ids(doc_ids)
            for segment, doc_ids in zip(self._snapshot.segments, doc_ids_by_segment, strict=True)
            if len(doc_ids)
        ]
        deleted_ids, deleted_counts = np.unique(np.concatenate(deleted_tokens), return_counts=True)
        word_ids = np.concatenate([word_ids, deleted_ids])
        counts = np.concatenate([counts, -deleted_counts])
        if not len(word_ids):
            return word_ids, counts
        order = word_ids.argsort()
        starts = find_run_starts(word_ids[order])
        return word_ids[order][starts], np.add.reduceat(counts[order], starts)

    def compute_word_counts(self) -> Array:
        """Return the count of every word in the vocabulary, as of after this commit."""
        counts = self._snapshot.vocabulary.compute_counts_after(
            self._plan.first_merged_delta, self._vocabulary_delta
        )
        counts[self._changed_word_ids] += self._count_changes
        return counts

    def append_frame(self) -> None:
        base, previous, writer = self._snapshot.base, self._previous, self._writer
        stored_vocabulary = previous.vocabulary_delta if previous else base.vocabulary.empty_delta
        datasets: dict[str, ArraySource] = {
            **self._vocabulary_delta.to_arrays_since(
                stored_vocabulary, self._changed_word_ids, self._count_changes
            ),
            **build_deletion_datasets(self._deleted_docs),
        }
        segment = SegmentManifest()
        if writer.document_count:
            writer.remap_word_ids(self._final_word_ids)
            model = _ExistingModel(base.model, self._vocabulary_delta.table)
            segment = writer.finish(JobRunner(datasets.update), model, base.path.parent)
        base.file.journal.append_frame(
            datasets,
            self._build_manifest(segment),
            previous=previous.frame.pointer if previous else NO_FRAME,
            expected_head=self._snapshot.head,
        )

    def _build_manifest(self, segment: SegmentManifest) -> CommitManifest:
        """The frame replaces the merged ones, so its manifest repeats their changes."""
        changes, merged = self._changes, [delta.frame.manifest for delta in self._merged_deltas]
        rules = reduce(apply_rule_changes, merged, SpellingRules())
        rules = rules.merge(changes.rules.protected, changes.rules.replacements)
        merged_fields = FieldNames(
            (name for manifest in merged for name in manifest.segment.fields),
            (field_hash for manifest in merged for field_hash in manifest.retired_fields),
        )
        read_options = changes.read_options
        return CommitManifest(
            segment=segment,
            numbering=(changes.numbering.next_plain, changes.numbering.next_prefixed),
            protected=sorted(rules.protected),
            replacements=rules.replacements,
            retired_fields=find_retired_hashes(merged_fields.compute_hashes(), segment.fields),
            changed_bytes=self._plan.changed_bytes,
            embedder=self._snapshot.commit_manifest.embedder,
            dense_dim=self._writer.dense_dim,
            read_options=get_last_read_options(merged) if read_options is None else read_options,
        )
