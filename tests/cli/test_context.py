"""`search --context`, `show`, and the other consumers of a hit's location."""

from contextlib import chdir
from pathlib import Path

import pytest

import simindex
from simindex import evaluate
from simindex.errors import InputError
from simindex.langchain import SimIndexVectorStore
from tests.cli.runner import read_json, read_rows, run_command

SHORT_TEXT = (
    "# Short\n\nOpen the lid. Lift the toner.\nShake the toner.\n\n\n## End\n\nClose \x1b it.\n"
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with chdir(root := tmp_path_factory.mktemp("context")):
        Path("docs").mkdir()
        sections = (
            f"## Part {number}\n\nToner and more toner, quartz.\n\n" for number in range(12)
        )
        Path("docs/long.md").write_text("".join(sections))
        Path("docs/short.md").write_text(SHORT_TEXT)
        Path("docs/rows.csv").write_text(
            "id,text\nA,Lamp is broken\nB,We also ordered some toner\n"
        )
        simindex.build("docs.h5", simindex.read("docs")).close()
    return root


@pytest.fixture(autouse=True)
def enter_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def search(*arguments):
    return read_rows("search", "docs.h5", "--mode", "keyword", *arguments)


def test_a_page_merges_neighbors_and_has_several_files():
    assert {row[1] for row in search("toner", "-n", 4)} == {"long.md"}
    rows = search("toner", "-n", 4, "--context")
    assert {Path(row[1]).as_posix(): row[2] for row in rows if "long" not in row[1]} == {
        "docs/short.md:3": "Open the lid. Lift the toner. Shake the toner.",
        "B": "We also ordered some toner",
    }


def test_one_file_fills_the_page_if_no_other_matches_and_pages_are_consecutive():
    rows = search("quartz", "--context")
    assert len({row[1] for row in rows}) == 10
    assert search("quartz", "--context", "-n", 3, "--offset", 4) == rows[4:7]


def test_the_limit_per_document_is_an_option():
    assert len(search("quartz", "--max-per-document", 3)) == 3


def test_counts_do_not_depend_on_the_context():
    assert search("toner", "--count", "--context")[-1] == ["total", "15"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["short.md", "--lines", "4"], "Shake the toner.\n"),
        (["docs/short.md", "--lines", "7-"], "End\n\nClose \\x1b it.\n"),
        (["short.md", "--lines", "3-4", "--no-numbers"], SHORT_TEXT[9:56]),
        (["short.md", "--lines", "4-4", "--numbers"], "4  Shake the toner.\n"),
        (["short.md", "--section", "end"], "End\n\nClose \\x1b it.\n"),
        (["short.md", "--span", "7-20"], "Open the lid.\n"),
        (["B"], "We also ordered some toner\n"),
        (["A"], "Lamp is broken\n"),
    ],
)  # fmt: skip
def test_show_prints_a_range(arguments, expected):
    assert run_command("show", "docs.h5", *arguments).stdout == expected


def test_show_accepts_what_search_prints():
    [data] = read_json("show", "docs.h5", search("shake", "--context")[0][1])
    assert (data["id"], data["line"], data["text"][:5]) == ("short.md", 1, "Short")


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        (["missing.md"], "no document has the id or the source path", 1),
        (["docs/rows.csv"], "has 2 documents", 1),
        (["short.md", "--lines", "50-60"], "its last line is 9", 1),
        (["short.md", "--page", "2"], "has no page 2", 1),
        (["short.md", "--span", "900-"], "characters", 1),
        (["short.md", "--lines", "9-3"], "ends before it starts", 2),
        (["short.md:3", "--lines", "3"], "only one of", 2),
    ],
)
def test_show_names_the_cause_of_an_error(arguments, message, status):
    assert message in run_command("show", "docs.h5", *arguments, status=status).stderr


def test_a_langchain_document_can_be_cited():
    [document] = SimIndexVectorStore("docs.h5").similarity_search("shake", 1)
    assert document.metadata == {
        "source": Path("docs/short.md").resolve().as_posix(),
        "line": 4,
        "section": "Short",
        "span": (37, 53),
        "title": "Short",
    }


def test_evaluate_takes_spans_and_gives_a_row_for_each_query(tmp_path):
    rows = 'lid,short.md,7-20\nlid,short.md,"[21, 36]"\nlamp,"A,B",\nlamp,,\n'
    (path := tmp_path / "queries.csv").write_text(f"text,relevant,span\n{rows}")
    index = simindex.open("docs.h5")
    spans = [hit.span for hit in index.search("lid")]
    second_rank = spans.index((21, 36)) + 1 if (21, 36) in spans else None
    queries = read_json("evaluate", "docs.h5", path, "--per-query")[0]["queries"]
    assert [query["rank"] for query in queries] == [1, second_rank, 1]
    assert second_rank != 1
    scores = evaluate.evaluate(index, path)
    assert [score.measure for score in scores] == ["nDCG@10", "MRR@10", "recall@10"]
    assert scores[1][1:] == (pytest.approx((2 + (1 / second_rank if second_rank else 0)) / 3), 3, 4)


def test_a_ranking_has_the_textbook_measures():
    score = evaluate.score_ranking("query", ["x", "a", "a", "b", *"yyyyyy", "c"], {"a", "b", "c"})
    assert (score.rank, score.reciprocal_rank, score.recall) == (2, 1 / 2, 2 / 3)


@pytest.mark.parametrize(
    ("row", "message"),
    [("A,9-3", "not a range"), ("A,500-600", "has 14 characters"), ('"A,B",0-4', "one relevant")],
)
def test_an_impossible_span_is_refused(tmp_path, row, message):
    (path := tmp_path / "queries.csv").write_text(f"text,relevant,span\nlamp,{row}\n")
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        evaluate.evaluate(simindex.open("docs.h5"), path)
