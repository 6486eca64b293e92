"""Write format-1.zip: format 1 indexes with every feature, and their query results.

It needs the last release that wrote that format, commit df3dc38:

    PYTHONPATH=OLD_CHECKOUT:. python tests/data/make_format_1.py
"""

import json
import tempfile
import zipfile
from itertools import product
from pathlib import Path
from unittest.mock import patch

import simindex
from simindex import Document
from tests.corpora import WORD_VECTORS_2D, generate_topical_texts
from tests.onnx_models import write_model

DEVICES = ["printer", "scanner", "router", "laptop"]
FAULTS = ["is offline again", "makes a loud noise", "needs a new cable"]
TICKETS = [
    {"id": f"t{n}", "text": f"The {device} {fault}", "floor": n % 3, "tags": [device, "it"]}
    for n, (device, fault) in enumerate(product(DEVICES, FAULTS))
]
NOTE = "  Größe first. The tray is empty.\nThe lamp is dim.\n\nCall the desk. Wait there.\n"
UNUSUAL_TEXT = 'nul\0 "quoted"\u2028 \ud800 😀 end'


def build_journal(path):
    splits = [
        Document(NOTE, split, split=split) for split in ("sentence", "line", "paragraph", "none")
    ]
    odd = [
        Document(UNUSUAL_TEXT, UNUSUAL_TEXT, {UNUSUAL_TEXT: [1, 2.5, None, {"a": True}]}),
        Document("", "empty"),
        "?!",
    ]
    lists = [{"zeppelin": 40, "quokka": 3}]
    options = {"word_lists": lists, "protected": ["routr"], "replacements": {"pw": "password"}}
    index = simindex.build(path, [*TICKETS, *splits, *odd, "no id"], dim=8, **options)
    with index.writer() as writer:
        writer.upsert([{"id": "t0", "text": "The plotter jams", "room": "A"}, "added, then gone"])
        writer.upsert([Document(NOTE, "added", split="line"), Document(UNUSUAL_TEXT + "!", "odd")])
        writer.delete(["t1"])
    with index.writer() as writer:
        writer.delete(["2", "t2"])
        writer.upsert([{"id": "t2", "text": "The kettle is back"}])
        writer.protect(["scannr"])
        writer.replace({"asap": "soon"})


def build_merged(path):
    index = simindex.build(
        path, [{**ticket, "id": n} for n, ticket in enumerate(TICKETS, 1)], dim=8
    )
    with index.writer() as writer:
        writer.upsert([{"id": 20, "text": "The plotter jams"}])
        writer.delete(["1", "2", "3"])
    index.compact()


def build_second_lists(path):
    with (
        patch("simindex.words.space.EXACT_UP_TO", 0),
        patch("simindex.building.passage_index.EXACT_UP_TO", 0),
    ):
        simindex.build(path, generate_topical_texts(300, words=400), dim=4, window=1, min_count=1)


def build_words_only(path):
    index = simindex.build(path, TICKETS, words_only=True, dim=8, word_lists=[["zeppelin"]])
    with index.writer() as writer:
        writer.replace({"pw": "password"})


def build_imported(path):
    (vectors := path.with_suffix(".vec")).write_text(WORD_VECTORS_2D, "utf-8")
    texts = ["Die Drucker brauchen toner. Kein paper mehr.", "Neue ink kaufen."]
    index = simindex.build(path, texts, vectors=vectors, language="de", split="sentence")
    vectors.unlink()
    with index.writer() as writer:
        writer.upsert(["Das tray klemmt. Bitte öffnen."])


def build_encoder(path):
    texts = ["red ink", Document("paper tray\nred paper", "two", split="line"), "", "tray"]
    index = simindex.build(path, texts, encoder=write_model(path.parent / "model"))
    with index.writer() as writer:
        writer.upsert([Document("ink tray\n\nphysician", "late", split="paragraph"), "?"])
        writer.delete(["2"])


def build_emoji(path):
    """In format 1, a line with only emoji is not a passage."""
    texts = [Document("red ink\n🚀\npaper tray", "stored", split="line"), "tray"]
    index = simindex.build(path, texts, encoder=path.parent / "model")
    with index.writer() as writer:
        writer.upsert([Document("ink tray\n🚀\nphysician", "late", split="line")])


def collect_results(index):
    info, words = index.info, list(index.words)
    results = {
        "info": info | {"path": None},
        "words": words,
        "vectors": index.vectors.tolist(),
        "norms": index.norms.tolist(),
        "neighbors": {word: index.most_similar(word, topn=3, exact=True) for word in words[:20]},
    }
    if info["vectors"] == "trained":
        for name in ("cooccurrence", "ppmi"):
            matrix = getattr(index, name).tocoo()
            results[name] = [array.tolist() for array in (matrix.row, matrix.col, matrix.data)]
    if not info["words_only"]:
        results["documents"] = [
            [document.text, document.id, document.metadata] for document in index.documents.values()
        ]
        # WMD returns every nonblank passage.
        hits = index.search(words[0], 10**4, mode="wmd", correct=False)
        results["passages"] = sorted([hit.id, *hit.span] for hit in hits)
    if info["encoder"]:
        hits = index.search("red tray", 99, mode="vector", correct=False)
        results["red tray"] = [[hit.id, hit.text, hit.score] for hit in hits]
    return results


BUILDERS = [
    build_journal,
    build_merged,
    build_second_lists,
    build_words_only,
    build_imported,
    build_encoder,
    build_emoji,
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for build in BUILDERS:
            build(path := directory / f"{build.__name__.removeprefix('build_')}.h5")
            results = collect_results(simindex.open(path))
            assert results["info"]["format_version"] == 1, "run this with the old release"
            path.with_suffix(".json").write_text(json.dumps(results))
        with zipfile.ZipFile(Path(__file__).with_name("format-1.zip"), "w") as archive:
            for path in sorted(filter(Path.is_file, directory.rglob("*"))):
                archive.write(path, path.relative_to(directory), zipfile.ZIP_DEFLATED, 9)
