"""Distillation. The fake teacher sums known word vectors, so the expected result is known."""

import sys
import zlib
from itertools import chain

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array
from sklearn.linear_model import Ridge

import simindex
from simindex.cli import main
from simindex.embeddings import distillation, teacher
from simindex.errors import InputError
from tests.onnx_models import write_model

TOPICS = {
    "health": ["doctor", "nurse", "clinic", "medicine", "physician"],
    "cars": ["engine", "wheel", "garage", "brake", "automobile"],
    "money": ["bank", "loan", "invoice", "payment", "cash"],
}
# The corpus lacks each topic's last word. It has one jargon word each, unknown to the teacher.
JARGON = {"health": "zorvex", "cars": "quillap", "money": "bremtok"}


def make_hash_vector(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=48)


class Teacher:
    def __init__(self):
        self.embedded_texts, self.tokenizer = [], self
        self.word_vectors = {
            word: make_hash_vector(topic) + make_hash_vector(word) / 2
            for topic in TOPICS
            for word in TOPICS[topic]
        }

    def get_vocab(self):
        return {
            token: token_id for token_id, token in enumerate(["[CLS]", "##ing", *self.word_vectors])
        }

    def encode(self, texts):
        self.embedded_texts += texts
        return [
            sum(self.word_vectors.get(word, make_hash_vector(word)) for word in text.split())
            for text in texts
        ]


def generate_documents(jargon=JARGON, count=40, prefix=""):
    rng = np.random.default_rng(0)
    for index_in_topic in range(count):
        for topic, name in jargon.items():
            words = rng.permutation([*TOPICS[topic][:-1], name])[:3]
            yield {
                "id": f"{prefix}{topic}{index_in_topic}",
                "text": " ".join(words),
                "topic": topic,
            }


def get_hit_topics(index, query, **options):
    return {hit.metadata["topic"] for hit in index.search(query, 5, correct=False, **options)}


@pytest.fixture
def index(tmp_path):
    return simindex.build(tmp_path / "taught.h5", generate_documents(), teacher=Teacher())


def test_a_word_absent_from_the_corpus_retrieves_its_topic(index, tmp_path):
    reopened = simindex.open(index.path)
    assert (reopened.info["vectors"], reopened.info["teacher"]) == ("taught", "Teacher")
    for topic, words in TOPICS.items():
        for mode in ("hybrid", "vector", "wmd"):
            assert get_hit_topics(reopened, words[-1], mode=mode) == {topic}
        assert reopened.most_similar(words[-1], topn=1)[0].word in words
        assert reopened.search(words[-1], mode="keyword", correct=False) == []
    assert (
        reopened.wmdistance("physician", "doctor") < reopened.wmdistance("physician", "wheel") - 0.3
    )
    assert not get_hit_topics(
        simindex.build(tmp_path / "plain.h5", generate_documents()), "physician"
    )
    [hit] = reopened.search("doctor nurse", 1, explain=True)
    assert hit.signals["encoder"] > 0.2
    assert sum(hit.signals.values()) == pytest.approx(hit.score)


def test_jargon_vectors_are_learned_from_the_corpus(index):
    for topic, name in JARGON.items():
        assert index.most_similar(name, topn=1)[0].word in TOPICS[topic]


def test_the_matrices_equal_those_without_a_teacher(index, tmp_path):
    untaught = simindex.build(tmp_path / "plain.h5", generate_documents())
    size = len(untaught.words)
    assert list(index.words) == [*untaught.words, "physician", "automobile", "cash"]
    assert index.ppmi.shape == index.cooccurrence.shape == (size + 3, size + 3)
    assert_array_equal(index.ppmi[:size, :size].toarray(), untaught.ppmi.toarray())
    assert index.most_similar("physician", space="ppmi") == []


def test_retraining_keeps_distilled_vectors_and_predicts_new_ones(index):
    original_vectors = {word: index.vector(word) for word in index.words}
    with index.writer() as writer:
        writer.upsert(generate_documents({"cars": "vantrix"}, prefix="new"))
    for _ in range(2):
        index.retrain()
        for word, vector in original_vectors.items():
            assert_array_equal(index.vector(word), vector)
        assert index.most_similar("vantrix", topn=1)[0].word in [*TOPICS["cars"], "quillap"]
        assert get_hit_topics(index, "physician") == {"health"}
    assert index.verify()


def test_an_initially_empty_index_keeps_its_distilled_vectors(tmp_path, monkeypatch):
    monkeypatch.setattr("simindex.indexing.distilled_models._MIN_FITTED_BYTES", 500)
    index = simindex.build(tmp_path / "grown.h5", teacher=Teacher())
    rows = list(generate_documents())
    for offset in range(0, len(rows), 30):
        with index.writer() as writer:
            writer.upsert(rows[offset : offset + 30])
        assert get_hit_topics(index, "cash") == {"money"}
    assert "zorvex" in index.words


@pytest.mark.parametrize("merge", ["compact", "retrain"])
def test_a_deleted_name_is_erased_but_common_words_stay(index, merge):
    with index.writer() as writer:
        writer.delete(where={"topic": "health"})
    getattr(index, merge)()
    assert b"zorvex" not in index.path.read_bytes()
    assert index.similarity("doctor", "physician") > 0.6
    assert index.ppmi.shape == (len(index.words),) * 2


def test_a_function_can_be_the_teacher_of_an_existing_index(tmp_path):
    index = simindex.build(tmp_path / "plain.h5", generate_documents(), word_lists=[["physician"]])
    index.retrain(teacher=Teacher().encode)
    assert (index.info["teacher"], get_hit_topics(index, "physician")) == ("encode", {"health"})
    assert "cash" not in index.words


def test_retraining_without_any_distilled_word_gives_a_trained_model(tmp_path):
    index = simindex.build(tmp_path / "small.h5", ["doctor nurse"], teacher=Teacher().encode)
    with index.writer() as writer:
        writer.delete(list(index.documents))
        writer.upsert(generate_documents({"cars": "quillap", "money": "bremtok"}))
    index.retrain()
    assert index.info["vectors"] == "trained"
    assert index.most_similar("quillap", topn=1)[0].word in TOPICS["cars"]


def test_the_teacher_embeds_a_bounded_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "MAX_SAMPLE_TOKENS", 90)
    monkeypatch.setattr(teacher, "MAX_CORPUS_WORDS", 2)
    index = simindex.build(tmp_path / "a.h5", generate_documents(), teacher=(model := Teacher()))
    assert sum(len(text.split()) for text in model.embedded_texts if " " in text) == 90
    assert (unembedded_names := {*JARGON.values()} - {*model.embedded_texts})
    for topic, name in JARGON.items():
        assert (
            name not in unembedded_names
            or index.most_similar(name, topn=1)[0].word in TOPICS[topic]
        )


def test_settings_apply_to_a_distilled_model(tmp_path):
    options = {"teacher": Teacher(), "overwrite": True}
    index = simindex.build(
        tmp_path / "a.h5", generate_documents(), words_only=True, dim=8, **options
    )
    assert index.vectors.shape == (18, 8)
    assert index.most_similar("cash", topn=1)[0].word in [*TOPICS["money"], "bremtok"]
    assert (
        len(simindex.build(tmp_path / "a.h5", generate_documents(), max_words=5, **options).words)
        == 5
    )
    with pytest.raises(InputError, match="pass only one"):
        simindex.build(tmp_path / "a.h5", generate_documents(), vectors=index.path, **options)
    with pytest.raises(InputError, match="needs documents"):
        simindex.build(tmp_path / "b.h5", teacher=Teacher().encode)


def test_an_index_built_by_the_command_needs_no_model_afterwards(tmp_path, monkeypatch):
    (text := tmp_path / "notes.txt").write_text("Red ink. The paper tray.")
    path, model = str(tmp_path / "a.h5"), str(write_model(tmp_path / "model", {}))
    arguments = ["build", path, str(text), "--teacher", model]
    assert "--pooling" in CliRunner().invoke(main, arguments).output
    assert CliRunner().invoke(main, [*arguments, "--pooling", "mean"]).exit_code == 0
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    index = simindex.open(path)
    with index.writer() as writer:
        writer.upsert(["A physician called"])
    index.retrain()
    assert index.search("physician")[0].text == "A physician called"
    assert "query" in index.words


def test_ridge_agrees_with_scikit_learn():
    matrix = random_array((60, 25), density=0.2, format="csr", dtype=np.float32, rng=0)
    targets = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    expected = Ridge(0.4, fit_intercept=False).fit(matrix.toarray(), targets).coef_.T
    assert_allclose(distillation.solve_sparse_ridge(matrix, targets, 0.4, 40), expected, atol=1e-4)


def test_fitted_rows_generalize_to_held_out_passages():
    rng = np.random.default_rng(0)
    true_rows = rng.normal(size=(50, 16)).astype(np.float32)
    teacher_rows = distillation.center_and_normalize(
        true_rows + rng.normal(size=true_rows.shape).astype(np.float32)
    )
    bags = (random_array((600, 50), density=0.1, format="csr", rng=0) > 0).astype(np.float32)
    targets = distillation.center_and_normalize(bags @ true_rows)
    corpus_rows, ones = np.zeros((50, 1), np.float32), np.ones(50, np.float32)
    rows = distillation.fit_word_rows(
        bags[:400], targets[:400], teacher_rows, corpus_rows, ones, np.arange(50)
    )

    def compute_mean_cosine(rows):
        return np.mean((distillation.center_and_normalize(bags @ rows) * targets)[400:].sum(axis=1))

    assert compute_mean_cosine(teacher_rows) < 0.8
    assert compute_mean_cosine(rows) > 0.97


@pytest.mark.parametrize(
    "tokens",
    [
        ["[CLS]", "a", "red", "##dish", "1990", "Ink", "ink", "!"],
        ["<s>", "▁a", "▁red", "dish", "▁1990", "▁Ink", "▁ink"],
        ["<s>", "Ġa", "Ġred", "dish", "ĠÃ©tÃ©", "ĠInk", "Ġink"],
    ],
)
def test_common_words_are_a_tokenizers_whole_words(tokens):
    assert teacher.extract_common_words(tokens) == ["red", "ink"]


@pytest.mark.parametrize(
    ("max_tokens", "sizes"), [(200, [200]), (300, [200, 100]), (999, [200, 200, 50])]
)
def test_a_long_passage_is_split_into_chunks(max_tokens, sizes):
    words = [f"w{position}," for position in range(450)]
    chunks = [chunk.split() for chunk in teacher.split_passage(" ".join(words), max_tokens)]
    assert (list(map(len, chunks)), list(chain(*chunks))) == (sizes, words[:max_tokens])


def test_only_the_teachers_own_words_are_cached(tmp_path, monkeypatch):
    from simindex.embeddings import teacher as teacher_module
    from simindex.embeddings.onnx_encoder import OnnxEncoder
    from tests.onnx_models import TABLE

    cache, embedded_texts, embed = {}, [], OnnxEncoder.embed_documents
    monkeypatch.setattr(teacher_module, "read_checked_entry", cache.get)
    monkeypatch.setattr(teacher_module, "write_checked_entry", cache.__setitem__)

    def record_texts(encoder, texts):
        embedded_texts.extend(texts)
        return embed(encoder, texts)

    def build_vectors(table):
        embedded_texts.clear()
        model = write_model(tmp_path / str(table[0, 0]), table=table)
        texts = ["red ink secret", "paper tray secret"]
        return simindex.build(tmp_path / "i.h5", texts, teacher=model, overwrite=True).vectors

    monkeypatch.setattr(OnnxEncoder, "embed_documents", record_texts)
    first_vectors = build_vectors(TABLE)
    assert {"physician", "secret"} <= set(embedded_texts)
    np.testing.assert_array_equal(build_vectors(TABLE), first_vectors)
    assert {"physician", "secret"} & set(embedded_texts) == {"secret"}
    build_vectors(-TABLE)
    assert "physician" in embedded_texts
