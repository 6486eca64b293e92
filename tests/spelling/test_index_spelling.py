"""Spelling through a built index: its corpus, its word lists and its rules."""

import pytest

import simindex
from simindex.errors import InputError
from simindex.spelling import checker
from tests.corpora import SUPPORT_TEXTS


@pytest.fixture(scope="module")
def index(make_index):
    return make_index([*SUPPORT_TEXTS, *["Die Rechnung fehlt", "Die Größe passt"] * 5])


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Printer is ofline, again!", "Printer is offline, again!"),
        ("invoce for order AB-7731", "invoice for order AB-7731"),
        ("PASWORD", "PASSWORD"),
        ("resetmypassword", "reset my password"),
        ("pass word", "password"),
        ("Kubernetes pod", "Kubernetes pod"),
        ("Die Rechnnug fehlt", "Die Rechnung fehlt"),
        ("Groesse", "Größe"),
    ],
)
def test_correct_uses_the_corpus_vocabulary(index, typed, expected):
    assert index.correct(typed).text == expected


def test_suggest_many_equals_suggest_and_complete_ignores_case(index):
    words = ["pasword", "", "Printr", "E404"]
    assert index.suggest_many(words, 2) == [index.suggest(word, 2) for word in words]
    assert index.complete("Passw") == ["password"]


def test_rules_persist_after_reopening(make_index):
    built = make_index(
        SUPPORT_TEXTS, protected=["Kubernetes", "Printr"], replacements={"pw": "password"}
    )
    updated = make_index(SUPPORT_TEXTS)
    with updated.writer() as writer:
        writer.protect(["Kubernetes", "Printr"])
        writer.replace({"pw": "password"})
    for index in built, updated, simindex.open(built.path), simindex.open(updated.path):
        assert index.correct("Kubernetes pw printr").text == "Kubernetes password printr"
        assert index.search("pw").corrected == "password"


def test_listed_words_are_valid_but_not_searchable(make_index):
    index = make_index(SUPPORT_TEXTS, word_lists=[["printed"], {"scanner": 9}])
    assert index.correct("printed scaner").text == "printed scanner"
    assert "scanner" not in index.words
    for mode in ("hybrid", "keyword", "vector", "wmd"):
        assert index.search("scanner", mode=mode) == []


def test_index_builds_from_only_a_symspell_dictionary(make_index, tmp_path):
    (path := tmp_path / "words.txt").write_text("the 23135851162\nhouse 231310420\nhorse 9000\n")
    for word_lists in path, str(path), [path], [str(path)]:
        index = make_index(word_lists=word_lists)
        assert index.correct("Teh hoose").text == "The house"
    assert index.complete("ho") == ["house", "horse"]
    assert index.search("house") == []
    with pytest.raises(KeyError, match="no word vectors"):
        index.most_similar("house")


@pytest.mark.parametrize("container", [list, set, iter])
def test_index_builds_from_an_iterable_of_words(make_index, container):
    index = make_index(word_lists=container(["Apple", "pear", "node.js"]))
    assert index.suggest("aple")[0].word == "apple"


def test_existing_path_makes_all_strings_paths(make_index, tmp_path):
    (path := tmp_path / "words.txt").write_text("pear\n")
    with pytest.raises(FileNotFoundError, match="apple"):
        make_index(word_lists=[str(path), "apple"])


def test_check_refuses_a_text_with_too_many_findings(index, monkeypatch):
    monkeypatch.setattr(checker, "MAX_FINDINGS", 5000)
    assert len(index.check("the pasword " * 5000)) == 5000
    with pytest.raises(InputError, match="limit of 5,000"):
        index.check("the pasword " * 5001)
