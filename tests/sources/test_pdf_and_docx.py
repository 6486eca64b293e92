"""PDF and Word."""

import io
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from simindex.sources.reader import read
from tests.sources.files import read_document

FULL_LINE = "The quick brown fox jumps over the lazy dog and then it"


def create_pdf(pages, title="", outline=(), trailer=""):
    """Create an uncompressed PDF. A line is a text, (text, font size), or "" for a gap."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines 5 0 R>>",
        "<</Type/Pages/Count {}/Kids[{}]>>".format(
            len(pages), " ".join(f"{6 + 2 * index} 0 R" for index in range(len(pages)))
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<</Title({title})>>",
        f"<</First {6 + 2 * len(pages)} 0 R>>" if outline else "<<>>",
    ]
    for lines in pages:
        sized_lines = [line if isinstance(line, tuple) else (line, 10) for line in lines]
        stream = "\n".join(
            f"BT /F {size} Tf 72 {720 - 14 * index} Td ({text}) Tj ET"
            for index, (text, size) in enumerate(sized_lines)
        )
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    for number, (name, page) in enumerate(outline, 1):
        next_entry = f"/Next {len(objects) + 2} 0 R" * (number < len(outline))
        objects.append(f"<</Title({name})/Dest[{4 + 2 * page} 0 R/Fit]{next_entry}>>")
    body, xref_table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        xref_table += f"{len(body):010} 00000 index \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer_entry = f"trailer<</Size {len(objects) + 1}/Root 1 0 R/Info 4 0 R{trailer}>>"
    return f"{body}{xref_table}{trailer_entry}\nstartxref\n{len(body)}\n%%EOF".encode()


def get_section_texts(document):
    ends = [section.start for section in document.sections[1:]] + [None]
    return [
        (section.heading, section.page, document.text[section.start : end].strip())
        for section, end in zip(document.sections, ends, strict=True)
    ]


@pytest.mark.parametrize("name", ["a.pdf", "download"])
def test_pdf_lines_and_hyphenated_words_are_joined(tmp_path, name):
    first = [
        f"{FULL_LINE} has infor-",
        f"mation. {FULL_LINE} is well-",
        f"known. {FULL_LINE} is Anglo-",
        "Saxon.",
    ]
    second = [
        f"A well-known fox. {FULL_LINE}",
        f"Sleeps. {FULL_LINE} rests.",
        "",
        f"{FULL_LINE} goes un-",
    ]
    document = read_document(
        tmp_path / name, create_pdf([first + second, ["derground at last."]], "Foxes")
    )
    assert document.metadata == {"title": "Foxes"}
    assert get_section_texts(document) == [
        (
            None,
            1,
            f"{FULL_LINE} has information. {FULL_LINE} is well-known. "
            f"{FULL_LINE} is Anglo-Saxon.\n\n"
            f"A well-known fox. {FULL_LINE} Sleeps. {FULL_LINE} rests.\n\n"
            f"{FULL_LINE} goes underground",
        ),
        (None, 2, "at last."),
    ]


def test_pdf_outline_provides_headings(tmp_path):
    pages = [["1 Foxes", FULL_LINE, "", "2 Dogs", "Bark."], [], ["Still dogs."], ["Meow."], []]
    outline = [("Foxes", 1), ("2 Dogs", 1), ("Cats", 4)]
    assert get_section_texts(
        read_document(tmp_path / "a.pdf", create_pdf(pages, outline=outline))
    ) == [
        ("Foxes", 1, f"1 Foxes\n\n{FULL_LINE}"),
        ("2 Dogs", 1, "2 Dogs\n\nBark."),
        ("2 Dogs", 3, "Still dogs."),
        ("Cats", 4, "Meow."),
    ]


def test_pdf_font_size_provides_headings_and_title(tmp_path):
    page = [("Field guide", 20), "", ("Foxes", 14), FULL_LINE]
    document = read_document(tmp_path / "a.pdf", create_pdf([page], "Microsoft Word - guide.doc"))
    assert document.metadata == {"title": "Field guide"}
    assert get_section_texts(document) == [
        ("Field guide", 1, "Field guide"),
        ("Foxes", 1, f"Foxes\n\n{FULL_LINE}"),
    ]


def test_pdf_running_headers_and_page_numbers_are_removed(tmp_path):
    pages = [["Field guide", "", f"Fox {index}.", "", str(index)] for index in (1, 2, 3)]
    assert read_document(tmp_path / "a.pdf", create_pdf(pages)).text.split("\n\n") == (
        ["Field guide", "Fox 1.", "Fox 2.", "Fox 3."]
    )
    pages = [
        [f"Invoice {1000 + index}", "", "Paid.", "", f"Sum {7 * index}"] for index in (1, 2, 3)
    ]
    assert (
        "Invoice 1003\n\nPaid.\n\nSum 21"
        in read_document(tmp_path / "a.pdf", create_pdf(pages)).text
    )


def test_pdf_parsing_is_thread_safe(tmp_path):
    expected = read_document(
        tmp_path / "a.pdf", create_pdf([[FULL_LINE] * 30, [FULL_LINE.upper()] * 30] * 2)
    )
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(list, [read(tmp_path) for _ in range(24)])) == [[expected]] * 24


def test_unreadable_documents_are_skipped_with_reasons(tmp_path):
    key = f"<{'ab' * 32}>"
    encryption = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O{key}/U{key}>>/ID[{key}{key}]"
    files = {
        "a.pdf": (create_pdf([[], []]), "scanned"),
        "b.pdf": (create_pdf([[FULL_LINE]], trailer=encryption), "encrypted"),
        "c.pdf": (create_pdf([[FULL_LINE]])[:200], "damaged"),
        "d.docx": (b"PK\x03\x04 truncated", "damaged"),
        "e.docx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "encrypted"),
        "f.rtf": (rb"{\rtf1\ansi Text}", "Rich Text"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "g.pdf").write_bytes(create_pdf([[FULL_LINE]]))
    for reader in read(tmp_path), read(sorted(tmp_path.iterdir())):
        assert [document.text for document in reader] == [FULL_LINE]
        for (path, reason), (name, (_, expected_reason)) in zip(
            reader.skipped, files.items(), strict=True
        ):
            assert path.endswith(name)
            assert expected_reason in reason


@pytest.mark.parametrize(
    ("stored_title", "title"), [("", "Handbook"), ("Staff rules", "Staff rules")]
)
def test_docx_text_sections_and_title(tmp_path, stored_title, title):
    def create_element(tag, content):
        return parse_xml(f"<w:{tag} {nsdecls('w')}>{content}</w:{tag}>")

    source = docx.Document()
    source.core_properties.title = stored_title
    source.add_heading("Handbook", 0)
    source.add_paragraph("Leave 1", source.styles.add_style("toc 1", 1))
    heading = source.add_heading("Leave", 1)._p
    heading.append(parse_xml(f'<w:bookmarkStart {nsdecls("w")} w:id="1" w:name="leave"/>'))
    paragraph = source.add_paragraph("Take\t")._p
    paragraph.append(create_element("del", "<w:r><w:delText>20</w:delText></w:r>"))
    paragraph.append(create_element("ins", "<w:r><w:t>30</w:t></w:r>"))
    paragraph.append(
        create_element("r", "<w:txbxContent><w:p><w:r><w:t>Box</w:t></w:r></w:p></w:txbxContent>")
    )
    source.add_table(1, 2).cell(0, 1).text = "Cell"
    derived_style = source.styles.add_style("Mine", 1)
    derived_style.base_style = source.styles["Heading 2"]
    source.add_paragraph("Pay", derived_style)
    source.save(content := io.BytesIO())
    document = read_document(tmp_path / "a.docx", content.getvalue())
    assert document.metadata == {"title": title}
    assert document.sections[1].anchor == "leave"
    assert get_section_texts(document) == [
        ("Handbook", None, "Handbook"),
        ("Leave", None, "Leave\n\nTake\t30\n\nBox\n\nCell"),
        ("Pay", None, "Pay"),
    ]
