"""The spelling model of a language, and the Python interface to the kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simindex.results import Suggestion
from simindex.runtime.arrays import Array
from simindex.runtime.pinned import Pinned
from simindex.runtime.properties import lazy_property
from simindex.spelling import priors
from simindex.spelling.alphabet import is_spellable, pack_word
from simindex.spelling.decoder import KEEP, RESULT_ROW, RESULT_ROW_VIEW, decode_tokens
from simindex.spelling.dictionaries import Dictionary, load_dictionary
from simindex.spelling.dictionary_sources import DICTIONARY_LANGUAGES, LARGE_LIST_LANGUAGES
from simindex.spelling.error_model import UNITS_PER_NAT, load_edit_costs
from simindex.spelling.language_model import DeleteIndex, ModelData
from simindex.spelling.priors import Prior
from simindex.spelling.snapshot_tables import SnapshotTables, get_or_compute
from simindex.spelling.suggestions import SUGGESTION_ROW, SUGGESTION_ROW_VIEW, write_suggestions
from simindex.spelling.tokens import ChunkTokenizer

# A dictionary covers a corpus unless it lacks half of the corpus's most frequent words. With fewer
# than the minimum sample, it is assumed to.
_COVERAGE_SAMPLE_SIZE, _MIN_COVERAGE_SAMPLE_SIZE = 200, 20


class CorrectionCandidate(NamedTuple):
    """One possible `text` for a token, which is identified by its chunk and its index in that."""

    chunk_index: int
    token_index: int
    operation: int  # `KEEP`, `REPLACE` or `JOIN`.
    status: int  # That of `text`, from `UNKNOWN` to `TRUSTED`.
    log_odds: int  # Over the typed word, with `UNITS_PER_NAT` to the nat; 0 without `report_all`.
    has_rare_context: bool  # Whether the words around it may be in another language.
    text: str


class NoisyChannel:
    """A language model, an error model and one prior, pinned for the kernels. It is immutable.

    `corpus_indexes` are delete indexes. `live_counts` is indexed by vocabulary id.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        corpus_indexes: Sequence[Array],
        live_counts: Array,
        edit_costs: Array,
        corpus_bigrams: Array,
        prior: Prior,
    ) -> None:
        self._max_token_rows = (
            prior.max_candidates + 3
        )  # With the typed, split and unelongated word.
        delete_indexes = dictionary.delete_index, *corpus_indexes
        self._indexes = [Pinned(DeleteIndex(index)) for index in delete_indexes]
        addresses = np.array([index.address for index in self._indexes], np.int64)
        counts = np.ascontiguousarray(live_counts, np.int64)
        self._data = Pinned(
            ModelData(
                addresses,
                counts,
                edit_costs,
                dictionary.endings,
                dictionary.bigrams,
                corpus_bigrams,
                prior,
            )
        )

    def suggest(self, word: str, topn: int) -> list[Suggestion]:
        """Return up to `topn` suggestions for a normalized, spellable word."""
        rows = self._find_suggestions(pack_word(word), topn, topn)
        return [Suggestion(text, edits, score / UNITS_PER_NAT) for _, edits, score, text in rows]

    def suggest_many(self, words: Sequence[str], topn: int) -> list[list[Suggestion]]:
        """Return the result of `suggest` for each of `words`, from one kernel call."""
        rows = self._find_suggestions(b"".join(map(pack_word, words)), topn, len(words) * topn)
        suggestions: list[list[Suggestion]] = [[] for _ in words]
        for word_index, edits, score, text in rows:
            suggestions[word_index].append(Suggestion(text, edits, score / UNITS_PER_NAT))
        return suggestions

    def decode(self, tokens: Array, report_all: bool) -> list[CorrectionCandidate]:
        """Return the changes to `tokens`, or all probable candidates; see `decode_tokens`."""
        rows = np.empty(len(tokens) * (self._max_token_rows if report_all else 1), RESULT_ROW)
        row_count = decode_tokens(tokens, self._data.address, report_all, rows)
        if not row_count:
            return []
        tuples = np.frombuffer(rows, RESULT_ROW_VIEW, row_count).tolist()
        return list(map(CorrectionCandidate._make, tuples))

    def _find_suggestions(self, packed_words: bytes, topn: int, max_rows: int) -> Any:
        """Return a list with one tuple for each `SUGGESTION_ROW`."""
        rows = np.empty(max_rows, SUGGESTION_ROW)
        row_count = write_suggestions(packed_words, self._data.address, topn, rows)
        return np.frombuffer(rows, SUGGESTION_ROW_VIEW, row_count).tolist()


class SpellingModel:
    """All that depends on the language: its dictionary, its edit costs, and each task's prior.

    It combines them with a snapshot's tables, which several models can share. With a
    `language` of None, only the corpus is used. `is_mixed` is for a multilingual corpus.
    """

    def __init__(self, tables: SnapshotTables, language: str | None, is_mixed: bool) -> None:
        self._tables, self.language, self._is_mixed = tables, language, is_mixed
        self._has_dictionary = language in DICTIONARY_LANGUAGES
        self._dictionary, self._edit_costs = load_dictionary(language), load_edit_costs()
        self._word_prior = priors.make_word_prior(
            tables.statistics.token_count, tables.half_discount_count, self._has_dictionary
        )

    @lazy_property
    def word_channel(self) -> NoisyChannel:
        return self._make_channel(self._word_prior)

    @lazy_property
    def text_channel(self) -> NoisyChannel:
        return self._make_channel(self._text_prior)

    @lazy_property
    def check_channel(self) -> NoisyChannel:
        return self._make_channel(priors.make_check_prior(self._text_prior, self._has_dictionary))

    @lazy_property
    def query_channel(self) -> NoisyChannel:
        prior = priors.make_query_prior(self._text_prior, self._word_prior)
        if self.language != "en":
            # Other lists verify fewer words, so an unverified corpus word is usually correct.
            prior = prior._replace(unverified_penalty=0.0)
        return self._make_channel(prior)

    @lazy_property
    def expansion_channel(self) -> NoisyChannel:
        return self._make_channel(priors.make_expansion_prior(self._text_prior, self._word_prior))

    @lazy_property
    def prefilter_channel(self) -> NoisyChannel:
        return self._make_channel(priors.make_prefilter_prior(self._word_prior))

    @lazy_property
    def _text_prior(self) -> Prior:
        if self.language in LARGE_LIST_LANGUAGES and self.covers_corpus:
            prior = priors.make_text_prior(self._word_prior, self.language)
        else:
            prior = priors.make_sparse_text_prior(self._word_prior, self._tables.statistics)
        if self.language is None or self.language == "en":
            return prior
        return priors.adapt_to_language(prior, self.language)

    def _make_channel(self, prior: Prior) -> NoisyChannel:
        tables = self._tables
        return NoisyChannel(
            self._dictionary,
            tables.delete_indexes,
            tables.vocabulary.counts,
            self._edit_costs,
            tables.bigrams,
            prior,
        )

    @lazy_property
    def covers_corpus(self) -> bool:
        """Whether the corpus has text in the language, which may be only a default."""
        if self._is_mixed or not self._has_dictionary:
            return True
        vocabulary = self._tables.vocabulary
        if vocabulary.base_size < _COVERAGE_SAMPLE_SIZE:  # Too small, so later commits count too.
            return self._covers_frequent_words(vocabulary.counts)
        return get_or_compute(
            self._tables.cache,
            f"coverage of {self.language}",
            None,
            lambda: self._covers_frequent_words(vocabulary.base_counts),
        )

    def _covers_frequent_words(self, counts: Array) -> bool:
        word_ids = np.arange(len(counts))
        if len(counts) > _COVERAGE_SAMPLE_SIZE:
            word_ids = np.argpartition(counts, -_COVERAGE_SAMPLE_SIZE)[-_COVERAGE_SAMPLE_SIZE:]
        words = list(filter(is_spellable, map(self._tables.vocabulary.get_word, word_ids.tolist())))
        channel = self._make_channel(priors.make_coverage_prior(self._word_prior))
        candidates = channel.decode(ChunkTokenizer({}).tokenize(words), report_all=True)
        suspect_count = sum(candidate.operation == KEEP for candidate in candidates)
        return len(words) < _MIN_COVERAGE_SAMPLE_SIZE or 2 * suspect_count < len(words)
