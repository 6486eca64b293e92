"""`join` and `duplicates`."""

from typing import Any

import click

import simindex
from simindex import Index
from simindex.cli.options import PATH, define_command, index_argument, repeatable_option
from simindex.cli.output import CommandResult, format_count, format_passage, print_note
from simindex.cli.table_output import output_options, write_table
from simindex.cli.where import filter_option, where_option
from simindex.codecs.ids import GeneratedId


@define_command
@click.argument("left", type=PATH)
@click.argument("right", type=PATH)
@repeatable_option(
    "--left-on", "--on", "left_on", required=True, metavar="COLUMN", help="A column to compare."
)
@repeatable_option("--right-on", metavar="COLUMN", help="The same in RIGHT, if its name differs.")
@click.option("--threshold", type=float, help="Minimum score, up to 1; default 0.5.")
@click.option("--one-to-one", is_flag=True, help="Match each row of RIGHT at most once.")
@output_options("Write a .csv, .tsv, .json or .jsonl file instead of standard output.")
def join(output: str | None, overwrite: bool, right_on: tuple[str, ...], **options: Any) -> None:
    """Join two tables on columns with typos and variants.

    Prints each row of LEFT as CSV, with its best match in RIGHT and a score. It needs no index.

    \b
    Examples:
      simindex join orders.csv firms.xlsx --left-on name --right-on firm -o joined.csv
      simindex join new.csv known.csv --on name --on city --one-to-one
    """
    rows = simindex.join_tables(right_on=right_on or None, **options)
    write_table(rows, output, overwrite)
    match_count = sum(next(reversed(row.values())) is not None for row in rows)
    print_note(f"Matched {match_count:,} of {format_count(len(rows), 'row')}.")


@define_command
@index_argument
@click.option(
    "--measure",
    type=click.Choice(["words", "fuzzy"]),
    default="words",
    help="Compare passages by their words (default), or records with typos and variants.",
)
@click.option(
    "--threshold", type=float, help="Minimum similarity, up to 1; default 0.9, or 0.5 if fuzzy."
)
@where_option
@filter_option("--against", help="Find only duplicates of the passages that match this filter.")
@output_options("Write the documents without their duplicates as a table.")
def duplicates(index: Index, output: str | None, overwrite: bool, **options: Any) -> CommandResult:
    """Group near-duplicate passages or records.

    \b
    Examples:
      simindex duplicates tickets.h5 --threshold 0.8
      simindex duplicates people.h5 --measure fuzzy -o unique.csv
      simindex duplicates data.h5 --where split=test --against split=train
    """
    groups = index.duplicates(**options)
    rows = (
        (group_number, hit.id, format_passage(hit.text))
        for group_number, group in enumerate(groups, 1)
        for hit in group
    )
    note = "" if groups else "No duplicates; a lower --threshold allows more difference."
    if output:
        # By words, a document of several passages may repeat another only in part.
        duplicate_ids = {
            hit.id
            for group in groups
            for hit in group[1:]
            if options["measure"] == "fuzzy" or hit.text == index.documents[hit.id].text.strip()
        }
        ids = (id for id in index.documents if id not in duplicate_ids)
        table = [_convert_to_row(index.documents[id]) for id in ids]
        write_table(table, output, overwrite)
        dropped = format_count(len(duplicate_ids), "duplicate")
        note = f"Wrote {format_count(len(table), 'row')} to {output}, without {dropped}."
    return CommandResult({"groups": groups}, ("group", "id", "text"), rows, note)


def _convert_to_row(document: simindex.Document) -> dict[str, Any]:
    """Restore the names of the text and id columns, where the index has stored them."""
    has_own_id = not isinstance(document.id, GeneratedId)
    columns = document.origin.columns if document.origin else ()
    if not columns:
        return {"id": document.id, "text": document.text, **document.metadata}
    # Several text columns are in the metadata already.
    text_columns = columns[:-1] if has_own_id else columns
    id_cell = {columns[-1]: document.id} if has_own_id else {}
    text_cell = {text_columns[0]: document.text} if len(text_columns) == 1 else {}
    return id_cell | text_cell | dict(document.metadata)
