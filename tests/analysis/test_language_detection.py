"""Automatic languages, and indexes with several of them."""

import itertools

import pytest

import simindex
from simindex.analysis.corpus_languages import detect_corpus_languages
from simindex.analysis.language_detection import detect_language
from simindex.analysis.tokenizer import tokenize

SENTENCES = {
    "en": [
        "The shop is on the corner of the street where we used to live",
        "They grow corn and wheat in the fields that lie behind the farm",
        "Many soldiers would die in the war before it was over",
        "She had been reading about the printers in our new office",
    ],
    "de": [
        "Die Kinder spielen am Abend mit ihrem Hund in dem großen Garten",
        "Das Wetter war gestern so schlecht, dass wir zu Hause geblieben sind",
        "Die alten Häuser der Stadt werden von einer Firma renoviert",
        "Ich habe den Zug verpasst und bin deshalb mit dem Fahrrad gefahren",
    ],
    "es": [
        "El gato duerme en la cocina cuando hace mucho frío por la noche",
        "Los niños tienen una imaginación que sorprende a sus padres",
        "Mañana vamos a comprar las entradas para el concierto del sábado",
    ],
    "ru": ["Вечером мы долго гуляли по старому городу и говорили о книгах"],
    "zh": ["他们昨天晚上一起去看了一部关于历史的电影"],
    "ja": ["私は毎朝コンピューターで新しいニュースを読んでいます"],
}


def detect_rows(rows):
    return detect_corpus_languages(list(map(tokenize, rows)))


def search_texts(index, query, **options):
    return [hit.text for hit in index.search(query, mode="keyword", correct=False, **options)]


@pytest.mark.parametrize("language", SENTENCES)
def test_language_of_text_and_corpus(language):
    detection = detect_language(SENTENCES[language][0])
    assert (detection.language, detection.confidence > 0.9) == (language, True)
    assert detect_rows(SENTENCES[language]) == (language,)


def test_restricted_detection_and_text_without_evidence():
    assert detect_language("mit dem", ["en", "de"]).language == "de"
    assert detect_language("12345", ["fr", "en"]) == ("fr", 0.5)
    assert detect_language("12345 \ud800") == ("und", 0)


def test_names_and_code_are_english():
    first_names = ["José", "Jürgen", "Giulia", "Pieter", "François", "Małgorzata"]
    last_names = ["de la Cruz", "von Stein", "di Marco", "van Dijk", "Lefèvre", "Kowalska"]
    assert detect_rows(map(" ".join, itertools.product(first_names, last_names))) == ("en",)
    assert detect_rows(["del buf[idx]", "var el = doc.getElementById(id)", "XR-200"]) == ("en",)
    assert detect_rows([]) == ("en",)


def test_language_must_have_the_script_of_the_text():
    georgian = "ეს ველი აუცილებელია და მისი მნიშვნელობა უნდა იყოს სწორი"
    assert detect_rows([georgian, *georgian.split()]) == ("en",)


def test_short_rows_are_identified_together():
    nouns = ["Tasche", "Schuhe", "Jacke", "Mütze", "Hose"]
    details = ["für Kinder", "aus Leder", "mit Reißverschluss", "zum Wandern"]
    assert detect_rows(map(" ".join, itertools.product(nouns, details))) == ("de",)


def test_quotation_adds_no_language():
    assert detect_rows(SENTENCES["en"] * 10 + SENTENCES["es"][:1]) == ("en",)
    assert detect_rows(SENTENCES["en"] * 10 + SENTENCES["es"]) == ("en", "es")


def test_auto_equals_naming_the_language(tmp_path):
    detected = simindex.build(tmp_path / "auto.h5", SENTENCES["es"])
    named = simindex.build(tmp_path / "es.h5", SENTENCES["es"], language="es")
    assert (detected.info["language"], detected.info["auto_language"]) == (["es"], True)
    assert (detected.vectors == named.vectors).all()
    for query in "gatos", "la imaginacion del niño":
        actual, expected = (
            [(hit.id, hit.score) for hit in index.search(query)] for index in (detected, named)
        )
        assert actual == expected != []


@pytest.mark.parametrize(
    ("language", "expected"), [("auto", [["de"], ["de", "es"]]), ("en", [["en"], ["en"]])]
)
def test_retraining_detects_again_unless_named(tmp_path, language, expected):
    index, actual = simindex.build(tmp_path / "index.h5", language=language), []
    for code in "de", "es":
        with index.writer() as writer:
            writer.upsert(SENTENCES[code])
        actual.append(simindex.open(index.path).info["language"])
    assert actual == expected


def test_auto_cannot_be_combined_with_codes(tmp_path):
    with pytest.raises(ValueError, match="not both"):
        simindex.build(tmp_path / "index.h5", ["text"], language="auto,de")


@pytest.mark.parametrize("is_appended", [False, True])
@pytest.mark.parametrize("languages", ["en,de", "de,en"])
def test_languages_do_not_interfere(tmp_path, languages, is_appended):
    english, german = SENTENCES["en"], SENTENCES["de"]
    texts = ["Hello"] if is_appended else english + german
    index = simindex.build(tmp_path / "index.h5", texts, language=languages, auto_retrain=False)
    if is_appended:
        with index.writer() as writer:
            writer.upsert(english + german)
    # The German stemmer would reduce corner to corn, and printer to print.
    assert search_texts(index, "corn") == [english[1]]
    assert search_texts(index, "corners") == [english[0]]
    assert search_texts(index, "Häusern")[0] in german[1:3]
    # In German, "war" is a stop word.
    assert search_texts(index, "war soldiers", match="all") == [english[2]]
    assert search_texts(index, "war corn", match="all") == []


@pytest.mark.parametrize("word", ["ticket", "order", "note", "item", "page"])
def test_rows_that_repeat_one_word_get_the_default_language(make_index, word):
    assert make_index([f"{word} {number}" for number in range(30)]).info["language"] == ["en"]
