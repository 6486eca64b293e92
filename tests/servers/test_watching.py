import logging
import shutil
import time

import pytest

import simindex
from simindex.errors import InputError
from simindex.servers.live_index import LiveIndex
from simindex.servers.watching import watch_directory


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_document(index, id):
    wait_until(lambda: index.refresh() or id in index.documents)


def test_changes_before_and_after_the_start_are_synced(create_site, caplog):
    index = create_site()
    directory = index.path.parent
    (directory / "early.txt").write_text("Saved before the start.")
    with watch_directory(index.path, directory):
        wait_for_document(index, "early.txt")
        with index.writer():  # The sync times out on the lock, and must retry without an event.
            (directory / "sub").mkdir()
            (directory / "sub" / "late.txt").write_text("Saved afterwards.")
            wait_until(lambda: "Not synced" in caplog.text)
        wait_for_document(index, "sub/late.txt")


def test_a_refused_sync_is_not_forced_and_a_new_directory_is_watched(tmp_path, caplog):
    (directory := tmp_path / "docs").mkdir()
    (directory / "a.txt").write_text("The printer is offline.")
    index = simindex.build(tmp_path / "docs.h5", simindex.read(directory))
    with watch_directory(index.path, directory):
        (directory / "a.txt").unlink()
        wait_until(lambda: "force" in caplog.text)
        index.refresh()
        assert list(index.documents) == ["a.txt"]
        shutil.rmtree(directory)
        directory.mkdir()
        (directory / "a.txt").write_text("The printer is offline.")
        for name in "b.txt", "c.txt":
            (directory / name).write_text(f"This is {name}.")
            wait_for_document(index, name)


def test_a_missing_directory_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs a directory"):
        watch_directory(tmp_path / "docs.h5", tmp_path / "missing").__enter__()


def test_the_last_commit_is_served_while_the_file_is_missing(create_site, caplog):
    live_index = LiveIndex(create_site())
    try:
        live_index.path.unlink()
    except PermissionError:
        pytest.skip("this system cannot delete an open file")
    for _ in range(2):
        assert live_index.refresh_index().search("toner")
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
