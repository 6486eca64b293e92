"""What `build`, `add` and `sync` accept: documents, read options and spelling rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

import simindex
from simindex.cli.options import PATH, combine_decorators, decode_argument, expand_paths
from simindex.cli.output import print_note
from simindex.sources.formats.registry import FORMATS
from simindex.sources.reader import Reader

# More files with one message are summarized in a line, so that rare messages stay visible.
_MAX_LISTED_PATHS = 5
_MAX_LISTED_SUFFIXES = 20
_SUFFIX_LABELS = {"": "without a suffix", "/": "directories"}


def _parse_replacements(_: click.Context, __: click.Parameter, rules: list[str]) -> dict[str, str]:
    if invalid_rules := [rule for rule in rules if "=" not in rule]:
        raise click.BadParameter(f"{invalid_rules[0]!r} is not like pw=password")
    return dict(rule.split("=", 1) for rule in rules)


file_options = combine_decorators(
    click.option("--encoding", metavar="NAME", help="Such as cp1252; detected by default."),
    click.option(
        "--format", metavar="NAME", help=f"Override the file suffixes: {', '.join(FORMATS)}."
    ),
)
reader_options = combine_decorators(
    click.option(
        "--text",
        type=decode_argument,
        multiple=True,
        metavar="COLUMN",
        help="A text column of a table; several are concatenated. Repeatable.",
    ),
    click.option("--id", type=decode_argument, metavar="COLUMN", help="The column with the ids."),
    click.option(
        "--exclude",
        type=decode_argument,
        multiple=True,
        metavar="PATTERN",
        help="Skip matching paths, in .gitignore syntax: '*.json' or drafts. Repeatable.",
    ),
    click.option(
        "--include-ignored/--no-include-ignored",
        default=None,
        help="Also read what .gitignore, .ignore and the default rules skip.",
    ),
    file_options,
)
source_options = combine_decorators(
    click.argument("sources", nargs=-1, type=PATH, callback=expand_paths),
    reader_options,
    click.option(
        "--protect",
        "protected",
        type=decode_argument,
        multiple=True,
        metavar="WORD",
        help="Never correct this word. Repeatable.",
    ),
    click.option(
        "--replace",
        "replacements",
        type=decode_argument,
        multiple=True,
        callback=_parse_replacements,
        metavar="OLD=NEW",
        help="Always make this correction. Repeatable.",
    ),
)


@contextmanager
def open_reader(sources: Sequence[str], options: dict[str, Any]) -> Iterator[Reader]:
    """Remove the read options from `options`, and print the reader's report even after an error."""
    names = "text", "id", "encoding", "format", "exclude", "include_ignored"
    read_options = {name: options.pop(name) for name in names}
    # Without the option, click gives an empty list, which would forget the remembered patterns.
    reader = simindex.read(sources, **read_options | {"exclude": read_options["exclude"] or None})
    try:
        yield reader
    finally:
        print_messages("skipped", reader.skipped)
        print_messages("note on", reader.notes)
    _print_suffix_counts(reader.suffix_counts)


def get_read_report(reader: Reader) -> dict[str, Any]:
    """Return the part of a command's JSON output that describes the latest pass of `reader`."""
    return {"suffixes": reader.suffix_counts, "skipped": reader.skipped, "notes": reader.notes}


def _print_suffix_counts(suffix_counts: dict[str, dict[str, int]]) -> None:
    """Print nothing for a single file, whose outcome is evident."""
    if sum(sum(counts.values()) for counts in suffix_counts.values()) < 2:
        return
    for outcome in ("read", "skipped"):
        items = [
            f"{counts[outcome]:,} {_SUFFIX_LABELS.get(suffix, suffix)}"
            for suffix, counts in sorted(suffix_counts.items(), key=lambda item: -item[1][outcome])
            if counts[outcome]
        ]
        if len(items) > _MAX_LISTED_SUFFIXES:
            items[_MAX_LISTED_SUFFIXES:] = ["and more (--json lists them)"]
        if items:
            print_note(f"{outcome}, by suffix: {', '.join(items)}")


def print_messages(prefix: str, messages: list[tuple[str, str]]) -> None:
    """Print a note for each (path, message) pair, or one for many paths with the same message."""
    paths_by_message = defaultdict(list)
    for path, message in messages:
        paths_by_message[message].append(path)
    for message, paths in paths_by_message.items():
        if len(paths) > _MAX_LISTED_PATHS:
            paths = [f"{paths[0]} and {len(paths) - 1:,} more (--json lists them)"]
        for path in paths:
            print_note(f"{prefix} {path}: {message}")
