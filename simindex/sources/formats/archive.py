"""Bounded access to the parts of a ZIP container: an Office, OpenDocument or EPUB file."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from simindex.errors import InputError
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext, UnreadableFileError

# Both encrypted Office files and the old binary formats use an OLE compound file.
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# What zipfile and lxml raise for damaged data, and a lookup for a missing part.
DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError),
    *(LookupError, ValueError, SyntaxError),
)
# zipfile limits the output of one read only for these methods, and the formats allow no others.
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Archive:
    """Reads parts on demand, so that a missing or damaged image does not affect the text.

    Part names are case-insensitive. The size limit applies to the sum of all reads, so a part that
    is referenced repeatedly counts each time.

    Args:
        data: The content of the file.
        name: The file's name in messages.
        parent: The archive that embeds this one. They share the limit on decompressed bytes.
    """

    def __init__(self, data: bytes, name: str, parent: Archive | None = None) -> None:
        self._zip_file = zipfile.ZipFile(io.BytesIO(data))
        self._members = {
            _normalize_part_name(member.filename).lower(): member
            for member in self._zip_file.infolist()
        }
        self._name = name
        self._root: Archive = parent._root if parent else self
        self._byte_count = 0

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def read_part(self, part: str) -> bytes:
        """Return the content of `part`, or raise `KeyError` if it is missing."""
        member, root = self._members[part.lower()], self._root
        if member.compress_type not in _COMPRESSION_METHODS:
            raise zipfile.BadZipFile(f"{part} has compression method {member.compress_type}")
        # The declared size may be damaged, so the limit applies to the bytes that are read.
        with self._zip_file.open(member) as stream:
            data = stream.read(max(0, limits.MAX_ARCHIVE_TEXT_SIZE - root._byte_count) + 1)
        root._byte_count += len(data)
        subject = f"the text of {self._name}, decompressed,"
        limits.check_size(subject, root._byte_count, limits.MAX_ARCHIVE_TEXT_SIZE)
        return data

    def parse_part(self, part: str) -> Any:
        return self._parse_xml(self.read_part(part))

    def _parse_xml(self, xml: bytes) -> Any:
        """Return the root element. Entities are dropped, and nothing external is loaded."""
        from lxml import etree

        limits.check_memory(self._name, xml.count(b"<") * limits.BYTES_PER_XML_TAG)
        parser = etree.XMLParser(
            resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        root = etree.fromstring(xml, parser)
        if root.getroottree().docinfo.doctype:
            etree.strip_elements(root, etree.Entity, with_tail=False)
        return root


@contextmanager
def open_archive[ArchiveType: Archive](
    archive_type: type[ArchiveType], blocks: Iterator[bytes], context: ParseContext, suffix: str
) -> Iterator[ArchiveType]:
    """Report a missing or invalid part as a damaged file of the format that `suffix` names."""
    data, name = context.read_bytes(blocks), context.name
    if data.startswith(OLE_SIGNATURE):
        reason = f"encrypted, or in an old binary format; save it as {suffix} without a password"
        raise UnreadableFileError(name, reason)
    try:
        yield archive_type(data, name)
    except InputError:
        raise
    except DAMAGE_ERRORS:
        raise UnreadableFileError(name, f"a damaged {suffix} file; copy it again") from None


def resolve_reference(base_part: str, reference: str) -> str:
    """Return the name of the part that a URL `reference` in `base_part` refers to."""
    return _normalize_part_name(reference.partition("#")[0], posixpath.dirname(base_part))


def _normalize_part_name(name: str, directory: str = "") -> str:
    """Part names are URIs, and some producers write them with backslashes."""
    path = posixpath.join("/", directory, unquote(name).replace("\\", "/"))
    return posixpath.normpath(path).lstrip("/")
