"""Inline HTML elements whose text would change its meaning if only the tags were removed."""

import re
from typing import TYPE_CHECKING

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.inline import (
    FOOTNOTE_START,
    SCRIPT_END,
    SUBSCRIPT_START,
    SUPERSCRIPT_START,
    WORD_BOUNDARY,
    convert_symbol_text,
)

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_SELECTOR = (
    "sup,sub,del,s,strike,math,font[face],span:is([style],.sup,.superscript),"
    r"a:is([class*=footnote],[class*=noteref],[role=doc-noteref],[epub\:type=noteref],[href^='#fn'])"
)
_SUPERSCRIPT_CLASSES = frozenset({"sup", "superscript"})
_FOOTNOTE_MARK = define_pattern(r"\w{1,3}")
_VERTICAL_ALIGNMENT = define_pattern(r"vertical-align:\s*(sup|sub)", re.IGNORECASE)
_SYMBOL_FONT = define_pattern(
    r"""(?<![\w-])font-family:\s*["']?(symbol|wingdings)["']?\s*(?:[;,]|$)""", re.I
)
# For a MathML element, the text before and after each of its children.
_NO_DELIMITERS = ("", "")
_SUPERSCRIPT, _SUBSCRIPT = (SUPERSCRIPT_START, SCRIPT_END), (SUBSCRIPT_START, SCRIPT_END)
_MATH_DELIMITERS = {
    "msup": (_NO_DELIMITERS, _SUPERSCRIPT),
    "msub": (_NO_DELIMITERS, _SUBSCRIPT),
    "msubsup": (_NO_DELIMITERS, _SUBSCRIPT, _SUPERSCRIPT),
    "munderover": (_NO_DELIMITERS, _SUBSCRIPT, _SUPERSCRIPT),
    "mfrac": ((WORD_BOUNDARY, "/"), ("", WORD_BOUNDARY)),
    "msqrt": (("√", WORD_BOUNDARY),),
    "mroot": (("√", WORD_BOUNDARY), ("", WORD_BOUNDARY)),
    "mtd": ((" ", ""),),
}


def mark_inline_elements(root: LexborNode) -> None:
    """Insert the marks of `inline.resolve_marks` into the tree, and convert symbol fonts."""
    # Descendants first, so that no node is accessed after its ancestor has been freed. A node is
    # listed once for each selector that it matches.
    for node in reversed({node.mem_id: node for node in root.css(_SELECTOR)}.values()):
        tag = node.tag
        if tag in ("span", "font"):
            _convert_symbol_font(node)
            tag = _get_script_tag(node)
        elif tag == "a" and not _FOOTNOTE_MARK.fullmatch(node.text()):
            continue
        if tag == "math":
            _mark_formula(node)
        elif tag == "sub":
            _enclose_node(node, *_SUBSCRIPT)
        elif tag in ("sup", "a"):
            is_link = node.css_first("a") is not None or _has_parent(node, "a")
            _enclose_node(node, FOOTNOTE_START if is_link else SUPERSCRIPT_START, SCRIPT_END)
        elif tag is not None:  # Struck-out text, such as the old price before the new one.
            _enclose_node(node, WORD_BOUNDARY, WORD_BOUNDARY)


def _get_script_tag(node: LexborNode) -> str | None:
    """Return "sup" or "sub" if the style or class of `node` has the effect of that element."""
    attributes = node.attributes
    if alignment := _VERTICAL_ALIGNMENT.search(attributes.get("style") or ""):
        return alignment[1].lower()
    return (
        None if _SUPERSCRIPT_CLASSES.isdisjoint((attributes.get("class") or "").split()) else "sup"
    )


def _has_parent(node: LexborNode, tag: str) -> bool:
    return node.parent is not None and node.parent.tag == tag


def _enclose_node(node: LexborNode, prefix: str, suffix: str) -> None:
    if prefix:
        node.insert_before(prefix)
    if suffix:
        node.insert_after(suffix)


def _convert_symbol_font(node: LexborNode) -> None:
    """Word's HTML export writes μ as the letter m in the Symbol font."""
    attributes = node.attributes
    style = f"font-family:{attributes.get('face')};{attributes.get('style')}"
    if font := _SYMBOL_FONT.search(style):
        for child in list(node.iter(include_text=True)):
            # An element that sets no style of its own, such as <i>, inherits the font.
            if child.is_text_node or child.css_first("[style],[face]") is None:
                child.replace_with(convert_symbol_text(child.text(), font[1]))


def _mark_formula(formula: LexborNode) -> None:
    for annotation in reversed(formula.css("annotation,annotation-xml")):
        annotation.decompose()  # A copy of the formula in another notation.
    for node in formula.css(",".join(_MATH_DELIMITERS)):
        children = [child for child in node.iter() if child.is_element_node]
        for child, delimiters in zip(children, _MATH_DELIMITERS[node.tag or ""], strict=False):
            _enclose_node(child, *delimiters)
