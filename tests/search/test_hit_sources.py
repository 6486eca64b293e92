"""A hit's path, line and context."""

import copy
import dataclasses
import pickle
import random
import shutil
from pathlib import Path

import pytest

import simindex
from simindex.errors import InputError

GUIDE = """---
title: Guide
---
# Setup

Unpack the plotter. Ask Dr. Smith for a key.
Connect the *cable*. Press the button.


## Care

Dust it weekly.
"""


@pytest.fixture
def index(project_directory):
    Path("docs/sub").mkdir(parents=True)
    Path("docs/sub/guide.md").write_text(GUIDE)
    Path("docs/ids.csv").write_text('id,text\nA,"Lamp is\nbroken"\n\nB,Scanner jams\n')
    Path("docs/rows.jsonl").write_text('{"text": "Modem hums"}\n\n{"text": "Router blinks"}\n')
    return simindex.build("docs.h5", simindex.read("docs"))


def find_lines(index):
    words = "unpack", "cable", "dust", "scanner", "modem"
    return [index.search(word, mode="keyword")[0].line for word in words]


def test_a_hit_has_its_path_and_line(index):
    hit = index.search("cable")[0]
    assert (Path(hit.path), hit.relative_path) == (Path("docs/sub/guide.md").resolve(), hit.id)
    assert (hit.as_dict()["path"], hit.as_dict()["line"]) == (hit.path, 7)
    assert index.search("scanner")[0].relative_path == "ids.csv"
    assert find_lines(index) == [6, 7, 12, None, None]


def test_a_text_from_no_file_has_neither(index):
    with index.writer() as writer:
        writer.upsert(["Stapler is empty"])
    hit = index.search("stapler")[0]
    assert (hit.path, hit.relative_path, hit.line) == (None, None, None)
    assert hit.get_context() == ("Stapler is empty", [(0, 7)])


def test_sync_updates_lines_that_only_moved_and_merges_keep_them(index):
    old_hit = index.search("dust")[0]
    old_ids = set(index.documents)
    Path("docs/sub/guide.md").write_text(GUIDE.replace("# Setup", "\n\n# Setup"))
    Path("docs/ids.csv").write_text('id,text\nB,Scanner jams\nA,"Lamp is\nbroken"\n')
    Path("docs/rows.jsonl").write_text('{"text": "Modem hums"}\n{"text": "Router blinks"}\n')
    assert index.sync("docs") == (0, 0, 0, 5)
    assert (find_lines(index), set(index.documents)) == ([8, 9, 14, None, None], old_ids)
    content = Path("docs.h5").read_bytes()
    index.sync("docs")
    assert Path("docs.h5").read_bytes() == content
    index.retrain()
    assert find_lines(index) == [8, 9, 14, None, None]
    index.close()
    assert (old_hit.line, old_hit.get_context().text) == (12, "Dust it weekly.")


def test_moved_lines_are_not_encoded_again(project_directory):
    encoded_texts = []

    def encode(texts):
        encoded_texts.extend(texts)
        return [[len(text), 1.0] for text in texts]

    Path("note.md").write_text("Lamp is broken")
    index = simindex.build("note.h5", simindex.read("note.md"), encoder=encode)
    Path("note.md").write_text("\n\nLamp is broken")
    encoded_texts.clear()
    assert index.sync("note.md") == (0, 0, 0, 1)
    assert encoded_texts == []
    assert index.search("lamp", mode="keyword")[0].line == 3


def test_an_inserted_row_does_not_rewrite_the_others(index):
    ids = list(index.documents)
    Path("docs/ids.csv").write_text('id,text\nC,Ink\nA,"Lamp is\nbroken"\n\nB,Scanner jams\n')
    index.sync("docs")
    assert list(index.documents) == [*ids, "C"]


def test_without_its_sources_an_index_gives_relative_paths(index):
    Path("store").mkdir()
    simindex.build("store/docs.h5", simindex.read("docs")).close()
    shutil.rmtree("docs")
    assert simindex.open("store/docs.h5").search("cable")[0].path == "sub/guide.md"


def test_the_context_has_whole_sentences_of_the_section(index):
    hit = index.search("cable")[0]
    body = "Unpack the plotter. Ask Dr. Smith for a key.\nConnect the cable. Press the button."
    assert hit.get_context() == (body, [(57, 62)])
    assert hit.get_context(len(body) - 1).text == body.removeprefix("Unpack the plotter. ")
    assert hit.get_context(55).text == "Connect the cable. Press the button."
    assert hit.get_context(10) == hit.snippet(10)
    assert hit.expand().line == 6
    with pytest.raises(InputError, match="size"):
        hit.get_context(0)


def test_copies_and_pickles_keep_the_location_and_the_context(index):
    hit = index.search("cable")[0]
    for clone in pickle.loads(pickle.dumps(hit)), copy.copy(hit), copy.deepcopy(hit):
        assert (clone, clone.path, clone.line, clone.expand().line) == (hit, hit.path, 7, 6)
        assert clone.get_context() == hit.get_context()
    assert dataclasses.asdict(hit)["text"] == hit.text


@pytest.mark.parametrize("split", ["sentence", "line", 12])
def test_lines_and_contexts_agree_with_a_long_file(project_directory, split):
    rng = random.Random(0)
    sentences = [
        " ".join(["Это", *rng.choices(["żółw", "printer", "𝒳ray"], k=rng.randint(2, 8))]) + "."
        for _ in range(2000)
    ]
    text = "".join(sentence + rng.choice([" ", "\n", "\n\n\n"]) for sentence in sentences)
    Path("long.txt").write_text(text, "utf-8")
    index = simindex.build("long.h5", simindex.read("long.txt"), split=split)
    for hit in rng.sample(index.search(None, len(sentences)), 100):
        assert hit.line == text.count("\n", 0, hit.span[0]) + 1
        context = hit.expand(size := len(hit.text) + rng.randint(70, 400))
        assert context.text == text[slice(*context.span)]
        assert context.span[0] <= hit.span[0] < hit.span[1] <= context.span[1]
        assert len(hit.text) < len(context.text) <= size
        assert (context.text[:3], context.text[-1]) == ("Это", ".")
