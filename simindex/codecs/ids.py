"""Document ids: explicit ones from the caller, and generated ones for the other documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from simindex.errors import InputError
from simindex.runtime.arrays import (
    Array,
    Arrays,
    StringTable,
    build_hash_arrays,
    decode_utf8,
    encode_utf8,
    hash_strings,
)
from simindex.runtime.parallel import make_slices
from simindex.sources.documents import compute_next_id_number
from simindex.storage.checksums import Datasets
from simindex.storage.spill import RaggedArrayWriter, SpillStore

_GROUP = "ids"
_PREFIX = "auto-"
_BLOCK_SIZE = 1 << 14


class GeneratedId(str):
    """An id that the index generated. The type tells it from an equal number of the caller's."""

    __slots__ = ()


def has_generated_id_form(id: str) -> bool:
    return id.removeprefix(_PREFIX).isdigit()


@dataclass
class IdGenerator:
    """Generates "0", "1", ... until the caller uses higher numbers, and then "auto-0", ...

    A generated id is therefore never one that the caller's own sequence has yet to reach.
    """

    next_plain: int = 0
    next_prefixed: int = -1  # -1 while plain numbers are generated

    @property
    def uses_prefix(self) -> bool:
        return self.next_prefixed >= 0

    def register_explicit_ids(self, ids: Sequence[str]) -> None:
        """Make sure that none of `ids` is generated later."""
        numeric_ids = () if self.uses_prefix else filter(str.isdigit, ids)
        if max(map(compute_next_id_number, numeric_ids), default=0) > self.next_plain:
            self.next_prefixed = 0
        for id in ids:
            if id.startswith(_PREFIX) and (number := compute_next_id_number(id[len(_PREFIX) :])):
                self.next_prefixed = max(number, self.next_prefixed)

    def generate_id(self) -> GeneratedId:
        if self.uses_prefix:
            self.next_prefixed += 1
            return GeneratedId(f"{_PREFIX}{self.next_prefixed - 1}")
        self.next_plain += 1
        return GeneratedId(self.next_plain - 1)


def load_ids(arrays: Arrays) -> StringTable:
    return StringTable(arrays, _GROUP)


class IdWriter:
    """Writes a segment's ids. Missing ones are generated last, when all explicit ones are known."""

    def __init__(self, spill_store: SpillStore, id_generator: IdGenerator) -> None:
        self._spill_store = spill_store
        self._id_generator = id_generator
        self._ids = RaggedArrayWriter(spill_store, np.uint8)  # empty where an id is missing
        self._has_missing_ids = False

    def add(self, ids: list[str | None]) -> None:
        self._has_missing_ids = self._has_missing_ids or None in ids
        self._id_generator.register_explicit_ids(list(filter(None, ids)))
        self._ids.append_strings([encode_utf8(id) if id else b"" for id in ids])

    def get_id(self, doc_id: int) -> str | None:
        """Return the explicit id of a document, or None."""
        return decode_utf8(_read_ids(self._ids, slice(doc_id, doc_id + 1))[0]) or None

    def finish(self) -> Datasets:
        ids = RaggedArrayWriter(self._spill_store, np.uint8) if self._has_missing_ids else self._ids
        hashes = np.empty(len(self._ids), np.uint64)
        for block in make_slices(len(hashes), _BLOCK_SIZE):
            block_ids = _read_ids(self._ids, block)
            if self._has_missing_ids:
                block_ids = [id or self._id_generator.generate_id().encode() for id in block_ids]
                ids.append_strings(block_ids)
            hashes[block] = hash_strings(block_ids)
        _check_unique(ids, hashes)
        return {**ids.get_datasets(_GROUP), **build_hash_arrays(_GROUP, hashes)}


def _read_ids(ids: RaggedArrayWriter, block: slice) -> list[bytes]:
    values, offsets = ids.read(block)
    data = values.tobytes()
    return [data[start:end] for start, end in pairwise(offsets.tolist())]


def _check_unique(ids: RaggedArrayWriter, hashes: Array) -> None:
    sorted_hashes = np.sort(hashes)
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(repeated_hashes):
        return
    first_doc_ids: dict[bytes, int] = {}
    for doc_id in np.flatnonzero(np.isin(hashes, repeated_hashes)).tolist():
        [id] = _read_ids(ids, slice(doc_id, doc_id + 1))
        if (first_doc_id := first_doc_ids.setdefault(id, doc_id)) != doc_id:
            raise InputError(
                f"duplicate id {decode_utf8(id)!r}: documents {first_doc_id} and {doc_id} "
                "(counting from 0) both have it; make the ids unique"
            )
