"""PDF: form values, positioned glyphs, rotation, and partial damage."""

import pytest

from simindex.sources.reader import read
from tests.sources.files import read_document, write_file
from tests.sources.test_pdf_and_docx import FULL_LINE, create_pdf, get_section_texts


def create_page(stream, page_entries="", annotations=(), has_form=True):
    """Create a one-page PDF with the fonts /F (Helvetica) and /S (Symbol, as Word maps it)."""
    references = " ".join(f"{8 + index} 0 R" for index in range(len(annotations)))
    form = f"/AcroForm<</Fields[{references}]>>" if annotations and has_form else ""
    character_map = "1 beginbfchar <6D> <F06D> endbfchar"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 800 800]/Contents 4 0 R"
        f"/Resources<</Font<</F 5 0 R/S 6 0 R>>>>/Annots[{references}]{page_entries}>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Symbol/ToUnicode 7 0 R>>",
        f"<</Length {len(character_map)}>>stream\n{character_map}\nendstream",
        *(f"<</Type/Annot{entries}>>" for entries in annotations),
    ]
    # PDFium reconstructs the cross-reference table.
    body = "".join(f"{number} 0 obj\n{item}\nendobj\n" for number, item in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("cp1252")


WIDGET = "/Subtype/Widget/T(field)"


@pytest.mark.parametrize("has_form", [True, False])
@pytest.mark.parametrize(
    ("entries", "value"),
    [
        (f"{WIDGET}/FT/Tx/V(Ingrid\\rOkafor)", "Ingrid Okafor"),
        (f"{WIDGET}/FT/Tx/V<FEFF0141006F0064017A>", "Łodź"),
        (f"{WIDGET}/FT/Ch/Ff 131072/Opt[[(FR)(France)][(DE)(Germany)]]/V(DE)", "Germany"),
        (f"{WIDGET}/FT/Ch/Ff 393216/Opt[(France)]/V(Peru)", "Peru"),
        (f"{WIDGET}/FT/Ch/Ff 2097152/Opt[(Tea)(Milk)(Rum)]/V[(Tea)(Rum)]", "Tea, Rum"),
        (f"{WIDGET}/FT/Btn/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>", "☒"),
        (f"{WIDGET}/FT/Btn/Ff 32768/V/Married/AS/Married/AP<</N<</Married 4 0 R>>>>", "☒ Married"),
        (f"{WIDGET}/FT/Btn/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>", ""),
        (f"{WIDGET}/FT/Tx/Ff 8192/V(password)", ""),
        (f"{WIDGET}/FT/Tx/F 2/V(hidden)", ""),
        ("/Subtype/FreeText/Contents(Typed in)", "Typed in"),
    ],
)
def test_form_value_follows_its_label(tmp_path, entries, value, has_form):
    stream = "BT /F 12 Tf 72 700 Td (Answer:) Tj 0 -40 Td (Signed.) Tj ET"
    content = create_page(stream, "", [f"{entries}/Rect[200 695 500 715]"], has_form)
    text = read_document(tmp_path / "a.pdf", content).text
    assert text.split() == ["Answer:", *value.split(), "Signed."]


def test_values_of_a_scanned_form_are_read_from_top_to_bottom(tmp_path):
    fields = [
        f"/Subtype/Widget/T({name})/FT/Tx/V({name})/Rect[{x} {y} {x + 90} {y + 20}]"
        for name, x, y in [("c", 50, 600), ("b", 300, 700), ("a", 100, 700)]
    ]
    assert read_document(tmp_path / "a.pdf", create_page("", "", fields)).text.split() == [*"abc"]


def format_raised(text, size=8):
    return f"/F {size} Tf 4 Ts ({text}) Tj /F 12 Tf 0 Ts"


@pytest.mark.parametrize(
    ("operators", "text"),
    [
        ("[(by M) -111 (¨) 444 (uller)] TJ", "by Müller"),
        ("[(caf) -111 (´) 444 (e au lait)] TJ", "café au lait"),
        ("[(Franc) 416 (¸) -83 (ois)] TJ", "François"),
        ("(it´s a `name` here) Tj", "it´s a `name` here"),
        ("(Take 5 ) Tj /S 12 Tf (m) Tj /F 12 Tf (g) Tj", "Take 5 μg"),
        (f"(of 10) Tj {format_raised(6)} ( cells) Tj", "of 10^6 cells"),
        (f"(of 10) Tj {format_raised(-12, 12)} ( m) Tj", "of 10^-12 m"),
        (f"(2) Tj {format_raised(128)}", "2^128"),
        ("(of 10) Tj /F 7 Tf 6 Ts (6) Tj /F 12 Tf 0 Ts ( cells) Tj", "of 10^6 cells"),
        (f"(aquifers) Tj {format_raised('a')} ( hold) Tj", "aquifers^a hold"),
        (f"{format_raised(1)} (See above) Tj", "1 See above"),
        (f"(the 21) Tj {format_raised('st')} ( day) Tj", "the 21st day"),
        ("(H) Tj /F 8 Tf -2 Ts (2) Tj /F 12 Tf 0 Ts (O) Tj", "H2O"),
    ],
)
def test_positioned_glyphs_keep_their_meaning(tmp_path, operators, text):
    content = create_page(f"BT /F 12 Tf 400 400 Td {operators} ET")
    assert read_document(tmp_path / "a.pdf", content).text == text


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["1 0 0 1", "0 1 -1 0", "-1 0 0 -1", "0 -1 1 0"])
def test_text_is_independent_of_rotation(tmp_path, rotation, matrix):
    stream = (
        f"BT /F 12 Tf {matrix} 400 400 Tm (The ware) Tj (house ) Tj (closes) Tj 0 -14 Td "
        "(on the last Friday.) Tj 0 -40 Td (It opens ) Tj (on Monday.) Tj ET"
    )
    document = read_document(tmp_path / "a.pdf", create_page(stream, f"/Rotate {rotation}"))
    assert document.text == "The warehouse closes on the last Friday.\n\nIt opens on Monday."


@pytest.mark.parametrize(
    ("head", "tail", "context", "word"),
    [
        ("insulin", "resistant", FULL_LINE, "insulin-resistant"),
        ("[evidence", "based]", FULL_LINE, "[evidence-based]"),
        ("there", "fore", FULL_LINE, "therefore"),
        ("name", "server", f"{FULL_LINE} nameserver", "nameserver"),
        ("phospho", "rylation", FULL_LINE, "phosphorylation"),
        ("Hand", "ball", "Wir spielen jeden Abend mit unseren Freunden", "Handball"),
        ("Winter", "sport", "Wir treiben jeden Abend mit unseren Freunden", "Wintersport"),
    ],
)
def test_hyphen_is_kept_only_in_a_compound(tmp_path, head, tail, context, word):
    content = create_pdf([[f"{context} {head}-", f"{tail} {context}"]])
    assert read_document(tmp_path / "a.pdf", content).text == f"{context} {word} {context}"


@pytest.mark.parametrize(
    ("title", "is_placeholder"),
    [
        *((title, True) for title in (r"\(anonymous\)", "untitled", "Untitled-1", "Document1")),
        *((title, True) for title in ("PowerPoint Presentation", "Microsoft Word - v2", "a.indd")),
        *((title, True) for title in ("Untitled document", "Slide 1", "unspecified", "-")),
        *((title, False) for title in ("Untitled Goose Game", "1984", "Word", "Document control")),
    ],
)
def test_placeholder_title_is_replaced_by_the_heading(tmp_path, title, is_placeholder):
    document = read_document(tmp_path / "a.pdf", create_pdf([[("Rules", 20), FULL_LINE]], title))
    assert document.metadata["title"] == ("Rules" if is_placeholder else title)


def test_damaged_page_is_left_out_with_a_note(tmp_path):
    content = create_pdf([["One."], ["Two."], ["Three."]]).replace(b" 8 0 R ", b" 99 0 R", 1)
    reader = read(write_file(tmp_path / "a.pdf", content.replace(b"0 R10", b"0 R 10")))
    assert get_section_texts(*reader) == [(None, 1, "One."), (None, 3, "Three.")]
    assert [message for _, message in reader.notes] == ["damaged pages were left out: page 2"]


@pytest.mark.parametrize("entry", [(r"\376\377\330\000", 1), ("Lost", 40)])
def test_damaged_bookmark_is_left_out_with_a_note(tmp_path, entry):
    content = create_pdf([["One."], ["Two."]], r"\376\377\330\000", [entry, ("Second", 2)])
    reader = read(write_file(tmp_path / "a.pdf", content))
    assert get_section_texts(*reader) == [(None, 1, "One."), ("Second", 2, "Two.")]
    assert [message for _, message in reader.notes] == ["damaged bookmarks were left out: 1"]
