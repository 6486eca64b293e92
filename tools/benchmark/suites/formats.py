"""The words and the time of each document reader, beside those of the format's own library.

The files are in `formats/<suffix>` of the data directory. docs/benchmarks.md lists their origins.
"""

import email.policy
import re
import subprocess
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import simindex
from tools.benchmark.table import Row
from tools.benchmark.timing import time_calls
from tools.benchmark.workspace import Workspace

_BLOCK_TAG = re.compile(
    rb"<(?=/?(?:p|div|br|li|d[dlt]|t[dhr]|h\d|pre|blockquote)\b)", re.IGNORECASE
)


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower()))


def extract_html(markup: bytes) -> str:
    from lxml import etree, html

    root = html.document_fromstring(
        _BLOCK_TAG.sub(b" <", markup), html.HTMLParser(encoding="utf-8")
    )
    etree.strip_elements(root, "head", "script", "style", with_tail=False)
    return root.text_content()


def extract_pptx(path: Path) -> str:
    from pptx import Presentation
    from pptx.shapes.group import GroupShape

    def iter_texts(shapes: Any) -> Iterator[str]:
        for shape in shapes:
            if isinstance(shape, GroupShape):
                yield from iter_texts(shape.shapes)
            elif shape.has_text_frame:
                yield shape.text_frame.text
            elif getattr(shape, "has_table", False):
                yield from (cell.text for cell in shape.table.iter_cells())

    texts = []
    for slide in Presentation(str(path)).slides:
        texts += iter_texts(slide.shapes)
        if slide.has_notes_slide and (frame := slide.notes_slide.notes_text_frame):
            texts.append(frame.text)
    return "\n".join(texts)


def extract_odt(path: Path) -> str:
    from odfdo import Document

    elements = Document(path).body.get_elements("descendant::text:p | descendant::text:h")
    text = "\n".join(element.inner_text for element in elements)
    return re.sub(r"\(Pictures/[^()]*\)|(?<=\])\([^()]*\)", "", text)  # odfdo adds the URLs.


def extract_epub(path: Path) -> str:
    from ebooklib import epub

    book = epub.read_epub(path)
    chapters = filter(None, (book.get_item_with_id(id) for id, _ in book.spine))
    return "\n".join(
        extract_html(item.content) for item in chapters if not isinstance(item, epub.EpubNav)
    )


def extract_notebook(path: Path) -> str:
    import nbformat
    import pyromark

    texts = []
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "markdown":
            texts.append(extract_html(f"<body>{pyromark.html(cell.source)}".encode()))
        else:
            texts.append(cell.source)
        for output in cell.get("outputs", ()):
            texts.append(output.get("text") or output.get("data", {}).get("text/plain", ""))
    return "\n".join(texts)


def extract_eml(path: Path) -> str:
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    headers = {name: str(message.get(name, "")) for name in ("subject", "from", "to", "cc", "date")}
    body = message.get_body(("html", "plain"))
    text = body.get_content() if body else ""
    if body and body.get_content_subtype() == "html":
        text = extract_html(text.encode())
    return "\n".join([headers["subject"], headers["from"], text])


def extract_srt(path: Path) -> str:
    import pysubs2

    return "\n".join(event.plaintext for event in pysubs2.load(path))


def extract_vtt(path: Path) -> str:
    import webvtt

    return "\n".join(caption.text for caption in webvtt.read(str(path)))


def extract_rst(path: Path) -> str:
    from docutils import core, nodes

    settings = {"report_level": 5, "halt_level": 5, "file_insertion_enabled": False}
    tree = core.publish_doctree(path.read_text("utf-8"), settings_overrides=settings)
    hidden_types = nodes.Invisible, nodes.system_message, nodes.raw, nodes.problematic
    for node in list(tree.findall(lambda node: isinstance(node, hidden_types))):
        node.parent.remove(node)
    return tree.astext()


def extract_asciidoc(path: Path) -> str:
    options = ["--quiet", "--safe-mode=secure", "--embedded", "--attribute=showtitle", "-o-"]
    return extract_html(b"<body>" + subprocess.check_output(["asciidoctor", *options, path]))


PEERS: dict[str, tuple[str, Callable[[Path], str]]] = {
    "pptx": ("python-pptx", extract_pptx),
    "odt": ("odfdo", extract_odt),
    "epub": ("EbookLib and lxml", extract_epub),
    "ipynb": ("nbformat and pyromark", extract_notebook),
    "eml": ("email and lxml", extract_eml),
    "srt": ("pysubs2", extract_srt),
    "vtt": ("webvtt-py", extract_vtt),
    "rst": ("docutils", extract_rst),
    "adoc": ("Asciidoctor, a process per file", extract_asciidoc),
}


def read_text(path: Path) -> str:
    return "\n".join(document.text for document in simindex.read(path))


def extract_expected(directory: Path) -> dict[Path, str]:
    """Return the peer's text of each file that it can read."""
    texts = {}
    for path in sorted(directory.iterdir()):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            texts[path] = PEERS[directory.name][1](path)
    return texts


def compare_words(expected_texts: dict[Path, str]) -> tuple[Counter[str], Counter[str], int]:
    """Return the missing and the additional words, and the number of expected ones."""
    missing, additional, total = Counter[str](), Counter[str](), 0
    for path, text in expected_texts.items():
        actual, expected = count_words(read_text(path)), count_words(text)
        missing.update(expected - actual)
        additional.update(actual - expected)
        total += expected.total()
    return missing, additional, total


def measure_readers(workspace: Workspace) -> Iterator[Row]:
    for suffix, (peer, extract) in PEERS.items():
        expected_texts = extract_expected(workspace.data / "formats" / suffix)
        missing, additional, total = compare_words(expected_texts)
        note = (
            f"{len(expected_texts)} files; {1 - missing.total() / total:.2%} of the peer's "
            f"{total:,} words are found, and {additional.total() / total:.2%} more"
        )
        paths = list(expected_texts)
        pass_count = 1 if suffix in ("rst", "adoc") else 3
        seconds, peer_seconds = (
            time_calls(job, paths, pass_count).best for job in (read_text, extract)
        )
        yield Row(f"Reading a .{suffix} file", seconds, peer, peer_seconds, note)
