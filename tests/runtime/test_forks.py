"""Forks that coincide with a compilation or an import on another thread."""

import importlib
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

from simindex.runtime import kernels
from simindex.runtime.parallel import run_concurrently


def fork_during(job, started):
    """Fork while a thread runs `job`, and return the exit status of a child that runs it too."""
    thread = threading.Thread(target=job)
    thread.start()
    assert started.wait(60)
    if not (child_pid := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(job())
        finally:
            os._exit(1)
    thread.join()
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])


@pytest.mark.posix_only
def test_a_child_forked_during_a_compilation_does_not_deadlock(uncached_kernel, monkeypatch):
    started, get_first = threading.Event(), uncached_kernel(lambda values: values[0])
    monkeypatch.setattr(kernels, "compile_callbacks", [started.set, lambda: time.sleep(0.1)])
    assert fork_during(lambda: get_first(np.array([7])), started) == 7


@pytest.mark.posix_only
def test_a_child_forked_during_an_import_does_not_deadlock(tmp_path, monkeypatch):
    def import_status():
        return importlib.import_module("slow_import").STATUS

    monkeypatch.setattr(sys, "started", threading.Event(), raising=False)
    (tmp_path / "slow_import.py").write_text(
        "import sys, time; sys.started.set(); time.sleep(0.1); STATUS = 7"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert fork_during(lambda: run_concurrently(1, import_status)[0], sys.started) == 7
