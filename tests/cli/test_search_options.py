"""The command line's query syntax, browsing, counts and filters."""

import shutil

import pytest

import simindex
from tests.cli.runner import read_json, read_rows, run_command

ROWS = [
    ("green desk lamp", "Acme", "12.5", ["new", "sale"]),
    ("lamp for a green desk", "Acme", "9", ["sale"]),
    ("floor lamp", "Brightside", "100", []),
    ("desk chair", "=Chairs", None, ["new"]),
]


@pytest.fixture(scope="module")
def shop(make_index):
    names = "text", "brand", "price", "tags"
    return make_index([dict(zip(names, row, strict=True)) for row in ROWS]).path


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        (["--syntax", '"desk lamp"'], "0"),
        (["--syntax", "lamp -green"], "2"),
        (["--match", "all", "chairs", "desk"], "3"),
        (["--match", "all", "--prefix", "lamp flo"], "2"),
        (["lamp", "--sort", "-price"], "201"),
        (["--sort", "price"], "1023"),
        (["--sort", "brand", "--sort", "price", "--offset", 1, "-n", 2], "10"),
        (["--browse", "--where", "tags&=new,sale"], "0"),
        (["--browse", "--where", "$id!=0,1"], "23"),
        (["--where", "brand=Acme"], ""),  # An empty stream of queries produces no output.
    ],
)
def test_options_select_and_order_hits(shop, arguments, ids):
    assert "".join(row[1] for row in read_rows("search", shop, *arguments)) == ids


def test_count_and_facets_are_printed(shop):
    assert read_rows("search", shop, "lamp", "-n", 0, "--count", "--facet", "brand") == [
        ["total", "3"],
        ["facet", "brand", "Acme", "2"],
        ["facet", "brand", "Brightside", "1"],
    ]
    streamed = read_rows("search", shop, "-n", 0, "--count", input="lamp\ngreen desk\n")
    assert streamed == [["lamp", "total", "3"], ["green desk", "total", "2"]]
    assert not any(
        row[2].startswith("=") for row in read_rows("search", shop, "-n", 0, "--facet=brand")
    )
    result = read_json("search", shop, "-n", 1, "--facet", "tags")[0]
    assert (len(result["hits"]), result["total"]) == (1, 4)
    assert result["facets"] == {"tags": {"new": 2, "sale": 2}}


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        ("ACME", "No document has brand=ACME; did you mean 'Acme'?"),
        ("brihgtside", "No document has brand=brihgtside; did you mean 'Brightside'?"),
        ("Zenith", "No document has brand=Zenith."),
        ("Acme", ""),
    ],
)
def test_no_hits_suggests_the_closest_value(shop, value, hint):
    result = run_command("search", shop, "chair", "--match", "all", "--where", f"brand={value}")
    assert result.stderr.strip() == f"No hits for 'chair'. {hint}".strip()


def test_delete_by_filter(shop, tmp_path):
    path = shutil.copy(shop, tmp_path)
    run_command("delete", path, "0", "--where", "brand=Acme", status=2)
    assert "would delete all" in run_command("delete", path, "--where", "{}", status=1).stderr
    assert "'Acme'?" in run_command("delete", path, "--where", "brand=acme").stderr
    assert read_json("delete", path, "--where", "price<20")[0]["ids"] == ["0", "1"]
    assert list(simindex.open(path).documents) == ["2", "3"]
    assert read_json("delete", path, "--where", '{"price": null}')[0]["ids"] == ["3"]


@pytest.mark.parametrize(
    "condition",
    ["price=", "price= ", "price==", "price!=", "price=9,", "price=,9", "tags&=", "price>", ""],
)
def test_delete_refuses_an_empty_value(shop, condition):
    result = run_command("delete", shop, "--where", condition, status=2)
    assert ("empty value" if condition else "not a condition") in result.stderr
    assert len(simindex.open(shop)) == len(ROWS)
