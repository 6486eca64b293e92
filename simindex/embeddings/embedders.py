"""One validated interface to every source of text vectors: a model name, function or object."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from simindex.embeddings.model_files import Encoder
from simindex.embeddings.onnx_encoder import OnnxEncoder
from simindex.errors import InputError, InputTypeError
from simindex.runtime.arrays import Array
from simindex.runtime.properties import lazy_property

# Published models have up to 4,096 dimensions. Far more indicates a mistake, such as no pooling.
MAX_DIM = 16_384

type _EmbedFunction = Callable[[list[str]], Any]


class Embedder(Protocol):
    """Both embedding methods return unit rows (texts, dim) in float32, or raise `VectorError`."""

    @property
    def identity(self) -> dict[str, Any]:
        """The manifest's record of the model: a "name", and a "dim" once a text was embedded."""

    def embed_documents(self, texts: Sequence[str]) -> Array: ...

    def embed_queries(self, texts: Sequence[str]) -> Array: ...

    def get_vocabulary(self) -> list[str]:
        """Return the tokenizer's tokens in id order, or [] if the model exposes none."""


class VectorError(InputError):
    """An invalid vector. `position` is its index in the batch that was validated."""

    def __init__(self, problem: str, position: int = 0, owner: str = "a text") -> None:
        super().__init__(f"the vector of {owner} {problem}")
        self.problem, self.position, self.owner = problem, position, owner

    def with_owner(self, owner: str) -> VectorError:
        """Return the same error with another subject, such as "record 'a'"."""
        return VectorError(self.problem, self.position, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return VectorError, (self.problem, self.position, self.owner)


def validate_and_normalize(rows: Any, dim: int | None) -> Array:
    """Return a copy of `rows` as unit rows in float32. Zero rows stay zero.

    Each row must have `dim` finite numbers, or as many as the first row if `dim` is None.
    """
    if not len(rows):
        return np.zeros((0, dim or 0), np.float32)
    try:
        matrix = np.asarray(rows)
    except TypeError, ValueError:
        matrix = np.zeros(0)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or matrix.shape[1] != dim:
        dim = dim or len(_validate_row(rows[0], 0, None))
        matrix = np.stack([_validate_row(row, position, dim) for position, row in enumerate(rows)])
    # In float64, the squares of float32 values neither overflow nor underflow.
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64, casting="unsafe"))
    if not (is_finite := np.isfinite(norms)).all():
        raise VectorError("contains NaN or infinity", int(is_finite.argmin()))
    normalized = np.empty(matrix.shape, np.float32)
    np.divide(matrix, np.where(norms > 0, norms, 1)[:, None], out=normalized, casting="unsafe")
    return normalized


def _validate_row(row: Any, position: int, dim: int | None) -> Array:
    try:
        vector = np.asarray(row)
    except TypeError, ValueError:
        vector = np.asarray(None)
    if vector.ndim != 1 or vector.dtype.kind not in "fiu":
        raise VectorError(f"must be a flat list of numbers, not {row!r:.60}", position)
    if dim and len(vector) != dim:
        raise VectorError(f"has {len(vector):,} numbers, but the others have {dim:,}", position)
    if not 0 < len(vector) <= MAX_DIM:
        raise VectorError(
            f"has {len(vector):,} numbers; the limits are 1 and {MAX_DIM:,}", position
        )
    return vector


class ValidatingEmbedder:
    """Wraps an `OnnxEncoder`, or a caller's function or object, and validates its output."""

    def __init__(self, model: Any, dim: int | None = None) -> None:
        self._model = model
        self._dim = model.identity["dim"] if isinstance(model, OnnxEncoder) else dim
        self._document_function, self._query_function = _get_embed_functions(model)

    @property
    def identity(self) -> dict[str, Any]:
        if isinstance(self._model, OnnxEncoder):
            return self._model.identity
        name = getattr(self._model, "__name__", type(self._model).__name__)
        return {"name": str(name), "object": True, "dim": self._dim}

    def embed_documents(self, texts: Sequence[str]) -> Array:
        return self._embed(self._document_function, texts)

    def embed_queries(self, texts: Sequence[str]) -> Array:
        return self._embed(self._query_function, texts)

    def get_vocabulary(self) -> list[str]:
        tokenizer = getattr(self._model, "tokenizer", None)
        if tokenizer is None or not hasattr(tokenizer, "get_vocab"):
            return []
        token_ids = tokenizer.get_vocab()
        return sorted(token_ids, key=token_ids.get)

    def _embed(self, function: _EmbedFunction, texts: Sequence[str]) -> Array:
        if not len(texts):
            return validate_and_normalize([], self._dim)
        output = function(list(texts))
        try:
            # Tensors and data frames convert to arrays; lists and generators yield rows.
            rows = np.asarray(output) if hasattr(output, "__array__") else list(output)
            row_count = len(rows)
        except TypeError:
            row_count = 0
        if row_count != len(texts):
            raise InputError(
                f"the model {self.identity['name']} received {len(texts):,} texts and "
                f"returned {row_count:,} rows; it must return one vector for each text"
            )
        try:
            vectors = validate_and_normalize(rows, self._dim)
        except VectorError as error:
            raise error.with_owner(f"the text {texts[error.position]!r:.60}") from None
        self._dim = vectors.shape[1]
        return vectors


def _get_embed_functions(model: Any) -> tuple[_EmbedFunction, _EmbedFunction]:
    """Return the functions that embed a list of documents and a list of queries."""
    if hasattr(model, "embed_documents") and hasattr(model, "embed_queries"):
        return model.embed_documents, model.embed_queries
    if hasattr(model, "embed_documents") and hasattr(model, "embed_query"):  # LangChain
        return model.embed_documents, lambda texts: list(map(model.embed_query, texts))
    if hasattr(model, "encode_document") and hasattr(model, "encode_query"):
        return model.encode_document, model.encode_query  # sentence-transformers
    if hasattr(model, "encode"):  # model2vec, and sentence-transformers before version 5
        return model.encode, model.encode
    if callable(model):
        return model, model
    raise InputTypeError(
        "a model must be a name or path, a function from a list of texts to their vectors, or an "
        f"object with `encode` or with `embed_documents` and `embed_query`, not {model!r:.60}"
    )


def create_embedder(model: Any, threads: int) -> Embedder:
    """Load the model that a caller passed as `encoder` or `teacher`."""
    if isinstance(model, ValidatingEmbedder | StoredEmbedder):
        return model
    encoder = _to_encoder(model)
    return ValidatingEmbedder(OnnxEncoder.load(encoder, threads) if encoder else model)


def _to_encoder(model: Any) -> Encoder | None:
    """Return None if `model` does not name an ONNX model."""
    if isinstance(model, str | os.PathLike):
        return Encoder(model)
    return model if isinstance(model, Encoder) else None


class StoredEmbedder:
    """The encoder that an index was built with. It is loaded on first use.

    `override` is the `encoder` argument of `open`, or None.
    """

    def __init__(
        self, identity: Mapping[str, Any], override: Any, index_directory: Path, threads: int
    ) -> None:
        self.identity = dict(identity)
        self._index_directory, self._threads = index_directory, threads
        self._encoder = _to_encoder(override)
        self._user_embedder = None
        if override is not None and self._encoder is None:
            self._user_embedder = ValidatingEmbedder(override, identity.get("dim"))

    def embed_documents(self, texts: Sequence[str]) -> Array:
        return self._embedder.embed_documents(texts)

    def embed_queries(self, texts: Sequence[str]) -> Array:
        return self._embedder.embed_queries(texts)

    def get_vocabulary(self) -> list[str]:
        return self._embedder.get_vocabulary()

    @lazy_property
    def _embedder(self) -> Embedder:
        if self._user_embedder:
            return self._user_embedder
        if "fingerprint" in self.identity:
            return ValidatingEmbedder(
                OnnxEncoder.load_stored(
                    self.identity, self._encoder, self._index_directory, self._threads
                )
            )
        if self._encoder:
            return create_embedder(self._encoder, self._threads)
        raise InputError(
            f"this index was built with the encoder {self.identity['name']}, a Python object that "
            "is not stored in the file; pass it again: simindex.open(path, encoder=...)"
        )
