"""Snowball stemmers, with the spelling rules that some of them lack."""

from collections.abc import Callable

import Stemmer

from simindex.runtime.patterns import define_pattern

STEMMER_VERSION: str = Stemmer.version()

type StemFunction = Callable[[str], str]

# Plural endings and their singulars, with or without accents, where they differ in more than -s.
_PORTUGUESE_SINGULARS = {
    "ões": "ão", "ães": "ão", "ãos": "ão", "oes": "ao", "aes": "ao", "ais": "al", "éis": "el",
    "veis": "vel", "eis": "el", "óis": "ol", "uis": "ul", "ns": "m",
}  # fmt: skip
# Short words such as pais and leis are regular, and so are mães and heróis.
_PORTUGUESE_PLURAL = define_pattern(
    r"(?:(?<=.)(?<!^m)[õãoa]es|ãos|(?<=..)(?:ais|veis|[ée]is|(?<!her)óis|uis|ns))$"
)
_PORTUGUESE_UNSTRESSED_EIS = define_pattern(r"(.*[áéíóúâêô].*[^v])eis")  # fáceis, répteis
# A definite noun takes no possessive -h, so there the letter stands for teh marbuta.
_ARABIC_DEFINITE_HEH = define_pattern("^([وب]?ال...+)ه$")


def _singularize_portuguese(word: str) -> str:
    if not word.endswith("s"):
        return word
    if match := _PORTUGUESE_UNSTRESSED_EIS.fullmatch(word):
        return f"{match[1]}il"
    return _PORTUGUESE_PLURAL.sub(lambda ending: _PORTUGUESE_SINGULARS[ending[0]], word)


def _restore_teh_marbuta(word: str) -> str:
    return _ARABIC_DEFINITE_HEH.sub(r"\1ة", word)


def _wrap_turkish_stemmer(stem: StemFunction) -> StemFunction:
    """Make a Turkish stemmer treat i and ı as one letter, because both I and İ lowercase to i.

    The stemmer checks vowel harmony, so each gets the form that the previous vowel requires.
    """

    def stem_with_harmony(word: str) -> str:
        letters = list(word.replace("ı", "i"))
        is_back_vowel = next(
            (letter in "aouâû" for letter in letters if letter in "aouâûeöü"), False
        )
        for position, letter in enumerate(letters):
            if letter in "aouâûeöü":
                is_back_vowel = letter in "aouâû"
            elif letter == "i" and is_back_vowel:
                letters[position] = "ı"
        return stem("".join(letters)).replace("ı", "i")

    return stem_with_harmony


def create_stemmer(name: str, repairs_endings: bool) -> StemFunction:
    """Return the Snowball stemmer `name`. It is not thread-safe.

    With `repairs_endings`, it also conflates Portuguese plurals and Arabic final letters.
    """
    stem: StemFunction = Stemmer.Stemmer(name, 0).stemWord
    if name == "turkish":
        return _wrap_turkish_stemmer(stem)
    repairs = {"portuguese": _singularize_portuguese, "arabic": _restore_teh_marbuta}
    if repairs_endings and (repair := repairs.get(name)):
        return lambda word: stem(repair(word))
    return stem
