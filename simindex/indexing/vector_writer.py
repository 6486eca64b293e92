"""Quantization of a segment's passage vectors, and calibration of its FAISS index."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from simindex.ann.neighbors import IvfIndex, SearchParameters
from simindex.ann.quantizer import IvfPqQuantizer
from simindex.codecs.forward_index import ShardSource
from simindex.codecs.postings import Postings
from simindex.codecs.vectors import (
    CODES_DATASET,
    DENSE_DATASET,
    FAISS_GROUP,
    NORMS_DATASET,
    SCALES_DATASET,
    needs_ann_index,
)
from simindex.embeddings.bag_of_words import build_bags
from simindex.embeddings.shards import Shard
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.embeddings.word_table import WordTable
from simindex.indexing.vector_recall import (
    BLENDED_TARGET_RECALL,
    TARGET_RECALL,
    SampleQueries,
    TopK,
    create_recall_check,
    find_exact_top_k,
    merge_top_k,
    sample_blended_queries,
    sample_word_queries,
)
from simindex.runtime.allocator import release_memory
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import limit_blas_threads, make_slices, map_in_threads
from simindex.runtime.resources import Resources
from simindex.storage.checksums import Datasets
from simindex.storage.manifest import Calibration
from simindex.storage.spill import SpillArray, SpillStore

# Vectors encoded at a time: enough for efficient matrix products, and still in the CPU cache.
_BLOCK_SIZE = 8192
_SHARD_TOKEN_COUNT = 1 << 19  # a few blocks of sentences
# k-means is fitted on 52 * sqrt(passage count) passages, up to a maximum.
_SAMPLE_SIZE_FACTOR, _MAX_SAMPLE_SIZE = 52, 60_000
# The sample's tokens are held in memory, so fewer passages are taken if they are longer than this.
_MAX_MEAN_SAMPLE_LENGTH = 100
# Scanning this many codes, or this fraction of all codes, costs less than the rest of a query.
_MIN_SCANNED_CODES, _MIN_SCANNED_FRACTION = 20_000, 1 / 48
# Calibration starts from this many candidates beyond the top ten.
_MIN_EXTRA_CANDIDATES = 60
# FAISS scans this many codes in the time that rescoring one candidate takes.
_CODES_PER_CANDIDATE = 250
# A FAISS index is serialized in memory, so it is split into parts of at most this many passages.
_MAX_PART_SIZE = 1 << 21
_PROGRESS_STAGE = "Encoding passages"

# The first passage id, the unit vectors, and their norms before normalization.
type _VectorBlock = tuple[int, Array, Array]


class WordVectorSource(NamedTuple):
    """The inputs for computing passage vectors from their words, and for measuring recall."""

    embedding: TextEmbedding
    table: WordTable
    get_postings: Callable[[], Postings]


class _EncodedVectors(NamedTuple):
    list_ids: Array
    codes: Array
    norms: Array
    exact_top_k: list[TopK]


def _iter_embedded_blocks(embedding: TextEmbedding, shard: Shard) -> Iterator[_VectorBlock]:
    for block in make_slices(len(shard.offsets) - 1, _BLOCK_SIZE):
        bags = build_bags(shard.tokens, shard.offsets[block.start : block.stop + 1])
        yield shard.first_passage + block.start, *embedding.embed_bags(bags)


def _encode_blocks(
    quantizer: IvfPqQuantizer, queries: Array, checked_count: int, blocks: Iterable[_VectorBlock]
) -> _EncodedVectors:
    """Encode `blocks`, and search the first `checked_count` passages exactly in the same pass."""
    encoded_blocks, top_k = [], []
    for first_id, vectors, norms in blocks:
        encoded_blocks.append((*quantizer.encode(vectors), norms))
        if first_id < checked_count:
            top_k.append(find_exact_top_k(vectors[: checked_count - first_id], first_id, queries))
    list_ids, codes, norms = map(np.concatenate, zip(*encoded_blocks, strict=True))
    return _EncodedVectors(list_ids, codes, norms, [merge_top_k(top_k)] if top_k else [])


def _encode_shard(
    embedding: TextEmbedding,
    quantizer: IvfPqQuantizer,
    queries: Array,
    checked_count: int,
    shard: Shard,
) -> _EncodedVectors:
    blocks = _iter_embedded_blocks(embedding, shard)
    return _encode_blocks(quantizer, queries, checked_count, blocks)


class VectorWriter:
    """Encodes the vectors of `passages` on construction. `source` computes or holds them."""

    def __init__(
        self,
        passages: ShardSource,
        source: WordVectorSource | SpillArray,
        spill_store: SpillStore,
        resources: Resources,
        seed: int,
    ) -> None:
        self._passages = passages
        self._source = source
        self._resources = resources
        self._quantizer: IvfPqQuantizer | None = None
        if isinstance(source, SpillArray):
            self._dim, has_vectors = source.shape[1], True
        else:
            self._dim, has_vectors = len(source.embedding.center), passages.token_count > 0
        if has_vectors and needs_ann_index(len(passages), self._dim):
            with limit_blas_threads():
                self._encode_vectors(spill_store, seed)

    def _encode_vectors(self, spill_store: SpillStore, seed: int) -> None:
        source, resources, code_size = self._source, self._resources, (self._dim + 3) // 4
        resources.report(_PROGRESS_STAGE, None)
        release_memory()
        # Serialization holds several copies of a part.
        self._part_size = min(_MAX_PART_SIZE, resources.budget // (12 * (code_size + 16)))
        self._quantizer, self._queries = self._train_quantizer(seed)
        arguments = self._quantizer, self._queries.vectors, self._part_size
        results: Iterable[_EncodedVectors]
        if isinstance(source, SpillArray):
            jobs = (
                [(rows.start, source[rows], np.zeros(0))]
                for rows in make_slices(len(source), _BLOCK_SIZE)
            )
            results = map_in_threads(partial(_encode_blocks, *arguments), jobs, resources.threads)
        else:
            shards = self._passages.iter_shards(_SHARD_TOKEN_COUNT, _PROGRESS_STAGE)
            results = resources.map(partial(_encode_shard, source.embedding, *arguments), shards)
        self._list_ids = spill_store.create_array(np.int32)
        self._norms = spill_store.create_array(np.float32)
        self._codes = spill_store.create_array(np.uint8, code_size)
        self._exact_top_k: list[TopK] = []
        for result in results:
            self._list_ids.append(result.list_ids)
            self._codes.append(result.codes)
            self._norms.append(result.norms)
            self._exact_top_k += result.exact_top_k

    def _train_quantizer(self, seed: int) -> tuple[IvfPqQuantizer, SampleQueries]:
        source, passage_count = self._source, len(self._passages)
        sample_size = min(_MAX_SAMPLE_SIZE, int(_SAMPLE_SIZE_FACTOR * passage_count**0.5))
        if isinstance(source, SpillArray):
            step = max(1, passage_count // sample_size)
            blocks = make_slices(passage_count, _BLOCK_SIZE)
            sample = np.concatenate([source[rows][::step].copy() for rows in blocks])
            queries = sample_blended_queries(sample, seed)
        else:
            embedding, table, get_postings = source
            max_token_count = _MAX_MEAN_SAMPLE_LENGTH * sample_size
            shard = Shard(*self._passages.sample_rows(sample_size, max_token_count, seed), 0, 0)
            sample = np.concatenate(
                [vectors for _, vectors, _ in _iter_embedded_blocks(embedding, shard)]
            )
            bags = build_bags(shard.tokens, shard.offsets)
            queries = sample_word_queries(
                bags, embedding, table, get_postings(), self._part_size, seed
            )
        return IvfPqQuantizer.train(sample, passage_count, seed, self._resources.threads), queries

    def write(self, write_datasets: Callable[[Datasets], None]) -> Calibration | None:
        """Pass the datasets to `write_datasets` in parts. Return None without a FAISS index."""
        if isinstance(self._source, SpillArray):
            write_datasets({DENSE_DATASET: self._source})
        elif self._quantizer:
            write_datasets({NORMS_DATASET: self._norms})
        else:
            write_datasets(self._quantize_to_int8(self._source.embedding))
        if not self._quantizer:
            return None
        # Part 0 is written last, so that it is still in memory for calibration.
        part_slices = list(enumerate(make_slices(len(self._passages), self._part_size)))
        for part_index, rows in reversed(part_slices):
            release_memory()
            list_ids, codes = self._list_ids[rows], self._codes[rows]
            part = self._quantizer.serialize_index(list_ids, codes, rows.start)
            del list_ids, codes
            write_datasets({f"{FAISS_GROUP}/{part_index:04}": part})
        release_memory()
        return self._calibrate_index(IvfIndex([part]))

    def _calibrate_index(self, index: IvfIndex) -> Calibration | None:
        passage_count = len(self._passages)
        check = create_recall_check(index, self._queries, merge_top_k(self._exact_top_k))
        scanned_fraction = max(_MIN_SCANNED_FRACTION, _MIN_SCANNED_CODES / passage_count)
        nprobe = 1 + int(index.list_count * scanned_fraction)
        probe_cost = passage_count / index.list_count / _CODES_PER_CANDIDATE
        target = BLENDED_TARGET_RECALL if isinstance(self._source, SpillArray) else TARGET_RECALL
        return check.calibrate(SearchParameters(nprobe, _MIN_EXTRA_CANDIDATES), probe_cost, target)

    def _quantize_to_int8(self, embedding: TextEmbedding) -> Datasets:
        """Scale each vector so that its largest magnitude is 127, and round it."""
        codes = np.empty((len(self._passages), self._dim), np.int8)
        scales, norms = np.empty((2, len(codes)), np.float32)
        for shard in self._passages.iter_shards(_SHARD_TOKEN_COUNT):
            for first_id, vectors, block_norms in _iter_embedded_blocks(embedding, shard):
                rows = slice(first_id, first_id + len(vectors))
                scales[rows], norms[rows] = np.abs(vectors).max(axis=1) / 127, block_norms
                codes[rows] = np.rint(vectors / np.maximum(scales[rows, None], 1e-12))
        return {CODES_DATASET: codes, SCALES_DATASET: scales, NORMS_DATASET: norms}
