"""The index file: write order, corruption, invalid paths and replacement."""

import errno
import gc
import json
import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest

import simindex
from simindex import SimIndexError
from simindex.errors import (
    DamageError,
    ExistingFileError,
    FormatError,
    InputError,
    MissingFileError,
    StorageError,
)
from simindex.runtime import system
from tests.live_index import (
    CORPUS,
    LINES,
    MODES,
    add_documents,
    build_small_index,
    delete_documents,
    get_ids,
    list_file_names,
)


@pytest.fixture
def index(tmp_path):
    return build_small_index(tmp_path, auto_retrain=False)


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    with path.open("r+b") as file:  # Windows cannot truncate a mapped file.
        file.write(data)


def get_dataset_offset(path, name):
    with h5py.File(path) as hdf:
        return hdf[name].id.get_offset()


def test_copy_of_the_file_has_every_commit(index, tmp_path):
    added_ids = add_documents(index, "scanner jammed")
    assert list_file_names(tmp_path) == ["index.h5"]
    (tmp_path / "elsewhere").mkdir()
    copy = simindex.open(shutil.copy(index.path, tmp_path / "elsewhere"))
    index.path.unlink()
    assert get_ids(copy.search("scaner", 1, rerank="wmd")) == added_ids
    assert copy.most_similar("printer") == index.most_similar("printer")
    copy.verify()


def test_plain_h5py_reads_the_file(index):
    add_documents(index, "scanner jammed")
    with h5py.File(index.path) as hdf:
        np.testing.assert_array_equal(hdf["words/vectors"], index.vectors)
        segment = json.loads(hdf["manifest"][:].tobytes())["commit"]["segment"]
        assert segment["documents"] == len(CORPUS)
        assert hdf["documents/text/bytes"][:].tobytes().decode() == "".join(LINES * 3)
    assert index.info["segments"] == 2


def test_short_writes_are_retried(tmp_path, monkeypatch):
    write = system.write_some
    monkeypatch.setattr(
        system, "write_some", lambda file, data, offset: write(file, data[:20], offset)
    )
    added_ids = add_documents(index := build_small_index(tmp_path), "scanner jammed")
    assert get_ids(index.search("scanner", 1)) == added_ids
    index.verify()


def test_directory_fsync_is_optional(tmp_path, monkeypatch):
    def fake_fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fake_fsync)
    build_small_index(tmp_path).verify()


@pytest.mark.posix_only
def test_data_is_synced_before_the_pointers_to_it(index, monkeypatch):
    """The page cache survives a kill, so only the call order shows safety against power loss."""
    calls = []

    def record_calls(name, function):
        monkeypatch.setattr(os, name, lambda *values: (calls.append(name), function(*values))[1])

    for name in ("pwrite", "fsync", "replace"):
        record_calls(name, getattr(os, name))
    add_documents(index, "scanner jammed")
    assert calls == ["pwrite", "fsync", "pwrite", "pwrite", "fsync"]
    index.compact()
    assert calls[-4:] == ["pwrite", "fsync", "replace", "fsync"]


def test_frame_without_a_commit_mark_is_ignored(index):
    initial_data = index.path.read_bytes()
    add_documents(
        index, {"id": "lost", "text": "a long record whose commit mark was never written"}
    )
    with index.path.open("r+b") as file:
        file.write(initial_data)
    index = simindex.open(index.path)
    add_documents(index, {"id": "new", "text": "short"})
    assert list(simindex.open(index.path).documents)[len(CORPUS) :] == ["new"]
    index.verify()


@pytest.mark.parametrize("corruption", ["flipped", "truncated"])
def test_corrupt_header_of_the_last_commit_is_reported(index, corruption):
    add_documents(index, "scanner jammed")
    if corruption == "flipped":
        flip_bit(index.path, -20)
    else:
        index.close()
        os.truncate(index.path, index.path.stat().st_size - 1)
    with pytest.raises(DamageError, match="journal"):
        simindex.open(index.path)


def test_corrupt_text_is_never_returned_or_merged(index):
    [id] = add_documents(index, "scanner jammed")
    flip_bit(index.path, index.path.read_bytes().index(b"scanner jammed"))
    index = simindex.open(index.path)
    for operation in (
        lambda: index.documents[id],
        lambda: index.search("scanner"),
        lambda: add_documents(index, "a larger commit merges the smaller segment " * 90),
        index.verify,
        index.compact,
    ):
        with pytest.raises(DamageError, match="documents/text"):
            operation()


@pytest.mark.parametrize("mark", [0, 4096])
def test_one_corrupt_commit_mark_loses_no_commit(index, mark):
    [id] = add_documents(index, "scanner jammed")
    flip_bit(index.path, get_dataset_offset(index.path, "journal") + mark)
    assert id in simindex.open(index.path).documents
    with pytest.raises(DamageError, match="journal"):
        index.verify()


@pytest.mark.parametrize("name", ["documents/text/bytes", "words/vectors", "cooccurrence/counts"])
def test_merge_does_not_give_corrupt_data_a_new_checksum(index, name):
    add_documents(index, "scanner jammed")
    flip_bit(index.path, get_dataset_offset(index.path, name))
    with pytest.raises(DamageError, match=name):
        simindex.open(index.path).compact()


def test_non_index_file_is_rejected_and_never_replaced(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("id,text\n" * 500)
    (tmp_path / "directory").mkdir()
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    h5py.File(tmp_path / "other.h5", "w").close()
    for path in list(tmp_path.iterdir()):
        with pytest.raises(FormatError, match="not a simindex index"):
            simindex.open(path)
        with pytest.raises(ExistingFileError, match="not a simindex index"):
            simindex.build(path, LINES, overwrite=True)


def test_invalid_paths_raise_simindex_errors(index, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    cases = {
        tmp_path / "absent/i.h5": MissingFileError,
        index.path / "i.h5": StorageError,
        tmp_path / ("x" * 300): StorageError,
        tmp_path / "loop": SimIndexError,
        tmp_path / "a\0b": InputError,
    }
    for path, error in cases.items():
        with pytest.raises(error):
            simindex.open(path)
        with pytest.raises(error):
            simindex.build(path, LINES)
    with pytest.raises(ExistingFileError, match="overwrite=True"):
        simindex.build(index.path, LINES)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("simindex.storage.hdf5.FORMAT_VERSION", 2, "format version 3"),
        ("simindex.analysis.tokenizer.VERSION", 0, "tokenizer"),
    ],
)
def test_file_from_a_newer_release_requires_an_upgrade(index, monkeypatch, name, value, message):
    monkeypatch.setattr(name, value)
    with pytest.raises(FormatError, match=f"{message}.*upgrade"):
        simindex.open(index.path)


@pytest.mark.parametrize(
    "reference_type", ["external link", "soft link", "external storage", "virtual"]
)
def test_references_to_external_data_are_rejected(index, tmp_path, reference_type):
    other, name, size = str(tmp_path / "other.h5"), "words/norms", len(index.words)
    shutil.copy(index.path, other)
    with h5py.File(index.path, "r+") as hdf:
        del hdf[name]
        if reference_type == "external link":
            hdf[name] = h5py.ExternalLink(other, name)
        elif reference_type == "soft link":
            hdf[name] = h5py.SoftLink("/words/counts")
        elif reference_type == "external storage":
            hdf.create_dataset(name, (size,), "f4", external=[(other, 0, 4 * size)])
        else:
            layout = h5py.VirtualLayout((size,), "f4")
            layout[:] = h5py.VirtualSource(other, name, (size,))
            hdf.create_virtual_dataset(name, layout)
    with pytest.raises(FormatError, match=f"{name} is (a link|not stored in the file)"):
        simindex.open(index.path)


def test_replacement_keeps_permissions_and_follows_a_symlink(index, tmp_path):
    index.path.chmod(0o640)
    (link := tmp_path / "link.h5").symlink_to(index.path)
    linked = simindex.build(link, ["scanner jammed"], overwrite=True)
    add_documents(linked, "tray empty")
    linked.compact()
    assert link.is_symlink()
    assert stat.S_IMODE(index.path.stat().st_mode) == 0o640
    assert len(simindex.open(index.path).documents) == 2


def test_refresh_follows_a_retargeted_symlink(index, tmp_path):
    (link := tmp_path / "link.h5").symlink_to(index.path)
    linked = simindex.open(link)
    link.unlink()
    link.symlink_to(simindex.build(tmp_path / "next.h5", ["scanner jammed"]).path)
    linked.refresh()
    assert len(linked.documents) == 1


@pytest.mark.parametrize("size", [1, 300_000], ids=["commit", "merge"])
@pytest.mark.posix_only
def test_file_replaced_during_a_transaction_is_not_modified(index, tmp_path, size):
    other = simindex.build(tmp_path / "next.h5", ["scanner jammed"]).path
    initial_data = other.read_bytes()

    def replace_during_transaction():
        with index.writer() as writer:
            writer.upsert(["x" * size])
            other.replace(index.path)

    with pytest.raises(StorageError, match="replaced the file"):
        replace_during_transaction()
    assert index.path.read_bytes() == initial_data


@pytest.mark.parametrize("source", ["documents", "progress"])
@pytest.mark.parametrize(
    "error",
    [KeyboardInterrupt(), FileNotFoundError("from user code"), ConnectionError(), ValueError()],
)
def test_failed_build_propagates_the_error_and_leaves_no_files(index, tmp_path, source, error):
    def generate_documents():
        yield from LINES
        if source == "documents":
            raise error

    def report_progress(stage, _):
        if stage == "Writing":
            raise error

    initial_data = index.path.read_bytes()
    for path in (index.path, tmp_path / "new.h5"):
        with pytest.raises(type(error)) as exception_info:
            simindex.build(path, generate_documents(), overwrite=True, progress=report_progress)
        assert exception_info.value is error
    assert index.path.read_bytes() == initial_data
    assert list_file_names(tmp_path) == ["index.h5"]


@pytest.mark.posix_only
def test_replaced_files_are_closed_without_the_garbage_collector(index):
    reader, descriptor_counts = simindex.open(index.path), []
    gc.collect()
    gc.disable()
    try:
        for _ in range(5):
            delete_documents(index, *add_documents(index, "scanner jammed", "tray empty")[:1])
            for _ in ("appended", "merged"):
                reader.refresh()
                for mode in MODES:
                    reader.search("printr tray", mode=mode, where={"team": "it"})
                reader.most_similar("printer")
                reader.correct("printr")
                reader.suggest("printr")
                reader.complete("pr")
                index.compact()
            descriptor_counts.append(len(list_file_names(Path("/dev/fd"))))
    finally:
        gc.enable()
    assert descriptor_counts[-1] == descriptor_counts[1]
