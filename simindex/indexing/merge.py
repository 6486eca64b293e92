"""The full merge: writes all live documents to a new file, which replaces the old one."""

from dataclasses import replace
from typing import Any, Literal

from simindex.embeddings.embedders import Embedder, create_embedder
from simindex.embeddings.model import is_corpus_derived
from simindex.errors import InputError
from simindex.indexing.base_writer import BaseContents, decode_word_list_counts, write_base
from simindex.indexing.distilled_models import DistilledModel, ExtendedDistilledModel
from simindex.indexing.model_sources import ImportedModel, ModelSource, ReusedModel, TrainedModel
from simindex.indexing.pending_changes import PendingChanges
from simindex.indexing.snapshot import Snapshot
from simindex.runtime.resources import Resources
from simindex.storage.hdf5 import create_index_file

# "merge" reuses the model, "compact" also drops its unused words, and "retrain" fits a new one.
MergeMode = Literal["merge", "compact", "retrain"]


def force_merge(snapshot: Snapshot, mode: MergeMode, resources: Resources, teacher: Any) -> None:
    """Run a merge that the user requested, if it has any effect. The caller holds the write lock.

    Mode "merge" serves `upgrade`, so it rewrites only a file of an older format.
    """
    if mode == "retrain" and not snapshot.vocabulary.counts.any():
        raise InputError(f"{snapshot.base.path} has no text to train on; add documents first")
    if (
        snapshot.base.needs_upgrade
        or mode == "retrain"
        or (mode == "compact" and (snapshot.delta_segments or _has_unused_words(snapshot)))
    ):
        embedder = None if teacher is None else create_embedder(teacher, resources.threads)
        changes = PendingChanges.create_empty(snapshot)
        changed_bytes = snapshot.commit_manifest.changed_bytes
        rewrite_index(snapshot, changes, resources, mode, changed_bytes, embedder)


def _has_unused_words(snapshot: Snapshot) -> bool:
    """Return whether the model has vectors that were learned from text which is now deleted."""
    base, manifest = snapshot.base, snapshot.base.manifest.model
    is_unused = base.vocabulary.counts[: manifest.word_count] == 0
    return bool((is_unused & is_corpus_derived(manifest.source, base.model.provenance)).any())


def rewrite_index(
    snapshot: Snapshot,
    changes: PendingChanges,
    resources: Resources,
    mode: MergeMode,
    changed_bytes: int,
    teacher: Embedder | None = None,
) -> None:
    """Replace the file by one with `changes` applied. A `teacher` distills a new model.

    The caller holds the write lock, and has loaded `snapshot` under it.
    """
    base, settings = snapshot.base, snapshot.settings
    base.original.require_writable()
    rules = snapshot.rules.merge(changes.rules.protected, changes.rules.replacements)
    read_options = snapshot.read_options if changes.read_options is None else changes.read_options
    # With no documents to merge, as in the upgrade of a single segment, the arrays are copied.
    is_unchanged = mode == "merge" and not (snapshot.delta_segments or changes.records)
    if settings.words_only or is_unchanged:
        commit = replace(
            base.manifest.commit,
            protected=sorted(rules.protected),
            replacements=rules.replacements,
            read_options=read_options,
        )
        with create_index_file(base.path) as image:
            image.write_datasets(base.arrays)
            image.finish(replace(base.manifest, commit=commit))
        return
    contents = BaseContents(
        settings=replace(settings, teacher=teacher.identity["name"]) if teacher else settings,
        records=changes.iterate_live_records(snapshot),
        model_source=_select_model_source(snapshot, mode, changed_bytes, teacher),
        rules=rules,
        word_list_counts=decode_word_list_counts(
            base.vocabulary.words, base.vocabulary.word_list_counts
        ),
        embedder=snapshot.embedder,
        dense_dim=snapshot.commit_manifest.dense_dim,
        id_generator=changes.numbering,
        field_hashes=snapshot.fields.compute_hashes(),
        read_options=read_options,
    )
    write_base(create_index_file(base.path), base.path.parent, contents, resources)


def _select_model_source(
    snapshot: Snapshot, mode: MergeMode, changed_bytes: int, teacher: Embedder | None
) -> ModelSource:
    if teacher:
        return DistilledModel(teacher=teacher)
    model, vocabulary = snapshot.base.model, snapshot.base.vocabulary
    if mode == "retrain" and model.manifest.source in ("trained", "none"):
        return TrainedModel(required=False)
    words, vectors = model.words[: model.manifest.word_count], model.load_word_vectors()
    if mode == "retrain" and vectors.source == "taught":
        return ExtendedDistilledModel(old_words=words, old=vectors)
    word_index = model.space.get_index_arrays(), model.manifest.calibration
    if mode == "retrain":  # Imported vectors do not depend on the corpus.
        return ImportedModel(words=words, vectors=vectors, index=word_index)
    return ReusedModel(
        words=words,
        vectors=vectors,
        index=word_index,
        old_weights=model.weights,
        old_topics=model.topics,
        old_terms=vocabulary.terms,
        fitted_counts=dict(zip(vocabulary.words, model.fitted_counts.tolist(), strict=True)),
        fitted_bytes=model.manifest.text_bytes,
        changed_bytes=changed_bytes,
        erase=mode == "compact",
    )
