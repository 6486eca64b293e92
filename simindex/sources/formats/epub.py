"""The parser for EPUB. An anchor is a chapter's path in the book, with a heading's fragment."""

from collections.abc import Iterator
from typing import Any

from simindex.sources import limits
from simindex.sources.decoding import decode_declared
from simindex.sources.formats.archive import Archive, open_archive, resolve_reference
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import Block, DocumentBuilder, Heading, ParsedDocument
from simindex.sources.formats.html import extract_html_blocks
from simindex.sources.values import normalize_row

_ENCRYPTION_PATH = "META-INF/encryption.xml"
_NCX_MEDIA_TYPE = "application/x-dtbncx+xml"


def parse_epub(byte_blocks: Iterator[bytes], context: ParseContext) -> ParsedDocument:
    with open_archive(Archive, byte_blocks, context, ".epub") as archive:
        container = archive.parse_part("META-INF/container.xml")
        package_path = resolve_reference(
            "", container.findall(".//{*}rootfile")[0].attrib["full-path"]
        )
        package = archive.parse_part(package_path)
        chapter_paths, toc_paths = _list_documents(package, package_path)
        _check_encryption(archive, chapter_paths, context.name)
        labels = _read_toc_labels(archive, toc_paths)
        authors = [node.text for node in package.iterfind("{*}metadata//{*}creator") if node.text]
        builder = DocumentBuilder(normalize_row({"author": ", ".join(authors).strip()}))
        builder.set_default_title(package.findtext("{*}metadata//{*}title"))
        heading: str | None = None
        for path in chapter_paths:
            if path not in archive:
                context.add_note(f"its chapter {path} is missing")
                continue
            # A file that is not in the table of contents continues the previous section.
            heading = labels.get(path, heading)
            builder.start_section(heading, path)
            for block in _read_chapter(archive, path, context):
                if isinstance(block, Heading):
                    block = block._replace(
                        anchor=f"{path}#{block.anchor}" if block.anchor else path
                    )
                    heading = block.text
                    builder.add_blocks([block])
                else:
                    builder.add_paragraph(block)
    if not (document := builder.build_document()).text:
        raise UnreadableFileError(context.name, "a book with no text; if it is scanned, run OCR")
    return document


def _list_documents(package: Any, package_path: str) -> tuple[list[str], list[str]]:
    """Return the paths of the chapters in reading order, and those of the tables of contents."""
    paths_by_id, toc_paths = {}, []
    for item in package.iterfind("{*}manifest/{*}item"):
        path, media_type = (
            resolve_reference(package_path, item.get("href", "")),
            item.get("media-type", ""),
        )
        if media_type == _NCX_MEDIA_TYPE or "nav" in item.get("properties", "").split():
            toc_paths.append(path)
        elif "ml" in media_type:  # XHTML, HTML, SVG or DTBook, as opposed to an image.
            paths_by_id[item.get("id")] = path
    spine = (paths_by_id.get(item.get("idref")) for item in package.iterfind("{*}spine/{*}itemref"))
    return list(dict.fromkeys(filter(None, spine))), toc_paths


def _check_encryption(archive: Archive, chapter_paths: list[str], name: str) -> None:
    """A book without DRM may still list its obfuscated fonts as encrypted."""
    if _ENCRYPTION_PATH in archive:
        references = archive.parse_part(_ENCRYPTION_PATH).iter("{*}CipherReference")
        encrypted_paths = {resolve_reference("", node.get("URI", "")) for node in references}
        if not encrypted_paths.isdisjoint(chapter_paths):
            raise UnreadableFileError(name, "encrypted with DRM; use a copy without it")


def _read_toc_labels(archive: Archive, toc_paths: list[str]) -> dict[str, str]:
    """Map each chapter's path to its first label in EPUB 3's navigation or in EPUB 2's NCX."""
    for toc_path in toc_paths:
        try:
            root = archive.parse_part(toc_path)
        except KeyError, SyntaxError:
            continue  # The chapters' own headings remain.
        links = [(link.get("href", ""), link) for link in root.iterfind(".//{*}nav[1]//{*}a")]
        links += [
            (content.get("src", ""), label)
            for content in root.iterfind(".//{*}navPoint/{*}content")
            for label in content.itersiblings("{*}navLabel", preceding=True)
        ]
        first_labels = {reference.partition("#")[0]: label for reference, label in reversed(links)}
        if first_labels:
            return {
                resolve_reference(toc_path, reference): "".join(label.itertext())
                for reference, label in first_labels.items()
            }
    return {}


def _read_chapter(archive: Archive, path: str, context: ParseContext) -> list[Block]:
    markup = decode_declared(archive.read_part(path), "utf-8", context.name).removeprefix("\ufeff")
    limits.check_tree_memory(context.name, markup, "<", limits.BYTES_PER_HTML_TAG)
    return extract_html_blocks(markup, is_web_page=False)
