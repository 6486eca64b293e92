"""Parsing of numbers and dates, and detection of their notation."""

import random
from datetime import UTC, datetime

import pytest

from simindex.codecs.value_parsing import (
    AMBIGUOUS,
    DATE,
    DAY_FIRST,
    DECIMAL_COMMA,
    DECIMAL_POINT,
    DEFAULT_NOTATION,
    MALFORMED,
    MONTH_FIRST,
    NUMBER,
    TEXT,
    detect_notation,
    may_have_decimal_comma,
    parse_value,
)


@pytest.mark.posix_only  # The C library of Windows lacks "%-d".
def test_dates_round_trip_through_strftime():
    date_formats = dict.fromkeys(
        ["%Y-%m-%d", "%Y/%m/%d", "%-d %B %Y", "%b %-d, %Y", "%A, %B %d, %Y", "%d-%b-%y"],
        DEFAULT_NOTATION,
    )
    date_formats |= dict.fromkeys(["%-m/%-d/%Y", "%m-%d-%Y"], MONTH_FIRST)
    date_formats |= dict.fromkeys(["%d/%m/%Y", "%-d.%-m.%Y"], DAY_FIRST)
    time_formats = ["", " %H:%M:%S", "T%H:%M:%S.%f", " %I:%M:%S %p", " %H:%M:%S +0000"]
    rng = random.Random(0)
    for _ in range(800):
        date_format, notation = rng.choice(list(date_formats.items()))
        seconds, time_format = rng.randrange(2 * 10**9), rng.choice(time_formats)
        seconds -= 0 if time_format else seconds % 86_400
        text = datetime.fromtimestamp(seconds, UTC).strftime(date_format + time_format)
        assert parse_value(text, notation) == (DATE, seconds * 10**9, not time_format), text
        assert detect_notation(text) in (DEFAULT_NOTATION, notation), text


@pytest.mark.parametrize(
    ("texts", "value_type", "equivalent"),
    [
        ("1,299.50|1.299,50|$1,299.50|1 299,50 €|1'299.5|1.2995e3", NUMBER, "1299.5"),
        ("１２９９．５|￥１，２９９．５０|١٢٩٩٫٥", NUMBER, "1299.5"),
        ("-$5|$-5|-5%|-05.0|−5", NUMBER, "-5"),
        ("13/02/2024|02/13/2024|13.2.2024|13th of Feb. 2024|２０２４年2月13日", DATE, "2024-02-13"),
        ("Tue, 5 Mar 2024 09:30:00 -0130|05/Mar/24 11:00 AM", DATE, "2024-03-05T11:00Z"),
        ("1,299|1,50|$1,299|01/02/2024|1.2.2024 10:00|1/2/24|1/25/24", AMBIGUOUS, "1,2"),
        ("1.2.3|2024-13-45|31 June 2024|March 2024|12:30|2024-03-05 10:00 EST", MALFORMED, "1-2"),
        ("n/a|May|R2-D2|5 apples|10²|nan|", TEXT, "text"),
    ],
)
def test_equivalent_texts_parse_equally_under_the_stored_notation(texts, value_type, equivalent):
    expected = parse_value(equivalent)
    assert expected.value_type == value_type
    assert [text for text in texts.split("|") if parse_value(text) != expected] == []


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("12,50|0,125|1234,567|1.299,50|1.299.000|€ 7,5|1 299,500|١٢，٥", DECIMAL_COMMA),
        ("12.50|0.125|1234.567|1,299.50|1,299,000|$.5|1'299.500", DECIMAL_POINT),
        ("25/3/2026|13.02.2024 10:00|25/3/99", DAY_FIRST),
        ("3/25/2026|3/25/26|Wed 3-25-2026", MONTH_FIRST),
        ("5|1.299|€2.500|1,299|1 299|3/4/2026|25/3/26|2024.02.13|Mar 5, 2024", DEFAULT_NOTATION),
    ],
)
def test_notation_is_detected_only_from_unambiguous_text(texts, expected):
    for text in texts.split("|"):
        assert detect_notation(text) == expected, text
        assert expected != DECIMAL_COMMA or may_have_decimal_comma(f"s1s{text}s2"), text
