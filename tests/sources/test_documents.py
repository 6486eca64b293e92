"""Validation of the strings, dicts and `Document`s that callers pass."""

import glob
from functools import reduce
from pathlib import Path

import pandas as pd
import pytest

from simindex.errors import InputError
from simindex.results import Document, Section
from simindex.sources.documents import convert_to_records


def test_list_of_file_paths_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.md", "my notes.txt"):
        Path(name).write_text("one")
    Path("docs").mkdir()
    path_iterator = glob.iglob("*.*")  # noqa: PTH207
    for names in (
        ["a.md", "my notes.txt"],
        ["a.md", "typo.md"],
        ["docs/"],
        [Path("docs")],
        path_iterator,
    ):
        with pytest.raises(InputError, match=r"simindex\.read"):
            list(convert_to_records(names))
    for texts in (["docs"], ["a.md", "A text."], ["node.js", "and/or"], [Document("a.md")], []):
        assert len(list(convert_to_records(texts))) == len(texts)


@pytest.mark.parametrize("depth", [101, 600, 5000])
def test_metadata_beyond_the_nesting_limit_is_rejected(depth):
    def create_nested_documents(depth):
        return [{"text": "a", "x": reduce(lambda inner, _: [inner], range(depth - 1), 1)}]

    assert list(convert_to_records(create_nested_documents(100)))
    with pytest.raises(InputError, match="100 levels"):
        list(convert_to_records(create_nested_documents(depth)))


def test_integer_that_json_cannot_serialize_is_rejected():
    with pytest.raises(InputError, match="cannot be stored"):
        list(convert_to_records([{"text": "a", "n": 10**5000}]))


def test_pandas_missing_values_become_none():
    (record,) = convert_to_records([{"text": "a", "id": pd.NA, "n": pd.NA, "days": [pd.NaT]}])
    assert (record.id, record.metadata) == (None, {"n": None, "days": [None]})


@pytest.mark.parametrize(
    "sections",
    [
        "Intro",
        [(0, "A")],
        [Section("0")],
        [Section(0, 7)],
        [Section(-1)],
        [Section(7)],
        [Section(4), Section(4)],
        [Section(4), Section(0)],
        [Section(0, page=0)],
    ],
)
def test_invalid_sections_are_rejected(sections):
    with pytest.raises(InputError, match="document 0"):
        list(convert_to_records([Document("One two", sections=sections)]))


def test_sections_may_be_a_list():
    sections = [Section(0, "One"), Section(4, "two", "t", 2)]
    (record,) = convert_to_records([Document("One two", sections=sections)])
    assert record.sections == tuple(sections)
