"""Encoding detection, decompression and streaming of text."""

import bz2
import gzip
import io
import lzma
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex.errors import InputError
from simindex.results import Document
from simindex.sources import limits
from simindex.sources.blocks import normalize_blocks
from simindex.sources.reader import read
from tests.sources.files import read_document, write_file

GERMAN = "Die Größe für das Café ist „schön“ – 5 €.\n"
JAPANESE = "プリンターが動きません。ケーブルを確認してください。\n"
RUSSIAN = "Принтер снова не работает, проверьте кабель.\n"


@pytest.mark.parametrize("prefix_length", [0, 2**21])
@pytest.mark.parametrize(
    ("text", "encoding"), [(GERMAN, "utf-8"), (GERMAN, "cp1252"), (RUSSIAN, "cp1251")]
)
def test_encoding_is_detected_after_an_ascii_prefix(tmp_path, text, encoding, prefix_length):
    prefix = ("The printer is offline.\n" * (prefix_length // 24 + 1))[:prefix_length]
    document = read_document(tmp_path / "a.txt", (prefix + text * 3).encode(encoding))
    assert document.text[prefix_length:] == text * 3


def test_final_lead_byte_is_not_decoded_as_truncated_utf8(tmp_path):
    text = "We met for a long lunch in the old café"
    assert read_document(tmp_path / "a.txt", text.encode("cp1252")).text[:-1] == text[:-1]


def test_invalid_byte_after_the_detected_blocks_is_an_error(tmp_path):
    with pytest.raises(InputError, match="line 50001: not utf-8"):
        read_document(tmp_path / "a.txt", RUSSIAN.encode() * 50_000 + b"it\x92s here\n")


@pytest.mark.parametrize(
    ("declaration", "text", "encoding"),
    [
        ('<meta charset="iso-8859-1">', "£25", "latin-1"),
        ('<meta charset="iso-8859-1">', "“£25” – 5 µg", "cp1252"),
        ('<META HTTP-EQUIV=Content-Type CONTENT="text/html; CHARSET=ISO-8859-2">', "Ł25", "l2"),
        ('<?xml version="1.0" encoding="ISO-8859-15"?>', "€25", "iso8859-15"),
        ("<meta charset = Shift_JIS>", "髙橋① C:\\a", "cp932"),
        ("<meta charset=EUC-KR>", "똠방각하", "cp949"),
        ("<meta charset=gb2312>", "朱镕基", "gbk"),
        ("<meta charset=ibm866>", "да", "cp866"),
        ("<meta charset=iso-8859-1>", "Größe", "utf-8"),
    ],
)
@pytest.mark.parametrize("padding_length", [100, 2**20])
def test_declared_encoding_is_honored(tmp_path, declaration, text, encoding, padding_length):
    page = f"{declaration}<!--{' ' * padding_length}--><p>{text}</p>"
    assert read_document(tmp_path / "a.html", page.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (JAPANESE * 9000 + "髙橋①", "cp932"),
        ("Dear team,\n" * 100_000 + JAPANESE, "iso2022_jp"),
        ("프린터가 작동하지 않습니다.\n" * 9000 + "똠방각하", "cp949"),
        (GERMAN * 3, "mac_roman"),
        ("\x1b[1mDone\x1b(B\x1b[m\n", "ascii"),
    ],
    ids=lambda value: value[:10],
)
def test_legacy_encoding_is_detected(tmp_path, text, encoding):
    assert read_document(tmp_path / "a.txt", text.encode(encoding)).text.endswith(text[-60:])


def test_encoding_option_overrides_detection(tmp_path):
    content = GERMAN.encode("mac-roman")
    assert read_document(tmp_path / "a", content, encoding="mac-roman").text == GERMAN
    with pytest.raises(InputError, match="line 2: not utf-8"):
        read_document(tmp_path / "a", b"a\nb\xff", encoding="utf-8")


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_compressed_file_is_decompressed(tmp_path, codec):
    compressed = codec.compress(GERMAN.encode())
    assert read_document(tmp_path / "a.txt.gz", compressed).text == GERMAN
    with pytest.raises(InputError, match="damaged or truncated"):
        read_document(tmp_path / "a.txt.gz", compressed[:-9])


def test_limits_apply_to_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNCHECKED_DECOMPRESSED_SIZE", 1000)
    monkeypatch.setattr(limits, "MAX_TEXT_SIZE", 100)
    with pytest.raises(InputError, match="expands to more"):
        read_document(tmp_path / "a.gz", gzip.compress(b"a" * 10**6))
    with pytest.raises(InputError, match="larger than the limit"):
        read_document(tmp_path / "a.gz", gzip.compress(b"a" * 101))


def test_large_text_is_streamed(tmp_path):
    reader = read(write_file(tmp_path / "a", "word " * 10**6))
    for record in reader.iter_records():
        assert reader.get_fraction_read() < 1
        block_sizes = [len(block) for block in record.text]
    assert (sum(block_sizes), max(block_sizes)) == (5 * 10**6, 2**20)
    assert reader.get_fraction_read() == 1


@pytest.mark.parametrize(
    ("content", "text"), [(b"hi", None), (b'{"text": "hi"}', None), (b"body\nhi", "body")]
)
def test_standard_input_is_read_once(monkeypatch, content, text):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(content))))
    reader = read("-", text=text)
    assert list(reader) == [Document("hi")]
    with pytest.raises(InputError, match="only once"):
        list(reader)


@given(st.lists(st.text("ae \u0301\u0323\u1100\u1161\u11a8", max_size=6), max_size=8))
def test_normalization_is_independent_of_block_boundaries(blocks):
    assert "".join(normalize_blocks(blocks)) == unicodedata.normalize("NFC", "".join(blocks))


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_utf8_round_trips(tmp_path_factory, text):
    text = unicodedata.normalize("NFC", "x" + text)
    assert read_document(tmp_path_factory.getbasetemp() / "utf8.txt", text).text == text
