"""Child processes whose crashes and hangs are detected. Forked ones inherit compiled kernels."""

import io
import multiprocessing
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

import cloudpickle

from tools.faults.history import InvariantError, check_invariant

PROCESS_CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")
HANG_TIMEOUT_SECONDS = 120


class _Closure:
    """Lets a spawned process run a local function, which `pickle` rejects."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function

    def __call__(self) -> None:
        self._function()

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()

        class Pickler(cloudpickle.Pickler):
            # multiprocessing's reducers pass pipes and shared memory to the child.
            dispatch_table = cloudpickle.Pickler.dispatch_table.new_child(
                dict(ForkingPickler(buffer).dispatch_table)
            )

        Pickler(buffer).dump(self._function)
        return cloudpickle.loads, (buffer.getvalue(),)


class ChildProcess[Result]:
    """Runs `function`, and is killed when the `with` block ends."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self._receiver, sender = PROCESS_CONTEXT.Pipe(duplex=False)

        def run_function() -> None:
            try:
                sender.send((function(), None))
            except Exception:
                sender.send((None, traceback.format_exc()))

        self._process = PROCESS_CONTEXT.Process(target=_Closure(run_function))
        self._process.start()
        sender.close()

    def is_finished(self) -> bool:
        return self._wait(0)

    def _wait(self, timeout: float) -> bool:
        return bool(wait([self._receiver], timeout))

    def wait_for_result(self) -> Result:
        check_invariant(self._wait(HANG_TIMEOUT_SECONDS), "the child process hangs")
        result: Result
        try:
            result, error = self._receiver.recv()
        except EOFError:
            self._process.join()
            raise InvariantError(f"the child exited with code {self._process.exitcode}") from None
        check_invariant(error is None, error)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self._receiver.close()


def run_in_child[Result](function: Callable[[], Result]) -> Result:
    with ChildProcess(function) as child:
        return child.wait_for_result()
