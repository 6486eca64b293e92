"""The character spans of a query's words in a passage.

The index stores no offsets, so a passage is analyzed again when it is displayed. A *chunk* is a run
of text between white space. Its *keys* are the terms of its words, their folded forms after a tab,
and each word after a space. Chunks recur, so their keys are cached, and spans are computed only
for the chunks that match.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from operator import not_

from simindex.analysis.folding import fold_script_variants, list_folded_forms
from simindex.analysis.tokenizer import (
    PUNCTUATION,
    find_extra_tokens,
    normalize_thousands_separators,
    split_unspaced_word,
    tokenize_with_spans,
)
from simindex.results import Span

type TermAnalyzer = Callable[[str], list[str]]
type _Keys = tuple[str, ...]
# A start and end offset in a chunk, and the keys of that span.
type _KeyedSpan = tuple[int, int, _Keys]

# Enough chunks to cover most of any text, in about 10 MB.
_CACHE_SIZE = 30_000
# Longer chunks seldom recur.
_MAX_CACHED_LENGTH = 40


class _ChunkCache(dict[str, _Keys]):
    """Maps a chunk to the keys of all its spans."""

    def __init__(self, analyzer: TermAnalyzer) -> None:
        self._get_cached_spans = lru_cache(_CACHE_SIZE // 10)(self._compute_spans)
        self._get_word_keys = lru_cache(_CACHE_SIZE)(
            lambda word: (*analyzer(word), *map("\t{}".format, list_folded_forms(word)), f" {word}")
        )

    def __missing__(self, chunk: str) -> _Keys:
        word = chunk.strip(PUNCTUATION)
        is_plain_word = word.isascii() and word.isalpha() and word[1:].islower()
        if is_plain_word and len(word) <= _MAX_CACHED_LENGTH:
            keys = self._get_word_keys(word.lower())
        else:
            keys = tuple(key for *_, span_keys in self.get_spans(chunk) for key in span_keys)
        if len(chunk) <= _MAX_CACHED_LENGTH:
            if len(self) >= _CACHE_SIZE:
                self.clear()
            self[chunk] = keys
        return keys

    def get_spans(self, chunk: str) -> list[_KeyedSpan]:
        if len(chunk) <= _MAX_CACHED_LENGTH:
            return self._get_cached_spans(chunk)
        return self._compute_spans(chunk)

    def _compute_spans(self, chunk: str) -> list[_KeyedSpan]:
        tokens = tokenize_with_spans(chunk)
        spans: list[_KeyedSpan] = []
        for word, start, end in tokens + find_extra_tokens(chunk, tokens):
            keys = self._get_word_keys(word)
            if len(characters := split_unspaced_word(word)) == 2:
                # A match of one character of a bigram highlights only that character.
                middle = min(start + len(characters[0]), end - 1)
                spans.append((start, middle, self._get_word_keys(characters[0])))
                spans.append((middle, end, self._get_word_keys(characters[1])))
                keys = keys[0], *keys[-2:]
            spans.append((start, end, keys))
        return spans


_get_chunk_cache = lru_cache(4)(_ChunkCache)


@dataclass
class Highlighter:
    """Finds the words that have one of `terms`, are in `words`, or start with one of `prefixes`.

    Hits hold it and can be pickled, so `analyzer` must not reference an open index.
    """

    terms: list[str]
    words: list[str]
    prefixes: Sequence[str]
    analyzer: TermAnalyzer

    @cached_property
    def _query_keys(self) -> frozenset[str]:
        return frozenset([*self.terms, *(f" {word}" for word in self.words)])

    @cached_property
    def _prefix_keys(self) -> list[str]:
        return [f"\t{fold_script_variants(prefix)}" for prefix in self.prefixes]

    def _misses_keys_and_prefixes(self, keys: _Keys) -> bool:
        joined_keys = "\n".join(keys)
        for prefix_key in self._prefix_keys:
            if prefix_key in joined_keys:
                return False
        return self._query_keys.isdisjoint(keys)

    def find_spans(self, text: str) -> list[Span]:
        """Return the matches in `text` in ascending order, with touching spans merged."""
        merged: list[Span] = []
        for start, end in sorted(self._iter_spans(text)):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            elif start < end:
                merged.append((start, end))
        return merged

    def _iter_spans(self, text: str) -> Iterator[Span]:
        cache = _get_chunk_cache(self.analyzer)
        is_miss = self._misses_keys_and_prefixes if self.prefixes else self._query_keys.isdisjoint
        text = normalize_thousands_separators(text)
        chunks, offset = text.split(), 0
        for chunk in compress(chunks, map(not_, map(is_miss, map(cache.__getitem__, chunks)))):
            offset = _find_chunk(text, chunk, offset)
            for start, end, keys in cache.get_spans(chunk):
                if not is_miss(keys):
                    yield offset + start, offset + end
            offset += len(chunk)


def _find_chunk(text: str, chunk: str, start: int) -> int:
    """Return the first offset from `start` at which `chunk` is delimited by white space."""
    while True:
        start = text.index(chunk, start)
        end = start + len(chunk)
        if not (text[start - 1 : start].strip() or text[end : end + 1].strip()):
            return start
        start = end
