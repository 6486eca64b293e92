"""Parallel parsing gives the same result as a sequential pass."""

import gzip
import pickle

import pytest

from simindex.errors import InputError
from simindex.runtime.resources import Resources
from simindex.sources import reader
from simindex.sources.reader import read
from tests.sources.files import write_tree


class SmallShardWorkers(Resources):
    def get_shard_size(self, item_bytes, max_size):
        return 3000


@pytest.fixture
def directory(tmp_path):
    files = {
        "a.txt": "Die Größe für das Café ist „schön“.\n".encode("cp1252") * 3,
        "b.html": b"<h1>Title</h1><p>One &amp; two",
        "c.csv": b"id,body,team\n1,printer is offline,it\n2,scanner jams again,hr\n",
        "d.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
        "e.md": b"",
        "f.jsonl.gz": gzip.compress(b'{"text": "toner is empty", "id": 3}\n'),
        "large.txt": b"long " * 1000,
        "packed.txt.gz": gzip.compress(b"very long " * 1000),
    }
    write_tree(tmp_path, files)
    return tmp_path


def run_pass(directory, workers):
    source = read(directory)
    records = [record.materialize_text() for record in source.iter_records(workers)]
    return records, source.skipped, source.notes


def test_only_files_that_exceed_a_shard_are_streamed(directory, monkeypatch):
    def record_streamed_file(file, on_read):
        streamed_ids.append(file.id)
        return read_byte_blocks(file, on_read)

    expected, streamed_ids = run_pass(directory, None), []
    assert tuple(map(len, expected)) == (7, 2, 2)
    read_byte_blocks = reader.read_byte_blocks
    monkeypatch.setattr(reader, "read_byte_blocks", record_streamed_file)
    assert run_pass(directory, SmallShardWorkers(2)) == expected
    assert streamed_ids == ["large.txt", "packed.txt.gz"]


class PicklingWorkers(Resources):
    """Passes tasks and results by value, as a cluster does."""

    def map(self, function, shards):
        for shard in shards:
            function_copy, shard_copy = pickle.loads(pickle.dumps((function, shard)))
            yield pickle.loads(pickle.dumps(function_copy(shard_copy)))


def test_messages_sections_and_counts_return_from_workers(tmp_path):
    files = {
        "a.mbox": "From a\nSubject: One\n\nText\n\nFrom b\nSubject: Two\n\nText",
        "b.rst": "Title\n=====\n\nText",
        "c.pptx": "damaged",
    }
    write_tree(tmp_path, files)
    source = read(tmp_path)
    records = list(source.iter_records(PicklingWorkers(1)))
    assert [record.metadata["title"] for record in records] == ["One", "Two", "Title"]
    assert records == run_pass(tmp_path, None)[0]
    assert source.suffix_counts[".pptx"] == {"read": 0, "skipped": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a", "id": 9}\n{"text": "b", "id": 2}\n', "line 2: the id '2' was used before"),
        ('{"text": "a"}\n{"text": \n', "line 2"),
    ],
)
def test_first_error_is_reported_with_its_line(directory, content, message):
    write_tree(directory, {"g.jsonl": content, "h.txt.gz": gzip.compress(b"truncated")[:-9]})
    with pytest.raises(InputError, match=rf"g\.jsonl, {message}"):
        run_pass(directory, SmallShardWorkers(2))
