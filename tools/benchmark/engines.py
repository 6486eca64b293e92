"""The keyword engines that simindex is compared with, each doing the work that simindex does.

So each stems, stores the text and fetches that of its ten hits, and gets queries without the
stop words that simindex drops. PISA is the exception: it stores no text and no positions.
"""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tools.benchmark import THREADS

_WORD = re.compile(r"[^\W_]+")
# Enough for tantivy to write each thread's part of a corpus as one segment.
_WRITER_BYTES = 500_000_000

Rows = Iterable[Mapping[str, Any]]


def split_words(text: str) -> list[str]:
    """Tokenize as these engines do, dropping their query syntax."""
    return _WORD.findall(text.lower())


def extract_content_words(text: str) -> list[str]:
    from simindex.analysis.languages import get_stop_words

    words, stop_words = split_words(text), get_stop_words(("en",))
    return [word for word in words if word not in stop_words] or words


class Tantivy:
    def __init__(self, path: Path) -> None:
        import tantivy

        self._index = tantivy.Index.open(str(path))
        self._searcher = self._index.searcher()

    @staticmethod
    def build(
        path: Path,
        rows: Rows,
        texts: Sequence[str] = ("text",),
        labels: Sequence[str] = (),
        numbers: Sequence[str] = (),
    ) -> None:
        """`texts` are searched and keep their positions; `labels` and `numbers` are columns."""
        import tantivy

        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        schema = tantivy.SchemaBuilder()
        for name in texts:
            schema.add_text_field(name, stored=True, tokenizer_name="en_stem")
        for name in labels:
            schema.add_text_field(name, stored=True, fast=True, tokenizer_name="raw")
        for name in numbers:
            schema.add_float_field(name, stored=True, fast=True)
        writer = tantivy.Index(schema.build(), str(path)).writer(_WRITER_BYTES, THREADS)
        for row in rows:
            writer.add_document(tantivy.Document(**row))
        writer.commit()
        writer.wait_merging_threads()

    def _parse_query(self, query: str, title_weight: float = 0) -> Any:
        if title_weight:
            return self._index.parse_query(query, ["text", "title"], {"title": title_weight})
        return self._index.parse_query(query, ["text"])

    def _fetch_documents(self, parsed: Any, **options: Any) -> list[Any]:
        hits = self._searcher.search(parsed, 10, count=False, **options).hits
        return [self._searcher.doc(address) for _, address in hits]

    def search(
        self, query: str, field: str = "text", title_weight: float = 0, **options: Any
    ) -> list[Any]:
        """Return one field of the ten best documents. `title_weight` boosts the title."""
        return [
            document.get_first(field)
            for document in self._fetch_documents(self._parse_query(query, title_weight), **options)
        ]

    def count(self, query: str) -> int:
        return self._searcher.search(self._parse_query(query), 1).count

    def make_snippets(self, query: str, title_weight: float, size: int) -> list[str]:
        from tantivy import SnippetGenerator

        parsed = self._parse_query(query, title_weight)
        generator = SnippetGenerator.create(self._searcher, parsed, self._index.schema, "text")
        generator.set_max_num_chars(size)
        return [
            generator.snippet_from_doc(document).to_html()
            for document in self._fetch_documents(parsed)
        ]

    def count_facets(self, query: str, fields: Sequence[str]) -> dict[str, dict[str, int]]:
        request = {field: {"terms": {"field": field, "size": 1000}} for field in fields}
        aggregations = self._searcher.aggregate(self._parse_query(query), request)
        return {
            name: {bucket["key"]: bucket["doc_count"] for bucket in aggregations[name]["buckets"]}
            for name in fields
        }


class Fts5:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        # simindex also memory-maps its file.
        self._database.execute(f"PRAGMA mmap_size={path.stat().st_size}")

    @staticmethod
    def build(path: Path, rows: Rows, texts: Sequence[str] = ("text",)) -> None:
        """A row's number, from 0, is its rowid."""
        path.unlink(missing_ok=True)
        names, placeholders = ", ".join(texts), ", ?" * len(texts)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE VIRTUAL TABLE t USING fts5({names}, tokenize=porter)")
            database.executemany(
                f"INSERT INTO t(rowid, {names}) VALUES (?{placeholders})",
                ((number, *map(row.get, texts)) for number, row in enumerate(rows)),
            )
            database.execute("INSERT INTO t(t) VALUES ('optimize')")

    @staticmethod
    def format_disjunction(words: Sequence[str]) -> str:
        return " OR ".join(f'"{word}"' for word in words) or '""'

    def search(self, query: str, field: str = "text", title_weight: float = 0) -> list[Any]:
        """Return one field of the ten best rows. `title_weight` boosts the second column."""
        select = f"SELECT {field} FROM t WHERE t MATCH ? AND rank MATCH ? ORDER BY rank LIMIT 10"
        return [
            value
            for (value,) in self._database.execute(select, (query, f"bm25(1, {title_weight:f})"))
        ]


class Pisa:
    """BM25 with simindex's k1 and b. Impacts are precomputed at indexing, which is faster."""

    # The fastest one depends on the corpus and on the length of the queries.
    ALGORITHMS = "maxscore", "block_max_maxscore", "block_max_wand"

    def __init__(self, path: Path, algorithm: str = ALGORITHMS[0]) -> None:
        with _suppress_output():
            self._retriever = self._open(path).bm25(
                1.2, 0.75, 10, threads=1, query_algorithm=algorithm, precompute_impact=True
            )

    @staticmethod
    def _open(path: Path) -> Any:
        from pyterrier_pisa import PisaIndex

        return PisaIndex(str(path), text_field="text", stops="none", threads=THREADS)

    @staticmethod
    def build(path: Path, rows: Rows) -> None:
        shutil.rmtree(path, ignore_errors=True)
        with _suppress_output():
            Pisa._open(path).index({"docno": str(number), **row} for number, row in enumerate(rows))
        Pisa(path)  # It compresses its postings for the first retriever.

    def search_many(self, queries: Sequence[str]) -> Any:
        """Search in a batch, its fastest mode: each single query would create a data frame."""
        import pandas as pd

        frame = pd.DataFrame({"qid": list(map(str, range(len(queries)))), "query": queries})
        return self._retriever(frame)


@contextmanager
def _suppress_output() -> Iterator[None]:
    """PISA's C++ prints its progress, which would corrupt the Markdown tables."""
    saved_descriptors = {stream: os.dup(stream) for stream in (1, 2)}
    with Path(os.devnull).open("w") as null_device:
        for stream in saved_descriptors:
            os.dup2(null_device.fileno(), stream)
    try:
        yield
    finally:
        for stream, duplicate in saved_descriptors.items():
            os.dup2(duplicate, stream)
            os.close(duplicate)


ENGINES = {"tantivy": Tantivy, "FTS5": Fts5, "PISA": Pisa}


def build_from_lines(path: Path, lines: Path, name: str) -> None:
    with lines.open(encoding="utf-8") as texts:
        ENGINES[name].build(path, ({"text": text[:-1]} for text in texts))
