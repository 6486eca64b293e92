"""Finds the source lines of a parsed text by aligning it with the file, whatever its format.

Both are reduced to a *stream* of their letters and digits, without tags and link targets. The
text's stream is then almost a copy of the file's, and a greedy pass matches one line at a time.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simindex.line_maps import VERBATIM_LINES, EncodedLines, encode_anchors
from simindex.runtime.arrays import Array

# Alignment takes about 20 bytes for each character.
MAX_SOURCE_LENGTH = 32 << 20
# Markup with letters or digits that parsers drop. No alternative scans past the start of another
# of its type, so the time is linear.
_MARKUP = re.compile(
    r"""(<!--(?:[^<-]++|-(?!->)|<(?!!--))*+-->  # a comment
    | </?[a-zA-Z][\w-]*+(?:[\s/][^<>]*+)?>  # a tag, but not an autolink
    | \](?:\((?:[^()\n]++|\([^()\n]*+\))*+\)|\[[^][\n]*+\])  # a link's target or label
    | \n[ \t>]*+(?:
        (?:```++|~~~++)[^`\n]*+(?=\n)  # the info string of a code fence
        | \d++[.)](?=[ ])  # the number of a list item
        | \[[^]^\n]++\]:[ ][^\n]*+  # a link definition
    ))""",
    re.VERBOSE,
)
_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(?=[\w\"']+ *[:=]).*?\n\1[ \t]*$", re.S | re.M)
_ENTITY = re.compile(r"&#?\w{1,32};")
_LINE_FEED = ord("\n")
# A key of this many characters seldom recurs, so it may match at any distance. A shorter key must
# match within `_NEARBY_DISTANCE`.
_KEY_LENGTH, _SHORT_KEY_LENGTH = 32, 6
_NEARBY_DISTANCE = 100
# Distant searches stop after this many passes over the source, which keeps the time linear.
_MAX_SOURCE_SCANS = 200


class _Stream(NamedTuple):
    letters: bytes  # the low byte of each letter's or digit's code point
    offsets: Array  # of each in the string
    line_offsets: Array  # of each line in the string
    line_starts: Array  # of each line in `letters`


class SourceRecorder:
    """Passes decoded blocks on to a parser, and keeps them for `align_lines`."""

    def __init__(self) -> None:
        self._blocks: list[str] = []
        self._length = 0
        self._is_verbatim = False

    def record_blocks(self, blocks: Iterator[str], is_verbatim: bool) -> Iterator[str]:
        """A parser that `is_verbatim` keeps every line, so its input need not be recorded."""
        self._is_verbatim = is_verbatim
        return blocks if is_verbatim else self._iter_recorded_blocks(blocks)

    def _iter_recorded_blocks(self, blocks: Iterator[str]) -> Iterator[str]:
        for block in blocks:
            self._length += len(block)
            if self._length <= MAX_SOURCE_LENGTH:
                self._blocks.append(block)
            yield block

    def compute_lines(self, text: object) -> EncodedLines:
        """Return the lines of the parser's `text`; unknown if it is a stream or is too long."""
        if self._is_verbatim:
            return VERBATIM_LINES
        if not isinstance(text, str) or not 0 < self._length <= MAX_SOURCE_LENGTH:
            return b""
        return align_lines(text, "".join(self._blocks))


def align_lines(text: str, source: str) -> EncodedLines:
    """Return the lines in `source` of a `text` that was extracted from it, if any match."""
    if source.startswith(text):
        return VERBATIM_LINES
    # Code samples keep their markup in the text, so it is masked there too.
    text_stream = _build_stream(_ENTITY.sub(_mask_in_place, _MARKUP.sub(_mask_in_place, text)))
    source_stream = _build_stream(_clean_source(source))
    runs = np.array(list(_match_runs(text_stream, source_stream.letters)), np.int64)
    if not len(runs):
        return b""
    return _build_anchors(text, text_stream, *_locate_lines(runs, source_stream.line_starts))


def _mask_in_place(markup: re.Match[str]) -> str:
    return "\n".join([" " * len(line) for line in markup[0].split("\n")])


def _clean_source(source: str) -> str:
    """Remove the markup and decode the entities, preserving the line breaks."""
    if front_matter := _FRONT_MATTER.match(source):
        source = _mask_in_place(front_matter) + source[front_matter.end() :]
    # The added line break lets the first line match as any other does.
    parts = _MARKUP.split(f"\n{source}")
    parts[1::2] = ["\n" * markup.count("\n") if "\n" in markup else "" for markup in parts[1::2]]
    source = "".join(parts)[1:]
    source = _ENTITY.sub(lambda entity: html.unescape(entity[0]).strip("\n"), source)
    return unicodedata.normalize("NFC", source)


@cache
def _build_letter_table() -> Array:
    return np.strings.isalnum(np.arange(1 << 16, dtype=np.uint32).view("U1"))


def _build_stream(string: str) -> _Stream:
    codes = np.frombuffer(string.encode("utf-32-le", "surrogatepass"), "<u4")
    [offsets] = _build_letter_table().take(codes, mode="clip").nonzero()
    line_offsets = np.append(0, (codes == _LINE_FEED).nonzero()[0] + 1)
    letters = codes.take(offsets).astype(np.uint8).tobytes()
    return _Stream(letters, offsets, line_offsets, offsets.searchsorted(line_offsets))


def _match_runs(text: _Stream, source: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the text position, source position and length of equal runs, each within a line."""
    letters, cursor, scan_budget = text.letters, 0, _MAX_SOURCE_SCANS * len(source)
    for position, end in pairwise([*text.line_starts.tolist(), len(letters)]):
        while position < end:
            if source.startswith(letters[position:end], cursor):
                yield position, cursor, end - position
                cursor += end - position
                break
            # The key extends into the next lines, which tells a heading from its entry in a menu.
            key, limit = letters[position : position + _KEY_LENGTH], cursor + _NEARBY_DISTANCE
            length = min(_KEY_LENGTH, end - position)
            if (match := source.find(key, cursor, limit + length)) < 0:
                match = source.find(key[:length], cursor, limit + length)
            if match < 0 and scan_budget > 0:
                if (match := source.find(key, cursor)) < 0 and length == _KEY_LENGTH:
                    match = source.rfind(key, 0, cursor)  # Recovers from a wrong jump.
                scan_budget -= abs(match - cursor) if match >= cursor else len(source)
            if match < 0:
                length = min(_SHORT_KEY_LENGTH, length)
                match = source.find(key[:length], cursor, limit)
            if match >= 0:
                yield position, match, length
                cursor = match + length
            position += length


def _locate_lines(runs: Array, source_line_starts: Array) -> tuple[Array, Array]:
    """Return the text positions at which a run enters a source line, and those lines' numbers."""
    text_starts, source_starts, lengths = runs.T
    first_lines = source_line_starts.searchsorted(source_starts, "right")
    counts = source_line_starts.searchsorted(source_starts + lengths - 1, "right") - first_lines + 1
    run_ids = np.arange(len(runs)).repeat(counts)
    lines = np.arange(len(run_ids)) + (first_lines - counts.cumsum() + counts)[run_ids]
    distances = np.maximum(source_line_starts[lines - 1] - source_starts[run_ids], 0)
    positions = text_starts[run_ids] + distances
    is_last = np.append(positions[1:] != positions[:-1], True)  # Skips lines without letters.
    return positions[is_last], lines[is_last]


def _build_anchors(text: str, stream: _Stream, positions: Array, lines: Array) -> bytes:
    offsets = stream.offsets[positions]
    text_lines = stream.line_offsets.searchsorted(offsets, "right") - 1
    previous_lines = np.append(-1, text_lines[:-1])
    # Within a line, an anchor moves back over opening punctuation. The first of a line moves to
    # its start, and also covers the unmatched lines before it in its paragraph, such as "{".
    [blank_lines] = (np.diff(stream.line_offsets, append=len(text) + 2) == 1).nonzero()
    paragraph_starts = np.append(0, blank_lines + 1)[blank_lines.searchsorted(text_lines)]
    first_lines = np.maximum(paragraph_starts, previous_lines + 1)
    first_lines = np.clip(first_lines, text_lines - lines + 1, text_lines)
    offsets = np.where(
        text_lines > previous_lines,
        stream.line_offsets[first_lines],
        stream.offsets[positions - 1] + 1,
    )
    shifts = lines - text_lines
    is_needed = np.append(True, shifts[1:] != shifts[:-1])
    anchors = offsets[is_needed].tolist(), (shifts + first_lines)[is_needed].tolist()
    if anchors[0][0]:
        anchors[0].insert(0, 0)
        anchors[1].insert(0, 1)
    return encode_anchors(*anchors)
