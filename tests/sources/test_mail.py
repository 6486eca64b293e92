"""Mail messages and mbox files."""

import mailbox
from email.message import EmailMessage

import pytest

import simindex
from simindex.sources import decompression
from simindex.sources.reader import read
from tests.sources.files import get_skip_reasons, read_document, write_file


def create_message(subject, body, **options):
    message = EmailMessage()
    message["Subject"], message["From"] = subject, "Büro <office@example.org>"
    message["Date"] = "Tue, 03 Mar 2026 09:30:00 +0100"
    message.set_content(body, **options)
    return message


def write_mbox(path, bodies):
    path.unlink(missing_ok=True)
    box = mailbox.mbox(path)
    for body in bodies:
        box.add(create_message("Notice", body))
    box.close()
    return path


@pytest.mark.parametrize("transfer_encoding", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-15"])
def test_message_is_decoded(tmp_path, transfer_encoding, charset):
    message = create_message("Größe", "Es kostet 5 €.", cte=transfer_encoding, charset=charset)
    message.add_attachment(b"\0\1", "application", "pdf", filename="Maße.pdf")
    document = read_document(tmp_path / "a.eml", message.as_bytes())
    assert document.text == "Größe\n\nBüro <office@example.org>\n\nEs kostet 5 €."
    assert document.metadata == {
        "title": "Größe",
        "from": "Büro <office@example.org>",
        "date": "2026-03-03T09:30:00+01:00",
        "attachments": ["Maße.pdf"],
    }


def test_one_alternative_and_forwarded_messages_are_read(tmp_path):
    message = create_message("Outer", "View this in a browser.")
    message.add_alternative("<style>p {}</style><p>Rich &amp; full</p>", subtype="html")
    message.add_attachment(create_message("Inner", "Forwarded text."))
    paragraphs = read_document(tmp_path / "a.eml", message.as_bytes()).text.split("\n\n")
    assert paragraphs[2:4] + paragraphs[5:] == ["Rich & full", "Inner", "Forwarded text."]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Subject: Grüße\n\nSchöne Grüße", "Grüße\n\nSchöne Grüße"),
        ("Content-Type: text/plain; charset=us-ascii\n\nSchöne Grüße", "Schöne Grüße"),
        ("Content-Type: text/plain; charset=unknown\nDate: never\n\nGrüße", "Grüße"),
        ("Content-Type: text/plain; format=flowed; delsp=yes\n\nun \nbroken", "unbroken"),
        ("Content-Type: multipart/mixed; boundary=lost\n\nThe body", "The body"),
        ("\ufeff\r\nSubject: Saved\r\n\r\nOn Windows\r\n", "Saved\n\nOn Windows"),
    ],
)
def test_irregular_messages(tmp_path, content, expected):
    assert read_document(tmp_path / "a.eml", content).text == expected


def test_one_invalid_byte_does_not_override_the_declared_charset(tmp_path):
    body = "Это письмо содержит один повреждённый байт"
    content = f"Content-Type: text/plain; charset=utf-8\n\n{body}".encode() + b"\xd0"
    assert read_document(tmp_path / "a.eml", content).text == f"{body}\ufffd"


@pytest.mark.parametrize("block_size", [13, 2**20])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_mbox_has_a_document_for_each_message(tmp_path, monkeypatch, block_size, newline):
    monkeypatch.setattr(decompression, "BLOCK_SIZE", block_size)
    bodies = ["First.", "Second.\nFrom here on, escaped.", "Third."]
    path = write_mbox(tmp_path / "a.mbox", bodies)
    documents = read(write_file(path, newline.join(path.read_bytes().splitlines())))
    assert [document.text.split("\n\n")[2] for document in documents] == bodies


def test_other_content_is_no_mbox(tmp_path):
    write_file(tmp_path / "a.mbox", "502 Bad Gateway")
    reader = read(tmp_path)
    assert list(reader) == []
    assert get_skip_reasons(reader, tmp_path)["a.mbox"].startswith("not an mbox file")


def test_sync_follows_the_messages_of_an_mbox(tmp_path):
    write_file(tmp_path / "mail/tickets.csv", "id,body\n0,The scanner is offline\n")
    bodies = ["The printer is offline.", "The toner is empty.", "The tray is jammed."]
    path = write_mbox(tmp_path / "mail/a.mbox", bodies)
    with simindex.build(tmp_path / "a.h5", read(path.parent, text="body")) as index:
        write_mbox(path, [*bodies[1:], "The cable is loose."])
        assert tuple(index.sync(path.parent)) == (1, 0, 1, 3)
        hit = index.search("cable", where={"date": {"gte": "2026-03-01"}})[0]
        assert (hit.title, hit.text) == ("Notice", "The cable is loose.")
