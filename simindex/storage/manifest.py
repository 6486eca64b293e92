"""The stored manifests as types, with explicit JSON keys. docs/format.md describes each key."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from simindex.runtime.arrays import encode_utf8
from simindex.settings import Settings

VectorSource = Literal["trained", "imported", "taught", "none"]
# For each source that was read with options: its path, the key of its root, and the options.
StoredOptions = list[tuple[str, str, Sequence[Any]]]


def encode_json(value: Mapping[str, Any]) -> bytes:
    return encode_utf8(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


class Calibration(NamedTuple):
    """FAISS search parameters and their measured recall. The field order is stored."""

    nprobe: int
    extra_candidates: int
    recall: float


def _parse_calibration(stored: list[Any] | None) -> Calibration | None:
    return Calibration(*stored) if stored else None


@dataclass(frozen=True)
class ModelManifest:
    """Describes the word vectors."""

    source: VectorSource
    word_count: int
    dim: int
    training_config: dict[str, Any] | None
    text_bytes: int  # the size of the text that the model was fitted on
    calibration: Calibration | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            source=stored["source"],
            word_count=stored["words"],
            dim=stored["dim"],
            training_config=stored["recipe"],
            text_bytes=stored["text_bytes"],
            calibration=_parse_calibration(stored["calibration"]),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "words": self.word_count,
            "dim": self.dim,
            "recipe": self.training_config,
            "text_bytes": self.text_bytes,
            "calibration": self.calibration,
        }


@dataclass(frozen=True)
class SegmentManifest:
    """A segment's counts and field names, available without loading its arrays."""

    document_count: int = 0
    passage_count: int = 0
    blank_passage_count: int = 0  # the placeholder passages of documents without tokens
    token_count: int = 0
    text_bytes: int = 0
    label_count: int = 0
    fields: list[str] = field(default_factory=list)
    label_fields: list[str] = field(default_factory=list)
    document_types: list[Any] = field(default_factory=list)  # pairs (split, has generated id)
    is_dense: bool = False  # whether the vectors come from an encoder or from the user
    embeds_captions: bool = False  # whether sums of word vectors include titles and fields
    calibration: Calibration | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            document_count=stored["documents"],
            passage_count=stored["passages"],
            blank_passage_count=stored["blank_passages"],
            token_count=stored["tokens"],
            text_bytes=stored["text_bytes"],
            label_count=stored["labels"],
            fields=stored["fields"],
            label_fields=stored["label_fields"],
            document_types=stored["kinds"],
            is_dense=stored["dense"],
            embeds_captions=stored.get("embeds_captions", False),
            calibration=_parse_calibration(stored["calibration"]),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "documents": self.document_count,
            "passages": self.passage_count,
            "blank_passages": self.blank_passage_count,
            "tokens": self.token_count,
            "text_bytes": self.text_bytes,
            "labels": self.label_count,
            "fields": self.fields,
            "label_fields": self.label_fields,
            "kinds": self.document_types,
            "dense": self.is_dense,
            "embeds_captions": self.embeds_captions,
            "calibration": self.calibration,
        }


@dataclass(frozen=True)
class CommitManifest:
    """A segment, and the other changes of the commits that it contains."""

    segment: SegmentManifest
    numbering: tuple[int, int]  # the state of `codecs.ids.IdGenerator`
    protected: list[str]
    replacements: dict[str, str]
    retired_fields: list[int]  # hashes of the field names that only purged documents had
    changed_bytes: int  # of text added or deleted since the model was fitted
    embedder: dict[str, Any] | None  # the identity of the encoder
    dense_dim: int  # the dimension of encoder or user vectors; 0 before the first vector
    read_options: StoredOptions | None = None  # None keeps the previous options

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            segment=SegmentManifest.from_json(stored["segment"]),
            numbering=tuple(stored["numbering"]),
            protected=stored["protected"],
            replacements=stored["replacements"],
            retired_fields=stored["retired_fields"],
            changed_bytes=stored["changed_bytes"],
            embedder=stored["embedder"],
            dense_dim=stored["dense_dim"],
            read_options=stored.get("read_options"),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "segment": self.segment.to_json(),
            "numbering": self.numbering,
            "protected": self.protected,
            "replacements": self.replacements,
            "retired_fields": self.retired_fields,
            "changed_bytes": self.changed_bytes,
            "embedder": self.embedder,
            "dense_dim": self.dense_dim,
            "read_options": self.read_options,
        }


@dataclass(frozen=True)
class Manifest:
    """Describes a base image. `tokenizer` and `stemmer` are the versions that analyzed its text."""

    settings: Settings
    tokenizer: int
    stemmer: str
    model: ModelManifest
    commit: CommitManifest

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            settings=Settings.from_json(stored["settings"]),
            tokenizer=stored["tokenizer"],
            stemmer=stored["stemmer"],
            model=ModelManifest.from_json(stored["model"]),
            commit=CommitManifest.from_json(stored["commit"]),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": self.settings.to_json(),
            "tokenizer": self.tokenizer,
            "stemmer": self.stemmer,
            "model": self.model.to_json(),
            "commit": self.commit.to_json(),
        }
