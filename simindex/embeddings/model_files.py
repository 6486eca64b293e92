"""The files of an ONNX sentence model, and the inference settings that they specify."""

import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from xxhash import xxh3_128

from simindex.embeddings.hub import HubRepository
from simindex.errors import InputError, InputTypeError, MissingFileError
from simindex.settings import validate_choice

POOLINGS = ("mean", "cls", "max", "lasttoken")
FULL_PRECISION_GRAPHS = ("onnx/model.onnx", "model.onnx")
QUANTIZED_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx")
_TOKENIZER = "tokenizer.json"
# The sequence length that the small sentence-transformers models were trained with.
_DEFAULT_MAX_LENGTH = 256
# The number of parent directories of a moved index in which its model is searched for.
_MAX_PARENT_LEVELS = 3
# In these architectures, position ids start at the id of the padding token plus one.
_OFFSET_POSITION_MODEL_TYPES = frozenset({"roberta", "xlm-roberta", "camembert", "mpnet"})
# Models whose int8 export was measured to retrieve as well as the float32 one.
_PREFER_QUANTIZED = frozenset({"Xenova/all-MiniLM-L6-v2"})


@dataclass(frozen=True)
class Encoder:
    """An ONNX sentence model, with the settings that its files do not specify.

    Pass one as `encoder` or `teacher`. The model card gives the right values.

    Args:
        model: A Hugging Face name, or a directory with `tokenizer.json` and an ONNX file.
        pooling: How token vectors are combined: "mean", "cls", "max" or "lasttoken".
        query_prefix: Prepended to each query, such as "query: ".
        document_prefix: Prepended to each passage, such as "passage: ".

    >>> model = simindex.Encoder("models/house", pooling="cls", query_prefix="query: ")
    """

    model: str | os.PathLike[str]
    _: KW_ONLY
    pooling: str | None = None
    query_prefix: str | None = None
    document_prefix: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike):
            raise InputTypeError(f"model must be a name or a path, not {self.model!r:.60}")
        if self.pooling is not None:
            validate_choice("pooling", self.pooling, POOLINGS)
        for name in ("query_prefix", "document_prefix"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputTypeError(f"{name} must be a string, not {value!r:.60}")


class InferenceConfig(NamedTuple):
    """How texts become vectors. An index stores it, so that its queries match its passages."""

    pooling: str | None  # None if nothing specifies it
    query_prefix: str
    document_prefix: str
    query_max_length: int  # in tokens
    document_max_length: int
    include_prompt: bool  # whether the tokens of the prefix are pooled
    lowercase: bool
    truncate_dim: int | None  # the number of leading dimensions that are kept

    def to_json(self) -> dict[str, Any]:
        """The keys are part of the file format."""
        return {
            "pooling": self.pooling,
            "query_prefix": self.query_prefix,
            "document_prefix": self.document_prefix,
            "query_max_length": self.query_max_length,
            "document_max_length": self.document_max_length,
            "include_prompt": self.include_prompt,
            "lowercase": self.lowercase,
            "truncate_dim": self.truncate_dim,
        }


class _ModelFamily(NamedTuple):
    pooling: str | None = None
    query_prefix: str = ""
    document_prefix: str = ""


# The settings from the model cards of families whose ONNX exports omit them, by name pattern.
_FAMILIES = {
    r"(all|paraphrase(-multilingual)?)-(MiniLM-L\d+|mpnet-base)-v\d": _ModelFamily("mean"),
    r"multi-qa-(MiniLM-L6|mpnet-base|distilbert)-cos-v1": _ModelFamily("mean"),
    r"gte-(small|base|large)": _ModelFamily("mean"),
    r"(multilingual-)?e5-(small|base|large)(-v2)?": _ModelFamily("mean", "query: ", "passage: "),
    r"bge-(small|base|large)-en(-v1\.5)?": _ModelFamily(
        "cls", "Represent this sentence for searching relevant passages: "
    ),
}


class ModelFiles:
    """A model in a local directory or on the hub.

    Args:
        name: A directory or a hub name.
        revision: The hub commit that an index was built with.
        stored_graph: The ONNX file that an index was built with.
    """

    def __init__(
        self, name: str, revision: str | None = None, stored_graph: str | None = None
    ) -> None:
        self._directory = Path(name).expanduser()
        self._repository = None
        if self._directory.is_dir():
            self._directory = self._directory.absolute()
            name = str(self._directory)
        elif is_absolute_path(str(self._directory)):
            raise MissingFileError(
                f"the model {name!r} is not a directory; if it has moved, pass its new path: "
                "simindex.open(path, encoder=...)"
            )
        else:
            self._repository = HubRepository(name, revision)
        self.name = name
        graphs: tuple[str, ...] = (*FULL_PRECISION_GRAPHS, *QUANTIZED_GRAPHS)
        if stored_graph:
            is_quantized = stored_graph in QUANTIZED_GRAPHS
            graphs = QUANTIZED_GRAPHS if is_quantized else FULL_PRECISION_GRAPHS
        elif name in _PREFER_QUANTIZED:
            graphs = (*QUANTIZED_GRAPHS, *FULL_PRECISION_GRAPHS)
        tokenizer_path = self._find_file(_TOKENIZER)
        if not tokenizer_path or not (graph := self._find_graph(graphs)):
            raise MissingFileError(
                f"the model {name!r} needs {_TOKENIZER} and {' or '.join(graphs[:2])}; "
                "choose an ONNX export, such as Xenova/all-MiniLM-L6-v2"
            )
        self.tokenizer_path = tokenizer_path
        self.graph, self.graph_path = graph
        self.revision = self._repository.revision if self._repository else None
        self.weight_paths = [self.graph_path]  # the graph, and the external data that it names
        for location in _list_external_data(self.graph_path):
            self._find_file(str(PurePosixPath(self.graph).parent / location))
            self.weight_paths.append(self.graph_path.parent / location)

    def _find_file(self, filename: str) -> Path | None:
        if self._repository:
            return self._repository.fetch_file(filename)
        return path if (path := self._directory / filename).is_file() else None

    def _find_graph(self, graphs: tuple[str, ...]) -> tuple[str, Path] | None:
        """Return the first of `graphs` that exists. If downloading fails, a cached one is used."""
        for graph in graphs:
            try:
                if path := self._find_file(graph):
                    return graph, path
            except MissingFileError:
                if not (self._repository and any(map(self._repository.find_cached_file, graphs))):
                    raise
        return None

    def _read_json(self, filename: str) -> Any:
        path = self._find_file(filename)
        return json.loads(path.read_bytes()) if path else {}

    def has_dense_layer(self) -> bool:
        return any(module["type"].endswith("Dense") for module in self._read_json("modules.json"))

    def read_first_position_id(self) -> int:
        config = self._read_json("config.json")
        if config.get("model_type") in _OFFSET_POSITION_MODEL_TYPES:
            return int(config.get("pad_token_id", 1)) + 1
        return 0

    def resolve_config(self, encoder: Encoder) -> InferenceConfig:
        """Take each setting from `encoder`, else from the model's files, else from its family."""
        family = self._find_family()
        transformer = self._read_json("sentence_bert_config.json")
        model = self._read_json("config_sentence_transformers.json")
        query_prefix, document_prefix = encoder.query_prefix, encoder.document_prefix
        if query_prefix is None:
            query_prefix = _select_prompt(model, "query") or family.query_prefix
        if document_prefix is None:
            prompt = _select_prompt(model, "document", "passage", "corpus")
            document_prefix = prompt or family.document_prefix
        max_length = self._read_max_length()
        return InferenceConfig(
            encoder.pooling or self._read_pooling() or family.pooling,
            query_prefix,
            document_prefix,
            query_max_length=int(transformer.get("query_length") or max_length),
            document_max_length=int(transformer.get("document_length") or max_length),
            include_prompt=self._read_json("1_Pooling/config.json").get("include_prompt", True),
            lowercase=bool(transformer.get("do_lower_case")),
            truncate_dim=model.get("truncate_dim"),
        )

    def restore_config(self, identity: Mapping[str, Any]) -> InferenceConfig:
        """Return the settings that an index was built with.

        A key that an older file lacks gets the value that its release used, whatever the model's
        files specify: the stored passage vectors were computed that way.
        """
        max_length = self._read_basic_max_length()
        return InferenceConfig(
            identity["pooling"] if "pooling" in identity else self._read_pooling() or "mean",
            identity.get("query_prefix", ""),
            identity.get("document_prefix", ""),
            identity.get("query_max_length", max_length),
            identity.get("document_max_length", max_length),
            identity.get("include_prompt", True),
            identity.get("lowercase", False),
            identity.get("truncate_dim"),
        )

    def compute_fingerprint(self, config: InferenceConfig, weight_paths: list[Path]) -> str:
        """Hash the pooling, the maximum passage length, the weights and the tokenizer."""
        digest = xxh3_128(f"{config.pooling} {config.document_max_length}".encode())
        for path in [*weight_paths, self.tokenizer_path]:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()

    def _find_family(self) -> _ModelFamily:
        original_name = self._read_json("config.json").get("_name_or_path") or ""
        for name in (original_name, self.name):
            for pattern, family in _FAMILIES.items():
                if re.fullmatch(pattern, PureWindowsPath(name).name):
                    return family
        return _ModelFamily()

    def _read_basic_max_length(self) -> int:
        """Return `max_seq_length`, or else the default, capped at the model's positions."""
        max_length = self._read_json("sentence_bert_config.json").get("max_seq_length")
        positions = self._read_json("config.json").get("max_position_embeddings")
        return int(max_length or min(positions or _DEFAULT_MAX_LENGTH, _DEFAULT_MAX_LENGTH))

    def _read_max_length(self) -> int:
        """sentence-transformers 6 saves the length as the tokenizer's `model_max_length`.

        In a plain export that value is the architecture's limit, not the training length.
        """
        transformer = self._read_json("sentence_bert_config.json")
        processing = transformer.get("processing_kwargs") or {}
        for scope in ("text", "common"):
            if max_length := processing.get(scope, {}).get("max_length"):
                return int(max_length)
        is_sentence_transformer = transformer or self._read_json("modules.json")
        if is_sentence_transformer and not transformer.get("max_seq_length"):
            limits = [self._read_json("tokenizer_config.json").get("model_max_length")]
            if positions := self._read_json("config.json").get("max_position_embeddings"):
                limits.append(positions - self.read_first_position_id())
            # transformers writes 10³⁰ for "no limit", and some architectures have -1 positions.
            if finite_limits := [limit for limit in limits if limit and 0 < limit < 2**31]:
                return int(min(finite_limits))
        return self._read_basic_max_length()

    def _read_pooling(self) -> str | None:
        """The mode is a string, a list of modes to concatenate, or a flag for each mode."""
        config = self._read_json("1_Pooling/config.json")
        modes = config.get("pooling_mode") or [
            key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
            for key, is_enabled in config.items()
            if key.startswith("pooling_mode_") and is_enabled
        ]
        pooling = modes if isinstance(modes, str) else "+".join(modes)
        if pooling and pooling not in POOLINGS:
            raise ValueError(f"its pooling {pooling!r} is not one of {', '.join(POOLINGS)}")
        return pooling or None


def is_absolute_path(name: str) -> bool:
    """`name` may have been stored on any system. `PureWindowsPath` parses both syntaxes."""
    return bool(PureWindowsPath(name).root)


def iter_relocated_directories(name: str, index_directory: Path) -> Iterator[Path]:
    """Yield the candidates for a model directory that was moved together with its index."""
    parts, index_directory = PureWindowsPath(name).parts, index_directory.absolute()
    for root in [index_directory, *index_directory.parents[:_MAX_PARENT_LEVELS]]:
        for start in range(len(parts), 0, -1):
            if ((directory := root.joinpath(*parts[start:])) / _TOKENIZER).is_file():
                yield directory


def _select_prompt(model_config: Mapping[str, Any], *prompt_names: str) -> str:
    """Return the first non-empty named prompt, or the default one if no name is defined."""
    prompts = model_config.get("prompts") or {}
    names = [name for name in prompt_names if name in prompts]
    candidates = map(prompts.get, names or [model_config.get("default_prompt_name", "")])
    return next(filter(None, candidates), "")


def _list_external_data(graph_path: Path) -> list[str]:
    """Return the relative paths of the files that hold a graph's external weights."""
    with (
        graph_path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        # Each external tensor has an entry with this key. A graph without one is not parsed.
        if content.find(b"location") < 0:
            return []
    import onnx

    locations = set(_iter_tensor_locations(onnx.load(graph_path, load_external_data=False)))
    for location in locations:
        if (path := PureWindowsPath(location)).anchor or ".." in path.parts:
            raise InputError(f"{graph_path} names weights outside its directory: {location!r}")
    return sorted(locations)


def _iter_tensor_locations(message: Any) -> Iterator[str]:
    """Search a protobuf message recursively: tensors also occur in attributes and subgraphs."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from _iter_tensor_locations(child)
