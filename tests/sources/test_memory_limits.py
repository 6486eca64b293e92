"""Limits that depend on the available memory."""

import json

import openpyxl
import pytest

from simindex.sources import limits
from simindex.sources.reader import read


@pytest.fixture(autouse=True)
def limit_memory(monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 70 * 10**6)


@pytest.mark.parametrize(
    ("name", "prefix", "unit", "repeat_count"),
    [
        ("a.html", "<body>", "<br>a", 10**5),
        ("a.md", "", "- a\n", 20_000),
        ("a.jsonl", '{"text": "', "a", 4 * 10**6),
        ("a.csv", "id,text\n1,", "a", 4 * 10**6),
    ],
)
def test_input_that_exceeds_memory_is_rejected_before_parsing(
    tmp_path, name, prefix, unit, repeat_count
):
    (path := tmp_path / name).write_text(prefix + unit * repeat_count)
    with pytest.raises(limits.LimitError, match=f"{name}.* limit"):
        list(read(path))


@pytest.mark.parametrize(("size", "suffix"), [(20 * 10**6, ""), (8 * 10**6, "\N{GRINNING FACE}")])
def test_long_text_is_streamed_but_not_materialized(tmp_path, size, suffix):
    (path := tmp_path / "a.txt").write_text("a" * (size // 2) + suffix, "utf-8")
    assert [len(document.text) for document in read(path)] == [size // 2 + len(suffix)]
    path.write_text("a" * size + suffix, "utf-8")
    with pytest.raises(limits.LimitError, match=r"a\.txt cannot be held whole"):
        list(read(path))
    assert sum(map(len, next(read(path).iter_records()).text)) == size + len(suffix)


def test_json_array_on_one_line_is_streamed(tmp_path):
    rows = [{"id": str(number), "text": "word " * 200} for number in range(5000)]
    (path := tmp_path / "a.json").write_text(json.dumps(rows))
    assert path.stat().st_size > 4 * limits.get_max_row_size()
    reader = read(path)
    documents = iter(reader)
    assert next(documents).id == "0"
    assert reader.get_fraction_read() < 0.5
    assert [document.id for document in documents] == [row["id"] for row in rows[1:]]


def test_sheet_memory_estimate_counts_only_filled_cells(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active["A1"], book.active["A2"] = "text", "The printer is offline"
    book.active["ALL1000"].number_format = "0.00"
    book.save(path)
    assert [document.text for document in read(path)] == ["The printer is offline"]
    book.active["ALL1000"] = "far off"
    book.save(path)
    with pytest.raises(limits.LimitError, match=r"about 64MB.* far-off cells"):
        list(read(path))
