"""File digests, by which a sync recognizes an unchanged document without parsing it.

A digest is the hash of the file's raw bytes, followed by a hash of the options that affect parsing.
"""

from functools import partial

import xxhash

from simindex.sources.decompression import BLOCK_SIZE
from simindex.sources.formats.registry import DOCUMENT_FORMATS
from simindex.sources.listing import SourceFile

# Increment when a parser's output changes for the same bytes, so that a sync parses files again.
_PARSER_VERSION = 2

ContentHasher = xxhash.xxh3_64


def compute_file_digest(path: str) -> str:
    """Return the hash of the content alone, or "" if the file cannot be read."""
    hasher = ContentHasher()
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 - a Path doubles the time
            for block in iter(partial(stream.read, BLOCK_SIZE), b""):
                hasher.update(block)
    except OSError:
        return ""
    return hasher.hexdigest()


def uses_digest(file: SourceFile) -> bool:
    """Whether a sync compares `file` by digest. Tables and large text are compared by content.

    A large file of unknown format may be a video, and if it is text, it needs no parsing.
    """
    format_name = file.format
    is_large_text = format_name in ("text", "code") and (file.size or 0) > BLOCK_SIZE
    return file.origin is not None and format_name in DOCUMENT_FORMATS and not is_large_text


def complete_digest(content_hash: str, file: SourceFile) -> str:
    """Append the hash of the options of `file` to a `content_hash` that is not empty."""
    format_name = file.format
    options = format_name, file.options.encoding, format_name == "text" and file.options.is_table
    options_hash = xxhash.xxh32_hexdigest(repr((_PARSER_VERSION, options)).encode())
    return content_hash and content_hash + options_hash


def attach_current_digest(file: SourceFile) -> SourceFile:
    """Return `file` with the digest of its current content in its origin."""
    if not (file.path and file.origin and uses_digest(file)):
        return file
    digest = complete_digest(compute_file_digest(file.path), file)
    return file._replace(origin=file.origin._replace(digest=digest))
