"""Data frames as sources."""

import pandas as pd
import pytest

import simindex
from simindex.results import Document
from simindex.sources.reader import read

TEXTS = ["printer offline", "scanner jams", "toner empty", "password reset"]


def get_record_ids(frame, is_build):
    return [record.id for record in read(frame).iter_records(is_build=is_build)]


def test_cells_are_normalized():
    opened = pd.to_datetime(["2024-03-05 10:00", None])
    frame = pd.DataFrame({"Id": [7.0, 8.0], "text": ["a", None], "opened": opened, "n": [1, 2]})
    expected = [
        Document("a", "7", {"opened": "2024-03-05T10:00:00", "n": 1}),
        Document("", "8", {"n": 2}),
    ]
    assert list(read(frame)) == list(read(frame.set_index("Id"))) == expected


def test_nested_missing_values_become_none():
    frame = pd.DataFrame([["a", [1, pd.NA], pd.NA, "x"]], columns=["text", "n", "tag", "tag"])
    assert list(read(frame)) == [Document("a", None, {"n": [1, None], "tag": ["x"]})]


@pytest.mark.parametrize(
    ("index", "build_ids", "upsert_ids"),
    [
        (pd.Index([7, 3]), ["7", "3"], [None, None]),
        (pd.Index(["b", "a"]), ["b", "a"], [None, None]),
        (pd.Index([7, 3], name="sku"), ["7", "3"], ["7", "3"]),
        (pd.Index([7, 7], name="sku"), [None, None], [None, None]),
        (pd.Index([7, "7"]), [None, None], [None, None]),
        (pd.Index([7, None]), [None, None], [None, None]),
        (pd.Index([(1, 2), (1, 3)]), [None, None], [None, None]),
    ],
)
def test_unique_index_provides_ids(index, build_ids, upsert_ids):
    frame = pd.DataFrame({"text": TEXTS[:2]}, index)
    assert get_record_ids(frame, is_build=True) == build_ids
    assert get_record_ids(frame, is_build=False) == upsert_ids
    assert get_record_ids(frame.assign(id=["x", "y"]), is_build=True) == ["x", "y"]


def test_blank_row_does_not_shift_ids():
    assert get_record_ids(pd.DataFrame({"text": ["a", None, "b"]}), is_build=True) == ["0", "2"]


def test_ids_of_a_filtered_frame_are_its_labels_and_upsert_replaces_nothing(tmp_path):
    frame = pd.DataFrame({"text": TEXTS})
    index = simindex.build(tmp_path / "i.h5", read(frame[frame.index % 2 == 1]), auto_retrain=False)
    expected = {"1": TEXTS[1], "3": TEXTS[3]}
    assert {id: document.text for id, document in index.documents.items()} == expected
    with index.writer() as writer:
        writer.upsert(read(frame.assign(text="new row")))
    assert len(index.documents) == 6
    assert {id: index.documents[id].text for id in expected} == expected
