"""Builds, each in a new process, from the raw file to the finished index."""

from collections.abc import Iterator

import simindex
from tools.benchmark.table import Row, format_value
from tools.benchmark.workspace import Workspace


def measure_simplewiki(workspace: Workspace) -> Iterator[Row]:
    workspace.build_in_process(
        workspace.get_corpus_path("banking77")
    )  # Compiles most kernels at little cost.
    for words_only in (True, False):
        built = workspace.prepare_index(words_only=words_only, renew=True)
        measure = "Build, words only" if words_only else "Build, with passages"
        info = simindex.open(built.path).info
        note = f"{info['tokens']:,} words, {info['passages']:,} passages; {built.describe_sizes()}"
        if workspace.has_skip_gram():
            peer = workspace.prepare_gensim()
            note += f"; gensim gets tokenized text{peer.reuse_note}"
            yield Row(measure, built.seconds, "gensim skip-gram", peer.seconds, note)
        else:
            yield Row(measure, built.seconds, note=f"{note}; run skip-gram first for the peer")
    yield from _compare_with_peer(workspace, "simplewiki", "tantivy", "FTS5")


def _compare_with_peer(workspace: Workspace, corpus: str, *names: str) -> Iterator[Row]:
    built = workspace.prepare_index(corpus)
    for name in names:
        peer = workspace.prepare_keyword_peer(name, corpus, renew=True)
        note = f"keywords only, presplit sentences, peak {format_value(peer.peak, 'bytes')}"
        yield Row(f"Build, {corpus}", built.seconds, name, peer.seconds, note + built.reuse_note)
        yield Row(f"File, {corpus}", built.count_bytes(), name, peer.count_bytes(), unit="bytes")


def measure_mixed(workspace: Workspace) -> Iterator[Row]:
    workspace.prepare_index("mixed", renew=True)
    yield from _compare_with_peer(workspace, "mixed", "tantivy")


def measure_pisa(workspace: Workspace) -> Iterator[Row]:
    yield from _compare_with_peer(workspace, "simplewiki", "PISA")


def measure_bm25s(workspace: Workspace) -> Iterator[Row]:
    yield from _compare_with_peer(workspace, "simplewiki", "bm25s")


def measure_short_texts(workspace: Workspace) -> Iterator[Row]:
    built = min(
        (workspace.time_build(workspace.get_corpus_path("banking77")) for _ in range(3)),
        key=lambda build: build.seconds,
    )
    count = len(simindex.open(built.path).documents)
    note = f"banking77, best of 3, imports included; {built.describe_sizes()}"
    yield Row(f"Build, {count:,} short texts", built.seconds, note=note)
