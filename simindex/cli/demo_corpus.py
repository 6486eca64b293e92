"""The demo's corpus: the prose in the docstrings of Python and of this package's dependencies.

Source files are scanned with regular expressions: importing has side effects, and parsing is slow.
"""

import re
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from inspect import cleandoc
from pathlib import Path

from simindex import Document

_PACKAGES = ("numpy", "scipy", "sklearn")
_EXCLUDED_DIRECTORY = re.compile(
    r"tests?$|idlelib|lib2to3|encodings|site-packages|dist-packages|externals?$"
)
_DEFINITION = re.compile(r"\n( *)(?:async def|def|class) (\w+)")
_DOCSTRING = re.compile(r':\n +r?"""(.*?)"""', re.DOTALL)
_INLINE_MARKUP = re.compile(r":math:`[^`]*`|:\w+:(?=`)|`|\s*\[\w+\]_|<[^<>\s]+>|\*\*")
_DIRECTIVE = re.compile(r"\s*\.\. ")
# An underlined heading, or a parameter with its type.
_LABEL = re.compile(r"^.*\n *[-=]{3,}.*|^ *\*{0,2}\w[\w, ]* : .*", re.MULTILINE)
_PLAIN_WORD = re.compile(r"(?<!\S)[A-Za-z]+[,.]?(?!\S)")
# A paragraph with fewer words, or a lower fraction of plain words, is a formula, a table or code.
_MIN_WORD_COUNT, _MIN_PLAIN_WORD_FRACTION = 3, 0.7


def collect_docstrings() -> list[Document]:
    """Return one document per function or class, without repeated texts or ids."""
    documents_by_text: dict[str, Document] = {}
    for package, module, source in _read_modules():
        for name, docstring in _find_docstrings(source):
            if text := _extract_prose(docstring):
                document = Document(text, f"{module}.{name}", {"package": package})
                documents_by_text.setdefault(text, document)
    return list({document.id: document for document in documents_by_text.values()}.values())


def _read_modules() -> Iterator[tuple[str, str, str]]:
    """Yield each module's package, its name without private components, and its source."""
    directories = {"python": Path(sysconfig.get_path("stdlib"))}
    for package in _PACKAGES:
        if (spec := find_spec(package)) and spec.origin:
            directories[package] = Path(spec.origin).parent
    for package, directory in directories.items():
        prefix = [] if package == "python" else [package]
        for path in _find_source_files(directory):
            parts = path.relative_to(directory).with_suffix("").parts
            if public_parts := prefix + [part for part in parts if not part.startswith("_")]:
                yield package, ".".join(public_parts), path.read_text("utf-8", "replace")


def _find_source_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if path.suffix == ".py":
            yield path
        elif path.is_dir() and not _EXCLUDED_DIRECTORY.match(path.name):
            yield from _find_source_files(path)


def _find_docstrings(source: str) -> Iterator[tuple[str, str]]:
    """Yield the qualified name and the docstring of each definition that has one."""
    definitions = list(_DEFINITION.finditer(source))
    ends = [definition.start() for definition in definitions[1:]] + [len(source)]
    top_level_name = ""
    for definition, end in zip(definitions, ends, strict=False):
        indent, name = definition.groups()
        if not indent:
            top_level_name = name
        if docstring := _DOCSTRING.search(source, definition.end(), end):
            yield f"{top_level_name}.{name}" if indent else name, docstring[1]


def _extract_prose(docstring: str) -> str:
    """Return the paragraphs that are mostly plain words, without examples, headings and markup."""
    paragraphs = []
    for block in cleandoc(docstring).split("\n\n"):
        if ">>>" in block or _DIRECTIVE.match(block):
            continue
        for part in _LABEL.split(block):
            words = _INLINE_MARKUP.sub("", part).split()
            if len(words) >= _MIN_WORD_COUNT:
                text = " ".join(words)
                if len(_PLAIN_WORD.findall(text)) > _MIN_PLAIN_WORD_FRACTION * len(words):
                    paragraphs.append(text)
    return "\n\n".join(paragraphs)
