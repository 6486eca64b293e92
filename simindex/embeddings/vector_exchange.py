"""Importing word vectors in place of training them, and exporting them to a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simindex.analysis.tokenizer import normalize
from simindex.ann.neighbors import normalize_rows
from simindex.embeddings.float16 import as_float32
from simindex.embeddings.model import Model, WordVectors
from simindex.embeddings.vector_files import write_vectors
from simindex.errors import ExistingFileError
from simindex.runtime.arrays import Array
from simindex.storage.files import translate_os_errors, write_atomically
from simindex.storage.hdf5 import is_index_file
from simindex.storage.locking import LOCK_TIMEOUT, acquire_write_lock


def import_vectors(
    words: Sequence[str], vectors: Array, max_words: int | None
) -> tuple[list[str], WordVectors]:
    """Return the first `max_words` distinct normalized words, with unit vectors and norms.

    Of words that normalize alike, the first is used: vector files are in frequency order.
    """
    row_by_word: dict[str, int] = {}
    for row, word in enumerate(map(normalize, words)):
        row_by_word.setdefault(word, row)
    rows = list(row_by_word.values())[:max_words]
    vectors = vectors[rows] if len(rows) < len(words) else np.require(vectors, None, ["C", "W"])
    return list(row_by_word)[:max_words], WordVectors("imported", *normalize_rows(vectors))


def export_vectors(model: Model, path: Path, binary: bool, overwrite: bool) -> None:
    with acquire_write_lock(path, LOCK_TIMEOUT), translate_os_errors(f"write {path}"):
        if path.exists() and (is_index_file(path) or not path.is_file()):
            raise ExistingFileError(
                f"{path} is an index or is not a regular file; choose another path"
            )
        if path.exists() and not overwrite:
            raise ExistingFileError(
                f"{path} exists; to replace it pass overwrite=True (--overwrite)"
            )
        with write_atomically(path) as raw, open(raw.fileno(), "wb", closefd=False) as buffered:
            write_vectors(buffered, *denormalize_vectors(model), binary)


def denormalize_vectors(model: Model) -> tuple[list[str], Array]:
    """Return the words that have vectors, and those vectors with their original norms."""
    # A word without contexts has norm 0, but subword smoothing may have given it a direction.
    vectors = as_float32(model.space.rows) * np.where(model.norms > 0, model.norms, 1)[:, None]
    return model.words[: len(vectors)], vectors
