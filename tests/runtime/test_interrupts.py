"""SIGINT at moments when Python alone would raise another exception, or not respond."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from llvmlite import binding

from simindex.runtime import interrupts, kernels
from simindex.runtime.kernels import kernel, subkernel

# The script is saved under the command's name, and sends SIGINT to itself.
SCRIPT = """
import signal, sys, threading
from pathlib import Path

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

def send_sigint():
    signal.raise_signal(signal.SIGINT)

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == "numpy" and sys.argv[1] == "importing":
            send_sigint()

sys.meta_path.insert(0, InterruptingFinder())
from simindex.cli import main
from simindex.runtime.interrupts import temporary_files
from simindex.runtime.parallel import run_concurrently

@main.command("converted")
def convert_interrupt():
    try:
        send_sigint()
    except KeyboardInterrupt:
        raise ImportError("as an extension module does") from None

@main.command("blocked")
def block_worker():
    temporary_files.add(path := Path("index.tmp"))
    path.touch()
    try:
        run_concurrently(2, lambda: (send_sigint(), threading.Event().wait()), int)
    finally:
        path.unlink()

main()
"""


@pytest.mark.parametrize("scenario", ["importing", "converted", "blocked"])
def test_the_command_exits_silently_and_leaves_no_files(tmp_path, monkeypatch, request, scenario):
    (script := tmp_path / "simindex").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    result = subprocess.run(
        [sys.executable, script, scenario],
        cwd=tmp_path,
        capture_output=True,
        timeout=60,
    )
    assert (result.returncode, result.stderr.strip()) == (130, b"")
    assert list(tmp_path.iterdir()) == [script]


def test_importing_the_package_does_not_install_a_handler():
    assert signal.getsignal(signal.SIGINT) is not interrupts._exit_immediately


@pytest.fixture
def default_handler():
    """Python's SIGINT handler, which a process that was started in the background lacks."""
    original = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, original) is signal.default_int_handler


@subkernel
def wait_for_flag(flags):
    """Set flags[0], and spin until another thread sets flags[1]."""
    flags[0] = 1
    while not flags[1]:
        flags[np.random.randint(2, 4)] += 1  # This may alias, so flags[1] is read again.


def return_scalar(flags) -> int:
    wait_for_flag(flags)
    return 1


def return_array(flags):
    wait_for_flag(flags)
    return flags[1:]


def return_tuple(flags):
    wait_for_flag(flags)
    return 1, flags[1:], flags[2:], flags


@pytest.mark.parametrize("function", [return_scalar, return_array, return_tuple])
def test_sigint_inside_a_kernel_raises_keyboard_interrupt(function, default_handler):
    def interrupt_kernel():
        while not flags[0]:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)
        flags[1] = 1

    compiled, flags = kernel(function), np.zeros(4, np.int64)
    compiled(np.ones(4, np.int64))
    threading.Thread(target=interrupt_kernel, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        compiled(flags)
        time.sleep(1)  # Otherwise the handler may not have run yet.


def test_sigint_during_code_generation_raises_keyboard_interrupt(
    uncached_kernel, default_handler, monkeypatch
):
    find_module = binding.ExecutionEngine._find_module_ptr

    def interrupt_ctypes_callback(engine, pointer):
        signal.raise_signal(signal.SIGINT)
        return find_module(engine, pointer)

    increment = uncached_kernel(lambda value: value + 1)
    with monkeypatch.context() as patch:
        # Patched when compilation begins: numba's own initialization is not of interest.
        arguments = binding.ExecutionEngine, "_find_module_ptr", interrupt_ctypes_callback
        patch.setattr(kernels, "compile_callbacks", [lambda: patch.setattr(*arguments)])
        with pytest.raises(KeyboardInterrupt):
            increment(1)
    assert increment(1) == 2
