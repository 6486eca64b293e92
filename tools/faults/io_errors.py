"""System calls that fail at each step of an operation, and file systems that run out of space."""

import errno
import os
import random
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any
from unittest.mock import patch

from simindex.errors import StorageError
from simindex.runtime import system
from tools.faults import history
from tools.faults.children import run_in_child
from tools.faults.history import check_invariant, read_verified_step

Fault = Callable[[], AbstractContextManager[object]]

# The module of each function that is made to fail.
_SYSCALLS: dict[str, Any] = {"write_some": system, "fsync": os}
if sys.platform == "win32":
    _SYSCALLS["_rename_file"] = system.windows
else:
    _SYSCALLS |= dict.fromkeys(["replace", "link", "fchmod"], os)
# The hard link serves only the rollback. On Windows, most renames are optional too.
_OPTIONAL_SYSCALLS = "link", "_rename_file"
_PAGE_BYTES = 4096


def run_syscall_trials(
    directory: Path,
    max_writes: int | None,
    seed: int,
    operations: Iterable[str] = history.OPERATIONS,
) -> Counter[str]:
    """Fail each system call of `operations`. `max_writes` limits the writes to a sample."""
    path, rng, outcomes = directory / "failing.h5", random.Random(seed), Counter[str]()
    history.prepare_index(path)
    initial_data = path.read_bytes()

    def run_trial(operation: str, fault: Fault) -> str:
        history.reset_file(path, initial_data)  # The same file produces the same sequence of calls.
        return _run_with_fault(operation, path, fault)

    for operation in operations:
        outcomes += fail_each_syscall(operation, partial(run_trial, operation), max_writes, rng)
    return outcomes


def fail_each_syscall(
    operation: str, run_trial: Callable[[Fault], str], max_writes: int | None, rng: random.Random
) -> Counter[str]:
    """Count the calls of one trial. Then fail each of them, transiently and permanently."""
    call_counts, outcomes = Counter[str](), Counter[str]()
    outcome = run_trial(partial(_inject_error, call_counts, "", 0, False))
    check_invariant(outcome == "committed", f"{operation} fails without a fault")
    for syscall, call_count in call_counts.items():
        call_numbers = list(range(1, call_count + 1))
        if syscall == "write_some" and max_writes and call_count > max_writes:
            call_numbers = [*rng.sample(call_numbers[:-1], max_writes), call_count]
        for number, is_permanent in product(call_numbers, (False, True)):
            outcome = run_trial(
                partial(_inject_error, Counter[str](), syscall, number, is_permanent)
            )
            is_allowed = {"committed": syscall in _OPTIONAL_SYSCALLS, "unknown": is_permanent}.get(
                outcome, True
            )
            check_invariant(is_allowed, f"{operation} is {outcome} after {syscall} {number} failed")
            outcomes[outcome] += 1
    return outcomes


def classify_error(error: StorageError) -> str:
    """Return the outcome that `error` reports to the user."""
    return "unknown" if "may be committed" in str(error) else "rolled back"


def run_size_limit_trials(directory: Path, trial_count: int, seed: int) -> Counter[str]:
    """Make the kernel truncate writes at a random file size."""
    return _run_space_trials(directory, trial_count, seed, _limit_file_size, includes_file=True)


def run_full_disk_trials(directory: Path, trial_count: int, seed: int) -> Counter[str]:
    """Fill the small file system of `directory`, except for a random number of bytes."""
    limit_space = partial(_fill_disk, directory)
    return _run_space_trials(directory, trial_count, seed, limit_space, includes_file=False)


def _run_space_trials(
    directory: Path,
    trial_count: int,
    seed: int,
    limit_space: Callable[[int], AbstractContextManager[object]],
    includes_file: bool,
) -> Counter[str]:
    """With `includes_file`, the existing content of a file counts toward the limit."""
    path, rng, outcomes = directory / "full.h5", random.Random(seed), Counter[str]()
    history.prepare_index(path)
    for operation in islice(cycle(history.OPERATIONS), trial_count):
        # In half of the trials the limit is near the file's size, so that the last writes fail.
        size, margin = path.stat().st_size, 4 * _PAGE_BYTES
        limit = rng.randrange(rng.choice([0, size - margin]), size + margin)
        if operation in history.APPENDING_OPERATIONS:
            limit = rng.randrange(margin) + size * includes_file
        fault = partial(limit_space, limit)
        outcomes[run_in_child(partial(_run_with_fault, operation, path, fault))] += 1
    return outcomes


def _run_with_fault(operation: str, path: Path, fault: Fault) -> str:
    """Run `operation` under `fault`, and check that the index has the state that was reported."""
    old_step, is_advancing = read_verified_step(path), operation in history.ADVANCING_OPERATIONS
    if not is_advancing:
        history.append_step(path, old_step := old_step + 1)
    new_step, inode = old_step + is_advancing, path.stat().st_ino
    try:
        # Spill files are on the same file system, but by default only a large build creates any.
        with fault(), patch("simindex.storage.spill.SPILL_BYTES", _PAGE_BYTES):
            history.OPERATIONS[operation](path, new_step)
        outcome, allowed_steps = "committed", {new_step}
    except StorageError as error:
        check_invariant(str(path.parent) in str(error), f"the error names no path: {error}")
        if (outcome := classify_error(error)) == "unknown":
            allowed_steps = {old_step, new_step}
        else:
            allowed_steps = {old_step}
            check_invariant(path.stat().st_ino == inode, f"a failed {operation} replaced the file")
    step = read_verified_step(path)
    check_invariant(
        step in allowed_steps, f"{operation} was {outcome}, but went from step {old_step} to {step}"
    )
    history.check_no_sidecar_files(path)
    history.append_step(path, step + 1)
    check_invariant(read_verified_step(path) == step + 1, f"the commit after {operation} is lost")
    return outcome


@contextmanager
def _inject_error(
    call_counts: Counter[str], syscall: str, call_number: int, is_permanent: bool
) -> Iterator[None]:
    """Count all calls, and fail call `call_number` of `syscall`; if permanent, later ones too."""

    def intercept_call(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        call_counts[name] += 1
        number = call_counts[name]
        if name == syscall and (number >= call_number if is_permanent else number == call_number):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return function(*args, **kwargs)

    with ExitStack() as stack:
        for name, module in _SYSCALLS.items():
            wrapper = partial(intercept_call, name, getattr(module, name))
            stack.enter_context(patch.object(module, name, wrapper))
        yield


@contextmanager
def _limit_file_size(max_bytes: int) -> Iterator[None]:
    import resource  # Windows has no such limit.

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def _fill_disk(directory: Path, free_bytes: int) -> Iterator[None]:
    padding_path = directory / "padding"
    try:
        padding_path.write_bytes(bytes(max(0, shutil.disk_usage(directory).free - free_bytes)))
        yield
    finally:
        padding_path.unlink()
