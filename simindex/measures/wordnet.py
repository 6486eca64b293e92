"""Semantic similarity of English words, from WordNet's hypernym hierarchy."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from simindex.errors import NotFoundError
from simindex.measures.wordnet_reader import OptionalPath, open_wordnet

Synset = Any


def path_similarity(a: str, b: str, *, folder: OptionalPath = None) -> float:
    """Return 1 / (1 + the path length between the closest senses); 0 if there is no path.

    Args:
        a: A word or phrase, in any inflection.
        b: The second word or phrase.
        folder: The WordNet directory. Defaults to WNSEARCHDIR, nltk's data or /usr/share/wordnet.

    >>> measures.path_similarity("nickel", "coin")
    0.5
    """
    path = wordnet_path(a, b, folder=folder)
    return 1 / len(path) if path else 0.0


def wu_palmer_similarity(a: str, b: str, *, folder: OptionalPath = None) -> float:
    """Return the maximum of 2 depth(ancestor) / (depth(a) + depth(b)) (Wu and Palmer 1994).

    Args:
        a: A word or phrase, in any inflection.
        b: The second word or phrase.
        folder: The WordNet directory. Defaults to WNSEARCHDIR, nltk's data or /usr/share/wordnet.

    >>> round(measures.wu_palmer_similarity("dog", "cat"), 3)
    0.857
    """
    with open_wordnet(folder) as reader:
        pairs = product(_find_senses(reader, a), _find_senses(reader, b))
        # nltk's value can depend on the argument order, and can be below 1 for identical synsets.
        return max(
            1.0 if first == second else first.wup_similarity(second, simulate_root=False) or 0.0
            for pair in pairs
            for first, second in (pair, pair[::-1])
        )


def wordnet_path(a: str, b: str, *, folder: OptionalPath = None) -> list[str]:
    """Return one word per sense on the shortest path through a common hypernym; [] if none.

    Args:
        a: A word or phrase, in any inflection.
        b: The second word or phrase.
        folder: The WordNet directory. Defaults to WNSEARCHDIR, nltk's data or /usr/share/wordnet.

    >>> measures.wordnet_path("nickel", "dime")
    ['nickel', 'coin', 'dime']
    """
    with open_wordnet(folder) as reader:
        chains_a = _find_hypernym_chains(_find_senses(reader, a))
        chains_b = _find_hypernym_chains(_find_senses(reader, b))
    paths = (chains_a[sense] + chains_b[sense][-2::-1] for sense in chains_a if sense in chains_b)
    path: list[Synset] = min(paths, key=len, default=[])
    if len(path) < 2:
        return [a] if path else []
    return [a, *(_list_lemmas([sense])[0] for sense in path[1:-1]), b]


def synonyms(word: str, *, folder: OptionalPath = None) -> list[str]:
    """Return the other words that share a sense with this one, in WordNet's order of senses.

    Args:
        word: A word or phrase, in any inflection.
        folder: The WordNet directory. Defaults to WNSEARCHDIR, nltk's data or /usr/share/wordnet.

    >>> measures.synonyms("sofa")
    ['couch', 'lounge']
    """
    with open_wordnet(folder) as reader:
        lemmas = _list_lemmas(_find_senses(reader, word))
    return [lemma for lemma in lemmas if _normalize_word(lemma) != _normalize_word(word)]


def hypernyms(word: str, *, folder: OptionalPath = None) -> list[str]:
    """Return the direct hypernyms of all senses of this word.

    Args:
        word: A word or phrase, in any inflection.
        folder: The WordNet directory. Defaults to WNSEARCHDIR, nltk's data or /usr/share/wordnet.

    >>> measures.hypernyms("dime")
    ['coin', 'deck']
    """
    with open_wordnet(folder) as reader:
        return _list_lemmas(
            parent for sense in _find_senses(reader, word) for parent in _get_hypernyms(sense)
        )


def _normalize_word(word: str) -> str:
    return "_".join(word.lower().split())


def _find_senses(reader: Any, word: str) -> list[Synset]:
    senses: list[Synset] = reader.synsets(_normalize_word(word))
    if not senses:
        raise NotFoundError(f"WordNet has no {word!r}; expected an English word or set phrase")
    return senses


def _get_hypernyms(sense: Synset) -> list[Synset]:
    return sorted(sense.hypernyms() + sense.instance_hypernyms())


def _list_lemmas(senses: Iterable[Synset]) -> list[str]:
    names = (name.replace("_", " ") for sense in senses for name in sense.lemma_names())
    return list(dict.fromkeys(names))


def _find_hypernym_chains(senses: list[Synset]) -> dict[Synset, list[Synset]]:
    """Map each ancestor to its shortest chain from any of `senses`. nltk gives only the length."""
    chains = {sense: [sense] for sense in senses}
    queue = list(chains)
    for sense in queue:
        for parent in _get_hypernyms(sense):
            if parent not in chains:
                chains[parent] = [*chains[sense], parent]
                queue.append(parent)
    return chains
