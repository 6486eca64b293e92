"""The general dictionary of a language, built once and cached on disk.

Index files do not contain it, so a small index stays small and free of the word lists' licenses.
"""

import mmap
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from simindex.analysis import tokenizer
from simindex.runtime.arrays import Array
from simindex.runtime.cache_files import get_cache_paths, write_entry
from simindex.runtime.properties import lazy_property
from simindex.spelling.bigrams import EMPTY_BIGRAMS, build_bigram_table
from simindex.spelling.delete_index import (
    ALL_KEYS,
    EMPTY_INDEX,
    EXACT_KEY,
    NEAR_KEYS,
    build_delete_index,
)
from simindex.spelling.dictionary_sources import (
    DICTIONARY_LANGUAGES,
    SOURCE_PACKAGES,
    read_lexicon,
)
from simindex.spelling.morphology import EMPTY_ENDINGS, build_ending_table
from simindex.spelling.priors import DICTIONARY_TOKEN_COUNT

# The minimum relative frequencies at which a valid word is indexed under each set of keys.
_MIN_ALL_KEYS_FREQUENCY = 1e-7
_MIN_NEAR_KEYS_FREQUENCY = 1e-8
# A word that no curated list has is suggested only from this frequency, which few typos reach.
_MIN_UNVERIFIED_FREQUENCY = 1e-6
# The modules whose code determines the contents of the cached tables.
_BUILDER_MODULES = (
    "alphabet",
    "bigrams",
    "delete_index",
    "dictionaries",
    "dictionary_sources",
    "error_model",
    "keys",
    "morphology",
    "priors",
)
# A cache file has three header fields, a checksum and the first two tables' lengths, and then the
# tables.
_HEADER_FIELD_BYTES = 8


class Dictionary(NamedTuple):
    delete_index: Array
    bigrams: Array
    endings: Array


class _DictionaryLoader:
    """Makes concurrent threads wait for one load. A build takes seconds and hundreds of MB."""

    def __init__(self, language: str) -> None:
        self._language = language

    @lazy_property
    def dictionary(self) -> Dictionary:
        """Read from the cache, or else built. A damaged or stale cache file is a cache miss."""
        fingerprint = _compute_fingerprint()
        name = f"dictionary-{self._language}-{fingerprint:016x}.tables"
        for path in get_cache_paths(name):
            if dictionary := _read_cache_file(path, fingerprint):
                return dictionary
        dictionary = _build_dictionary(self._language)
        lengths = (len(table).to_bytes(_HEADER_FIELD_BYTES) for table in dictionary[:-1])
        content = b"".join([*lengths, *(table.data for table in dictionary)])
        write_entry(name, xxh3_64(content, fingerprint).digest() + content)
        return dictionary


_loaders: dict[str, _DictionaryLoader] = {}


def load_dictionary(language: str | None) -> Dictionary:
    """Return the dictionary of `language`, which is empty if no package has a word list for it."""
    if language not in DICTIONARY_LANGUAGES:
        return Dictionary(EMPTY_INDEX, EMPTY_BIGRAMS, EMPTY_ENDINGS)
    return _loaders.setdefault(language, _DictionaryLoader(language)).dictionary


def _read_cache_file(path: Path, fingerprint: int) -> Dictionary | None:
    with suppress(OSError, ValueError), path.open("rb") as file:
        # Memory-mapped, so that all processes share one copy.
        mapping = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        checksum, content = mapping[:_HEADER_FIELD_BYTES], mapping[_HEADER_FIELD_BYTES:]
        if checksum == xxh3_64(content, fingerprint).digest():
            lengths = np.frombuffer(content, ">i8", 2)
            tables = np.frombuffer(content[lengths.nbytes :], np.uint32)
            delete_index, bigrams, endings = np.split(tables, lengths.cumsum())
            return Dictionary(delete_index, bigrams, endings.view(np.int32))
    return None


def _compute_fingerprint() -> int:
    """Hash the code and the package versions that the tables are built from."""
    from importlib.metadata import version

    versions = tokenizer.VERSION, [version(package) for package in SOURCE_PACKAGES]
    sources = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in _BUILDER_MODULES)
    return xxh3_64_intdigest(b"".join([repr(versions).encode(), *sources]))


def _build_dictionary(language: str) -> Dictionary:
    frequencies, valid_words, bigrams = read_lexicon(language)
    delete_index, words = build_dictionary_index(frequencies, valid_words)
    if not bigrams:
        return Dictionary(delete_index, EMPTY_BIGRAMS, build_ending_table(words, frequencies))
    from scipy.sparse import csr_array

    word_ids = dict(zip(words, range(len(words)), strict=True))
    rows = [
        (word_ids[first], word_ids[second], count)
        for first, second, count in bigrams
        if first in word_ids and second in word_ids
    ]
    first_ids, second_ids, counts = np.array(rows).T
    # The list is truncated at some count, so its rarest bigrams are smoothed as if seen once.
    bigram_counts = csr_array((counts / counts.min(), (first_ids, second_ids)))
    # Only English has bigrams, and its curated lists have all inflected forms.
    return Dictionary(delete_index, build_bigram_table(bigram_counts), EMPTY_ENDINGS)


def build_dictionary_index(
    frequencies: dict[str, float], valid_words: set[str]
) -> tuple[Array, list[str]]:
    """Return a delete index for words with relative `frequencies`, and the words in id order."""
    values = np.fromiter(frequencies.values(), np.float64, len(frequencies))
    order = np.argsort(-values, kind="stable")
    words, values = np.array(list(frequencies), object)[order].tolist(), values[order]
    is_valid = np.fromiter(map(valid_words.__contains__, words), bool, len(words))
    has_all_keys = is_valid & (values >= _MIN_ALL_KEYS_FREQUENCY)
    has_near_keys = values >= np.where(
        is_valid, _MIN_NEAR_KEYS_FREQUENCY, _MIN_UNVERIFIED_FREQUENCY
    )
    key_levels = np.select([has_all_keys, has_near_keys], [ALL_KEYS, NEAR_KEYS], EXACT_KEY)
    word_ids, weights = np.arange(len(words)), np.log(values * DICTIONARY_TOKEN_COUNT)
    index = build_delete_index(words, word_ids, weights, is_valid, key_levels, np.zeros(len(words)))
    return index, words
