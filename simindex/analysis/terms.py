"""Conversion of words to index terms: stems, ASCII foldings, and the parts of a word."""

import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from simindex.analysis.folding import fold_kana, fold_script_variants
from simindex.analysis.languages import get_language, get_stop_words
from simindex.analysis.stemmers import create_stemmer
from simindex.analysis.tokenizer import VERSION, split_unspaced_word
from simindex.runtime.patterns import define_pattern

# An index with an older tokenizer version stores terms without script folding, repaired endings and
# negations, and its queries must be analyzed likewise.
FOLDING_VERSION = 3

_COMPOUNDING_LANGUAGES = frozenset({"da", "de", "et", "fi", "hu", "nl", "no", "sv"})
# They may join the parts of a compound, as the s does in Arbeitszeit.
_LINKING_MORPHEMES = ("", "s", "es", "n", "en", "e")
_MIN_PART_LENGTH = 4  # A shorter word often occurs inside another by chance.
_CODE_PARTS = define_pattern(r"[^\W\d_]{2,}|\d+(?:\.\d+)*")
_CODE_HYPHEN = define_pattern(r"(?<=[^\W\d])-|-(?=[^\W\d])")
# The groups of other dotted numbers, such as 3.14 and 1.0.0, are not terms by themselves.
_PHONE_OR_DATE = define_pattern(r"\d{2,}(?:\.\d{2,}){2,}")
_CODE_CHARACTER = define_pattern(r"[\d_]")
_HANGUL = define_pattern("[가-힣]")
_ASCII_FOLDING = str.maketrans(
    dict.fromkeys(map(chr, range(0x300, 0x370)), "")
    | {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ß": "ss"}
)
_HANGUL_RUNS = define_pattern("[가-힣]+|[^가-힣]+")
# Korean particles, by whether the syllable before them ends in a consonant, a vowel or either.
_KOREAN_PARTICLES = define_pattern(
    "(.+?)들?(?:(은|이|을|과|으로[는도]?|이다|이나)|(는|가|를|와|나)"
    "|(?:에서|에게|한테|부터|까지|보다|에|로)[는도의]?|처럼|입니다|의|도|만|들)"
)


def _strip_korean_particle(word: str) -> list[str]:
    """Return a noun without its particle (책 for 책을), if any. Snowball has no Korean stemmer."""
    if not (match := _KOREAN_PARTICLES.fullmatch(word)):
        return []
    # Syllables are numbered so that every 28th has no final consonant.
    has_final_consonant = (ord(word[match.start(match.lastindex or 1) - 1]) - ord("가")) % 28 != 0
    is_mismatch = match[3] if has_final_consonant else match[2]
    return [] if is_mismatch else [match[1]]


def is_contracted_negation(word: str) -> bool:
    """Return whether `word` is an English auxiliary verb joined with "not"."""
    return word.endswith("n't") or word == "cannot"


class Analyzer:
    """Converts words to terms. It is not thread-safe, because PyStemmer's stemmers are not.

    `get_count` returns a word's corpus count, by which compounds are split. If it is None, every
    substring that could be a part of a compound is a term. `version` is the tokenizer version.
    """

    def __init__(
        self,
        languages: tuple[str, ...],
        get_count: Callable[[str], int] | None,
        version: int = VERSION,
    ) -> None:
        self._is_folding = is_folding = version >= FOLDING_VERSION
        stemmer_names = [name for code in languages if (name := get_language(code).stemmer)]
        self._stemmers = [create_stemmer(name, is_folding) for name in stemmer_names] or [str]
        self._expands_negations = is_folding and "en" in languages
        self._splits_compounds = not _COMPOUNDING_LANGUAGES.isdisjoint(languages)
        self._has_single_term = len(self._stemmers) == 1 and not self._splits_compounds
        self.stop_words = get_stop_words(languages, keep_homographs=not is_folding)
        self._get_count = get_count
        self._monolingual_analyzers = {
            code: Analyzer((code,), get_count) for code in languages if is_folding and languages[1:]
        }

    def analyze_word(self, word: str) -> list[str]:
        """Return the distinct terms of `word`. The first represents the whole word."""
        if self._expands_negations and is_contracted_negation(word):
            # The auxiliary verb is a stop word, so the negation carries the meaning.
            return ["not", "can't" if word == "cannot" else word]
        if word.isascii() and word.isalpha():
            if self._has_single_term:
                return [self._stemmers[0](word) or word]
        elif word.isdigit():
            return [word]
        elif characters := split_unspaced_word(word):
            folded = fold_script_variants(word) if self._is_folding else fold_kana(word)
            if folded != word:
                characters = split_unspaced_word(folded)
            return list(dict.fromkeys([folded, *characters]))
        elif _HANGUL.search(word):
            return list(dict.fromkeys([word, *self._iter_korean_terms(word)]))
        elif _CODE_CHARACTER.search(word):
            # XR-200, XR200 and XR 200 match each other.
            return list(dict.fromkeys([_CODE_HYPHEN.sub("", word), *self._iter_code_terms(word)]))
        elif self._is_folding and word not in self.stop_words:
            word = fold_script_variants(word)
        words = [word, *self._find_compound_parts(word)] if self._splits_compounds else [word]
        if not word.isascii():
            # Users omit diacritics, so "cafe" matches "café".
            unaccented = unicodedata.normalize("NFD", word).translate(_ASCII_FOLDING)
            if unaccented.isascii() and unaccented not in self.stop_words:
                words.append(unaccented)
        if len(words) == len(self._stemmers) == 1:
            return self._stem_word(word)
        return list(dict.fromkeys(stem for part in words for stem in self._stem_word(part)))

    def analyze_in_each_language(self, word: str) -> list[list[str]]:
        """Return the terms of `word` for each language of a mixed index, or else nothing."""
        return [analyzer.analyze_word(word) for analyzer in self._monolingual_analyzers.values()]

    def analyze_words(
        self, words: Sequence[str], word_languages: Mapping[str, Sequence[str]] | None = None
    ) -> tuple[list[int], list[str]]:
        """Return each word's term count, and the concatenated results of `analyze_word`.

        A word in `word_languages` is analyzed only in those, so that German rules do not reduce
        "corner" to "corn".
        """
        analyzers = self._monolingual_analyzers
        term_counts, all_terms, stem = [1] * len(words), list[str](), self._stemmers[0]
        for word_index, word in enumerate(words):
            if self._has_single_term and word.isalpha() and word.isascii() and word != "cannot":
                all_terms.append(stem(word) or word)
                continue
            if analyzers and word_languages and (codes := word_languages.get(word)):
                term_lists = [analyzers[code].analyze_word(word) for code in codes]
                terms = list(dict.fromkeys(chain(*term_lists)))
            else:
                terms = self.analyze_word(word)
            all_terms += terms
            term_counts[word_index] = len(terms)
        return term_counts, all_terms

    def _iter_code_terms(self, word: str) -> Iterator[str]:
        for part in _CODE_PARTS.findall(word):
            if not part[0].isdigit():
                yield from self._stem_word(part)
            else:
                yield part
                if _PHONE_OR_DATE.fullmatch(part):
                    yield from part.split(".")

    def _iter_korean_terms(self, word: str) -> Iterator[str]:
        for run in _HANGUL_RUNS.findall(word):
            if _HANGUL.match(run):
                yield from [run, *_strip_korean_particle(run), *map(str.__add__, run, run[1:])]
            elif run := run.strip("-_.'"):
                yield from self.analyze_word(run)

    def _stem_word(self, word: str) -> list[str]:
        word = word.replace("ß", "ss")
        if len(self._stemmers) == 1:
            return [self._stemmers[0](word) or word]
        stems = [stem(word) or word for stem in self._stemmers]
        # A stemmer does not change other alphabets, so stems that differ from the word come first.
        return sorted(stems, key=word.__eq__)

    def _find_compound_parts(self, word: str) -> list[str]:
        if self._get_count:
            return self._split_compound(word, self._get_count)
        boundaries = [0, *range(_MIN_PART_LENGTH, len(word) - _MIN_PART_LENGTH + 1), len(word)]
        return [
            word[start:end]
            for start, end in combinations(boundaries, 2)
            if end - start >= _MIN_PART_LENGTH
        ]

    def _split_compound(self, word: str, get_count: Callable[[str], int]) -> list[str]:
        """Return the parts whose counts have the highest product (Koehn and Knight 2003)."""
        best_parts, best_score = [], 0
        for boundary in range(_MIN_PART_LENGTH, len(word) - _MIN_PART_LENGTH + 1):
            head = word[boundary:]
            if head in self.stop_words or not (head_count := get_count(head)):
                continue
            for morpheme in _LINKING_MORPHEMES:
                modifier = word[: boundary - len(morpheme)]
                if (
                    len(modifier) >= _MIN_PART_LENGTH
                    and word.endswith(morpheme, 0, boundary)
                    and modifier not in self.stop_words
                    and (score := head_count * get_count(modifier)) > best_score
                ):
                    best_parts, best_score = [modifier, head], score
        return [
            subpart
            for part in best_parts
            for subpart in (part, *self._split_compound(part, get_count))
        ]


_thread_state = threading.local()


@dataclass(frozen=True)
class ThreadLocalAnalyzer:
    """Returns a word's terms on any thread. It references no index, so a hit can retain it."""

    languages: tuple[str, ...]
    version: int = VERSION

    def __call__(self, word: str) -> list[str]:
        analyzers: dict[object, Analyzer] = vars(_thread_state).setdefault("analyzers", {})
        if self not in analyzers:
            analyzers[self] = Analyzer(self.languages, None, self.version)
        return analyzers[self].analyze_word(word)
