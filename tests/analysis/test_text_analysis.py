"""Tokenization, and the splitting of texts into passages."""

import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from string import punctuation

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from simindex.analysis import batches, sentences
from simindex.analysis.passages import split_batch
from simindex.analysis.pool_tokenizer import tokenize_pool
from simindex.analysis.sentences import MAX_SENTENCE_CHUNKS, MAX_SENTENCE_LENGTH
from simindex.analysis.string_pool import encode_pool, find_spans
from simindex.analysis.terms import Analyzer, ThreadLocalAnalyzer
from simindex.analysis.tokenizer import (
    MAX_WORD_LENGTH,
    normalize,
    tokenize,
    tokenize_chunk,
    tokenize_with_spans,
)
from simindex.errors import InputError
from simindex.results import SPLITS, validate_split
from simindex.runtime.arrays import decode_utf8

EDGE_CASE_FRAGMENTS = [
    *" \n\r\t\0.!?-_'’´+#1aZßΣİJ。！”」東京ー",
    *"\xa0\xad\u2028\u3000\u0301\u0307\u030c\ud800😀™яน\u0e33",
    *["\n\n", "\r\n", ". ", "Dr.", "word", "The", "'s", "- "],
    *["\x1b[1m", "\x1b", "[", ",000", "۳", "，", "aB", "🇩", "가", "\u1161"],
]
texts = st.lists(st.sampled_from(EDGE_CASE_FRAGMENTS) | st.characters(), max_size=40).map("".join)


def get_extra_tokens(text):
    return [
        word
        for chunk in re.findall(r"[^\0-\x1a\x1c- ]+", text)
        for word in tokenize_chunk(chunk)[1]
    ]


def split_documents(documents, split, size=1 << 20, section_starts=()):
    """Return each passage's document id, character offset, text and words."""
    passages = []
    for batch in batches.iter_batches([(text, split, section_starts) for text in documents], size):
        result = split_batch(batch)
        for passage, (start, end, character_offset) in enumerate(result.locations.tolist()):
            encoded = batch.text[start - batch.base_byte_offset : end - batch.base_byte_offset]
            tokens = result.tokens[result.offsets[passage] : result.offsets[passage + 1]]
            words = [result.words[token] for token in tokens]
            document_id = int(result.document_ids[passage])
            passages.append((document_id, character_offset, decode_utf8(encoded), words))
    return passages


def split_text(text, split="sentence", section_starts=()):
    return [
        passage
        for _, _, passage, _ in split_documents([text], split, section_starts=section_starts)
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello, (World)!", "hello world"),
        ("E404 XR-200 v2.10 snake_case C++ C#.", "e404 xr-200 v2.10 snake_case c++ c#"),
        ("well-known and/or a+b", "well known and or a b"),
        ("don't don’t don´t donʼt", "don't don't don't don't"),
        ("the user's l'été", "the user l été"),
        ("TK\u2011410 ＡＢ１ ﬁne Acme™", "tk-410 ab1 fine acme"),
        ("co\xadoperate \ufeffx \u2066y\u2069", "cooperate x y"),
        ("a\0b\ud800c\xa0d", "a b c d"),
        ("İstanbul ΟΔΟΣ Größe", "istanbul οδος größe"),
        ("за\u0301мок ѓ", "замок ѓ"),
        ("हिन्दी किताब।", "हिन्दी किताब"),
        ("مُحَمَّد هٰذا שָׁלוֹם", "محمد هذا שלום"),
        ("東京タワー iPhone手机 月", "東京 京タ タワ ワー iphone 手机 月"),
        ("ที่นี่ดี", "ที่นี่ นี่ดี"),
        ("... !!! © ▪", ""),
        ("1,000 $12,345.50 1,00,000 1'000 1\u202f000", "1000 12345.50 100000 1000 1000"),
        ("1,5 1,2345 2020,300 0,125 1,000,5", "1 5 1 2345 2020 300 0 125 1 000 5"),
        ("۳۱۰ ٣٫٥ ३१० ３１０", "310 3.5 310 310"),
        ("done🚀🚀 👍🏽 ❤\ufe0f 🇩🇪🇫🇷", "done 🚀 🚀 👍 ❤ 🇩🇪 🇫🇷"),
        ("\x1b[1;31mERROR\x1b[0m e\x1b[01m\x1b[Krr a\x1b[2Cb [5min]", "error err a b 5min"),
        (r"\033[32mok \e[0mgo \u001b[1mup ^[[31mred #033[0mlog", "ok go up red log"),
    ],
)
def test_tokenize_returns_the_expected_tokens(text, words):
    assert tokenize(text) == words.split()


@pytest.mark.parametrize(
    ("text", "extras"),
    [
        ("Plain words, NASA's URLs and l'été: nothing more.", ""),
        ("QuickNoteSync iPhone XMLHttpRequest", "quick note sync phone xml http request"),
        ("my_ÉcoleNormale2 用WeChat", "école normale we chat"),
        ("wi-fi (Anti‑Virus) non-wi-fi", "wifi antivirus nonwifi nonwi wifi"),
        ("a-very-long-page-name wi - fi", ""),
        ("N.O.V.A. Ph.D. Node.js AT&T O’Brien www.example.com", "nova phd nodejs att obrien"),
        ("v2.10.3 15.4 0.5", "v2 v2.10 15"),
        ("555-014-2290 2024-03-05 1,000 80,443", "5550142290 80 443"),
        ("2.500", "2500 2"),
    ],
)
def test_spelling_variants_become_extra_tokens(text, extras):
    assert get_extra_tokens(text) == extras.split()


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("The user's 1,000 XR-200s.", "The user 1,000 XR-200s"),
        ("İyi ﬁne cafe\u0301, Acme™ co\xadop", "İyi ﬁne cafe\u0301 Acme co\xadop"),
        ("\x1b[31mERROR\x1b[0m: 東京，タワー ｶﾞｽ", "ERROR 東京 タワ ワー ｶﾞｽ"),
    ],
)
def test_spans_refer_to_the_original_text(text, typed):
    assert [text[start:end] for _, start, end in tokenize_with_spans(text)] == typed.split()


@settings(max_examples=300)
@given(texts)
def test_tokenize_with_spans_agrees_with_tokenize(text):
    tokens = tokenize_with_spans(text)
    assert [word for word, _, _ in tokens] == tokenize(text)
    assert all(0 <= start < end <= len(text) for _, start, end in tokens)
    assert [start for _, start, _ in tokens] == sorted(start for _, start, _ in tokens)


def test_fast_paths_agree_for_each_letter():
    for letter in map(chr, range(0x80, 0x500)):
        for chunk in (letter, f"a{letter}"):
            decomposed = unicodedata.normalize("NFD", chunk)
            assert tokenize_chunk(chunk)[0] == tokenize(chunk) == tokenize(decomposed)


@given(st.text(punctuation + "ast019 ", max_size=20))
def test_ascii_pattern_agrees_with_the_unicode_pattern(text):
    assert tokenize(f"{text} é") == [*tokenize(text), "é"]


@pytest.mark.parametrize(
    "marks", ["\u0301\u0316", "\u0307", "\u0301\xad\u0316", "\u0f73", "ﾞ\u0301"]
)
def test_combining_marks_are_truncated_before_normalization(marks):
    assert normalize("i" + marks * 50_000) == normalize("i" + marks * 30)


def test_analyzer_gives_the_same_terms_on_concurrent_threads():
    analyze = ThreadLocalAnalyzer(("en", "de"))
    words = [f"{stem}{suffix}" for stem in ("print", "druck") for suffix in ("ers", "ing", "ungen")]
    expected = list(map(Analyzer(("en", "de"), None).analyze_word, words))
    assert expected[1][0] == "print"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(analyze, words * 50)) == expected * 50


def test_long_tokens_are_truncated():
    assert tokenize("é" * 999 + " " + "a1-" * 999)[0] == "é" * MAX_WORD_LENGTH
    assert max(map(len, tokenize("a1-" * 999))) <= MAX_WORD_LENGTH


@settings(max_examples=300)
@given(texts)
@example("e\xad\u0301 J\u030c İ\u0307 я\u0301\u0301")
@example("a" * (MAX_WORD_LENGTH - 1) + "-1")
def test_tokenization_is_idempotent(text):
    for word in tokenize(text):
        assert normalize(word) == word
        assert tokenize(word) == [word]


@given(texts)
def test_composed_and_decomposed_text_have_the_same_tokens(text):
    assert tokenize(unicodedata.normalize("NFD", text)) == tokenize(text)


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Smith went home.| He slept.",
        "J. R. Smith joined the U.S. Army, e.g. in Jan. 1990.| Why?| Nobody knows!",
        "Take vitamin C.| It helps.| So did I.| Then we left the U.S.| They stayed.",
        "See No. 5 and Fig. 3 for v2.10.| It costs 20.| More is 3.50 each.",
        "Am 3. Oktober kam er z. B. heim.| Gut.",
        'He said "Go."| Then he left... and came back.',
        "the printer jams.| please help",
        "It is sent.\xa0| Thanks.",
        "This is a long paragraph that was wrapped by\nJohn at some column, and so it goes on and\n"
        "on for a while.| Done.",
        "A letter about the printer came from Dr.\r\nSmith today.|\r\n\r\nNext",
        "apples|\npears|\nplums",
        "printer is offline|\nscanner jams, why?|\nreset my password",
        "so " * 50 + "long, really?| Yes|\n" + "and " * 40 + "more|\nlast",
        "Buy these:|\n- apples.|\n- pears|\n1. first one|\n2. second one",
        "# Title|\nSome text here.| More.",
        "他来了。|她说：“好！”|我们走。",
        "यह घर है।| वह पेड़ है।",
        "هل أنت هنا؟| نعم",
    ],
)
def test_sentence_boundaries(marked):
    assert split_text(marked.replace("|", "")) == [
        part.strip(" \r\n") for part in marked.split("|")
    ]


@given(st.lists(st.text("TtheIsJanurNoDä1é-+,.)", min_size=1, max_size=6)))
@example(["The", "It", "Januar,", "März", "-", "--", "e.g.", "a)", "x.)", "(Approx.", "No.", "12."])
def test_pool_flags_equal_the_flags_of_each_chunk(chunks):
    pool = encode_pool(chunks).copy()
    assert sentences.compute_pool_flags(pool, *find_spans(pool)).tolist() == [
        *map(sentences._compute_flags, chunks)
    ]


def test_text_without_terminators_is_split_at_the_length_limit():
    assert len(split_text("word " * (2 * MAX_SENTENCE_CHUNKS + 1))) == 3


@pytest.mark.parametrize("split", ["sentence", 200, (200, 40)])
@pytest.mark.parametrize(
    "unit", ["iVBORw0KGgo", "größe,", "漢字", "𠀀a", "x" * 900 + " ", "a" + " " * 99]
)
def test_passages_have_a_limit_in_characters(split, unit):
    text = f"Go. {unit * (20_000 // len(unit))} End."
    passages = split_documents([text], split)
    covered = np.array([character.isspace() for character in text])
    for _, offset, passage, _ in passages:
        assert len(passage) <= MAX_SENTENCE_LENGTH
        assert text.startswith(passage, offset)
        assert not covered[offset : offset + len(passage)].all()
        covered[offset : offset + len(passage)] = True
    assert covered.all()


def test_a_long_run_without_whitespace_is_cut_between_words():
    passages = split_documents(["printer," * 2000], "sentence")
    assert [word for *_, words in passages for word in words] == ["printer"] * 2000


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_line_paragraph_and_none_split_modes(end):
    text = f" One. Two{end}three{end} {end}four{end}---{end}"
    assert split_text(text, "line") == ["One. Two", "three", "four"]
    assert split_text(text, "paragraph") == [f"One. Two{end}three", f"four{end}---"]
    assert split_text(text, "none") == [text]


def test_no_passage_crosses_a_section_boundary():
    text, section_starts = "Title\nOne two. Three\nNext\nFour five.", [0, 21, 21, 99]
    for split in ("section", "paragraph", 100, (100, 50)):
        assert split_text(text, split, section_starts) == [
            "Title\nOne two. Three",
            "Next\nFour five.",
        ]
    assert split_text("one two", "sentence", [4]) == ["one", "two"]
    assert split_text(text, "none", section_starts) == split_text(text, "section") == [text]


def test_section_boundaries_apply_to_streamed_blocks(monkeypatch):
    monkeypatch.setattr(batches, "MAX_PIECE_LENGTH", 20)
    actual = split_documents([iter(["é b c d\n\n"] * 9)], "paragraph", 30, range(4, 81, 9))
    assert [text for _, _, text, _ in actual] == ["é b", "c d"] * 9
    assert [start for _, start, _, _ in actual] == [
        9 * number + offset for number in range(9) for offset in (0, 4)
    ]


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        (5, ["A b cc. D ee!", "F gg? H i jj!"]),
        (4, ["A b cc.", "D ee! F gg?", "H i jj!"]),
        ((5, 2), ["A b cc. D ee!", "D ee! F gg?", "F gg? H i jj!"]),
        ((5, 1), ["A b cc. D ee!", "F gg? H i jj!"]),
        (2, ["A b", "cc.", "D ee!", "F gg?", "H i", "jj!"]),
    ],
)
def test_sentences_are_packed_up_to_a_size(split, expected):
    assert split_text("A b cc. D ee! F gg? H i jj!", split) == expected


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(1, 14), st.integers(0, 13))
def test_sized_passages_cover_the_text_within_their_limits(lengths, size, overlap):
    overlap %= size
    ends = set(accumulate(lengths))
    text = " ".join(f"W{number}" + "!" * (number + 1 in ends) for number in range(sum(lengths)))
    runs = [
        [int(word[1:]) for word in words] for *_, words in split_documents([text], (size, overlap))
    ]
    assert {number for run in runs for number in run} == set(range(sum(lengths)))
    assert max(map(len, runs)) <= size
    for previous, following in pairwise(runs):
        assert previous[0] < following[0]
        assert previous[-1] < following[-1]
        assert len(set(previous) & set(following)) <= overlap
    if max(lengths) <= size:
        assert all(run[0] in ends | {0} and run[-1] + 1 in ends for run in runs)


def test_split_argument_is_validated():
    assert [*map(validate_split, ["section", 9, [9, 2], (9, 0)])] == ["section", 9, (9, 2), 9]
    for invalid in ("word", "200", True, 0, 2.5, 10**6, (5, 5), (5, -1), (5,), (5, 1, 1), None):
        with pytest.raises(InputError, match="split"):
            validate_split(invalid)


@given(st.lists(texts, max_size=3))
@example(["A wi-fi QuickNote. ... Ph.D. here", "-", "v1.2"])
def test_extra_tokens_are_stored_but_not_counted(documents):
    for batch in batches.iter_batches([(text, "sentence", ()) for text in documents], 999):
        result = split_batch(batch)
        assert (
            result.counts.tolist() == np.bincount(result.tokens, None, len(result.words)).tolist()
        )
        for (start, end, _), run in zip(
            result.locations, pairwise(result.extra_offsets), strict=True
        ):
            extras = [result.words[token] for token in result.extra_tokens[slice(*run)]]
            assert extras == get_extra_tokens(
                decode_utf8(batch.text[start - batch.base_byte_offset : end])
            )


@pytest.mark.parametrize("split", [*SPLITS, 3])
@given(documents=st.lists(texts, max_size=4), size=st.integers(1, 200))
@example(documents=["a" * MAX_WORD_LENGTH + " " + "b" * (MAX_WORD_LENGTH + 1), "", "."], size=9)
def test_passages_slice_their_documents_and_lose_no_word(split, documents, size):
    actual = split_documents(documents, split)
    for document, start, text, words in actual:
        assert documents[document][start : start + len(text)] == text
        assert words == tokenize(text) != []
    assert [word for *_, words in actual for word in words] == tokenize(" ".join(documents))
    assert split_documents(documents, split, size) == actual


@settings(max_examples=300)
@given(st.lists(st.text(punctuation + "aAst1ΣΑé\u0338\u0301", min_size=1, max_size=7), max_size=9))
@example(["a-b-1-c", "it's,we'll", "c++,c#/f#", "1,5", "ΑΣ:Α", "ΑΣ,Α", "a=\u0338b", "-a", "a-"])
@example(["Wi-Fi", "(A1-b2)", "it's.", "IT'S", "aB-c", "1a-b", "é-a", "\\e[1ma", "a" * 64 + "-b"])
def test_pool_tokenizer_equals_the_tokenizer(chunks):
    words, word_ids, offsets = tokenize_pool(
        encode_pool(chunks).copy(), *find_spans(encode_pool(chunks))
    )
    runs = [[words[word_id] for word_id in word_ids[slice(*run)]] for run in pairwise(offsets)]
    assert runs[::2] == list(map(tokenize, chunks))
    assert runs[1::2] == list(map(get_extra_tokens, chunks))


@pytest.mark.parametrize("split", ["sentence", "line", "paragraph", "none"])
@pytest.mark.parametrize("block", [1, 7, 1000])
def test_passages_do_not_depend_on_piece_or_block_size(monkeypatch, split, block):
    text = "".join(f"Größe {number} is 東京. Dr. Who\nleft it.\n\n" for number in range(40))
    expected = split_documents([text, "Last."], split)
    monkeypatch.setattr(batches, "MAX_PIECE_LENGTH", 100)
    blocks = (text[offset : offset + block] for offset in range(0, len(text), block))
    assert split_documents([blocks, "Last."], split, size=150) == expected


def test_oversized_unsplit_text_is_rejected(monkeypatch):
    monkeypatch.setattr(batches, "MAX_UNSPLIT_LENGTH", 10)
    with pytest.raises(InputError, match="split="):
        split_documents([["many words "] * 3], "none")


def test_locations_can_exceed_32_bits():
    large_offset = 2**32 + 5
    [batch] = batches.iter_batches([("One here. Two.", "sentence", ())], 1 << 20)
    batch = batch._replace(
        base_byte_offset=large_offset, character_offsets=batch.character_offsets + large_offset
    )
    assert (split_batch(batch).locations - large_offset).tolist() == [[0, 9, 0], [10, 14, 10]]


@pytest.mark.parametrize("text", ["baseball-winning ?", "a-b", "well-known-phrase-of-many-parts"])
def test_buffers_fit_hyphenated_words_and_their_concatenation(text):
    [batch] = batches.iter_batches([(text, "none", ())], 1 << 20)
    result = split_batch(batch)
    assert [result.words[number] for number in result.tokens] == tokenize(text)
    assert [result.words[number] for number in result.extra_tokens] == get_extra_tokens(text)
