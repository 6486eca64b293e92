"""The formulas of BM25 (Robertson and Zaragoza 2009), for numbers, arrays and kernels."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

# The defaults of Lucene, tantivy and SQLite.
K1, B = 1.2, 0.75
# Stop words keep a reduced weight, because "who" and "where" still distinguish two questions.
STOP_WEIGHT = 0.5


@register_jitable  # type: ignore[untyped-decorator]
def compute_idf(document_frequency: Any, passage_count: Any) -> Any:
    """Return the inverse document frequency in Lucene's form, which is never negative."""
    absent_count = (passage_count - document_frequency) * (passage_count > document_frequency)
    return np.log(1 + (absent_count + 0.5) / (document_frequency + 0.5))


@register_jitable  # type: ignore[untyped-decorator]
def compute_length_norm(length: Any, mean_length: Any, b: Any = B) -> Any:
    """Return the length normalization factor, which is 1 for a text of `mean_length` words."""
    return 1 - b + b * length / mean_length


@register_jitable  # type: ignore[untyped-decorator]
def saturate_tf(term_frequency: Any, length_norm: Any) -> Any:
    """Return the term frequency component, divided by k1 + 1 so that it lies in [0, 1)."""
    return term_frequency / (term_frequency + K1 * length_norm)
