"""The supported formats. To add one, write its parser module and add an entry to `_REGISTRY`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from simindex.errors import InputError
from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.asciidoc import parse_asciidoc
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.code import CODE_SUFFIXES, parse_code
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.formats.delimited import (
    CSV_DIALECTS,
    TSV_DIALECTS,
    UNQUOTED_TSV_DIALECTS,
    parse_delimited,
)
from simindex.sources.formats.docx import parse_docx
from simindex.sources.formats.epub import parse_epub
from simindex.sources.formats.html import parse_html
from simindex.sources.formats.json_rows import parse_json
from simindex.sources.formats.mail import parse_eml, parse_mbox
from simindex.sources.formats.markdown import parse_markdown
from simindex.sources.formats.mdx import parse_mdx
from simindex.sources.formats.notebook import parse_notebook
from simindex.sources.formats.odt import parse_odt
from simindex.sources.formats.parquet import parse_parquet
from simindex.sources.formats.pdf import parse_pdf
from simindex.sources.formats.pptx import parse_pptx
from simindex.sources.formats.rst import parse_rst
from simindex.sources.formats.subtitles import parse_subtitles
from simindex.sources.formats.text import parse_text
from simindex.sources.formats.workbook import parse_workbook


class FileFormat(NamedTuple):
    """A registry entry.

    Attributes:
        name: The value of the `format` option.
        suffixes: The lowercase suffixes that select it, separated by spaces.
        parse: Takes the decompressed content in blocks. Returns a document, or yields tables or,
            for a mailbox, documents.
        is_binary: Whether `parse` takes blocks of bytes instead of decoded text.
        is_table: Whether each row is a document, instead of the whole file.
        is_mailbox: Whether each message is a document. Like a row, it has a generated id.
        is_prose: Whether the file's source is natural-language text with at most some markup.
    """

    name: str
    suffixes: str
    parse: Callable[[Iterator[Any], ParseContext], ParsedDocument | Iterator[Any]]
    is_binary: bool = False
    is_table: bool = False
    is_mailbox: bool = False
    is_prose: bool = False


_REGISTRY = (
    FileFormat("text", "", parse_text),
    FileFormat("markdown", ".md .markdown .mdown .mkd .qmd .rmd", parse_markdown, is_prose=True),
    FileFormat("mdx", ".mdx", parse_mdx, is_prose=True),
    FileFormat("rst", ".rst", parse_rst, is_prose=True),
    FileFormat("asciidoc", ".adoc .asciidoc", parse_asciidoc, is_prose=True),
    FileFormat("html", ".html .htm .xhtml", parse_html, is_prose=True),
    FileFormat("pdf", ".pdf", parse_pdf, is_binary=True),
    FileFormat("docx", ".docx .docm .dotx .dotm .doc", parse_docx, is_binary=True),
    FileFormat("pptx", ".pptx .pptm .ppsx .potx .ppt", parse_pptx, is_binary=True),
    FileFormat("odt", ".odt .ott", parse_odt, is_binary=True),
    FileFormat("epub", ".epub", parse_epub, is_binary=True),
    FileFormat("notebook", ".ipynb", parse_notebook),
    FileFormat("eml", ".eml", parse_eml, is_binary=True),
    FileFormat("mbox", ".mbox", parse_mbox, is_binary=True, is_mailbox=True),
    FileFormat("subtitles", ".srt .vtt", parse_subtitles),
    FileFormat("code", CODE_SUFFIXES, parse_code),
    FileFormat("csv", ".csv", partial(parse_delimited, CSV_DIALECTS), is_table=True),
    FileFormat("tsv", ".tsv .tab", partial(parse_delimited, TSV_DIALECTS), is_table=True),
    FileFormat("unquoted-tsv", "", partial(parse_delimited, UNQUOTED_TSV_DIALECTS), is_table=True),
    FileFormat("json", ".json", parse_json, is_table=True),
    FileFormat("jsonl", ".jsonl .ndjson", parse_json, is_table=True),
    FileFormat("parquet", ".parquet", parse_parquet, is_binary=True, is_table=True),
    FileFormat(
        "xlsx", ".xlsx .xlsm .xlsb .xls .ods", parse_workbook, is_binary=True, is_table=True
    ),
)

FORMATS_BY_NAME = {entry.name: entry for entry in _REGISTRY}
FORMATS = tuple(FORMATS_BY_NAME)
BINARY_FORMATS = frozenset(entry.name for entry in _REGISTRY if entry.is_binary)
MAILBOX_FORMATS = frozenset(entry.name for entry in _REGISTRY if entry.is_mailbox)
# The formats in which a file is one document.
DOCUMENT_FORMATS = (
    frozenset(entry.name for entry in _REGISTRY if not entry.is_table) - MAILBOX_FORMATS
)
_NAMES_BY_SUFFIX = {suffix: entry.name for entry in _REGISTRY for suffix in entry.suffixes.split()}

# Plain text with any other suffix may be source code or settings.
_PROSE_SUFFIX = define_pattern(r"(?i)\.(?:txt|text|org)(?:\.gz|\.bz2|\.xz)?$")


def validate_format_name(format: object) -> str:
    """Resolve the `format` option, a name or a suffix: "markdown", "md" and ".MD" are equal."""
    key = str(format).lower().removeprefix(".")
    if (name := key if key in FORMATS_BY_NAME else _NAMES_BY_SUFFIX.get(f".{key}")) is None:
        raise InputError(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
    return name


def get_format_name(path: str) -> str:
    """Return the format that the suffix of `path` selects, ignoring a compression suffix."""
    stem, dot, suffix = path.lower().rpartition(".")
    if suffix in ("gz", "bz2", "xz"):
        stem, dot, suffix = stem.rpartition(".")
    return _NAMES_BY_SUFFIX.get(dot + suffix, "text")


def is_prose_file(path: str) -> bool:
    """Whether the suffix of `path` indicates natural-language text that is not binary."""
    name = get_format_name(path)
    return bool(_PROSE_SUFFIX.search(path)) if name == "text" else FORMATS_BY_NAME[name].is_prose
