"""The parser for OpenDocument text."""

from collections.abc import Iterator, Mapping
from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.archive import Archive, open_archive
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import (
    Block,
    DocumentBuilder,
    Heading,
    ParsedDocument,
    find_leading_heading,
    is_placeholder_title,
)
from simindex.sources.formats.inline import (
    convert_symbol_text,
    mark_subscript,
    mark_superscript,
    resolve_marks,
)

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_PARAGRAPH_TAGS = (f"{_TEXT}p", f"{_TEXT}h")
_CHARACTERS_BY_TAG = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
# Deleted text, comments, the table of contents, footnote marks, ruby, and the data of images.
_INVISIBLE_TAGS = (
    *("{*}tracked-changes", "{*}annotation", "{*}table-of-content", "{*}note-citation"),
    *("{*}ruby-text", "{*}hidden-text", f"{_TEXT}number", "{*}binary-data", "{*}title", "{*}desc"),
)
_HEADING_STYLE = define_pattern(r"Heading(?:_20)?_([1-9])")
_TITLE_LEVEL = 0
_XML_WHITESPACE = define_pattern(r"[ \t\r\n]{2,}|[\t\r\n]")
_MANIFEST_PATH = "META-INF/manifest.xml"


def parse_odt(byte_blocks: Iterator[bytes], context: ParseContext) -> ParsedDocument:
    builder = DocumentBuilder()
    with open_archive(Archive, byte_blocks, context, ".odt") as archive:
        if _MANIFEST_PATH in archive and b"encryption-data" in archive.read_part(_MANIFEST_PATH):
            raise UnreadableFileError(context.name, "encrypted; save it without a password")
        if "meta.xml" in archive:
            title = archive.parse_part("meta.xml").findtext("*/{*}title", "")
            builder.set_default_title(None if is_placeholder_title(title) else title)
        blocks = list(_extract_blocks(archive.parse_part("content.xml")))
    headings = (block for block in blocks if isinstance(block, Heading))
    titles = (heading.text for heading in headings if heading.level == _TITLE_LEVEL)
    builder.set_default_title(next(titles, None) or find_leading_heading(blocks))
    builder.add_blocks(blocks)
    return builder.build_document()


def _extract_blocks(root: Any) -> Iterator[Block]:
    """A footnote or a text box follows the paragraph that contains it."""
    from lxml import etree

    etree.strip_elements(root, *_INVISIBLE_TAGS, with_tail=False)
    parents_by_style, properties_by_style = {}, {}
    for style in root.iter(f"{_STYLE}style"):
        name = style.get(f"{_STYLE}name")
        parents_by_style[name] = style.get(f"{_STYLE}parent-style-name", "")
        for properties in style.iterchildren(f"{_STYLE}text-properties"):
            properties_by_style[name] = dict(properties.attrib)
    for element in list(root.iter(f"{_TEXT}section", f"{_TEXT}span", *_PARAGRAPH_TAGS)):
        properties = properties_by_style.get(element.get(f"{_TEXT}style-name"), element)
        if properties.get(f"{_TEXT}display") == "none":
            element.clear(keep_tail=True)
    for paragraph in root.iter(*_PARAGRAPH_TAGS):
        text = resolve_marks(_extract_text(paragraph, properties_by_style))
        style = paragraph.get(f"{_TEXT}style-name", "")
        level = _get_heading_level(paragraph, parents_by_style.get(style, style))
        if level is None:
            yield text
        elif text.strip():
            bookmarks = paragraph.iter(f"{_TEXT}bookmark", f"{_TEXT}bookmark-start")
            yield Heading(text, next((mark.get(f"{_TEXT}name") for mark in bookmarks), None), level)


def _get_heading_level(paragraph: Any, style: str) -> int | None:
    if style == "Title":
        return _TITLE_LEVEL
    if paragraph.tag == f"{_TEXT}h":
        return int(paragraph.get(f"{_TEXT}outline-level") or 1)
    return int(heading[1]) if (heading := _HEADING_STYLE.fullmatch(style)) else None


def _extract_text(element: Any, properties_by_style: Mapping[str, dict[str, str]]) -> str:
    """libxml2 limits the nesting depth to 256, which bounds the recursion."""
    properties = properties_by_style.get(element.get(f"{_TEXT}style-name"), {})
    font = properties.get(f"{_STYLE}font-name", "")

    def convert_text(text: str | None) -> str:
        return convert_symbol_text(_XML_WHITESPACE.sub(" ", text), font) if text else ""

    fragments = [convert_text(element.text)]
    for child in element:
        if child.tag in _CHARACTERS_BY_TAG:
            fragments.append(_CHARACTERS_BY_TAG[child.tag])
        elif child.tag not in _PARAGRAPH_TAGS:
            fragments.append(_extract_text(child, properties_by_style))
        fragments.append(convert_text(child.tail))
    text, position = "".join(fragments), properties.get(f"{_STYLE}text-position", "0")
    if position.startswith("0"):
        return text
    return mark_subscript(text) if position.startswith(("sub", "-")) else mark_superscript(text)
