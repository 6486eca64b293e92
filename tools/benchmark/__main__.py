"""python -m tools.benchmark DATA_DIRECTORY [SUITE_OR_PART ...] --work DIRECTORY"""

import argparse
import compileall
import os
import sys
import time
import traceback
from importlib.util import find_spec
from pathlib import Path

from tools.benchmark import THREADS, jobs
from tools.benchmark.table import HEADER, Row
from tools.benchmark.timing import run_in_new_process

# The part "module.name" is the function `measure_name` of that module in `suites`.
DEFAULT_SUITES = {
    "builds": ["builds.simplewiki", "builds.mixed", "builds.pisa", "builds.short_texts"],
    "words": ["words.english", "words.neighbors"],
    "keywords": ["keywords.tantivy", "keywords.fts5", "keywords.pisa", "keywords.exactness"],
    "threads": ["keywords.threads"],
    "queries": ["queries.phrases", "queries.all_words", "queries.keystrokes", "queries.records"],
    "manuals": ["manuals.postgresql", "manuals.python", "manuals.sync", "manuals.pdf"],
    "questions": ["questions.long_documents", "questions.records"],
    "vectors": ["search.vectors"],
    "duplicates": ["search.duplicates"],
    "matching": ["matching.quality", "matching.join", "matching.single_record"],
    "reuse": ["reuse.planted", "reuse.all_pairs"],
    "wmd": ["wmd.banking77", "wmd.r8"],
    "retrieval": ["retrieval.judged_queries", "retrieval.sentence_pairs"],
    "spelling": [
        "spelling.words",
        "spelling.sentences",
        "spelling.small_corpora",
        "spelling.other_languages",
        "spelling.defaults",
    ],
    "detection": ["languages.detection", "languages.chinese"],
    "checking": ["checking.manuals"],
    "startup": ["startup.new_processes", "startup.demo", "startup.warmup"],
    "updates": [
        "updates.commits",
        "updates.many_commits",
        "updates.busy_readers",
        "updates.bulk",
        "updates.growth",
    ],
    "inputs": ["inputs.tables", "inputs.one_line_file", "inputs.vector_files"],
    "formats": ["formats.readers"],
    "servers": ["servers.keystrokes", "servers.watch"],
    "scale": ["scale.resources"],
}
SLOW_SUITES = {
    "skip-gram": ["words.skip_gram"],
    "bm25s": ["builds.bm25s", "keywords.bm25s"],
    "word-peers": ["words.other_peers"],
    "languages": ["words.languages"],
    "encoder": ["retrieval.encoder"],
    "teacher": ["embeddings.teacher", "embeddings.taught_simplewiki"],
    "own-vectors": ["embeddings.own_vectors"],
    "scale-thrice": ["scale.resources_thrice"],
    "large": ["scale.large"],
    "interfaces": ["interfaces.features", "commands.first_run", "commands.growth"],
}
SUITES = DEFAULT_SUITES | SLOW_SUITES
PARTS = {part: [part] for parts in SUITES.values() for part in parts}


def run_part(part: str, directories: tuple[Path, Path, Path], start_time: float) -> bool:
    """Return whether a part finished. A separate process isolates its memory and its crashes."""
    try:
        run_in_new_process(jobs.print_rows, part, directories, start_time)
    except Exception as error:
        traceback.print_exc()
        print(Row(part, note=f"FAILED: {error!r:.300}"), flush=True)
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.benchmark",
        description="Time simindex and its peers, and print Markdown tables.",
        epilog=f"Default suites: {', '.join(DEFAULT_SUITES)}. "
        f"Slow ones, run if named: {', '.join(SLOW_SUITES)}. "
        f"One part can be named too: {', '.join(PARTS)}. "
        "Run skip-gram before builds and words, which compare with it. The builds suite renews "
        "the shared indexes; gensim's models are kept until their files are deleted.",
    )
    parser.add_argument("data", type=Path, help="the benchmark directory")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="default: all that are not slow")
    parser.add_argument(
        "--work", type=Path, required=True, help="caches the files that suites share"
    )
    parser.add_argument(
        "--docs",
        type=Path,
        default=Path("/usr/share/doc"),
        help="where Debian's postgresql-doc-15 and python3.11-doc are; default: %(default)s",
    )
    options, parts_by_name = parser.parse_intermixed_args(), SUITES | PARTS
    if unknown := set(options.suites) - parts_by_name.keys():
        parser.error(
            f"no suite or part is named {min(unknown)!r}; choose from {', '.join(parts_by_name)}"
        )
    if not (options.data / "corpora").is_dir():
        parser.error(f"{options.data} has no directory named corpora")
    # Calls with no setting for threads use the cores that they are allowed.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    # pip writes an installed package's bytecode, but a checkout may have none, and start slowly.
    compileall.compile_dir(Path(find_spec("simindex").origin).parent, quiet=1)
    start_time, outcomes = time.time(), []
    for name in options.suites or DEFAULT_SUITES:
        print(f"## {name}\n\n{HEADER}", flush=True)
        suite_start = time.time()
        directories = options.data, options.work, options.docs
        outcomes += [run_part(part, directories, start_time) for part in parts_by_name[name]]
        print(f"\nThe suite took {time.time() - suite_start:.0f} s.\n", flush=True)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
