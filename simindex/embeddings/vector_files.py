"""Reading and writing the vector formats of word2vec (text and binary), GloVe and fastText."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import BufferedIOBase
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simindex.errors import InputError, MissingFileError, StorageError
from simindex.runtime.arrays import Array

# Small enough that a block stays in the CPU cache between reading and copying.
_BLOCK_BYTES = 1 << 19
_HEADER = re.compile(rb"\s*(\d+)[ \t]+(\d{1,6})\s*")
_BINARY_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
# Only spaces, tabs and line breaks are separators: the original tools keep a form feed in a word.
_FIELD = re.compile(rb"[^ \t\r\n]+")
_WRITABLE_WORD = re.compile(r"[^\s\ud800-\udfff]+", re.ASCII)
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")

VectorBlock = tuple[list[str], Array]


class _MalformedFileError(Exception):
    """A problem with a file's content. `read_vectors` adds the path to the message."""


def read_vectors(path: str | os.PathLike[str]) -> VectorBlock:
    """Return a file's words and their rows (words, dim) in float32, neither of them normalized.

    The format and gzip compression are detected from the content.
    """
    try:
        with Path(path).open("rb") as file:
            is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
            return _parse_file(gzip.GzipFile(fileobj=file) if is_gzip else file)
    except FileNotFoundError:
        raise MissingFileError(f"no vector file at {path}; check the path") from None
    except _MalformedFileError as error:
        raise InputError(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: corrupt gzip data ({error}); download it again") from error
    except OSError as error:
        raise StorageError(f"cannot read the vector file {path}: {error}") from error


def write_vectors(file: BinaryIO, words: Sequence[str], vectors: Array, binary: bool) -> None:
    """Write word2vec's text or binary format. Both round-trip float32 values exactly."""
    if vectors.ndim != 2 or len(vectors) != len(words):
        raise InputError(f"vectors has shape {vectors.shape}, but there are {len(words)} words")
    for word in words:
        if not _WRITABLE_WORD.fullmatch(word):
            raise InputError(
                f"a word2vec file cannot store the word {word!r}: "
                "its words are UTF-8 without whitespace; rename or remove the word"
            )
    file.write(b"%d %d\n" % vectors.shape)
    row_format = b" ".join([b"%.9g"] * vectors.shape[1])
    for word, row in zip(words, np.asarray(vectors, "<f4"), strict=True):
        values = row.tobytes() if binary else row_format % tuple(row.tolist())
        file.write(b"%b %b\n" % (word.encode(), values))


def _parse_file(file: BufferedIOBase) -> VectorBlock:
    line_number, first_line = 1, file.readline().removeprefix(codecs.BOM_UTF8)
    while first_line.isspace():
        line_number, first_line = line_number + 1, file.readline()
    if first_line.startswith(_FASTTEXT_MAGIC):
        raise _MalformedFileError("this is a binary fastText model; pass its .vec file")
    if b"\0" in first_line:
        raise _MalformedFileError(
            f"line {line_number} is not UTF-8 text; decompress the file, or save it as UTF-8"
        )
    header = _HEADER.fullmatch(first_line)
    row_count, dim = (
        map(int, header.groups()) if header else (None, _count_trailing_numbers(first_line))
    )
    if not dim:
        raise _MalformedFileError(
            f"line {line_number} is neither a header (rows, dimensions) nor a word with its "
            "values; pass a word2vec, GloVe or fastText .vec file"
        )
    if not header:
        blocks = _iter_text_blocks(file, first_line, dim, line_number)
    elif _is_binary(head := file.read(1 << 12) + file.readline(), dim):
        blocks = _iter_binary_blocks(file, head, dim)
    else:
        blocks = _iter_text_blocks(file, head, dim, line_number + 1)
    words, vectors = _concatenate_blocks(blocks, dim, row_count or 0)
    has_extra_row = words[-1:] == ["<unk>"]  # GloVe appends this row without counting it.
    if row_count not in (None, len(words), len(words) - has_extra_row):
        raise _MalformedFileError(
            f"the header on line {line_number} declares {row_count} rows, but the file has "
            f"{len(words)}; correct the header, or get a complete copy"
        )
    return words, vectors


def _concatenate_blocks(blocks: Iterable[VectorBlock], dim: int, expected_rows: int) -> VectorBlock:
    words: list[str] = []
    # Untouched pages use no memory, but a wrong header may declare more than can be reserved.
    vectors = np.empty((min(expected_rows, (1 << 28) // dim), dim), np.float32)
    for block_words, block_rows in blocks:
        end = len(words) + len(block_words)
        if end > len(vectors):
            vectors.resize((end + end // 8, dim), refcheck=False)
        vectors[len(words) : end] = block_rows
        words += block_words
    vectors.resize((len(words), dim), refcheck=False)
    return words, vectors


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _count_trailing_numbers(line: bytes) -> int:
    return len(list(takewhile(_is_number, _FIELD.findall(line)[:0:-1])))


def _is_binary(head: bytes, dim: int) -> bool:
    if _count_trailing_numbers(head.partition(b"\n")[0]) >= dim:
        return False
    return bool(_BINARY_CHARACTER.search(head.decode(errors="replace")))


def _iter_binary_blocks(file: BufferedIOBase, buffer: bytes, dim: int) -> Iterator[VectorBlock]:
    """A record is a word, a space and `dim` raw float32 values. Some writers add a newline."""
    row_bytes, row_count = 4 * dim, 0
    # The second alternative consumes an incomplete record, and leaves the group empty.
    record_pattern = re.compile(rb"([^ ]*+ ).{%d}|.+" % row_bytes, re.DOTALL)
    while True:
        if prefixes := list(filter(None, record_pattern.findall(buffer))):
            ends = np.cumsum(np.fromiter(map(len, prefixes), np.int64, len(prefixes)) + row_bytes)
            windows = sliding_window_view(np.frombuffer(buffer, np.uint8), row_bytes)
            rows = windows[ends - row_bytes].view("<f4")
            # word2vec truncates long words, even within a UTF-8 sequence.
            raw_words = b"".join(prefixes).decode(errors="replace").split(" ")[:-1]
            words = [word.lstrip("\r\n") for word in raw_words]
            if not np.isfinite(rows).all():
                index = int(np.isfinite(rows).all(axis=1).argmin())
                raise _MalformedFileError(
                    f"binary row {row_count + index + 1} ({words[index]!r:.60}) contains NaN or "
                    "infinity; export the vectors again without it"
                )
            yield words, rows
            buffer, row_count = buffer[ends[-1] :], row_count + len(words)
        if not (chunk := file.read(_BLOCK_BYTES)):
            break
        buffer += chunk
    if buffer.strip():
        raise _MalformedFileError(
            f"binary row {row_count + 1} ends before its {dim} values; "
            "correct the header, or get a complete copy"
        )


def _iter_text_blocks(
    file: BufferedIOBase, head: bytes, dim: int, first_line_number: int
) -> Iterator[VectorBlock]:
    lines = head.splitlines()
    while lines:
        if block := _parse_regular_lines(lines, dim):
            yield block
        else:
            for line_number, line in enumerate(lines, first_line_number):
                if line.strip():
                    yield _parse_line(line, dim, line_number)
        first_line_number += len(lines)
        lines = file.readlines(_BLOCK_BYTES)


def _parse_regular_lines(lines: list[bytes], dim: int) -> VectorBlock | None:
    """Parse all lines in bulk, or return None if any of them needs `_parse_line`."""
    separator = b"\t" if b"\t" in lines[0] else b" "
    with suppress(ValueError):
        words, values = zip(*(line.split(separator, 1) for line in lines), strict=True)
        if not all(map(_FIELD.fullmatch, words)) or not all(map(bytes.strip, values)):
            return None
        rows = np.loadtxt(values, np.float32, comments=None, ndmin=2)
        if rows.shape == (len(lines), dim) and np.isfinite(rows).all():
            return list(map(_decode_word, words)), rows
    return None


def _parse_line(line: bytes, dim: int, line_number: int) -> VectorBlock:
    """The word may contain spaces, as in GloVe, but only its first field may be a number."""
    fields = _FIELD.findall(line)
    word, values = b" ".join(fields[:-dim]), fields[-dim:]
    if not word or any(map(_is_number, fields[1:-dim])):
        problem = f"has {len(fields) - 1} values, but the first line specifies {dim}"
    elif invalid := [value for value in values if not _is_finite_float32(value)]:
        problem = f"has {invalid[0].decode(errors='replace')!r:.40}, which is not a finite number"
    else:
        with suppress(UnicodeDecodeError):
            return [_decode_word(word)], np.array([list(map(float, values))], np.float32)
        problem = "is not UTF-8"
    raise _MalformedFileError(f"line {line_number} {problem}; correct or remove that line")


def _decode_word(word: bytes) -> str:
    """Decode strictly, except for a final UTF-8 sequence that word2vec has truncated."""
    text, consumed_bytes = codecs.utf_8_decode(word, "strict", False)
    return text if consumed_bytes == len(word) else text + "\ufffd"


def _is_finite_float32(field: bytes) -> bool:
    # Values from this one on round to infinity in float32.
    return _is_number(field) and abs(float(field)) < 2.0**128 - 2.0**103
