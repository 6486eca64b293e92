"""`sync` and `add`: update the documents of some files, and write only those that differ."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import xxhash

from simindex.codecs.ids import GeneratedId
from simindex.errors import InputError
from simindex.indexing.deletion_guard import (
    DeletionPlan,
    check_columns,
    check_deletions,
    check_unrecorded_columns,
)
from simindex.indexing.file_ids import assign_file_ids
from simindex.indexing.source_checks import MOVE_COMMAND
from simindex.indexing.source_registry import StoredFile, expand_parents
from simindex.indexing.transaction import Transaction
from simindex.results import Changes, Origin
from simindex.runtime.arrays import encode_utf8
from simindex.runtime.properties import lazy_property
from simindex.sources.documents import extract_own_vectors
from simindex.sources.formats.registry import MAILBOX_FORMATS
from simindex.sources.listing import SourceFile
from simindex.sources.paths import escape_path, get_origin_paths
from simindex.sources.reader import Reader, SourceScan
from simindex.sources.records import Record

# Above this cosine, two vectors differ only by the rounding of their storage.
_MIN_UNCHANGED_COSINE = 1 - 1e-5


def add_source(transaction: Transaction, reader: Reader) -> tuple[Changes, list[str]]:
    """Add new documents and replace changed ones. Return the counts, and all ids in order."""
    return _SourceUpdate(transaction, reader, is_sync=False).apply_changes()


def sync_source(transaction: Transaction, reader: Reader, force: bool) -> Changes:
    """Do what `add_source` does, and delete the documents that the source no longer has."""
    transaction.checker.is_forced = force
    return _SourceUpdate(transaction, reader, is_sync=True).apply_changes()[0]


class _SourceUpdate:
    """One pass over the files of a reader."""

    def __init__(self, transaction: Transaction, reader: Reader, is_sync: bool) -> None:
        transaction.snapshot.require_documents()
        self._transaction = transaction
        self._registry = registry = transaction.registry
        self._checker = transaction.checker
        self._is_sync = is_sync
        self._scan = self._scan_sources(reader)
        self._listing = self._scan.listing
        origins = [file.origin for file in self._scan.files if file.origin]
        if is_sync and len(origins) < len(self._scan.files):
            raise InputError("standard input or a pipe cannot be synced; name a file or directory")
        self._matches = dict(zip(origins, registry.match_files(origins), strict=True))
        self._matched_files = {file for files in self._matches.values() for file in files}
        self._unreadable_files: set[StoredFile] = set()
        # For each table, how many of its rows without ids are new or edited.
        self._new_row_counts = Counter[str]()

    def _scan_sources(self, reader: Reader) -> SourceScan:
        registry = self._registry
        registry.locate_sources(f"{path}/" for path in reader.get_root_paths())
        while True:
            scan = reader.scan_files(remembered_options := dict(registry.options))
            origins = (file.origin for file in scan.files if file.origin)
            registry.locate_sources(path for origin in origins for path in get_origin_paths(origin))
            # A source that was only now located must be listed again, with its own options.
            if registry.options == remembered_options:
                return scan

    def apply_changes(self) -> tuple[Changes, list[str]]:
        self._check_sources()
        entries = [entry for file in self._scan.files for entry in self._read_file(file)]
        ids = [entry if isinstance(entry, str) else "" for entry in entries]
        parsed = {index: entry for index, entry in enumerate(entries) if isinstance(entry, Record)}
        records, new_files = assign_file_ids(
            list(parsed.values()), self._registry, self._checker, set(ids), self._is_sync
        )
        counts = Counter(unchanged=len(entries) - len(parsed))
        records_to_write, added_records = {}, []
        for index, record in zip(parsed, records, strict=True):
            ids[index] = record.id or ""
            status, record_to_write = self._compare_record(record)
            counts[status] += 1
            if record_to_write:
                records_to_write[index] = record_to_write
            if status == "added":
                added_records.append(record)
        deleted_ids = self._plan_deletions(set(ids), added_records) if self._is_sync else []
        self._transaction.delete_ids(self._find_superseded_ids(records_to_write.values()))
        written_ids = self._transaction.put_records(list(records_to_write.values()))
        for index, id in zip(records_to_write, written_ids, strict=True):
            ids[index] = id
        self._transaction.delete_ids(deleted_ids)
        self._registry.register_files(new_files)
        self._registry.options = self._listing.options
        self._registry.register_named_paths(self._listing.roots)
        changes = Changes(
            counts["added"], counts["replaced"], len(deleted_ids), counts["unchanged"]
        )
        return changes, ids

    def _check_sources(self) -> None:
        affected_files = self._covered_files if self._is_sync else self._matched_files
        source_paths = {file.source_path for file in affected_files}
        self._checker.check_moved_index(source_paths | expand_parents(self._listing.roots))
        new_origins = [origin for origin, files in self._matches.items() if not files]
        self._checker.check_renamed_sources(new_origins, self._listing.options, self._is_sync)

    def _read_file(self, file: SourceFile) -> list[Record | str]:
        """Return the records of `file`, with only the id in place of one that is unchanged."""
        stored_files = self._matches[file.origin] if file.origin else []
        digest = file.origin.digest if file.origin else ""
        if digest and {stored.origin.digest for stored in stored_files} == {digest}:
            return [id for stored in stored_files for id in stored.ids]
        if (parsed := self._scan.parse(file)) is None:
            self._unreadable_files.update(stored_files)
            return []
        records = list(extract_own_vectors(parsed, self._transaction.snapshot.settings.embeddings))
        if not (tables := [stored for stored in stored_files if stored.origin.is_row]):
            return list(records)
        column_names = self._scan.column_names.get(file.path or "", ())
        has_columns = file.format not in MAILBOX_FORMATS
        if self._is_sync and has_columns and (column_names or not self._checker.is_forced):
            check_columns(file, column_names, tables)
            if row := self._registry.read_record(tables[0].ids[0]):
                check_unrecorded_columns(file, column_names, records, row)
        return self._match_rows(_inherit_source(records, tables[0].origin), tables)

    def _match_rows(self, records: list[Record], tables: list[StoredFile]) -> list[Record | str]:
        """Identify the rows without ids by their contents."""
        if all(record.id for record in records):
            return list(records)
        ids_by_hash = defaultdict(list)
        for id in reversed([id for table in tables for id in table.ids]):
            if type(id) is GeneratedId and (stored := self._registry.read_record(id)):
                ids_by_hash[_hash_content(stored)].append(id)
        entries: list[Record | str] = []
        for record in records:
            if record.id:
                entries.append(record)
            elif not (ids := ids_by_hash[_hash_content(record)]):
                entries.append(record)
                self._new_row_counts[tables[0].origin.path] += 1
            elif record.vectors is None:
                entries.append(ids.pop())
            else:
                entries.append(record.with_id(ids.pop()))
        return entries

    def _compare_record(self, record: Record) -> tuple[str, Record | None]:
        """Return "added", "replaced" or "unchanged", and the record to write, if any."""
        if (stored := self._registry.read_record(record.id)) is None:
            return "added", record
        has_path = bool(stored.origin and stored.origin.path)
        has_other_origin = record.origin is not None and not self._is_same_file(stored, record)
        if self._is_sync and has_other_origin and has_path:
            self._check_row_owner(record, stored)
        # Format 1 did not record whether it had generated a numeric id.
        if stored.origin and not has_path and record.id and record.id.isdigit():
            self._checker.check_pathless_document(record.id, record)
        if _hash_content(stored) != _hash_content(record) or not _has_same_vector(stored, record):
            return "replaced", record
        # A later sync must know which file the document is from, to notice when it is gone.
        if has_other_origin:
            is_outdated = self._is_sync or not has_path
        else:
            is_outdated = record.origin is not None and record.lines != stored.lines
        # With the stored vectors, an encoder does not run again.
        return "unchanged", record._replace(vectors=stored.vectors) if is_outdated else None

    def _is_same_file(self, stored: Record, record: Record) -> bool:
        if stored.origin is None or record.origin is None:
            return False
        file = self._files_by_stored_origin.get(stored.origin)
        stored_paths = file.paths if file else get_origin_paths(stored.origin)
        return not set(stored_paths).isdisjoint(get_origin_paths(record.origin))

    @lazy_property
    def _files_by_stored_origin(self) -> dict[Origin | None, StoredFile]:
        return {file.stored_origin: file for file in self._registry.files}

    def _check_row_owner(self, record: Record, stored: Record) -> None:
        """A row may move between the tables of the synced source, but takes no other's id."""
        owner = self._files_by_stored_origin.get(stored.origin)
        if not (record.origin and record.origin.is_row and owner):
            return
        if not (owner.origin.is_row and owner in self._covered_files and self._is_managed(owner)):
            raise InputError(
                f"the id {record.id!r} in {escape_path(record.origin.path)} belongs to a document "
                f"from {escape_path(owner.paths[-1])}; nothing was changed. Make the ids unique, "
                f"record a renamed table with {MOVE_COMMAND}, or replace it with add or upsert"
            )

    def _find_superseded_ids(self, records: Iterable[Record]) -> list[str]:
        """Return the generated ids of a synced table's rows that it now has in its id column."""
        superseded_ids = []
        for record in records if self._is_sync else ():
            if record.id and record.origin and record.origin.is_row:
                stored = self._registry.read_record(record.id)
                if stored and type(stored.id) is GeneratedId and self._is_same_file(stored, record):
                    superseded_ids.append(record.id)
        return superseded_ids

    @lazy_property
    def _covered_files(self) -> dict[StoredFile, None]:
        """The stored files at or below the named paths, in a fixed order."""
        roots = self._listing.roots
        return dict.fromkeys(
            file
            for file in self._registry.files
            if file in self._matched_files or not roots.isdisjoint(expand_parents(file.paths))
        )

    def _is_managed(self, file: StoredFile) -> bool:
        """Return whether this pass knows which documents a covered `file` should have."""
        if file in self._matched_files:
            return file not in self._unreadable_files
        paths, listing = expand_parents(file.paths), self._listing
        if not paths.isdisjoint(listing.excluded_paths):
            return True
        if not paths.isdisjoint(listing.unreadable_paths) or self._is_in_other_source(file):
            return False
        return not any(self._was_named(file, path) for path in paths & listing.ignored_paths)

    def _is_in_other_source(self, file: StoredFile) -> bool:
        """Return whether `file` was stored by a link, and its target is in another source."""
        if not file.origin.link or not os.path.exists(file.origin.path):
            return False
        return not self._other_source_paths.isdisjoint(expand_parents([file.origin.path]))

    @lazy_property
    def _other_source_paths(self) -> set[str]:
        return {
            file.source_path for file in self._registry.files if file not in self._covered_files
        }

    def _was_named(self, file: StoredFile, ignored_path: str) -> bool:
        """Return whether the user named `file`, or a directory between it and `ignored_path`."""
        if os.path.basename(ignored_path).startswith("."):  # Only naming reads a hidden path.
            return True
        directories = filter(self._registry.is_named_directory, expand_parents(file.paths))
        return ignored_path in expand_parents([file.source_path, *directories])

    def _plan_deletions(self, current_ids: set[str], added_records: list[Record]) -> list[str]:
        plan = DeletionPlan()
        omitted_paths = self._listing.excluded_paths | self._listing.ignored_paths
        for file in filter(self._is_managed, self._covered_files):
            if not (ids := [id for id in file.ids if id not in current_ids]):
                continue
            plan.ids.update(dict.fromkeys(ids))
            if file not in self._matched_files:
                if not omitted_paths.isdisjoint(expand_parents(file.paths)):
                    plan.excluded_ids.update(ids)
            elif file.origin.columns:  # Only equal columns show that a new row is an edited one.
                edited_ids = [id for id in ids if type(id) is GeneratedId]
                del edited_ids[self._new_row_counts[file.origin.path] :]
                self._new_row_counts[file.origin.path] -= len(edited_ids)
                plan.replaced_ids.update(edited_ids)
        if plan.ids and not self._checker.is_forced:
            plan.replaced_ids.update(self._find_renamed_ids(plan.ids, added_records))
            for source_path, files in self._group_guarded_files(plan).items():
                check_deletions(escape_path(source_path), files, plan)
        return list(plan.ids)

    def _find_renamed_ids(self, deleted_ids: Iterable[str], added: list[Record]) -> list[str]:
        """Return the `deleted_ids` whose text is among the `added` records, each used once."""
        text_counts = Counter(record.text for record in added)
        renamed_ids = []
        for id in deleted_ids if added else ():
            if (stored := self._registry.read_record(id)) and text_counts[stored.text]:
                text_counts[stored.text] -= 1
                renamed_ids.append(id)
        return renamed_ids

    def _group_guarded_files(self, plan: DeletionPlan) -> dict[str, list[StoredFile]]:
        """Group the stored files by each named path, each earlier source and each table."""
        groups = defaultdict(list)
        for file in self._covered_files:
            paths = self._listing.roots & expand_parents(file.paths)
            # What lies inside the named paths may be excluded as a whole.
            is_inside = not self._listing.roots.isdisjoint(expand_parents([file.source_path]))
            if is_inside and file.origin.in_directory and file.ids[0] not in plan.excluded_ids:
                paths.add(file.source_path)
            if file.origin.is_row and file in self._matched_files:
                paths.add(file.paths[0])
            for path in sorted(paths):
                groups[path].append(file)
        return groups


def _inherit_source(records: list[Record], stored: Origin) -> list[Record]:
    """The rows of a stored table stay with its source, by whatever path it is named now."""
    origins = {
        origin: origin._replace(
            link=stored.link, in_directory=stored.in_directory, depth=stored.depth
        )
        for origin in {record.origin for record in records}
        if origin and origin.path == stored.path
    }
    if all(origin == inherited for origin, inherited in origins.items()):
        return records
    return [
        record._replace(origin=origins.get(record.origin, record.origin))
        if record.origin
        else record
        for record in records
    ]


def _hash_content(record: Record) -> int:
    """Return a hash of all that is stored of a materialized `record` but its id and vectors."""
    digest = xxhash.xxh3_128(
        encode_utf8(json.dumps([record.metadata, record.sections], sort_keys=True))
    )
    digest.update(encode_utf8(str(record.text)))
    return digest.intdigest()


def _has_same_vector(stored: Record, record: Record) -> bool:
    if record.vectors is None:
        return True
    try:
        old, new = (np.asarray(item.vectors[0], np.float64) for item in (stored, record))
        return bool(old @ new > _MIN_UNCHANGED_COSINE * np.linalg.norm(old) * np.linalg.norm(new))
    except TypeError, ValueError, IndexError:
        return False  # `put_records` reports what is wrong with it.
