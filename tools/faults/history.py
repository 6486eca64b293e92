"""A numbered sequence of index states, so that any process can check that a state is complete."""

import random
import string
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import simindex
from simindex import Index
from simindex.indexing.merge_policy import CommitPlan, MergePolicy
from simindex.storage.files import try_remove

_WORD_RNG = random.Random(0)
WORDS = ["".join(_WORD_RNG.choices(string.ascii_lowercase, k=7)) for _ in range(600)]
_STATIC_DOCUMENT_COUNT = 120  # documents that no step changes
_WORDS_PER_TOPIC = 30


class InvariantError(AssertionError):
    pass


def check_invariant(condition: bool, message: str) -> None:
    if not condition:
        raise InvariantError(message)


@cache
def generate_text(seed: int) -> str:
    """Return eight words, six of them from one topic."""
    rng, start = random.Random(seed), seed * _WORDS_PER_TOPIC % len(WORDS)
    topic_words = rng.choices(WORDS[start : start + _WORDS_PER_TOPIC], k=6)
    return " ".join(topic_words + rng.choices(WORDS, k=2))


def generate_records(count: int) -> list[dict[str, Any]]:
    return [
        {
            "id": f"d{number}",
            "text": generate_text(number),
            "team": f"t{number % 3}",
            "size": number,
        }
        for number in range(count)
    ]


@contextmanager
def force_faiss() -> Iterator[None]:
    """Build FAISS indexes regardless of the number of vectors."""
    with (
        patch("simindex.codecs.vectors.MAX_EXACT_SCAN_SIZE", 0),
        patch("simindex.embeddings.word_space.MAX_EXACT_SCAN_SIZE", 0),
    ):
        yield


def _get_step_word(step: int) -> str:
    """Return a word that occurs only at `step`."""
    return "marker" + "".join(string.ascii_lowercase[int(digit)] for digit in f"{step:06}")


def _generate_step_records(step: int) -> list[dict[str, Any]]:
    """Return one record that every step replaces, and one that the next step deletes."""
    text = f"marker {_get_step_word(step)} {generate_text(step)}"
    return [{"id": id, "text": text, "step": step} for id in ("current", f"s{step}")]


def _generate_state(step: int) -> list[dict[str, Any]]:
    return generate_records(_STATIC_DOCUMENT_COUNT) + _generate_step_records(step)


def build_step(path: Path, step: int) -> None:
    simindex.build(path, _generate_state(step), dim=16, overwrite=True)


def commit_step(path: Path, step: int) -> None:
    with simindex.open(path).writer() as writer:
        writer.delete([f"s{step - 1}"])
        writer.upsert(_generate_step_records(step))


def _commit_with_plan(path: Path, step: int, **plan_fields: Any) -> None:
    """Override `plan_fields` of the `CommitPlan`, to force the code path of a small commit."""
    plan_commit = MergePolicy.plan_commit

    def override_plan(*arguments: Any) -> CommitPlan:
        return plan_commit(*arguments)._replace(**plan_fields)

    with (
        patch.object(MergePolicy, "plan_commit", override_plan),
        patch.object(MergePolicy, "revise_plan", lambda _, plan, *__: plan),
    ):
        commit_step(path, step)


append_step = partial(_commit_with_plan, action="append")

# Each brings an index to a step: from the previous step if it is advancing, else from the same.
OPERATIONS: dict[str, Callable[[Path, int], None]] = {
    "build": build_step,
    "commit": commit_step,
    "appended commit": append_step,
    "tier merge": partial(append_step, first_merged_delta=0),
    "full merge": partial(_commit_with_plan, action="merge"),
    "retraining commit": partial(_commit_with_plan, action="retrain"),
    "compact": lambda path, _: simindex.open(path).compact(),
    "retrain": lambda path, _: simindex.open(path).retrain(),
}
ADVANCING_OPERATIONS = OPERATIONS.keys() - {"compact", "retrain"}
APPENDING_OPERATIONS = ("appended commit", "tier merge")


def advance_to_step(
    operation: str, path: Path, step: int, acknowledge: Callable[[int], None] = lambda _: None
) -> None:
    """Commit `step` and run `operation`. `acknowledge` is called as soon as the step is durable."""
    is_advancing = operation in ADVANCING_OPERATIONS
    OPERATIONS[operation if is_advancing else "appended commit"](path, step)
    acknowledge(step)
    if not is_advancing:
        OPERATIONS[operation](path, step)


def read_step(index: Index) -> int:
    """Return the step of `index`, after checking that its documents and searches all agree."""
    step: int = index.documents["current"].metadata["step"]
    actual_records = {
        id: {"id": id, "text": document.text, **document.metadata}
        for id, document in index.documents.items()
    }
    expected_records = {record["id"]: record for record in _generate_state(step)}
    check_invariant(actual_records == expected_records, f"the documents differ from step {step}")
    hits = sorted((hit.id, hit.metadata["step"]) for hit in index.search("marker", mode="keyword"))
    check_invariant(hits == [("current", step), (f"s{step}", step)], f"step {step} has hits {hits}")
    ids = sorted(hit.id for hit in index.search(None, where={"step": {"gte": 0}}))
    check_invariant(ids == ["current", f"s{step}"], f"at step {step}, a filter matches {ids}")
    words = sorted(index.complete("marker"))
    check_invariant(words == ["marker", _get_step_word(step)], f"step {step} has words {words}")
    return step


def read_verified_step(path: Path) -> int:
    with simindex.open(path) as index:
        index.verify()
        return read_step(index)


def reset_file(path: Path, data: bytes | bytearray) -> None:
    """Create a new file, as Windows cannot truncate one that a traceback still keeps mapped."""
    try_remove(path)
    path.write_bytes(data)


def check_no_sidecar_files(path: Path) -> None:
    names = [sidecar.name for sidecar in path.parent.glob(f".{path.name}*")]
    check_invariant(not names, f"the files {names} were not removed")


def prepare_index(path: Path) -> int:
    """Build an index with delta segments, load all code that a child needs, and return the step."""
    segment_counts = {"tier merge": [2], "commit": [2], "appended commit": [2, 3]}
    for step, operation in enumerate([*OPERATIONS, *["appended commit"] * 2]):
        advance_to_step(operation, path, step)
        read_verified_step(path)
        segment_count = simindex.open(path).info["segments"]
        check_invariant(
            segment_count in segment_counts.get(operation, [1]),
            f"{operation} took another code path, and left {segment_count} segments",
        )
    return step
