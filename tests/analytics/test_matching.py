"""Record matching, joins and fuzzy duplicates."""

import csv
import io
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from rapidfuzz.distance import OSA

import simindex
from simindex.analytics.matching import retrieval
from simindex.analytics.matching.features import FEATURE_NAMES
from simindex.analytics.matching.matcher import Matcher, compute_scores, select_records
from simindex.analytics.matching.records import RecordSet
from simindex.analytics.matching.retrieval import RecordIndex
from simindex.cli import main
from simindex.errors import InputError, InputTypeError

FIRMS = [
    "ACME Corporation", "ALCATEL AG", "Walmart Stores Inc", "Canon EOS 650D", "Microsoft",
    "Jonathan Smith", "Société Générale", "Bank of China", "Sony KDL-40EX500 television",
    "北京大学",
]  # fmt: skip


@pytest.fixture(scope="module")
def index(make_index):
    return make_index([{"id": text, "text": text, "row": row} for row, text in enumerate(FIRMS)])


def generate_names(rng, count):
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(count)]
    return [f"{' '.join(rng.sample(words, 2))} {rng.choice(['inc', 'ltd'])}" for _ in range(count)]


def add_typo(rng, text):
    position = rng.randrange(len(text))
    return text[:position] + rng.choice(["", "x", text[position] * 2]) + text[position + 1 :]


def compute_pair_features(query, reference):
    index = RecordIndex([reference])
    selections = [select_records(index, None)]
    [(_, features)] = Matcher([index]).iter_features(
        RecordSet([query]), np.arange(1), selections, 1
    )
    return dict(zip(FEATURE_NAMES, features[0, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Acme Corp.", "ACME Corporation"),
        ("Alcatel", "ALCATEL AG"),
        ("Wal Mart Stores", "Walmart Stores Inc"),
        ("Mircosoft", "Microsoft"),
        ("Smith, Jonathon", "Jonathan Smith"),
        ("SOCIETE GENERALE S.A.", "Société Générale"),
        ("Sony KDL40EX500 TV", "Sony KDL-40EX500 television"),
        ("北京 大学", "北京大学"),
        ("Bayer AG", None),
        ("Globex Corporation", None),
        ("Canon EOS 550D", None),
        ("Jonathan Brown", None),
        ("Bank of America", None),
        ("", None),
        ("?! \ud800", None),
    ],
)
def test_a_variant_matches_and_another_entity_does_not(index, query, expected):
    assert [match.id for match in index.find_matches([query])] == [expected] * bool(expected)


def test_a_match_has_both_records(index):
    records = ["no such firm", {"id": "q", "text": "MICROSOFT!"}, "alcatel ag"]
    assert index.find_matches(records) == [
        ("q", "Microsoft", 1.0, "MICROSOFT!", "Microsoft"),
        ("2", "ALCATEL AG", 1.0, "alcatel ag", "ALCATEL AG"),
    ]


def test_the_similarity_of_a_typo_is_its_edit_similarity():
    rng = random.Random(0)
    for _ in range(200):
        word = "".join(rng.choices("abcdefgh", k=10))
        typo = rng.choice([word[:4] + word[5] + word[4] + word[6:], word[:7] + "z" + word[8:]])
        typo = "y" + typo[1:] if rng.random() < 0.5 else typo
        expected = OSA.normalized_distance(word, typo)
        assert compute_pair_features(typo, word)["query_words"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("query", "reference", "unmatched"),
    [
        ("mit", "Massachusetts Institute of Technology", 0.2),
        ("mfg", "manufacturing", 0.4),
        ("fs105", "fs105na", 0.2),
        ("1234", "12345", 1),
        ("walmart", "wal-mart", 0),
    ],
)
def test_alignment_of_acronyms_abbreviations_and_numbers(query, reference, unmatched):
    features = compute_pair_features(f"{query} shared", f"{reference} shared")
    assert features["query_words"] == pytest.approx(unmatched / 2)


def test_matches_agree_with_exhaustive_scoring(monkeypatch):
    rng = random.Random(1)
    names = generate_names(rng, 1500)
    queries = RecordSet([add_typo(rng, name) for name in names[:150]] + generate_names(rng, 50))
    index = RecordIndex(names)
    matcher, selections = Matcher([index]), [select_records(index, None)]
    blocks = list(matcher.rank_candidates(queries, np.arange(200), selections, len(names)))
    best_ids = np.concatenate([block.leader_ids[:, 0] for block in blocks])
    scores = np.concatenate([compute_scores(block.distances)[:, 0] for block in blocks])
    expected = {(query, best_ids[query]) for query in np.flatnonzero(scores >= 0.5)}
    monkeypatch.setattr(retrieval, "_MIN_POSTING_BUDGET", 0)
    actual = {match[:2] for match in matcher.find_matches(queries, selections, 1, 0.5, False)}
    assert len(actual & expected) >= 0.99 * len(expected) > 140
    assert sum(query == record for query, record in actual) > 140


def test_commits_and_filters_give_the_matches_of_a_new_build(make_index):
    rng = random.Random(2)
    names = generate_names(rng, 300)
    rows = [{"id": f"n{row}", "text": name, "odd": row % 2} for row, name in enumerate(names)]
    queries = [add_typo(rng, name) for name in names]
    updated = make_index(rows[:200], auto_retrain=False)
    assert max(int(match.id[1:]) for match in updated.find_matches(names, threshold=1)) == 199
    with updated.writer() as writer:
        writer.upsert(rows[200:])
    for where in None, {"odd": 1}:
        actual, expected = (
            state.find_matches(queries, where=where) for state in (updated, make_index(rows))
        )
        assert [match[:2] for match in actual] == [match[:2] for match in expected]
        assert all(int(match.id[1:]) % 2 for match in actual) == bool(where)
    with updated.writer() as writer:
        writer.delete(["n0", *(row["id"] for row in rows[200:])])
    matches = updated.find_matches([names[0], names[1], names[250]], threshold=1)
    assert [match.id for match in matches] == ["n1"]


def test_one_to_one_assigns_the_best_pairs_first(make_index):
    index = make_index(["Acme Corporation", "Initech", "Initech"])
    queries = ["Acme Corp", "Acme Corporation", "Initech", "initech", "INITECH"]
    assert [match.id for match in index.find_matches(queries)] == ["0", "0", "1", "1", "1"]
    matches = index.find_matches(queries, one_to_one=True)
    assert [match[:2] for match in matches] == [("1", "0"), ("2", "1"), ("3", "2")]
    assert [match.id for match in index.find_matches(["Initech"], topn=5)] == ["1", "2"]


def test_titles_are_compared_and_an_empty_index_matches_nothing(make_index):
    rows = [{"id": name, "title": name, "text": "Main Street"} for name in ("Initech", "Globex")]
    matches = make_index(rows).find_matches([{"title": "GLOBEX", "text": "Main St"}])
    assert [match.id for match in matches] == ["Globex"]
    assert (
        make_index([]).find_matches(["Globex"]) == make_index([]).duplicates(measure="fuzzy") == []
    )


@pytest.mark.parametrize("options", [{"topn": 0}, {"threshold": 0}, {"threshold": 50}])
def test_invalid_options_are_refused(index, options):
    with pytest.raises(InputError, match=next(iter(options))):
        index.find_matches(["Acme"], **options)


def test_fuzzy_duplicates_are_not_chained_by_a_vague_record(make_index):
    texts = ["Jonathan Smith", "Mary Smith", "Smith", "Smith, Jonathon", "", "", "MARY SMITH"]
    groups = make_index(texts + FIRMS[:5]).duplicates(measure="fuzzy")
    ids = sorted([hit.id for hit in group if hit.id != "2"] for group in groups)
    assert ids == [["0", "3"], ["1", "6"]]
    assert all(group[0].score == 1 and group[-1].score >= 0.5 for group in groups)


def test_fuzzy_duplicates_against_a_reference_set(make_index):
    texts = {
        "train": ["Jonathan Smith", "Mary Jones"] * 2,
        "test": ["Jonathon Smith", "Li Wei"] * 2,
    }
    index = make_index([{"text": text, "split": name} for name in texts for text in texts[name]])
    [group] = index.duplicates(measure="fuzzy", against={"split": "train"})
    assert [hit.id for hit in group] == ["0", "4", "6"]
    groups = index.duplicates(measure="fuzzy", where={"split": "test"})
    assert [[hit.id for hit in group] for group in groups] == [["4", "6"], ["5", "7"]]


def test_equal_rows_form_one_group_and_a_template_forms_none(make_index):
    orders = [f"Order {number} was shipped to the warehouse" for number in range(1000, 3000)]
    groups = make_index(["Initech"] * 3000 + orders).duplicates(measure="fuzzy")
    assert list(map(len, groups)) == [3000]


LEFT = {"name": ["Bayer AG", "Acme Corp.", None], "score": [1, 2, 3]}
RIGHT = {"firm": ["ALCATEL AG", "ACME Corporation"], "name": ["a", "b"]}
TABLE_TYPES = [pd.DataFrame, pl.DataFrame, pa.table, lambda cells: pl.DataFrame(cells).to_dicts()]


@pytest.mark.parametrize("make_left", TABLE_TYPES)
@pytest.mark.parametrize("make_right", TABLE_TYPES)
def test_a_join_keeps_the_rows_and_the_type_of_the_left_table(make_left, make_right):
    joined = simindex.join_tables(left := make_left(LEFT), make_right(RIGHT), "NAME", "firm")
    assert type(joined) is type(left)
    frame = pl.DataFrame(joined)
    assert frame.columns == ["name", "score", "firm", "name_right", "score_right"]
    assert frame["name_right"].to_list() == [None, "b", None]
    assert frame["score"].to_list() == [1, 2, 3]
    assert frame["score_right"].is_null().to_list() == [True, False, True]


def test_a_join_keeps_a_pandas_index_and_compares_several_columns():
    left = pd.DataFrame({"name": ["Acme", "Acme"], "zip": [10115, 89501]}, index=[7, 3])
    right = pd.DataFrame({"name": ["ACME", "ACME"], "zip": ["89501", "10115"], "row": [0, 1]})
    assert simindex.join_tables(left, right, ["name", "zip"])["row"].to_dict() == {7: 1, 3: 0}
    assert simindex.join_tables(left[:0], right, "name").shape == (0, 6)
    assert simindex.join_tables(left, right[:0], "name")["score"].isna().all()
    with pytest.raises(InputError, match=r"right has no column 'firm'.*'name', 'zip'"):
        simindex.join_tables(left, right, "name", "firm")
    with pytest.raises(InputTypeError, match="left"):
        simindex.join_tables(["Acme"], right, "name")


@pytest.mark.usefixtures("project_directory")
def test_the_join_command():
    Path("left.csv").write_text("Orders\n\nname;note\nAcme Corp.;=1+1\nBayer AG;\n")
    Path("right.json").write_text(json.dumps([{"firm": "ACME Corporation", "id": 7}]))
    arguments = ["join", "left.csv", "right.json", "--left-on", "name", "--right-on", "firm"]
    result = CliRunner().invoke(main, arguments)
    assert [row[:4] for row in csv.reader(io.StringIO(result.stdout))] == [
        ["name", "note", "firm", "id"],
        ["Acme Corp.", "'=1+1", "ACME Corporation", "7"],
        ["Bayer AG", "", "", ""],
    ]
    assert "Matched 1 of 2 rows" in result.stderr
    for options, exit_code in [([], 0), ([], 1), (["--overwrite"], 0)]:
        result = CliRunner().invoke(main, [*arguments, "-o", "out.json", *options])
        assert result.exit_code == exit_code
    assert json.loads(Path("out.json").read_text())[0]["note"] == "=1+1"


@pytest.mark.usefixtures("project_directory")
def test_the_duplicates_command_writes_the_table_without_them():
    rows = [
        "key,person,city",
        "a,Jonathan Smith,Reno",
        "b,Mary Jones,Oslo",
        "c,Jonathon Smith,Reno",
    ]
    Path("people.csv").write_text("\n".join(rows))
    simindex.build("x.h5", simindex.read("people.csv", text="person", id="key")).close()
    result = CliRunner().invoke(main, ["duplicates", "x.h5", "--measure", "fuzzy", "-o", "u.csv"])
    assert "without 1 duplicate" in result.stderr
    assert Path("u.csv").read_text().splitlines() == rows[:3]
