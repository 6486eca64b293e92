"""Context managers that clean up even if Ctrl-C interrupts the `with` protocol itself.

`KeyboardInterrupt` can be raised at the end of a Python `__enter__` or at the start of a Python
`__exit__`, where no `try` block covers it. `contextlib.contextmanager` then leaves its generator
suspended for as long as the traceback exists, which in a REPL or a notebook is indefinitely.
"""

import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, cast


class _GuardedExit:
    """A descriptor for `__exit__` that detects the end of the `with` statement.

    The statement holds the only reference to the bound callable, and drops it however it ends. A
    traceback does not retain the callable, because calling a `partial` creates no frame.
    """

    def __get__(self, manager: _GuardedContext | None, owner: type) -> Callable[..., Any]:
        if manager is None:  # `ExitStack` looks the method up on the class.
            return _GuardedContext.exit_block
        bound_exit, generator = partial(manager.exit_block), manager.generator
        if not generator.gi_suspended:  # The `with` statement looks it up before `__enter__`.
            manager.guard = weakref.ref(
                bound_exit, lambda _: generator.gi_suspended and generator.close()
            )
        return bound_exit


class _GuardedContext:
    def __init__(self, generator: Generator[Any]) -> None:
        self.generator: Any = generator
        self.guard: weakref.ref[Any] | None = None
        self._context = contextmanager(lambda: generator)()

    def __enter__(self) -> Any:
        return self._context.__enter__()

    def exit_block(self, *exception_info: Any) -> bool | None:
        is_suppressed = self._context.__exit__(*exception_info)
        self.guard = None  # Cancel the callback: an interrupt inside it would be discarded.
        return is_suppressed

    __exit__ = _GuardedExit()


def interrupt_safe_contextmanager[**Parameters, Value](
    function: Callable[Parameters, Iterator[Value]],
) -> Callable[Parameters, AbstractContextManager[Value]]:
    """Like `contextlib.contextmanager`, but the generator never outlives the `with` statement.

    If an interrupt prevents the normal exit, the generator receives `GeneratorExit` at its `yield`.
    """

    @wraps(function)
    def create_context(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        return _GuardedContext(cast("Generator[Value]", function(*args, **kwargs)))

    return create_context
