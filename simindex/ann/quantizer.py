"""Building an IVF-PQ index: k-means inverted lists, and serialization of their codes for FAISS."""

import math
from io import BytesIO
from typing import NamedTuple

import numpy as np

from simindex.ann.neighbors import limit_faiss_threads, normalize_rows, pad_to_even_dim
from simindex.ann.product_codes import encode_vectors, fit_codebook
from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.parallel import make_slices, map_in_threads

# n vectors get this times √n lists, which balances selecting lists against scanning them. The same
# formula gives the number of branches from the number of lists.
_CLUSTERS_PER_SQRT = 1.25
_MAX_LISTS = 4096  # With more, the training sample has too few vectors for each list.
# A branch has as many candidate lists as this many branches have on average. Comparing with all
# lists would take seven times as long for a million passages, and add about 0.002 to their recall.
_BRANCH_OVERLAP = 5
# Each k-means iteration uses the sample's size divided by one of these. Early ones need few rows.
_BRANCH_SCHEDULE, _FLAT_SCHEDULE, _HIERARCHICAL_SCHEDULE = (12, 8, 6, 4), (6, 4), (2, 1)
_TASK_ROWS = 4096  # This leaves each branch dozens of rows for a matrix product.


class CoarseQuantizer(NamedTuple):
    """Two-level list assignment: to the nearest branch, then among its candidate lists."""

    centroids: Array  # (lists, dim) float32
    branch_centroids: Array  # (branches, dim) float32
    candidate_lists: Array  # (branches, candidates): the list ids most used by a branch's vectors

    @classmethod
    def create_flat(cls, centroids: Array) -> CoarseQuantizer:
        """Return a quantizer with one branch, which compares a vector with all centroids."""
        return cls(centroids, centroids[:1], np.arange(len(centroids))[None])

    def assign_lists(self, vectors: Array) -> Array:
        """Return each vector's list id as int32."""
        if len(self.candidate_lists) == 1:
            return np.asarray((vectors @ self.centroids.T).argmax(axis=1), np.int32)
        branch_ids = (vectors @ self.branch_centroids.T).argmax(axis=1)
        order = np.argsort(branch_ids.astype(np.uint8), kind="stable")
        offsets = compute_offsets(np.bincount(branch_ids, minlength=len(self.candidate_lists)))
        branch_rows = np.split(order, offsets[1:-1].tolist())
        list_ids = np.empty(len(vectors), np.int32)
        for candidates, rows in zip(self.candidate_lists, branch_rows, strict=True):
            cosines = vectors.take(rows, axis=0) @ self.centroids.take(candidates, axis=0).T
            list_ids[rows] = candidates.take(cosines.argmax(axis=1))
        return list_ids


def _run_kmeans(
    quantizer: CoarseQuantizer, sample: Array, schedule: tuple[int, ...], threads: int
) -> tuple[CoarseQuantizer, Array]:
    """Run spherical k-means on prefixes of a shuffled sample. Also return the last assignment."""
    from scipy.sparse import coo_array

    for divisor in schedule:
        vectors = sample[: -(-len(sample) // divisor)]
        blocks = [vectors[rows] for rows in make_slices(len(vectors), _TASK_ROWS)]
        list_ids = np.concatenate(list(map_in_threads(quantizer.assign_lists, blocks, threads)))
        entries = np.ones(len(vectors), np.float32), (list_ids, np.arange(len(vectors)))
        sums = coo_array(entries, (len(quantizer.centroids), len(vectors))).tocsr() @ vectors
        # Adding half of the old centroid preserves the centroid of an empty list.
        quantizer = quantizer._replace(centroids=normalize_rows(sums + quantizer.centroids / 2)[0])
    return quantizer, list_ids


def _train_coarse_quantizer(
    sample: Array, list_count: int, candidate_count: int, threads: int
) -> CoarseQuantizer:
    """Train `list_count` centroids, with `candidate_count` candidate lists for each branch."""

    def initialize(centroid_count: int) -> CoarseQuantizer:
        return CoarseQuantizer.create_flat(sample[np.arange(-centroid_count, 0) % len(sample)])

    if candidate_count >= list_count:
        schedule = _FLAT_SCHEDULE + _HIERARCHICAL_SCHEDULE
        return _run_kmeans(initialize(list_count), sample, schedule, threads)[0]
    branch_count = _choose_cluster_count(list_count)
    branches, _ = _run_kmeans(initialize(branch_count), sample, _BRANCH_SCHEDULE, threads)
    branch_ids = branches.assign_lists(sample)

    def add_branches(centroids: Array, list_ids: Array, width: int) -> CoarseQuantizer:
        pair_ids = branch_ids[: len(list_ids)] * list_count + list_ids
        pair_counts = np.bincount(pair_ids, minlength=branch_count * list_count)
        # Rank each branch's lists by count. The cosines break ties.
        scores = pair_counts.reshape(-1, list_count) + branches.centroids @ centroids.T
        candidate_lists = np.argsort(-scores, axis=1, kind="stable")[:, :width]
        return CoarseQuantizer(centroids, branches.centroids, candidate_lists)

    quantizer, list_ids = _run_kmeans(initialize(list_count), sample, _FLAT_SCHEDULE, threads)
    # The centroids have not converged yet, so the branches get twice as many candidates.
    quantizer = add_branches(quantizer.centroids, list_ids, 2 * candidate_count)
    quantizer, list_ids = _run_kmeans(quantizer, sample, _HIERARCHICAL_SCHEDULE, threads)
    return add_branches(quantizer.centroids, list_ids, candidate_count)


def _choose_cluster_count(item_count: int) -> int:
    return 1 + int(_CLUSTERS_PER_SQRT * math.sqrt(item_count))


class IvfPqQuantizer(NamedTuple):
    coarse: CoarseQuantizer
    codebook: Array  # (dim / 2, 16, 2) float32

    @classmethod
    def train(
        cls, sample: Array, vector_count: int, seed: int, threads: int, max_comparisons: int = 0
    ) -> IvfPqQuantizer:
        """Train for `vector_count` vectors on a sample of them, which is shuffled in place.

        Branches get more candidate lists while assigning all vectors stays in `max_comparisons`.
        """
        sample = pad_to_even_dim(sample)
        np.random.default_rng(seed).shuffle(sample.view(f"V{sample.strides[0]}")[:, 0])
        list_count = min(_MAX_LISTS, _choose_cluster_count(vector_count))
        candidate_count = max(
            math.ceil(_BRANCH_OVERLAP * list_count / _choose_cluster_count(list_count)),
            max_comparisons // vector_count,
        )
        coarse = _train_coarse_quantizer(sample, list_count, candidate_count, threads)
        return cls(coarse, fit_codebook(sample))

    @property
    def centroids(self) -> Array:
        return self.coarse.centroids

    def encode(self, vectors: Array) -> tuple[Array, Array]:
        """Return each vector's int32 list id and uint8 code. FAISS takes ten times as long."""
        vectors = pad_to_even_dim(vectors)
        return self.coarse.assign_lists(vectors), encode_vectors(vectors, self.codebook)

    def assign_secondary_lists(self, vectors: Array, primary_lists: Array) -> Array:
        """Assign each vector's component orthogonal to its primary centroid (Sun et al. 2023)."""
        vectors, projections = pad_to_even_dim(vectors), self.centroids[primary_lists]
        projections *= np.einsum("ij,ij->i", vectors, projections)[:, None]
        return self.coarse.assign_lists(vectors - projections)

    def serialize_index(self, list_ids: Array, codes: Array, first_id: int) -> Array:
        """Return the bytes of a FAISS index of encoded vectors, whose ids start at `first_id`.

        `list_ids` is (vectors,), or (assignments, vectors) to store each vector in several lists.
        """
        (list_count, dim), list_ids = self.centroids.shape, list_ids.ravel()
        # For uint16, numpy's stable sort is a radix sort.
        order = np.argsort(list_ids.astype(np.uint16), kind="stable") % len(codes)
        offsets = compute_offsets(np.bincount(list_ids, minlength=list_count))
        with limit_faiss_threads() as faiss:
            coarse = faiss.IndexFlatIP(dim)
            coarse.add(self.centroids)
            index = faiss.IndexIVFPQ(
                coarse, dim, list_count, dim // 2, 4, faiss.METRIC_INNER_PRODUCT
            )
            index.by_residual, index.is_trained, index.ntotal = False, True, len(list_ids)
            faiss.copy_array_to_vector(self.codebook.ravel(), index.pq.centroids)
            for list_id in np.flatnonzero(np.diff(offsets)).tolist():
                rows = order[offsets[list_id] : offsets[list_id + 1]]
                ids, list_codes = rows + first_id, codes.take(rows, axis=0)
                index.invlists.add_entries(
                    list_id, len(ids), faiss.swig_ptr(ids), faiss.swig_ptr(list_codes)
                )
            fast_scan_index = faiss.IndexIVFPQFastScan(index)
            index.reset()
            # `faiss.serialize_index` takes four times as long, and makes two more copies.
            buffer = BytesIO()
            faiss.write_index(fast_scan_index, faiss.PyCallbackIOWriter(buffer.write))
        return np.frombuffer(buffer.getbuffer(), np.uint8)
