"""Validation of the strings, dicts and `Document`s that callers pass, and conversion to records."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np

from simindex.errors import InputError, InputTypeError
from simindex.line_maps import LineMap
from simindex.results import Document, Origin, Section, validate_split
from simindex.sources.records import Record, Source, Workers, create_unsplit_record
from simindex.sources.values import NESTING_MESSAGE, check_depth, is_missing

Documents = Iterable[str | Document | Mapping[str, Any]]

_PATH_LIKE = re.compile(r"(?=.{1,1024}\Z)(?:.*\.\w{1,8}|.*\w/.*|\.*/.*\w)")
# This many leading items distinguish a list of paths from texts that happen to be one.
_PATH_SAMPLE_SIZE = 20
_JSON_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
# Python may refuse to format an integer of more than 640 digits, which is about 2,126 bits.
_MAX_SAFE_INTEGER_BITS = 2000
# A 64-bit counter of generated ids never reaches a longer number.
_MAX_ID_NUMBER_DIGITS = 18


def convert_to_json_value(value: Any) -> Any:
    """Convert a metadata value of a type that JSON does not have."""
    if is_missing(value) or (isinstance(value, np.datetime64) and np.isnat(value)):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | timedelta | np.datetime64 | np.timedelta64):
        return str(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not text, a number, a date, a list or a dict")


_encode_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=convert_to_json_value
).encode


def serialize_metadata(metadata: Mapping[str, Any]) -> str:
    return _encode_json(metadata) if metadata else ""


def is_collection(value: object) -> bool:
    """Whether `value` is iterable, and neither a string nor a zero-dimensional array."""
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_scalar


def normalize_id(id: object) -> str:
    if isinstance(id, bool) or not isinstance(id, str | Integral | UUID):
        raise InputTypeError(f"an id must be a string or an integer, not {id!r:.80}")
    if id == "":
        raise InputError("an id cannot be empty")
    # A subclass of `str` is preserved, because a writer recognizes a generated id by its type.
    return id if isinstance(id, str) and not isinstance(id, np.generic) else str(id)


def compute_next_id_number(id: str) -> int:
    """Return the smallest counter value from which generated ids cannot collide with `id`."""
    is_number = id.isdigit() and id.isascii() and len(id) <= _MAX_ID_NUMBER_DIGITS
    return int(id) + 1 if is_number else 0


def convert_to_records(
    documents: Documents,
    workers: Workers | None = None,
    embeddings: str | None = None,
    *,
    is_build: bool = False,
) -> Iterator[Record]:
    """Validate `documents` lazily, and convert them to records.

    Args:
        documents: A `Source`, or an iterable of strings, dicts and `Document`s.
        workers: Parses the files of a `Source` in parallel.
        embeddings: The metadata key that holds each record's own vector.
        is_build: Whether the records start a new index; see `Source.iter_records`.
    """
    if isinstance(documents, Source):
        records = documents.iter_records(workers, is_build=is_build)
        return iter(extract_own_vectors(records, embeddings))
    if isinstance(documents, str | bytes | os.PathLike):
        raise InputTypeError(
            f"documents must be several texts, not {documents!r:.80}; "
            "pass simindex.read(path) for a file, or [text] for one text"
        )
    if hasattr(documents, "columns"):
        raise InputTypeError("pass a data frame through simindex.read(frame, text=...)")
    if isinstance(documents, Mapping | Document) or not is_collection(documents):
        raise InputTypeError(
            "documents must be a list or other iterable of texts, "
            f"not one {type(documents).__name__}"
        )
    return _convert_items(iter(documents), embeddings)


def _convert_items(items: Iterator[object], embeddings: str | None) -> Iterator[Record]:
    sample: list[object] = []
    for item in items:
        sample.append(item)
        if not _is_path_like(item) or len(sample) == _PATH_SAMPLE_SIZE:
            break
    if sample and _is_path_like(sample[-1]):
        existing_paths = list(filter(os.path.exists, map(str, sample)))
        if 2 * len(existing_paths) >= len(sample):
            raise InputError(
                f"the documents are names of files, such as {existing_paths[0]!r}; pass "
                "simindex.read(paths) for their text, or Document(name) to index a name itself"
            )
    for position, item in enumerate(chain(sample, items)):
        if isinstance(item, str):
            yield create_unsplit_record(item, None, {})
        else:
            yield _convert_item(position, item, embeddings)


def _is_path_like(item: object) -> bool:
    """A single word without a suffix is text, even if a directory has that name."""
    if isinstance(item, str):
        return bool(_PATH_LIKE.fullmatch(item))
    return isinstance(item, os.PathLike)


def extract_own_vectors(records: Iterable[Record], key: str | None) -> Iterable[Record]:
    """Move each record's `metadata[key]` to its `vectors`."""

    def extract_vector(record: Record) -> Record:
        metadata, vectors = _split_off_vector(record.metadata, key)
        return record._replace(metadata=metadata, vectors=vectors) if vectors else record

    return map(extract_vector, records) if key else records


def _split_off_vector(metadata: Any, key: str | None) -> tuple[Any, list[Any] | None]:
    """Return `metadata` without `key`, and a list with the vector that was stored under it."""
    if not (key and isinstance(metadata, Mapping)) or (vector := metadata.get(key)) is None:
        return metadata, None
    if isinstance(vector, str):  # A table cell holds a vector as "[0.1, 0.2]".
        with suppress(ValueError):
            vector = list(map(float, vector.strip("[] \n").replace(",", " ").split()))
    # Copy the vector, because the caller may reuse one buffer for all records.
    return {name: value for name, value in metadata.items() if name != key}, [copy(vector)]


def _convert_item(position: int, item: object, embeddings: str | None) -> Record:
    try:
        if type(item) is dict or isinstance(item, Mapping):
            metadata = dict(item)
            if "text" not in metadata:
                raise InputError(f'it has no "text", only {", ".join(map(repr, metadata))}')
            text, id = metadata.pop("text"), metadata.pop("id", None)
            # Fast path: a typical row needs none of the conversions below.
            has_valid_types = type(text) is str and (id is None or (type(id) is str and id != ""))
            if has_valid_types and not embeddings and _has_only_json_scalars(metadata):
                return create_unsplit_record(text, id, metadata)
            item = Document(text, id, metadata)
        if not isinstance(item, Document):
            raise InputTypeError(
                f"it is a {type(item).__name__}, not a string, a dict or a Document"
            )
        if not isinstance(item.text, str):
            raise InputTypeError(f"its text must be a string, not {item.text!r:.80}")
        split = validate_split(item.split)
        id = None if item.id is None or is_missing(item.id) else normalize_id(item.id)
        if not (item.origin is None or _is_valid_origin(item.origin)):
            raise InputTypeError(f"its origin must be an Origin or None, not {item.origin!r:.80}")
        # Remove the vector first: validating it as metadata would take longer than the build.
        metadata, vectors = _split_off_vector(item.metadata, embeddings)
        metadata = _normalize_metadata(metadata)
        sections = _validate_sections(item.sections, item.text)
        line_map = item.line_map
        has_lines = item.origin and isinstance(line_map, LineMap) and line_map.text == item.text
        lines = line_map.encoded if line_map and has_lines else b""
        return Record(item.text, id, metadata, split, sections, item.origin, vectors, lines)
    except InputError as error:
        raise type(error)(f"document {position} (counting from 0): {error}") from None


def _is_valid_origin(origin: object) -> bool:
    return isinstance(origin, Origin) and list(map(type, origin)) == list(map(type, Origin("")))


def _validate_sections(sections: object, text: str) -> tuple[Section, ...]:
    if not isinstance(sections, tuple | list):
        raise InputTypeError(f"its sections must be a list of Section, not {sections!r:.80}")
    validated: list[Section] = []
    for section in sections:
        if not (
            isinstance(section, Section)
            and isinstance(section.start, Integral)
            and isinstance(section.heading, str | None)
            and isinstance(section.anchor, str | None)
            and isinstance(section.page, Integral | None)
        ):
            raise InputTypeError(
                f"{section!r:.80} is not like Section(start=0, heading='A', anchor='a', page=1)"
            )
        start, heading, anchor, page = section
        if not (validated[-1].start if validated else -1) < start < max(1, len(text)):
            raise InputError(
                f"its sections must start inside its text in ascending order, not at {start}"
            )
        if page is not None and not 0 < page < 2**31:
            raise InputError(f"its page numbers must be from 1 to 2**31 - 1, not {page}")
        validated.append(Section(int(start), heading, anchor, page and int(page)))
    return tuple(validated)


def _has_only_json_scalars(metadata: Mapping[Any, Any]) -> bool:
    for name, value in metadata.items():
        value_type = type(value)
        if type(name) is not str or value_type not in _JSON_SCALAR_TYPES:
            return False
        if value_type is int and value.bit_length() > _MAX_SAFE_INTEGER_BITS:
            return False
    return True


def _normalize_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(metadata, Mapping) or not all(isinstance(name, str) for name in metadata):
        raise InputTypeError(f"metadata must be a dict with string keys, not {metadata!r:.80}")
    if _has_only_json_scalars(metadata):
        return dict(metadata)
    try:
        normalized = dict(json.loads(_encode_json(dict(metadata))))
    except RecursionError:
        raise InputError(NESTING_MESSAGE) from None
    except (TypeError, ValueError) as cause:
        raise InputTypeError(f"its metadata cannot be stored: {cause}") from None
    check_depth(normalized)
    return normalized
