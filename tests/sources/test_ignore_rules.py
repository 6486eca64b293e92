"""`exclude` patterns, ignore files, dependency directories and credential files."""

import json
import os
import random
import shutil
import subprocess

import pytest

from simindex.errors import InputError, InputTypeError
from simindex.sources.options import ReadOptions
from simindex.sources.reader import read
from tests.sources.files import get_ids, get_skip_reasons, write_file, write_tree

TREE = "#a.md a.txt api/b.md api/old/d.md old/c.md test.md testing/guide.md v2/api/e.md".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    write_tree(directory := tmp_path_factory.mktemp("tree"), dict.fromkeys(TREE, "text"))
    return directory


@pytest.mark.parametrize(
    ("patterns", "expected_excluded"),
    [
        ("*.txt", "a.txt"),
        ("old", "api/old/d.md old/c.md"),
        ("old/", "api/old/d.md old/c.md"),
        ("/old", "old/c.md"),
        ("./old/*", "old/c.md"),
        ("test*.md", "test.md"),
        ("/*.md", "#a.md test.md"),
        ("api/*.md", "api/b.md"),
        ("api/**/*.md", "api/b.md api/old/d.md"),
        ("**/b.md a.*", "a.txt api/b.md"),
        ("api/** !api/b.md", "api/old/d.md"),
        ("* !*/ !*.md", "a.txt"),
        ("#a.md", "#a.md"),
        ("b.md/", ""),
        ("ld", ""),
        ("{tree}/old", "old/c.md"),
        ("api/* !{tree}/api/old", "api/b.md"),
    ],
)
def test_exclude_has_gitignore_semantics(tree, patterns, expected_excluded):
    reader = read(tree, exclude=patterns.format(tree=tree).split())
    assert set(TREE) - set(get_ids(reader)) == set(expected_excluded.split())
    assert {reason for _, reason in reader.skipped} == (
        {"excluded"} if expected_excluded else set()
    )


@pytest.mark.parametrize("pattern", ["[z-a]", pytest.param("a\\", marks=pytest.mark.posix_only)])
def test_invalid_exclude_pattern_is_an_error(tree, pattern):
    with pytest.raises(InputError, match="invalid pattern"):
        read(tree, exclude=pattern)


def test_include_ignored_must_be_boolean(tree):
    with pytest.raises(InputTypeError, match="include_ignored"):
        read(tree, include_ignored="no")


@pytest.mark.parametrize(
    ("pattern", "expected_excluded"),
    [
        ("api/*.md", "api/b.md api/old/d.md v2/api/e.md"),
        ("old/", "api/old/d.md old/c.md"),
        ("./old/*", "old/c.md"),
        ("/api/*.md", "api/b.md api/old/d.md"),
    ],
)
def test_patterns_stored_by_format_2_exclude_the_same_files(tree, pattern, expected_excluded):
    options = ReadOptions.parse([[], None, None, None, [pattern], False])
    scan = read(tree).scan_files({f"{tree.as_posix()}/": options})
    assert set(TREE) - {file.id for file in scan.files} == set(expected_excluded.split())
    assert ReadOptions.parse(json.loads(json.dumps(options))) == options


@pytest.mark.skipif(shutil.which("git") is None, reason="git is the reference")
def test_random_gitignore_files_agree_with_git(tmp_path):
    rng = random.Random(0)
    directories = ["", "a/", "b/", "a/b/", "a/b/a/"]
    names = [directory + name for directory in directories for name in ("x.md", "y.txt", "ab")]
    segments = ["a", "b", "*", "**", "*.md", "x.*", "a*", "[ab]", "?b", "y.txt"]

    def generate_pattern():
        glob = "/".join(rng.choices(segments, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "/", "!", "!", "!/"]) + glob + rng.choice(["", "", "/", " "])

    for case in range(120):
        write_tree(tmp_path / str(case), dict.fromkeys(names, "text"))
        for directory in ["", rng.choice(directories[1:])]:
            patterns = [generate_pattern() for _ in range(rng.randint(1, 5))]
            write_file(tmp_path / str(case) / directory / ".gitignore", "\n".join(patterns))
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for arguments in ["init"], ["ls-files", "--others", "--exclude-per-directory=.gitignore"]:
        output = subprocess.check_output(["git", *arguments], cwd=tmp_path, env=environment)
    expected = {name for name in output.decode().split() if not name.endswith(".gitignore")}
    assert 0.3 < len(expected) / (120 * len(names)) < 0.9
    assert set(get_ids(read(tmp_path))) == expected


def test_gitignore_applies_without_a_repository_and_is_reported(tmp_path):
    gitignore = "\ufeffbuild/\r\n# comment\r\n[z-a]\r\ncafe\u0301.md\r\n"
    write_tree(tmp_path, {".gitignore": gitignore, "a.md": "a", "build/b.md": "b", "café.md": "c"})
    reader = read(tmp_path)
    assert get_ids(reader) == ["a.md"]
    assert (
        get_skip_reasons(reader, tmp_path)["build"]
        == f"ignored by {tmp_path.as_posix()}/.gitignore"
    )
    assert get_ids(read(tmp_path, include_ignored=True)) == ["a.md", "build/b.md", "café.md"]


def test_precedence_of_ignore_files(tmp_path):
    write_tree(tmp_path, dict.fromkeys([f"repo/docs/{name}.md" for name in "abcdef"], "text"))
    ignore_files = {
        ".gitignore": "a.md",  # outside of the repository
        ".ignore": "b.md\n!c.md",
        "repo/.git/info/exclude": "d.md\ne.md",
        "repo/.gitignore": "!e.md\n/docs/f.md",
        "repo/docs/.gitignore": "!b.md\nc.md",
    }
    write_tree(tmp_path, ignore_files)
    assert get_ids(read(tmp_path / "repo/docs")) == ["a.md", "c.md", "e.md"]
    assert get_ids(read(tmp_path)) == [f"repo/docs/{name}.md" for name in "ace"]


@pytest.mark.parametrize("pattern", ["out", "/out/", "site/", "out/**", "out/site/*", "*"])
def test_named_directory_is_read_although_its_parent_ignores_it(tmp_path, pattern):
    names = ["out/site/a.md", "out/site/api/b.md", "out/site/c.log"]
    write_tree(tmp_path, dict.fromkeys(names, "text") | {".gitignore": f"*.log\n{pattern}"})
    assert get_ids(read(tmp_path)) == []
    assert get_ids(read(tmp_path / "out/site")) == ["a.md", "api/b.md"]


def test_stored_include_ignored_applies_until_it_is_overridden(tmp_path):
    write_tree(tmp_path, {".gitignore": "a.md", "a.md": "text"})
    stored = read(tmp_path, include_ignored=True).get_options_by_path()
    assert len(read(tmp_path).scan_files(stored).files) == 1
    scan = read(tmp_path, include_ignored=False).scan_files(stored)
    assert scan.files == read(tmp_path).scan_files(scan.listing.options).files == []


@pytest.mark.parametrize(
    ("directory", "marker"),
    [
        ("node_modules", None),
        ("site-packages", None),
        ("py314", "py314/pyvenv.cfg"),
        ("target", "target/CACHEDIR.TAG"),
        ("vendor", "go.mod"),
    ],
)
def test_dependency_directory_is_skipped_unless_named(tmp_path, directory, marker):
    write_file(tmp_path / directory / "lib/a.md", "text")
    if marker:
        assert get_ids(read(tmp_path)) == [f"{directory}/lib/a.md"]
        write_file(tmp_path / marker, "")
    reader = read(tmp_path)
    assert get_ids(reader) == []
    assert get_skip_reasons(reader, tmp_path)[directory] == "a dependency or cache directory"
    assert get_ids(read(tmp_path / directory)) == ["lib/a.md"]
    assert get_ids(read(tmp_path, include_ignored=True)) == [f"{directory}/lib/a.md"]


# Assembled at run time, so that secret scanners do not report this file.
KEY_HEADER = "-----BEGIN {}-----".format("RSA PRIVATE KEY")
FAKE_KEY = f"{KEY_HEADER}\n{'A' * 64}\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("prod.env", "TOKEN=abc"),
        ("env.production", "TOKEN=abc"),
        ("PROD.ENV.bak", "TOKEN=abc"),
        ("id_ed25519", "abc"),
        ("server.pem", "abc"),
        ("secrets.yaml", "token: abc"),
        ("deploy", FAKE_KEY),
        ("backup.txt", f"\ufeff\n{FAKE_KEY}"),
        ("backup.md", FAKE_KEY),
        ("settings.py", f"KEY = {FAKE_KEY!r}"),
        ("credentials.json", json.dumps({"description": "Service account", "private_key": "abc"})),
        ("oauth.json", json.dumps({"text": "OAuth", "web": {"client_secret": "abc"}})),
    ],
    ids=lambda value: value[:16],
)
def test_credential_file_is_skipped_unless_named(tmp_path, name, content):
    write_tree(tmp_path, {name: content, "a.md": "text"})
    for reader in read(tmp_path), read(tmp_path, include_ignored=True):
        assert get_ids(reader) == ["a.md"]
        assert get_skip_reasons(reader, tmp_path) == {name: "a key or credential file"}
    reader = read([tmp_path, tmp_path / name])
    assert (len(list(reader)), reader.skipped) == (2, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("credentials.md", f"A key looks like this:\n\n{FAKE_KEY}"),
        ("id_rsa_setup.txt", "Run ssh-keygen."),
        ("environment.txt", "Recycle paper."),
        ("parser.py", f"if line == {KEY_HEADER!r}: ..."),
        ("credentials.json", json.dumps([{"text": "Certified nurse", "password": "abc"}])),
    ],
    ids=lambda value: value[:16],
)
def test_document_about_credentials_is_read(tmp_path, name, content):
    write_file(tmp_path / name, content)
    assert len(list(read(tmp_path))) == 1
