import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from simindex.embeddings.embedders import (
    StoredEmbedder,
    VectorError,
    create_embedder,
    validate_and_normalize,
)
from simindex.errors import InputError, InputTypeError

X_VECTOR, Y_VECTOR = [2, 0], [0, 3]


def make_constant_model(vector):
    return lambda texts: [vector] * len(texts)


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (make_constant_model(X_VECTOR), [1, 0]),
        (lambda texts: (np.float16(X_VECTOR) for _ in texts), [1, 0]),
        (lambda texts: pd.DataFrame([X_VECTOR] * len(texts)), [1, 0]),
        (SimpleNamespace(encode=make_constant_model(X_VECTOR)), [1, 0]),
        (
            SimpleNamespace(
                encode_document=make_constant_model(X_VECTOR),
                encode_query=make_constant_model(Y_VECTOR),
            ),
            [0, 1],
        ),
        (
            SimpleNamespace(
                embed_documents=make_constant_model(X_VECTOR), embed_query=lambda text: Y_VECTOR
            ),
            [0, 1],
        ),
    ],
)
def test_each_model_interface_gives_unit_rows_for_documents_and_queries(model, query):
    embedder = create_embedder(model, 1)
    documents = embedder.embed_documents(["a", "b", "c"])
    assert (documents.tolist(), documents.dtype) == ([[1, 0]] * 3, np.float32)
    assert embedder.embed_queries(["a", "b"]).tolist() == [query] * 2
    assert embedder.embed_queries([]).shape == (0, 2)
    assert embedder.identity["dim"] == 2


@pytest.mark.parametrize(
    ("invalid_vector", "message"),
    [
        ([1, 2, 3], "has 3 numbers, but the others have 2"),
        ([1, np.nan], "NaN"),
        ([np.inf, 1], "infinity"),
        (["1", "2"], "list of numbers"),
        ([1, None], "list of numbers"),
        ([[1, 2]], "list of numbers"),
        (None, "list of numbers"),
    ],
)
def test_an_invalid_vector_is_reported_with_its_text_and_position(invalid_vector, message):
    with pytest.raises(VectorError, match=f"'second'.*{message}") as caught:
        create_embedder(lambda texts: [X_VECTOR, invalid_vector, X_VECTOR], 1).embed_documents(
            ["a", "second", "c"]
        )
    unpickled = pickle.loads(pickle.dumps(caught.value))
    assert (unpickled.position, str(unpickled)) == (1, str(caught.value))


@pytest.mark.parametrize("result", [None, [X_VECTOR], np.zeros(()), 3])
def test_a_model_must_return_a_row_for_each_text(result):
    with pytest.raises(InputError, match="one vector for each text"):
        create_embedder(lambda texts: result, 1).embed_documents(["a", "b"])


def test_normalization_copies_its_input_and_handles_extreme_values():
    rows = np.float32([[3e30, 4e30], [3e-30, 4e-30], [0, 0]])
    original = rows.copy()
    assert_allclose(validate_and_normalize(rows, 2), [[0.6, 0.8], [0.6, 0.8], [0, 0]], 1e-6)
    assert (rows == original).all()


def test_an_object_encoder_must_be_passed_to_open_with_the_same_dim(tmp_path):
    embedder = create_embedder(make_constant_model(X_VECTOR), 1)
    embedder.embed_documents(["a"])
    with pytest.raises(InputError, match=r"open\(path, encoder="):
        StoredEmbedder(embedder.identity, None, tmp_path, 1).embed_queries(["a"])
    with pytest.raises(InputError, match="has 3 numbers"):
        StoredEmbedder(
            embedder.identity, make_constant_model([1, 2, 3]), tmp_path, 1
        ).embed_queries(["a"])


@pytest.mark.parametrize("model", [5, b"model", ["model"]])
def test_an_unsupported_model_type_is_rejected(model):
    with pytest.raises(InputTypeError, match="a name or path"):
        create_embedder(model, 1)
