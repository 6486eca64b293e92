"""Query syntax, browsing, counts, facets, sorting and pages, compared with a scan and FTS5."""

import json
import random
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import h5py
import pytest

import simindex
from simindex.search.request import MODES
from tests.filter_reference import (
    FIELD_VALUES,
    argsort_rows,
    generate_filter,
    generate_row,
    get_values,
    matches_filter,
)

# The inflections of a word share a stem, and no two words concatenate to a third.
INFLECTIONS = [
    "lamp lamps", "print printed printing", "paper papers", "toner", "cable cables", "desk desks",
    "chair chairs", "light lights", "green", "black", "wooden", "broken", "deliver delivered",
    "screen screens", "window windows", "office offices", "laptop", "price prices", "cheap",
]  # fmt: skip
STOP_WORDS = ["the", "of", "in", "and"]
STEMS = {word: forms.split()[0] for forms in INFLECTIONS + STOP_WORDS for word in forms.split()}
WORDS = [word for word in STEMS if word not in STOP_WORDS]
ALL_HITS = 10_000


class Passage(NamedTuple):
    id: str
    span: tuple[int, int]
    text: str
    metadata: dict

    def has_phrase(self, words, field=None, prefix=""):
        """Return whether the text or title has `words` in a row, then a word with `prefix`."""
        stems = [STEMS[word] for word in words]
        for text in [self.metadata.get("title", "")] + [self.text] * (field is None):
            tokens = text.split()
            for start in range(len(tokens) - len(words) + (not prefix)):
                end = start + len(words)
                has_stems = [STEMS[token] for token in tokens[start:end]] == stems
                if has_stems and (not prefix or tokens[end].startswith(prefix)):
                    return True
        return False


def generate_document(rng, number, is_page):
    def generate_line(max_length):
        return " ".join(rng.choices(WORDS + STOP_WORDS * 2, k=rng.randint(1, max_length)))

    metadata = generate_row(rng)
    if is_page and rng.random() < 0.6:
        metadata["title"] = generate_line(3)
    text = "\n".join(generate_line(9) for _ in range(rng.randint(1, 4) if is_page else 1))
    return simindex.Document(text, f"d{number}", metadata, "line" if is_page else "none")


def split_passages(documents):
    passages = []
    for document in documents:
        start = 0
        for line in document.text.split("\n"):
            span = start, start + len(line)
            passages.append(Passage(document.id, span, line, document.metadata))
            start += len(line) + 1
    return passages


@pytest.fixture(scope="module", params=["records", "pages"])
def corpus(request, make_index):
    """An index with several segments and deletions in each, and its live passages."""
    rng, is_page = random.Random(0), request.param == "pages"
    documents = {f"d{number}": generate_document(rng, number, is_page) for number in range(150)}
    index = make_index(list(documents.values()))
    for upsert_count in 25, 6, 1:
        with index.writer() as writer:
            for number in rng.sample(range(200), upsert_count):
                documents[f"d{number}"] = generate_document(rng, number, is_page)
                writer.upsert([documents[f"d{number}"]])
            for deleted_id in writer.delete(rng.sample(sorted(documents), 8)):
                del documents[deleted_id]
    return index, split_passages(documents.values())


def get_keys(hits):
    """Return the id and start offset of each hit or passage, in order."""
    return [(hit.id, hit.span[0]) for hit in hits]


def sort_keys(hits):
    return sorted(get_keys(hits))


class Clause(NamedTuple):
    """One query in the index's syntax, in that of FTS5, and as a predicate on passages."""

    text: str
    fts5_text: str
    is_match: Callable[[Passage], bool]


def generate_clause(rng, has_titles, depth=0):
    if depth < 2 and rng.random() < 0.3:
        children = [generate_clause(rng, has_titles, depth + 1) for _ in range(rng.randint(2, 3))]
        if rng.random() < 0.6:
            return Clause(
                f"({' OR '.join(child.text for child in children)})",
                f"({' OR '.join(child.fts5_text for child in children)})",
                lambda passage: any(child.is_match(passage) for child in children),
            )
        conjunction = generate_conjunction(rng, children)
        return conjunction._replace(text=f"({conjunction.text})")
    field = "title" if has_titles and rng.random() < 0.15 else None
    is_phrase = rng.random() < 0.3
    words = rng.choices(WORDS + STOP_WORDS * 5, k=2) if is_phrase else [rng.choice(WORDS)]
    prefix = words.pop()[: rng.randint(1, 3)] if rng.random() < 0.25 else ""
    text, wildcard = " ".join([*words, prefix]).strip(), "*" * bool(prefix)
    qualifier = f"{field}:" if field else ""
    quoted_text = f'{qualifier}"{text}"{wildcard}'
    return Clause(
        quoted_text if is_phrase else f"{qualifier}{text}{wildcard}",
        quoted_text,
        lambda passage: passage.has_phrase(words, field, prefix),
    )


def generate_conjunction(rng, clauses):
    text, fts5_text, is_required = f"+{clauses[0].text}", clauses[0].fts5_text, [True]
    for clause in clauses[1:]:
        is_required.append(rng.random() < 0.6)
        text += f" {'+' if is_required[-1] else '-'}{clause.text}"
        fts5_text = f"({fts5_text} {'AND' if is_required[-1] else 'NOT'} {clause.fts5_text})"
    return Clause(
        text,
        fts5_text,
        lambda passage: [clause.is_match(passage) for clause in clauses] == is_required,
    )


def generate_query(rng, passages):
    has_titles = any("title" in passage.metadata for passage in passages)
    clauses = [generate_clause(rng, has_titles) for _ in range(rng.randint(1, 3))]
    return generate_conjunction(rng, clauses)


def generate_optional_filter(rng):
    return generate_filter(rng) if rng.random() < 0.5 else None


def filter_passages(passages, where):
    return [
        passage for passage in passages if matches_filter(where or {}, passage.id, passage.metadata)
    ]


def test_syntax_matches_a_scan_and_fts5(corpus):
    (index, passages), rng = corpus, random.Random(1)
    rows = [(number, item.text, item.metadata.get("title")) for number, item in enumerate(passages)]
    nonempty_count = 0
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE t USING fts5(text, title, tokenize=porter)")
        database.executemany("INSERT INTO t(rowid, text, title) VALUES (?, ?, ?)", rows)
        for _ in range(80):
            query = generate_query(rng, passages)
            expected = sort_keys(filter(query.is_match, passages))
            cursor = database.execute("SELECT rowid FROM t WHERE t MATCH ?", [query.fts5_text])
            assert sort_keys(passages[row_id] for (row_id,) in cursor) == expected, query.fts5_text
            options = {"mode": rng.choice(MODES), "count": rng.random() < 0.5}
            hits = index.search(query.text, ALL_HITS, syntax=True, **options)
            assert sort_keys(hits) == expected, (query.text, options)
            assert hits.total == (len(expected) if options["count"] else None)
            nonempty_count += bool(expected)
    assert nonempty_count > 40


def test_pruned_and_exhaustive_matching_give_the_same_top_hits(corpus):
    (index, passages), rng = corpus, random.Random(8)
    for _ in range(80):
        words = rng.choice(passages).text.split()
        start, other = rng.randrange(len(words)), rng.choice(words + WORDS[:3])
        text = f'"{" ".join(words[start : start + 2])}" ' + rng.choice(["", other, f"+{other}"])
        options = {"mode": "keyword", "syntax": True, "match": rng.choice(["any", "all"])}
        options |= {"where": generate_optional_filter(rng), "topn": rng.choice([1, 3, 30])}
        actual, expected = (index.search(text, count=count, **options) for count in (False, True))
        assert get_keys(actual) == get_keys(expected), text
        assert [hit.score for hit in actual] == pytest.approx([hit.score for hit in expected])


@pytest.mark.parametrize("is_page", [False, True])
def test_hybrid_search_enforces_phrases_on_an_approximate_index(make_index, monkeypatch, is_page):
    monkeypatch.setattr("simindex.codecs.vectors.MAX_EXACT_SCAN_SIZE", 0)
    rng = random.Random(9)
    documents = [generate_document(rng, number, is_page) for number in range(600)]
    index, passages = make_index(documents), split_passages(documents)
    with h5py.File(index.path, "r", locking=False) as file:
        assert "vectors/faiss/0000" in file
    for words in ["the", "lamp"], ["of", "the"], ["print"]:
        expected = sort_keys(passage for passage in passages if passage.has_phrase(words))
        assert len(expected) > 3
        text = f'"{" ".join(words)}"'
        hits = index.search(text, ALL_HITS, syntax=True)
        assert sort_keys(hits) == expected
        assert get_keys(index.search(text, 3, syntax=True)) == get_keys(hits[:3])


def test_optional_words_combine_with_constraints(corpus):
    (index, passages), rng = corpus, random.Random(2)
    for _ in range(8):
        words = first, second, third = [forms.split()[0] for forms in rng.sample(INFLECTIONS, 3)]
        for text, match, is_match in (
            (f"{first} +{second}", "any", lambda has: has[1]),
            (f"{first} +{second}", "all", lambda has: has[0] and has[1]),
            (f"{first} {second} -{third}", "any", lambda has: (has[0] or has[1]) and not has[2]),
            (f"{first} {second} OR {third}", "all", lambda has: has[0] and (has[1] or has[2])),
            (f"-{first} -{second}", "any", lambda has: not has[0] and not has[1]),
        ):
            hits = index.search(text, ALL_HITS, syntax=True, match=match, mode=rng.choice(MODES))
            expected = [
                passage
                for passage in passages
                if is_match([passage.has_phrase([word]) for word in words])
            ]
            assert sort_keys(hits) == sort_keys(expected), (text, match)


def test_match_option_combines_with_a_prefix(corpus):
    (index, passages), rng = corpus, random.Random(3)
    for _ in range(50):
        words, match = rng.sample(WORDS, rng.randint(0, 2)), rng.choice(["all", "all", "any"])
        prefix = rng.choice(WORDS)[: rng.randint(1, 5)] if not words or rng.random() < 0.5 else ""
        where, combine = generate_optional_filter(rng), all if match == "all" else any
        phrases = [([word], None, "") for word in words] + [([], None, prefix)] * bool(prefix)
        expected = [
            passage
            for passage in filter_passages(passages, where)
            if combine(passage.has_phrase(*phrase) for phrase in phrases)
        ]
        text = " ".join(["the", *words, prefix])
        options = {"match": match, "where": where, "mode": rng.choice(MODES), "correct": False}
        count = match == "any" or rng.random() < 0.5
        hits = index.search(text, ALL_HITS, prefix=True, count=count, **options)
        assert sort_keys(hits) == sort_keys(expected), (text, options)


@pytest.mark.parametrize("per_document", [False, True])
def test_totals_facets_and_sorting_cover_every_match(corpus, per_document):
    (index, passages), rng = corpus, random.Random(4)
    fields = list(FIELD_VALUES)
    for _ in range(50):
        where, text = generate_optional_filter(rng), None
        matches = filter_passages(passages, where)
        if rng.random() < 0.6:
            text, _, is_match = generate_query(rng, passages)
            matches = list(filter(is_match, matches))
        matching_keys = set(get_keys(matches))
        if per_document:
            matches = list({passage.id: passage for passage in matches}.values())
        rows, facets = [passage.metadata for passage in matches], rng.sample(fields, 2)
        sort = [rng.choice(["", "-"]) + field for field in rng.sample(fields, rng.randint(1, 2))]
        offset, topn = rng.choice([0, 0, 7]), rng.choice([3, 10, ALL_HITS])
        options = {"where": where, "facets": facets, "sort": sort, "per_document": per_document}
        hits = index.search(text, topn, syntax=True, offset=offset, **options)
        assert hits.total == len(matches), (text, options)
        assert hits.facets == {
            field: Counter(value for row in rows for value in set(get_values(row, field)))
            for field in facets
        }
        assert set(get_keys(hits)) <= matching_keys
        assert len({(hit.id, per_document or hit.span) for hit in hits}) == len(hits)
        expected_indices = argsort_rows(rows, sort)[offset : offset + topn]
        for hit, row_index in zip(hits, expected_indices, strict=True):
            pair = [hit.metadata, rows[row_index]]  # Tied rows may come in either order.
            assert argsort_rows(pair, sort) == argsort_rows(pair[::-1], sort) == [0, 1], options


@pytest.mark.parametrize("mode", MODES)
def test_concatenated_pages_equal_one_long_page(corpus, mode):
    (index, passages), rng = corpus, random.Random(5)
    for _ in range(10):
        text = rng.choice([generate_query(rng, passages).text, " ".join(rng.sample(WORDS, 2))])
        options = {"mode": mode, "syntax": True, "per_document": rng.random() < 0.5}
        options |= rng.choice(
            [
                {},
                {"where": {"team": {"ne": "it"}}},
                {"sort": "team"},
                {"count": True, "match": "any"},
                {"prefix": True},
                {"rerank": rng.choice(["wmd", "jaccard"]), "candidates": 12},
            ]
        )
        text, page_size = None if rng.random() < 0.1 else text, rng.choice([7, 10, 16])
        expected = index.search(text, 4 * page_size, **options)
        actual = [
            hit
            for offset in range(0, 4 * page_size, page_size)
            for hit in index.search(text, page_size, offset=offset, **options)
        ]
        assert get_keys(actual) == get_keys(expected), (text, options)
        scores = [hit.score for hit in expected]
        assert [hit.score for hit in actual] == pytest.approx(scores, abs=1e-6)
        assert "sort" in options or scores == sorted(scores, reverse=True)
        assert len({(hit.id, options["per_document"] or hit.span) for hit in actual}) == len(actual)


def test_search_and_delete_select_the_same_documents(corpus, tmp_path):
    (original, passages), rng = corpus, random.Random(6)
    index = simindex.open(shutil.copy(original.path, tmp_path))
    for _ in range(40):
        where = generate_filter(rng)
        matches = filter_passages(passages, where)
        assert sort_keys(index.search(None, ALL_HITS, where=where)) == sort_keys(matches), where
        if 0 < len(matches) < len(passages) / 5:
            with index.writer() as writer:
                writer.delete(where=where)
            passages = [passage for passage in passages if passage not in matches]
            assert set(index.documents) == {passage.id for passage in passages}
    assert len(index.documents) < len(original.documents)


def test_arbitrary_input_gives_consistent_counts_and_corrections(corpus):
    (index, _), rng = corpus, random.Random(7)
    pieces = [*'""()--+**:   ', "OR", "AND", "NOT", "title:", "team:", "price:", "the", "lmap", "é"]
    nonempty_count = corrected_count = 0
    for _ in range(150):
        text = "".join(rng.choices([*pieces, " lmap ", *WORDS[:6]], k=rng.randint(0, 8)))
        options = {name: rng.random() < 0.5 for name in ("prefix", "per_document")}
        options |= {"syntax": True, "match": rng.choice(["any", "all"])}
        matches = index.search(text, ALL_HITS, mode="keyword", count=True, **options)
        assert len(matches) == matches.total, (text, options)
        page = index.search(text, 3, mode=rng.choice(MODES), count=True, **options)
        assert (len(page), page.total) == (min(3, matches.total), matches.total), (text, options)
        assert {hit.id for hit in page} <= {hit.id for hit in matches}, (text, options)
        uncounted = index.search(text, 3, mode="keyword", **options)
        assert uncounted.corrected == matches.corrected, (text, options)
        # Counting requires whole words, so it matches no more. A blank query counts everything.
        assert len(uncounted) >= len(page) or not text.strip(), (text, options)
        if matches.corrected is not None:
            repeated = index.search(matches.corrected, 0, count=True, **options)
            assert (repeated.total, repeated.corrected) == (matches.total, None), (text, options)
            corrected_count += 1
        nonempty_count += bool(uncounted)
    assert nonempty_count > 30
    assert corrected_count > 10


def test_hits_serialize_to_json(corpus):
    hits = corpus[0].search("lmap", 2, facets=["team"])
    result = json.loads(hits.to_json())
    assert (result["corrected"], result["total"]) == ("lamp", hits.total)
    assert result["facets"] == hits.facets != {"team": {}}
    assert [hit["text"] for hit in result["hits"]] == [hit.text for hit in hits]


@pytest.fixture(scope="module")
def catalog(make_index):
    products = [
        ("acme", "printer toner", "Acme"),
        ("accent", "printer paper", "Écoprint"),
        ("typo", "printer cable", "Printr"),
        ("date", "black toner", "Mar 5, 2024"),
        ("hindi", "किताब", "किताबघर"),
        ("tamil", "புத்தகம்", "Other"),
        ("french", "cafétéria", "Other"),
    ]
    return make_index([dict(zip(("id", "text", "brand"), row, strict=True)) for row in products])


@pytest.mark.parametrize(
    ("text", "prefix", "expected"),
    [
        ("brand:acme", True, "acme"),
        ("brand:ac*", False, "acme"),
        ("brand:AC", True, "acme"),
        ("brand:éCO*", False, "accent"),
        ('brand:"mar 5', True, "date"),
        ("brand:कि", True, "hindi"),
    ],
)
def test_stored_field_prefix_ignores_case(catalog, text, prefix, expected):
    assert [hit.id for hit in catalog.search(text, syntax=True, prefix=prefix)] == [expected]


@pytest.mark.parametrize("syntax", [False, True])
@pytest.mark.parametrize(
    ("text", "expected"), [("कि", "hindi"), ("புத்", "tamil"), ("cafe\u0301", "french")]
)
def test_prefix_may_end_in_a_combining_mark(catalog, text, expected, syntax):
    hits = catalog.search(text, prefix=True, syntax=syntax, mode="keyword", correct=False)
    assert [hit.id for hit in hits] == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("printr brand:printr", "printer brand:printr"),
        ("printr -printr", "printer -printr"),
        ("printr OR “printr”", "printer OR “printr”"),
        ("+printr (tonr OR printr)", "+printer (toner OR printer)"),
        ("brand:printr", None),
    ],
)
def test_corrected_is_the_query_that_was_searched(catalog, text, expected):
    hits = catalog.search(text, syntax=True)
    assert hits.corrected == expected
    assert hits
    assert hits == catalog.search(expected or text, syntax=True, correct=False)
