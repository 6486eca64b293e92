"""The directory walk: skipped entries, symbolic links, ids, and what a scan reports to a sync."""

import gzip
import os

import pytest

from simindex.errors import InputError, MissingFileError
from simindex.results import Document
from simindex.sources.decompression import BLOCK_SIZE
from simindex.sources.reader import read
from tests.sources.files import get_ids, get_skip_reasons, write_file, write_tree


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_walk_lists_skipped_entries_with_reasons(tmp_path, encoding):
    binary = b"\x89HDF\r\n\x1a\n" + bytes(99)
    write_tree(tmp_path, {"sub/a.txt": "one", ".lock": "", "empty": "", "index.h5": binary})
    if has_pipe := hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    reader = read(tmp_path, encoding=encoding)
    assert list(reader) == list(reader) == [Document("one", "sub/a.txt")]
    assert get_skip_reasons(reader, tmp_path) == {
        ".lock": "hidden",
        "empty": "empty",
        "index.h5": "binary",
        **({"pipe": "not a regular file"} if has_pipe else {}),
    }
    with pytest.raises(InputError, match="is binary"):
        list(read(tmp_path / "index.h5"))


def test_colliding_ids_become_relative_to_the_common_ancestor(tmp_path):
    write_tree(tmp_path, {"a/readme.md": "a", "b/readme.md": "b"})
    reader = read([tmp_path / "a", tmp_path / "b/readme.md"])
    assert get_ids(reader) == ["a/readme.md", "b/readme.md"]


def test_missing_source_is_an_error(tmp_path):
    with pytest.raises(MissingFileError, match="absent"):
        read(tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glossary.json", '{"a": "one two three", "b": "four five six"}'),
        ("offsets.json", "[1, 2]"),
        ("tsconfig.json", "{ // no JSON\n}"),
        ("prices.csv", "a,b\n1,2\n"),
    ],
)
def test_table_without_text_column_is_skipped_only_among_documents(tmp_path, name, content):
    write_file(tmp_path / name, content)
    with pytest.raises(InputError, match=name):
        list(read(tmp_path))
    write_file(tmp_path / "a.md", "one")
    reader = read(tmp_path)
    assert get_ids(reader) == ["a.md"]
    assert list(get_skip_reasons(reader, tmp_path)) == [name]
    with pytest.raises(InputError, match=name):
        list(read(tmp_path, text="body"))


def test_damaged_document_is_skipped_but_invalid_row_is_an_error(tmp_path):
    write_tree(tmp_path, {"a.md.gz": gzip.compress(b"truncated")[:-9], "b.md": "one"})
    reader = read(tmp_path)
    assert get_ids(reader) == ["b.md"]
    assert reader.skipped[0][1].startswith("damaged or truncated")
    write_file(tmp_path / "c.csv", "id,text\n1,a\n2,b,c\n")
    with pytest.raises(InputError, match="line 3"):
        list(read(tmp_path))


LINK_TARGETS = {
    "a_alias.md": "real/z.md",
    "a_directory": "real",
    "draft.md": "drafts/a.md",
    "hidden.md": ".hidden.md",
    "key.txt": "../outside/id_rsa",
    "loop": ".",
    "outside": "../outside",
}


@pytest.fixture
def linked_directory(tmp_path):
    names = ["real/z.md", "drafts/a.md", ".hidden.md", "../outside/b.md", "../outside/id_rsa"]
    write_tree(tmp_path / "docs", dict.fromkeys(names, "text"))
    for name, target in LINK_TARGETS.items():
        (tmp_path / "docs" / name).symlink_to(target)
    return tmp_path / "docs"


def test_links_are_skipped_and_listed(linked_directory):
    reader = read(linked_directory, exclude="drafts")
    assert get_ids(reader) == ["real/z.md"]
    assert get_skip_reasons(reader, linked_directory) == {
        ".hidden.md": "hidden",
        "drafts": "excluded",
        **dict.fromkeys(LINK_TARGETS, "a symbolic link"),
    }


def test_named_links_are_followed(linked_directory):
    assert get_ids(read(linked_directory / "outside")) == ["b.md"]
    assert get_ids(read(linked_directory / "hidden.md")) == ["hidden.md"]


def test_include_ignored_follows_links_except_to_excluded_files_and_keys(linked_directory):
    reader = read(linked_directory, exclude="drafts", include_ignored=True)
    assert get_ids(reader) == ["real/z.md", "hidden.md", "outside/b.md"]
    reasons = get_skip_reasons(reader, linked_directory)
    assert reasons["a_alias.md"] == f"the same as {linked_directory}/real/z.md"
    assert reasons["loop"] == f"the same as {linked_directory}"
    assert reasons["draft.md"] == "a link to an excluded path"
    assert reasons["key.txt"] == reasons["outside/id_rsa"] == "a key or credential file"


@pytest.mark.parametrize("names", [["a_alias.md", "real/z.md"], ["a_directory", "real"]])
def test_real_path_wins_over_a_link_that_is_named_first(linked_directory, names):
    (document,) = read([linked_directory / name for name in names])
    assert (document.id, document.origin.link) == ("z.md", "")


def test_scan_classifies_skipped_paths(tmp_path, monkeypatch):
    names = ["a.md", "a.log", "drafts/a.md", "id_rsa", "locked/a.md", "node_modules/a.md", "a.svg"]
    write_tree(tmp_path, dict.fromkeys(names, "text") | {".gitignore": "*.log"})
    (tmp_path / "link.md").symlink_to("a.md")
    (tmp_path / "broken.md").symlink_to("unmounted/a.md")
    monkeypatch.setattr(os, "access", lambda path, mode: not path.endswith("/locked"))
    listing = read(tmp_path, exclude="drafts").scan_files({}).listing

    def get_paths(names):
        return {f"{tmp_path.as_posix()}/{name}" for name in names.split()}

    assert [file.id for file in listing.files] == ["a.md"]
    assert listing.excluded_paths == get_paths("drafts")
    assert listing.ignored_paths == get_paths(".gitignore a.log a.svg id_rsa link.md node_modules")
    assert listing.unreadable_paths == get_paths("broken.md locked")


def test_directory_that_fails_to_list_is_unreadable(tmp_path, monkeypatch):
    def scan_directory(path):
        if path.endswith("/mount"):
            raise OSError(5, "Input/output error", path)
        return original_scandir(path)

    write_tree(tmp_path, {"a.md": "one", "mount/b.md": "two"})
    original_scandir = os.scandir
    monkeypatch.setattr(os, "scandir", scan_directory)
    listing = read(tmp_path).scan_files({}).listing
    assert [file.id for file in listing.files] == ["a.md"]
    assert listing.unreadable_paths == {f"{tmp_path.as_posix()}/mount"}


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html", "a.md.gz"])
def test_digest_describes_the_parsed_bytes(tmp_path, name):
    def write_text(text):
        content = text.encode()
        write_file(path, gzip.compress(content, mtime=0) if name.endswith(".gz") else content)

    path = tmp_path / name
    write_text("first half, second half")
    scan = read(path).scan_files({})
    write_text("first half")
    (record,) = scan.parse(scan.files[0])
    assert record.text == "first half"
    assert record.origin.digest != scan.files[0].origin.digest
    assert record.origin.digest == read(path).scan_files({}).files[0].origin.digest


def test_text_that_grows_beyond_one_block_after_the_scan_has_no_digest(tmp_path):
    scan = read(path := write_file(tmp_path / "a.txt", "short")).scan_files({})
    write_file(path, "long " * BLOCK_SIZE)
    (record,) = scan.parse(scan.files[0])
    assert (len(record.text), record.origin.digest) == (5 * BLOCK_SIZE, "")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "id,text\n", ["id", "text"]),
        ("a.csv", "502 Bad Gateway", ["502 Bad Gateway"]),
        ("a.json", '{"message": "Bad credentials"}', ["message"]),
        ("a.json", "[]", []),
    ],
)
def test_scan_reports_column_names(tmp_path, name, content, expected):
    scan = read(path := write_file(tmp_path / name, content)).scan_files({})
    scan.parse(scan.files[0])
    assert scan.column_names == {path.as_posix(): expected}


def test_interleaved_passes_over_one_reader_are_independent(tmp_path):
    write_tree(tmp_path, {"a.md": "one", "b.md": "", "c.md": "two"})
    reader = read(tmp_path)
    assert [(first.id, second.id) for first, second in zip(reader, reader, strict=True)] == [
        ("a.md", "a.md"),
        ("c.md", "c.md"),
    ]
    assert get_skip_reasons(reader, tmp_path) == {"b.md": "empty"}
    assert len(reader.skipped) == 1
