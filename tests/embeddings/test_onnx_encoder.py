"""ONNX sentence models: inference settings, stored identities and telemetry."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tokenizers import Tokenizer
from xxhash import xxh3_128

from simindex.embeddings import onnx_encoder
from simindex.embeddings.embedders import StoredEmbedder, create_embedder
from simindex.embeddings.model_files import Encoder, ModelFiles
from simindex.errors import InputError, MissingExtraError, MissingFileError
from tests.onnx_models import (
    MEAN,
    POSITION_TABLE,
    TABLE,
    TOKENS,
    compute_mean_vector,
    write_model,
)

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["I cannot log in to my account.", "My password is rejected!", "The tray is out of paper."]
PROMPTS = {"prompts": {"query": "query: ", "document": "passage: "}}
# The files of a model as sentence-transformers 6 saves it.
VERSION_6_CONFIGS = {
    "modules.json": [
        {"type": "sentence_transformers.base.modules.transformer.Transformer", "path": ""},
        {
            "type": "sentence_transformers.sentence_transformer.modules.pooling.Pooling",
            "path": "1_Pooling",
        },
    ],
    "sentence_bert_config.json": {"transformer_task": "feature-extraction", "do_lower_case": True},
    "tokenizer_config.json": {"model_max_length": 5},
    "config.json": {"max_position_embeddings": 512},
    "config_sentence_transformers.json": PROMPTS,
    "1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False},
}


@pytest.fixture(scope="module")
def minilm():
    return create_embedder(MODEL, threads=2)


def reopen_embedder(embedder, index_directory, override=None):
    return StoredEmbedder(json.loads(json.dumps(embedder.identity)), override, index_directory, 1)


def assert_mean_of_tokens(vectors, *expected_tokens):
    assert_allclose(vectors, list(map(compute_mean_vector, expected_tokens)), atol=1e-5)


def compute_fingerprint(directory, settings):
    files = [(directory / name).read_bytes() for name in ("onnx/model.onnx", "tokenizer.json")]
    return xxh3_128(b"".join([settings, *files])).hexdigest()


def test_vectors_are_the_normalized_mean_of_the_token_vectors(minilm):
    # Imported after the fixture has disabled its telemetry.
    from onnxruntime import InferenceSession

    vectors, files = minilm.embed_documents(TEXTS), ModelFiles(MODEL)
    assert (vectors.shape, vectors.dtype) == ((3, 384), np.float32)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2
    encoding = Tokenizer.from_file(files.tokenizer_path).compile().encode(TEXTS[0])
    ids = np.array([encoding.ids[: sum(encoding.attention_mask)]], np.int64)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = InferenceSession(files.graph_path).run(None, inputs)[0][0].sum(axis=0)
    assert_allclose(vectors[0], expected / np.linalg.norm(expected), atol=1e-5)


def test_a_quantized_vector_does_not_depend_on_its_batch(minilm, monkeypatch):
    assert minilm.identity["graph"] == "onnx/model_quantized.onnx"
    monkeypatch.setattr(onnx_encoder, "_CHUNK_SIZE", 4)
    texts = [*TEXTS, " ".join(TEXTS), "", "a\0b \ud800"]
    with ThreadPoolExecutor(3) as pool:
        expected = np.concatenate(list(pool.map(minilm.embed_documents, zip(texts))))
    assert_allclose(minilm.embed_documents(texts), expected, atol=1e-6)
    assert np.linalg.norm(expected, axis=1) == pytest.approx(1, abs=1e-5)
    assert minilm.embed_documents([]).shape == (0, 384)


@pytest.mark.posix_only
def test_a_forked_child_can_encode(minilm):
    expected = minilm.embed_documents(TEXTS)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_allclose(minilm.embed_documents(TEXTS), expected, atol=1e-5),
        daemon=True,
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_padding_is_not_pooled_and_long_texts_are_truncated(tmp_path):
    texts = ["red", "red ink paper", "red " * 256 + "ink", ""]
    vectors = create_embedder(write_model(tmp_path), 1).embed_documents(texts)
    assert_mean_of_tokens(vectors[:3], "red", "red ink paper", "red")
    assert not vectors[3].any()


def test_an_unspecified_pooling_must_be_passed_and_is_stored(tmp_path):
    directory = write_model(tmp_path, {"config.json": {"_name_or_path": "acme/house-model"}})
    with pytest.raises(InputError, match="pooling"):
        create_embedder(directory, 1)
    original = create_embedder(Encoder(directory, pooling="cls", query_prefix="query "), 1)
    reopened = [reopen_embedder(original, tmp_path, override) for override in (None, directory)]
    for embedder in original, *reopened:
        assert_mean_of_tokens(embedder.embed_documents(["ink tray"]), "ink")
        assert_mean_of_tokens(embedder.embed_queries(["ink tray"]), "query")


@pytest.mark.parametrize(
    "model_config",
    [
        None,
        PROMPTS,
        {"prompts": {"query": "query: ", "document": "", "corpus": "passage: "}},
        {"prompts": {"query": "query: ", "text": "passage: "}, "default_prompt_name": "text"},
    ],
)
def test_prefixes_come_from_the_model_files_or_family(tmp_path, model_config):
    configs = {"config.json": {"_name_or_path": "intfloat/e5-small-v2"}}
    if model_config:
        configs = MEAN | {"config_sentence_transformers.json": model_config}
    embedder = create_embedder(write_model(tmp_path, configs), 1)
    assert_mean_of_tokens(embedder.embed_queries(["ink"]), "query : ink")
    assert_mean_of_tokens(embedder.embed_documents(["ink"]), "passage : ink")
    without_prefix = create_embedder(Encoder(tmp_path, query_prefix=""), 1)
    assert_mean_of_tokens(without_prefix.embed_queries(["ink"]), "ink")


@pytest.mark.parametrize("pooled_output", [False, True])
def test_version_6_length_prompt_exclusion_and_lowercasing_are_honored(tmp_path, pooled_output):
    directory = write_model(tmp_path, VERSION_6_CONFIGS, pooled_output=pooled_output)
    original = create_embedder(directory, 1)
    for embedder in original, reopen_embedder(original, tmp_path):
        for embed in embedder.embed_queries, embedder.embed_documents:
            vectors = embed(["RED Ink paper tray", "tray", ""])
            assert_mean_of_tokens(vectors[:2], "red ink paper", "tray")
            assert not vectors[2].any()


def test_prompt_exclusion_drops_the_start_token_but_not_the_end_token(tmp_path):
    special_tokens = {"type": "BertProcessing", "cls": ["physician", 8], "sep": ["tray", 4]}
    directory = write_model(tmp_path, VERSION_6_CONFIGS, post_processor=special_tokens)
    assert_mean_of_tokens(create_embedder(directory, 1).embed_queries(["ink"]), "ink tray")
    without_prefix = create_embedder(Encoder(directory, query_prefix=""), 1)
    assert_mean_of_tokens(without_prefix.embed_queries(["ink"]), "physician ink tray")


@pytest.mark.parametrize(
    ("transformer", "tokenizer_limit", "config", "expected_lengths"),
    [
        ({"unpad_inputs": None}, 300, {"max_position_embeddings": 512}, (300, 300)),
        ({"unpad_inputs": None}, 10**30, {"max_position_embeddings": 280}, (280, 280)),
        (
            {"unpad_inputs": None},
            None,
            {"max_position_embeddings": 9, "model_type": "mpnet"},
            (7, 7),
        ),
        ({"unpad_inputs": None}, 10**30, {}, (256, 256)),
        ({"max_seq_length": 20}, 300, {}, (20, 20)),
        ({"query_length": 4}, 300, {}, (4, 300)),
        ({"processing_kwargs": {"text": {"max_length": 30}}}, 300, {}, (30, 30)),
        ({}, 300, {"max_position_embeddings": 512}, (256, 256)),  # a plain export
    ],
)
def test_texts_are_truncated_at_the_specified_length(
    tmp_path, transformer, tokenizer_limit, config, expected_lengths
):
    configs = MEAN | {
        "sentence_bert_config.json": transformer,
        "tokenizer_config.json": {"model_max_length": tokenizer_limit},
        "config.json": config,
    }
    embedder = create_embedder(write_model(tmp_path, configs), 1)
    functions = embedder.embed_queries, embedder.embed_documents
    for embed, length in zip(functions, expected_lengths, strict=True):
        retained = "red " * (length - 1) + "ink "
        assert_mean_of_tokens(embed([retained + "tray"]), retained)


def test_a_pooling_list_and_truncate_dim_are_honored(tmp_path):
    configs = {
        "1_Pooling/config.json": {"pooling_mode": ["lasttoken"]},
        "config_sentence_transformers.json": {"truncate_dim": 8},
    }
    vectors = create_embedder(write_model(tmp_path, configs), 1).embed_queries(["red ink"])
    assert_allclose(vectors[0], compute_mean_vector("ink", TABLE[:, :8]), atol=1e-6)


@pytest.mark.parametrize(
    ("config", "first_position"),
    [({"model_type": "qwen3"}, 0), ({"model_type": "xlm-roberta", "pad_token_id": 1}, 2)],
)
def test_a_graph_gets_position_ids(tmp_path, config, first_position):
    write_model(tmp_path, MEAN | {"config.json": config}, position_input="position_ids")
    texts = ["red ink paper", "tray"]
    vectors = create_embedder(tmp_path, 1).embed_documents(texts)
    for text, actual in zip(texts, vectors, strict=True):
        token_ids = list(map(TOKENS.index, text.split()))
        position_rows = POSITION_TABLE[first_position : first_position + len(token_ids)]
        expected = (TABLE[token_ids] + position_rows).sum(axis=0)
        assert_allclose(actual, expected / np.linalg.norm(expected), atol=1e-6)


def test_an_unsupported_graph_input_is_named(tmp_path):
    with pytest.raises(InputError, match="has the input 'task_id'"):
        create_embedder(write_model(tmp_path, position_input="task_id"), 1)


def test_an_identity_without_the_newer_settings_embeds_as_it_did(tmp_path):
    """Its passages were embedded with 256 tokens, the prompt and the original case."""
    directory = write_model(tmp_path, VERSION_6_CONFIGS)
    identity = {
        "name": str(directory),
        "revision": None,
        "graph": "onnx/model.onnx",
        "pooling": "mean",
        "query_prefix": "query: ",
        "document_prefix": "passage: ",
        "dim": 64,
        "fingerprint": compute_fingerprint(directory, b"mean 256"),
    }
    vectors = StoredEmbedder(identity, None, tmp_path, 1).embed_queries(["RED ink paper tray"])
    assert_mean_of_tokens(vectors, "query : [UNK] ink paper tray")


def test_a_format_1_identity_loads(tmp_path):
    directory = write_model(tmp_path, {})
    identity = {"name": str(directory), "fingerprint": compute_fingerprint(directory, b"mean 256")}
    vectors = StoredEmbedder(identity, None, tmp_path, 1).embed_queries(["red ink"])
    assert_mean_of_tokens(vectors, "red ink")


@pytest.mark.parametrize("index_directory", [".", "indexes/live"])
def test_a_model_that_moved_with_the_index_is_found(tmp_path, index_directory):
    embedder = create_embedder(write_model(tmp_path / "old/models/mini"), 1)
    (tmp_path / "old").rename(tmp_path / "new")
    write_model(tmp_path / "new/mini", table=-TABLE)
    reopened = reopen_embedder(embedder, tmp_path / "new" / index_directory)
    assert_mean_of_tokens(reopened.embed_queries(["ink"]), "ink")


def test_a_model_that_moved_alone_can_be_passed(tmp_path):
    embedder = create_embedder(write_model(tmp_path / "old"), 1)
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(MissingFileError, match="encoder="):
        reopen_embedder(embedder, tmp_path).embed_queries(["ink"])
    reopened = reopen_embedder(embedder, tmp_path, tmp_path / "new")
    assert_mean_of_tokens(reopened.embed_queries(["ink"]), "ink")


@pytest.mark.parametrize("external_data", [None, "weights.bin"])
def test_different_weights_are_rejected(tmp_path, external_data):
    embedder = create_embedder(write_model(tmp_path / "model", external_data=external_data), 1)
    shutil.rmtree(tmp_path / "model")
    write_model(tmp_path / "model", table=-TABLE, external_data=external_data)
    with pytest.raises(InputError, match="not the one"):
        reopen_embedder(embedder, tmp_path).embed_queries(["ink"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("onnx/model.onnx", "no model", "cannot use the model"),
        ("tokenizer.json", "{", "cannot use the model"),
        ("1_Pooling/config.json", '{"pooling_mode_weightedmean_tokens": true}', "weightedmean"),
        ("1_Pooling/config.json", '{"pooling_mode": ["cls", "mean"]}', r"cls\+mean"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "dense layer"),
    ],
)
def test_an_unusable_model_is_rejected(tmp_path, name, content, message):
    (write_model(tmp_path) / name).write_text(content)
    with pytest.raises(InputError, match=message):
        create_embedder(tmp_path, 1)


def test_a_missing_model_is_reported(tmp_path):
    with pytest.raises(MissingFileError, match="ONNX export"):
        create_embedder(tmp_path, 1)
    with pytest.raises(MissingFileError, match="is not a directory"):
        create_embedder(tmp_path / "absent", 1)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtraError, match=r"\[encoder\]"):
        create_embedder(MODEL, 1)


def test_telemetry_is_disabled_before_import_and_no_device_id_is_stored(tmp_path):
    code = f"""if True:
        import os, sys
        def check_import(event, arguments):
            if event == "import" and arguments[0] == "onnxruntime":
                assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        sys.addaudithook(check_import)
        from simindex.embeddings.embedders import create_embedder
        create_embedder({str(write_model(tmp_path / "model"))!r}, 1).embed_queries(["ink"])
    """
    (home := tmp_path / "home").mkdir()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    subprocess.run([sys.executable, "-c", code], check=True, env=environment | {"HOME": str(home)})
    assert list(home.rglob("*")) == []


@pytest.mark.parametrize(("value", "is_disabled"), [("0", False), ("1", True)])
def test_the_telemetry_variable_of_the_user_is_respected(tmp_path, monkeypatch, value, is_disabled):
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime := Mock())
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", value)
    onnx_encoder._create_session(tmp_path)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == value
    assert runtime.disable_telemetry_events.called == is_disabled
