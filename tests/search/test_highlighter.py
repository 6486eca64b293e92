"""The match spans and snippets of hits."""

import dataclasses
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex import Hit, Snippet
from simindex.analysis.terms import ThreadLocalAnalyzer
from simindex.analysis.tokenizer import tokenize, tokenize_with_spans
from simindex.cli.output import format_hit_rows
from simindex.errors import InputError
from simindex.search.query.highlighter import Highlighter


def create_hit(text, query="", words=(), prefixes=(), language="en"):
    analyzer = ThreadLocalAnalyzer((language,))
    terms = {analyzer(word)[0] for word in tokenize(query)}
    highlighter = Highlighter(sorted(terms), list(words), list(prefixes), analyzer)
    return Hit("1", text, (0, len(text)), 1.0, {}, highlighter=highlighter)


def get_marked_texts(hit):
    return [hit.text[start:end] for start, end in hit.matches]


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("Printers print; a sprinter's (printer).", "printer", ["Printers", "printer"]),
        ("concat cat cats cat", "cat", ["cat", "cats", "cat"]),
        ("The wi-fi in QuickNoteSync", "wifi note", ["wi-fi", "QuickNoteSync"]),
        ("ﬁne İ CAFÉ, 1,000 \x1b[1mred", "cafe 1000 red", ["CAFÉ", "1,000", "red"]),
        ("我在東京タワー，京都", "東京たわー", ["東京タワー"]),
        ("月曜日の月", "月", ["月", "月"]),
        ("nothing here", "printer", []),
    ],
)
def test_matching_words_are_highlighted(text, query, expected):
    assert get_marked_texts(create_hit(text, query)) == expected


def test_exact_words_prefixes_and_compounds_are_highlighted():
    assert get_marked_texts(
        create_hit("Be being Illustrator", words=["be"], prefixes=["illus"])
    ) == [
        "Be",
        "Illustrator",
    ]
    assert get_marked_texts(
        create_hit("Die Krankenversicherung", "Versicherungen", language="de")
    ) == ["Krankenversicherung"]


@given(st.lists(st.sampled_from(["cat", "Cats", "dog", "é", *" ,(\n\0\xa0"]), max_size=12))
def test_spans_equal_the_tokens_with_a_query_term(pieces):
    text = "".join(pieces).replace("Cats", " Cats")
    expected = [
        (start, end) for word, start, end in tokenize_with_spans(text) if word in ("cat", "cats")
    ]
    assert create_hit(text, "cat").matches == expected


def test_snippet_maximizes_distinct_matches_and_starts_at_a_sentence():
    filler = "Nothing of note is said here. " * 20
    text = f"Toner, toner and more toner. {filler}Then the printers ran out of toner. {filler}"
    snippet = create_hit(text, "printer toner").snippet(80)
    assert snippet.text == (
        "Then the printers ran out of toner. Nothing of note is said here. Nothing of"
    )
    assert get_marked_texts(snippet) == ["printers", "toner"]


def test_snippet_without_matches_is_a_prefix():
    assert Hit("1", "One two three", (0, 13), 1.0, {}).snippet(9) == Snippet("One two", [])


@given(
    st.lists(st.sampled_from(["cat ", "dog. ", "word ", "\n", "  ", "東" * 40 + " "]), max_size=60),
    st.integers(3, 120),
)
def test_snippet_is_a_bounded_substring_with_a_match(pieces, size):
    hit = create_hit("".join(pieces), "cat")
    snippet = hit.snippet(size)
    assert snippet.text in hit.text
    assert len(snippet.text) <= size
    assert set(get_marked_texts(snippet)) - {"c", "ca"} == set(get_marked_texts(hit))
    assert bool(snippet.text.strip()) == bool(hit.text.strip())


def test_html_escapes_the_text():
    html = create_hit('<b onclick="x">cats</b> & AT&T', "cat att").snippet().html()
    assert html == (
        "&lt;b onclick=&quot;x&quot;&gt;<mark>cats</mark>&lt;/b&gt; &amp; <mark>AT&amp;T</mark>"
    )


@pytest.mark.parametrize("size", [0, -1, 2.5, "9", True])
def test_invalid_snippet_size_is_rejected(size):
    with pytest.raises(InputError, match="size"):
        create_hit("text").snippet(size)


def test_terminal_output_has_location_and_single_line_snippet(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    hit = create_hit("Filler text. " * 30 + "Two\n  cats and a\tcat. " + "More text. " * 30, "cat")
    hit.title, hit.section, hit.page = "Pets", "Cats", 3
    (_, _, location), (_, _, snippet) = format_hit_rows(hit)
    assert location.text == "Pets > Cats, page 3"
    assert snippet.text.startswith("...Two cats and a cat. More")
    assert snippet.text.endswith("...")
    assert [snippet.text[start:end] for start, end in snippet.spans] == ["cats", "cat"]


def test_hit_is_serializable():
    hit = create_hit("Two cats", "cat")
    assert hit.matches == pickle.loads(pickle.dumps(hit)).matches == [(4, 8)]
    assert hit == dataclasses.replace(hit, highlighter=None)
    assert "ighlighter" not in repr(hit)
    assert json.loads(json.dumps(dataclasses.asdict(hit)))["text"] == "Two cats"
    assert json.loads(json.dumps(hit.as_dict()))["matches"] == [[4, 8]]
