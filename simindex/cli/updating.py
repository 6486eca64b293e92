"""`add`, `sync`, `move-source` and `delete`."""

from typing import Any

import click

from simindex import Changes, Index
from simindex.cli.inspecting import summarize_index
from simindex.cli.options import (
    PATH,
    decode_argument,
    define_command,
    expand_paths,
    index_argument,
    timeout_option,
)
from simindex.cli.output import CommandResult, format_count, print_note
from simindex.cli.source_options import get_read_report, open_reader, reader_options, source_options
from simindex.cli.streams import read_input_items
from simindex.cli.where import deletion_where_option, describe_unmatched_values
from simindex.indexing.sync import add_source
from simindex.spelling.rules import SpellingRules

_NO_CHANGES = Changes(0, 0, 0, 0)


@define_command
@index_argument
@source_options
@timeout_option
def add(index: Index, sources: tuple[str, ...], timeout: float, **options: Any) -> CommandResult:
    """Add or replace documents, and add spelling rules.

    A document replaces any with its id, and a file keeps the id that it has. What is
    unchanged is not written again. All of it is committed, or nothing.

    \b
    Examples:
      simindex add tickets.h5 today.csv
      simindex add tickets.h5 --protect Kubernetes --replace pw=password
    """
    protected, replacements = options["protected"], options["replacements"]
    SpellingRules().merge(
        protected, replacements
    )  # One word with both rules is an error, as in build.
    rule_count = len(protected) + len(replacements)
    if not sources and not rule_count:
        raise click.UsageError("Give files, - for standard input, --protect or --replace.")
    with open_reader(sources, options) as documents, index.writer(timeout) as writer:
        changes, ids = add_source(writer._transaction, documents) if sources else (_NO_CHANGES, [])
        if rule_count:
            writer.protect(protected)
            writer.replace(replacements)
    counts = {name: count for name, count in changes._asdict().items() if name != "deleted"}
    clauses = [_format_counts(counts)] if sources else []
    if rule_count:
        clauses.append(f"{format_count(rule_count, 'rule')} added")
    report = {"ids": ids} | get_read_report(documents)
    return summarize_index(f"{', '.join(clauses)} in", index, **counts, **report)


@define_command
@index_argument
@click.argument("sources", nargs=-1, required=True, type=PATH, callback=expand_paths)
@reader_options
@click.option(
    "--force", is_flag=True, help="Allow the deletion of all or most of a source's documents."
)
@timeout_option
def sync(
    index: Index, sources: tuple[str, ...], force: bool, timeout: float, **options: Any
) -> CommandResult:
    """Make an index match directories or tables.

    It adds what is new, replaces what has changed and deletes what is gone or excluded, in one
    transaction. Documents from other sources stay. The index remembers the options that each source
    was read with; --exclude adds patterns, and --exclude '' forgets them.

    \b
    Examples:
      simindex sync manual.h5 docs/ --exclude drafts
      simindex sync tickets.h5 tickets.csv
    """
    with open_reader(sources, options) as documents:
        counts = index.sync(documents, force=force, timeout=timeout)._asdict()
    report = get_read_report(documents)
    return summarize_index(f"{_format_counts(counts)} in", index, **counts, **report)


@define_command
@index_argument
@click.argument("old_path", type=PATH)
@click.argument("new_path", type=PATH)
@timeout_option
def move_source(index: Index, old_path: str, new_path: str, timeout: float) -> CommandResult:
    """Record that a directory or a table was renamed.

    Its documents keep their ids, and it keeps the options that it was read with.

    \b
    Examples:
      simindex move-source manual.h5 docs/ manual/
    """
    moved_count = index.move_source(old_path, new_path, timeout=timeout)
    return summarize_index(
        f"Moved {format_count(moved_count, 'document')} in", index, moved=moved_count
    )


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


@define_command
@index_argument
@click.argument("ids", nargs=-1, type=decode_argument)
@deletion_where_option
@timeout_option
def delete(
    index: Index, ids: tuple[str, ...], where: dict[str, Any] | None, timeout: float
) -> CommandResult:
    """Delete documents by id, or those that pass a filter.

    With neither, the ids are read from standard input. If one is unknown, nothing is deleted.
    The text stays in the file until `simindex compact`.

    \b
    Examples:
      simindex delete tickets.h5 T-3 T-4
      simindex delete tickets.h5 --where 'opened<2026-01-01'
    """
    if ids and where:
        raise click.UsageError("Give either ids or --where.")
    requested_ids = None if where else list(ids or read_input_items())
    with index.writer(timeout) as writer:
        deleted_ids = writer.delete(requested_ids, where=where)
    for hint in () if deleted_ids else describe_unmatched_values(index, where):
        print_note(hint)
    return summarize_index(
        f"Deleted {format_count(len(deleted_ids), 'document')} from", index, ids=deleted_ids
    )
