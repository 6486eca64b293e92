"""Refusal of the deletions of a sync that look like a failed export or a missing mount."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from simindex.codecs.ids import GeneratedId
from simindex.errors import InputError
from simindex.indexing.source_checks import FORCE_OPTION
from simindex.indexing.source_registry import StoredFile
from simindex.sources.listing import SourceFile
from simindex.sources.records import Record
from simindex.sources.tables.columns import normalize_column_name

# An export that is cut off halfway loses slightly less than half of its rows.
_MAX_LOST_FRACTION = 0.45
# Fewer deletions are ordinary editing, unless they are all that a source has.
_MIN_SUSPICIOUS_COUNT = 10
_MAX_LISTED_COLUMNS = 20
_RENAME_REMEDY = (
    "if the columns were renamed, name them with --text and --id (text= and id= in Python)"
)


@dataclass
class DeletionPlan:
    """The documents that a sync is about to delete.

    Attributes:
        ids: All of them.
        excluded_ids: Those whose files still exist, but are now excluded or ignored.
        replaced_ids: Those that come back under another id: renamed files, and edited rows that
            have no id of their own.
    """

    ids: dict[str, None] = field(default_factory=dict)
    excluded_ids: set[str] = field(default_factory=set)
    replaced_ids: set[str] = field(default_factory=set)


def check_deletions(source_name: str, files: Iterable[StoredFile], plan: DeletionPlan) -> None:
    """Raise if `plan` deletes all documents of the source with `files`, or most of many."""
    stored_ids = [id for file in files for id in file.ids]
    deleted_ids = [id for id in stored_ids if id in plan.ids]
    lost_ids = [id for id in deleted_ids if id not in plan.replaced_ids]
    vanished_count = sum(id not in plan.excluded_ids for id in lost_ids)
    deletes_all = lost_ids and len(deleted_ids) == len(stored_ids)
    deletes_most = vanished_count >= _MIN_SUSPICIOUS_COUNT and (
        vanished_count > _MAX_LOST_FRACTION * len(stored_ids)
    )
    if deletes_all or deletes_most:
        raise InputError(
            f"sync would delete {len(deleted_ids):,} of the {len(stored_ids):,} documents from "
            f"{source_name}; nothing was changed. Check that the source is complete, or allow the "
            f"deletion with {FORCE_OPTION}"
        )


def check_columns(
    file: SourceFile, column_names: Collection[str], stored_files: Sequence[StoredFile]
) -> None:
    """Raise unless the table `file` has the columns that its stored rows were read from."""
    requested = _normalize_names([*file.options.text, *filter(None, [file.options.id])])
    # Each sheet of a workbook has its own columns. An index may also have stored none.
    known = [_normalize_names(stored.origin.columns) for stored in stored_files]
    candidates = [columns for columns in known if requested.keys() <= columns.keys()]
    present = _normalize_names(column_names)
    missing = min(
        (
            [name for key, name in columns.items() if key not in present]
            for columns in candidates or [requested]
        ),
        key=len,
    )
    if not missing:
        return
    listed_names = ", ".join(f"{name!r:.80}" for name in list(column_names)[:_MAX_LISTED_COLUMNS])
    remedy = (
        _RENAME_REMEDY
        if column_names
        else f"if it is meant to be empty, allow that with {FORCE_OPTION}"
    )
    row_count = sum(len(stored.ids) for stored in stored_files)
    raise InputError(
        f"{file.name} is missing the known columns {', '.join(map(repr, missing))} of its "
        f"{row_count:,} stored rows, and has {listed_names or 'no columns'}; nothing was changed. "
        f"Check the export, or {remedy}"
    )


def check_unrecorded_columns(
    file: SourceFile, column_names: Collection[str], records: Sequence[Record], stored_row: Record
) -> None:
    """Raise if the table `file` has no column in common with a row that format 2 stored.

    That format has no column names, but a row's id and metadata show all except its text columns.
    """
    if (stored_row.origin and stored_row.origin.columns) or any(file.options.columns):
        return
    known = [*stored_row.metadata, *(() if type(stored_row.id) is GeneratedId else ["id"])]
    present = [*column_names, *(key for record in records for key in record.metadata)]
    if known and _normalize_names(known).keys().isdisjoint(_normalize_names(set(present))):
        raise InputError(
            f"{file.name} is missing the known columns {', '.join(map(repr, known))} of its stored "
            f"rows; nothing was changed. Check the export, or {_RENAME_REMEDY}"
        )


def _normalize_names(names: Iterable[str]) -> dict[str, str]:
    return {normalize_column_name(name): name for name in names}
