"""A small index combined with the general dictionary: search, correction and checking."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

from simindex import Finding
from simindex.cli import main
from simindex.runtime import cache_files
from simindex.spelling import dictionaries, model
from simindex.spelling.dictionary_sources import Lexicon, _undo_case_folding
from simindex.spelling.markup import mask_markup
from tests.corpora import SUPPORT_TEXTS

TEXTS = [
    *SUPPORT_TEXTS,
    "I am satisfied whether or not you delete my card",
    "Export the ledger to QuickBooks",
    "Restart the kubernetes cluster",
    "Did you receive the parcel",
    "I did not recieve the refund",
]


@pytest.fixture(scope="module")
def index(make_index):
    return make_index(TEXTS)


def run_command(*arguments, text=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=text, catch_exceptions=False)


def test_dictionary_supplies_words_that_the_corpus_lacks(index):
    typed = ["definately", "acommodation", "weather", "colour", "color", "kubernets"]
    expected = ["definitely", "accommodation", "weather", "colour", "color", "kubernetes"]
    assert [suggestions[0].word for suggestions in index.suggest_many(typed, 1)] == expected
    assert index.correct("I was trully dissapointed").text == "I was truly disappointed"
    assert index.correct("a naïve café").changes == []
    assert index.correct("thank you verry mutch").text == "thank you very much"


def test_corpus_word_outranks_a_similarly_scored_dictionary_word(index, make_index):
    assert index.suggest("btter", 1)[0].word == "better"
    assert make_index(["butter on toast"] * 30).suggest("btter", 1)[0].word == "butter"


@pytest.mark.parametrize(
    "word", ["unsatisfied", "weather", "delta", "cart", "Przybylski", "wether", "zzqxv"]
)
def test_search_does_not_correct_valid_words_or_distant_names(index, word):
    assert index.search(word).corrected is None


@pytest.mark.parametrize(
    ("typed", "corrected_query", "hit_prefix"),
    [
        ("satisfeid", "satisfied", "I am"),
        ("kuber netes", "kubernetes", "Restart"),
        ("theparcel", "the parcel", "Did you"),
        ("quick books", None, "Export"),
    ],
)
def test_search_replaces_joins_and_splits_words(index, typed, corrected_query, hit_prefix):
    hits = index.search(typed)
    assert hits.corrected == corrected_query
    assert hits[0].text.startswith(hit_prefix)


def test_query_for_a_corpus_typo_is_expanded_with_its_correction(index):
    hits = index.search("recieve", mode="keyword")
    assert ({hit.text for hit in hits}, hits.corrected) == (set(TEXTS[-2:]), None)
    assert index.suggest("recieve")[0].word == index.correct("recieve").text == "receive"
    assert [hit.text for hit in index.search("receive", mode="keyword")] == [TEXTS[-2]]


def test_search_loads_the_dictionary_only_for_a_suspect_word(make_index, monkeypatch):
    loaded_languages = []

    def load_dictionary(language):
        loaded_languages.extend([language] if language else [])
        return dictionaries.load_dictionary(language)

    monkeypatch.setattr(model, "load_dictionary", load_dictionary)
    index = make_index(TEXTS)
    assert index.search("export the ledger")
    assert not loaded_languages
    assert index.search("ledgr").corrected == "ledger"
    assert loaded_languages == ["en"]


def test_dictionary_can_be_disabled(make_index):
    index = make_index(TEXTS, dictionary=False)
    assert "definitely" not in [suggestion.word for suggestion in index.suggest("definately")]
    assert index.check("pasword") == [Finding((0, 7), "pasword", ["password"])]


def test_foreign_corpus_is_not_corrected_to_english(make_index):
    text = (
        "Der Drucker druckt heute keine Rechnungen, weil die Patrone leer ist und niemand eine "
        "neue bestellt hat. Bitte schicken Sie uns morgen früh einen Techniker vorbei."
    )
    index = make_index([text] * 3)
    assert index.correct("Der Druker druckt schief").text == "Der Drucker druckt schief"
    assert not any(index.correct(word).changes for word in ("kaputt", "wichtig", "lieferung"))


@pytest.mark.parametrize("dictionary", [True, False])
def test_word_list_without_counts_does_not_join_common_words(make_index, dictionary):
    text = "See the log. It may be set on the client."
    words = ["seethe", "maybe", "seton", *text.replace(".", "").split()]
    index = make_index(["maybe the printer"] * 3, word_lists=words, dictionary=dictionary)
    assert index.correct(text).changes == []


def test_corrections_do_not_leak_filtered_or_deleted_words(make_index):
    rows = [
        {"id": str(number), "text": text, "tenant": "a"}
        for number, text in enumerate(SUPPORT_TEXTS)
    ]
    index = make_index([*rows, {"id": "b", "text": "Call Szczepanik", "tenant": "b"}])
    with index.writer() as writer:
        writer.upsert([{"id": "c", "text": "Call Wojtaszek", "tenant": "b"}])
    names = {"szczepanek": "szczepanik", "wojtaszk": "wojtaszek"}
    for typed, name in names.items():
        assert index.search(typed).corrected == index.suggest(typed)[0].word == name
        assert index.search(typed, where={"tenant": "a"}).corrected is None
    with index.writer() as writer:
        writer.delete(["b", "c"])
    for typed, name in names.items():
        assert index.search(typed).corrected is None
        assert name not in [
            suggestion.word for suggestion in index.suggest(typed) + index.suggest(name)
        ]
        assert index.complete(name[:4]) == []


def test_check_reports_spans_words_and_suggestions(index):
    text = "Teh printer is half-brokn, xqzvwk.\nReset the pass word on Kubernetes."
    findings = index.check(text, unknown=True)
    assert index.check(text) == [finding for finding in findings if finding.word != "xqzvwk"]
    assert [text[slice(*span)] for span, _, _ in findings] == [word for _, word, _ in findings]
    assert [(word, suggestions[:1]) for _, word, suggestions in findings] == [
        ("Teh", ["The"]),
        ("brokn", ["broken"]),
        ("xqzvwk", []),
        ("pass word", ["password"]),
    ]


@pytest.mark.parametrize(
    "markup",
    [
        "`xqzv wkpt` and ``xqzv wkpt vzxq``",
        "```sh\nxqzv wkpt\n```",
        "~~~\nxqzv wkpt\n~~~",
        "Run é:\n\n    xqzv wkpt\n    vzxq",
        "---\nxqzv: wkpt\n---",
        "[see](xqzv) [this][wkpt] {{ xqzv wkpt }}",
        '<a title="a xqzv b">see</a> <CODE class="a">xqzv wkpt</CODE> <!-- xqzv wkpt -->',
        "<!DOCTYPE html>\n\n    <pre>xqzv wkpt</pre> xqzv&eacute; &hellip;",
        "Title\n~~~~~",
    ],
)
def test_check_skips_code_and_markup(index, markup):
    text = f"{markup}\n\n|_ofline_| <b>pasword</b>" if "DOC" not in markup else f"{markup} ofline"
    assert len(mask_markup(text)) == len(text)
    assert [finding.word for finding in index.check(text, unknown=True)] == ["ofline", "pasword"][
        : 1 + ("DOC" not in text)
    ]


def test_check_command_finds_errors_in_indexed_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (docs := tmp_path / "docs").mkdir()
    (docs / "a.md").write_bytes("# Café\r\n\r\nIf the café is ofline, xqzvwk.\r\n".encode())
    (docs / "b.html").write_text(
        "<p>Ask Wojtaszek to restart nginx, a printer, the printer or a subprinter.</p>"
    )
    (docs / "code.py").write_text("print(x) # pasword")
    (tmp_path / "words").write_text("xqzvwk\n")
    assert run_command("build", "i.h5", "docs").exit_code == 0
    result = run_command("check", "i.h5", "docs", "--unknown")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (1, "2 findings in 2 files.")
    first, second = result.stdout.splitlines()
    assert first.startswith("docs/a.md:3:16: ofline -> offline")
    assert second == "docs/a.md:3:24: xqzvwk is unknown"
    assert run_command("check", "i.h5", "docs", "--exclude", "*.md").exit_code == 0
    assert (
        run_command("build", "i.h5", "docs", "--overwrite", "--word-list", "words").exit_code == 0
    )
    [finding] = map(
        json.loads,
        run_command("check", "i.h5", "docs/a.md", "--unknown", "--json").stdout.splitlines(),
    )
    assert finding.pop("suggestions")[0] == "offline"
    assert finding == {"file": "docs/a.md", "line": 3, "column": 16, "word": "ofline"}


def test_correct_command_skips_fenced_code_on_standard_input(index):
    text = "my pasword\n```sh\nreset pasword\n\n~~~\nofline\n```\nis ofline\n~~~\npasword"
    expected = text.replace("my pasword", "my password").replace("is ofline", "is offline")
    assert (
        run_command("correct", index.path, text=text).stdout == index.correct(text).text == expected
    )


@pytest.mark.parametrize("command", ["correct", "suggest"])
def test_file_path_is_rejected_as_a_text_argument(index, tmp_path, command):
    (path := tmp_path / "README.md").write_text("pasword")
    result = run_command(command, index.path, path)
    assert result.exit_code == 1
    assert "standard input" in result.stderr


def test_case_folding_of_wordfreq_is_reversed():
    assert _undo_case_folding(["δρόμοσ"], "el") == ["δρόμος"]
    assert _undo_case_folding(["flussstrasse"], "de") == [
        "flussstrasse",
        "flußstrasse",
        "flussstraße",
    ]


@pytest.fixture
def lexicon_reads(monkeypatch):
    """Replace the word lists with a small one, and record each language that is read."""
    languages = []

    def read_lexicon(language):
        languages.append(language)
        time.sleep(0.02)  # Lets concurrent loads overlap.
        return Lexicon({"ab": 1e-3, "cd": 1e-4}, {"ab"}, [("ab", "cd", 7)])

    monkeypatch.setattr(dictionaries, "read_lexicon", read_lexicon)
    monkeypatch.setattr(dictionaries, "_loaders", {})
    return languages


def test_dictionary_is_cached_and_a_damaged_file_is_rebuilt(tmp_path, monkeypatch, lexicon_reads):
    (tmp_path / "file").touch()
    unwritable_path, path = tmp_path / "file" / "tables", tmp_path / "cache" / "tables"

    def redirect_tables(name, get_paths=cache_files.get_cache_paths):
        return [unwritable_path, path] if name.endswith(".tables") else get_paths(name)

    for module in dictionaries, cache_files:
        monkeypatch.setattr(module, "get_cache_paths", redirect_tables)

    def reload_tables():
        dictionaries._loaders.clear()
        return [table.copy() for table in dictionaries.load_dictionary("sv")]

    expected = reload_tables()
    np.testing.assert_equal(reload_tables(), expected)
    assert lexicon_reads == ["sv"]
    for damaged in b"", path.read_bytes()[:-1], path.read_bytes()[:-1] + b"\xff":
        dictionaries._loaders.clear()  # Windows cannot truncate a mapped file.
        path.write_bytes(damaged)
        np.testing.assert_equal(reload_tables(), expected)
    assert len(lexicon_reads) == 4


def test_concurrent_threads_build_a_dictionary_once(monkeypatch, lexicon_reads):
    monkeypatch.setattr(dictionaries, "get_cache_paths", lambda name: [])
    monkeypatch.setattr(dictionaries, "write_entry", lambda name, content: None)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(dictionaries.load_dictionary, ["sv"] * 4)
    assert all(other is first for other in others)
    assert lexicon_reads == ["sv"]
