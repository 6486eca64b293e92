"""`check`."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import PurePath

import click

from simindex import Finding, Index
from simindex.cli.options import (
    PATH,
    define_command,
    emit_result,
    expand_paths,
    index_argument,
    is_json_requested,
    repeatable_option,
)
from simindex.cli.output import (
    CommandResult,
    escape_control_characters,
    format_count,
    print_note,
)
from simindex.cli.program import continue_on_error, set_failure_status
from simindex.cli.source_options import print_messages
from simindex.errors import InputError
from simindex.index.spelling import MAX_TEXT_LENGTH
from simindex.sources.blocks import limit_total_size
from simindex.sources.decoding import check_encoding, decode_blocks
from simindex.sources.decompression import read_byte_blocks
from simindex.sources.exclusion import validate_patterns
from simindex.sources.formats.registry import (
    BINARY_FORMATS,
    get_format_name,
    is_prose_file,
    validate_format_name,
)
from simindex.sources.listing import FileListing, SourceFile
from simindex.sources.options import ReadOptions

# Prose files that conventionally have no suffix.
_PROSE_FILE_NAMES = ("readme", "changelog", "news", "contributing")
_NOT_PROSE_REASON = "not a text format for prose; name a text file to check it"


@define_command
@index_argument
@click.argument("paths", nargs=-1, type=PATH, callback=expand_paths)
@repeatable_option(
    "--exclude",
    metavar="PATTERN",
    help="Skip matching files or directories, such as '*.txt' or drafts.",
)
@click.option("--include-ignored", is_flag=True, help="Also check what ignore files list.")
@click.option("--encoding", metavar="NAME", help="Such as utf-8 or cp1252; detected by default.")
@click.option(
    "--format", metavar="NAME", help="Such as rst, asciidoc or mdx; by default, each file's suffix."
)
@click.option("--unknown", is_flag=True, help="Also list unknown words that resemble no word.")
def check(
    index: Index,
    paths: list[str],
    exclude: list[str],
    include_ignored: bool,
    encoding: str | None,
    format: str | None,
    unknown: bool,
) -> None:
    """List the probable typos in files.

    In a directory it reads text, Markdown, MDX, reStructuredText, AsciiDoc and HTML files, and
    names those that it skips. It skips code and markup. Without PATHS it reads standard input. The
    status is 1 if there is a finding, or a file cannot be checked.

    \b
    Examples:
      simindex check docs.h5 docs README.md
      simindex check docs.h5 docs --exclude drafts --unknown --json
    """
    if encoding:
        check_encoding(encoding)
    options = ReadOptions(exclude=validate_patterns(exclude), include_ignored=include_ignored)
    listing = FileListing(paths or ["-"], options)
    files = list(filter(_should_check, listing.files))
    format = format and validate_format_name(format)
    skipped = [(file.name, _NOT_PROSE_REASON) for file in listing.files if not _should_check(file)]
    _report_skipped_files([*listing.skipped, *skipped])
    if not files:
        raise InputError("there is no file with prose to check; name the files")
    finding_count = 0
    for file in files:
        with continue_on_error(file_name=file.name):
            text = _read_text(file, encoding)
            findings = index.check(text, format=format or _get_format(file), unknown=unknown)
            for finding in _locate_findings(text, findings):
                _print_finding(file.name, *finding)
                finding_count += 1
    print_note(f"{format_count(finding_count, 'finding')} in {format_count(len(files), 'file')}.")
    if finding_count:
        set_failure_status()


def _report_skipped_files(skipped: list[tuple[str, str]]) -> None:
    """Use standard error, so that each line of standard output is a finding."""
    if is_json_requested():
        for path, reason in skipped:
            print_note(f"skipped {path}: {reason}")
    else:
        print_messages("skipped", skipped)


def _get_format(file: SourceFile) -> str:
    """Sphinx publishes each source as NAME.rst.txt, so the suffix before .txt applies."""
    inner_format = get_format_name(file.name.removesuffix(".txt"))
    return inner_format if inner_format == "rst" else file.format


def _should_check(file: SourceFile) -> bool:
    if not (file.path and file.in_directory):
        return True
    is_prose = is_prose_file(file.name) or PurePath(file.path).name.lower() in _PROSE_FILE_NAMES
    return is_prose and file.format not in BINARY_FORMATS


def _read_text(file: SourceFile, encoding: str | None) -> str:
    if file.format in BINARY_FORMATS:
        raise InputError(f"{file.name} is a binary format without line numbers; export it as text")
    blocks = decode_blocks(
        read_byte_blocks(file, lambda _: None), file.name, encoding, lambda _: None
    )
    return "".join(limit_total_size(MAX_TEXT_LENGTH, blocks, file.name))


def _locate_findings(
    text: str, findings: list[Finding]
) -> Iterator[tuple[int, int, str, list[str]]]:
    """Yield line, column, word and suggestions. Both positions count from 1, in characters."""
    line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
    for (start, _), word, suggestions in findings:
        line = bisect_right(line_starts, start)
        yield line, start - line_starts[line - 1] + 1, word, suggestions


def _print_finding(name: str, line: int, column: int, word: str, suggestions: list[str]) -> None:
    if is_json_requested():
        location = {"file": name, "line": line, "column": column}
        emit_result(CommandResult({**location, "word": word, "suggestions": suggestions}))
    else:
        verdict = f"-> {', '.join(suggestions)}" if suggestions else "is unknown"
        print(escape_control_characters(f"{name}:{line}:{column}: {word} {verdict}"))
