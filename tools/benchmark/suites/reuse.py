"""Text reuse beside word-trigram containment and datasketch's MinHash LSH."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

import simindex
from simindex.results import Span
from tools.benchmark.table import Row
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.workspace import Workspace

_WORD = re.compile(r"\w+")
_EDIT_RATES = 0.0, 0.1, 0.2, 0.3
_CASE_COUNT = 300
_MIN_PLANTED_WORDS, _MAX_PLANTED_WORDS = 20, 150
# The peer's settings: it gets the best pair for each edit rate.
_PEER_GAPS, _PEER_MIN_TRIGRAMS = (5, 10, 20, 40), (3, 5, 8, 12, 18, 25)


class PlantedCase(NamedTuple):
    text: str
    span: Span
    source_id: str


def read_articles(workspace: Workspace) -> list[str]:
    return list(filter(str.strip, workspace.prepare_text().read_text("utf-8").split("\n\n")))


def edit_words(words: list[str], rate: float, pool: list[str], rng: random.Random) -> list[str]:
    """Replace a word, insert one before it or move it by up to five words, in equal parts."""
    keyed_words = []
    for position, word in enumerate(words):
        operation = rng.choice(["replace", "insert", "move"]) if rng.random() < rate else None
        if operation == "insert":
            keyed_words.append((position - 0.1, rng.choice(pool)))
        shift = rng.choice([-1, 1]) * (rng.randint(1, 5) + 0.5) if operation == "move" else 0
        keyed_words.append((position + shift, rng.choice(pool) if operation == "replace" else word))
    return [word for _, word in sorted(keyed_words)]


def plant_cases(
    sources: list[str], hosts: list[str], rate: float, seed: int = 0
) -> list[PlantedCase]:
    """Insert an edited stretch of a random source into each host."""
    rng, cases = random.Random(seed), []
    pool = " ".join(hosts).split()
    for host in hosts:
        length, words = rng.randint(_MIN_PLANTED_WORDS, _MAX_PLANTED_WORDS), list[str]()
        while len(words) < length:
            words = sources[source := rng.randrange(len(sources))].split()
        start = rng.randint(0, len(words) - length)
        planted = " ".join(edit_words(words[start : start + length], rate, pool, rng))
        offset = rng.choice([match.end() for match in re.finditer(r"^|[.\n]\s*", host)])
        text = f"{host[:offset]} {planted} {host[offset:]}"
        cases.append(PlantedCase(text, (offset + 1, offset + 1 + len(planted)), str(source)))
    return cases


def compute_character_f1(cases: Sequence[PlantedCase], spans: Iterable[Iterable[Span]]) -> float:
    """Every character that is reported outside the planted span counts as an error."""
    correct_count = total = 0
    for case, case_spans in zip(cases, spans, strict=True):
        is_reported = np.zeros(len(case.text), bool)
        for start, end in case_spans:
            is_reported[start:end] = True
        correct_count += int(is_reported[slice(*case.span)].sum())
        total += int(is_reported.sum()) + case.span[1] - case.span[0]
    return 2 * correct_count / total


def _get_trigrams(text: str) -> list[str]:
    words = _WORD.findall(text.lower())
    return list(map(" ".join, zip(words, words[1:], words[2:], strict=False)))


class TrigramContainment:
    """Marks the runs of trigrams that a text shares with one source. Frequent ones are ignored."""

    def __init__(self, sources: Sequence[str], texts: Iterable[str]) -> None:
        queried = {trigram for text in texts for trigram in _get_trigrams(text)}
        self._postings = defaultdict(list)
        for source, text in enumerate(sources):
            for trigram in queried.intersection(_get_trigrams(text)):
                self._postings[trigram].append(source)

    def find_runs(self, text: str, max_gap: int) -> list[tuple[int, Span]]:
        """Return each run's number of shared trigrams, and its span."""
        spans, positions = [match.span() for match in _WORD.finditer(text)], defaultdict(list)
        for position, trigram in enumerate(_get_trigrams(text)[: len(spans) - 2]):
            if len(sources := self._postings.get(trigram, ())) <= 10:
                for source in sources:
                    positions[source].append(position)
        return [
            (len(run), (spans[run[0]][0], spans[run[-1] + 2][1]))
            for shared in positions.values()
            if len(shared) >= min(_PEER_MIN_TRIGRAMS)
            for run in np.split(shared, np.flatnonzero(np.diff(shared) > max_gap) + 1)
        ]

    def compute_best_f1(self, cases: Sequence[PlantedCase]) -> float:
        runs_by_gap = ([self.find_runs(case.text, gap) for case in cases] for gap in _PEER_GAPS)
        return max(
            compute_character_f1(cases, ([s for n, s in item if n >= minimum] for item in runs))
            for runs in runs_by_gap
            for minimum in _PEER_MIN_TRIGRAMS
        )


def _mark_original_hosts(sources: Sequence[str], hosts: Sequence[str]) -> list[bool]:
    """Many articles really repeat others. An original one shares no ten words in a row."""

    def iter_runs(text: str) -> Iterator[tuple[str, ...]]:
        words = _WORD.findall(text.lower())
        return zip(*(words[offset:] for offset in range(10)), strict=False)

    host_runs = set(chain.from_iterable(map(iter_runs, hosts)))
    shared_runs = host_runs.intersection(chain.from_iterable(map(iter_runs, sources)))
    return [shared_runs.isdisjoint(iter_runs(host)) for host in hosts]


def _build_index(workspace: Workspace, articles: Sequence[str]) -> simindex.Index:
    # Reuse needs no word vectors, so small ones save time.
    return workspace.build_in_process(articles, split="sentence", dim=16)


def measure_planted(workspace: Workspace) -> Iterator[Row]:
    articles = read_articles(workspace)
    long_ids = [id for id, text in enumerate(articles) if 1000 <= len(text) <= 6000]
    host_ids = set(random.Random(0).sample(long_ids, _CASE_COUNT))
    sources = [text for id, text in enumerate(articles) if id not in host_ids]
    hosts = [articles[id] for id in sorted(host_ids)]
    cases_by_rate = {rate: plant_cases(sources, hosts, rate) for rate in _EDIT_RATES}
    texts = [case.text for cases in cases_by_rate.values() for case in cases]
    index, peer = _build_index(workspace, sources), TrigramContainment(sources, texts)
    original_mask = _mark_original_hosts(sources, hosts)
    for rate, all_cases in cases_by_rate.items():
        original_cases = list(compress(all_cases, original_mask))
        for name, cases in ("original", original_cases), ("all", all_cases):
            results = [index.find_reuse(case.text) for case in cases]
            spans = ([span for item in items for span, _ in item.spans] for items in results)
            found_count = sum(
                case.source_id in [item.source_id for item in items]
                for case, items in zip(cases, results, strict=True)
            )
            yield Row(
                f"Reuse planted in {name} hosts, {rate:.0%} of words edited: character F1",
                compute_character_f1(cases, spans),
                "trigram containment",
                peer.compute_best_f1(cases),
                f"source found in {found_count} of {len(cases)}; the peer has its best settings",
                "score",
            )
    yield Row(
        "find_reuse(text), first call", time_call(simindex.open(index.path).find_reuse, "").seconds
    )
    yield Row("find_reuse(text), later calls", time_calls(index.find_reuse, texts[:200]).best)


def find_minhash_pairs(articles: Sequence[str]) -> int:
    """Return the number of candidate pairs at Jaccard 0.5. They are not verified."""
    from datasketch import MinHash, MinHashLSH
    from xxhash import xxh32_intdigest

    shingles = (set(map(str.encode, _get_trigrams(text))) for text in articles)
    sketches, pair_count = MinHash.generator(shingles, hashfunc=xxh32_intdigest), 0
    buckets = MinHashLSH(threshold=0.5)
    for id, sketch in enumerate(sketches):
        if not sketch.is_empty():
            pair_count += len(buckets.query(sketch))
            buckets.insert(id, sketch, check_duplication=False)
    return pair_count


def measure_all_pairs(workspace: Workspace) -> Iterator[Row]:
    articles = read_articles(workspace)
    _build_index(workspace, articles[:50] * 2).find_reuse()  # Loads the kernels.
    for step in 4, 1:
        build = time_call(_build_index, workspace, articles[::step])
        run = time_call(build.value.find_reuse)
        peer = time_call(find_minhash_pairs, articles[::step])
        yield Row(
            f"Reuse among {len(articles[::step]):,} articles",
            run.seconds,
            "datasketch MinHash LSH",
            peer.seconds,
            f"{len(run.value):,} aligned pairs from an index built in {build.seconds:.1f} s; "
            f"the peer has {peer.value:,} candidate pairs from raw text",
        )
