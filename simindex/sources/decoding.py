"""Incremental decoding of byte blocks to text blocks with "\\n" line endings."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import suppress

from simindex.errors import InputError

# The ISO 2022 encodings use only ASCII bytes, and switch character set with this sequence.
_ISO_2022_ESCAPE = b"\x1b$"
# The encodings that a web page can declare, and UTF-32. chardet's other candidates, such as the
# DOS code pages, make it misread one in six short cp1252 texts.
_ENCODINGS = """
    ascii utf-8 utf-8-sig utf-16 utf-16-be utf-16-le utf-32 utf-32-be utf-32-le
    cp866 cp874 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 koi8-r koi8-u
    iso8859-1 iso8859-2 iso8859-3 iso8859-4 iso8859-5 iso8859-6 iso8859-7 iso8859-8 iso8859-9
    iso8859-10 iso8859-13 iso8859-14 iso8859-15 iso8859-16 tis-620 mac-roman mac-cyrillic
    big5hkscs gb18030 cp932 shift_jis_2004 euc_jis_2004 iso2022_jp_2 iso2022_jp_2004 iso2022_jp_ext
    cp949 euc_kr
"""
_REMEDY = "name its encoding with --encoding (encoding= in Python)"
# The HTML standard requires the encoding declaration within this prefix.
_DECLARATION_BYTES = 1024
# Below this fraction of the non-ASCII characters, invalid ones are damage, not a wrong declaration.
_MAX_INVALID_FRACTION = 0.05


class BinaryFileError(InputError):
    """A file whose content is not text."""


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError, TypeError, ValueError:
        raise InputError(
            f"unknown encoding {encoding!r}; use a name such as utf-8, utf-16 or cp1252"
        ) from None


def detect_encoding(data: bytes, name: str) -> str:
    """Return the declared or likely encoding of the file `name`, or raise `BinaryFileError`."""
    import chardet

    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=_ENCODINGS.split(),
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise BinaryFileError(f"{name} is binary; export it as text, or if it is text, {_REMEDY}")
    return encoding


def decode_declared(data: bytes, charset: str, name: str) -> str:
    """Decode a part of the file `name`. If its declared `charset` is wrong, detect the encoding."""
    with suppress(LookupError, ValueError):
        # As in browsers, Latin-1 means its superset, which has the typographic quotes.
        text = data.decode("cp1252" if charset == "iso-8859-1" else charset, "replace")
        if not (invalid_count := text.count("\ufffd")):
            return text
        non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
        if invalid_count < _MAX_INVALID_FRACTION * non_ascii_count:
            return text
    return data.decode(detect_encoding(data, name), "replace")


def decode_blocks(
    blocks: Iterator[bytes], name: str, encoding: str | None, note: Callable[[str], None]
) -> Iterator[str]:
    """Decode the file `name`. If `encoding` is None, detect it at the first non-ASCII block.

    `note` receives a message if the detected encoding is not Unicode.
    """
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    decoder = codecs.getincrementaldecoder(encoding or "ascii")()
    line_number, is_first_block, head = 1, True, b""
    while True:
        block = next(blocks, b"")
        if encoding is None and (not block.isascii() or 0 in block or _ISO_2022_ESCAPE in block):
            block += next(blocks, b"")  # The distinguishing bytes may be at the end of the block.
            encoding = detect_encoding(head + block, name)
            decoder = codecs.getincrementaldecoder(encoding)()
            if not encoding.startswith("utf"):
                note(f"not UTF-8, so read as {encoding}; if that is wrong, {_REMEDY}")
        try:
            text = newline_decoder.decode(decoder.decode(block, not block), not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                valid_prefix = error.object[: error.start].decode(error.encoding, "ignore")
                line_number += valid_prefix.count("\n")
            raise InputError(
                f"{name}, line {line_number}: not {encoding} ({error}); {_REMEDY}"
            ) from None
        if text:
            yield text.removeprefix("\ufeff") if is_first_block else text
            line_number, is_first_block = line_number + text.count("\n"), False
        if not block:
            return
        head = head or block[:_DECLARATION_BYTES]
