"""polars, Arrow, Parquet and iterables of mappings give the documents that pandas gives."""

import datetime
import gzip
import sqlite3
import sys
from contextlib import closing
from types import MappingProxyType

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import simindex
from simindex import Document, read
from simindex.errors import InputError, InputTypeError

ROWS = [
    {"Key": 7, "answer": "Restart it", "day": datetime.date(2026, 3, 5), "tags": ["a"], "n": 1.5},
    {"Key": 8, "answer": None, "day": None, "tags": None, "n": float("nan")},
]
EXPECTED = [
    Document("Restart it", "7", {"day": "2026-03-05", "tags": ["a"], "n": 1.5}),
    Document("", "8"),
]
CONVERTERS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "Arrow table": pa.Table.from_pylist,
    "Arrow batch": pa.RecordBatch.from_pylist,
    "Arrow stream": lambda rows: pa.Table.from_pylist(rows).to_reader(),
    "list": list,
    "tuple of proxies": lambda rows: tuple(map(MappingProxyType, rows)),
}


@pytest.mark.parametrize("name", CONVERTERS)
def test_each_table_gives_the_same_documents_in_every_pass(name):
    reader = read(CONVERTERS[name](ROWS), id="key")
    assert list(reader) == list(reader) == EXPECTED
    assert reader.get_fraction_read() == 1


def test_an_iterator_is_read_once(make_index):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        reader = read(database.execute("select 'a' id, 'Restart it' body union select 'b', 'Wait'"))
        assert list(make_index(reader).documents) == ["a", "b"]
    with pytest.raises(InputError, match="only once"):
        list(reader)


def test_invalid_tables_name_the_cause():
    with pytest.raises(InputTypeError, match="position 1: expected a mapping"):
        list(read([{"text": "a"}, "b"]))
    with pytest.raises(InputError, match="has no column 'body'"):
        list(read(pl.DataFrame(ROWS), text="body"))
    with pytest.raises(InputError, match="repeated column names"):
        read(pa.table([["a"], ["b"]], names=["text", "text"]))


def test_a_series_of_paths_is_no_table(tmp_path):
    (tmp_path / "a.txt").write_text("Restart it")
    for series in pd.Series, pl.Series:
        assert [item.text for item in read(series([str(tmp_path / "a.txt")]))] == ["Restart it"]


def test_parquet_from_each_library(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "polars.parquet")
    pd.DataFrame(ROWS, index=[9, 3]).iloc[[0, 1]].to_parquet(tmp_path / "pandas.parquet")
    images = pa.array([{"bytes": b"\x89PNG"}] * 2)
    pq.write_table(
        pa.Table.from_pylist(ROWS).append_column("image", images), tmp_path / "a.parquet"
    )
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    for path in tmp_path.iterdir():
        assert list(reader := read(path, id="key")) == EXPECTED
        assert any("'image'" in note for _, note in reader.notes) == path.name.startswith("a.")


def test_parquet_files_sync_and_join(project_directory):
    pl.DataFrame({"id": ["a", "b"], "text": ["Acme Corp", "Bayer AG"]}).write_parquet("t.parquet")
    index = simindex.build("i.h5", read("t.parquet"))
    pl.DataFrame({"id": ["a", "b"], "text": ["Acme Corp", "Bayer SE"]}).write_parquet("t.parquet")
    assert index.sync("t.parquet") == (0, 1, 0, 1)
    assert simindex.join_tables([{"text": "ACME Corp."}], "t.parquet", "text")[0]["id"] == "a"


def test_unreadable_parquet_is_an_error_or_skipped_in_a_directory(tmp_path, monkeypatch):
    pl.DataFrame(ROWS).write_parquet(path := tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a readable Parquet file"):
        list(read(tmp_path / "b.parquet"))
    assert list(reader := read(tmp_path, id="key")) == EXPECTED
    assert len(reader.skipped) == 1
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match='"parquet" extra'):
        list(read(path))
