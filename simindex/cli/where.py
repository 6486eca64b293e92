"""Parsing of `--where` conditions into the library's filter."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import Any

import click

from simindex import Index
from simindex.cli.options import decode_argument

_CONDITION = re.compile(r"([^<>=!]+?)(<=|>=|<|>|[!~^&=]?=)(.*)", re.DOTALL)
_RANGE_OPERATORS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_VALUE_OPERATORS = {"=": "eq", "==": "eq", "!=": "ne", "~=": "ieq", "^=": "prefix", "&=": "all"}
_STRING_OPERATORS = ("ieq", "prefix")
# A comma before a space belongs to the value, as in "Paris, Texas".
_VALUE_SEPARATOR = re.compile(r"(?<!\\),(?! )")
# difflib is slow, so a mistyped value is compared only with its field's most frequent values.
_MAX_COMPARED_VALUES = 2000
_MAX_HINTS = 3


def _parse_value(text: str, operator: str) -> str | float | None:
    """Return a number if `text` is its canonical form, and None if `text` is empty.

    So 5 also matches 5.00, while 007 and 1.10, which may be codes, match only themselves.
    """
    for number_type in () if operator in _STRING_OPERATORS else (int, float):
        with suppress(ValueError, OverflowError):
            if str(number := number_type(text)) == text and math.isfinite(number):
                return number
    return text.replace("\\,", ",") or None


def _parse_json_condition(condition: str) -> Any:
    try:
        return json.loads(condition)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{condition!r:.80} is not valid JSON: {error}") from None


def _parse_conditions(
    _context: click.Context,
    _option: click.Parameter,
    conditions: Sequence[str],
    allow_empty_values: bool = True,
) -> dict[str, Any] | None:
    where: dict[str, Any] = {}
    for condition in conditions:
        if condition.lstrip().startswith("{"):
            where.setdefault("$and", []).append(_parse_json_condition(condition))
            continue
        match = _CONDITION.fullmatch(condition)
        if not match or match[1].strip() in ("$and", "$or", "$not"):
            raise click.BadParameter(
                f"{condition!r} is not a condition such as team=it, team!=it or 'price>=5'"
            )
        field, symbol, operand = map(str.strip, match.groups())
        texts = _VALUE_SEPARATOR.split(operand)
        if "" in texts and not allow_empty_values:
            raise click.BadParameter(
                f"{condition!r} has an empty value, as an unset shell variable would leave; to "
                f"delete the documents without the field, pass '{json.dumps({field: None})}'"
            )
        operands = where.setdefault(field, {})
        if operator := _VALUE_OPERATORS.get(symbol):
            if "" in texts and operator in _STRING_OPERATORS:
                raise click.BadParameter(f"{condition!r} needs a value after {symbol}")
            operands.setdefault(operator, []).extend(_parse_value(text, operator) for text in texts)
        elif operands.setdefault(_RANGE_OPERATORS[symbol], operand) != operand:
            raise click.BadParameter(f"{field!r} has two bounds with {symbol}; remove one")
    return where or None


def describe_unmatched_values(index: Index, where: dict[str, Any] | None) -> Iterator[str]:
    """Yield a hint for each string that `where` requires and no document has."""
    required_values = (
        (field, value)
        for field, operands in (where or {}).items()
        if field not in ("$and", "$id", "$path")
        for value in operands.get("eq", []) + operands.get("all", [])
        if isinstance(value, str)
    )
    for field, value in islice(required_values, _MAX_HINTS):
        if not index.search(None, 1, where={field: value}):
            closest = _find_closest_value(index, field, value)
            ending = "." if closest is None else f"; did you mean {closest!r:.80}?"
            yield f"No document has {field}={value:.80}{ending}"


def _find_closest_value(index: Index, field: str, value: str) -> Any:
    """Look among the values that differ only in case, then among the most frequent values."""
    for where in {field: {"ieq": value}}, None:
        counts = index.search(None, 0, where=where, facets=[field]).facets[field]
        candidates = list(islice(counts, _MAX_COMPARED_VALUES))
        by_folded_text = {str(stored).casefold(): stored for stored in reversed(candidates)}
        if matches := get_close_matches(value.casefold(), by_folded_text, 1):
            return by_folded_text[matches[0]]
    return None


filter_option = partial(
    click.option,
    type=decode_argument,
    multiple=True,
    callback=_parse_conditions,
    metavar="CONDITION",
)
_WHERE_HELP = (
    "Filter on metadata: team=it,hr, 'team!=it', 'price>=5', 'team~=IT' (case-insensitive), "
    "'$path^=api/' (prefix), 'tags&=a,b' (all of), or a filter in JSON. Repeatable."
)
where_option = filter_option("--where", help=_WHERE_HELP)
# In a search `team=` selects the documents without the field. A deletion must not guess that.
deletion_where_option = filter_option(
    "--where", callback=partial(_parse_conditions, allow_empty_values=False), help=_WHERE_HELP
)
