"""The leaves of a filter tree. Each returns the mask of a segment's documents that satisfy it."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from simindex.codecs.doc_values import DocValues, DocValuesReader
from simindex.codecs.ordinal_ranges import find_by_prefix
from simindex.codecs.origins import get_source_paths
from simindex.codecs.value_encoding import (
    MAX_ENTRY_LENGTH,
    SCALAR_TAG,
    TRUNCATED_TAG,
    classify_entry,
    decode_entry,
    encode_entry,
    fold_case,
    format_value,
    get_items,
    is_whole_day,
    normalize_nfc,
)
from simindex.codecs.value_parsing import DATE, NANOSECONDS_PER_DAY, NUMBER, TEXT, Amount
from simindex.results import Origin
from simindex.runtime.arrays import Array, StringTable

_MAX_CHARACTER = chr(sys.maxunicode)

type StringOperator = Literal["eq", "ieq", "prefix"]
# An amount, and whether the range is cut after its equal values rather than before them.
type Bound = tuple[Amount, bool]


class FilterableSegment(Protocol):
    """The part of a segment that filters, facets and sorting read."""

    @property
    def document_count(self) -> int: ...
    @property
    def doc_values(self) -> DocValuesReader: ...
    @property
    def ids(self) -> StringTable: ...
    def read_metadata(self, document_id: int, /) -> dict[str, Any]: ...
    def read_origins(self) -> tuple[Sequence[Origin | None], Array | None]:
        """Return the distinct origins and each document's index among them; None if none has."""


def read_value(segment: FilterableSegment, field: str, ordinal: int) -> Any:
    """Return the value at `ordinal` of a stored column. A truncated one is read from metadata."""
    column = segment.doc_values[field]
    entry = column.get_entry(ordinal)
    if entry[0] != TRUNCATED_TAG:
        return decode_entry(entry)
    items = get_items(segment.read_metadata(int(column.example_document_ids[ordinal]))[field])
    return next(format_value(item) for item in items if encode_entry(item) == entry)


@dataclass(frozen=True)
class FieldPredicate:
    """Matches a document with any value in `field`. Subclasses select certain values."""

    field: str

    @property
    def depends_on_notation(self) -> bool:
        """Whether it compares amounts. If not, it is evaluated on the column as stored."""
        return False

    def match_documents(self, segment: FilterableSegment, notation: int) -> Array:
        """Return a new mask of the matching documents, with values parsed under `notation`."""
        column = segment.doc_values[self.field]
        if notation and self.depends_on_notation:
            column = column.apply_notation(notation)
        return column.match_documents(list(self._iter_ranges(segment, column)))

    def _iter_ranges(self, segment: FilterableSegment, column: DocValues) -> Iterator[range]:
        yield range(column.value_count)


@dataclass(frozen=True)
class EqualsPredicate(FieldPredicate):
    """A number or date equals every notation of itself. The text "007" equals only "007"."""

    entries: tuple[str, ...]

    @property
    def depends_on_notation(self) -> bool:
        return any(map(_compares_by_amount, self.entries))

    def _iter_ranges(self, segment: FilterableSegment, column: DocValues) -> Iterator[range]:
        for entry in self.entries if column.value_count else ():
            yield from column.get_cached(entry, _find_equal_ranges, column, entry)


def _compares_by_amount(entry: str) -> bool:
    value_type, _ = classify_entry(entry)
    return value_type == DATE or (value_type == NUMBER and entry[0] == SCALAR_TAG)


def _find_equal_ranges(column: DocValues, entry: str) -> list[range]:
    value_type, sort_key = classify_entry(entry, column.notation)
    if value_type == DATE and is_whole_day(entry):
        next_day = column.find_ordinal(DATE, sort_key + NANOSECONDS_PER_DAY)
        return [range(column.find_ordinal(DATE, sort_key), next_day)]
    ordinals = column.find_equal_range(value_type, sort_key)
    if _compares_by_amount(entry):
        return [ordinals]
    text = format_value(decode_entry(entry))
    return [
        range(ordinal, ordinal + 1)
        for ordinal in ordinals
        if format_value(decode_entry(column.get_entry(ordinal))) == text
    ]


@dataclass(frozen=True)
class EqualsIgnoreCasePredicate(FieldPredicate):
    """Matches a value that equals one of `texts` after case folding."""

    texts: tuple[str, ...]

    def _iter_ranges(self, segment: FilterableSegment, column: DocValues) -> Iterator[range]:
        for text in self.texts:
            for ordinal in column.find_equal_range(*classify_entry(encode_entry(text))):
                stored_text = format_value(read_value(segment, self.field, ordinal))
                if fold_case(stored_text) == fold_case(text):
                    yield range(ordinal, ordinal + 1)


@dataclass(frozen=True)
class PrefixPredicate(FieldPredicate):
    """Matches a value that starts with one of `prefixes`.

    With `ignore_case`, as for a word being typed, the last letter may also lack its accent.
    """

    prefixes: tuple[str, ...]
    ignore_case: bool = False

    def _iter_ranges(self, segment: FilterableSegment, column: DocValues) -> Iterator[range]:
        for prefix in map(fold_case, self.prefixes) if self.ignore_case else self.prefixes:
            yield from self._iter_text_ranges(segment, column, prefix)
            # Numbers and dates are ordered by amount, so all of them are compared.
            if amount_ordinals := range(column.groups[TEXT].start):
                yield from column.find_prefix_ranges(amount_ordinals, prefix, self.ignore_case)

    def _iter_text_ranges(
        self, segment: FilterableSegment, column: DocValues, prefix: str
    ) -> Iterator[range]:
        # Texts with a common case-folded prefix are contiguous in the dictionary.
        sort_key = fold_case(prefix)[:MAX_ENTRY_LENGTH]
        start = column.find_ordinal(TEXT, sort_key)
        stop = column.find_ordinal(TEXT, sort_key + _MAX_CHARACTER)
        if len(prefix) < MAX_ENTRY_LENGTH:
            if self.ignore_case:
                yield range(start, stop)
                return
            if prefix.isascii():
                # Bytes decide only where no accent follows: "Ko" is no prefix of "Köln" in NFD.
                ascii_stop = column.find_ordinal(TEXT, sort_key + "\x80")
                yield from column.find_prefix_ranges(range(start, ascii_stop), prefix, False)
                start = ascii_stop
        for ordinal in range(start, stop):
            text = format_value(read_value(segment, self.field, ordinal))
            if (fold_case(text) if self.ignore_case else text).startswith(prefix):
                yield range(ordinal, ordinal + 1)


@dataclass(frozen=True)
class RangePredicate(FieldPredicate):
    """Matches a value of `value_type`, a number or a date, that is within all the bounds."""

    value_type: int
    lower_bounds: tuple[Bound, ...]
    upper_bounds: tuple[Bound, ...]

    @property
    def depends_on_notation(self) -> bool:
        return True

    def _iter_ranges(self, segment: FilterableSegment, column: DocValues) -> Iterator[range]:
        group = column.groups[self.value_type]
        starts = (column.find_ordinal(self.value_type, *bound) for bound in self.lower_bounds)
        stops = (column.find_ordinal(self.value_type, *bound) for bound in self.upper_bounds)
        yield range(max(starts, default=group.start), min(stops, default=group.stop))


@dataclass(frozen=True)
class IdPredicate:
    """Matches a document whose id relates to one of `texts` by `operator`."""

    operator: StringOperator
    texts: tuple[str, ...]

    def match_documents(self, segment: FilterableSegment) -> Array:
        """Return a new mask of the matching documents."""
        ids, mask = segment.ids, np.zeros(segment.document_count, bool)
        if self.operator == "prefix":
            offsets = ids.offsets.astype(np.intp, copy=False)
            for prefix in self.texts:
                mask[find_by_prefix(ids.bytes, offsets[:-1], offsets[1:], prefix)] = True
        elif self.operator == "ieq":
            folded_texts = set(map(fold_case, self.texts))
            mask[:] = [fold_case(external_id) in folded_texts for external_id in ids]
        else:
            mask[[index for index in map(ids.find, self.texts) if index >= 0]] = True
        return mask


@dataclass(frozen=True)
class PathPredicate:
    """Matches a document whose source file has a path that relates to one of `texts`.

    The operator "exists" matches every document that has a source file.
    """

    operator: StringOperator | Literal["exists"]
    texts: tuple[str, ...]

    def match_documents(self, segment: FilterableSegment) -> Array:
        """Return a new mask of the matching documents."""
        origins, origin_ordinals = segment.read_origins()
        if origin_ordinals is None:
            return np.zeros(segment.document_count, bool)
        normalize = fold_case if self.operator == "ieq" else normalize_nfc
        prefixes = tuple(map(normalize, self.texts))
        texts = set(prefixes)

        def is_match(path: str) -> bool:
            if self.operator == "prefix":
                return normalize(path).startswith(prefixes)
            return self.operator == "exists" or normalize(path) in texts

        table = [any(map(is_match, get_source_paths(origin))) for origin in origins]
        return np.array(table, bool).take(origin_ordinals)
