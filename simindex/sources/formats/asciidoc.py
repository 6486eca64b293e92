"""The parser for AsciiDoc. It follows no include, and keeps both branches of a conditional."""

import re
from collections.abc import Iterator

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.formats.front_matter import split_front_matter
from simindex.sources.formats.spans import (
    InlineSyntax,
    SourceBlock,
    build_document,
    find_line_spans,
    mask_blocks,
    read_source,
    render_blocks,
)
from simindex.sources.values import normalize_row

_VERBATIM_DELIMITER = define_pattern(r"([-./+])\1{3,}+|(```)[^`]*")
_CONTAINER_DELIMITER = define_pattern(r"([=*_])\1{3,}+|--|'{3,}|<<<|---|\*\*\*|\+")
_TABLE_DELIMITER = define_pattern(r"[|,:!]={3,}")
_BLOCK_ATTRIBUTES = define_pattern(r"""\[(?:[\w.#%{,"'].*|\[[^\[\]]+\])?\]""")
_BLOCK_ID = define_pattern(r"\[(?:\[|[\w.%-]*#|id=\"?)([\w:-]+(?:(?<=\w)\.[\w-]+(?=[\],]))?)")
_VERBATIM_STYLE = define_pattern(r"\[(?:source|listing|literal|stem|latexmath|comment|pass)")
_HIDDEN_STYLES = ("[comment", "[pass")
# A comment, a preprocessor directive or a block macro.
_HIDDEN_LINE = define_pattern(r"//(?!/).*|[a-z]++::(?!\s)[^\[]*+\[.*\]")
_ATTRIBUTE_ENTRY = define_pattern(r":(!?\w[\w -]*+!?):(?:\s+|\Z)")
_HEADING = define_pattern(r"(={1,6}|#{1,6})\s+(?=\S)")
_HEADING_SUFFIX = define_pattern(r"(?<!\s)\s++(?:=++|\[\[([\w:.-]+)[^\[\]]*+\]\])\Z")
_UNDERLINE = define_pattern(r"([=~^+-])\1++")
_UNDERLINE_CHARACTERS = "=-~^+"
_BLOCK_TITLE = define_pattern(r"\.(?=[^\s.])")
_ITEM_MARKER = define_pattern(r"(?:[*.•]{1,5}|-|\d+\.|<(?:\d+|\.)>)\s+(?:\[[ x*]\]\s+)?")
_DESCRIPTION_TERM = define_pattern(r"(?<=[^\s:;])(?::{2,4}|;;)(?:\s+|\Z)")
# A cell's separator, after an optional span, alignment and style.
_CELL_SEPARATOR = define_pattern(
    r"(?:(?<!\S)(?:[\d.]{1,5}[+*])?[<^>]?(?:\.[<^>])?[adehlms]?)?(?<!\\)\|"
)
_BUILT_IN_ATTRIBUTES = {
    **{"empty": "", "blank": "", "zwsp": "", "wj": "", "sp": " ", "nbsp": " ", "cpp": "C++"},
    **{"amp": "&", "lt": "<", "gt": ">", "startsb": "[", "endsb": "]", "vbar": "|", "caret": "^"},
    **{"asterisk": "*", "tilde": "~", "backslash": "\\", "backtick": "`", "plus": "+"},
    **{"apos": "'", "quot": '"', "deg": "°", "pp": "++"},
    **{"two-colons": "::", "two-semicolons": ";;"},
}

_INLINE_SYNTAX = InlineSyntax(
    r"""\\ (?P<code_escaped>[*_`+^~\#{\[<|'])
    | \+\+\+ (?P<code_passthrough>[^+]++) \+\+\+
    | \b(?:pass|stem|latexmath|asciimath|kbd|btn): [a-z,]{0,30} \[ (?P<code_macro>[^\[\]]*+) \]
    | \bfootnote: [\w-]{0,100} \[ (?P<aside>(?:[^\[\]]|\[[^\[\]]*+\])++) \]
    | \b(?:image|icon|indexterm|anchor|footnote): [^\s\[]{0,500}+ \[ [^\[\]]*+ \]
    | (?:\b(?:link:|xref:|mailto:|https?://)|\{[\w-]++\}) [^\s\[]{0,500}+
        \[ "? (?P<prose_link>[^\[\]^"][^\[\]^]*?) "? (?:,\ ?\w+=[^\[\]]*+)? \^? \]
    | \b(?:link:|xref:|mailto:|(?=https?://)) (?P<code_target>[^\s\[]{1,500}+) (?:\[\])?
    | << [^\s,<>]++ , \s*+ (?P<prose_reference>[^<>]++) >>
    | << (?P<code_reference>\w[^<>]*+) >>
    | \[\[ \[? [\w:.-]++ (?:,[^\[\]]*+)? \]\] \]? | \(\(\( [^()]++ \)\)\) | \ \+$
    | \[ [.\#]? [\w.\#-]++ \] (?=[\#*_`])
    | \{ (?P<name>\w[\w-]*+) \}
    | `\+ (?P<code_literal>[^`]+) \+`
    | (?<=["']) ` (?P<prose_quoted>[^`]++) ` (?=["'])
    | `` (?P<code_monospace>[^`]++) ``
    | (?<!\w) ` (?P<code>[^`\s][^`]*+) ` (?!\w)
    | (?<![\w+]) \+ (?P<code_plain>[^+\s][^+]*+) (?<!\s) \+ (?![\w+])
    | \*\* (?P<prose_bold>[^*]++) \*\* | __ (?P<prose_italic>[^_]++) __
    | \#\# (?P<prose_marked>[^\#]++) \#\#
    | (?<![^\W_]) \* (?P<prose_strong>[^*\s][^*]*+) (?<!\s) \* (?![^\W_])
    | (?<!\w) _ (?P<prose_emphasis>[^_\s](?:[^_]|\B_(?=\w))*+) (?<!\s) _ (?!\w)
    | (?<![\w&]) \# (?P<prose_highlight>[^\#\s][^\#]*+) (?<!\s) \# (?!\w)
    | \^ (?P<superscript>[^\s^]++) \^
    | ~ (?P<subscript>[^\s~]++) ~"""
)


def parse_asciidoc(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    front_matter, text = split_front_matter(read_source(text_blocks, context), context.add_note)
    scanner = _Scanner(text)
    attributes = _BUILT_IN_ATTRIBUTES | scanner.attributes
    prefix, separator = attributes.get("idprefix", "_")[:9], attributes.get("idseparator", "_")[:1]

    def create_anchor(heading: str, repeat_count: int) -> str:
        import regex  # Unlike that of `re`, its \w matches the vowel signs of Indic scripts.

        words = regex.findall(r"[^\s.-]+", regex.sub(r"[^\w\s.-]", "", heading.lower()))
        return prefix + separator.join([*words, str(repeat_count + 1)] if repeat_count else words)

    blocks = render_blocks(text, scanner.blocks, _INLINE_SYNTAX, attributes)
    return build_document(blocks, normalize_row(scanner.metadata) | front_matter, create_anchor)


def mask_asciidoc(text: str) -> str:
    """Return the prose of `text` at unchanged offsets; see `spans.mask_blocks`."""
    metadata, body = split_front_matter(text, lambda _: None)
    body_start = len(text) - len(body) if metadata else 0
    text = re.sub(".", " ", text[:body_start]) + text[body_start:]
    return mask_blocks(text, _Scanner(text).blocks, _INLINE_SYNTAX)


class _Scanner:
    """Divides a document into blocks. Each `_scan_*` method returns the next line's index."""

    def __init__(self, text: str) -> None:
        self.blocks: list[SourceBlock] = []
        self.attributes: dict[str, str] = {}
        self.metadata: dict[str, str] = {}
        self._text = text
        # A blank sentinel line makes looking ahead safe.
        self._lines = [*find_line_spans(text), (len(text),) * 3]
        self._contents = [text[start:end] for start, _, end in self._lines]
        self._paragraph: SourceBlock | None = None
        self._style = self._anchor = ""  # set by attribute lines, for the next block
        self._is_in_header, self._is_in_list, self._is_in_table = True, False, False
        index = 0
        while index < len(self._lines):
            index = self._scan_line(index)

    def _scan_line(self, index: int) -> int:
        line = self._contents[index]
        if _HIDDEN_LINE.fullmatch(line):
            return index + 1
        if not line:
            self._is_in_header &= not self.blocks
        elif _BLOCK_ATTRIBUTES.fullmatch(line):
            self._anchor = block_id[1] if (block_id := _BLOCK_ID.match(line)) else self._anchor
            self._style = line if _VERBATIM_STYLE.match(line) else self._style
        elif (delimiter := _VERBATIM_DELIMITER.fullmatch(line)) or self._style:
            if delimiter or not _BLOCK_TITLE.match(line):
                return self._scan_verbatim(index, delimiter)
            return self._scan_text(index)
        elif _TABLE_DELIMITER.fullmatch(line):
            self._is_in_table ^= line[0] == "|"
        elif (self._is_in_header or not self._paragraph) and _ATTRIBUTE_ENTRY.match(line):
            return self._scan_attribute(index)
        elif not _CONTAINER_DELIMITER.fullmatch(line):
            return (not self._paragraph and self._scan_heading(index)) or self._scan_text(index)
        self._paragraph = None
        return index + 1

    def _scan_verbatim(self, index: int, delimiter: re.Match[str] | None) -> int:
        """Read to the closing delimiter or, for a styled paragraph, to the next blank line."""
        line = self._contents[index]
        is_delimited = bool(delimiter) or line == "--"
        closing = (delimiter and delimiter[2]) or (line if is_delimited else "")
        start = end = index + is_delimited
        while end < len(self._lines) and self._contents[end] != closing:
            end += 1
        is_hidden = line.startswith(("////", "++++")) and not self._style
        if not (is_hidden or self._style.startswith(_HIDDEN_STYLES)):
            spans = [(first, last) for first, _, last in self._lines[start:end]]
            self.blocks.append(SourceBlock(spans, is_code=True))
        self._paragraph, self._style, self._anchor = None, "", ""
        return end + 1

    def _scan_attribute(self, index: int) -> int:
        name, _, value = self._contents[index][1:].partition(":")
        parts = [value]
        while parts[-1].endswith(" \\"):
            index += 1
            parts[-1:] = parts[-1][:-1], self._contents[index]
        self.attributes[name] = " ".join(part.strip() for part in parts)
        if self._is_in_header:
            self.metadata[name] = self.attributes[name]
        return index + 1

    def _scan_heading(self, index: int) -> int | None:
        line, underline = self._contents[index : index + 2]
        start, _, end = self._lines[index]
        if marker := _HEADING.match(line):
            level, start, line_count = len(marker[1]), start + marker.end(), 1
        elif _UNDERLINE.fullmatch(underline) and abs(len(underline) - len(line)) <= 1:
            if line[0] in ". \t":
                return None
            level, line_count = _UNDERLINE_CHARACTERS.index(underline[0]) + 1, 2
        else:
            return None
        if suffix := _HEADING_SUFFIX.search(self._text, start, end):
            end, self._anchor = suffix.start(), suffix[1] or self._anchor
        self.blocks.append(SourceBlock([(start, end)], level=level, anchor=self._anchor))
        self._anchor, self._is_in_list = "", False
        return index + line_count

    def _scan_text(self, index: int) -> int:
        text, (line_start, start, end) = self._text, self._lines[index]
        self._anchor = ""
        self._is_in_header &= bool(self.blocks and self.blocks[0].level)
        if not self._paragraph and _BLOCK_TITLE.match(text, line_start, end):
            self.blocks.append(SourceBlock([(start + 1, end)]))
            return index + 1
        if self._is_in_list or not self._paragraph:
            if marker := _ITEM_MARKER.match(text, start, end):
                self._paragraph, self._is_in_list, start = None, True, marker.end()
            elif start == line_start and (term := _DESCRIPTION_TERM.search(text, start, end)):
                self.blocks.append(SourceBlock([(start, term.start())]))
                self._paragraph, self._is_in_list, start = None, True, term.end()
            elif not self._paragraph and not self._is_in_table:
                # An indented paragraph is literal, unless it is the description of a term.
                follows_term = self._is_in_list and self._contents[index - 1] != ""
                if start > line_start and not follows_term:
                    return self._scan_verbatim(index, None)
                self._is_in_list = follows_term
        for separator in _CELL_SEPARATOR.finditer(text, start, end) if self._is_in_table else ():
            self._extend_paragraph(start, separator.start())
            self._paragraph, start = None, separator.end()
        self._extend_paragraph(start, end)
        return index + 1

    def _extend_paragraph(self, start: int, end: int) -> None:
        if start < end:
            if self._paragraph is None:
                self._paragraph = SourceBlock([])
                self.blocks.append(self._paragraph)
            self._paragraph.spans.append((start, end))
