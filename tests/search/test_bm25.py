"""Every keyword algorithm against textbook BM25, computed for all passages."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array

from simindex.search.scoring import max_score
from tests.corpora import WORDS, generate_topical_texts, get_integer_ids, get_scores

K1, B = 1.2, 0.75
VOCABULARY_SIZE = 300
WORD_INDEXES = st.integers(0, VOCABULARY_SIZE - 1)
# Above 24 terms, scoring is document at a time.
QUERIES = st.lists(WORD_INDEXES, min_size=1, max_size=24) | st.lists(
    WORD_INDEXES, min_size=25, max_size=100, unique=True
)
TOPN = st.sampled_from([1, 2, 10, 300])


class Corpus:
    """An index of texts whose ids are their indexes, and the reference scores."""

    def __init__(self, index, texts):
        self.index, self.texts = index, texts
        columns = {word: column for column, word in enumerate(WORDS)}
        tokens = [columns[word] for word in " ".join(texts).split()]
        self.lengths = np.array([text.count(" ") + 1 for text in texts])
        rows = np.repeat(np.arange(len(texts)), self.lengths)
        shape = len(texts), VOCABULARY_SIZE
        self.frequencies = coo_array((np.ones(len(tokens)), (rows, tokens)), shape).tocsc()

    def compute_bm25(self, word_indexes):
        """Return each passage's score as a fraction of the least upper bound on all scores."""
        scores, total_idf = np.zeros(len(self.texts)), 0
        length_norms = 1 - B + B * self.lengths / self.lengths.mean()
        for word_index in word_indexes:
            column = self.frequencies[:, [word_index]]
            rows, tf = column.indices, column.data
            idf = np.log(1 + (len(self.texts) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += idf * tf * (K1 + 1) / (tf + K1 * length_norms[rows])
            total_idf += idf
        return scores / ((K1 + 1) * total_idf)

    def assert_top_hits(self, hits, word_indexes, allowed_ids, topn):
        scores = self.compute_bm25(word_indexes)
        top_scores = np.sort(scores[allowed_ids])[::-1][:topn]
        assert get_scores(hits) == pytest.approx(top_scores[top_scores > 0], rel=1e-5)
        assert get_scores(hits) == pytest.approx(scores[get_integer_ids(hits)], rel=1e-5)
        ids = get_integer_ids(hits)
        assert len(set(ids)) == len(ids)
        assert np.isin(ids, allowed_ids).all()


def join_words(word_indexes):
    return " ".join(WORDS[index] for index in word_indexes)


@pytest.fixture(scope="module")
def corpus(make_index):
    """Two segments, whose mean lengths differ."""
    texts = generate_topical_texts(10_000) + generate_topical_texts(200, max_length=40, seed=1)
    records = [{"text": text, "3": id % 3, "500": id % 500} for id, text in enumerate(texts)]
    index = make_index(records[:10_000], dim=4)
    with index.writer() as writer:
        writer.upsert(records[10_000:])
    assert len(index._state.searcher.reader.segments) == 2
    return Corpus(index, texts)


@pytest.fixture(scope="module")
def large_corpus(make_index):
    """More passages than signature slots, so that passages share them."""
    texts = generate_topical_texts(max_score._SIGNATURE_SLOTS + 20_000, max_length=5)
    return Corpus(make_index(texts, dim=2, split="none"), texts)


@pytest.mark.parametrize("step", [1, 3, 500])
@given(word_indexes=QUERIES, topn=TOPN)
def test_top_hits_equal_exhaustive_scoring(corpus, step, word_indexes, topn):
    where = {str(step): 0} if step > 1 else None
    hits = corpus.index.search(join_words(word_indexes), topn, mode="keyword", where=where)
    corpus.assert_top_hits(hits, word_indexes, np.arange(0, len(corpus.texts), step), topn)


@settings(max_examples=25)
@given(word_indexes=QUERIES, topn=TOPN)
def test_top_hits_of_a_large_segment_equal_exhaustive_scoring(large_corpus, word_indexes, topn):
    hits = large_corpus.index.search(join_words(word_indexes), topn, mode="keyword")
    large_corpus.assert_top_hits(hits, word_indexes, np.arange(len(large_corpus.texts)), topn)


@pytest.mark.parametrize("count", [False, True], ids=["conjunction", "listed"])
@given(
    text_index=st.integers(0, 10_199), optional_words=st.lists(WORD_INDEXES, max_size=4), topn=TOPN
)
def test_top_hits_with_a_required_phrase_equal_exhaustive_scoring(
    corpus, count, text_index, optional_words, topn
):
    phrase_words = [WORDS.index(word) for word in corpus.texts[text_index].split()[:2]]
    phrase = join_words(phrase_words)
    query = f'"{phrase}" {join_words(optional_words)}'
    hits = corpus.index.search(query, topn, mode="keyword", syntax=True, match="any", count=count)
    matches = [id for id, text in enumerate(corpus.texts) if f" {phrase} " in f" {text} "]
    corpus.assert_top_hits(hits, phrase_words + optional_words, matches, topn)


def test_batch_of_short_and_long_queries_equals_exhaustive_scoring(corpus):
    random = np.random.default_rng(0)
    queries = [random.permutation(VOCABULARY_SIZE)[:size] for size in (1, 3, 40, 30, 24, 25, 2)]
    results = corpus.index.search_many(map(join_words, queries), mode="keyword")
    for word_indexes, hits in zip(queries, results, strict=True):
        corpus.assert_top_hits(hits, word_indexes, np.arange(len(corpus.texts)), 10)


@pytest.mark.parametrize("topn", [1, 7, 100, 10**6])
def test_ties_are_broken_by_passage_order(corpus, topn):
    for word_indexes in [0], [30], [0, 0], [299]:
        scores = corpus.compute_bm25(word_indexes).round(9)
        expected = np.argsort(-scores, kind="stable")[: min(topn, np.count_nonzero(scores))]
        hits = corpus.index.search(join_words(word_indexes), topn, mode="keyword")
        assert get_integer_ids(hits) == expected.tolist()
