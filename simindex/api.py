"""`build` and `open`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from simindex.analysis.languages import DEFAULT_LANGUAGES, parse_language_codes
from simindex.errors import InputError
from simindex.index import Index
from simindex.results import Split
from simindex.runtime.progress import ProgressCallback, open_progress
from simindex.runtime.resources import Resources
from simindex.runtime.system import resolve_path
from simindex.settings import Settings, Solver, validate_path
from simindex.sources.documents import Documents
from simindex.spelling.rules import SpellingRules

if TYPE_CHECKING:
    from simindex.indexing.model_sources import ModelSource


def open(path: str | os.PathLike[str], *, encoder: Any = None) -> Index:
    """Open an index at its latest commit, without modifying the file.

    Args:
        path: The index file.
        encoder: The model that the index was built with. Required if that was a function or an
            object, or if its directory has moved.

    >>> simindex.open(index.path).search("toner")[0].id
    'T-4'
    """
    return Index(path, encoder=encoder)


def build(
    path: str | os.PathLike[str],
    documents: Documents = (),
    *,
    language: str | Iterable[str] = "auto",
    split: Split | None = None,
    fields: Mapping[str, float] | Iterable[str] | None = None,
    words_only: bool = False,
    dim: int | None = None,
    window: int | None = None,
    min_count: int | None = None,
    max_words: int | None = None,
    solver: Solver = "randomized",
    textbook: bool = False,
    auto_retrain: bool = True,
    vectors: str | os.PathLike[str] | None = None,
    teacher: Any = None,
    encoder: Any = None,
    embeddings: str | None = None,
    dictionary: bool = True,
    word_lists: Any = (),
    protected: Iterable[str] = (),
    replacements: Mapping[str, str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    client: Any = None,
    seed: int = 0,
    progress: bool | ProgressCallback = False,
) -> Index:
    """Build an index file from documents, publish it atomically, and open it.

    A setting that is None is chosen from the corpus, and `Index.info` shows its value.

    Args:
        path: The file to create.
        documents: The result of `read`, or any iterable of strings, of `Document`s, or of dicts
            with "text", an optional "id", and metadata in the other keys. It may be empty.
        language: One or several ISO 639-1 codes, for stemming, stop words and the dictionary.
            "auto" detects them whenever the model is trained, and `Index.info` shows the result.
        split: The passage unit: "sentence", "line", "paragraph", "section", "none" for the whole
            document, a size in words, or a size and an overlap. By default files are split into
            sentences and records are not split.
        fields: The metadata keys to search, as a list or with weights relative to 1 for the
            text. "title" has the weight 3 unless you pass another; 0 disables it.
        words_only: Store no documents, so that the index serves only word queries and spelling.
        dim: The number of dimensions of the word vectors.
        window: The number of context words on each side of a word.
        min_count: The minimum number of occurrences for a word to get a vector.
        max_words: The maximum number of word vectors: 200,000, or unlimited for imported ones.
        solver: The SVD solver: "randomized", or "arpack" from scikit-learn.
        textbook: Use plain counts, plain PPMI and UΣ, without any refinement.
        auto_retrain: Let a commit retrain the model when the vocabulary has drifted. Disable it
            if you store vectors from this index elsewhere.
        vectors: A word2vec, GloVe or fastText file, or another index, to use instead of training.
        teacher: A sentence model to distill into the word vectors; only the build needs it. Pass
            the name or directory of an ONNX model, an `Encoder`, a function from a list of texts
            to their vectors, or an object that embeds texts.
        encoder: A sentence model, in the same forms, that embeds every passage and query.
        embeddings: The key or column that holds each record's precomputed vector.
        dictionary: Use the language's general dictionary for spelling, besides the corpus.
        word_lists: Additional valid words: a file, or a list of files, of lists of words or of
            dicts of counts.
        protected: Words that are never corrected.
        replacements: Corrections that are always applied, such as {"pw": "password"}.
        overwrite: Replace an existing index at `path`. Any other file is never replaced.
        threads: The number of threads, by default one per core. It does not affect the result.
        memory_limit: The memory budget, such as "2GB". By default half of the machine's memory.
        client: A Dask client whose cluster processes the shards.
        seed: The random seed. The same input and seed produce the same index.
        progress: True for progress bars, or a callback that receives a stage's name and the
            completed fraction.

    >>> rows = [{"text": "Warm white light", "title": "Desk lamp", "brand": "Acme"}]
    >>> shop = simindex.build("shop.h5", rows, fields={"title": 3, "brand": 1})
    >>> shop.search("acme lamp")[0].title
    'Desk lamp'
    """
    from simindex.embeddings.embedders import create_embedder
    from simindex.indexing.builder import build_index_file
    from simindex.indexing.distilled_models import DistilledModel

    language_codes = parse_language_codes(language)
    rules = SpellingRules().merge(protected, replacements)
    target = resolve_path(validate_path(path))
    with open_progress(progress) as report:
        resources = Resources(threads, memory_limit, client, report)
        embedder = None if encoder is None else create_embedder(encoder, resources.threads)
        settings = Settings(
            dim=dim,
            window=window,
            min_count=min_count,
            max_words=max_words,
            language=language_codes or DEFAULT_LANGUAGES,
            auto_language=not language_codes,
            split=split,
            words_only=bool(words_only),
            solver=solver,
            textbook=bool(textbook),
            encoder=embedder.identity["name"] if embedder else None,
            seed=seed,
            fields=fields,  # type: ignore[arg-type]
            embeddings=embeddings,
            dictionary=bool(dictionary),
            auto_retrain=bool(auto_retrain),
        )
        if settings.fields == {}:  # No additional fields; the title is still searched.
            settings = replace(settings, fields=None)
        if teacher is None:
            model = _create_model_source(vectors, settings)
        elif vectors is None:
            sentence_model = create_embedder(teacher, resources.threads)
            model = DistilledModel(teacher=sentence_model)
            settings = replace(settings, teacher=sentence_model.identity["name"])
        else:
            raise InputError("vectors and teacher both define the word vectors; pass only one")
        build_index_file(
            target, documents, settings, model, embedder, rules, word_lists, overwrite, resources
        )
    return Index(path, encoder=encoder)


def _create_model_source(vectors: str | os.PathLike[str] | None, settings: Settings) -> ModelSource:
    from simindex.embeddings.vector_exchange import denormalize_vectors, import_vectors
    from simindex.embeddings.vector_files import read_vectors
    from simindex.indexing.model_sources import ImportedModel, TrainedModel
    from simindex.indexing.segment_chain import BaseImage
    from simindex.storage.hdf5 import is_index_file

    if vectors is None:
        return TrainedModel()
    path = validate_path(vectors)
    words, matrix = (
        denormalize_vectors(BaseImage(path).model) if is_index_file(path) else read_vectors(path)
    )
    if settings.dim not in (None, dim := matrix.shape[1]):
        raise InputError(f"dim is {settings.dim}, but the vectors in {vectors} have {dim}")
    words, word_vectors = import_vectors(words, matrix, settings.max_words)
    return ImportedModel(words=words, vectors=word_vectors)
