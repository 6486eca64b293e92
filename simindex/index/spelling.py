"""Spelling suggestions, correction, checking and completion."""

from collections.abc import Iterable, Mapping
from functools import cache
from math import isnan
from typing import cast

from simindex.analysis.tokenizer import split_last_prefix
from simindex.errors import InputTypeError
from simindex.index.base import IndexBase
from simindex.result_lists import Completions, Corrections, Findings, SuggestionLists, Suggestions
from simindex.results import Correction
from simindex.runtime.parallel import resolve_thread_count
from simindex.settings import MAX_QUERY_LENGTH, validate_int, validate_strings, validate_text

MAX_TEXT_LENGTH = 100 * MAX_QUERY_LENGTH


class SpellingOperations(IndexBase):
    def suggest(self, word: str, topn: int = 5) -> Suggestions:
        """Return the most probable intended words, lowercased, with edit distances and scores.

        Args:
            word: One word, as typed.
            topn: The maximum number of suggestions.

        >>> index.suggest("pasword", 1)[0].word
        'password'
        """
        return Suggestions(
            self._state.speller.suggest(validate_text("word", word), validate_int("topn", topn, 1))
        )

    def suggest_many(
        self, words: Iterable[str], topn: int = 5, *, threads: int | None = None
    ) -> SuggestionLists:
        """Run `suggest` for each of many words, faster than a loop.

        Args:
            words: The words, as typed.
            topn: The maximum number of suggestions per word.
            threads: The number of threads, by default one per core.

        >>> [row[0].word for row in index.suggest_many(["pasword", "printr"])]
        ['password', 'printer']
        """
        topn, speller = validate_int("topn", topn, 1), self._state.speller
        words, threads = validate_strings("words", words), resolve_thread_count(threads)
        return SuggestionLists(map(Suggestions, speller.suggest_many(words, topn, threads)))

    def correct(self, text: str) -> Correction:
        """Return the text with its likely errors corrected and the rest unchanged, and the changes.

        Args:
            text: Running text. Codes, addresses and text between backticks are not corrected.

        >>> index.correct("Pasword for XR-200?").text
        'Password for XR-200?'
        """
        return self._state.speller.correct(validate_text("text", text, MAX_TEXT_LENGTH))

    def correct_many(self, texts: Iterable[str | None]) -> Corrections:
        """Run `correct` for each of many texts, such as a column of a table.

        The index may have been built from these texts. A word that recurs in them, and a name, is
        then kept unless it is an evident typo of a much more frequent word.

        Args:
            texts: A list, a pandas or Polars column, or any other iterable. An item that is None,
                NaN or another missing value gives a `Correction` with that value and no changes.

        >>> [row.text for row in index.correct_many(["Reset my pasword", "printr offline"])]
        ['Reset my password', 'printer offline']
        """
        if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
            raise InputTypeError(f"texts must be a list of strings, not {texts!r:.80}")
        if hasattr(texts, "columns"):
            raise InputTypeError("texts must be one column of the table, such as frame['text']")
        from simindex.sources.values import is_missing

        correct_text = cache(self._state.speller.correct)  # A column repeats its values.
        corrections = Corrections()
        for position, text in enumerate(texts):
            if text is None or is_missing(text) or (isinstance(text, float) and isnan(text)):
                corrections.append(Correction(cast(str, text), []))
            else:
                new_text, changes = correct_text(
                    validate_text(f"texts[{position}]", text, MAX_TEXT_LENGTH)
                )
                corrections.append(Correction(new_text, list(changes)))
        return corrections

    def check(self, text: str, *, format: str | None = None, unknown: bool = False) -> Findings:
        """Return the probable typos of a text, in order, with suggestions.

        Args:
            text: The source of a document. Code and markup are skipped.
            format: The name or suffix of its format, such as "rst", "asciidoc" or "mdx". The
                default reads plain text, Markdown and HTML.
            unknown: Whether to report also the words that no list has and that resemble no word.

        >>> index.check("Reset the pasword with `passwd`")
        [Finding(span=(10, 17), word='pasword', suggestions=['password'])]
        """
        text = validate_text("text", text, MAX_TEXT_LENGTH)
        return Findings(self._state.speller.check(text, format, unknown))

    def complete(self, prefix: str, topn: int = 10) -> Completions:
        """Return the most frequent completions of a word, or continuations of several words.

        Args:
            prefix: The text typed so far. After a trailing space, the next word is predicted.
            topn: The maximum number of completions.

        >>> index.complete("pass", 1)
        ['password']
        >>> index.complete("the printer is o")
        ['the printer is offline']
        """
        state, topn = self._state, validate_int("topn", topn, 1)
        head, last_prefix = split_last_prefix(validate_text("prefix", prefix))
        continuations: list[str] = []
        if head and not state.settings.words_only:
            from simindex.analytics.continuations import find_continuations

            continuations = find_continuations(state.corpus, head, last_prefix, topn)
        return Completions(
            [head + word for word in continuations or state.speller.complete(last_prefix, topn)]
        )
