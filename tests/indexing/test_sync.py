"""`sync` makes an index match its source, and refuses what looks like an accident."""

import json
import os
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyromark
import pytest
from click.testing import CliRunner

import simindex
from simindex import read
from simindex.cli import main
from simindex.errors import InputError, MissingFileError
from tests.indexing.projects import (
    DOCS,
    STORED,
    build_index,
    expect_refusal,
    get_texts,
    run_command,
    upsert_batches,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project_directory")
TABLE = {"docs/t.csv": "key,a,b\nk,red ink,blue pen\n", "docs/drafts/a.md": "draft"}


def test_sync_matches_a_fresh_read_after_any_edits():
    index, rng = build_index(DOCS), random.Random(0)
    write_files({"elsewhere/index.md": "another source"})
    upsert_batches(index, read("elsewhere"), [{"id": "own", "text": "mine"}])
    others = {"elsewhere/index.md": "another source", "own": "mine"}
    names = [
        f"docs/{directory}{name}"
        for directory in ("", "api/", "a/b/")
        for name in ("index.md", "é.html")
    ]
    for _ in range(12):
        before = {id: text for id, text in get_texts(index).items() if id not in others}
        for name in rng.sample(names, 3):
            Path(name).unlink(missing_ok=True)
            write_files({name: rng.choice(["", "one", "two"])} if rng.random() < 0.7 else {})
        after = {document.id: document.text for document in read("docs")}
        unchanged_count = len(before.items() & after.items())
        common_count = len(before.keys() & after.keys())
        assert index.sync("docs", force=True) == (
            len(after) - common_count,
            common_count - unchanged_count,
            len(before) - common_count,
            unchanged_count,
        )
        assert get_texts(index) == after | others


def test_unchanged_files_are_neither_parsed_nor_written(monkeypatch):
    index = build_index(DOCS)
    stored = Path("x.h5").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(pyromark, "html", None)  # Parsing Markdown would now raise.
        assert index.sync("docs") == (0, 0, 0, 3)
    write_files({"docs/index.md": "*top* page"})
    assert index.sync("docs") == (0, 0, 0, 3)
    assert Path("x.h5").read_bytes() == stored
    assert index.sync("docs", format="text") == (0, 1, 0, 2)


def test_an_edit_that_keeps_size_and_time_is_seen():
    index, reader, status = build_index(DOCS), read("docs"), Path("docs/index.md").stat()
    write_files({"docs/index.md": "top cage", "docs/late.md": "late"})
    os.utime("docs/index.md", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert index.sync(reader) == (1, 1, 0, 2)


def test_what_cannot_be_read_today_deletes_nothing(monkeypatch):
    index = build_index(DOCS | {"docs/t.csv": "id,text\nr,a row\n", "docs/.own.md": "hidden"})
    upsert_batches(index, read("docs/.own.md"))
    before = get_texts(index)
    with pytest.raises(MissingFileError):
        index.sync("absent")
    write_files({"docs/t.csv": "", "docs/index.md": "%PDF-1.4 cut short"})
    Path("docs/faq.txt").unlink()
    Path("docs/faq.txt").symlink_to("unmounted")
    monkeypatch.setattr(os, "access", lambda path, mode: path != "docs/api" and Path(path).exists())
    assert index.sync(reader := read("docs")) == (0, 0, 0, 0)
    assert len(reader.skipped) == 5
    write_files({"docs/new.md": "new", "docs/t.csv": "id,text\nr,a,b\n"})
    with pytest.raises(InputError, match="line 2"):
        index.sync("docs")
    assert get_texts(index) == before


@pytest.mark.parametrize("exclude", ["drafts", "/drafts", "docs/drafts/"])
@pytest.mark.parametrize("event", ["nothing", "merges", "rename", "index moves", "both move"])
def test_the_options_of_the_build_are_remembered(tmp_path, monkeypatch, exclude, event):
    write_files(DOCS | TABLE)
    reader, directory = read("docs", text="b", id="key", exclude=exclude), "docs"
    index = simindex.build("x.h5", reader, auto_retrain=False)
    if event == "merges":
        index.compact()
    elif event == "rename":
        index.move_source("docs", Path("docs").rename(directory := "manual"))
    elif event == "index moves":
        index = simindex.open(shutil.move("x.h5", tmp_path))
    elif event == "both move":
        monkeypatch.chdir(tmp_path)  # Windows cannot move the working directory.
        monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
        index = simindex.open("x.h5")
    for source, unchanged in (
        (".", 4),
        (directory, 4),
        (f"{directory}/t.csv", 1),
        (f"{directory}/drafts", 0),
    ):
        assert index.sync(source) == (0, 0, 0, unchanged)
    assert get_texts(index) == STORED | {"k": "blue pen"}


def test_later_options_are_remembered_for_their_source_alone():
    index = build_index(DOCS)
    write_files(TABLE | {"other/drafts/b.md": "other"})
    Path("old.dat").write_bytes("a,b\nGrüße,x\n".encode("cp850"))
    upsert_batches(index, read("old.dat", text="a", encoding="cp850"))
    assert index.sync("docs", text="a", id="key", exclude="drafts") == (1, 0, 0, 3)
    assert index.sync("docs", text="b", exclude="*.bak") == (0, 1, 0, 3)
    for number in range(9):  # These merge the commit that has the options.
        upsert_batches(index, [{"id": "own", "text": f"edition {number}"}])
    write_files({"docs/a.bak": "backup"})
    assert index.sync(["docs", "other", "old.dat"]) == (1, 0, 0, 5)
    assert (get_texts(index)["k"], get_texts(index)["0"]) == ("blue pen", "Grüße")
    assert index.sync("docs", exclude=[]) == (2, 0, 0, 4)


def test_rows_with_ids():
    write_files({"other.csv": "id,text\nx,other\n"})
    index = build_index(
        {"t.csv": "id,text,team\na,one,it\nb,two,it\nc,three,it\n"}, ["t.csv", "other.csv"]
    )
    write_files({"t.csv": "team,text,id\nit,four,d\nhr,two,b\nit,one,a\n"})
    assert index.sync("t.csv") == (1, 1, 1, 1)
    assert get_texts(index) == {"a": "one", "b": "two", "d": "four", "x": "other"}
    write_files({"t.csv": "id,text\nx,mine\n"})
    with pytest.raises(InputError, match=r"'x' .* from .*other\.csv"):
        index.sync("t.csv")
    write_files({"t.csv": "id,text\n"})
    assert index.sync("t.csv", force=True) == (0, 0, 3, 0)


def test_rows_without_ids_keep_their_numbers():
    index = build_index({"t.csv": "text\none\ntwo\ntwo\nthree\n"}, "t.csv")
    upsert_batches(index, ["one"])
    write_files({"t.csv": "text\nfour\nthree\ntwo\n"})
    assert index.sync("t.csv") == (1, 0, 2, 2)
    assert get_texts(index) == {"1": "two", "3": "three", "4": "one", "5": "four"}


def test_rows_that_came_from_no_file_are_adopted():
    index = simindex.build("x.h5", [{"id": id, "text": "one"} for id in "abc"], auto_retrain=False)
    write_files({"t.csv": "id,text\na,one\nb,one\n"})
    assert index.sync("t.csv") == (0, 0, 0, 2)
    write_files({"t.csv": "id,text\na,one\n"})
    assert index.sync("t.csv") == (0, 0, 1, 1)
    assert set(index.documents) == {"a", "c"}


def test_own_vectors_count_as_content():
    rows = 'text,vector\none,"[1, 2]"\ntwo,"[{}, 1]"\n'
    index = build_index({"t.csv": rows.format(3)}, "t.csv", embeddings="vector")
    assert index.sync("t.csv") == (0, 0, 0, 2)
    write_files({"t.csv": rows.format(-3)})
    assert index.sync("t.csv") == (0, 1, 0, 1)


def test_sources_with_no_path_are_refused():
    index = build_index(DOCS)
    for source in ("-", pd.DataFrame({"text": ["a"]}), [{"text": "a"}]):
        with pytest.raises(InputError):
            index.sync(source)
    with pytest.raises(InputError, match="read"):
        index.sync(read("docs"), exclude="*.md")


def test_many_files_with_one_message_share_a_line():
    write_files(DOCS | {f"docs/{number}.svg": "<a>" for number in range(6)} | {"docs/.env": "a"})
    result = CliRunner().invoke(main, ["build", "x.h5", "docs", "--json"])
    lines = [line for line in result.stderr.splitlines() if line.startswith("skipped ")]
    assert [line.partition(":")[0] for line in lines] == [
        "skipped docs/.env",
        "skipped docs/0.svg and 5 more (--json lists them)",
    ]
    assert len(json.loads(result.stdout)["skipped"]) == 7


def format_table(row_count, suffix="csv"):
    rows = [{"id": f"r{number}", "body": f"ticket {number}"} for number in range(row_count)]
    if suffix == "csv":
        return "id,body\n" + "".join(f"{row['id']},{row['body']}\n" for row in rows)
    return json.dumps(rows) if suffix == "json" else "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
@pytest.mark.parametrize("is_in_directory", [False, True])
def test_a_failed_export_deletes_nothing(suffix, is_in_directory):
    table = f"data/t.{suffix}"
    source = "data" if is_in_directory else table
    index = build_index({table: format_table(3, suffix)}, source)
    before = get_texts(index)
    for content in [
        "502 Bad Gateway",
        "\n",
        "\ufeff",
        "null",
        "{}",
        '{"message": "Bad credentials"}',
    ]:
        write_files({table: content})
        with expect_refusal(index, "t." + suffix):
            index.sync(source)
    with expect_refusal(index, "column"):
        index.sync(source, force=True)
    assert get_texts(index) == before


def test_renamed_columns_are_named_anew():
    index = build_index({"t.csv": format_table(3)}, "t.csv")
    write_files({"t.csv": format_table(3).replace("body", "message")})
    with expect_refusal(index, "missing the known columns 'body' of its 3 stored rows.*--text"):
        index.sync("t.csv")
    assert index.sync("t.csv", text="message") == (0, 0, 0, 3)
    assert index.sync("t.csv") == (0, 0, 0, 3)


@pytest.mark.parametrize("source", ["docs", "docs/t.csv"])
@pytest.mark.parametrize(("row_count", "is_refused"), [(0, True), (21, True), (24, False)])
def test_a_truncated_table_is_refused_unless_forced(source, row_count, is_refused):
    pages = {f"docs/{number}.md": f"page {number}" for number in range(60)}
    index = build_index(pages | {"docs/t.csv": format_table(40)})
    write_files({"docs/t.csv": format_table(row_count)})
    if is_refused:
        with expect_refusal(index, f"delete {40 - row_count} of the 40 documents.*t.csv.*--force"):
            index.sync(source)
    assert index.sync(source, force=is_refused).deleted == 40 - row_count


@pytest.mark.parametrize("source", ["docs", "."])
def test_an_emptied_mount_point_is_refused_unless_forced(source):
    index = build_index(DOCS)
    write_files({f"blog/{number}.md": f"post {number}" for number in range(9)})
    index.sync("blog")
    shutil.rmtree("docs")
    write_files({"docs/NOT_MOUNTED.txt": "placeholder"})
    assert "delete 3 of the 3 documents" in run_command("sync", source, exit_code=1).stderr
    assert "3 deleted" in run_command("sync", source, "--force").stdout


def test_renamed_files_and_edited_rows_are_no_loss():
    pages = {f"docs/old/{number}.md": f"page {number}" for number in range(12)}
    index = build_index(pages | {"t.csv": "text\none\ntwo\n"}, ["docs", "t.csv"])
    Path("docs/old").rename("docs/new")
    write_files({"t.csv": "text,exported\none,today\ntwo,today\n"})
    assert index.sync(["docs", "t.csv"]) == (14, 0, 14, 0)


def test_excluded_files_are_deleted_with_their_rows():
    index = build_index(DOCS | {"docs/config/x.json": format_table(30, "json")})
    assert len(index.search(None, 99, where={"$path": {"prefix": "config/"}})) == 30
    assert index.sync("docs", exclude="config") == (0, 0, 30, 3)
    with expect_refusal(index, "delete 3 of the 3"):
        index.sync("docs", exclude="*")


def test_ignored_files_are_deleted_unless_they_were_named():
    index = build_index(DOCS)
    write_files({"docs/.gitignore": "api/\nbuild/\n*.log\n"})
    write_files({"docs/build/a.md": "built", "docs/run.log": "log", "docs/.github/b.md": "hidden"})
    run_command("add", "docs/build", "docs/run.log")
    upsert_batches(index, read("docs/.github"))
    index.compact()
    assert index.sync("docs") == (0, 0, 1, 2)
    assert set(index.documents) == {"index.md", "faq.txt", "build/a.md", "run.log", ".github/b.md"}
    assert index.sync("docs", include_ignored=True).added == 1
    assert index.sync("docs").deleted == 0


def test_add_and_sync_commands_report_counts():
    build_index(DOCS | {"t.csv": "text\na row\n"}, ["docs", "t.csv"]).close()
    content = Path("x.h5").read_bytes()
    assert (
        "0 added, 0 replaced, 2 unchanged"
        in run_command("add", "docs/api/index.md", "t.csv").stdout
    )
    assert Path("x.h5").read_bytes() == content
    write_files({"docs/api/index.md": "new api page", "docs/new.md": "new"})
    Path("docs/faq.txt").unlink()
    report = json.loads(run_command("add", "docs", "--json").stdout)
    assert [report[name] for name in ("added", "replaced", "unchanged")] == [1, 1, 1]
    assert report["ids"] == ["api/index.md", "index.md", "new.md"]
    assert (
        "0 replaced, 2 deleted, 2 unchanged"
        in run_command("sync", "docs", "--exclude", "new*").stdout
    )
    write_files({"docs/newer.md": "newer"})
    assert "0 added" in run_command("add", "docs").stdout
    assert "2 added" in run_command("sync", "docs", "--exclude", "").stdout


@pytest.mark.parametrize("is_in_build", [True, False])
@pytest.mark.parametrize("options", [{}, {"exclude": "*.tmp"}])
def test_a_named_ignored_directory_survives_a_sync_of_its_parent(is_in_build, options):
    write_files(DOCS | {"docs/.ignore": "api/"})
    sources = ["docs", "docs/api"] if is_in_build else "docs"
    index = simindex.build("x.h5", read(sources, **options), auto_retrain=False)
    if not is_in_build:
        index.sync("docs/api", **options)
    assert index.sync("docs") == (0, 0, 0, 2)
    index.close()
    Path("elsewhere").mkdir()
    index = simindex.open(Path("x.h5").rename("elsewhere/x.h5"))
    assert index.sync("docs") == (0, 0, 0, 2)
    assert get_texts(index) == STORED


def test_a_table_gains_an_id_column():
    index = build_index({"t.csv": "text\nred ink\nblue pen\n"}, "t.csv")
    write_files({"t.csv": "id,text\n1,red ink\n2,blue pen\n"})
    assert index.sync("t.csv") == (1, 1, 1, 0)
    assert get_texts(index) == {"1": "red ink", "2": "blue pen"}


@pytest.mark.parametrize("table", ["id,text\nT-1,red ink\n", "text,team\nred ink,it\n"])
def test_a_failed_export_deletes_no_rows_without_recorded_columns(table):
    write_files({"t.csv": table})
    documents = [replace(row, origin=row.origin._replace(columns=())) for row in read("t.csv")]
    index = simindex.build("x.h5", documents, auto_retrain=False)  # as format 2 stored them
    for content in "502 Bad Gateway", "<html>\n<h1>502 Bad Gateway</h1>\n</html>":
        write_files({"t.csv": content})
        with expect_refusal(index, "missing the known columns"):
            index.sync("t.csv", force=True)
    write_files({"t.csv": table})
    assert index.sync("t.csv") == (0, 0, 0, 1)


def test_a_mailbox_may_grow_but_not_lose_all_messages():
    first, second, third = (f"From a@example.com\nSubject: {n}\n\nbody {n}\n\n" for n in range(3))
    index = build_index({"a.mbox": first}, "a.mbox")
    write_files({"a.mbox": first + second})
    assert index.sync("a.mbox") == (1, 0, 0, 1)
    write_files({"a.mbox": third * 2})
    with expect_refusal(index, "2 of the 2 documents"):
        index.sync("a.mbox")
