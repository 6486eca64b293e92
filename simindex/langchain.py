"""An index as a LangChain vector store. Requires the "langchain" extra."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Self
from uuid import uuid4

import numpy as np

from simindex import api, results
from simindex.errors import ExistingFileError, InputError, InputTypeError, MissingExtraError
from simindex.index import Index
from simindex.settings import validate_int, validate_path, validate_strings

try:
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.runnables.config import run_in_executor
    from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
except ImportError as error:
    raise MissingExtraError.for_extra("langchain", "simindex.langchain") from error

Filter = Mapping[str, Any] | None

# Distinguishes `delete()` from `delete(ids)` with a variable that happens to be None.
_OMITTED: Any = object()


def _get_keyword_names(function: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


# `embedding` takes the role of `encoder`, and a store never replaces an existing index.
_BUILD_KEYWORDS = _get_keyword_names(api.build) - {"encoder", "overwrite"}
_SEARCH_KEYWORDS = _get_keyword_names(Index.search) - {"where"} | {"filter"}
_RETRIEVER_KEYWORDS = VectorStoreRetriever.model_fields.keys() - {"vectorstore"}


class SimIndexVectorStore(VectorStore):
    """A vector store in one index file. Each call sees the latest commit of any process.

    Searches accept `filter`, which is `where` of `Index.search`, and that method's other options.
    With an `embedding` they rank by cosine similarity, unless `mode="hybrid"` is passed. Every
    method raises `InputTypeError` for an unknown keyword argument.

    A result that is from a file, or is a passage of a longer document, has `source`, `line`,
    `page`, `section` and `span` in its metadata, as far as they are known. Stored keys win.

    Args:
        path: The index file. If it does not exist, the first documents build it.
        embedding: The index's encoder. Without one, searches rank by the hybrid score.
        settings: Options of `simindex.build` for a new index, such as `language` or `teacher`.
    """

    def __init__(
        self, path: str | os.PathLike[str], embedding: Embeddings | None = None, **settings: Any
    ) -> None:
        _validate_keywords("SimIndexVectorStore", settings, _BUILD_KEYWORDS)
        self.path = validate_path(path)
        self._embedding = embedding
        self._settings = settings
        self._index: Index | None = None

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        """Create a store and add texts to it.

        Args:
            texts: The documents' texts.
            embedding: The index's encoder, or None for the hybrid score.
            metadatas: One metadata dict per text.
            ids: One id per text.
            options: `path`, which is required, and the constructor's `settings`.
        """
        if "path" not in options:
            raise InputError('path is required: pass path="store.h5"')
        store = cls(embedding=embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @property
    def embeddings(self) -> Embeddings | None:
        """The constructor's `embedding`."""
        return self._embedding

    @property
    def index(self) -> Index | None:
        """The index at its latest commit, or None if the file does not exist yet."""
        if self._index is not None:
            self._index.refresh()
        elif self.path.exists():
            self._index = api.open(self.path, encoder=self._embedding)
        return self._index

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        batch_size: int | None = None,
        **unknown: Any,
    ) -> list[str]:
        """Add texts in one transaction, replacing documents with the same ids, and return the ids.

        Args:
            texts: The documents' texts.
            metadatas: One metadata dict per text.
            ids: One id per text. A UUID is generated for each id that is missing or empty.
            batch_size: Passed by LangChain's indexing API. It does not split the transaction.
            unknown: Any other keyword argument is an error.
        """
        _validate_keywords("add_texts", unknown, ("metadatas", "ids", "batch_size"))
        texts = validate_strings("texts", texts, None)
        for name, values in ("metadatas", metadatas), ("ids", ids):
            if isinstance(values, str | Mapping):
                raise InputTypeError(f"{name} must be a list, not {values!r:.80}")
            if values and len(values) != len(texts):
                raise InputError(f"there are {len(texts):,} texts, but {len(values):,} {name}")
        ids = list(map(_convert_id, ids or [""] * len(texts)))
        rows = zip(texts, ids, metadatas or [{}] * len(texts), strict=True)
        documents_by_id = {id: results.Document(text, id, metadata) for text, id, metadata in rows}
        if documents_by_id:
            self._upsert(list(documents_by_id.values()))
        return ids

    def delete(
        self, ids: list[str] | None = _OMITTED, *, filter: Filter = _OMITTED, **unknown: Any
    ) -> bool:
        """Delete documents by id, by filter, or by both. A call without arguments deletes all.

        Args:
            ids: The documents' ids. Unknown ids are skipped.
            filter: A filter that the documents must match, as `where` of `Index.search`.
            unknown: Any other keyword argument is an error.

        Raises:
            InputError: If `ids` or `filter` is None and the other selects nothing either.
        """
        _validate_keywords("delete", unknown, ("ids", "filter"))
        delete_all = ids is _OMITTED and filter is _OMITTED
        ids = None if ids is _OMITTED or ids is None else validate_strings("ids", ids)
        filter = None if filter is _OMITTED else filter
        if ids is None and filter is None and not delete_all:
            raise InputError(
                "delete got None for ids or filter, so nothing was deleted; "
                "to delete all documents, call delete() without arguments"
            )
        if (index := self.index) is None:
            return True
        with index.writer() as writer:
            index.refresh()  # Under the write lock, so `index.documents` cannot become stale.
            if filter is None:
                stored = index.documents
                writer.delete(stored if ids is None else [id for id in ids if id in stored])
            else:
                writer.delete(where=filter if ids is None else {"$and": [filter, {"$id": ids}]})
        return True

    async def adelete(self, ids: list[str] | None = _OMITTED, **options: Any) -> bool:
        """Run `delete` in an executor. The inherited method would pass None for omitted `ids`.

        Args:
            ids: The documents' ids.
            options: `filter`, as for `delete`.
        """
        return await run_in_executor(None, self.delete, ids, **options)

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        """Return documents by id.

        Args:
            ids: The documents' ids. Unknown ids are skipped.
        """
        ids = validate_strings("ids", ids)
        stored = index.documents if (index := self.index) else {}
        return [
            _create_document(document.text, document.id, document.metadata)
            for document in map(stored.get, ids)
            if document
        ]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        """Return the best documents for a query.

        Args:
            query: The query text.
            k: The maximum number of documents.
            options: `filter`, and the options of `Index.search`.
        """
        return list(map(self._convert_hit, self._search(query, k, options)))

    def similarity_search_with_score(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        """Return the best documents with their scores. A higher score is a better match.

        Args:
            query: The query text.
            k: The maximum number of documents.
            options: `filter`, and the options of `Index.search`.
        """
        return [(self._convert_hit(hit), hit.score) for hit in self._search(query, k, options)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **options: Any
    ) -> list[Document]:
        """Return the documents nearest to a vector.

        Args:
            embedding: The query vector.
            k: The maximum number of documents.
            options: `filter`, and the options of `Index.search` except `vector`.
        """
        return list(map(self._convert_hit, self._search(None, k, options, embedding)))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        """Return documents that match a query and differ from each other.

        Args:
            query: The query text.
            k: The maximum number of documents.
            fetch_k: The number of candidates to select from.
            lambda_mult: The weight of relevance against diversity, from 0 to 1.
            options: `filter`, and the options of `Index.search`.
        """
        return self._diversify_hits(self._search(query, fetch_k, options), k, lambda_mult)

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **options: Any,
    ) -> list[Document]:
        """Return documents that are near a vector and differ from each other.

        Args:
            embedding: The query vector.
            k: The maximum number of documents.
            fetch_k: The number of candidates to select from.
            lambda_mult: The weight of relevance against diversity, from 0 to 1.
            options: `filter`, and the options of `Index.search` except `vector`.
        """
        return self._diversify_hits(self._search(None, fetch_k, options, embedding), k, lambda_mult)

    def as_retriever(self, **options: Any) -> VectorStoreRetriever:
        """Return a retriever. The inherited method would drop `k=` or `filter=` silently.

        Args:
            options: The fields of `VectorStoreRetriever`. Search options go in `search_kwargs`.
        """
        _validate_keywords("as_retriever", options, _RETRIEVER_KEYWORDS)
        return super().as_retriever(**options)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda score: max(0.0, score)

    def _upsert(self, documents: list[results.Document]) -> None:
        if self.index is None:
            with suppress(ExistingFileError):  # A concurrent writer created the index first.
                self._index = api.build(
                    self.path, documents, encoder=self._embedding, **self._settings
                )
                return
        with (self.index or api.open(self.path, encoder=self._embedding)).writer() as writer:
            writer.upsert(documents)

    def _search(
        self, query: str | None, k: int, options: dict[str, Any], vector: list[float] | None = None
    ) -> list[results.Hit]:
        vector_option = {} if vector is None else {"vector": vector}
        _validate_keywords("search", options, _SEARCH_KEYWORDS - vector_option.keys())
        if (index := self.index) is None:
            return []
        options = options | vector_option
        if query is None or self._embedding is not None:
            options.setdefault("mode", "vector")
        return index.search(query, k, where=options.pop("filter", None), **options)

    def _diversify_hits(
        self, hits: list[results.Hit], k: int, lambda_mult: float
    ) -> list[Document]:
        """Select `k` hits by maximal marginal relevance (Carbonell and Goldstein 1998).

        Relevance is the hit's score, so it needs no query vector, which would be zero for a
        misspelled query. Redundancy is the highest cosine with an already selected hit.
        """
        k = validate_int("k", k, 0)
        if not isinstance(lambda_mult, Real) or not 0 <= float(lambda_mult) <= 1:
            raise InputError(f"lambda_mult must be between 0 and 1, not {lambda_mult!r}")
        if not (hits and k and self._index):
            return []
        vectors = self._index.embed([hit.text for hit in hits])
        relevance = np.array([hit.score for hit in hits])
        redundancy = np.full(len(hits), -np.inf)
        selected = [int(relevance.argmax())]
        while len(selected) < min(k, len(hits)):
            redundancy = np.maximum(redundancy, vectors @ vectors[selected[-1]])
            scores = lambda_mult * relevance - (1 - lambda_mult) * redundancy
            scores[selected] = -np.inf
            selected.append(int(scores.argmax()))
        return [self._convert_hit(hits[position]) for position in selected]

    def _convert_hit(self, hit: results.Hit) -> Document:
        """A whole document that was added as text comes back with its metadata unchanged."""
        citation: dict[str, Any] = {}
        if hit.path or hit.span[0] or hit.page or hit.section or self._is_split(hit.id):
            citation = {
                "source": hit.path or str(hit.id),
                "line": hit.line,
                "page": hit.page,
                "section": hit.section,
                "span": hit.span,
            }
        metadata = {key: value for key, value in citation.items() if value is not None}
        return _create_document(hit.text, hit.id, metadata | hit.metadata)

    def _is_split(self, id: str) -> bool:
        document = self._index.documents.get(id) if self._index else None
        return document is not None and document.split != "none"


def _validate_keywords(caller: str, keywords: Iterable[str], supported: Collection[str]) -> None:
    if unknown := [keyword for keyword in keywords if keyword not in supported]:
        raise InputTypeError(
            f"{caller} got the unexpected keyword argument {', '.join(map(repr, unknown))}; "
            f"supported keywords: {', '.join(sorted(supported))}"
        )


def _create_document(text: str, id: str | None, metadata: dict[str, Any]) -> Document:
    document = Document(text, metadata=metadata)
    document.id = id  # The constructor would convert a `GeneratedId` to a plain string.
    return document


def _convert_id(id: object) -> str:
    """A `GeneratedId` keeps its type, which allows it to replace its document."""
    if id in (None, ""):
        return str(uuid4())
    return id if isinstance(id, str) else str(id)
