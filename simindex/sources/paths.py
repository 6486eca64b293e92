"""Operations on paths as strings. Creating a `Path` for each file would dominate a scan.

Paths have forward slashes on every system: "/docs/a.md", "C:/docs/a.md" or "//server/share/a.md".
A directory has no final slash, so a root directory is "", "C:" or "//server/share".
"""

import os
import unicodedata
from collections.abc import Iterator
from functools import reduce
from itertools import takewhile
from operator import eq

from simindex.results import Origin
from simindex.runtime import system


def normalize_separators(path: str | os.PathLike[str]) -> str:
    """Return `path` with forward slashes, and without Windows's prefix for long paths."""
    path = os.fspath(path)
    if os.sep == "/":
        return path
    return path.replace(os.sep, "/").replace("//?/UNC/", "//", 1).removeprefix("//?/")


def get_real_path(path: str) -> str:
    return normalize_separators(os.path.realpath(path))


def get_absolute_path(path: str) -> str:
    return restore_case(normalize_separators(os.path.abspath(path)))


def restore_case(path: str) -> str:
    """Return an absolute `path` in the letter case that the file system stores."""
    if not system.IGNORES_CASE:
        return path
    real_path = get_real_path(path)
    return real_path if real_path.lower() == path.lower() else path


def split_names(path: str) -> list[str]:
    """Return the components of an absolute `path`. A drive or a network share is the first."""
    drive, remainder = os.path.splitdrive(path)
    return list(filter(None, [drive, *remainder.split("/")]))


def join_name(directory: str, name: str) -> str:
    """Append one of `split_names`. On Windows, "" is the imaginary parent of all drives."""
    return name if not directory and os.path.splitdrive(name)[0] else f"{directory}/{name}"


def iter_child_names(directory: str) -> Iterator[str]:
    """Yield the names that `join_name` can append to `directory`."""
    if not directory:
        yield from system.iter_drives()
    yield from os.listdir(f"{directory}/")


def find_common_ancestor(paths: list[str]) -> str:
    first, last = min(name_lists := list(map(split_names, paths))), max(name_lists)
    return reduce(join_name, first[: count_common_names(first, last)], "")


def count_common_names(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def get_origin_paths(origin: Origin) -> list[str]:
    """Return a file's absolute paths: the one it was named by, then the resolved one."""
    return [origin.link, origin.path] if origin.link else [origin.path]


def escape_path(path: str) -> str:
    """Replace the bytes of `path` that are not valid UTF-8 with backslash escapes."""
    return path if path.isascii() else os.fsencode(path).decode("utf-8", "backslashreplace")


def normalize_path_id(path: str) -> str:
    """Return the same id on every system, although macOS may report names in NFD."""
    return unicodedata.normalize("NFC", escape_path(path))


def get_relative_id(directory: str, path: str) -> str:
    """Return the id of `path` relative to its ancestor `directory`."""
    return normalize_path_id(path[len(directory) :].lstrip("/"))


def iter_parent_directories(path: str) -> Iterator[str]:
    """Yield the ancestors of `path`, nearest first. The last is its root directory."""
    drive_length = len(os.path.splitdrive(path)[0])
    while path.find("/", drive_length) >= 0:
        path = path.rpartition("/")[0]
        yield path
