"""Reader processes that run concurrently with a writer."""

import random
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import simindex
from tools.faults import history
from tools.faults.children import PROCESS_CONTEXT, ChildProcess
from tools.faults.history import check_invariant, read_step

_READER_COUNT = 4


def run_reader_trial(directory: Path, duration_seconds: float, seed: int) -> Counter[str]:
    """Write for `duration_seconds`, and run each operation at least once."""
    path, rng, outcomes = directory / "shared.h5", random.Random(seed), Counter[str]()
    acknowledged_step = PROCESS_CONTEXT.RawValue("q", history.prepare_index(path))
    writer_finished, index = PROCESS_CONTEXT.Event(), simindex.open(path)

    def read_states() -> int:
        read_count, step, is_last_round = 0, read_step(index), False
        while not is_last_round:
            is_last_round, min_step = writer_finished.is_set(), max(step, acknowledged_step.value)
            check_invariant(read_step(index) == step, "the state changed without a refresh")
            index.refresh()
            for step in map(read_step, (simindex.open(path), index)):
                check_invariant(step >= min_step, f"a reader sees step {step} after {min_step}")
            read_count += 3
        return read_count

    acknowledge = partial(setattr, acknowledged_step, "value")
    with ExitStack() as stack:
        readers = [stack.enter_context(ChildProcess(read_states)) for _ in range(_READER_COUNT)]
        deadline = time.monotonic() + duration_seconds
        while not outcomes or time.monotonic() < deadline:
            operations = [*history.OPERATIONS, *["commit"] * 20]
            for operation in rng.sample(operations, len(operations)):
                history.advance_to_step(operation, path, acknowledged_step.value + 1, acknowledge)
                outcomes[operation] += 1
        writer_finished.set()
        outcomes["consistent states read"] = sum(reader.wait_for_result() for reader in readers)
    return outcomes
