"""The `where` option through the public API: operators, notations, `$path` and deletion."""

from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pytest

import simindex
from simindex import SimIndexError
from simindex.errors import InputError
from simindex.search.request import MODES
from tests.corpora import get_integer_ids

KEY = UUID(int=7)
METADATA = [
    {"team": "it", "price": 5, "day": "2024-01-02", "city": "Ko\u0308ln", "open": True},
    {"team": "hr", "price": "7.50", "day": "2024-01-03 05:00", "city": "Köln", "open": "FALSE"},
    {"team": ["it", "hr"], "price": 10.0, "day": date(2024, 1, 4), "code": "007", "key": KEY},
    {"team": None, "price": float("nan"), "code": 7, "gro\u0308ße": "1,500", "at": time(9)},
]


@pytest.fixture(scope="module")
def index(make_index):
    return make_index([{"text": "printer", **metadata} for metadata in METADATA])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"team": "it"}, [0, 2]),
        ({"team": "IT"}, []),
        ({"team": []}, []),
        ({"team": None}, [3]),
        ({"team": ["hr", None]}, [1, 2, 3]),
        ({"team": {"it": 1}.keys()}, [0, 2]),
        ({"team": "it", "price": {"gt": 5}}, [2]),
        ({"price": "5"}, [0]),
        ({"price": 7.5}, [1]),
        ({"price": Decimal("7.5")}, [1]),
        ({"price": np.array([5, 10])}, [0, 2]),
        ({"price": np.array(5)}, [0]),
        ({"price": float("nan")}, [3]),
        ({"price": {"gte": 5, "lt": 10}}, [0, 1]),
        ({"price": {"gte": "7,50"}}, [1, 2]),
        ({"price": {"gt": "5", "lte": float("inf")}}, [1, 2]),
        ({"code": "007"}, [2]),
        ({"code": 7}, [2, 3]),
        ({"open": True}, [0]),
        ({"open": False}, [1]),
        ({"city": "Köln"}, [0, 1]),
        ({"city": "Ko\u0308ln"}, [0, 1]),
        ({"größe": "1,500"}, [3]),
        ({"key": KEY}, [2]),
        ({"at": time(9)}, [3]),
        ({"day": date(2024, 1, 3)}, [1]),
        ({"day": datetime(2024, 1, 3, 5)}, [1]),
        ({"day": datetime(2024, 1, 3, 6)}, []),
        ({"day": {"lte": "2024-01-03"}}, [0, 1]),
        ({"day": {"gt": np.datetime64("2024-01-03")}}, [2]),
        ({"day": {"gte": "3 January 2024", "ne": "2024/01/04"}}, [1]),
        ({"team": {"ieq": "IT"}}, [0, 2]),
        ({"team": {"ne": "it"}}, [1, 3]),
        ({"team": {"all": ["hr", "it"]}}, [2]),
        ({"city": {"prefix": "Kö"}}, [0, 1]),
        ({"city": {"prefix": "Ko"}}, []),
        ({"day": {"prefix": "2024-01-0"}}, [0, 1, 2]),
        ({"$id": [1, "3", "9"]}, [1, 3]),
        ({"$or": [{"$id": 0}, {"$not": {"day": {"lt": "2024-01-04"}}}]}, [0, 2, 3]),
        ({"team": "it", "größe": {"gt": 1}}, []),
        ({"day": {"lt": "2024-01-03T06:00+02:00"}}, [0]),
    ],
)
def test_filter_selects_expected_documents(index, where, expected):
    assert get_integer_ids(index.search("printer", where=where)) == expected


@pytest.mark.parametrize(
    ("where", "error_type", "message"),
    [
        ("team=it", TypeError, "dict"),
        ({"tema": "it"}, KeyError, "'tema'.*team, price"),
        ({1: "it"}, KeyError, "unknown field"),
        ({"team": [["it"]]}, TypeError, "texts, numbers or dates"),
        ({"team": b"it"}, TypeError, "texts, numbers or dates"),
        ({"team": np.bytes_(b"it")}, TypeError, "texts, numbers or dates"),
        ({"$or": {"team": "it"}}, TypeError, "list of filters"),
        ({"$not": [{"team": "it"}]}, TypeError, "dict"),
        ({"$id": {"gt": 1}}, ValueError, "prefix"),
        ({"$path": {"gt": 1}}, ValueError, "prefix"),
        ({"price": {"gt": "1,500"}}, ValueError, "plain numbers"),
        ({"team": {"prefix": None}}, TypeError, "texts"),
        ({"price": {}}, ValueError, "gte"),
        ({"price": {"min": 1}}, ValueError, "gte"),
        ({"price": {"gt": None}}, ValueError, "numbers"),
        ({"price": {"gt": float("nan")}}, ValueError, "numbers"),
        ({"price": {"gt": 1, "lt": "2024-01-01"}}, ValueError, "numbers"),
        ({"day": {"gt": "2024-13-45"}}, ValueError, "ISO"),
        ({"day": {"gt": 2024}}, ValueError, "not a plain number"),
        ({"größe": {"gt": 1}}, ValueError, "document '3' has '1,500'"),
    ],
)
def test_invalid_filter_is_rejected(index, where, error_type, message):
    with pytest.raises(error_type, match=message) as caught:
        index.search("printer", where=where)
    assert isinstance(caught.value, SimIndexError)


def test_filter_applies_before_top_k_selection(make_index):
    english = [{"text": text, "lang": "en"} for text in ["toner", "paper jam"] * 200]
    german = [{"text": f"Toner, Toner, Toner {number}", "lang": "de"} for number in range(5)]
    index, where = make_index(english + german), {"lang": "de"}
    assert all(hit.metadata != where for hit in index.search("toner", 200))
    results = [index.search("toner", 3, mode=mode, where=where) for mode in MODES]
    results.append(index.search("toner", 3, rerank="wmd", candidates=3, where=where))
    results.append(index.similar_documents("0", 3, where=where))
    for hits in results:
        assert [hit.metadata for hit in hits] == [where] * 3
    assert index.cluster(1, where=where)[0].size == 5


def test_field_stays_valid_after_its_last_document_is_deleted(make_index):
    index = make_index([{"text": "printer", "archived": True}, {"text": "printer jam"}])
    with index.writer() as writer:
        writer.delete(where={"archived": True})
    index.compact()
    hits = index.search("printer", where={"archived": None}, facets="archived", sort="archived")
    assert (get_integer_ids(hits), hits.facets) == ([1], {"archived": {}})


def find_ids(index, where):
    return sorted(hit.id for hit in index.search(None, 100, where=where))


def test_notation_is_inferred_across_segments_and_survives_compaction(make_index):
    rows = [("a", "1.299", "3/4/2026"), ("b", "€2.500", "4/3/2026"), ("c", "5", "2026-01-01")]
    rows.append(("d", "1.299,50", "3/25/2026"))
    records = [
        {"id": external_id, "text": "lamp", "price": price, "opened": opened}
        for external_id, price, opened in rows
    ]
    index = make_index(records[:3])
    with index.writer() as writer:
        writer.upsert(records[3:])
    for _ in range(2):
        assert find_ids(index, {"price": {"lt": 10}}) == ["c"]
        assert find_ids(index, {"opened": {"lt": "2026-03-10"}}) == ["a", "c"]
        assert [hit.id for hit in index.search(None, sort="price")] == ["c", "a", "d", "b"]
        # The filter excludes the only document that proves the notation.
        hits = index.search(None, sort="-price", where={"$id": ["a", "b", "c"]})
        assert [hit.id for hit in hits] == ["b", "a", "c"]
        index.compact()
    with index.writer() as writer:
        assert writer.delete(where={"price": {"lt": 10}}) == ["c"]


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source").resolve()
    (directory / "config").mkdir()
    (directory / "config/rows.csv").write_text("id,text\nr1,first row\nr2,second row\n")
    (directory / "config/notes.txt").write_text("Some notes.")
    (directory / "Guide.txt").write_text("A guide.")
    return directory


@pytest.fixture(scope="module")
def source_index(make_index, source_directory):
    index = make_index(simindex.read(source_directory))
    with index.writer() as writer:
        writer.upsert([{"id": "memo", "text": "No file has this."}])
    return index


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"prefix": "config/"}, ["config/notes.txt", "r1", "r2"]),
        ({"prefix": "./config/r"}, ["r1", "r2"]),
        ("config/rows.csv", ["r1", "r2"]),
        (Path("config/notes.txt"), ["config/notes.txt"]),
        ("guide.txt", []),
        ({"ieq": "guide.TXT"}, ["Guide.txt"]),
        (None, ["memo"]),
        ({"ne": [None, "config/rows.csv"]}, ["Guide.txt", "config/notes.txt"]),
    ],
)
def test_path_selects_documents_by_source_file(source_index, condition, expected):
    assert find_ids(source_index, {"$path": condition}) == expected


def test_path_accepts_an_absolute_path(source_index, source_directory):
    assert find_ids(source_index, {"$path": source_directory / "config/rows.csv"}) == ["r1", "r2"]


def test_delete_by_path_covers_uncommitted_documents(make_index, source_directory):
    index = make_index([{"id": "memo", "text": "No file has this."}])
    with index.writer() as writer:
        writer.upsert(simindex.read(source_directory))
        writer.delete(where={"$path": {"prefix": "config/"}})
    assert sorted(index.documents) == ["Guide.txt", "memo"]


@pytest.mark.parametrize(
    "where",
    [
        {},
        {"$or": [{"team": "it"}, {}]},
        {"team": {"ne": []}},
        {"team": {"all": []}},
        {"team": {"prefix": ""}},
        {"team": {"prefix": " "}},
        {"team": {"prefix": ["i", ""]}},
        {"$id": {"prefix": ""}},
        {"$path": {"prefix": ""}},
        {"team": "it", "city": {"prefix": ""}},
        {"team": {"ne": ""}},
        {"$not": {"$id": ""}},
    ],
)
def test_delete_rejects_a_vacuous_filter(index, where):
    with pytest.raises(InputError, match=r"^delete (needs|refuses)"), index.writer() as writer:
        writer.delete(where=where)
    assert len(index.documents) == len(METADATA)


def test_delete_accepts_explicit_conditions_on_presence(make_index):
    teams = {"empty": "", "missing": None, "named": "it"}
    index = make_index([{"id": key, "text": "lamp", "team": team} for key, team in teams.items()])
    with index.writer() as writer:
        assert writer.delete(where={"team": []}) == []
        assert writer.delete(where={"team": ""}) == ["empty"]
        assert writer.delete(where={"team": {"ne": None}}) == ["named"]
        assert writer.delete(where={"team": None}) == ["missing"]
