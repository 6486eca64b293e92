"""Parsing of the numbers and dates that tables store as text.

Some texts have two readings: 1.299 and 1,299 depend on the decimal separator, and 3/4/2026 on the
date order. A *notation* is a bit mask of the conventions that the other values of a column prove.
Stored columns are ordered under `DEFAULT_NOTATION`, so its results are part of the file format.
"""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from simindex.runtime.patterns import define_pattern

# The stored value types. MALFORMED resembles a number or date, as 1.2.3 and 2024-13-45 do.
# AMBIGUOUS has two readings that the notation does not decide between.
NUMBER, DATE, TEXT, MALFORMED, AMBIGUOUS = range(5)

DEFAULT_NOTATION = 0
DECIMAL_POINT, DECIMAL_COMMA, DAY_FIRST, MONTH_FIRST = 1, 2, 4, 8
_DECIMAL_SEPARATORS = DECIMAL_POINT | DECIMAL_COMMA
_DATE_ORDERS = DAY_FIRST | MONTH_FIRST

NANOSECONDS_PER_DAY = 86_400 * 10**9

# A number, or a date as nanoseconds since 1970.
type Amount = int | float | Decimal

_FLOAT_DIGITS = 15  # Decimal numbers of up to this many digits map to distinct floats.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CENTURY_PIVOT = 69  # As in POSIX: 68 is 2068, and 69 is 1969.
_MAX_DAY, _MAX_MONTH = 31, 12
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NON_ASCII_DIGIT = define_pattern(r"[^\D0-9]")
# Full-width and typeset symbols. NFKC is not used, as it would turn 10² into 102.
_ASCII_SYMBOLS = str.maketrans("＋－−．，٫٬／：％＄￥", "+--.,.,/:%$¥")


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return define_pattern(pattern, re.ASCII | re.IGNORECASE)


_VALUE_START = _compile_pattern(rf"(?:[-+(.€$£¥₹ ]*|{_WEEKDAY}(?:{_MONTH}\.?,? )?)\d")
_RESEMBLES_VALUE = _compile_pattern(
    rf"[-+(€$£¥\s]*\d[\d.,/:'\s-]*[%€$£¥)\s]*|{_MONTH}\.?,? \d{{4}}"
)

_PLAIN_NUMBER = _compile_pattern(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?")
_NUMBER_WITH_UNIT = _compile_pattern(
    r"([+-]?)[€$£¥₹]? ?([+-]?[\d.][\d.,' \xa0\u202f]*?)[ \xa0]?[%€$£¥₹]?"
)
_GROUPED_NUMBER = _compile_pattern(
    r"([+-]?\d{1,3}([.,' \xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?"
)
_SINGLE_COMMA = _compile_pattern(r"[+-]?\d+,\d+")
_GROUP_OR_FRACTION = _compile_pattern(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# Two patterns, as `re` scans fastest for one that starts with a literal.
_NON_GROUPING_COMMA = _compile_pattern(r",(?<!,\d{3},)(?!\d{3}[.,])")
_GROUPING_POINTS = _compile_pattern(r"\.\d{3}\.")

_ISO_DATE = _compile_pattern(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d){0,2}(?:\.\d{1,6})?(?:Z|[+-][\d:]+)?)?"
)
_NUMERIC_DATE = (
    r"(?P<first>\d\d?)(?P<separator>[-/.])(?P<second>\d\d?)(?P=separator)(?P<year>\d{4})"
)
_LONG_NUMERIC_DATE = _compile_pattern(rf"{_WEEKDAY}{_NUMERIC_DATE}(?!\d)")
# This form can also be year/month/day, so it needs a known date order.
_SHORT_NUMERIC_DATE = _compile_pattern(r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d\d)(?= |$)")
_DATE_PATTERNS = [
    _compile_pattern(rf"{_WEEKDAY}{pattern}(?!\d)")
    for pattern in (
        rf"(?P<year>\d{{4}})[-/.年](?P<month>\d\d?|{_MONTH})[-/.月](?P<day>\d\d?)日?",
        _NUMERIC_DATE,
        rf"{_DAY_OF_MONTH}\.?[-/ ](?:of )?(?P<month>{_MONTH})\.?,?[-/ ](?P<year>\d{{4}})",
        rf"{_DAY_OF_MONTH}[-/](?P<month>{_MONTH})[-/](?P<year>\d\d)",
        rf"(?P<month>{_MONTH})\.? {_DAY_OF_MONTH},? (?P<year>\d{{4}})",
    )
]
_TIME = _compile_pattern(
    r"(?:T|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)? ?"
    r"(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)


class ParsedValue(NamedTuple):
    """The type and amount of a text. A date without a time `is_day`, and spans that whole day."""

    value_type: int
    amount: Amount = 0
    is_day: bool = False


_TEXT, _MALFORMED, _AMBIGUOUS = ParsedValue(TEXT), ParsedValue(MALFORMED), ParsedValue(AMBIGUOUS)


def parse_value(text: str, notation: int = DEFAULT_NOTATION) -> ParsedValue:
    """Parse a short, stripped `text` under `notation`. A time without an offset is UTC."""
    text = _normalize_symbols(text)
    if not _VALUE_START.match(text):
        return _TEXT
    if _PLAIN_NUMBER.fullmatch(text):
        return _parse_separator(text, notation) or ParsedValue(NUMBER, parse_amount(text))
    value = _parse_date(text, notation) or _parse_number(_strip_unit(text), notation)
    return value or (_MALFORMED if _RESEMBLES_VALUE.fullmatch(text) else _TEXT)


def parse_amount(number: str) -> Amount:
    """Convert a plain `number` to the fastest type that loses none of its digits."""
    if number.lstrip("+-").isdigit():
        return int(number)
    rounded = float(number)
    is_small = abs(rounded) < 10**_FLOAT_DIGITS
    if is_small and len(number) <= _FLOAT_DIGITS:
        return rounded
    exact = Decimal(number)
    return rounded if is_small and exact == Decimal(repr(rounded)) else exact


def detect_notation(text: str) -> int:
    """Return the convention that a stripped `text` proves, or `DEFAULT_NOTATION` for none."""
    text = _normalize_symbols(text)
    if match := _LONG_NUMERIC_DATE.match(text) or _SHORT_NUMERIC_DATE.match(text):
        first, second, year = map(int, match.group("first", "second", "year"))
        if first <= _MAX_MONTH < second <= _MAX_DAY:
            return MONTH_FIRST
        may_be_year_first = 1 <= year <= _MAX_DAY
        if second <= _MAX_MONTH < first <= _MAX_DAY and not may_be_year_first:
            return DAY_FIRST
        return DEFAULT_NOTATION
    number = _strip_unit(text)
    index = max(number.rfind("."), number.rfind(","))
    if index < 0 or _GROUP_OR_FRACTION.fullmatch(number):
        return DEFAULT_NOTATION
    if not _parse_number(number, DEFAULT_NOTATION):
        return DEFAULT_NOTATION
    # The last separator is the decimal one, unless it repeats.
    is_decimal = number.count(number[index]) == 1
    return DECIMAL_COMMA if is_decimal == (number[index] == ",") else DECIMAL_POINT


def may_have_decimal_comma(numbers: str) -> bool:
    """Return False if no number in `numbers`, delimited by letters, can prove `DECIMAL_COMMA`."""
    numbers = _normalize_symbols(numbers)
    return bool(_NON_GROUPING_COMMA.search(numbers) or _GROUPING_POINTS.search(numbers))


def _normalize_symbols(text: str) -> str:
    if text.isascii():
        return text
    return _NON_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), text).translate(_ASCII_SYMBOLS)


def _strip_unit(text: str) -> str:
    """Return the sign and digits without a currency or percent symbol, or "" for other text."""
    match = _NUMBER_WITH_UNIT.fullmatch(text)
    return match[1] + match[2] if match else ""


def _parse_separator(number: str, notation: int) -> ParsedValue | None:
    """Parse a `number` such as 1.299 or 1,299, if `notation` has a decimal separator."""
    separators = notation & _DECIMAL_SEPARATORS
    if not separators or not (match := _GROUP_OR_FRACTION.fullmatch(number)):
        return None
    if separators == _DECIMAL_SEPARATORS:
        return _AMBIGUOUS
    is_decimal = match[1] == ("," if separators == DECIMAL_COMMA else ".")
    return ParsedValue(NUMBER, parse_amount(number.replace(match[1], "." if is_decimal else "")))


def _parse_number(number: str, notation: int) -> ParsedValue | None:
    """Parse a `number` that may have a decimal comma or digit groups."""
    if value := _parse_separator(number, notation):
        return value
    if _SINGLE_COMMA.fullmatch(number):
        if not notation & DECIMAL_COMMA:
            return _AMBIGUOUS
        number = number.replace(",", ".")
    elif not _PLAIN_NUMBER.fullmatch(number):
        if not (match := _GROUPED_NUMBER.fullmatch(number)):
            return None
        integer_part, separator, fraction = match.groups()
        number = integer_part.replace(separator, "") + (f".{fraction}" if fraction else "")
    return ParsedValue(NUMBER, parse_amount(number))


def _parse_date(text: str, notation: int) -> ParsedValue | None:
    try:
        if _ISO_DATE.fullmatch(text):  # The most common format has a parser in C.
            timestamp = _to_nanoseconds(datetime.fromisoformat(text.upper()))
            return ParsedValue(DATE, timestamp, is_day=len(text) == len("2024-03-05"))
        for pattern in _DATE_PATTERNS:
            if match := pattern.match(text):
                return _convert_date_match(match, notation)
        if match := _SHORT_NUMERIC_DATE.match(text):
            return _convert_date_match(match, notation) if notation & _DATE_ORDERS else _AMBIGUOUS
    except ValueError:
        return _MALFORMED
    return None


def _to_nanoseconds(moment: datetime) -> int:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND * 1000


def _get_month_and_day(match: re.Match[str], notation: int) -> tuple[int, int] | None:
    """Return None if the date has two readings and `notation` has no single date order."""
    if "month" in match.re.groupindex:
        name = match["month"]
        month = int(name) if name.isdigit() else _MONTHS.index(name[:3].lower()) + 1
        return month, int(match["day"])
    first, second = int(match["first"]), int(match["second"])
    if first == second or max(first, second) > _MAX_MONTH:
        return min(first, second), max(first, second)
    return {MONTH_FIRST: (first, second), DAY_FIRST: (second, first)}.get(notation & _DATE_ORDERS)


def _convert_date_match(match: re.Match[str], notation: int) -> ParsedValue:
    """Convert a matched date and the time that follows it. Raises ValueError if out of range."""
    if not (month_and_day := _get_month_and_day(match, notation)):
        return _AMBIGUOUS
    year = int(match["year"])
    if len(match["year"]) == 2:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    if match.end() == len(match.string):
        return ParsedValue(DATE, _to_nanoseconds(datetime(year, *month_and_day)), is_day=True)
    if not (time := _TIME.fullmatch(match.string, match.end())):
        return _MALFORMED
    hours, minutes, seconds, fraction, meridiem, sign, zone_hours, zone_minutes = time.groups("")
    hour = int(hours) % 12 + 12 * (meridiem in "pP") if meridiem else int(hours)
    local_time = datetime(year, *month_and_day, hour, int(minutes), int(seconds or 0))
    timestamp = _to_nanoseconds(local_time) + int(fraction[:9].ljust(9, "0"))
    zone_offset = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * 60 * 10**9
    return ParsedValue(DATE, timestamp + zone_offset if sign == "-" else timestamp - zone_offset)
