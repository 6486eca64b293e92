"""Plain-text forms of character formatting that carries meaning: scripts and symbol fonts.

A parser encloses superscripts and subscripts in marks, and then calls `resolve_marks` on the whole
paragraph, because their plain-text form depends on the adjacent characters.
"""

import re

from simindex.runtime.patterns import define_pattern

# Noncharacters, which Unicode reserves for a program's internal use.
SUPERSCRIPT_START, SUBSCRIPT_START, FOOTNOTE_START, SCRIPT_END = (
    "\ufdd0",
    "\ufdd1",
    "\ufdd2",
    "\ufdd3",
)
# Becomes a space between two letters or digits, and is removed elsewhere.
WORD_BOUNDARY = "\ufdd4"

_MARK = define_pattern("[\ufdd0-\ufdd4]")
_INNERMOST_SCRIPT = define_pattern("([\ufdd0-\ufdd2])([^\ufdd0-\ufdd3]*+)\ufdd3")
# A word processor may store one script as several runs.
_SPLIT_SCRIPT = define_pattern("([\ufdd0\ufdd1])(?:[^\ufdd0-\ufdd3]*+\ufdd3\\1)++")
_BOUNDARY_IN_WORD = define_pattern(r"\ufdd4(?<=\w.)\ufdd4*+(?=\w)")
_MAX_SCRIPT_DEPTH = 4
# Raised text that is part of its word: 1st, 2e, 1º, XIXe, Mme, No, and m2 as people type it.
_RAISED_SUFFIX = define_pattern(
    r"(?:\d\|(?i:st|nd|rd|th|ers?|res?|ère|[eè]mes?|[ºª])|\b\d{1,2}\|e|\b[IVX]+\|(?:e|er|ème)"
    r"|\bM\|(?:mes?|lles?|gr|rs?|e)|\b[DS]\|(?:r|t|te)|\b[Nn]\|os?|\b[kdcm]?m\|[23])\Z"
)
_CONTEXT_LENGTH = 8

# The Adobe Symbol encoding, from 0x20 to 0x7E and from 0xA1 to 0xF2. Pieces of large brackets are
# spaces.
_SYMBOL_CHARACTERS = dict(
    zip(
        [*range(0x20, 0x7F), *range(0xA1, 0xF3)],
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
        "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
        "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…  ↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉"
        "∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑           ⟩∫",
        strict=True,
    )
)
# The check marks, boxes, arrows and faces of Wingdings. Its other glyphs are decoration.
_WINGDINGS_CHARACTERS = dict(
    zip(
        b"\xfb\xfc\xfd\xfe\x6f\x71\x72\xa8\x78\xdf\xe0\xe7\xe8JKL", "✗✓☒☑☐☐☐☐☒←→←→☺😐☹", strict=True
    )
)
# Windows also maps each code of a symbol font to the Private Use Area, at this offset.
_PRIVATE_USE_OFFSET = 0xF000
_TRANSLATIONS_BY_FONT = {
    font: {
        offset + code: characters.get(code, " ")
        for code in range(0x20, 0x100)
        for offset in (0, _PRIVATE_USE_OFFSET)
    }
    for font, characters in (("symbol", _SYMBOL_CHARACTERS), ("wingdings", _WINGDINGS_CHARACTERS))
}


def convert_symbol_text(text: str, font_name: str) -> str:
    """Return the characters that `text` displays in a font: "m" in Symbol is "μ"."""
    translation = _TRANSLATIONS_BY_FONT.get(font_name.lower())
    return text.translate(translation) if translation else text


def mark_superscript(text: str) -> str:
    return f"{SUPERSCRIPT_START}{text}{SCRIPT_END}"


def mark_subscript(text: str) -> str:
    return f"{SUBSCRIPT_START}{text}{SCRIPT_END}"


def resolve_marks(text: str) -> str:
    """Replace the marks in a paragraph, so that no script merges into another number or word.

    The results are "10^6", "100[2]" for a footnote, and "101_2", but "H2O" and "1st".
    """
    if text.isascii() or not _MARK.search(text):
        return text
    text = _SPLIT_SCRIPT.sub(_merge_scripts, text)
    for _ in range(_MAX_SCRIPT_DEPTH):
        text = _INNERMOST_SCRIPT.sub(_format_script, text)
    return _MARK.sub("", _BOUNDARY_IN_WORD.sub(" ", text))


def _merge_scripts(match: re.Match[str]) -> str:
    return match[0].replace(SCRIPT_END + match[1], "")


def _format_script(match: re.Match[str]) -> str:
    start_mark, script = match.groups()
    before = _MARK.sub("", match.string[max(0, match.start() - _CONTEXT_LENGTH) : match.start()])
    previous, following = before[-1:], match.string[match.end() : match.end() + 1]
    if not (content := script.strip()):
        return script
    trailing_space = script[len(script.rstrip()) :]
    if start_mark == SUBSCRIPT_START:
        separator = "_" if previous.isdigit() and script[0].isdigit() else ""
        return separator + script + (WORD_BOUNDARY if following.isdigit() else "")
    is_exponent = content[0].isalnum() or (content[0] in "+-−–" and content[1:2].isalnum())
    if start_mark == FOOTNOTE_START or previous in tuple('.,;:!?”"。，'):
        return f"[{content}]{trailing_space}" if content[0].isalnum() else script
    # As in McDonald and LATEX.
    is_inside_word = f"{previous}{script}{following}".isalpha() and previous and following.isupper()
    if is_inside_word or _RAISED_SUFFIX.search(f"{before}|{content}"):
        return script
    has_base = previous.strip() or (before.strip()[-1:].isdigit() and not content.isalpha())
    return (
        ("^" if is_exponent and has_base and script[0] == content[0] else "")
        + script
        + WORD_BOUNDARY
    )
