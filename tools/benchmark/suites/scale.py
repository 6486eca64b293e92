"""Full builds with fewer resources, on a cluster, and at ten times the size."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import numpy as np

import simindex
from tools.benchmark import jobs
from tools.benchmark.suites.words import score_word_vectors
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import run_in_new_process, time_calls
from tools.benchmark.typos import generate_variants
from tools.benchmark.workspace import Workspace, sample_evenly


def _describe_quality(workspace: Workspace, path: Path) -> str:
    index = simindex.open(path)
    scores = score_word_vectors(workspace, index)
    return (
        f"Spearman {format_value(scores['Mean of three'].value, 'score')}, "
        f"analogies {format_value(scores['Analogies'].value, 'score')}, "
        f"passage recall {index.info['passage_recall']:.3f}"
    )


def measure_resources(workspace: Workspace, rounds: int = 1) -> Iterator[Row]:
    """The builds are interleaved, so that drift in the machine's speed affects all equally."""
    text, path = workspace.prepare_text(), workspace.scratch / "cluster.h5"
    settings = {"default": {}, "single": {"threads": 1}, "small": {"memory_limit": "1GB"}}
    builds, on_cluster = defaultdict(list), []
    for _ in range(rounds):
        for name, options in settings.items():
            builds[name].append(workspace.time_build(text, name, **options))
        path.unlink(missing_ok=True)
        on_cluster.append(run_in_new_process(jobs.build_on_cluster, path, text).value)
    times = {name: [run.seconds for run in runs] for name, runs in builds.items()} | {
        "dask": on_cluster
    }

    def make_row(measure: str, name_a: str, peer: str, name_b: str, note: str = "medians ") -> Row:
        samples = "; ".join(
            ", ".join(f"{seconds:.1f}" for seconds in times[name]) for name in (name_a, name_b)
        )
        return Row(
            measure, median(times[name_a]), peer, median(times[name_b]), f"{note}of {samples} s"
        )

    yield make_row("Build on two threads", "default", "one thread", "single")
    default, small = (max(builds[name], key=lambda run: run.peak) for name in ("default", "small"))
    note = f"{small.describe_sizes()}; {_describe_quality(workspace, small.path)}; "
    note += f"by default {_describe_quality(workspace, default.path)}"
    yield make_row("Build within 1GB", "small", "default", "default", f"{note}; medians ")
    remote, local = simindex.open(path), simindex.open(default.path)
    are_counts_equal = not (remote.cooccurrence != local.cooccurrence).nnz
    max_error = np.abs(remote.vectors - local.vectors).max()
    note = f"counts {'equal' if are_counts_equal else 'DIFFER'}, "
    note += f"vectors within {max_error:.0e}; medians "
    yield make_row("Build on two Dask workers", "dask", "two threads", "default", note)


def measure_resources_thrice(workspace: Workspace) -> Iterator[Row]:
    yield from measure_resources(workspace, 3)


def _compute_recall(index: simindex.Index, questions: list[str], mode: str) -> float:
    """Against `exact=True`; a hit counts if it scores as well as the exact tenth."""
    approximate, exact = (
        index.search_many(questions, mode=mode, exact=flag) for flag in (False, True)
    )
    return fmean(
        sum(hit.score >= expected[-1].score - 1e-5 for hit in hits) / len(expected)
        for hits, expected in zip(approximate, exact, strict=True)
        if expected
    )


def measure_large(workspace: Workspace) -> Iterator[Row]:
    baseline, paths = (
        workspace.prepare_index(renew=True),
        [workspace.scratch / f"variant{number}.txt" for number in range(10)],
    )
    for path, text in zip(
        paths, generate_variants(workspace.prepare_text(), range(len(paths))), strict=True
    ):
        path.write_text(text, "utf-8")
    built = workspace.time_build(paths, memory_limit="3GB")
    indexes, questions = (
        (simindex.open(built.path), workspace.open_index()),
        workspace.read_questions(),
    )
    info = indexes[0].info
    note = f"{info['passages']:,} passages, {info['vocabulary']:,} distinct words; "
    note += f"{built.describe_sizes()}"
    measure = f"Build within 3GB, {info['tokens']:,} synthetic words"
    yield Row(measure, built.seconds, "simplewiki", baseline.seconds, note + baseline.reuse_note)
    simindex_result, peer_result = (time_calls(index.search, questions).best for index in indexes)
    yield Row(
        "Hybrid query", simindex_result, "simplewiki", peer_result, f"{len(questions)} questions"
    )
    sample = sample_evenly(questions, 250)
    for mode in ("hybrid", "vector"):
        simindex_result, peer_result = (_compute_recall(index, sample, mode) for index in indexes)
        note = f"{len(sample)} questions, against exact=True"
        yield Row(f"Recall@10, {mode}", simindex_result, "simplewiki", peer_result, note, "score")
