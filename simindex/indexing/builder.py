"""Builds a new index from documents."""

from functools import partial
from pathlib import Path
from typing import Any

from simindex.embeddings.embedders import Embedder
from simindex.errors import ExistingFileError, InputError
from simindex.indexing.base_writer import BaseContents, write_base
from simindex.indexing.model_sources import ImportedModel, ModelSource
from simindex.indexing.segment_writer import SegmentWriter
from simindex.indexing.source_registry import encode_build_options
from simindex.runtime.resources import Resources
from simindex.settings import TITLE_FIELD, Settings
from simindex.sources.documents import Documents, convert_to_records
from simindex.sources.records import Source
from simindex.spelling.rules import SpellingRules
from simindex.spelling.word_lists import read_word_lists
from simindex.storage.files import wait_until_replaceable
from simindex.storage.hdf5 import create_index_file, is_index_file
from simindex.storage.locking import LOCK_TIMEOUT, acquire_write_lock

_MAX_REPORTED_FIELDS = 50


def _validate_output_path(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not is_index_file(path):
        raise ExistingFileError(f"{path} exists and is not a simindex index; choose another path")
    if not overwrite:
        raise ExistingFileError(f"{path} exists; to replace it pass overwrite=True (--overwrite)")


def _validate_corpus(writer: SegmentWriter, *, has_other_words: bool, is_from_files: bool) -> None:
    """Allow an empty index only if no input was given. `has_other_words`: word lists or vectors."""
    settings, has_documents = writer.settings, writer.document_count > 0
    expects_content = has_documents or is_from_files or settings.words_only
    has_content = has_other_words or writer.word_ids or (has_documents and settings.is_dense)
    if expects_content and not has_content:
        raise InputError("the corpus is empty: its documents contain no words; no index was built")
    missing_fields = {*(settings.fields or ())} - {TITLE_FIELD, "text", *writer.field_names}
    if has_documents and missing_fields:
        raise InputError(
            f"fields contains {min(missing_fields)!r}, but no document has that metadata key; "
            f"available keys: {writer.field_names[:_MAX_REPORTED_FIELDS]}"
        )


def build_index_file(
    path: Path,
    documents: Documents,
    settings: Settings,
    model: ModelSource,
    embedder: Embedder | None,
    rules: SpellingRules,
    word_lists: Any,
    overwrite: bool,
    resources: Resources,
) -> None:
    """Write an index of `documents` to the resolved `path`, atomically and under the write lock."""
    records = convert_to_records(documents, resources, settings.embeddings, is_build=True)
    word_list_counts = read_word_lists(word_lists)
    has_imported_words = isinstance(model, ImportedModel) and bool(model.words)
    contents = BaseContents(
        settings=settings,
        records=records,
        model_source=model,
        rules=rules,
        word_list_counts=word_list_counts,
        embedder=embedder,
        validate=partial(
            _validate_corpus,
            has_other_words=bool(word_list_counts) or has_imported_words,
            is_from_files=isinstance(documents, Source),
        ),
    )
    if isinstance(documents, Source):
        contents.get_progress = documents.get_fraction_read
        if not settings.words_only:
            contents.read_options = encode_build_options(documents, path.parent)
    if overwrite:
        wait_until_replaceable(path, LOCK_TIMEOUT)
    with acquire_write_lock(path, LOCK_TIMEOUT):
        _validate_output_path(path, overwrite)
        write_base(create_index_file(path), path.parent, contents, resources)
