"""Tuning FAISS's search parameters to a target recall, measured against exact search."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simindex.ann.neighbors import SearchParameters
from simindex.runtime.arrays import Array
from simindex.storage.manifest import Calibration

RECALL_AT = 10  # the number of neighbors that a default call returns

# Calibration stops here: vectors that need more candidates are near-duplicates or noise.
_MAX_EXTRA_CANDIDATES = 5000
_TIE_TOLERANCE = 1e-5  # Two summation orders of one float32 cosine differ by less.


class RecallCheck(NamedTuple):
    """Recall is computed from exact scores and not from ids, so either of two ties counts."""

    # Returns the exact scores of the candidates that FAISS finds for the query with an index.
    search: Callable[[int, SearchParameters], Array]
    exact_scores: Sequence[Array]  # each query's true top scores, descending

    def measure_recall(self, parameters: SearchParameters) -> float:
        return self._compute_recall(self._count_misses(parameters))

    def calibrate(
        self, parameters: SearchParameters, probe_cost: float, target: float
    ) -> Calibration:
        """Raise `parameters` until recall reaches `target`, and return them with that recall.

        Scanning one more list takes as long as rescoring `probe_cost` more candidates.
        """

        def should_continue() -> bool:
            return (
                self._compute_recall(misses) < target
                and parameters.extra_candidates < _MAX_EXTRA_CANDIDATES
            )

        misses = self._count_misses(parameters)
        while should_continue():
            # A wider search seldom loses a neighbor, so the steps rerun only queries with misses.
            while should_continue():
                parameters, misses = self._widen_search(parameters, probe_cost, misses)
            misses = self._count_misses(parameters)
        return Calibration(*parameters, round(self._compute_recall(misses), 4))

    def _widen_search(
        self, parameters: SearchParameters, probe_cost: float, misses: Array
    ) -> tuple[SearchParameters, Array]:
        """Raise the parameter that removes more misses per unit of cost, or both if neither does.

        Misses come from lists that are not probed, and from the quantization error of the codes.
        """
        nprobe, extra_candidates = parameters
        # Steps of 25% overshoot the target only slightly, and need few iterations.
        both_raised = SearchParameters(nprobe * 5 // 4 + 1, extra_candidates * 5 // 4)
        costs = {
            SearchParameters(both_raised.nprobe, extra_candidates): nprobe * probe_cost,
            SearchParameters(nprobe, both_raised.extra_candidates): extra_candidates,
        }
        new_misses = {option: self._count_misses(option, misses) for option in costs}
        best = max(costs, key=lambda option: (misses - new_misses[option]).sum() / costs[option])
        if new_misses[best].sum() < misses.sum():
            return best, new_misses[best]
        return both_raised, self._count_misses(both_raised, misses)

    def _count_misses(
        self, parameters: SearchParameters, previous_misses: Array | None = None
    ) -> Array:
        """Return each query's missed neighbors. A query with no `previous_misses` is skipped."""
        misses = np.zeros(len(self.exact_scores), np.int64)
        for query, top_scores in enumerate(self.exact_scores):
            if len(top_scores) and (previous_misses is None or previous_misses[query]):
                min_score = top_scores[-1] - _TIE_TOLERANCE
                match_count = np.count_nonzero(self.search(query, parameters) >= min_score)
                misses[query] = max(0, len(top_scores) - int(match_count))
        return misses

    def _compute_recall(self, misses: Array) -> float:
        return 1 - int(misses.sum()) / max(1, sum(map(len, self.exact_scores)))
