"""Bit flips and truncations of a file that has FAISS indexes and delta segments."""

import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import simindex
from simindex import Index
from simindex.errors import FormatError
from simindex.indexing.snapshot import EncoderCache, Snapshot
from simindex.storage.checksums import ArrayEntry
from tools.faults import history
from tools.faults.children import run_in_child
from tools.faults.history import WORDS, check_invariant, generate_text

# Enough for searches to use FAISS.
_DOCUMENT_COUNT = 2400
_TYPO = WORDS[5][:3] + WORDS[5][4:]
_SIZE_FILTER = {"size": {"lt": 200}}
_QUERIES: dict[str, Callable[[Index], Any]] = {
    "documents": lambda index: dict(index.documents),
    "info": lambda index: index.info,
    "words": lambda index: (list(index.words), index.vectors.tobytes(), index.norms.tobytes()),
    "matrices": lambda index: [
        matrix.sum(axis=0).tolist() for matrix in (index.cooccurrence, index.ppmi)
    ],
    "neighbors": lambda index: index.most_similar(WORDS[0], topn=3),
    "inferred neighbors": lambda index: list(map(index.most_similar, (WORDS[1] + "s", "zebra"))),
    "ppmi neighbors": lambda index: index.most_similar(WORDS[0], space="ppmi"),
    "hybrid": lambda index: index.search(f"{_TYPO} zebra {generate_text(3)}"),
    "vector": lambda index: index.search(generate_text(3), 3, mode="vector"),
    "exact": lambda index: index.search(generate_text(3), mode="vector", exact=True),
    "keyword": lambda index: index.search(generate_text(4), mode="keyword"),
    "wmd": lambda index: index.search(generate_text(5), 3, mode="wmd", where=_SIZE_FILTER),
    "filter": lambda index: index.search(
        generate_text(6), where={"team": "t1", "size": {"gte": 50}}
    ),
    "phrase": lambda index: index.search(f'"{generate_text(3)}" zeb*', syntax=True),
    "browse": lambda index: index.search(None, where={"team": "t1"}, sort="-size"),
    "facets": lambda index: index.search("zebra", facets=["team"]).facets,
    "similar documents": lambda index: index.similar_documents("d9"),
    "duplicates": lambda index: index.duplicates(0.6, where=_SIZE_FILTER),
    "clusters": lambda index: index.cluster(2, where={"size": {"lt": 50}}),
    "texts": lambda index: (
        index.embed([generate_text(1)]).tobytes(),
        index.align(generate_text(1), generate_text(2)),
    ),
    "spelling": lambda index: (
        index.suggest(_TYPO),
        index.correct(f"pw {_TYPO}"),
        index.complete("a"),
    ),
}
# The queries whose results a merge preserves exactly.
_MERGE_INVARIANT_QUERIES = ("documents", "words", "matrices", "facets")


class _Region(NamedTuple):
    """A dataset, a frame header ("journal") or the HDF5 structure."""

    name: str
    segment: int = 0


def run_corruption_trials(directory: Path, trial_count: int, seed: int) -> Counter[str]:
    path, rng, outcomes = directory / "corrupted.h5", random.Random(seed), Counter[str]()
    _build_index(path)
    valid_data, regions = path.read_bytes(), _find_regions(path)
    with simindex.open(path) as index:
        expected_results = {name: query(index) for name, query in _QUERIES.items()}
        index.verify()
    # Sample by region: offsets drawn uniformly would mostly hit the largest array.
    base_regions, delta_regions = (
        cycle(rng.sample(candidates, len(candidates)))
        for candidates in (
            [region for region in regions if not region.segment],
            [region for region in regions if region.segment],
        )
    )
    journal_regions = [region for region in regions if region.name == "journal"]
    for trial in range(trial_count):
        data = bytearray(valid_data)
        if trial % 10 == 0:
            region = _Region("length")
            del data[rng.choice(rng.choice(list(regions.values()))) :]
        else:
            fixed_regions = {1: _Region("structure"), 2: rng.choice(journal_regions)}
            dataset_regions = delta_regions if trial % 2 else base_regions
            region = fixed_regions.get(trial % 10) or next(dataset_regions)
            data[rng.choice(regions[region])] ^= 1 << rng.randrange(8)
        history.reset_file(path, data)
        outcomes[run_in_child(partial(_check_queries, path, region.name, expected_results))] += 1
    return outcomes


def _build_index(path: Path) -> None:
    """Build a base with compressed text, one merged delta segment, and two small ones."""
    with history.force_faiss(), patch("simindex.storage.compression.MIN_COMPRESSED_BYTES", 0):
        index = simindex.build(path, history.generate_records(_DOCUMENT_COUNT), dim=16, min_count=1)
    for number in range(6):
        with index.writer() as writer:
            writer.delete([f"d{number + 1}"])
            record = {"text": f"zebra {generate_text(number)}", "team": "t1", "size": number}
            writer.upsert([{"id": "new", **record}, record])
            writer.replace({"pw": "password"})


def _find_regions(path: Path) -> dict[_Region, Sequence[int]]:
    """Return the byte offsets of each region, excluding padding."""
    data, snapshot = np.fromfile(path, np.uint8), Snapshot.open(path, EncoderCache())
    extents = {_Region(name): extent for name, extent in snapshot.base.file.dataset_extents.items()}
    for segment, delta in enumerate(snapshot.delta_segments, 1):
        header_offset, header_size, _ = delta.frame.pointer
        extents[_Region("journal", segment)] = header_offset, header_size
        header = json.loads(data[header_offset : header_offset + header_size].tobytes())
        for name, fields in header["arrays"].items():
            entry, frame_offset = ArrayEntry(*fields), header_offset - header["size"]
            extents[_Region(name, segment)] = frame_offset + entry.offset, entry.byte_count
    faiss_count = sum("faiss" in region.name for region in extents)
    check_invariant(faiss_count == 2, "the file lacks a FAISS index")
    check_invariant(1 < len(snapshot.delta_segments) < 6, "the file lacks a merged delta segment")
    regions: dict[_Region, Sequence[int]] = {}
    for region, (offset, size) in extents.items():
        if region.name == "journal":
            regions[region] = (offset + np.flatnonzero(data[offset : offset + size])).tolist()
        elif size:
            regions[region] = range(offset, offset + size)
        data[offset : offset + size] = 0
    return regions | {_Region("structure"): np.flatnonzero(data).tolist()}


def _check_queries(path: Path, region: str, expected_results: dict[str, Any]) -> str:
    """Check that each query is correct or names the corrupted `region`, and return the outcome."""
    try:
        index = simindex.open(path)
    except FormatError:
        return "rejected by open"
    error_count = 0
    for name, query in _QUERIES.items():
        try:
            is_correct = query(index) == expected_results[name]
            check_invariant(is_correct, f"corruption in {region} changed the {name} result")
        except FormatError as error:
            check_invariant(region in str(error), f"corruption in {region} is reported as: {error}")
            error_count += 1
    try:
        index.verify()
    except FormatError:
        _check_merge(index, region, expected_results)
        return "rejected by the affected queries" if error_count else "detected only by verify"
    check_invariant(region == "structure", f"verify missed corruption in {region}")
    return "in unused bytes"


def _check_merge(index: Index, region: str, expected_results: dict[str, Any]) -> None:
    """A merge may repair what it recomputes, but must not give corrupt data a valid checksum."""
    with suppress(FormatError):
        index.compact()
        for name in _MERGE_INVARIANT_QUERIES:
            is_correct = _QUERIES[name](index) == expected_results[name]
            check_invariant(is_correct, f"a merge after corruption in {region} changed the {name}")
