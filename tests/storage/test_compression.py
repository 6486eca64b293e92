"""FSST compression of stored text."""

import h5py
import numpy as np
import pytest

import simindex
from simindex.errors import DamageError
from simindex.storage import compression
from simindex.storage.spill import SpillStore
from tests.corpora import generate_topical_texts
from tests.live_index import add_documents

SAMPLES = {
    "words": " ".join(generate_topical_texts(2000)).encode(),
    "one letter, in whole blocks": b"a" * 8192,
    "noise": np.random.default_rng(0).bytes(20_001),
}


@pytest.fixture(autouse=True)
def compress_small_inputs(monkeypatch):
    monkeypatch.setattr(compression, "MIN_COMPRESSED_BYTES", 4096)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_byte_range_round_trips(name):
    data, spill_store = SAMPLES[name], SpillStore(None)
    (source := spill_store.create_array(np.uint8)).append(np.frombuffer(data, np.uint8))
    datasets = compression.compress_bytes("x", source, spill_store, 2)
    arrays = {key: array[:] for key, array in datasets.items()}
    if name == "words":
        assert len(arrays["x/codes"]) < len(data) / 2
    reader, rng = compression.CompressedBytes(arrays, "x"), np.random.default_rng(0)
    boundaries = [0, 1, 255, 256, 257, 1024, len(data) - 1, len(data)]
    offsets = sorted([*boundaries, *rng.integers(len(data), size=12).tolist()])
    for index, start in enumerate(offsets):
        for end in offsets[index:]:
            assert reader.read(start, end) == data[start:end], (start, end)


@pytest.fixture
def documents():
    texts = [f"{text} größe 😀 \ud800" for text in generate_topical_texts(200)]
    return [
        simindex.Document(text, f"d{number}", {"note": text[:30]})
        for number, text in enumerate([*texts, ""])
    ]


def test_documents_and_hits_round_trip_through_build_commit_and_merge(make_index, documents):
    index = make_index(documents[:100], dim=4, auto_retrain=False)
    add_documents(index, *documents[100:])
    for _ in ("appended", "merged"):
        assert list(index.documents.values()) == documents
        hits = index.search("größe", 999, mode="keyword")
        assert {hit.id: hit.text for hit in hits} == {
            document.id: document.text for document in documents[:-1]
        }
        index.compact()


@pytest.mark.parametrize("dataset", ["codes", "blocks", "symbols", "symbol_lengths"])
@pytest.mark.parametrize("group", ["documents/text", "documents/metadata"])
def test_corruption_is_reported_before_decompression(make_index, documents, group, dataset):
    path = make_index(documents, dim=4).path
    with h5py.File(path) as hdf:
        offset = hdf[group][dataset].id.get_offset() + hdf[group][dataset].nbytes // 2
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    with pytest.raises(DamageError, match=f"{group}/{dataset}"):
        simindex.open(path).documents["d0"]
