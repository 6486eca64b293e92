"""The interface to filters: parsing and validation of `where`, from a dict to a hashable tree."""

from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np

from simindex.codecs.field_names import FieldNames
from simindex.codecs.value_encoding import (
    STRING_TAG,
    classify_entry,
    encode_entry,
    format_value,
    is_present,
    is_whole_day,
    normalize_nfc,
)
from simindex.codecs.value_parsing import (
    AMBIGUOUS,
    DATE,
    DEFAULT_NOTATION,
    NANOSECONDS_PER_DAY,
    NUMBER,
    detect_notation,
)
from simindex.errors import InputError, InputTypeError, NotFoundError
from simindex.search.query.filter_evaluation import (
    MATCH_ALL,
    MATCH_NONE,
    And,
    Filter,
    Not,
    Or,
    evaluate_filter,
    iter_nodes,
)
from simindex.search.query.predicates import (
    Bound,
    EqualsIgnoreCasePredicate,
    EqualsPredicate,
    FieldPredicate,
    IdPredicate,
    PathPredicate,
    PrefixPredicate,
    RangePredicate,
    StringOperator,
)
from simindex.sources.documents import convert_to_json_value, is_collection

__all__ = ["Filter", "evaluate_filter", "parse_deletion_filter", "parse_where", "resolve_field"]

# Each clause may scan a whole column. Lucene has the same limit.
MAX_CLAUSES = 1024
MAX_DEPTH = 32
MAX_VALUES = 1_000_000

_ID_KEY, _PATH_KEY = "$id", "$path"
_VALUE_OPERATORS = ("eq", "ne", "ieq", "prefix", "all")
_RANGE_OPERATORS = ("gt", "gte", "lt", "lte")
_MAX_LISTED_FIELDS = 30
_MAX_INTEGER_DIGITS = 4000  # Python refuses to convert much longer integers to text.
_INTEGER_LIMIT = 10**_MAX_INTEGER_DIGITS


def parse_where(where: object, field_names: FieldNames) -> Filter:
    """Validate `where` and return its filter tree, which is independent of any segment."""
    return _FilterParser(field_names).parse_filter(where, depth=1)


def parse_deletion_filter(where: object, field_names: FieldNames) -> Filter:
    """Like `parse_where`, but refuse the vacuous conditions that an unset variable produces."""
    root = parse_where(where, field_names)
    if root == MATCH_ALL:
        raise InputError("delete needs a filter with a condition; this one would delete all")
    for node in iter_nodes(root):
        is_negated = isinstance(node, Not)
        key, operator, operands = _describe_predicate(node.child if isinstance(node, Not) else node)
        if operator == "prefix" and "" in operands:
            condition = "an empty prefix, which every value starts with"
        elif is_negated and operands and all(operand == "" for operand in operands):
            condition = "a negated empty string, which nearly every document passes"
        else:
            continue
        raise InputError(
            f"delete refuses the condition on {key!r}: it has {condition}; to delete "
            "all documents that have a value, pass {'ne': None}"
        )
    return root


def _describe_predicate(node: Filter) -> tuple[str, str, list[str]]:
    """Return the key, operator and stripped operands of a string predicate; else empty values."""
    operator: str
    operands: Iterable[str]
    match node:
        case IdPredicate(operator, operands):
            key = _ID_KEY
        case PathPredicate(operator, operands):
            key = _PATH_KEY
        case PrefixPredicate(key, operands):
            operator = "prefix"
        case EqualsIgnoreCasePredicate(key, operands):
            operator = "ieq"
        case EqualsPredicate(key, entries):
            operator, operands = "eq", (entry[1:] for entry in entries)
        case _:
            return "", "", []
    return key, operator, [operand.strip() for operand in operands]


def resolve_field(name: object, field_names: FieldNames, option: str) -> str:
    """Return the field that `name` refers to in `option`, in any Unicode normalization form."""
    if isinstance(name, str):
        if name in field_names:
            return name
        for field in field_names:
            if normalize_nfc(field) == normalize_nfc(name):
                return field
    listed = list(islice(field_names, _MAX_LISTED_FIELDS + 1))
    if len(listed) > _MAX_LISTED_FIELDS:
        listed[-1] = "..."
    available = f"the fields are {', '.join(listed)}" if listed else "no document has metadata"
    raise NotFoundError(f"unknown field {name!r:.80} in {option}; {available}")


class _FilterParser:
    def __init__(self, field_names: FieldNames) -> None:
        self._field_names = field_names
        self._clause_count = 0
        self._value_count = 0

    def parse_filter(self, where: object, depth: int) -> Filter:
        if not isinstance(where, Mapping):
            raise InputTypeError(
                f'where must be a dict such as {{"team": "it"}}, not {where!r:.80}'
            )
        if depth > MAX_DEPTH:
            raise InputError(f"where nests more than {MAX_DEPTH} levels deep; flatten it")
        self._count_clauses(not where)
        return _combine_filters(And, (self._parse_item(*item, depth) for item in where.items()))

    def _parse_item(self, key: object, condition: Any, depth: int) -> Filter:
        if key == "$not":
            return _negate_filter(self.parse_filter(condition, depth + 1))
        if key in ("$or", "$and"):
            if isinstance(condition, Mapping) or not is_collection(condition):
                raise InputTypeError(f"{key} takes a list of filters, not {condition!r:.80}")
            children = [self.parse_filter(item, depth + 1) for item in self._read_list(condition)]
            self._count_clauses(not children)
            return _combine_filters(Or if key == "$or" else And, children)
        if key in (_ID_KEY, _PATH_KEY):
            return self._parse_condition(str(key), condition, _VALUE_OPERATORS)
        field = resolve_field(key, self._field_names, "where")
        return self._parse_condition(field, condition, _VALUE_OPERATORS + _RANGE_OPERATORS)

    def _parse_condition(self, key: str, condition: Any, operators: tuple[str, ...]) -> Filter:
        operands = condition if isinstance(condition, Mapping) else {"eq": condition}
        if not operands or any(operator not in operators for operator in operands):
            raise InputError(
                f"a condition on {key!r} takes {', '.join(operators)}, not {operands!r:.80}"
            )
        children = [
            self._parse_operator(key, operator, operand)
            for operator, operand in operands.items()
            if operator in _VALUE_OPERATORS
        ]
        if bounds := {name: operands[name] for name in _RANGE_OPERATORS if name in operands}:
            self._count_clauses(1)
            children.append(_parse_range(key, bounds))
        return _combine_filters(And, children)

    def _parse_operator(self, key: str, operator: str, operand: Any) -> Filter:
        is_list = is_collection(operand) and not isinstance(operand, Mapping)
        items = self._read_list(operand) if is_list else [operand]
        values = [_validate_scalar(key, item) for item in items]
        self._count_clauses(max(1, len(values)) if operator in ("all", "prefix") else 1)
        if operator == "all":
            return _combine_filters(And, (_build_equality(key, [value]) for value in values))
        if operator in ("eq", "ne"):
            equality = _build_equality(key, values)
            return equality if operator == "eq" else _negate_filter(equality)
        if not all(map(is_present, values)):
            raise InputTypeError(f"{operator} on {key!r} takes texts, not {operand!r:.80}")
        if not values:
            return MATCH_NONE
        if key in (_ID_KEY, _PATH_KEY):
            return _build_key_predicate(key, "ieq" if operator == "ieq" else "prefix", values)
        if operator == "ieq":
            return EqualsIgnoreCasePredicate(key, tuple(map(format_value, values)))
        # A trailing space is significant: "New " is not a prefix of "Newark".
        prefixes = (
            normalize_nfc(value.lstrip()) if isinstance(value, str) else format_value(value)
            for value in values
        )
        return PrefixPredicate(key, tuple(prefixes))

    def _count_clauses(self, clause_count: int) -> None:
        self._clause_count += clause_count
        if self._clause_count > MAX_CLAUSES:
            raise InputError(
                f"where has more than {MAX_CLAUSES:,} clauses; pass a field's values as one list"
            )

    def _read_list(self, items: Iterable[Any]) -> list[Any]:
        values = list(islice(items, MAX_VALUES + 1 - self._value_count))
        self._value_count += len(values)
        if self._value_count > MAX_VALUES:
            raise InputError(f"where has more than {MAX_VALUES:,} values")
        return values


def _combine_filters(node_type: type[And | Or], children: Iterable[Filter]) -> Filter:
    """Return an `And` or an `Or` of `children`, with constant children folded."""
    identity, absorbing = (MATCH_ALL, MATCH_NONE) if node_type is And else (MATCH_NONE, MATCH_ALL)
    operands = tuple(child for child in children if child != identity)
    if absorbing in operands:
        return absorbing
    return operands[0] if len(operands) == 1 else node_type(operands)


def _negate_filter(child: Filter) -> Filter:
    if child == MATCH_ALL:
        return MATCH_NONE
    return MATCH_ALL if child == MATCH_NONE else Not(child)


def _build_key_predicate(key: str, operator: StringOperator, values: list[Any]) -> Filter:
    texts = tuple(value if isinstance(value, str) else format_value(value) for value in values)
    if key == _ID_KEY:
        return IdPredicate(operator, texts)
    # Shells complete a relative path with a leading "./".
    return PathPredicate(operator, tuple(text.removeprefix("./") for text in texts))


def _build_equality(key: str, values: list[Any]) -> Filter:
    """Return a filter for any of `values`, of which None and NaN match a missing value."""
    present_values = list(filter(is_present, values))
    equals: Filter
    exists: Filter
    if key in (_ID_KEY, _PATH_KEY):
        equals = _build_key_predicate(key, "eq", present_values)
        exists = MATCH_ALL if key == _ID_KEY else PathPredicate("exists", ())
    else:
        equals = EqualsPredicate(key, tuple(map(encode_entry, present_values)))
        exists = FieldPredicate(key)
    children: list[Filter] = [equals] if present_values else []
    if len(present_values) < len(values):
        children.append(_negate_filter(exists))
    return _combine_filters(Or, children)


def _validate_scalar(key: str, value: Any) -> Any:
    """Return an operand as a str, int, float or None."""
    if type(value) is str:
        return value
    if isinstance(value, Decimal):
        if value.is_finite() and value.adjusted() < _MAX_INTEGER_DIGITS and value == int(value):
            value = int(value)
        else:
            value = None if value.is_nan() else float(value)
    elif isinstance(value, PurePath):
        value = value.as_posix()
    elif isinstance(value, date | time | UUID | np.generic | np.ndarray):
        value = convert_to_json_value(value)
    if not isinstance(value, str | int | float | None):
        raise InputTypeError(f"where on {key!r} takes texts, numbers or dates, not {value!r:.80}")
    if isinstance(value, int) and abs(value) >= _INTEGER_LIMIT:
        raise InputError(
            f"where on {key!r} has a number of more than {_MAX_INTEGER_DIGITS:,} digits"
        )
    return value


def _parse_range(field: str, operands: Mapping[str, Any]) -> RangePredicate:
    value_types = set()
    lower_bounds: list[Bound] = []
    upper_bounds: list[Bound] = []
    for operator, operand in operands.items():
        value = _validate_scalar(field, operand)
        if isinstance(operand, Decimal) and operand.is_finite():
            value = str(operand)  # A float would lose digits.
        entry = encode_entry(value) if is_present(value) else STRING_TAG
        notation = DEFAULT_NOTATION
        value_type, amount = classify_entry(entry)
        if value_type == AMBIGUOUS:  # A bound must prove its own notation, as 12,50 does.
            notation = detect_notation(entry[1:].strip())
            value_type, amount = classify_entry(entry, notation)
        cuts_after = operator in ("gt", "lte")
        if cuts_after and value_type == DATE and is_whole_day(entry, notation):
            amount, cuts_after = amount + NANOSECONDS_PER_DAY, False
        value_types.add(value_type)
        (lower_bounds if operator in ("gt", "gte") else upper_bounds).append((amount, cuts_after))
    if value_types not in ({NUMBER}, {DATE}):
        raise InputError(
            f"bounds on {field!r} must be all plain numbers or all dates, such as the ISO date "
            f"2024-03-05, not {operands!r:.120}"
        )
    return RangePredicate(field, value_types.pop(), tuple(lower_bounds), tuple(upper_bounds))
