"""Scripts without spaces, accents, irregular endings, contractions and alphabetical order."""

import random

import pytest

import simindex
from simindex.analysis import tokenizer
from simindex.analysis.folding import create_collation_key
from simindex.analysis.terms import Analyzer
from simindex.analysis.tokenizer import tokenize

TEXTS = {
    "long": "很多年以後人們仍然記得第二次世界大戰給這個國家的城市和鄉村帶來的巨大變化",
    "parts": "世界大戰，第二次世界盃",
    "simplified": "第二次世界大战结束",
    "film": "我喜歡看電影",
    "film_simplified": "他们在北京看电影",
    "zurich": "Our branch in Zürich",
    "lodz": "A warehouse near Łódź",
    "greek": "Το γραφείο στην Αθήνα",
    "works": "The printer is working",
    "not": "The printer is not working",
    "cant": "I can't sign in",
    "didnt": "I didn't sign in",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    records = [{"id": id, "text": text} for id, text in TEXTS.items()]
    return simindex.build(tmp_path_factory.mktemp("variants") / "index.h5", records, language="en")


def search_ids(index, query, *arguments, **options):
    return [hit.id for hit in index.search(query, *arguments, **options)]


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
def test_whole_string_ranks_first(index, mode):
    hits = index.search("第二次世界大戰", mode=mode, explain=True)
    assert [hit.id for hit in hits[:3]] == ["long", "simplified", "parts"]
    assert 1 >= hits[0].score > hits[1].score > hits[2].score
    assert [sum(hit.signals.values()) for hit in hits] == pytest.approx([hit.score for hit in hits])
    assert search_ids(index, "第二次世界大戰", 1, offset=2, mode=mode) == ["parts"]
    batch = index.search_many(["第二次世界大战", "電影"], 1, mode=mode)
    assert [hits[0].id for hits in batch] == ["simplified", "film"]


def test_simplified_and_traditional_match_each_other(index):
    hits = index.search("电影", match="all")
    assert [hit.id for hit in hits] == ["film_simplified", "film"]
    assert hits[1].matches == [(4, 6)]
    assert search_ids(index, "電影", match="all") == ["film", "film_simplified"]


def test_older_tokenizer_version_keeps_its_terms(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tokenizer, "VERSION", 2)
        patch.setattr(Analyzer.__init__, "__defaults__", (2,))
        path = simindex.build(tmp_path / "old.h5", [TEXTS["film"], TEXTS["cant"]]).path
    old = simindex.open(path)
    [hit] = old.search("電", mode="keyword")
    assert (hit.text, hit.matches) == (TEXTS["film"], [(4, 5)])
    assert search_ids(old, "电影", match="all") == []
    old.retrain()
    assert search_ids(old, "电影", match="all") == ["0"]


def test_results_name_words_instead_of_bigrams(tmp_path):
    subjects, objects = ["学生", "先生", "友達"], ["コンピューター", "テレビ", "カメラ"]
    texts = [f"{subject}は{item}を使う" for subject in subjects for item in objects] * 3
    index = simindex.build(tmp_path / "index.h5", texts)
    words = {*subjects, *objects, "使う"}
    assert {word for word, _ in index.most_similar("学生")} == words - {"学生"}
    assert index.most_similar_many(["学生"]) == [index.most_similar("学生")]
    assert {word for cluster in index.cluster(3) for word in cluster.words} <= words
    assert {row.word for row in index.collocations("先生")} <= words
    assert not {"を使う", "コンピ", "ピューター"} & {phrase.text for phrase in index.phrases()}


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [("zur", "zurich"), ("zür", "zurich"), ("lod", "lodz"), ("αθην", "greek"), ("欢", "film")],
)
def test_prefix_may_omit_accents(index, prefix, expected):
    [hit] = index.search(prefix, prefix=True, match="all")
    assert hit.id == expected
    assert len(hit.matches) == 1


def test_negative_contractions(index):
    assert search_ids(index, "printer isn't working")[:2] == ["not", "works"]
    assert search_ids(index, "cannot sign")[:2] == ["cant", "didnt"]
    assert search_ids(index, "did not sign", match="all") == ["cant", "didnt"]
    assert search_ids(index, '"didn\'t sign"', syntax=True) == ["didnt"]


@pytest.mark.parametrize(
    ("language", "pairs"),
    [
        ("pt", "cartão:cartões cartao:cartões pão:pães irmão:irmãos animal:animais papel:papéis"),
        ("pt", "lençol:lençóis homem:homens fácil:fáceis possível:possíveis azul:azuis"),
        ("pt", "mãe:mães herói:heróis ação:ações"),
        ("ar", "مصطفى:مصطفي مستشفى:مستشفي المدرسة:المدرسه كتاب:کتاب"),
        ("fa", "کتابی:كتابي"),
    ],
)
def test_word_forms_share_a_term(language, pairs):
    analyze = Analyzer((language,), None).analyze_word
    for query, word in (pair.split(":") for pair in pairs.split()):
        assert analyze(query)[0] in analyze(word), (query, word)


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en", "adams æsop ärger azur émile ezra łada lis øre ozone zimmer"),
        ("pl", "lis luty łada łuczak nowak zając źle żaba"),
        ("sv", "adam zorn åberg ärlig öberg"),
        ("es", "ángel nube ñandú oso"),
        ("ru", "еда ёж ель иск йод яма"),
    ],
)
def test_alphabetical_order(language, words):
    assert sorted(set(words.split()), key=create_collation_key(language)) == words.split()


def test_sorting_uses_the_alphabet_across_segments(tmp_path):
    expected = [7, "Adamek", "Lis", "Luty", "Łada", "Łuczak", "Nowak", "Zając", "Żak"]
    records = [{"text": "member", "name": name} for name in expected]
    random.Random(0).shuffle(records)
    index = simindex.build(tmp_path / "index.h5", records[:5], language="pl", auto_retrain=False)
    with index.writer() as writer:
        writer.upsert(records[5:])
    for sort, names in ("name", expected), ("-name", [7, *expected[:0:-1]]):
        for count in 3, 9:
            hits = index.search(None, count, sort=sort)
            assert [hit.metadata["name"] for hit in hits] == names[:count]


def test_superscripts_and_footnote_marks(tmp_path):
    assert tokenize("10⁶ m²") == ["10", "6", "m2"]
    text = "The aquifer is dry.[1][2] Rain is rare."
    assert simindex.build(tmp_path / "index.h5", [text], split="sentence").info["passages"] == 2
