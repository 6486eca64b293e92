"""Word usage: collocations, keyphrases, keywords and concordance lines."""

from typing import Literal

from simindex.index.base import IndexBase
from simindex.result_lists import Collocations, Concordance, Keyphrases, Keywords
from simindex.search.request import Where
from simindex.settings import validate_choice, validate_int, validate_text


class UsageOperations(IndexBase):
    def collocations(
        self,
        word: str,
        topn: int = 10,
        *,
        measure: Literal["likelihood", "pmi"] = "likelihood",
        window: int = 5,
        min_count: int | None = None,
        where: Where = None,
    ) -> Collocations:
        """Return the words that co-occur with a word more often than by chance, except stop words.

        Args:
            word: A word or phrase, matched case-insensitively and without stemming.
            topn: The maximum number of words.
            measure: "likelihood" is the log-likelihood ratio, which favors well-attested pairs.
                "pmi" is pointwise mutual information in bits, which favors exclusive ones.
            window: The number of context words on each side, within the passage.
            min_count: The minimum co-occurrence count. By default 2, or more for a frequent word.
            where: A filter on the documents to count in, as in `search`.

        >>> "toner" in [row.word for row in index.collocations("printer", min_count=1)]
        True
        """
        from simindex.analytics.collocations import MEASURES, find_collocations

        validate_choice("measure", measure, MEASURES)
        collocations = find_collocations(
            *self._state.select_corpus(where),
            validate_text("word", word),
            validate_int("topn", topn, 1),
            measure,
            validate_int("window", window, 1, 50),
            None if min_count is None else validate_int("min_count", min_count, 1),
        )
        return Collocations(collocations)

    def phrases(
        self, topn: int = 20, *, min_count: int | None = None, where: Where = None
    ) -> Keyphrases:
        """Return the corpus's terms of two to four words, best first by log-likelihood.

        Args:
            topn: The maximum number of phrases.
            min_count: The minimum number of occurrences. By default 2, or more in a large corpus.
            where: A filter on the documents to count in, as in `search`.

        >>> all(" " in phrase.text for phrase in index.phrases(min_count=1))
        True
        """
        from simindex.analytics.keyphrases import extract_keyphrases

        min_count = None if min_count is None else validate_int("min_count", min_count, 1)
        topn = validate_int("topn", topn, 1)
        return Keyphrases(extract_keyphrases(*self._state.select_corpus(where), topn, min_count))

    def extract_keywords(
        self, topn: int = 20, *, where: Where = None, against: Where = None
    ) -> Keywords:
        """Return the words and phrases that set one subset of the documents apart from another.

        They come best first by log-likelihood, each with its number of passages on both sides.

        Args:
            topn: The maximum number of keywords.
            where: A filter for the subset to describe. By default all that `against` excludes.
            against: A filter for the documents to compare it with. By default all the others.

        >>> [keyword.text for keyword in index.extract_keywords(2, where={"team": "sales"})]
        ['wrong', 'invoice']
        """
        from simindex.analytics.keywords import extract_keywords

        state, topn = self._state, validate_int("topn", topn, 1)
        return Keywords(extract_keywords(state.reader, state.vocabulary, topn, where, against))

    def concordance(
        self, word: str, topn: int = 20, *, width: int = 40, where: Where = None
    ) -> Concordance:
        """Return the first occurrences of a word, each with its left and right context.

        Args:
            word: A word or phrase, matched case-insensitively and without stemming.
            topn: The maximum number of lines.
            width: The maximum number of context characters on each side.
            where: A metadata filter, as in `search`.

        >>> index.concordance("printer")[0].left
        'The '
        """
        from simindex.analytics.concordance import iter_concordance

        state, width = self._state, validate_int("width", width, 0)
        doc_id_sets = state.reader.select_passages(where)
        lines = iter_concordance(state.corpus, doc_id_sets, validate_text("word", word), width)
        positions = range(validate_int("topn", topn, 1))
        return Concordance(line for _, line in zip(positions, lines, strict=False))
