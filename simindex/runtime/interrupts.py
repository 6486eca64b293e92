"""SIGINT handling. Only the `simindex` command replaces the handler for its whole run."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

# What shells report for a process that was terminated by SIGINT.
SIGINT_EXIT_STATUS = 130
# The time that a command gets to unwind. A kernel or another thread may take longer to return.
_GRACE_PERIOD_SECONDS = 1.0
_SHOW_CURSOR = b"\x1b[?25h\n"

# Files to delete if the command does not unwind within the grace period.
temporary_files: set[os.PathLike[str]] = set()


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Postpone the SIGINT handler, and so KeyboardInterrupt, until the block exits."""
    handler = signal.getsignal(signal.SIGINT)
    # Python runs signal handlers only on the main thread.
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pending: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: pending.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(signal.SIGINT, pending[0])


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """In the command, make SIGINT unwind the block and exit silently within about a second."""
    if signal.getsignal(signal.SIGINT) is not _exit_immediately:
        yield
        return
    interrupted = threading.Event()

    def raise_interrupt(*_: object) -> None:
        if not interrupted.is_set():  # A second signal must not abort the cleanup.
            interrupted.set()
            sys.unraisablehook = threading.excepthook = _ignore_exception
            raise KeyboardInterrupt

    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor)
    threading.Thread(target=_run_watchdog, args=[read_descriptor], daemon=True).start()
    try:
        signal.signal(signal.SIGINT, raise_interrupt)
        yield
    finally:
        signal.signal(signal.SIGINT, _exit_immediately)
        # Libraries may convert the KeyboardInterrupt to another exception, or swallow it.
        if interrupted.is_set():
            os._exit(SIGINT_EXIT_STATUS)


def _run_watchdog(wakeup_descriptor: int) -> None:
    """Terminate the process when the grace period after a SIGINT has expired.

    Python runs handlers only between bytecodes of the main thread, but writes the signal's number
    to the wakeup descriptor immediately.
    """
    while os.read(wakeup_descriptor, 1) != bytes([signal.SIGINT]):
        pass
    time.sleep(_GRACE_PERIOD_SECONDS)
    # For an index this is equivalent to SIGKILL, which loses no commit.
    for path in list(temporary_files):
        with suppress(OSError):
            os.unlink(path)  # noqa: PTH108
    if os.isatty(2):  # A progress bar may have hidden the cursor.
        os.write(2, _SHOW_CURSOR)
    os._exit(SIGINT_EXIT_STATUS)


def _exit_immediately(*_: object) -> None:
    os._exit(SIGINT_EXIT_STATUS)


def _ignore_exception(_: object) -> None:
    pass


def exit_on_interrupt() -> None:
    """Make SIGINT terminate the process silently, unless it is ignored or has a custom handler."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # Only the main thread may install a handler.
            signal.signal(signal.SIGINT, _exit_immediately)
