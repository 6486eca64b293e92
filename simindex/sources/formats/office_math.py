"""Conversion of Office Math (OMML) equations to linear text, such as "(a+b)/2"."""

from typing import Any

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.inline import WORD_BOUNDARY, resolve_marks
from simindex.sources.formats.office_package import MATH_NAMESPACE as _M

_SIMPLE_OPERAND = define_pattern(r"[-−]?[\w.,]*|\([^()]*\)")
# The linear form of each structure. A field is the operand in the child element of that name.
_TEMPLATES = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup} {e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "rad": "{deg}√{e}",
}
_FIELDS = ("num", "den", "e", "sub", "sup", "lim", "deg")
_SEPARATORS = {"func": " ", "mr": " ", "m": "; ", "eqArr": "; "}


def format_equation(equation: Any) -> str:
    """Return the text of an `m:oMath` element."""
    return resolve_marks(_format_element(equation))


def _format_element(element: Any) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    if tag.endswith("Pr"):
        return ""
    if template := _TEMPLATES.get(tag):
        text = template.format_map({name: _format_operand(element, name) for name in _FIELDS})
    elif tag == "nary":
        text = _get_character(element, "chr", "∫")
        for prefix, name in ("_", "sub"), ("^", "sup"), (" ", "e"):
            text += prefix + operand if (operand := _format_operand(element, name)) else ""
    elif tag == "d":
        items = map(_format_element, element.iterchildren(f"{_M}e"))
        text = _get_character(element, "sepChr", "|").join(items)
        text = (
            _get_character(element, "begChr", "(") + text + _get_character(element, "endChr", ")")
        )
    elif tag in _SEPARATORS:
        text = _SEPARATORS[tag].join(filter(None, map(_format_element, element)))
    else:
        return "".join(map(_format_element, element))
    # Without a boundary, "2" before the fraction 1/2 would read as 21/2.
    return f"{WORD_BOUNDARY}{text}{WORD_BOUNDARY}"


def _format_operand(structure: Any, name: str) -> str:
    text = "".join(map(format_equation, structure.iterchildren(_M + name)))
    return text if _SIMPLE_OPERAND.fullmatch(text) else f"({text})"


def _get_character(structure: Any, name: str, default: str) -> str:
    element = structure.find(f"*/{_M}{name}")
    return default if element is None else str(element.get(f"{_M}val", ""))
