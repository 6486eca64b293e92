"""Ranking by a document's structure: windows, headings, stubs, titles, fields and file names."""

import numpy as np
import pytest

import simindex
from tests.corpora import generate_topical_texts

lexical_modes = pytest.mark.parametrize("mode", ["hybrid", "keyword"])
FILLER = "The committee met on the usual day and went through the usual agenda."
PAGES = {
    "upkeep.md": (
        "# Upkeep\n\n## Backups\n\nCopy the data directory to another disk every night.\n\n"
        "## Options\n\nThe timeout\n\nThe timeout is the number of seconds before a client is "
        "dropped.\n\nERR4012\n\nAsk an administrator whenever that code appears twice."
    ),
    "Sourdough recipe.txt": "Mix flour and water, then wait for two days.",
    "tax_return_2024.md": "# Forms\n\nSend both copies before the end of May.",
    "notes.md": "# Notes\n\nA recipe for backups is in another file of this directory.",
}


@pytest.fixture(scope="module")
def directory_index(make_index, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    for name, text in PAGES.items():
        (directory / name).write_text(text)
    return make_index(simindex.read(directory))


@lexical_modes
@pytest.mark.parametrize("query", ["backups", "upkeep", "upkeep backups"])
def test_text_replaces_its_bare_heading(directory_index, mode, query):
    hits = directory_index.search(query, mode=mode)
    assert hits[0].text == "Copy the data directory to another disk every night."
    assert not {"Upkeep", "Backups", "Options"} & {hit.text for hit in hits}


def test_stub_leads_only_for_words_that_no_sentence_has(directory_index):
    assert directory_index.search("timeout")[0].text.startswith("The timeout is")
    assert directory_index.search("options")[0].text.startswith("The timeout is")
    assert directory_index.search("ERR4012")[0].text == "ERR4012"


@lexical_modes
@pytest.mark.parametrize("match", ["any", "all"])
def test_file_name_is_searched(directory_index, mode, match):
    for query, id in (
        ("sourdough recipe", "Sourdough recipe.txt"),
        ("sourdough", "Sourdough recipe.txt"),
        ("tax return", "tax_return_2024.md"),
    ):
        assert directory_index.search(query, mode=mode, match=match)[0].id == id


def test_name_of_the_only_file_changes_no_keyword_score(make_index, tmp_path):
    lines = ["red fox", "a red hen in the news", "lamp"]
    (path := tmp_path / "news.txt").write_text("\n".join(lines))
    index = make_index(simindex.read(path), split="line")
    assert index.search("news", count=True).total == 1
    expected = [hit.score for hit in make_index(lines).search("red", mode="keyword")]
    assert [hit.score for hit in index.search("red", mode="keyword")] == pytest.approx(expected)


@pytest.mark.parametrize("other_documents", [[], [FILLER]])
def test_window_prefers_the_sentence_near_the_other_query_words(make_index, other_documents):
    answer, padding = "It was completed in the spring of 1932.", " ".join([FILLER] * 15)
    paragraphs = [answer, padding, padding, f"The harbor bridge is made of steel. {answer}"]
    text = "\n\n".join(paragraphs)
    index = make_index([text, *other_documents], split="sentence")
    hits = index.search("when was the harbor bridge completed", explain=True)
    near, far = (hit for hit in hits if hit.text == answer)
    assert near.span[1] == len(text)
    assert near.signals["window"] > 2 * far.signals["window"] > 0
    assert [sum(hit.signals.values()) for hit in hits] == pytest.approx(
        [hit.score for hit in hits], abs=1e-5
    )


@lexical_modes
@pytest.mark.parametrize("title_format", ["{title}", "4.{id} {title}", "{title} (Acme Guide 7)"])
def test_exact_title_is_first(make_index, mode, title_format):
    mentions = "Breaking Bad, breaking bad: the best of Breaking Bad."
    rows = [(f"Breaking Bad {number}", mentions) for number in range(79)]
    rows.append(("Bad Breaking", mentions))
    rows.append(("Breaking Bad", "A chemistry teacher takes up a second career."))
    records = [
        {"title": title_format.format(id=id, title=title), "text": text}
        for id, (title, text) in enumerate(rows)
    ]
    index = make_index(records)
    for query in "breaking bad", records[-1]["title"]:
        first, second = index.search(query, 2, mode=mode)
        assert first.id == "80"
        assert first.score == 1 > second.score


@pytest.mark.parametrize("query", ["Ingrid Okafor", "okafor ingrid"])
def test_full_name_in_a_field_outranks_a_first_name_in_a_title(make_index, query):
    records = [
        {"title": "Ingrid", "author": "Paul Meyer", "text": "A novel of the north."},
        {"title": "Soil survey", "author": "Ingrid Okafor", "text": "Samples from four farms."},
        {"title": "Bridges", "author": "Ada Lind", "text": "Steel and stone."},
    ]
    assert make_index(records, fields=["author"]).search(query)[0].id == "1"


@pytest.mark.parametrize("has_text", [True, False])
@pytest.mark.parametrize("has_ann_index", [True, False])
def test_titles_are_embedded_and_learned_from(make_index, monkeypatch, has_text, has_ann_index):
    if has_ann_index:
        monkeypatch.setattr("simindex.codecs.vectors.MAX_EXACT_SCAN_SIZE", 1000)
    titles, texts = generate_topical_texts(2500), ["see the title" * has_text] * 2500
    records = [{"title": title, "text": text} for title, text in zip(titles, texts, strict=True)]
    index = make_index(records, dim=16)
    assert len(index.most_similar(titles[0].split()[0])) == 10
    with index.writer() as writer:
        writer.upsert([{"title": "zebra crossing", "text": "white stripes"}])
    joined_texts = [*map(" ".join, zip(titles, texts, strict=True)), "zebra crossing white stripes"]
    for query in titles[7], "zebra":
        cosines = index.embed(joined_texts) @ index.embed([query])[0]
        for exact in True, False:
            [hit] = index.search(query, 1, mode="vector", exact=exact)
            assert hit.score == pytest.approx(cosines.max(), abs=1e-3)


@pytest.mark.parametrize("role", ["encoder", "teacher"])
def test_sentence_model_gets_the_title_and_searched_fields(make_index, role):
    inputs = []

    def embed_texts(texts):
        inputs.extend(texts)
        return np.array([[len(text), text.count("e"), 1] for text in texts], np.float32)

    records = [
        {"title": "Desk lamp", "brand": "Acme", "text": "Warm light. Two bulbs."},
        {"title": "Rug", "text": ""},
        {"text": "No title here."},
    ]
    make_index(records, fields=["brand"], split="sentence", **{role: embed_texts})
    expected = {
        "Desk lamp\nAcme\nWarm light.",
        "Desk lamp\nAcme\nTwo bulbs.",
        "Rug",
        "No title here.",
    }
    assert expected <= set(inputs)


def test_copy_of_a_long_document_scores_one(make_index):
    lines = generate_topical_texts(300)
    texts = ["\n".join(lines[id::30]) for id in range(30)]
    index = make_index([*texts, f"{texts[3]}\nerratum", texts[3]], split="line", dim=16)
    copy, near_copy, other = index.similar_documents("3", 3)
    assert (copy.id, copy.score, near_copy.id) == ("31", 1, "30")
    assert 1 > near_copy.score > 0.95 > other.score
    assert index.similar_documents("3", 1, min_score=1) == [copy]


def test_snippet_prefers_the_phrase_to_its_scattered_words(make_index):
    text = (
        f"The board met and the directors of sales left. {FILLER * 6} The board of directors sat."
    )
    [hit] = make_index([text, FILLER]).search('"board of directors"', syntax=True)
    assert "board of directors" in hit.snippet().text
