"""The text measures as similarities in [0, 1], so that any of them can rank."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from simindex.errors import InputError
from simindex.measures import distributions, strings, vectors
from simindex.measures.matrix import pairwise
from simindex.measures.rows import Formula, count_word_ids, evaluate_all_pairs, evaluate_pair
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import limit_blas_threads

# Keeps the divergence finite, and is small enough not to make unrelated short texts similar.
_KL_SMOOTHING = 0.01

# The cost of these measures is proportional to the number of character pairs.
_QUADRATIC_MEASURES = "levenshtein", "damerau_levenshtein", "lcs", "jaro", "jaro_winkler"
# The limit for one re-ranking. The slowest measure takes several seconds for it.
MAX_CHARACTER_PAIRS = 50 * 10**9


def _normalize_distance(distance: Callable[[str, str], int]) -> Callable[[str, str], float]:
    return lambda a, b: 1 - distance(a, b) / max(len(a), len(b), 1)


def _compute_lcs_similarity(a: str, b: str) -> float:
    return strings.lcs(a, b) / max(len(a), len(b)) if a or b else 1.0


def _compute_kl_similarities(left: Array, right: Array, length: int | None) -> Array:
    formula: Callable[..., Array] = distributions.FORMULAS[distributions.kl_divergence]
    # Smoothing would turn a text without words into a uniform distribution over the other's words.
    is_comparable = left.any(axis=1)[:, None] == right.any(axis=1)
    return np.asarray(is_comparable / (1 + formula(left, right, length, smoothing=_KL_SMOOTHING)))


# The measures that depend only on the texts' word counts.
WORD_FORMULAS: Mapping[str, Formula] = {
    "manhattan": vectors.FORMULAS[vectors.manhattan_similarity],
    "euclidean": vectors.FORMULAS[vectors.euclidean_similarity],
    "cosine": vectors.FORMULAS[vectors.cosine],
    "jaccard": vectors.FORMULAS[vectors.jaccard],
    "kl_divergence": _compute_kl_similarities,
    "js_similarity": distributions.FORMULAS[distributions.js_similarity],
}


def _compute_kl_similarity(a: str, b: str) -> float:
    return evaluate_pair(_compute_kl_similarities, a, b)


TEXT_SIMILARITIES: Mapping[str, Callable[[str, str], float]] = MappingProxyType(
    {
        "hamming": _normalize_distance(strings.hamming),
        "levenshtein": _normalize_distance(strings.levenshtein),
        "damerau_levenshtein": _normalize_distance(strings.damerau_levenshtein),
        "lcs": _compute_lcs_similarity,
        "jaro": strings.jaro,
        "jaro_winkler": strings.jaro_winkler,
        "manhattan": vectors.manhattan_similarity,
        "euclidean": vectors.euclidean_similarity,
        "cosine": vectors.cosine,
        "jaccard": vectors.jaccard,
        "kl_divergence": _compute_kl_similarity,
        "js_similarity": distributions.js_similarity,
    }
)


def compute_word_similarities(query_ids: Array, texts: Sequence[Array], measure: str) -> Array:
    """Like `compute_similarities` for one of `WORD_FORMULAS`, from texts as arrays of word ids."""
    with limit_blas_threads():
        rows = map(count_word_ids, texts)
        return np.asarray(
            evaluate_all_pairs(WORD_FORMULAS[measure], [count_word_ids(query_ids)], rows)[0]
        )


def compute_similarities(query: str, texts: Sequence[str], measure: str) -> Array:
    """Score each text against `query` with `TEXT_SIMILARITIES[measure]`."""
    total_length = sum(map(len, texts))
    if measure in _QUADRATIC_MEASURES and len(query) * total_length > MAX_CHARACTER_PAIRS:
        raise InputError(
            f"re-ranking by {measure} compares up to {MAX_CHARACTER_PAIRS:,} pairs of characters, "
            f"and the query and its candidates have {len(query):,} × {total_length:,}; shorten the "
            "query, lower candidates, or use a measure on words such as cosine"
        )
    return np.asarray(pairwise(TEXT_SIMILARITIES[measure], [query], texts)[0])
