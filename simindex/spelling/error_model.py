"""The error model: the cost of the edits that turn an intended word into a typed one.

`tools/fit_spelling_costs.py` fits the costs and writes `costs.tsv`.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from simindex.runtime.arrays import Array, make_readonly
from simindex.runtime.kernels import subkernel
from simindex.spelling.alphabet import (
    BOUNDARY_CLASS,
    CLASS_COUNT,
    LETTER_CLASSES,
    MAX_LETTERS,
    OTHER_CLASS,
    Record,
    fold_letter,
)

# Costs and weights are fixed-point log probabilities. An edit that costs one nat offsets a word
# that is e times more frequent.
UNITS_PER_NAT = 100
INFINITE_COST = 1 << 24
# Added for each edit, to rank words that differ only in their diacritics.
BASE_EDIT_COST = UNITS_PER_NAT // 4

# The cost array concatenates square tables. All but the last are indexed by two letter classes.
# A deletion or an insertion costs one term for the previous letter plus one for the next letter.
COSTS_PATH = Path(__file__).with_name("costs.tsv")
TABLE_NAMES = ("omit_after", "omit_before", "add_after", "add_before", "replace", "swap", "word")
TABLE_SIZE = CLASS_COUNT * CLASS_COUNT
DELETION, _, INSERTION, _, SUBSTITUTION, TRANSPOSITION, WORD_COSTS = range(
    0, len(TABLE_NAMES) * TABLE_SIZE, TABLE_SIZE
)
# Rows 0 and 1 of the last table: the minimum cost at each edit distance, for a word with the same
# phonetic code and for any other word.
HOMOPHONE_MIN_COSTS, DEFAULT_MIN_COSTS = WORD_COSTS, WORD_COSTS + CLASS_COUNT
# Row 2: the costs of a different phonetic code, first letter and last letter.
PHONETIC_MISMATCH, FIRST_LETTER_MISMATCH, LAST_LETTER_MISMATCH = range(
    WORD_COSTS + 2 * CLASS_COUNT, WORD_COSTS + 2 * CLASS_COUNT + 3
)
# From row 3: indexed by the number of distinct letters that only the typed word has, and the number
# that only the intended word has, each capped at `MAX_LETTER_SET_DIFFERENCE`.
LETTER_SET_COSTS, MAX_LETTER_SET_DIFFERENCE = WORD_COSTS + 3 * CLASS_COUNT, 4

# Each letter folds to at most two, and there is a boundary at each end.
FOLDED_CAPACITY = 2 * MAX_LETTERS + 2
# A word without diacritics, at positions 1 to `length`. `gap_costs` has the cost of leaving each
# letter unaligned: its deletion from an intended word, or its insertion into a typed one.
FOLDED_WORD = np.dtype(
    [
        ("length", np.int64),
        ("letters", np.int32, FOLDED_CAPACITY),
        ("classes", np.int32, FOLDED_CAPACITY),
        ("gap_costs", np.int32, FOLDED_CAPACITY),
    ]
)
# `prefix_costs[i, j]` aligns the first i letters of `intended` with the first j of `typed`.
ALIGNMENT = np.dtype(
    [
        ("intended", FOLDED_WORD),
        ("typed", FOLDED_WORD),
        ("prefix_costs", np.int32, (FOLDED_CAPACITY - 1, FOLDED_CAPACITY - 1)),
    ]
)
# A code point is split into three 7-bit parts. `masks[part, value]` has a bit for each position of
# the pattern word at which that part has that value.
PATTERN = np.dtype([("length", np.int64), ("masks", np.int64, (3, 128))])

_T_CLASS = LETTER_CLASSES.index("t")


@cache
def load_edit_costs() -> Array:
    """Return the int32 cost array. The file has one line per table row, in tenths of a nat."""
    tables = np.zeros((len(TABLE_NAMES), CLASS_COUNT, CLASS_COUNT), np.int32)
    for line in COSTS_PATH.read_text("ascii").splitlines()[1:]:
        table_name, letter_class, *tenths = line.split("\t")
        row_costs = [int(cost) * UNITS_PER_NAT // 10 for cost in tenths]
        tables[TABLE_NAMES.index(table_name), LETTER_CLASSES.index(letter_class)] = row_costs
    costs = tables.ravel()
    costs[SUBSTITUTION:WORD_COSTS] = costs[SUBSTITUTION:WORD_COSTS].clip(min=0)
    return make_readonly(costs)


@subkernel
def get_cost_index(table_offset: int, row: Any, column: Any) -> Any:
    """Return the index of a table cell in the cost array, unsigned to skip numba's wraparound."""
    return np.uint64(table_offset + np.int64(row) * CLASS_COUNT + column)


@subkernel
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@subkernel
def get_letter_set_cost_index(typed_set: int, intended_set: int) -> Any:
    """Return the index of the cost for the letters that only one of two letter sets has."""
    extra_count = min(count_bits(typed_set & ~intended_set), MAX_LETTER_SET_DIFFERENCE)
    missing_count = min(count_bits(intended_set & ~typed_set), MAX_LETTER_SET_DIFFERENCE)
    return LETTER_SET_COSTS + extra_count * CLASS_COUNT + missing_count


@subkernel
def fold_word(word: Record, costs: Array, gap_table: int, folded: Record) -> None:
    """Fill in the `FOLDED_WORD` `folded`. `gap_table` is `DELETION` or `INSERTION`."""
    letters, classes, gap_costs = folded.letters, folded.classes, folded.gap_costs
    length = 0
    for position in range(word.length):
        letter, letter_class, second_letter = fold_letter(word.letters[position])
        length += 1
        slot = np.uint64(length)
        letters[slot], classes[slot], gap_costs[slot] = letter, letter_class, 1
        if second_letter:  # It is optional, so its gap costs nothing.
            length += 1
            letters[length], gap_costs[length] = second_letter, 0
            classes[length] = fold_letter(second_letter)[1]
    folded.length = length
    letters[0] = letters[length + 1] = 0
    classes[0] = classes[length + 1] = BOUNDARY_CLASS
    for position in range(length):
        previous, slot, following = position, np.uint64(position + 1), np.uint64(position + 2)
        letter, letter_class = letters[slot], classes[slot]
        previous_class, next_class = classes[previous], classes[following]
        # A table's diagonal is for doubled letters, not for two different letters of one class.
        distinct_class = np.int32(OTHER_CLASS if letter_class != OTHER_CLASS else _T_CLASS)
        if (previous_class == letter_class) & (letters[previous] != letter):
            previous_class = distinct_class
        if (next_class == letter_class) & (letters[following] != letter):
            next_class = distinct_class
        cost = costs[get_cost_index(gap_table, previous_class, letter_class)]
        cost += costs[get_cost_index(gap_table + TABLE_SIZE, letter_class, next_class)]
        # Early termination in `compute_alignment_cost` requires non-negative costs.
        gap_costs[slot] *= max(cost, 0)


@subkernel
def build_pattern(word: Record, pattern: Record) -> None:
    """Fill in the `PATTERN` record for a `WORD`."""
    masks = pattern.masks
    pattern.length = word.length
    for part in range(3):
        for value in range(128):
            masks[part, value] = 0
    for position in range(word.length):
        for part in range(3):
            masks[part, word.letters[position] >> 7 * part & 127] |= 1 << position


@subkernel
def compute_edit_distance(pattern: Record, word: Record) -> Any:
    """Return the optimal string alignment distance, by Hyyrö's bit-parallel algorithm (2003)."""
    masks, distance = pattern.masks, pattern.length
    last_bit = 1 << (distance - 1)
    vertical_plus, vertical_minus, diagonal_zero, previous_matches = -1, 0, 0, 0
    for position in range(word.length):
        letter = word.letters[position]
        matches = (
            masks[0, letter & 127] & masks[1, letter >> 7 & 127] & masks[2, letter >> 14 & 127]
        )
        transpositions = ((~diagonal_zero & matches) << 1) & previous_matches
        diagonal_zero = ((matches & vertical_plus) + vertical_plus) ^ vertical_plus
        diagonal_zero |= matches | vertical_minus | transpositions
        horizontal_plus = vertical_minus | ~(diagonal_zero | vertical_plus)
        horizontal_minus = diagonal_zero & vertical_plus
        distance += ((horizontal_plus & last_bit) != 0) - ((horizontal_minus & last_bit) != 0)
        horizontal_plus = horizontal_plus << 1 | 1
        vertical_plus = horizontal_minus << 1 | ~(diagonal_zero | horizontal_plus)
        vertical_minus, previous_matches = horizontal_plus & diagonal_zero, matches
    return distance


@subkernel
def compute_alignment_cost(alignment: Record, costs: Array, overlap: int, max_cost: int) -> Any:
    """Return the weighted edit distance between the two words of an `ALIGNMENT`.

    Edits extend at most `overlap` letters into the common prefix and suffix. A cost above
    `max_cost` may be returned as `INFINITE_COST`.
    """
    intended, typed, matrix = alignment.intended, alignment.typed, alignment.prefix_costs
    intended_letters, typed_letters = intended.letters, typed.letters
    typed_classes, insertion_costs = typed.classes, typed.gap_costs
    last_row, last_column = intended.length, typed.length
    boundary_cost = costs[FIRST_LETTER_MISMATCH] * (intended_letters[1] != typed_letters[1])
    if intended_letters[last_row] != typed_letters[last_column]:
        boundary_cost += costs[LAST_LETTER_MISMATCH]

    min_length, prefix, suffix = min(last_row, last_column), 0, 0
    while prefix < min_length and intended_letters[prefix + 1] == typed_letters[prefix + 1]:
        prefix += 1
    while (
        prefix + suffix < min_length
        and intended_letters[last_row - suffix] == typed_letters[last_column - suffix]
    ):
        suffix += 1
    start, suffix = max(prefix - overlap, 0), max(suffix - overlap, 0)
    last_row, last_column = last_row - suffix, last_column - suffix

    # Unsigned indices skip numba's wraparound of negative ones.
    first_column = np.uint64(start)
    matrix[first_column, first_column] = cost = row_minimum = 0
    for position in range(start + 1, last_column + 1):
        cost += insertion_costs[np.uint64(position)]
        matrix[first_column, np.uint64(position)] = cost
    previous_letter = -1
    for intended_position in range(start + 1, last_row + 1):
        row, previous_row = np.uint64(intended_position), np.uint64(intended_position - 1)
        letter, letter_class = intended_letters[row], intended.classes[row]
        deletion_cost, diagonal_cost = intended.gap_costs[row], matrix[previous_row, first_column]
        cost = matrix[row, first_column] = diagonal_cost + deletion_cost
        previous_minimum, row_minimum, previous_typed_letter = row_minimum, cost, -1
        for position in range(start + 1, last_column + 1):
            column = np.uint64(position)
            typed_letter, typed_class = typed_letters[column], typed_classes[column]
            above_cost = matrix[previous_row, column]
            substitution_cost = costs[get_cost_index(SUBSTITUTION, letter_class, typed_class)]
            best_cost = min(
                diagonal_cost + substitution_cost * (letter != typed_letter),
                above_cost + deletion_cost,
            )
            if (letter == previous_typed_letter) & (previous_letter == typed_letter):
                swap_cost = costs[get_cost_index(TRANSPOSITION, typed_class, letter_class)]
                best_cost = min(best_cost, matrix[intended_position - 2, position - 2] + swap_cost)
            cost = matrix[row, column] = min(best_cost, cost + insertion_costs[column])
            row_minimum = min(row_minimum, cost)
            diagonal_cost, previous_typed_letter = above_cost, typed_letter
        # A transposition can skip one row, but not two.
        if min(row_minimum, previous_minimum) + boundary_cost > max_cost:
            return INFINITE_COST
        previous_letter = letter
    return matrix[last_row, last_column] + boundary_cost
