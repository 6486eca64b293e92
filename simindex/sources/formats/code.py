"""The parser for source code: the text is unchanged, and each definition is a section.

As in git's hunk headers, definitions are recognized by the form of their first line.
"""

import re
from collections.abc import Iterator
from functools import cache

from simindex.results import Section
from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.formats.text import parse_text

CODE_SUFFIXES = """
    .py .pyi .pyx .js .mjs .cjs .jsx .ts .mts .cts .tsx .vue .svelte .css .scss .sass .less .c .h
    .cc .cpp .cxx .hh .hpp .m .mm .cs .java .kt .kts .scala .groovy .go .rs .swift .dart .zig .rb
    .php .pl .pm .lua .r .jl .ex .exs .sh .bash .zsh .ps1 .proto
"""

# Longer lines are data, and would make the patterns slow.
_MAX_DEFINITION_LENGTH = 200
# Deeper definitions belong to the enclosing section, which also bounds a heading's length.
_MAX_SCOPE_DEPTH = 4
# Comments, decorators and attributes, which belong to the definition below them.
_PREAMBLE_PREFIXES = ("#", "//", "/*", "*", "@", "--", "[", "template")
# A line that continues or closes a definition at the definition's own indentation.
_CONTINUATION = define_pattern(r"[^\w$]|(?:end|where)\b|\w+:\Z")


@cache
def _compile_definition() -> re.Pattern[str]:
    """The first group of each alternative is the defined name."""
    modifiers = r"""(?:(?:export|default|declare|public|private|protected|internal|static|abstract
        |final|sealed|open|override|async|unsafe|inline|local|data|partial|suspend|const|typedef
        |pub(?:\([\w ]+\))?)\ )*"""
    return re.compile(
        rf"""(?!(?:if|else|elif|for|foreach|while|do|switch|case|catch|try|return|with|new|throw
            |await|yield|match|when|using|lock|synchronized|go|defer|assert|raise|print|import
            |from|not|and|or)\b) {modifiers} (?:
          (?:def|defp|defmodule|function\*?|fn|fun|func(?:\ \([^()]*\))?|sub|class|struct|enum
            |trait|interface|module|protocol|object|record|message|service|impl(?:<[^>]*>)?)
            \ ++ ([\w$]++(?:[.:]{1, 2}\w++)*+[?!]?) \ *+
            (?:[(:{{<\[]|\Z|(?:extends|implements|for|do)\b)
        | type\ (\w++) (?:<[^=]*>)? \ (?:=|struct\b|interface\b)
        | (?:(?:const|let|var)\ )? ([\w$.]++) \ *+ (?:[=:]|<-) \ *+ (?:async\ )?
            (?:function\*?\ ?[\w$]*+\(|(?:\([^()]*\)[^=()]*+|\w++\ )=>\ *+[{{(]\Z)
        | (?:[\w:<>\[\],.?]++[\ *&]++)* (?!function\b|func\b) ([\w$~]++(?:::~?\w++)*+) \ ?
            (?P<parameters>\() [^;"']* (?:\{{\Z|(?<=\))\Z(?P<needs_brace>))
        )""",
        re.VERBOSE,
    )


def parse_code(blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    """A file that is large enough to be streamed has no sections."""
    document = parse_text(blocks, context)
    if not isinstance(document.text, str):
        return document
    return document._replace(sections=_find_sections(document.text))


def _find_sections(text: str) -> tuple[Section, ...]:
    """A heading is a qualified name, such as "Parser.parse". Indentation determines the scopes."""
    lines = text.split("\n")
    headings_by_offset: dict[int, str | None] = {0: None}
    scopes: list[tuple[int, str]] = []
    offset, preamble_start = 0, None
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        line_start, offset = offset, offset + len(line) + 1
        content = line.strip()
        if content.startswith(_PREAMBLE_PREFIXES):
            preamble_start = line_start if preamble_start is None else preamble_start
            continue
        start, preamble_start = line_start if preamble_start is None else preamble_start, None
        if not content:
            continue
        indent = len(line) - len(line.lstrip())
        has_ended = bool(scopes) and indent <= scopes[-1][0] and not _CONTINUATION.match(content)
        while has_ended and scopes and indent <= scopes[-1][0]:
            scopes.pop()
        name = len(scopes) < _MAX_SCOPE_DEPTH and _find_defined_name(content, next_line)
        if name:
            scopes.append((indent, name))
        if name or has_ended:
            headings_by_offset[start] = ".".join(name for _, name in scopes) or None
    sections = tuple(Section(*item) for item in headings_by_offset.items())
    return sections if any(headings_by_offset.values()) else ()


def _find_defined_name(line: str, next_line: str) -> str | None:
    if len(line) > _MAX_DEFINITION_LENGTH or not (match := _compile_definition().match(line)):
        return None
    if match["parameters"] and line.count("(") != line.count(")"):
        return None  # A call with a callback, or the end of a condition.
    if match["needs_brace"] is not None and next_line.strip() != "{":
        return None  # A call, because no body follows.
    return next(filter(None, match.groups()))
