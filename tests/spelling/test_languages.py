"""Routing by language, foreign text, inflections and compounds."""

import pytest

from simindex.analysis.languages import get_language_codes
from simindex.spelling.dictionary_sources import DICTIONARY_LANGUAGES, _undo_case_folding
from tests.corpora import SUPPORT_TEXTS

SPANISH = "La imaginación de los animales tiene mucha importancia para el gato de mi vecina."
FOREIGN_TEXTS = [
    SPANISH,
    "Les utilisateurs doivent modifier la configuration du système avant le prochain exemple.",
    "La memoria degli animali ha una grande importanza nella vita di ogni giorno.",
]


@pytest.fixture(scope="module")
def english_index(make_index):
    return make_index(SUPPORT_TEXTS, language="en")


@pytest.fixture(scope="module")
def mixed_index(make_index):
    texts = [SPANISH, "La impresora no funciona desde ayer", *SUPPORT_TEXTS]
    return make_index(texts, language="es,en,ru")


@pytest.mark.parametrize("text", [*FOREIGN_TEXTS, "imaginación"])
def test_text_in_another_language_is_unchanged(english_index, text):
    assert english_index.correct(text).changes == english_index.check(text) == []


def test_foreign_quotation_is_unchanged_and_the_rest_is_corrected(english_index):
    english = "I would like to know why it is not possible for me to change my {} at the moment."
    text = f"{english.format('pasword')} {SPANISH} {SPANISH}"
    assert english_index.correct(text).text == text.replace("pasword", "password")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("recieve teh", "receive the"),
        (SPANISH, SPANISH),
        ("La impresroa no funciona", "La impresora no funciona"),
        ("Он сегодня опять опоздал на рабоут", "Он сегодня опять опоздал на работу"),
        (
            "No tengo mucha imaginacoin hoy. I did not recieve it.",
            "No tengo mucha imaginación hoy. I did not receive it.",
        ),
    ],
)
def test_each_sentence_is_corrected_in_its_own_language(mixed_index, typed, expected):
    assert mixed_index.correct(typed).text == expected


def test_words_and_queries_are_routed_by_language(mixed_index):
    rows = mixed_index.suggest_many(["definately", "impresroa", "gato"], 1)
    assert [row[0].word for row in rows] == ["definitely", "impresora", "gato"]
    assert mixed_index.search("impresroa").corrected == "impresora"
    assert mixed_index.search("pasword").corrected == "password"
    assert mixed_index.search("pato").corrected is None


def test_russian_inflections_stay_and_typos_are_corrected(make_index):
    texts = ["Он ел вместе с волками", "История советского союза"] * 3
    index = make_index(texts, language="ru")
    for text in "Они ели вилками", "Правила светского общества":
        assert index.correct(text).changes == []
    assert index.correct("Это ооочень странно").text == "Это очень странно"


def test_german_compounds_stay_and_typos_are_corrected(make_index):
    index = make_index(["Der Drucker druckt heute keine Rechnungen"], language="de")
    assert index.correct("Das Druckerwartungsfenster ist vieleicht offen").text == (
        "Das Druckerwartungsfenster ist vielleicht offen"
    )


def test_every_word_list_has_a_language_code():
    assert {"uk", "bg", "lv", "sr"} <= DICTIONARY_LANGUAGES <= set(get_language_codes())


def test_serbian_is_listed_in_both_scripts():
    assert _undo_case_folding(["ljubav", "džep"], "sr") == ["ljubav", "džep", "љубав", "џеп"]
