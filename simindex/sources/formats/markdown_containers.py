"""The container syntax of documentation generators, which CommonMark reads as code or as text.

| Syntax                         | Generators                     |
|--------------------------------|--------------------------------|
| `!!! note`, `???`, `=== "Tab"` | MkDocs; the body is indented   |
| `:::note`, `/// note`          | Docusaurus, VitePress, Pandoc  |
| a code fence with `{note}`     | MyST                           |
| `> [!NOTE]`                    | GitHub, Obsidian               |
| `{% hint %}`, `{{< note >}}`   | GitBook, Jekyll, Hugo          |
"""

from simindex.runtime.patterns import define_pattern

_MARKERS = (
    "!!!",
    "???",
    '=== "',
    '===! "',
    '===+ "',
    ":::",
    "///",
    "```{",
    "[!",
    "{:",
    "{%",
    "{{<",
    "{{%",
)
_BODY_INDENT = 4
_INDENTED_CONTAINER = define_pattern(
    r"""(?:!!!|\?\?\?\+?) *+(?=[A-Za-z])"""
    r"""(?:[\w-]++(?: ++inline(?: end)?)?|(?:[\w-]++ ++)++["'](.*)["']|([\w-]++(?: ++[\w-]++)++))"""
    r"""|===[!+]* ++"(.*)\""""
)
_FENCED_CONTAINER = define_pattern(
    r":{3,}+ *+(?:\{[^{}]*+\}|[\w-]++(?![.:])(?:\{[^{}]*+\})?)? *+"
    r"(?:\[(.*)\](?:\{[^{}]*+\})?|:++|(.*))"
    r"|/{3,}+(?: ++[\w-]++(?: *+\| *+(.*))?)?"
)
_MYST_ADMONITION = define_pattern(
    r"(`{3,}+)\{(?:admonition|attention|caution|danger|dropdown|error|hint|important|note|seealso"
    r"|tip|warning)\} *+(.*)"
)
_ALERT = define_pattern(r"((?:> *+)++)\[![\w-]++\][+-]?(?: ++(.*))?")
_TEMPLATE_TAG = define_pattern(
    r"\{(?:%|\{[<%]) *+(?:/|end)?(?:hint|tabs?|note|tip|warning|caution|alert|callout"
    r"|notice|details)\b[^{}]*[>%]\}\}?"
)
_BLOCK_ATTRIBUTES = define_pattern(r"\{:[^{}]*+\}")
_TITLE_ARGUMENT = define_pattern(r'\b(?:title|caption)="([^"]*)"')
_CODE_FENCE = define_pattern(r"(?:(?:[-*+]|\d+[.)]) ++)?(`{3,}+(?!.*`)|~{3,}+)")
_LIST_ITEM = define_pattern(r"(?:[-*+:]|\d+[.)]) ++")


def unwrap_containers(markdown: str) -> str:
    """Replace each container by its title, as a paragraph, and its body. Code is unchanged."""
    if not any(marker in markdown for marker in _MARKERS):
        return markdown
    output: list[str] = []
    body_columns: list[int] = []  # where the body of each open indented container starts
    myst_fences: list[str] = []
    code_fence, list_column = "", 0
    for line in markdown.split("\n"):
        if not (content := line.strip()):
            output.append("")
            continue
        unindented = line.lstrip()
        column = len(line[: -len(unindented)].expandtabs(_BODY_INDENT))
        while body_columns and column < body_columns[-1]:
            body_columns.pop()
            output.append("")
        indent = " " * (column - _BODY_INDENT * len(body_columns))
        line = indent + unindented if body_columns else line
        if code_fence:
            if content.startswith(code_fence) and not content.strip(code_fence[0]):
                code_fence = ""
        elif len(indent) >= list_column + _BODY_INDENT and not _LIST_ITEM.match(content):
            pass  # An indented code block.
        elif container := _INDENTED_CONTAINER.fullmatch(content):
            body_columns.append(column + _BODY_INDENT)
            line = _format_title(indent, *container.groups())
        elif container := _FENCED_CONTAINER.fullmatch(content):
            line = _format_title(indent, *container.groups())
        elif container := _MYST_ADMONITION.fullmatch(content):
            myst_fences.append(container[1])
            line = _format_title(indent, container[2])
        elif myst_fences and content == myst_fences[-1]:
            myst_fences.pop()
            line = ""
        elif alert := _ALERT.fullmatch(content):
            line = f"{indent}{alert[1]}{alert[2] or ''}\n{indent}{alert[1]}"
        elif _BLOCK_ATTRIBUTES.fullmatch(content):
            continue
        elif _TEMPLATE_TAG.fullmatch(content):
            line = _format_title(indent, *_TITLE_ARGUMENT.findall(content))
        else:
            if fence := _CODE_FENCE.match(content):
                code_fence = fence[1]
            if item := _LIST_ITEM.match(content):
                list_column = len(indent) + item.end()
            elif not indent:
                list_column = 0
        output.append(line)
    return "\n".join(output)


def _format_title(indent: str, *candidates: str | None) -> str:
    return f"\n{indent}{next(filter(None, candidates), '').strip()}\n"
