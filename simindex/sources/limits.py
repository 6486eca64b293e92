"""Input size limits, which keep a single file from exhausting memory."""

from simindex.errors import InputError
from simindex.runtime.machine import get_available_memory

MIB = 2**20

# Each limit is far above typical input, and is lower for formats that need more memory to parse.
MAX_TEXT_SIZE = 1024 * MIB
MAX_ROW_SIZE = 256 * MIB
MAX_HTML_SIZE = 64 * MIB
MAX_MARKDOWN_SIZE = 16 * MIB
# PDF, Word and workbook files, which their libraries load in one piece.
MAX_BINARY_FILE_SIZE = 1024 * MIB
MAX_ARCHIVE_TEXT_SIZE = 128 * MIB
MAX_MESSAGE_SIZE = 256 * MIB
# Well below Python's recursion limit of 1,000.
MAX_NESTING_DEPTH = 100

# Measured peak memory of parsing, per unit of input.
_BYTES_PER_ROW_CHARACTER = 60
_BYTES_PER_MARKUP_CHARACTER = 12
BYTES_PER_HTML_TAG = 600
BYTES_PER_MARKDOWN_LINE = 2000
BYTES_PER_XML_TAG = 300
BYTES_PER_JSON_VALUE = 100
BYTES_PER_MESSAGE_BYTE = 12
BYTES_PER_SHEET_CELL = 64

# Natural text has a compression ratio of 3 to 30. The ratio is not checked for small outputs.
MAX_COMPRESSION_RATIO = 200
UNCHECKED_DECOMPRESSED_SIZE = 256 * MIB


class LimitError(InputError):
    """Input that exceeds a documented limit."""


def create_size_error(subject: str, max_size: int) -> LimitError:
    return LimitError(f"{subject} is larger than the limit of {max_size / MIB:g} MiB; split it")


def check_size(subject: str, size: int, max_size: int) -> None:
    if size > max_size:
        raise create_size_error(subject, max_size)


def get_max_row_size() -> int:
    """Return `MAX_ROW_SIZE`, or less if parsing a row of that size would exceed memory."""
    return min(
        MAX_ROW_SIZE, max(1, get_available_memory() // _BYTES_PER_ROW_CHARACTER // MIB) * MIB
    )


def fits_in_memory(required_bytes: int) -> bool:
    """Parsing may use half of the memory. The rest is reserved for the build and the caller."""
    return required_bytes <= get_available_memory() // 2


def check_memory(subject: str, required_bytes: int, remedy: str = "split it") -> None:
    """Check in advance, because C and Rust parsers abort the process when allocation fails."""
    if not fits_in_memory(required_bytes):
        raise LimitError(
            f"{subject} needs about {required_bytes // 10**6:,}MB to read, and the limit is half "
            f"of the memory, {get_available_memory() // 2 // 10**6:,}MB; {remedy}"
        )


def check_tree_memory(subject: str, markup: str, node_marker: str, bytes_per_node: int) -> None:
    """Check that a parse tree with one node for each `node_marker` in `markup` fits in memory."""
    node_bytes = markup.count(node_marker) * bytes_per_node
    check_memory(subject, len(markup) * _BYTES_PER_MARKUP_CHARACTER + node_bytes)
