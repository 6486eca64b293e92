"""Selection of the excerpt of a passage, and of the context, that a result list displays."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from html import escape
from numbers import Integral
from typing import NamedTuple

from simindex.errors import InputError

# Matches with a common prefix of this length count as forms of one word.
_STEM_LENGTH = 4
# Terminal punctuation or a newline. A newline before a lowercase letter is only a line wrap.
_SENTENCE_START = re.compile(r"[.!?。！？\n](?:(?<![.!?])|[\"')”’]?\s)\s*")
_WHITESPACE = re.compile(r"\s+")
_LAST_WORD_END = re.compile(r"(?s).*\S(?=\s)")
# The maximum shift of a cut toward a word boundary, in characters; some scripts have no spaces.
_MAX_BOUNDARY_SHIFT = 30


class Snippet(NamedTuple):
    """A verbatim excerpt of a passage, and the spans of the matches within it."""

    text: str
    matches: list[tuple[int, int]]

    def html(self) -> str:
        """Return the text, HTML-escaped, with each match in a `<mark>` element.

        >>> simindex.Snippet("ink < toner", [(6, 11)]).html()
        'ink &lt; <mark>toner</mark>'
        """
        parts, offset = [], 0
        for start, end in self.matches:
            parts += [
                escape(self.text[offset:start]),
                f"<mark>{escape(self.text[start:end])}</mark>",
            ]
            offset = end
        return "".join(parts) + escape(self.text[offset:])


def validate_size(size: int) -> None:
    if type(size) is not int and (isinstance(size, bool) or not isinstance(size, Integral)):
        raise InputError(f"size must be an integer, not {size!r:.80}")
    if size < 1:
        raise InputError(f"size must be at least 1, not {size}")


def extend_span(
    text: str, span: tuple[int, int], sentence_starts: list[int], size: int
) -> tuple[int, int]:
    """Add whole sentences to `span`, after and before it in turn, up to `size` characters."""
    start, end = span
    boundaries = [0, *sentence_starts, len(text)]
    before, after = bisect_left(boundaries, start) - 1, bisect_right(boundaries, end)
    while before >= 0 or after < len(boundaries):
        # Extend the side that has less context so far.
        if before < 0 or (after < len(boundaries) and end - span[1] <= span[0] - start):
            new_end = end + len(text[end : boundaries[after]].rstrip())
            fits = boundaries[after] - start <= size or (
                new_end - start <= size and boundaries[after] < len(text)
            )
            end, after = (new_end, after + 1) if fits else (end, len(boundaries))
        elif end - boundaries[before] <= size:
            start, before = start - len(text[boundaries[before] : start].lstrip()), before - 1
        else:
            before = -1
    return start, end


def select_snippet(text: str, matches: list[tuple[int, int]], size: int) -> Snippet:
    """Return up to `size` characters around the best matches, from a nearby sentence start."""
    validate_size(size)
    if len(text) <= size:
        return Snippet(text, matches)
    window_start, window_end = _find_best_window(text, matches, size)
    start = _choose_start(text, window_start, max(0, size - (window_end - window_start)), size)
    end = start + size
    if end < len(text):
        earliest = max(window_end, start + 1, end - _MAX_BOUNDARY_SHIFT)
        if word_end := _LAST_WORD_END.match(text, earliest - 1, end + 1):
            end = word_end.end()
    excerpt = text[start:end].rstrip()
    end = start + len(excerpt)
    spans = [
        (match_start - start, min(match_end, end) - start)
        for match_start, match_end in matches
        if start <= match_start < end
    ]
    return Snippet(excerpt, spans)


def _find_best_window(text: str, matches: list[tuple[int, int]], size: int) -> tuple[int, int]:
    """Return the earliest best span within `size`.

    It has the most distinct matches, then the longest phrase of them, then the most matches.
    """
    if not matches:
        return (len(text) - len(text.lstrip()),) * 2
    stems = [text[start:end][:_STEM_LENGTH].lower() for start, end in matches]
    stem_counts: dict[str, int] = {}
    # A sliding window maximum: the index of a phrase's last match, and its descending length.
    phrases: deque[tuple[int, int]] = deque()
    best_span, best_score, first = matches[0], (0, 0, 0), 0
    phrase_length = previous_end = 0
    for last, (start, end) in enumerate(matches):
        phrase_length = phrase_length + 1 if text[previous_end:start].isspace() else 1
        previous_end = end
        while phrases and phrases[-1][1] <= phrase_length:
            phrases.pop()
        phrases.append((last, phrase_length))
        stem_counts[stems[last]] = stem_counts.get(stems[last], 0) + 1
        while first < last and end - matches[first][0] > size:
            stem_counts[stems[first]] -= 1
            if not stem_counts[stems[first]]:
                stem_counts.pop(stems[first])
            first += 1
        while phrases[0][0] < first:
            phrases.popleft()
        longest_phrase = min(phrases[0][1], phrases[0][0] - first + 1)
        if (score := (len(stem_counts), longest_phrase, last - first)) > best_score:
            best_span, best_score = (matches[first][0], end), score
    return best_span


def _choose_start(text: str, first: int, slack: int, size: int) -> int:
    """Return the snippet's start offset, at most `slack` characters before the offset `first`."""
    # Near the end of the text, use the remaining length for context before the matches.
    latest = min(first, len(text) - size + _MAX_BOUNDARY_SHIFT)
    earliest = max(0, first - slack)
    sentence_starts = [
        boundary.end()
        for boundary in _SENTENCE_START.finditer(text, earliest, first)
        if boundary[0][0] != "\n" or not text[boundary.end() : boundary.end() + 1].islower()
    ]
    if not earliest:
        sentence_starts.insert(0, len(text[:first]) - len(text[:first].lstrip()))
    if sentence_starts:
        return max(
            (start for start in sentence_starts if start <= latest), default=sentence_starts[0]
        )
    start = max(earliest, min(first - slack // 2, len(text) - size))
    whitespace = _WHITESPACE.search(text, start - 1, first)
    return (
        whitespace.end()
        if whitespace and whitespace.start() < start + _MAX_BOUNDARY_SHIFT
        else start
    )
