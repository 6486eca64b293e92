"""`check` on real manuals with planted typos, beside codespell."""

import random
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from simindex.spelling.markup import mask_markup
from tools.benchmark.table import Row
from tools.benchmark.typos import misspell_word
from tools.benchmark.workspace import MANUALS, Workspace

_TYPO_COUNT = 200  # typos in each manual
_WORD = re.compile(r"(?<= )[a-z]{4,}(?=[ ,])")

# A file's name, a line in it, and a word in lower case.
Location = tuple[str, int, str]


def _locate_word(path: Path, text: str, start: int, word: str) -> Location:
    return str(path), text.count("\n", 0, start) + 1, word.lower()


def plant_typos(directory: Path) -> set[Location]:
    """Apply one random edit to each of some prose words. Some edits produce a valid word."""
    rng = random.Random(0)
    texts = {path: path.read_text("utf-8") for path in sorted(directory.rglob("*.html"))}
    words = [
        (path, *match.span())
        for path in texts
        for match in _WORD.finditer(mask_markup(texts[path]))
    ]
    spans_by_path, planted = defaultdict(list), set()
    for path, start, end in rng.sample(words, _TYPO_COUNT):
        spans_by_path[path].append((start, end))
    for path, spans in spans_by_path.items():
        text = texts[path]
        for start, end in sorted(spans, reverse=True):
            typo = misspell_word(text[start:end], rng)
            planted.add(_locate_word(path, text, start, typo))
            text = text[:start] + typo + text[end:]
        path.write_text(text, "utf-8")
    return planted


def _run_codespell(directory: Path) -> set[Location]:
    command = [sys.executable, "-m", "codespell_lib", *map(str, directory.rglob("*.html"))]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    rows = re.findall(r"(?m)^(.*):(\d+): (\S+) ==> ", report)
    return {(name, int(line), word.lower()) for name, line, word in rows}


def measure_manuals(workspace: Workspace) -> Iterator[Row]:
    for name in MANUALS:
        directory = Path(shutil.copytree(workspace.prepare_manual(name), workspace.scratch / name))
        planted = plant_typos(directory)
        index, findings, word_count = workspace.build_in_process(directory), set(), 0
        for path in directory.rglob("*.html"):
            text = path.read_text("utf-8")
            findings |= {
                _locate_word(path, text, finding.span[0], finding.word)
                for finding in index.check(text)
            }
            word_count += len(mask_markup(text).split())
        peer_findings = _run_codespell(directory)
        recall, peer_recall = (
            len(locations & planted) / _TYPO_COUNT for locations in (findings, peer_findings)
        )
        note = (
            f"the index is of the same files; other findings among {word_count:,} words, real "
            f"typos included: {len(findings - planted):,}, and codespell's "
            f"{len(peer_findings - planted):,}"
        )
        measure = f"check, planted typos found, {name}"
        yield Row(measure, recall, "codespell", peer_recall, note, "fraction")
