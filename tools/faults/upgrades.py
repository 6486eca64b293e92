"""I/O errors, kills and corruption during the conversion of a format 1 file."""

import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import simindex
from simindex import Index
from simindex.errors import FormatError, StorageError
from tools.faults import history
from tools.faults.children import ChildProcess, run_in_child
from tools.faults.history import check_invariant
from tools.faults.io_errors import Fault, classify_error, fail_each_syscall

_FORMAT_1_PATH = Path(__file__).parents[2] / "tests/data/format-1.h5"
_NEW_DOCUMENT = simindex.Document("The kettle leaks", "added")


def _add_document(index: Index) -> None:
    with index.writer() as writer:
        writer.upsert([_NEW_DOCUMENT])


_OPERATIONS: dict[str, Callable[[Index], None]] = {
    "upgrade": Index.upgrade,
    "commit": _add_document,
    "compact": Index.compact,
}


def run_upgrade_trials(
    directory: Path,
    trial_count: int,
    max_writes: int | None,
    seed: int,
    operations: Iterable[str] = _OPERATIONS,
) -> Counter[str]:
    """For each operation, fail each system call, and run `trial_count` kills and bit flips."""
    path, rng, outcomes = directory / "old.h5", random.Random(seed), Counter[str]()
    old_data = _FORMAT_1_PATH.read_bytes()
    expected_contents = _read_contents(simindex.open(_FORMAT_1_PATH))

    def check_conversion(operation: str) -> bool:
        """Check that the file is unchanged or fully converted, and return whether the latter."""
        if path.read_bytes() == old_data:
            return False
        with simindex.open(path) as index:
            index.verify()
            check_invariant(index.info["format_version"] > 1, f"{operation} modified the old file")
            has_new_document = _NEW_DOCUMENT.id in index.documents
            check_invariant(has_new_document == (operation == "commit"), f"{operation} is partial")
            check_invariant(_read_contents(index) == expected_contents, f"{operation} changed data")
        return True

    def convert_file(operation: str) -> None:
        _OPERATIONS[operation](simindex.open(path))

    def convert_with_fault(operation: str, fault: Fault) -> str:
        history.reset_file(path, old_data)
        try:
            with fault():
                convert_file(operation)
            outcome = "committed"
        except StorageError as error:
            has_path = str(directory) in str(error) or tempfile.gettempdir() in str(error)
            check_invariant(has_path, f"the error names no path: {error}")
            outcome = classify_error(error)
        is_converted = check_conversion(operation)
        check_invariant(
            outcome == "unknown" or is_converted == (outcome == "committed"),
            f"{operation} was {outcome}, but is_converted={is_converted}",
        )
        history.check_no_sidecar_files(path)
        return outcome

    def convert_corrupted_file(operation: str) -> str:
        try:
            convert_file(operation)
        except FormatError:
            return "corruption rejected"
        check_invariant(check_conversion(operation), f"{operation} did not convert the file")
        return "corruption in unused bytes"

    for operation in operations:
        run_trial = partial(convert_with_fault, operation)
        outcomes += fail_each_syscall(operation, run_trial, max_writes, rng)
        start_time = time.monotonic()
        run_trial(nullcontext)
        duration = time.monotonic() - start_time
        for _ in range(trial_count):
            history.reset_file(path, old_data)
            with ChildProcess(partial(convert_file, operation)):
                time.sleep(rng.uniform(0, duration))
            outcomes[
                f"killed {'after' if check_conversion(operation) else 'before'} conversion"
            ] += 1
            data = bytearray(old_data)
            # Skip zero bytes: much of the file is padding and unused journal.
            while not data[offset := rng.randrange(len(data))]:
                pass
            data[offset] ^= 1 << rng.randrange(8)
            history.reset_file(path, data)
            outcomes[run_in_child(partial(convert_corrupted_file, operation))] += 1
        run_trial(nullcontext)
    return outcomes


def _read_contents(index: Index) -> object:
    documents = {id: value for id, value in index.documents.items() if id != _NEW_DOCUMENT.id}
    hit_ids = [hit.id for hit in index.search("plotter", mode="keyword")]
    return documents, hit_ids, index.correct("Kubernetes pw").text
