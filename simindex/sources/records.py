"""The record, which is the input unit of builds and commits, and the interface of its sources."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from simindex.line_maps import EncodedLines, LineMap
from simindex.results import Document, Origin, Section, Split
from simindex.sources.blocks import join_blocks
from simindex.sources.options import ReadOptions


class Record(NamedTuple):
    """A document whose text may be a stream of blocks, so that a large file is never in memory.

    Block boundaries are arbitrary. Consume the blocks before requesting the next record.
    """

    text: str | Iterable[str]
    id: str | None
    metadata: dict[str, Any]
    split: Split
    sections: tuple[Section, ...] = ()
    origin: Origin | None = None
    vectors: Any = None  # a list with the caller's vector or, in a merge, a row for each passage
    lines: EncodedLines = b""  # in the file of `origin`

    def with_id(self, id: str) -> Record:
        """Return a copy with `id`. This is several times faster than `_replace`."""
        return tuple.__new__(Record, (self[0], id, *self[2:]))

    def materialize_text(self) -> Record:
        """Return the record with its text as one string."""
        if isinstance(self.text, str):
            return self
        return self._replace(text=join_blocks(self.text, f"the document {self.id or 'being read'}"))

    def to_document(self) -> Document:
        """Return the record with its whole text, and without its vectors."""
        text = str(self.materialize_text().text)
        line_map = LineMap(text, self.lines) if self.lines else None
        return Document(
            text, self.id, self.metadata, self.split, self.sections, self.origin, line_map
        )


def create_unsplit_record(
    text: str, id: str | None, metadata: dict[str, Any], origin: Origin | None = None
) -> Record:
    """Create a single-passage record. This is several times faster than the constructor."""
    return tuple.__new__(Record, (text, id, metadata, "none", (), origin, None, b""))


class Workers(Protocol):
    """A thread pool or a cluster; see `runtime.resources`."""

    def map[Item, Result](
        self, function: Callable[[Item], Result], shards: Iterable[Item]
    ) -> Iterator[Result]: ...

    def get_shard_size(self, item_bytes: int, max_size: int) -> int: ...


class Source(ABC):
    """Documents from files or from a data frame."""

    @abstractmethod
    def iter_records(
        self, workers: Workers | None = None, *, is_build: bool = False
    ) -> Iterator[Record]:
        """Start a pass. With `is_build`, an unnamed data frame index may provide the ids."""

    @abstractmethod
    def get_fraction_read(self) -> float | None:
        """Return the progress of the latest pass from 0 to 1, or None if the size is unknown."""

    @abstractmethod
    def get_options_by_path(self) -> Mapping[str, ReadOptions]:
        """Return the options that an index must store to read these files again."""

    @abstractmethod
    def get_root_paths(self) -> set[str]:
        """Return the absolute paths of the named sources."""

    def __iter__(self) -> Iterator[Document]:
        for record in self.iter_records():
            yield record.to_document()
