"""`plot`."""

import warnings
from io import BytesIO
from pathlib import Path

import click

from simindex import Index
from simindex.cli.options import (
    PATH,
    decode_argument,
    define_command,
    index_argument,
    overwrite_option,
    topn_option,
)
from simindex.cli.output import CommandResult
from simindex.errors import ExistingFileError

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


@define_command
@index_argument
@click.argument("words", nargs=-1, type=decode_argument)
@click.option(
    "--flow", type=decode_argument, nargs=2, metavar="A B", help="Draw the WMD flow of two texts."
)
@click.option("-o", "--output", type=PATH, required=True, help="A .png, .svg or .pdf file.")
@topn_option(8)
@overwrite_option
def plot(
    index: Index,
    words: list[str],
    flow: tuple[str, str] | None,
    output: str,
    topn: int,
    overwrite: bool,
) -> CommandResult:
    """Draw words with their neighbors, or a WMD flow.

    It requires the "plot" extra.

    \b
    Examples:
      simindex plot tickets.h5 printer password invoice -o map.png
      simindex plot tickets.h5 --flow "cannot log in" "login fails" -o flow.svg
    """
    path, image = Path(output), BytesIO()
    if bool(words) == bool(flow):
        raise click.UsageError("Pass either words, or --flow with two texts.")
    if path.suffix.lower() not in _IMAGE_SUFFIXES:
        raise click.UsageError(f"--output must end in one of {', '.join(_IMAGE_SUFFIXES)}.")
    if path.exists() and not overwrite:
        raise ExistingFileError(f"{path} exists; to replace it pass --overwrite")
    import simindex.plot as figures

    with warnings.catch_warnings(record=True) as recorded_warnings:
        figure = figures.flow(index, *flow) if flow else figures.word_map(index, words, topn)
        figure.savefig(image, format=path.suffix[1:], dpi=120, bbox_inches="tight")
    path.write_bytes(image.getvalue())
    note = str(recorded_warnings[0].message) if recorded_warnings else ""
    if note.startswith("Glyph"):
        note = "The font lacks some glyphs; set font.family in matplotlibrc."
    return CommandResult({"path": output}, (), [[f"Wrote {output}"]], note)
