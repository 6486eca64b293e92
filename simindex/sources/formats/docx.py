"""The parser for Word documents and templates, based on lxml."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from simindex.errors import InputError
from simindex.sources import limits
from simindex.sources.decoding import decode_blocks
from simindex.sources.formats.archive import DAMAGE_ERRORS, OLE_SIGNATURE
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import (
    Block,
    DocumentBuilder,
    Heading,
    ParsedDocument,
    find_leading_heading,
    is_placeholder_title,
)
from simindex.sources.formats.docx_paragraphs import (
    extract_paragraph_text,
    remove_invisible_elements,
)
from simindex.sources.formats.docx_styles import (
    TITLE_LEVEL,
    TOC_LEVEL,
    StyleSheet,
    get_property,
    parse_outline_level,
)
from simindex.sources.formats.html import extract_html_blocks
from simindex.sources.formats.office_package import (
    DRAWING_NAMESPACE,
    RELATIONSHIP_NAMESPACE,
    OfficePackage,
    Relationship,
)
from simindex.sources.formats.office_package import WORD_NAMESPACE as _W

_PARAGRAPH, _IMPORTED_CHUNK = f"{_W}p", f"{_W}altChunk"
# SmartArt diagrams and charts, with the attribute that refers to the part that has their text.
_GRAPHIC_TAGS = ("{*}relIds", "{*}chart")
_REFERENCE_ATTRIBUTES = (f"{RELATIONSHIP_NAMESPACE}dm", f"{RELATIONSHIP_NAMESPACE}id")
_MAX_IMPORT_DEPTH = 8


def parse_docx(byte_blocks: Iterator[bytes], context: ParseContext) -> ParsedDocument:
    data, name = context.read_bytes(byte_blocks), context.name
    if data.startswith(OLE_SIGNATURE):
        reason = "encrypted, or in the old Word format; save it as .docx without a password"
        raise UnreadableFileError(name, reason)
    try:
        document = _WordDocument(OfficePackage(data, name), context)
        blocks, stored_title = document.extract_blocks(), document.read_title()
    except limits.LimitError:
        raise
    except DAMAGE_ERRORS:
        raise UnreadableFileError(name, "a damaged Word file; save it again as .docx") from None
    builder = DocumentBuilder()
    builder.set_default_title(None if is_placeholder_title(stored_title) else stored_title)
    titles = (
        block.text for block in blocks if isinstance(block, Heading) and block.level == TITLE_LEVEL
    )
    builder.set_default_title(next(titles, None) or find_leading_heading(blocks))
    builder.add_blocks(blocks)
    return builder.build_document()


class _WordDocument:
    """The main part of `package` and its related parts. `depth` counts the enclosing documents."""

    def __init__(self, package: OfficePackage, context: ParseContext, depth: int = 0) -> None:
        self._package, self._context, self._depth = package, context, depth
        self._package_relationships = package.read_relationships()
        (self._main_part,) = _find_parts(self._package_relationships, "officeDocument")
        self._relationships = package.read_relationships(self._main_part)
        style_roots = self._parse_optional_parts(self._relationships, "styles")
        self._styles = StyleSheet(next((root for _, root in style_roots), None))

    def read_title(self) -> str:
        parts = self._parse_optional_parts(self._package_relationships, "core-properties")
        return next((root.findtext("{*}title", "") for _, root in parts), "")

    def extract_blocks(self) -> list[Block]:
        """Return the blocks of the body, followed by those of the footnotes and endnotes."""
        root = self._package.parse_part(self._main_part)
        if root.tag != f"{_W}document":
            raise ValueError(f"the root element is {root.tag}")
        blocks = list(self._iter_blocks(root, self._relationships))
        for part, root in self._parse_optional_parts(self._relationships, "footnotes", "endnotes"):
            blocks += self._iter_blocks(root, self._package.read_relationships(part))
        return blocks

    def _parse_optional_parts(
        self, relationships: dict[str, Relationship], *types: str
    ) -> Iterator[tuple[str, Any]]:
        for part in _find_parts(relationships, *types):
            with _skip_if_damaged(self._context, part):
                yield part, self._package.parse_part(part)

    def _iter_blocks(self, root: Any, relationships: dict[str, Relationship]) -> Iterator[Block]:
        remove_invisible_elements(root)
        elements = list(root.iter(_PARAGRAPH, _IMPORTED_CHUNK, *_GRAPHIC_TAGS))
        # A text box is nested in a paragraph. Detach it, so that its text occurs only once.
        for text_box in list(root.iter(f"{_W}txbxContent")):
            text_box.getparent().remove(text_box)
        drop_cap = ""
        for element in elements:
            if element.tag != _PARAGRAPH:
                yield from self._read_referenced_part(element, relationships)
                continue
            formatting = self._styles.resolve_style(get_property(element, "pPr", "pStyle"))
            text = drop_cap + extract_paragraph_text(element, formatting, self._styles)
            # Word stores a dropped initial as a paragraph of its own.
            if drop_cap := text if _is_drop_cap(element) else "":
                continue
            level = (formatting | parse_outline_level(element)).get("level")
            if text.strip() and level != TOC_LEVEL:
                yield text if level is None else Heading(text, _find_bookmark(element), level)
        if drop_cap:
            yield drop_cap

    def _read_referenced_part(
        self, element: Any, relationships: dict[str, Relationship]
    ) -> list[Block]:
        """Return the blocks of an imported chunk, a diagram or a chart."""
        reference = next(filter(None, map(element.get, _REFERENCE_ATTRIBUTES)), "")
        part = relationships[reference].part if reference in relationships else reference
        with _skip_if_damaged(self._context, part):
            if element.tag == _IMPORTED_CHUNK:
                return self._read_imported_chunk(part)
            return list(_iter_graphic_labels(self._package.parse_part(part)))
        return []

    def _read_imported_chunk(self, part: str) -> list[Block]:
        """Read an altChunk: a file that Word converts only when it opens the document."""
        data, name = self._package.read_part(part), self._context.name
        if data.startswith(b"PK\x03\x04"):
            if self._depth >= _MAX_IMPORT_DEPTH:
                raise ValueError(f"documents nest more than {_MAX_IMPORT_DEPTH} levels deep")
            package = OfficePackage(data, name, self._package)
            return _WordDocument(package, self._context, self._depth + 1).extract_blocks()
        if data.lstrip().startswith(b"{\\rtf"):
            from striprtf.striprtf import rtf_to_text

            return list(rtf_to_text(data.decode("latin-1"), errors="replace").splitlines())
        if part.endswith((".mht", ".mhtml")) or data[:5].lower() in (b"mime-", b"from:"):
            data, is_html = _extract_archived_page(data), True
        else:
            is_html = not part.endswith(".txt") and (b"<" in data or "htm" in part)
        text = "".join(decode_blocks(iter([data]), name, None, self._context.add_note))
        if not is_html:
            return list(text.splitlines())
        limits.check_tree_memory(name, text, "<", limits.BYTES_PER_HTML_TAG)
        return extract_html_blocks(text)


@contextmanager
def _skip_if_damaged(context: ParseContext, part: str) -> Iterator[None]:
    try:
        yield
    except limits.LimitError:
        raise
    except (*DAMAGE_ERRORS, InputError):
        context.add_note(f"its part {part!r} is missing or damaged, and was left out")


def _find_parts(relationships: dict[str, Relationship], *types: str) -> list[str]:
    return [part for name in types for type, part in relationships.values() if type == name]


def _is_drop_cap(paragraph: Any) -> bool:
    frames = paragraph.iter(f"{_W}framePr")
    return any(frame.get(f"{_W}dropCap") in ("drop", "margin") for frame in frames)


def _find_bookmark(paragraph: Any) -> str | None:
    names = (node.get(f"{_W}name") for node in paragraph.iter(f"{_W}bookmarkStart"))
    return next((name for name in names if name != "_GoBack"), None)


def _iter_graphic_labels(root: Any) -> Iterator[str]:
    """Yield a diagram's or chart's paragraphs, then a chart's series and category names."""
    for paragraph in root.iter(f"{DRAWING_NAMESPACE}p"):
        nodes = paragraph.iter(f"{DRAWING_NAMESPACE}t", f"{DRAWING_NAMESPACE}br")
        yield "".join(node.text or "\n" for node in nodes)
    yield from dict.fromkeys(node.text or "" for node in root.iterfind(".//{*}strCache//{*}v"))


def _extract_archived_page(data: bytes) -> bytes:
    """Return the HTML of an MHTML web archive."""
    import email

    parts = email.message_from_bytes(data).walk()
    page = next((part for part in parts if part.get_content_type() == "text/html"), None)
    if page is None or not isinstance(payload := page.get_payload(decode=True), bytes):
        raise ValueError("the web archive has no HTML")
    charset = page.get_content_charset()
    return payload.decode(charset, "replace").encode() if charset else payload
