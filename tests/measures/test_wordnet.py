import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations_with_replacement, product

import nltk.data
import pytest

from simindex import measures
from simindex.errors import FormatError, MissingFileError, NotFoundError
from simindex.measures import wordnet_reader
from tests.network import socket_addresses  # noqa: F401


@pytest.fixture(scope="module")
def reader():
    try:
        with wordnet_reader.open_wordnet(None) as wordnet:
            return wordnet
    except MissingFileError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


def test_known_paths_and_similarities(reader):
    assert measures.wordnet_path("nickel", "coin") == ["nickel", "coin"]
    assert measures.wordnet_path("Nickels", "dime") == ["Nickels", "coin", "dime"]
    assert measures.path_similarity("nickel", "coin") == 0.5
    assert (
        measures.path_similarity("car", "automobile")
        == measures.wu_palmer_similarity("dog", "dog")
        == 1
    )
    assert measures.wu_palmer_similarity("dog", "cat") == pytest.approx(6 / 7)


def test_unconnected_words_score_zero(reader):
    assert measures.wordnet_path("quickly", "coin") == []
    assert (
        measures.path_similarity("quickly", "coin")
        == measures.wu_palmer_similarity("quickly", "coin")
        == 0
    )


def test_path_lengths_agree_with_nltk(reader):
    words = ["nickel", "money", "dog", "Paris", "eat", "devour", "green", "printer"]
    for a, b in combinations_with_replacement(words, 2):
        senses = product(reader.synsets(a), reader.synsets(b))
        expected = max(
            first.path_similarity(second, simulate_root=False) or 0 for first, second in senses
        )
        assert measures.path_similarity(a, b) == pytest.approx(expected)


def test_synonyms_and_hypernyms(reader):
    assert measures.synonyms("Car")[:2] == ["auto", "automobile"]
    assert "coin" in measures.hypernyms("nickel")
    assert "national capital" in measures.hypernyms("Paris")
    assert "frozen dessert" in measures.hypernyms("ice cream")


@pytest.mark.parametrize("word", ["zzqx", ""])
def test_an_unknown_word_is_named(reader, word):
    with pytest.raises(NotFoundError, match=repr(word)):
        measures.path_similarity("coin", word)


def test_threads_share_the_reader(reader):
    words = ["tree", "river", "hammer", "violin", "soup", "lawyer", "cloud", "shoe"]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda word: measures.wu_palmer_similarity(word, "bank"), words))
    assert measures.pairwise(measures.wu_palmer_similarity, ["bank"], words).tolist() == [threaded]


@pytest.fixture
def nltk_directory(tmp_path, monkeypatch):
    """An empty directory for nltk's data, on a machine with no other WordNet."""
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    monkeypatch.setattr(wordnet_reader, "SYSTEM_DIRECTORY", tmp_path / "absent")
    monkeypatch.setattr(wordnet_reader, "_load_reader", wordnet_reader._load_reader.__wrapped__)
    monkeypatch.delenv("WNSEARCHDIR", raising=False)
    return tmp_path


@pytest.fixture
def files():
    files = {
        name: ""
        for part in ("noun", "verb", "adj", "adv")
        for name in (f"data.{part}", f"index.{part}", f"{part}.exc")
    }
    files["data.noun"] = "00000000 03 n 02 ink 0 toner 0 000 | what a printer uses\n"
    files["index.noun"] = "ink n 1 0 1 0 00000000\n"
    return files


@pytest.mark.parametrize("is_explicit", [False, True])
def test_symbolic_links_are_followed(nltk_directory, files, tmp_path_factory, is_explicit):
    target_directory = tmp_path_factory.mktemp("target_directory")
    directory = (
        tmp_path_factory.mktemp("links") if is_explicit else nltk_directory / "corpora/wordnet"
    )
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (target_directory / name).write_text(text)
        (directory / name).symlink_to(target_directory / name)
    assert measures.synonyms("ink", folder=directory if is_explicit else None) == ["toner"]
    assert nltk.data.path == [str(nltk_directory)]


def test_nltks_zip_is_read_offline(nltk_directory, files, socket_addresses):  # noqa: F811
    (nltk_directory / "corpora").mkdir()
    with zipfile.ZipFile(nltk_directory / "corpora/wordnet.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(f"wordnet/{name}", text)
    assert measures.synonyms("ink") == ["toner"]
    assert socket_addresses == []


def test_a_missing_wordnet_is_not_downloaded(nltk_directory, socket_addresses):  # noqa: F811
    with pytest.raises(MissingFileError, match="apt-get install wordnet-base"):
        measures.synonyms("ink")
    assert socket_addresses == []


def test_an_incomplete_directory_is_reported(nltk_directory):
    (nltk_directory / "data.noun").touch()
    with pytest.raises(FormatError, match=r"data\.adj"):
        measures.synonyms("ink", folder=nltk_directory)
