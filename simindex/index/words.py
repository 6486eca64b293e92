"""Word vectors and nearest-neighbor queries on them."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from simindex.embeddings.word_similarity import compute_cosine
from simindex.embeddings.word_space import WordSequence
from simindex.index.base import IndexBase
from simindex.result_lists import NeighborLists, Neighbors
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import map_in_batches, resolve_thread_count
from simindex.settings import validate_choice, validate_int, validate_path, validate_strings

# Annotations quote this name, because `inspect.signature` would fail to resolve it.
if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NO_WORDS = ()


class WordOperations(IndexBase):
    @property
    def words(self) -> Sequence[str]:
        """The words with vectors, in the order of the rows of `vectors` and of the matrices.

        >>> "printer" in index.words
        True
        """
        model = self._state.base.model
        return WordSequence(model.words, model.manifest.word_count)

    @property
    def vectors(self) -> Array:
        """A read-only float32 matrix with a unit row for each of `words`.

        >>> len(index.vectors) == len(index.words)
        True
        """
        return self._state.base.model.space.vectors

    @property
    def norms(self) -> Array:
        """The lengths of `vectors` before normalization.

        >>> index.norms.shape == (len(index.words),)
        True
        """
        return self._state.base.model.norms

    @property
    def cooccurrence(self) -> "csr_array":  # noqa: UP037
        """The distance-weighted co-occurrence count of each pair of `words`.

        >>> row = index.words.index
        >>> bool(index.cooccurrence[row("printer"), row("toner")] > 0)
        True
        """
        return self._state.base.model.cooccurrence

    @property
    def ppmi(self) -> "csr_array":  # noqa: UP037
        """The positive pointwise mutual information of each pair of `words`.

        >>> index.ppmi.shape == index.cooccurrence.shape
        True
        """
        return self._state.base.model.ppmi

    def most_similar(
        self,
        positive: str | Iterable[str] = (),
        negative: str | Iterable[str] = _NO_WORDS,
        topn: int = 10,
        *,
        among: Iterable[str] | None = None,
        space: Literal["svd", "ppmi"] = "svd",
        exact: bool = False,
    ) -> Neighbors:
        """Return the nearest words by cosine similarity, excluding the query words.

        Args:
            positive: A word or phrase, or several whose vectors are summed.
            negative: A word or phrase, or several, whose vectors are subtracted.
            topn: The maximum number of neighbors.
            among: Rank only these words.
            space: "svd" compares the dense vectors, and "ppmi" the sparse rows.
            exact: Scan all vectors instead of using FAISS.

        >>> [word for word, score in index.most_similar("printer", among=["invoice", "toner"])]
        ['toner', 'invoice']
        """
        similar_words, topn = self._state.similar_words, validate_int("topn", topn, 1)
        if type(positive) is str and negative is _NO_WORDS and among is None and space == "svd":
            return Neighbors(similar_words.find_similar_to_word(positive, topn, exact))
        validate_choice("space", space, ("svd", "ppmi"))
        return Neighbors(
            similar_words.find_similar(
                [positive] if isinstance(positive, str) else validate_strings("positive", positive),
                [negative] if isinstance(negative, str) else validate_strings("negative", negative),
                topn,
                None if among is None else validate_strings("among", among),
                space,
                exact,
            )
        )

    def most_similar_many(
        self,
        words: Iterable[str],
        topn: int = 10,
        *,
        exact: bool = False,
        threads: int | None = None,
    ) -> NeighborLists:
        """Run `most_similar` for each of many words, faster than a loop.

        Args:
            words: The words or phrases.
            topn: The maximum number of neighbors per word.
            exact: Scan all vectors instead of using FAISS.
            threads: The number of threads, by default one per core.

        >>> [len(row) for row in index.most_similar_many(["printer", "password"], 2)]
        [2, 2]
        """
        similar_words, topn = self._state.similar_words, validate_int("topn", topn, 1)
        neighbor_lists = map_in_batches(
            lambda batch: similar_words.find_similar_batch(batch, topn, exact),
            validate_strings("words", words),
            resolve_thread_count(threads),
        )
        return NeighborLists(map(Neighbors, neighbor_lists))

    def similarity(self, a: str, b: str) -> float:
        """Return the cosine similarity of two words' vectors, from -1 to 1.

        Args:
            a: The first word or phrase.
            b: The second word or phrase.

        >>> index.similarity("printer", "toner") > index.similarity("printer", "invoice")
        True
        """
        similar_words = self._state.similar_words
        return compute_cosine(similar_words.get_vector(a), similar_words.get_vector(b))

    def vector(self, word: str, unit: bool = True) -> Array:
        """Return a word's vector. Outside `words`, it is inferred from subwords or contexts.

        Args:
            word: A word or phrase.
            unit: Normalize it to length 1. An inferred vector always has that length.

        >>> index.vector("printers").shape == (index.info["dim"],)
        True
        """
        state = self._state
        row = -1 if unit else state.similar_words.find_row(word)
        return state.similar_words.get_vector(word) * (
            state.base.model.norms[row] if row >= 0 else 1
        )

    def export(
        self, path: str | os.PathLike[str], *, binary: bool = False, overwrite: bool = False
    ) -> None:
        """Write the unnormalized word vectors in word2vec's format.

        Args:
            path: The file to create.
            binary: Write the binary format instead of text.
            overwrite: Replace an existing file. An index is never replaced.

        >>> index.export("vectors.txt")
        """
        from simindex.embeddings.vector_exchange import export_vectors

        export_vectors(self._state.base.model, validate_path(path).resolve(), binary, overwrite)
