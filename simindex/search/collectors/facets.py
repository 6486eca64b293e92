"""Facet counts and sorting by field values, over all matches of a query."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from simindex.codecs.doc_values import DocValues
from simindex.codecs.field_names import FieldNames
from simindex.codecs.value_encoding import (
    TRUNCATED_TAG,
    classify_entry,
    decode_entry,
    encode_entry,
    format_value,
    get_items,
)
from simindex.codecs.value_parsing import AMBIGUOUS, TEXT
from simindex.errors import InputError, InputTypeError
from simindex.runtime.arrays import Array, make_readonly
from simindex.search.query.filter_evaluation import AMBIGUITY_REASON
from simindex.search.query.filters import resolve_field
from simindex.search.query.predicates import FilterableSegment, read_value
from simindex.sources.documents import is_collection

MAX_FIELDS = 64  # Each facet or sort field reads a column for all matches.
# Sampling one in this many matches leaves about this many times k of them to sort.
_SAMPLING_STEP = 32

# Each segment with its matching document ids: ascending, and repeated for each matching passage.
type Matches = Sequence[tuple[FilterableSegment, Array]]
# The canonical text of a value, the name of its type, and the value.
type _FacetKey = tuple[str, str, Any]


class SortField(NamedTuple):
    """A field to sort by, with the notation that its values are parsed under."""

    field: str
    descending: bool
    notation: int
    language: str  # whose alphabet orders its texts

    def get_column(self, segment: FilterableSegment) -> DocValues:
        return segment.doc_values[self.field].apply_notation(self.notation)

    def get_ranks(self, segment: FilterableSegment) -> Array:
        return self.get_column(segment).get_sort_ranks(self.descending, self.language)


def _validate_names(option: str, value: Any) -> list[str]:
    names = list(value) if is_collection(value) and not isinstance(value, dict) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InputTypeError(f"{option} takes a field's name or a list of them, not {value!r:.80}")
    if len(names) > MAX_FIELDS:
        raise InputError(f"{option} takes at most {MAX_FIELDS} fields, not {len(names):,}")
    return names


def parse_facets(facets: object, field_names: FieldNames) -> dict[str, str]:
    """Map each name in `facets`, which is one name or a list, to the field that it refers to."""
    names = _validate_names("facets", facets)
    return {name: resolve_field(name, field_names, "facets") for name in names}


def parse_sort(
    sort: object, field_names: FieldNames, infer_notation: Callable[[str], int], language: str
) -> tuple[SortField, ...]:
    """Parse "price", "-price" for descending order, or a list of such names.

    `infer_notation` returns the notation of a field in the whole snapshot.
    """
    sort_fields = []
    for name in _validate_names("sort", sort):
        descending = name.startswith("-") and name not in field_names
        field = resolve_field(name[1:] if descending else name, field_names, "sort")
        sort_fields.append(SortField(field, descending, infer_notation(field), language))
    return tuple(sort_fields)


def count_facets(field: str, matches: Matches) -> dict[Any, int]:
    """Return the number of `matches` with each value of `field`, most frequent first.

    Forms that no filter distinguishes, such as 5 and "5", count under the most frequent of them.
    """
    values: dict[str, Any] = {}
    negated_totals: dict[str, int] = {}
    counts = _count_facet_keys(field, matches)
    for negated_count, (text, _, value) in sorted((-count, key) for key, count in counts.items()):
        values.setdefault(text, value)
        negated_totals[text] = negated_totals.get(text, 0) + negated_count
    facets: dict[Any, int] = {}
    for negated_total, text in sorted(zip(negated_totals.values(), negated_totals, strict=True)):
        # True and 1 are the same dict key, so the second of them is listed by its text.
        facets[text if values[text] in facets else values[text]] = -negated_total
    return facets


def _count_facet_keys(field: str, matches: Matches) -> dict[_FacetKey, int]:
    totals: dict[_FacetKey, int] = {}
    for segment, document_ids in matches:
        if len(document_ids) and (column := segment.doc_values[field]).value_count:
            counts = column.count_values(document_ids)
            ordinals = np.flatnonzero(counts)
            for ordinal, count in zip(ordinals.tolist(), counts[ordinals].tolist(), strict=True):
                key = column.get_cached(ordinal, _read_short_facet_key, column, ordinal)
                key = key or _create_facet_key(read_value(segment, field, ordinal))
                totals[key] = totals.get(key, 0) + count
    return totals


def _create_facet_key(value: Any) -> _FacetKey:
    return format_value(value), type(value).__name__, value


def _read_short_facet_key(column: DocValues, ordinal: int) -> _FacetKey | None:
    """Return None for a truncated value, whose full text is too large to cache."""
    entry = column.get_entry(ordinal)
    return None if entry[0] == TRUNCATED_TAG else _create_facet_key(decode_entry(entry))


def sort_matches(sort_fields: Sequence[SortField], matches: Matches, k: int) -> Array:
    """Return the indices, among the concatenated `matches`, of the first `k` in sorted order.

    Numbers precede dates, texts and missing values in both directions. Texts are compared
    case-insensitively. Ties go to the lower index.
    """
    for sort_field in sort_fields:
        _reject_ambiguous_values(sort_field, matches)
    index_arrays, candidates, index_base = [np.zeros(0, np.intp)], [], 0
    for segment, document_ids in matches:
        if len(document_ids) and k > 0:
            top_indices = _select_segment_top_k(sort_fields, segment, document_ids, k)
            index_arrays.append(top_indices + index_base)
            candidates.append((segment, document_ids[top_indices]))
        index_base += len(document_ids)
    indices = np.concatenate(index_arrays)
    if not candidates:
        return indices
    ranks = [_compute_global_ranks(sort_field, candidates) for sort_field in reversed(sort_fields)]
    return indices[np.lexsort([indices, *ranks])[:k]]


def _select_segment_top_k(
    sort_fields: Sequence[SortField], segment: FilterableSegment, document_ids: Array, k: int
) -> Array:
    """Return the unordered indices of the first `k` of `document_ids`. Later fields break ties."""
    if len(document_ids) <= k:
        return np.arange(len(document_ids))
    selected, tied_indices = [], None
    if sort_fields and len(document_ids) > k * _SAMPLING_STEP**2:
        from simindex.codecs.ordinal_kernels import select_up_to_rank

        # The k-th rank of a sample bounds the k-th rank of all, and prunes nearly every match.
        ranks = sort_fields[0].get_ranks(segment)
        max_rank = int(np.partition(ranks.take(document_ids[::_SAMPLING_STEP]), k - 1)[k - 1])
        buffer = np.empty(len(document_ids), np.intp)
        count = select_up_to_rank(ranks, make_readonly(document_ids), max_rank, buffer)
        tied_indices = buffer[:count]
    for sort_field in sort_fields:
        ranks = sort_field.get_ranks(segment)
        tied_ids = document_ids if tied_indices is None else document_ids.take(tied_indices)
        ranks = ranks.take(tied_ids)
        kth_rank = np.partition(ranks, k - 1)[k - 1]
        indices = np.flatnonzero(ranks <= kth_rank)
        is_selected = ranks.take(indices) < kth_rank
        if tied_indices is not None:
            indices = tied_indices.take(indices)
        selected.append(indices[is_selected])
        tied_indices, k = indices[~is_selected], k - len(selected[-1])
    return np.concatenate([*selected, np.arange(k) if tied_indices is None else tied_indices[:k]])


def _compute_global_ranks(sort_field: SortField, candidates: Matches) -> Array:
    """Return ranks that are comparable across segments, whose dictionaries differ."""
    descending, language = sort_field.descending, sort_field.language
    columns = [sort_field.get_column(segment) for segment, _ in candidates]
    segment_ranks = [
        column.get_sort_ranks(descending, language).take(document_ids)
        for column, (_, document_ids) in zip(columns, candidates, strict=True)
    ]
    if len(segment_ranks) == 1:
        return segment_ranks[0]
    keys = [
        column.get_group_and_key(
            column.convert_rank_to_ordinal(rank, descending, language), language
        )
        if rank < column.value_count
        else None
        for column, ranks in zip(columns, segment_ranks, strict=True)
        for rank in ranks.tolist()
    ]
    sorted_keys = sorted(set(filter(None, keys)), reverse=descending)
    sorted_keys.sort(key=lambda key: key[0])  # Groups ascend in both directions.
    rank_by_key = {key: rank for rank, key in enumerate(sorted_keys)}
    return np.array([rank_by_key[key] if key else len(rank_by_key) for key in keys])


def _reject_ambiguous_values(sort_field: SortField, matches: Matches) -> None:
    """Raise InputError for a value such as 1,299 among prices. Among titles it sorts as text."""
    columns = [sort_field.get_column(segment) for segment, _ in matches]
    if not any(column.groups[TEXT] and column.find_type_ranges(AMBIGUOUS) for column in columns):
        return
    example, text_count, non_text_count = None, 0, 0
    for column, (segment, document_ids) in zip(columns, matches, strict=True):
        is_ambiguous = column.match_documents(column.find_type_ranges(AMBIGUOUS))
        ambiguous_ids = document_ids[is_ambiguous[document_ids]]
        if len(ambiguous_ids) and not example:
            example = segment, int(ambiguous_ids[0])
        ranks = column.get_sort_ranks(False, sort_field.language).take(document_ids)
        amount_count = int(np.count_nonzero(ranks < column.groups[TEXT].start)) + len(ambiguous_ids)
        non_text_count += amount_count
        text_count += int(np.count_nonzero(ranks < column.value_count)) - amount_count
    if example and non_text_count >= text_count:
        segment, document_id = example
        value = next(
            item
            for item in get_items(segment.read_metadata(document_id)[sort_field.field])
            if classify_entry(encode_entry(item), sort_field.notation)[0] == AMBIGUOUS
        )
        raise InputError(
            f"cannot sort by {sort_field.field!r}: document "
            f"{segment.ids.get_string(document_id)!r} has {value!r}, which {AMBIGUITY_REASON}; "
            "store plain numbers or ISO dates"
        )
