"""Passage search and text comparison."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from numpy.typing import ArrayLike

from simindex.index.base import IndexBase
from simindex.result_lists import Clusters, Flows, HitLists
from simindex.results import Hits
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import map_in_batches, resolve_thread_count
from simindex.search.request import (
    Match,
    Mode,
    Reranker,
    SearchOptions,
    SearchRequest,
    Where,
    create_batch_request,
)
from simindex.settings import validate_int, validate_strings, validate_text


class SearchOperations(IndexBase):
    def search(
        self,
        query: str | None = None,
        topn: int = 10,
        *,
        mode: Mode = "hybrid",
        where: Where = None,
        min_score: float | None = None,
        rerank: str | Reranker | None = None,
        candidates: int = 100,
        exact: bool = False,
        correct: bool = True,
        per_document: int = False,
        explain: bool = False,
        syntax: bool = False,
        match: Match | None = None,
        prefix: bool = False,
        sort: str | Sequence[str] | None = None,
        offset: int = 0,
        facets: str | Sequence[str] | None = None,
        count: bool = False,
        vector: ArrayLike | None = None,
    ) -> Hits:
        """Return the best passages for a query. Typos are corrected: see `hits.corrected`.

        Args:
            query: The query text. With None, every passage that matches `where` is a hit.
            topn: The maximum number of hits.
            mode: "hybrid" combines keywords, related words, topics and the passage's document.
                "keyword" is BM25, "vector" the cosine of text vectors, and "wmd" the exact Word
                Mover's Distance.
            where: A metadata filter, such as {"team": "it", "price": {"lt": 5}}.
            min_score: Omit hits with a lower score. Scores are at most 1.
            rerank: Rerank the best `candidates` by "wmd", by the name of a text measure, or by
                a function of the query and a list of texts that returns a score for each.
            candidates: The number of hits that `rerank` orders at a time.
            exact: Scan all vectors instead of using FAISS.
            correct: Correct likely typos, toward words that occur in the searched passages.
            per_document: The maximum number of hits from one document: its best passages. True
                is 1, which ranks documents. False or 0 is no limit.
            explain: Fill each hit's `signals` with their contributions to its score.
            syntax: Parse "phrases", -excluded, +required, prefix*, field:word, OR and grouping.
            match: Whether a hit must contain "any" of the words or "all". The default is "any",
                or "all" if `sort`, `facets` or `count` is passed.
            prefix: Treat the last word as a prefix, for search-as-you-type.
            sort: Sort by a field or a list of fields instead of by score; "-price" descends.
            offset: The number of hits to skip. Consecutive pages equal one longer result.
            facets: Count the values of these fields over all matches, into `hits.facets`.
            count: Count all matches, into `hits.total`.
            vector: The query's vector, for an index with an encoder or precomputed embeddings.

        >>> hits = index.search("printr ofline", where={"team": "it"})
        >>> hits.corrected, hits[0].id, hits[0].snippet().html()
        ('printer offline', 'T-1', 'The <mark>printer</mark> is <mark>offline</mark> again')
        >>> index.search("printer -toner", syntax=True, facets=["team"]).facets
        {'team': {'it': 1}}
        """
        request = SearchRequest(
            topn, mode, where, min_score, rerank, candidates, exact, correct, per_document, explain,
            syntax, match, prefix, sort, offset, facets, count, vector,
        )  # fmt: skip
        text = None if query is None else validate_text("the query", query)
        return self._state.searcher.search([text], request)[0]

    def search_many(
        self,
        queries: Iterable[str],
        topn: int = 10,
        *,
        threads: int | None = None,
        **options: Unpack[SearchOptions],
    ) -> HitLists:
        """Run `search` for each of many queries, all on one snapshot.

        Args:
            queries: The query texts.
            topn: The maximum number of hits per query.
            threads: The number of threads, by default one per core.
            options: Any options of `search` except `vector`.

        >>> [hits[0].id for hits in index.search_many(["toner", "invoice"], mode="keyword")]
        ['T-4', 'T-3']
        """
        searcher, request = self._state.searcher, create_batch_request(topn, options)
        return HitLists(
            map_in_batches(
                lambda batch: searcher.search(batch, request),
                validate_strings("queries", queries),
                resolve_thread_count(threads),
            )
        )

    def similar_documents(
        self, id: str, topn: int = 10, *, where: Where = None, min_score: float | None = None
    ) -> Hits:
        """Return the documents most similar to one, each represented by its best passage.

        Args:
            id: The document's id. Its first 100,000 characters are used.
            topn: The maximum number of documents.
            where: A metadata filter on the results, as in `search`.
            min_score: Omit documents with a lower score. A copy of the document scores 1.

        >>> index.similar_documents("T-1")[0].id
        'T-4'
        """
        state, request = (
            self._state,
            SearchRequest(topn, "hybrid", where, min_score, per_document=1),
        )
        return state.searcher.find_similar(id, state.documents.get_location, request)

    def cluster(self, n: int, *, where: Where = None) -> Clusters:
        """Cluster passages by meaning. Clusters come largest first, with their keywords.

        Args:
            n: The maximum number of clusters.
            where: A filter on the passages to cluster.

        >>> sum(group.size for group in index.cluster(2))
        4
        """
        from simindex.analytics.clusters import cluster_passages

        state, n = self._state, validate_int("n", n, 1)
        resolver, seed = state.word_resolver, state.settings.seed
        return Clusters(cluster_passages(state.reader, state.texts, resolver, n, where, seed))

    def embed(self, texts: Iterable[str], *, queries: bool = False) -> Array:
        """Return a float32 unit row per text, as `mode="vector"` uses; zero if no word is known.

        Args:
            texts: The texts, which need not be in the index.
            queries: Embed them as queries, which some encoders treat differently from passages.

        >>> index.embed(["printer offline", "toner"]).shape == (2, index.info["dim"])
        True
        """
        return self._state.texts.embed(validate_strings("texts", texts, None), queries)

    def text_similarity(self, a: str, b: str, *, average: bool = False) -> float:
        """Return the similarity of two texts, from 0 to 1, by stems and character n-grams.

        Args:
            a: The first text.
            b: The second text.
            average: Return the cosine of their mean word vectors instead.

        >>> round(index.text_similarity("Printer offline", "offline printer"), 3)
        1.0
        """
        texts = self._state.texts
        measure = texts.compute_average_similarity if average else texts.compute_similarity
        return measure(validate_text("a", a), validate_text("b", b))

    def wmdistance(self, a: str, b: str, *, idf: bool = False, stop_words: bool = False) -> float:
        """Return the Word Mover's Distance. It is infinite if exactly one text has no words.

        Args:
            a: The first text.
            b: The second text.
            idf: Weight words by inverse document frequency.
            stop_words: Include stop words.

        >>> index.wmdistance("the toner", "toner")
        0.0
        """
        a, b = validate_text("a", a), validate_text("b", b)
        return self._state.texts.compute_wmd(a, b, idf, stop_words)[0]

    def align(self, a: str, b: str, *, idf: bool = False, stop_words: bool = False) -> Flows:
        """Return the flows of `wmdistance`. Their masses times their costs sum to the distance.

        Args:
            a: The source text.
            b: The target text.
            idf: Weight words by inverse document frequency.
            stop_words: Include stop words.

        >>> [(flow.source, flow.target, flow.mass) for flow in index.align("printer", "toner")]
        [('printer', 'toner', 1.0)]
        """
        a, b = validate_text("a", a), validate_text("b", b)
        return Flows(self._state.texts.compute_wmd(a, b, idf, stop_words)[1])
