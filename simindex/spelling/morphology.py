"""Evidence that a word outside the curated lists is an inflected form or a compound.

A language's endings are learned from its word list, so no language needs rules of its own. The
ending table is an int32 matrix with one row for each ending, flattened.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from simindex.runtime.arrays import Array, make_readonly
from simindex.runtime.kernels import subkernel
from simindex.spelling.alphabet import Record, append_letters
from simindex.spelling.delete_index import find_entry, get_word_id, is_valid_word
from simindex.spelling.keys import hash_word

_ENDING_COUNT, _MAX_ENDING_LENGTH = 96, 4
_MIN_STEM_LENGTH = 4  # A shorter string starts many unrelated words.
_MIN_PARADIGM_SIZE = 3  # The forms that a stem needs to count as inflected.
_WORD_SAMPLE_SIZE, _STEM_SAMPLE_SIZE = 20_000, 3000
# A row of the table has an ending's length and letters. Then, for each other ending, it has the
# fraction of the stems with that ending that also occur with this one, in `_FRACTION_UNITS`.
_LETTERS, _FRACTIONS = 1, 1 + _MAX_ENDING_LENGTH
_ROW_SIZE, _FRACTION_UNITS = _FRACTIONS + _ENDING_COUNT, 1000
# A word outside the curated lists attests its stem only up to this rank, which few typos reach.
_MAX_ATTESTING_RANK = 150_000
_MIN_PART_LENGTH = 4  # Of a compound. Shorter words occur inside typos by chance.
_LINKING_LETTER = ord("s")  # As in "Arbeitszeit".

EMPTY_ENDINGS = make_readonly(np.zeros(0, np.int32))


def build_ending_table(words: Sequence[str], all_words: Collection[str]) -> Array:
    """Learn the endings of `words`, which are sorted with the most frequent first."""
    endings_by_stem = defaultdict(list)
    for word in words[:_WORD_SAMPLE_SIZE]:
        for cut in range(max(_MIN_STEM_LENGTH, len(word) - _MAX_ENDING_LENGTH), len(word) + 1):
            endings_by_stem[word[:cut]].append(word[cut:])
    # If all endings start with the same letter, that letter belongs to the stem.
    paradigms = {
        stem: endings
        for stem, endings in endings_by_stem.items()
        if len(endings) >= _MIN_PARADIGM_SIZE and len({ending[:1] for ending in endings}) > 1
    }
    counts = Counter(ending for endings in paradigms.values() for ending in endings)
    if len(counts) < _ENDING_COUNT:
        return EMPTY_ENDINGS
    endings = [ending for ending, _ in counts.most_common(_ENDING_COUNT)]
    stems = list(paradigms)[-_STEM_SAMPLE_SIZE:]
    is_frequent = np.array([[ending in paradigms[stem] for ending in endings] for stem in stems])
    exists = np.array([[stem + ending in all_words for ending in endings] for stem in stems])
    fractions = exists.T.astype(np.float32) @ is_frequent / (is_frequent.sum(axis=0) + 1)
    table = np.zeros((_ENDING_COUNT, _ROW_SIZE), np.int32)
    table[:, _FRACTIONS:] = _FRACTION_UNITS * fractions
    for row, ending in zip(table, endings, strict=True):
        row[: _LETTERS + len(ending)] = len(ending), *map(ord, ending)
    return table.ravel()


@subkernel
def _is_attested(dictionary: Array, word: Record) -> Any:
    entry = find_entry(dictionary, word, hash_word(word))
    if not entry:
        return False
    return is_valid_word(dictionary, entry) | (get_word_id(dictionary, entry) < _MAX_ATTESTING_RANK)


@subkernel
def _has_ending(word: Record, endings: Array, row: int) -> bool:
    stem_length = word.length - endings[row]
    if stem_length < _MIN_STEM_LENGTH:
        return False
    for position in range(endings[row]):
        if word.letters[stem_length + position] != endings[row + _LETTERS + position]:
            return False
    return True


@subkernel
def compute_regularity(word: Record, dictionary: Array, endings: Array, form: Record) -> Any:
    """Return from 0 to 1 how strongly the other forms of its stem predict the `WORD` `word`.

    It is the mean, over those forms, of the fraction of stems with their ending that also take the
    ending of `word`. One imaginary form with a fraction of 0 discounts a stem with few forms.
    `form` is scratch memory.
    """
    regularity = 0.0
    for row in range(0, len(endings), _ROW_SIZE):
        if not _has_ending(word, endings, row):
            continue
        stem_length, total, form_count = word.length - endings[row], 0, 0
        form.length = 0
        append_letters(word, np.int64(0), np.int64(stem_length), form)  # type: ignore[arg-type]
        for other in range(_ENDING_COUNT):
            other_row = other * _ROW_SIZE
            form.length = stem_length + endings[other_row]
            if other_row == row or form.length > len(form.letters):
                continue
            for position in range(endings[other_row]):
                form.letters[stem_length + position] = endings[other_row + _LETTERS + position]
            if _is_attested(dictionary, form):
                total, form_count = total + endings[row + _FRACTIONS + other], form_count + 1
        regularity = max(regularity, total / (_FRACTION_UNITS * (form_count + 1)))
    return regularity


@subkernel
def _is_valid_part(word: Record, start: int, end: int, dictionary: Array, part: Record) -> Any:
    part.length = 0
    append_letters(word, start, end, part)
    entry = find_entry(dictionary, part, hash_word(part))
    return entry != 0 and is_valid_word(dictionary, entry)


@subkernel
def is_compound(word: Record, dictionary: Array, part: Record) -> bool:
    """Whether `word` consists of valid words, with optional linking letters between them."""
    length = np.int64(word.length)
    boundaries = 1  # One bit for each position at which a part can start.
    for start in range(length - _MIN_PART_LENGTH + 1):
        if not boundaries >> start & 1:
            continue
        for end in range(start + _MIN_PART_LENGTH, length + (start > 0)):
            if _is_valid_part(word, start, end, dictionary, part):
                if end == length:
                    return True
                boundaries |= (1 + 2 * (word.letters[end] == _LINKING_LETTER)) << end
    return False
