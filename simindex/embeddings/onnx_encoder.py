"""Inference with an ONNX sentence model. Only data files are read; no model code is executed."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from simindex.embeddings.model_files import (
    FULL_PRECISION_GRAPHS,
    QUANTIZED_GRAPHS,
    Encoder,
    InferenceConfig,
    ModelFiles,
    is_absolute_path,
    iter_relocated_directories,
)
from simindex.errors import InputError, MissingExtraError, SimIndexError
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import make_slices, map_in_threads

# On a CPU, larger batches are no faster, because they exceed the cache.
_MAX_BATCH_TOKENS = 512
# The texts that are tokenized and sorted by length together. It bounds the memory for tokens.
_CHUNK_SIZE = 4096
_SUPPORTED_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_POOLED_OUTPUT = "sentence_embedding"

# From one text's token vectors (tokens, dim) to its vector (dim,).
_POOLING_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda token_vectors: token_vectors.mean(axis=0),
    "max": lambda token_vectors: token_vectors.max(axis=0),
    "cls": lambda token_vectors: token_vectors[0],
    "lasttoken": lambda token_vectors: token_vectors[-1],
}


class OnnxEncoder:
    """A loaded model, whose vectors are not normalized. It is thread-safe and fork-safe."""

    def __init__(
        self, files: ModelFiles, config: InferenceConfig, fingerprint: str, threads: int
    ) -> None:
        self._config, self._threads = config, threads
        # An int8 model quantizes its activations by the range of the whole batch, so a text's
        # vector would depend on the other texts. It gets batches of one text.
        self._max_batch_tokens = 1 if files.graph in QUANTIZED_GRAPHS else _MAX_BATCH_TOKENS
        self.tokenizer = _load_tokenizer(files.tokenizer_path, config.lowercase)
        self._session = _create_session(files.graph_path)
        self._input_dtypes = _get_input_dtypes(self._session)
        self._first_position_id = files.read_first_position_id()
        self._output_name = _select_output(self._session, files, config)
        probe_ids = self._tokenize("a", config.document_max_length)
        self._dim: int = self._run_batch([probe_ids], 0).shape[1]
        self.identity: dict[str, Any] = {
            "name": files.name,
            "revision": files.revision,
            "graph": files.graph,
            **config.to_json(),
            "dim": self._dim,
            "fingerprint": fingerprint,
        }

    @classmethod
    def load(cls, encoder: Encoder, threads: int) -> OnnxEncoder:
        """Load the model for a new index."""
        with _translate_load_errors(str(encoder.model)):
            files = ModelFiles(str(encoder.model))
            config = files.resolve_config(encoder)
            fingerprint = files.compute_fingerprint(config, files.weight_paths)
            return cls(files, config, fingerprint, threads)

    @classmethod
    def load_stored(
        cls,
        identity: Mapping[str, Any],
        override: Encoder | None,
        index_directory: Path,
        threads: int,
    ) -> OnnxEncoder:
        """Load the model that an index was built with. `override` gives another location."""
        name = str(override.model) if override else identity["name"]
        revision = identity.get("revision") if name == identity["name"] else None
        locations = []
        if not override and is_absolute_path(name):
            locations = list(map(str, iter_relocated_directories(name, index_directory)))
        locations.insert(0 if Path(name).is_dir() else len(locations), name)
        stored_graph = identity.get("graph", FULL_PRECISION_GRAPHS[0])
        with _translate_load_errors(name):
            for location in locations:
                files = ModelFiles(location, revision, stored_graph)
                config, weight_paths = files.restore_config(identity), files.weight_paths
                if "graph" not in identity:  # Format 1 hashed the files named like the graph.
                    weight_paths = sorted(files.graph_path.parent.glob(f"{files.graph_path.name}*"))
                if files.compute_fingerprint(config, weight_paths) == identity["fingerprint"]:
                    return cls(files, config, identity["fingerprint"], threads)
        raise InputError(
            f"the model {name} is not the one that this index was built with; "
            "restore that model, or rebuild the index"
        )

    def embed_documents(self, texts: Sequence[str]) -> Array:
        return self._embed(texts, self._config.document_prefix, self._config.document_max_length)

    def embed_queries(self, texts: Sequence[str]) -> Array:
        return self._embed(texts, self._config.query_prefix, self._config.query_max_length)

    def _embed(self, texts: Sequence[str], prefix: str, max_length: int) -> Array:
        """Each text is truncated to `max_length` tokens. One without tokens gets a zero vector."""
        pooling_start = 0 if self._config.include_prompt else self._count_prefix_tokens(prefix)
        vectors = np.zeros((len(texts), self._dim), np.float32)
        for chunk in make_slices(len(texts), _CHUNK_SIZE):
            sequences = [self._tokenize(prefix + text, max_length) for text in texts[chunk]]
            self._embed_sequences(sequences, pooling_start, vectors[chunk])
        return vectors

    def _embed_sequences(self, sequences: list[list[int]], pooling_start: int, out: Array) -> None:
        def embed_batch(indexes: list[int]) -> None:
            out[indexes] = self._run_batch([sequences[index] for index in indexes], pooling_start)

        batches = _group_by_length(list(map(len, sequences)), self._max_batch_tokens)
        list(map_in_threads(embed_batch, batches, self._threads))

    def _tokenize(self, text: str, max_length: int) -> list[int]:
        from tokenizers import Truncation

        text = text.encode(errors="replace").decode()  # The tokenizer rejects lone surrogates.
        return list(self.tokenizer.encode(text, truncation=Truncation(max_length)).ids)

    def _count_prefix_tokens(self, prefix: str) -> int:
        """As in sentence-transformers, a leading [CLS] counts, and a trailing [SEP] does not."""
        if not prefix:
            return 0
        token_ids = self.tokenizer.encode(prefix).ids
        content_ids = self.tokenizer.encode(prefix, add_special_tokens=False).ids
        has_end_token = token_ids[-1:] != content_ids[-1:]
        return len(token_ids) - int(has_end_token)

    def _run_batch(self, sequences: list[list[int]], pooling_start: int) -> Array:
        """Run the graph on right-padded sequences, and pool their tokens from `pooling_start`."""
        lengths = np.array([len(token_ids) for token_ids in sequences])
        positions = np.arange(lengths.max())
        mask = positions < lengths[:, None]
        input_ids = np.zeros(mask.shape, np.int64)
        input_ids[mask] = np.concatenate(sequences)
        inputs = {
            "input_ids": input_ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(input_ids),
            "position_ids": (positions + self._first_position_id) * mask,
        }
        feed = {name: inputs[name].astype(dtype) for name, dtype in self._input_dtypes.items()}
        (output,) = self._session.run([self._output_name], feed)
        if output.ndim == 3:
            output = self._pool_tokens(output, lengths, pooling_start)
        return np.asarray(output[:, : self._config.truncate_dim])

    def _pool_tokens(self, token_vectors: Array, lengths: Array, pooling_start: int) -> Array:
        if self._config.pooling is None:
            raise InputError(
                "the model's files do not specify its pooling; take the pooling and any prefixes "
                'from its model card: simindex.Encoder(model, pooling="mean") or "cls", '
                "or --pooling"
            )
        pool = _POOLING_FUNCTIONS[self._config.pooling]
        pooled = np.zeros((len(lengths), token_vectors.shape[2]), np.float32)
        for index in np.flatnonzero(lengths > pooling_start):
            pooled[index] = pool(token_vectors[index, pooling_start : lengths[index]])
        return pooled


@contextmanager
def _translate_load_errors(name: str) -> Iterator[None]:
    """Raise each failure to find or load the model `name` as a `SimIndexError`."""
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise MissingExtraError.for_extra("encoder", "an ONNX sentence model")
    try:
        yield
    except SimIndexError:
        raise
    except ImportError as error:
        raise MissingExtraError.for_extra("encoder", "an ONNX sentence model") from error
    except Exception as error:  # The errors of ONNX Runtime have no narrower common base class.
        raise InputError(
            f"cannot use the model {name!r}: {error}; download it again, or choose another model"
        ) from error


def _load_tokenizer(path: Path, lowercase: bool) -> Any:
    from tokenizers import Tokenizer, normalizers

    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding = tokenizer.truncation = None
    if lowercase:
        steps = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *steps])
    return tokenizer.compile()


def _create_session(graph_path: Path) -> Any:
    """Create an inference session, with telemetry off unless the user has set the variable."""
    # According to its Privacy.md, only this variable stops ONNX Runtime from storing a device id
    # and sending an initialization event, and only if it is set before the library initializes.
    is_telemetry_disabled = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") == "1"
    import onnxruntime

    if is_telemetry_disabled:  # The application may have initialized the library already.
        onnxruntime.disable_telemetry_events()
    # The library's own thread pool would not survive a fork, so batches run on our threads.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph_path, options, ["CPUExecutionProvider"])


def _get_input_dtypes(session: Any) -> dict[str, type]:
    dtypes: dict[str, type] = {}
    for node in session.get_inputs():
        if node.name not in _SUPPORTED_INPUTS:
            raise ValueError(
                f"its graph has the input {node.name!r}, "
                f"but only {', '.join(_SUPPORTED_INPUTS)} are supported"
            )
        dtypes[node.name] = np.int32 if node.type == "tensor(int32)" else np.int64
    return dtypes


def _select_output(session: Any, files: ModelFiles, config: InferenceConfig) -> str:
    """Prefer the graph's pooled output, unless the prefix must be excluded from pooling."""
    names: list[str] = [node.name for node in session.get_outputs()]
    excludes_prefix = not config.include_prompt and (config.query_prefix or config.document_prefix)
    if _POOLED_OUTPUT in names:
        if not excludes_prefix:
            return _POOLED_OUTPUT
        names.remove(_POOLED_OUTPUT)
        if not names or files.has_dense_layer():
            raise ValueError("include_prompt is false, but its graph always pools the prefix")
    elif files.has_dense_layer():
        raise ValueError("its ONNX file lacks the dense layer that follows pooling")
    if names[0] == "logits":
        raise ValueError("it outputs class scores, not embeddings")
    return names[0]


def _group_by_length(lengths: list[int], max_tokens: int) -> list[list[int]]:
    """Batch the indexes of non-empty sequences by similar length, which minimizes padding."""
    indexes = [index for index, length in enumerate(lengths) if length]
    indexes.sort(key=lambda index: -lengths[index])
    batches, start = [], 0
    while start < len(indexes):
        batches.append(indexes[start : start + max(1, max_tokens // lengths[indexes[start]])])
        start += len(batches[-1])
    return batches
