"""Correcting and checking the text that an index was built from."""

import csv

import pandas as pd
import pytest

import simindex
from tests.spelling.test_dictionaries import run_command

EXPECTED_BY_TYPED = {
    "I did not recieve the refund": "I did not receive the refund",
    "Pasword reset is not working": "Password reset is not working",
    "My card was declinde at the shop": "My card was declined at the shop",
    "It was definately sent on Monday": "It was definitely sent on Monday",
    "I will definately call you": "I will definitely call you",
    "I wantto cancel": "I want to cancel",
    "I didnt get alot of help": "I didn't get a lot of help",
}
JARGON_AND_NAMES = [
    "The solr server is down",
    "Please restart solr tonight",
    "An enum has no default",
    "Add a value to the enum",
    "Please ask Marck about it",
    "Jonh Smyth",
]
TEXTS = [*EXPECTED_BY_TYPED, *JARGON_AND_NAMES]
EXPECTED = [*EXPECTED_BY_TYPED.values(), *JARGON_AND_NAMES]


@pytest.fixture(scope="module")
def index(make_index):
    return make_index([*TEXTS, *["Call the constructor"] * 30, "git cherry-pick"], language="en")


def test_indexed_typos_are_corrected_but_jargon_and_names_stay(index):
    assert [row.text for row in index.correct_many(TEXTS)] == EXPECTED
    for backend in "pandas", "polars", "pyarrow":
        assert list(map(str, index.correct_many(TEXTS).to_frame(backend)["text"])) == EXPECTED


def test_missing_values_pass_through(index):
    column = pd.Series(["my pasword", None, "my pasword"], dtype="string")
    first, missing, last = index.correct_many(column)
    assert first == last == index.correct("my pasword")
    assert missing.text is pd.NA
    assert index.correct_many([None]) == [(None, [])]


@pytest.mark.parametrize("texts", ["one text", [7], pd.DataFrame({"text": ["a"]})])
def test_other_inputs_than_a_column_are_rejected(index, texts):
    with pytest.raises(simindex.SimIndexError, match="texts"):
        index.correct_many(texts)


def test_command_corrects_only_the_named_column(index, tmp_path):
    table, output = tmp_path / "in.csv", tmp_path / "out.csv"
    rows = [["id", "subject", "note"], *(["007", text, "recieve"] for text in [*TEXTS, ""])]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    arguments = "correct", index.path, "--table", table, "--column", "subject", "-o", output
    assert run_command(*arguments).stderr == "8 corrections in 7 cells.\n"
    assert list(csv.reader(output.read_text().splitlines())) == [
        rows[0],
        *(["007", text, "recieve"] for text in [*EXPECTED, ""]),
    ]
    assert "--overwrite" in run_command(*arguments).stderr
    assert run_command("correct", index.path, "--table", table).exit_code == 2


def test_part_of_a_hyphenated_query_word_is_corrected(index):
    assert index.search("cherry-pik").corrected == "cherry-pick"


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("rst", "Usage\n`````\n\n.. code:: sh\n\n   pasword\n\nRun::\n\n  ofline\n\nWe recieve it"),
        ("adoc", "= Usage\n\n----\npasword\n----\n\n// ofline\nWe recieve it"),
        ("mdx", "import pasword from 'x'\n\n<Tab name={ofline}>\n    We recieve it\n</Tab>"),
        (None, "We recieve [it][instl].\n\n[instl]: https://example.org/guide\n"),
        (None, "We recieve, construct or extend it"),
    ],
)
def test_check_reports_only_the_typo_in_prose(index, format, text):
    start = text.index("recieve")
    assert [finding.span for finding in index.check(text, format=format)] == [(start, start + 7)]


def test_check_command_selects_formats_and_names_skipped_files(index, tmp_path):
    (tmp_path / "a.rst").write_text("Usage\n`````\n\nWe recieve it\n")
    (tmp_path / "b.md").write_text("pasword")
    (tmp_path / "c.py").write_text("print(1)")
    result = run_command("check", index.path, tmp_path, "--exclude", "b.md")
    assert "a.rst:4:4: recieve -> receive" in result.stdout
    assert "b.md: excluded" in result.stderr
    assert "c.py: not a text format for prose" in result.stderr
