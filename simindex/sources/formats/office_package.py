"""The container of Office Open XML files: a ZIP archive of parts that relationships connect."""

import posixpath
from typing import Any, NamedTuple

from simindex.sources.formats.archive import Archive, resolve_reference

WORD_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MATH_NAMESPACE = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
DRAWING_NAMESPACE = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
RELATIONSHIP_NAMESPACE = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

# Strict Open XML has the same elements as the usual, Transitional variant, in other namespaces.
_STRICT_PREFIX = b"http://purl.oclc.org/ooxml/"
_TRANSITIONAL_NAMESPACES = {
    _STRICT_PREFIX + path: namespace[1:-1].encode()
    for path, namespace in (
        (b"wordprocessingml/main", WORD_NAMESPACE),
        (b"officeDocument/math", MATH_NAMESPACE),
        (b"drawingml/main", DRAWING_NAMESPACE),
        (b"officeDocument/relationships", RELATIONSHIP_NAMESPACE),
    )
}


class Relationship(NamedTuple):
    """`type` is the last segment of the type's URI, and `part` the target's name in the archive."""

    type: str
    part: str


class OfficePackage(Archive):
    def parse_part(self, part: str) -> Any:
        """Return the root element of the XML in `part`, with Transitional namespaces."""
        xml = self.read_part(part)
        if _STRICT_PREFIX in xml:
            for strict, transitional in _TRANSITIONAL_NAMESPACES.items():
                xml = xml.replace(strict, transitional)
        return self._parse_xml(xml)

    def read_relationships(self, part: str = "") -> dict[str, Relationship]:
        """Map the id of each relationship of `part`, by default of the package, to its target."""
        directory, file_name = posixpath.split(part)
        relationships_part = posixpath.join(directory, "_rels", f"{file_name}.rels")
        if relationships_part not in self:
            return {}
        return {
            element.get("Id"): Relationship(
                element.get("Type", "").rpartition("/")[2],
                resolve_reference(part, element.get("Target", "")).lower(),
            )
            for element in self.parse_part(relationships_part)
            if element.get("TargetMode") != "External"
        }
