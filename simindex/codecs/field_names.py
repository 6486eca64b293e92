"""The names of an index's metadata fields.

A filter must keep working after the last document with its field is erased. A name can be as
private as a value, so only the hash of such a *retired* name is kept.
"""

from collections.abc import Iterable, Iterator

from xxhash import xxh3_64_intdigest

from simindex.runtime.arrays import encode_utf8


def _hash_name(name: str) -> int:
    return xxh3_64_intdigest(encode_utf8(name))


def find_retired_hashes(hashes: Iterable[int], present_names: Iterable[str]) -> list[int]:
    """Return, in ascending order, those of `hashes` that belong to none of `present_names`."""
    return sorted(set(hashes).difference(map(_hash_name, present_names)))


class FieldNames:
    """Iterates over the present names. `in` also accepts retired ones, or all if `accepts_any`."""

    def __init__(
        self, present_names: Iterable[str], retired_hashes: Iterable[int], accepts_any: bool = False
    ) -> None:
        self._present_names = dict.fromkeys(present_names)
        self._retired_hashes = frozenset(retired_hashes)
        self._accepts_any = accepts_any

    def __iter__(self) -> Iterator[str]:
        return iter(self._present_names)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        if self._accepts_any or name in self._present_names:
            return True
        return _hash_name(name) in self._retired_hashes

    def compute_hashes(self) -> frozenset[int]:
        """Return the hashes of all names, present and retired."""
        return self._retired_hashes.union(map(_hash_name, self._present_names))
