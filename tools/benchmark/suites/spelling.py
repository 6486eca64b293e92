"""Spelling beside symspellpy and pyspellchecker, with large and small corpora."""

import random
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import simindex
from simindex import evaluate
from tools.benchmark import peers
from tools.benchmark.table import Row
from tools.benchmark.timing import time_batch_per_item, time_call, time_calls
from tools.benchmark.typos import misspell_word
from tools.benchmark.workspace import LANGUAGES, Workspace, sample_evenly
from tools.fit_spelling_costs import is_held_out

_WORD_LIST = Path("/usr/share/dict/american-english")  # Debian's wamerican


def _load_pairs(workspace: Workspace, name: str) -> list[tuple[str, str]]:
    pairs = evaluate.select_misspellings(workspace.read_cases(f"spelling/{name}.tsv"))
    return (
        sample_evenly([pair for pair in pairs if is_held_out(pair[1])], 2000)
        if name == "birkbeck"
        else pairs
    )


def _compare_scores(
    name: str,
    simindex_result: list[evaluate.Score],
    peer_result: list[evaluate.Score],
    cases: str,
    peer: str = "symspellpy",
) -> Iterator[Row]:
    for score, peer_score in zip(simindex_result, peer_result, strict=True):
        note = f"{score.covered:,} {cases}"
        yield Row(f"{name}, {score.measure}", score.value, peer, peer_score.value, note, "fraction")


def measure_words(workspace: Workspace) -> Iterator[Row]:
    index, ranked = (
        workspace.open_index(),
        peers.create_symspell_lookup(workspace.prepare_dictionary(), "ALL"),
    )
    for name in ("norvig1", "wikipedia", "birkbeck"):
        pairs = _load_pairs(workspace, name)
        simindex_result = evaluate.score_suggestions(
            pairs, lambda word: [item.word for item in index.suggest(word)]
        )
        peer_result = evaluate.score_suggestions(
            pairs, lambda word: [item.term for item in ranked(word)]
        )
        yield from _compare_scores(
            name,
            simindex_result,
            peer_result,
            "pairs" + " held out from fitting" * (name == "birkbeck"),
        )
    lists = (
        evaluate.select_misspellings(workspace.read_cases(f"spelling/{name}.tsv"))
        for name in ("birkbeck", "codespell")
    )
    known = sorted(
        {word for pairs in lists for _, word in pairs if word in index.complete(word, 10**6)}
    )
    demoted_fraction = fmean(
        best[0].word != word for word, best in zip(known, index.suggest_many(known, 1), strict=True)
    )
    note = f"{len(known):,} words that birkbeck and codespell intend"
    yield Row(
        "Known words that do not suggest themselves first",
        demoted_fraction,
        note=note,
        unit="fraction",
    )
    pairs = _load_pairs(workspace, "wikipedia")
    typed = [word for word, _ in pairs]
    peer_seconds = time_calls(
        peers.create_symspell_lookup(workspace.prepare_dictionary()), typed, 5
    ).best
    single = time_calls(partial(index.suggest, topn=1), typed, 5)
    accuracy = fmean(
        bool(best) and best[0].word == pair[1]
        for best, pair in zip(single.results, pairs, strict=True)
    )
    note = f"top-1 {accuracy:.2%}; {len(typed):,} words of wikipedia"
    yield Row("suggest(topn=1)", single.best, "symspellpy TOP", peer_seconds, note)
    batch = time_batch_per_item(partial(index.suggest_many, topn=1), typed)
    yield Row("suggest_many(topn=1), a word", batch, "symspellpy TOP", peer_seconds, note)


def measure_sentences(workspace: Workspace) -> Iterator[Row]:
    lookup = peers.create_symspell_lookup(workspace.prepare_dictionary())

    def correct_each_word(text: str) -> str:
        return " ".join(
            suggestions[0].term if word.isalpha() and (suggestions := lookup(word)) else word
            for word in text.lower().split()
        )

    def score_index(index: simindex.Index, pairs: list[evaluate.Case]) -> list[evaluate.Score]:
        return evaluate.score_corrections(pairs, lambda text: index.correct(text).text)

    bea, holbrook = (
        workspace.read_cases(f"spelling/{name}_sentences.tsv")
        for name in ("bea60k_sample", "holbrook")
    )
    for name, pairs in (("bea60k", bea), ("holbrook", holbrook)):
        peer_result = evaluate.score_corrections(pairs, correct_each_word)
        yield from _compare_scores(
            name, score_index(workspace.open_index(), pairs), peer_result, "lines"
        )

    lines = [typed for typed, _ in bea]
    count = sum(len(line.split()) for line in lines)

    def time_cold_pass() -> float:
        """`correct` caches words, so each pass has a newly opened index."""
        index = workspace.open_index()
        for typed, _ in holbrook[:50]:
            index.correct(typed)
        return time_call(lambda: list(map(index.correct, lines))).seconds

    simindex_result = min(time_cold_pass() for _ in range(3)) / count
    peer_result = time_calls(correct_each_word, lines).best * len(lines) / count
    note = f"{1 / simindex_result:,.0f} words a second; {count:,} words of bea60k, not seen before"
    yield Row("correct, a word", simindex_result, "symspellpy on each word", peer_result, note)


def measure_small_corpora(workspace: Workspace) -> Iterator[Row]:
    texts = [document.text for document in simindex.read(workspace.get_corpus_path("banking77"))]
    bea = workspace.read_cases("spelling/bea60k_sample_sentences.tsv")
    query_words = set(re.findall(r"\b[a-z]+\b", " ".join(workspace.read_questions())))
    valid = query_words.intersection(_WORD_LIST.read_text("utf-8").split())
    for name, documents in ("banking77", texts), ("100 of banking77", sample_evenly(texts, 100)):
        index = workspace.build_in_process(documents)
        for pairs in "norvig1", "wikipedia":
            scores = evaluate.score_suggestions(
                _load_pairs(workspace, pairs),
                lambda text, index=index: [suggestion.word for suggestion in index.suggest(text)],
            )
            yield Row(f"{pairs}, top-1, index of {name}", scores[0].value, unit="fraction")
        for score in evaluate.score_corrections(
            bea, lambda text, index=index: index.correct(text).text
        ):
            yield Row(f"bea60k, {score.measure}, index of {name}", score.value, unit="fraction")
        unseen_words = valid.difference(re.findall("[a-z]+", " ".join(documents).lower()))
        replaced = fmean(index.search(word).corrected is not None for word in unseen_words)
        note = f"{len(unseen_words):,} words of the TREC questions that the corpus lacks"
        yield Row(
            f"Valid query words replaced, index of {name}", replaced, note=note, unit="fraction"
        )


def measure_other_languages(workspace: Workspace) -> Iterator[Row]:
    """The index has 2,000 sentences. Each of 500 others gets one typo in a longer word."""
    from spellchecker import SpellChecker

    for corpus in "de_novels", "ru_prose":
        text, rng = workspace.prepare_text(corpus).read_text("utf-8"), random.Random(0)
        usable = [
            sentence
            for sentence in re.split(r"(?<=[.!?])\s+", text)
            if 5 <= len(sentence.split()) <= 30
        ]
        sample = rng.sample(usable, 2500)
        pairs = [(_add_one_typo(sentence, rng), sentence) for sentence in sample[2000:]]
        index = workspace.build_in_process(sample[:2000], language=LANGUAGES[corpus])
        # At its default of two edits it takes seconds a word, and these typos have one.
        peer = SpellChecker(LANGUAGES[corpus], distance=1)
        peer.word_frequency.load_text(" ".join(sample[:2000]))
        correct_word = cache(lambda word, peer=peer: peer.correction(word) or word)

        def correct_each_word(text: str, correct_word=correct_word) -> str:
            return re.sub(r"[^\W\d_]{3,}", lambda word: correct_word(word[0]), text)

        simindex_result = evaluate.score_corrections(
            pairs, lambda sentence, index=index: index.correct(sentence).text
        )
        yield from _compare_scores(
            corpus,
            simindex_result,
            evaluate.score_corrections(pairs, correct_each_word),
            "lines",
            "pyspellchecker",
        )


def measure_defaults(workspace: Workspace) -> Iterator[Row]:
    """Cleaning an index's own text, real Russian errors, and text in a language that it lacks."""
    bea = workspace.read_cases("spelling/bea60k_sample_sentences.tsv")
    english_index = workspace.build_in_process([typed for typed, _ in bea])
    lines = workspace.prepare_text("ru_prose").read_text("utf-8").splitlines()
    russian_index = workspace.build_in_process(list(filter(str.strip, lines))[:3000])
    russian = workspace.read_cases("spelling/ru_ruspellru_sentences.tsv")
    lines = workspace.prepare_text("de_novels").read_text("utf-8").splitlines()
    german = [(line, line) for line in sample_evenly(list(filter(str.strip, lines)), 500)]
    for name, index, pairs in (
        ("bea60k, index of itself", english_index, bea),
        ("ruspellru, index of ru_prose", russian_index, russian),
        ("de_novels, English index", english_index, german),
    ):
        scores = evaluate.score_corrections(
            pairs, lambda text, index=index: index.correct(text).text
        )
        for score in scores[pairs is german :]:  # The German text has no errors to fix.
            yield Row(f"{name}, {score.measure}", score.value, unit="fraction")


def _add_one_typo(sentence: str, rng: random.Random) -> str:
    words = sentence.split()
    if positions := [
        position for position, word in enumerate(words) if word.isalpha() and len(word) >= 4
    ]:
        position = rng.choice(positions)
        words[position] = misspell_word(words[position], rng)
    return " ".join(words)
