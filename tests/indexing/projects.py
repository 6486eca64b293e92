"""Helpers for the tests that keep an index in sync with a file tree."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

import simindex
from simindex.cli import main
from simindex.errors import InputError

DOCS = {"docs/index.md": "top page", "docs/api/index.md": "api page", "docs/faq.txt": "questions"}
STORED = {"index.md": "top page", "api/index.md": "api page", "faq.txt": "questions"}


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")


def build_index(files, source="docs", **settings):
    write_files(files)
    return simindex.build("x.h5", simindex.read(source), auto_retrain=False, **settings)


def get_texts(index):
    return {id: document.text for id, document in index.documents.items()}


def upsert_batches(index, *batches):
    with index.writer() as writer:
        return [id for batch in batches for id in writer.upsert(batch)]


def run_command(command, *arguments, exit_code=0):
    result = CliRunner().invoke(main, [command, "x.h5", *arguments])
    assert result.exit_code == exit_code, result.output
    return result


@contextmanager
def expect_refusal(index, message):
    """The block raises an `InputError` that matches `message`, and leaves the file as it was."""
    content = index.path.read_bytes()
    with pytest.raises(InputError, match=message):
        yield
    assert index.path.read_bytes() == content
