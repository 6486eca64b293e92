"""Jobs that together call every kernel with every signature that the package uses.

A test fails if a kernel is not reached. Each job gets an empty directory and is independent of the
others. Kernels that two jobs need are shared through the cache.
"""

import random
import string
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import simindex
from simindex import Document, Index, Section
from simindex.ann.neighbors import MAX_EXACT_SCAN_SIZE
from simindex.embeddings.vector_files import write_vectors
from simindex.runtime.arrays import make_readonly
from simindex.storage.compression import MIN_COMPRESSED_BYTES

_SMALL_COUNT = 300
# Enough words and passages for float16 vectors and for both FAISS indexes.
_LARGE_DIM = 512
_LARGE_COUNT = MAX_EXACT_SCAN_SIZE // _LARGE_DIM + 1
_TOPIC_COUNT = 30


def _generate_words(count: int) -> list[str]:
    rng = random.Random(0)
    return ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(count)]


def _generate_rows(count: int, words_per_text: int = 12) -> list[dict[str, Any]]:
    """Return `count` rows. Each draws its words from one topic of `_generate_words(count)`."""
    rng, words = random.Random(0), _generate_words(count)
    topics = [words[start::_TOPIC_COUNT] for start in range(_TOPIC_COUNT)]
    return [
        {
            "id": f"d{number}",
            "text": " ".join(["printer", *rng.choices(rng.choice(topics), k=words_per_text)]),
            "number": number,
            "team": f"t{number % 20}",
        }
        for number in range(count)
    ]


def _build_index(directory: Path, documents: Any, **options: Any) -> Index:
    options = {"language": "en", "dictionary": False, "threads": 1, **options}
    return simindex.build(directory / "index.h5", documents, overwrite=True, **options)


def _build_small_index(directory: Path, **options: Any) -> Index:
    return _build_index(directory, _generate_rows(_SMALL_COUNT), dim=16, **options)


def _run_searches(index: Index, **options: Any) -> None:
    words = index.documents["d0"].text.split()
    query = " ".join(words[:4])
    variants: list[dict[str, Any]] = [
        {},
        {"exact": True, "per_document": True, "explain": True},
        {"where": {"number": {"lt": 5}}, "facets": "team", "count": True},
        {"where": {"team": [f"t{number}" for number in range(0, 20, 2)]}, "sort": "number"},
        {"match": "all", "prefix": True},
    ]
    for variant in variants:
        for hit in index.search(query, 3, **variant, **options):
            hit.snippet()
    long_query = " ".join(index.documents[f"d{number}"].text for number in range(5))
    index.search_many([query, long_query], threads=1, **options)
    for expression in f'"{words[0]} {words[1]}"', f'+{words[0]} +{words[1]} -"{words[2]} printer"':
        index.search(expression, syntax=True, **options)
        index.search(f"{expression} OR {words[3]}", syntax=True, count=True, **options)


def _use_vectors(index: Index) -> None:
    texts = [index.documents[id].text for id in ("d0", "d1")]
    word = texts[0].split()[1]
    index.most_similar(word)
    index.most_similar_many([word], threads=1)
    index.most_similar(word, exact=True)
    index.search(word, mode="vector")
    index.search(word, mode="vector", where={"number": {"lt": 5}})
    index.search(texts[0], rerank="wmd")
    index.search(texts[0], mode="wmd")
    index.wmdistance(*texts)
    index.text_similarity(*texts)
    index.embed(texts)


def _commit_changes(index: Index) -> None:
    with index.writer(threads=1) as writer:
        writer.delete(["d9"])
        writer.upsert(["The scanner is offline"])


def run_spelling(directory: Path) -> None:
    index = _build_small_index(directory)
    index.correct("The printr is ofline")
    index.check("The printr is ofline")
    index.suggest("printr")
    index.suggest_many(["printr", "ofline"], threads=1)
    index.complete("pri")


def run_hybrid_search(directory: Path) -> None:
    _run_searches(index := _build_small_index(directory), correct=False)
    index.similar_documents("d0")
    rows = [row | {"vector": [1, row["number"]]} for row in _generate_rows(_SMALL_COUNT)]
    dense_index = _build_index(directory, rows, embeddings="vector", dim=16)
    dense_index.search("printer", vector=[1, 0], correct=False)


def run_keyword_search(directory: Path) -> None:
    _run_searches(_build_small_index(directory), mode="keyword", correct=False)
    documents = [
        Document(
            f"{row['text']}. The e-mail isn't sent.\n\nCafé AB-7731 打印机. " * 3,
            row["id"],
            {"title": "Printer", "number": row["number"], "team": row["team"]},
            sections=(Section(0, "Offline"),),
        )
        for row in _generate_rows(_TOPIC_COUNT)
    ]
    for split in "sentence", "paragraph", "section", (8, 2):
        index = _build_index(directory, documents, split=split, dim=16)
        _run_searches(index, mode="keyword", correct=False)


def run_large_index(directory: Path) -> None:
    """Use the code paths that only an index above some size takes."""
    words, rng = _generate_words(_LARGE_COUNT), np.random.default_rng(0)
    centers = rng.standard_normal((_TOPIC_COUNT, _LARGE_DIM), np.float32)
    vectors = np.resize(centers, (len(words), _LARGE_DIM))
    vectors += rng.standard_normal(vectors.shape, np.float32)
    with (vectors_path := directory / "vectors.bin").open("wb") as file:
        write_vectors(file, words, vectors, True)
    rows = _generate_rows(_LARGE_COUNT, MIN_COMPRESSED_BYTES // _LARGE_COUNT // len(words[0]))
    index = _build_index(directory, rows, vectors=vectors_path)
    _commit_changes(index)
    _use_vectors(index)
    _run_searches(index, mode="keyword", correct=False)
    for query in None, "printer":
        index.search(query, 1, sort="number")


def run_analytics(directory: Path) -> None:
    index = _build_small_index(directory, auto_retrain=False)
    index.find_matches([index.documents["d0"].text])
    index.duplicates(0.5)
    index.duplicates(measure="fuzzy")
    index.find_reuse(" ".join(index.documents[id].text for id in ("d0", "d1")))
    index.find_reuse()
    index.cluster(2)
    index.phrases()
    index.collocations("printer")
    index.concordance("printer")


def run_training(directory: Path) -> None:
    _build_small_index(directory, textbook=True)
    _use_vectors(index := _build_small_index(directory, auto_retrain=False))
    _commit_changes(index)
    _use_vectors(index)
    index.compact(threads=1)
    index.verify()


def run_ordinal_kernels(directory: Path) -> None:
    """Call these directly, as their widest types would take a much larger index."""
    from simindex.codecs import ordinal_kernels as kernels

    mask = np.zeros(1, bool)
    for ordinal_dtype, id_dtype in product([np.uint8, np.uint16, np.uint32], [np.int32, np.int64]):
        ordinals, ids = (make_readonly(np.zeros(1, dtype)) for dtype in (ordinal_dtype, id_dtype))
        kernels.mark_by_table(ordinals, mask, mask)
        kernels.count_ordinals(ordinals, ids, np.zeros(1, np.int64))
    kernels.mark_range(ordinals, np.uint32(0), np.uint32(1), mask)


# In descending order of compilation time, which balances the workers.
JOBS: list[Callable[[Path], None]] = [
    run_spelling,
    run_hybrid_search,
    run_analytics,
    run_keyword_search,
    run_training,
    run_large_index,
    run_ordinal_kernels,
]
