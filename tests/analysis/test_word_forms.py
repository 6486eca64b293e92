"""Spelling variants that must match each other, tested through the public API."""

import pytest

# The query, the document, and its highlighted text.
FORMS = {
    "en": [
        ("quick note sync", "QuickNoteSync plugin", "QuickNoteSync"),
        ("FastMailMerge", "Run the fast mail merge", "fast mail merge"),
        ("photo shop", "Photoshop licence", "Photoshop"),
        ("powerpoint", "Slides in power point", "power point"),
        ("antivirus", "Anti-Virus renewal", "Anti-Virus"),
        ("wifi", "The wi-fi drops", "wi-fi"),
        ("e-book", "An ebook reader", "ebook"),
        ("1000", "It costs 1,000 dollars", "1,000"),
        ("25,000", "Over 25000 visitors", "25000"),
        ("NOVA", "N.O.V.A. 3 for tablets", "N.O.V.A"),
        ("U.N.C.L.E.", "The man from UNCLE", "UNCLE"),
        ("phd", "She has a Ph.D. in physics", "Ph.D"),
        ("2290", "Call 555.014.2290 today", "555.014.2290"),
        ("(555) 867-5309", "Dial 555.867.5309", "555.867.5309"),
        ("0207946018", "Fax 020-794-6018", "020-794-6018"),
        ("4.12", "Fixed in 4.12.7", "4.12.7"),
        ("19045", "Windows 10.0.19045", "10.0.19045"),
        ("v8.3", "Since 8.3.1", "8.3.1"),
        ("310", "اتاق ۳۱۰", "۳۱۰"),
        ("٤٢٧", "Room 427", "427"),
        ("🚀", "Deploy done 🚀", "🚀"),
        ("👍🏽", "Agreed👍", "👍"),
        ("segfault", "worker: \x1b[1;31mSEGFAULT\x1b[0m", "SEGFAULT"),
    ],
    "tr": [
        ("kırmızı elma", "KIRMIZI ELMA", "KIRMIZI ELMA"),
        ("IŞIKLARI", "ışık yanıyor", "ışık"),
        ("kitap", "KİTAPLARI OKU", "KİTAPLARI"),
        ("istanbul", "İSTANBUL BOĞAZI", "İSTANBUL"),
    ],
    "ko": [
        ("책", "책을 읽는다", "책을"),
        ("물을", "물이 차갑다", "물이"),
        ("학교", "학교에서는 조용히", "학교에서는"),
        ("api", "API를 호출한다", "API를"),
    ],
    "ja": [("りんご", "リンゴを買った", "リンゴ"), ("ネコ", "ねこがいる", "ねこ")],
}
# Near misses. They are indexed first, so that they would win a tie.
DISTRACTORS = {
    "en": [
        "A quick word",
        "A note on the door",
        "The shop is closed",
        "A photo of the lake",
        "Power is out",
        "A good point",
        "Send mail",
        "Call 555.014.1111 now",
        "Page 1 of 7,000",
        "Since 4.13.12",
        "Up to 12.4",
        "A book",
        "Deploy failed 🔥",
    ],
    "tr": ["yeşil elma", "mavi deniz", "kırmızı araba"],
    "ko": ["신문을 읽는다", "사과가 맛있다"],
    "ja": ["みかんを買った", "ごはんがある"],
}


@pytest.fixture(scope="module", params=["built", "added"])
def indexes(request, make_index):
    by_language = {}
    for language, forms in FORMS.items():
        texts = [text for _, text, _ in forms]
        initial_texts = texts if request.param == "built" else []
        by_language[language] = make_index(DISTRACTORS[language] + initial_texts, language=language)
        if not initial_texts:
            with by_language[language].writer() as writer:
                writer.upsert(texts)
    return by_language


@pytest.mark.parametrize(
    ("language", "query", "text", "highlighted"),
    [(language, *form) for language, forms in FORMS.items() for form in forms],
)
def test_variant_ranks_first_and_is_highlighted(indexes, language, query, text, highlighted):
    for options in ({}, {"mode": "keyword"}, {"match": "all"}):
        best, *others = indexes[language].search(query, **options)
        assert best.text == text, options
        assert all(other.score < best.score for other in others), options
        assert " ".join(text[start:end] for start, end in best.matches) == highlighted, options


@pytest.mark.parametrize("query", ["4.11", "4.12.9", "4.12.4", "1,001", "555.014.2291"])
def test_different_number_does_not_match(indexes, query):
    assert indexes["en"].search(query, match="all") == []


def test_query_word_is_split_only_if_its_parts_are_adjacent(indexes):
    assert indexes["en"].search("notebook", mode="keyword", correct=False) == []
