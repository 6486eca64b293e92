"""Collocations, phrases, concordance lines and completions, compared with naive counting."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from nltk.collocations import BigramAssocMeasures, BigramCollocationFinder

from simindex.analytics import continuations, keyphrases, occurrences
from simindex.errors import InputError, NotFoundError

FILLER_WORDS = [f"{a}{b}ox" for a in "bcdfgh" for b in "aeiou"]
TERMS = ["green tea", "green tea", "black tea", "new york", "bill of rights", "rio grande valley"]


def generate_sentence(generator):
    words = generator.choices([*FILLER_WORDS, "the", "of"], k=generator.randint(2, 9))
    words.insert(generator.randint(0, len(words)), generator.choice([*TERMS, "new", "green"]))
    return " ".join(words)


@pytest.fixture(scope="module")
def index(make_index):
    """A base and two commits, with deletions in each."""
    generator = random.Random(5)
    texts = [generate_sentence(generator) for _ in range(600)] + ["a secret tea ceremony"] * 9
    index = make_index(texts)
    for start in (1, 2):
        with index.writer() as writer:
            writer.upsert(
                [
                    generate_sentence(generator) + " fresh mint" * (number < 4)
                    for number in range(20)
                ]
            )
            writer.delete(list(index.documents)[start::7])
    with index.writer() as writer:
        writer.delete([id for id, document in index.documents.items() if "secret" in document.text])
    return index


@pytest.fixture(scope="module")
def live_tokens(index):
    return {id: document.text.split() for id, document in index.documents.items()}


@pytest.fixture(autouse=True, params=["one block", "many blocks"])
def block_size(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(occurrences, "BLOCK_TOKENS", 300)


def find_positions(words, sequence):
    return [
        position
        for position in range(len(words))
        if words[position : position + len(sequence)] == sequence
    ]


@pytest.mark.parametrize("text", ["tea", "green tea", "mint"])
@pytest.mark.parametrize("measure", ["likelihood", "pmi"])
def test_collocations_have_nltks_scores(index, live_tokens, text, measure):
    sequence, context_counts, counts = text.split(), Counter(), Counter()
    for words in live_tokens.values():
        matched = {
            position + offset
            for position in find_positions(words, sequence)
            for offset in range(len(sequence))
        }
        counts.update(word for position, word in enumerate(words) if position not in matched)
        context = {position + offset for position in matched for offset in range(-3, 4)} - matched
        context_counts.update(words[position] for position in context if 0 <= position < len(words))
    score = {"likelihood": BigramAssocMeasures.likelihood_ratio, "pmi": BigramAssocMeasures.pmi}
    expected = {
        word: score[measure](count, (context_counts.total(), counts[word]), counts.total())
        for word, count in context_counts.items()
        if count >= 2
        and word not in [*sequence, "the", "of"]
        and count * counts.total() >= context_counts.total() * counts[word]
    }
    actual = index.collocations(text.upper(), 99, measure=measure, window=3, min_count=2)
    assert {result.word: result.score for result in actual} == pytest.approx(expected)
    assert [result.count for result in actual] == [context_counts[result.word] for result in actual]
    assert [result.score for result in actual] == sorted(
        (result.score for result in actual), reverse=True
    )


def test_collocation_defaults_and_errors(index):
    assert {result.word for result in index.collocations("tea", 2)} == {"green", "black"}
    with pytest.raises(NotFoundError, match="'secret' does not occur"):
        index.collocations("secret")
    with pytest.raises(InputError, match="measure must be one of likelihood, pmi"):
        index.collocations("tea", measure="dice")


def test_phrases_are_the_planted_terms_without_fragments(index, live_tokens):
    actual = index.phrases(6)
    assert {result.text for result in actual} == {*TERMS, "fresh mint"}
    for text, _, count in actual:
        assert count == sum(
            len(find_positions(words, text.split())) for words in live_tokens.values()
        )


@pytest.fixture
def bigram_scores(index):
    return {
        result.text: result.score
        for result in index.phrases(99, min_count=5)
        if result.text.count(" ") == 1
    }


def test_phrases_of_two_words_score_as_in_nltk(bigram_scores, live_tokens):
    finder = BigramCollocationFinder.from_documents(live_tokens.values())
    scores = dict(finder.score_ngrams(BigramAssocMeasures.likelihood_ratio))
    assert bigram_scores == pytest.approx(
        {text: scores[tuple(text.split())] for text in bigram_scores}
    )


def test_bigram_phrases_equal_gensims(bigram_scores, live_tokens, gensim):
    model = gensim.models.Phrases(
        live_tokens.values(), 5, keyphrases.MIN_NPMI, delimiter=" ", scoring="npmi"
    )
    fragments = {"rio grande", "grande valley", "bill of", "of rights"}
    assert bigram_scores.keys() == model.export_phrases().keys() - fragments


def test_a_sample_gives_the_same_phrases_and_counts(index, monkeypatch):
    expected = {result.text: result.count for result in index.phrases(5)}
    monkeypatch.setattr(keyphrases, "MAX_SAMPLE_TOKENS", 2000)
    assert {result.text: result.count for result in index.phrases(5)} == expected


@pytest.mark.parametrize("text", ["tea", "of the", "fresh mint", "secret", "york new", "?"])
def test_a_concordance_has_every_occurrence_in_order(index, live_tokens, text):
    lines = index.concordance(text, 9999, width=12)
    expected = [
        id for id, words in live_tokens.items() for _ in find_positions(words, text.split())
    ]
    assert [line.id for line in lines] == expected
    assert index.concordance(text, 3, width=12) == lines[:3]
    for id, left, match, right, (start, end) in lines:
        document_text = index.documents[id].text
        assert (left, match, right) == (document_text[:start][-12:], text, document_text[end:][:12])


def test_a_concordance_shows_original_text_and_applies_a_filter(make_index):
    text = "Ça va. We like TEA,\ntoo. It is so. Teas differ. Tea's end."
    documents = [{"text": "No tea", "team": "a"}, {"id": "result", "text": text, "team": "b"}]
    index = make_index(documents, split=(8, 5))
    assert [line[:4] for line in index.concordance("tea", width=6, where={"team": "b"})] == [
        ("result", " like ", "TEA", ", too."),
        ("result", "ffer. ", "Tea", "'s end"),
    ]


@pytest.mark.parametrize("query", ["green t", "new ", "the b", "bill of r", "fresh m", "of the "])
def test_completions_are_ordered_by_frequency(index, live_tokens, query):
    *context, prefix = query.split(" ")
    continuation_counts = Counter(
        " ".join(words[position : position + len(context) + 1])
        for words in live_tokens.values()
        for position in find_positions(words[:-1], context)
        if words[position + len(context)].startswith(prefix)
    )
    actual = index.complete(query, 99)
    assert [continuation_counts[text] for text in actual] == sorted(
        continuation_counts.values(), reverse=True
    )


def test_completion_backs_off_to_a_shorter_context(index):
    assert index.complete("Fresh New Y") == ["fresh new york"]
    assert index.complete("unheard gran") == ["unheard grande"]
    assert (
        index.complete("unheard ") == index.complete("secret ") == index.complete("tea cer") == []
    )


def test_a_rare_continuation_is_found_beyond_the_sample(index, monkeypatch):
    expected = (
        [index.complete(f"{word} new y") for word in FILLER_WORDS],
        index.complete("tea fresh "),
    )
    monkeypatch.setattr(continuations, "_SAMPLE_TOKENS", 5)
    assert (
        [index.complete(f"{word} new y") for word in FILLER_WORDS],
        index.complete("tea fresh "),
    ) == expected


def test_titles_count_as_text_until_they_are_deleted(make_index):
    rows = [
        {"id": number, "title": "Adobe Illustrator", "text": "For drawing"} for number in range(3)
    ]
    index = make_index([*rows, *["An illusion of depth"] * 5, "Adobe bricks"])
    assert index.complete("adobe illu") == ["adobe illustrator"]
    assert index.collocations("adobe")[0][::2] == ("illustrator", 3)
    with index.writer() as writer:
        writer.delete(["0", "1", "2"])
    assert index.complete("adobe ") == ["adobe bricks"]


def test_phrases_in_unspaced_scripts_are_joined_without_spaces(make_index):
    index = make_index([f"{a}图书馆{b}" for a, b in zip("去在从到的", "了里来后外", strict=True)])
    assert [result.text for result in index.phrases()] == ["图书馆"]
    assert [line.match for line in index.concordance("图书馆")] == ["图书馆"] * 5


def test_an_index_without_text(make_index):
    empty, words_only = make_index(["?", "one"]), make_index(["new york"] * 3, words_only=True)
    assert empty.phrases() == empty.concordance("two") == empty.collocations("one") == []
    assert words_only.complete("new y") == ["new york"]
    with pytest.raises(InputError, match="words_only"):
        words_only.phrases()


def test_a_phrase_vector_comes_from_its_contexts(make_index):
    generator = random.Random(1)
    topics = {
        ("sausage", "burger", "hot dog"): "eat bun mustard grill ketchup snack",
        ("poodle", "terrier", "dog"): "bark leash walk breed puppy kennel",
        ("warm", "humid", "hot"): "weather summer sun climate day desert",
    }
    texts = [
        " ".join(generator.sample([*generator.sample(context.split(), 4), word], 5))
        for words, context in topics.items()
        for word in words
        for _ in range(30 if " " in word else 150)
    ]
    index, candidates = make_index(texts), ["sausage", "poodle", "warm"]
    assert index.most_similar("hot dog", among=candidates)[0].word == "sausage"
    assert index.most_similar("dog hot", among=candidates)[-1].word == "sausage"
    assert math.isclose(np.linalg.norm(index.vector("hot dog")), 1, rel_tol=1e-5)
