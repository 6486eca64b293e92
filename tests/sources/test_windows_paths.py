"""Drives, network shares, backslashes and letter case."""

import ntpath
import os
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import simindex
from simindex.cli import main
from simindex.codecs.origins import PathCodec, hash_path
from simindex.embeddings.model_files import is_absolute_path, iter_relocated_directories
from simindex.results import Origin
from simindex.sources import paths

DIRECTORIES = {"C:/": ["data"], "D:/": ["docs"], "//server/share/": ["docs"], "C:/data/": ["other"]}


@pytest.fixture
def simulated_windows(monkeypatch):
    """Windows's path syntax on any system, with the drives of `DIRECTORIES`."""
    windows_os = SimpleNamespace(
        path=ntpath, sep="\\", fspath=os.fspath, listdir=lambda path: DIRECTORIES.get(path, [])
    )
    drives = ["C:", "D:", "//server/share"]
    monkeypatch.setattr(paths, "os", windows_os)
    monkeypatch.setattr(
        paths, "system", SimpleNamespace(IGNORES_CASE=False, iter_drives=lambda: iter(drives))
    )


@pytest.mark.usefixtures("simulated_windows")
@pytest.mark.parametrize(
    ("path", "expected_parents"),
    [
        (r"C:\data\a.md", ["C:/data", "C:"]),
        (r"\\?\C:\a.md", ["C:"]),
        (r"\\server\share\docs\a.md", ["//server/share/docs", "//server/share"]),
        (r"\\?\UNC\server\share\a.md", ["//server/share"]),
    ],
)
def test_parents_end_at_the_drive(path, expected_parents):
    assert list(paths.iter_parent_directories(paths.normalize_separators(path))) == expected_parents


@pytest.mark.usefixtures("simulated_windows")
def test_files_on_different_drives_get_distinct_ids():
    files = ["C:/docs/a.md", "D:/docs/a.md", "//server/share/a.md"]
    ancestor = paths.find_common_ancestor(files)
    ids = [paths.get_relative_id(ancestor, file) for file in files]
    assert ids == ["C:/docs/a.md", "D:/docs/a.md", "server/share/a.md"]
    assert paths.find_common_ancestor(["C:/docs/a/x.md", "C:/docs/ab/x.md"]) == "C:/docs"


@pytest.mark.usefixtures("simulated_windows")
@pytest.mark.parametrize(
    ("root", "parent_count", "hashed_names"),
    [
        ("C:/data/index", 0, []),
        ("C:/data/other", 1, ["other"]),
        ("C:", 2, []),
        ("D:/docs", 3, ["D:", "docs"]),
        ("//server/share/docs", 3, ["//server/share", "docs"]),
    ],
)
def test_stored_path_is_relative_and_round_trips(root, parent_count, hashed_names):
    codec, origin = PathCodec(PureWindowsPath(r"C:\data\index")), Origin(f"{root}/x/a.md", depth=1)
    stored = codec.encode_origin(origin)
    names = [".."] * parent_count + [f"#{hash_path(name)}" for name in hashed_names]
    assert stored.path == "/".join([*(names or ["."]), "x/a.md"])
    assert codec.decode_origin(stored).path == origin.path


@pytest.mark.parametrize("name", [r"C:\project\model", "/project/model"])
def test_a_model_directory_from_either_system_is_found_beside_its_index(tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "tokenizer.json").touch()
    assert is_absolute_path(name)
    assert next(iter_relocated_directories(name, tmp_path)) == tmp_path / "model"


@pytest.fixture
def documents(project_directory):
    for name in "Docs/Guide.md", "Docs/Private/plan.md", "Docs/old.md":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"The printer is described in {name}.")


@pytest.mark.windows_only
@pytest.mark.usefixtures("documents")
def test_a_source_is_the_same_in_any_case_and_with_either_separator():
    index = simindex.build("i.h5", simindex.read("Docs", exclude=r"docs\private"))
    assert list(index.documents) == ["Guide.md", "old.md"]
    Path("Docs/old.md").unlink()
    assert index.sync(str(Path("Docs").absolute()).upper() + "\\") == (0, 0, 1, 1)
    assert index.sync(r".\docs\GUIDE.MD") == (0, 0, 0, 1)


@pytest.mark.windows_only
@pytest.mark.usefixtures("documents")
def test_the_command_expands_wildcards_in_paths():
    CliRunner().invoke(main, ["build", "i.h5", r"Docs\*.md"], catch_exceptions=False)
    assert list(simindex.open("i.h5").documents) == ["Guide.md", "old.md"]
