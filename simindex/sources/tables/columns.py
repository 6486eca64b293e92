"""Selection of a table's text and id columns."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from simindex.errors import InputError
from simindex.runtime.patterns import define_pattern

TEXT_COLUMN_NAME = define_pattern(
    "text|abstract|answer|body|comment|contents?|description|document|message|passage|question"
    "|review|sentence|subject|summary|title"
)
ID_OPTION = "--id (id= in Python)"
_TEXT_OPTION = "--text (text= in Python)"
_HTML_SUFFIX = define_pattern(r"[ _-]*\(?html\)?")
_WORD = define_pattern(r"[^\W\d]{2}\S*")
_MAX_COLUMNS_IN_MESSAGE = 50
# Names, categories and codes have one or two words. A short prefix suffices to count three.
_MIN_PROSE_WORDS = 3
_PROSE_PREFIX_LENGTH = 200


class ColumnError(InputError):
    """A table that lacks the required columns."""


class ColumnSelection(NamedTuple):
    """Column names, either as the user requested them or as resolved for one table."""

    text: tuple[str, ...]
    id: str | None
    title: str | None = None  # the fallback for an empty text


def normalize_column_name(name: str) -> str:
    """Return a key for comparing names regardless of letter case and padding."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def resolve_columns(
    requested: ColumnSelection,
    names: Sequence[str],
    sample: Sequence[dict[str, Any]],
    table_name: str,
) -> ColumnSelection:
    """Find the `requested` columns among `names`, and infer from `sample` those that are unset."""
    names = list(dict.fromkeys(names))
    available = ", ".join(map(repr, names[:_MAX_COLUMNS_IN_MESSAGE]))
    available += ", ..." if len(names) > _MAX_COLUMNS_IN_MESSAGE else ""

    def find_column(name: str) -> str | None:
        if name in names:
            return name
        key = normalize_column_name(name)
        return next((column for column in names if normalize_column_name(column) == key), None)

    def require_column(name: str, option: str) -> str:
        if (column := find_column(name)) is None:
            raise ColumnError(
                f"{table_name} has no column {name!r}; give {option} one of {available}"
            )
        return column

    id_column = (
        find_column("id") if requested.id is None else require_column(requested.id, ID_OPTION)
    )
    if requested.text:
        text_columns = tuple(require_column(name, _TEXT_OPTION) for name in requested.text)
        return ColumnSelection(text_columns, id_column)
    if text_column := find_column("text"):
        return ColumnSelection((text_column,), id_column)
    candidates = [name for name in names if name != id_column]
    title_column = None
    if len(candidates) > 1:
        conventional = list(filter(_has_text_column_name, candidates))
        candidates = [
            name
            for name in candidates
            if name in conventional or _is_prose([row.get(name) for row in sample])
        ]
        # A title is searched as metadata, so the text is the column that accompanies it.
        if len(candidates) > 1 and (title_column := find_column("title")):
            conventional = [name for name in conventional if name != title_column]
            candidates = conventional or [name for name in candidates if name != title_column]
    if len(candidates) != 1:
        raise ColumnError(
            f"{table_name}: which column holds the text? Give {_TEXT_OPTION} one or more of "
            f"{available}"
        )
    if _is_prose(candidates):
        raise ColumnError(
            f"{table_name} seems to have no header row; add one, or if {candidates[0]!r} is the "
            f"name of the text column, give it to {_TEXT_OPTION}"
        )
    return ColumnSelection((candidates[0],), id_column, title_column)


def _has_text_column_name(name: str) -> bool:
    return bool(TEXT_COLUMN_NAME.fullmatch(_HTML_SUFFIX.sub("", normalize_column_name(name))))


def _is_prose(cells: Sequence[Any]) -> bool:
    prefixes = [cell[:_PROSE_PREFIX_LENGTH] for cell in cells if cell and isinstance(cell, str)]
    word_count = sum(len(_WORD.findall(prefix)) for prefix in prefixes)
    return bool(prefixes) and word_count >= _MIN_PROSE_WORDS * len(prefixes)
