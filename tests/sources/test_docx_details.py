"""Word: character formatting, equations, embedded parts, and variants of the package."""

import io
import zipfile

import pytest

from simindex.errors import InputError
from simindex.sources import limits
from simindex.sources.reader import read
from tests.sources.files import read_document, write_file

TRANSITIONAL = "http://schemas.openxmlformats.org/{}/2006/{}"
STRICT = "http://purl.oclc.org/ooxml/{}/{}"
NAMESPACES = {
    "w": ("wordprocessingml", "main"),
    "m": ("officeDocument", "math"),
    "r": ("officeDocument", "relationships"),
    "a": ("drawingml", "main"),
    "dgm": ("drawingml", "diagram"),
    "c": ("drawingml", "chart"),
}
STYLES = (
    '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="Derived"><w:basedOn w:val="Secret"/></w:style>'
    '<w:style w:styleId="Cycle"><w:basedOn w:val="Cycle"/></w:style>'
    '<w:style w:styleId="Mark"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>'
)
SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'


def format_root(tag, content, uri=TRANSITIONAL):
    declarations = (f'xmlns:{prefix}="{uri.format(*path)}"' for prefix, path in NAMESPACES.items())
    return f"<{tag} {' '.join(declarations)}>{content}</{tag}>"


def create_docx(body, parts=(), uri=TRANSITIONAL):
    """`parts` are (relationship type, name, content or None). A part's name is also its id."""

    def format_relationships(entries):
        prefix = uri.format(*NAMESPACES["r"])
        items = (
            f'<Relationship Id="{name}" Target="{name}" Type="{prefix}/{type}"/>'
            for type, name, *_ in entries
        )
        return f"<Relationships>{''.join(items)}</Relationships>"

    parts = [("styles", "styles.xml", format_root("w:styles", STYLES, uri)), *parts]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(
            "_rels/.rels", format_relationships([("officeDocument", "/word/Main.xml")])
        )
        archive.writestr(
            "word/main.xml", format_root("w:document", f"<w:body>{body}</w:body>", uri)
        )
        archive.writestr("word/_rels/main.xml.rels", format_relationships(parts))
        for _, name, content in parts:
            if content is not None:
                archive.writestr(f"word/{name}", content)
    return buffer.getvalue()


def format_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def format_paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{format_run(text)}</w:p>"


def format_control(properties):
    content = f"<w:sdtContent>{format_run('x')}</w:sdtContent>"
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr>{content}</w:sdt>"


def format_field(data):
    return f"<w:r><w:fldChar><w:ffData>{data}</w:ffData></w:fldChar></w:r>"


def format_math(tag, properties="", **operands):
    children = (
        f"<m:{name}>{text if text.startswith('<') else f'<m:r><m:t>{text}</m:t></m:r>'}</m:{name}>"
        for name, text in operands.items()
    )
    return f"<m:{tag}><m:{tag}Pr>{properties}</m:{tag}Pr>{''.join(children)}</m:{tag}>"


@pytest.mark.parametrize("uri", [TRANSITIONAL, STRICT], ids=["transitional", "strict"])
@pytest.mark.parametrize(
    ("content", "text"),
    [
        (format_run("6", SUPERSCRIPT), "^6"),
        (format_run("-", SUPERSCRIPT) + format_run("12", SUPERSCRIPT), "^-12"),
        (format_run("a", '<w:rStyle w:val="Mark"/>'), "^a"),
        (format_run("th", SUPERSCRIPT), "th"),
        (format_run("2", '<w:vertAlign w:val="subscript"/>'), "_2"),
        ('<w:r><w:footnoteReference w:id="1"/></w:r>' + format_run("5"), " 5"),
        ('<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>', "μ"),
        ('<w:r><w:sym w:font="Symbol" w:char="00B1"/></w:r>', "±"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>', "✓"),
        ('<w:r><w:sym w:font="Arial" w:char="2264"/></w:r>', "≤"),
        ('<w:r><w:sym w:font="Other" w:char="F041"/></w:r>', " "),
        (format_run("m\uf0b3W\uf0b0", '<w:rFonts w:ascii="Symbol"/>'), "μ≥Ω°"),
        (format_run("x", "<w:vanish/>"), ""),
        (format_run("x", '<w:rStyle w:val="Derived"/>'), ""),
        (format_run("x", '<w:rStyle w:val="Secret"/><w:vanish w:val="0"/>'), "x"),
        (format_run("x", '<w:rStyle w:val="Cycle"/><w:webHidden/>'), "x"),
        (format_control("<w:showingPlcHdr/>"), ""),
        (format_control('<w:showingPlcHdr w:val="false"/>'), "x"),
        (format_field("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>"), "☒"),
        (
            format_field(
                '<w:ddList><w:result w:val="1"/><w:listEntry w:val="kg"/><w:listEntry w:val="lb"/>'
                "</w:ddList>"
            ),
            "lb",
        ),
        *(
            (f"<m:oMath>{equation}</m:oMath>", text)
            for equation, text in [
                (format_math("f", num="1", den="2"), " 1/2"),
                (
                    format_math("f", num="a+b", den=format_math("sSup", e="x", sup="2")),
                    "(a+b)/(x^2)",
                ),
                (format_math("rad", deg="", e="area"), "√area"),
                (format_math("d", '<m:begChr m:val="["/><m:endChr m:val="]"/>', e="x"), "[x]"),
                (format_math("nary", '<m:chr m:val="∑"/>', sub="i", sup="n", e="x"), "∑_i^n x"),
                (format_math("func", fName="sin", e="x"), " sin x"),
            ]
        ),
    ],
)
def test_inline_content_is_read_as_displayed(tmp_path, content, text, uri):
    body = f"<w:p>{format_run('10')}{content}{format_run('.')}</w:p>"
    assert read_document(tmp_path / "a.docx", create_docx(body, uri=uri)).text == f"10{text}."


def test_drop_cap_is_joined_and_hidden_paragraph_is_omitted(tmp_path):
    body = (
        format_paragraph("H", '<w:framePr w:dropCap="margin"/>')
        + format_paragraph("arvest")
        + format_paragraph("Hidden", '<w:pStyle w:val="Derived"/>')
        + format_paragraph("Framed", '<w:framePr w:dropCap="none"/>')
        + format_paragraph("End")
    )
    assert read_document(tmp_path / "a.docx", create_docx(body)).text == "Harvest\n\nFramed\n\nEnd"


CHUNK = '<w:altChunk r:id="{}"/>'
LABEL = "<a:p><a:r><a:t>Café </a:t></a:r><a:r><a:t>menu</a:t></a:r></a:p>"


@pytest.mark.parametrize(
    ("reference", "name", "content"),
    [
        (CHUNK, "a.html", "<html><title>No</title><p>Café <b>menu</b></p></html>"),
        (CHUNK, "a.dat", "<meta charset=latin1><p>Café menu".encode("latin-1")),
        (CHUNK, "a.txt", "Café menu".encode("utf-16")),
        (CHUNK, "a.rtf", r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}Caf\'e9 menu\par}"),
        (CHUNK, "a.docx", create_docx(format_paragraph("Café menu"))),
        (
            CHUNK,
            "a.mht",
            'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\n'
            "Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n"
            "\n<p>Caf=C3=A9 me=\nnu</p>\n--b--\n",
        ),
        (
            '<w:p><w:r><dgm:relIds r:dm="{}"/></w:r></w:p>',
            "a.xml",
            format_root("dgm:dataModel", LABEL),
        ),
        ('<w:p><w:r><c:chart r:id="{}"/></w:r></w:p>', "a.xml", format_root("c:chartSpace", LABEL)),
    ],
    ids=["html", "latin-1", "text", "rtf", "docx", "mht", "diagram", "chart"],
)
def test_embedded_part_is_read_in_place(tmp_path, reference, name, content):
    body = format_paragraph("Before") + reference.format(name) + format_paragraph("After")
    document = read_document(tmp_path / "a.docx", create_docx(body, [("part", name, content)]))
    assert document.text == "Before\n\nCafé menu\n\nAfter"


def test_missing_parts_do_not_affect_the_body(tmp_path):
    parts = [("image", "../NULL", None), ("footnotes", "f.xml", "<a"), ("aFChunk", "a.htm", None)]
    content = create_docx(format_paragraph("Body") + CHUNK.format("a.htm"), parts)
    reader = read(write_file(tmp_path / "a.docx", content))
    assert [document.text for document in reader] == ["Body"]
    assert [message.split("'")[1] for _, message in reader.notes] == ["word/a.htm", "word/f.xml"]


def test_size_limit_counts_each_use_of_an_embedded_document(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_TEXT_SIZE", 100_000)
    parts = [("aFChunk", "a.docx", create_docx(format_paragraph("word " * 2000)))]
    assert read_document(tmp_path / "a.docx", create_docx(CHUNK.format("a.docx"), parts)).text
    with pytest.raises(InputError, match="larger than the limit"):
        read_document(tmp_path / "a.docx", create_docx(CHUNK.format("a.docx") * 10, parts))
