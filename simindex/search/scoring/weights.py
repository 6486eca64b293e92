"""The weights of hybrid search's features, as fitted by `tools/fit_ranking_weights.py`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simindex.runtime.arrays import Array
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.search.scoring.features import (
    BREVITY,
    CONTEXT,
    ENCODER,
    FEATURE_NAMES,
    LABELS,
    WINDOW,
)

# A feature with a lower weight is not worth computing.
_MIN_WEIGHT = 0.01


class RankingWeights(NamedTuple):
    """Relative weights by feature name; 0 if absent. An index has a blend of the three."""

    records: Mapping[str, float]  # for documents that are one passage each
    pages: Mapping[str, float]  # for long documents with headings
    prose: Mapping[str, float]  # for those without, where only the window is local


DEFAULT_WEIGHTS = RankingWeights(
    records={
        "keywords": 0.15, "alignment": 0.1, "wording": 0.08, "topic": 0.19, "proximity": 0.025,
        "prominence": 0.08, "brevity": 0.08, "expansion": 0.08, "context": 0.11, "labels": 0.1,
    },
    pages={
        "keywords": 0.03, "alignment": 0.09, "wording": 0.03, "proximity": 0.02,
        "prominence": 0.03, "context": 0.55, "window": 0.05, "labels": 0.2,
    },
    prose={
        "keywords": 0.028, "alignment": 0.204, "wording": 0.083, "prominence": 0.086,
        "context": 0.115, "window": 0.391, "labels": 0.093,
    },
)  # fmt: skip


def compute_feature_weights(weights: RankingWeights, bm25: Bm25Scorer) -> Array:
    """Return one snapshot's weights of the features before `ENCODER`. They sum to 1."""
    records, pages, prose = (
        np.array([table.get(name, 0.0) for name in FEATURE_NAMES[:ENCODER]]) for table in weights
    )
    if bm25.has_context:
        result = bm25.interpolate_weights(*(row / row.sum() for row in (records, pages, prose)))
    else:
        result = records
        result[CONTEXT] = result[WINDOW] = 0
        result[BREVITY] *= 1 - bm25.split_ratio  # Of sentences, the shortest say the least.
    result[LABELS] *= bm25.has_labels
    result[result < _MIN_WEIGHT * result.sum()] = 0
    return np.asarray(result / result.sum())
