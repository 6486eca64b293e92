"""Correction of running text, and the text edits that checking and query correction share."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from simindex.analysis.tokenizer import normalize
from simindex.results import Change, Correction, Span
from simindex.spelling.decoder import JOIN
from simindex.spelling.model import CorrectionCandidate
from simindex.spelling.routing import LanguageRouter
from simindex.spelling.tokens import ChunkTokenizer, split_chunks

# The bigram tables do not record hyphens. Russian always attaches these particles with one.
_HYPHENATED_BIGRAM = re.compile(
    r"\w{3,} (?:то|либо|нибудь|таки)|из (?:за|под)|кое \w+"
    r"|по \w+(?:[ое]му|[сц]ки)|во? (?:перв|втор)ых"
)
_get_text_channel = attrgetter("text_channel")
_get_token_key, _get_log_odds = attrgetter("chunk_index", "token_index"), attrgetter("log_odds")


class TextEdit(NamedTuple):
    """`text` replaces the range from `start` in `first_chunk` to `end` in `last_chunk`."""

    first_chunk: int
    start: int
    last_chunk: int
    end: int
    text: str


def correct_text(text: str, tokenizer: ChunkTokenizer, router: LanguageRouter) -> Correction:
    chunks = split_chunks(text)
    candidates = router.decode(chunks, _get_text_channel, False)
    if tokenizer.has_replacements:
        allowed = _drop_replaced_words(candidates, tokenizer)
        edits = [make_edit(candidate, chunks, tokenizer) for candidate in allowed]
        return apply_edits(text, chunks, sorted(edits + find_rule_edits(chunks, tokenizer)))
    if edits := [make_edit(candidate, chunks, tokenizer) for candidate in candidates]:
        return apply_edits(text, chunks, edits)
    return Correction(text, [])


def group_by_token(
    candidates: Iterable[CorrectionCandidate], tokenizer: ChunkTokenizer
) -> Iterator[tuple[CorrectionCandidate, list[CorrectionCandidate]]]:
    """Yield each suspect token's first candidate, and its corrections by descending log odds."""
    for _, (typed, *corrections) in groupby(candidates, _get_token_key):
        if tokenizer.has_replacements:
            corrections = _drop_replaced_words(corrections, tokenizer)
        yield typed, sorted(corrections, key=_get_log_odds, reverse=True)


def _drop_replaced_words(
    candidates: Iterable[CorrectionCandidate], tokenizer: ChunkTokenizer
) -> list[CorrectionCandidate]:
    """A word that a rule replaces is never the result of a correction."""
    return [candidate for candidate in candidates if not tokenizer.rules.get(candidate.text)]


def make_edit(
    candidate: CorrectionCandidate, chunks: list[str], tokenizer: ChunkTokenizer
) -> TextEdit:
    chunk_index, token_index, operation, _, _, _, text = candidate
    if operation == JOIN:
        return make_join_edit(chunk_index, chunks, tokenizer)
    chunk = chunks[chunk_index]
    if " " in text and _HYPHENATED_BIGRAM.fullmatch(text):
        text = text.replace(" ", "-")
    if chunk.isalpha() and chunk.islower():  # Most chunks are one lowercase word.
        return TextEdit(chunk_index, 0, chunk_index, len(chunk), text)
    start, end, _ = tokenizer.find_words(chunk)[token_index]
    return TextEdit(chunk_index, start, chunk_index, end, _apply_case(chunk[start:end], text))


def make_join_edit(chunk_index: int, chunks: list[str], tokenizer: ChunkTokenizer) -> TextEdit:
    """Return the edit that joins a chunk's last word with the next chunk's first."""
    left, right = chunks[chunk_index : chunk_index + 2]
    start, end = tokenizer.find_words(left)[-1].start, tokenizer.find_words(right)[0].end
    return TextEdit(chunk_index, start, chunk_index + 1, end, left[start:] + right[:end])


def find_rule_edits(chunks: list[str], tokenizer: ChunkTokenizer) -> list[TextEdit]:
    """Return the edits that the user's replacement rules require."""
    edits = []
    for chunk_index, chunk in enumerate(chunks):
        match = tokenizer.find_rule_match(chunk)
        if match and (replacement := tokenizer.rules[match.word]):
            if replacement.islower():  # A replacement that has capitals keeps its own case.
                replacement = _apply_case(chunk[match.start : match.end], replacement)
            edits.append(TextEdit(chunk_index, match.start, chunk_index, match.end, replacement))
    return edits


def _apply_case(typed: str, word: str) -> str:
    """Return `word` with the case pattern and the apostrophe style of `typed`."""
    if "’" in typed:
        word = word.replace("'", "’")
    if typed.isupper() and len(typed) > 1:
        return word.upper()
    if typed[0].isupper():
        # Reusing the typed capital preserves the dot of a Turkish İ.
        return (typed[0] if normalize(typed[0]) == word[0] else word[0].title()) + word[1:]
    return word


def locate_edits(
    text: str, chunks: list[str], edits: list[TextEdit]
) -> Iterator[tuple[Span, TextEdit]]:
    """Yield each of the sorted `edits` with its span in `text`."""
    offset = chunk_index = 0
    for edit in edits:
        first_chunk, start, last_chunk, end, _ = edit
        offset = _find_last_chunk_offset(text, offset, chunks[chunk_index : first_chunk + 1])
        chunk_index = first_chunk
        if first_chunk == last_chunk:
            yield (offset + start, offset + end), edit
        # Words are joined only across a single space. A line break or a tab is layout.
        elif text.startswith(" " + chunks[last_chunk], gap := offset + len(chunks[first_chunk])):
            yield (offset + start, gap + 1 + end), edit


def _find_last_chunk_offset(text: str, offset: int, chunks: list[str]) -> int:
    """Return the offset of the last of consecutive `chunks`, which start at or after `offset`."""
    single_spaced = " ".join(chunks)
    if text.startswith(single_spaced, offset):
        return offset + len(single_spaced) - len(chunks[-1])
    for chunk in chunks:
        offset = text.find(chunk, offset) + len(chunk)
    return offset - len(chunks[-1])


def apply_edits(text: str, chunks: list[str], edits: list[TextEdit]) -> Correction:
    parts: list[str] = []
    changes, copied_end = [], 0
    for span, edit in locate_edits(text, chunks, edits):
        start, end = span
        if (old := text[start:end]) != (new := edit.text):
            changes.append(Change(span, old, new))
            parts += text[copied_end:start], new
            copied_end = end
    return Correction("".join(parts) + text[copied_end:], changes)
