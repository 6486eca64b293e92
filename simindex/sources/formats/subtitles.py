"""The parser for SubRip and WebVTT subtitles, which joins cues into sentences."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import DocumentBuilder, ParsedDocument
from simindex.sources.formats.spans import read_source

_TIMESTAMP = r"((?:\d{1,4}:)?\d\d?:\d\d?)(?:[.,:]\d+)?"
_TIMING_LINE = define_pattern(rf"^[ \t]*+{_TIMESTAMP} *--> *{_TIMESTAMP}.*\n?", re.MULTILINE)
_SEQUENCE_NUMBER = define_pattern(r"^[ \t]*+\d++[ \t]*+\n\Z", re.MULTILINE)
_VOICE = define_pattern(r"<v(?:\.[\w.-]++)? ++([^<>]++)>")
# Ruby annotations, tags, inline timestamps, and SubStation's override codes.
_MARKUP = define_pattern(r"<rt>[^<]*+|</?[A-Za-z][^<>]*+>|<\d++:[\d:.]++>|\{\\[^{}]*+\}")
_SENTENCE_END = define_pattern(r"(?:(?<!\.)[.!?।؟。！？][\"'”’»」)]?|[\]♪])\Z")
# The period of a short or capitalized word may be that of an abbreviation.
_INNER_SENTENCE_END = define_pattern(r"(?<=[a-z]{3}[.!?]) (?=[A-Z])")
# Captions without punctuation are divided at a pause, or after this duration.
_MAX_PAUSE_SECONDS, _MAX_PARAGRAPH_SECONDS = 4, 30


class _Cue(NamedTuple):
    start: int  # in seconds
    end: int
    text: str
    speaker: str


def parse_subtitles(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    """Each sentence starts a section, whose anchor is the time of its first cue: "00:01:05"."""
    source = read_source(text_blocks, context)
    is_webvtt = source.lstrip().startswith("WEBVTT")
    if source.strip() and not is_webvtt and not _TIMING_LINE.search(source):
        reason = 'not a subtitle file; to read it as text, use --format text (format="text")'
        raise UnreadableFileError(context.name, reason)
    builder = DocumentBuilder()
    for start, paragraph in _join_cues(_parse_cues(source, is_webvtt)):
        builder.start_section(None, f"{start // 3600:02}:{start // 60 % 60:02}:{start % 60:02}")
        builder.add_paragraph(" ".join(paragraph))
    return builder.build_document()


def _parse_cues(source: str, is_webvtt: bool) -> Iterator[_Cue]:
    fields = _TIMING_LINE.split(source)[1:]
    previous_lines: list[str] = []
    previous_end = 0
    for start_time, end_time, payload in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        # What follows the text belongs to the next cue: its number or id, comments and styles.
        if is_webvtt:
            payload = f"\n{payload}".partition("\n\n")[0]
        else:
            payload = _SEQUENCE_NUMBER.sub("", payload)
        voice = _VOICE.search(payload)
        plain_lines = html.unescape(_MARKUP.sub("", payload)).split("\n")
        lines = [" ".join(words) for line in plain_lines if (words := line.split())]
        start, end = _parse_seconds(start_time), _parse_seconds(end_time)
        # Roll-up captions repeat the previous cue's last line.
        is_repeated = start <= previous_end and lines[:1] == previous_lines[-1:]
        if text := " ".join(lines[is_repeated:]):
            yield _Cue(start, end, text, html.unescape(voice[1]) if voice else "")
        previous_lines, previous_end = lines, end


def _parse_seconds(timestamp: str) -> int:
    hours, minutes, seconds = map(int, f"0:{timestamp}".split(":")[-3:])
    return 3600 * hours + 60 * minutes + seconds


def _join_cues(cues: Iterator[_Cue]) -> list[tuple[int, list[str]]]:
    """Return the start time and the fragments of each paragraph."""
    paragraphs: list[tuple[int, list[str]]] = []
    previous = None
    for cue in cues:
        is_new_speaker = cue.speaker != (previous.speaker if previous else "")
        first, *others = _INNER_SENTENCE_END.split(cue.text)
        if is_new_speaker and cue.speaker:
            first = f"{cue.speaker}: {first}"
        if (
            previous is None
            or is_new_speaker
            or _SENTENCE_END.search(previous.text[-3:])
            or cue.start - previous.end > _MAX_PAUSE_SECONDS
            or cue.start - paragraphs[-1][0] > _MAX_PARAGRAPH_SECONDS
        ):
            paragraphs.append((cue.start, []))
        paragraphs[-1][1].append(first)
        paragraphs += [(cue.start, [sentence]) for sentence in others]
        previous = cue
    return paragraphs
