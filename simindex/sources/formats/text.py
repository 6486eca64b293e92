"""The parser for plain text."""

from collections.abc import Iterator
from itertools import chain, islice

from simindex.sources import limits
from simindex.sources.blocks import normalize_blocks
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.values import normalize_text


def parse_text(blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    """Return a single block as a string, and a longer text as a stream."""
    blocks = context.limit_size(blocks, limits.MAX_TEXT_SIZE)
    head = list(islice(blocks, 2))
    if len(head) > 1:
        return ParsedDocument(normalize_blocks(chain(head, blocks)), {})
    return ParsedDocument(normalize_text("".join(head)), {})
