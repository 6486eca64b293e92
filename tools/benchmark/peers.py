"""The peer libraries in their best configurations. Imports are lazy, as these also run as jobs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tools.benchmark import THREADS

_SKIP_GRAM = {"sg": 1, "vector_size": 300}
GENSIM_MODELS = {
    "skip-gram": ("Word2Vec", _SKIP_GRAM),
    "CBOW": ("Word2Vec", {}),
    "tuned skip-gram": ("Word2Vec", _SKIP_GRAM | {"window": 8, "sample": 1e-4, "alpha": 0.05}),
    "FastText": ("FastText", _SKIP_GRAM | {"sample": 1e-4, "alpha": 0.05}),
}


def train_gensim(path: Path, words: Path, name: str) -> None:
    import gensim.models

    class_name, settings = GENSIM_MODELS[name]
    model = getattr(gensim.models, class_name)(corpus_file=str(words), workers=THREADS, **settings)
    create_keyed_vectors(model.wv.index_to_key, model.wv.vectors).save(str(path))


def create_keyed_vectors(words: Sequence[str], vectors: Any) -> Any:
    from gensim.models import KeyedVectors

    result = KeyedVectors(vectors.shape[1])
    result.add_vectors(list(words), vectors)
    return result


def load_gensim(path: Path, binary: bool) -> None:
    from gensim.models import KeyedVectors

    KeyedVectors.load_word2vec_format(str(path), binary=binary)


def _create_bm25s_tokenizer(language: str) -> Callable[..., Any]:
    import bm25s
    import Stemmer

    if language == "zh":
        options = {"token_pattern": r"(?=(\w\w))", "stopwords": None}
    else:
        options = {"stopwords": language, "stemmer": Stemmer.Stemmer(language)}
    return lambda texts, **overrides: bm25s.tokenize(
        texts, show_progress=False, **options, **overrides
    )


def index_bm25s(texts: list[str], language: str = "en") -> Any:
    import bm25s

    model = bm25s.BM25()
    model.index(_create_bm25s_tokenizer(language)(texts), show_progress=False)
    return model


def build_bm25s(path: Path, lines: Path) -> None:
    index_bm25s(lines.read_text("utf-8").splitlines()).save(str(path), show_progress=False)


def open_bm25s(path: Path) -> Any:
    import bm25s

    return bm25s.BM25.load(str(path), show_progress=False, override_params={"backend": "numba"})


def create_bm25s_search(model: Any, language: str = "en") -> Callable[[str], list[int]]:
    tokenize = _create_bm25s_tokenizer(language)

    def search(query: str) -> list[int]:
        [tokens] = tokenize(query, return_ids=False)
        if not tokens:
            return []
        return model.retrieve([tokens], k=10, show_progress=False).documents[0].tolist()

    return search


def create_symspell_lookup(dictionary: Path, verbosity: str = "TOP") -> Callable[[str], list[Any]]:
    from functools import partial

    from symspellpy import SymSpell, Verbosity

    speller = SymSpell(2, 7)
    speller.load_dictionary(dictionary, 0, 1, encoding="utf-8")
    return partial(speller.lookup, verbosity=Verbosity[verbosity])


def run_first_lookup(dictionary: Path, word: str) -> None:
    create_symspell_lookup(dictionary)(word)
