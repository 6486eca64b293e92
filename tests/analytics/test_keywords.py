"""Keywords against scipy's G-test, and word usage within a filter against a build of the subset."""

import random
from collections import Counter

import pytest
from scipy.stats import chi2_contingency

from simindex.analytics import keywords
from simindex.errors import InputError
from tests.cli.runner import read_json, read_rows

SHARED = [f"common{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
TOPICS = {
    "it": ["printer", "toner", "blue screen of death", "router"],
    "sales": ["invoice", "refund", "credit card", "discount"],
    "people": ["holiday", "payroll", "sick leave", "contract"],
}


@pytest.fixture(scope="module")
def rows():
    rng, rows = random.Random(0), []
    for team in rng.choices(list(TOPICS), k=300):
        parts = [*rng.choices(SHARED, k=6), "the", "ticket", *rng.sample(TOPICS[team], 1)]
        parts += ["urgent"] * (rng.random() < (0.6 if team == "it" else 0.2))
        rows.append({"text": " ".join(rng.sample(parts, len(parts))), "team": team})
    return rows


@pytest.fixture(scope="module")
def index(make_index, rows):
    index = make_index([*rows[:200], {"id": "old", "text": "fax fax", "team": "it"}], dim=8)
    with index.writer() as writer:
        writer.upsert(rows[200:])
        writer.delete(["old"])
    return index


def count_passages(rows, teams, text):
    return sum(f" {text} " in f" {row['text']} " for row in rows if row["team"] in teams)


@pytest.mark.parametrize(
    ("filters", "other_teams"),
    [
        ({"where": {"team": "it"}}, ["sales", "people"]),
        ({"where": {"team": "it"}, "against": {"team": ["it", "sales"]}}, ["sales"]),
        ({"against": {"team": {"ne": "it"}}}, ["sales", "people"]),
    ],
)
def test_counts_and_scores_match_a_g_test(index, rows, filters, other_teams):
    results = index.extract_keywords(**filters)
    assert {keyword.text for keyword in results[:5]} == {*TOPICS["it"], "urgent"}
    assert [item.score for item in results] == sorted(
        (item.score for item in results), reverse=True
    )
    sides = ["it"], other_teams
    sizes = [sum(len(set(r["text"].split())) for r in rows if r["team"] in side) for side in sides]
    for text, score, *counts in results:
        assert counts == [count_passages(rows, side, text) for side in sides]
        table = [(count, size - count) for count, size in zip(counts, sizes, strict=True)]
        expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
        assert score == pytest.approx(expected)
    assert {"blue", "death", "blue screen", "ticket", "the", "fax"}.isdisjoint(
        keyword.text for keyword in results
    )


def test_counts_are_exact_when_candidates_come_from_a_sample(index, rows, monkeypatch):
    monkeypatch.setattr(keywords, "MAX_SAMPLE_TOKENS", 500)
    results = index.extract_keywords(4, where={"team": "sales"})
    assert {keyword.text for keyword in results} == set(TOPICS["sales"])
    assert [keyword.count for keyword in results] == [
        count_passages(rows, ["sales"], keyword.text) for keyword in results
    ]


def test_repetition_and_inflection_give_no_extra_keywords(make_index):
    texts = ["spam " * 50, "printer jam", "printers offline", "printer noise", "invoice", "refund"]
    rows = [{"text": text, "is_it": number < 4} for number, text in enumerate(texts)]
    index = make_index(rows, language="en")
    results = index.extract_keywords(where={"is_it": True})
    assert [keyword.text for keyword in results] == ["printer", "spam", "jam", "offline", "noise"]


def test_a_missing_side(index):
    assert index.extract_keywords(where={"team": "legal"}) == []
    with pytest.raises(InputError, match="pass where or against"):
        index.extract_keywords()
    with pytest.raises(InputError, match="no document outside"):
        index.extract_keywords(where={"team": "it"}, against={"team": "legal"})


def test_no_keyword_labels_two_clusters(index):
    labels = Counter(word for cluster in index.cluster(6) for word in cluster.words)
    assert "ticket" not in labels
    assert set(labels.values()) == {1}
    assert index.cluster(1)[0].words[0] == "ticket"


def test_a_filter_gives_the_usage_of_a_build_of_the_subset(index, rows, make_index):
    subset, where = make_index([row for row in rows if row["team"] == "it"], dim=8), {"team": "it"}
    assert index.phrases(where=where) == subset.phrases() != index.phrases()
    expected = sorted(subset.collocations("printer", 50))
    assert sorted(index.collocations("printer", 50, where=where)) == expected != []
    assert index.phrases(where={"team": "legal"}) == []


def test_the_commands_take_filters(index):
    arguments = index.path, "--where", "team=sales"
    assert {row[0] for row in read_rows("keywords", *arguments, "-n", 4)} == set(TOPICS["sales"])
    [output] = read_json("keywords", *arguments, "--against", "team=it")
    assert list(output["keywords"][0]) == ["text", "score", "count", "against_count"]
    assert read_rows("phrases", *arguments)[0][0] == "credit card"
    assert read_rows("collocations", *arguments, "credit")[0][0] == "card"
