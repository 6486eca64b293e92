"""Text reuse, against brute force: all common runs of words, and Smith-Waterman alignment."""

import random
import re
from collections import Counter
from html.parser import HTMLParser
from itertools import permutations, product

import numpy as np
import pytest

import simindex
from simindex.analytics.reuse import alignment, seeds
from simindex.errors import InputError, InputTypeError, NotFoundError
from tests.cli.runner import read_json, read_rows, run_command

# Each word is its own stem, and rare enough to have the maximum weight.
WORDS = ["".join(letters) for letters in product("bdfgkm", "aou", "bdkmpt", "aou", "bkmpz", "aou")]
WORD_WEIGHT = 12


def draw_words(rng, count):
    return rng.choices(WORDS, k=count)


def draw_text(rng, count):
    words = draw_words(rng, count)
    return " ".join(f"{word}.\n\n" if rng.random() < 0.1 else word for word in words)


def split_words(text):
    return re.findall(r"\w+", text)


def get_word_indices(text, span):
    return range(len(split_words(text[: span[0]])), len(split_words(text[: span[1]])))


def find_common_words(text, source, length):
    """Return the indices of the words of `text` that are in a run that `source` has too."""
    words, joined_source = split_words(text), f" {' '.join(split_words(source))} "
    return {
        start + offset
        for start in range(len(words) - length + 1)
        if f" {' '.join(words[start : start + length])} " in joined_source
        for offset in range(length)
    }


def align_locally(words, source):
    """Smith-Waterman over the whole matrix. Return the best alignment's two ranges."""
    previous, best = [(0, 0, column) for column in range(len(source) + 1)], (0,)
    for row, word in enumerate(words, 1):
        current = [(0, row, 0)]
        for column, source_word in enumerate(source, 1):
            edit = -alignment.EDIT_COST
            steps = [
                (previous[column - 1], WORD_WEIGHT if word == source_word else edit),
                (previous[column], edit),
                (current[-1], edit),
            ]
            cells = [(score + gain, *start) for (score, *start), gain in steps]
            current.append(cell := max((0, row, column), *cells))
            if cell[0] > best[0]:
                best = cell[0], range(cell[1], row), range(cell[2], column)
        previous = current
    return best[1:]


@pytest.fixture(scope="module")
def texts():
    """Random documents, in which some have a stretch of an earlier one."""
    rng, texts = random.Random(0), []
    for number in range(24):
        parts = [draw_text(rng, rng.randint(0, 50)), draw_text(rng, rng.randint(30, 50))]
        if number % 3 == 2:
            words = rng.choice(texts).split(" ")
            start = rng.randint(0, len(words) - 25)
            parts.insert(1, " ".join(words[start : start + rng.randint(25, 45)]))
        texts.append("«Ünï» " + " ".join(parts))
    return texts


@pytest.fixture(scope="module")
def index(make_index, texts):
    rows = [{"text": text, "half": number // 12} for number, text in enumerate(texts)]
    return make_index(rows, split="sentence")


def test_stored_documents_match_brute_force(index, texts):
    results = index.find_reuse()
    actual = {(int(result.id), int(result.source_id)): result for result in results}
    assert len(actual) == len(results) >= 16
    assert [r.coverage for r in results] == sorted((r.coverage for r in results), reverse=True)
    for number, source_number in permutations(range(len(texts)), 2):
        text, source = texts[number], texts[source_number]
        if not (result := actual.get((number, source_number))):
            assert not find_common_words(text, source, 10)
            continue
        indices = [item for span, _ in result.spans for item in get_word_indices(text, span)]
        assert set(indices) >= find_common_words(text, source, 10)
        assert len(set(indices) - find_common_words(text, source, 3)) <= 5  # Chance matches.
        assert result.coverage == len(set(indices)) / len(split_words(text))


@pytest.mark.parametrize("split", ["none", "paragraph", 2, (12, 5)])
def test_results_do_not_depend_on_the_split(make_index, index, texts, split):
    assert make_index(texts, split=split).find_reuse() == index.find_reuse()


def test_a_passed_text_gives_the_results_of_a_stored_one(index, texts):
    stored_results = index.find_reuse()
    for number, text in enumerate(texts):
        results = {result.source_id: result for result in index.find_reuse(text)}
        assert results.pop(str(number)).coverage == 1
        assert results == {
            result.source_id: result._replace(id=None)
            for result in stored_results
            if result.id == str(number)
        }


@pytest.mark.parametrize("seed", range(12))
def test_an_edited_stretch_has_the_ranges_of_the_best_local_alignment(index, texts, seed):
    rng = random.Random(seed)
    source_number = rng.choice([number for number in range(24) if len(texts[number]) > 450])
    source, planted = split_words(texts[source_number]), []
    for word in source[5:55]:
        edits = [["unknown"], ["unknown", word], []]
        planted += rng.choice(edits) if rng.random() < 0.3 else [word]
    text = " ".join(words := ["other"] * 20 + planted + ["other"] * 20)
    [[(span, source_span)]] = [
        result.spans for result in index.find_reuse(text) if result.source_id == str(source_number)
    ]
    actual = get_word_indices(text, span), get_word_indices(texts[source_number], source_span)
    assert actual == align_locally(words, source)


def test_reordered_clauses_are_reuse_together(make_index):
    words = draw_words(random.Random(1), 21)
    clauses = [" ".join(words[start : start + 7]) for start in (0, 7, 14)]
    index = make_index([", ".join(clauses)])
    [result] = index.find_reuse(", ".join(reversed(clauses)))
    assert (result.coverage, len(result.spans)) == (1, 3)
    assert index.find_reuse(clauses[0]) == []


def test_filters_select_the_checked_documents_and_the_sources(index, texts):
    def select(checked_halves, source_halves):
        return [
            result
            for result in index.find_reuse()
            if int(result.id) // 12 in checked_halves
            and int(result.source_id) // 12 in source_halves
        ]

    assert index.find_reuse(where={"half": 1}, against={"half": 0}) == select([1], [0]) != []
    assert index.find_reuse(against={"half": 0}) == select([1], [0])
    assert index.find_reuse(where={"half": 0}) == select([0], [0]) != []
    assert index.find_reuse(where={"half": 0}, against={}) == select([0], [0, 1])
    assert index.find_reuse(where={"half": 2}) == []
    for name in "where", "against":
        results = index.find_reuse(f"{texts[0]} {texts[23]}", **{name: {"half": 1}})
        assert {int(result.source_id) // 12 for result in results} == {1}


def test_commits_give_the_results_of_a_new_build(make_index, texts):
    index = make_index([], auto_retrain=False)
    assert index.find_reuse() == index.find_reuse(texts[0]) == []
    rng, snapshots = random.Random(2), []
    for start in range(0, 24, 3):
        with index.writer() as writer:
            writer.upsert({"id": f"d{n}", "text": texts[n]} for n in range(start, start + 3))
            writer.delete([f"d{rng.randrange(start + 1)}"] if start % 2 else [])
        snapshots.append((list(index.documents.values()), index.find_reuse()))
    for documents, results in snapshots[3::2]:
        assert results == make_index(documents).find_reuse() != []


def test_a_trigram_index_is_extended_and_truncated_like_a_new_one(make_index, texts):
    index = make_index(texts[:12], auto_retrain=False)
    for text in texts[12:14]:
        with index.writer() as writer:
            writer.upsert([text])
    table, (base, first, second) = index._state.vocabulary.table, index._state.reader.segments
    for segments in [base, first], [base, second], [base], [base, first, second]:
        actual = seeds.get_trigram_index(segments, table)
        assert np.array_equal(
            actual.keys, seeds.compute_keys(actual.stream.terms, actual.document_offsets)
        )
        assert len(actual.stream.terms) == sum(item.manifest.token_count for item in segments)


def test_stock_phrases_are_no_reuse(make_index):
    rng = random.Random(3)
    footer, paragraph = draw_text(rng, 25), draw_text(rng, 80)
    idiom = "On the other hand, it is important to note that this is not the case."
    rows = [f"{draw_text(rng, 30)} {footer}" for _ in range(30)]
    rows += [f"{idiom} {draw_text(rng, 30)}" for _ in range(2)]
    assert make_index(rows).find_reuse() == []
    # A long passage is reuse, however often it was copied.
    index = make_index([*rows, *(f"{draw_text(rng, 30)} {paragraph}" for _ in range(30))])
    assert index.find_reuse(f"{idiom} {footer}") == []
    assert {int(result.id) for result in index.find_reuse()} == set(range(32, 62))


def test_equal_rows_and_templates_take_linear_work(make_index, monkeypatch):
    rng, alignment_counts = random.Random(4), []
    row, template = " ".join(draw_words(rng, 12)), " ".join(draw_words(rng, 80))
    index = make_index([row] * 1000 + [f"{number} {template} {number}" for number in range(1000)])
    align = alignment._align_documents
    monkeypatch.setattr(
        alignment,
        "_align_documents",
        lambda *arguments: alignment_counts.append(align(*arguments)) or alignment_counts[-1],
    )
    source_counts = Counter(result.id for result in index.find_reuse())
    assert len(source_counts) == 2000
    assert max(source_counts.values()) <= seeds.MAX_SOURCES + 1
    assert max(alignment_counts) <= 2000 * (seeds.MAX_SOURCES + 1)


@pytest.mark.parametrize("period", [1, 2, 7])
def test_periodic_text_is_one_stretch(make_index, period):
    text = " ".join(WORDS[:period] * (20_000 // period))
    results = make_index([text, f"{text} end"]).find_reuse()
    assert [(round(item.coverage, 2), len(item.spans)) for item in results] == [(1, 1)] * 2


def test_other_scripts_and_inflections(make_index):
    chinese = "北京是中华人民共和国的首都，也是全国的政治中心和文化中心，拥有三千多年的建城历史"
    english = (
        "Engineers inspected rusty bridges, replaced broken cables and painted tall towers grey"
    )
    index = make_index([f"前言。{chinese}。", english], split="sentence", language="en")
    [result] = index.find_reuse(f"他写道：{chinese}。")
    assert result.spans == [((4, 4 + len(chinese)), (3, 3 + len(chinese)))]
    assert index.find_reuse("他去了中华人民共和国的首都。") == []
    reworded = "ENGINEERS inspect rusty bridges; replace broken cable and paint tall towers grey"
    assert [result.coverage for result in index.find_reuse(reworded)] == [1]


def test_invalid_and_empty_input(index, make_index):
    assert index.find_reuse("") == index.find_reuse("?! a") == []
    assert make_index(["", "?", "word"]).find_reuse() == []
    with pytest.raises(InputTypeError, match="text must be a string"):
        index.find_reuse(["a text"])
    with pytest.raises(NotFoundError, match="halve"):
        index.find_reuse(against={"halve": 1})
    with pytest.raises(InputError, match="words_only"):
        make_index(["a text"], words_only=True).find_reuse("a text")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_command_writes_a_page_in_which_text_stays_text(project_directory):
    rng, markup = random.Random(5), '</div><script>alert(1)</script><img src="x"> &amp;'
    shared = f"{draw_text(rng, 20)} {markup} {draw_text(rng, 20)}"
    source = f"{markup} {shared} {draw_text(rng, 900)}"
    simindex.build("i.h5", [{"id": '"><iframe>', "text": source}])
    (project_directory / "essay.txt").write_text(f"{shared} {'other ' * 50}{shared}", "utf-8")
    arguments = ["reuse", "i.h5", "essay.txt", "--html", "page.html"]
    assert [row[1:4] for row in read_rows(*arguments)] == [["essay.txt", '"><iframe>', "2"]]
    page = Page((project_directory / "page.html").read_text("utf-8"))
    assert page.tags.isdisjoint({"script", "img", "iframe", "link"})
    assert page.text.count(markup) == 4
    assert "characters omitted" in page.text
    links = {value for name, value in page.attributes if name == "href"}
    assert links == {f"#{value}" for name, value in page.attributes if name == "id"}
    assert "--overwrite" in run_command(*arguments, status=1).stderr
    assert read_json("reuse", "i.h5") == [{"reuse": []}]
