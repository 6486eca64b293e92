"""The parser for spreadsheet files, based on calamine."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from functools import cache, partial, reduce
from itertools import count, islice
from typing import Any

from simindex.errors import InputError, SimIndexError
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.tables.cells import create_row, find_repeated_names
from simindex.sources.tables.header import find_header, format_preamble_note, get_column_names
from simindex.sources.tables.rows import SAMPLE_ROW_COUNT, Table

NumberedCells = tuple[int, list[Any]]

# calamine overflows on a duration of a billion days, and converts a negative date to a time of
# day. This matches the style attribute of each cell with such a value.
_OUT_OF_RANGE_STYLE = re.compile(
    rb""" s="\d+"(?=[^<>]*>(?:<f[^<>]*>(?:[^<>]*</f>)?)?<v>(?:-|\d{9}|[\d.]+[eE]\+?\d))"""
)
_DECLARED_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL = re.compile(rb"""c r="([A-Z]{1,3})(\d{1,7})"[^<>/]*>(?!</)""")
# A sheet declares its dimension within this prefix.
_SHEET_HEAD_BYTES = 4096
# A sheet stores a date as the number of days since this epoch.
_EPOCH = datetime(1899, 12, 30)
_SECONDS_PER_DAY = 86_400
# What zipfile and calamine raise for damaged data, besides `CalamineError`.
_DAMAGE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def parse_workbook(blocks: Iterator[bytes], context: ParseContext) -> Iterator[Table]:
    """Yield a table for each visible worksheet."""
    data = context.read_bytes(blocks)
    for sheet_name, rows in _iter_sheets(data, context):
        yield _create_table(rows, f"{context.name}, sheet {sheet_name!r}", context)


def _iter_sheets(data: bytes, context: ParseContext) -> Iterator[tuple[str, list[NumberedCells]]]:
    """Yield the name of each visible worksheet, and its rows that are not blank."""
    import python_calamine as calamine

    name = context.name
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                size = sum(member.file_size for member in archive.infolist())
                limits.check_size(f"{name}, decompressed,", size, limits.MAX_BINARY_FILE_SIZE)
                _verify_binary_parts(archive)
                _check_sheet_memory(archive, name)
        with calamine.load_workbook(io.BytesIO(data)) as workbook:
            for sheet in workbook.sheets_metadata:
                if sheet.visible != calamine.SheetVisibleEnum.Visible:
                    context.on_skip(name, f"the sheet {sheet.name!r} is hidden")
                elif sheet.typ == calamine.SheetTypeEnum.WorkSheet:
                    rows = _repair_dates(_iter_rows(workbook, sheet.name), data, name, sheet.name)
                    yield sheet.name, list(_convert_rows(rows, calamine.CellError))
    except SimIndexError:
        raise
    except BaseException as error:
        # PyO3 converts a Rust panic to a subclass of BaseException that cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not (is_panic or isinstance(error, (calamine.CalamineError, *_DAMAGE_ERRORS))):
            raise
        raise UnreadableFileError(
            name,
            f"not a readable workbook ({error}); save it again with no password and no "
            "far-off cells, or name its real format with --format (format= in Python)",
        ) from error


def _verify_binary_parts(archive: zipfile.ZipFile) -> None:
    """Check the CRCs of an XLSB file, as calamine allocates by the sizes that its records state."""
    if "xl/workbook.bin" in archive.namelist() and (member := archive.testzip()):
        raise zipfile.BadZipFile(f"bad CRC-32 for {member}")


def _check_sheet_memory(archive: zipfile.ZipFile, name: str) -> None:
    """calamine allocates a sheet's bounding box, even if only one distant cell is filled."""
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                last_cell = _DECLARED_LAST_CELL.search(head := sheet.read(_SHEET_HEAD_BYTES))
                if last_cell and limits.fits_in_memory(_estimate_range_bytes([last_cell])):
                    continue
                # The declared dimension also covers empty cells that have a style.
                required_bytes = _estimate_range_bytes(_FILLED_CELL.finditer(head + sheet.read()))
            remedy = "split it, or clear far-off cells"
            limits.check_memory(f"a sheet of {name}", required_bytes, remedy)


def _estimate_range_bytes(cell_references: Iterable[re.Match[bytes]]) -> int:
    column_labels, row_count = {b"A"}, 0
    for reference in cell_references:
        column_labels.add(reference[1])
        row_count = max(row_count, int(reference[2]))
    return max(map(_parse_column_label, column_labels)) * row_count * limits.BYTES_PER_SHEET_CELL


def _parse_column_label(label: bytes) -> int:
    """Convert A to 1, Z to 26 and AA to 27."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, label, 0)


def _iter_rows(workbook: Any, sheet_name: str) -> Iterator[list[Any]]:
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    return iter(() if sheet.start is None else sheet.iter_rows(preserve_errors=True))


def _repair_dates(
    rows: Iterator[list[Any]], data: bytes, name: str, sheet_name: str
) -> Iterator[list[Any]]:
    """Replace the cells that calamine cannot convert with those of a copy without their styles."""
    get_unstyled_rows = cache(partial(_load_unstyled_rows, data, sheet_name))
    for row_index in count():
        try:
            row = next(rows)
        except StopIteration:
            return
        except OverflowError:
            if not get_unstyled_rows():
                raise InputError(
                    f"{name}, sheet {sheet_name!r}, row {row_index + 1}: a cell is too large for "
                    "its format as a duration; format it as a number"
                ) from None
            row = get_unstyled_rows()[row_index]
        if time in map(type, row) and get_unstyled_rows():
            row = list(map(_convert_negative_days, row, get_unstyled_rows()[row_index]))
        yield row


def _load_unstyled_rows(data: bytes, sheet_name: str) -> list[list[Any]]:
    """Return an XLSX sheet's rows with out-of-range dates as numbers, or [] if it has none."""
    import python_calamine as calamine

    if not zipfile.is_zipfile(io.BytesIO(data)):
        return []
    buffer, replacement_count = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            if member.startswith("xl/worksheets/"):
                content, match_count = _OUT_OF_RANGE_STYLE.subn(b"", content)
                replacement_count += match_count
            target.writestr(member, content)
    if not replacement_count:
        return []
    buffer.seek(0)
    with calamine.load_workbook(buffer) as workbook:
        return list(_iter_rows(workbook, sheet_name))


def _convert_negative_days(cell: Any, days: Any) -> Any:
    """Interpret negative `days` as a date before the epoch or, above -1, as a negative duration."""
    if type(cell) is not time or not isinstance(days, int | float) or days >= 0:
        return cell
    if days > -1:
        return f"-{timedelta(seconds=round(-days * _SECONDS_PER_DAY))}"
    try:
        timestamp = _EPOCH + timedelta(seconds=round(days * _SECONDS_PER_DAY))
    except OverflowError:
        return days
    return timestamp if days % 1 else timestamp.date()


def _convert_rows(rows: Iterable[list[Any]], cell_error_type: type[Any]) -> Iterator[NumberedCells]:
    """Number the rows, drop blank ones, and convert integral floats and error cells."""

    def convert_cell(cell: Any) -> Any:
        # A sheet stores every number as a double, which represents integers exactly up to 2**53.
        if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
            return int(cell)
        return cell.value if type(cell) is cell_error_type else cell

    for row_number, row in enumerate(rows, 1):
        if row.count("") < len(row) and any(str(cell).strip() for cell in row):
            yield row_number, list(map(convert_cell, row))


def _create_table(rows: list[NumberedCells], name: str, context: ParseContext) -> Table:
    if not rows:
        return Table(name, "row", iter(()))
    sample = [list(map(str, cells)) for _, cells in rows[:SAMPLE_ROW_COUNT]]
    header_index = find_header(sample, context.columns).row_index
    if header_index:
        context.on_note(name, format_preamble_note(sample[:header_index]))
    names = get_column_names(sample[header_index])
    repeated_names = find_repeated_names(names)
    data_rows = (
        (row_number, create_row(names, cells, repeated_names))
        for row_number, cells in islice(rows, header_index + 1, None)
    )
    return Table(name, "row", data_rows, names)
