"""The styles of a Word document: outline levels, and the formatting that affects a run's text."""

from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.office_package import WORD_NAMESPACE as _W

# Pseudo-levels for the title and the table of contents. Headings have the levels 1 to 9.
TITLE_LEVEL, TOC_LEVEL = 0, -1
# The properties of a run or style that the parser uses: "hidden", "script", "font" and "level".
Formatting = dict[str, Any]

# Built-in styles have English names in every locale.
_HEADING_STYLE = define_pattern(r"heading ([1-9])")
_TOC_STYLE = define_pattern(r"toc (\d|heading)")
_VALUE = f"{_W}val"
_HIDDEN, _SCRIPT, _FONTS, _RUN_STYLE = (
    _W + tag for tag in ("vanish", "vertAlign", "rFonts", "rStyle")
)
# Word allows a chain of 9 base styles. The limit also ends a cycle.
_MAX_INHERITANCE_DEPTH = 16


class StyleSheet:
    """Resolves styles by id. `root` is the root element of the styles part, or None."""

    def __init__(self, root: Any) -> None:
        styles = () if root is None else root.iterchildren(f"{_W}style")
        self._styles = {style.get(f"{_W}styleId"): style for style in styles}
        self._cache: dict[str, Formatting] = {}

    def resolve_style(self, style_id: str, depth: int = 0) -> Formatting:
        """Return the formatting of a style, including what it inherits. Do not modify it."""
        if (formatting := self._cache.get(style_id)) is not None:
            return formatting
        formatting = {}
        if (style := self._styles.get(style_id)) is not None and depth < _MAX_INHERITANCE_DEPTH:
            formatting = dict(self.resolve_style(get_property(style, "basedOn"), depth + 1))
            if formatting.get("level") in (TITLE_LEVEL, TOC_LEVEL):
                del formatting["level"]  # A subtitle or a cover's text may be based on the title.
            for properties in style.iterchildren(f"{_W}rPr"):
                formatting |= _parse_run_properties(properties)
            formatting |= parse_outline_level(style) | _parse_style_name(style)
        self._cache[style_id] = formatting
        return formatting

    def resolve_run(self, properties: Any, paragraph_formatting: Formatting) -> Formatting:
        """Apply the character style and the direct formatting in the `w:rPr` element of a run."""
        formatting = _parse_run_properties(properties)
        if style_id := formatting.get("style"):
            formatting = self.resolve_style(style_id) | formatting
        return paragraph_formatting | formatting if formatting else paragraph_formatting


def _parse_run_properties(properties: Any) -> Formatting:
    formatting: Formatting = {}
    for element in properties:
        if (tag := element.tag) == _FONTS:
            if font := element.get(f"{_W}ascii") or element.get(f"{_W}asciiTheme"):
                formatting["font"] = font
        elif tag == _RUN_STYLE:
            formatting["style"] = element.get(_VALUE)
        elif tag == _SCRIPT:
            formatting["script"] = element.get(_VALUE)
        elif tag == _HIDDEN:
            formatting["hidden"] = is_enabled(element)
    return formatting


def _parse_style_name(style: Any) -> Formatting:
    name = get_property(style, "name").lower()
    if heading := _HEADING_STYLE.fullmatch(name):
        return {"level": int(heading[1])}
    if _TOC_STYLE.fullmatch(name):
        return {"level": TOC_LEVEL}
    return {"level": TITLE_LEVEL} if name == "title" else {}


def parse_outline_level(element: Any) -> Formatting:
    """Read a paragraph or style. Word stores the levels 1 to 9 as 0 to 8, and body text as 9."""
    if not (value := get_property(element, "pPr", "outlineLvl")):
        return {}
    return {"level": int(value) + 1 if value in tuple("012345678") else None}


def is_enabled(element: Any) -> bool:
    """Whether the on/off property `element` is on, which is the default for an empty element."""
    return element.get(_VALUE) not in ("0", "false", "off")


def get_property(element: Any, *tag_path: str) -> str:
    """Return the `w:val` attribute of the descendant at `tag_path`, or ""."""
    for tag in tag_path:
        if (element := next(element.iterchildren(_W + tag), None)) is None:
            return ""
    return str(element.get(_VALUE, ""))
