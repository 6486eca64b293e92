"""`join_tables`: a fuzzy left join of two tables."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from simindex.errors import InputError, InputTypeError
from simindex.settings import validate_strings, validate_threshold
from simindex.sources.tables.table_file import RowTable, find_columns, read_table_file
from simindex.sources.values import convert_to_string, normalize_row

Columns = str | Sequence[str]


def join_tables(
    left: Any,
    right: Any,
    left_on: Columns,
    right_on: Columns | None = None,
    *,
    threshold: float | None = None,
    one_to_one: bool = False,
) -> Any:
    """Join each row of `left` with its best fuzzy match in `right`, if it has one.

    The result has the rows and columns of `left`, then the columns of `right` and a "score" from 0
    to 1, which are null where a row has no match. A name that is taken gets the suffix "_right".
    It is a data frame of the same library if `left` is one, and else a list of dicts.

    Args:
        left: A pandas, polars or Arrow table, an iterable of mappings, or the path of a table.
        right: The table to look its rows up in, in any of those forms.
        left_on: The column of `left` to compare, or several.
        right_on: The same for `right`. By default those of `left_on`.
        threshold: The minimum score of a match; 0.5 by default.
        one_to_one: Assign each row of `right` to at most one row of `left`, best scores first.

    >>> orders = [{"name": "Acme Corp."}, {"name": "Bayer AG"}]
    >>> firms = [{"firm": "ACME Corporation", "city": "Reno"}, {"firm": "ALCATEL AG"}]
    >>> [row["city"] for row in simindex.join_tables(orders, firms, "name", "firm")]
    ['Reno', None]
    """
    import narwhals as nw

    from simindex.analytics.matching.matcher import DEFAULT_THRESHOLD

    left_columns = _validate_columns("left_on", left_on)
    right_columns = left_columns if right_on is None else _validate_columns("right_on", right_on)
    min_score = validate_threshold(threshold, DEFAULT_THRESHOLD)
    left_table = _load_table(nw.from_native(left, pass_through=True), left_columns, "left")
    right_table = _load_table(nw.from_native(right, pass_through=True), right_columns, "right")
    row_numbers, scores = _match_rows(
        _compose_keys(left_table, left_columns, "left"),
        _compose_keys(right_table, right_columns, "right"),
        min_score,
        one_to_one,
    )
    left_names, right_names = _get_column_names(left_table), _get_column_names(right_table)
    *new_names, score_name = _make_unique([*right_names, "score"], left_names)
    if isinstance(left_table, RowTable):
        left_rows, right_rows = left_table.rows, _get_rows(right_table)
        return [
            {name: row.get(name) for name in left_names}
            | {
                new_name: right_rows[number].get(name) if number >= 0 else None
                for name, new_name in zip(right_names, new_names, strict=True)
            }
            | {score_name: score}
            for row, number, score in zip(left_rows, row_numbers, scores, strict=True)
        ]
    backend = left_table.implementation
    if isinstance(right_table, RowTable) or right_table.implementation != backend:
        rows = _get_rows(right_table)
        cells = {name: [row.get(name) for row in rows] for name in right_names}
        right_table = nw.from_dict(cells, backend=backend)
    key, order = _make_unique(["key", "order"], [*new_names, score_name])
    links = nw.from_dict(
        {key: row_numbers, score_name: scores},
        schema={key: nw.Int64(), score_name: nw.Float64()},
        backend=backend,
    )
    renamed = right_table.rename(dict(zip(right_names, new_names, strict=True)))
    numbered = renamed.with_row_index(key).with_columns(nw.col(key).cast(nw.Int64))
    joined = links.with_row_index(order).join(numbered, on=key, how="left").sort(order)
    new_columns = [joined.get_column(name) for name in (*new_names, score_name)]
    return left_table.with_columns(*new_columns).to_native()


def _validate_columns(name: str, columns: Columns) -> list[str]:
    names = [columns] if isinstance(columns, str) else validate_strings(name, columns)
    if not names:
        raise InputError(f"{name} must name at least one column")
    return names


def _load_table(table: Any, columns: Sequence[str], name: str) -> Any:
    """Return a narwhals data frame or a `RowTable`."""
    import narwhals as nw

    if isinstance(table, nw.DataFrame):
        return table
    if isinstance(table, nw.LazyFrame):
        return table.collect()
    if isinstance(table, str | os.PathLike):
        return read_table_file(table, columns)
    rows = list(table) if isinstance(table, Iterable) else [table]
    if isinstance(table, Mapping) or not all(
        issubclass(row_type, Mapping) for row_type in set(map(type, rows))
    ):
        raise InputTypeError(
            f"{name} must be a data frame, a list of dicts or a path, not {table!r:.80}"
        )
    names = dict.fromkeys(chain.from_iterable(rows) if rows else columns)
    return RowTable(list(names), rows)


def _get_column_names(table: Any) -> list[str]:
    return list(table.column_names if isinstance(table, RowTable) else table.columns)


def _get_rows(table: Any) -> list[dict[str, Any]]:
    return list(table.rows if isinstance(table, RowTable) else table.iter_rows(named=True))


def _compose_keys(table: Any, requested: Sequence[str], table_name: str) -> list[str]:
    """Return the compared text of each row: its cells of the `requested` columns."""
    texts_by_column = []
    for name in find_columns(requested, _get_column_names(table), table_name):
        is_rows = isinstance(table, RowTable)
        cells = [row.get(name) for row in table.rows] if is_rows else table[name].to_list()
        texts_by_column.append(
            [
                cell
                if type(cell) is str
                else convert_to_string(normalize_row({name: cell}).get(name, ""), name)
                for cell in cells
            ]
        )
    return list(map("\n".join, zip(*texts_by_column, strict=True)))


def _match_rows(
    left_texts: list[str], right_texts: list[str], threshold: float, one_to_one: bool
) -> tuple[list[int], list[float | None]]:
    """Return for each left row its right row and the score, or -1 and None."""
    from simindex.analytics.matching.matcher import Matcher, select_records
    from simindex.analytics.matching.records import RecordSet
    from simindex.analytics.matching.retrieval import RecordIndex

    index = RecordIndex(right_texts)
    row_numbers, scores = [-1] * len(left_texts), list[float | None]([None] * len(left_texts))
    for position, row_number, score in Matcher([index]).find_matches(
        RecordSet(left_texts), [select_records(index, None)], 1, threshold, one_to_one
    ):
        row_numbers[position], scores[position] = row_number, score
    return row_numbers, scores


def _make_unique(names: Iterable[str], used_names: Iterable[str]) -> list[str]:
    unique_names, used = [], set(used_names)
    for name in names:
        while name in used:
            name = f"{name}_right"
        used.add(name)
        unique_names.append(name)
    return unique_names
