"""CSV, TSV, JSON and workbooks."""

import csv
import datetime
import io
import json
import unicodedata
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex.errors import InputError
from simindex.results import Document
from simindex.sources import decompression
from simindex.sources.reader import read
from tests.sources.files import get_ids, write_file

CLEAN_CSV = 'id,text,team\n007,"Größe für das Café, bitte",büro\nT-2,"Reset my\n""password""",\n'
DOCUMENTS = [
    Document("Größe für das Café, bitte", "007", {"team": "büro"}),
    Document('Reset my\n"password"', "T-2"),
]
OBJECTS = [
    {"id": document.id, "text": document.text, **document.metadata} for document in DOCUMENTS
]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.encode("utf-8-sig"),
        CLEAN_CSV.encode("utf-16"),
        CLEAN_CSV.encode("cp1252"),
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        unicodedata.normalize("NFD", CLEAN_CSV),
        "Tickets,,\nExported,today\n\n" + CLEAN_CSV + ",,\n\n",
        CLEAN_CSV.replace("id,text", "ID,Text"),
        CLEAN_CSV + "id,text,team\n",
        'sep=;\nid;text;team\n007;Größe für das Café, bitte;büro\nT-2;"Reset my\n""password""";\n',
    ],
)
def test_csv_variants_give_the_same_documents(tmp_path, content):
    assert list(read(write_file(tmp_path / "t.csv", content))) == DOCUMENTS


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(OBJECTS),
        json.dumps(OBJECTS, indent=2),
        json.dumps({"count": 2, "results": OBJECTS}, indent=2),
        "\n\n".join(map(json.dumps, OBJECTS)),
        json.dumps(OBJECTS[0]) + "\n" + json.dumps({"ID": "T-2", "Text": DOCUMENTS[1].text}),
    ],
)
def test_json_layouts_give_the_same_documents(tmp_path, monkeypatch, content):
    monkeypatch.setattr(decompression, "BLOCK_SIZE", 16)
    assert list(read(write_file(tmp_path / "t.json", content))) == DOCUMENTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", 'id,text\n1,"a\nb"\n1,c\n', "t.csv, line 4: the id '1'"),
        ("t.csv", "id,text\n1,a\n2,b,c\n", "line 3: 3 field"),
        ("t.csv", "id,text\n1,a\nb\n", "line 3: 1 field"),
        ("t.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: unexpected end"),
        ("t.csv", "subject,body\na,b\n", "'subject', 'body'"),
        ("t.csv", "text,id,id\nx,y,z\n", "several columns 'id'"),
        ("t.csv", "the printer is offline\nreset my password\n", "no header"),
        ("t.jsonl", '{"text":"a"}\n{"text":"b"}\n{"text":}\n', "line 3: invalid JSON"),
        ("t.jsonl", '{"id":1,"text":"a"}\n\n{"id":"1","text":"b"}', "line 3: the id"),
        ("t.jsonl", '{"text":"\\ud83d"}', "line 1: .* unpaired surrogate U.D83D"),
        ("t.jsonl", '{"text":"a","b":' + "[" * 200 + "]" * 200 + "}", "100 levels"),
        ("t.json", '[{"text":"a","b":' + "[" * 9000 + "]" * 9000 + "}]", "100 levels"),
        ("t.json", "[" * 1_000_000, "100 levels"),
        ("t.json", '[{"text":"a"}', "closing bracket"),
        ("t.xlsx", "id,text\n", "not a readable workbook"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_table_error_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read(write_file(tmp_path / name, content)))


def test_columns_are_named_or_inferred(tmp_path):
    path = write_file(tmp_path / "t.csv", "Nr,Art,Meldung\n1,neu,Der Drucker streikt\n2,,\n")
    named = read(path, text=["art", "MELDUNG"], id="nr")
    cells = {"Art": "neu", "Meldung": "Der Drucker streikt"}
    assert list(named) == [Document("neu\nDer Drucker streikt", "1", cells), Document("", "2")]
    assert next(iter(read(path))) == Document(
        "Der Drucker streikt", None, {"Nr": "1", "Art": "neu"}
    )


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (
            "Summary,Issue key,Labels,Labels\nNo toner,IT-1,a, b\nJam,IT-2,,c\nSlow,IT-3,,\n",
            {"id": "issue key"},
            [
                Document("No toner", "IT-1", {"Labels": ["a", "b"]}),
                Document("Jam", "IT-2", {"Labels": ["c"]}),
                Document("Slow", "IT-3"),
            ],
        ),
        ("Comment,n,Comment\na,1,b\n", {}, [Document("a\nb", None, {"n": "1"})]),
        (
            "Title,Body (HTML),SEO Title\n"
            "Lamp,<p>A <strong>red</strong> lamp</p><p>Tea &amp; cake</p>,Buy the red lamp\n"
            "Cup,,\n",
            {},
            [
                Document(
                    "A red lamp\n\nTea & cake",
                    None,
                    {"Title": "Lamp", "SEO Title": "Buy the red lamp"},
                ),
                Document("Cup", None, {"Title": "Cup"}),
            ],
        ),
        (
            "text\nIs <b>x</b> bold?\na < b\nList<T>\n<div>Mail</div>\nc\n",
            {},
            list(map(Document, ["Is <b>x</b> bold?", "a < b", "List<T>", "Mail", "c"])),
        ),
        (
            'id,text,ISBN,ISBN13,sum\n="07",Emma,"=""0141026162""","=""""",=1+1\n',
            {},
            [Document("Emma", "07", {"ISBN": "0141026162", "sum": "=1+1"})],
        ),
        (
            "lang,kind,text\nid,question,Apa kabar\nen,answer,Fine\n",
            {},
            [
                Document("Apa kabar", None, {"lang": "id", "kind": "question"}),
                Document("Fine", None, {"lang": "en", "kind": "answer"}),
            ],
        ),
        ("id,text,team,x\n 7 ,a, it\xa0, \n", {}, [Document("a", "7", {"team": "it"})]),
    ],
    ids=["Jira", "repeated text", "Shopify", "tags as words", "Goodreads", "header", "padding"],
)
def test_exported_cells_are_cleaned(tmp_path, content, options, expected):
    path = write_file(tmp_path / "t.csv", content)
    documents = list(read(path, **options))
    assert documents == expected
    assert {document.origin[:2] for document in documents} == {(path.resolve().as_posix(), True)}


def test_out_of_range_dates_and_durations_keep_their_values(tmp_path):
    cells = [
        (1709251200, "[h]:mm:ss", 1709251200),
        (datetime.date(1850, 3, 5), "yyyy-mm-dd", "1850-03-05"),
        (-0.25, "h:mm", "-6:00:00"),
        (0.25, "h:mm", "06:00:00"),
        (1e300, "[h]:mm", 1e300),
        (1.5, "[h]:mm:ss", "1 day, 12:00:00"),
    ]
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "value", "day"])
    for value, number_format, _ in cells:
        workbook.active.append(["a", value, datetime.date(2024, 3, 5)])
        workbook.active.cell(workbook.active.max_row, 2).number_format = number_format
    workbook.save(tmp_path / "t.xlsx")
    assert [document.metadata for document in read(tmp_path / "t.xlsx")] == [
        {"value": value, "day": "2024-03-05"} for _, _, value in cells
    ]


def test_unquoted_tsv_is_detected(tmp_path):
    path = write_file(tmp_path / "t.tsv", 'id\ttext\n1\t"Hi" she said\n')
    assert list(read(path)) == [Document('"Hi" she said', "1")]


def test_long_field_does_not_change_the_global_csv_limit(tmp_path):
    original_limit = csv.field_size_limit()
    (document,) = read(write_file(tmp_path / "t.csv", "text\n" + "a" * (original_limit + 1)))
    assert len(document.text) == original_limit + 1
    assert csv.field_size_limit() == original_limit


def test_workbook_skips_sheets_without_text_and_rejects_duplicate_ids(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["B3"] = "Tickets"
    workbook.active.append([None, "id", "text", "opened", "price"])
    workbook.active.append([None, 7.0, "Toner", datetime.date(2024, 3, 5), 1.5])
    sums_sheet = workbook.create_sheet("Sums")
    sums_sheet.append(["a", "b"])
    sums_sheet.append([1, 2])
    workbook.save(tmp_path / "t.xlsx")
    reader = read(tmp_path / "t.xlsx")
    assert list(reader) == [Document("Toner", "7", {"opened": "2024-03-05", "price": 1.5})]
    assert "Sums" in reader.skipped[0][1]
    workbook.active.append([None, "7", "Ink"])
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 6: the id '7'"):
        list(read(tmp_path / "t.xlsx"))


@given(st.lists(st.text('aé ,;|\t"\n', min_size=1), min_size=1), st.sampled_from(",;|\t"))
def test_csv_and_jsonl_round_trip(tmp_path_factory, texts, delimiter):
    rows = [{"id": f"0{number}", "text": text} for number, text in enumerate(texts)]
    table = io.StringIO()
    writer = csv.DictWriter(table, ["id", "text"], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    directory = tmp_path_factory.getbasetemp()
    lines = "\n".join(map(json.dumps, rows))
    for path in (
        write_file(directory / "p.csv", table.getvalue()),
        write_file(directory / "p.jsonl", lines),
    ):
        assert list(read(path)) == [Document(**row) for row in rows]


def create_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_xlsx_with_truncated_second_sheet():
    workbook = openpyxl.Workbook()
    for number, sheet in enumerate([workbook.active, workbook.create_sheet()]):
        sheet.append(["id", "text"])
        sheet.append([number, "Toner"])
    workbook.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/worksheets/sheet2.xml"] = members["xl/worksheets/sheet2.xml"][:-150]
    return create_zip(members)


# A BrtBeginSst record of length 0 makes calamine panic.
PANICKING_XLSB = create_zip({"xl/workbook.bin": b"abcd", "xl/sharedStrings.bin": b"\x9f\x01\x00"})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xlsb", PANICKING_XLSB, "out of range"),
        ("a.xlsb", PANICKING_XLSB.replace(b"abcd", b"abce"), "CRC-32"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), ""),
        ("a.xlsx", create_xlsx_with_truncated_second_sheet(), ""),
    ],
    ids=["panic", "checksum", "OLE header", "second sheet"],
)
def test_damaged_workbook_is_skipped_as_a_whole(tmp_path, name, content, cause):
    path = write_file(tmp_path / name, content)
    write_file(tmp_path / "b.csv", "id,text\n0,Printer\n")
    reader = read(tmp_path)
    assert get_ids(reader) == ["0"]
    ((skipped_path, reason),) = reader.skipped
    assert skipped_path == path.as_posix()
    assert reason.startswith("not a readable workbook")
    assert cause in reason
    with pytest.raises(InputError, match="not a readable workbook"):
        list(read(path))


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('a"\\\né\N{GRINNING FACE}', min_size=1),
    lambda children: st.lists(children, max_size=3),
    max_leaves=6,
)


@given(st.lists(JSON_VALUES, min_size=1, max_size=4), st.integers(1, 40))
def test_json_parsing_is_independent_of_block_boundaries(tmp_path_factory, values, block_size):
    rows = [{"text": "a", "values": [value]} for value in values]
    path = write_file(tmp_path_factory.getbasetemp() / "blocks.json", json.dumps(rows))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(decompression, "BLOCK_SIZE", block_size)
        assert [{"text": document.text, **document.metadata} for document in read(path)] == rows


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_json_error_has_the_position_in_the_file(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(decompression, "BLOCK_SIZE", 16)
    content = "[" + f'{{"text": "a"}},{separator}' * 20 + '{"text": oops}, "and more text"]'
    with pytest.raises(json.JSONDecodeError) as reference:
        json.loads(content)
    position = f"line {reference.value.lineno}, column {reference.value.colno}"
    with pytest.raises(InputError, match=rf"{position}\)"):
        list(read(write_file(tmp_path / "t.json", content)))
