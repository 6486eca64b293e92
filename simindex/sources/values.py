"""Normalization of text and cell values to JSON-compatible types."""

import datetime
import math
import unicodedata
from typing import Any

from simindex.errors import InputError
from simindex.sources import limits

NESTING_MESSAGE = f"values nest more than {limits.MAX_NESTING_DEPTH} levels deep; flatten them"


def normalize_text(text: str) -> str:
    """Convert `text` to NFC, with "\\n" line endings."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"text contains the unpaired surrogate U+{ord(text[error.start]):04X} at offset "
            f"{error.start}; remove it"
        ) from None
    return unicodedata.normalize("NFC", text)


def normalize_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return `row` with normalized names and values, and without its empty cells."""
    cells = {}
    for name, value in row.items():
        value = normalize_text(value) if type(value) is str else normalize_value(value)
        if value is not None and value != "":
            cells[name if name.isascii() else normalize_text(name)] = value
    return cells


def is_missing(value: object) -> bool:
    """Whether `value` is `pandas.NA` or `pandas.NaT`."""
    return type(value).__name__ in ("NAType", "NaTType")


def check_depth(value: Any, depth: int = 0) -> None:
    """Check the nesting limit for a `value` that is already JSON-compatible."""
    if isinstance(value, dict | list):
        if depth >= limits.MAX_NESTING_DEPTH:
            raise InputError(NESTING_MESSAGE)
        for item in value.values() if isinstance(value, dict) else value:
            check_depth(item, depth + 1)


def normalize_value(value: Any, depth: int = 1) -> Any:
    """Convert a cell value, nested at `depth` in its row, to a JSON-compatible one."""
    if value is None or isinstance(value, int):
        return value
    if is_missing(value):
        return None
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict | list | tuple) and depth >= limits.MAX_NESTING_DEPTH:
        raise InputError(NESTING_MESSAGE)
    if isinstance(value, dict):
        return {
            normalize_text(str(key)): normalize_value(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        # Fast path for embedding vectors, which have hundreds of elements.
        if {*map(type, value)} == {float} and math.isfinite(sum(value)):
            return list(value)
        return [normalize_value(item, depth + 1) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        raise InputError(f"the value {value[:20]!r} is bytes; decode the column")
    if hasattr(value, "tolist") and type(native := value.tolist()) is not type(value):
        return normalize_value(native, depth)
    return normalize_text(str(value))


def convert_to_string(value: Any, column: str) -> str:
    """Convert a normalized `value` to a text or an id. A list gives one line for each item."""
    if isinstance(value, list):
        return "\n".join(convert_to_string(item, column) for item in value if item is not None)
    if isinstance(value, dict):
        raise InputError(f"{column!r} holds an object, not text; flatten it or name another column")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
