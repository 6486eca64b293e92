"""Files from earlier releases open, and docs/format.md describes the current format.

Each file in tests/data was written by the release that fixed its format. Never regenerate one.
"""

import json
import re
import shutil
import struct
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import simindex
from tests.corpora import WORDS, generate_topical_texts

FORMAT_1_PATH = Path(__file__).parents[1] / "data" / "format-1.h5"
FORMAT_2_PATH = FORMAT_1_PATH.with_name("format-2.h5")
FORMAT_DOC = (Path(__file__).parents[2] / "docs" / "format.md").read_text("utf-8")
DEVICES = ["printer", "scanner", "router", "laptop", "monitor", "keyboard", "phone", "server"]


@pytest.fixture(params=["as written", "compact", "retrain"])
def index(request, tmp_path):
    index = simindex.open(shutil.copy(FORMAT_1_PATH, tmp_path))
    if request.param != "as written":
        getattr(index, request.param)()
    return index


def test_format_1_has_every_document_with_the_journal_applied(index):
    stored = {f"{device}-{number}" for device in DEVICES for number in range(5)} - {"router-2"}
    assert set(index.documents) == stored | {"mixed", "0", "1"}
    assert index.documents["printer-0"].text == "The printer is back online."
    assert index.documents["1"].text == "The plotter jams"
    assert index.documents["phone-3"].metadata == {"floor": 3, "opened": "2026-03-04"}
    with index.writer() as writer:
        assert writer.upsert(["One more"]) == ["2"]


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "vector", "wmd"])
def test_format_1_serves_each_search_mode(index, mode):
    assert index.search("makes a loud noise", mode=mode)[0].id.endswith("-4")
    assert index.search("plotter jams", mode=mode)[0].id == "1"
    [hit] = index.search("reset password", mode=mode, where={"tags": "b"}, topn=1)
    assert (hit.id, hit.span, hit.text) == ("mixed", (24, 50), "Reset my password, please.")


def test_format_1_serves_filters_and_spelling(index):
    where = {"floor": {"gte": 2}, "opened": {"lt": "2026-03-05"}}
    assert [hit.id for hit in index.search("router", mode="keyword", where=where)] == ["router-3"]
    assert (
        index.correct("Kubernetes pw for the keybord").text
        == "Kubernetes password for the keyboard"
    )
    suggested = [index.suggest(word)[0].word for word in ("Groesse", "tonner", "ploter")]
    assert suggested == ["größe", "toner", "plotter"]
    assert index.complete("pr") == ["printer"]
    assert index.verify()["word_recall"] > 0.9


def test_format_1_vectors_and_matrices_equal_the_stored_datasets():
    index = simindex.open(FORMAT_1_PATH)
    with h5py.File(FORMAT_1_PATH) as file:
        np.testing.assert_array_equal(index.vectors, file["words/vectors"])
        np.testing.assert_allclose(index.ppmi.data, file["ppmi/data"], atol=1e-6)
        np.testing.assert_array_equal(index.cooccurrence.indices, file["cooccurrence/indices"])
    assert index.most_similar("router", topn=1)[0].word in DEVICES
    assert index.most_similar("routers", topn=1)[0].word in DEVICES


def test_format_1_is_converted_by_upgrade_and_not_by_open(tmp_path):
    index = simindex.open(path := Path(shutil.copy(FORMAT_1_PATH, tmp_path)))
    documents = dict(index.documents)
    assert (index.info["format_version"], path.read_bytes()) == (1, FORMAT_1_PATH.read_bytes())
    index.upgrade()
    assert simindex.open(path).info["format_version"] == 3
    assert dict(simindex.open(path).documents) == documents


def write_sample(path):
    """The generator of format-2.h5: a base with compressed text, and three frames.

    The frames have a deletion, a replacement, spelling rules, and a table with its read options.
    """
    rows = [
        {"id": device, "title": device.title(), "text": f"The {device} is offline.", "floor": floor}
        for floor, device in enumerate(DEVICES)
    ]
    with mock.patch("simindex.storage.compression.MIN_COMPRESSED_BYTES", 1):
        index = simindex.build(path, rows, dim=8, auto_retrain=False)
    sections = simindex.Section(0, "Cleaning", "clean", 1), simindex.Section(16, "Ink", "ink", 2)
    text = "Wipe the glass. Shake the plotter's cartridge."
    with index.writer() as writer:
        writer.upsert([simindex.Document(text, "manual", {"floor": 9}, "sentence", sections)])
        writer.delete(["router"])
    with index.writer() as writer:
        writer.upsert([{"id": "printer", "text": "The printer is back on wi-fi."}, "No id"])
        writer.replace({"pw": "password"})
    index.sync(write_table(path.parent), text="remark", id="part")


def write_table(directory):
    (table := directory / "parts.csv").write_text("part,remark,text\nP-1,Spare lamp,x\n")
    return table


@pytest.mark.parametrize("operation", ["refresh", "upgrade", "compact", "retrain"])
def test_format_2_sample_serves_queries(tmp_path, operation):
    index = simindex.open(shutil.copy(FORMAT_2_PATH, tmp_path))
    assert (index.info["format_version"], index.info["segments"]) == (2, 4)
    getattr(index, operation)()
    assert list(index.documents) == ["scanner", *DEVICES[3:], "manual", "printer", "0", "P-1"]
    assert index.sync(write_table(tmp_path)) == simindex.Changes(0, 0, 0, unchanged=1)
    for mode in ("hybrid", "keyword", "vector", "wmd"):
        assert index.search("offline", mode=mode, where={"floor": 3})[0].title == "Laptop"
        hit = index.search("shake cartrige", mode=mode, where={"floor": {"gte": 7}})[0]
        assert (hit.span, hit.section, hit.anchor, hit.page) == ((16, 46), "Ink", "ink", 2)
    assert [index.search(word)[0].id for word in ("wifi", "laptop")] == ["printer", "laptop"]
    assert index.correct("pw for the keybord").text == "password for the keyboard"
    assert index.cooccurrence[index.words.index("laptop"), index.words.index("offline")] > 0
    assert index.verify()["passage_recall"] == 1
    with index.writer() as writer:
        assert writer.upsert(["One more"]) == ["1"]


@pytest.mark.parametrize("operation", ["upgrade", "compact", "upsert", "protect", "sync"])
def test_first_write_upgrades_format_2_and_loses_nothing(tmp_path, operation):
    index = simindex.open(shutil.copy(FORMAT_2_PATH, tmp_path))
    expected_documents, vectors = dict(index.documents), index.vectors.copy()
    assert index.sync(write_table(tmp_path)).unchanged == 1
    if operation == "sync":
        with (table := write_table(tmp_path)).open("a") as file:
            file.write("P-2,Spare fan,y\n")
        assert index.sync(table) == simindex.Changes(1, 0, 0, unchanged=1)
    elif operation in ("upsert", "protect"):
        with index.writer() as writer:
            getattr(writer, operation)(["keybord"])
    else:
        getattr(index, operation)()
    index = simindex.open(index.path)
    assert index.info["format_version"] == 3
    assert {id: index.documents[id] for id in expected_documents} == expected_documents
    assert len(index) == len(expected_documents) + (operation in ("upsert", "sync"))
    assert index.correct("pw").text == "password"
    assert operation == "compact" or np.array_equal(index.vectors, vectors)


def test_format_2_is_read_in_place_and_its_hard_links_stay_linked(tmp_path):
    index = simindex.open(shutil.copy(FORMAT_2_PATH, tmp_path))
    assert index.search("offline")
    assert not index._snapshot.base.is_converted
    assert index.path.read_bytes() == FORMAT_2_PATH.read_bytes()
    (link := tmp_path / "link.h5").hardlink_to(index.path)
    with index.writer() as writer:
        [id] = writer.upsert(["One more"])
    assert id in simindex.open(link).documents


def parse_file(path):
    """Return the manifest and each live frame's header with their arrays, per docs/format.md."""
    data = Path(path).read_bytes()

    def read_arrays(header, start):
        parsed_arrays = {}
        for name, (dtype, shape, offset, checksum) in header["arrays"].items():
            parsed_arrays[name] = np.frombuffer(
                data, dtype, np.prod(shape), start + offset
            ).reshape(shape)
            assert xxh3_64_intdigest(parsed_arrays[name].tobytes()) == checksum
        return parsed_arrays

    with h5py.File(path) as file:
        image = {name: file[name][:] for name in ("manifest", "journal")}
        assert xxh3_64_intdigest(image["manifest"]) == file.attrs["manifest_xxh3"]
        manifest = json.loads(image["manifest"].tobytes())
        image |= read_arrays(manifest, 0)
        names = []
        file.visit(names.append)
        assert {name for name in names if hasattr(file[name], "dtype")} == image.keys()
    marks = image["journal"].tobytes()
    *pointer, checksum = struct.unpack("<4Q", marks[4096:])
    assert (marks[:32], checksum) == (marks[4096:], xxh3_64_intdigest(marks[:24]))
    frames = []
    while any(pointer):
        offset, size, checksum = pointer
        text = data[offset : offset + size]
        assert xxh3_64_intdigest(text) == checksum
        header = json.loads(text)
        frames.insert(0, (header, read_arrays(header, offset - header["size"])))
        pointer = header["previous"]
    return [(manifest, image), *frames]


@pytest.fixture(scope="module")
def samples(make_index, tmp_path_factory):
    """Indexes that together have every dataset. The first is trained and has two frames."""
    (page := tmp_path_factory.mktemp("pages") / "a.md").write_text("# Title\n\nOne. Two wi-fi.")
    texts = [*generate_topical_texts(900, 400), "ink toner " * 5000]
    rows = [{"id": f"r{number}", "text": text, "n": number} for number, text in enumerate(texts)]
    table_rows = simindex.read(write_table(page.parent), text="remark", id="part")
    small = make_index([*rows, *simindex.read(page), *table_rows], dim=8)
    for number in range(2):
        with small.writer() as writer:
            writer.upsert([{"id": f"r{number}", "text": f"{WORDS[0]} novel{number}"}])

    def embed_texts(texts):
        return np.random.default_rng(len(texts)).normal(size=(len(texts), 8))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("simindex.codecs.vectors.MAX_EXACT_SCAN_SIZE", 0)
        patch.setattr("simindex.embeddings.word_space.MAX_EXACT_SCAN_SIZE", 0)
        patch.setattr("simindex.embeddings.float16._MAX_FLOAT32_SIZE", 0)
        patch.setattr("simindex.embeddings.matrices._MAX_FLOAT32_ENTRIES", 0)
        patch.setattr("simindex.storage.compression.MIN_COMPRESSED_BYTES", 0)
        large = make_index(rows, dim=8)
    return small, large, make_index(rows[:50], teacher=embed_texts, encoder=embed_texts)


GROUP_DTYPES = {"strings": {"bytes": "uint8", "offsets": "uint"}}
GROUP_DTYPES["table"] = GROUP_DTYPES["strings"] | {"buckets": "uint", "members": "uint32"}
GROUP_DTYPES["text"] = GROUP_DTYPES["strings"] | {"codes": "uint8", "blocks": "uint"}
GROUP_DTYPES["text"] |= {"symbols": "uint8", "symbol_lengths": "uint8"}


def test_documented_datasets_equal_the_stored_ones(samples):
    rows = re.findall(r"(?m)^\| `([\w/]+)` \| ([\w ]+) \| ([^|]+) \| [^|]+ \|$", FORMAT_DOC)
    documented, stored_names = {name: cells for name, *cells in rows}, set()
    for header, arrays in (part for index in samples for part in parse_file(index.path)):
        for stored, array in arrays.items():
            name = re.sub(r"/(passages|labels)/", "/ROWS/", re.sub(r"\d{4}$", "NNNN", stored))
            name, part = (name, None) if name in documented else name.rsplit("/", 1)
            assert name in documented, stored
            type_name, shape = documented[name]
            dtypes = (GROUP_DTYPES[type_name][part] if part else type_name).split(" or ")
            assert {array.dtype.name, array.dtype.name.rstrip("0123456789")} & {*dtypes}, stored
            if not part and "model" in header:
                check_shape(stored, array.shape, shape, header, arrays)
            stored_names.add(name)
    assert stored_names == documented.keys()


def check_shape(name, shape, documented, manifest, arrays):
    segment, model = manifest["commit"]["segment"], manifest["model"]
    sizes = {
        "V": len(arrays["vocabulary/words/offsets"]) - 1,
        "S": len(arrays["vocabulary/terms/offsets"]) - 1,
        "W": model["words"],
        "d": model["dim"],
        "E": len(arrays.get("cooccurrence/gaps", ())),
        "D": segment["documents"],
        "P": segment["passages"],
        "L": segment["labels"],
        "R": segment["labels" if "/labels/" in name else "passages"],
        "e": manifest["commit"]["dense_dim"],
        "fields": len(segment["fields"]),
    }
    for size, formula in zip(shape, documented.split(" × "), strict=True):
        assert formula.split()[0] in ("n", "bytes") or eval(formula, sizes) == size, name


def test_documented_keys_equal_those_of_manifest_and_frame(samples):
    (manifest, _), (header, _), _ = parse_file(samples[0].path)
    commit = manifest["commit"]
    tables = {
        "Key": manifest,
        "Key of the header": header,
        "Key of `model`": manifest["model"],
        "Key of `commit`": commit,
        "Key of `segment`": commit["segment"],
    }
    for title, stored in tables.items():
        table = FORMAT_DOC.split(f"| {title} | Meaning |")[1].split("\n\n")[0]
        cells = "".join(re.findall(r"(?m)^\| ([^|]+)", table))
        assert set(re.findall(r"`(\w+)`", cells)) == stored.keys()


def test_frames_contain_their_commits(samples):
    _, *frames = (arrays for _, arrays in parse_file(samples[0].path))
    assert [frame["ids/bytes"].tobytes() for frame in frames] == [b"r0", b"r1"]
    assert [frame["deletions/documents"].tolist() for frame in frames] == [[0], [1]]
    assert b"novel1" in frames[1]["vocabulary/words/bytes"].tobytes()


@pytest.mark.parametrize("sample", [0, 1], ids=["small", "large"])
def test_documented_snippet_reads_the_same_arrays_as_the_index(samples, sample):
    index, [code] = samples[sample], re.findall(r"(?s)```python\n(.*?)```", FORMAT_DOC)
    exec(code.replace('"tickets.h5"', repr(str(index.path))), variables := {})
    assert min(variables["counts"].max(), (variables["columns"] - variables["rows"]).max()) > 255
    assert variables["vocabulary"][: len(index.words)] == list(index.words)
    np.testing.assert_allclose(variables["vectors"], index.vectors, atol=1e-3)
    np.testing.assert_array_equal(variables["cooccurrence"], index.cooccurrence.toarray())
    np.testing.assert_array_equal(variables["ppmi"], index.ppmi.toarray())
