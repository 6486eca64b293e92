"""Nearest-neighbor search among word vectors, and the construction of its FAISS index."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from simindex.ann.calibration import RECALL_AT, RecallCheck
from simindex.ann.neighbors import (
    MAX_EXACT_SCAN_SIZE,
    IvfIndex,
    PreparedSearch,
    SearchParameters,
    select_top_k,
)
from simindex.embeddings.float16 import as_float32, view_for_kernels
from simindex.errors import InputError
from simindex.runtime.arrays import Array, Arrays, StringTable, make_readonly
from simindex.runtime.parallel import make_slices, map_in_threads
from simindex.runtime.properties import lazy_property
from simindex.storage.manifest import Calibration

if TYPE_CHECKING:
    from simindex.ann.int8_scan import Int8Vectors

# Higher than the documented 0.99, because it is measured on a sample.
TARGET_RECALL = 0.994
_CALIBRATION_QUERIES = 400  # The sampling error of their recall is about 0.002.
# FAISS scans this many codes in the time that rescoring one candidate takes.
_CODES_PER_CANDIDATE = 60
_ENCODING_BLOCK_ROWS = 8192
_TRAINING_SAMPLE_SIZE = 25_000
# A word's secondary list is far from its primary one, and hierarchical assignment would miss it. So
# words are compared with all centroids, up to this many comparisons in total: about two seconds.
_MAX_COMPARISONS = 250_000_000
# The parameters that calibration starts from. No tested corpus met the target with less.
_MIN_PROBED_FRACTION, _MIN_EXTRA_CANDIDATES = 1 / 18, 110
# If k is a larger fraction of all words, a full scan is faster than FAISS.
_MAX_K_FRACTION = 0.02
# The kernels use insertion sort, which for a larger k is slower than sorting a full scan.
_MAX_KERNEL_K = 1000
# The words from which the median cosine to the nearest centroid is estimated.
_QUERY_SAMPLE_SIZE = 200
_INDEX_DATASET = "word_index/faiss"

# The word ids of a query's nearest vectors, and their cosines, in descending order of cosine.
NeighborList = tuple[list[int], list[float]]
# The datasets of a FAISS index of word vectors, and its calibration; empty if they are scanned.
WordIndex = tuple[dict[str, Array], Calibration | None]


class WordSequence(Sequence[str]):
    """The words that have vectors: the first `size` words of the vocabulary."""

    def __init__(self, vocabulary: StringTable, size: int) -> None:
        self._vocabulary = vocabulary
        self._word_ids = range(size)

    def __len__(self) -> int:
        return len(self._word_ids)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: int | slice) -> str | list[str]:
        selection, get_word = self._word_ids[key], self._vocabulary.get_string
        return get_word(selection) if isinstance(selection, int) else list(map(get_word, selection))

    def __iter__(self) -> Iterator[str]:
        return map(self._vocabulary.get_string, self._word_ids)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self._vocabulary.find(word) in self._word_ids

    def index(self, word: Any, start: int = 0, stop: int | None = None) -> int:
        word_id = self._vocabulary.find(word) if isinstance(word, str) else -1
        if word_id not in self._word_ids[start:stop]:
            raise InputError(f"{word!r} has no vector")
        return word_id

    def __repr__(self) -> str:
        return f"<{len(self):,} words: {', '.join(self[:5])}, ...>"


def build_word_index(rows: Array, seed: int, threads: int) -> WordIndex:
    """Build and calibrate a FAISS index of unit vectors, unless a full scan is as fast."""
    if rows.size <= MAX_EXACT_SCAN_SIZE:
        return {}, None
    from simindex.ann.quantizer import IvfPqQuantizer

    vectors = as_float32(rows)
    sample = vectors[:: max(1, len(vectors) // _TRAINING_SAMPLE_SIZE)].copy()
    quantizer = IvfPqQuantizer.train(sample, len(vectors), seed, threads, _MAX_COMPARISONS)

    def encode_block(block: slice) -> tuple[Array, Array]:
        # A rare word's neighbors are scattered. Storing each word in two lists halves the search.
        primary_lists, codes = quantizer.encode(vectors[block])
        secondary_lists = quantizer.assign_secondary_lists(vectors[block], primary_lists)
        return np.stack([primary_lists, secondary_lists]), codes

    blocks = make_slices(len(vectors), _ENCODING_BLOCK_ROWS)
    list_ids, codes = zip(*map_in_threads(encode_block, blocks, threads), strict=True)
    serialized = quantizer.serialize_index(np.hstack(list_ids), np.concatenate(codes), 0)
    arrays = {_INDEX_DATASET: serialized}
    check = _create_recall_check(WordSpace(rows, arrays, None), seed, threads)
    list_count = len(quantizer.centroids)
    initial = SearchParameters(1 + int(list_count * _MIN_PROBED_FRACTION), _MIN_EXTRA_CANDIDATES)
    probe_cost = len(vectors) / list_count / _CODES_PER_CANDIDATE
    return arrays, check.calibrate(initial, probe_cost, TARGET_RECALL)


class WordSpace:
    """Search among the unit `rows`, float32 or float16. `arrays` has their FAISS index, if any."""

    def __init__(self, rows: Array, arrays: Arrays, calibration: Calibration | None) -> None:
        self.rows = rows
        self._arrays = arrays
        self.calibration = calibration
        self._max_k = min(len(rows) * _MAX_K_FRACTION if calibration else len(rows), _MAX_KERNEL_K)
        self._thread_state = threading.local()

    @lazy_property
    def vectors(self) -> Array:
        """All rows in float32."""
        return make_readonly(as_float32(self.rows))

    @lazy_property
    def _index(self) -> IvfIndex:
        query_sample = self.rows[:: 1 + len(self.rows) // _QUERY_SAMPLE_SIZE]
        return IvfIndex([self._arrays[_INDEX_DATASET]], as_float32(query_sample))

    @lazy_property
    def _int8_vectors(self) -> Int8Vectors:
        from simindex.ann.int8_scan import Int8Vectors

        return Int8Vectors.quantize(as_float32(self.rows))

    def get_index_arrays(self) -> dict[str, Array]:
        return {_INDEX_DATASET: self._arrays[_INDEX_DATASET]} if self.calibration else {}

    def find_nearest(self, query: Array, k: int, exact: bool) -> NeighborList:
        """Return the k nearest neighbors of a unit vector."""
        if not exact and k <= self._max_k:
            cached_k, search = getattr(self._thread_state, "cached_search", (0, None))
            if search is None or cached_k != k:
                search = self.prepare_search(1, k)
                self._thread_state.cached_search = k, search
            ids, cosines = search.run(query)
            # A trailing -1 means that the probed lists have fewer than k words.
            if (word_ids := ids.tolist()[0])[-1] >= 0:
                return word_ids, cosines.tolist()[0]
        return self._search_exact(query[None], k)[0]

    def find_nearest_batch(self, queries: Array, k: int, exact: bool) -> list[NeighborList]:
        if exact or k > self._max_k:
            return self._search_exact(queries, k)
        ids, cosines = self.prepare_search(len(queries), k).run(queries)
        return [
            (word_ids, scores) if word_ids[-1] >= 0 else self.find_nearest(queries[index], k, True)
            for index, (word_ids, scores) in enumerate(
                zip(ids.tolist(), cosines.tolist(), strict=True)
            )
        ]

    def prepare_search(
        self, query_count: int, k: int, parameters: SearchParameters | None = None
    ) -> PreparedSearch:
        """By default FAISS gets the calibrated parameters, or is not used if there are none."""
        from simindex.embeddings.neighbor_kernels import rescore_candidates, search_all_words

        vectors = make_readonly(view_for_kernels(self.rows))
        shape = query_count, self.rows.shape[1]
        if parameters is None:
            if not self.calibration:
                search = PreparedSearch(np.empty(shape, np.float32), k)
                return search.add_kernel(search_all_words, vectors, *self._int8_vectors)
            # nprobe was calibrated for ten neighbors. More neighbors span more lists.
            nprobe = int(self.calibration.nprobe * max(1, k / (RECALL_AT + 1)) ** 0.5)
            parameters = SearchParameters(nprobe, max(self.calibration.extra_candidates, 2 * k))
        approximate = self._index.prepare_search(shape, k, parameters)
        search = PreparedSearch(approximate.queries, k, approximate)
        return search.add_kernel(rescore_candidates, vectors, approximate.ids)

    def _search_exact(self, queries: Array, k: int) -> list[NeighborList]:
        """The numpy reference, against which the other paths are checked."""
        results = []
        for cosines in as_float32(queries) @ self.vectors.T:
            word_ids = select_top_k(cosines, k)
            results.append((word_ids.tolist(), cosines[word_ids].clip(-1, 1).tolist()))
        return results

    def measure_recall(self, seed: int) -> float:
        if not self.calibration:
            return 1.0
        parameters = SearchParameters(self.calibration.nprobe, self.calibration.extra_candidates)
        return _create_recall_check(self, seed, 1).measure_recall(parameters)


def _create_recall_check(space: WordSpace, seed: int, threads: int) -> RecallCheck:
    """The queries are random words. Each is its own nearest neighbor, so rank 0 is dropped."""
    word_ids = np.random.default_rng(seed).choice(len(space.rows), _CALIBRATION_QUERIES)
    queries, k = space.vectors[word_ids], RECALL_AT + 1
    prepare_search = cache(partial(space.prepare_search, 1, k))

    def search_exact(batch: Array) -> list[Array]:
        results = space.find_nearest_batch(batch, k, exact=True)
        return [np.array(cosines[1:]) for _, cosines in results]

    def search_approximate(query_index: int, parameters: SearchParameters) -> Array:
        return prepare_search(parameters).run(queries[query_index])[1][0, 1:]

    # In batches, because the full cosine matrix would take as much memory as the vectors.
    batches = map_in_threads(search_exact, np.array_split(queries, 8), threads)
    return RecallCheck(search_approximate, [cosines for batch in batches for cosines in batch])
