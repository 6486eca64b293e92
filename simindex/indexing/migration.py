"""The only reader of file format 1, which converts such a file to the current format.

The documents, with the journal applied, pass through the segment writer and so through the current
tokenizer. Word vectors, counts, topics and encoder vectors are copied unchanged.
"""

import base64
import json
import re
import struct
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from xxhash import xxh3_64_intdigest

from simindex.analysis.tokenizer import tokenize
from simindex.codecs.field_names import FieldNames
from simindex.codecs.ids import IdGenerator
from simindex.embeddings.embedders import Embedder, StoredEmbedder
from simindex.embeddings.matrices import pack_in_memory_counts
from simindex.embeddings.model import WordVectors
from simindex.embeddings.text_vectors import WordWeights
from simindex.embeddings.topics import TOPIC_COUNT, Topics
from simindex.errors import FormatError
from simindex.indexing.base_writer import (
    BaseContents,
    CorpusCounts,
    decode_word_list_counts,
    write_base,
)
from simindex.indexing.model_sources import ReusedModel
from simindex.results import Origin, Split
from simindex.runtime.arrays import Array, StringArray, StringTable, decode_utf8, encode_utf8
from simindex.runtime.resources import Resources
from simindex.runtime.system import read_at
from simindex.settings import Settings
from simindex.sources.documents import compute_next_id_number
from simindex.sources.records import Record
from simindex.spelling.rules import SpellingRules
from simindex.storage.checksums import ArrayEntry, CheckedArrays, make_damage_error
from simindex.storage.files import translate_os_errors
from simindex.storage.hdf5 import IndexFile, create_temporary_file, make_version_error, write_image
from simindex.storage.manifest import Calibration, VectorSource
from simindex.storage.sparse import make_csr
from simindex.storage.spill import SpillStore

_KNOWN_FEATURES = {"encoder", "passages", "second_lists"}
# The journal has two copies of a commit mark, then JSON lines. A mark is the lines' length, their
# checksum, and a checksum of those 16 bytes.
_MARK_OFFSETS, _LINES_OFFSET, _MARK_STRUCT = (0, 4096), 8192, struct.Struct("<QQQ")
# A bigram count is stored as its base-2 logarithm, multiplied by this.
_BIGRAM_LOG_SCALE = 8
_SEPARATORS: dict[Split, re.Pattern[str]] = {
    "paragraph": re.compile(r"\n[\0- ]*\n"),
    "line": re.compile("\n"),
}
# Format 1 does not record which file a document was read from.
_UNKNOWN_ORIGIN = Origin("")


def read_commit_marks(file: IndexFile) -> bytes:
    """Return the bytes that change when an older release commits to `file`."""
    with translate_os_errors(f"read {file.path}"):
        return read_at(file.descriptor, _LINES_OFFSET, file.dataset_extents["journal"][0])


def convert_file(file: IndexFile, encoder: Any) -> IndexFile:
    """Return an unlinked copy of `file` in the current format. `encoder` is that of `open`."""
    directory, resources = Path(tempfile.gettempdir()), Resources()
    with create_temporary_file() as copy, SpillStore(directory) as spill_store:
        contents = _Format1Reader(file).read_contents(spill_store, resources, encoder)
        write_base(write_image(directory, copy), directory, contents, resources)
        return IndexFile(file.path, copy)


class _Format1Reader:
    def __init__(self, file: IndexFile) -> None:
        self._file, manifest = file, file.manifest
        if unknown_features := set(manifest["features"]) - _KNOWN_FEATURES:
            raise make_version_error(file.path, f"uses the feature {min(unknown_features)!r}")
        entries = {}
        for name, entry in manifest["arrays"].items():
            offset, size = file.dataset_extents.get(name, (0, -1))
            entries[name] = ArrayEntry(entry["dtype"], entry["shape"], offset, entry["xxh3"])
            if entries[name].byte_count != size:
                raise make_damage_error(file.path, name)
        self._arrays = CheckedArrays(file.path, file.data, entries)
        self._arrays.verify_checksums()
        self._metadata: dict[str, Any] = manifest["facts"]
        metadata = self._metadata
        # Format 1's vectors changed only on `retrain`, so users may have stored them elsewhere.
        default_settings = Settings(auto_retrain=False).to_json()
        self._settings = Settings.from_json(default_settings | metadata["settings"])
        self._rules = SpellingRules(frozenset(metadata["protected"]), metadata["replacements"])
        self._next_id_number: int = metadata["next_number"]
        self._journal_records: dict[str, Record | None] = {}  # None marks a deletion
        for operation, *arguments in self._read_journal():
            self._apply_operation(operation, arguments)

    def _read_journal(self) -> Iterator[list[Any]]:
        start, size = self._file.dataset_extents["journal"]
        journal, marks = bytes(self._file.data[start : start + size]).ljust(_LINES_OFFSET), []
        for offset in _MARK_OFFSETS:
            *mark, mark_checksum = _MARK_STRUCT.unpack_from(journal, offset)
            if xxh3_64_intdigest(journal[offset : offset + 16]) == mark_checksum:
                marks.append(mark)
        length, checksum = max(marks, default=(0, 0))
        if xxh3_64_intdigest(lines := journal[_LINES_OFFSET : _LINES_OFFSET + length]) != checksum:
            raise make_damage_error(self._file.path, "the journal")
        for line in filter(None, lines.split(b"\n")):
            yield from json.loads(decode_utf8(line))

    def _apply_operation(self, operation: str, arguments: list[Any]) -> None:
        records = self._journal_records
        match operation:
            case "upsert":
                text, id, metadata, split = arguments
                records.pop(id, None)  # A replaced document moves to the end.
                records[id] = Record(text, id, metadata, split)
                self._next_id_number = max(self._next_id_number, compute_next_id_number(id))
            case "delete":
                records[arguments[0]] = None
            case "rules":
                self._rules = self._rules.merge(*arguments)
            case "vectors":
                if record := records.get(id := arguments[0]):
                    vectors = np.frombuffer(base64.b64decode(arguments[1]), np.float32)
                    records[id] = record._replace(vectors=vectors.reshape(-1, self._dense_dim))
            case _:
                raise FormatError(
                    f"{self._file.path} has the unknown operation {operation!r} in its journal"
                )

    @property
    def _dense_dim(self) -> int:
        return self._arrays["passages/vectors"].shape[1] if self._settings.encoder else 0

    def read_contents(
        self, spill_store: SpillStore, resources: Resources, encoder: Any
    ) -> BaseContents:
        arrays, metadata, settings = self._arrays, self._metadata, self._settings
        words = list(stored_words := StringArray(arrays, "vocabulary/words"))
        contents = BaseContents(
            settings=settings,
            model_source=self._read_model(words, spill_store, resources),
            rules=self._rules,
            word_list_counts=decode_word_list_counts(stored_words, arrays["vocabulary/listed"]),
            dense_dim=self._dense_dim,
            field_hashes=FieldNames(metadata["fields"], ()).compute_hashes(),
        )
        if settings.encoder:
            identity = {"name": settings.encoder, "fingerprint": metadata["encoder_fingerprint"]}
            embedder = StoredEmbedder(identity, encoder, self._file.path.parent, resources.threads)
            contents.embedder = _LazyEmbedder(embedder, self._dense_dim)
        if settings.words_only:
            contents.corpus_counts = CorpusCounts(
                words, arrays["vocabulary/counts"], self._read_bigram_counts(), metadata["passages"]
            )
        else:
            # Generated ids start at 0, so numeric ids that lack "0" were assigned by the user.
            has_user_numbers = self._next_id_number > 0 and not (
                "0" in self._journal_records or "0" in StringTable(arrays, "documents/ids")
            )
            contents.id_generator = (
                IdGenerator(0, 0) if has_user_numbers else IdGenerator(self._next_id_number)
            )
            contents.records = map(_add_unknown_origin, self._read_records())
        return contents

    def _read_model(
        self, words: list[str], spill_store: SpillStore, resources: Resources
    ) -> ReusedModel:
        arrays, metadata = self._arrays, self._metadata
        config, word_count = metadata["recipe"], metadata["words"]
        source: VectorSource = "trained" if config else "imported" if word_count else "none"
        singular_values = arrays.get("words/singular_values")
        vectors = WordVectors(
            source, arrays["words/vectors"], arrays["words/norms"], singular_values, config
        )
        if config:
            data, indices, indptr = (
                arrays[f"cooccurrence/{name}"] for name in ("data", "indices", "indptr")
            )
            counts = make_csr(data, indices, indptr, word_count)
            vectors.matrices = pack_in_memory_counts(
                counts, config["smoothing"], spill_store, resources.threads
            )
        word_index = None
        if stored_calibration := metadata["word_index"]:
            nprobe, extra_candidates = stored_calibration["effort"]
            calibration = Calibration(nprobe, extra_candidates, stored_calibration["recall"])
            word_index = {"word_index/faiss": arrays["word_index/faiss"]}, calibration
        no_topics = Topics(np.zeros(0, np.int32), np.zeros((0, TOPIC_COUNT), np.float32))
        journal_bytes = sum(
            len(encode_utf8(str(record.text)))
            for record in self._journal_records.values()
            if record
        )
        return ReusedModel(
            words=words[:word_count],
            vectors=vectors,
            index=word_index,
            old_weights=WordWeights.from_arrays(arrays),
            old_topics=Topics.from_arrays(arrays) if "topics/rows" in arrays else no_topics,
            old_terms=StringTable(arrays, "lexicon/stems"),
            fitted_counts=dict(zip(words, arrays["vocabulary/counts"].tolist(), strict=True)),
            fitted_bytes=metadata["trained_bytes"],
            changed_bytes=metadata["changed_bytes"] + journal_bytes,
        )

    def _read_bigram_counts(self) -> csr_array:
        indptr, indices, log_counts = (
            self._arrays[f"spelling/pairs/{name}"] for name in ("offsets", "followers", "counts")
        )
        counts = np.rint(2 ** (log_counts / _BIGRAM_LOG_SCALE)).astype(np.int32)
        return make_csr(counts, indices, indptr, len(indptr) - 1)

    def _read_records(self) -> Iterator[Record]:
        arrays, settings = self._arrays, self._settings
        ids, texts, metadata = (
            StringArray(arrays, f"documents/{name}") for name in ("ids", "text", "metadata")
        )
        offsets = arrays["passages/documents"].searchsorted(np.arange(len(texts) + 1)).tolist()
        for doc_id, (id, (start, end)) in enumerate(zip(ids, pairwise(offsets), strict=True)):
            if id not in self._journal_records:
                text = texts.get_string(doc_id)
                split = settings.split or _infer_split(text, arrays["passages/places"][start:end])
                vectors = arrays["passages/vectors"][start:end] if settings.encoder else None
                fields = json.loads(metadata.get_string(doc_id) or "{}")
                yield Record(text, id, fields, split, vectors=vectors)
        yield from filter(None, self._journal_records.values())


class _LazyEmbedder:
    """Wraps `embedder`, which rarely has to be loaded, as the old file stores its vectors.

    It runs only for a document whose passages have changed, such as one with emoji-only lines.
    """

    def __init__(self, embedder: Embedder, dim: int) -> None:
        self.identity, self._embedder, self._dim = embedder.identity, embedder, dim

    def embed_documents(self, texts: Sequence[str]) -> Array:
        vectors = np.zeros((len(texts), self._dim), np.float32)
        if nonblank_rows := [row for row, text in enumerate(texts) if tokenize(text)]:
            nonblank_texts = [texts[row] for row in nonblank_rows]
            vectors[nonblank_rows] = self._embedder.embed_documents(nonblank_texts)
        return vectors

    embed_queries = embed_documents

    def get_vocabulary(self) -> list[str]:
        return []


def _add_unknown_origin(record: Record) -> Record:
    """Format 1 gave a file no metadata, so any document without metadata may have been a file."""
    return record if record.metadata else record._replace(origin=_UNKNOWN_ORIGIN)


def _infer_split(text: str, locations: Array) -> Split:
    """Return a split that reproduces the stored passages. Format 1 does not store the split.

    Each row of `locations` has a passage's start byte, end byte and first character in `text`.
    """
    data = encode_utf8(text)
    if not len(locations) or locations[0, 1] - locations[0, 0] == len(data):
        return "none"
    spans = locations[:, :2] - locations[0, 0] + len(encode_utf8(text[: locations[0, 2]]))
    for split, separator in _SEPARATORS.items():
        passages = (decode_utf8(data[start:end]) for start, end in spans)
        gaps = (decode_utf8(data[end:start]) for (_, end), (start, _) in pairwise(spans))
        if not any(map(separator.search, passages)) and all(map(separator.search, gaps)):
            return split
    return "sentence"
