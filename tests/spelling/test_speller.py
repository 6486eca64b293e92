"""The speller on corpus tables alone, without an index file or a dictionary."""

import multiprocessing
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from scipy import sparse

from simindex.analysis.tokenizer import tokenize
from simindex.codecs.vocabulary import BaseVocabulary, Vocabulary, build_vocabulary_arrays
from simindex.results import Change
from simindex.runtime.kernels import kernel
from simindex.spelling import bigrams, corpus_tables, snapshot_tables, tokens
from simindex.spelling.corpus_tables import build_spelling_arrays
from simindex.spelling.rules import SpellingRules
from simindex.spelling.speller import Speller

CORPUS = [
    "the printer is offline again",
    "please check the invoice for order",
    "reset my password",
] * 5


def build_arrays(lines, word_list=None, threads=1):
    word_list = word_list or {}
    passages = [tokenize(line) for line in lines]
    counts = Counter(word for passage in passages for word in passage)
    word_ids = {word: word_id for word_id, word in enumerate({**counts, **word_list})}
    matrix = sparse.dok_array((len(word_ids), len(word_ids)), dtype=np.int32)
    bigram_counts = Counter(bigram for passage in passages for bigram in pairwise(passage))
    for (first, second), count in bigram_counts.items():
        matrix[word_ids[first], word_ids[second]] = count
    words = list(word_ids)
    columns = [
        np.array([source.get(word, 0) for word in words], np.int64)
        for source in (counts, word_list)
    ]
    arrays = build_spelling_arrays(words, *columns, matrix.tocsr().sorted_indices(), threads)
    arrays |= build_vocabulary_arrays(words, *columns, ("en",))
    for array in arrays.values():
        array.flags.writeable = False
    return arrays


def build_vocabularies(arrays, count_changes):
    """Return the base vocabulary, and the one after each commit of `count_changes`.

    A change of None deletes all occurrences of the word.
    """
    history, commits = [Vocabulary(BaseVocabulary(arrays, ("en",)))], []
    for changes in count_changes:
        previous = history[-1]
        changes = {word: change or -previous.get_count(word) for word, change in changes.items()}
        word_ids, delta = previous.assign_word_ids(changes)
        commit = delta.to_arrays_since(previous.delta, word_ids, np.array([*changes.values()]))
        commits = [*commits, commit]
        history.append(Vocabulary(previous.base, delta, commits))
    return history


def build_speller(lines, word_list=None, added=None, protected=(), replacements=None):
    arrays = build_arrays(lines, word_list)
    vocabulary = build_vocabularies(arrays, [added] if added else [])[-1]
    return Speller(arrays, vocabulary, SpellingRules().merge(protected, replacements), (), {})


def get_words(suggestions):
    return [suggestion.word for suggestion in suggestions]


@pytest.fixture(scope="module")
def snapshots():
    """The stored arrays, some words, and the vocabularies of 60 commits that change those words."""
    rng, arrays = random.Random(0), build_arrays(CORPUS)
    words = ["".join(rng.choices("aeilnrst", k=4)) for _ in range(70)] + ["reset", "order"]
    pairs = (rng.sample(words, 2) for _ in range(60))
    changes = [{added: rng.choice([1, 1, 9]), deleted: None} for added, deleted in pairs]
    return arrays, words, build_vocabularies(arrays, changes)


def find_near_suggestions(arrays, vocabulary, words, cache):
    speller = Speller(arrays, vocabulary, SpellingRules(), (), cache)
    return [
        [suggestion for suggestion in suggestions if suggestion.distance <= 2]
        for suggestions in speller.suggest_many(words, 99, 1)
    ]


@pytest.fixture(scope="module")
def speller():
    return build_speller(CORPUS)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Printer is ofline, again!", "Printer is offline, again!"),
        ("invoce for order AB-7731", "invoice for order AB-7731"),
        ("PASWORD", "PASSWORD"),
        ("Pasword", "Password"),
        ("resetmypassword", "reset my password"),
        ("pass word", "password"),
        ("(Pass word)", "(Password)"),
        ("\t“pasword’s”\r\n  ofline… 😀", "\t“password’s”\r\n  offline… 😀"),
        ("ofline—again", "offline—again"),
    ],
)
def test_correct_fixes_errors_and_preserves_case_and_punctuation(speller, typed, expected):
    assert speller.correct(typed).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "Kubernetes pod",
        "https://pasword.example/ofline?invoce=1",
        "pasword@example.com",
        "/etc/pasword C:\\ofline\\invoce ./pasword pasword.txt",
        "reset_pasword resetPasword reset-pasword pasword() --ofline $pasword #ofline @pasword",
        "v2.10 pasword2 XR-200",
        "run `check ofline invoce` now",
        "```\nreset pasword\n```",
        "~~~sh\nreset pasword\n~~~",
        "see:\n```\nreset pasword",
        "run ``check ofline invoce`` now",
        "pass\nword pass  word pass, word pass Word",
        "printers ordered checks invoices preset",
        "older border recent pleased",
        "打印机 😀 \0 \ud800",
        "",
    ],
)
def test_correct_skips_code_addresses_and_plausible_words(speller, text):
    assert speller.correct(text) == (text, [])


def test_change_spans_refer_to_the_input_text(speller):
    assert speller.correct("my pasword  is ofline").changes == [
        Change((3, 10), "pasword", "password"),
        Change((15, 21), "ofline", "offline"),
    ]


@given(
    st.lists(
        st.sampled_from(["pasword", "Ofline", "pass", "word", " ", " ", "`"]) | st.text(max_size=3)
    )
)
def test_applying_the_changes_reproduces_the_corrected_text(speller, parts):
    text = "".join(parts)
    corrected, changes = speller.correct(text)
    for (start, end), old, new in reversed(changes):
        assert text[start:end] == old != new
        text = text[:start] + new + text[end:]
    assert text == corrected


def test_rare_corpus_word_is_corrected_only_if_it_resembles_a_typo():
    speller = build_speller(
        ["form"] * 5 + ["from"] * 500 + ["password"] * 50 + ["pasword", "passwords"]
    )
    assert speller.correct("tax form").text == "tax form"
    assert get_words(speller.suggest("form", 2)) == ["form", "from"]
    assert get_words(speller.suggest("pasword", 1)) == ["password"]
    assert get_words(speller.suggest("passwords", 1)) == ["passwords"]


def test_inflections_and_suffixes_are_evidence_for_a_rare_word():
    def suggest_best(word, counts):
        return build_speller(Counter(counts).elements()).suggest(word, 1)[0].word

    assert suggest_best("tile", {"title": 20, "tile": 1}) == "title"
    assert suggest_best("tile", {"title": 20, "tile": 1, "tiles": 3}) == "tile"
    assert suggest_best("assemble", {"assembly": 20, "assemble": 1}) == "assemble"


def test_small_count_difference_is_not_evidence_of_a_typo():
    speller = build_speller(["compliment"] * 5 + ["complement"])
    assert get_words(speller.suggest("complement", 1)) == ["complement"]
    assert speller.correct("complement").changes == []


@pytest.mark.parametrize(
    ("corpus", "typed", "expected"),
    [
        ("Die Rechnung ist da", "Die Rechnnug fehlt", "Die Rechnung fehlt"),
        ("Die Größe passt", "Groesse", "Größe"),
        ("un élève écrit", "l'eleve", "l'élève"),
        ("моя библиотека открыта", "Библеотека", "Библиотека"),
        ("η βιβλιοθήκη", "βιβλιοθηκη", "βιβλιοθήκη"),
        ("यह पुस्तकालय है", "पुस्तकलय", "पुस्तकालय"),
        ("İstanbul güzel", "İstannbul", "İstanbul"),
        ("der Drucker braucht einen Treiber", "Druckertreiber", "Druckertreiber"),
    ],
)
def test_correct_supports_other_languages_and_scripts(corpus, typed, expected):
    assert build_speller([corpus] * 3).correct(typed).text == expected


def test_bigrams_select_between_candidates():
    speller = build_speller(["a better idea", "the butter dish"] * 50)
    assert speller.correct("a btter idea, the btter dish").text == "a better idea, the butter dish"


def test_phonetic_keys_match_beyond_two_edits():
    [(word, distance, _)] = build_speller(["photograph phonetic"]).suggest("fotograf", 1)
    assert (word, distance) == ("photograph", 4)


@pytest.mark.parametrize("alphabet", ["abc", "aeäßs", "абя", "a\u0161\U00010428한"])
@given(data=st.data())
def test_suggestions_within_two_edits_equal_a_linear_scan(alphabet, data):
    spellings = st.text(alphabet, min_size=1, max_size=11)
    typed = data.draw(spellings)
    words = data.draw(st.sets(spellings, max_size=10))
    rng = random.Random(typed)
    for _ in range(30):
        letters = list(typed)
        for _ in range(rng.randint(1, 3)):
            position = rng.randint(0, len(letters))
            edits = [letters[position : position + 2][::-1], letters[position + 1 : position + 2]]
            edits += [
                [rng.choice(alphabet), *letters[position + skipped : position + 2]]
                for skipped in (0, 1)
            ]
            letters[position : position + 2] = rng.choice(edits)
        words.add("".join(letters) or typed)
    suggestions = build_speller(sorted(words)).suggest(typed, 1000)
    assert all(distance == OSA.distance(typed, word) for word, distance, _ in suggestions)
    assert sorted(word for word, distance, _ in suggestions if distance <= 2) == sorted(
        word for word in words if OSA.distance(typed, word) <= 2
    )


def test_pruning_and_batching_do_not_change_suggestions():
    rng = random.Random(0)
    words = ["".join(rng.choices("aeilnrst", k=rng.randint(3, 9))) for _ in range(1600)]
    speller = build_speller([], {word: rng.randint(1, 50) ** 3 for word in words[:1000]})
    typed = [*words[900:], "", "XR-200", " Tree "]
    assert speller.suggest_many(typed, 2, 2) == [speller.suggest(word, 1000)[:2] for word in typed]


def test_non_words_and_oversized_input_are_unchanged():
    speller = build_speller([*CORPUS, "打印机 XR-200"])
    for text in ("a" * 10_000, "(" * 10_000, "`a " * 10_001, "", "😀", "打印", "XR-201", "a\0b"):
        assert speller.suggest(text, 3) == []
        assert speller.correct(text).text == text
    assert get_words(speller.suggest("XR-200", 10**12)) == ["xr-200"]


def test_empty_index_returns_no_suggestions():
    speller = build_speller([])
    assert (speller.suggest("word", 3), speller.complete("w", 3)) == ([], [])
    assert speller.correct("some words").changes == []


def test_listed_words_are_valid_without_a_corpus():
    speller = build_speller([], {"the": 23_135_851_162, "password": 50_000_000, "pasword": 1})
    assert speller.correct("passwrod pasword").text == "password pasword"
    assert get_words(speller.suggest("pasword", 1)) == ["pasword"]


def test_committed_words_apply_immediately():
    speller = build_speller([*CORPUS, "pasword"], added={"scanner": 1, "pasword": 40})
    assert get_words(speller.suggest("scaner", 1)) == ["scanner"]
    assert get_words(speller.suggest("pasword", 3)) == ["pasword", "password"]
    assert speller.correct("scaner scanner pasword").text == "scanner scanner pasword"
    assert speller.complete("pas", 5) == ["pasword", "password"]


def test_shared_tiers_equal_rebuilt_tiers_and_reindex_few_words(snapshots, monkeypatch):
    arrays, words, history = snapshots
    tier_sizes, shared_cache, build_tier = [], {}, snapshot_tables.SnapshotTables._build_tier

    def record_tier_size(tables, word_ids):
        if tables.cache is shared_cache:
            tier_sizes.append(len(word_ids))
        return build_tier(tables, word_ids)

    monkeypatch.setattr(snapshot_tables, "_TIER_CAPACITIES", (12, 3))
    monkeypatch.setattr(snapshot_tables.SnapshotTables, "_build_tier", record_tier_size)
    for vocabulary in [*history, history[5], history[-1]]:
        actual = find_near_suggestions(arrays, vocabulary, words, shared_cache)
        assert all(vocabulary.get_count(word) for row in actual for word in get_words(row))
        assert actual == find_near_suggestions(arrays, vocabulary, words, {})
    assert np.median(tier_sizes) <= 3 < 12 < max(tier_sizes)


def test_threads_on_different_snapshots_share_one_cache(snapshots, monkeypatch):
    arrays, words, history = snapshots
    text = "Pasword, reset my pass word! " + " ".join(words[:20])
    rule_sets = SpellingRules(), SpellingRules().merge(["pasword"], {"my": "your"})
    tasks = [(vocabulary, rules) for vocabulary in history[::4] for rules in rule_sets]
    random.Random(0).shuffle(tasks)

    def run_task(task, cache):
        vocabulary, rules = task
        speller = Speller(arrays, vocabulary, rules, (), cache)
        near = find_near_suggestions(arrays, vocabulary, words, cache)
        return near, speller.correct(text), speller.check(text)

    expected = [run_task(task, {}) for task in tasks]
    monkeypatch.setattr(snapshot_tables, "_TIER_CAPACITIES", (12, 3))
    monkeypatch.setattr(tokens, "_MAX_CACHED_CHUNKS", 5)
    switch_interval, shared_cache = sys.getswitchinterval(), {}
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda task: run_task(task, shared_cache), tasks)) == expected
    finally:
        sys.setswitchinterval(switch_interval)


def test_words_of_the_maximum_length_fit_all_buffers():
    longest, folded_to_double = "ab" * 31 + "c", "ä" * 63
    speller = build_speller([longest, folded_to_double, "xyz uvw " * 40] * 5)
    assert get_words(speller.suggest(longest[:-1] + "d", 1)) == [longest]
    assert get_words(speller.suggest("ä" * 62 + "ö", 1)) == [folded_to_double]
    assert speller.correct(f"{longest[:30]} {longest[30:]}").text == longest
    assert speller.correct("xyzuvw" * 10 + "xyz").text == "xyz uvw " * 10 + "xyz"
    assert speller.suggest(longest + "d", 1) == []


def test_adjacent_errors_are_decoded_jointly():
    # In isolation each typo has a different best correction, which would mislead its neighbor.
    speller = build_speller(["butter dish"] * 40 + ["better", "dash"] * 120 + ["a b"] * 9000)
    assert [speller.correct(word).text for word in ("btter", "dsh")] == ["better", "dash"]
    assert speller.correct("btter dsh").text == "butter dish"


def test_text_longer_than_one_kernel_call_is_corrected(speller):
    corrected = speller.correct("pasword ofline " * 2100 + "pass word").text
    assert corrected == "password offline " * 2100 + "password"


@kernel
def get_bigram_terms(table, first_id, second_id):
    return bigrams.get_bigram_terms(table, first_id, second_id)


@given(st.lists(st.lists(st.integers(0, 4), max_size=6), max_size=12))
def test_bigram_table_equals_witten_bell_smoothing(lines):
    counts = np.zeros((5, 5), np.int32)
    for first, second in (bigram for line in lines for bigram in pairwise(line)):
        counts[first, second] += 1
    table = bigrams.build_bigram_table(sparse.csr_array(counts))
    for first, second in np.ndindex(5, 5):
        unseen_mass = 4 * np.count_nonzero(counts[first]) or 1
        total = counts[first].sum() + unseen_mass
        expected = counts[first, second] / total, unseen_mass / total
        assert get_bigram_terms(table, first, second) == pytest.approx(expected, rel=0.04)


def test_rules_protect_and_replace_words():
    speller = build_speller(
        CORPUS,
        protected=["Kubernetes", "Ofline"],
        replacements={"pw": "password", "k8s": "Kubernetes"},
    )
    assert speller.correct("Kubernetes pw").text == "Kubernetes password"
    assert speller.correct("Pw? ofline (K8S) /pw").text == "Password? ofline (Kubernetes) /pw"
    assert (
        speller.correct_query("ofline pw", ["ofline", "pw"], lambda _: False) == "ofline password"
    )
    assert speller.suggest("PW", 1) == [("password", 6, 0.0)]
    assert get_words(speller.suggest("ofline", 2)) == ["ofline", "offline"]
    assert get_words(speller.suggest("kubernets", 1)) == ["kubernetes"]


def test_query_correction_changes_only_unsearchable_typos(speller):
    def correct_query(query):
        return speller.correct_query(
            query, tokenize(query), {"printers", *tokenize(" ".join(CORPUS))}.__contains__
        )

    assert correct_query("passworx orinter-ofline") == "password printer-offline"
    for query in ("printers", "zzqx", "TK-410 ofline2", "ny", "reset my password"):
        assert correct_query(query) == query


@given(st.lists(st.text("ab1é", min_size=1, max_size=3)), st.text("ab1é", min_size=1, max_size=2))
def test_completions_equal_a_linear_scan(words, prefix):
    counts = Counter(word for word in words if word.startswith(prefix))
    expected = sorted(counts, key=lambda word: (-counts[word], word))[:2]
    assert build_speller(words).complete(prefix.upper(), 2) == expected


def test_size_limits_prune_only_the_rarest_keys_and_bigrams(monkeypatch):
    monkeypatch.setattr(corpus_tables, "_MAX_ALL_KEYS_WORDS", 11)
    monkeypatch.setattr(bigrams, "_MAX_BIGRAMS", 11)
    lines = [*CORPUS, "rare scanner"]
    assert len(build_arrays(lines)["spelling/pairs"]) == 1 + 15 + 11 + 1
    assert get_words(build_speller(lines).suggest("scamner", 1)) == ["scanner"]
    assert build_speller(lines).correct("resetmypassword").text == "reset my password"


def test_tables_do_not_depend_on_threads():
    np.testing.assert_equal(build_arrays(CORPUS, threads=1), build_arrays(CORPUS, threads=2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.posix_only
def test_threads_and_forks_share_a_speller():
    speller = build_speller(CORPUS)
    with ThreadPoolExecutor(4) as pool:
        assert {result.text for result in pool.map(speller.correct, ["ofline"] * 50)} == {"offline"}
    child = multiprocessing.get_context("fork").Process(
        target=speller.suggest_many, args=(["pasword"] * 600, 1, 2), daemon=True
    )
    child.start()
    child.join(20)
    assert child.exitcode == 0
