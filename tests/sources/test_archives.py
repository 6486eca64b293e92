"""The formats in a ZIP container: PowerPoint, OpenDocument text, EPUB, and Word's variants."""

import io
import random
import zipfile

import docx
import pptx
import pytest

from simindex.errors import InputError
from simindex.sources import limits
from simindex.sources.reader import read
from tests.sources.files import get_outline, get_skip_reasons, read_document, write_file, write_tree

ODF_NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
    for prefix in ("office", "text", "style", "table")
)


def create_zip(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def save_to_bytes(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def create_odt_members(body, styles="", doctype=""):
    return {
        "content.xml": f"{doctype}<office:document-content {ODF_NAMESPACES}>"
        f"<office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:text>{body}</office:text></office:body></office:document-content>"
    }


EPUB_MEMBERS = {
    "META-INF/container.xml": '<container><rootfile full-path="OPS/book.opf"/></container>',
    "OPS/book.opf": """<package xmlns="http://www.idpf.org/2007/opf" xmlns:dc="dc">
        <metadata><dc:title>Tides</dc:title><dc:creator>Harbor Office</dc:creator></metadata>
        <manifest>
          <item id="b" href="text/part%202.xhtml" media-type="application/xhtml+xml"/>
          <item id="a" href="one.xhtml" media-type="application/xhtml+xml"/>
          <item id="n" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>
        </manifest>
        <spine><itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></spine></package>""",
    "OPS/nav.xhtml": '<html><nav><a href="text/part%202.xhtml#top">Ebb</a></nav></html>',
    "OPS/one.xhtml": '<title/><body><header><h1 id="f">Flood</h1></header><p>Café&nbsp;rises.</p>',
    "OPS/text/part 2.xhtml": "<p>It falls.</p>".encode("utf-16"),
}


@pytest.fixture(scope="module")
def presentation():
    deck = pptx.Presentation()
    for title, body in [("Costs", "Toner is dear"), ("", ""), ("Budget", "First line\vsecond")]:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    slide.notes_slide.notes_text_frame.text = "Speak slowly"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "In a cell"
    box = slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9)
    box.text_frame.text = "10"
    exponent = box.text_frame.paragraphs[0].add_run()
    exponent.text = "6"
    exponent.font._element.set("baseline", "30000")
    for text, font in [(" or 5 ", "Arial"), ("m", "Symbol"), ("g", "Arial")]:
        run = box.text_frame.paragraphs[0].add_run()
        run.text, run.font.name = text, font
    slide_ids = deck.element.sldIdLst
    slide_ids[:] = reversed(slide_ids)
    return save_to_bytes(deck)


def test_slides_are_pages_in_presentation_order(tmp_path, presentation):
    document = read_document(tmp_path / "a.pptx", presentation)
    assert document.metadata == {"title": "Budget"}
    assert [(item.heading, item.page) for item in document.sections] == [
        ("Budget", 1),
        ("Costs", 3),
    ]
    assert document.text.split("\n\n") == [
        *("Budget", "First line\nsecond", "In a cell", "10^6 or 5 μg", "Speak slowly"),
        *("Costs", "Toner is dear"),
    ]


def test_a_damaged_slide_is_skipped_with_a_note(tmp_path, presentation):
    with zipfile.ZipFile(io.BytesIO(presentation)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members = {name: b"<" if b"Budget" in data else data for name, data in members.items()}
    reader = read(write_file(tmp_path / "a.pptx", create_zip(members)))
    assert [document.text for document in reader] == ["Costs\n\nToner is dear"]
    assert [note for _, note in reader.notes] == ["slide 1 is damaged, and was skipped"]


def test_odt(tmp_path):
    styles = """<style:style style:name="P1" style:parent-style-name="Title"/>
        <style:style style:name="T1"><style:text-properties style:text-position="super 58%"/>
        </style:style>
        <style:style style:name="T2"><style:text-properties text:display="none"/></style:style>"""
    body = """<text:tracked-changes><text:p>deleted</text:p></text:tracked-changes>
        <text:p text:style-name="P1">Lease</text:p>
        <text:table-of-content><text:p>Rent 1</text:p></text:table-of-content>
        <text:h text:outline-level="2"><text:bookmark text:name="rent"/>Rent</text:h>
        <text:p>Pay<text:s text:c="999999999"/>100<text:note><text:note-citation>2
        </text:note-citation><text:note-body><text:p>In euros.</text:p></text:note-body></text:note>
        per 10<text:span text:style-name="T1">2</text:span><office:annotation><text:p>comment
        </text:p></office:annotation><text:span text:style-name="T2">hidden</text:span>.</text:p>
        <table:table><table:table-cell><text:p>A cell</text:p></table:table-cell></table:table>"""
    document = read_document(tmp_path / "a.odt", create_zip(create_odt_members(body, styles)))
    assert document.metadata == {"title": "Lease"}
    assert get_outline(document) == [("Lease", None), ("Rent", "rent")]
    assert document.text == "Lease\n\nRent\n\nPay 100 per 10^2.\n\nIn euros.\n\nA cell"


def test_epub_chapters_follow_the_spine(tmp_path):
    document = read_document(tmp_path / "a.epub", create_zip(EPUB_MEMBERS))
    assert document.metadata == {"author": "Harbor Office", "title": "Tides"}
    assert document.text == "Flood\n\nCafé rises.\n\nIt falls."
    assert get_outline(document) == [("Flood", "OPS/one.xhtml#f"), ("Ebb", "OPS/text/part 2.xhtml")]


@pytest.mark.parametrize(
    ("suffix", "content_type"),
    [
        ("docm", "application/vnd.ms-word.document.macroEnabled"),
        ("dotx", "application/vnd.openxmlformats-officedocument.wordprocessingml.template"),
    ],
)
def test_word_templates_and_macro_enabled_files(tmp_path, suffix, content_type):
    (word_document := docx.Document()).add_heading("Minutes")
    with zipfile.ZipFile(io.BytesIO(save_to_bytes(word_document))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["[Content_Types].xml"] = members["[Content_Types].xml"].replace(
        b"application/vnd.openxmlformats-officedocument.wordprocessingml.document.main",
        f"{content_type}.main".encode(),
    )
    document = read_document(tmp_path / f"a.{suffix}", create_zip(members))
    assert (document.text, get_outline(document)) == ("Minutes", [("Minutes", None)])


def test_external_entities_are_not_resolved(tmp_path):
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{write_file(tmp_path / "b", "secret").as_uri()}">]>'
    members = create_odt_members("<text:p>one&e; two</text:p>", doctype=doctype)
    assert read_document(tmp_path / "a.odt", create_zip(members)).text == "one two"


def test_unreadable_files_are_skipped_and_listed(tmp_path, presentation):
    entities = "".join(f'<!ENTITY e{depth} "{f"&e{depth + 1};" * 10}">' for depth in range(12))
    doctype = f'<!DOCTYPE a [{entities}<!ENTITY e12 "ha">]>'
    encryption = '<encryption><CipherReference URI="OPS/one.xhtml"/></encryption>'
    files = {
        "bzip2.odt": create_zip(create_odt_members("<text:p>a</text:p>"), zipfile.ZIP_BZIP2),
        "drm.epub": create_zip(EPUB_MEMBERS | {"META-INF/encryption.xml": encryption}),
        "entities.odt": create_zip(create_odt_members("<text:p>&e0;</text:p>", doctype=doctype)),
        "old.ppt": b"\xd0\xcf\x11\xe0" + bytes(99),
        "other.epub": presentation,
        "truncated.pptx": presentation[:-99],
    }
    write_tree(tmp_path, files)
    reader = read(tmp_path)
    assert list(reader) == []
    assert get_skip_reasons(reader, tmp_path) == {
        "bzip2.odt": "a damaged .odt file",
        "drm.epub": "encrypted with DRM",
        "entities.odt": "a damaged .odt file",
        "old.ppt": "encrypted, or in an old binary format",
        "other.epub": "a damaged .epub file",
        "truncated.pptx": "a damaged .pptx file",
    }


def test_corrupted_files_never_abort_a_directory(tmp_path, presentation):
    generator = random.Random(0)
    odt = create_zip(create_odt_members("<text:p>a</text:p>"))
    for suffix, data in {
        "pptx": presentation,
        "epub": create_zip(EPUB_MEMBERS),
        "odt": odt,
    }.items():
        for number in range(40):
            corrupted = bytearray(data)
            corrupted[generator.randrange(len(data))] ^= 1 << generator.randrange(8)
            write_file(tmp_path / f"{number}.{suffix}", bytes(corrupted))
    reader = read(tmp_path)
    assert len(list(reader)) + len(reader.skipped) == 120


def test_decompressed_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_TEXT_SIZE", limits.MIB)
    members = create_odt_members(f"<text:p>{'a' * limits.MIB}</text:p>")
    with pytest.raises(InputError, match="decompressed, is larger than the limit of 1 MiB"):
        read_document(tmp_path / "a.odt", create_zip(members))
