"""Refusals where it is unclear whether a path is a source that the index already has.

File contents are evidence for a refusal only. They never make one path stand for another.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from simindex.codecs.origins import may_root_exist
from simindex.errors import InputError, SimIndexError
from simindex.indexing.source_registry import SourceRegistry, StoredFile, has_index_moved
from simindex.results import Origin
from simindex.runtime.properties import lazy_property
from simindex.sources.digests import compute_file_digest
from simindex.sources.options import OptionsByPath
from simindex.sources.paths import escape_path, get_origin_paths, iter_parent_directories
from simindex.sources.reader import Reader
from simindex.sources.records import Record

FORCE_OPTION = "--force (force=True in Python)"
MOVE_COMMAND = "`simindex move-source` (move_source in Python)"


class SourceChecker:
    """Checks the sources of one transaction. Setting `is_forced` makes every check pass."""

    def __init__(self, registry: SourceRegistry) -> None:
        self._registry = registry
        self.is_forced = False

    @lazy_property
    def _unconfirmed_sources(self) -> dict[str, list[StoredFile]]:
        """The sources from which no document was stored since the index moved."""
        return {
            source_path: files
            for source_path, files in self._registry.group_by_source().items()
            if all(has_index_moved(file.origin) for file in files)
        }

    def check_moved_index(self, paths: Iterable[str]) -> None:
        """Raise if one of `paths` may be another source at the relative path of an old one."""
        if self.is_forced or not self._unconfirmed_sources:
            return
        for source_path in sorted(self._unconfirmed_sources.keys() & set(paths)):
            files = self._unconfirmed_sources[source_path]
            # `locate_sources` may have found some at their old absolute path since.
            files = [file for file in files if has_index_moved(file.origin)]
            if any(map(may_root_exist, {file.origin.root_key for file in files})):
                total_count = sum(len(file.ids) for file in files)
                unchanged_count = self._count_unchanged({file: file.paths[0] for file in files})
                if 2 * unchanged_count < total_count:
                    raise InputError(
                        f"the index was moved or copied, and {escape_path(source_path)} has only "
                        f"{unchanged_count:,} of the {total_count:,} documents that were stored "
                        "from that relative path, so it may be another source; nothing was "
                        f"changed. If it is the same source, sync it with {FORCE_OPTION}. If not, "
                        f"first record where the old one is with {MOVE_COMMAND}"
                    )
            del self._unconfirmed_sources[source_path]

    def check_renamed_sources(
        self, new_origins: Sequence[Origin], options: OptionsByPath, compare_contents: bool
    ) -> None:
        """Raise if the files of `new_origins` may be those of a source that has vanished.

        Reading them as a new source would index what the old one excluded. With
        `compare_contents`, it is refused too that it would store most documents twice.
        """
        if self.is_forced or not new_origins:
            return
        for old_path, files in self._iter_missing_sources():
            suffixes = {file: file.paths[0].removeprefix(old_path) for file in files}
            if (new_path := _find_counterpart(set(suffixes.values()), new_origins)) is None:
                continue
            new_paths = {file: new_path + suffix for file, suffix in suffixes.items()}
            total_count = sum(len(file.ids) for file in files)
            if _loses_exclusions(options, old_path, new_path, new_paths.values(), new_origins):
                evidence = "has files of the same names, but not its exclusions"
            elif compare_contents and 2 * self._count_unchanged(new_paths) > total_count:
                evidence = "has most of its documents"
            else:
                continue
            raise InputError(
                f"the source {escape_path(old_path)} is missing, and {escape_path(new_path)} "
                f"{evidence}; nothing was changed. If it was renamed, record that with "
                f"{MOVE_COMMAND}. If this is a new source, sync it with {FORCE_OPTION}"
            )

    def check_pathless_document(self, id: str, record: Record) -> None:
        """Raise if the file of `record` would replace other text that format 1 stored as `id`."""
        stored = self._registry.read_record(id)
        if stored and stored.text != record.text and record.origin and not self.is_forced:
            remedy = (
                "use other ids"
                if record.origin.is_row
                else "name the directory above, which gives the file another id"
            )
            raise InputError(
                f"the document {id!r} was stored without its path, and "
                f"{escape_path(record.origin.path)} has that id but other text; nothing was "
                f"changed. If it is the same file, sync it with {FORCE_OPTION}. If not, {remedy}"
            )

    def _iter_missing_sources(self) -> Iterator[tuple[str, list[StoredFile]]]:
        files_by_source = self._registry.group_by_source()
        for path, options in self._registry.options.items():
            if options.exclude and path.endswith("/") and not os.path.exists(path):
                files = [file for file in self._registry.files if file.paths[0].startswith(path)]
                files_by_source[path.removesuffix("/")] = files
        return (item for item in files_by_source.items() if not os.path.exists(item[0] or "/"))

    def _count_unchanged(self, paths_by_file: dict[StoredFile, str]) -> int:
        """Count the documents of each stored file that have the same text at its given path."""
        unchanged_count = 0
        texts_by_path: dict[str, Counter[object]] = {}
        for file, path in paths_by_file.items():
            if not os.path.isfile(path):
                continue
            if file.origin.digest:
                digest = compute_file_digest(path)
                if digest and file.origin.digest.startswith(digest):
                    unchanged_count += len(file.ids)
                continue
            if path not in texts_by_path:
                texts_by_path[path] = self._read_texts(file, path)
            records = filter(None, map(self._registry.read_record, file.ids))
            stored_texts = Counter[object](record.text for record in records)
            unchanged_count += (stored_texts & texts_by_path[path]).total()
        return unchanged_count

    def _read_texts(self, file: StoredFile, path: str) -> Counter[object]:
        try:
            reader = Reader(path, self._registry.options.resolve_options(file.paths))
            return Counter(document.text for document in reader)
        except SimIndexError:
            return Counter()


def _loses_exclusions(
    options: OptionsByPath,
    old_path: str,
    new_path: str,
    counterpart_paths: Collection[str],
    new_origins: Iterable[Origin],
) -> bool:
    """Return whether `new_path` may be `old_path` renamed, and lacks some of its patterns.

    One shared name, such as README.md, counts only if the patterns would exclude a new file.
    """
    if _get_patterns(options, old_path) <= _get_patterns(options, new_path):
        return False
    if 2 * sum(map(os.path.exists, counterpart_paths)) >= len(counterpart_paths):
        return True
    moved_options = OptionsByPath({f"{new_path}/": options[f"{old_path}/"]})
    return any(moved_options.is_excluded(get_origin_paths(origin), False) for origin in new_origins)


def _get_patterns(options: OptionsByPath, directory: str) -> set[str]:
    entry = options.get(f"{directory}/")
    return set(entry.exclude or ()) if entry else set()


def _find_counterpart(suffixes: set[str], origins: Iterable[Origin]) -> str | None:
    """Return the path that gives the most paths of `origins` when `suffixes` are appended.

    The empty suffix is that of a file that was named alone, and matches another such file.
    """
    match_counts = Counter[str]()
    for origin in origins:
        path = origin.link or origin.path
        for prefix in iter_parent_directories(path) if origin.in_directory else [path]:
            if path[len(prefix) :] in suffixes:
                match_counts[prefix] += 1
    return max(match_counts, key=match_counts.__getitem__, default=None)
