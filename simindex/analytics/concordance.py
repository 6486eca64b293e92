"""Keyword in context: each occurrence of a word or phrase, with the text on both sides."""

import re
from collections.abc import Iterator

import numpy as np

from simindex.analysis.tokenizer import tokenize_with_spans
from simindex.analytics.occurrences import ROW_SEPARATOR, Corpus, RowSet
from simindex.results import ConcordanceLine, Hit
from simindex.search.hit_reader import HitReader
from simindex.search.index_reader import DocIdSet

# Most callers consume only the first few lines, so rows are decoded in small blocks.
_BLOCK_TOKENS = 1 << 14
_WHITESPACE = re.compile(r"\s+")


def iter_concordance(
    corpus: Corpus, selections: list[DocIdSet], text: str, width: int
) -> Iterator[ConcordanceLine]:
    """Yield the lines in index order, with up to `width` characters on each side of the match."""
    if not (word_ids := corpus.find_word_ids(text)):
        return
    words = list(map(corpus.vocabulary.get_word, word_ids))
    previous_id, previous_start = "", -1
    for selection in selections:
        for passage in _iter_matching_passages(corpus, selection, word_ids):
            for line in _iter_lines(passage, words, width):
                # Overlapping passages contain the same occurrence.
                if line.id != previous_id or line.span[0] > previous_start:
                    previous_id, previous_start = line.id, line.span[0]
                    yield line


def _iter_matching_passages(
    corpus: Corpus, selection: DocIdSet, word_ids: list[int]
) -> Iterator[Hit]:
    hit_reader, row_sets = HitReader([selection.segment]), [RowSet.from_passages(selection)]
    for block in corpus.iter_occurrences(word_ids, row_sets=row_sets, block_tokens=_BLOCK_TOKENS):
        separators = np.flatnonzero(block.tokens == ROW_SEPARATOR)
        passage_ids = np.unique(block.rows[separators.searchsorted(block.starts) - 1])
        for single_id in passage_ids[:, None]:
            yield hit_reader.read_hits(single_id, np.zeros(1))[0]


def _iter_lines(passage: Hit, words: list[str], width: int) -> Iterator[ConcordanceLine]:
    text, passage_start = passage.text, passage.span[0]
    tokens = tokenize_with_spans(text)
    for index, (word, start, _) in enumerate(tokens):
        if word == words[0] and [token[0] for token in tokens[index : index + len(words)]] == words:
            end = tokens[index + len(words) - 1][2]
            parts = text[max(0, start - width) : start], text[start:end], text[end : end + width]
            left, match, right = (_WHITESPACE.sub(" ", part) for part in parts)
            span = passage_start + start, passage_start + end
            yield ConcordanceLine(passage.id, left, match, right, span)
