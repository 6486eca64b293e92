"""Building: round trips, determinism across resource limits, and input validation."""

import os
from collections import Counter
from datetime import date

import h5py
import numpy as np
import pytest

import simindex
from simindex import Document, SimIndexError
from simindex.analysis.tokenizer import tokenize
from simindex.results import SPLITS
from simindex.runtime.resources import Resources
from simindex.search.request import MODES
from simindex.storage import spill
from simindex.storage.hdf5 import ImageWriter
from tests.corpora import (
    SUPPORT_TEXTS,
    generate_topical_texts,
    get_integer_ids,
    make_numbered_documents,
)


def read_datasets(index):
    with h5py.File(index.path, "r") as file:
        names = []
        file.visit(names.append)
        return {
            name: file[name][()].tobytes() for name in names if isinstance(file[name], h5py.Dataset)
        }


def test_documents_round_trip(make_index):
    items = [
        "plain",
        {"id": 7, "text": "a\0b \ud800", "day": date(2024, 1, 2), "tags": ("x",), "n": np.int8(3)},
        Document("", "007", {"missing": np.datetime64("NaT", "s")}),
    ]
    assert list(make_index(iter(items)).documents.values()) == [
        Document("plain", "auto-0"),
        Document("a\0b \ud800", "7", {"day": "2024-01-02", "tags": ["x"], "n": 3}),
        Document("", "007", {"missing": None}),
    ]


@pytest.mark.parametrize("split", SPLITS)
def test_spans_slice_the_documents(make_index, split):
    texts = [
        "",
        " 😀 Größe.\r\nDr. Ünal\0 kam.\n\n東京。大阪！\ud800 x ",
        "!",
        "e\u0301 one. Two\n",
    ]
    index = make_index(texts, split=split)
    hits = sorted(index.search("one", 99, mode="wmd"), key=lambda hit: (hit.id, hit.span))
    assert [index.documents[hit.id].text[slice(*hit.span)] for hit in hits] == [
        hit.text for hit in hits
    ]
    assert [word for hit in hits for word in tokenize(hit.text)] == tokenize(" ".join(texts))


def test_words_are_ordered_by_descending_count(make_index):
    texts = generate_topical_texts(200)
    counts, index = Counter(" ".join(texts).split()), make_index(texts, min_count=3, dim=8)
    assert [counts[word] for word in index.words] == sorted(
        (count for count in counts.values() if count >= 3), reverse=True
    )


def test_resource_limits_do_not_change_the_file(make_index, monkeypatch):
    documents = make_numbered_documents(generate_topical_texts(3000))
    expected = read_datasets(make_index(documents, dim=16, threads=1))
    assert read_datasets(make_index(documents, dim=16, threads=2)) == expected
    assert read_datasets(make_index(documents, dim=16, memory_limit="700MB")) == expected
    assert read_datasets(make_index(documents, dim=16, seed=1)) != expected
    monkeypatch.setattr(Resources, "get_shard_size", lambda *_, **__: 3001)
    assert read_datasets(make_index(documents, dim=16, threads=2)) == expected


def test_spill_files_are_closed_after_use(make_index, monkeypatch):
    """Every array spills here. Only the word ids and small arrays stay open until the end."""
    sizes, open_sizes = {}, []
    append, finish = spill.SpillArray.append, ImageWriter.finish

    def append_and_record_size(array, rows):
        append(array, rows)
        if array._file:
            sizes[array._file] = os.fstat(array._file.fileno()).st_size

    def record_open_files_and_finish(file, manifest):
        open_sizes.extend(size for spill_file, size in sizes.items() if not spill_file.closed)
        finish(file, manifest)

    monkeypatch.setattr(spill, "SPILL_BYTES", 0)
    monkeypatch.setattr(spill.SpillArray, "append", append_and_record_size)
    monkeypatch.setattr(ImageWriter, "finish", record_open_files_and_finish)
    info = make_index([" ".join(generate_topical_texts(3000))], dim=16, split="none").info
    assert sum(open_sizes) == pytest.approx(4 * info["tokens"], rel=0.01)
    assert sum(sizes.values()) > 5 * sum(open_sizes)
    assert all(spill_file.closed for spill_file in sizes)


def test_postings_do_not_depend_on_sharding(make_index, monkeypatch):
    """The blocks are so small that a frequent word's postings span several."""
    texts = generate_topical_texts(150, words=40)
    documents = [{"text": text, "title": texts[-row]} for row, text in enumerate(texts)]
    expected = read_datasets(make_index(documents, dim=4))
    monkeypatch.setattr(Resources, "get_shard_size", lambda *_, **__: 150)
    monkeypatch.setattr("simindex.codecs.postings._MERGE_BLOCK_SIZE", 16)
    monkeypatch.setattr("simindex.codecs.postings._KEY_SAMPLING_STEP", 4)
    index = make_index(documents, dim=4, threads=2)
    assert read_datasets(index) == expected
    for word in index.words:
        expected_ids = [
            row
            for row, document in enumerate(documents)
            if word in " ".join(document.values()).split()
        ]
        assert sorted(get_integer_ids(index.search(word, 999, mode="keyword"))) == expected_ids


@pytest.mark.parametrize("solver", ["randomized", "arpack"])
def test_textbook_setting_equals_a_dense_computation(make_index, solver):
    texts, dim = generate_topical_texts(600, words=60, topics=4), 4
    index = make_index(texts, textbook=True, dim=dim, window=2, min_count=1, solver=solver)
    counts = np.zeros((len(index.words),) * 2)
    for text in texts:
        rows = list(map(index.words.index, text.split()))
        for distance in (1, 2):
            np.add.at(counts, (rows[distance:], rows[:-distance]), 1)
    counts += counts.T
    ppmi = np.log(np.maximum(counts * counts.sum() / np.outer(counts.sum(1), counts.sum(0)), 1))
    u, sigma, _ = np.linalg.svd(ppmi)
    expected, vectors = u[:, :dim] * sigma[:dim], index.vectors * index.norms[:, None]
    assert np.array_equal(index.cooccurrence.toarray(), counts)
    assert index.ppmi.toarray() == pytest.approx(ppmi, abs=1e-5)
    assert vectors @ vectors.T == pytest.approx(expected @ expected.T, abs=0.01)


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["word"], {}),
        (["the of and", "the"], {}),
        (["", "...", "lone", "word pair"], {}),
        (["word\0more \ud800 text"], {}),
        (["word word word"], {"solver": "arpack"}),
        (SUPPORT_TEXTS, {"dim": 1}),
        (SUPPORT_TEXTS, {"dim": 7}),
        (SUPPORT_TEXTS, {"max_words": 1}),
        (SUPPORT_TEXTS, {"window": 50, "textbook": True}),
    ],
)
def test_every_query_works_on_a_degenerate_corpus(make_index, texts, options):
    index, large_count = make_index(texts, **options), 10**30
    word, nonblank_count = index.words[0], sum(bool(tokenize(text)) for text in texts)
    assert np.isfinite(index.vectors).all()
    assert np.isfinite(index.embed(texts)).all()
    for mode in MODES:
        for rerank in (None, "wmd"):
            hits = index.search(
                texts[-1], large_count, mode=mode, rerank=rerank, candidates=large_count
            )
            assert 0 < len(hits) <= nonblank_count
            assert all(0 < hit.score <= 1 for hit in hits)
    assert all(-1 <= score <= 1 for _, score in index.most_similar(word, topn=large_count))
    assert index.cluster(1)[0].size == nonblank_count
    assert sum(map(len, index.duplicates())) <= nonblank_count
    assert "0" not in [hit.id for hit in index.similar_documents("0", large_count)]
    assert index.wmdistance(word, word) == 0
    assert index.suggest(word, large_count)[0].word == word


def test_words_only_has_the_same_vectors_and_no_documents(make_index):
    index = make_index(SUPPORT_TEXTS, words_only=True)
    assert np.array_equal(index.vectors, make_index(SUPPORT_TEXTS).vectors)
    assert index.wmdistance("printer", "invoice") > 0
    with pytest.raises(SimIndexError, match="words_only"):
        index.search("printer")


@pytest.mark.parametrize(
    ("documents", "options", "error_type", "message"),
    [
        ([], {"words_only": True}, ValueError, "empty"),
        (["", "?!"], {}, ValueError, "empty"),
        ("a text", {}, TypeError, "simindex.read"),
        ({"text": "a"}, {}, TypeError, "one dict"),
        (np.array("a"), {}, TypeError, "one ndarray"),
        (None, {}, TypeError, "iterable"),
        (["a", None], {}, TypeError, "document 1"),
        ([b"a"], {}, TypeError, "bytes"),
        ([{"body": "a"}], {}, ValueError, "'body'"),
        ([{"text": float("nan")}], {}, TypeError, "nan"),
        ([{"text": "a", "id": ""}], {}, ValueError, "empty"),
        ([{"text": "a", "id": 1.5}], {}, TypeError, "1.5"),
        ([{"text": "a", "id": 1}, {"text": "b", "id": "1"}], {}, ValueError, "duplicate id '1'"),
        ([{"text": "a", 1: 2}], {}, TypeError, "string keys"),
        ([{"text": "a", "x": object()}], {}, TypeError, "metadata"),
        (["a"], {"dim": 0}, ValueError, "dim"),
        (["a"], {"dim": 2.5}, TypeError, "dim"),
        (["a"], {"window": True}, TypeError, "window"),
        (["a"], {"min_count": 2}, ValueError, "min_count"),
        (["a"], {"seed": -1}, ValueError, "seed"),
        (["a"], {"threads": 0}, ValueError, "threads"),
        (["a"], {"split": "word"}, ValueError, "sentence"),
        (["a"], {"solver": "fast"}, ValueError, "arpack"),
        (["a"], {"language": "klingon"}, ValueError, "klingon"),
        (["a"], {"memory_limit": "lots"}, ValueError, "lots"),
        (["a"], {"memory_limit": "1MB"}, ValueError, "too small"),
        (["a " * 10**7], {"memory_limit": "700MB", "split": "none"}, ValueError, "passage of 20MB"),
        (["a"], {"vectors": 5}, TypeError, "path"),
        (["a"], {"encoder": 5}, TypeError, "path"),
        (["a"], {"vectors": "missing.vec"}, FileNotFoundError, "missing.vec"),
        (["a"], {"word_lists": ["missing.txt"]}, FileNotFoundError, "missing.txt"),
        (["a"], {"protected": "word"}, TypeError, "list"),
    ],
)
def test_invalid_input_is_rejected_and_leaves_no_index(
    tmp_path, documents, options, error_type, message
):
    with pytest.raises(error_type, match=message) as exception_info:
        simindex.build(tmp_path / "x.h5", documents, **options)
    assert isinstance(exception_info.value, SimIndexError)
    assert not (tmp_path / "x.h5").exists()


def test_overwrite_is_required_and_replaces_only_an_index(tmp_path):
    path, notes = tmp_path / "x.h5", tmp_path / "notes.txt"
    notes.write_text("user notes")
    simindex.build(path, ["old"])
    with pytest.raises(FileExistsError, match="overwrite"):
        simindex.build(path, ["new"])
    with pytest.raises(FileExistsError):
        simindex.build(notes, ["new"], overwrite=True)
    assert (list(simindex.open(path).words), notes.read_text()) == (["old"], "user notes")
    assert list(simindex.build(path, ["new"], overwrite=True).words) == ["new"]
