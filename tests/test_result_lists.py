"""Every list of results as a data frame, as a repr and as a notebook's table."""

import pickle
from html.parser import HTMLParser

import narwhals as nw
import pytest

from simindex import read, tabular
from simindex.errors import InputError, MissingExtraError

MARKUP = "<script>alert(1)</script>"
LONG_TEXT = (
    "The printer on floor two needs black toner, a clean drum, fresh paper and a new fuser. "
)
CALLS = {
    "search": lambda index: index.search("printer", explain=True),
    "search_many": lambda index: index.search_many(["toner", "zzzz", "invoice"]),
    "similar_documents": lambda index: index.similar_documents("0"),
    "most_similar": lambda index: index.most_similar("printer"),
    "most_similar_many": lambda index: index.most_similar_many(["printer", "toner"]),
    "suggest": lambda index: index.suggest("printr"),
    "suggest_many": lambda index: index.suggest_many(["printr", "tonr"]),
    "check": lambda index: index.check("the printr"),
    "complete": lambda index: index.complete("pri"),
    "collocations": lambda index: index.collocations("printer"),
    "phrases": lambda index: index.phrases(),
    "extract_keywords": lambda index: index.extract_keywords(where={"team": "sales"}),
    "concordance": lambda index: index.concordance("toner"),
    "align": lambda index: index.align("printer toner", "drum"),
    "cluster": lambda index: index.cluster(2),
    "duplicates": lambda index: index.duplicates(),
    "find_matches": lambda index: index.find_matches(["wrong invoice"]),
    "find_reuse": lambda index: index.find_reuse(),
}


@pytest.fixture(scope="module")
def index(make_index):
    rows = [{"text": LONG_TEXT * 3, "team": "it", "score": number} for number in range(60)]
    rows[0] |= {"text": f"{MARKUP} printer", MARKUP: MARKUP, "title": "Help", "query": 1}
    rows[1] |= {"score": 0.5, "team": 7, "tags": ["a", 1]}
    return make_index([*rows, {"text": "Wrong invoice", "team": "sales"}], dictionary=False)


@pytest.mark.parametrize("name", CALLS)
def test_a_list_converts_to_each_library_and_prints_briefly(index, name):
    results = CALLS[name](index)
    is_nested = isinstance(results[0], list)
    items = [item for group in results for item in group] if is_nested else list(results)
    for backend in "pandas", "polars", "pyarrow":
        frame = nw.from_native(results.to_frame(backend))
        assert (frame.implementation.value, len(frame)) == (backend, len(items))
        if hasattr(items[0], "score"):
            assert frame["score"].to_list() == [item.score for item in items]
        empty_columns = nw.from_native(type(results)().to_frame(backend)).columns
        assert empty_columns == frame.columns[: len(empty_columns)] != []
    assert len(repr(results)) < 2000
    assert results._repr_html_().count("<tr>") == 1 + min(50, len(items))
    assert pickle.loads(pickle.dumps(results)) == results


def test_the_columns_of_hits(index):
    frame = index.search(None, 2).to_frame()
    assert list(frame.columns) == [
        *["id", "score", "text", "span", "title"],
        *["team", "metadata.score", MARKUP, "query", "tags"],
    ]
    assert frame["metadata.score"].tolist() == [0, 0.5]
    assert frame["team"].tolist() == ["it", 7]
    assert index.search(None, 2).to_frame("polars")["team"].to_list() == ["it", "7"]
    frame = index.search_many(["alert", "zzzz", "invoice"], 1, explain=True).to_frame()
    assert frame[["query", "id"]].to_numpy().tolist() == [[0, "0"], [2, "60"]]
    assert {"metadata.query", "signals.wording"} <= set(frame.columns)


def test_the_repr_of_a_short_list_is_that_of_a_list(index):
    suggestions = index.suggest("printr")
    assert repr(suggestions) == repr(list(suggestions))
    assert repr(index.search(None, 25)).endswith(", ... 15 more]")


def test_text_stays_text_in_a_notebook(index):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(index.search(None, 1)._repr_html_())
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert "".join(texts).count(MARKUP) == 3


def test_the_default_library_is_the_first_that_is_installed(index, monkeypatch):
    monkeypatch.setattr(tabular, "find_spec", lambda name: name != "pandas")
    assert type(index.complete("pri").to_frame()).__module__.startswith("polars")
    with pytest.raises(MissingExtraError, match="requires pandas"):
        index.complete("pri").to_frame("pandas")
    with pytest.raises(InputError, match="backend must be one of"):
        index.complete("pri").to_frame("excel")


def test_hits_from_files_have_their_path_and_line(make_index, tmp_path):
    (path := tmp_path / "notes.txt").write_text("First line.\n\nThe toner is empty.")
    frame = make_index(read(path)).search("toner", 1).to_frame()
    assert frame[["path", "line"]].to_numpy().tolist() == [[path.resolve().as_posix(), 3]]
