"""Layout analysis for PDF: reconstruction of paragraphs and sections from positioned lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.content import DocumentBuilder, ParsedDocument
from simindex.sources.formats.hyphenation import CompoundDetector

# PDFium substitutes this character for a hyphen at the end of a line.
LINE_END_HYPHEN = "\ufffe"

# A paragraph ends with at least a fifth of a line of extra spacing, or with a short line.
_MIN_PARAGRAPH_GAP_RATIO = 1.2
# The character counts of full-width lines differ by up to a quarter.
_MIN_FULL_LINE_RATIO = 0.75
# With double spacing, the distance between baselines is 2.3 times the font size.
_MAX_LINE_SPACING_RATIO = 2.5
# The smallest common step from body text to a heading is from 12 to 14 points.
_MIN_HEADING_SIZE_RATIO = 1.15
# Two printed lines. Longer text in a large font is a lead paragraph or a quotation.
_MAX_HEADING_LENGTH = 150
# In points. Font sizes that differ by less count as equal.
_FONT_SIZE_TOLERANCE = 0.5
# In points. A smaller baseline shift is a superscript, not a new line.
_MAX_SUPERSCRIPT_SHIFT = 4
# A first or last line that repeats on this many pages is a running header or footer.
_MIN_RUNNING_LINE_PAGES = 3
# Printed page numbers are offset from page indexes by the length of the front matter.
_MAX_PAGE_NUMBER_OFFSET = 50

_BULLET = define_pattern(r"[•◦▪‣●■\uf0b7]|[-–*] ")
_NUMBER = define_pattern(r"\b[0-9]{1,5}\b")
_SECTION_NUMBER = define_pattern(r"(?:(?:appendix|chapter|part) \w{1,4}\W* )?(?:\w?[\d.]+ )?")
# Thai, Chinese and Japanese, which have no spaces between words.
_UNSPACED_SCRIPT = "[\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_UNSPACED_LINE_BREAK = define_pattern(f"\n(?<={_UNSPACED_SCRIPT}\n)(?={_UNSPACED_SCRIPT})")
_SENTENCE_TERMINATORS = tuple(".!?:。！？")


class Line(NamedTuple):
    text: str
    baseline: float  # in points from the bottom of the page
    font_size: float  # 0 if it was not read


class Bookmark(NamedTuple):
    page_index: int
    title: str
    position: float  # in points from the bottom of the page


class _HeadingSpan(NamedTuple):
    """A heading, and the range of lines that contain it. The range may be empty."""

    start: int
    end: int
    text: str


def reflow_pages(
    pages: list[list[Line]], outline: list[Bookmark], title: str | None
) -> ParsedDocument:
    """Start a section at each page and heading. Without an `outline`, large text is a heading."""
    character_counts: Counter[float] = Counter()
    for text, _, font_size in chain.from_iterable(pages[:1] if outline else pages):
        character_counts[font_size] += len(text)
    body_size = max(character_counts, key=character_counts.__getitem__, default=0)
    size_threshold = _MIN_HEADING_SIZE_RATIO * body_size
    builder = DocumentBuilder()
    builder.set_default_title(title or _find_largest_heading(pages[0], size_threshold))
    _remove_running_lines(pages)
    _join_words_across_pages(pages)
    _restore_compound_hyphens(pages)
    bookmarks_by_page = defaultdict(list)
    for bookmark in outline:
        bookmarks_by_page[bookmark.page_index].append(bookmark)
    heading = None
    for page_index, lines in enumerate(pages):
        builder.start_section(heading, page=page_index + 1)
        if outline:
            spans = _locate_bookmarks(lines, bookmarks_by_page[page_index])
        else:
            spans = _find_headings_by_size(lines, size_threshold)
        paragraph_starts, next_line = _find_paragraph_starts(lines), 0
        for start, end, heading in spans:
            builder.add_blocks(_iter_paragraphs(lines, paragraph_starts, next_line, start))
            builder.start_section(heading, page=page_index + 1)
            builder.add_paragraph(_join_lines(lines[start:end]))
            next_line = end
        builder.add_blocks(_iter_paragraphs(lines, paragraph_starts, next_line, len(lines)))
    return builder.build_document()


def _find_largest_heading(lines: list[Line], size_threshold: float) -> str | None:
    spans = _find_headings_by_size(lines, size_threshold)
    return max(spans, key=lambda span: round(lines[span.start].font_size)).text if spans else None


def _find_headings_by_size(lines: list[Line], size_threshold: float) -> list[_HeadingSpan]:
    """Find the short runs of lines that have the same font size above `size_threshold`."""
    spans, end = [], 0
    for start, line in enumerate(lines):
        if start >= end and line.font_size > size_threshold:
            end = start + 1
            while (
                end < len(lines)
                and abs(lines[end].font_size - line.font_size) < _FONT_SIZE_TOLERANCE
            ):
                end += 1
            text = _join_lines(lines[start:end])
            if len(text) <= _MAX_HEADING_LENGTH and sum(map(str.isalpha, text)) > 1:
                spans.append(_HeadingSpan(start, end, text))
    return spans


def _locate_bookmarks(lines: list[Line], bookmarks: list[Bookmark]) -> list[_HeadingSpan]:
    """Find the lines that contain each title, or else an empty range at the bookmark's position."""
    spans = []
    next_line = 0
    for _, title, position in bookmarks:
        expected = _normalize_heading(title)
        last_word = expected.rpartition(" ")[2]
        target = next(
            (index for index in range(next_line, len(lines)) if lines[index].baseline <= position),
            next_line,
        )
        matching_ranges = (
            (first, last + 1)
            for last in chain(range(target, len(lines)), range(next_line, target))
            if lines[last].text.lower().endswith(last_word)
            for first in (last, last - 1)
            if first >= next_line
            and _normalize_heading(_join_lines(lines[first : last + 1])) == expected
        )
        start, next_line = next(matching_ranges, (target, target))
        spans.append(_HeadingSpan(start, next_line, title))
    return spans


def _normalize_heading(heading: str) -> str:
    heading = " ".join(heading.lower().split())
    section_number = _SECTION_NUMBER.match(heading)
    return heading[section_number.end() :] if section_number else heading


def _remove_running_lines(pages: list[list[Line]]) -> None:
    """Remove page numbers, and all but the first occurrence of each running header and footer."""
    # The key is a line's text with one number masked, its baseline, and that number's offset from
    # the page index.
    occurrences_by_key = defaultdict(list)
    for page_index, lines in enumerate(pages):
        # A slide or a form with only two lines has no header or footer.
        for line_index in {0, len(lines) - 1} if len(lines) > 2 else ():
            text, baseline, _ = line = lines[line_index]
            occurrences_by_key[text, round(baseline), 0].append((page_index, line))
            for number in _NUMBER.finditer(text):
                if abs(offset := int(number[0]) - page_index) <= _MAX_PAGE_NUMBER_OFFSET:
                    template = f"{text[: number.start()]}\0{text[number.end() :]}"
                    occurrences_by_key[template, round(baseline), offset].append((page_index, line))
    for (template, _, _), occurrences in occurrences_by_key.items():
        if len(occurrences) >= _MIN_RUNNING_LINE_PAGES:
            has_words = any(map(str.isalpha, template))
            for page_index, line in occurrences[1:] if has_words else occurrences:
                pages[page_index] = [other for other in pages[page_index] if other is not line]


def _join_words_across_pages(pages: list[list[Line]]) -> None:
    """Move the second part of a word that is hyphenated at a page break to the earlier page."""
    for lines, next_lines in pairwise(pages):
        if lines and next_lines and re.search(r"[^\W\d]-\Z", lines[-1].text):
            word, _, remainder = next_lines[0].text.partition(" ")
            if word[0].islower():
                lines[-1] = lines[-1]._replace(text=lines[-1].text[:-1] + LINE_END_HYPHEN)
                lines.append(lines[-1]._replace(text=word))
                next_lines[:1] = [next_lines[0]._replace(text=remainder)] if remainder else []


def _restore_compound_hyphens(pages: list[list[Line]]) -> None:
    """Keep each line-end hyphen that is part of a compound."""
    full_text = " ".join([line.text for lines in pages for line in lines])
    if LINE_END_HYPHEN not in full_text:
        return
    detector = CompoundDetector(full_text)
    for lines in pages:
        for index, (text, baseline, font_size) in enumerate(lines):
            if text[-1] == LINE_END_HYPHEN:
                next_text = lines[index + 1].text if index + 1 < len(lines) else ""
                if detector.is_compound(text[:-1], next_text):
                    lines[index] = Line(f"{text[:-1]}-{LINE_END_HYPHEN}", baseline, font_size)


def _find_paragraph_starts(lines: list[Line]) -> list[int]:
    texts = [line.text for line in lines]
    gaps = [upper.baseline - lower.baseline for upper, lower in pairwise(lines)]
    spacings = sorted(gap for gap in gaps if gap > _MAX_SUPERSCRIPT_SHIFT)
    # Quartiles instead of medians: with short paragraphs, half of the gaps are wide and half of
    # the lines are short.
    max_line_gap = _MIN_PARAGRAPH_GAP_RATIO * spacings[len(spacings) // 4] if spacings else 0
    if lines and (font_size := max(lines[0].font_size, lines[-1].font_size)):
        max_line_gap = min(max_line_gap, _MAX_LINE_SPACING_RATIO * font_size)
    lengths = sorted(map(len, texts))
    min_full_length = _MIN_FULL_LINE_RATIO * lengths[3 * len(lines) // 4] if lines else 0
    starts = []
    for index, (upper, lower) in enumerate(pairwise(texts), 1):
        has_wide_gap, is_short = gaps[index - 1] > max_line_gap, len(upper) < min_full_length
        continues_sentence = lower[0].islower() and not upper.endswith(_SENTENCE_TERMINATORS)
        if upper[-1] == LINE_END_HYPHEN or (continues_sentence and not (has_wide_gap and is_short)):
            continue
        if has_wide_gap or is_short or _BULLET.match(lower):
            starts.append(index)
    return starts


def _iter_paragraphs(
    lines: list[Line], paragraph_starts: list[int], start: int, end: int
) -> Iterator[str]:
    boundaries = [start, *(index for index in paragraph_starts if start < index < end), end]
    return (_join_lines(lines[first:last]) for first, last in pairwise(boundaries))


def _join_lines(lines: list[Line]) -> str:
    text = "\n".join([line.text for line in lines])
    if not text.isascii():
        text = text.replace(LINE_END_HYPHEN + "\n", "").replace(LINE_END_HYPHEN, "")
        text = _UNSPACED_LINE_BREAK.sub("", text)
    return text.replace("\n", " ")
