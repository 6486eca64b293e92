"""Masking of code and markup in a document, preserving the offsets of the prose.

The readers' parsers mask reStructuredText, AsciiDoc and MDX. Those for Markdown and HTML return
text without its offsets, which a finding needs.
"""

import html
import re

from simindex.errors import InputError
from simindex.spelling.tokens import FENCED_CODE_PATTERN, INLINE_CODE_PATTERN

_CODE_TAGS = "code|pre|script|style|kbd|samp|var|tt|svg|math"
_HTML_PATTERN = (
    rf"(?P<code>(?i:<(?P<tag>{_CODE_TAGS})(?:\s[^<>]*+)?(?<!/)>(?s:.*?)(?:</(?P=tag)\s*>|\Z)))"
    r"|<!--(?s:.*?)(?:-->|\Z)|<[/!?]?[A-Za-z][^<>]*+>|(?P<entity>&#?\w++;)"
)
_HTML_MARKUP = re.compile(_HTML_PATTERN)
_MARKDOWN_MARKUP = re.compile(
    rf"(?P<markdown_code>{FENCED_CODE_PATTERN}|{INLINE_CODE_PATTERN})|{_HTML_PATTERN}"
    # Front matter, link definitions, targets and labels, template tags, emphasis, cell separators.
    r"|\A(?P<delimiter>---|\+\+\+)\r?\n[\w-]+ *[:=](?s:.*?)\n(?P=delimiter)"
    r"|(?<![^\n]) {0,3}\[(?!\^)[^\[\]\n]++\]:(?=[ \t]*+\S++[ \t\r]*+(?:[\n\"'(]|\Z))"
    r"|\]\([^()\s]*+(?:\)|(?=\s))|\]\[[^\[\]\n]*+\]|\{[{%][^{}]*+\}\}?"
    r"|(?<!\w)_(?P<emphasized>[^\W_][^_\n]*+)_(?!\w)|\|"
)
_HTML_START = re.compile(r"\s*<(?:!doctype|\?xml|html)", re.IGNORECASE)
_INDENTED_LINE = re.compile(r"^(?: {4}|\t)", re.MULTILINE)
_UNINDENTED_LINE = re.compile(r"^ {0,3}\S", re.MULTILINE)
_NON_SPACE = re.compile(r"\S")


def mask_markup(text: str, format: str | None = None) -> str:
    """Replace markup with spaces, and code with underscores, which are never part of a word.

    `format` is a format's name or suffix. Plain text and None are read as Markdown or HTML.
    """
    if format is not None:
        from simindex.sources.formats import asciidoc, mdx, registry, rst

        match format := registry.validate_format_name(format):
            case "rst":
                return rst.mask_rst(text)
            case "asciidoc":
                return asciidoc.mask_asciidoc(text)
            case "mdx":
                return _MARKDOWN_MARKUP.sub(_mask_match, mdx.mask_mdx(text))
            case _ if format in registry.BINARY_FORMATS:
                raise InputError(f"format {format!r} is binary, so it cannot be checked as text")
    if format == "html" or _HTML_START.match(text):
        return _HTML_MARKUP.sub(_mask_match, text)
    # A text that is indented throughout is a quotation or a docstring, not one code block.
    if _INDENTED_LINE.search(text) and _UNINDENTED_LINE.search(text):
        text = _mask_indented_code(text)
    return _MARKDOWN_MARKUP.sub(_mask_match, text)


def _mask_match(match: re.Match[str]) -> str:
    groups = match.groupdict()
    if groups.get("emphasized"):
        return f" {groups['emphasized']} "
    # An entity for a letter or an apostrophe is part of a word, which is then skipped as code.
    entity_text = html.unescape(groups["entity"] or " ")
    is_word_part = entity_text.isalpha() or entity_text in "'’\xad"
    is_code = groups["code"] or groups.get("markdown_code") or is_word_part
    return ("_" if is_code else " ") * len(match[0])


def _mask_indented_code(text: str) -> str:
    """Only a parser can distinguish indented code from the later paragraphs of a list item."""
    import pyromark

    # The parser reports byte offsets. An unpaired surrogate becomes one "?", so offsets are stable.
    source, copied_end = text.encode(errors="replace"), 0
    parts: list[str] = []
    for event, byte_range in pyromark.events_with_range(source.decode()):
        if event == {"Start": {"CodeBlock": "Indented"}}:
            start, end = byte_range["start"], byte_range["end"]
            parts.append(source[copied_end:start].decode())
            parts.append(_NON_SPACE.sub("_", source[start:end].decode()))
            copied_end = end
    return "".join(parts) + source[copied_end:].decode()
