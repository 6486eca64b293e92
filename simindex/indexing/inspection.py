"""The implementations of `Index.info` and `Index.verify`."""

from collections import Counter
from typing import Any

import numpy as np

from simindex.errors import DamageError
from simindex.indexing.merge_policy import MergePolicy
from simindex.indexing.snapshot import Snapshot
from simindex.storage.checksums import CheckedArrays, make_damage_error

# Verification uses other queries than calibration did, so its recall varies. Damage is far lower.
_MIN_RECALL = 0.8


def _list_array_sets(snapshot: Snapshot) -> list[CheckedArrays]:
    return [snapshot.base.arrays, *(delta.frame.arrays for delta in snapshot.delta_segments)]


def _count_live_passages_and_tokens(snapshot: Snapshot) -> tuple[int, int]:
    """Count the nonblank passages and the tokens, excluding those of deleted documents."""
    passage_count = token_count = 0
    for segment, deleted_docs in zip(snapshot.segments, snapshot.deleted_docs, strict=True):
        passage_count += segment.passage_count - segment.manifest.blank_passage_count
        token_count += segment.manifest.token_count
        if len(deleted_docs):
            tokens, offsets = segment.forward_index.read_rows(segment.get_passage_ids(deleted_docs))
            passage_count -= int(np.count_nonzero(np.diff(offsets)))
            token_count -= len(tokens)
    return passage_count, token_count


def _count_bytes_by_group(snapshot: Snapshot) -> dict[str, int]:
    byte_counts = Counter[str]()
    for arrays in _list_array_sets(snapshot):
        for name, byte_count in arrays.get_byte_counts().items():
            byte_counts[name.partition("/")[0]] += byte_count
    return dict(byte_counts)


def describe_index(snapshot: Snapshot) -> dict[str, Any]:
    base, settings, rules = snapshot.base, snapshot.settings, snapshot.rules
    model = base.manifest.model
    training_config = model.training_config or {}
    calibrations = (segment.manifest.calibration for segment in snapshot.segments)
    passage_recalls = [calibration.recall for calibration in calibrations if calibration]
    unmerged_count = sum(
        len(delta.deleted_docs) + delta.segment.document_count for delta in snapshot.delta_segments
    )
    passage_count, token_count = _count_live_passages_and_tokens(snapshot)
    return {
        "path": str(base.path),
        "format_version": base.original.version,
        "documents": 0 if settings.words_only else len(snapshot.documents),
        "passages": 0 if settings.words_only else passage_count,
        "segments": len(snapshot.segments),
        "tokens": token_count,
        "vocabulary": len(snapshot.vocabulary),
        "words": model.word_count,
        **settings.to_json(),
        "dim": model.dim,
        **{key: training_config.get(key) for key in ("window", "min_count")},
        "language": list(settings.language),
        "vectors": model.source,
        "fields": list(snapshot.fields),
        "searched_fields": settings.field_weights,
        "protected": sorted(rules.protected),
        "replacements": dict(rules.replacements),
        "word_recall": model.calibration.recall if model.calibration else 1.0,
        "passage_recall": min(passage_recalls, default=1.0),
        "unmerged_documents": unmerged_count,
        "retrain_due": MergePolicy(snapshot).is_model_stale(snapshot.commit_manifest.changed_bytes),
        "bytes": base.original.size,
        "bytes_by_part": _count_bytes_by_group(snapshot),
    }


def verify_index(snapshot: Snapshot) -> dict[str, Any]:
    """Verify every checksum, and the recall of each FAISS index. Raise `DamageError` on failure."""
    base, journal = snapshot.base, snapshot.base.file.journal
    if base.file.size < max(base.file.image_size, snapshot.head.offset + snapshot.head.size):
        raise make_damage_error(base.path, "its length (the file was truncated)")
    array_sets = _list_array_sets(snapshot)
    for arrays in array_sets:
        arrays.verify_checksums()
    journal.verify_marks()
    for delta in snapshot.delta_segments:
        journal.read_frame(delta.frame.pointer)
    seed = snapshot.settings.seed + 1  # Use other queries than those of the calibration.
    recalls = {
        "word_recall": base.model.space.measure_recall(seed),
        "passage_recall": _measure_passage_recall(snapshot, seed),
    }
    for name, recall in recalls.items():
        if recall < _MIN_RECALL:
            raise DamageError(
                f"{base.path} has {name}={recall:.2f}, below {_MIN_RECALL}; retrain the index"
            )
    return {
        "arrays": sum(map(len, array_sets)),
        **{name: round(recall, 4) for name, recall in recalls.items()},
    }


def _measure_passage_recall(snapshot: Snapshot, seed: int) -> float:
    """Return the lowest recall among the segments that have a FAISS index."""
    recalls = [1.0]
    for segment in snapshot.segments:
        if segment.manifest.calibration:
            from simindex.indexing.vector_recall import measure_segment_recall  # Loads FAISS.

            model = snapshot.texts.embedding, snapshot.vocabulary.table
            recalls.append(measure_segment_recall(segment, *model, seed))
    return min(recalls)
