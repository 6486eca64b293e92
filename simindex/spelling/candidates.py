"""Candidate generation: finding and ranking the words that are close to a typed word.

Postings are sorted by descending weight and each edit distance has a minimum cost, so a scan stops
once no later word can be competitive. Scores here are integers, with `UNITS_PER_NAT` to the nat.
"""

from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import prefetch, subkernel
from simindex.spelling.alphabet import MAX_LETTERS, WORD, Record
from simindex.spelling.delete_index import (
    TAG_BITS,
    TAG_MASK,
    find_bucket,
    get_length,
    get_letter_set,
    get_max_weight,
    get_posting_limit,
    get_weight,
    is_homophone,
    read_item,
    read_word,
)
from simindex.spelling.error_model import (
    ALIGNMENT,
    BASE_EDIT_COST,
    DEFAULT_MIN_COSTS,
    DELETION,
    HOMOPHONE_MIN_COSTS,
    INFINITE_COST,
    INSERTION,
    PATTERN,
    PHONETIC_MISMATCH,
    UNITS_PER_NAT,
    build_pattern,
    compute_alignment_cost,
    compute_edit_distance,
    count_bits,
    fold_word,
    get_letter_set_cost_index,
)
from simindex.spelling.keys import WORD_KEYS, compute_keys, hash_word
from simindex.spelling.language_model import (
    CANDIDATE,
    DICTIONARY_INDEX,
    compute_corpus_log_probability,
    load_delete_index,
    load_model,
)

# `word_hash` identifies a word across indexes, and breaks ties.
MATCH = np.dtype(
    [
        ("index_number", np.int64),
        ("entry", np.int64),
        ("word_hash", np.int64),
        ("distance", np.int64),
        ("weight", np.int64),
        ("score", np.int64),
    ]
)

_MAX_DISTANCE = 8  # For homophones. Other words may differ in at most half of their letters.
# A short phonetic code matches so many words that only the most frequent can be competitive.
_MAX_PHONETIC_POSTINGS = 256
_VISITED_SLOTS = 128  # Enough to skip most entries that several keys lead to.
_PREFETCH_DISTANCE = 6  # In postings.
# In a run of equal letters, an earlier or later one may be cheaper to delete or insert.
_ALIGNMENT_OVERLAP = 2

# Keys are scanned in stages: one edit, same phonetic code, two edits, similar phonetic code. Each
# row has the minimum distance and the minimum-cost row of the words that a stage adds. Near words
# raise the threshold early, and homophones come second because their minimum cost is the lowest.
_STAGES = np.array(
    [
        [1, DEFAULT_MIN_COSTS],
        [1, HOMOPHONE_MIN_COSTS],
        [2, DEFAULT_MIN_COSTS],
        [3, DEFAULT_MIN_COSTS],
    ]
)

# The scratch memory of one kernel call. Any subkernel may overwrite `word` and `candidate`.
WORKSPACE = np.dtype(
    [
        ("word", WORD),
        ("candidate", CANDIDATE),
        ("keys", WORD_KEYS),
        ("visited", np.int64, _VISITED_SLOTS),
        ("pattern", PATTERN),
        ("alignment", ALIGNMENT),
    ]
)


@subkernel
def _write_match(match: Record, fields: tuple[int, ...]) -> None:
    match.index_number, match.entry, match.word_hash = fields[0], fields[1], fields[2]
    match.distance, match.weight, match.score = fields[3], fields[4], fields[5]


@subkernel
def insert_match(matches: Array, match_count: int, fields: tuple[int, ...]) -> int:
    """Insert the fields of a `MATCH` into the sorted `matches`, and return the new count.

    Each word is kept once, with its highest score. When `matches` is full, the worst is dropped.
    """
    word_hash, score, slot = fields[2], fields[5], match_count
    for rank in range(match_count):
        if matches[rank].word_hash == word_hash:
            if matches[rank].score >= score:
                return match_count
            slot = rank
    match_count += slot == match_count
    while slot:
        other = matches[slot - 1]
        if (other.score > score) | (other.score == score) & (other.word_hash > word_hash):
            break
        if slot < len(matches):
            location = other.index_number, other.entry, other.word_hash
            _write_match(matches[slot], (*location, other.distance, other.weight, other.score))
        slot -= 1
    if slot < len(matches):
        _write_match(matches[slot], fields)
    return min(match_count, len(matches))


@subkernel
def _is_stage_competitive(
    index: Array, typed_length: int, stage: int, costs: Array, min_score: int
) -> bool:
    """Whether the weight of any word that `stage` adds is high enough to reach `min_score`."""
    min_length = max(typed_length - _MAX_DISTANCE, 1)
    stage_distance, min_costs = _STAGES[stage, 0], _STAGES[stage, 1]
    for length in range(min_length, min(typed_length + _MAX_DISTANCE, MAX_LETTERS) + 1):
        min_cost = costs[np.uint64(min_costs + max(abs(length - typed_length), stage_distance))]
        if get_max_weight(index, length) - min_cost >= min_score:
            return True
    return False


@subkernel
def _get_stage_keys(keys: Record, stage: int) -> tuple[int, int]:
    """Return the range of `keys.hashes` that `stage` scans."""
    if stage == 0:
        return 0, keys.one_edit_end
    if stage == 1:
        return keys.two_edit_end, keys.two_edit_end + 1
    if stage == 2:
        return keys.one_edit_end, keys.two_edit_end
    return keys.two_edit_end + 1, keys.key_count


@subkernel
def _prefetch_buckets(index: Array, keys: Record, start: int, end: int) -> None:
    for key_index in range(start, end):
        prefetch(index, find_bucket(index, keys.hashes[np.uint64(key_index)]))


@subkernel
def _prefetch_entries(index: Array, keys: Record, start: int, end: int, posting_limit: int) -> None:
    """Prefetch the keys' buckets, then postings, then entries, so that the cache misses overlap."""
    _prefetch_buckets(index, keys, start, end)
    for key_index in range(start, end):
        prefetch(index, read_item(index, find_bucket(index, keys.hashes[np.uint64(key_index)])))
    for key_index in range(start, end):
        key = keys.hashes[np.uint64(key_index)]
        bucket = find_bucket(index, key)
        postings_start, postings_end = read_item(index, bucket), read_item(index, bucket + 1)
        for offset in range(postings_start, min(postings_start + _PREFETCH_DISTANCE, postings_end)):
            posting = read_item(index, offset)
            if posting >= posting_limit:
                break
            if (posting ^ key) & TAG_MASK == 0:
                prefetch(index, posting >> TAG_BITS)


@subkernel
def _compute_entry_cost(
    index: Array, index_number: int, entry: int, costs: Array, max_cost: int, workspace: Record
) -> tuple[Any, Any]:
    """Return the cost and the edit distance from an entry to the typed word of `workspace`.

    The checks run from the cheapest to the most expensive. The cost is `INFINITE_COST` for a word
    that was already visited, is too distant, or is found early to exceed `max_cost`. Otherwise the
    entry's letters are left in `workspace.word`.
    """
    keys, word, typed_length = workspace.keys, workspace.word, workspace.pattern.length
    has_same_sound = is_homophone(index, entry, keys.phonetic_hash)
    min_costs = HOMOPHONE_MIN_COSTS if has_same_sound else DEFAULT_MIN_COSTS
    max_distance = _MAX_DISTANCE
    if not has_same_sound:
        max_distance = max(2, min((typed_length + 1) >> 1, _MAX_DISTANCE))

    # The differences in length and in the letter sets are lower bounds of the distance.
    letter_set = get_letter_set(index, entry)
    extra_count = count_bits(keys.letter_set & ~letter_set)
    missing_count = count_bits(letter_set & ~keys.letter_set)
    distance = max(abs(get_length(index, entry) - typed_length), extra_count, missing_count, 1)
    if distance > max_distance or costs[np.uint64(min_costs + distance)] > max_cost:
        return INFINITE_COST, 0

    slot, visit_key = entry & (_VISITED_SLOTS - 1), entry << 8 | index_number
    if workspace.visited[slot] == visit_key:
        return INFINITE_COST, 0
    workspace.visited[slot] = visit_key

    read_word(index, entry, word)
    distance = compute_edit_distance(workspace.pattern, word)
    if not 0 < distance <= max_distance or costs[np.uint64(min_costs + distance)] > max_cost:
        return INFINITE_COST, 0

    cost = BASE_EDIT_COST * distance + (not has_same_sound) * costs[PHONETIC_MISMATCH]
    cost += costs[get_letter_set_cost_index(keys.letter_set, letter_set)]
    if cost > max_cost:
        return INFINITE_COST, 0
    fold_word(word, costs, DELETION, workspace.alignment.intended)
    cost += compute_alignment_cost(workspace.alignment, costs, _ALIGNMENT_OVERLAP, max_cost - cost)
    return max(cost, costs[np.uint64(min_costs + distance)]), distance


@subkernel
def _prepare_search(word: Record, model_address: int, workspace: Record) -> None:
    """Store the keys, the bit-parallel pattern and the folded form of `word` in `workspace`."""
    model, keys = load_model(model_address), workspace.keys
    compute_keys(word, keys)
    # The buckets of the first stages load while the rest is computed.
    for index_number in range(len(model.index_addresses)):
        index = load_delete_index(model.index_addresses[index_number]).items
        _prefetch_buckets(index, keys, 0, keys.two_edit_end + 1)
    for slot in range(_VISITED_SLOTS):
        workspace.visited[slot] = 0
    build_pattern(word, workspace.pattern)
    fold_word(word, model.edit_costs, INSERTION, workspace.alignment.typed)


@subkernel
def find_matches(
    word: Record,
    model_address: int,
    min_score: int,
    beam_width: int,
    stage_penalty: int,
    workspace: Record,
    matches: Array,
) -> int:
    """Fill `matches` with the best corrections of `word`, excluding itself. Return their count.

    A score is a word's weight minus the cost of the edits, and is at least `min_score`. Words more
    than `beam_width` below the best may be skipped. Each stage raises both thresholds by
    `stage_penalty`.
    """
    _prepare_search(word, model_address, workspace)
    model, keys = load_model(model_address), workspace.keys
    costs, threshold, match_count = model.edit_costs, min_score, 0
    for stage in range(len(_STAGES)):
        stage_beam = max(beam_width - stage * stage_penalty, 0)
        threshold = max(threshold, min_score + stage * stage_penalty)
        if match_count:
            threshold = max(threshold, matches[0].score - stage_beam)
        keys_start, keys_end = _get_stage_keys(keys, stage)
        for index_number in range(len(model.index_addresses)):
            index = load_delete_index(model.index_addresses[index_number]).items
            is_corpus = index_number != DICTIONARY_INDEX
            log_offset = (
                model.prior.corpus_log_offset if is_corpus else model.prior.dictionary_log_offset
            )
            weight_offset = round(UNITS_PER_NAT * log_offset)
            if not _is_stage_competitive(
                index, word.length, stage, costs, threshold - weight_offset
            ):
                continue
            # A word's stored weight must exceed the threshold by this much.
            min_excess = costs[_STAGES[stage, 1] + _STAGES[stage, 0]] - weight_offset
            posting_limit = get_posting_limit(index, threshold + min_excess)
            _prefetch_entries(index, keys, keys_start, keys_end, posting_limit)
            for key_index in range(keys_start, keys_end):
                key = keys.hashes[np.uint64(key_index)]
                bucket = find_bucket(index, key)
                start, end = read_item(index, bucket), read_item(index, bucket + 1)
                if key_index >= keys.two_edit_end:
                    end = min(end, start + _MAX_PHONETIC_POSTINGS)
                for offset in range(start, end):
                    posting = read_item(index, offset)
                    if posting >= posting_limit:
                        break
                    if (posting ^ key) & TAG_MASK:
                        continue
                    upcoming_posting = read_item(index, min(offset + _PREFETCH_DISTANCE, end - 1))
                    prefetch(index, upcoming_posting >> TAG_BITS)
                    entry = posting >> TAG_BITS
                    weight = get_weight(index, entry) + weight_offset
                    cost, distance = _compute_entry_cost(
                        index, index_number, entry, costs, weight - threshold, workspace
                    )
                    if is_corpus and weight - cost >= threshold:
                        live_weight = compute_corpus_log_probability(index, entry, model_address)
                        weight = min(weight, round(UNITS_PER_NAT * live_weight))
                    if weight - cost < threshold:
                        continue
                    word_hash = hash_word(workspace.word)
                    fields = index_number, entry, word_hash, distance, weight, weight - cost
                    match_count = insert_match(matches, match_count, fields)
                    threshold = max(threshold, matches[0].score - stage_beam)
                    if match_count == len(matches):
                        threshold = max(threshold, matches[match_count - 1].score)
                    posting_limit = get_posting_limit(index, threshold + min_excess)
    return match_count


@subkernel
def read_indexed_word(model_address: int, index_number: int, entry: int, word: Record) -> None:
    """Copy the letters of an entry in one of the model's indexes to the `WORD` `word`."""
    index_address = load_model(model_address).index_addresses[index_number]
    read_word(load_delete_index(index_address).items, entry, word)
