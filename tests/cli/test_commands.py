"""The commands, run in this process with piped output."""

import re
import shutil
from pathlib import Path

import click
import pytest

import simindex
from simindex.cli import demo_corpus, main
from simindex.runtime import progress
from tests.cli.runner import read_json, read_rows, run_command

ROOT = Path(__file__).parents[2]
TICKETS = """id,text,team,price,city
T-1,The printer is offline again,it,5.00,"Paris, Texas"
T-2,Printer toner is empty,it,7.5,Paris
T-3,I forgot my password,hr,12,
T-4,Password reset for the printer,ops,3,"a,b"
T-5,The printer is offline again!,ops,007,Rome
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "tickets.h5"
    run_command("build", path, "-", "--text", "text", input=TICKETS)
    return path


@pytest.fixture
def index_copy(index, tmp_path):
    return shutil.copy(index, tmp_path)


@pytest.mark.parametrize("name", main.commands)
def test_commands_and_options_are_documented(name):
    page, command = (ROOT / "docs/commands.md").read_text("utf-8"), main.commands[name]
    section = page.split(f"\n## {name}\n")[1].split("\n## ")[0]
    options = [option for option in command.params if isinstance(option, click.Option)]
    flags = {flag for option in options for flag in option.opts + option.secondary_opts}
    assert flags - set(re.findall(r"[` ](--?[\w-]+)", section)) <= {"--json"}
    assert all(option.help for option in options)
    assert re.search(rf"Examples?:\n +simindex {name}", run_command(name, "--help").stdout)


def test_build_has_an_option_for_every_setting():
    options = {option.name for option in main.commands["build"].params}
    assert set(simindex.build.__kwdefaults__) - options == {"client", "progress"}


def test_version_is_printed():
    assert re.fullmatch(r"simindex \d+\.\d+\S*\n", run_command("--version").stdout)


def test_build_passes_settings_and_reports_on_files(tmp_path):
    (directory := tmp_path / "notes").mkdir()
    (directory / "a.txt").write_text("Der Drucker ist kaputt.\nDas Passwort fehlt.")
    (directory / "b.csv").write_text("Export\nid,text\n1,Toner fehlt\n2,Papier fehlt\n")
    (directory / "empty.txt").touch()
    (words := tmp_path / "words.txt").write_text("zeppelin 5\n")
    path = tmp_path / "a.h5"
    settings = "--language de,en --dim 4 --split line --protect Foo --replace pw=Passwort"
    stderr = run_command("build", path, directory, "--word-list", words, *settings.split()).stderr
    assert re.search(r"skipped \S*empty.txt: empty", stderr)
    assert re.search(r"note on \S*b.csv", stderr)
    assert "read, by suffix: 1 .txt, 1 .csv\nskipped, by suffix: 1 .txt\n" in stderr
    [info] = read_json("info", path)
    assert (info["language"], info["dim"], info["passages"]) == (["de", "en"], 4, 4)
    assert (info["protected"], info["replacements"]) == (["Foo"], {"pw": "Passwort"})
    assert read_rows("suggest", path, "zepelin")[0][0] == "zeppelin"


def test_search_corrects_typos_unless_disabled(index):
    result = run_command("search", index, "printr", "toner", "-n", 1)
    assert result.stdout.split("\t")[1:] == ["T-2", "Printer toner is empty\n"]
    assert "Searching for: printer toner" in result.stderr
    [typed] = read_json("search", index, "printr", "--no-correct", "--mode", "keyword")
    assert typed == {"query": "printr", "corrected": None, "hits": []}


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        (["team=it"], "12"),
        (["team=hr,ops"], "345"),
        (["team=hr", "team=it"], "123"),
        (["price=5"], "1"),
        (["price=007"], "5"),
        (["price>=5", "price < 12"], "125"),
        (["price>5", "team=it"], "2"),
        (["city=Paris, Texas"], "1"),
        ([r"city=a\,b,Rome"], "45"),
        (["city="], "3"),
        (["city!=", "team!=it"], "45"),
        (["team~=IT", "price=5,12", "price>=5"], "1"),
        (["city^=Par,Ro"], "125"),
        (["team&=it,it"], "12"),
        (['{"$or": [{"team": "it"}, {"city": null}]}', "price!=5"], "23"),
    ],
)
def test_where_filters_hits(index, conditions, ids):
    result = read_rows(
        "search", index, "printer password", *(f"--where={condition}" for condition in conditions)
    )
    assert "".join(sorted(row[1][-1] for row in result)) == ids


def test_explain_reports_signals_and_wmd_flow(index):
    [result] = read_json("search", index, "printer toner", "--explain", "-n", 1)
    [hit], [moves] = result["hits"], result["moves"]
    assert sum(hit["signals"].values()) == pytest.approx(hit["score"])
    distance = simindex.open(index).wmdistance("printer toner", hit["text"])
    assert sum(move["mass"] * move["cost"] for move in moves) == pytest.approx(distance)
    [row] = read_rows("search", index, "printer toner", "--explain", "-n", 1)
    assert "keywords=" in row[3]
    assert "toner > toner: 0.33 at cost 0.00" in row[4]


def test_explain_truncates_a_passage_to_the_query_limit(tmp_path):
    simindex.build(tmp_path / "a.h5", ["printer toner " * 10_000])
    [result] = read_json("search", tmp_path / "a.h5", "toner", "--explain")
    assert sum(move["mass"] for move in result["moves"][0]) == pytest.approx(1)


def test_like_duplicates_and_cluster(index):
    assert read_rows("search", index, "--like", "T-1")[0][1] == "T-5"
    assert [row[:2] for row in read_rows("duplicates", index)] == [["1", "T-1"], ["1", "T-5"]]
    assert [row[1] for row in read_rows("duplicates", index, "--against", "team=ops")] == [
        "T-5",
        "T-1",
    ]
    [result] = read_json("cluster", index, "-n", 2, "--where", "team=it,hr")
    assert sorted(id for group in result["clusters"] for id in group["ids"]) == [
        "T-1",
        "T-2",
        "T-3",
    ]


def test_corpus_analysis_commands(index):
    assert read_rows("complete", index, "printer is o") == [["printer is offline"]]
    assert [row[::2] for row in read_rows("collocations", index, "offline")] == [
        ["again", "2"],
        ["printer", "2"],
    ]
    assert read_rows("phrases", index)[0][::2] == ["printer is offline again", "2"]
    lines = read_rows("concordance", index, "printer", "--width", 4, "--where", "team=it")
    assert lines == [["T-1", "The ", "printer", " is "], ["T-2", "", "Printer", " ton"]]
    assert read_json("concordance", index, "toner")[0]["lines"][0]["span"] == [8, 13]


def test_split_accepts_size_and_overlap(tmp_path):
    (tmp_path / "a.txt").write_text("Cats purr. Dogs bark. Cows moo.")
    run_command("build", tmp_path / "a.h5", tmp_path / "a.txt", "--split", "4,2")
    [result] = read_json("search", tmp_path / "a.h5", "dog")
    assert {hit["text"]: hit["matches"] for hit in result["hits"]} == {
        "Cats purr. Dogs bark.": [[11, 15]],
        "Dogs bark. Cows moo.": [[0, 4]],
    }
    result = run_command("build", tmp_path / "b.h5", tmp_path / "a.txt", "--split", "4,4", status=2)
    assert "overlap must be between 0 and 3" in result.stderr


def test_similar_and_complete(index):
    expected = simindex.open(index).most_similar(["printer", "toner"], "password", 2)
    result = read_rows("similar", index, "printer", "toner", "--minus", "password", "-n", 2)
    assert result == [[word, f"{score:.3f}"] for word, score in expected]
    assert read_rows("complete", index, "pr", "ton") == [["pr", "printer"], ["ton", "toner"]]


def test_a_failing_query_does_not_end_the_stream(index):
    lines = "\ufeffprinter\r\n\nzzqqxx\ntoner".encode()
    result = read_rows("similar", index, "-n", 1, input=lines, status=1)
    assert [row[0] for row in result] == ["printer", "toner"]
    answers = read_json("similar", index, input=lines, status=1)
    assert ["error" in answer for answer in answers] == [False, True, False]


def test_correct_preserves_bytes_outside_corrections(index):
    typed = b"\xef\xbb\xbfmy pasword \xff\xfe\r\n\r\n\tPrintr \x1b\x00 caf\xe9\rend"
    expected = typed.replace(b"pasword", b"password").replace(b"Printr", b"Printer")
    assert run_command("correct", index, input=typed).stdout_bytes == expected
    [result] = read_json("correct", index, "my", "pasword")
    assert result["changes"] == [{"span": [3, 10], "old": "pasword", "new": "password"}]
    assert "UTF-16" in run_command("correct", index, input="a".encode("utf-16"), status=1).stderr


def test_check_reads_ignored_files_only_on_request(index, tmp_path):
    (tmp_path / ".ignore").write_text("draft.md")
    (tmp_path / "draft.md").write_text("The printr is offline")
    (tmp_path / "final.md").write_text("The printer is offline")
    assert read_json("check", index, tmp_path) == []
    [finding] = read_json("check", index, tmp_path, "--include-ignored", status=1)
    assert finding["word"] == "printr"


def test_add_delete_compact_and_verify(index_copy):
    record = '{"id": "N", "text": "The projector flickers and hums in the large meeting room"}'
    [added] = read_json("add", index_copy, "-", "--replace", "pw=password", input=record)
    assert (added["ids"], added["documents"]) == (["N"], 6)
    assert read_rows("search", index_copy, "projector")[0][1] == "N"
    assert run_command("correct", index_copy, "pw").stdout == "password\n"
    run_command("delete", index_copy, "T-1", "T-0", status=1)
    assert read_json("delete", index_copy, input="T-1\nT-2\n")[0]["documents"] == 4
    assert read_json("compact", index_copy, "--threads", 1)[0]["unmerged_documents"] == 0
    assert read_rows("verify", index_copy)[0] == ["intact", "yes"]


@pytest.mark.parametrize("flag", ["--auto-retrain", "--no-auto-retrain"])
def test_retraining_runs_or_is_reported_as_due(tmp_path, flag):
    run_command("build", path := tmp_path / "a.h5", "-", "--text", "text", flag, input=TICKETS)
    run_command("add", path, "-", input="The projector flickers and hums in the large meeting room")
    assert ("retrain is due" in run_command("info", path).stderr) == (flag == "--no-auto-retrain")
    assert ("projector" in simindex.open(path).words) == (flag == "--auto-retrain")
    assert not read_json("retrain", path)[0]["retrain_due"]
    assert "projector" in simindex.open(path).words


def test_upgrade_is_idempotent(tmp_path):
    path = shutil.copy(ROOT / "tests/data/format-1.h5", tmp_path)
    assert [run_command("upgrade", path).stdout[:8] for _ in range(2)] == ["Upgraded", "Up to da"]


def test_field_option_makes_a_column_searchable(tmp_path):
    run_command(
        "build", path := tmp_path / "a.h5", "-", "--text=text", "--field=city=2", input=TICKETS
    )
    assert read_rows("search", path, "rome")[0][1] == "T-5"
    assert read_json("info", path)[0]["searched_fields"] == {"title": 3, "city": 2}


def test_export_and_evaluate(index, tmp_path):
    [report] = read_json("export", index, output_path := tmp_path / "vectors.txt")
    assert output_path.read_text().split()[:2] == [str(report["words"]), str(report["dim"])]
    (typos := tmp_path / "typos.csv").write_text("typed,intended\nprintr,printer\nzebar,zebre\n")
    assert read_rows("evaluate", index, typos)[0][1:] == ["top-1", "0.500", "2", "2"]


def test_compare_reports_available_measures(index, tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    table = {name: cells for name, *cells in read_rows("compare", "restaurant", "resturant")}
    assert (table["levenshtein"], table["hamming"][1]) == (["0.900", "1"], "6")
    assert table["kl_divergence"][1] == "inf"
    assert "wu_palmer" not in table
    [result] = read_json("compare", "printer", "", "--index", index)
    assert (result["distances"]["wmd"], result["similarities"]["wmd"]) == (None, 0)
    run_command("compare", "cat", "dog", "--wordnet", tmp_path, status=1)


def test_plot_replaces_no_file(index, tmp_path):
    run_command(
        "plot", index, "--flow", "printer", "toner", "-o", output_path := tmp_path / "a.png"
    )
    assert (original_bytes := output_path.read_bytes()).startswith(b"\x89PNG")
    run_command("plot", index, "printer", "-o", output_path, status=1)
    assert output_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("info missing\x1b[2J.h5", 1, r"missing\x1b[2J.h5"),
        ("build {}", 2, "files or directories"),
        ("build {} -", 1, "--overwrite"),
        ("search {} a --where size=1", 1, "team, price"),
        ("search {} a --where team", 2, "is not a condition"),
        ("search {} a --where price>1 --where price>2", 2, "two bounds"),
        ("search {} --where size=1", 1, "team, price"),
        ("search {} --like T-0", 1, "T-0"),
        ("search {} --like T-1 --mode wmd", 2, "--like takes"),
        ("search {} printer --like T-1", 2, "--like takes"),
        ("suggest {} 東京", 1, "script has no spaces"),
        ("add {} --replace pw", 2, "pw=password"),
        ("add {} --protect pw --replace pw=password", 1, "both"),
        ("demo {}", 1, "not the demo"),
        ("serch", 2, "No such command"),
    ],
)
def test_an_error_is_printed_as_one_line(index, command, status, message):
    arguments = [part.format(index) for part in command.split(" ")]
    result = run_command(*arguments, input="printer\ntoner\n", status=status)
    [line] = [line for line in result.stderr.splitlines() if "Compiling" not in line]
    assert line.startswith("simindex: error: ")
    assert message in line
    assert not result.stdout


def test_compilation_is_announced_once(index, monkeypatch):
    def compile_twice(*_):
        return [callback() for callback in 2 * progress.compile_callbacks][:0]

    monkeypatch.setattr(simindex.Index, "complete", compile_twice)
    assert run_command("complete", index, "a").stderr.count("Compiling") == 1
    assert not progress.compile_callbacks


def test_demo_corpus_keeps_only_prose():
    source = '''
class Tree:
    def grow(self, years):
        """Add some ``rings`` to it.

        Parameters
        ----------
        years : int
            How long to wait.

        >>> grow(a, very, long, time)
        """
'''
    [(name, docstring)] = demo_corpus._find_docstrings(source)
    assert name == "Tree.grow"
    assert demo_corpus._extract_prose(docstring) == "Add some rings to it.\n\nHow long to wait."


def test_demo_builds_and_then_reuses_its_index(tmp_path, monkeypatch):
    module_pattern = re.compile(r"shutil|socket|calendar|statistics|zipfile|numpy.linalg")
    sources = [source for source in demo_corpus._read_modules() if module_pattern.match(source[1])]
    monkeypatch.setattr(demo_corpus, "_read_modules", lambda: sources)
    monkeypatch.chdir(tmp_path)
    assert "shutil.rmtree\tRecursively delete a directory tree." in run_command("demo").stdout
    [second_run] = read_json("demo")
    assert second_run["searches"][0]["corrected"] == "recursively delete a directory"
    for line in second_run["next"][:-1]:
        run_command(*line.split()[1:])
