"""The hyperparameters of word vector training, chosen from the size of the corpus."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.settings import Settings

# At 300 dimensions, this many vectors and their SVD take about a gigabyte of memory.
MAX_WORDS = 200_000
# The defaults were tuned for word similarity and analogies on Simple English Wikipedia, which has
# this many tokens, and on subsets of it. A larger corpus gets the same values.
_LARGE_CORPUS_TOKENS = 1.8e7


@dataclass(frozen=True)
class TrainingConfig:
    """Each default disables its refinement, which gives UΣ of plain PPMI."""

    dim: int
    window: int
    min_count: int
    # These three select the most frequent words.
    word_count: int  # the words that get vectors
    context_count: int  # the columns of the SVD's input
    fitted_word_count: int  # the rows of the SVD's input; the other words are projected
    decay: bool = False  # whether a context's weight falls linearly with its distance
    subsampling: float = 0.0  # the relative frequency above which words are subsampled
    smoothing: float = 1.0  # the exponent of the context counts in PMI
    adjacent_count: int = 0  # the words that are also columns as left and as right neighbors
    adjacent_weight: float = 0.0
    singular_power: float = 1.0  # the p of UΣ^p
    power_iterations: int = 12  # of the randomized SVD
    use_bfloat16: bool = False  # in sparse products; a few iterations never reach its 3 digits
    # Words below this count are smoothed with their subword neighbors. 0 also disables centering.
    reliable_count: int = 0

    def to_json(self) -> dict[str, Any]:
        """The keys are part of the file format."""
        return {
            "dim": self.dim,
            "window": self.window,
            "min_count": self.min_count,
            "size": self.word_count,
            "contexts": self.context_count,
            "fitted": self.fitted_word_count,
            "decay": self.decay,
            "subsampling": self.subsampling,
            "smoothing": self.smoothing,
            "adjacent": self.adjacent_count,
            "adjacent_weight": self.adjacent_weight,
            "singular_power": self.singular_power,
            "passes": self.power_iterations,
            "rough": self.use_bfloat16,
            "ample_count": self.reliable_count,
        }


def choose_training_config(settings: Settings, counts: Array) -> TrainingConfig:
    """`counts` has the occurrences of each distinct word, in descending order."""
    token_count = int(counts.sum())
    # The first raises the dimension; the second narrows the window and raises `min_count`.
    capacity = _interpolate_log(token_count, 1e5, _LARGE_CORPUS_TOKENS)
    selectivity = _interpolate_log(token_count, 1e6, _LARGE_CORPUS_TOKENS)
    dim = settings.dim or 4 * round(25 * 3**capacity)  # from 100 to 300
    window = settings.window or round(10 - 5 * selectivity)
    min_count = settings.min_count or round(
        1 + _interpolate_log(token_count, 1e4, 1e5) + 3 * selectivity
    )
    frequent_count = int(np.count_nonzero(counts >= min_count))
    word_count = max(1, min(frequent_count, settings.max_words or MAX_WORDS))
    if settings.textbook:
        return TrainingConfig(dim, window, min_count, word_count, word_count, word_count)
    return TrainingConfig(
        dim,
        window,
        min_count,
        word_count,
        # Half of these columns and a third of these rows would save a tenth of a small build's
        # time, but lose up to 0.03 in word similarity.
        context_count=min(word_count, 30_000),
        fitted_word_count=min(word_count, 12_000),
        decay=True,
        # Words with at most 100 occurrences are never subsampled, which protects small corpora.
        subsampling=max(
            1e-3 * 0.12 ** _interpolate_log(token_count, 1e5, 2e6), 100 / max(token_count, 100)
        ),
        smoothing=0.85,
        # Directional contexts capture syntax. In a small corpus they are too sparse to help.
        adjacent_count=min(word_count, 4_000) if selectivity else 0,
        adjacent_weight=0.75 * selectivity,
        singular_power=0.35 - 0.15 * selectivity,
        power_iterations=round(4 - 2 * capacity),
        use_bfloat16=capacity > 0,
        reliable_count=max(1, round(math.sqrt(token_count) / 6)),
    )


def _interpolate_log(token_count: int, start: float, end: float) -> float:
    """Return 0 up to `start` tokens and 1 from `end`, interpolated on a logarithmic scale."""
    return min(1, math.log(max(token_count, start) / start, end / start))
