"""The files that an index's documents came from, and the options that they were read with.

A *source* is a directory or a file that the user named. It is known by its path alone;
docs/sources.md has the rules.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from simindex.codecs.ids import GeneratedId
from simindex.codecs.origins import (
    PATH_HASH_LENGTH,
    PathCodec,
    hash_path,
    split_root,
    strip_prefix,
)
from simindex.codecs.segment_reader import SegmentReader
from simindex.errors import InputError, NotFoundError
from simindex.indexing.snapshot import Snapshot
from simindex.results import Origin
from simindex.runtime.arrays import Array, find_run_starts
from simindex.runtime.properties import lazy_property
from simindex.sources.options import NO_OPTIONS, OptionsByPath, ReadOptions
from simindex.sources.paths import (
    escape_path,
    get_absolute_path,
    get_origin_paths,
    get_real_path,
    iter_parent_directories,
    normalize_path_id,
)
from simindex.sources.records import Record, Source
from simindex.storage.manifest import StoredOptions


def find_id_roots(paths: Iterable[str], id: str) -> list[str]:
    """Return the directories relative to which one of a file's `paths` equals `id`."""
    return [
        split_root(path, id.count("/"))[0]
        for path in paths
        if normalize_path_id(path).endswith(f"/{id}")
    ]


def expand_parents(paths: Iterable[str]) -> set[str]:
    """Return `paths` and all directories above them."""
    return {parent for path in paths for parent in (path, *iter_parent_directories(path))}


def encode_build_options(source: Source, index_directory: Path) -> StoredOptions:
    """Return the options of a build, and its named directories if there are several.

    The ids of several directories may be relative to their common ancestor, so the origins do not
    show which were named.
    """
    directories = sorted(filter(os.path.isdir, source.get_root_paths()))
    entries = {f"{path}/": NO_OPTIONS for path in directories if len(directories) > 1}
    entries.update(source.get_options_by_path())
    return PathCodec(index_directory).encode_options(
        {Origin(path): options for path, options in entries.items()}
    )


def has_index_moved(origin: Origin) -> bool:
    """Return whether the file of a loaded `origin` had another absolute path when it was stored."""
    root, _ = split_root(origin.link or origin.path, origin.depth)
    return bool(origin.root_key) and not origin.root_key.startswith(hash_path(root))


class StoredFile:
    """The live documents of one segment that share an origin.

    `origin` differs from `stored_origin` once the file has been located at another path.
    """

    def __init__(self, origin: Origin, ids: Iterable[str]) -> None:
        self.origin = self.stored_origin = origin
        self._ids = ids

    @lazy_property
    def ids(self) -> list[str]:
        return list(self._ids)

    @property
    def paths(self) -> list[str]:
        """The absolute path that the file was named by, then its real path if that differs."""
        return get_origin_paths(self.origin)

    @property
    def source_path(self) -> str:
        """The root directory of the file, or the file itself if it was named alone."""
        path = self.origin.link or self.origin.path
        return split_root(path, self.origin.depth)[0] if self.origin.in_directory else path

    @property
    def path_id(self) -> str | None:
        """The id that was derived from the path. Rows and ids that the caller chose have none."""
        ids = () if self.origin.is_row else self.ids
        return next((id for id in ids if find_id_roots(self.paths, id)), None)

    def find_roots(self) -> list[str]:
        """Return the directories that the ids of new files beside this one are relative to."""
        path_id = self.path_id
        # A file that was named alone says nothing about its directory.
        if path_id and (self.origin.in_directory or "/" in path_id):
            return find_id_roots(self.paths, path_id)
        return []


class SourceRegistry:
    """The stored files during one transaction, whose changes are in `pending_records`.

    Attributes:
        options: The read options of each file and directory that was named with any.
        named_subdirectories: Directories that were named although they lie inside another source.
            Ignore rules of that source do not apply to them.
    """

    def __init__(self, snapshot: Snapshot, pending_records: dict[str, Record | None]) -> None:
        self._snapshot = snapshot
        self._pending_records = pending_records
        self._codec = PathCodec(snapshot.base.path.parent)
        self._stored_options = self._codec.decode_options(snapshot.read_options)
        self._located_directories: set[str] = set()
        self.options = OptionsByPath()
        self.named_subdirectories: set[str] = set()
        for origin, options in self._stored_options.items():
            if options == NO_OPTIONS:
                self.named_subdirectories.add(origin.path.removesuffix("/"))
            else:
                self.options[origin.path] = options

    def encode_changed_options(self) -> StoredOptions | None:
        """Return the options as a commit stores them, or None if they have not changed."""
        root_keys = {origin.path: origin.root_key for origin in self._stored_options}
        entries = {f"{path}/": NO_OPTIONS for path in sorted(self.named_subdirectories)}
        current = {
            Origin(path, root_key=root_keys.get(path, "")): options
            for path, options in (entries | self.options).items()
        }
        return None if current == self._stored_options else self._codec.encode_options(current)

    @lazy_property
    def files(self) -> list[StoredFile]:
        """The committed files, and those that this transaction has registered."""
        return [
            StoredFile(origin, map(segment.get_external_id, doc_ids))
            for segment, live_docs, _ in self._snapshot.documents.iter_segments()
            for origin, doc_ids in _group_by_origin(segment, live_docs)
            if origin.path
        ]

    @lazy_property
    def roots(self) -> set[str]:
        """The directories that file ids are relative to."""
        return {root for file in self.files for root in file.find_roots()}

    @lazy_property
    def _files_by_path(self) -> defaultdict[str, list[StoredFile]]:
        files_by_path = defaultdict(list)
        for file in self.files:
            for path in file.paths:
                files_by_path[path].append(file)
        return files_by_path

    @lazy_property
    def _displaced_files_by_root_hash(self) -> dict[str, list[StoredFile]]:
        files_by_hash = defaultdict(list)
        for file in self.files:
            if has_index_moved(file.origin):
                files_by_hash[file.origin.root_key[:PATH_HASH_LENGTH]].append(file)
        return files_by_hash

    def group_by_source(self) -> dict[str, list[StoredFile]]:
        files_by_source = defaultdict(list)
        for file in self.files:
            files_by_source[file.source_path].append(file)
        return files_by_source

    def find_document(self, id: str) -> tuple[str, Origin | None] | None:
        """Return the id (a `GeneratedId` if it is one) and origin of the live document `id`."""
        if id in self._pending_records:
            record = self._pending_records[id]
            return None if record is None else (record.id or GeneratedId(id), record.origin)
        if (location := self._snapshot.documents.find_location(id)) is None:
            return None
        segment, doc_id, _ = location
        return segment.get_external_id(doc_id), segment.stored_fields.get_origin(doc_id)

    def find_origin(self, id: str) -> Origin | None:
        document = self.find_document(id)
        return document[1] if document else None

    def read_record(self, id: str | None) -> Record | None:
        """Return the live document `id`, as this transaction has left it."""
        if id in self._pending_records:
            return self._pending_records[id]
        location = self._snapshot.documents.find_location(id)
        return location[0].read_record(location[1]).materialize_text() if location else None

    def register_files(self, files: Iterable[StoredFile]) -> None:
        """Record the files that this transaction has added."""
        for file in files:
            self._index_file(file)
            self.files.append(file)

    def is_named_directory(self, path: str) -> bool:
        """Return whether `path` was named inside another source, or with options."""
        if path in self.named_subdirectories or f"{path}/" in self.options:
            return True
        return hash_path(path) in self._named_directory_hashes

    @lazy_property
    def _named_directory_hashes(self) -> set[str]:
        """The hashes of their absolute paths, which still hold if the index has moved alone."""
        origins = (origin for origin in self._stored_options if origin.path.endswith("/"))
        return {origin.root_key[:PATH_HASH_LENGTH] for origin in origins}

    def register_named_paths(self, paths: Iterable[str]) -> None:
        """Record which of the named `paths` are directories inside another source."""
        for path in filter(os.path.isdir, paths):
            if not self.roots.isdisjoint(iter_parent_directories(path)):
                self.named_subdirectories.add(path)

    def match_files(self, origins: Sequence[Origin]) -> list[list[StoredFile]]:
        """Return the stored files at the path of each origin. None is matched twice."""
        self.locate_sources(path for origin in origins for path in get_origin_paths(origin))
        matches: list[list[StoredFile]] = [[] for _ in origins]
        matched_files: set[StoredFile] = set()
        # The named path comes first, because a link may have another target by now.
        for path_index in (0, -1):
            for origin, files in zip(origins, matches, strict=True):
                candidates = self._files_by_path.get(get_origin_paths(origin)[path_index], ())
                files += [file for file in candidates if file not in matched_files]
                matched_files.update(files)
        return matches

    def locate_sources(self, paths: Iterable[str]) -> None:
        """If the index has moved without a source that holds one of `paths`, point it there."""
        parents = {parent for path in paths for parent in iter_parent_directories(path)}
        parents -= self._located_directories
        self._located_directories |= parents
        for root in parents:
            root_hash = hash_path(root)
            for origin, options in self._displaced_options_by_root_hash.get(root_hash, ()):
                self.options.setdefault(_replace_root(origin, root), options)
            for file in self._displaced_files_by_root_hash.pop(root_hash, ()):
                path = _replace_root(file.origin, root)
                self._set_origin(file, file.origin._replace(path=path, link=""))

    @lazy_property
    def _displaced_options_by_root_hash(self) -> dict[str, list[tuple[Origin, ReadOptions]]]:
        entries_by_hash = defaultdict(list)
        for origin, options in self._stored_options.items():
            if options != NO_OPTIONS and has_index_moved(origin):
                entries_by_hash[origin.root_key[:PATH_HASH_LENGTH]].append((origin, options))
        return entries_by_hash

    def move_source(self, old_path: str, new_path: str) -> list[Record]:
        """Move the files and options at or below `old_path`, and return the records to write."""
        old_paths = list(dict.fromkeys([get_absolute_path(old_path), get_real_path(old_path)]))
        named_path, real_path = get_absolute_path(new_path), get_real_path(new_path)
        self.locate_sources(f"{path}/" for path in old_paths)

        def find_suffix(paths: Iterable[str]) -> str | None:
            suffixes = (strip_prefix(path, prefix) for path in paths for prefix in old_paths)
            return next((suffix for suffix in suffixes if suffix is not None), None)

        moves = {file: tail for file in self.files if (tail := find_suffix(file.paths)) is not None}
        option_moves = {
            path: tail for path in self.options if (tail := find_suffix([path])) is not None
        }
        if not moves and not option_moves:
            raise NotFoundError(f"no document of the index comes from {escape_path(old_path)}")
        for suffix in moves.values():
            if any(file not in moves for file in self._files_by_path.get(real_path + suffix, ())):
                raise InputError(
                    f"the index already has documents from {escape_path(real_path + suffix)}; "
                    "delete those first"
                )
        records = []
        for file, suffix in moves.items():
            # The target of a link inside the source moves too, and keeps its own name.
            target = real_path + (find_suffix([file.origin.path]) or suffix)
            self._set_origin(file, _move_origin(file, named_path, suffix, target))
            for id in file.ids:
                if record := self.read_record(id):
                    records.append(record._replace(id=id, origin=file.origin))
        moved_options = {suffix: self.options.pop(path) for path, suffix in option_moves.items()}
        for prefix in named_path, real_path:
            self.options.update({prefix + suffix: entry for suffix, entry in moved_options.items()})
        self.named_subdirectories = {
            path if (tail := find_suffix([path])) is None else named_path + tail
            for path in self.named_subdirectories
        }
        return records

    def _index_file(self, file: StoredFile) -> None:
        self.roots.update(file.find_roots())
        for path in file.paths:
            self._files_by_path[path].append(file)

    def _set_origin(self, file: StoredFile, origin: Origin) -> None:
        for path in file.paths:
            self._files_by_path[path].remove(file)
        file.origin = origin
        self._index_file(file)


def _replace_root(origin: Origin, root: str) -> str:
    return f"{root}/{split_root(origin.link or origin.path, origin.depth)[1]}"


def _move_origin(file: StoredFile, named_path: str, suffix: str, path: str) -> Origin:
    """Return the origin of `file` at `suffix` below `named_path`, with the real path `path`."""
    link = named_path + suffix
    root, relative_path = split_root(file.paths[0], file.origin.depth)
    if link.startswith(f"{root}/") and len(relative_path) >= len(suffix):
        depth = link[len(root) + 1 :].count("/")  # The file stays below its root.
    else:
        depth = min(file.origin.depth, max(0, suffix.count("/") - 1))
    return file.origin._replace(
        path=path, link="" if link == path else link, depth=depth, root_key=""
    )


def _group_by_origin(
    segment: SegmentReader, live_docs: Array
) -> Iterator[tuple[Origin, Iterable[int]]]:
    """Yield each origin of `segment` with its doc ids among `live_docs`."""
    if (ordinals := segment.stored_fields.origin_ordinals) is None:
        return
    doc_ids = live_docs[ordinals[live_docs] > 0]
    doc_ids = doc_ids[ordinals[doc_ids].argsort(kind="stable")]
    starts = find_run_starts(ordinals[doc_ids]).tolist() if len(doc_ids) else []
    for start, end in pairwise([*starts, len(doc_ids)]):
        if origin := segment.stored_fields.get_origin(int(doc_ids[start])):
            yield origin, doc_ids[start:end].data
