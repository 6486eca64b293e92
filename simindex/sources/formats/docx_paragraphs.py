"""The displayed text of a Word paragraph."""

from typing import Any

from simindex.sources.formats.docx_styles import Formatting, StyleSheet, get_property, is_enabled
from simindex.sources.formats.inline import (
    WORD_BOUNDARY,
    convert_symbol_text,
    mark_subscript,
    mark_superscript,
    resolve_marks,
)
from simindex.sources.formats.office_math import format_equation
from simindex.sources.formats.office_package import MATH_NAMESPACE
from simindex.sources.formats.office_package import WORD_NAMESPACE as _W

_RUN, _TEXT, _RUN_PROPERTIES = f"{_W}r", f"{_W}t", f"{_W}rPr"
_EQUATION = f"{MATH_NAMESPACE}oMath"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_SYMBOL_NAMESPACE = "{http://schemas.microsoft.com/office/word/2015/wordml/symex}"
_SYMBOL_TAGS = {f"{_W}sym": _W, f"{_SYMBOL_NAMESPACE}symEx": _SYMBOL_NAMESPACE}
_CHARACTERS_BY_TAG = {
    f"{_W}tab": "\t",
    f"{_W}ptab": "\t",
    f"{_W}br": "\n",
    f"{_W}cr": "\n",
    f"{_W}noBreakHyphen": "-",
    f"{_W}footnoteReference": WORD_BOUNDARY,
    f"{_W}endnoteReference": WORD_BOUNDARY,
}
_MARKERS_BY_SCRIPT = {"superscript": mark_superscript, "subscript": mark_subscript}


def remove_invisible_elements(root: Any) -> None:
    """Remove compatibility copies, moved and deleted text, ruby text, and unfilled controls."""
    for element in list(root.iter(_FALLBACK, f"{_W}moveFrom", f"{_W}del", f"{_W}rt")):
        element.getparent().remove(element)
    for flag in list(root.iter(f"{_W}showingPlcHdr")):
        if is_enabled(flag):
            for content in flag.getparent().itersiblings(f"{_W}sdtContent"):
                content.clear()


def extract_paragraph_text(paragraph: Any, formatting: Formatting, styles: StyleSheet) -> str:
    """Return the visible text of `paragraph`, whose style has `formatting`.

    Runs are found at any depth, so links, tracked insertions and content controls are included.
    """
    fragments = []
    for run in paragraph.iter(_RUN, _EQUATION):
        if run.tag == _EQUATION:
            fragments += [WORD_BOUNDARY, format_equation(run), WORD_BOUNDARY]
            continue
        text, run_formatting = "", formatting
        for child in run:
            if (tag := child.tag) == _TEXT:
                text += convert_symbol_text(child.text or "", run_formatting.get("font", ""))
            elif tag == _RUN_PROPERTIES:
                run_formatting = styles.resolve_run(child, formatting)
            else:
                text += _CHARACTERS_BY_TAG.get(tag) or _extract_object_text(child)
        if text and not run_formatting.get("hidden"):
            mark_script = text != WORD_BOUNDARY and _MARKERS_BY_SCRIPT.get(
                run_formatting.get("script", "")
            )
            fragments.append(mark_script(text) if mark_script else text)
    return resolve_marks("".join(fragments))


def _extract_object_text(element: Any) -> str:
    """Return the text of a symbol, or the state of a form field, which no run contains."""
    for symbol in element.iter(*_SYMBOL_TAGS):
        namespace = _SYMBOL_TAGS[symbol.tag]
        try:
            character = chr(int(symbol.get(f"{namespace}char", ""), 16))
        except ValueError, OverflowError:
            return " "
        character = convert_symbol_text(character, symbol.get(f"{namespace}font", ""))
        # A code in the Private Use Area of an unknown font is a picture.
        return character if character.isprintable() else " "
    for menu in element.iter(f"{_W}ddList"):
        entries = [entry.get(f"{_W}val", "") for entry in menu.iterchildren(f"{_W}listEntry")]
        selection = get_property(menu, "result") or get_property(menu, "default") or "0"
        return str({str(index): entry for index, entry in enumerate(entries)}.get(selection, ""))
    for box in element.iter(f"{_W}checkBox"):
        states = box.findall(f"{_W}checked") or box.findall(f"{_W}default")
        return "☒" if any(map(is_enabled, states)) else "☐"
    return ""
