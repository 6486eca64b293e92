"""The command line. Each command parses its options, calls the library, and returns a result."""

import click

from simindex import __version__
from simindex.cli.program import LazyCommands, Program


@click.group(
    cls=Program,
    name="simindex",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=LazyCommands(
        "demo.demo",
        "building.build",
        "searching.search",
        "showing.show",
        "words.similar",
        "words.suggest",
        "words.correct",
        "checking.check",
        "words.complete",
        "usage.collocations",
        "usage.phrases",
        "usage.keywords",
        "usage.concordance",
        "matching.duplicates",
        "matching.join",
        "reuse.reuse",
        "searching.cluster",
        "comparing.compare",
        "updating.add",
        "updating.sync",
        "updating.move_source",
        "updating.delete",
        "maintenance.compact",
        "maintenance.retrain",
        "maintenance.upgrade",
        "serving.serve",
        "serving.mcp",
        "inspecting.info",
        "inspecting.verify",
        "inspecting.export",
        "evaluating.evaluate",
        "plotting.plot",
        "warmup.warmup",
    ),
)
@click.version_option(__version__, message="simindex %(version)s")
def main() -> None:
    """Search, related words and spelling, learned from your own text and kept in one file.

    \b
    Examples:
      simindex demo
      simindex build tickets.h5 tickets.csv
      simindex search tickets.h5 "printr ofline"

    \b
    Tab completion, for bash (or zsh_source for zsh):
      eval "$(_SIMINDEX_COMPLETE=bash_source simindex)"
    """
