"""`compact`, `retrain` and `upgrade`."""

from typing import Any

from simindex import Index
from simindex.cli.inspecting import summarize_index
from simindex.cli.options import (
    define_command,
    index_argument,
    resolve_model_options,
    resource_options,
    should_show_progress,
    teacher_options,
    timeout_option,
)
from simindex.cli.output import CommandResult


@define_command
@index_argument
@timeout_option
@resource_options
def compact(index: Index, **options: Any) -> CommandResult:
    """Merge all segments, and erase deleted text.

    \b
    Example:
      simindex compact tickets.h5
    """
    index.compact(progress=should_show_progress(), **options)
    return summarize_index("Compacted", index)


@define_command
@index_argument
@timeout_option
@resource_options
@teacher_options
def retrain(index: Index, **options: Any) -> CommandResult:
    """Retrain the model on the current documents.

    \b
    Example:
      simindex retrain tickets.h5
    """
    index.retrain(progress=should_show_progress(), **resolve_model_options(options))
    return summarize_index("Retrained", index)


@define_command
@index_argument
@timeout_option
def upgrade(index: Index, timeout: float) -> CommandResult:
    """Convert an index of an older format.

    It then opens without conversion, but older releases cannot read it.

    \b
    Example:
      simindex upgrade tickets.h5
    """
    old_version = index.info["format_version"]
    index.upgrade(timeout=timeout)
    return summarize_index(
        "Upgraded" if index.info["format_version"] != old_version else "Up to date:", index
    )
