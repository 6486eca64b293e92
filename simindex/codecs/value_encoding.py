"""The encoding and order of metadata values in a doc values dictionary.

An *entry* is a one-character tag and a payload: `STRING_TAG` and a string as it was supplied,
`SCALAR_TAG` and the JSON of a number or Boolean, or `TRUNCATED_TAG`, the start of a long string and
the hash of the whole string.
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from xxhash import xxh3_64_hexdigest

from simindex.codecs.value_parsing import DEFAULT_NOTATION, NUMBER, TEXT, parse_amount, parse_value
from simindex.runtime.arrays import encode_utf8
from simindex.runtime.patterns import define_unicode_pattern

STRING_TAG, SCALAR_TAG, TRUNCATED_TAG = "s", "j", "c"
# Enough characters to order names, paths and URLs, without storing a description twice.
MAX_ENTRY_LENGTH = 128
# Set in a stored value type if the entry's sort key equals that of the previous entry.
TIE_FLAG = 0x80

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
# Normalization is quadratic in a run of combining marks. Real text has at most 30 (UAX #15).
_EXCESS_MARKS = define_unicode_pattern(r"\p{M}{31}")


def _normalize_text(form: Literal["NFC", "NFD"], text: str) -> str:
    if text.isascii() or _EXCESS_MARKS.search(text):
        return text
    return unicodedata.normalize(form, text)


def normalize_nfc(text: str) -> str:
    """Return `text` with composed accents."""
    return _normalize_text("NFC", text)


def fold_case(text: str) -> str:
    """Return `text` case-folded and decomposed, so that é sorts with e."""
    return _normalize_text("NFD", text).casefold()


def is_present(value: Any) -> bool:
    """Return whether `value` is neither None nor NaN."""
    return value is not None and bool(value == value)


def format_value(value: Any) -> str:
    """Return the canonical text of `value`, whether it is typed JSON or a table's cell."""
    if isinstance(value, str):
        text = normalize_nfc(value.strip())
        return _BOOLEANS.get(text, text)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return normalize_nfc(json.dumps(value, ensure_ascii=False, sort_keys=True))


def get_items(value: Any) -> Iterable[Any]:
    """Return the distinct present items of a list `value`, or else `value` itself if present."""
    if not isinstance(value, list):
        return (value,) if is_present(value) else ()
    return {format_value(item): item for item in value if is_present(item)}.values()


def encode_entry(value: Any) -> str:
    """Return the dictionary entry for one present `value`."""
    if isinstance(value, str):
        if len(value) <= MAX_ENTRY_LENGTH:
            return STRING_TAG + value
    elif isinstance(value, int | float):
        # The repr of an int or a finite float is its JSON, and is several times faster.
        is_finite_builtin = type(value) in (int, float) and value - value == 0
        text = repr(value) if is_finite_builtin else json.dumps(value)
        if len(text) <= MAX_ENTRY_LENGTH:
            return SCALAR_TAG + text
    text = format_value(value)
    if len(text) <= MAX_ENTRY_LENGTH:
        return STRING_TAG + text
    return TRUNCATED_TAG + text[:MAX_ENTRY_LENGTH] + xxh3_64_hexdigest(encode_utf8(text))


def decode_entry(entry: str) -> Any:
    """Return the value of `entry`. A truncated string keeps its hash, so it equals no other."""
    return json.loads(entry[1:]) if entry[0] == SCALAR_TAG else entry[1:]


def is_whole_day(entry: str, notation: int = DEFAULT_NOTATION) -> bool:
    """Return whether `entry` is a date without a time."""
    return entry[0] == STRING_TAG and parse_value(entry[1:].strip(), notation).is_day


def classify_entry(entry: str, notation: int = DEFAULT_NOTATION) -> tuple[int, Any]:
    """Return the value type of `entry` and its sort key: an amount, or case-folded text."""
    tag, text = entry[0], entry[1 : MAX_ENTRY_LENGTH + 1]
    if tag == SCALAR_TAG and text not in ("true", "false"):
        return NUMBER, parse_amount(text)
    value_type = TEXT
    if tag == STRING_TAG:
        text = text.strip()
        value_type, amount, _ = parse_value(text, notation)
        if value_type < TEXT:
            return value_type, amount
    return value_type, fold_case(text)[:MAX_ENTRY_LENGTH]


def sort_entries(
    entries: Sequence[str], notation: int = DEFAULT_NOTATION
) -> tuple[list[int], bytearray, list[int]]:
    """Sort `entries` into dictionary order: numbers, then dates, then all other values.

    Returns their indices in that order, their value types in that order with `TIE_FLAG`, and the
    end of each of the three groups.
    """
    groups: list[list[int]] = [[], [], []]
    value_types, sort_keys = bytearray(), []
    for index, entry in enumerate(entries):
        value_type, sort_key = classify_entry(entry, notation)
        groups[value_type if value_type < TEXT else TEXT].append(index)
        value_types.append(value_type)
        sort_keys.append(sort_key)
    order, sorted_types, group_ends = [], bytearray(), []
    for group in groups:
        group.sort(key=sort_keys.__getitem__)
        previous_key = None
        for index in group:
            is_tied = sort_keys[index] == previous_key
            sorted_types.append(value_types[index] | (TIE_FLAG if is_tied else 0))
            previous_key = sort_keys[index]
        order += group
        group_ends.append(len(order))
    return order, sorted_types, group_ends
