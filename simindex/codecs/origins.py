"""The stored form of origins: relative to the index, and with no name from outside its directory.

An index can therefore be moved or shared together with its sources. The *root* of a file is the
directory that its id is relative to. Where a path leaves the index's directory, each name down to
the root is stored as a hash, and is recovered by listing its parent. The *root key* is a hash of
the root's absolute path, which shows whether the index has moved since.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from simindex.results import Origin
from simindex.runtime.arrays import Array, StringArray, build_string_arrays, encode_utf8
from simindex.runtime.system import iter_drives
from simindex.sources.options import ReadOptions
from simindex.sources.paths import (
    count_common_names,
    iter_child_names,
    iter_parent_directories,
    join_name,
    normalize_separators,
    restore_case,
    split_names,
)
from simindex.storage.checksums import CheckedArrays
from simindex.storage.manifest import StoredOptions

_PATHS, _COLUMNS = "documents/origin_paths", "documents/origin_columns"
_HASHED_NAME = re.compile("#[0-9a-f]{16}")
PATH_HASH_LENGTH = 16
# Enough to direct a search of the file system, and too short to confirm a guessed name.
_PARENT_HASH_LENGTH = 4


def hash_path(path: str) -> str:
    return xxh3_64_hexdigest(os.fsencode(path))


def compute_root_key(root: str) -> str:
    """Return the hash of `root`, followed by a short hash of each parent, outermost first."""
    parents = [parent for parent in iter_parent_directories(root) if parent][::-1]
    return hash_path(root) + "".join(hash_path(path)[:_PARENT_HASH_LENGTH] for path in parents)


def may_root_exist(root_key: str) -> bool:
    """Return False only if the directory with `root_key` is certainly not on this machine."""
    offsets = range(PATH_HASH_LENGTH, len(root_key), _PARENT_HASH_LENGTH)
    if not offsets:  # The parents' hashes are optional.
        return True
    hashes = [root_key[offset : offset + _PARENT_HASH_LENGTH] for offset in offsets]
    drive_hashes = {hash_path(drive)[:_PARENT_HASH_LENGTH] for drive in iter_drives()}
    if drive_hashes and hashes[0] not in drive_hashes:  # Network shares cannot be listed.
        return True
    candidates = [""]
    try:
        for expected_hash in [*hashes, root_key[:PATH_HASH_LENGTH]]:
            children = (
                join_name(parent, name)
                for parent in candidates
                for name in iter_child_names(parent)
            )
            candidates = [
                path
                for path in children
                if hash_path(path).startswith(expected_hash) and Path(path).is_dir()
            ]
    except OSError:
        return True
    return bool(candidates)


def split_root(path: str, depth: int) -> tuple[str, str]:
    """Return the directory `depth` levels above the parent of `path`, and the path below it."""
    root = path.rsplit("/", depth + 1)[0]
    return root, path[len(root) + 1 :]


def strip_prefix(path: str, prefix: str) -> str | None:
    """Return the rest of the decoded `path` if it is `prefix` or lies below it, and else None.

    The rest is empty or starts with a slash. A name that was not recovered matches by its hash.
    """
    prefix_names = prefix.split("/")
    names = path.split("/", len(prefix_names))
    if len(names) >= len(prefix_names) and all(
        name in (expected, f"#{hash_path(expected)}")
        for name, expected in zip(names, prefix_names, strict=False)
    ):
        return "".join(f"/{rest}" for rest in names[len(prefix_names) :])
    return None


class PathCodec:
    """Converts origins to and from their stored form, for an index in `index_directory`."""

    def __init__(self, index_directory: Path) -> None:
        index_names = split_names(normalize_separators(index_directory))
        self._encode_root = cache(lambda root: _encode_root(root, index_names))
        self._decode_root = cache(lambda root: _decode_root(root, index_names))
        self._compute_root_key = cache(compute_root_key)

    def encode_origin(self, origin: Origin) -> Origin:
        if not origin.path:
            return origin
        root, _ = split_root(origin.link or origin.path, origin.depth)
        root_key = origin.root_key or self._compute_root_key(root)
        return _convert_roots(origin, self._encode_root)._replace(root_key=root_key)

    def decode_origin(self, stored: Origin) -> Origin:
        return _convert_roots(stored, self._decode_root) if stored.path else stored

    def encode_options(self, options_by_origin: Mapping[Origin, ReadOptions]) -> StoredOptions:
        origins = map(self.encode_origin, options_by_origin)
        return [
            (origin.path, origin.root_key, options)
            for origin, options in zip(origins, options_by_origin.values(), strict=True)
        ]

    def decode_options(self, stored: StoredOptions) -> dict[Origin, ReadOptions]:
        return {
            self.decode_origin(Origin(path, root_key=root_key)): ReadOptions.parse(options)
            for path, root_key, options in stored
        }


def build_origin_arrays(origins: Sequence[Origin], index_directory: Path) -> dict[str, Array]:
    """Return the datasets that hold the distinct `origins` of a segment."""
    rows = (
        [
            origin.path,
            origin.is_row,
            origin.digest,
            origin.link,
            origin.in_directory,
            origin.depth,
            origin.root_key,
        ]
        for origin in map(PathCodec(index_directory).encode_origin, origins)
    )
    arrays = _build_json_arrays(_PATHS, rows)
    if any(origin.columns for origin in origins):
        arrays |= _build_json_arrays(_COLUMNS, (origin.columns for origin in origins))
    return arrays


class OriginReader:
    """Decodes the origins that `build_origin_arrays` stored in `arrays`, each on first use."""

    def __init__(self, arrays: CheckedArrays) -> None:
        self._codec = PathCodec(arrays.path.parent)
        self._paths = StringArray(arrays, _PATHS)
        self._columns = StringArray(arrays, _COLUMNS) if f"{_COLUMNS}/offsets" in arrays else None
        self._cache: dict[int, Origin] = {}

    def read_origin(self, index: int) -> Origin:
        if (origin := self._cache.get(index)) is None:
            origin = self._codec.decode_origin(Origin(*json.loads(self._paths.get_string(index))))
            if self._columns is not None:
                origin = origin._replace(columns=tuple(json.loads(self._columns.get_string(index))))
            self._cache[index] = origin
        return origin

    def read_all(self) -> list[Origin]:
        return list(map(self.read_origin, range(len(self._paths))))


def get_source_paths(origin: Origin | None) -> tuple[str, ...]:
    """Return the values of `$path`: the file's path as in ids, and its absolute path."""
    if origin is None or not origin.path:
        return ()
    absolute_path = origin.link or origin.path
    return split_root(absolute_path, origin.depth)[1], absolute_path


def get_display_paths(origin: Origin | None) -> tuple[str, str] | None:
    """Return the absolute and the relative path; the latter twice if its root is not known."""
    if not (paths := get_source_paths(origin)):
        return None
    relative_path, absolute_path = paths
    is_root_known = not _HASHED_NAME.search(absolute_path.removesuffix(relative_path))
    return absolute_path if is_root_known else relative_path, relative_path


def _build_json_arrays(name: str, rows: Iterable[object]) -> dict[str, Array]:
    texts = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in rows)
    return build_string_arrays(name, map(encode_utf8, texts))


def _convert_roots(origin: Origin, convert: Callable[[str], str]) -> Origin:
    root, relative_path = split_root(origin.link or origin.path, origin.depth)
    named_path = f"{convert(root)}/{relative_path}"
    if not origin.link:
        return origin._replace(path=named_path)
    # A link's target may be anywhere, so only the part that it shares with the id is plain text.
    has_same_suffix = origin.path.endswith(f"/{relative_path}")
    root, relative_path = split_root(origin.path, origin.depth if has_same_suffix else 0)
    return origin._replace(path=f"{convert(root)}/{relative_path}", link=named_path)


def _encode_root(root: str, index_names: list[str]) -> str:
    """A path to another drive leads through the imaginary parent of all drives."""
    names = split_names(root)
    common_count = count_common_names(names, index_names)
    names, parent_count = names[common_count:], len(index_names) - common_count
    if parent_count:
        names = [name if _HASHED_NAME.fullmatch(name) else f"#{hash_path(name)}" for name in names]
    return "/".join([".."] * parent_count + names) or "."


def _decode_root(stored_root: str, index_names: list[str]) -> str:
    """The name of a directory that no longer exists stays a hash."""
    names = list(index_names)
    for name in stored_root.split("/"):
        if name == "..":
            del names[-1:]
        elif _HASHED_NAME.fullmatch(name):
            names.append(_recover_name(reduce(join_name, names, ""), name))
        elif name not in ("", "."):
            names.append(name)
    return restore_case(reduce(join_name, names, ""))


def _recover_name(directory: str, hashed_name: str) -> str:
    with suppress(OSError):
        for name in iter_child_names(directory):
            if f"#{hash_path(name)}" == hashed_name:
                return name
    return hashed_name
