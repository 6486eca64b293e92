"""The data sets, and the cached files that suites share."""

import gzip
import json
import random
import shutil
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import simindex
from simindex.analysis.tokenizer import tokenize
from simindex.evaluate import Case, read_cases
from tools.benchmark import engines, jobs, peers
from tools.benchmark.table import format_value
from tools.benchmark.timing import Measurement, run_in_new_process

LANGUAGES = {"simplewiki": "en", "de_novels": "de", "ru_prose": "ru", "zhwiki": "zh"}
# "mixed" is the text of the English retrieval sets: questions, titles and abstracts.
SPEED_CORPORA = ("simplewiki", "mixed")
ENGLISH_SETS = ("banking77", "stackoverflow", "quora", "cranfield", "scifact")
SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"
# gensim's min_count: both sides are scored on the words that it keeps.
MIN_COUNT = 5
# Where Debian's packages put each manual, and its pages that only list the others.
MANUALS = {
    "postgresql": ("postgresql-doc-15/html", ("bookindex",)),
    "python": ("python3.11/html", ("genindex", "py-modindex", "contents", "search")),
    "sqlite": ("sqlite3", ("keyword_index", "doc_", "doclist", "sitemap", "requirements")),
}


class BuildResult(NamedTuple):
    """A timed build. `reuse_note` is for the table, if an earlier run measured it."""

    path: Path
    seconds: float
    peak: int
    reuse_note: str

    def count_bytes(self) -> int:
        """Bytes of the file, or of all files in a peer's directory."""
        return sum(
            path.stat().st_size for path in [self.path, *self.path.rglob("*")] if path.is_file()
        )

    def describe_sizes(self) -> str:
        peak, size = format_value(self.peak, "bytes"), format_value(self.count_bytes(), "bytes")
        return f"peak {peak}, file {size}"


def sample_evenly(items: Sequence[Any], count: int) -> list[Any]:
    count = min(count, len(items))
    return [items[position * len(items) // count] for position in range(count)]


class Workspace:
    def __init__(self, data: Path, workspace: Path, docs: Path, start_time: float) -> None:
        self.data, self.docs, self._start_time = data.resolve(), docs, start_time
        # Figures from one data directory must never be reused for another.
        self.directory = (
            workspace.resolve() / f"{self.data.name}-{zlib.crc32(bytes(self.data)):08x}"
        )
        self.scratch = self.directory / "scratch"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)

    def create_cold_environment(self) -> dict[str, str]:
        """An environment in which a command finds no compiled kernels and no word lists."""
        return dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(self.scratch / "caches"))

    # Data

    def read_cases(self, name: str) -> list[Case]:
        is_table = name.endswith(".tsv")
        return read_cases(self.data / name, format="unquoted-tsv" if is_table else None)[1]

    def get_corpus_path(self, name: str) -> Path:
        return self.data / "retrieval" / name / "corpus.jsonl"

    def read_queries(self, name: str) -> list[Case]:
        return self.read_cases(f"retrieval/{name}/queries.jsonl")

    def read_questions(self) -> list[str]:
        return (self.data / "retrieval/trec_questions.txt").read_text("utf-8").splitlines()

    def sample_short_queries(self, corpus: str = "simplewiki") -> list[str]:
        """One to three words that follow each other in a sentence, stop words aside."""
        rng, queries = random.Random(0), []
        for words in filter(
            None,
            map(engines.extract_content_words, sample_evenly(self.read_sentences(corpus), 500)),
        ):
            start = rng.randrange(len(words))
            queries.append(" ".join(words[start : start + rng.choice([1, 2, 2, 3])]))
        return queries

    def prepare_manual(self, name: str) -> Path:
        """Return a directory with a manual's HTML pages, except its index, the query source."""
        if not (directory := self.directory / name).exists():
            relative_path, index_pages = MANUALS[name]
            if not (source := self.docs / relative_path).is_dir():
                raise FileNotFoundError(f"{source} is missing; install its package, or give --docs")
            for page in source.rglob("*.html"):
                if not page.name.startswith(index_pages):
                    target = self.scratch / name / page.relative_to(source)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(page, target)
            (self.scratch / name).rename(directory)
        return directory

    # Text

    def write_once(self, name: str, generate_lines: Callable[[], Iterable[str]]) -> Path:
        if not (path := self.directory / name).exists():
            with (temporary_path := self.scratch / name).open("w", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in generate_lines())
            temporary_path.rename(path)
        return path

    def prepare_text(self, corpus: str = "simplewiki") -> Path:
        if corpus == "mixed":
            documents = (
                document
                for name in ENGLISH_SETS
                for document in simindex.read(self.get_corpus_path(name))
            )
            return self.write_once(
                "mixed.txt",
                lambda: (collapse_whitespace(document.text) + "\n" for document in documents),
            )
        archive = self.data / f"corpora/{corpus}.txt.gz"
        return self.write_once(
            archive.stem, lambda: [gzip.decompress(archive.read_bytes()).decode()]
        )

    def prepare_tokenized_text(self, corpus: str = "simplewiki") -> Path:
        """The text as simindex tokenizes it, so that peers get the same words."""
        words = cache(lambda chunk: " ".join(tokenize(chunk)))

        def generate_lines() -> Iterable[str]:
            for line in self.prepare_text(corpus).read_text("utf-8").splitlines():
                yield " ".join(filter(None, map(words, line.split())))

        return self.write_once(f"{corpus}.words.txt", generate_lines)

    def prepare_dictionary(self, corpus: str = "simplewiki") -> Path:
        """Each word that occurs `LEAST_COUNT` times or more, with its count."""

        def generate_lines() -> Iterable[str]:
            with self.prepare_tokenized_text(corpus).open(encoding="utf-8") as text:
                counts = Counter(word for line in text for word in line.split())
            return (f"{word} {count}" for word, count in counts.most_common() if count >= MIN_COUNT)

        return self.write_once(f"{corpus}.counts.txt", generate_lines)

    def sample_paragraphs(self, count: int) -> list[str]:
        """Lines of simplewiki that are not headings, in a seeded random order."""
        generate_lines = [
            line for line in self.prepare_text().read_text("utf-8").splitlines() if len(line) > 100
        ]
        return random.Random(0).sample(generate_lines, min(count, len(generate_lines)))

    def prepare_sentence_file(self, corpus: str = "simplewiki") -> Path:
        """The passages of a corpus's index, one a line."""
        path, index = self.directory / f"{corpus}.sentences.txt", self.prepare_index(corpus).path
        if path.exists() and path.stat().st_mtime < index.stat().st_mtime:
            path.unlink()
        return self.write_once(
            path.name, lambda: map(collapse_whitespace, iter_passages(self.open_index(corpus)))
        )

    def read_sentences(self, corpus: str = "simplewiki") -> list[str]:
        return self.prepare_sentence_file(corpus).read_text("utf-8").splitlines()

    # Indexes and models

    def _get_or_build(
        self, name: str, create: Callable[[Path], Measurement], renew: bool = False
    ) -> BuildResult:
        path, timing_path = self.directory / name, self.directory / f"{name}.json"
        if not (path.exists() and timing_path.exists()) or (renew and self._is_old(timing_path)):
            timing_path.unlink(missing_ok=True)
            run = create(path)
            timing_path.write_text(json.dumps([run.seconds, run.peak]))
        timestamp = time.strftime("%Y-%m-%d %H:%M", time.localtime(timing_path.stat().st_mtime))
        reuse_note = f" ({name} reused from {timestamp})" if self._is_old(timing_path) else ""
        return BuildResult(path, *json.loads(timing_path.read_text()), reuse_note)

    def _is_old(self, record: Path) -> bool:
        return record.stat().st_mtime < self._start_time

    def prepare_index(
        self, corpus: str = "simplewiki", words_only: bool = False, renew: bool = False
    ) -> BuildResult:
        settings = {"language": LANGUAGES.get(corpus, "en"), "words_only": words_only}
        name = f"{corpus}{'.words' * words_only}.h5"
        renew = renew or corpus not in SPEED_CORPORA  # Several suites share those.
        return self._get_or_build(
            name, lambda path: _build(path, self.prepare_text(corpus), settings), renew
        )

    def open_index(self, corpus: str = "simplewiki") -> simindex.Index:
        return simindex.open(self.prepare_index(corpus).path)

    def time_build(self, source: Any, name: str = "index", **settings: Any) -> BuildResult:
        """A timed build that only the current suite uses."""
        run = _build(path := self.scratch / f"{name}.h5", source, settings)
        return BuildResult(path, run.seconds, run.peak, "")

    def build_in_process(self, documents: Any, **settings: Any) -> simindex.Index:
        """A build in this process, for when its time does not matter."""
        source = simindex.read(documents) if isinstance(documents, Path) else documents
        return simindex.build(self.scratch / "quick.h5", source, overwrite=True, **settings)

    def prepare_gensim(self, model: str = "skip-gram", corpus: str = "simplewiki") -> BuildResult:
        return self._get_or_build(
            f"{corpus}.{model}.gensim",
            lambda path: run_in_new_process(
                peers.train_gensim, path, self.prepare_tokenized_text(corpus), model
            ),
        )

    def has_skip_gram(self) -> bool:
        return (self.directory / "simplewiki.skip-gram.gensim.json").exists()

    def prepare_keyword_peer(
        self, name: str, corpus: str = "simplewiki", renew: bool = False
    ) -> BuildResult:
        def create(path: Path) -> Measurement:
            if name == "bm25s":
                return run_in_new_process(
                    peers.build_bm25s, path, self.prepare_sentence_file(corpus)
                )
            return run_in_new_process(
                engines.build_from_lines, path, self.prepare_sentence_file(corpus), name
            )

        return self._get_or_build(f"{corpus}.{name}", create, renew)


def iter_passages(index: simindex.Index, page_size: int = 50_000) -> Iterator[str]:
    for offset in range(0, index.info["passages"], page_size):
        yield from (hit.text for hit in index.search(None, page_size, offset=offset))


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _build(path: Path, source: Any, settings: dict[str, Any]) -> Measurement:
    """In a new process, and once more if that one had kernels to compile."""
    for _ in range(2):
        path.unlink(missing_ok=True)
        if not (run := run_in_new_process(jobs.build, path, source, **settings)).value:
            break
    return run
