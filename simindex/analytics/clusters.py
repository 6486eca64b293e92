"""k-means clustering of passage vectors, with each cluster's keywords."""

import numpy as np

from simindex.analytics.keywords import MAX_SAMPLE_TOKENS, label_groups
from simindex.analytics.occurrences import ROW_SEPARATOR
from simindex.analytics.whole_words import WordResolver
from simindex.embeddings.bag_of_words import Bags, build_bags
from simindex.errors import InputError
from simindex.results import Cluster
from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.machine import get_available_threads
from simindex.runtime.parallel import limit_blas_threads, make_slices, map_in_threads
from simindex.search.index_reader import IndexReader
from simindex.search.text_model import TextModel

# Every passage is compared with every centroid, so more would take hours on a large index.
MAX_CLUSTERS = 10_000
# The training sample, in total and per centroid. More passages barely move the centroids.
_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CENTROID = 30_000, 10
_WORDS_PER_CLUSTER = 5
# For more centroids, k-means++, a second run and full convergence cost far more than they gain.
_MAX_FULL_KMEANS_CLUSTERS, _FAST_KMEANS_ITERATIONS = 200, 10
# The maximum size of one thread's passage × centroid matrix: 16 MB.
_MAX_BLOCK_CELLS = 1 << 22


def cluster_passages(
    reader: IndexReader,
    text_model: TextModel,
    resolver: WordResolver,
    n: int,
    where: object,
    seed: int,
) -> list[Cluster]:
    """Return at most `n` clusters, largest first. Centroids and words come from a sample."""
    if n > MAX_CLUSTERS:
        raise InputError(f"cannot make {n:,} clusters; the limit is {MAX_CLUSTERS:,}")
    selections = [selection.exclude_blank() for selection in reader.select_passages(where)]
    if n > (passage_count := sum(selection.size for selection in selections)):
        raise InputError(f"cannot make {n:,} clusters of {passage_count:,} passages; ask for fewer")

    def embed_passages(passage_ids: Array, bags: Bags) -> Array:
        if not text_model.dense_dim:
            return text_model.embedding.embed_bags(bags)[0]
        groups = reader.group_by_segment(passage_ids)
        return np.concatenate([segment.vectors.dense[local_ids] for segment, local_ids in groups])

    passage_ids = np.concatenate(
        [selection.passage_ids + selection.passage_base for selection in selections]
    )
    sample_size = max(_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CENTROID * n)
    sample = slice(None, None, max(1, passage_count // sample_size))
    sample_tokens = reader.read_tokens(passage_ids[sample])
    sample_bags = build_bags(*sample_tokens)
    centroids = _fit_centroids(embed_passages(passage_ids[sample], sample_bags), n, seed)
    blocks = (block for selection in selections for block in selection.iter_bag_blocks())
    with limit_blas_threads():
        assignments = map_in_threads(
            lambda block: _assign_centroids(embed_passages(*block), centroids),
            blocks,
            get_available_threads(),
        )
        labels, similarities = map(np.concatenate, zip(*assignments, strict=True))

    tokens, groups = _delimit_passages(*sample_tokens, labels[sample])
    vocabulary = text_model.statistics.vocabulary
    words = label_groups(vocabulary, resolver, tokens, groups, n, _WORDS_PER_CLUSTER)
    document_keys, clusters = reader.get_document_keys(passage_ids), []
    used_labels, sizes = np.unique(labels, return_counts=True)
    members_by_label = np.split(np.lexsort((-similarities, labels)), sizes.cumsum()[:-1])
    for label, members in zip(used_labels.tolist(), members_by_label, strict=True):
        # Each document is represented by its passage that is nearest to the centroid.
        _, first_indices = np.unique(document_keys[members], return_index=True)
        representatives = passage_ids[members[np.sort(first_indices)]]
        [example] = reader.hit_reader.read_hits(representatives[:1], np.zeros(1))
        document_ids = list(map(reader.get_external_id, representatives.tolist()))
        clusters.append(Cluster(words[label], len(members), document_ids, example.text))
    return sorted(clusters, key=lambda cluster: -cluster.size)


def _fit_centroids(points: Array, cluster_count: int, seed: int) -> Array:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    # k-means needs as many distinct points as centroids. A random projection identifies duplicates,
    # because einsum, unlike BLAS, gives identical results for identical rows.
    direction = np.random.default_rng(seed).random(points.shape[1])
    _, distinct = np.unique(np.einsum("ij,j->i", points, direction), return_index=True)
    cluster_count = min(cluster_count, len(distinct))
    if cluster_count <= _MAX_FULL_KMEANS_CLUSTERS:
        model = KMeans(cluster_count, n_init=2, random_state=seed)
    else:
        seeds = np.random.default_rng(seed).choice(np.sort(distinct), cluster_count, replace=False)
        model = KMeans(
            cluster_count, init=points[seeds], n_init=1, max_iter=_FAST_KMEANS_ITERATIONS
        )
    # Idle BLAS and OpenMP threads spin, which is very slow on busy cores. OpenMP's thread pool
    # would also deadlock a child that is forked later.
    with limit_blas_threads(), threadpool_limits(1, "openmp"):
        return np.asarray(model.fit(points).cluster_centers_)


def _assign_centroids(points: Array, centroids: Array) -> tuple[Array, Array]:
    """Return each point's nearest centroid c, and p·c − |c|²/2, which for unit p ranks nearness."""
    labels, similarities = np.empty(len(points), np.int64), np.empty(len(points), np.float32)
    half_squared_norms = (centroids**2).sum(axis=1) / 2
    for block in make_slices(len(points), _MAX_BLOCK_CELLS // len(centroids)):
        scores = points[block] @ centroids.T - half_squared_norms
        labels[block], similarities[block] = scores.argmax(axis=1), scores.max(axis=1)
    return labels, similarities


def _delimit_passages(word_ids: Array, offsets: Array, labels: Array) -> tuple[Array, Array]:
    """Return the tokens with `ROW_SEPARATOR`s, and their labels. Long passages may be truncated."""
    lengths = np.diff(offsets)
    if len(word_ids) > MAX_SAMPLE_TOKENS:
        max_length = MAX_SAMPLE_TOKENS // len(lengths)
        ends = np.repeat(offsets[:-1] + max_length, lengths)
        word_ids = word_ids[np.arange(len(word_ids)) < ends]
        lengths = np.minimum(lengths, max_length)
    tokens = np.insert(word_ids, compute_offsets(lengths), ROW_SEPARATOR)
    return tokens, np.append(np.repeat(labels, lengths + 1), 0)
