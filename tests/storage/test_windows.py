"""Windows's restrictions on replacing a file. On other systems they are simulated."""

import errno
import sys
import threading
from contextlib import contextmanager
from unittest.mock import patch

import pytest

import simindex
from simindex.errors import BusyError
from simindex.indexing import merge_policy
from simindex.runtime import system
from tests.live_index import CORPUS, add_documents, build_small_index, list_file_names

LARGE_TEXT = "the scanner is jammed again " * 100  # Enough for a commit to retrain the model.


@pytest.fixture
def index(tmp_path):
    return build_small_index(tmp_path)


@contextmanager
def open_without_sharing(path):
    """Act as a program that opens `path` without FILE_SHARE_DELETE."""
    if sys.platform == "win32":
        with path.open("rb"):
            yield
        return
    with (
        patch.object(system, "can_replace", lambda _: False),
        patch.object(merge_policy, "can_replace", lambda _: False),
        patch.object(system, "replace_file", side_effect=BlockingIOError(errno.EAGAIN, "in use")),
    ):
        yield


@pytest.mark.parametrize("is_detected_early", [True, False])
def test_commit_succeeds_and_its_merge_is_deferred(index, tmp_path, is_detected_early):
    with (
        open_without_sharing(index.path),
        patch.object(
            merge_policy,
            "can_replace",
            merge_policy.can_replace if is_detected_early else lambda _: True,
        ),
    ):
        ids = add_documents(index, LARGE_TEXT)
    assert (index.info["segments"], index.info["retrain_due"]) == (2, True)
    assert list_file_names(tmp_path) == ["index.h5"]
    ids += add_documents(index, "tray empty")
    assert (index.info["segments"], index.info["retrain_due"]) == (1, False)
    assert list(simindex.open(index.path).documents)[len(CORPUS) :] == ids
    index.verify()


def test_explicit_merge_waits_and_does_not_block_commits(index):
    with open_without_sharing(index.path):
        with pytest.raises(BusyError, match="another program has it open"):
            index.compact(timeout=0.01)
        (merge := threading.Thread(target=simindex.open(index.path).compact)).start()
        [id] = add_documents(index, "tray empty")
        assert merge.is_alive()
    merge.join()
    index.refresh()
    assert (index.info["segments"], id in index.documents) == (1, True)


def test_readers_do_not_prevent_a_merge_and_keep_their_state(index):
    reader = simindex.open(index.path)
    add_documents(index, LARGE_TEXT)
    assert index.info["segments"] == 1
    reader.verify()
    assert len(reader) == len(CORPUS)
    reader.refresh()
    assert len(reader) == len(CORPUS) + 1


def test_crash_between_the_two_renames_loses_nothing(index, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "HAS_ATOMIC_REPLACE", False)
    ids = add_documents(index, "tray empty")
    index.path.rename(tmp_path / ".index.h5.old")
    (tmp_path / ".index.h5.tmp").write_bytes(b"the new file")
    recovered = simindex.open(index.path)
    ids += add_documents(recovered, "toner low")
    assert list_file_names(tmp_path) == ["index.h5"]
    assert list(simindex.open(index.path).documents)[len(CORPUS) :] == ids


@pytest.mark.windows_only
def test_replacement_keeps_the_access_control_list(index):
    def read_dacl():
        return system.windows._read_security(index.path, system.windows._DACL_INFORMATION)

    expected = read_dacl()
    index.retrain()
    assert read_dacl() == expected
