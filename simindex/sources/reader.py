"""The public `read` function, and the passes over the files that it lists."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, islice, repeat
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from simindex.errors import InputError, InputTypeError
from simindex.sources.dataframes import MemoryTable, is_mapping, wrap_data_frame, wrap_mappings
from simindex.sources.decoding import check_encoding
from simindex.sources.decompression import ReadCallback, read_byte_blocks
from simindex.sources.digests import attach_current_digest
from simindex.sources.exclusion import validate_patterns
from simindex.sources.formats.registry import (
    BINARY_FORMATS,
    DOCUMENT_FORMATS,
    FORMATS_BY_NAME,
    validate_format_name,
)
from simindex.sources.listing import FileListing, SourceFile, resolve_root_paths
from simindex.sources.options import ReadOptions
from simindex.sources.parsing import EMPTY_REASON, Parser, ReadLog
from simindex.sources.records import Record, Source, Workers
from simindex.sources.shards import parse_in_parallel
from simindex.sources.tables.rows import convert_table, sample_table


def read(
    source: Any,
    *,
    text: str | Sequence[str] | None = None,
    id: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    exclude: str | Iterable[str] | None = None,
    include_ignored: bool | None = None,
) -> Reader:
    """Read the documents in files, and the rows of tables.

    The formats are text, source code, Markdown, MDX, reStructuredText, AsciiDoc, HTML, PDF, Word,
    PowerPoint, OpenDocument text, EPUB, notebooks, mail, subtitles, CSV, TSV, JSON and workbooks.

    Pass the result to `build`, `upsert` or `sync`, or iterate over it. After a pass, its `skipped`
    lists the skipped files and its `notes` the assumptions that were made. Its `suffix_counts`
    counts the files that were read and skipped.

    Args:
        source: A file or directory, a list of them, "-" for standard input, a pandas, polars or
            Arrow table, or an iterable of mappings from column names to cells.
        text: The text column of tables, or several, in any letter case. By default it is
            detected. The other columns become metadata.
        id: The column with the ids. By default the one named "id".
        encoding: Overrides encoding detection, for example "cp1252".
        format: Overrides the files' suffixes, for example "csv".
        exclude: Patterns in .gitignore syntax for the files and directories to skip, such as
            "*.json" or "drafts/".
        include_ignored: True also reads what .gitignore and .ignore files list, dependency
            directories, generated files and the targets of symbolic links. Hidden files and
            credential files are read only if named. In a sync, None keeps the stored value.

    >>> from pathlib import Path
    >>> _ = Path("faq.csv").write_text("key,answer,team\\nF-1,Restart the printer,it")
    >>> list(simindex.read("faq.csv", text="answer", id="key"))
    [Document(text='Restart the printer', id='F-1', metadata={'team': 'it'})]
    """
    names = () if text is None else tuple(text) if isinstance(text, list | tuple) else (text,)
    if not all(isinstance(name, str) for name in names) or not isinstance(id, str | None):
        raise InputTypeError(f"text and id must be column names, not {text!r} and {id!r}")
    if not isinstance(include_ignored, bool | None):
        raise InputTypeError(f"include_ignored must be True or False, not {include_ignored!r:.80}")
    if encoding is not None:
        check_encoding(encoding)
    options = ReadOptions(
        text=tuple(map(str, names)),
        id=id,
        encoding=encoding,
        format=None if format is None else validate_format_name(format),
        exclude=validate_patterns(exclude),
        include_ignored=include_ignored,
    )
    return Reader(source, options)


def _resolve_source(source: Any) -> MemoryTable | list[str | os.PathLike[str]]:
    """Return the table in memory that `source` is, or else its paths."""
    if table := wrap_data_frame(source):
        return table
    paths = [source]
    is_iterable = isinstance(source, Iterable) and not isinstance(source, str | bytes | dict)
    if is_iterable and not hasattr(source, "read"):
        paths = list(islice(items := iter(source), 1))
        if paths and is_mapping(paths[0]):
            return wrap_mappings(source, chain(paths, items))
        paths += items
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputTypeError(
                f"cannot read a {type(path).__name__}; pass a path, a list of paths, a data frame "
                "or a list of dicts, or pass texts directly to build"
            )
    return sorted(paths, key=os.fspath) if isinstance(source, set | frozenset) else paths


def _get_suffix(path: str) -> str:
    return PurePath(path).suffix.lower()


class SourceScan(NamedTuple):
    """A pass in which the caller selects the files to parse.

    Attributes:
        files: The files of `listing`, with the digests that they had during the scan. Store the
            digests of the parsed records instead, because a file may change in between.
        listing: The result of the directory walk.
        parse: Returns a file's records: none if it is empty, and None if it cannot be read.
        column_names: The header of each table that has been parsed, by `SourceFile.path`.
    """

    files: list[SourceFile]
    listing: FileListing
    parse: Callable[[SourceFile], list[Record] | None]
    column_names: Mapping[str | None, list[str]]


class _ReadPass:
    """The mutable state of one pass. Threads that share a `Reader` each have their own."""

    def __init__(self, listing: FileListing) -> None:
        self.listing = listing
        self.log = ReadLog(skipped=list(listing.skipped))
        self.parser = Parser(
            not all(FORMATS_BY_NAME[file.format].is_table for file in listing.files)
        )
        self.has_pipe = any(file.size is None for file in listing.files)
        self.total_bytes = sum(file.size or 0 for file in listing.files)
        self.progress = 0  # in bytes, or in rows of a table in memory

    def advance_progress(self, amount: int) -> None:
        self.progress += amount

    def stream_file(self, file: SourceFile) -> Iterator[Record]:
        def open_blocks(on_read: ReadCallback) -> Generator[bytes]:
            def report_bytes(data: bytes) -> None:
                self.advance_progress(len(data))
                on_read(data)

            return read_byte_blocks(file, report_bytes)

        return self.parser.parse_file(file, open_blocks, self.log)

    def load_file(self, file: SourceFile) -> list[Record] | None:
        """See `SourceScan.parse`."""
        skipped_count = len(self.log.skipped)
        if records := list(map(Record.materialize_text, self.stream_file(file))):
            return records
        is_empty = self.log.skipped[skipped_count:] == [(file.name, EMPTY_REASON)]
        # Zero bytes are valid text, but for any other format they indicate a failed export.
        is_text = file.format in DOCUMENT_FORMATS and file.format not in BINARY_FORMATS
        return [] if is_empty and (file.size or is_text) else None


class Reader(Source):
    """The documents that `read` found. Each iteration reads the files again.

    `skipped` lists the skipped entries as (path, reason). `notes` lists assumptions, such as a
    detected code page or a title above the header, as (path, message). Both describe the latest
    pass, and are complete when it has ended.
    """

    def __init__(self, source: Any, options: ReadOptions) -> None:
        resolved = _resolve_source(source)
        self._table = resolved if isinstance(resolved, MemoryTable) else None
        self._paths = [] if isinstance(resolved, MemoryTable) else resolved
        self._options = options
        self._root_paths = resolve_root_paths(self._paths)
        self._latest_pass: _ReadPass | None = None

    @cached_property
    def _listing(self) -> FileListing:
        """Computed on first use, because a sync lists the files with other options."""
        return FileListing(self._paths, self._options)

    @property
    def skipped(self) -> list[tuple[str, str]]:
        return self._latest_pass.log.skipped if self._latest_pass else self._listing.skipped

    @property
    def notes(self) -> list[tuple[str, str]]:
        return self._latest_pass.log.notes if self._latest_pass else []

    @property
    def suffix_counts(self) -> dict[str, dict[str, int]]:
        """The numbers of files by lowercase suffix, such as {".md": {"read": 9, "skipped": 1}}.

        The most frequent suffix is first. The key "" is for files without a suffix, and "/" for
        skipped directories. In a sync, an unchanged file counts as read.
        """
        read_pass = self._latest_pass or _ReadPass(self._listing)
        listing, unread_names = read_pass.listing, read_pass.log.unread_names
        outcomes = Counter(
            (_get_suffix(file.name), "skipped" if file.name in unread_names else "read")
            for file in listing.files
        )
        outcomes.update(
            ("/" if Path(path).is_dir() else _get_suffix(path), "skipped")
            for path, _ in listing.skipped
        )
        counts: dict[str, dict[str, int]] = {}
        for (suffix, outcome), count in outcomes.most_common():
            counts.setdefault(suffix, {"read": 0, "skipped": 0})[outcome] = count
        return counts

    def get_options_by_path(self) -> Mapping[str, ReadOptions]:
        return self._listing.options

    def get_fraction_read(self) -> float | None:
        if (read_pass := self._latest_pass) is None:
            return 0.0
        total = read_pass.total_bytes if self._table is None else self._table.row_count
        if total is None or read_pass.has_pipe:
            return None
        return min(1.0, read_pass.progress / max(1, total))

    def get_root_paths(self) -> set[str]:
        return self._root_paths

    def iter_records(
        self, workers: Workers | None = None, *, is_build: bool = False
    ) -> Iterator[Record]:
        read_pass = self._start_pass(self._listing)
        files, log = self._listing.files, read_pass.log
        if self._table is not None:
            table, columns = self._table.open(is_build), self._options.columns
            add_note = partial(log.add_note, table.name)
            for record in convert_table(table, sample_table(table), columns, log.ids, add_note):
                read_pass.progress += 1
                yield record
        results = parse_in_parallel(read_pass.parser, files, workers) if workers else repeat(None)
        for file, parsed in zip(files, results, strict=False):
            progress_after_file = read_pass.progress + (file.size or 0)
            # A file with a duplicate id is streamed, so that the error has its line number.
            if parsed and log.ids.isdisjoint(parsed.log.ids):
                log.merge_log(parsed.log)
                yield from parsed.records
            else:
                yield from read_pass.stream_file(file)
            read_pass.progress = progress_after_file

    def scan_files(self, stored_options: Mapping[str, ReadOptions]) -> SourceScan:
        """List the files again. `stored_options` apply wherever `read` received no option."""
        if self._table is not None:
            raise InputError(
                "a data frame or list has no path to identify it; save it, or use upsert"
            )
        listing = FileListing(self._paths, self._options, stored_options)
        read_pass = self._start_pass(listing)
        files = list(map(attach_current_digest, listing.files))
        return SourceScan(files, listing, read_pass.load_file, read_pass.log.column_names)

    def _start_pass(self, listing: FileListing) -> _ReadPass:
        if self._latest_pass and self._latest_pass.has_pipe:
            raise InputError("standard input or a pipe can be read only once; save it to a file")
        self._latest_pass = read_pass = _ReadPass(listing)
        return read_pass
