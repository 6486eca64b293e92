"""Threads and processes that share an index."""

import os
import pickle
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

import simindex
from simindex.errors import BusyError, InputError, StorageError
from simindex.indexing.snapshot import Snapshot
from tests.live_index import (
    CORPUS,
    MODES,
    add_documents,
    build_small_index,
    get_ids,
    list_file_names,
)
from tools.faults.children import HANG_TIMEOUT_SECONDS, PROCESS_CONTEXT, ChildProcess, run_in_child
from tools.faults.history import WORDS, force_faiss, generate_records, generate_text

NOBODY_UID = 65534


@pytest.fixture
def index(tmp_path):
    return build_small_index(tmp_path)


def test_second_writer_waits_until_its_timeout(index):
    def hold_lock():
        with index.writer() as writer:
            writer.upsert([{"id": "first", "text": "scanner jammed"}])
            lock_held.set()
            may_exit.wait(HANG_TIMEOUT_SECONDS)

    def delete_first():
        with index.writer(HANG_TIMEOUT_SECONDS) as writer:
            writer.delete(["first"])

    lock_held, may_exit = PROCESS_CONTEXT.Event(), PROCESS_CONTEXT.Event()
    with ChildProcess(hold_lock) as first, ThreadPoolExecutor(1) as executor:
        assert lock_held.wait(HANG_TIMEOUT_SECONDS)
        second = executor.submit(delete_first)
        for operation in (lambda timeout: index.writer(timeout).__enter__(), index.compact):
            with pytest.raises(BusyError, match="another writer"):
                operation(timeout=0.05)
        assert simindex.open(index.path).search("printer")
        assert not second.done()
        may_exit.set()
        first.wait_for_result()
        second.result()
    assert len(index.documents) == len(CORPUS)


@pytest.mark.posix_only
def test_child_of_a_killed_writer_does_not_inherit_its_lock(index):
    def fork_and_pause():
        with index.writer():
            if not os.fork():
                started.set()
                may_exit.wait(HANG_TIMEOUT_SECONDS)
                os._exit(0)
            signal.pause()

    started, may_exit = PROCESS_CONTEXT.Event(), PROCESS_CONTEXT.Event()
    try:
        with ChildProcess(fork_and_pause):
            assert started.wait(HANG_TIMEOUT_SECONDS)
        with index.writer(timeout=0) as writer:
            writer.delete(["t0"])
    finally:
        may_exit.set()


@pytest.mark.parametrize("merge", ["compact", "retrain"])
def test_merges_lose_no_commit_of_other_processes(index, merge):
    def commit_documents():
        return [id for _ in range(10) for id in add_documents(index, "scanner jammed")]

    added_ids = run_in_child(
        commit_documents
    )  # This process has not refreshed since these commits.
    with ExitStack() as stack:
        writers = [stack.enter_context(ChildProcess(commit_documents)) for _ in range(2)]
        for _ in range(3):
            getattr(index, merge)()
        added_ids += [id for writer in writers for id in writer.wait_for_result()]
    index.refresh()
    assert sorted(get_ids(index.search("scanner", 99, mode="keyword"))) == sorted(added_ids)


def test_threads_and_forked_children_get_equal_results(tmp_path):
    def run_queries(index):
        results = [index.search(generate_text(3), 3, mode=mode) for mode in MODES]
        results += index.search_many([generate_text(seed) for seed in range(70)], 1, threads=2)
        return results, index.most_similar(WORDS[0], topn=3), index.suggest(WORDS[0][1:])

    with force_faiss():
        index = simindex.build(tmp_path / "i.h5", generate_records(2400), dim=16, threads=2)
    add_documents(index, f"zebra {generate_text(3)}")
    expected = run_queries(index)
    assert run_in_child(partial(run_queries, index)) == expected
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(run_queries, [simindex.open(index.path)] * 4)) == [expected] * 4


def test_threads_that_share_an_index_see_their_own_commits(index):
    def commit_and_search(_):
        [id] = add_documents(index, "scanner jammed")
        index.refresh()
        return id in get_ids(index.search("scanner", 99))

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(commit_and_search, range(20)))
    assert len(index.documents) == len(CORPUS) + 20


def test_slow_refresh_does_not_hide_a_later_commit(index, monkeypatch):
    def load_then_commit(*arguments):
        monkeypatch.undo()
        snapshot = Snapshot.load_latest(*arguments)
        writer = threading.Thread(
            target=add_documents, args=(index, {"id": "late", "text": "scanner"})
        )
        writer.start()
        writer.join()
        return snapshot

    monkeypatch.setattr(Snapshot, "load_latest", load_then_commit)
    index.refresh()
    assert "late" in index.documents


def test_unpickled_index_opens_the_latest_commit(index):
    pickled = pickle.dumps(index)
    added_ids = add_documents(index, "scanner jammed")
    assert run_in_child(lambda: get_ids(pickle.loads(pickled).search("scanner", 1))) == added_ids


def test_closed_index_raises_and_its_arrays_stay_valid(index):
    with index:
        vectors, total = index.vectors, index.vectors.sum()
    with pytest.raises(InputError, match="closed"):
        index.search("printer")
    assert vectors.sum() == total


@pytest.mark.parametrize(
    ("directory_mode", "file_mode"), [(0o555, 0o666), (0o777, 0o444)], ids=["directory", "file"]
)
@pytest.mark.posix_only
def test_read_only_index_serves_queries_and_rejects_writes(directory_mode, file_mode):
    def use_index():
        if os.geteuid() == 0:  # root ignores file permissions.
            os.setuid(NOBODY_UID)
        index = simindex.open(path)
        for operation in (lambda: add_documents(index, "tray empty"), index.compact, index.retrain):
            with pytest.raises(StorageError, match="Permission denied"):
                operation()
        return index.search("scanner")

    # pytest's temporary directories are inaccessible to other users.
    with tempfile.TemporaryDirectory() as directory:
        index = build_small_index(Path(directory))
        index.retrain()  # The child may lack the permission to import modules.
        add_documents(index, "scanner jammed")
        expected, path = index.search("scanner"), index.path
        path.chmod(file_mode)
        path.parent.chmod(directory_mode)
        assert run_in_child(use_index) == expected
        assert list_file_names(path.parent) == ["index.h5"]
