import os
import re
import sys
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import settings

import simindex

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# The model hub's HTTP client overflows on a timeout of some weeks, so wait a day at most.
if timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(timeout), 24 * 3600))


def create_symlink_or_skip(target, path, *arguments, create_symlink=os.symlink, **options):
    """On Windows a symbolic link requires a privilege, and Wine silently creates none."""
    with suppress(OSError):
        create_symlink(target, path, *arguments, **options)
    is_pytest_link = re.search(r"\wcurrent$", str(path))  # It points to the latest `tmp_path`.
    if not (os.path.islink(path) or is_pytest_link):  # noqa: PTH114
        pytest.skip("this user cannot create symbolic links")


@pytest.fixture(autouse=sys.platform == "win32")
def optional_symlinks(monkeypatch):
    monkeypatch.setattr(os, "symlink", create_symlink_or_skip)


def pytest_runtest_setup(item):
    marker = "posix_only" if sys.platform == "win32" else "windows_only"
    if item.get_closest_marker(marker):
        pytest.skip(marker)


@pytest.fixture
def gensim():
    return pytest.importorskip("gensim", reason="tools/install_gensim.sh installs it")


@pytest.fixture(scope="session")
def make_index(tmp_path_factory):
    """`simindex.build`, without the need to name a file."""
    directory, numbers = tmp_path_factory.mktemp("indexes"), count()
    return lambda *args, **kwargs: simindex.build(
        directory / f"{next(numbers)}.h5", *args, **kwargs
    )


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """An empty working directory, one level below `tmp_path`."""
    (directory := tmp_path / "project").mkdir()
    monkeypatch.chdir(directory)
    return directory
