"""Sets of dictionary ordinals as ranges, and the masks that they select."""

from collections.abc import Iterable, Iterator

import numpy as np

from simindex.runtime.arrays import Array, encode_utf8, make_readonly

_ASCII_LOWERCASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)


def find_by_prefix(
    data: Array, starts: Array, ends: Array, prefix: str, ignore_case: bool = False
) -> Array:
    """Return each i for which the UTF-8 in `data[starts[i]:ends[i]]` starts with `prefix`.

    `ignore_case` applies to ASCII letters only, and expects a lowercase `prefix`.
    """
    prefix_bytes = encode_utf8(prefix)
    indices = np.flatnonzero(ends - starts >= len(prefix_bytes))
    # Compare from the end, as the paths in one field tend to share their first bytes.
    for byte_offset in reversed(range(len(prefix_bytes))):
        if not len(indices):
            break
        actual = data[byte_offset:].take(starts.take(indices))
        if ignore_case:
            actual = _ASCII_LOWERCASE.take(actual)
        indices = indices.compress(actual == prefix_bytes[byte_offset])
    return indices


def group_into_ranges(ordinals: Array) -> list[range]:
    """Return the runs of consecutive values in the ascending `ordinals`."""
    if not len(ordinals):
        return []
    is_gap = np.diff(ordinals) > 1
    starts, lasts = ordinals[np.append(True, is_gap)], ordinals[np.append(is_gap, True)]
    return list(map(range, starts.tolist(), (lasts + 1).tolist()))


def merge_ranges(ranges: Iterable[range]) -> list[range]:
    """Return the union of `ranges` as the fewest ascending ranges."""
    merged: list[range] = []
    for ordinals in sorted(filter(None, ranges), key=lambda ordinals: ordinals.start):
        if merged and ordinals.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, ordinals.stop))
        else:
            merged.append(ordinals)
    return merged


def match_range(ordinals: Array, bounds: range) -> Array:
    """Return a new mask of the `ordinals` that are within `bounds`."""
    if ordinals.dtype == np.uint32:  # Too wide to stay in the CPU cache for a second pass.
        from simindex.codecs.ordinal_kernels import mark_range

        mask = np.empty(len(ordinals), bool)
        mark_range(make_readonly(ordinals), np.uint32(bounds.start), np.uint32(len(bounds)), mask)
        return mask
    mask = ordinals == bounds.start if len(bounds) == 1 else ordinals < bounds.stop
    if bounds.start and len(bounds) > 1:
        mask &= ordinals >= bounds.start
    return mask


def unite_masks(masks: Iterator[Array]) -> Array:
    """Return the union of one or more `masks`, computed in place in the first."""
    union = next(masks)
    for mask in masks:
        union |= mask
    return union
