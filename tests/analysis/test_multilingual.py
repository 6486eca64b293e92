"""Word neighbors, search and spelling beyond English."""

import unicodedata

import pytest

from tests.corpora import get_integer_ids

GERMAN_TEXTS = [
    "Drucker drucken",
    "Taste drücken",
    "Druckertreiber fehlt",
    "Der Treiber ist alt",
    "Hauptstraße 5",
    "Die Größe der Rechnung",
    "Gruesse aus Muenchen",
    "Arbeitsplatz einrichten",
    "Platz für Arbeit",
]
# Two texts that differ in one word, and an unrelated one; those words; a query for the third.
SAMPLES = {
    "fr": ("le café est très chaud|le thé est très chaud|l'école ferme demain", "café thé écoles"),
    "ru": ("кошка пьёт молоко|собака пьёт молоко|принтер сломался", "кошка собака принтеры"),
    "tr": ("kedi süt içiyor|köpek süt içiyor|İstanbul büyük", "kedi köpek istanbul"),
    "el": ("γάτα πίνει γάλα|σκύλος πίνει γάλα|μεγάλος δρόμος", "γάτα σκύλος ΔΡΟΜΟΣ"),
    "hi": ("बिल्ली दूध पीती है|लड़की दूध पीती है|किताब मेज़ पर रखी", "बिल्ली लड़की किताबें"),
    "ar": ("قطة تشرب الحليب|بنت تشرب الحليب|قرأ أحمد الكِتَاب", "قطة بنت كتاب"),
    "zh": ("北京，很大的城市|上海，很大的城市|打印机坏了", "北京 上海 打印机"),
    "ja": ("東京、大きな都市|大阪、大きな都市|プリンターが壊れた", "東京 大阪 ﾌﾟﾘﾝﾀｰ"),
    "th": ("ปู กินข้าว|งู กินข้าว|เครื่องพิมพ์เสีย", "ปู งู พิมพ์"),
}


@pytest.fixture(scope="module", params=["de", "en,de"])
def german_index(request, make_index):
    return make_index(GERMAN_TEXTS, language=request.param)


@pytest.fixture(scope="module")
def mixed_index(make_index):
    texts = [text for sample, _ in SAMPLES.values() for text in sample.split("|")]
    return make_index(texts * 3, language=["en", *SAMPLES])


@pytest.mark.parametrize(
    ("query", "expected_id"),
    [
        ("drücken", 1),
        ("dru\u0308cken", 1),
        ("drucken", 0),
        ("Hauptstrasse", 4),
        ("HAUPTSTRASSE", 4),
        ("Groesse", 5),
        ("Grösse", 5),
        ("Grüße", 6),
        ("München", 6),
        ("Rechnungen", 5),
    ],
)
def test_german_spelling_variants_match(german_index, query, expected_id):
    assert get_integer_ids(german_index.search(query, 1, correct=False)) == [expected_id]


@pytest.mark.parametrize(
    ("query", "expected_ids"),
    [("Treiber", {2, 3}), ("Platz", {7, 8}), ("Tastentreiber", {1, 2, 3})],
)
def test_compounds_match_their_parts(german_index, query, expected_ids):
    assert (
        set(get_integer_ids(german_index.search(query, mode="keyword", correct=False)))
        >= expected_ids
    )


@pytest.mark.parametrize(
    ("code", "written", "typed"),
    [
        ("en", "cafés", "cafe"),
        ("en", "São", "sao"),
        ("en", "Lodz", "Łódź"),
        ("fr", "l'élève", "ELEVE"),
        ("fr", "cœur", "coeur"),
        ("tr", "ışık", "IŞIK"),
        ("ru", "ёлка", "елка"),
        ("ar", "أحمد", "احمد"),
        ("ko", "프린터가", "프린터"),
    ],
)
def test_diacritic_and_case_variants_match(make_index, code, written, typed):
    index = make_index(["other", written, typed], language=code)
    assert get_integer_ids(index.search(typed, 2, correct=False))[0] == 2
    assert sorted(get_integer_ids(index.search(typed, mode="keyword", correct=False))) == [1, 2]


def test_sharp_s_needs_no_language_setting(make_index):
    assert get_integer_ids(make_index(GERMAN_TEXTS).search("Hauptstrasse", 1, correct=False)) == [4]


@pytest.mark.parametrize("code", SAMPLES)
def test_similarity_and_search_in_monolingual_and_mixed_indexes(make_index, mixed_index, code):
    texts, (word, neighbor, query) = SAMPLES[code][0].split("|"), SAMPLES[code][1].split()
    for index in make_index(texts * 3, language=code), mixed_index:
        assert index.most_similar(word, topn=1)[0].word == neighbor
        for typed in query, unicodedata.normalize("NFD", query):
            for mode in ("hybrid", "keyword"):
                assert index.search(typed, mode=mode, correct=False)[0].text == texts[2]


@pytest.mark.parametrize(("query", "text"), [("坏", "打印机坏了"), ("壊", "プリンターが壊れた")])
def test_single_character_matches_inside_an_unspaced_run(mixed_index, query, text):
    assert mixed_index.search(query)[0].text == text


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("Принтре", "Принтер"), ("किताव", "किताब"), ("الحلبب", "الحليب"), ("demian", "demain")],
)
def test_typos_are_corrected_in_a_mixed_index(mixed_index, typed, expected):
    assert mixed_index.suggest(typed)[0].word == expected.lower()
    assert mixed_index.search(typed).corrected == expected


@pytest.mark.parametrize("text", ["打因机坏了", "プリソター", "เครื่องพิมเสีย"])
def test_scripts_without_spaces_are_never_corrected(mixed_index, text):
    assert mixed_index.correct(text).text == text
    assert mixed_index.search(text).corrected is None
