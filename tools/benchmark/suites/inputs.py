"""The cost of reading each format."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import simindex
from simindex.embeddings.vector_files import read_vectors
from tools.benchmark import peers
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import run_in_new_process
from tools.benchmark.workspace import Workspace, sample_evenly


def measure_tables(workspace: Workspace) -> Iterator[Row]:
    texts = workspace.read_sentences()[:200_000]
    text_path, csv_path, jsonl_path = (
        workspace.scratch / f"rows.{suffix}" for suffix in ("txt", "csv", "jsonl")
    )
    text_path.write_text("\n".join(texts), "utf-8")
    with csv_path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    rows = (json.dumps({"id": str(number), "text": text}) for number, text in enumerate(texts))
    jsonl_path.write_text("\n".join(rows), "utf-8")
    baseline = workspace.time_build(text_path, split="line").seconds
    for name, path in (("CSV", csv_path), ("JSON Lines", jsonl_path)):
        note = f"{len(texts):,} sentences, one a row, with ids"
        yield Row(
            f"Build from {name}", workspace.time_build(path).seconds, "plain text", baseline, note
        )


def measure_one_line_file(workspace: Workspace) -> Iterator[Row]:
    path, baseline = workspace.scratch / "line.txt", workspace.prepare_index()
    path.write_bytes(workspace.prepare_tokenized_text().read_bytes().replace(b"\n", b" "))
    built = workspace.time_build(path)
    measure = f"Build from {format_value(path.stat().st_size, 'bytes')} on one line, no punctuation"
    note = f"{built.describe_sizes()}, against {baseline.describe_sizes()}{baseline.reuse_note}"
    yield Row(measure, built.seconds, "simplewiki", baseline.seconds, note)


def read_vectors_only(path: Path) -> None:
    read_vectors(path)


def measure_vector_files(workspace: Workspace) -> Iterator[Row]:
    index = simindex.open(workspace.prepare_index(words_only=True).path)
    for name, binary in (("text", False), ("binary", True)):
        index.export(
            path := workspace.scratch / f"vectors.{'bin' if binary else 'txt'}", binary=binary
        )
        built = workspace.time_build(None, vectors=path, words_only=True, imported="simindex")
        peer_seconds = run_in_new_process(
            peers.load_gensim, path, binary, imported="gensim"
        ).seconds
        loaded, words = simindex.open(built.path), sample_evenly(index.words, 100)
        max_error = max(np.abs(loaded.vector(word) - index.vector(word)).max() for word in words)
        note = (
            f"{len(loaded.words):,} words to an index; {len(words)} checked, within {max_error:.0e}"
        )
        yield Row(
            f"Import of word2vec {name}", built.seconds, "gensim, loading", peer_seconds, note
        )
        read_seconds = run_in_new_process(read_vectors_only, path, imported="simindex").seconds
        yield Row("Of that, reading the file", read_seconds, "gensim, loading", peer_seconds)
