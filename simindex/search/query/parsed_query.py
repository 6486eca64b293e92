"""The immutable result of parsing a query: the words to score and the constraint to satisfy."""

from collections import Counter
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from simindex.analysis.tokenizer import tokenize
from simindex.embeddings.bag_of_words import compute_log_tf
from simindex.search.query.constraints import Constraint
from simindex.search.query.highlighter import Highlighter, TermAnalyzer
from simindex.search.statistics import CollectionStatistics, QueryWord

# The weight of a variant, relative to 1 for the query word that it replaces.
VARIANT_WEIGHT = 0.9
# Alignment covers this many of the highest-weighted words, as each needs one bit of a mask.
MAX_ALIGNED_WORDS = 32


class Variant(NamedTuple):
    """A word added by query expansion: a compound, a part, another spelling or a completion."""

    word: QueryWord
    weight: float
    covers: tuple[str, ...]  # the query words that a match of the variant fully replaces


class ParsedQuery(NamedTuple):
    """An analyzed query. Derive a changed one with `_replace`.

    It is a tuple because a frozen dataclass is several times slower to construct.
    """

    text: str  # the text of the scored words, after spelling correction
    original_text: str  # the text before correction, for an encoder or a reranker
    sequence: Sequence[QueryWord]  # one item per token, in query order
    words: list[QueryWord]  # distinct, each with its term frequency
    content_words: list[QueryWord]  # those that retrieve candidates: stop words only if all are
    variants: Sequence[Variant] = ()
    prefixes: Sequence[str] = ()  # normalized unfinished words
    phrases: Sequence[str] = ()
    constraint: Constraint | None = None
    corrected: str | None = None  # the whole query as searched, if correction changed it

    def keep_top_words(self, word_count: int) -> ParsedQuery:
        """Return a copy that retrieves by the `word_count` content words of highest tf-idf."""
        if len(self.content_words) <= word_count:
            return self

        def compute_tf_idf(word: QueryWord) -> float:
            return word.is_indexed * word.weights[0] * float(compute_log_tf(word.term_frequency))

        return self._replace(content_words=nlargest(word_count, self.content_words, compute_tf_idf))

    def is_known(self, vector_count: int) -> bool:
        """Return whether any word is indexed, or is among the `vector_count` words with vectors."""
        return bool(self.variants) or any(
            word.is_indexed or 0 <= word.fallback_id < vector_count for word in self.content_words
        )

    def create_highlighter(self, analyzer: TermAnalyzer) -> Highlighter:
        """Return a highlighter for the query's terms, and for the stop words of its phrases."""
        terms = [term for word in self.content_words for term in word.term_texts]
        for variant in self.variants:
            terms.append(variant.word.term_texts[0])
        phrase_words = tokenize(" ".join(self.phrases)) if self.phrases else []
        return Highlighter(terms, phrase_words, self.prefixes, analyzer)


def analyze_query(
    text: str, statistics: CollectionStatistics, tokens: list[str] | None = None
) -> ParsedQuery:
    """Analyze plain text without correction or expansion. `tokens` is `tokenize(text)`."""
    if tokens is None:
        tokens = tokenize(text)
    sequence = words = statistics.get_words(tokens)
    if len(set(tokens)) < len(tokens):
        word_by_token = dict(zip(tokens, sequence, strict=True))
        words = [
            word_by_token[token].copy_with_frequency(count) if count > 1 else word_by_token[token]
            for token, count in Counter(tokens).items()
        ]
    content_words = [word for word in words if not word.is_stop] or words
    return ParsedQuery(text, text, sequence, words, content_words)
