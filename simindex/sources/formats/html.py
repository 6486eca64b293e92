"""The parser for HTML and XHTML, based on selectolax."""

import html
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import (
    Block,
    DocumentBuilder,
    Heading,
    ParsedDocument,
    collapse_whitespace,
    find_leading_heading,
)
from simindex.sources.formats.html_boilerplate import (
    HEADING_SELECTOR,
    extract_main_content,
    remove_permalinks,
)
from simindex.sources.formats.html_inline import mark_inline_elements
from simindex.sources.formats.inline import resolve_marks

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

INVISIBLE_TAGS = "script,style,template,iframe,noembed,noframes,rt,rp,title"
# U+2028 LINE SEPARATOR represents <br>, because a line feed in markup is ordinary whitespace.
LINE_BREAK = "\u2028"

_BLOCK_TAG_NAMES = """
    address article aside blockquote button caption center dd details dialog div dl dt fieldset
    figcaption figure footer form header hgroup hr legend li main menu ol option section summary
    table td text textarea th tr ul
"""
_HEADING_TAGS = frozenset(HEADING_SELECTOR.split(","))
_MINOR_HEADING_TAGS = _HEADING_TAGS - {"h1", "h2"}
_BLOCK_TAGS = frozenset(_BLOCK_TAG_NAMES.split()) | _HEADING_TAGS
_VOID_TAGS = frozenset({"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta"})
_ADMONITION_CLASSES = frozenset({"admonition", "caution", "important", "note", "tip", "warning"})
# A longer heading is an unclosed element that contains the following text.
_MAX_HEADING_LENGTH = 1000
# A site's name or a banner may precede the heading that repeats the page's title.
_TITLE_CANDIDATE_COUNT = 3
# The heading level of a <dt>, below <h6>.
_DEFINITION_TERM_LEVEL = 7
_UNTERMINATED_TAG = define_pattern(r"<([A-Za-z][\w:-]*+)(?:\s[^<>]*+)?\Z")
_CDATA = define_pattern(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
# Separates the page's name from the site's name in a <title>.
_TITLE_SEPARATOR = r"(?: [-–—|·•»/]| ::) "


def parse_html(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    """The title is <title>, without the site's name if a heading identifies the page's part."""
    markup = "".join(context.limit_size(text_blocks, limits.MAX_HTML_SIZE))
    limits.check_tree_memory(context.name, markup, "<", limits.BYTES_PER_HTML_TAG)
    tree = _parse_tree(markup)
    title_nodes = tree.css("title:not(svg title)")
    title = collapse_whitespace(title_nodes[0].text()) if title_nodes else ""
    # Read before `_extract_blocks` removes the page header that may contain it.
    first_h1 = tree.css_first("h1")
    banner = first_h1.text() if first_h1 is not None else ""
    banner = banner if len(banner) <= _MAX_HEADING_LENGTH else ""
    blocks = _extract_blocks(tree)
    headings = [block.text for block in blocks if isinstance(block, Heading)]
    candidates = headings[:_TITLE_CANDIDATE_COUNT]
    builder = DocumentBuilder()
    if page_name := next((text for text in candidates if _is_title_part(text, title)), None):
        title = page_name
    else:
        builder.add_paragraph(title)
    builder.set_default_title(title or find_leading_heading(blocks) or banner)
    builder.add_blocks(blocks)
    return builder.build_document()


def extract_html_blocks(markup: str, is_web_page: bool = True) -> list[Block]:
    """Navigation, headers and footers are removed only if `is_web_page`."""
    return _extract_blocks(_parse_tree(markup), is_web_page)


def extract_html_text(markup: str) -> str:
    builder = DocumentBuilder()
    builder.add_blocks(extract_html_blocks(markup))
    return builder.text


def _is_title_part(text: str, title: str) -> bool:
    return (
        text == title
        or (title.startswith(text) and bool(re.match(_TITLE_SEPARATOR, title[len(text) :])))
        or (title.endswith(text) and bool(re.search(_TITLE_SEPARATOR + "$", title[: -len(text)])))
    )


def _parse_tree(markup: str) -> LexborHTMLParser:
    from selectolax.lexbor import LexborHTMLParser

    # The doctype disables quirks mode, in which a paragraph can contain a table.
    return LexborHTMLParser("<!DOCTYPE html>" + _convert_xml_syntax(markup))


def _convert_xml_syntax(markup: str) -> str:
    """An HTML parser treats <script/> as an opening tag, and CDATA as a comment."""
    if "<![CDATA[" in markup:
        markup = _CDATA.sub(lambda match: html.escape(match[1], quote=False), markup)
    *pieces, tail = markup.split("/>")
    for index, piece in enumerate(pieces):
        tag = _UNTERMINATED_TAG.match(piece, max(0, piece.rfind("<")))
        pieces[index] += f"></{tag[1]}>" if tag and tag[1].lower() not in _VOID_TAGS else "/>"
    return "".join([*pieces, tail])


def _extract_blocks(tree: LexborHTMLParser, is_web_page: bool = True) -> list[Block]:
    if tree.body is None:
        return []
    for node in reversed(tree.body.css(INVISIBLE_TAGS)):
        node.decompose()
    root = extract_main_content(tree.body) if is_web_page else tree.body
    for node in root.css("br,button,option,text,pre div"):
        node.insert_after(LINE_BREAK)
    remove_permalinks(root)
    mark_inline_elements(root)
    blocks: list[Block] = []
    inline_texts: list[str] = []
    for item in _traverse_tree(root):
        if type(item) is str:
            inline_texts.append(item)
            continue
        if inline_texts:
            if text := _collapse_inline_whitespace(resolve_marks("".join(inline_texts))):
                blocks.append(text)
            inline_texts.clear()
        if item is None:
            continue
        if item.tag == "pre":
            blocks.append(resolve_marks(item.text()).replace(LINE_BREAK, "\n"))
        elif text := collapse_whitespace(resolve_marks(item.text())):
            level = _DEFINITION_TERM_LEVEL if item.tag == "dt" else int(item.tag[1])
            is_label = item.tag in _MINOR_HEADING_TAGS and _is_admonition(item.parent)
            blocks.append(text if is_label else Heading(text, _find_anchor(item), level))
    return blocks


def _traverse_tree(root: LexborNode) -> Iterator[Any]:
    """Yield text fragments, heading and <pre> nodes, and None at each block boundary."""
    # An explicit stack, because pages can nest deeper than Python's recursion limit.
    ancestors: list[LexborNode] = []
    node = root.first_child
    while node is not None or ancestors:
        if node is None:
            node = ancestors.pop()
            if node.tag in _BLOCK_TAGS:
                yield None
        elif (tag := node.tag) == "-text":
            yield node.text_content
        elif tag == "p":  # It cannot contain blocks, so native code can collect its text.
            yield from (None, node.text(), None)
        elif tag == "pre" or (_is_heading(node, tag) and len(node.text()) <= _MAX_HEADING_LENGTH):
            yield node
        else:
            if tag in _BLOCK_TAGS:
                yield None
            ancestors.append(node)
            node = node.first_child
            continue
        node = node.next
    yield None


def _is_heading(node: LexborNode, tag: str | None) -> bool:
    """A <dt> with an id counts as a heading, as in the entries of an API reference."""
    return tag in _HEADING_TAGS or (tag == "dt" and bool(node.id))


def _collapse_inline_whitespace(text: str) -> str:
    if LINE_BREAK in text:
        return "\n".join(map(_collapse_inline_whitespace, text.split(LINE_BREAK))).strip()
    return " ".join(text.split())


def _is_admonition(node: LexborNode) -> bool:
    """An admonition's heading starts no section, as the enclosing one continues after it."""
    return not _ADMONITION_CLASSES.isdisjoint((node.attributes.get("class") or "").split())


def _find_anchor(heading: LexborNode) -> str | None:
    """Return the id of `heading`, of a descendant, or of an element at the same text position."""
    if (descendant := heading.css_first("[id],a[name]")) is not None:
        return _get_fragment_id(descendant)
    node = heading
    while (parent := node.parent) is not None:
        sibling, target = node.prev, None
        while sibling is not None and not sibling.text().strip():
            if target is None and sibling.is_element_node and _get_fragment_id(sibling):
                target = sibling
            sibling = sibling.prev
        starts_parent = sibling is None and parent.tag != "body"
        if starts_parent and parent.id and (target is None or target.tag != "a"):
            return parent.id
        if target is not None:
            return _get_fragment_id(target)
        if not starts_parent:
            break
        node = parent
    return None


def _get_fragment_id(node: LexborNode) -> str | None:
    return node.id or (node.attributes.get("name") if node.tag == "a" else None) or None
