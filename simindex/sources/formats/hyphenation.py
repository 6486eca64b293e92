"""Whether the hyphen at the end of a line joins a compound, or only breaks a word."""

from functools import cache
from importlib import resources

from simindex.runtime.patterns import define_pattern
from simindex.runtime.properties import lazy_property

_LEADING_WORD = define_pattern(r"[\w-]*")
_LETTERS = define_pattern(r"[^\W\d_]+")
# Captures the two letters before a hyphen and the word after it. The literal prefix makes it fast.
_COMPOUND = define_pattern(r"-(?<=(\w\w)-)(\w+)")
# Shorter parts, such as "in" and "for", are more often syllables than words.
_MIN_PART_LENGTH = 4
_LANGUAGE_SAMPLE_LENGTH = 2000


class CompoundDetector:
    """Decides by the spellings in a document's `text`, and in English also by a dictionary."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._compounds = {
            (head.lower(), tail.lower()) for head, tail in set(_COMPOUND.findall(text))
        }

    def is_compound(self, line: str, next_line: str) -> bool:
        """Whether a hyphen belongs between the end of `line` and the start of `next_line`."""
        head = line.rpartition(" ")[2].lstrip("([\"'“‘")
        tail = match[0] if (match := _LEADING_WORD.match(next_line)) else ""
        # Typesetters break a word that contains a hyphen only at a hyphen.
        if "-" in head + tail or (head[-2:].lower(), tail.lower()) in self._compounds:
            return True
        if not (tail[:1].islower() or (head.isupper() and tail.isupper() and tail.isalpha())):
            return True
        return self._are_separate_words(head.lower(), tail.lower())

    def _are_separate_words(self, head: str, tail: str) -> bool:
        if min(len(head), len(tail)) < _MIN_PART_LENGTH:
            return False
        dictionary = _load_english_words()
        return (
            head + tail not in dictionary
            and head in dictionary
            and tail in dictionary
            and self._is_english
            and head + tail not in self._words
        )

    @lazy_property
    def _is_english(self) -> bool:
        """Other languages, such as German, write their compounds without a hyphen."""
        start = max(0, len(self._text) - _LANGUAGE_SAMPLE_LENGTH) // 2
        words = _LETTERS.findall(self._text[start : start + _LANGUAGE_SAMPLE_LENGTH].lower())
        return 3 * sum(map(_load_english_words().__contains__, words)) > 2 * len(words)

    @lazy_property
    def _words(self) -> frozenset[str]:
        return frozenset(_LETTERS.findall(" ".join(set(self._text.lower().split()))))


@cache
def _load_english_words() -> frozenset[str]:
    """SymSpell's list is curated: unlike a corpus's vocabulary, it has no parts of broken words."""
    word_list = resources.files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    return frozenset(word_list.read_text("utf-8-sig").split()[::2])
