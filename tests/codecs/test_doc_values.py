"""Doc values, filters, facets and sorting on bare segments, compared with a scan of the rows."""

import random
from collections import Counter
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from simindex.codecs import doc_values_writer
from simindex.codecs.doc_values import DocValuesReader, infer_notation
from simindex.errors import InputError
from simindex.runtime.arrays import StringTable, build_table_arrays
from simindex.search.collectors.facets import count_facets, parse_sort, sort_matches
from simindex.search.query.filters import evaluate_filter, parse_where
from simindex.storage.spill import SpillStore
from tests.filter_reference import (
    argsort_rows,
    generate_filter,
    generate_row,
    get_values,
    matches_filter,
)


class InMemorySegment:
    def __init__(self, rows, first_id=0):
        self.rows, self.document_count = rows, len(rows)
        external_ids = (f"d{first_id + index}" for index in range(len(rows)))
        self.ids = StringTable(build_table_arrays("", external_ids), "")
        self.read_metadata = rows.__getitem__
        with SpillStore(None) as spill_store:
            writer = doc_values_writer.DocValuesWriter(spill_store)
            for document_id, row in enumerate(rows):
                writer.add(document_id, row)
            datasets, field_names = writer.finish(len(rows))
            arrays = {name: dataset[:] for name, dataset in datasets.items()}
        self.byte_count = sum(array.nbytes for array in arrays.values())
        self.doc_values = DocValuesReader(arrays, field_names, len(rows))


def create_rows(*values):
    return [{"x": value} for value in values]


def filter_rows(rows, where, live_mask=None):
    segment = InMemorySegment(rows)
    root = parse_where(where, segment.doc_values.field_names)
    [mask] = evaluate_filter(root, [segment], [live_mask])
    return np.flatnonzero(mask).tolist()


def sort_segments(segments, sort, k, matches=None):
    def infer_field_notation(field):
        columns = [segment.doc_values[field] for segment in segments]
        return infer_notation(columns, [None] * len(segments))

    matches = matches or [(segment, np.arange(segment.document_count)) for segment in segments]
    sort_fields = parse_sort(sort, segments[0].doc_values.field_names, infer_field_notation, "en")
    return sort_matches(sort_fields, matches, k).tolist()


def sort_rows(rows, sort):
    return sort_segments([InMemorySegment(rows)], sort, len(rows))


@pytest.mark.parametrize("seed", range(5))
def test_filters_facets_and_sorting_match_a_scan(seed, monkeypatch):
    monkeypatch.setattr(doc_values_writer, "_MAX_PENDING_VALUES", 500)
    monkeypatch.setattr("simindex.search.collectors.facets._SAMPLING_STEP", 3)
    rng = random.Random(seed)
    segments, first_id = [], 0
    for size in rng.choice([40, 700]), 0, 30, 1:
        segments.append(InMemorySegment([generate_row(rng) for _ in range(size)], first_id))
        first_id += size
    fields = segments[0].doc_values.field_names
    live_masks = [
        np.array([rng.random() < 0.8 for _ in segment.rows], bool) for segment in segments
    ]
    for _ in range(40):
        where = generate_filter(rng)
        masks = evaluate_filter(parse_where(where, fields), segments, live_masks)
        for segment, live_mask, mask in zip(segments, live_masks, masks, strict=True):
            documents = zip(segment.ids, segment.rows, strict=True)
            expected = np.array([matches_filter(where, *document) for document in documents], bool)
            assert mask.tolist() == (live_mask & expected).tolist(), where
        matches = [
            (segment, np.flatnonzero(mask).repeat(rng.choices([1, 2], k=mask.sum())))
            for segment, mask in zip(segments, masks, strict=True)
        ]
        rows = [segment.rows[index] for segment, indices in matches for index in indices]
        field = rng.choice(fields)
        counts = count_facets(field, matches)
        assert counts == Counter(value for row in rows for value in set(get_values(row, field)))
        assert list(counts.values()) == sorted(counts.values(), reverse=True)
        sort = [rng.choice(["", "-"]) + name for name in rng.sample(fields, rng.randint(1, 3))]
        k = rng.choice([1, 10, 2000])
        assert sort_segments(segments, sort, k, matches) == argsort_rows(rows, sort)[:k], sort


def format_english(number):
    return f"{number:,}"


def format_german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


NUMBERS = [5, 12.5, 1.299, 999, 1299, 1299.5, 2500, -1250, 0.125, 1_000_000]
DAYS = [date(2026, month, day) for month in (1, 3, 4, 12) for day in (1, 3, 4, 25)]


@pytest.mark.parametrize(
    ("domain", "format_value"),
    [
        (NUMBERS, format_english),
        (NUMBERS, format_german),
        (NUMBERS, lambda number: f"{format_german(number)} €"),
        (DAYS, lambda day: f"{day.month}/{day.day}/{day.year}"),
        (DAYS, lambda day: f"{day:%m/%d/%y}"),
        (DAYS, lambda day: f"{day:%d.%m.%Y} 10:30"),
    ],
)
def test_localized_column_behaves_as_its_typed_values(domain, format_value):
    rng = random.Random(0)
    # Small segments have no proof of their own. Lists fill sparse pairs as well as layers.
    typed_rows = create_rows(*rng.sample(domain, len(domain)), *rng.choices(domain, k=30))
    typed_rows[-1]["x"] = domain[:3]
    text_rows = [{"x": list(map(format_value, get_values(row, "x")))} for row in typed_rows]
    segments = [InMemorySegment([row]) for row in text_rows[:20]]
    segments.append(InMemorySegment(text_rows[20:]))
    for operator in "eq", "lt", "lte", "gt", "gte":
        for operand in domain:
            where = {"x": {operator: operand}}
            masks = evaluate_filter(parse_where(where, ["x"]), segments, [None] * len(segments))
            expected = [matches_filter(where, "", row) for row in typed_rows]
            assert np.concatenate(masks).tolist() == expected, where
    for sort in ["x"], ["-x"]:
        assert sort_segments(segments, sort, 100) == argsort_rows(typed_rows, sort)


def test_text_operators_ignore_the_notation():
    rows = create_rows("1.299", "1299", "1.299,50", "12,50")
    assert filter_rows(rows, {"x": "1.299"}) == [0]
    assert filter_rows(rows, {"x": ["12,50", 1299]}) == [0, 1, 3]
    assert filter_rows(rows, {"x": {"prefix": "1.2"}}) == [0, 2]


def test_only_live_text_values_prove_a_notation():
    rows = create_rows("1.299", "12,50", 2.5)
    assert filter_rows(rows, {"x": {"lt": 10}}) == [2]
    assert filter_rows(rows, {"x": {"lt": 10}}, np.array([True, False, True])) == [0, 2]


@pytest.mark.parametrize(
    ("values", "bound"),
    [(["1.299", "2.5", "12,50"], 10), (["3/4/2026", "3/25/2026", "25/3/2026"], "2027-01-01")],
)
def test_conflicting_notations_leave_a_value_ambiguous(values, bound):
    rows = create_rows(*values)
    message = f"'d0' has '{values[0]}', which can be read in two ways"
    with pytest.raises(InputError, match=message):
        filter_rows(rows, {"x": {"lt": bound}})
    with pytest.raises(InputError, match=message):
        sort_rows(rows, "x")
    assert filter_rows(rows, {"x": {"lt": bound}, "$id": "d1"}) == [1]


def test_column_with_32_bit_ordinals():
    values = np.random.default_rng(0).permutation(70_000)
    segment = InMemorySegment(create_rows(*values.tolist()))
    root = parse_where({"x": {"gte": 300, "lt": 69_000}}, ["x"])
    [mask] = evaluate_filter(root, [segment], [None])
    assert np.array_equal(mask, (values >= 300) & (values < 69_000))
    assert values[sort_segments([segment], "-x", 10)].tolist() == list(range(69_999, 69_989, -1))


@pytest.mark.parametrize("convert", [int, str, "{}.0".format, format_english])
def test_long_integers_are_exact(convert):
    start = 1767225600123456789
    rows = create_rows(*map(convert, range(start, start + 300)))
    assert filter_rows(rows, {"x": start + 7}) == [7]
    assert filter_rows(rows, {"x": {"gt": start + 6, "lte": str(start + 8)}}) == [7, 8]
    assert sort_rows(rows, "-x") == list(range(300))[::-1]


def test_long_fractions_are_exact():
    rows = create_rows(*(f"1767225600.12345678{digit}" for digit in range(10)))
    assert filter_rows(rows, {"x": {"gt": Decimal("1767225600.123456787")}}) == [8, 9]
    rows = create_rows(*(f"2026-01-01T00:00:00.12345678{digit}" for digit in range(10)))
    assert filter_rows(rows, {"x": np.datetime64(rows[3]["x"])}) == [3]


def test_dates_in_mixed_formats_are_comparable():
    rows = create_rows("2024-03-06", "5 March 2024", "2021/02/14", "unknown", "2024-03-05T23:59")
    assert filter_rows(rows, {"x": {"gte": date(2024, 1, 1), "lte": "2024-03-05"}}) == [1, 4]
    assert filter_rows(rows, {"x": date(2024, 3, 5)}) == [1, 4]
    assert sort_rows(rows, "-x") == [0, 4, 1, 2, 3]


def test_ambiguous_value_raises_only_if_the_result_depends_on_it():
    rows = [{"tenant": "b", "x": "1,299"}, {"tenant": "a", "x": "5"}, {"tenant": "c", "x": "2,500"}]
    is_cheap = {"x": {"lt": 10}}
    assert filter_rows(rows, {**is_cheap, "tenant": "a"}) == [1]
    assert filter_rows(rows, {"$or": [is_cheap, {"tenant": ["b", "c"]}]}) == [0, 1, 2]
    assert filter_rows(rows, is_cheap, np.array([False, True, False])) == [1]
    for where in {**is_cheap, "tenant": "c"}, {"$not": is_cheap, "tenant": {"ne": "b"}}:
        with pytest.raises(InputError, match="'d2' has '2,500', which can be read in two ways"):
            filter_rows(rows, where)
    with pytest.raises(InputError, match="cannot sort by 'x': document 'd0'"):
        sort_rows(rows, "x")
    assert sort_rows(create_rows("Zoo", "1,000", "apple", "Émile"), "x") == [1, 2, 3, 0]


def test_equivalent_forms_of_a_value_match_and_count_together():
    rows = create_rows(" it ", "it", "it", "IT", 5, "5", 5, "5.00", True, "TRUE", True, 1, ["7", 7])
    assert filter_rows(rows, {"x": "it "}) == filter_rows(rows, {"x": {"prefix": "i"}}) == [0, 1, 2]
    assert filter_rows(rows, {"x": {"ieq": "It"}}) == [0, 1, 2, 3]
    assert filter_rows(rows, {"x": 5}) == [4, 5, 6, 7]
    counts = count_facets("x", [(InMemorySegment(rows), np.arange(len(rows)))])
    assert counts == {5: 3, "it": 3, True: 3, "1": 1, "5.00": 1, 7: 1, "IT": 1}
    assert sort_rows(create_rows("5.0", 5, "05", 4), "-x") == [0, 1, 2, 3]


def test_long_values_are_stored_truncated_and_match_in_full():
    texts = ["9" * 20_000 + "x", "9" * 20_000 + "y", "a" + "\u0301\u0323" * 25_000]
    rows = create_rows(*texts)
    segment = InMemorySegment(rows)
    assert segment.byte_count < 1000
    assert count_facets("x", [(segment, np.array([1, 1, 0]))]) == {texts[1]: 2, texts[0]: 1}
    for index, text in enumerate(texts):
        for operator, operand in ("eq", text), ("prefix", text), ("ieq", text.upper()):
            assert filter_rows(rows, {"x": {operator: operand}}) == [index]


def test_sparse_fields_take_space_linear_in_their_values():
    rows = [{f"field{number}": number} for number in range(3000)]
    assert InMemorySegment(rows).byte_count < 3000 * 100
    assert filter_rows(rows, {"field2999": {"gt": 0}}) == [2999]


def test_operands_of_different_types_give_different_cache_keys():
    assert len({parse_where({"x": value}, ["x"]) for value in (1, True, "1")}) == 3


def test_filter_size_limits_are_enforced():
    cyclic_filter = {}
    cyclic_filter["$not"] = cyclic_filter
    with pytest.raises(InputError, match="32 levels"):
        parse_where(cyclic_filter, [])
    with pytest.raises(InputError, match="1,024 clauses"):
        parse_where({"$or": [{"x": number} for number in range(1025)]}, ["x"])
    with pytest.raises(InputError, match="1,000,000 values"):
        parse_where({"x": range(10**12)}, ["x"])
