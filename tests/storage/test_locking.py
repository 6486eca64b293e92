"""The write lock: fairness, hard links, and its release after Ctrl-C."""

import errno
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count

import h5py
import pytest

import simindex
from simindex.errors import BusyError, StorageError
from simindex.runtime import system
from simindex.runtime.properties import lazy_property
from simindex.storage import locking
from simindex.storage.locking import acquire_write_lock
from tests.live_index import CORPUS, add_documents, build_small_index, list_file_names
from tools.faults.children import ChildProcess


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "i.h5").write_bytes(b"content")
    return path


@pytest.fixture
def linked_indexes(tmp_path):
    """One index file, opened through two hard links in different directories."""
    index = build_small_index(tmp_path)
    (link := tmp_path / "other" / "link.h5").parent.mkdir()
    link.hardlink_to(index.path)
    return index, simindex.open(link)


def read_added_ids(index):
    return list(simindex.open(index.path).documents)[len(CORPUS) :]


def assert_lock_is_free(path):
    with acquire_write_lock(path, 0):
        pass


def test_queued_writer_precedes_one_that_reacquires(path):
    order = []

    def wait_for_lock():
        with acquire_write_lock(path, 60):
            order.append("queued")

    thread = threading.Thread(target=wait_for_lock)
    with acquire_write_lock(path, 0):
        thread.start()
        while not (path.parent / ".i.h5.next").exists():
            time.sleep(0.001)
        time.sleep(0.05)
    with acquire_write_lock(path, 60):
        order.append("reacquired")
    thread.join()
    assert order == ["queued", "reacquired"]
    assert list(path.parent.iterdir()) == [path]


def test_timed_out_killed_or_suspended_waiter_blocks_no_writer(path, monkeypatch):
    with acquire_write_lock(path, 0), pytest.raises(BusyError), acquire_write_lock(path, 0.01):
        pass
    (queue_path := path.parent / ".i.h5.next").touch(exist_ok=False)
    assert_lock_is_free(path)
    monkeypatch.setattr(locking, "_STALL_TIMEOUT_SECONDS", 0.01)
    with system.open_lock_file(queue_path) as suspended_waiter:
        assert system.try_lock_file(suspended_waiter)
        with acquire_write_lock(path, 60):
            assert not queue_path.exists()


@pytest.mark.parametrize("has_ofd_locks", [True, pytest.param(False, marks=pytest.mark.posix_only)])
def test_writers_on_two_hard_links_exclude_each_other(linked_indexes, monkeypatch, has_ofd_locks):
    def reject_command(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    if not has_ofd_locks:
        monkeypatch.setattr("fcntl.fcntl", reject_command)
    first, second = linked_indexes
    with first.writer() as writer:
        writer.upsert([{"id": "first", "text": "scanner jammed"}])
        with pytest.raises(BusyError, match="another writer"), second.writer(timeout=0.01):
            pass
        with pytest.raises(BusyError, match="another writer"):
            second.compact(timeout=0)
    add_documents(second, {"id": "second", "text": "tray empty"})
    assert read_added_ids(first) == read_added_ids(second) == ["first", "second"]
    assert list_file_names(second.path.parent) == ["link.h5"]


@pytest.mark.skipif(sys.platform != "linux", reason="it requires open file description locks")
def test_hard_link_created_during_a_transaction_is_locked(path):
    with acquire_write_lock(path, 0):
        (link := path.with_name("link.h5")).hardlink_to(path)
        with pytest.raises(BusyError):
            assert_lock_is_free(link)


def test_processes_on_two_hard_links_lose_no_commit(linked_indexes):
    """Without the second link, these commits would retrain the model and replace the file."""

    def commit_documents(index):
        return [id for _ in range(10) for id in add_documents(index, "the scanner is jammed again")]

    first, second = linked_indexes
    added_ids = commit_documents(first)
    with ChildProcess(lambda: commit_documents(second)) as child:
        added_ids += commit_documents(first) + child.wait_for_result()
    assert len(set(added_ids)) == 30
    assert sorted(read_added_ids(first)) == sorted(read_added_ids(second)) == sorted(added_ids)
    assert first.info["retrain_due"]
    for index in linked_indexes:  # Windows may defer the deletion of an open file.
        index.close()
    second.path.unlink()
    first = simindex.open(first.path)
    add_documents(first, "tray empty")
    assert not first.info["retrain_due"]


def test_explicit_merge_detaches_a_hard_link_and_loses_no_commit(linked_indexes):
    def commit_through_other_link(stage, _):
        if stage == "Writing":
            waiting_commits.append(
                executor.submit(add_documents, second, {"id": "b", "text": "ink"})
            )
            time.sleep(0.05)
            assert not waiting_commits[0].done()

    first, second = linked_indexes
    add_documents(second, {"id": "shared", "text": "scanner jammed"})
    waiting_commits = []
    with ThreadPoolExecutor(1) as executor:
        first.compact(progress=commit_through_other_link)
    assert waiting_commits[0].result() == ["b"]
    add_documents(first, {"id": "a", "text": "toner"})
    assert (read_added_ids(first), read_added_ids(second)) == (["shared", "a"], ["shared", "b"])


def test_commit_by_a_writer_without_the_inode_lock_is_not_overwritten(linked_indexes, monkeypatch):
    def commit_concurrently():
        with first.writer() as writer:
            writer.upsert([{"id": "rejected", "text": "scanner jammed"}])
            add_documents(second, {"id": "acknowledged", "text": "tray empty"})

    first, second = linked_indexes
    monkeypatch.setattr(system, "try_lock_inode", lambda _: True)
    with pytest.raises(StorageError, match="committed without the write lock"):
        commit_concurrently()
    assert read_added_ids(first) == ["acknowledged"]


@pytest.mark.posix_only
def test_h5py_readers_and_the_writer_do_not_block_each_other(tmp_path):
    index = build_small_index(tmp_path)
    with h5py.File(index.path), index.writer(timeout=0) as writer:
        writer.delete(["t0"])
    with index.writer(), h5py.File(index.path) as hdf:
        assert hdf.attrs["format_version"] == index.info["format_version"]


@pytest.mark.posix_only
def test_inherited_descriptor_does_not_extend_the_lock(path):
    with acquire_write_lock(path, 0):
        copies = [os.dup(file.fileno()) for file in system.posix._lock_files if not file.closed]
    assert len(copies) == 2
    assert_lock_is_free(path)
    for descriptor in copies:
        os.close(descriptor)


def test_lock_can_be_entered_through_an_exit_stack(path):
    with ExitStack() as stack:
        stack.enter_context(acquire_write_lock(path, 0))
        with pytest.raises(BusyError):
            assert_lock_is_free(path)
    assert_lock_is_free(path)


def interrupt_at(event_number, operation, is_eligible=lambda frame: True):
    """Raise KeyboardInterrupt at the given event of `operation`. Return it, if that was reached.

    The events are those where CPython runs signal handlers: a Python function starts or resumes,
    or a C function has returned. The exception retains its traceback, as it does in a REPL.
    """
    event_numbers, interrupts = count(), []

    def handle_event(frame, event, _):
        is_counted = event in ("call", "c_return") and is_eligible(frame)
        if is_counted and next(event_numbers) == event_number:
            interrupts.append(KeyboardInterrupt())
            raise interrupts[0]

    try:
        sys.setprofile(handle_event)
        operation()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return interrupts[0] if interrupts else None


LOCKING_MODULES = {
    "simindex.index.writing",
    "simindex.indexing.transaction",
    "simindex.indexing.writer",
    "simindex.runtime.cleanup",
    "simindex.storage.locking",
    "simindex.runtime.system.posix",
    "simindex.runtime.system.windows",
}


def is_transaction_frame(frame):
    """Select the code that takes locks, and the `with` protocol around that code."""
    module = frame.f_globals.get("__name__")
    if module == "contextlib":
        caller = frame.f_back.f_globals.get("__name__")
        return caller in (__name__, "simindex.index.writing", "simindex.runtime.cleanup")
    return module in LOCKING_MODULES


# An interrupt directly after `open` leaves that file, still unlocked, to the garbage collector.
ignore_unclosed_files = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@ignore_unclosed_files
@pytest.mark.parametrize(
    ("stride", "is_eligible"),
    [(1, is_transaction_frame), (61, lambda frame: True)],
    ids=["every event of the transaction", "a sample of all events"],
)
def test_interrupted_commit_releases_the_lock_and_is_atomic(
    tmp_path, monkeypatch, stride, is_eligible
):
    def commit_document():
        with index.writer() as writer:
            writer.upsert([{"id": "new", "text": "scanner jammed"}])

    index = build_small_index(tmp_path, auto_retrain=False)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    initial_data, outcomes = index.path.read_bytes(), set()
    commit_document()  # Import and compile first.
    for event_number in count(0, stride):
        system.remove_file(index.path)
        index.path.write_bytes(initial_data)
        index.refresh()
        if not (interrupt := interrupt_at(event_number, commit_document, is_eligible)):
            break
        assert_lock_is_free(index.path)
        assert list_file_names(tmp_path) == ["index.h5"], interrupt.__traceback__
        index.refresh()
        outcomes.add(tuple(index.documents)[len(CORPUS) :])
    assert outcomes == {(), ("new",)}


@ignore_unclosed_files
@pytest.mark.parametrize("operation", ["retrain", "build"])
def test_interrupted_rewrite_releases_the_lock(tmp_path, operation):
    def rewrite_file():
        if operation == "retrain":
            index.retrain(threads=1)
        else:
            build_small_index(tmp_path, overwrite=True, threads=1)

    index = build_small_index(tmp_path)
    rewrite_file()
    for event_number in count(0, 101):
        if not (interrupt := interrupt_at(event_number, rewrite_file, is_transaction_frame)):
            break
        assert_lock_is_free(index.path)
        assert list_file_names(tmp_path) == ["index.h5"], interrupt.__traceback__
        assert len(simindex.open(index.path)) == len(CORPUS)
    assert event_number > 500


def test_interrupted_lazy_property_can_be_read_again():
    class Holder:
        @lazy_property
        def value(self):
            return 1

    for event_number in count():
        holder = Holder()
        if not interrupt_at(event_number, partial(getattr, holder, "value")):
            break
        assert holder.value == 1
    assert event_number > 3
