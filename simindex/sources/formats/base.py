"""The interface between the reader and the parser of a format."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from simindex.errors import InputError
from simindex.sources import limits
from simindex.sources.blocks import limit_total_size
from simindex.sources.tables.columns import ColumnSelection


class UnreadableFileError(InputError):
    """A file from which no text can be extracted: it is scanned, encrypted or damaged."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} is {reason}")


class ParseContext(NamedTuple):
    """The information about a file that a parser receives with its content.

    Attributes:
        name: The file's name in messages.
        size: The size on disk in bytes, or None for a pipe.
        columns: The columns that the user requested.
        on_note: Receives a location and an assumption, for `Reader.notes`.
        on_skip: Receives a location and the reason for skipping a part, for `Reader.skipped`.
    """

    name: str
    size: int | None
    columns: ColumnSelection
    on_note: Callable[[str, str], None]
    on_skip: Callable[[str, str], None]

    def add_note(self, message: str) -> None:
        self.on_note(self.name, message)

    def limit_size[Block: (bytes, str)](
        self, blocks: Iterator[Block], max_size: int
    ) -> Iterator[Block]:
        """Check the size on disk now, and the decompressed size as `blocks` are consumed."""
        limits.check_size(self.name, self.size or 0, max_size)
        return limit_total_size(max_size, blocks, self.name)

    def read_bytes(self, blocks: Iterator[bytes]) -> bytes:
        return b"".join(self.limit_size(blocks, limits.MAX_BINARY_FILE_SIZE))
