"""The word that a character bigram usually belongs to: コンピューター for ピュ, none for 的人."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice, starmap

from simindex.analysis.tokenizer import join_tokens, split_unspaced_word
from simindex.analysis.word_segmentation import find_covering_words, is_function_word
from simindex.analytics.occurrences import ROW_SEPARATOR, Corpus
from simindex.results import Neighbor

# The occurrences that vote, and the tokens on each side of one that the segmenter reads.
_MAX_OCCURRENCES, _CONTEXT_TOKENS = 7, 12
_MAX_SAMPLED_ROWS = 4 * _MAX_OCCURRENCES
_CACHE_SIZE = 1 << 15
# Roughly one bigram in three is a distinct word, so this many times more candidates are ranked.
CANDIDATE_FACTOR = 4


class WordResolver:
    """Segments a sample of a token's occurrences. Without a `corpus`, it sees the token alone."""

    def __init__(self, corpus: Corpus | None) -> None:
        self._get_covering_words = lru_cache(_CACHE_SIZE)(partial(_vote_on_words, corpus))

    def resolve_token(self, token: str) -> str | None:
        """Return the word that usually contains `token`, or None unless it is one content word."""
        if len(split_unspaced_word(token)) < 2:
            return token
        words = self._get_covering_words((token,))
        return words[0] if len(words) == 1 and not is_function_word(words[0]) else None

    def iter_words[T](
        self, items: Iterable[tuple[str, T]], query: str = ""
    ) -> Iterator[tuple[str, T]]:
        """Replace the token of each item by its word.

        Fragments and repeated words are skipped, and so are the unspaced parts of `query`.
        """
        seen: set[str | None] = {None}
        for token, value in items:
            if (word := self.resolve_token(token)) not in seen and word:
                seen.add(word)
                if not (word in query and split_unspaced_word(word)):
                    yield word, value

    def is_whole_phrase(self, tokens: Sequence[str]) -> bool:
        """Return whether a sequence of tokens usually starts and ends with whole content words."""
        if not (split_unspaced_word(tokens[0]) or split_unspaced_word(tokens[-1])):
            return True
        words = self._get_covering_words(tuple(tokens))
        has_function_word = is_function_word(words[0]) or is_function_word(words[-1])
        return "".join(words) == join_tokens(list(tokens)) and not has_function_word

    def find_neighbors(
        self, find_tokens: Callable[[int], list[Neighbor]], topn: int, query: str
    ) -> list[Neighbor]:
        """Return `topn` words that are not in `query`. `find_tokens(k)` gives the k nearest."""
        candidate_count = topn
        while True:
            candidate_count *= CANDIDATE_FACTOR
            tokens = find_tokens(candidate_count)
            neighbors = starmap(Neighbor, self.iter_words(tokens, query))
            top = list(islice(neighbors, topn))
            if len(top) == topn or len(tokens) < candidate_count:
                return top


def _vote_on_words(corpus: Corpus | None, tokens: tuple[str, ...]) -> tuple[str, ...]:
    contexts = islice(_iter_contexts(corpus, tokens), _MAX_OCCURRENCES) if corpus else ()
    votes = Counter(
        find_covering_words(context, start, start + len(tokens)) for context, start in contexts
    )
    return votes.most_common(1)[0][0] if votes else find_covering_words(tokens, 0, len(tokens))


def _iter_contexts(corpus: Corpus, tokens: tuple[str, ...]) -> Iterator[tuple[list[str], int]]:
    """Yield the tokens around sampled occurrences of `tokens`, each with the occurrence's index."""
    vocabulary = corpus.vocabulary
    word_ids = list(map(vocabulary.find_word_id, tokens))
    if -1 in word_ids:
        return
    # The counts of its tokens do not tell how frequent a phrase is.
    step = 1 if tokens[1:] else max(1, int(vocabulary.counts[word_ids[0]]) // _MAX_SAMPLED_ROWS)
    for block in corpus.iter_occurrences(word_ids, step):
        for start in block.starts[:: max(1, len(block.starts) // _MAX_OCCURRENCES)].tolist():
            first, last = start, start + len(tokens)
            while start - first < _CONTEXT_TOKENS and block.tokens[first - 1] != ROW_SEPARATOR:
                first -= 1
            while last - start < _CONTEXT_TOKENS and block.tokens[last] != ROW_SEPARATOR:
                last += 1
            yield list(map(vocabulary.get_word, block.tokens[first:last].tolist())), start - first
