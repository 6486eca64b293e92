"""Similarity measures that need no index: on strings, vectors, distributions and WordNet.

>>> from simindex import measures
>>> measures.TEXT_SIMILARITIES["levenshtein"]("restaurant", "resturant")
0.9
"""

from simindex.measures.distributions import js_similarity, kl_divergence
from simindex.measures.matrix import pairwise
from simindex.measures.similarities import TEXT_SIMILARITIES
from simindex.measures.strings import (
    damerau_levenshtein,
    hamming,
    jaro,
    jaro_winkler,
    lcs,
    levenshtein,
)
from simindex.measures.vectors import (
    cosine,
    euclidean,
    euclidean_similarity,
    jaccard,
    manhattan,
    manhattan_similarity,
)
from simindex.measures.wordnet import (
    hypernyms,
    path_similarity,
    synonyms,
    wordnet_path,
    wu_palmer_similarity,
)

__all__ = [
    "TEXT_SIMILARITIES",
    "cosine",
    "damerau_levenshtein",
    "euclidean",
    "euclidean_similarity",
    "hamming",
    "hypernyms",
    "jaccard",
    "jaro",
    "jaro_winkler",
    "js_similarity",
    "kl_divergence",
    "lcs",
    "levenshtein",
    "manhattan",
    "manhattan_similarity",
    "pairwise",
    "path_similarity",
    "synonyms",
    "wordnet_path",
    "wu_palmer_similarity",
]
