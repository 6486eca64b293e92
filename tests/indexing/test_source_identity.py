"""Files keep their ids, and a source is known by its path alone."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import simindex
from simindex import Document, read
from simindex.errors import MissingFileError, NotFoundError
from simindex.results import Origin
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


def test_a_file_keeps_its_id_however_it_is_named():
    index = build_index(DOCS)
    Path("shortcut.md").symlink_to("docs/api/index.md")
    Path("linked").symlink_to("docs/api")
    names = ["docs/api/index.md", "docs/api", "shortcut.md", "linked", "linked/../api/index.md"]
    for number, name in enumerate([*names, Path("docs/api").absolute()]):
        write_files({"docs/api/index.md": f"edition {number}"})
        assert upsert_batches(index, list(read(name))) == ["api/index.md"]
        assert get_texts(index) == STORED | {"api/index.md": f"edition {number}"}
    assert sorted(upsert_batches(index, read("."))) == sorted(STORED)


def test_a_new_file_gets_the_id_of_a_build():
    index = build_index(DOCS)
    write_files({"docs/guide/index.md": "guide", "other/a.md": "other"})
    assert upsert_batches(index, read("docs/guide/index.md"), read("other")) == [
        "guide/index.md",
        "a.md",
    ]


def test_a_named_file_is_no_root_for_its_directory():
    index = build_index(DOCS | {"README.md": "read me"}, "README.md")
    assert sorted(upsert_batches(index, read("docs"))) == sorted(STORED)


@pytest.mark.parametrize("january_is_gone", [False, True])
def test_no_file_takes_the_id_of_another(january_is_gone):
    index = build_index({"jan/notes.txt": "january", "jan/terms.txt": "terms"}, "jan")
    if january_is_gone:
        shutil.rmtree("jan")
    write_files(
        {"feb/notes.txt": "february", "feb/terms.txt": "terms", "old/feb/notes.txt": "older"}
    )
    upsert_batches(index, read("feb"), read("old/feb/notes.txt"), read("feb/notes.txt"))
    assert get_texts(index) == {
        "notes.txt": "january",
        "terms.txt": "terms",
        "feb/notes.txt": "february",
        "feb/terms.txt": "terms",
        "old/feb/notes.txt": "older",
    }
    assert index.sync("feb") == (0, 0, 0, 2)


def test_a_file_takes_no_id_of_a_row_or_of_an_generated_id():
    index = build_index(
        {"t.csv": "id,text\na.md,a row\n", "in/a.md": "a file", "in/0": "zero"}, "t.csv"
    )
    assert upsert_batches(index, ["unnamed"], read("in/a.md"), read("in/0")) == [
        "0",
        "in/a.md",
        "in/0",
    ]


def test_ids_that_the_caller_chose_stay():
    index = build_index(DOCS)
    (page,) = read("docs/faq.txt")
    assert upsert_batches(index, [replace(page, id="mine")], [index.documents["api/index.md"]]) == (
        ["mine", "api/index.md"]
    )


def test_ids_freed_in_a_transaction_are_reused():
    index = build_index({"jan/notes.txt": "january", "feb/notes.txt": "february"}, "jan")
    with index.writer() as writer:
        writer.delete(["notes.txt"])
        assert writer.upsert(read("feb")) + writer.upsert(read("jan")) == (
            ["notes.txt", "jan/notes.txt"]
        )


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("merge", [False, True])
def test_index_and_directory_move_together(tmp_path, monkeypatch, relocate, merge):
    build_index(DOCS | {"docs/t.csv": "text\na row\n"}).close()
    monkeypatch.chdir(tmp_path)  # Windows cannot move the working directory.
    relocate(tmp_path / "project", tmp_path / "moved")
    monkeypatch.chdir(tmp_path / "moved")
    index = simindex.open("x.h5")
    if merge:
        upsert_batches(index, [{"id": "own", "text": "mine"}])
        index.compact()
    write_files({"docs/api/index.md": "new api page", "docs/new/index.md": "new"})
    assert upsert_batches(index, read("docs/new"), read("docs/api/index.md")) == (
        ["new/index.md", "api/index.md"]
    )
    write_files({"docs/index.md": "new top page"})
    Path("docs/faq.txt").unlink()
    assert index.sync("docs") == (0, 1, 1, 3)


def test_the_index_moves_alone(tmp_path):
    build_index(DOCS).close()
    write_files({tmp_path / "docs/index.md": "another project"})
    index = simindex.open(shutil.move("x.h5", tmp_path))
    assert index.sync("docs") == (0, 0, 0, 3)
    index.compact()
    write_files({"docs/new/a.md": "new"})
    assert upsert_batches(index, read("docs/new/a.md")) == ["new/a.md"]
    shutil.rmtree("docs/api")
    assert index.sync(".") == (0, 0, 1, 3)


@pytest.mark.parametrize("index_path", ["x.h5", "out/x.h5", "../x.h5", "../elsewhere/x.h5"])
def test_an_index_names_no_directory_outside_its_own(tmp_path, index_path):
    write_files(DOCS | {"docs/t.csv": "text\na row\n", "../private-target/a.md": "linked"})
    Path("docs/a.md").symlink_to(tmp_path / "private-target/a.md")
    Path(index_path).parent.mkdir(exist_ok=True)
    source = Path("docs").absolute()
    index = simindex.build(index_path, read([source, source / "a.md"], exclude=f"{source}/drafts"))
    write_files({"docs/new.md": "new", "docs/drafts/a.md": "draft"})
    Path("docs/faq.txt").unlink()
    assert index.sync(["docs", "docs/a.md"]) == (1, 0, 1, 4)
    is_inside = Path(index_path).resolve().parent == tmp_path
    for name in [tmp_path.name, *([] if is_inside else ["project", "private-target"])]:
        assert name.encode() not in Path(index_path).read_bytes()
    assert simindex.open(index_path).documents["index.md"].origin.path == str(source / "index.md")


def test_a_copy_of_a_directory_that_is_still_there_is_another_source():
    write_files({f"../{version}/{name}.md": name for version in ("v1", "v2") for name in "ab"})
    assert build_index({}, "../v1").sync("../v2") == (2, 0, 0, 0)


def test_a_link_is_repointed_to_another_directory():
    write_files(
        {"v1/a.md": "one", "v1/b.md": "same", "v1/c.md": "old", "v2/a.md": "two", "v2/b.md": "same"}
    )
    Path("current").symlink_to("v1")
    index = build_index({}, "current")
    Path("current").unlink()
    Path("current").symlink_to("v2")
    assert index.sync("current") == (0, 1, 1, 1)
    assert get_texts(index) == {"a.md": "two", "b.md": "same"}


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copy])
def test_another_project_at_the_same_relative_path_is_refused(tmp_path, relocate):
    build_index(DOCS).close()
    other = tmp_path / "other"
    write_files({other / "docs/index.md": "another page", other / "docs/faq.txt": "questions"})
    index = simindex.open(relocate("x.h5", other))
    for source in other / "docs", other:
        with expect_refusal(index, "moved or copied.* only 1 of the 3 documents"):
            index.sync(source)
    with expect_refusal(index, "moved or copied"):
        upsert_batches(index, read(other / "docs/index.md"))
    assert upsert_batches(index, [replace(index.documents["faq.txt"], text="edited")]) == [
        "faq.txt"
    ]
    assert index.move_source(other / "docs", "docs") == 3
    assert index.sync(other / "docs") == (2, 0, 0, 0)
    assert index.sync("docs") == (0, 0, 0, 3)


def test_a_moved_project_needs_no_unchanged_document(tmp_path, monkeypatch):
    build_index({"t.csv": "id,text\na,one\nb,two\n"}, "t.csv").close()
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
    write_files({"t.csv": "id,text\na,three\n"})
    assert simindex.open("x.h5").sync("t.csv") == (0, 1, 1, 0)


def test_a_copied_table_is_recognized_by_its_rows_or_by_force(tmp_path):
    build_index({"t.csv": "id,text\na,one\nb,two\n"}, "t.csv").close()
    for name, second_row in ("similar", "b,two"), ("different", "b,four"):
        shutil.copytree(".", tmp_path / name)
        write_files({tmp_path / name / "t.csv": f"id,text\na,three\n{second_row}\n"})
    assert simindex.open("../similar/x.h5").sync("../similar/t.csv") == (0, 1, 0, 1)
    index = simindex.open("../different/x.h5")
    with expect_refusal(index, "only 0 of the 2 documents"):
        index.sync("../different/t.csv")
    assert index.sync("../different/t.csv", force=True) == (0, 2, 0, 0)


def test_adding_a_similar_directory_replaces_nothing():
    shared = {"LICENSE.txt": "the license", "CONDUCT.md": "be kind"}
    index = build_index(
        {f"alpha/{name}": text for name, text in (shared | {"README.md": "alpha"}).items()}, "alpha"
    )
    shutil.move("alpha", "archive")
    write_files({f"beta/{name}": text for name, text in (shared | {"README.md": "beta"}).items()})
    with expect_refusal(index, "alpha is missing.*beta has most of its documents"):
        index.sync("beta")
    run_command("add", "beta")
    index.refresh()
    assert (get_texts(index)["README.md"], get_texts(index)["beta/README.md"]) == ("alpha", "beta")


@pytest.mark.parametrize("parent", [".", ".."])
def test_move_source_records_a_renamed_directory(parent):
    write_files({f"{parent}/{name}": text for name, text in DOCS.items()})
    index = build_index({}, f"{parent}/docs")
    new_path = Path(parent, "docs").rename(Path(parent, "manual"))
    write_files({new_path / "index.md": "new top page"})
    assert (
        "Moved 3 documents" in run_command("move-source", f"{parent}/docs/", str(new_path)).stdout
    )
    write_files({new_path / "api/new.md": "new"})
    (new_path / "faq.txt").unlink()
    assert index.sync(new_path) == (1, 1, 1, 1)
    assert get_texts(index) == {
        "index.md": "new top page",
        "api/index.md": "api page",
        "api/new.md": "new",
    }


def test_move_source_takes_a_table_a_subdirectory_or_a_file():
    index = build_index(DOCS | {"t.csv": "id,text\na,one\n"}, ["docs", "t.csv"])
    Path("t.csv").rename("u.csv")
    with expect_refusal(index, "move-source"):
        index.sync("u.csv")
    assert index.move_source("t.csv", "u.csv") == 1
    assert index.move_source("docs/api", Path("docs/api").rename("docs/reference")) == 1
    assert index.move_source("docs/faq.txt", Path("docs/faq.txt").rename("help.txt")) == 1
    assert index.sync(["docs", "u.csv", "help.txt"]) == (0, 0, 0, 4)
    assert get_texts(index) == STORED | {"a": "one"}


def test_move_source_refuses_unknown_missing_and_occupied_paths():
    index = build_index(DOCS | {"other/index.md": "other"}, ["docs", "other"])
    with pytest.raises(NotFoundError, match="dcos"):
        index.move_source("dcos", "docs")
    with pytest.raises(MissingFileError, match="manual"):
        index.move_source("docs", "manual")
    with expect_refusal(index, "already has documents from .*other/index.md"):
        index.move_source("docs", "other")


@pytest.mark.parametrize("arguments", [("sync", "e"), ("add", "e"), ("sync", ".")])
def test_a_rename_never_indexes_what_was_excluded(arguments):
    write_files({"d/t.csv": "text\na row\n", "d/private/pay.csv": "text\nsalaries\n"})
    index = simindex.build("x.h5", read("d", exclude="private"))
    Path("d").rename("e")
    write_files({"e/t.csv": "text\nanother row\n"})
    assert "exclusions" in run_command(*arguments, exit_code=1).stderr
    index.move_source("d", "e")
    run_command(*arguments)
    index.refresh()
    assert "salaries" not in get_texts(index).values()
    assert "another row" in get_texts(index).values()


@pytest.mark.parametrize("link_is_first", [False, True])
def test_removing_a_link_keeps_the_document_of_its_target(link_is_first):
    write_files(DOCS | {"blog/post.md": "post"})
    Path("blog/faq.txt").symlink_to("../docs/faq.txt")
    index = simindex.build("x.h5", read("blog"))
    for source in ["docs", "blog/faq.txt"][:: -1 if link_is_first else 1]:
        upsert_batches(index, read(source))
    Path("blog/faq.txt").unlink()
    assert index.sync("blog") == (0, 0, 0, 1)
    assert "questions" in get_texts(index).values()


def build_without_paths(texts):
    """As format 1 is converted."""
    documents = [Document(text, id, origin=Origin("")) for id, text in texts.items()]
    return simindex.build("x.h5", documents, auto_retrain=False)


def test_an_unchanged_file_adopts_its_document_without_a_path():
    write_files(DOCS)
    index = build_without_paths(STORED)
    assert index.sync("docs") == (0, 0, 0, 3)
    Path("docs/faq.txt").unlink()
    assert index.sync("docs") == (0, 0, 1, 2)


def test_other_text_replaces_a_document_without_a_path_only_by_force():
    write_files(DOCS | {"docs/faq.txt": "other questions"})
    index = build_without_paths(STORED)
    with expect_refusal(index, "'faq.txt' was stored without its path"):
        upsert_batches(index, read("docs"))
    with expect_refusal(index, "--force"):
        index.sync("docs")
    assert index.sync("docs", force=True) == (0, 1, 0, 2)


def test_a_row_replaces_a_numbered_document_without_a_path_only_by_force():
    write_files({"t.csv": "id,text\n1,a row\n"})
    index = build_without_paths({"0": "first note", "1": "second note"})
    assert "use other ids" in run_command("add", "t.csv", exit_code=1).output
    with expect_refusal(index, "'1' was stored without its path"):
        index.sync("t.csv")
    assert index.sync("t.csv", force=True) == (0, 1, 0, 0)


def test_a_moved_index_syncs_its_source_and_another_at_the_same_relative_path():
    write_files({"a/docs/index.md": "first project", "b/docs/index.md": "second project"})
    simindex.build("a/x.h5", read("a/docs"), auto_retrain=False).close()
    index = simindex.open(Path("a/x.h5").rename("b/x.h5"))
    index.sync(["a/docs", "b/docs"])
    assert get_texts(index) == {"index.md": "first project", "b/docs/index.md": "second project"}


def test_one_shared_name_is_a_rename_only_if_an_excluded_file_would_be_read():
    write_files(DOCS | {"blog/faq.txt": "other questions"})
    index = simindex.build("x.h5", read("docs", exclude="private"), auto_retrain=False)
    shutil.rmtree("docs")
    write_files({"blog/private/plan.md": "secret"})
    with expect_refusal(index, "not its exclusions"):
        index.sync("blog")
    shutil.rmtree("blog/private")
    assert index.sync("blog") == (1, 0, 0, 0)


def test_move_source_keeps_the_id_of_a_file_that_was_stored_by_a_link():
    write_files(DOCS)
    Path("docs/alias.txt").symlink_to("faq.txt")
    index = simindex.build("x.h5", read("docs/alias.txt"), auto_retrain=False)
    index.move_source("docs", Path("docs").rename("manual"))
    assert index.sync("manual") == (2, 0, 0, 1)
    assert get_texts(index)["alias.txt"] == "questions"


def test_a_failed_upsert_registers_no_root():
    write_files({"z/a.md": "page", "z/t.csv": "id,text\n0,a row\n", "z/sub/b.md": "nested page"})
    with simindex.build("x.h5", ["a note"]).writer() as writer:
        with pytest.raises(simindex.errors.InputError, match="coincidence"):
            writer.upsert(read("z"))
        assert writer.upsert(read("z/sub/b.md")) == ["b.md"]
