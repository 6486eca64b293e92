"""Writing a whole table to a file, or to standard output."""

import csv
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TextIO

import click

from simindex.cli.options import (
    PATH,
    Function,
    combine_decorators,
    is_json_requested,
    overwrite_option,
)
from simindex.cli.output import escape_control_characters, escape_formula
from simindex.errors import ExistingFileError, StorageError

_SUFFIXES = ".csv", ".tsv", ".json", ".jsonl"


def _validate_suffix(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    if path is not None and Path(path).suffix.lower() not in _SUFFIXES:
        raise click.BadParameter(f"{path!r} must end with one of {', '.join(_SUFFIXES)}")
    return path


def output_options(help: str) -> Function:
    """Return the decorator for `--output` and `--overwrite`."""
    output_option = click.option(
        "-o", "--output", type=PATH, metavar="FILE", callback=_validate_suffix, help=help
    )
    return combine_decorators(output_option, overwrite_option)


def write_table(
    rows: Sequence[Mapping[str, Any]],
    path: str | None,
    overwrite: bool,
    columns: Sequence[str] = (),
) -> None:
    """Write `rows` in the format of the suffix of `path`; without one, print CSV or JSON Lines.

    `columns` come first, followed by any others that the rows have.
    """
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    if path is None:
        _write_rows(rows, names, ".jsonl" if is_json_requested() else ".csv", sys.stdout)
        return
    with create_output_file(path, overwrite) as file:
        _write_rows(rows, names, Path(path).suffix.lower(), file)


@contextmanager
def create_output_file(path: str, overwrite: bool) -> Iterator[TextIO]:
    """Open a UTF-8 file for writing. An existing one is an error, unless `overwrite` is set."""
    try:
        mode: Literal["w", "x"] = "w" if overwrite else "x"
        with open(path, mode, encoding="utf-8", errors="backslashreplace", newline="") as file:  # noqa: PTH123
            yield file
    except FileExistsError:
        raise ExistingFileError(f"{path} exists; pass --overwrite to replace it") from None
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error


def _write_rows(
    rows: Sequence[Mapping[str, Any]], names: list[str], suffix: str, file: TextIO
) -> None:
    if suffix == ".json":
        json.dump(rows, file, ensure_ascii=False)
    elif suffix == ".jsonl":
        file.writelines(json.dumps(row, ensure_ascii=file.isatty()) + "\n" for row in rows)
    else:
        writer = csv.writer(file, "excel-tab" if suffix == ".tsv" else "excel", lineterminator="\n")
        is_terminal = file.isatty()
        for cells in [names, *(map(row.get, names) for row in rows)]:
            texts = map(_format_cell, cells)
            writer.writerow(map(escape_control_characters, texts) if is_terminal else texts)


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return escape_formula(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)
