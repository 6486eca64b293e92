"""Edit measures on the unnormalized characters of two texts or, with `words=True`, their words."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from rapidfuzz.distance import DamerauLevenshtein, Hamming, Jaro, JaroWinkler, LCSseq, Levenshtein
from rapidfuzz.process import cdist

from simindex.analysis.tokenizer import tokenize
from simindex.errors import InputError, InputTypeError

# A comparison of at least this many character pairs uses `cdist`, which releases the GIL.
_MIN_CDIST_PAIRS = 10_000_000


def split_units(text: str, words: bool) -> Sequence[str]:
    """Return the words of `text` if `words` is true, and otherwise its characters."""
    if not isinstance(text, str):
        raise InputTypeError(f"expected a str, not {text!r:.60}; for lists use pairwise()")
    return tokenize(text) if words else text


def _apply_scorer(scorer: Any, a: str, b: str, words: bool, **options: Any) -> Any:
    first, second = split_units(a, words), split_units(b, words)
    if len(first) * len(second) < _MIN_CDIST_PAIRS:
        return scorer(first, second, **options)
    return cdist([first], [second], scorer=scorer, scorer_kwargs=options, dtype=np.float64)[0, 0]


def hamming(a: str, b: str, *, words: bool = False) -> int:
    """Return the number of positions that differ, with the shorter text padded.

    Args:
        a: The first text.
        b: The second text.
        words: Compare words instead of characters, ignoring case and punctuation.

    >>> measures.hamming("toner", "tower")
    1
    """
    return Hamming.distance(split_units(a, words), split_units(b, words))


def levenshtein(
    a: str, b: str, *, costs: tuple[int, int, int] = (1, 1, 1), words: bool = False
) -> int:
    """Return the minimum cost of the edits that transform `a` into `b`.

    Args:
        a: The first text.
        b: The second text.
        costs: Integer costs of an insertion, a deletion and a substitution.
        words: Compare words instead of characters, ignoring case and punctuation.

    >>> measures.levenshtein("restaurant", "resturant")
    1
    """
    # rapidfuzz would silently truncate fractions.
    if len(costs) != 3 or not all(isinstance(cost, Integral) and cost >= 0 for cost in costs):
        raise InputError(
            f"costs={costs!r} must be three non-negative integers, for insertion, deletion "
            "and substitution; scale fractions up, as in (2, 2, 3) for (1, 1, 1.5)"
        )
    return int(_apply_scorer(Levenshtein.distance, a, b, words, weights=costs))


def damerau_levenshtein(a: str, b: str, *, words: bool = False) -> int:
    """Return the edit distance, with a transposition as one edit (Lowrance and Wagner 1975).

    Args:
        a: The first text.
        b: The second text.
        words: Compare words instead of characters, ignoring case and punctuation.

    >>> measures.damerau_levenshtein("recieve", "receive")
    1
    """
    return int(_apply_scorer(DamerauLevenshtein.distance, a, b, words))


def lcs(a: str, b: str, *, words: bool = False) -> int:
    """Return the length of the longest common subsequence.

    Args:
        a: The first text.
        b: The second text.
        words: Compare words instead of characters, ignoring case and punctuation.

    >>> measures.lcs("the red lamp", "The lamp!", words=True)
    2
    """
    return int(_apply_scorer(LCSseq.similarity, a, b, words))


def jaro(a: str, b: str, *, words: bool = False) -> float:
    """Return a similarity in [0, 1] from nearby matches and their transpositions (Jaro 1989).

    Args:
        a: The first text.
        b: The second text.
        words: Compare words instead of characters, ignoring case and punctuation.

    >>> round(measures.jaro("martha", "marhta"), 3)
    0.944
    """
    return float(_apply_scorer(Jaro.similarity, a, b, words))


def jaro_winkler(a: str, b: str, *, words: bool = False) -> float:
    """Return the Jaro similarity with a bonus for a common prefix (Winkler 1990).

    Args:
        a: The first text.
        b: The second text.
        words: Compare words instead of characters, ignoring case and punctuation.

    >>> round(measures.jaro_winkler("martha", "marhta"), 3)
    0.961
    """
    return float(_apply_scorer(JaroWinkler.similarity, a, b, words))


SCORERS: Mapping[Callable[..., float], Callable[..., Any]] = {
    hamming: Hamming.distance,
    levenshtein: Levenshtein.distance,
    damerau_levenshtein: DamerauLevenshtein.distance,
    lcs: LCSseq.similarity,
    jaro: Jaro.similarity,
    jaro_winkler: JaroWinkler.similarity,
}
