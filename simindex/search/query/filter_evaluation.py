"""Filter trees, and their evaluation to masks of documents.

A range cannot be evaluated on an ambiguous or malformed value, so evaluation uses three-valued
logic: each node gives the documents that certainly pass, and those that possibly pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from simindex.codecs.doc_values import DocValues, infer_notation
from simindex.codecs.value_encoding import classify_entry, encode_entry, get_items
from simindex.codecs.value_parsing import AMBIGUOUS, DEFAULT_NOTATION, MALFORMED, NUMBER, TEXT
from simindex.errors import InputError
from simindex.runtime.arrays import Array
from simindex.search.query.predicates import (
    FieldPredicate,
    FilterableSegment,
    IdPredicate,
    PathPredicate,
    RangePredicate,
)


@dataclass(frozen=True)
class And:
    children: tuple[Filter, ...]


@dataclass(frozen=True)
class Or:
    children: tuple[Filter, ...]


@dataclass(frozen=True)
class Not:
    child: Filter


type Filter = And | Or | Not | FieldPredicate | IdPredicate | PathPredicate
MATCH_ALL, MATCH_NONE = And(()), Or(())

AMBIGUITY_REASON = "can be read in two ways, and the other values of the field do not decide which"


def iter_nodes(root: Filter) -> Iterator[Filter]:
    """Yield `root` and all its descendants."""
    yield root
    if isinstance(root, And | Or | Not):
        for child in (root.child,) if isinstance(root, Not) else root.children:
            yield from iter_nodes(child)


def evaluate_filter(
    root: Filter, segments: Sequence[FilterableSegment], live_masks: Sequence[Array | None]
) -> list[Array]:
    """Return for each of `segments` a new mask of the live documents that pass `root`.

    Pass all segments of a snapshot at once, as together they decide each field's notation. A live
    mask of None stands for all documents. A value that a range cannot compare raises InputError
    only if the result for a live document depends on it.
    """
    evaluator, masks = _FilterEvaluator(root, segments, live_masks), []
    for segment, live_mask in zip(segments, live_masks, strict=True):
        certain, possible = evaluator.evaluate_node(root, segment)
        if possible is not None:
            undecided = possible & (~certain if live_mask is None else live_mask & ~certain)
            if undecided.any():
                evaluator.raise_undecided(segment, int(undecided.argmax()))
        if live_mask is not None:
            certain &= live_mask
        masks.append(certain)
    return masks


class _FilterEvaluator:
    """Holds the facts about a filter's fields that depend on all segments."""

    def __init__(
        self,
        root: Filter,
        segments: Sequence[FilterableSegment],
        live_masks: Sequence[Array | None],
    ) -> None:
        self._notations: dict[str, int] = {}
        self._ranges: list[RangePredicate] = []
        self._mistyped_ranges: set[RangePredicate] = set()
        for node in iter_nodes(root):
            if not (isinstance(node, FieldPredicate) and node.depends_on_notation):
                continue
            columns = [segment.doc_values[node.field] for segment in segments]
            if node.field not in self._notations:
                self._notations[node.field] = infer_notation(columns, live_masks)
            if isinstance(node, RangePredicate):
                self._ranges.append(node)
                columns = [column.apply_notation(self._notations[node.field]) for column in columns]
                if _lacks_value_type(node.value_type, columns, live_masks):
                    self._mistyped_ranges.add(node)

    def evaluate_node(self, node: Filter, segment: FilterableSegment) -> tuple[Array, Array | None]:
        """Return new masks of the certain and the possible matches; None if the two are equal."""
        if isinstance(node, Not):
            certain, possible = self.evaluate_node(node.child, segment)
            return (~certain, None) if possible is None else (~possible, ~certain)
        if isinstance(node, And | Or):
            return self._evaluate_children(node, segment)
        if not isinstance(node, FieldPredicate):
            return node.match_documents(segment), None
        notation = self._notations.get(node.field, DEFAULT_NOTATION)
        certain = node.match_documents(segment, notation)
        if isinstance(node, RangePredicate):
            column = segment.doc_values[node.field].apply_notation(notation)
            if node in self._mistyped_ranges:
                return certain, column.match_documents([range(column.value_count)])
            if column.groups[TEXT] and (
                ranges := column.find_type_ranges(AMBIGUOUS) + column.find_type_ranges(MALFORMED)
            ):
                return certain, column.match_documents(ranges) | certain
        return certain, None

    def _evaluate_children(
        self, node: And | Or, segment: FilterableSegment
    ) -> tuple[Array, Array | None]:
        if not node.children:
            return np.full(segment.document_count, isinstance(node, And)), None
        combine = np.logical_and if isinstance(node, And) else np.logical_or
        certain, possible = self.evaluate_node(node.children[0], segment)
        for child in node.children[1:]:
            child_certain, child_possible = self.evaluate_node(child, segment)
            if possible is not None or child_possible is not None:
                possible = combine(
                    certain if possible is None else possible,
                    child_certain if child_possible is None else child_possible,
                )
            combine(certain, child_certain, out=certain)
        return certain, possible

    def raise_undecided(self, segment: FilterableSegment, document_id: int) -> NoReturn:
        """Raise an InputError that names the value of `document_id` that no range can compare."""
        metadata = segment.read_metadata(document_id)
        candidates = (
            (node, item, classify_entry(encode_entry(item), self._notations[node.field])[0])
            for node in self._ranges
            for item in get_items(metadata.get(node.field))
        )
        node, value, value_type = next(
            (node, item, item_type)
            for node, item, item_type in candidates
            if item_type in (MALFORMED, AMBIGUOUS) or node in self._mistyped_ranges
        )
        expected = "a plain number such as 1299.5" if node.value_type == NUMBER else "an ISO date"
        reason = f"is not {expected}"
        if value_type == AMBIGUOUS:
            reason = f"{AMBIGUITY_REASON}; store {expected}"
        raise InputError(
            f"cannot apply bounds to {node.field!r}: document "
            f"{segment.ids.get_string(document_id)!r} has {value!r:.80}, which {reason}"
        )


def _lacks_value_type(
    value_type: int, columns: Sequence[DocValues], live_masks: Sequence[Array | None]
) -> bool:
    """Return whether a field has values, but no live one of `value_type`: 2024 is not a date."""
    if all(len(column.groups[value_type]) == column.value_count for column in columns):
        return False
    return not any(
        live_mask is None or (column.match_documents([column.groups[value_type]]) & live_mask).any()
        for column, live_mask in zip(columns, live_masks, strict=True)
        if column.groups[value_type]
    )
