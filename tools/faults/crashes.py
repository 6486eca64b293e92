"""Writers that stop abruptly: by `kill -9`, or by a power loss, which drops unsynced writes too."""

import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count, cycle, islice, product
from pathlib import Path
from unittest.mock import patch

from simindex.runtime import system
from tools.faults import history
from tools.faults.children import HANG_TIMEOUT_SECONDS, PROCESS_CONTEXT, ChildProcess
from tools.faults.history import check_invariant, read_verified_step

# A file offset and the data written there.
Write = tuple[int, bytes]


def run_kill_trials(directory: Path, trial_count: int, seed: int) -> Counter[str]:
    """Kill a writer at a random time during each operation in turn."""
    path, rng, outcomes = directory / "killed.h5", random.Random(seed), Counter[str]()
    history.prepare_index(path)
    step = read_verified_step(path)
    for operation in islice(cycle(history.OPERATIONS), trial_count):
        acknowledged_step = _kill_writer(operation, path, step, rng.uniform(0, 2))
        step = read_verified_step(path)
        check_invariant(
            step - acknowledged_step in (0, 1),
            f"{operation}: the index is at step {step}, but {acknowledged_step} was acknowledged",
        )
        is_ahead = step > acknowledged_step
        outcomes[f"{'one past' if is_ahead else 'at'} the last acknowledged commit"] += 1
        if (directory / f".{path.name}.tmp").exists():
            outcomes["of all these, with an incomplete temporary file"] += 1
    history.commit_step(path, step + 1)
    history.check_no_sidecar_files(path)
    return outcomes


def _kill_writer(operation: str, path: Path, step: int, relative_delay: float) -> int:
    """Kill a writer, and return the last step that it acknowledged.

    Its first operation loads the code, and its second is timed. It is killed `relative_delay` times
    that duration later.
    """
    acknowledged_step, duration = (
        PROCESS_CONTEXT.RawValue("q", step),
        PROCESS_CONTEXT.RawValue("d", -1),
    )

    def write_steps() -> None:
        acknowledge = partial(setattr, acknowledged_step, "value")
        for next_step in count(step + 1):
            start_time = time.perf_counter()
            history.advance_to_step(operation, path, next_step, acknowledge)
            if next_step == step + 2:
                duration.value = time.perf_counter() - start_time

    with ChildProcess(write_steps) as child:
        deadline = time.monotonic() + HANG_TIMEOUT_SECONDS
        while duration.value < 0 and not child.is_finished():
            check_invariant(time.monotonic() < deadline, "the writer hangs")
            time.sleep(0.001)
        time.sleep(max(0, relative_delay * duration.value))
        if child.is_finished():
            child.wait_for_result()
    return int(acknowledged_step.value)


def run_power_loss_trials(directory: Path, trial_count: int, seed: int) -> Counter[str]:
    """Simulate a power loss before each sync of `trial_count` appended commits."""
    path, rng, outcomes = directory / "source.h5", random.Random(seed), Counter[str]()
    step, crashed_path = history.prepare_index(path), directory / "crashed.h5"
    for operation in islice(cycle(history.APPENDING_OPERATIONS), trial_count):
        synced_data, step = path.read_bytes(), step + 1
        for writes in _record_write_batches(operation, path, step):
            for data in _iter_crash_states(synced_data, writes, rng):
                history.reset_file(crashed_path, data)
                recovered_step = read_verified_step(crashed_path)
                check_invariant(
                    recovered_step in (step - 1, step),
                    f"recovered step {recovered_step} during the commit of step {step}",
                )
                history.append_step(crashed_path, recovered_step + 1)
                is_durable = read_verified_step(crashed_path) == recovered_step + 1
                check_invariant(is_durable, "the commit after recovery is lost")
                outcomes["the new state" if recovered_step == step else "the old state"] += 1
            synced_data = _apply_writes(synced_data, writes)
        check_invariant(synced_data == path.read_bytes(), "a commit returned with unsynced writes")
    return outcomes


def _record_write_batches(operation: str, path: Path, step: int) -> list[list[Write]]:
    """Run `operation`, and return for each sync the writes since the previous one."""
    batches: list[list[Write]] = [[]]
    write_some = system.write_some

    def record_write(descriptor: int, data: memoryview, offset: int) -> int:
        batches[-1].append((offset, bytes(data)))
        return write_some(descriptor, data, offset)

    with (
        patch.object(system, "write_some", record_write),
        patch("simindex.storage.journal.sync_file", lambda _: batches.append([])),
    ):
        history.OPERATIONS[operation](path, step)
    return batches[:-1]


def _iter_crash_states(
    synced_data: bytes, writes: list[Write], rng: random.Random
) -> Iterator[bytes]:
    """Each write is lost or complete. One that extends the file may also lose its head or tail."""
    variants_by_write = []
    for offset, data in writes:
        variants = [(offset, b""), (offset, data)]
        if offset >= len(synced_data):
            split = rng.randrange(len(data))
            variants += [(offset, data[:split]), (offset + split, data[split:])]
        variants_by_write.append(variants)
    return (_apply_writes(synced_data, selection) for selection in product(*variants_by_write))


def _apply_writes(initial_data: bytes, writes: Iterable[Write]) -> bytes:
    content = bytearray(initial_data)
    for offset, data in writes:
        content += bytes(max(0, offset - len(content)))
        content[offset : offset + len(data)] = data
    return bytes(content)
