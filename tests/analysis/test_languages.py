import pytest
import Stemmer

from simindex.analysis.languages import _load_languages, get_language, get_stop_words
from simindex.analysis.tokenizer import tokenize
from simindex.errors import InputError

NEGATIONS = {
    "ar": "لا لم لن ليس ما غير بدون",
    "cs": "ne ani není nikdy bez",
    "da": "ikke ingen aldrig uden",
    "de": "nicht kein keine nie nichts ohne",
    "el": "δεν μη μην όχι χωρίς",
    "en": "no not nor never without don't cannot",
    "es": "no ni nunca nada sin",
    "fi": "ei en et eivät ilman",
    "fr": "ne n pas non ni jamais rien sans",
    "it": "non no né mai senza",
    "nl": "niet geen nooit zonder",
    "pl": "nie ani nigdy bez",
    "pt": "não nem nunca sem",
    "ru": "не нет ни никогда без",
    "sv": "inte ej ingen aldrig utan",
    "tr": "değil yok hiç",
    "uk": "не ні немає ніколи без",
}


def test_every_snowball_language_has_an_entry():
    stemmers = {language.stemmer for language in _load_languages().values()} - {None}
    variants = {"porter", "dutch_porter", "earlymodernenglish"}  # They have no code of their own.
    assert stemmers == set(Stemmer.algorithms()) - variants


@pytest.mark.parametrize(
    "code", [code for code, entry in _load_languages().items() if entry.stemmer]
)
def test_stemmer_names_agree_with_snowball_language_codes(code):
    words = [*get_stop_words(tuple(_load_languages())), "ներկայացնում", "மரங்கள்", "קינדער", "dibuka"]
    by_name = Stemmer.Stemmer(get_language(code).stemmer)
    assert by_name.stemWords(words) == Stemmer.Stemmer(code).stemWords(words)


@pytest.mark.parametrize("code", ["zh", "ja", "th", "ko", "lo", "km", "my"])
def test_languages_without_a_stemmer_are_supported(code):
    assert get_language(code)[:2] == (None, frozenset())


def test_stop_words_are_normalized_tokens():
    assert [
        word for word in get_stop_words(tuple(_load_languages())) if tokenize(word) != [word]
    ] == []


@pytest.mark.parametrize(("code", "negations"), NEGATIONS.items())
def test_negations_are_not_stop_words(code, negations):
    assert not get_stop_words((code,)) & set(tokenize(negations))


def test_unknown_code_error_lists_the_supported_codes():
    with pytest.raises(InputError, match=r"'german'.* de,"):
        get_language("german")
