"""The parser for reStructuredText, with Sphinx's directives and roles.

docutils records no columns, which a spell checker needs, and rejects directives that it does not
know. This scanner executes no directive, so a document cannot make it open a file or a URL.
"""

import re
from collections.abc import Iterator

from simindex.runtime.patterns import define_pattern
from simindex.sources.formats.base import ParseContext
from simindex.sources.formats.content import ParsedDocument, collapse_whitespace
from simindex.sources.formats.spans import (
    InlineSyntax,
    SourceBlock,
    build_document,
    find_line_spans,
    mask_blocks,
    read_source,
    render_blocks,
)

_CODE_DIRECTIVE = define_pattern(
    r"code(-block|-cell)?|sourcecode|parsed-literal|math|doctest|test(code|output)|productionlist"
    r"|i?python|plot|jupyter-execute|prompt|autosummary"
)
# Their content is not displayed, or is navigation or another language's markup.
_HIDDEN_DIRECTIVE = define_pattern(
    r"raw|(literal)?include|toctree|contents|index|image|meta|highlight|role|default-\w+|sectnum"
    r"|test(setup|cleanup)|tabularcolumns|currentmodule|graphviz|digraph|mermaid|uml"
)
# Their arguments are paths, classes or conditions. Their content is prose.
_CONTAINER_DIRECTIVE = define_pattern(r"figure|only|ifconfig|container|(css|rst-)class|grid|module")
# Their arguments are prose. The argument of any other directive is code, such as a signature.
_PROSE_DIRECTIVE = define_pattern(
    r"admonition|attention|caution|danger|error|hint|important|note|tip|warning|seealso|todo|topic"
    r"|sidebar|rubric|centered|(list-|csv-)?table|version\w+|deprecated|impl-detail|tab(-item)?"
    r"|dropdown|(grid-item-)?card"
)
_ADORNMENT = define_pattern(r"([!-/:-@\[-`{-~])\1*")
_DIRECTIVE = define_pattern(r"\.\. +(?:\|([^|]+)\| +)?(\w[\w:.+-]*?) ?::(?: +|\Z)")
_FIELD = define_pattern(r":([^:`\s][^:`]*):(?: +|\Z)")
_FOOTNOTE = define_pattern(r"\.\. +\[[^\]\s]+\](?:\s+|\Z)")
_COMMENT_OR_TARGET = define_pattern(r"(?:\.\.|__)(?:\s|\Z)")
_ITEM_MARKER = define_pattern(r"(?:[-*+•‣⁃|]|\(?(?:\d+|[#a-z]|[ivx]+)[.)])(?:\s+|\Z)")
_GRID_BORDER = define_pattern(r"\+[-=]+\+[-=+]*")
_GRID_CELL = define_pattern(r"(?<=\|)\s++([^|]*[^|\s])")
_TABLE_RULE = define_pattern(r"([=-])\1++(?: +\1++)*+|([!-/:-@\[-`{-~])\2{3,}+")
_TABLE_CELL = define_pattern(r"\S+(?: \S+)*")
_LITERAL_MARKER = define_pattern(r"(?<!\S)::\Z|(?<=:):\Z")
# docutils accepts an underline that is shorter than its title from this length on.
_MIN_SHORT_UNDERLINE = 4

# Inline markup starts after, and ends before, a character that is not part of a word.
_INLINE_SYNTAX = InlineSyntax(
    r"""(?=[\\`:*|_\[]) (?:
      (?<![\w`]) `` (?P<code_literal>\S(?s:.{0,1000}?)) `` (?![A-Za-z0-9`])
    | (?:\\\s)? :(?:sup|superscript): ` (?P<superscript>[^`]++) `
    | (?:\\\s)? :(?:sub|subscript): ` (?P<subscript>[^`]++) `
    | \\ (?:\s | (?P<code_escaped>.))
    | (?<![A-Za-z0-9]) (?:
        (?::[\w:.+-]{1,50}:)? ` (?P<prose_label>[^`<]*[^`<\s]) \s+ <[^`<>]++> ` _{0,2}
      | :(?:emphasis|strong|dfn|term|abbr|guilabel|menuselection|t|title(?:-reference)?):
          ` (?P<prose_role>[^`]++) `
      | :[\w:.+-]{1,50}: ` [~!]? (?P<code_role>[^`]++) `
      | _ ` (?P<prose_target>[^`]++) `
      | ` (?P<prose_reference>[^`\s][^`]*+) ` __?
      | ` (?P<code_interpreted>[^`\s][^`]*+) ` (?::[\w:.+-]{1,50}:)?
      | \*\* (?P<prose_strong>[^*\s][^*]*+) (?<!\s) \*\*
      | \* (?P<prose_emphasis>[^*\s][^*]*+) (?<!\s) \* (?![A-Za-z0-9])
      | \| (?P<name>[^|\s][^|\n]*+) (?<!\s) \| _{0,2}
      | \[ (?:\d+|\*|\#[\w-]*) \] _
    )
    | (?<=[^\W_]|\]) _ (?=[\s.,;:!?)]|\Z)
    )"""
)
_STANDARD_ROLE = define_pattern(r":(pep|rfc):`(?=\d+[`#])", re.IGNORECASE)


def parse_rst(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    text = read_source(text_blocks, context)
    # These roles display their name: "PEP 8".
    scanner = _Scanner(_STANDARD_ROLE.sub(lambda role: f"{role[1].upper()} `", text))
    blocks = render_blocks(scanner.text, scanner.blocks, _INLINE_SYNTAX, scanner.substitutions)
    return build_document(blocks, dict(scanner.metadata), _create_anchor)


def mask_rst(text: str) -> str:
    """Return the prose of `text` at unchanged offsets; see `spans.mask_blocks`."""
    return mask_blocks(text, _Scanner(text).blocks, _INLINE_SYNTAX)


def _create_anchor(heading: str, repeat_count: int) -> str:
    import regex  # Unlike that of `re`, its \w matches the vowel signs of Indic scripts.

    slug = "-".join(regex.findall(r"[^\W_]+", heading.lower())).lstrip("0123456789-")
    return f"{slug}-{repeat_count}" if slug and repeat_count else slug


class _Scanner:
    """Divides a document into blocks. Each `_scan_*` method returns the next line's index."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.blocks: list[SourceBlock] = []
        self.metadata: dict[str, str] = {}
        self.substitutions: dict[str, str] = {}
        # Blank sentinel lines make looking ahead safe.
        self._lines = [*find_line_spans(text), *[(len(text),) * 3] * 3]
        self._contents = [text[start:end] for _, start, end in self._lines]
        self._indents = [
            len(text[start:content_start].expandtabs()) for start, content_start, _ in self._lines
        ]
        self._levels_by_style: dict[tuple[str, bool], int] = {}
        self._is_in_preamble = True
        index = 0
        while index < len(self._lines):
            index = self._scan_block(index) if self._contents[index] else index + 1

    def _scan_block(self, index: int) -> int:
        if next_index := self._scan_heading(index):
            return next_index
        if _GRID_BORDER.fullmatch(self._contents[index]):
            return self._scan_grid_table(index)
        if rule := _TABLE_RULE.fullmatch(self._contents[index]):
            return self._scan_simple_table(index + 1) if rule[1] else index + 1
        text, (_, start, end), indent = self.text, self._lines[index], self._indents[index]
        is_item = False
        while marker := _ITEM_MARKER.match(text, start, end) or _FOOTNOTE.match(text, start, end):
            indent += 1 if marker.re.pattern == _FOOTNOTE.pattern else len(marker[0])
            start, is_item = marker.end(), True
        if directive := _DIRECTIVE.match(text, start, end):
            return self._scan_directive(index, indent, directive)
        if _COMMENT_OR_TARGET.match(text, start, end):
            is_empty = end - start == len("..") and not self._contents[index + 1]
            return index + 1 if is_empty else self._find_block_end(index + 1, indent)
        if text.startswith(">>>", start):
            return self._add_code(index, self._contents.index("", index))
        field = _FIELD.match(text, start, end)
        self._is_in_preamble &= field is not None
        if field and self._is_in_preamble:
            return self._scan_metadata(index, field)
        if field:
            self.blocks.append(SourceBlock([field.span(1)], is_code=True))
            start, is_item = field.end(), True
        return self._scan_paragraph(index, start, indent, is_item)

    def _scan_heading(self, index: int) -> int | None:
        if self._indents[index]:
            return None
        first, second, third = self._contents[index : index + 3]
        has_overline = bool(second and first == third and _ADORNMENT.fullmatch(first))
        title_index = index + has_overline
        title, underline = self._contents[title_index : title_index + 2]
        if (
            self._indents[title_index + 1]
            or not _ADORNMENT.fullmatch(underline)
            or len(underline) < min(len(title), _MIN_SHORT_UNDERLINE)
        ):
            return None
        levels = self._levels_by_style
        level = levels.setdefault((underline[0], has_overline), len(levels) + 1)
        self._is_in_preamble &= not self.blocks
        self.blocks.append(SourceBlock([self._lines[title_index][1:]], level=level))
        return title_index + 2

    def _scan_metadata(self, index: int, field: re.Match[str]) -> int:
        """A leading field is metadata. After the title it is displayed too."""
        end = self._find_block_end(index + 1, self._indents[index])
        spans = [(field.end(), self._lines[index][2])]
        block = SourceBlock(spans + [line[1:] for line in self._lines[index + 1 : end]])
        if value := collapse_whitespace(block.get_source(self.text)):
            self.metadata[collapse_whitespace(field[1]).lower()] = value
            if self.blocks:
                self.blocks.append(block)
        return end

    def _scan_paragraph(self, index: int, start: int, indent: int, is_item: bool) -> int:
        """`start` is the offset of the text in line `index`, and `indent` is its column."""
        contents, indents = self._contents, self._indents
        spans, marker_indent = [(start, self._lines[index][2])], indents[index]
        if is_item and contents[index + 1] and indents[index + 1] > marker_indent:
            indent = indents[index + 1]
        index += 1
        while contents[index] and indents[index] == indent:
            if contents[index].startswith((".. ", ":")) and (
                _DIRECTIVE.match(contents[index]) or (is_item and _FIELD.match(contents[index]))
            ):
                break
            spans.append(self._lines[index][1:])
            index += 1
        self.blocks.append(SourceBlock(spans))
        if not (marker := _LITERAL_MARKER.search(self.text, *spans[-1])):
            return index
        spans[-1] = spans[-1][0], marker.start()
        return self._add_code(index, self._find_block_end(index, indent))

    def _scan_directive(self, index: int, indent: int, directive: re.Match[str]) -> int:
        substitution, name = directive[1], directive[2].lower()
        argument = directive.end(), self._lines[index][2]
        if substitution or _HIDDEN_DIRECTIVE.fullmatch(name):
            end = self._find_block_end(index + 1, indent)
            if substitution:
                lines = [self.text[slice(*argument)], *self._contents[index + 1 : end]]
                value = " ".join(lines).strip() if name == "replace" else ""
                self.substitutions[substitution] = value
            return end
        self._is_in_preamble = False
        is_prose, is_code = _PROSE_DIRECTIVE.fullmatch(name), _CODE_DIRECTIVE.fullmatch(name)
        has_argument = name == "math" or not (is_code or _CONTAINER_DIRECTIVE.fullmatch(name))
        spans, is_option = [argument] if has_argument else [], False
        index += 1
        # Up to the first blank line, the argument's continuation lines precede the options.
        while self._contents[index] and self._indents[index] > indent:
            is_option = is_option or bool(_FIELD.match(self._contents[index]))
            if not is_option:
                spans.append(self._lines[index][1:])
            index += 1
        if spans:
            self.blocks.append(SourceBlock(spans, is_code=not is_prose))
        if is_code or (is_prose and spans and self.text.endswith("::", *spans[-1])):
            body_indent = indent if is_code else max(indent, self._indents[index - 1])
            return self._add_code(index, self._find_block_end(index, body_indent))
        return index

    def _scan_grid_table(self, index: int) -> int:
        """Collect the lines of each cell of a row, by the cell's position in the row."""
        cells: dict[int, SourceBlock] = {}
        while (content := self._contents[index]).startswith(("+", "|")):
            _, start, end = self._lines[index]
            if content[0] == "+":
                cells = {}
            column = 0
            for cell in _GRID_CELL.finditer(self.text, start, end):
                column += self.text.count("|", start, cell.start())
                start = cell.start()
                if column not in cells:
                    cells[column] = SourceBlock([])
                    self.blocks.append(cells[column])
                cells[column].spans.append(cell.span(1))
            index += 1
        return index

    def _scan_simple_table(self, index: int) -> int:
        while content := self._contents[index]:
            if not _TABLE_RULE.fullmatch(content):
                cells = _TABLE_CELL.finditer(self.text, *self._lines[index][1:])
                self.blocks.append(SourceBlock([cell.span() for cell in cells]))
            index += 1
        return index

    def _find_block_end(self, index: int, indent: int) -> int:
        """Return the index of the first line from `index` with at most `indent`."""
        while index < len(self._lines) and (
            not self._contents[index] or self._indents[index] > indent
        ):
            index += 1
        return index

    def _add_code(self, start: int, end: int) -> int:
        """Add the lines from `start` to `end` without their common indentation."""
        lines = self._lines[start:end]
        margin = min((first - line for line, first, last in lines if first < last), default=0)
        spans = [(min(line + margin, last), last) for line, _, last in lines]
        self.blocks.append(SourceBlock(spans, is_code=True))
        return end
