"""A symmetric-delete index: words by descending weight, and a hash table from keys to words.

It is one uint32 array with a header, an entry for each word, the buckets, and their postings. An
entry is identified by its offset in the array. `docs/format.md` specifies the layout.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simindex.analysis.tokenizer import MAX_WORD_LENGTH
from simindex.runtime.arrays import Array, compute_offsets, make_readonly
from simindex.runtime.kernels import kernel, subkernel
from simindex.spelling.alphabet import WORD, Record, encode_code_points
from simindex.spelling.error_model import UNITS_PER_NAT
from simindex.spelling.keys import MAX_KEYS, WORD_KEYS, compute_keys, hash_word

# The header: the offset and number of the buckets, the maximum weight for each word length, and for
# each weight band the end offset of the entries in that band or a higher one.
_BUCKETS_OFFSET, _BUCKET_COUNT, _MAX_WEIGHTS = range(3)
_BAND_ENDS = _MAX_WEIGHTS + MAX_WORD_LENGTH
_BAND_BITS, _BAND_COUNT = 5, 128
_HEADER_SIZE = _BAND_ENDS + _BAND_COUNT
# An entry: the bit fields, the letter set, the word id, and then the packed letters.
_BIT_FIELDS, _LETTER_SET, _WORD_ID, _LETTERS = range(4)
# The lowest bit of each bit field. The bits below the first hold the phonetic hash.
_INFLECTION_SHIFT, _VALID_SHIFT, _WIDTH_SHIFT, _LENGTH_SHIFT, _WEIGHT_SHIFT = 9, 11, 12, 14, 20
_PHONETIC_MASK = (1 << _INFLECTION_SHIFT) - 1
_MIN_WEIGHT = -8 * UNITS_PER_NAT  # A weight is stored in 12 bits, relative to this log frequency.
_NO_WEIGHT = -(1 << 40)
_INFLECTION_STEP = 0.5  # In nats. The field has two bits.

# The keys that a word is indexed under: only its own hash; also the one-edit keys and the phonetic
# code; or all keys.
EXACT_KEY, NEAR_KEYS, ALL_KEYS = range(3)
_MAX_KEYS_BY_LEVEL = np.array([1, 10, 1 + MAX_KEYS])

# A posting is an entry offset above a tag, which is the key's low bits.
TAG_BITS = 6
TAG_MASK = (1 << TAG_BITS) - 1
# The tag rejects most collisions, so a load factor of 3 is as fast as 1.
_LOAD_FACTOR = 3

# Its header reads as one empty bucket.
EMPTY_INDEX = make_readonly(np.zeros(_HEADER_SIZE, np.uint32))

_BUILD_WORKSPACE = np.dtype([("word", WORD), ("keys", WORD_KEYS)])


def build_delete_index(
    words: Sequence[str],
    word_ids: Array,
    weights: Array,
    is_valid: Array,
    key_levels: Array,
    inflection_scores: Array,
) -> Array:
    """Index spellable words, which must be sorted by descending `weights` (log frequencies).

    `is_valid` marks the words that are known not to be typos. `key_levels` holds `EXACT_KEY`,
    `NEAR_KEYS` or `ALL_KEYS`. `inflection_scores` is the evidence from inflected forms, in nats.
    """
    if not words:
        return EMPTY_INDEX
    letters = encode_code_points(words)
    word_starts = np.append(0, np.flatnonzero(letters == 0) + 1)
    lengths, max_letters = np.diff(word_starts) - 1, np.maximum.reduceat(letters, word_starts[:-1])
    log_widths = (max_letters > 0xFF).astype(np.int64) + (max_letters > 0xFFFF)
    offsets = _HEADER_SIZE + compute_offsets(_LETTERS + ((lengths << log_widths) + 3) // 4)
    # A posting cannot address more, so beyond some ten million words the rarest are dropped.
    offsets = offsets[offsets < 1 << 32 - TAG_BITS]
    entries, entry_count = offsets[:-1], len(offsets) - 1

    stored_weights = (np.rint(UNITS_PER_NAT * weights).astype(np.int64) - _MIN_WEIGHT).clip(1, 4095)
    inflection_steps = np.rint(inflection_scores / _INFLECTION_STEP).astype(np.int64).clip(0, 3)
    bit_fields = (
        stored_weights << _WEIGHT_SHIFT
        | lengths << _LENGTH_SHIFT
        | log_widths << _WIDTH_SHIFT
        | is_valid.astype(np.int64) << _VALID_SHIFT
        | inflection_steps << _INFLECTION_SHIFT
    )
    max_postings = int(_MAX_KEYS_BY_LEVEL[key_levels].sum())
    index = np.zeros(offsets[-1] + max_postings // _LOAD_FACTOR + 2 + max_postings, np.uint32)
    index[entries + _BIT_FIELDS] = bit_fields[:entry_count]
    index[entries + _WORD_ID] = word_ids[:entry_count]
    bands = stored_weights[:entry_count] >> _BAND_BITS
    band_ends = np.searchsorted(-bands, -np.arange(_BAND_COUNT), "right")
    index[_BAND_ENDS:_HEADER_SIZE] = offsets[band_ends]

    hashes, postings = np.empty((2, max_postings), np.uint32)
    workspace = np.empty(1, _BUILD_WORKSPACE)
    posting_count = _write_entries(
        letters, key_levels.astype(np.int8), entries, workspace, index, hashes, postings
    )
    size = _write_buckets(hashes[:posting_count], postings, offsets[-1], index)
    return make_readonly(index[:size])


@kernel
def _write_entries(
    letters: Array,
    key_levels: Array,
    entries: Array,
    workspace: Array,
    index: Array,
    hashes: Array,
    postings: Array,
) -> int:
    """Complete the entries, fill `postings` and their `hashes`, and return the posting count."""
    word, keys = workspace[0].word, workspace[0].keys
    word_start = posting_count = 0
    for word_index in range(len(entries)):
        entry, level = entries[word_index], key_levels[word_index]
        bit_fields: Any = np.int64(index[entry + _BIT_FIELDS])
        length, log_width = bit_fields >> _LENGTH_SHIFT & 63, bit_fields >> _WIDTH_SHIFT & 3
        for position in range(length):
            letter = word.letters[position] = letters[word_start + position]
            bit_offset = position << 3 + log_width
            index[entry + _LETTERS + (bit_offset >> 5)] |= letter << (bit_offset & 31)
        word.length, word_start = length, word_start + length + 1
        compute_keys(word, keys)
        index[entry + _BIT_FIELDS] |= keys.phonetic_hash & _PHONETIC_MASK
        index[entry + _LETTER_SET] = keys.letter_set
        if level != EXACT_KEY and not index[_MAX_WEIGHTS + length]:
            index[_MAX_WEIGHTS + length] = bit_fields >> _WEIGHT_SHIFT
        keys.hashes[keys.key_count], previous_key = hash_word(word), -1
        for key_index in range(keys.key_count + 1):
            key = keys.hashes[key_index]
            is_near = (key_index < keys.one_edit_end) | (key_index == keys.two_edit_end)
            is_selected = (level == ALL_KEYS) | (level == NEAR_KEYS) & is_near
            if (is_selected | (key_index == keys.key_count)) & (key != previous_key):
                hashes[posting_count] = key >> TAG_BITS
                postings[posting_count] = entry << TAG_BITS | key & TAG_MASK
                posting_count += 1
            previous_key = key
    return posting_count


@kernel
def _write_buckets(hashes: Array, postings: Array, buckets_offset: int, index: Array) -> Any:
    """Counting-sort the postings into buckets, overwriting `hashes`. Return the index size."""
    bucket_count = len(hashes) // _LOAD_FACTOR + 1
    index[_BUCKETS_OFFSET], index[_BUCKET_COUNT] = buckets_offset, bucket_count
    for number in range(len(hashes)):
        hashes[number] = buckets_offset + _select_bucket(np.int64(hashes[number]), bucket_count)
        index[hashes[number]] += 1
    end = buckets_offset + bucket_count + 1
    for bucket in range(buckets_offset, buckets_offset + bucket_count + 1):
        end += index[bucket]
        index[bucket] = end
    # Filling each bucket backward leaves its start offset, and keeps the postings in order.
    for number in range(len(hashes) - 1, -1, -1):
        bucket_offset = hashes[number]
        index[bucket_offset] -= 1
        index[index[bucket_offset]] = postings[number]
    return end


@subkernel
def _select_bucket(hash_value: Any, bucket_count: int) -> Any:
    """Map a 32-bit hash to the range of `bucket_count`, without a division."""
    return hash_value * bucket_count >> 32


@subkernel
def read_item(index: Array, offset: int) -> Any:
    """Return `index[offset]` as int64.

    numba would make a shifted uint32 a uint64, and the sum of that and an int64 a float. The
    unsigned offset skips its wraparound of negative indices.
    """
    return np.int64(index[np.uint64(offset)])


@subkernel
def find_bucket(index: Array, key: int) -> Any:
    """Return the offset of the item with the start of a key's postings. The next has their end."""
    bucket_number = _select_bucket(key >> TAG_BITS, read_item(index, _BUCKET_COUNT))
    return read_item(index, _BUCKETS_OFFSET) + bucket_number


@subkernel
def get_posting_limit(index: Array, min_weight: int) -> Any:
    """Return a value such that all postings from it upward have less than `min_weight`."""
    band = min(max(min_weight - _MIN_WEIGHT, 0) >> _BAND_BITS, _BAND_COUNT - 1)
    return read_item(index, _BAND_ENDS + band) << TAG_BITS


@subkernel
def get_max_weight(index: Array, length: int) -> Any:
    """Return the maximum weight among the words of `length` that can be suggested."""
    stored_weight = read_item(index, _MAX_WEIGHTS + length)
    return stored_weight + _MIN_WEIGHT if stored_weight else _NO_WEIGHT


@subkernel
def get_weight(index: Array, entry: int) -> Any:
    return (read_item(index, entry + _BIT_FIELDS) >> _WEIGHT_SHIFT) + _MIN_WEIGHT


@subkernel
def get_length(index: Array, entry: int) -> Any:
    return read_item(index, entry + _BIT_FIELDS) >> _LENGTH_SHIFT & 63


@subkernel
def get_letter_set(index: Array, entry: int) -> Any:
    return read_item(index, entry + _LETTER_SET)


@subkernel
def get_word_id(index: Array, entry: int) -> Any:
    return read_item(index, entry + _WORD_ID)


@subkernel
def get_inflection_score(index: Array, entry: int) -> Any:
    return (read_item(index, entry + _BIT_FIELDS) >> _INFLECTION_SHIFT & 3) * _INFLECTION_STEP


@subkernel
def is_valid_word(index: Array, entry: int) -> Any:
    return read_item(index, entry + _BIT_FIELDS) & 1 << _VALID_SHIFT != 0


@subkernel
def is_homophone(index: Array, entry: int, phonetic_hash: int) -> Any:
    return (read_item(index, entry + _BIT_FIELDS) ^ phonetic_hash) & _PHONETIC_MASK == 0


@subkernel
def _get_letter_bits(index: Array, entry: int) -> Any:
    """An entry's letters take 8, 16 or 32 bits each, as its largest code point needs."""
    return 8 << (read_item(index, entry + _BIT_FIELDS) >> _WIDTH_SHIFT & 3)


@subkernel
def _get_letter(index: Array, entry: int, letter_bits: int, position: int) -> Any:
    packed = read_item(index, entry + _LETTERS + (position * letter_bits >> 5))
    return packed >> (position * letter_bits & 31) & (1 << letter_bits) - 1


@subkernel
def read_word(index: Array, entry: int, word: Record) -> None:
    """Copy an entry's letters to the `WORD` record `word`."""
    length, letter_bits = get_length(index, entry), _get_letter_bits(index, entry)
    word.length = length
    for position in range(length):
        word.letters[position] = _get_letter(index, entry, letter_bits, position)


@subkernel
def find_entry(index: Array, word: Record, word_hash: int) -> Any:
    """Return the entry of a `WORD`, or 0 if the index lacks it."""
    bucket, length = find_bucket(index, word_hash), word.length
    for offset in range(read_item(index, bucket), read_item(index, bucket + 1)):
        posting = read_item(index, offset)
        entry = posting >> TAG_BITS
        if (posting ^ word_hash) & TAG_MASK == 0 and get_length(index, entry) == length:
            letter_bits = _get_letter_bits(index, entry)
            for position in range(np.int64(length)):
                if _get_letter(index, entry, letter_bits, position) != word.letters[position]:
                    break
            else:
                return entry
    return 0
