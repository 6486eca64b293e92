"""Questions over long documents, against SQLite FTS5 on paragraphs."""

import re
from collections.abc import Iterator

from tools.benchmark.engines import Fts5, extract_content_words
from tools.benchmark.ranking_sets import QUESTION_SETS, RECORD_SETS, load_set
from tools.benchmark.table import Row
from tools.benchmark.workspace import Workspace

_PARAGRAPH = re.compile(r"(?s)\S.*?(?=\n\s*\n|\s*\Z)")


def measure_long_documents(workspace: Workspace) -> Iterator[Row]:
    for name in QUESTION_SETS:
        ranking_set = load_set(workspace, name)
        index = workspace.build_in_process(ranking_set.documents, **ranking_set.settings)
        paragraphs = [
            {"text": match[0], "location": (document["id"], match.span())}
            for document in ranking_set.documents
            for match in _PARAGRAPH.finditer(document["text"])
        ]
        Fts5.build(path := workspace.scratch / f"{name}.fts5", paragraphs)
        fts5 = Fts5(path)
        expressions = (
            Fts5.format_disjunction(extract_content_words(query.text))
            for query in ranking_set.queries
        )
        peer_score = ranking_set.score_results(
            [paragraphs[row_id]["location"] for row_id in fts5.search(expression, "rowid")]
            for expression in expressions
        )
        score, note = ranking_set.score_index(index), f"{len(ranking_set.queries)} questions"
        yield Row(f"MRR@10, {name}", score, "FTS5 on paragraphs", peer_score, note, "score")


def measure_records(workspace: Workspace) -> Iterator[Row]:
    scores = []
    for name in RECORD_SETS:
        ranking_set = load_set(workspace, name)
        index = workspace.build_in_process(ranking_set.documents, **ranking_set.settings)
        scores.append(ranking_set.score_index(index))
        yield Row(f"nDCG@10, {name}", scores[-1], unit="score")
    yield Row("nDCG@10, mean of those sets", sum(scores) / len(scores), unit="score")
