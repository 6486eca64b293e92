"""The top-k heap against a full sort."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simindex.runtime.top_k import collect_hits, create_heaps, decode_heap

SCORES = st.lists(st.sampled_from([-1, 0, 0.25, 0.5]) | st.floats(0, 2, width=32), max_size=60)


@given(st.lists(SCORES, min_size=1, max_size=3), st.integers(1, 40))
def test_heap_keeps_top_positive_scores_across_segments_with_ties_by_id(segments, k):
    [heap], id_base = create_heaps(1, k), 0
    for scores in segments:
        collect_hits(np.arange(len(scores)), np.array(scores, np.float32), 0.0, id_base, heap)
        id_base += len(scores)
    all_scores = [score for scores in segments for score in scores]
    positive_hits = [(id, score) for id, score in enumerate(all_scores) if score > 0]
    expected = sorted(positive_hits, key=lambda hit: -hit[1])[:k]
    assert list(zip(*decode_heap(heap), strict=True)) == expected
