"""Random rows and filters, and a row-by-row reference implementation of filtering and sorting."""

import operator
from datetime import date, timedelta

RANGE_OPERATORS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
PADDING = "a long start " * 8
# Within a field each value has one form and dates are ISO, so Python's own order is correct.
FIELD_VALUES = {
    "team": ["it", "IT", "hr", "Sales", "sales force", "office"],
    "price": [quarters / 4 for quarters in range(-40, 600)],
    "day": [str(date(2023, 12, 1) + timedelta(days)) for days in range(90)],
    "tags": ["a", "b", "c", "d", "ab", "Ab", "e", "f", "g", "h", "i", "j"],
    "rare": [3, 20, 100],
    "note": [f"{PADDING}{letter} {PADDING}end" for letter in "abcd"] + ["a short one"],
}
FILL_RATES = {"rare": 0.1, "note": 0.3}


def generate_row(rng):
    row = {}
    for field, values in FIELD_VALUES.items():
        if rng.random() < FILL_RATES.get(field, 0.9):
            is_list = field == "tags" or (field == "price" and rng.random() < 0.05)
            item_count = rng.choice([0, 1, 2, 2, 3, 8])
            row[field] = rng.choices(values, k=item_count) if is_list else rng.choice(values)
        elif rng.random() < 0.5:
            row[field] = None
    return row


def generate_filter(rng, depth=0):
    where = {}
    for key in rng.sample([*FIELD_VALUES, "$id", "$or", "$and", "$not"], rng.randint(1, 2)):
        if key == "$not" and depth < 3:
            where[key] = generate_filter(rng, depth + 1)
        elif key in ("$or", "$and") and depth < 3:
            where[key] = [generate_filter(rng, depth + 1) for _ in range(rng.randint(0, 3))]
        elif key in FIELD_VALUES or key == "$id":
            where[key] = _generate_condition(rng, key)
    return where


def _generate_condition(rng, field):
    domain = FIELD_VALUES.get(field, [f"d{number}" for number in range(80)])
    value, values = rng.choice(domain), rng.choices([*domain, None], k=rng.randint(0, 9))
    conditions = [value, values, {"ne": value}, {"ne": values}, {"all": values[:2]}]
    prefix_length = rng.choice([1, 2, 7, 150])
    if isinstance(value, str):
        conditions += [{"prefix": value[:prefix_length]}, {"ieq": value.upper()}]
    if field in ("price", "day", "rare"):
        names = rng.sample(list(RANGE_OPERATORS), rng.randint(1, 2))
        conditions += [{name: rng.choice(domain) for name in names}] * 3
    return rng.choice(conditions)


def get_values(row, field):
    value = row.get(field)
    return [] if value is None else value if isinstance(value, list) else [value]


def matches_filter(where, document_id, row):
    def matches_item(key, condition):
        if key == "$not":
            return not matches_filter(condition, document_id, row)
        if key in ("$or", "$and"):
            results = (matches_filter(child, document_id, row) for child in condition)
            return any(results) if key == "$or" else all(results)
        values = [document_id] if key == "$id" else get_values(row, key)
        return _matches_condition(condition, values)

    return all(matches_item(key, condition) for key, condition in where.items())


def _matches_condition(condition, values):
    operands = condition if isinstance(condition, dict) else {"eq": condition}
    if operands.keys() <= RANGE_OPERATORS.keys():
        return any(
            all(RANGE_OPERATORS[name](value, bound) for name, bound in operands.items())
            for value in values
        )
    [(name, operand)] = operands.items()
    if name == "prefix":
        return any(value.startswith(operand) for value in values)
    if name == "ieq":
        return any(value.lower() == operand.lower() for value in values)
    items = operand if isinstance(operand, list) else [operand]
    is_present = [item in (values or [None]) for item in items]
    return {"eq": any(is_present), "ne": not any(is_present), "all": all(is_present)}[name]


def argsort_rows(rows, sort):
    """Return the indices of `rows` in sorted order, by one stable sort per field."""
    order = list(range(len(rows)))
    for name in reversed(sort):
        field, descending = name.removeprefix("-"), name.startswith("-")
        keys = {
            index: (max if descending else min)(map(_get_sort_key, values))
            for index in order
            if (values := get_values(rows[index], field))
        }
        missing = [index for index in order if index not in keys]
        order = sorted(keys, key=keys.get, reverse=descending) + missing
    return order


def _get_sort_key(value):
    return value.lower() if isinstance(value, str) else value
