"""Evaluation of an index on labelled tables.

`evaluate` reads a table and scores an index on it. The `score_` functions take plain callables and
arrays, so they score other libraries in the same way.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from simindex.analysis.tokenizer import normalize
from simindex.errors import InputError, NotFoundError
from simindex.index import Index
from simindex.results import Span
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import make_slices
from simindex.settings import validate_choice
from simindex.sources.reader import read
from simindex.sources.tables.columns import ColumnError, normalize_column_name
from simindex.sources.values import convert_to_string

COLUMNS_BY_KIND = {
    "pairs": ("word1", "word2", "score"),
    "texts": ("text1", "text2", "score"),
    "analogies": ("a", "a_star", "b", "b_star"),
    "spelling": ("typed", "intended"),
    "queries": ("text", "relevant"),
}
QUERY_MEASURES = "nDCG@10", "MRR@10", "recall@10"
ANALOGY_VOCABULARY_SIZE = 30_000
_ANALOGY_BATCH_SIZE = 256
_MAX_REPORTED_IDS = 10
_RANK_CUTOFF = 10
_SPAN = re.compile(r"[\[(]?\s*(\d{1,18})\s*[-–:,; ]\s*(\d{1,18})\s*[])]?")
# A rating is too small for a thousands separator, so a comma is a decimal separator.
_RATING = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

Case = tuple[Any, ...]


class Score(NamedTuple):
    """A `measure` computed on `covered` of `total` cases. `value` is None if it is undefined."""

    measure: str
    value: float | None
    covered: int
    total: int


class QueryScore(NamedTuple):
    """The measures of one query. `rank` is that of its first relevant hit, or None."""

    query: str
    rank: int | None
    ndcg: float
    reciprocal_rank: float
    recall: float


def evaluate(
    index: Index,
    path: str | os.PathLike[str],
    kind: str | None = None,
    *,
    encoding: str | None = None,
    format: str | None = None,
) -> list[Score]:
    """Score an index on a labelled table.

    Args:
        index: An open index.
        path: A table with the columns of one entry of `COLUMNS_BY_KIND`.
        kind: That entry's key. By default it is detected from the columns.
        encoding: The table's encoding. Detected by default.
        format: The table's format. By default the file suffix determines it.

    Raises:
        NotFoundError: If a query's `relevant` column has an id that is not in the index.
    """
    kind, cases = read_cases(path, kind, encoding=encoding, format=format)
    if kind == "pairs":
        return [score_pairs(cases, index.similarity, index.words)]
    if kind == "texts":
        return [score_pairs(cases, index.text_similarity)]
    if kind == "analogies":
        return [score_analogies(cases, index.words, index.vectors)]
    if kind == "queries":
        return _average_query_scores(_score_each_query(index, cases, path), len(cases))
    sentence_count = sum(len(typed.split()) > 1 for typed, _ in cases)
    if 2 * sentence_count > len(cases):
        return score_corrections(cases, lambda text: index.correct(text).text)
    return score_suggestions(
        cases, lambda word: [suggestion.word for suggestion in index.suggest(word)]
    )


def evaluate_queries(
    index: Index,
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    format: str | None = None,
) -> list[QueryScore]:
    """Return the measures of each query that has a relevant id, in the order of the table.

    Args:
        index: An open index.
        path: A table with the columns `text` and `relevant`, and optionally `span`: a character
            range of the relevant document. With a span, passages are ranked instead of documents,
            and one is relevant if its midpoint lies in the span.
        encoding: The table's encoding. Detected by default.
        format: The table's format. By default the file suffix determines it.
    """
    _, cases = read_cases(path, "queries", encoding=encoding, format=format)
    return _score_each_query(index, cases, path)


def _score_each_query(
    index: Index, cases: Sequence[Case], path: str | os.PathLike[str]
) -> list[QueryScore]:
    _validate_relevant_ids(cases, index.documents, path)
    _validate_spans(cases, index, path)
    return [
        score_ranking(query, _rank_ids(index, query, *span), relevant_ids)
        for query, relevant_ids, *span in cases
        if relevant_ids
    ]


def _rank_ids(index: Index, query: str, span: Span | None = None) -> list[str | None]:
    """Return the id of each hit, or None for a passage outside `span`."""
    return [
        hit.id if span is None or span[0] <= sum(hit.span) / 2 < span[1] else None
        for hit in index.search(query, _RANK_CUTOFF, per_document=span is None)
    ]


def read_cases(
    path: str | os.PathLike[str],
    kind: str | None = None,
    *,
    encoding: str | None = None,
    format: str | None = None,
) -> tuple[str, list[Case]]:
    """Return a table's kind, and its rows with the cells in the order of that kind's columns.

    Queries have a third cell if the table has a `span` column.

    Args:
        path: The table.
        kind: A key of `COLUMNS_BY_KIND`. By default it is detected from the columns.
        encoding: The table's encoding. Detected by default.
        format: The table's format. By default the file suffix determines it.
    """
    if kind is not None:
        validate_choice("kind", kind, list(COLUMNS_BY_KIND))
    candidates = COLUMNS_BY_KIND if kind is None else {kind: COLUMNS_BY_KIND[kind]}
    for candidate_kind, columns in candidates.items():
        try:
            documents = list(read(path, text=columns[0], encoding=encoding, format=format))
        except ColumnError:
            continue
        rows = [
            {normalize_column_name(key): cell for key, cell in document.metadata.items()}
            | {columns[0]: document.text}
            for document in documents
        ]
        if set(columns) <= (names := set().union(*rows)):
            if candidate_kind == "queries" and "span" in names:
                columns += ("span",)
            return candidate_kind, [
                tuple(_parse_cell(row, name, f"{path}, data row {row_number}") for name in columns)
                for row_number, row in enumerate(rows, 1)
            ]
    expected = "; or ".join(", ".join(columns) for columns in candidates.values())
    raise InputError(f"{path} needs rows under a header with each of these columns: {expected}")


def _parse_cell(row: dict[str, Any], column: str, location: str) -> Any:
    cell = row.get(column, "")
    if column == "relevant":
        if not isinstance(cell, list):
            cell = re.split("[,;\n]", convert_to_string(cell, column))
        return {convert_to_string(id, column).strip() for id in cell} - {""}
    if column == "span":
        return _parse_span("" if cell is None else str(cell).strip(), location)
    if not (text := convert_to_string(cell, column).strip()):
        raise InputError(f"{location}: {column!r} is empty; fill it in, or remove the row")
    if column != "score":
        return text
    if not _RATING.fullmatch(text):
        raise InputError(f"{location}: the score {text!r:.80} is not a number such as 7.35")
    return float(text.replace(",", "."))


def _parse_span(text: str, location: str) -> Span | None:
    if not text:
        return None
    if not (match := _SPAN.fullmatch(text)) or int(match[1]) >= int(match[2]):
        raise InputError(f"{location}: the span {text!r:.80} is not a range such as 120-480")
    return int(match[1]), int(match[2])


def _validate_spans(queries: Sequence[Case], index: Index, path: str | os.PathLike[str]) -> None:
    """Refuse a span that no passage could match."""
    get_length = cache(lambda id: len(index.documents[id].text))
    for row_number, (_, relevant_ids, *span) in enumerate(queries, 1):
        if not (any(span) and relevant_ids):
            continue
        location, id = f"{path}, data row {row_number}", min(relevant_ids)
        if len(relevant_ids) > 1:
            raise InputError(f"{location}: a span needs one relevant id, not {len(relevant_ids)}")
        if span[0][0] >= get_length(id):
            raise InputError(
                f"{location}: the span starts at {span[0][0]:,}, "
                f"but {id!r:.200} has {get_length(id):,} characters"
            )


def _validate_relevant_ids(
    queries: Sequence[Case], stored_ids: Container[str], path: str | os.PathLike[str]
) -> None:
    """Refuse unknown ids: dropping their queries or counting them as misses skews the score."""
    unknown = [
        f"{id!r:.200} (data row {row_number})"
        for row_number, (_, relevant_ids, *_) in enumerate(queries, 1)
        for id in sorted(relevant_ids)
        if id not in stored_ids
    ]
    if unknown:
        listing = ", ".join(unknown[:_MAX_REPORTED_IDS])
        if len(unknown) > _MAX_REPORTED_IDS:
            listing += f" and {len(unknown) - _MAX_REPORTED_IDS:,} more"
        raise NotFoundError(
            f"{path}: 'relevant' has ids that are not in the index: {listing}; "
            "correct or remove them"
        )


def score_pairs(
    pairs: Sequence[Case],
    similarity: Callable[[str, str], float],
    vocabulary: Container[str] | None = None,
) -> Score:
    """Return Spearman's ρ between predicted similarities and ratings.

    Args:
        pairs: Two words or texts and their rating, per case.
        similarity: The function to score.
        vocabulary: If passed, words are normalized and only pairs within it are covered.
    """
    from scipy.stats import spearmanr

    covered = pairs
    if vocabulary is not None:
        normalized = ((normalize(a), normalize(b), rating) for a, b, rating in pairs)
        covered = [pair for pair in normalized if pair[0] in vocabulary and pair[1] in vocabulary]
    ratings = [rating for _, _, rating in covered]
    predictions = [similarity(a, b) for a, b, _ in covered]
    is_defined = len(set(ratings)) > 1 and len(set(predictions)) > 1
    correlation = float(spearmanr(ratings, predictions).statistic) if is_defined else None
    return Score("Spearman", correlation, len(covered), len(pairs))


def score_analogies(
    questions: Sequence[Case], words: Sequence[str], vectors: Array, stride: int = 1
) -> Score:
    """Return the accuracy of 3CosAdd (Mikolov et al. 2013).

    Args:
        questions: The words a, a*, b and b*, per case.
        words: The vocabulary. Only questions within its first `ANALOGY_VOCABULARY_SIZE` words
            are covered.
        vectors: One unit vector per word.
        stride: Score every n-th covered question.
    """
    vectors = vectors[:ANALOGY_VOCABULARY_SIZE]
    word_ids = {words[word_id]: word_id for word_id in range(len(vectors))}
    encoded = [[word_ids.get(normalize(word), -1) for word in question] for question in questions]
    covered = np.array([question for question in encoded if -1 not in question][::stride])
    outcomes: list[bool] = []
    for batch in make_slices(len(covered), _ANALOGY_BATCH_SIZE):
        a, a_star, b, b_star = covered[batch].T
        scores = (vectors[a_star] - vectors[a] + vectors[b]) @ vectors.T
        np.put_along_axis(scores, covered[batch, :3], -np.inf, axis=1)
        outcomes.extend(scores.argmax(axis=1) == b_star)
    return _average_outcomes("accuracy", outcomes, len(questions))


def select_misspellings(pairs: Iterable[Case]) -> list[tuple[str, str]]:
    """Return the normalized pairs whose words are alphabetic and differ.

    Args:
        pairs: The typed and the intended word, per case.
    """
    normalized = ((normalize(typed), normalize(intended)) for typed, intended in pairs)
    return [
        (typed, intended)
        for typed, intended in normalized
        if typed != intended and typed.isalpha() and intended.isalpha()
    ]


def score_suggestions(
    pairs: Sequence[Case], suggest: Callable[[str], Sequence[str]]
) -> list[Score]:
    """Return top-1 and top-5 accuracy on the pairs that `select_misspellings` selects.

    Args:
        pairs: The typed and the intended word, per case.
        suggest: The function to score. It returns spellings, best first.
    """
    results = [(suggest(typed), intended) for typed, intended in select_misspellings(pairs)]
    return [
        _average_outcomes(
            f"top-{depth}", [intended in words[:depth] for words, intended in results], len(pairs)
        )
        for depth in (1, 5)
    ]


def score_corrections(pairs: Sequence[Case], correct: Callable[[str], str]) -> list[Score]:
    """Return the fractions of errors fixed and of valid words changed, ignoring case.

    Args:
        pairs: The typed and the intended line, per case. Only lines with equal word counts are
            covered.
        correct: The function to score. It returns the corrected line.
    """
    from rapidfuzz.distance import Levenshtein

    errors_fixed: list[bool] = []
    valid_words_changed: list[bool] = []
    covered = [pair for pair in pairs if len(pair[0].split()) == len(pair[1].split())]
    for pair in covered:
        typed, intended, output = (line.lower().split() for line in (*pair, correct(pair[0])))
        if len(output) != len(typed):
            # Realign, so that a joined or split word does not shift all the words after it.
            aligned = [""] * len(typed)
            for start, source, size in Levenshtein.editops(intended, output).as_matching_blocks():
                aligned[start : start + size] = output[source : source + size]
            output = aligned
        for typed_word, expected, actual in zip(typed, intended, output, strict=True):
            if typed_word == expected:
                valid_words_changed.append(actual != expected)
            else:
                errors_fixed.append(actual == expected)
    outcomes = {"errors fixed": errors_fixed, "right words changed": valid_words_changed}
    return [
        _average_outcomes(measure, values, len(pairs))._replace(covered=len(covered))
        for measure, values in outcomes.items()
    ]


def score_queries(queries: Sequence[Case], search: Callable[[str], Sequence[str]]) -> Score:
    """Return the mean nDCG@10 with binary gains.

    Args:
        queries: The query and its relevant ids, per case. A query without any is not covered.
        search: The function to score. It returns distinct ids, best first.
    """
    scores = [score_ranking(query, search(query), ids) for query, ids, *_ in queries if ids]
    return _average_query_scores(scores, len(queries))[0]


def score_ranking(
    query: str, ranking: Sequence[str | None], relevant_ids: Collection[str]
) -> QueryScore:
    """Return the measures of the first ten items of `ranking`, with binary gains.

    Args:
        query: The query text, which is only copied to the result.
        ranking: Ids, best first. Only the first occurrence of an id counts.
        relevant_ids: The relevant ids, at least one.
    """
    top_ids = list(ranking[:_RANK_CUTOFF])
    ranks = sorted(top_ids.index(id) + 1 for id in relevant_ids if id in top_ids)
    ideal_ranks = range(1, min(len(relevant_ids), _RANK_CUTOFF) + 1)
    gain, ideal_gain = (
        sum(1 / math.log2(rank + 1) for rank in items) for items in (ranks, ideal_ranks)
    )
    rank, recall = min(ranks, default=None), len(ranks) / len(relevant_ids)
    return QueryScore(query, rank, gain / ideal_gain, 1 / rank if rank else 0.0, recall)


def _average_query_scores(scores: Sequence[QueryScore], total: int) -> list[Score]:
    values = [(score.ndcg, score.reciprocal_rank, score.recall) for score in scores]
    return [
        _average_outcomes(measure, [row[column] for row in values], total)
        for column, measure in enumerate(QUERY_MEASURES)
    ]


def _average_outcomes(measure: str, outcomes: Sequence[float], total: int) -> Score:
    return Score(measure, float(np.mean(outcomes)) if outcomes else None, len(outcomes), total)
