"""Lightweight markup as ranges of its source, for both text extraction and spell checking."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import (
    Block,
    DocumentBuilder,
    Heading,
    ParsedDocument,
    find_leading_heading,
)
from simindex.sources.formats.inline import mark_subscript, mark_superscript, resolve_marks

Span = tuple[int, int]

# A longer substitution is left unexpanded, which bounds the growth of the text.
_MAX_SUBSTITUTION_LENGTH = 100
_BYTES_PER_SUBSTITUTION = 4 * _MAX_SUBSTITUTION_LENGTH
_MAX_INLINE_DEPTH = 5
_NON_SPACE = define_pattern(r"\S")


@dataclass(slots=True)
class SourceBlock:
    """A paragraph, a code block or, with a `level`, a heading. `spans` has a range per line."""

    spans: list[Span]
    is_code: bool = False
    level: int | None = None
    anchor: str | None = None

    def get_source(self, text: str) -> str:
        return "\n".join([text[start:end] for start, end in self.spans])


class InlineSyntax:
    """Inline markup, as a regex in which the last group of each alternative selects the action.

    | The group's name starts with | In the text | For a spell checker |
    |---|---|---|
    | `prose` | Its content, parsed again | Its content |
    | `aside` | The same, in parentheses | Its content |
    | `code` | Its content | Masked |
    | `superscript`, `subscript` | Its content, marked as such | Masked |
    | `name` | The substitution of that name | Masked |
    | Anything else, or no group | Removed | Masked |
    """

    def __init__(self, pattern: str) -> None:
        self._source = pattern

    @property
    def _pattern(self) -> re.Pattern[str]:
        """Compiled on first use and cached by `re`, so that importing the package stays fast."""
        return re.compile(self._source, re.VERBOSE | re.MULTILINE)

    def strip_markup(self, text: str, substitutions: Mapping[str, str], depth: int = 0) -> str:
        def render_match(match: re.Match[str]) -> str:
            group = match.lastgroup or ""
            action = group.partition("_")[0]
            if action in ("prose", "aside"):
                content = self.strip_markup(match[group], substitutions, depth + 1)
                return f" ({content})" if action == "aside" else content
            if action == "name":
                value = substitutions.get(match[group])
                if value is None or len(value) > _MAX_SUBSTITUTION_LENGTH:
                    return match[0]
                return self.strip_markup(value, {}, depth + 1)
            if action in ("superscript", "subscript"):
                return (mark_subscript if action == "subscript" else mark_superscript)(match[group])
            return match[group] if action == "code" else ""

        return self._pattern.sub(render_match, text) if depth < _MAX_INLINE_DEPTH else text

    def mask_markup(self, text: str, depth: int = 0) -> str:
        def mask_match(match: re.Match[str]) -> str:
            group = match.lastgroup or ""
            if not group.startswith(("prose", "aside")):
                return _NON_SPACE.sub("_" if group.startswith(("code", "name")) else " ", match[0])
            start, end = match.span(group)
            return (
                mask_text(text[match.start() : start])
                + self.mask_markup(match[group], depth + 1)
                + mask_text(text[end : match.end()])
            )

        return self._pattern.sub(mask_match, text) if depth < _MAX_INLINE_DEPTH else text


def read_source(text_blocks: Iterator[str], context: ParseContext) -> str:
    text = "".join(context.limit_size(text_blocks, limits.MAX_MARKDOWN_SIZE))
    limits.check_tree_memory(context.name, text, "\n", limits.BYTES_PER_MARKDOWN_LINE)
    # A reference to a substitution starts with one of these characters.
    reference_count = text.count("{") + text.count("|")
    limits.check_memory(context.name, reference_count * _BYTES_PER_SUBSTITUTION)
    return text


def find_line_spans(text: str) -> list[tuple[int, int, int]]:
    """Return each line's start, and the start and end of its content without surrounding spaces."""
    spans, offset = [], 0
    for line in text.split("\n"):
        end = offset + len(stripped := line.rstrip())
        spans.append((offset, end - len(stripped.lstrip()), end))
        offset += len(line) + 1
    return spans


def mask_text(text: str) -> str:
    """Replace each character but a line feed with a space."""
    return "\n".join([" " * len(line) for line in text.split("\n")])


def mask_blocks(text: str, blocks: Iterable[SourceBlock], syntax: InlineSyntax) -> str:
    """Return `text` with only the prose of `blocks`. Inline code becomes underscores."""
    characters = list(mask_text(text))
    for block in blocks:
        if not block.is_code:
            lines = syntax.mask_markup(block.get_source(text)).split("\n")
            for (start, end), line in zip(block.spans, lines, strict=True):
                characters[start:end] = line
    return "".join(characters)


def render_blocks(
    text: str, blocks: Iterable[SourceBlock], syntax: InlineSyntax, substitutions: Mapping[str, str]
) -> Iterator[Block]:
    for block in blocks:
        content = block.get_source(text)
        if not block.is_code:
            content = resolve_marks(syntax.strip_markup(content, substitutions))
        yield content if block.level is None else Heading(content, block.anchor, block.level)


def build_document(
    blocks: Iterable[Block], metadata: dict[str, Any], create_anchor: Callable[[str, int], str]
) -> ParsedDocument:
    """`create_anchor` takes a heading that has no anchor, and the number of its earlier repeats."""
    blocks, counts = list(blocks), Counter[str]()
    for index, block in enumerate(blocks):
        if isinstance(block, Heading) and not block.anchor:
            slug = create_anchor(block.text, 0)
            blocks[index] = block._replace(anchor=create_anchor(block.text, counts[slug]) or None)
            counts[slug] += 1
    builder = DocumentBuilder(metadata)
    builder.set_default_title(find_leading_heading(blocks))
    builder.add_blocks(blocks)
    return builder.build_document()
