"""Format 1 files, compared with the results of their release. See data/make_format_1.py."""

import json
import os
import shutil
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import simindex
from simindex import Document
from simindex.errors import DamageError, FormatError, InputError, StorageError
from simindex.storage.files import write_at
from tests.live_index import add_documents, get_ids, list_file_names
from tests.onnx_models import compute_mean_vector

SAMPLE_NAMES = ["journal", "merged", "second_lists", "words_only", "imported", "encoder"]
PRESERVED_INFO_KEYS = (
    "words dim window min_count language vectors words_only protected replacements"
)


@pytest.fixture
def directory(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "data" / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def assert_matches_release(index, added=()):
    expected_results = json.loads(index.path.with_suffix(".json").read_text())
    names, added_ids = PRESERVED_INFO_KEYS.split(), {document.id for document in added}
    assert len(index) == expected_results["info"]["documents"] + len(added)
    assert {key: index.info[key] for key in names} == {
        key: expected_results["info"][key] for key in names
    }
    assert list(index.words) == expected_results["words"]
    assert (index.vectors.tolist(), index.norms.tolist()) == (
        expected_results["vectors"],
        expected_results["norms"],
    )
    for word, neighbors in expected_results["neighbors"].items():
        scores = [neighbor.score for neighbor in index.most_similar(word, topn=3, exact=True)]
        assert scores == pytest.approx([score for _, score in neighbors], abs=1e-5)
    # As after any merge that drops words, PPMI is recomputed from the remaining counts.
    matrices = {"cooccurrence"} if index.path.stem == "merged" else {"cooccurrence", "ppmi"}
    for name in expected_results.keys() & matrices:
        rows, columns, values = expected_results[name]
        expected = np.zeros((len(index.words),) * 2)
        expected[rows, columns] = values
        np.testing.assert_allclose(getattr(index, name).toarray(), expected, atol=1e-5)
    if "documents" in expected_results:
        assert list(index.documents.values()) == [
            *(Document(*fields) for fields in expected_results["documents"]),
            *added,
        ]
        hits = index.search(expected_results["words"][0], 10**4, mode="wmd", correct=False)
        spans = [[hit.id, *hit.span] for hit in hits if hit.id not in added_ids]
        assert sorted(spans) == expected_results["passages"]
    if "red tray" in expected_results:
        hits = index.search("red tray", 99, mode="vector", correct=False)
        actual = {(hit.id, hit.text): hit.score for hit in hits if hit.id not in added_ids}
        assert actual == pytest.approx(
            {(id, text): score for id, text, score in expected_results["red tray"]}, abs=1e-3
        )
    assert index.verify()["word_recall"] > 0.9


@pytest.mark.parametrize("sample", SAMPLE_NAMES)
def test_open_modifies_nothing_and_upgrade_loses_nothing(directory, sample):
    path = directory / f"{sample}.h5"
    initial_state = path.read_bytes(), path.stat().st_mtime_ns, list_file_names(directory)
    assert_matches_release(index := simindex.open(path))
    assert (path.read_bytes(), path.stat().st_mtime_ns, list_file_names(directory)) == initial_state
    assert index.info["format_version"] == 1
    index.upgrade()
    assert (index.info["format_version"], list_file_names(directory)) == (3, initial_state[2])
    assert_matches_release(simindex.open(path))
    upgraded_inode = path.stat().st_ino
    index.upgrade()
    assert path.stat().st_ino == upgraded_inode


@pytest.mark.parametrize("sample", [name for name in SAMPLE_NAMES if name != "words_only"])
def test_first_commit_converts_the_file_and_keeps_its_model(directory, sample):
    index, added = simindex.open(directory / f"{sample}.h5"), Document("red paper", "new")
    add_documents(index, added)
    assert index.info["format_version"] == 3
    assert_matches_release(index := simindex.open(index.path), [added])
    assert "new" in get_ids(index.search("red paper", 2))
    add_documents(index, *["the kettle boils"] * 30)
    assert "kettle" not in index.words


def test_first_commit_of_rules_converts_a_words_only_index(directory):
    with (index := simindex.open(directory / "words_only.h5")).writer() as writer:
        writer.protect(["routr"])
    assert (index := simindex.open(index.path)).info["format_version"] == 3
    assert index.correct("pw routr scaner zepelin").text == "password routr scanner zeppelin"


def test_rules_and_word_lists_survive_retraining(directory):
    index = simindex.open(directory / "journal.h5")
    for _ in ("converted", "retrained"):
        corrected = index.correct("pw asap routr scannr quoka").text
        assert corrected == "password soon routr scannr quokka"
        assert index.complete("quok") == ["quokka"]
        assert get_ids(index.search("plotter", where={"room": "A"})) == ["t0"]
        index.retrain()


def test_word_in_two_inverted_lists_is_returned_once(directory):
    with h5py.File(directory / "second_lists.h5") as hdf:
        assert "second_lists" in json.loads(hdf["manifest"][:].tobytes())["features"]
    index = simindex.open(directory / "second_lists.h5")
    assert "word_index" in index.info["bytes_by_part"]
    for word in index.words[:30]:
        actual, exact = (index.most_similar(word, topn=3, exact=flag) for flag in (False, True))
        assert len({neighbor.word for neighbor in actual}) == 3
        assert actual[0].score == pytest.approx(exact[0].score, abs=1e-5)


@pytest.mark.parametrize(("sample", "next_id"), [("journal", "3"), ("merged", "auto-0")])
def test_generated_ids_continue_without_reuse(directory, sample, next_id):
    assert add_documents(simindex.open(directory / f"{sample}.h5"), "one more") == [next_id]


def test_upgrade_of_encoder_vectors_needs_no_model(directory):
    model = shutil.move(directory / "model", directory / "elsewhere")
    simindex.open(directory / "encoder.h5").upgrade()
    assert_matches_release(simindex.open(directory / "encoder.h5", encoder=model))


def test_document_with_changed_passages_is_encoded_again(directory):
    model = shutil.move(directory / "model", directory / "elsewhere")
    with pytest.raises(simindex.SimIndexError, match="model"):
        simindex.open(directory / "emoji.h5")
    index = simindex.open(directory / "emoji.h5", encoder=model)
    assert sorted(get_ids(index.search("🚀", mode="keyword"))) == ["late", "stored"]
    hits = index.search("red ink paper tray physician", 99, mode="vector", correct=False)
    query, texts = (
        compute_mean_vector("red ink paper tray physician"),
        {hit.text: hit.score for hit in hits},
    )
    for text in ("red ink", "paper tray", "ink tray", "physician"):
        assert texts[text] == pytest.approx(query @ compute_mean_vector(text), abs=1e-3)


@pytest.mark.posix_only
def test_read_only_file_in_a_read_only_directory_opens(directory, monkeypatch):
    def open_read_only(path, flags, *args, real_open=os.open, **options):
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) and Path(path).is_relative_to(directory):
            raise PermissionError(13, "Permission denied")
        return real_open(path, flags, *args, **options)

    initial_state = (path := directory / "journal.h5").read_bytes()
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "open", open_read_only)  # root ignores file modes.
        assert_matches_release(index := simindex.open(path))
        index.refresh()
        for operation in (index.upgrade, index.compact, lambda: add_documents(index, "one more")):
            with pytest.raises(StorageError, match="Permission denied"):
                operation()
    assert path.read_bytes() == initial_state


def append_format_1_commit(path, operations):
    """Append `operations` to the journal, as a release that writes format 1 does."""
    with h5py.File(path) as hdf:
        start, journal = hdf["journal"].id.get_offset(), hdf["journal"][:].tobytes()
    [length] = struct.unpack_from("<Q", journal)
    lines = journal[8192 : 8192 + length] + json.dumps(operations).encode() + b"\n"
    mark = struct.pack("<QQ", len(lines), xxh3_64_intdigest(lines))
    mark += struct.pack("<Q", xxh3_64_intdigest(mark))
    with path.open("r+b") as file:
        for offset, data in ((8192, lines), (0, mark), (4096, mark)):
            write_at(file.fileno(), data, start + offset)


def test_upgrade_keeps_a_concurrent_commit_of_the_old_release(directory):
    index = simindex.open(directory / "merged.h5")
    append_format_1_commit(index.path, [["upsert", "The kettle leaks", "late", {}, "none"]])
    index.upgrade()
    assert get_ids(index.search("kettle", 1)) == ["late"]


def test_unknown_journal_operation_is_rejected(directory):
    append_format_1_commit(directory / "journal.h5", [["rename", ["t3"], {"t3": "t99"}]])
    with pytest.raises(FormatError, match="unknown operation 'rename'"):
        simindex.open(directory / "journal.h5")


@pytest.mark.parametrize("text", [b"The kettle is back", b"The laptop needs"])
def test_corrupt_file_is_not_converted(directory, text):
    path = directory / "journal.h5"
    path.write_bytes(path.read_bytes().replace(text, text.upper()))
    with pytest.raises(DamageError, match=r"journal\.h5 is damaged"):
        simindex.open(path)


def test_file_does_not_replace_a_document_with_the_same_name(directory):
    index = simindex.open(directory / "journal.h5")
    initial_state = {
        id: document.text
        for id, document in index.documents.items()
        if not document.metadata and "/" not in id
    }
    assert any(map(str.isdigit, initial_state))
    (directory / "new").mkdir()
    for id in initial_state:
        (directory / "new" / id).write_text("Minutes of a meeting about something else")
    with pytest.raises(InputError, match="stored without its path"), index.writer() as writer:
        writer.upsert(simindex.read(directory / "new"))
    assert {id: index.documents[id].text for id in initial_state} == initial_state
