"""Helpers for creating test files and inspecting a `Reader`."""

from pathlib import Path

from simindex.sources.reader import read


def write_file(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_tree(directory, contents_by_name):
    for name, content in contents_by_name.items():
        write_file(Path(directory, name), content)


def read_document(path, content, **options):
    """Write `content` to `path`, and return the only document that it yields."""
    (document,) = read(write_file(path, content), **options)
    return document


def get_ids(reader):
    return [document.id for document in reader]


def get_skip_reasons(reader, directory):
    """Map each skipped path, relative to `directory`, to its reason without the remedy."""
    return {
        path.removeprefix(f"{Path(directory).as_posix()}/"): reason.partition(";")[0]
        for path, reason in reader.skipped
    }


def get_outline(document):
    return [(section.heading, section.anchor) for section in document.sections]
