"""Boilerplate removal for web pages: navigation, page headers and footers, and permalinks."""

import re
from typing import TYPE_CHECKING

from simindex.runtime.patterns import define_pattern

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

HEADING_SELECTOR = "h1,h2,h3,h4,h5,h6"
_LABEL_TAGS = frozenset({"dt", "caption", *HEADING_SELECTOR.split(",")})
# The last two are the zero-width space and an icon font's link symbol.
_PERMALINK_SYMBOLS = frozenset({"¶", "#", "§", "🔗", "∞", "⚓", "\u200b", "\uf0c1"})
_MAIN_SELECTOR = "main:not([hidden]),[role=main]"
_BOILERPLATE_ROLES = frozenset(
    {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "doc-toc", "doc-pagelist"}
)
# As in ARIA, a header, footer or aside is page-level unless one of these is its ancestor.
_SECTIONING_TAGS = frozenset(
    {"article", "aside", "main", "section", "blockquote", "figure", "details"}
)
# Classes that site generators use only for navigation.
_NAVIGATION_CLASS = define_pattern(
    r"nav-?(header|footer|bar|-panel)|breadcrumbs?|sphinxsidebar|skip-?link"
)
# These may also name a content section, so the element's link density must be high too.
_AMBIGUOUS_NAVIGATION_NAME = define_pattern(
    r"(?<![a-z])(nav|navigation|menu|sidebar|toc|toctree|contents|tableofcontents|breadcrumbs?"
    r"|pager|pagination|related|header|footer)(?![a-z])"
)
_HEADER_OR_FOOTER_NAME = define_pattern(r"(page-|site-)?(header|footer)")
# A banner or a copyright notice has a few lines. A longer element may be content.
_MAX_HEADER_OR_FOOTER_LENGTH = 1000


def extract_main_content(body: LexborNode) -> LexborNode:
    """Return the only non-empty main element, or else `body`, with its boilerplate removed."""
    main_nodes = [node for node in body.css(_MAIN_SELECTOR) if node.text().strip()]
    first_contains_all = main_nodes and (
        len({main_nodes[0], *main_nodes[0].css(_MAIN_SELECTOR)}) >= len(set(main_nodes))
    )
    root = main_nodes[0] if first_contains_all else body
    candidates = root.css(
        "nav,header,footer,aside,[role],table,:is(div,ul,ol,dl):is([class],[id]),a[class*=skip]"
    )
    # Descendants first, so that no node is accessed after its ancestor has been freed.
    for node in reversed(candidates):
        if node.mem_id != root.mem_id and _is_boilerplate(node):
            node.decompose()
    return root


def remove_permalinks(root: LexborNode) -> None:
    """Remove the text of self-referencing links such as ¶ and #."""
    for link in reversed(root.css('a[href*="#"]')):
        if link.text().strip() in _PERMALINK_SYMBOLS and _is_permalink_context(link):
            # Keep the element itself, because it may carry the anchor.
            for child in list(link.iter(include_text=True)):
                child.decompose()


def _is_permalink_context(link: LexborNode) -> bool:
    """In body text, a linked "#" may be an operator."""
    if re.search("link|anchor", link.attributes.get("class") or ""):
        return True
    ancestors = [link.parent, link.parent and link.parent.parent]
    return any(node is not None and node.tag in _LABEL_TAGS for node in ancestors)


def _is_boilerplate(node: LexborNode) -> bool:
    tag, attributes = node.tag, node.attributes
    if tag == "nav" or attributes.get("role") in _BOILERPLATE_ROLES:
        return True
    if tag in ("header", "footer"):
        return _is_page_level(node)
    if tag == "aside":
        return _is_page_level(node) and _has_high_link_density(node)
    if tag == "table" and (attributes.get("summary") or "").startswith("Navigation"):
        return True
    classes = (attributes.get("class") or "").lower()
    if any(map(_NAVIGATION_CLASS.fullmatch, classes.split())):
        return True
    classes_and_id = f"{classes} {attributes.get('id') or ''}".lower()
    if not _AMBIGUOUS_NAVIGATION_NAME.search(classes_and_id):
        return False
    return _has_high_link_density(node) or (
        any(map(_HEADER_OR_FOOTER_NAME.fullmatch, classes_and_id.split()))
        and _is_page_header_or_footer(node)
    )


def _is_page_level(node: LexborNode) -> bool:
    ancestor = node.parent
    while ancestor is not None and ancestor.is_element_node:
        if ancestor.tag in _SECTIONING_TAGS or ancestor.attributes.get("role") in _SECTIONING_TAGS:
            return False
        ancestor = ancestor.parent
    return True


def _is_page_header_or_footer(node: LexborNode) -> bool:
    """Whether `node` is short, has no heading, and is a child or grandchild of the body."""
    parent = node.parent
    ancestors = [parent, parent.parent] if parent is not None else []
    return (
        any(ancestor is not None and ancestor.tag == "body" for ancestor in ancestors)
        and _is_page_level(node)
        and _count_characters(node) <= _MAX_HEADER_OR_FOOTER_LENGTH
        and node.css_first(HEADING_SELECTOR) is None
    )


def _has_high_link_density(node: LexborNode) -> bool:
    link_character_count = sum(map(_count_characters, node.css("a[href]")))
    return 2 * link_character_count > _count_characters(node) and node.css_first("h1") is None


def _count_characters(node: LexborNode) -> int:
    """Count the characters of the text of `node`, except whitespace."""
    return len("".join(node.text().split()))
