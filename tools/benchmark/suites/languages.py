"""Language detection beside naming the language, and search in Chinese."""

import random
import re
from collections.abc import Iterator
from statistics import fmean
from unittest.mock import patch

from simindex.indexing.segment_writer import SegmentWriter
from tools.benchmark.suites.retrieval import compute_ndcg
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import time_call
from tools.benchmark.workspace import LANGUAGES, Workspace

_SETS = {"banking77": "en", "xquad_de": "de", "xquad_zh": "zh"}


def measure_detection(workspace: Workspace) -> Iterator[Row]:
    detect, detection_seconds = SegmentWriter.detect_languages, []

    def time_detection(writer: SegmentWriter) -> tuple[str, ...]:
        detection_seconds.append((run := time_call(detect, writer)).seconds)
        return run.value

    sources = {name: workspace.get_corpus_path(name) for name in _SETS}
    sources |= {name: workspace.prepare_text(name) for name in ("de_novels", "ru_prose")}
    for name, source in sources.items():
        language = (_SETS | LANGUAGES)[name]
        if name in _SETS:
            queries = workspace.read_queries(name)
            named_score = compute_ndcg(
                workspace.build_in_process(source, language=language), queries
            )
        with patch.object(SegmentWriter, "detect_languages", time_detection):
            build = time_call(workspace.build_in_process, source)
        note = f"detected {','.join(build.value.info['language'])}, expected {language}; "
        note += f"built in {format_value(build.seconds)}"
        fraction = detection_seconds[-1] / build.seconds
        yield Row(f"Detection's fraction of the build, {name}", fraction, note=note, unit="score")
        if name in _SETS:
            score = compute_ndcg(build.value, queries)
            yield Row(f"nDCG@10, {name}", score, f"language={language}", named_score, "", "score")


def measure_chinese(workspace: Workspace) -> Iterator[Row]:
    """Search for random substrings. Python's `in` tells which passages have each."""
    path = workspace.prepare_text("zhwiki")
    index, rng = workspace.build_in_process(path, split="line"), random.Random(0)
    lines = path.read_text("utf-8").splitlines()
    runs = re.findall("[一-鿿]{8,}", "\n".join(lines))
    precisions = []
    for run in rng.sample(runs, 300):
        query = run[: rng.randint(2, 7)]
        expected_count = min(10, sum(query in line for line in lines))
        precisions.append(fmean(query in hit.text for hit in index.search(query, expected_count)))
    note = "300 strings of 2 to 7 characters; as many hits as have it, up to 10"
    yield Row("Top hits with the whole string, zhwiki", fmean(precisions), note=note, unit="score")
