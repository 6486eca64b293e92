"""Routing each text to the spelling model of its language, and sparing foreign text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

from simindex.analysis.languages import get_stop_words
from simindex.spelling.decoder import REPLACE
from simindex.spelling.error_detection import LANGUAGE_RADIUS
from simindex.spelling.language_model import SEEN
from simindex.spelling.model import CorrectionCandidate, NoisyChannel, SpellingModel
from simindex.spelling.snapshot_tables import SnapshotTables
from simindex.spelling.tokens import ChunkTokenizer, unpack_tokens

ChannelGetter = Callable[[SpellingModel], NoisyChannel]

_has_rare_context = attrgetter("has_rare_context")
_CHUNKS_PER_CALL = 4096  # Bounds the kernel's memory, and the latency of Ctrl-C.
# In a mixed index, each sentence is routed separately. A shorter one is joined with the next, and
# a longer one is cut.
_MIN_SENTENCE_CHUNKS, _MAX_SENTENCE_CHUNKS = 4, 64
_NO_SUGGESTION_SCORE = -40.0  # Below that of any suggestion.
_MAX_EVIDENCE_DISTANCE = 2  # A more distant corpus word says nothing about a typo's language.


class LanguageRouter:
    """Has one model for each of `languages`, made on first use. Without any, it uses the corpus."""

    def __init__(
        self, tables: SnapshotTables, languages: tuple[str, ...], tokenizer: ChunkTokenizer
    ) -> None:
        self._tables, self._languages, self._tokenizer = tables, languages, tokenizer
        self._models: dict[str | None, SpellingModel] = {}
        self._is_mixed = len(languages) > 1
        self._main_language = languages[0] if languages else None

    @property
    def stop_words(self) -> frozenset[str]:
        return get_stop_words(self._languages)

    def has_loaded_dictionary(self) -> bool:
        return self._main_language in self._models

    def get_model(self, language: str | None) -> SpellingModel:
        """A race between threads only makes an equal model twice."""
        if (model := self._models.get(language)) is None:
            model = self._models[language] = SpellingModel(self._tables, language, self._is_mixed)
        return model

    def select_model(self, words: Sequence[str], preferred: str | None = None) -> SpellingModel:
        """Return the model for normalized, spellable `words`. `preferred` wins a tie."""
        if not self._is_mixed:
            return self.get_model(self._main_language)
        from simindex.spelling.identification import are_common_words, find_probable_languages

        languages = find_probable_languages(words, self._languages)
        if preferred in languages:
            return self.get_model(preferred)
        if len(languages) == 1 or are_common_words(words, languages[0]):
            return self.get_model(languages[0])
        return max(map(self.get_model, languages), key=lambda model: _score_words(model, words))

    def select_query_model(self, chunks: Sequence[str]) -> SpellingModel:
        """A query is corrected only to corpus words, so these break ties, without a dictionary."""
        if not self._is_mixed:
            return self.get_model(self._main_language)
        from simindex.spelling.identification import are_common_words, find_probable_languages

        words, channel = [], self.get_model(None).word_channel
        for word in self._extract_words(chunks):
            is_common = any(are_common_words([word], language) for language in self._languages)
            best = [] if is_common else channel.suggest(word, 1)
            is_near = best and best[0].distance <= _MAX_EVIDENCE_DISTANCE
            words.append(best[0].word if is_near else word)
        return self.get_model(find_probable_languages(words, self._languages)[0])

    def decode(
        self, chunks: list[str], get_channel: ChannelGetter, report_all: bool
    ) -> Iterable[CorrectionCandidate]:
        """Return `NoisyChannel.decode` of a text of any length, without its foreign parts."""
        if self._is_mixed or len(chunks) > _CHUNKS_PER_CALL:
            return self._decode_parts(chunks, get_channel, report_all)
        return self._decode_part(
            chunks, self.get_model(self._main_language), get_channel, report_all
        )

    def _decode_parts(
        self, chunks: list[str], get_channel: ChannelGetter, report_all: bool
    ) -> Iterator[CorrectionCandidate]:
        """It is lazy, because random letters give dozens of candidates per word."""
        start, language = 0, None
        while start < len(chunks):
            end = _find_sentence_end(chunks, start) if self._is_mixed else start + _CHUNKS_PER_CALL
            part = chunks[start:end]
            model = self.select_model(self._extract_words(part) if self._is_mixed else (), language)
            for candidate in self._decode_part(part, model, get_channel, report_all):
                yield candidate._replace(chunk_index=start + candidate.chunk_index)
            start, language = end, model.language

    def _decode_part(
        self, chunks: list[str], model: SpellingModel, get_channel: ChannelGetter, report_all: bool
    ) -> list[CorrectionCandidate]:
        candidates = get_channel(model).decode(self._tokenizer.tokenize(chunks), report_all)
        # Identification takes longer than correcting a sentence, so it runs only where needed.
        if not any(map(_has_rare_context, candidates)):
            return candidates
        doubtful = {
            candidate.chunk_index
            for candidate in candidates
            if candidate.has_rare_context and not self._is_corpus_term(candidate)
        }
        if not (doubtful and model.language and model.covers_corpus):
            return candidates
        from simindex.spelling.identification import is_foreign

        foreign = set()
        for index in doubtful:
            context = chunks[max(index - LANGUAGE_RADIUS, 0) : index + LANGUAGE_RADIUS + 1]
            if is_foreign(self._extract_words(context), model.language):
                foreign.add(index)
        return [candidate for candidate in candidates if candidate.chunk_index not in foreign]

    def _is_corpus_term(self, candidate: CorrectionCandidate) -> bool:
        """Whether it is a correction to a word that may be in the text's language, whichever."""
        is_unverified = candidate.operation == REPLACE and candidate.status == SEEN
        return is_unverified and self._tables.vocabulary.get_count(candidate.text) > 0

    def _extract_words(self, chunks: Sequence[str]) -> list[str]:
        return [word for _, word in unpack_tokens(self._tokenizer.tokenize(chunks)) if word]


def _score_words(model: SpellingModel, words: Sequence[str]) -> float:
    """Return the summed scores of the best spellings of `words`; a valid word scores 0."""
    suggestions = model.word_channel.suggest_many(words, 1)
    return sum(best[0].score if best else _NO_SUGGESTION_SCORE for best in suggestions)


def _find_sentence_end(chunks: list[str], start: int) -> int:
    last_end = min(start + _MAX_SENTENCE_CHUNKS, len(chunks))
    ends = range(start + _MIN_SENTENCE_CHUNKS, last_end)
    return next((end for end in ends if chunks[end - 1][-1] in ".!?"), last_end)
