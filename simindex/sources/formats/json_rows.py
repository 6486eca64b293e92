"""The streaming parser for JSON and JSON Lines: an array of values, or a sequence of values."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NoReturn

from simindex.errors import InputError
from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext
from simindex.sources.tables.columns import ColumnSelection, normalize_column_name
from simindex.sources.tables.rows import NumberedRow, Table
from simindex.sources.values import NESTING_MESSAGE

# A byte order mark counts as whitespace, because concatenated files have them between values.
_NON_WHITESPACE = define_pattern(r"[^ \t\n\ufeff]")
_DECODER = json.JSONDecoder()
# The decoder reports a truncated token at its start. Apart from strings, the longest token is an
# escaped surrogate pair.
_MAX_TOKEN_LENGTH = len(r"\ud83d\ude00")


def parse_json(blocks: Iterator[str], context: ParseContext) -> Iterator[Table]:
    name = context.name
    scanner = _Scanner(blocks, name)
    if scanner.skip_whitespace() == "[":
        yield Table(name, "line", scanner.iter_array())
        return
    rows = scanner.iter_sequence()
    head = list(islice(rows, 2))
    if len(head) == 1 and (key := _find_wrapped_list(head[0][1], context.columns)) is not None:
        context.add_note(f"took the documents from the list {key!r}")
        items = (
            (number, _convert_to_row(item, name, "item", number))
            for number, item in enumerate(head[0][1][key], 1)
        )
        yield Table(name, "item", items)
    else:
        yield Table(name, "line", chain(head, rows))


def _find_wrapped_list(row: dict[str, Any], requested: ColumnSelection) -> str | None:
    """Return the key of the documents in an object such as {"count": 2, "results": [...]}."""
    text_names = set(map(normalize_column_name, requested.text or ["text"]))
    if text_names <= set(map(normalize_column_name, row)):
        return None
    list_keys = [
        key
        for key, value in row.items()
        if value and isinstance(value, list) and (isinstance(value[0], dict) or len(row) == 1)
    ]
    return list_keys[0] if len(list_keys) == 1 else None


def _convert_to_row(value: Any, name: str, row_unit: str, number: int) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, str | None):
        return {"text": value}
    raise InputError(
        f"{name}, {row_unit} {number}: found a value of type {type(value).__name__}; "
        'make each document a string or an object such as {"text": "..."}'
    )


class _Scanner:
    """Decodes one value at a time from a buffer, whose size does not depend on line lengths."""

    def __init__(self, blocks: Iterator[str], name: str) -> None:
        self._blocks = blocks
        self._name = name
        self._buffer = ""
        self._offset = 0
        self._line_number = 1  # of `_offset`
        self._discarded_columns = 0  # of the buffer's first line

    def skip_whitespace(self) -> str:
        """Advance to the next other character and return it, or "" at the end of the file."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._offset)):
            self._advance_to(len(self._buffer))
            if not self._refill_buffer():
                return ""
        self._advance_to(match.start())
        return match[0]

    def iter_sequence(self) -> Iterator[NumberedRow]:
        decode = _DECODER.raw_decode
        while self.skip_whitespace():
            yield self._decode_row()
            # Fast path for one object on each line, up to the end of the buffer.
            buffer, offset, line_number = self._buffer, self._offset, self._line_number
            while buffer[offset : offset + 2] == "\n{":
                try:
                    row, end = decode(buffer, offset + 1)
                except ValueError, RecursionError:
                    break
                yield line_number + 1, row
                line_number += buffer.count("\n", offset, end)
                offset = end
            self._offset, self._line_number = offset, line_number

    def iter_array(self) -> Iterator[NumberedRow]:
        self._offset += 1
        while self.skip_whitespace() != "]":
            yield self._decode_row()
            if (separator := self.skip_whitespace()) == ",":
                self._offset += 1
            elif separator != "]":
                self._raise_error("a comma or the closing bracket is missing; add it")
        self._offset += 1
        if self.skip_whitespace():
            self._raise_error("data follows the array; use one array, or an object on each line")

    def _decode_row(self) -> NumberedRow:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                may_be_truncated = (
                    error.msg.startswith("Unterminated string")
                    or len(self._buffer) - error.pos <= _MAX_TOKEN_LENGTH
                )
                if not (may_be_truncated and self._refill_buffer()):
                    self._raise_syntax_error(error)
            except RecursionError:
                self._raise_error(NESTING_MESSAGE)
            except ValueError:
                self._raise_error("a number has thousands of digits; put it in quotes")
            else:
                line_number = self._line_number
                self._advance_to(end)
                return line_number, _convert_to_row(value, self._name, "line", line_number)

    def _advance_to(self, offset: int) -> None:
        self._line_number += self._buffer.count("\n", self._offset, offset)
        self._offset = offset

    def _get_column(self, offset: int) -> int:
        """Return the number of characters between the start of the line and `offset`."""
        newline_offset = self._buffer.rfind("\n", 0, offset)
        return (
            offset + self._discarded_columns if newline_offset < 0 else offset - newline_offset - 1
        )

    def _refill_buffer(self) -> bool:
        """Double the unread text, so that decoding a long value repeatedly takes linear time."""
        unread, max_size = self._buffer[self._offset :], limits.get_max_row_size()
        subject = f"{self._name}, line {self._line_number}: the value"
        limits.check_size(subject, len(unread), max_size)
        new_blocks, new_size = [], 0
        for block in self._blocks:
            new_blocks.append(block)
            new_size += len(block)
            if new_size >= min(len(unread), max_size + 1 - len(unread)):
                break
        if new_blocks:
            self._discarded_columns = self._get_column(self._offset)
            self._buffer, self._offset = "".join([unread, *new_blocks]), 0
        return bool(new_blocks)

    def _raise_syntax_error(self, error: json.JSONDecodeError) -> NoReturn:
        line_number = self._line_number + self._buffer.count("\n", self._offset, error.pos)
        column = self._get_column(error.pos) + 1
        excerpt = self._buffer[error.pos : error.pos + 30].partition("\n")[0]
        self._raise_error(
            f"invalid JSON ({error.msg}: line {line_number}, column {column})"
            f"{excerpt and f' at {excerpt!r}'}; correct it"
        )

    def _raise_error(self, message: str) -> NoReturn:
        raise InputError(f"{self._name}, line {self._line_number}: {message}") from None
