"""Parsing of word lists, and validation of spelling rules."""

import pytest

from simindex.errors import InputError, MissingFileError, StorageError
from simindex.spelling.rules import SpellingRules
from simindex.spelling.word_lists import read_word_list, read_word_lists


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Größe 12\ntoner 3\nink\n", "utf-8"),
        ("Größe\t12\r\n\r\n# office\r\ntoner\t3\r\nink", "utf-8-sig"),
        ('word;count\r\n"Größe";12\r\ntoner;3\r\nink;\r\n;\r\n', "utf-16"),
        ("größe 10\nGRÖßE 2\ntoner,3\nink 0\n", "utf-8"),
    ],
)
def test_word_list_file_is_read_in_any_encoding_and_delimiter(tmp_path, text, encoding):
    path = tmp_path / "words.txt"
    path.write_bytes(text.encode(encoding))
    assert read_word_list(path) == {"größe": 12, "toner": 3, "ink": 1}


def test_iterables_and_mappings_are_tokenized_and_summed():
    assert read_word_list(iter(["Toner", "well-known"])) == {"toner": 1, "well": 1, "known": 1}
    assert read_word_list({"Toner": 2, "toner": 3}) == {"toner": 5}


@pytest.mark.parametrize("line", ["toner many", "toner -3", "toner 1.5", "new york 12"])
def test_malformed_line_error_has_the_line_number(tmp_path, line):
    path = tmp_path / "words.txt"
    path.write_text(f"ink 3\n{line}\n")
    with pytest.raises(InputError, match=r"words\.txt, line 2"):
        read_word_list(str(path))


def test_invalid_word_lists_are_rejected(tmp_path):
    with pytest.raises(MissingFileError):
        read_word_list(tmp_path / "none.txt")
    with pytest.raises(StorageError):
        read_word_list(tmp_path)
    for source in (3, b"ink", [3], {"ink": -1}, {"ink": "3"}):
        with pytest.raises(InputError):
            read_word_list(source)


def test_newest_rule_for_a_word_takes_precedence():
    rules = SpellingRules().merge(["PW", "Kubernetes"], {"teh": "the"})
    assert rules.merge(["Teh"], {"pw": "password"}) == SpellingRules(
        frozenset({"Kubernetes", "Teh"}), {"pw": "password"}
    )


@pytest.mark.parametrize(
    ("protected", "replacements"),
    [
        ("Kubernetes", {}),
        ([""], {}),
        (["two words"], {}),
        ([3], {}),
        ([], [("pw", "password")]),
        ([], {"pw": ""}),
        ([], {"pw": None}),
        (["pw"], {"PW": "password"}),
    ],
)
def test_invalid_rules_are_rejected(protected, replacements):
    with pytest.raises(InputError):
        SpellingRules().merge(protected, replacements)


@pytest.mark.parametrize(("name", "text"), [("en.dic", "adaptation/MS\n"), ("en", "2\nink\nuse/D")])
def test_hunspell_dictionary_is_rejected(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="Hunspell"):
        read_word_list(tmp_path / name)


def test_strings_are_paths_only_if_all_can_be_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words").write_text("toner\n")
    (tmp_path / "custom.dic").write_text("ink\n")
    assert read_word_lists(["words"]) == {"toner": 1}
    assert read_word_lists(["words", "custom.dic"]) == {"toner": 1, "ink": 1}
    assert read_word_lists(["words", "letters"]) == {"words": 1, "letters": 1}
