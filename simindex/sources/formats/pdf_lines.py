"""Extraction of a PDF page's lines, with the characters whose meaning depends on their position.

This module uses PDFium's raw C API, because the wrapper objects would add 10% to the time.
"""

import ctypes
import math
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, compress
from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.inline import (
    SCRIPT_END,
    SUPERSCRIPT_START,
    convert_symbol_text,
    resolve_marks,
)
from simindex.sources.formats.pdf_layout import LINE_END_HYPHEN, Line

_CONTROL_CHARACTER = define_pattern("[\0-\x1f]")
# TeX's OT1 encoding has no accented letters, so it draws one of these over a plain letter.
_COMBINING_MARKS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = define_pattern(f"[{''.join(_COMBINING_MARKS)}]")
_SYMBOL_CODE = define_pattern("[\uf020-\uf0ff]")
_SPECIAL_GLYPH = define_pattern(f"[{''.join(_COMBINING_MARKS)}\uf020-\uf0ff]")
_SYMBOL_FONT = define_pattern(r"(?:[A-Z]{6}\+)?(Symbol|Wingdings)(?:MT|-Regular)?")
_MAX_FONT_NAME_BYTES = 128
_DOTTED_LETTERS = {"ı": "i", "ȷ": "j"}
# A footnote starts with its raised mark.
_LEADING_MARK = define_pattern(r"\d{1,3}\r*(?=[^\W\d])|[a-z]\r*(?=[A-Z])|\w{1,2}\r+")
_DIRECTION_SAMPLE_COUNT = 3
# In points. A text object whose glyphs are this high, and end this far above the baseline, may be
# a superscript.
_MIN_SCRIPT_HEIGHT, _MIN_SCRIPT_CLEARANCE = 2.0, 1.0
# A superscript's rise, as a fraction of the line's font size.
_MIN_RISE, _MAX_RISE = 0.15, 0.75
_MAX_SCRIPT_SIZE_RATIO = 0.9
# The largest shift of the baseline within a line, in points.
_MAX_SCRIPT_SHIFT = 7.0
# Horizontal distances between glyphs, as fractions of the font size.
_MIN_SPACE_WIDTH, _MAX_SCRIPT_GAP = 0.25, 1.0
_FALSE_BREAK = "\r"


class TextPage:
    """The text of `page`, to be closed after use. `api` is `pypdfium2.raw`.

    Attributes:
        quarter_turns: The rotation of the page at which most of its text is upright.
    """

    def __init__(self, api: Any, page: Any) -> None:
        self._api = api
        self._handle = api.FPDFText_LoadPage(page)
        self._get_origin = _remove_argument_checks(api.FPDFText_GetCharOrigin)
        self._count_rectangles = _remove_argument_checks(api.FPDFText_CountRects)
        self._get_rectangle = _remove_argument_checks(api.FPDFText_GetRect)
        self._matrix = api.FS_MATRIX()
        # Output parameters: left, bottom, right and top, or x and y.
        self._values = [ctypes.c_double() for _ in range(4)]
        self._pointers = [ctypes.byref(value) for value in self._values]
        self.quarter_turns = self._detect_direction()
        # PDFium orders a line's text objects from left to right on the displayed page.
        if self.quarter_turns != api.FPDFPage_GetRotation(page):
            self.close()
            api.FPDFPage_SetRotation(page, self.quarter_turns)
            self._handle = api.FPDFText_LoadPage(page)
        # In page coordinates, the text's upward direction is +y, -x, -y or +x.
        self._axis = 1 - self.quarter_turns % 2
        self._sign = -1 if self.quarter_turns in (1, 2) else 1
        self._vertical_bounds = self._values[self._axis :: 2][:: self._sign]

    def close(self) -> None:
        self._api.FPDFText_ClosePage(self._handle)

    def read_lines(self, with_font_sizes: bool) -> list[Line]:
        """Return the lines that are not blank."""
        api, handle = self._api, self._handle
        character_count = max(0, api.FPDFText_CountChars(handle))
        buffer = (ctypes.c_ushort * (2 * character_count + 1))()
        unit_count = api.FPDFText_GetText(handle, 0, character_count, buffer)
        text = bytes(buffer)[: 2 * max(0, unit_count - 1)].decode("utf-16-le", "replace")
        # Text offsets count UTF-16 code units, and PDFium may omit characters from the text.
        offsets_are_indexes = len(text) == character_count
        has_special_glyphs = bool(_SPECIAL_GLYPH.search(text))
        lines, nominal_size, font_size = [], 0.0, 0.0
        for line, offset, index, baseline in self._split_lines(text, offsets_are_indexes):
            raised_indexes = self._find_raised_characters(index, len(line), baseline)
            if (mark := _LEADING_MARK.match(line)) and (
                text_baseline := self._get_baseline(index + mark.end())
            ) < baseline - _MIN_SCRIPT_CLEARANCE:
                baseline = text_baseline
                raised_indexes = [index, *self._find_raised_characters(index, len(line), baseline)]
            if raised_indexes or (has_special_glyphs and _SPECIAL_GLYPH.search(line)):
                indexes: Iterable[int] = range(offset, offset + len(line))
                if not offsets_are_indexes:
                    offsets = accumulate(map(_count_code_units, line[:-1]), initial=offset)
                    indexes = map(self._convert_offset, offsets)
                line = self._repair_line(line, indexes, raised_indexes, baseline)
            if not line.isprintable():
                line = _CONTROL_CHARACTER.sub(" ", line.replace(_FALSE_BREAK, "")).strip()
            if with_font_sizes:
                previous_size, nominal_size = nominal_size, api.FPDFText_GetFontSize(handle, index)
                # Some producers set all text at size 1, and scale it with the text matrix.
                if nominal_size != previous_size or nominal_size == 1:
                    font_size = self._get_font_size(index)
            if line:  # `tuple.__new__` is several times faster than the constructor.
                lines.append(tuple.__new__(Line, (line, baseline, font_size)))
        return lines

    def _split_lines(
        self, text: str, offsets_are_indexes: bool
    ) -> list[tuple[str, int, int, float]]:
        """Return each line, with the offset, index and baseline of its first character.

        PDFium also breaks a line where the baseline shifts for a script. Such parts are joined,
        with `_FALSE_BREAK` for each character in between, so that offsets stay valid.
        """
        lines: list[tuple[str, int, int, float]] = []
        next_offset, previous_baseline = 0, math.inf
        for raw_line in text.replace(LINE_END_HYPHEN, LINE_END_HYPHEN + "\r\n").split("\r\n"):
            offset = next_offset + len(raw_line) - len(raw_line.lstrip())
            next_offset += len(raw_line) if offsets_are_indexes else _count_code_units(raw_line)
            next_offset += 0 if raw_line[-1:] == LINE_END_HYPHEN else 2
            if not (line := raw_line.strip()):
                continue
            index = offset if offsets_are_indexes else self._convert_offset(offset)
            baseline = self._get_baseline(index)
            if abs(baseline - previous_baseline) < _MAX_SCRIPT_SHIFT:
                head, head_offset, head_index, _ = lines[-1]
                end_offset = head_offset + _count_code_units(head)
                gap = self._measure_gap(self._convert_offset(end_offset - 1), index)
                if offset > end_offset and abs(gap) < _MAX_SCRIPT_GAP:
                    separator = " " if gap > _MIN_SPACE_WIDTH or raw_line[0] == " " else ""
                    line = head + separator.ljust(offset - end_offset, _FALSE_BREAK) + line
                    lines[-1] = (line, head_offset, head_index, previous_baseline)
                    continue
            lines.append((line, offset, index, baseline))
            previous_baseline = baseline
        return lines

    def _convert_offset(self, offset: int) -> int:
        index: int = self._api.FPDFText_GetCharIndexFromTextIndex(self._handle, offset)
        return index

    def _measure_gap(self, left_index: int, right_index: int) -> float:
        """Return the distance between two glyphs along the line, relative to the larger font."""
        left, right = map(self._get_horizontal_extent, (left_index, right_index))
        gap = right[0] - left[1] if self.quarter_turns < 2 else left[0] - right[1]
        return gap / max(self._get_font_size(left_index), self._get_font_size(right_index), 1)

    def _detect_direction(self) -> int:
        api, matrix = self._api, self._matrix
        character_count = api.FPDFText_CountChars(self._handle)
        votes: Counter[int] = Counter()
        for sample in range(_DIRECTION_SAMPLE_COUNT):
            index = character_count * (sample + 1) // (_DIRECTION_SAMPLE_COUNT + 1)
            # The spaces and line breaks that PDFium generates have no direction.
            while api.FPDFText_IsGenerated(self._handle, index) == 1:
                index += 1
            if api.FPDFText_GetMatrix(self._handle, index, matrix):
                size = api.FPDFText_GetFontSize(self._handle, index)
                angle = math.atan2(size * matrix.b, size * matrix.a)
                votes[round(angle / (math.pi / 2)) % 4 if math.isfinite(angle) else 0] += 1
        return max(votes, key=votes.__getitem__, default=0)

    def _get_baseline(self, index: int) -> float:
        self._get_origin(self._handle, index, self._pointers[0], self._pointers[1])
        return self._sign * self._values[self._axis].value

    def _get_font_size(self, index: int) -> float:
        self._api.FPDFText_GetMatrix(self._handle, index, self._matrix)
        nominal_size: float = self._api.FPDFText_GetFontSize(self._handle, index)
        return nominal_size * math.hypot(self._matrix.c, self._matrix.d)

    def _find_raised_characters(self, index: int, length: int, baseline: float) -> list[int]:
        """Return one index from each raised text object of a line. A call for each character would
        double the time of reading."""
        api, handle = self._api, self._handle
        if (object_count := self._count_rectangles(handle, index, length)) < 2:
            return []
        get_rectangle, sign = self._get_rectangle, self._sign
        left, bottom, right, top = self._pointers
        lower, upper = self._vertical_bounds
        min_bottom, indexes = baseline + _MIN_SCRIPT_CLEARANCE, []
        for object_index in range(1, object_count):
            get_rectangle(handle, object_index, left, top, right, bottom)
            if (
                sign * lower.value > min_bottom
                and abs(upper.value - lower.value) > _MIN_SCRIPT_HEIGHT
            ):
                x0, y0, x1, y1 = (value.value for value in self._values)
                center = api.FPDFText_GetCharIndexAtPos(
                    handle, (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
                )
                # Quotation marks are high too, but their baseline is that of the line.
                if center >= 0 and self._get_baseline(center) > min_bottom:
                    indexes.append(center)
        return indexes

    def _repair_line(
        self, line: str, all_indexes: Iterable[int], raised_indexes: list[int], baseline: float
    ) -> str:
        """`all_indexes` has PDFium's index for each character of `line`."""
        indexes = list(compress(all_indexes, map(_FALSE_BREAK.__ne__, line)))
        line = line.replace(_FALSE_BREAK, "")
        characters = list(line)
        for match in _SYMBOL_CODE.finditer(line):
            symbol = convert_symbol_text(match[0], self._get_symbol_font(indexes[match.start()]))
            characters[match.start()] = symbol if symbol != " " else match[0]
        for match in _ACCENT.finditer(line):
            self._combine_accent(characters, indexes, match.start())
        run_end = 0
        for index in sorted(raised_indexes):
            position = bisect_left(indexes, index)
            if run_end <= position < len(indexes) and indexes[position] == index:
                run_end = self._mark_superscript(characters, indexes, position, baseline)
        return resolve_marks("".join(characters)).strip() or line

    def _get_symbol_font(self, index: int) -> str:
        name = ctypes.create_string_buffer(_MAX_FONT_NAME_BYTES)
        self._api.FPDFText_GetFontInfo(self._handle, index, name, len(name), None)
        match = _SYMBOL_FONT.fullmatch(name.value.decode("latin-1"))
        return match[1] if match else ""

    def _get_horizontal_extent(self, index: int) -> tuple[float, float]:
        left, bottom, right, top = self._pointers
        self._api.FPDFText_GetCharBox(self._handle, index, left, right, bottom, top)
        start, end = self._values[1 - self._axis :: 2]
        return start.value, end.value

    def _combine_accent(self, characters: list[str], indexes: Sequence[int], position: int) -> None:
        """Combine an accent with the letter that it overlaps. In "don´t", it overlaps none."""
        center = sum(self._get_horizontal_extent(indexes[position])) / 2
        for target in position + 1, position - 1, position + 2, position - 2:
            if not 0 <= target < len(characters) or not characters[target][:1].isalpha():
                continue
            start, end = self._get_horizontal_extent(indexes[target])
            # An accent is wider than the letters i and l, and a slanted one lies to their right.
            margin = (end - start) / 4
            if (
                start - margin < center < end + margin
                and characters[target] not in _COMBINING_MARKS
            ):
                letter = _DOTTED_LETTERS.get(characters[target], characters[target])
                mark = _COMBINING_MARKS[characters[position]]
                characters[target] = unicodedata.normalize("NFC", letter + mark)
                characters[position] = ""
                # PDFium may generate a space where the text position moves back to the letter.
                if characters[between := (position + target) // 2] == " ":
                    characters[between] = ""
                return

    def _mark_superscript(
        self, characters: list[str], indexes: Sequence[int], position: int, baseline: float
    ) -> int:
        """Mark the raised run at `position` if it is attached or small, and return its end."""

        def is_raised(position: int) -> bool:
            return 0 <= position < len(indexes) and (
                self._get_baseline(indexes[position]) > baseline + _MIN_SCRIPT_CLEARANCE
            )

        first = last = position
        while is_raised(first - 1):
            first -= 1
        while is_raised(last + 1):
            last += 1
        while first < last and characters[first] == " ":
            first += 1
        neighbors = [*range(first - 1, -1, -1)[:2], *range(last + 1, len(indexes))[:2]]
        base = next((neighbor for neighbor in neighbors if characters[neighbor] != " "), None)
        if base is None:
            return last + 1
        size = self._get_font_size(indexes[base])
        rise = self._get_baseline(indexes[first]) - baseline
        if _MIN_RISE * size < rise < _MAX_RISE * size and (
            base == first - 1 or self._get_font_size(indexes[first]) < _MAX_SCRIPT_SIZE_RATIO * size
        ):
            characters[first] = SUPERSCRIPT_START + characters[first]
            characters[last] += SCRIPT_END
        return last + 1


def _remove_argument_checks(function: Any) -> Any:
    """Return a copy of a C function of integers and pointers. It takes half the time to call."""
    return ctypes.cast(function, type(function))


def _count_code_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
