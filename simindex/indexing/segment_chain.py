"""The loaded parts of one file: its base image, and the delta segments that commits appended.

Snapshots share these objects, so a reader loads each segment once.
"""

from pathlib import Path
from typing import Any

import numpy as np

from simindex.analysis import tokenizer
from simindex.codecs.segment_reader import SegmentReader
from simindex.codecs.vocabulary import BaseVocabulary, VocabularyDelta
from simindex.embeddings.model import Model
from simindex.runtime.arrays import Array, narrow_dtype
from simindex.runtime.properties import lazy_property
from simindex.spelling.rules import SpellingRules
from simindex.storage.checksums import Datasets
from simindex.storage.hdf5 import (
    FORMAT_VERSION,
    MIN_NATIVE_FORMAT_VERSION,
    IndexFile,
    make_version_error,
)
from simindex.storage.journal import NO_FRAME, Frame, FramePointer
from simindex.storage.manifest import CommitManifest, Manifest, StoredOptions

_DELETIONS_DATASET = "deletions/documents"


def build_deletion_datasets(doc_ids: Array) -> Datasets:
    return {_DELETIONS_DATASET: narrow_dtype(doc_ids)} if len(doc_ids) else {}


def apply_rule_changes(rules: SpellingRules, commit: CommitManifest) -> SpellingRules:
    has_changes = commit.protected or commit.replacements
    return rules.merge(commit.protected, commit.replacements) if has_changes else rules


def get_last_read_options(commits: list[CommitManifest]) -> StoredOptions | None:
    """Return the read options of the last of `commits` that has set any."""
    newest_first = (commit.read_options for commit in reversed(commits))
    return next((options for options in newest_first if options is not None), None)


class BaseImage:
    """The vocabulary, the model and the first segment.

    `original` is the file at `path`. `file` is the same, or for format 1 a converted copy.
    """

    def __init__(self, path: Path, encoder: Any = None) -> None:
        self.original = self.file = IndexFile(path)
        self._format_1_marks = b""
        if self.is_converted:
            from simindex.indexing import migration

            self._format_1_marks = migration.read_commit_marks(self.original)
            self.file = migration.convert_file(self.original, encoder)
        self.path, self.arrays = path, self.file.load_arrays()
        self.manifest = Manifest.from_json(self.file.manifest)
        if self.manifest.tokenizer > tokenizer.VERSION:
            raise make_version_error(path, f"has tokenizer version {self.manifest.tokenizer}")
        self.settings = self.manifest.settings
        self.segment = SegmentReader(self.arrays, self.manifest.commit.segment)
        self.spelling_cache: dict[str, Any] = {}

    @property
    def is_converted(self) -> bool:
        return self.original.version < MIN_NATIVE_FORMAT_VERSION

    @property
    def needs_upgrade(self) -> bool:
        """Whether a write must replace the file, so that older releases reject what it adds."""
        return self.original.version < FORMAT_VERSION

    def is_current(self) -> bool:
        """Return whether `path` still refers to the content that was loaded."""
        if self.is_converted:
            from simindex.indexing import migration

            if migration.read_commit_marks(self.original) != self._format_1_marks:
                return False
        return self.original.is_current()

    @lazy_property
    def vocabulary(self) -> BaseVocabulary:
        return BaseVocabulary(self.arrays, self.settings.language, self.manifest.tokenizer)

    @lazy_property
    def model(self) -> Model:
        return Model(self.arrays, self.manifest.model, self.vocabulary.words)

    @lazy_property
    def rules(self) -> SpellingRules:
        commit = self.manifest.commit
        return SpellingRules(frozenset(commit.protected), commit.replacements)


class DeltaSegment:
    """An appended segment, with its deletions, new words and spelling rules."""

    def __init__(self, base: BaseImage, frame: Frame, previous: DeltaSegment | None) -> None:
        self._base = base
        self._previous = previous
        self.frame = frame
        self.segment = SegmentReader(frame.arrays, frame.manifest.segment)

    @lazy_property
    def deleted_docs(self) -> Array:
        """The global doc ids, in earlier segments, that this commit deletes or replaces."""
        return self.frame.arrays.get(_DELETIONS_DATASET, np.zeros(0)).astype(np.int64)

    @lazy_property
    def vocabulary_delta(self) -> VocabularyDelta:
        """The words that this and all earlier delta segments add to the base vocabulary."""
        previous = self._previous
        earlier_delta = previous.vocabulary_delta if previous else self._base.vocabulary.empty_delta
        return earlier_delta.extend_from_arrays(self.frame.arrays)

    @lazy_property
    def rules(self) -> SpellingRules:
        """All spelling rules as of this commit."""
        return apply_rule_changes((self._previous or self._base).rules, self.frame.manifest)


def load_delta_segments(
    base: BaseImage, head: FramePointer, loaded_deltas: list[DeltaSegment]
) -> list[DeltaSegment]:
    """Return the chain that ends at `head`, oldest first, reusing a prefix of `loaded_deltas`."""
    prefix_lengths = {NO_FRAME: 0} | {
        delta.frame.pointer: length for length, delta in enumerate(loaded_deltas, 1)
    }
    new_frames, pointer = [], head
    while pointer not in prefix_lengths:
        new_frames.append(base.file.journal.read_frame(pointer))
        pointer = new_frames[-1].previous
    deltas = loaded_deltas[: prefix_lengths[pointer]]
    for frame in reversed(new_frames):
        deltas.append(DeltaSegment(base, frame, deltas[-1] if deltas else None))
    return deltas
