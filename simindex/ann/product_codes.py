"""4-bit product quantization (Jégou et al. 2011) with 2-D subspaces, in FAISS's code layout."""

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel

_CENTROID_COUNT = 16  # in each subspace
# This gives each centroid about 128 rows, which is enough in two dimensions.
_SAMPLE_SIZE = 2048
_KMEANS_ITERATIONS = 8


def fit_codebook(sample: Array) -> Array:
    """Return the k-means centroids (subspaces, 16, 2) of each column pair of a shuffled sample."""
    sample = sample[np.arange(_SAMPLE_SIZE) % len(sample)]
    coordinates = sample.reshape(-1, 2).T.astype(np.float64, order="C")
    codebook = sample[:_CENTROID_COUNT].reshape(_CENTROID_COUNT, -1, 2).transpose(1, 0, 2).copy()
    centroids = codebook.reshape(-1, 2)  # a view
    for _ in range(_KMEANS_ITERATIONS):
        labels = _assign_centroids(sample, codebook)[:, : len(codebook)]
        labels = np.ravel(labels + np.arange(0, len(centroids), _CENTROID_COUNT))
        sizes = np.bincount(labels, minlength=len(centroids))
        sums = [np.bincount(labels, values, len(centroids)) for values in coordinates]
        centroids[sizes > 0] = np.transpose(sums)[sizes > 0] / sizes[sizes > 0, None]
    return codebook


def encode_vectors(vectors: Array, codebook: Array) -> Array:
    """Return the nearest centroid in each subspace, two in a byte, the low nibble first."""
    label_pairs = _assign_centroids(vectors, codebook).view("<u2")
    return np.asarray(label_pairs | label_pairs >> 4, np.uint8)


def _assign_centroids(vectors: Array, codebook: Array) -> Array:
    """Return one uint8 label for each subspace, padded to an even number of columns."""
    subspace_count = len(codebook)
    labels = np.zeros((len(vectors), subspace_count + subspace_count % 2), np.uint8)
    _find_nearest_centroids(vectors, codebook.transpose(1, 2, 0).copy(), labels)
    return labels


@kernel
def _find_nearest_centroids(vectors: Array, codebook: Array, labels: Array) -> None:
    """`codebook` is (16, 2, subspaces), so that the loop over the subspaces is vectorized."""
    for row in range(len(vectors)):
        for subspace in range(codebook.shape[2]):
            # Non-negative floats order like their bits, so the low 4 bits can hold the label.
            min_key = np.int32(0x7FFFFFFF)
            for label in range(_CENTROID_COUNT):
                dx = vectors[row, 2 * subspace] - codebook[label, 0, subspace]
                dy = vectors[row, 2 * subspace + 1] - codebook[label, 1, subspace]
                key = np.float32(dx * dx + dy * dy).view(np.int32) & -_CENTROID_COUNT | label
                min_key = np.int32(key) if np.int32(key) < min_key else min_key
            labels[row, subspace] = min_key & _CENTROID_COUNT - 1
