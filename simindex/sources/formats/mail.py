"""The parsers for a mail message and for an mbox file, in which each message is a document."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from simindex.errors import InputError
from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.decoding import decode_declared
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import (
    DocumentBuilder,
    Heading,
    ParsedDocument,
    collapse_whitespace,
)
from simindex.sources.formats.html import extract_html_blocks
from simindex.sources.values import normalize_row

if TYPE_CHECKING:
    from email.message import Message

_KEYS_BY_HEADER = {
    **{"subject": "title", "from": "from", "to": "to", "cc": "cc"},
    **{"date": "date", "message-id": "message_id"},
}
# The standard library's time for decoding a header is quadratic in its length.
_MAX_ENCODED_HEADER_LENGTH = 20_000
# A header follows the separator, which tells it from a line of a body that was not escaped.
_SEPARATOR = define_pattern(rb"From (?<=[\r\n]From )[^\r\n]{0,998}+(?:\r\n?|\n)(?=[!-9;-~]{1,76}:)")
_MAX_SEPARATOR_LENGTH = 1100
_ESCAPED_FROM = define_pattern(rb"([\r\n])>(>*+From )")


def parse_eml(blocks: Iterator[bytes], context: ParseContext) -> ParsedDocument:
    data = b"".join(context.limit_size(blocks, limits.MAX_MESSAGE_SIZE))
    return _parse_message(data, context.name)


def parse_mbox(blocks: Iterator[bytes], context: ParseContext) -> Iterator[ParsedDocument]:
    """Stream the messages. One that cannot be read is skipped with a note."""
    for number, data in enumerate(_split_messages(blocks, context.name), 1):
        try:
            yield _parse_message(_ESCAPED_FROM.sub(rb"\1\2", data), f"message {number}")
        except InputError as error:
            context.add_note(f"skipped a message: {error}")


def _split_messages(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    buffer = bytearray(next(blocks, b"").removeprefix(codecs.BOM_UTF8).lstrip())
    if not buffer.startswith(b"From "):
        raise UnreadableFileError(name, 'not an mbox file, which starts with "From "')
    search_start = 1
    for block in chain([b""], blocks):
        buffer += block
        while separator := _SEPARATOR.search(buffer, search_start):
            yield bytes(buffer[: separator.start()])
            del buffer[: separator.start()]
            search_start = 1
        limits.check_size(f"a message in {name}", len(buffer), limits.MAX_MESSAGE_SIZE)
        search_start = max(1, len(buffer) - _MAX_SEPARATOR_LENGTH)
    yield bytes(buffer)


def _parse_message(data: bytes, name: str) -> ParsedDocument:
    """Use the legacy policy: the default one is slower, and raises on malformed addresses."""
    from email import message_from_bytes

    limits.check_memory(name, len(data) * limits.BYTES_PER_MESSAGE_BYTE)
    attachments: list[str] = []
    try:
        message = message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip())
        metadata = _read_headers(message)
        paragraphs = list(_extract_message(message, metadata, attachments, name))
    except InputError:
        raise
    except RecursionError, ValueError, LookupError, TypeError:
        raise UnreadableFileError(name, "a damaged mail message; export it again") from None
    builder = DocumentBuilder(normalize_row(metadata | {"attachments": attachments or None}))
    builder.add_blocks(paragraphs)
    return builder.build_document()


def _read_headers(message: Message) -> dict[str, Any]:
    from email.utils import parsedate_to_datetime

    metadata: dict[str, Any] = {}
    for header, value in message.raw_items():
        if (key := _KEYS_BY_HEADER.get(header.lower())) and key not in metadata:
            metadata[key] = _decode_header(value)
    with suppress(KeyError, ValueError, OverflowError):
        metadata["date"] = parsedate_to_datetime(metadata["date"]).isoformat()
    return metadata


def _decode_header(value: str) -> str:
    from email.policy import default

    if not value.isascii():  # The parser represents raw bytes as surrogates.
        value = decode_declared(value.encode("utf-8", "surrogateescape"), "utf-8", "a header")
    if "=?" in value:
        unfolded = " ".join(value[:_MAX_ENCODED_HEADER_LENGTH].split())
        value = str(default.header_factory("subject", unfolded))
    return collapse_whitespace(value)


def _extract_message(
    message: Message, headers: dict[str, Any], attachments: list[str], name: str
) -> Iterator[str]:
    yield from (headers.get("title", ""), headers.get("from", ""))
    yield from _extract_part(message, attachments, name)


def _extract_part(part: Any, attachments: list[str], name: str) -> Iterator[str]:
    """Yield the paragraphs of a MIME part, and add the names of its files to `attachments`."""
    content_type = part.get_content_type()
    if content_type == "message/rfc822" and part.is_multipart():
        for message in part.get_payload():
            yield from _extract_message(message, _read_headers(message), attachments, name)
    elif content_type == "multipart/alternative" and part.is_multipart():
        # The last alternative is the most faithful. The first may only say "view this as HTML".
        children = (child for child in reversed(part.get_payload()))
        alternatives = (list(_extract_part(child, attachments, name)) for child in children)
        yield from next((texts for texts in alternatives if any(map(str.strip, texts))), ())
    elif part.is_multipart():
        for child in part.get_payload():
            yield from _extract_part(child, attachments, name)
    else:
        if file_name := part.get_filename():
            attachments.append(_decode_header(file_name))
        # A multipart type without parts has lost its boundary, so its content is plain text.
        is_text = content_type in ("text/plain", "text/html") or "multipart/" in content_type
        if is_text and part.get_content_disposition() != "attachment":
            yield from _extract_body(part, name)


def _extract_body(part: Any, name: str) -> list[str]:
    text = decode_declared(part.get_payload(decode=True), part.get_content_charset("utf-8"), name)
    if part.get_content_subtype() == "html":
        limits.check_tree_memory(name, text, "<", limits.BYTES_PER_HTML_TAG)
        blocks = extract_html_blocks(text, is_web_page=False)
        return [block.text if isinstance(block, Heading) else block for block in blocks]
    if str(part.get_param("format")).lower() == "flowed":  # RFC 3676
        is_space_deleted = str(part.get_param("delsp")).lower() == "yes"
        text = re.sub(r"(?<!--) \r?\n(?![>\r\n])", "" if is_space_deleted else " ", text)
    return [text]
