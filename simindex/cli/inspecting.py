"""`info`, `verify` and `export`."""

from typing import Any

import click

from simindex import Index
from simindex.cli.options import PATH, define_command, index_argument, overwrite_option
from simindex.cli.output import CommandResult, format_count


def _format_retrain_note(index_info: dict[str, Any]) -> str:
    if not index_info["retrain_due"]:
        return ""
    return "Much of the text has changed since the model was trained: simindex retrain is due."


def summarize_index(action: str, index: Index, **extra_data: Any) -> CommandResult:
    """Return the result of a command that wrote to `index`: a line that starts with `action`."""
    index_info = index.info
    line = (
        f"{action} {index.path.name}: {format_count(index_info['documents'], 'document')}, "
        f"{format_count(index_info['words'], 'word')} with vectors, "
        f"{index_info['bytes'] / 1e6:,.1f} MB"
    )
    if index_info["auto_language"]:
        line += f", language {','.join(index_info['language'])}"
    return CommandResult(index_info | extra_data, (), [[line]], _format_retrain_note(index_info))


@define_command
@index_argument
def info(index: Index) -> CommandResult:
    """Show an index's counts, settings and sizes.

    \b
    Example:
      simindex info tickets.h5
    """
    index_info = index.info
    return CommandResult(index_info, (), index_info.items(), _format_retrain_note(index_info))


@define_command
@index_argument
def verify(index: Index) -> CommandResult:
    """Check every checksum, and the recall of FAISS.

    \b
    Example:
      simindex verify tickets.h5
    """
    report = {"intact": True, **index.verify()}
    return CommandResult(report, (), report.items())


@define_command
@index_argument
@click.argument("output", type=PATH)
@click.option("--binary", is_flag=True, help="Write the binary format instead of text.")
@overwrite_option
def export(index: Index, output: str, **options: bool) -> CommandResult:
    """Write the word vectors in word2vec's format.

    \b
    Example:
      simindex export tickets.h5 vectors.bin --binary
    """
    index.export(output, **options)
    word_count, dim = index.vectors.shape
    line = f"Wrote {format_count(word_count, 'vector')} to {output}"
    return CommandResult({"path": output, "words": word_count, "dim": dim}, (), [[line]])
