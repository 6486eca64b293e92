"""Maximum inner product search: FAISS proposes candidates, and numpy is the exact reference.

The index is IVF-PQ: k-means inverted lists of 4-bit product codes. Callers rescore the candidates
exactly. FAISS always runs on the calling thread: one thread answers a query faster than two, and
its OpenMP pool would deadlock a forked child.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simindex.runtime.arrays import Array

# For a matrix of up to this many elements, a full scan is as fast as FAISS.
MAX_EXACT_SCAN_SIZE = 3_000_000

# A query that is far from every centroid probes at most this multiple of nprobe.
_MAX_NPROBE_FACTOR = 4


def select_top_k(scores: Array, k: int) -> Array:
    """Return the indexes of the k largest scores, descending. The lower index wins a tie."""
    if len(scores) <= max(k, 512):
        return np.argsort(-scores, kind="stable")[:k]
    # The k-th largest of a sample is a lower bound, which avoids partitioning the whole array.
    sample = scores[:: max(1, int((len(scores) / k) ** 0.5 / 2))]
    indexes = np.flatnonzero(scores >= np.partition(sample, -k)[-k])
    return indexes[np.argsort(-scores[indexes], kind="stable")[:k]]


def normalize_rows(rows: Array) -> tuple[Array, Array]:
    """Scale rows to unit norm in place, and return them with their norms. Zero rows stay zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows /= np.where(norms > 0, norms, 1)[:, None]
    return rows, norms


@contextmanager
def limit_faiss_threads() -> Iterator[Any]:
    """Yield the faiss module, limited to the calling thread."""
    import faiss

    previous_threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(previous_threads)


def pad_to_even_dim(vectors: Array) -> Array:
    """Return contiguous vectors with an even dimension, since each 4-bit code covers two."""
    is_odd = vectors.shape[-1] % 2
    return np.pad(vectors, ((0, 0), (0, 1))) if is_odd else np.ascontiguousarray(vectors)


class SearchParameters(NamedTuple):
    nprobe: int  # the inverted lists to scan
    extra_candidates: int  # retrieved in addition to k, for rescoring


class PreparedSearch:
    """Bound calls that fill a row of `ids` and `scores` for each query. An id of -1 is padding.

    A scan evicts the CPU caches, so allocating the arrays and options would take a third of each
    search. Each thread therefore caches its last prepared search, and runs it on the next query.
    """

    def __init__(
        self, queries: Array, result_count: int, previous_stage: PreparedSearch | None = None
    ) -> None:
        self.queries = queries
        self.ids = np.empty((len(queries), result_count), np.int64)
        self.scores = np.empty((len(queries), result_count), np.float32)
        self.calls: list[Callable[[], Any]] = [*previous_stage.calls] if previous_stage else []
        self._previous_stage = previous_stage  # FAISS holds only raw pointers to its arrays.

    def add_kernel(self, kernel: Callable[..., None], *arguments: Any) -> PreparedSearch:
        """Append the call `kernel(*arguments, queries, ids, scores)`."""
        self.calls.append(partial(kernel, *arguments, self.queries, self.ids, self.scores))
        return self

    def run(self, queries: Array) -> tuple[Array, Array]:
        """Return `ids` and `scores`, which the next run overwrites."""
        self.queries[:] = queries
        for call in self.calls:
            call()
        return self.ids, self.scores


class IvfIndex:
    """Candidate retrieval from serialized FAISS indexes, the parts, that share one quantizer.

    With a `query_sample`, nprobe is adaptive: the nominal value applies to the median query.
    """

    def __init__(self, parts: Sequence[Array], query_sample: Array | None = None) -> None:
        from simindex.ann.int8_scan import Int8Vectors, select_nearest_lists

        with limit_faiss_threads() as faiss:
            # The indexes may point into these arrays, which must therefore outlive them.
            self._parts = list(parts)
            self._indexes = [
                faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(part), len(part)))
                for part in self._parts
            ]
            self.list_count: int = self._indexes[0].nlist
            centroids = self._indexes[0].quantizer.reconstruct_n(0, self.list_count)
        # This preserves each query's order of the lists, and lets int8 resolve close centroids.
        centroids -= centroids.mean(axis=0)
        centroids /= np.linalg.norm(centroids, axis=1).max() or 1
        self._faiss, self._max_nprobe_factor, median_cosine = faiss, 1, 0.0
        if query_sample is not None:
            self._max_nprobe_factor = _MAX_NPROBE_FACTOR
            nearest_cosines = (pad_to_even_dim(query_sample) @ centroids.T).max(axis=1)
            median_cosine = float(np.median(nearest_cosines))
        codes, query_scale, _ = Int8Vectors.quantize(centroids)
        self._select_lists = partial(select_nearest_lists, codes, query_scale, median_cosine)
        self._thread_state = threading.local()

    def find_candidates(
        self, query: Array, k: int, parameters: SearchParameters, bitmap: Array | None = None
    ) -> tuple[Array, Array]:
        """Return up to k + extra_candidates ids with approximate scores, unordered.

        `bitmap` has a bit for each allowed id, in little-endian bit order.
        """
        cache_key, search = getattr(self._thread_state, "cached_search", (None, None))
        if bitmap is not None:
            search = self.prepare_search((1, len(query)), k, parameters, bitmap)
        elif search is None or cache_key != (k, parameters):
            search = self.prepare_search((1, len(query)), k, parameters)
            self._thread_state.cached_search = (k, parameters), search
        ids, scores = search.run(query)
        is_valid = ids >= 0
        ids, scores = ids[is_valid], scores[is_valid]
        if len(self._indexes) == 1:
            return ids, scores
        top_indexes = select_top_k(scores, k + parameters.extra_candidates)
        return ids[top_indexes], scores[top_indexes]

    def prepare_search(
        self,
        query_shape: tuple[int, int],
        k: int,
        parameters: SearchParameters,
        bitmap: Array | None = None,
    ) -> PreparedSearch:
        """Each part yields k + extra_candidates ids. Several queries require a single part."""
        (query_count, dim), faiss = query_shape, self._faiss
        candidate_count, get_pointer = k + parameters.extra_candidates, faiss.swig_ptr
        queries = np.zeros((query_count, dim + dim % 2), np.float32)
        max_nprobe = min(self.list_count, parameters.nprobe * self._max_nprobe_factor)
        coarse = PreparedSearch(queries, max_nprobe)
        coarse.add_kernel(self._select_lists, parameters.nprobe)
        search = PreparedSearch(queries[:, :dim], candidate_count * len(self._indexes), coarse)
        selector = {} if bitmap is None else {"sel": faiss.IDSelectorBitmap(bitmap)}
        options = faiss.SearchParametersIVF(nprobe=max_nprobe, **selector)
        for part, index in enumerate(self._indexes):
            scan = partial(
                index.search_preassigned_c,
                query_count,
                get_pointer(queries),
                candidate_count,
                get_pointer(coarse.ids),
                get_pointer(coarse.scores),
                get_pointer(search.scores[0, part * candidate_count :]),
                get_pointer(search.ids[0, part * candidate_count :]),
                False,  # store_pairs
                options,
            )
            # FAISS starts threads only for a batch of queries.
            search.calls.append(scan if query_count == 1 else partial(_run_single_threaded, scan))
        return search


def _run_single_threaded(call: Callable[[], Any]) -> None:
    with limit_faiss_threads():
        call()
