"""Conversion of one file to records: format detection, parsing, and the policy for errors."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from simindex.errors import InputError
from simindex.line_maps import EncodedLines
from simindex.results import Origin
from simindex.sources import limits
from simindex.sources.decoding import BinaryFileError, decode_blocks, detect_encoding
from simindex.sources.decompression import ReadCallback
from simindex.sources.digests import ContentHasher, complete_digest, uses_digest
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.formats.registry import FORMATS_BY_NAME, MAILBOX_FORMATS
from simindex.sources.line_alignment import SourceRecorder
from simindex.sources.listing import SourceFile
from simindex.sources.records import Record
from simindex.sources.tables.columns import ColumnError
from simindex.sources.tables.rows import DuplicateIdError, Table, convert_table, sample_table

EMPTY_REASON = "empty"
# Their parsers preserve every line.
_VERBATIM_FORMATS = "text", "code"
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')

# Opens a file as decompressed blocks, and reports its raw bytes to the callback.
BlockOpener = Callable[[ReadCallback], Generator[bytes]]


@dataclass
class ReadLog:
    """The state of one pass over a source.

    `skipped` and `notes` hold (name, message) pairs. `column_names` has the header of each table
    file by path. `unread_names` has the files that were skipped as a whole.
    """

    ids: set[str] = field(default_factory=set)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    column_names: dict[str | None, list[str]] = field(default_factory=dict)
    unread_names: set[str] = field(default_factory=set)

    def skip_file(self, file: SourceFile, reason: str) -> None:
        self.unread_names.add(file.name)
        self.add_skipped(file.name, reason)

    def add_skipped(self, name: str, reason: str) -> None:
        self.skipped.append((name, reason))

    def add_note(self, name: str, message: str) -> None:
        self.notes.append((name, message))

    def merge_log(self, other: ReadLog) -> None:
        self.ids |= other.ids
        self.skipped += other.skipped
        self.notes += other.notes
        self.unread_names |= other.unread_names
        self.column_names |= other.column_names


class Parser(NamedTuple):
    """Parses the files of one source. `has_documents` is False if all of them are tables."""

    has_documents: bool

    def parse_file(
        self, file: SourceFile, open_blocks: BlockOpener, log: ReadLog
    ) -> Iterator[Record]:
        """Yield the records of `file`, or add it to `log.skipped`.

        A document's digest is computed from the bytes that were parsed, so it is consistent with
        the text even if the file is rewritten concurrently.
        """
        hasher = ContentHasher() if uses_digest(file) else None
        with closing(open_blocks(hasher.update if hasher else lambda _: None)) as blocks:
            try:
                records = _parse_records(file, blocks, hasher, log)
                first_record = next(records, None)
            except InputError as error:
                if not self._is_skippable(file, error):
                    raise
                reason = str(error).removeprefix(file.name).lstrip(",: ").removeprefix("is ")
                log.skip_file(file, "binary" if isinstance(error, BinaryFileError) else reason)
                return
            if first_record is None:
                log.skip_file(file, EMPTY_REASON)
            else:
                yield first_record
                yield from records

    def _is_skippable(self, file: SourceFile, error: InputError) -> bool:
        """Whether the pass continues with the other files. An invalid row always aborts it."""
        is_document = not FORMATS_BY_NAME[file.format].is_table
        if isinstance(error, DuplicateIdError | limits.LimitError):
            return False
        if is_document and isinstance(error, UnreadableFileError):
            return True
        if is_document or isinstance(error, BinaryFileError | UnreadableFileError):
            return file.in_directory
        # Among documents, data without an obvious text column belongs to a site or a tool.
        is_auxiliary = file.format == "json" or isinstance(error, ColumnError)
        return is_auxiliary and file.in_directory and self.has_documents and not file.options.text


def parse_content(
    file: SourceFile, blocks: Iterator[bytes], log: ReadLog, recorder: SourceRecorder | None = None
) -> ParsedDocument | Iterator[Any]:
    """Detect the format of `file` and run its parser, which may yield tables or messages."""
    if not (head := next(blocks, b"")):
        return iter(())
    blocks = chain([head], blocks)
    context = ParseContext(
        file.name, file.size, file.options.columns, log.add_note, log.add_skipped
    )
    file_format = FORMATS_BY_NAME[file.options.format or _detect_format(file, head)]
    if file_format.is_binary:
        parsed = file_format.parse(blocks, context)
    else:
        if file.options.encoding and file.in_directory:
            detect_encoding(head, file.name)  # Rejects binary data, which a code page would accept.
        text_blocks = decode_blocks(blocks, file.name, file.options.encoding, context.add_note)
        first_block = next(text_blocks, "")
        if file_format.name == "text" and file.options.format is None:
            file_format = FORMATS_BY_NAME[_detect_text_format(file, first_block)]
        text_blocks = chain([first_block], text_blocks)
        if recorder and not file_format.is_table:
            text_blocks = recorder.record_blocks(text_blocks, file_format.name in _VERBATIM_FORMATS)
        parsed = file_format.parse(text_blocks, context)
    return parsed


def _parse_records(
    file: SourceFile, blocks: Iterator[bytes], hasher: ContentHasher | None, log: ReadLog
) -> Iterator[Record]:
    recorder = SourceRecorder()
    parsed = parse_content(file, blocks, log, recorder)
    if not isinstance(parsed, ParsedDocument):
        if file.format in MAILBOX_FORMATS:
            return (
                Record(text, None, metadata, "sentence", sections, file.row_origin)
                for text, metadata, sections in parsed
                if text or metadata
            )
        records = _convert_tables(file, parsed, log)
        is_workbook = file.format == "xlsx"
        return iter(_collect_atomically(records, log)) if is_workbook else records
    # A streamed text has not been read to its end, so its hash is not known yet.
    content_hash = hasher.hexdigest() if hasher and isinstance(parsed.text, str) else ""
    origin = file.origin and file.origin._replace(digest=complete_digest(content_hash, file))
    lines = recorder.compute_lines(parsed.text) if origin else b""
    return _convert_document(file, parsed, origin, lines, log.ids)


def _detect_format(file: SourceFile, head: bytes) -> str:
    """A file signature takes precedence over the suffix."""
    if head.startswith(b"{\\rtf"):
        raise UnreadableFileError(file.name, "in Rich Text Format; save it as .docx")
    return "pdf" if head.startswith(b"%PDF-") else file.format


def _detect_text_format(file: SourceFile, first_block: str) -> str:
    """Select the format of a pipe, or of a file with an unknown suffix."""
    if (file.options.is_table or file.size is None) and _JSON_START.match(first_block):
        return "json"
    return "csv" if file.options.is_table else "text"


def _convert_document(
    file: SourceFile,
    document: ParsedDocument,
    origin: Origin | None,
    lines: EncodedLines,
    ids: set[str],
) -> Iterator[Record]:
    """Yield one record, or none if `document` has neither text nor metadata."""
    text, metadata, sections = document
    if isinstance(text, str) and not text.strip():
        if not metadata:
            return
        text = str(metadata.get("title", ""))
    if file.id is not None:
        if file.id in ids:
            raise DuplicateIdError(f"{file.name}: {DuplicateIdError.format_message(file.id)}")
        ids.add(file.id)
    yield Record(text, file.id, metadata, "sentence", sections, origin, lines=lines)


def _convert_tables(file: SourceFile, tables: Iterator[Table], log: ReadLog) -> Iterator[Record]:
    """A table without the required columns is skipped, unless no other table has rows."""
    column_errors, has_rows = [], False
    for table in tables:
        sample = sample_table(table)
        log.column_names.setdefault(file.path, []).extend(sample.column_names)
        add_note = partial(log.add_note, table.name)
        records = convert_table(
            table, sample, file.options.columns, log.ids, add_note, file.row_origin
        )
        try:
            first_record = next(records, None)
        except ColumnError as error:
            column_errors.append(error)
            continue
        if first_record is not None:
            has_rows = True
            yield first_record
            yield from records
    if column_errors and not has_rows:
        raise column_errors[0]
    for column_error in column_errors:
        log.add_skipped(file.name, str(column_error).removeprefix(f"{file.name}, "))


def _collect_atomically(records: Iterator[Record], log: ReadLog) -> Sequence[Record]:
    """Read a workbook to its end, so that damage in a later sheet skips the whole file."""
    collected = []
    try:
        for record in records:
            collected.append(record)
    except UnreadableFileError:
        log.ids.difference_update(record.id for record in collected)
        raise
    return collected
