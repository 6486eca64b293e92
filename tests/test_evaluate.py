import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import simindex
from simindex import evaluate
from simindex.evaluate import Score

TEXTS = ["the printer needs toner", "reset the password today", "the scanner jams paper"]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    documents = [{"id": f"d{number}", "text": text} for number, text in enumerate(TEXTS * 5)]
    return simindex.build(tmp_path_factory.mktemp("evaluate") / "index.h5", documents, min_count=1)


def write_table(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


def test_pairs_are_scored_within_the_vocabulary():
    pairs = [("A", "b", 1), ("a", "c", 2), ("a", "d", 3), ("a", "unknown", 4)]
    cosines = {"b": 0.1, "c": 0.9, "d": 0.5}
    score = evaluate.score_pairs(pairs, lambda _, word: cosines[word], set("abcd"))
    assert score == Score("Spearman", pytest.approx(0.5), 3, 4)
    assert evaluate.score_pairs(pairs, lambda *_: 1.0).value is None


def test_analogy_candidates_exclude_the_question_words():
    words = ["man", "woman", "king", "queen", "pear"]
    vectors = np.array([[1, 0, 0], [0.96, 0.28, 0], [0, 0, 1], [0, 0.8, 0.6], [-1, 0, 0]])
    questions = [("Man", "woman", "king", last) for last in ("queen", "pear", "unknown")]
    assert evaluate.score_analogies(questions, words, vectors) == Score("accuracy", 0.5, 2, 3)
    assert evaluate.score_analogies(questions, words, vectors, stride=2).value == 1
    assert evaluate.score_analogies(questions[2:], words, vectors).value is None


def test_suggestions_count_only_alphabetic_pairs_that_differ():
    pairs = [("Teh", "the"), ("thn", "then"), ("x", "y"), ("1nd", "1st"), ("The", "the")]
    top_1, top_5 = evaluate.score_suggestions(pairs, lambda _: ["the", "then"])
    assert (top_1, top_5) == (Score("top-1", 1 / 3, 3, 5), Score("top-5", 2 / 3, 3, 5))


def test_a_split_word_leaves_the_rest_of_its_line_aligned():
    outputs = {"Teh cat sat dwn": "the cot sat dwn", "into teh box": "in to the box"}
    pairs = [("Teh cat sat dwn", "The cat sat down"), ("into teh box", "into the box")]
    fixed, changed = evaluate.score_corrections([*pairs, ("a b", "ab")], outputs.__getitem__)
    assert fixed == Score("errors fixed", 2 / 3, 2, 3)
    assert changed.value == 2 / 4


@pytest.mark.parametrize("relevant_count", [1, 4, 15])
def test_ndcg_matches_scikit_learn(relevant_count):
    relevant = set(np.random.default_rng(relevant_count).choice(18, relevant_count, replace=False))
    expected = ndcg_score([[number in relevant for number in range(30)]], [-np.arange(30)], k=10)
    score = evaluate.score_queries([("query", relevant)], lambda _: range(30))
    assert score.value == pytest.approx(expected)


def test_a_spreadsheet_export_reads_like_the_clean_file(tmp_path):
    text = "Ratings\r\n\r\nWord1;WORD2;Score\r\ntür; tor ;7,5\r\n;;\r\nhaus;maus;1\r\n"
    cases = evaluate.read_cases(write_table(tmp_path, "pairs.csv", text, "utf-16"))
    assert cases == ("pairs", [("tür", "tor", 7.5), ("haus", "maus", 1)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n", "typed, intended"),
        ("word1,word2,score\n", "needs rows"),
        ("word1,word2,score\na,b,1\na,c,high\n", "row 2: the score 'high'"),
        ("typed,intended\na,b\nc,\n", "row 2: 'intended' is empty"),
    ],
)
def test_an_invalid_table_raises_a_descriptive_error(tmp_path, text, message):
    with pytest.raises(simindex.SimIndexError, match=message):
        evaluate.read_cases(write_table(tmp_path, "bad.csv", text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("word1,word2,score\nthe,the,9\ntoner,jams,1\nthe,x,2", ("Spearman", 1, 2, 3)),
        ("text1,text2,score\nthe toner,the toner,5\ntoner,jams,0", ("Spearman", 1, 2, 2)),
        ("a,a_star,b,b_star\nthe,toner,jams,x", ("accuracy", None, 0, 1)),
        ("typed,intended\npasword,password", ("top-1", 1, 1, 1)),
        ("typed,intended\nreset the pasword,reset the password", ("errors fixed", 1, 1, 1)),
        ("text,relevant\ntoner,d0;d3;d6;d9;d12\ntoner,", ("nDCG@10", 1, 1, 2)),
    ],
)
def test_the_columns_determine_the_measure(index, tmp_path, text, expected):
    score = evaluate.evaluate(index, write_table(tmp_path, "cases.csv", text))[0]
    assert tuple(score) == pytest.approx(expected)


@pytest.mark.parametrize("relevant", ["d01", "d1;d01"])
def test_an_unknown_relevant_id_is_named(index, tmp_path, relevant):
    path = write_table(tmp_path, "cases.csv", f"text,relevant\ntoner,d0\npassword,{relevant}")
    with pytest.raises(simindex.errors.NotFoundError, match=r"index: 'd01' \(data row 2\);"):
        evaluate.evaluate(index, path)
