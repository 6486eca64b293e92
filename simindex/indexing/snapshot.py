"""An immutable, point-in-time view of an index."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simindex.codecs.field_names import FieldNames
from simindex.codecs.segment_reader import SegmentReader
from simindex.codecs.vocabulary import Vocabulary
from simindex.embeddings.word_similarity import WordSimilarity
from simindex.errors import InputError, NotFoundError
from simindex.indexing.segment_chain import (
    BaseImage,
    DeltaSegment,
    get_last_read_options,
    load_delta_segments,
)
from simindex.results import Document, Neighbor
from simindex.runtime.arrays import Array
from simindex.runtime.machine import get_available_threads
from simindex.runtime.properties import lazy_property
from simindex.spelling.rules import SpellingRules
from simindex.storage.journal import NO_FRAME
from simindex.storage.manifest import CommitManifest, StoredOptions

if TYPE_CHECKING:
    from simindex.analytics.occurrences import Corpus
    from simindex.analytics.reuse.finder import ReuseFinder
    from simindex.analytics.whole_words import WordResolver
    from simindex.embeddings.embedders import Embedder
    from simindex.search.index_reader import IndexReader
    from simindex.search.searcher import Searcher
    from simindex.search.text_model import TextModel
    from simindex.spelling.speller import Speller


class EncoderCache:
    """Keeps the encoder of an open index loaded across commits and merges."""

    def __init__(self, user_encoder: Any = None) -> None:
        self.user_encoder = user_encoder
        self._entry: tuple[dict[str, Any], Embedder] | None = None

    def get_embedder(self, identity: dict[str, Any], directory: Path) -> Embedder:
        from simindex.embeddings.embedders import StoredEmbedder

        if (entry := self._entry) is None or entry[0] != identity:
            threads = get_available_threads()
            embedder = StoredEmbedder(identity, self.user_encoder, directory, threads)
            entry = self._entry = identity, embedder
        return entry[1]


class Snapshot:
    """The model, the segments and their deletions as of one commit. Threads may share it.

    A *global doc id* numbers the documents through all segments, oldest first. Each component is
    created, and its libraries imported, on first use, so that opening takes constant time.
    """

    def __init__(
        self, base: BaseImage, deltas: list[DeltaSegment], encoder_cache: EncoderCache
    ) -> None:
        self.base = base
        self.delta_segments = deltas
        self.settings = base.settings
        self.head = deltas[-1].frame.pointer if deltas else NO_FRAME
        self.commit_manifest = deltas[-1].frame.manifest if deltas else base.manifest.commit
        self.segments = [base.segment, *(delta.segment for delta in deltas)]
        self._encoder_cache = encoder_cache

    @classmethod
    def open(cls, path: Path, encoder_cache: EncoderCache) -> Snapshot:
        """Load the latest commit at the resolved `path`."""
        base = BaseImage(path, encoder_cache.user_encoder)
        return cls(
            base, load_delta_segments(base, base.file.journal.read_head(), []), encoder_cache
        )

    def load_latest(self, path: Path) -> Snapshot:
        """Like `open`, but reuse the segments that this snapshot has loaded."""
        if self.base.path != path or not self.base.is_current():
            return self.open(path, self._encoder_cache)
        if (head := self.base.file.journal.read_head()) == self.head:
            return self
        deltas = load_delta_segments(self.base, head, self.delta_segments)
        return Snapshot(self.base, deltas, self._encoder_cache)

    def require_documents(self) -> None:
        if self.settings.words_only:
            raise InputError(
                f"{self.base.path} was built with words_only=True, so it has no documents; "
                "rebuild it without that option"
            )

    @lazy_property
    def document_bases(self) -> list[int]:
        """The global doc id at which each segment starts, followed by the total count."""
        return [0, *accumulate(segment.document_count for segment in self.segments)]

    def split_doc_ids(self, doc_ids: Array) -> list[Array]:
        """Convert ascending global `doc_ids` to one array of local doc ids per segment."""
        if not len(doc_ids):
            return [doc_ids] * len(self.segments)
        ranges = pairwise(doc_ids.searchsorted(self.document_bases).tolist())
        return [
            doc_ids[start:end] - doc_base
            for (start, end), doc_base in zip(ranges, self.document_bases, strict=False)
        ]

    @lazy_property
    def deleted_docs(self) -> list[Array]:
        """For each segment, the ascending local ids of its deleted documents."""
        deletions = [delta.deleted_docs for delta in self.delta_segments if len(delta.deleted_docs)]
        doc_ids = np.sort(np.concatenate(deletions)) if deletions else np.zeros(0, np.int64)
        return self.split_doc_ids(doc_ids)

    @lazy_property
    def documents(self) -> LiveDocuments:
        self.require_documents()
        return LiveDocuments(self.segments, self.deleted_docs, self.document_bases)

    @property
    def rules(self) -> SpellingRules:
        return self.delta_segments[-1].rules if self.delta_segments else self.base.rules

    @property
    def read_options(self) -> StoredOptions:
        return get_last_read_options(self._commits) or []

    @property
    def _commits(self) -> list[CommitManifest]:
        return [self.base.manifest.commit, *(delta.frame.manifest for delta in self.delta_segments)]

    @lazy_property
    def fields(self) -> FieldNames:
        names = (name for commit in self._commits for name in commit.segment.fields)
        retired_hashes = (value for commit in self._commits for value in commit.retired_fields)
        # An index that has never had a document cannot tell that a field name is wrong.
        return FieldNames(names, retired_hashes, accepts_any=not self.document_bases[-1])

    @lazy_property
    def vocabulary(self) -> Vocabulary:
        deltas = self.delta_segments
        last_delta = deltas[-1].vocabulary_delta if deltas else None
        frame_arrays = [delta.frame.arrays for delta in deltas]
        return Vocabulary(self.base.vocabulary, last_delta, frame_arrays)

    @property
    def embedder(self) -> Embedder | None:
        identity, cache = self.commit_manifest.embedder, self._encoder_cache
        if not identity and cache.user_encoder is not None and self.settings.is_dense:
            identity = {"name": "the encoder", "dim": self.commit_manifest.dense_dim or None}
        return cache.get_embedder(identity, self.base.path.parent) if identity else None

    @lazy_property
    def speller(self) -> Speller:
        from simindex.spelling.speller import Speller

        base, languages = self.base, self.settings.language if self.settings.dictionary else ()
        return Speller(base.arrays, self.vocabulary, self.rules, languages, base.spelling_cache)

    @property
    def similar_words(self) -> WordSimilarity:
        # Not cached: it refers to this snapshot, and the cycle would keep a replaced file open.
        return WordSimilarity(
            self.base.model,
            self._embed_word_contexts,
            self._embed_phrase_contexts,
            self._suggest_spelling,
            self._find_neighbor_words,
        )

    @lazy_property
    def texts(self) -> TextModel:
        from simindex.search.statistics import CollectionStatistics
        from simindex.search.text_model import TextModel

        statistics = CollectionStatistics(self.vocabulary, self.segments, self.settings.words_only)
        return TextModel(self.base.model, statistics, self.embedder, self.commit_manifest.dense_dim)

    @lazy_property
    def reader(self) -> IndexReader:
        from simindex.search.index_reader import IndexReader

        self.require_documents()
        return IndexReader(self.segments, self.deleted_docs, self.fields, self.settings.language[0])

    @lazy_property
    def searcher(self) -> Searcher:
        from simindex.search.searcher import Searcher

        return Searcher(self.reader, self.texts, self.speller, self.settings)

    @lazy_property
    def corpus(self) -> Corpus:
        from simindex.analytics.occurrences import Corpus

        return Corpus(self.vocabulary, self.reader.select_passages(None), is_complete=True)

    def select_corpus(self, where: object) -> tuple[Corpus, WordResolver]:
        """Return the text that passes a filter, and a resolver that reads only that text."""
        from simindex.analytics.occurrences import Corpus
        from simindex.analytics.whole_words import WordResolver

        if where is None:
            return self.corpus, self.word_resolver
        corpus = Corpus(self.vocabulary, self.reader.select_passages(where))
        return corpus, WordResolver(corpus)

    @lazy_property
    def reuse_finder(self) -> ReuseFinder:
        from simindex.analytics.reuse.finder import ReuseFinder

        return ReuseFinder(self.reader, self.vocabulary)

    @lazy_property
    def word_resolver(self) -> WordResolver:
        from simindex.analytics.whole_words import WordResolver

        return WordResolver(None if self.settings.words_only else self.corpus)

    def _find_neighbor_words(
        self, find_tokens: Callable[[int], list[Neighbor]], topn: int, query: str
    ) -> list[Neighbor]:
        return self.word_resolver.find_neighbors(find_tokens, topn, query)

    def _embed_phrase_contexts(self, phrase: str) -> tuple[int, Array] | None:
        from simindex.analytics.phrase_vectors import embed_phrase_contexts

        if self.settings.words_only:
            return None
        return embed_phrase_contexts(self.corpus, self.base.model.space.rows, phrase)

    def _embed_word_contexts(self, word: str) -> Array | None:
        if self.settings.words_only or not self.vocabulary.get_count(word):
            return None
        return self.searcher.compute_context_vector(word)

    def _suggest_spelling(self, word: str) -> str | None:
        return next((suggestion.word for suggestion in self.speller.suggest(word, 1)), None)


class LiveDocuments(Mapping[str, Document]):
    """The documents that are not deleted, by id, oldest first."""

    def __init__(
        self, segments: list[SegmentReader], deleted_docs: list[Array], document_bases: list[int]
    ) -> None:
        self._segments = list(zip(segments, deleted_docs, document_bases, strict=False))

    def find_location(self, id: object) -> tuple[SegmentReader, int, int] | None:
        """Return a live document's segment, local doc id and global doc id, or None."""
        if isinstance(id, str):
            for segment, deleted_docs, doc_base in reversed(self._segments):
                if segment.document_count and (doc_id := segment.ids.find(id)) >= 0:
                    # Only the newest version can be live, as an upsert deletes the previous one.
                    index = deleted_docs.searchsorted(doc_id) if len(deleted_docs) else 0
                    is_deleted = index < len(deleted_docs) and deleted_docs[index] == doc_id
                    return None if is_deleted else (segment, doc_id, doc_base + doc_id)
        return None

    def get_location(self, id: str) -> tuple[SegmentReader, int]:
        """Return a live document's segment and local doc id, or raise `NotFoundError`."""
        if not (location := self.find_location(id)):
            hint = "" if isinstance(id, str) else "; ids are strings"
            raise NotFoundError(f"no document has the id {id!r:.200}{hint}")
        return location[:2]

    def iter_segments(self, first_segment: int = 0) -> Iterator[tuple[SegmentReader, Array, int]]:
        """Yield each segment, its live local doc ids, and its first global doc id."""
        for segment, deleted_docs, doc_base in self._segments[first_segment:]:
            yield segment, np.delete(np.arange(segment.document_count), deleted_docs), doc_base

    def __len__(self) -> int:
        return sum(segment.document_count - len(deleted) for segment, deleted, _ in self._segments)

    def __iter__(self) -> Iterator[str]:
        for segment, live_docs, _ in self.iter_segments():
            yield from map(segment.get_external_id, live_docs.tolist())

    def __contains__(self, id: object) -> bool:
        return self.find_location(id) is not None

    def __getitem__(self, id: str) -> Document:
        segment, doc_id = self.get_location(id)
        return segment.read_document(doc_id)
