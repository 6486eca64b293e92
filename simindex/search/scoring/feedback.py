"""Pseudo-relevance feedback (Rocchio 1971), and the features from dense vectors.

The centroid of the top candidates describes a query's subject better than a short query does.
Dense vectors come from an encoder, a distilled model or the user.
"""

import numpy as np

from simindex.embeddings.bag_of_words import compute_log_tf
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.top_k import collect_hit, decode_id, decode_score
from simindex.search.scoring.features import (
    ENCODER,
    EXPANSION,
    FEEDBACK,
    CandidateTexts,
    compute_dot_product,
)

# The number of top candidates in a centroid.
FEEDBACK_DEPTH = 10
# The weights of the cosines with the query and with the centroid, tuned on the benchmark's English
# sets. With each set held out from the tuning in turn, mean nDCG@10 is up to 0.004 lower.
_ENCODER_WEIGHT, _FEEDBACK_WEIGHT = 0.28, 0.3
_LEXICAL_WEIGHT = 1 - _ENCODER_WEIGHT - _FEEDBACK_WEIGHT
# A candidate that scores 5% below the top one has 1/e of its weight in the dense centroid.
_DENSE_INVERSE_TEMPERATURE = 20.0
# In the centroids of topics and of words, that holds at 10% below.
LEXICAL_INVERSE_TEMPERATURE = 10.0


@subkernel
def compute_centroid(
    scores: Array, vectors: Array, inverse_temperature: float, heap: Array, centroid: Array
) -> None:
    """Set `centroid` to the softmax-weighted mean vector of the top candidates, if it is zero.

    `heap` is empty, and its size is the number of candidates to use.
    """
    for value in centroid:
        if value:
            return
    max_score = total_weight = 0.0
    for candidate in range(len(scores)):
        collect_hit(heap, scores[candidate], candidate)
        max_score = max(max_score, scores[candidate])
    for entry in heap:
        if entry:
            weight = np.exp(inverse_temperature * (decode_score(entry) / max_score - 1))
            total_weight += weight
            for index in range(len(centroid)):
                centroid[index] += np.float32(weight) * vectors[decode_id(entry), index]
    if total_weight:
        for index in range(len(centroid)):
            centroid[index] /= total_weight


@subkernel
def compute_expansions(
    texts: CandidateTexts,
    idfs: Array,
    tf_idf_norms: Array,
    scores: Array,
    heap: Array,
    centroid: Array,
    features: Array,
) -> None:
    """Set `EXPANSION`: the product of a unit tf-idf vector with the top candidates' centroid.

    `heap` is as above, and `centroid` has a zero for each column.
    """
    _, _, _, _, bag_columns, bag_counts, bag_offsets = texts
    max_score = total_weight = 1e-30
    for candidate in range(len(scores)):
        collect_hit(heap, scores[candidate], candidate)
        max_score = max(max_score, scores[candidate])
    for hit in heap:
        if hit and tf_idf_norms[decode_id(hit)]:
            weight = np.exp(LEXICAL_INVERSE_TEMPERATURE * (decode_score(hit) / max_score - 1))
            total_weight += weight
            scale = weight / tf_idf_norms[decode_id(hit)]
            for entry in range(bag_offsets[decode_id(hit)], bag_offsets[decode_id(hit) + 1]):
                column = np.uint64(bag_columns[entry])
                centroid[column] += scale * compute_log_tf(bag_counts[entry]) * idfs[column] ** 2
    for candidate in range(len(scores)):
        product = 0.0
        for entry in range(bag_offsets[candidate], bag_offsets[candidate + 1]):
            column = np.uint64(bag_columns[np.uint64(entry)])
            product += compute_log_tf(bag_counts[np.uint64(entry)]) * centroid[column]
        norm = tf_idf_norms[candidate] * total_weight
        features[candidate, EXPANSION] = min(1.0, product / norm) if product else 0.0


@kernel
def add_dense_features(
    vectors: Array, query_vector: Array, centroid: Array, features: Array
) -> None:
    """Set `ENCODER` and `FEEDBACK` for one query's candidates, and scale down the other features.

    `vectors` are the candidates' unit vectors. A zero `centroid` is computed from them.
    """
    scores = np.empty(len(vectors), np.float64)
    for candidate in range(len(vectors)):
        cosine = compute_dot_product(vectors, candidate, query_vector)
        features[candidate, ENCODER] = _ENCODER_WEIGHT * min(max(cosine, 0.0), 1.0)
        scores[candidate] = features[candidate, ENCODER]
        for feature in range(ENCODER):
            features[candidate, feature] *= _LEXICAL_WEIGHT
            scores[candidate] += features[candidate, feature]
    heap = np.zeros(FEEDBACK_DEPTH, np.int64)
    compute_centroid(scores, vectors, _DENSE_INVERSE_TEMPERATURE, heap, centroid)
    for candidate in range(len(vectors)):
        cosine = compute_dot_product(vectors, candidate, centroid)
        features[candidate, FEEDBACK] = _FEEDBACK_WEIGHT * min(max(cosine, 0.0), 1.0)
