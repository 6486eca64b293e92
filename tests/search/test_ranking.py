"""The effect of each feature of the hybrid score, and a floor on their combined quality."""

import importlib
import inspect
import math
from collections import Counter

import numpy as np
import pytest

import simindex
from tests.corpora import generate_topical_texts, get_integer_ids

FILLER_TEXTS = ["the lamp is bright", "a desk of oak", "green tea leaves", "rain in the hills"]
WORD_VECTORS = "4 3\nprinter 1 0 0\nplotter 0.95 0.3 0\nbanana 0 0 1\njam 0 1 0\n"


def get_signal_by_id(index, query, name):
    return {int(hit.id): hit.signals[name] for hit in index.search(query, 100, explain=True)}


def test_alignment_ranks_word_over_inflection_over_related_word(make_index, tmp_path):
    (path := tmp_path / "words.vec").write_text(WORD_VECTORS)
    index = make_index(["banana jam", "plotter jam", "printers jam", "jam printer"], vectors=path)
    alignment = get_signal_by_id(index, "printer jam", "alignment")
    assert alignment[0] < alignment[1] < alignment[2] < alignment[3]
    assert get_integer_ids(index.search("printer jam"))[2:] == [1, 0]


def test_wording_is_the_cubed_tf_idf_cosine(make_index):
    texts = ["red fox", "red fox den", "red red hen", "fox den cub hole", *["lamp"] * 4]
    document_frequencies = Counter(word for text in texts for word in set(text.split()))
    idfs = {
        word: math.log(1 + (len(texts) - frequency + 0.5) / (frequency + 0.5))
        for word, frequency in document_frequencies.items()
    }

    def compute_unit_tf_idf(text):
        log_tfs = {word: 1 + math.log(count) for word, count in Counter(text.split()).items()}
        vector = np.array([log_tfs.get(word, 0) * idf for word, idf in idfs.items()])
        return vector / np.linalg.norm(vector)

    cosines = np.array(list(map(compute_unit_tf_idf, texts[:4]))) @ compute_unit_tf_idf("fox red")
    wording = get_signal_by_id(make_index(texts), "fox red", "wording")
    assert [wording[id] / wording[0] for id in range(4)] == pytest.approx(cosines**3, rel=1e-4)


def test_topic_prefers_passages_on_the_query_topic(make_index):
    texts = generate_topical_texts(600)
    index, on_topic_scores, off_topic_scores = make_index(texts, dim=16), [], []
    for topic in range(10):
        # Texts n and n + 10 share a topic. The extra word retrieves candidates from another.
        query = f"{texts[topic]} {texts[topic + 1].split()[0]}"
        for id, score in get_signal_by_id(index, query, "topic").items():
            (on_topic_scores if id % 10 == topic else off_topic_scores).append(score)
    assert np.mean(on_topic_scores) > 2 * np.mean(off_topic_scores) > 0


def test_proximity_prefers_adjacent_words_in_query_order(make_index):
    texts = ["paper one two three four five jam", "one two jam paper three four five"]
    index = make_index([*texts, "one two paper jam three four five", *FILLER_TEXTS])
    proximity = get_signal_by_id(index, "paper jam", "proximity")
    assert 0 == proximity[0] < proximity[1] < proximity[2]
    assert get_integer_ids(index.search("paper jam", 3)) == [2, 1, 0]


def test_context_prefers_the_document_that_matches_the_query(make_index):
    off_topic = "Empty the tray. The lamp is bright. The desk is oak."
    on_topic = "Empty the tray. A printer needs paper. Open the printer."
    index = make_index([off_topic, on_topic, *FILLER_TEXTS], split="sentence")
    all_hits = index.search("printer tray", explain=True)
    hits = [hit for hit in all_hits if hit.text == "Empty the tray."]
    assert get_integer_ids(hits) == [1, 0]
    assert hits[0].signals["context"] > hits[1].signals["context"]


def test_oversized_document_provides_no_context(make_index, monkeypatch):
    monkeypatch.setattr("simindex.codecs.passages._MAX_COHERENT_PASSAGE_COUNT", 50)
    lines = generate_topical_texts(60)
    index = make_index(["\n".join(lines), "a note"], split="line", dim=8)
    assert "context" not in index.search(lines[0], explain=True)[0].signals


@pytest.fixture(scope="module")
def manual_index(make_index, tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    pages = {
        "a": "# See also\n\nCreate index. Drop table. Alter user.",
        "b": "# Creating indexes\n\nAn index speeds up reads. Create one for each key.",
        "c": "# Create index\n\nAn index speeds up reads. Create one for each key.",
        "d": "# Upkeep\n\n## Backups\n\nRun it nightly.\n\n## Vacuum\n\nRun it nightly.",
    }
    for name, text in pages.items():
        (directory / f"{name}.md").write_text(text)
    return make_index(simindex.read(directory))


def test_labels_rank_exact_title_first_and_list_item_last(manual_index):
    hits = manual_index.search("create index", per_document=True, explain=True)
    assert [hit.title for hit in hits] == ["Create index", "Creating indexes", "See also"]
    assert hits[0].signals["labels"] > hits[1].signals["labels"] > hits[2].signals["labels"]


def test_title_match_outranks_text_match(make_index):
    rows = [("Oak desk", "Has room for a lamp"), ("Lava lamp", "Wax floats in oil"), ("Rug", "")]
    index = make_index([{"title": title, "text": text} for title, text in rows])
    assert get_integer_ids(index.search("lamp"))[:2] == [1, 0]
    with index.writer() as writer:
        writer.upsert(["a plain rug for the hall"])
    assert get_integer_ids(index.search("rug"))[:2] == [2, 3]


def test_heading_distinguishes_equal_passages(manual_index):
    for heading in ("Backups", "Vacuum"):
        assert manual_index.search(f"run {heading} nightly")[0].section.endswith(heading)


def test_hybrid_per_document_returns_each_document_once(make_index):
    lines = generate_topical_texts(600)
    index = make_index(["\n".join(lines[id::60]) for id in range(60)], split="line", dim=16)
    for id in range(10):
        query = max(lines[id::60], key=len)
        hits = index.search(query, 15, per_document=True)
        assert len(set(get_integer_ids(hits))) == len(hits) >= 6
        assert (hits[0].id, hits[0].text) == (str(id), query)
        assert index.search(query, 4, per_document=True) == hits[:4]


# Model-labelled: what someone might ask, and the function of Python's library that answers it.
QUESTIONS = {
    "remove a folder and all that is in it": "shutil.rmtree",
    "how much disk space is used": "shutil.disk_usage",
    "find the path of a command": "shutil.which",
    "unpacking archives": "shutil.unpack_archive",
    "size of the terminal window": "shutil.get_terminal_size",
    "strip common leading whitespace from lines": "textwrap.dedent",
    "truncate text to a width": "textwrap.shorten",
    "middle value of numbers": "statistics.median",
    "most common value in data": "statistics.mode",
    "sample standard deviation": "statistics.stdev",
    "slope and intercept": "statistics.linear_regression",
    "shuffling a list in place": "random.shuffle",
    "pick a random element": "random.choice",
    "temporary directory creation": "tempfile.mkdtemp",
    "paths that match a wildcard pattern": "glob.glob",
    "pop the smallest item from a heap": "heapq.heappop",
    "merging sorted inputs": "heapq.merge",
    "least recently used cache": "functools.lru_cache",
    "serialize an object to a JSON string": "json.dumps",
    "escape special characters for a shell": "shlex.quote",
    "is it a leap year": "calendar.isleap",
    "closest good matches for a word": "difflib.get_close_matches",
    "greatest common divisor": "math.gcd",
    "square roots": "math.sqrt",
    "walk a directory tree": "os.walk",
    "current working directory": "os.getcwd",
    "join a base url and a relative url": "urllib.parse.urljoin",
    "run a command and return its output": "subprocess.check_output",
    "deep copies of objects": "copy.deepcopy",
    "random password token that is safe in urls": "secrets.token_urlsafe",
}


def test_each_mode_reaches_its_mrr_floor_on_standard_library_docstrings(make_index):
    docstrings = {}
    for module_name in {answer.rpartition(".")[0] for answer in QUESTIONS.values()}:
        for name, value in vars(importlib.import_module(module_name)).items():
            if callable(value) and not name.startswith("_") and (text := inspect.getdoc(value)):
                docstrings[f"{module_name}.{name}"] = text
    index = make_index([{"id": id, "text": text} for id, text in sorted(docstrings.items())])

    def compute_mrr(mode):
        reciprocal_ranks = []
        for question, answer in QUESTIONS.items():
            ids = [hit.id for hit in index.search(question, mode=mode)]
            reciprocal_ranks.append(1 / (1 + ids.index(answer)) if answer in ids else 0)
        return np.mean(reciprocal_ranks)

    # The floors leave a margin for docstrings that differ between Python versions.
    assert compute_mrr("hybrid") >= 0.75
    assert compute_mrr("keyword") >= 0.7
    assert compute_mrr("vector") >= 0.55
