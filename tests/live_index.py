"""Shared helpers for the tests of updates and storage."""

import simindex

LINES = ["the printer is offline again", "please check the invoice for order", "reset my password"]
CORPUS = [{"id": f"t{number}", "text": text, "team": "it"} for number, text in enumerate(LINES * 3)]
MODES = ["hybrid", "vector", "keyword", "wmd"]


def build_small_index(directory, **settings):
    return simindex.build(directory / "index.h5", CORPUS, **settings)


def add_documents(index, *documents):
    with index.writer() as writer:
        return writer.upsert(documents)


def delete_documents(index, *ids):
    with index.writer() as writer:
        writer.delete(ids)


def get_ids(hits):
    return [hit.id for hit in hits]


def iter_index_states(index):
    """Yield `index` as it is, then reopened, compacted and retrained."""
    yield index
    yield simindex.open(index.path)
    index.compact()
    yield index
    index.retrain()
    yield index


def list_file_names(directory):
    """On Windows, a replaced file is listed as "*.deleted" for as long as it is open."""
    return sorted(path.name for path in directory.iterdir() if path.suffix != ".deleted")
