"""The parser for MDX, which removes the JavaScript and parses the rest as Markdown."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.formats.markdown import parse_markdown
from simindex.sources.formats.spans import mask_text, read_source

# A regex cannot balance braces to any depth. A bound also keeps unbalanced input linear.
_MAX_BRACE_DEPTH = 8
# The properties of a component that are displayed as text.
_TEXT_PROPERTY = define_pattern(
    r"""\s(?:title|label|description|caption)=(?:"([^"]*)"|'([^']*)')"""
)
# These elements have a meaning for the Markdown parser.
_PLAIN_HTML_TAG = define_pattern(r"</?(?:su[bp]|br|h[1-6]|code|kbd|a)\b[^{]*")


@cache
def _compile_syntax() -> re.Pattern[str]:
    braces = r"\{[^{}]*+\}"
    for _ in range(_MAX_BRACE_DEPTH):
        braces = rf"\{{(?:[^{{}}]++|{braces})*+\}}"
    return re.compile(
        rf"""(?P<front_matter>\A\s*+(?P<rule>---|\+\+\+)[ \t\r]*\n(?s:.*?)^(?P=rule))
        | (?P<fenced>^(?P<margin>[ \t]*+)(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+)
            (?s:.*?)(?:^[ \t]*+(?P=fence)[`~]*+[ \t\r]*$|\Z))
        | (?P<markdown>\\. | (?<!`)(?P<ticks>`++)(?:[^`\n]|(?!(?P=ticks))`++)*+(?P=ticks)
            | \$\$[^$]++\$\$ | \$(?![\s{{\d])[^$\n]++\$ | \{{(?:/\*\ )?\#[\w:.-]++(?:\ \*/)?\}})
        | ^(?:import\s(?=[{{*"']|.*\sfrom\s)
            | export\s(?=[{{*]|(?:const|let|var|default|function|async|class)\b))
            (?:{braces}|[^\n]|\n(?![ \t\r]*$))*+
        | \{{/\*(?:[^*{{]|\*(?!/)|\{{(?!/\*))*+\*/\}} | {braces}
        | (?P<tag></?(?:[A-Za-z][\w.-]*+(?:\s++(?:{braces}|[\w:-]++
            (?:=(?:"[^"]*+"|'[^']*+'|{braces}))?))*+\s*+/?)?>)
        | (?P<indentation>^[ \t]++)""",
        re.VERBOSE | re.MULTILINE,
    )


def parse_mdx(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    markdown = _replace_javascript(read_source(text_blocks, context), _convert_match)
    return parse_markdown(iter([markdown]), context)


def mask_mdx(text: str) -> str:
    """Return `text` with spaces for its JavaScript and its fenced code, at unchanged offsets.

    The result is Markdown, except that indentation does not make a code block.
    """
    return _replace_javascript(text, lambda match: mask_text(match[0]))


def _replace_javascript(text: str, replace: Callable[[re.Match[str]], str]) -> str:
    def replace_match(match: re.Match[str]) -> str:
        is_html = match["tag"] and _PLAIN_HTML_TAG.fullmatch(match[0])
        return match[0] if is_html or match["front_matter"] or match["markdown"] else replace(match)

    return _compile_syntax().sub(replace_match, text)


def _convert_match(match: re.Match[str]) -> str:
    """Remove indentation too, since Markdown would take a component's children for code."""
    if match["fenced"]:
        return "\n".join(line.removeprefix(match["margin"]) for line in match[0].split("\n"))
    if not match["tag"]:
        return ""
    labels = ["".join(label) for label in _TEXT_PROPERTY.findall(match[0])]
    starts_line = not match.string[max(0, match.start() - 1) : match.start()].strip()
    ends_line = match.string[match.end() : match.end() + 1] in ("\n", "")
    if labels and (ends_line or starts_line):
        return "\n\n".join(["", *labels, ""])
    return " " if match.string.startswith("<", match.end()) else ""
