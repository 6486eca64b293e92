"""Doc values: the metadata of a segment as typed columns, for filters, facets and sorting.

A column has a sorted dictionary of its distinct values: numbers, then dates, then texts. A value's
index there is its *ordinal*, so a range of values is a range of ordinals, and a filter compares
narrow integers. *Layer* j has the ordinal of every document's j-th value, or the dictionary's size
if it has none. Values too sparse to fill a layer are stored as (document, ordinal) pairs.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from simindex.analysis.folding import create_collation_key
from simindex.codecs.ordinal_ranges import (
    find_by_prefix,
    group_into_ranges,
    match_range,
    merge_ranges,
    unite_masks,
)
from simindex.codecs.value_encoding import STRING_TAG, TIE_FLAG, classify_entry, sort_entries
from simindex.codecs.value_parsing import (
    AMBIGUOUS,
    DATE,
    DECIMAL_COMMA,
    DEFAULT_NOTATION,
    NUMBER,
    TEXT,
    detect_notation,
    may_have_decimal_comma,
)
from simindex.runtime.arrays import (
    Array,
    Arrays,
    decode_utf8,
    gather_run_positions,
    make_readonly,
)
from simindex.runtime.properties import lazy_property

DIRECTORY_DATASET, DATA_DATASET = "columns/directory", "columns/data"
ALIGNMENT = 8
# Comparing a layer with this many ranges costs about as much as one table lookup per document.
_MAX_COMPARED_RANGES = 4
# The cached results per column, at about 200 bytes each.
_CACHE_SIZE = 1 << 12


class _Header(NamedTuple):
    """A row of the directory. The column's arrays are contiguous from `byte_offset`."""

    byte_offset: int = 0
    first_date_ordinal: int = 0
    first_text_ordinal: int = 0
    value_count: int = 0
    entry_byte_count: int = 0
    layer_count: int = 0
    pair_count: int = 0


class _ColumnArrays(NamedTuple):
    value_types: Array
    entry_offsets: Array
    entry_bytes: Array
    layers: Array  # (layer count, document count)
    pair_document_ids: Array
    pair_ordinals: Array


def select_type_code(max_value: int) -> str:
    """Return the `array` and numpy code of the narrowest unsigned type that holds `max_value`."""
    if max_value < 1 << 16:
        return "B" if max_value < 1 << 8 else "H"
    return "I" if max_value < 1 << 32 else "Q"


class DocValues:
    """One field of a segment, with its dictionary sorted under `notation`."""

    def __init__(
        self, arrays: _ColumnArrays, first_date_ordinal: int, first_text_ordinal: int, notation: int
    ) -> None:
        self._arrays = arrays
        self._layers = list(arrays.layers)
        self._document_count = arrays.layers.shape[1]
        self.notation = notation
        self.value_count = len(arrays.value_types)
        # The ordinals of each group. That of TEXT includes the malformed and ambiguous values.
        self.groups = {
            NUMBER: range(first_date_ordinal),
            DATE: range(first_date_ordinal, first_text_ordinal),
            TEXT: range(first_text_ordinal, self.value_count),
        }
        # Closures rather than methods, so that the cache forms no reference cycle with `self`.
        get_entry = partial(_read_entry, arrays.entry_offsets.data, arrays.entry_bytes.data)
        self.get_entry = get_entry
        self._get_sort_key = lru_cache(_CACHE_SIZE)(
            lambda ordinal: classify_entry(get_entry(ordinal), notation)[1]
        )
        self._cache: dict[Hashable, Any] = {}
        self._sort_ranks: dict[tuple[bool, str], Array] = {}
        self._ordinals_by_language: dict[str, Array] = {}
        self._ranges_by_type: dict[int, list[range]] = {}
        self._columns_by_notation: dict[int, DocValues] = {}

    def get_cached(self, key: Hashable, compute: Callable[..., Any], *arguments: Any) -> Any:
        """Memoize a small result about one value, as filters and facets repeat their values."""
        if (result := self._cache.get(key)) is None:
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            result = self._cache[key] = compute(*arguments)
        return result

    # The dictionary

    def get_group_and_key(self, ordinal: int, language: str) -> tuple[int, Any]:
        """Return the group of `ordinal`, and its key in that group when sorted for `language`."""
        group = (ordinal >= self.groups[DATE].start) + (ordinal >= self.groups[TEXT].start)
        key = self._get_sort_key(ordinal)
        return group, (create_collation_key(language)(key), key) if group == TEXT else key

    def _get_collated_ordinals(self, language: str) -> Array:
        """Return all ordinals in sort order. The dictionary has that order only for ASCII texts."""
        if language not in self._ordinals_by_language:
            arrays, first_text = self._arrays, self.groups[TEXT].start
            byte_offsets = np.flatnonzero(arrays.entry_bytes >= 0x80)
            is_ascii = np.ones(self.value_count + 1, bool)
            is_ascii[arrays.entry_offsets.searchsorted(byte_offsets, "right") - 1] = False
            is_ascii[:first_text] = True
            fixed = np.flatnonzero(is_ascii).astype(np.int32)
            get_key = partial(self.get_group_and_key, language=language)
            moved = sorted((get_key(index), index) for index in np.flatnonzero(~is_ascii).tolist())
            # Consecutive searches mostly probe the same ordinals.
            get_cached_key, bounds = lru_cache(_CACHE_SIZE)(get_key), (first_text, len(fixed) - 1)
            positions = [
                bisect_right(fixed.data, key, *bounds, key=get_cached_key) for key, _ in moved
            ]
            moved_ordinals = np.array([ordinal for _, ordinal in moved], np.int32)
            ordinals = np.insert(fixed, np.array(positions, np.intp), moved_ordinals)
            self._ordinals_by_language[language] = ordinals
        return self._ordinals_by_language[language]

    def find_ordinal(self, group: int, sort_key: Any, after: bool = False) -> int:
        """Return the first ordinal of `group` with a key >= `sort_key`, or > it with `after`."""
        ordinals, bisect = self.groups[group], bisect_right if after else bisect_left
        return ordinals.start + bisect(ordinals, sort_key, key=self._get_sort_key)

    def find_equal_range(self, value_type: int, sort_key: Any) -> range:
        """Return the ordinals with `sort_key`: all forms of a number, or a text in any case."""
        group = min(value_type, TEXT)
        return range(self.find_ordinal(group, sort_key), self.find_ordinal(group, sort_key, True))

    def find_type_ranges(self, value_type: int) -> list[range]:
        """Return the ordinals of the values of `value_type`."""
        if value_type not in self._ranges_by_type:
            ordinals = np.flatnonzero(self._arrays.value_types % TIE_FLAG == value_type)
            self._ranges_by_type[value_type] = group_into_ranges(ordinals)
        return self._ranges_by_type[value_type]

    def find_prefix_ranges(self, ordinals: range, prefix: str, ignore_case: bool) -> list[range]:
        """Return those of `ordinals` whose bytes, after leading spaces, start with `prefix`."""
        entry_bytes = self._arrays.entry_bytes
        offsets = self._arrays.entry_offsets[ordinals.start : ordinals.stop + 1].astype(np.intp)
        starts, ends = offsets[:-1] + 1, offsets[1:]  # Skip the tag.
        padded = np.flatnonzero(starts < ends)
        while len(padded := padded[entry_bytes[starts[padded]] <= ord(" ")]):
            starts[padded] += 1
            padded = padded[starts[padded] < ends[padded]]
        indices = find_by_prefix(entry_bytes, starts, ends, prefix, ignore_case)
        return group_into_ranges(ordinals.start + indices)

    # The documents

    def match_documents(self, ranges: Sequence[range]) -> Array:
        """Return a new mask of the documents that have an ordinal in any of `ranges`."""
        ranges = merge_ranges(ranges)
        if not ranges:
            return np.zeros(self._document_count, bool)
        table = None
        if len(ranges) > _MAX_COMPARED_RANGES:
            table = np.zeros(self.value_count + 1, bool)
            for bounds in ranges:
                table[bounds.start : bounds.stop] = True

        def match_ordinals(ordinals: Array) -> Array:
            if table is None:
                return unite_masks(match_range(ordinals, bounds) for bounds in ranges)
            from simindex.codecs.ordinal_kernels import mark_by_table

            mark_by_table(make_readonly(ordinals), table, matches := np.empty(len(ordinals), bool))
            return matches

        if self._layers:
            mask = unite_masks(map(match_ordinals, self._layers))
        else:
            mask = np.zeros(self._document_count, bool)
        if len(pair_ordinals := self._arrays.pair_ordinals):
            mask[self._arrays.pair_document_ids.compress(match_ordinals(pair_ordinals))] = True
        return mask

    def count_values(self, document_ids: Array) -> Array:
        """Return for each ordinal how many of `document_ids`, which may repeat, have it."""
        from simindex.codecs.ordinal_kernels import count_ordinals

        counts, arrays = np.zeros(self.value_count + 1, np.int64), self._arrays
        for layer in self._layers:
            count_ordinals(make_readonly(layer), make_readonly(document_ids), counts)
        if len(arrays.pair_ordinals):
            repeats = np.bincount(document_ids, minlength=self._document_count)
            np.add.at(counts, arrays.pair_ordinals, repeats.take(arrays.pair_document_ids))
        return counts[:-1]

    def get_sort_ranks(self, descending: bool, language: str) -> Array:
        """Return an int32 rank per document, lowest first, and `value_count` for no value.

        Groups keep their order in both directions, so that "n/a" follows all prices. A list has
        the lowest rank of its items. `convert_rank_to_ordinal` maps a rank back to a value.
        """
        if (key := (descending, language)) not in self._sort_ranks:
            ordinals = np.arange(self.value_count + 1, dtype=np.int32)
            ranks = np.empty_like(ordinals)
            ranks[self._get_collated_ordinals(language)] = ordinals
            ordinals[:-1][self._arrays.value_types >= TIE_FLAG] = 0
            rank_table = ranks.take(np.maximum.accumulate(ordinals))
            for group in self.groups.values() if descending else ():
                group_ranks = rank_table[group.start : group.stop]
                group_ranks[:] = group.start + group.stop - 1 - group_ranks
            self._sort_ranks[key] = self._reduce_by_document(np.minimum, rank_table)
        return self._sort_ranks[key]

    def convert_rank_to_ordinal(self, rank: int, descending: bool, language: str) -> int:
        """Return the ordinal of a value with a `rank` from `get_sort_ranks`."""
        for group in self.groups.values() if descending else ():
            if rank in group:
                rank = group.start + group.stop - 1 - rank
                break
        return int(self._get_collated_ordinals(language)[rank])

    @lazy_property
    def example_document_ids(self) -> Array:
        """For each ordinal, one document that has it."""
        document_ids = np.zeros(self.value_count + 1, np.int32)
        for layer in self._layers:
            document_ids[layer] = np.arange(self._document_count)
        document_ids[self._arrays.pair_ordinals] = self._arrays.pair_document_ids
        return document_ids

    def _reduce_by_document(self, operation: np.ufunc, table: Array) -> Array:
        """Reduce `table` over each document's ordinals. Its last item stands for no value."""
        results, arrays = np.full(self._document_count, table[-1]), self._arrays
        for layer in self._layers:
            operation(results, table.take(layer), out=results)
        operation.at(results, arrays.pair_document_ids, table.take(arrays.pair_ordinals))
        return results

    # Notations

    @lazy_property
    def needs_notation(self) -> bool:
        """Whether a value is ambiguous, or may prove that 1.299 means 1299 in this field."""
        if self.groups[TEXT] and self.find_type_ranges(AMBIGUOUS):
            return True
        end = self._arrays.entry_offsets[self.groups[NUMBER].stop]
        return may_have_decimal_comma(decode_utf8(self._arrays.entry_bytes[:end].data))

    @lazy_property
    def document_notations(self) -> Array:
        """For each document, the uint8 mask of the conventions that its values prove."""
        table = np.zeros(self.value_count + 1, np.uint8)
        for ordinals in range(self.groups[TEXT].start), *self.find_type_ranges(AMBIGUOUS):
            for ordinal in ordinals:
                if (entry := self.get_entry(ordinal))[0] == STRING_TAG:
                    table[ordinal] = detect_notation(entry[1:].strip())
        return self._reduce_by_document(np.bitwise_or, table)

    def apply_notation(self, notation: int) -> DocValues:
        """Return this stored column with its values parsed and sorted under `notation`."""
        if not notation or not (notation & DECIMAL_COMMA or self.find_type_ranges(AMBIGUOUS)):
            return self
        if notation not in self._columns_by_notation:
            self._columns_by_notation[notation] = self._sort_again(notation)
        return self._columns_by_notation[notation]

    def _sort_again(self, notation: int) -> DocValues:
        arrays = self._arrays
        entries = list(map(self.get_entry, range(self.value_count)))
        order, value_types, group_ends = sort_entries(entries, notation)
        new_ordinals = np.full(self.value_count + 1, self.value_count, arrays.layers.dtype)
        new_ordinals[order] = np.arange(self.value_count)
        positions, entry_offsets = gather_run_positions(
            arrays.entry_offsets.astype(np.int64), np.array(order, np.int64)
        )
        sorted_arrays = _ColumnArrays(
            np.frombuffer(value_types, np.uint8),
            entry_offsets,
            arrays.entry_bytes[positions],
            new_ordinals[arrays.layers],
            arrays.pair_document_ids,
            new_ordinals[arrays.pair_ordinals],
        )
        return DocValues(sorted_arrays, group_ends[NUMBER], group_ends[DATE], notation)


def infer_notation(columns: Sequence[DocValues], live_masks: Sequence[Array | None]) -> int:
    """Return the notation that the live documents prove for one field's `columns`.

    It depends neither on the division into segments nor on deleted documents, so a merge changes
    no result. A mask of None stands for all documents.
    """
    notation = DEFAULT_NOTATION
    if any(column.needs_notation for column in columns):
        for column, live_mask in zip(columns, live_masks, strict=True):
            notations = column.document_notations
            live_notations = notations if live_mask is None else notations * live_mask
            notation |= int(np.bitwise_or.reduce(live_notations))
    return notation


class DocValuesReader:
    """The columns of a segment by field name. A field that the segment lacks has an empty one."""

    def __init__(self, arrays: Arrays, field_names: Sequence[str], document_count: int) -> None:
        self.field_names = field_names
        self._arrays = arrays
        self._document_count = document_count
        self._field_indices = {name: index for index, name in enumerate(field_names)}
        self._columns: dict[int | None, DocValues] = {}

    def __getitem__(self, field: str) -> DocValues:
        index = self._field_indices.get(field)
        if index not in self._columns:
            data, header = np.zeros(ALIGNMENT, np.uint8), _Header()
            if index is not None:
                data = self._arrays[DATA_DATASET]
                header = _Header(*self._arrays[DIRECTORY_DATASET][index].tolist())
            self._columns[index] = _load_column(data, header, self._document_count)
        return self._columns[index]


def _load_column(data: Array, header: _Header, document_count: int) -> DocValues:
    byte_offset = header.byte_offset

    def read_array(type_code: str, count: int) -> Array:
        nonlocal byte_offset
        items = np.frombuffer(data, type_code, count, byte_offset)
        byte_offset += items.nbytes + -items.nbytes % ALIGNMENT
        return items

    ordinal_type, layer_count = select_type_code(header.value_count), header.layer_count
    arrays = _ColumnArrays(
        read_array("B", header.value_count),
        read_array(select_type_code(header.entry_byte_count), header.value_count + 1),
        read_array("B", header.entry_byte_count),
        read_array(ordinal_type, layer_count * document_count).reshape(layer_count, document_count),
        read_array("I", header.pair_count),
        read_array(ordinal_type, header.pair_count),
    )
    return DocValues(arrays, header.first_date_ordinal, header.first_text_ordinal, DEFAULT_NOTATION)


def _read_entry(offsets: memoryview, entry_bytes: memoryview, ordinal: int) -> str:
    return decode_utf8(entry_bytes[offsets[ordinal] : offsets[ordinal + 1]])
