"""Pairwise evaluation of any measure on two lists."""

from collections.abc import Callable, Iterable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from rapidfuzz.process import cdist

from simindex.errors import InputError, InputTypeError
from simindex.measures import distributions, strings, vectors
from simindex.measures.rows import evaluate_all_pairs
from simindex.runtime.arrays import Array
from simindex.runtime.machine import get_available_memory
from simindex.runtime.parallel import limit_blas_threads

_FORMULAS = {**vectors.FORMULAS, **distributions.FORMULAS}


def pairwise(
    measure: Callable[..., float], a: Iterable[Any], b: Iterable[Any] | None = None, **options: Any
) -> Array:
    """Return the float64 matrix whose item [i, j] is `measure(a[i], b[j], **options)`.

    Args:
        measure: A function of this module, or any other function of two items.
        a: A list of texts or vectors, or a dense or sparse matrix whose rows are the vectors.
        b: The second list, in any of the same forms. Defaults to `a`.
        options: Keyword arguments for `measure`.

    >>> measures.pairwise(measures.levenshtein, ["ink", "pink"], ["ink", "toner"]).tolist()
    [[0.0, 4.0], [1.0, 4.0]]
    """
    if not callable(measure):
        raise InputTypeError(f"measure must be a function such as measures.cosine, not {measure!r}")
    left = _convert_to_list("a", a)
    right = left if b is None else _convert_to_list("b", b)
    _check_result_size(len(left), len(right))
    if measure in _FORMULAS:
        _check_option_names(measure, options)
        with limit_blas_threads():  # BLAS threads would only spin between such small products.
            return evaluate_all_pairs(partial(_FORMULAS[measure], **options), left, right)
    if measure in strings.SCORERS:
        _check_option_names(measure, options)
        measure("", "", **options)  # Validates the options' values.
        words = options.get("words", False)
        return cdist(
            [strings.split_units(text, words) for text in left],
            [strings.split_units(text, words) for text in right],
            scorer=strings.SCORERS[measure],
            scorer_kwargs={"weights": options["costs"]} if "costs" in options else {},
            dtype=np.float64,
        )
    results = (measure(first, second, **options) for first in left for second in right)
    return np.fromiter(results, np.float64, len(left) * len(right)).reshape(len(left), len(right))


def _convert_to_list(name: str, items: Any) -> list[Any]:
    if isinstance(items, str):
        raise InputTypeError(f"{name} must be a list, not the str {items!r:.60}")
    # Not every sparse format can be iterated by row.
    return list(items.tocsr() if hasattr(items, "tocsr") else items)


def _check_result_size(row_count: int, column_count: int) -> None:
    required_bytes, max_bytes = 8 * row_count * column_count, get_available_memory() // 2
    if required_bytes > max_bytes:
        raise InputError(
            f"{row_count:,} × {column_count:,} results need {required_bytes // 10**6:,}MB, and the "
            f"limit is half of the memory, {max_bytes // 10**6:,}MB; pass a in smaller batches"
        )


def _check_option_names(measure: Callable[..., float], options: dict[str, Any]) -> None:
    """Reject unknown options, which a vectorized implementation could otherwise ignore."""
    if options:
        accepted = list(signature(measure).parameters)[2:]
        if unknown := sorted(options.keys() - accepted):
            raise InputTypeError(
                f"{measure.__name__} has no option {unknown[0]!r}; its options are {accepted}"
            )
