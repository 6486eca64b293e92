"""The words and search terms of an index. Their ids are stable for the lifetime of a file.

The base stores hash tables of its words and terms. Each delta segment stores the words and terms
that it adds, and its changes to the word counts.
"""

import threading
import weakref
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from simindex.analysis import tokenizer
from simindex.analysis.folding import fold_script_variants, list_folded_forms
from simindex.analysis.terms import Analyzer
from simindex.embeddings.word_table import ASCII_FLAG, WordTable
from simindex.runtime.arrays import (
    Array,
    Arrays,
    StringArray,
    StringTable,
    append_to_buffer,
    build_string_arrays,
    build_table_arrays,
    encode_utf8,
    encode_utf8_batch,
    make_readonly,
    narrow_dtype,
)
from simindex.runtime.properties import lazy_property

_WORDS, _TERMS = "vocabulary/words", "vocabulary/terms"


def _serialize_word_table(table: WordTable) -> dict[str, Array]:
    return {
        "vocabulary/term_offsets": table.term_offsets,
        "vocabulary/word_terms": table.word_terms,
        "vocabulary/traits": table.flags,
        "vocabulary/seeds": table.seeds,
    }


def _load_word_table(arrays: Arrays) -> WordTable:
    return WordTable(
        make_readonly(arrays["vocabulary/term_offsets"]),
        make_readonly(arrays["vocabulary/word_terms"]),
        make_readonly(arrays["vocabulary/traits"]),
        make_readonly(arrays["vocabulary/seeds"]),
    )


def build_vocabulary_arrays(
    words: Sequence[str],
    counts: Array,
    word_list_counts: Array,
    languages: tuple[str, ...],
    word_languages: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Array]:
    """Return the datasets of a base's vocabulary. `counts` has the occurrences in the corpus.

    `word_languages` is as in `Analyzer.analyze_words`.
    """
    count_by_word: dict[str, int] = {}

    def get_count(word: str) -> int:
        if not count_by_word:  # Filled lazily: only compound splitting needs the counts.
            count_by_word.update(zip(words, counts.tolist(), strict=True))
        return count_by_word.get(word, 0)

    term_ids: defaultdict[str, int] = defaultdict(count().__next__)
    analyzer = Analyzer(languages, get_count)
    table = WordTable.from_words(words, analyzer, term_ids.__getitem__, word_languages)
    # Assigning in reverse leaves each term with the lowest id among its words.
    example_ids = np.full(len(term_ids), -1, np.int32)
    example_ids[table.get_primary_terms(slice(None))[::-1]] = np.arange(len(words))[::-1]
    return {
        **build_table_arrays(_WORDS, words),
        **build_table_arrays(_TERMS, term_ids),
        **_serialize_word_table(table),
        "vocabulary/examples": example_ids,
        "vocabulary/alphabetical": _argsort_words(words),
        "vocabulary/counts": narrow_dtype(counts),
        "vocabulary/listed": narrow_dtype(word_list_counts),
    }


def _argsort_words(words: Sequence[str]) -> Array:
    # UTF-8 byte order is code point order. Presorting by 8 bytes makes Timsort nearly linear.
    prefixes = np.array(encode_utf8_batch(words), "S8").view(">u8").astype(np.uint64)
    return np.array(sorted(prefixes.argsort().tolist(), key=words.__getitem__), np.int32)


class _FoldedWords:
    """The folded forms of words that differ from them, in alphabetical order."""

    def __init__(self, word_ids: Sequence[int], words: Sequence[str]) -> None:
        # Folding all words as one string is many times faster than a call for each.
        texts = list_folded_forms("\n".join(words))
        entries = sorted(
            (form, word_id)
            for text in texts
            for form, word, word_id in zip(text.split("\n"), words, word_ids, strict=False)
            if form != word
        )
        self._forms = [form for form, _ in entries]
        self._word_ids = np.array([word_id for _, word_id in entries], np.int32)

    def find_ids_by_prefix(self, prefix: str) -> Array:
        indexes = range(len(self._forms))
        return self._word_ids[_find_prefix_range(indexes, prefix, self._forms.__getitem__)]


class BaseVocabulary:
    """The words and terms of a file's base, from the datasets of `build_vocabulary_arrays`."""

    def __init__(
        self, arrays: Arrays, languages: tuple[str, ...], tokenizer_version: int = tokenizer.VERSION
    ) -> None:
        self.arrays = arrays
        self.languages, self.tokenizer_version = languages, tokenizer_version
        self.words = StringTable(arrays, _WORDS)

    @lazy_property
    def terms(self) -> StringTable:
        return StringTable(self.arrays, _TERMS)

    @lazy_property
    def table(self) -> WordTable:
        return _load_word_table(self.arrays)

    @lazy_property
    def counts(self) -> Array:
        return make_readonly(self.arrays["vocabulary/counts"].astype(np.int64))

    @lazy_property
    def word_list_counts(self) -> Array:
        return make_readonly(self.arrays["vocabulary/listed"].astype(np.int64))

    @lazy_property
    def folded_words(self) -> _FoldedWords:
        [word_ids] = (self.arrays["vocabulary/traits"] & ASCII_FLAG == 0).nonzero()
        return _FoldedWords(word_ids.tolist(), self.words.get_strings(word_ids.tolist()))

    @lazy_property
    def empty_delta(self) -> VocabularyDelta:
        log = _AppendLog([], [], self.table, len(self.words), len(self.terms))
        return VocabularyDelta(log, 0, 0)


class _AppendLog:
    """The words and terms after those of the base. It is append-only, so snapshots share it."""

    def __init__(
        self,
        words: list[str],
        terms: list[str],
        table: WordTable,
        first_word_id: int,
        first_term_id: int,
    ) -> None:
        self.words, self.terms = words, terms
        self.first_word_id, self.first_term_id = first_word_id, first_term_id
        self.word_ids = dict(zip(words, count(first_word_id)))
        self.term_ids = dict(zip(terms, count(first_term_id)))
        self.buffers = table  # the rows of all words, including the base's, plus unused capacity
        self.append_lock = threading.Lock()

    def append(self, words: list[str], terms: list[str], table: WordTable) -> None:
        word_count, buffers = self.first_word_id + len(self.words), self.buffers
        write_offset = int(buffers.term_offsets[word_count])
        term_offsets = table.term_offsets[1:] + write_offset
        self.buffers = WordTable(
            append_to_buffer(buffers.term_offsets, word_count + 1, term_offsets),
            append_to_buffer(buffers.word_terms, write_offset, table.word_terms),
            append_to_buffer(buffers.flags, word_count, table.flags),
            append_to_buffer(buffers.seeds, word_count, table.seeds),
        )
        self.word_ids.update(zip(words, count(word_count)))
        self.term_ids.update(zip(terms, count(self.first_term_id + len(self.terms))))
        self.terms += terms
        self.words += words


class VocabularyDelta(NamedTuple):
    """The words and terms that a snapshot adds to the base: a prefix of an append log."""

    log: _AppendLog
    word_count: int
    term_count: int

    @property
    def table(self) -> WordTable:
        """The rows of the base's words and of the delta's."""
        size = self.log.first_word_id + self.word_count
        offsets, terms, flags, seeds = self.log.buffers
        arrays = offsets[: size + 1], terms[: offsets[size]], flags[:size], seeds[:size]
        return WordTable(*map(make_readonly, arrays))

    def extend_from_arrays(self, arrays: Arrays) -> VocabularyDelta:
        """Return a delta that also has the new words of a stored delta segment."""
        if f"{_WORDS}/bytes" not in arrays:
            return self
        words, terms = (list(StringArray(arrays, name)) for name in (_WORDS, _TERMS))
        return self.extend(words, terms, _load_word_table(arrays))

    def extend(self, words: list[str], terms: list[str], table: WordTable) -> VocabularyDelta:
        """Return a delta that also has `words` and `terms`. It shares the log if it can."""
        log = self.log
        word_count, term_count = self.word_count + len(words), self.term_count + len(terms)
        # Do not block: in a forked child, the thread that holds the lock no longer exists.
        if log.append_lock.acquire(blocking=False):
            try:
                logged_words = log.words[self.word_count : word_count]
                logged_terms = log.terms[self.term_count : term_count]
                word_start, term_start = len(logged_words), len(logged_terms)
                if logged_words == words[:word_start] and logged_terms == terms[:term_start]:
                    if word_start < len(words):
                        new_rows = table.slice_rows(word_start, len(words))
                        log.append(words[word_start:], terms[term_start:], new_rows)
                    return VocabularyDelta(log, word_count, term_count)
            finally:
                log.append_lock.release()
        # Copy the log: it has words from a failed commit, or another thread holds its lock.
        log = _AppendLog(
            log.words[: self.word_count],
            log.terms[: self.term_count],
            self.table,
            log.first_word_id,
            log.first_term_id,
        )
        log.append(words, terms, table)
        return VocabularyDelta(log, word_count, term_count)

    def to_arrays_since(
        self, earlier: VocabularyDelta, word_ids: Array, count_changes: Array
    ) -> dict[str, Array]:
        """Return a delta segment's datasets: the words after `earlier`, and the count changes."""
        arrays = {
            "vocabulary/counted": narrow_dtype(word_ids),
            "vocabulary/counts": count_changes.astype("i4"),
        }
        if self.word_count > earlier.word_count:
            words = self.log.words[earlier.word_count : self.word_count]
            terms = self.log.terms[earlier.term_count : self.term_count]
            first_id = self.log.first_word_id + earlier.word_count
            arrays |= build_string_arrays(_WORDS, map(encode_utf8, words))
            arrays |= build_string_arrays(_TERMS, map(encode_utf8, terms))
            arrays |= _serialize_word_table(self.table.slice_rows(first_id, first_id + len(words)))
        return arrays


class Vocabulary:
    """The vocabulary of one snapshot. Words are normalized, and an unknown one has the id -1."""

    def __init__(
        self,
        base: BaseVocabulary,
        delta: VocabularyDelta | None = None,
        segment_arrays: Sequence[Arrays] = (),
    ) -> None:
        self.base = base
        self.base_size = len(base.words)
        self._delta = delta
        self._segment_arrays = segment_arrays  # of each delta segment
        self._size = self.base_size + (delta.word_count if delta else 0)
        self._thread_state = threading.local()

    def __len__(self) -> int:
        return self._size

    @property
    def delta(self) -> VocabularyDelta:
        return self._delta or self.base.empty_delta

    @property
    def term_count(self) -> int:
        return self.delta.log.first_term_id + self.delta.term_count

    @property
    def base_counts(self) -> Array:
        return self.base.counts

    @property
    def word_list_counts(self) -> Array:
        """The counts from word lists, for the base's words."""
        return self.base.word_list_counts

    @lazy_property
    def delta_words(self) -> list[str]:
        """The words with ids from `base_size` on."""
        return self._delta.log.words[: self._delta.word_count] if self._delta else []

    @lazy_property
    def counts(self) -> Array:
        """Each word's occurrences in the live documents."""
        if not self._segment_arrays:
            return self.base_counts
        return make_readonly(self.compute_counts_after(len(self._segment_arrays), self.delta))

    def compute_counts_after(self, segment_count: int, delta: VocabularyDelta) -> Array:
        """Return the counts after `segment_count` delta segments, for all words up to `delta`."""
        counts = np.concatenate([self.base_counts, np.zeros(delta.word_count, np.int64)])
        for arrays in self._segment_arrays[:segment_count]:
            counts[arrays["vocabulary/counted"]] += arrays["vocabulary/counts"]
        return counts

    @lazy_property
    def table(self) -> WordTable:
        return self._delta.table if self._delta else self.base.table

    @lazy_property
    def stop_words(self) -> frozenset[str]:
        return self.analyzer.stop_words

    @property
    def analyzer(self) -> Analyzer:
        """A thread-local analyzer, because a stemmer is not thread-safe."""
        if not hasattr(self._thread_state, "analyzer"):
            # A reference cycle would keep a replaced file open.
            proxy: Vocabulary = weakref.proxy(self)
            self._thread_state.analyzer = self._create_analyzer(lambda word: proxy.get_count(word))
        analyzer: Analyzer = self._thread_state.analyzer
        return analyzer

    def _create_analyzer(self, get_count: Callable[[str], int]) -> Analyzer:
        return Analyzer(self.base.languages, get_count, self.base.tokenizer_version)

    def analyze_unknown_word(self, word: str) -> list[str]:
        """Return a word's terms, in a mixed index for the language with the longest known stem."""
        analyses = self.analyzer.analyze_in_each_language(word)
        known = [terms for terms in analyses if self.find_term_id(terms[0]) >= 0]
        if known:
            return max(known, key=lambda terms: len(terms[0]))
        return self.analyzer.analyze_word(word)

    def find_word_id(self, word: str) -> int:
        word_id = self.base.words.find(word)
        if word_id < 0 and self._delta:
            word_id = self._delta.log.word_ids.get(word, -1)
        return word_id if word_id < self._size else -1

    def get_word(self, word_id: int) -> str:
        if word_id < self.base_size:
            return self.base.words.get_string(word_id)
        return self.delta.log.words[word_id - self.base_size]

    def get_count(self, word: str) -> int:
        word_id = self.find_word_id(word)
        return int(self.counts[word_id]) if word_id >= 0 else 0

    def occurs_in_text(self, word: str) -> bool:
        """Return whether the word was a token of a text, and not only an extra indexed form."""
        word_id = self.find_word_id(word)
        return word_id >= 0 and bool(
            (word_id < self.base_size and self.base_counts[word_id]) or self.counts[word_id]
        )

    def find_term_id(self, term: str) -> int:
        term_id = self.base.terms.find(term)
        if term_id < 0 and self._delta:
            term_id = self._delta.log.term_ids.get(term, -1)
            return term_id if term_id < self.term_count else -1
        return term_id

    def get_term(self, term_id: int) -> str:
        base_term_count = len(self.base.terms)
        if term_id < base_term_count:
            return self.base.terms.get_string(term_id)
        return self.delta.log.terms[term_id - base_term_count]

    def get_term_ids(self, word: str, word_id: int) -> list[int]:
        """Return a word's term ids, the primary term first. A `word_id` of -1 analyzes `word`."""
        if word_id < 0:
            return list(map(self.find_term_id, self.analyze_unknown_word(word)))
        offsets, term_ids = self._term_views
        return term_ids[offsets[word_id] : offsets[word_id + 1]].tolist()

    @lazy_property
    def _term_views(self) -> tuple[memoryview, memoryview]:
        return self.table.term_offsets.data, self.table.word_terms.data

    def get_example_word_id(self, term_id: int) -> int:
        """Return the base's most frequent word with this primary term, or -1."""
        example_ids = self.base.arrays["vocabulary/examples"]
        return int(example_ids[term_id]) if 0 <= term_id < len(example_ids) else -1

    def find_ids_by_prefix(self, prefix: str) -> Array:
        """Return the ids of all words that start with `prefix`, unordered, even with count 0.

        A prefix may omit accents, and its script variants match too: "zur" finds "zürich".
        """
        folded_prefix = fold_script_variants(prefix)
        word_ids = self._find_ids_by_exact_prefix(folded_prefix)
        folded_ids = [self.base.folded_words.find_ids_by_prefix(folded_prefix)]
        if self.delta_words:
            folded_ids.append(self._folded_delta_words.find_ids_by_prefix(folded_prefix))
        if any(map(len, folded_ids)):
            return np.unique(np.concatenate([word_ids, *folded_ids]))
        return word_ids

    @lazy_property
    def _folded_delta_words(self) -> _FoldedWords:
        return _FoldedWords(range(self.base_size, len(self)), self.delta_words)

    def _find_ids_by_exact_prefix(self, prefix: str) -> Array:
        order = self.base.arrays["vocabulary/alphabetical"]
        base_ids = order[_find_prefix_range(order.data, prefix, self.base.words.get_string)]
        if not self.delta_words:
            return base_ids
        delta_order = self._delta_alphabetical_order
        indexes = delta_order[_find_prefix_range(delta_order, prefix, self.delta_words.__getitem__)]
        return np.concatenate([base_ids, np.array(indexes, np.int32) + np.int32(self.base_size)])

    @lazy_property
    def _delta_alphabetical_order(self) -> list[int]:
        return sorted(range(len(self.delta_words)), key=self.delta_words.__getitem__)

    def assign_word_ids(
        self, counts: Mapping[str, int], word_languages: Mapping[str, Sequence[str]] | None = None
    ) -> tuple[Array, VocabularyDelta]:
        """Return the ids of the keys of `counts`, and a delta that includes the new ones."""
        word_ids, new_words = list(map(self.find_word_id, counts)), list[str]()
        for index, word in enumerate(counts):
            if word_ids[index] < 0:
                word_ids[index] = len(self) + len(new_words)
                new_words.append(word)
        if not new_words:
            return np.array(word_ids, np.int32), self.delta
        new_term_ids: defaultdict[str, int] = defaultdict(count(self.term_count).__next__)

        def assign_term_id(term: str) -> int:
            term_id = self.find_term_id(term)
            return term_id if term_id >= 0 else new_term_ids[term]

        analyzer = self._create_analyzer(lambda word: self.get_count(word) + counts.get(word, 0))
        table = WordTable.from_words(new_words, analyzer, assign_term_id, word_languages)
        return np.array(word_ids, np.int32), self.delta.extend(new_words, list(new_term_ids), table)


def _find_prefix_range(
    sorted_ids: Sequence[int], prefix: str, get_word: Callable[[int], str]
) -> slice:
    """Return the range of `sorted_ids`, in alphabetical order, whose words start with `prefix`."""
    start = bisect_left(sorted_ids, prefix, key=get_word)
    end = bisect_left(
        sorted_ids, True, start, key=lambda word_id: not get_word(word_id).startswith(prefix)
    )
    return slice(start, end)
