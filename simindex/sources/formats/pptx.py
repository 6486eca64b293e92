"""The parser for PowerPoint presentations. Each slide is a section and a page."""

from collections.abc import Iterator
from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.archive import DAMAGE_ERRORS, open_archive
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import DocumentBuilder, ParsedDocument, is_placeholder_title
from simindex.sources.formats.inline import (
    convert_symbol_text,
    mark_subscript,
    mark_superscript,
    resolve_marks,
)
from simindex.sources.formats.office_package import DRAWING_NAMESPACE as _A
from simindex.sources.formats.office_package import RELATIONSHIP_NAMESPACE, OfficePackage
from simindex.sources.limits import LimitError

_TITLE_PLACEHOLDERS = ("title", "ctrTitle")
# The date, footer, header and slide number.
_BOILERPLATE_PLACEHOLDERS = ("dt", "ftr", "hdr", "sldNum")
# The parts with text that a slide refers to: SmartArt, charts and the speaker's notes.
_TEXT_PART_TYPES = ("diagramData", "chart", "notesSlide")
# PowerPoint's default titles in other languages, such as "PowerPoint-Präsentation" and "Folie 1".
_LOCALIZED_PLACEHOLDER = define_pattern(r"(\w+ (d\w+ )?)?PowerPoint([- ]\w+)?|\w+ 1")
# A run's symbol font applies only to these characters.
_PRIVATE_USE_TEXT = define_pattern("[\uf020-\uf0ff]+")


def parse_pptx(blocks: Iterator[bytes], context: ParseContext) -> ParsedDocument:
    builder = DocumentBuilder()
    with open_archive(OfficePackage, blocks, context, ".pptx") as package:
        parts_by_type = dict(package.read_relationships().values())
        if (properties_part := parts_by_type.get("core-properties", "")) in package:
            title = package.parse_part(properties_part).findtext("{*}title", "")
            if not (is_placeholder_title(title) or _LOCALIZED_PLACEHOLDER.fullmatch(title)):
                builder.set_default_title(title)
        for page, slide_part in enumerate(
            _list_slides(package, parts_by_type["officeDocument"]), 1
        ):
            try:
                slide, *related_roots = _parse_slide(package, slide_part)
            except LimitError:
                raise
            except DAMAGE_ERRORS:
                context.add_note(f"slide {page} is damaged, and was skipped")
                continue
            heading = " ".join(_remove_placeholders(slide, _TITLE_PLACEHOLDERS)).replace("\n", " ")
            builder.set_default_title(heading if page == 1 else None)
            builder.start_section(heading.strip() or None, page=page)
            builder.add_paragraph(heading)
            for root in (slide, *related_roots):
                _remove_placeholders(root, _BOILERPLATE_PLACEHOLDERS)
                builder.add_blocks(_extract_paragraphs(root))
    if not (document := builder.build_document()).text:
        reason = "a presentation with no text; if its slides are images, run OCR on them"
        raise UnreadableFileError(context.name, reason)
    return document


def _list_slides(package: OfficePackage, presentation_part: str) -> list[str]:
    relationships = package.read_relationships(presentation_part)
    entries = package.parse_part(presentation_part).iterfind("{*}sldIdLst/{*}sldId")
    return [relationships[entry.get(f"{RELATIONSHIP_NAMESPACE}id")].part for entry in entries]


def _parse_slide(package: OfficePackage, slide_part: str) -> list[Any]:
    """Return the root elements of a slide and of its related parts with text."""
    relationships = package.read_relationships(slide_part).values()
    related_parts = [
        part
        for expected_type in _TEXT_PART_TYPES
        for part_type, part in relationships
        if part_type == expected_type and part in package
    ]
    return list(map(package.parse_part, [slide_part, *related_parts]))


def _remove_placeholders(root: Any, placeholder_types: tuple[str, ...]) -> list[str]:
    """Clear the shapes of `placeholder_types`, and return the paragraphs that they had."""
    paragraphs: list[str] = []
    for placeholder in list(root.iter("{*}ph")):
        if placeholder.get("type") in placeholder_types:
            for shape in placeholder.iterancestors("{*}sp"):
                if next(shape.iterancestors("{*}Fallback"), None) is None:
                    paragraphs += _extract_paragraphs(shape)
                shape.clear()
    return paragraphs


def _extract_paragraphs(root: Any) -> Iterator[str]:
    for fallback in list(root.iter("{*}Fallback")):  # A copy for older versions of PowerPoint.
        fallback.clear()
    for paragraph in root.iter(f"{_A}p"):
        yield resolve_marks("".join(map(_get_run_text, paragraph.iter("{*}t", f"{_A}br"))))


def _get_run_text(node: Any) -> str:
    if node.tag == f"{_A}br":
        return "\n"
    text = str(node.text or "")
    if (properties := node.getparent().find(f"{_A}rPr")) is None:
        return text
    fonts = {child.tag: child.get("typeface", "") for child in properties}
    symbol_font = fonts.get(f"{_A}sym", "")
    text = _PRIVATE_USE_TEXT.sub(lambda match: convert_symbol_text(match[0], symbol_font), text)
    text = convert_symbol_text(text, fonts.get(f"{_A}latin", ""))
    if (baseline := properties.get("baseline", "0")).startswith("0"):
        return text
    return mark_subscript(text) if baseline.startswith("-") else mark_superscript(text)
