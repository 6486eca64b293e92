"""User-supplied encoders and vectors, through the public interface."""

import json
import zlib

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import simindex
from simindex.cli import main
from simindex.errors import InputError
from tests.onnx_models import write_model

TEXTS = ["the bar that serves tea", "a bar that is closed", "sales by month", "the bar that sings"]


class RecordingModel:
    """Returns hash vectors, and records its inputs. A query drops the prefix "find "."""

    def __init__(self):
        self.documents, self.queries = [], []

    def embed_documents(self, texts):
        self.documents += texts
        return [
            np.full(8, np.nan) if "poison" in text else make_hash_vector(text) for text in texts
        ]

    def embed_query(self, text):
        self.queries.append(text)
        return make_hash_vector(text.removeprefix("find "))


def make_hash_vector(text):
    vector = np.random.default_rng(zlib.crc32(text.encode())).normal(size=8)
    return vector / np.linalg.norm(vector)


def make_records(vectors, first_id=0):
    return [
        {"id": record_id, "text": f"item {record_id}", "vector": vector}
        for record_id, vector in enumerate(vectors, first_id)
    ]


def test_the_model_gets_each_query_as_typed_and_each_passage_once(tmp_path):
    model = RecordingModel()
    index = simindex.build(tmp_path / "a.h5", TEXTS, encoder=model, dictionary=False)
    assert index.search("Bar thta").corrected
    assert model.queries == ["Bar thta"]
    added = [f"note {row_index}" for row_index in range(9)]
    for text in added:
        with index.writer() as writer:
            writer.upsert([text])
    with index.writer() as writer:
        writer.delete(["1"])
    without_model = simindex.open(index.path)
    without_model.compact()
    without_model.retrain()
    assert model.documents == TEXTS + added
    with pytest.raises(InputError, match="encoder="):
        without_model.search("tea")
    assert without_model.search("tea", mode="keyword")[0].text == TEXTS[0]
    for text in TEXTS[0], added[-1]:
        [hit] = simindex.open(index.path, encoder=model).search(f"find {text}", 1, mode="vector")
        assert (hit.text, hit.score) == (text, pytest.approx(1))
    assert_allclose(index.embed(["find x"], queries=True), index.embed(["x"]))


def test_an_invalid_encoder_vector_names_its_record(tmp_path):
    rows = [{"id": "fine", "text": "tea"}, {"id": "bad", "text": "poison"}]
    with pytest.raises(InputError, match=r"record 'bad'.*NaN"):
        simindex.build(tmp_path / "a.h5", rows, encoder=RecordingModel())
    index = simindex.build(tmp_path / "a.h5", rows[:1], encoder=RecordingModel())
    with pytest.raises(InputError, match=r"record 'bad'.*NaN"), index.writer() as writer:
        writer.upsert(rows)
    assert list(index.documents) == ["fine"]


@pytest.mark.parametrize(
    ("invalid_vector", "message"),
    [([1, 2, 3], "3 numbers"), ([1, np.nan], "NaN"), ("soon", "numbers"), (None, "no vector")],
)
def test_an_invalid_user_vector_names_its_record(tmp_path, invalid_vector, message):
    rows = make_records([[1, 0], invalid_vector])
    with pytest.raises(InputError, match=f"record '1'.*{message}"):
        simindex.build(tmp_path / "a.h5", rows, embeddings="vector")
    index = simindex.build(tmp_path / "a.h5", rows[:1], embeddings="vector")
    with pytest.raises(InputError, match=f"record '1'.*{message}"), index.writer() as writer:
        writer.upsert(rows[1:])
    if invalid_vector:
        with pytest.raises(InputError, match=f"the query.*{message}"):
            index.search("item", vector=invalid_vector)


def test_merges_preserve_user_vectors_exactly(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(40, 7))
    index = simindex.build(tmp_path / "a.h5", make_records(vectors[:30]), embeddings="vector")
    for row in make_records(vectors[30:], 30):
        with index.writer() as writer:
            writer.upsert([row])
    with index.writer() as writer:
        writer.delete(["3"])
    cosines = vectors @ vectors[35] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vectors[35])
    order = [row_index for row_index in np.argsort(-cosines) if row_index != 3]
    before = index.search(None, 50, vector=vectors[35])
    assert [int(hit.id) for hit in before] == order
    assert_allclose([hit.score for hit in before], cosines[order], atol=1e-6)
    for merge in index.compact, index.retrain:
        merge()
        after = index.search(None, 50, vector=vectors[35])
        assert_array_equal([hit.score for hit in after], [hit.score for hit in before])
    assert index.search("item 7", 1)[0].id == "7"
    assert index.search("item", 1, vector=vectors[12])[0].id == "12"


def test_a_merge_that_splits_a_text_differently_keeps_its_user_vector(tmp_path, monkeypatch):
    records = make_records(np.eye(3, 8))
    records[0]["text"] = "one " * 50 + "\n\ntwo"
    with simindex.build(
        tmp_path / "a.h5", records, embeddings="vector", split="paragraph"
    ) as index:
        monkeypatch.setattr("simindex.analysis.batches.MAX_PIECE_LENGTH", 100)
        with index.writer() as writer:
            writer.delete(["2"])
        index.compact()
        assert index.info["passages"] > 3
        hit = index.search(vector=records[0]["vector"], mode="vector")[0]
        assert (hit.id, hit.score) == ("0", pytest.approx(1, abs=0.01))


def test_a_generator_may_reuse_one_array(tmp_path):
    def generate_records(vector):
        for row_index in range(3):
            vector[:] = np.eye(3)[row_index]
            yield {"id": row_index, "text": "item", "vector": vector}

    index = simindex.build(tmp_path / "a.h5", generate_records(np.zeros(3)), embeddings="vector")
    assert [hit.score for hit in index.search(None, vector=[0, 1, 0])] == [1, 0, 0]


def measure_mean_overlap(directory, vectors, queries):
    """Return the mean number of a query's ten exact neighbors that a search returns."""
    index = simindex.build(directory / "a.h5", make_records(vectors), embeddings="vector")
    overlaps = [
        {int(hit.id) for hit in index.search(None, vector=query)}
        & {*np.argsort(-vectors @ query)[:10]}
        for query in queries
    ]
    return np.mean(list(map(len, overlaps)))


def test_the_approximate_search_reaches_its_recall(tmp_path):
    rng = np.random.default_rng(0)
    cluster_means = rng.normal(size=(100, 384))
    vectors = cluster_means[rng.integers(100, size=8200)] + rng.normal(size=(8200, 384))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert measure_mean_overlap(tmp_path, vectors[:8000], vectors[8000:]) >= 9.8


def test_out_of_distribution_queries_reach_the_recall_target(tmp_path, monkeypatch):
    """Calibration uses only interpolated passages. The patch stops a scan of all lists."""
    monkeypatch.setattr("simindex.indexing.vector_writer._MIN_SCANNED_CODES", 0)
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(24, 384))
    vectors = rng.normal(size=(8000, 24)) @ basis
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert measure_mean_overlap(tmp_path, vectors, rng.normal(size=(300, 24)) @ basis) >= 9.8


def test_a_function_reranks_the_candidates(tmp_path):
    index = simindex.build(tmp_path / "a.h5", TEXTS)
    hits = index.search("bar", rerank=lambda query, texts: [-len(query + text) for text in texts])
    assert [(hit.text, hit.score) for hit in hits[:1]] == [(TEXTS[3], -21)]
    with pytest.raises(InputError, match="a number for each text"):
        index.search("bar", rerank=lambda query, texts: [1])


def test_an_index_and_its_model_move_together(tmp_path):
    model = write_model(tmp_path / "old/model")
    simindex.build(tmp_path / "old/a.h5", ["red ink", "paper tray"], encoder=model)
    index = simindex.open((tmp_path / "old").rename(tmp_path / "new") / "a.h5")
    with index.writer() as writer:
        writer.upsert(["red paper"])
    index.retrain()
    [hit] = index.search("paper red", 1, mode="vector")
    assert (hit.text, hit.score) == ("red paper", pytest.approx(1))


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_the_command_reads_vectors_from_a_column(tmp_path, name):
    rows = make_records([[1, 0], [0, 1]])
    lines = ["id,text,vector", *(f'{row["id"]},{row["text"]},"{row["vector"]}"' for row in rows)]
    (tmp_path / name).write_text("\n".join(lines if "csv" in name else map(json.dumps, rows)))
    arguments = ["build", str(tmp_path / "a.h5"), str(tmp_path / name), "--embeddings", "vector"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert simindex.open(tmp_path / "a.h5").search(None, 1, vector=[0.1, 2])[0].id == "1"
