"""Assignment of document ids to files.

A stored file keeps its id. A new file gets its path relative to the nearest known root, or else
the id that `read` gave it, prefixed with as many parent directories as it takes to be unused.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from simindex.codecs.ids import GeneratedId
from simindex.indexing.source_checks import SourceChecker
from simindex.indexing.source_registry import (
    SourceRegistry,
    StoredFile,
    expand_parents,
    find_id_roots,
    has_index_moved,
)
from simindex.results import Origin
from simindex.sources.paths import (
    get_origin_paths,
    get_relative_id,
    iter_parent_directories,
    normalize_path_id,
)
from simindex.sources.records import Record


def assign_file_ids(
    records: list[Record],
    registry: SourceRegistry,
    checker: SourceChecker,
    reserved_ids: Iterable[str] = (),
    keep_explicit_ids: bool = False,
) -> tuple[list[Record], list[StoredFile]]:
    """Return `records` with the index's ids in place of those that `read` derived from paths.

    Also return the new files, which the caller registers once it has stored the records.

    A file never takes the id of another file, of a row or of a document with a generated id, nor
    one of `reserved_ids`. With `keep_explicit_ids`, it takes no id that the caller chose either.
    """
    records = list(records)
    unresolved: dict[int, tuple[str, Origin]] = {}
    for position, record in enumerate(records):
        id, origin = record.id, record.origin
        if id and origin and not origin.is_row and find_id_roots(get_origin_paths(origin), id):
            stored = registry.find_origin(id)
            # The usual case, an update of a known file, needs no pass over the stored files.
            if stored and stored.path == origin.path and _is_same_file(stored, origin):
                records[position] = _update_record(record, origin, id, stored)
            else:
                unresolved[position] = id, origin
    if not unresolved:
        return records, []
    used_ids = {
        record.id
        for position, record in enumerate(records)
        if record.id and position not in unresolved
    }
    allocator = _IdAllocator(registry, checker, used_ids.union(reserved_ids), keep_explicit_ids)
    files = {origin.path: (id, origin) for id, origin in unresolved.values()}
    assignments = allocator.assign_ids(list(files.values()))
    for position, (_, origin) in unresolved.items():
        id, stored = assignments[origin.path]
        if (previous := registry.find_origin(id)) and not previous.path:
            checker.check_pathless_document(id, records[position])
        records[position] = _update_record(records[position], origin, id, stored)
    return records, [
        StoredFile(_merge_origins(files[path][1], id, None), [id])
        for path, (id, stored) in assignments.items()
        if stored is None
    ]


def _is_same_file(stored: Origin, origin: Origin) -> bool:
    """After the index has moved, an equal path proves that only if `origin` is the index's own."""
    return not stored.is_row and (stored.root_key == origin.root_key or not has_index_moved(stored))


def _update_record(record: Record, origin: Origin, id: str, stored: Origin | None) -> Record:
    return record._replace(id=id, origin=_merge_origins(origin, id, stored))


def _merge_origins(origin: Origin, id: str, stored: Origin | None) -> Origin:
    """A stored file stays with the source that it came from, by whatever path it is named now."""
    if stored is not None:
        origin = origin._replace(in_directory=origin.in_directory or stored.in_directory)
        if stored.path == origin.path:
            origin = origin._replace(link=stored.link, depth=stored.depth)
    if find_id_roots(get_origin_paths(origin), id):
        origin = origin._replace(depth=id.count("/"))
    return origin


class _IdAllocator:
    """Chooses the ids of one batch of files. `used_ids` has those of its other records."""

    def __init__(
        self,
        registry: SourceRegistry,
        checker: SourceChecker,
        used_ids: set[str],
        keep_explicit_ids: bool,
    ) -> None:
        self._registry = registry
        self._checker = checker
        self._used_ids = used_ids
        self._keep_explicit_ids = keep_explicit_ids

    def assign_ids(self, files: list[tuple[str, Origin]]) -> dict[str, tuple[str, Origin | None]]:
        """Map the path of each (id, origin) in `files` to its id and its stored origin."""
        origins = [origin for _, origin in files]
        matches = self._registry.match_files(origins)
        paths = (path for origin in origins for path in get_origin_paths(origin))
        self._checker.check_moved_index(expand_parents(paths))
        assignments: dict[str, tuple[str, Origin | None]] = {}
        # The new files of one directory get the same prefix, as they would in a build.
        new_files_by_root: defaultdict[str, dict[str, Origin]] = defaultdict(dict)
        for (id, origin), stored_files in zip(files, matches, strict=True):
            if match := self._find_stored_id(stored_files) or self._find_case_variant(origin):
                assignments[origin.path] = match
                self._used_ids.add(match[0])
            else:
                root, relative_id = self._find_root(origin, id)
                new_files_by_root[root][relative_id] = origin
        for root, new_files in new_files_by_root.items():
            prefix = next(
                prefix
                for prefix in _iter_id_prefixes(root)
                if all(self._is_available(prefix + id) for id in new_files)
            )
            for id, origin in new_files.items():
                self._used_ids.add(prefix + id)
                assignments[origin.path] = prefix + id, None
        return assignments

    def _is_available(self, id: str) -> bool:
        if id in self._used_ids:
            return False
        if (document := self._registry.find_document(id)) is None:
            return True
        stored_id, origin = document
        if type(stored_id) is GeneratedId:
            return False
        # A document of format 1 has an empty path. `check_pathless_document` decides on it.
        return not self._keep_explicit_ids if origin is None else not origin.path

    def _find_stored_id(self, stored_files: list[StoredFile]) -> tuple[str, Origin] | None:
        files = [file for file in stored_files if not file.origin.is_row]
        for file in files:
            # Several ids that a caller chose are parts of the file, and none stands for all of it.
            id = file.path_id or (file.ids[0] if len(files) == len(file.ids) == 1 else None)
            if not id or id in self._used_ids:
                continue
            # This transaction may have deleted the file, and assigned its id to another.
            current = self._registry.find_origin(id)
            if current is None or current.path in (file.origin.path, file.stored_origin.path):
                return id, file.origin
        return None

    def _find_case_variant(self, origin: Origin) -> tuple[str, Origin] | None:
        """Where the file system ignores letter case, a directory may be typed in another case."""
        for directory in iter_parent_directories(origin.path):
            stored = self._registry.find_origin(id := get_relative_id(directory, origin.path))
            # An equal path that `match_files` rejected belongs to a source located elsewhere.
            if not stored or stored.is_row or stored.path == origin.path or id in self._used_ids:
                continue
            if stored.path.casefold() == origin.path.casefold():
                paths = stored.path, origin.path
                if all(map(os.path.exists, paths)) and os.path.samefile(*paths):
                    return id, stored
        return None

    def _find_root(self, origin: Origin, id: str) -> tuple[str, str]:
        """Return the root of a new file that `read` gave `id`, and its id relative to that."""
        for path in get_origin_paths(origin):
            for directory in iter_parent_directories(path):
                if directory in self._registry.roots:
                    return directory, get_relative_id(directory, path)
        return find_id_roots(get_origin_paths(origin), id)[0], id


def _iter_id_prefixes(root: str) -> Iterator[str]:
    """Yield the empty prefix, ever longer suffixes of `root`, and then numbered ones."""
    yield ""
    yield from (f"{get_relative_id(parent, root)}/" for parent in iter_parent_directories(root))
    yield from (f"{number}{normalize_path_id(root)}/" for number in count(2))
