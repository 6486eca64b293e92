"""The result of a document parser, and its assembly from paragraphs and headings."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from simindex.results import Section
from simindex.runtime.patterns import define_pattern
from simindex.sources.values import normalize_text

_BLOCK_SEPARATOR = "\n\n"
# What applications and libraries store if the author set no title: a stock phrase or a file name.
_PLACEHOLDER_TITLE = define_pattern(
    r"""\W*+
    | \W*+(
        ((untitled|new|word|powerpoint|pdf)[ ])?(document|presentation|spreadsheet)
        | untitled | unnamed | anonymous | unknown | unspecified | none | null | n/a | slide
        | (no[ ]|document[ ])?title | dokument | documento | unbenannt | ohne[ ]titel
        | sans[ ]titre | sin[ ]título | без[ ]названия | 無題 | 无标题 | about:blank
    )[ _-]*+\d{0,3}\W*+
    | microsoft[ ](office[ ])?(word|powerpoint|excel)[ ]-[ ].*
    | [a-z]:\\.*
    | .*\.(docx?|dvi|eps|html?|indd|od[pst]|pdf|pptx?|ps|qxd|rtf|tex|txt|xlsx?)
    """,
    re.IGNORECASE | re.VERBOSE,
)


class ParsedDocument(NamedTuple):
    text: str | Iterator[str]
    metadata: dict[str, Any]
    sections: tuple[Section, ...] = ()


class Heading(NamedTuple):
    text: str
    anchor: str | None
    level: int


Block = str | Heading


class DocumentBuilder:
    """Joins blocks with blank lines, and records the offset at which each section starts."""

    def __init__(self, metadata: dict[str, Any] | None = None) -> None:
        self._metadata = metadata or {}
        self._sections: list[Section] = []
        self._paragraphs: list[str] = []
        self._next_offset = 0

    @property
    def text(self) -> str:
        return _BLOCK_SEPARATOR.join(self._paragraphs)

    def build_document(self) -> ParsedDocument:
        sections = tuple(section for section in self._sections if section.start < self._next_offset)
        return ParsedDocument(self.text, self._metadata, sections)

    def add_paragraph(self, paragraph: str) -> None:
        if paragraph := normalize_text(paragraph).strip():
            self._paragraphs.append(paragraph)
            self._next_offset += len(paragraph) + len(_BLOCK_SEPARATOR)

    def add_blocks(self, blocks: Iterable[Block]) -> None:
        """Add paragraphs and headings. Each heading that is not blank starts a section."""
        for block in blocks:
            if not isinstance(block, Heading):
                self.add_paragraph(block)
            elif heading := collapse_whitespace(block.text):
                self.start_section(heading, block.anchor)
                self.add_paragraph(heading)

    def start_section(
        self, heading: str | None, anchor: str | None = None, page: int | None = None
    ) -> None:
        """Start a section at the next paragraph. A preceding section without text is dropped."""
        if self._sections and self._sections[-1].start == self._next_offset:
            self._sections.pop()
        elif self._next_offset and not self._sections:
            self._sections.append(Section(0))
        heading = heading and collapse_whitespace(heading)
        self._sections.append(Section(self._next_offset, heading, anchor, page))

    def set_default_title(self, title: str | None) -> None:
        """Set the title, unless the metadata has a "title" key in any letter case."""
        if title and title.strip() and "title" not in map(str.casefold, self._metadata):
            self._metadata["title"] = collapse_whitespace(title)


def find_leading_heading(blocks: Iterable[Block]) -> str | None:
    """Return the text of the first heading, if it has level 1 or is the first block."""
    for position, block in enumerate(blocks):
        if isinstance(block, Heading):
            return block.text if block.level == 1 or position == 0 else None
    return None


def is_placeholder_title(title: str) -> bool:
    """Whether the `title` in a file's properties is a default, such as "Untitled-1"."""
    return bool(_PLACEHOLDER_TITLE.fullmatch(title.strip()))


def collapse_whitespace(text: str) -> str:
    return normalize_text(" ".join(text.split()))
