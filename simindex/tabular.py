"""The base of all lists of results: conversion to a data frame, a short repr and a notebook table.

These lists define no constructor and no instance attribute, so a query pays nothing for them.
"""

import reprlib
from collections.abc import Iterable
from html import escape
from importlib.util import find_spec
from itertools import chain
from typing import Any, ClassVar, Literal, Self, get_args

from simindex.errors import InputError, MissingExtraError

Backend = Literal["pandas", "polars", "pyarrow"]
Columns = dict[str, list[Any]]

_MAX_REPR_ITEMS, _MAX_REPR_GROUPS, _MAX_REPR_GROUP_ITEMS = 10, 3, 3
_MAX_TABLE_ROWS, _MAX_TABLE_COLUMNS, _MAX_CELL_LENGTH = 50, 30, 300
_SHORT_REPR = reprlib.Repr(maxstring=64, maxother=64, maxlist=5)
_CELL_REPR = reprlib.Repr(maxstring=_MAX_CELL_LENGTH, maxlist=10, maxdict=10)


class ResultList[Item](list[Item]):
    """A list of results, with `to_frame`. It prints briefly, and is a table in a notebook."""

    __slots__ = ()
    # The attributes of an item that its repr shows. By default they are the columns too.
    _field_names: ClassVar[tuple[str, ...]] = ()

    def to_frame(self, backend: Backend | None = None) -> Any:
        """Return the results as a data frame, with a row for each.

        Args:
            backend: "pandas", "polars" or "pyarrow". By default the first that is installed.

        >>> index.search("printer", mode="keyword").to_frame()[["id", "team"]].values.tolist()
        [['T-1', 'it'], ['T-4', 'office']]
        """
        import narwhals as nw

        backend, columns = _select_backend(backend), self._get_columns()
        series = {name: _create_series(name, cells, backend) for name, cells in columns.items()}
        return nw.from_dict(series, backend=backend).to_native()

    def _get_columns(self) -> Columns:
        return {name: [getattr(item, name) for item in self] for name in self._field_names}

    def _get_row_count(self) -> int:
        return len(self)

    def _get_first_rows(self, count: int) -> Self:
        return type(self)(self[:count])

    def _format_item(self, item: Item) -> str:
        if not hasattr(item, self._field_names[0]):
            return _SHORT_REPR.repr(item)
        fields = (f"{name}={_SHORT_REPR.repr(getattr(item, name))}" for name in self._field_names)
        return f"{type(item).__name__}({', '.join(fields)})"

    def _format_items(self, max_count: int) -> str:
        parts = list(map(self._format_item, self[:max_count]))
        if len(self) > max_count:
            parts.append(f"... {len(self) - max_count:,} more")
        return f"[{', '.join(parts)}]"

    def __repr__(self) -> str:
        return self._format_items(_MAX_REPR_ITEMS)

    def _repr_html_(self) -> str:
        columns = list(self._get_first_rows(_MAX_TABLE_ROWS)._get_columns().items())
        names, cells = zip(*columns[:_MAX_TABLE_COLUMNS], strict=True)
        rows = (_format_html_row("td", row) for row in zip(*cells, strict=True))
        summary = f"{(count := self._get_row_count()):,} row{'s' * (count != 1)}"
        if count > _MAX_TABLE_ROWS or len(columns) > _MAX_TABLE_COLUMNS:
            summary += "; <code>to_frame()</code> has all rows and columns"
        # The classes keep a notebook from typesetting the text between dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{_format_html_row("th", names)}'
            f"</thead><tbody>{''.join(rows)}</tbody></table><p>{summary}</p>"
        )


class ResultGroups[Group: ResultList[Any]](ResultList[Group]):
    """A list of lists of results. Its frame has all their rows, each with its list's position."""

    __slots__ = ()
    _group_type: ClassVar[type[ResultList[Any]]]
    _position_column: ClassVar[str] = "query"

    def _get_columns(self) -> Columns:
        columns = self._group_type(chain.from_iterable(self))._get_columns()
        positions = [position for position, group in enumerate(self) for _ in group]
        return add_columns({self._position_column: positions}, columns, "metadata")

    def _get_row_count(self) -> int:
        return sum(map(len, self))

    def _get_first_rows(self, count: int) -> Self:
        groups = type(self)()
        for group in self:
            if count <= 0:
                break
            groups.append(self._group_type(group[:count]))  # type: ignore[arg-type]
            count -= len(group)
        return groups

    def _format_item(self, item: Group) -> str:
        return self._group_type(item)._format_items(_MAX_REPR_GROUP_ITEMS)

    def __repr__(self) -> str:
        return self._format_items(_MAX_REPR_GROUPS)


def transpose_rows(rows: list[dict[str, Any]]) -> Columns:
    """Return a column for each key of any row, with None where a row lacks it."""
    return {
        name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))
    }


def add_columns(columns: Columns, new_columns: Columns, prefix: str) -> Columns:
    """Append `new_columns` to `columns`. A name that is taken becomes "`prefix`.name"."""
    for name, cells in new_columns.items():
        while name in columns:
            name = f"{prefix}.{name}"
        columns[name] = cells
    return columns


def _select_backend(backend: Backend | None) -> Backend:
    names: tuple[Backend, ...] = get_args(Backend)
    if backend is not None and backend not in names:
        raise InputError(f"backend must be one of {', '.join(names)}, not {backend!r:.80}")
    candidates = (backend,) if backend else names
    for name in candidates:
        if find_spec(name):
            return name
    raise MissingExtraError(f"to_frame requires {' or '.join(candidates)}; install it with pip")


def _create_series(name: str, cells: list[Any], backend: Backend) -> Any:
    """Cells that no type of the library holds, such as mixed metadata, become strings."""
    import narwhals as nw

    cell_types = set(map(type, cells)) - {type(None)}
    if backend != "pandas" and cell_types == {int, float}:
        cells = [None if cell is None else float(cell) for cell in cells]
    try:
        return nw.new_series(name, cells, backend=backend)
    except TypeError, ValueError, OverflowError:
        return nw.new_series(name, [None if c is None else str(c) for c in cells], backend=backend)


def _format_html_row(tag: str, values: Iterable[Any]) -> str:
    cells = (
        f'<{tag} dir="auto" style="text-align: start">{escape(_format_cell(value))}</{tag}>'
        for value in values
    )
    return f"<tr>{''.join(cells)}</tr>"


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    text = "" if value is None else value if isinstance(value, str) else _CELL_REPR.repr(value)
    text = text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…"
    return text.encode(errors="backslashreplace").decode()  # An unpaired surrogate is not UTF-8.
