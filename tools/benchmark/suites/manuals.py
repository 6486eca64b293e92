"""Directories of real documents: finding the right page, snippets, sync, and reading PDFs."""

import gzip
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from selectolax.lexbor import LexborHTMLParser

import simindex
from tools.benchmark.engines import Fts5, Tantivy, extract_content_words
from tools.benchmark.suites.keywords import compare_timings
from tools.benchmark.table import Row
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.workspace import Workspace, sample_evenly

_TITLE_WEIGHTS = (1, 2, 5, 10)  # A peer gets the one that scores best on these queries.
_SNIPPET_LENGTH = 200  # characters
_QUALIFIER = re.compile(r"\(.*?\)")

Queries = Sequence[tuple[str, Any]]


def parse_index_entries(page: Path) -> list[tuple[str, set[str]]]:
    """Return a Sphinx index's entries and pages, without qualifiers like "(in module os)"."""

    def get_label(item: Any) -> str:
        direct_text = item.text(deep=False).strip(", \n")
        return _QUALIFIER.sub("", direct_text or item.css_first("a").text())

    pages = defaultdict(set)
    for item in LexborHTMLParser(page.read_text("utf-8")).css("table.indextable li"):
        parent = item.parent.parent
        text = f"{get_label(parent)} {get_label(item)}" if parent.tag == "li" else get_label(item)
        for link in item.iter():
            if link.tag == "a" and re.search("[a-zA-Z]{2}", text):
                pages[" ".join(text.split())].add(link.attributes["href"].partition("#")[0])
    return list(pages.items())


def _compute_mrr(queries: Queries, search: Callable[[str], list[str]], depth: int) -> float:
    return fmean(
        next((1 / rank for rank, id in enumerate(search(text)[:depth], 1) if id in relevant_ids), 0)
        for text, relevant_ids in queries
    )


def _compare_on_manual(workspace: Workspace, name: str, queries: Queries) -> Iterator[Row]:
    directory = workspace.prepare_manual(name)
    built = workspace.time_build(directory, name)
    index = simindex.open(built.path)
    # The peers get the text and the titles that simindex read.
    pages = [
        {"id": id, "text": page.text, "title": page.metadata.get("title", "")}
        for id, page in index.documents.items()
    ]
    size = sum(len(page["text"].encode()) for page in pages)
    yield Row(
        f"{name}: build", built.seconds, note=f"{len(pages):,} pages; {built.describe_sizes()}"
    )
    yield Row(f"{name}: file", built.count_bytes(), "its text", size, unit="bytes")
    Tantivy.build(workspace.scratch / "tantivy", pages, ["text", "title"], ["id"])
    Fts5.build(workspace.scratch / "fts5", pages, ["text", "title"])
    tantivy, fts5 = Tantivy(workspace.scratch / "tantivy"), Fts5(workspace.scratch / "fts5")

    def make_search(**options: Any) -> Callable[[str], list[str]]:
        return lambda query: [hit.id for hit in index.search(query, **options)]

    def search_fts5(query: str, title_weight: float) -> list[str]:
        row_ids = fts5.search(
            Fts5.format_disjunction(extract_content_words(query)), "rowid", title_weight
        )
        return [pages[number]["id"] for number in row_ids]

    def search_tantivy(query: str, title_weight: float) -> list[str]:
        return tantivy.search(" ".join(extract_content_words(query)), "id", title_weight)

    simindex_result = _compute_mrr(queries, make_search(per_document=True), 10)
    for peer, search in ("SQLite FTS5", search_fts5), ("tantivy", search_tantivy):
        peer_result, weight = max(
            (_compute_mrr(queries, partial(search, title_weight=weight), 10), weight)
            for weight in _TITLE_WEIGHTS
        )
        note = f"{len(queries)} entries of its own index; the peer's best title weight, {weight}"
        yield Row(
            f"{name}: MRR@10, per_document", simindex_result, peer, peer_result, note, "score"
        )
    plain, grouped = (
        _compute_mrr(queries, make_search(per_document=flag), 1) for flag in (False, True)
    )
    yield Row(f"{name}: first hit on a right page", plain, "per_document", grouped, unit="fraction")

    texts = [text for text, _ in sample_evenly(queries, 200)]
    peer_queries = [" ".join(extract_content_words(text)) for text in texts]
    peer_result = time_calls(
        lambda query: tantivy.make_snippets(query, weight, _SNIPPET_LENGTH), peer_queries, 1
    )
    for per_document in (False, True):
        calls = time_calls(
            lambda query, grouped=per_document: [
                hit.snippet(_SNIPPET_LENGTH).html()
                for hit in index.search(query, per_document=grouped)
            ],
            texts,
        )
        measure = f"{name}: hybrid query with ten snippets" + ", per_document" * per_document
        yield compare_timings(measure, calls, "tantivy", peer_result)


def measure_postgresql(workspace: Workspace) -> Iterator[Row]:
    yield from _compare_on_manual(
        workspace, "postgresql", workspace.read_cases("retrieval/postgres_manual_queries.jsonl")
    )


def measure_python(workspace: Workspace) -> Iterator[Row]:
    entries = parse_index_entries(workspace.docs / "python3.11/html/genindex-all.html")
    yield from _compare_on_manual(workspace, "python", sample_evenly(entries, 800))


def measure_sync(workspace: Workspace) -> Iterator[Row]:
    directory = Path(
        shutil.copytree(workspace.prepare_manual("postgresql"), workspace.scratch / "pages")
    )
    # The second build is timed, as the first loads kernels.
    build = [time_call(workspace.build_in_process, directory) for _ in range(2)][-1]
    index, page = build.value, directory / "sql-createindex.html"
    for changed in (0, 1):
        runs = []
        for _ in range(3):
            if changed:
                page.write_text(page.read_text("utf-8").replace("<p>", "<p>New. ", 1), "utf-8")
            runs.append(time_call(index.sync, directory))
        seconds = sorted(run.seconds for run in runs)[1]
        measure = f"sync of {len(index.documents):,} pages, {changed} changed"
        yield Row(
            measure, seconds, "a build", build.seconds, f"median of 3; {runs[-1].value!r:.100}"
        )


def measure_pdf(workspace: Workspace) -> Iterator[Row]:
    import pypdfium2

    def extract_text(path: Path) -> list[str]:
        with pypdfium2.PdfDocument(path) as document:
            return [page.get_textpage().get_text_bounded() for page in document]

    paths = []
    for source in sorted([*workspace.docs.glob("*/*.pdf"), *workspace.docs.glob("*/*.pdf.gz")])[
        :10
    ]:
        paths.append(path := workspace.scratch / f"{len(paths)}.pdf")
        data = source.read_bytes()
        path.write_bytes(gzip.decompress(data) if source.suffix == ".gz" else data)
    simindex_result = time_calls(lambda path: list(simindex.read(path)), paths, 2)
    peer_result = time_calls(extract_text, paths, 2)
    note = f"{len(paths)} manuals, with {sum(map(len, peer_result.results)):,} pages in all"
    yield Row("Reading a PDF", simindex_result.best, "pypdfium2's text", peer_result.best, note)
