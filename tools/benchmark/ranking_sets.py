"""The labelled sets that ranking is fitted and measured on, and their metrics."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from selectolax.lexbor import LexborHTMLParser

import simindex
from tools.benchmark.suites.manuals import parse_index_entries
from tools.benchmark.workspace import ENGLISH_SETS, Workspace, sample_evenly

RECORD_SETS = (*ENGLISH_SETS, "nfcorpus", "cosqa")
# Known-item search, which keeps the weights of pseudo-relevance feedback in check.
KNOWN_ITEM_SETS = ("xquad_de", "products")
QUESTION_SETS = ("squad", "python_faq", "debian_faq")
MANUAL_SETS = ("postgresql", "python", "sqlite")
DEPTH = 10
_DISCOUNTS = 1 / np.log2(np.arange(2, DEPTH + 2))
_NUMBERED_QUESTION = re.compile(r"\d+(?:\.\d+)+\.?\s+(.+)")


class Query(NamedTuple):
    text: str
    relevant_ids: frozenset[str]
    span: Sequence[int] | None = None

    def is_relevant(self, id: str, span: Sequence[int]) -> bool:
        """With a span, the middle of a hit must lie in it."""
        is_inside = self.span is None or self.span[0] <= sum(span) / 2 <= self.span[1]
        return is_inside and id in self.relevant_ids


class RankingSet(NamedTuple):
    name: str
    documents: Any  # for `simindex.build`
    settings: dict[str, Any]
    queries: list[Query]

    @property
    def per_document(self) -> bool:
        return self.name in MANUAL_SETS

    def compute_metric(self, relevance: np.ndarray) -> float:
        """Return nDCG for records and otherwise MRR. `relevance` is (queries, `DEPTH`) bool."""
        if self.name in (*QUESTION_SETS, *MANUAL_SETS):
            return float(np.mean(relevance.any(axis=1) / (1 + relevance.argmax(axis=1))))
        counts = np.array([len(query.relevant_ids) for query in self.queries])
        ideal_gains = _DISCOUNTS.cumsum()[counts.clip(1, DEPTH) - 1]
        return float(np.mean(relevance @ _DISCOUNTS / ideal_gains))

    def score_results(self, results: Iterable[Iterable[tuple[str, Sequence[int]]]]) -> float:
        """Return the metric of each query's hits, as pairs of document id and span."""
        relevance = np.zeros((len(self.queries), DEPTH), bool)
        for row, query, hits in zip(relevance, self.queries, results, strict=True):
            for rank, (id, span) in enumerate(hits):
                row[rank] = query.is_relevant(id, span)
        return self.compute_metric(relevance)

    def score_index(self, index: simindex.Index) -> float:
        texts = [query.text for query in self.queries]
        results = index.search_many(texts, DEPTH, per_document=self.per_document, threads=1)
        return self.score_results([(hit.id, hit.span) for hit in hits] for hits in results)


def load_set(workspace: Workspace, name: str) -> RankingSet:
    if name in MANUAL_SETS:
        documents = simindex.read(workspace.prepare_manual(name))
        return RankingSet(name, documents, {}, _load_index_entries(workspace, name))
    if name == "debian_faq":
        return _load_debian_faq(workspace.docs / "debian/FAQ")
    if name == "products":
        directory = workspace.data / "matching/abt_buy"
        rows = _read_lines(directory / "corpus.jsonl")
        records = [{"id": row["id"], "title": row["text"], "text": ""} for row in rows]
        return RankingSet(name, records, {}, _read_queries(directory / "queries.jsonl"))
    is_long = name in QUESTION_SETS
    directory = workspace.data / ("questions" if is_long else "retrieval") / name
    settings = {"language": "de" if name == "xquad_de" else "en"}
    return RankingSet(
        name,
        _read_lines(directory / "corpus.jsonl"),
        settings | ({"split": "sentence"} if is_long else {}),
        _read_queries(directory / "queries.jsonl"),
    )


def _read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return list(map(json.loads, file))


def _read_queries(path: Path) -> list[Query]:
    rows = (row for row in _read_lines(path) if row["relevant"])
    return [Query(row["text"], frozenset(row["relevant"]), row.get("span")) for row in rows]


def _load_index_entries(workspace: Workspace, name: str) -> list[Query]:
    """Return the entries of a manual's own index, with their pages."""
    if name == "postgresql":
        return _read_queries(workspace.data / "retrieval/postgres_manual_queries.jsonl")
    if name == "python":
        entries = parse_index_entries(workspace.docs / "python3.11/html/genindex-all.html")
        return [Query(text, frozenset(pages)) for text, pages in sample_evenly(entries, 800)]
    directory, queries = workspace.docs / "sqlite3", []
    for link in LexborHTMLParser((directory / "keyword_index.html").read_bytes()).css("li a"):
        if (directory / (page := link.attributes["href"].partition("#")[0])).is_file():
            queries.append(Query(link.text().strip(), frozenset([page])))
    return sample_evenly(queries, 600)


def _load_debian_faq(directory: Path) -> RankingSet:
    """Each chapter without its questions is a document, and each question is a query."""
    records, queries = [], []
    for path in sorted(directory.glob("*.en.html")):
        if path.name.startswith(("index", "faqinfo")):
            continue
        [page], text = simindex.read(path), ""
        for start, end in pairwise([*(section.start for section in page.sections), None]):
            heading, _, answer = page.text[start:end].strip().partition("\n")
            if (question := _NUMBERED_QUESTION.match(heading)) and (answer := answer.strip()):
                span = len(text), len(text) + len(answer)
                queries.append(Query(question[1], frozenset([path.name]), span))
                text += f"{answer}\n\n"
        records.append({"id": path.name, "title": page.metadata["title"], "text": text})
    if not records:
        raise FileNotFoundError(f"{directory} is missing; install debian-faq, or give --docs")
    return RankingSet("debian_faq", records, {"split": "sentence"}, queries)
