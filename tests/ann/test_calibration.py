import numpy as np
import pytest

from simindex.ann.calibration import RecallCheck
from simindex.ann.neighbors import IvfIndex, SearchParameters, normalize_rows
from simindex.ann.quantizer import IvfPqQuantizer


@pytest.mark.parametrize("seed", range(5))
def test_calibration_reaches_the_target_without_overshooting(seed):
    """Each neighbor has minimum parameters, and a larger nprobe displaces some candidates."""
    min_nprobes, min_candidates = np.random.default_rng(seed).exponential(15, (2, 200, 10))

    def is_retrieved(nprobe, extra_candidates):
        return (min_nprobes < nprobe) & (min_candidates + nprobe / 2 < extra_candidates)

    check = RecallCheck(
        lambda query, parameters: is_retrieved(*parameters)[query] * 1.0, list(np.ones((200, 10)))
    )
    nprobe, extra_candidates, recall = check.calibrate(SearchParameters(5, 20), 1.0, 0.98)
    assert recall == pytest.approx(is_retrieved(nprobe, extra_candidates).mean())
    assert recall >= 0.98 > is_retrieved(nprobe // 2, extra_candidates // 2).mean()


def test_an_unreachable_target_terminates_with_the_measured_recall():
    check = RecallCheck(lambda *_: np.array([0.9, 0.1]), [np.array([0.9, 0.8])])
    assert check.calibrate(SearchParameters(1, 60), 1.0, 0.98).recall == 0.5


def test_lists_are_selected_correctly_for_anisotropic_vectors():
    """Many encoders' vectors share a direction. Uncentered int8 centroids would be equal."""
    rng = np.random.default_rng(0)
    cluster_means = rng.normal(size=(40, 32))[rng.integers(40, size=3000)]
    offsets = cluster_means + 0.1 * rng.normal(size=cluster_means.shape)
    vectors = normalize_rows(np.float32(40 + offsets))[0]
    quantizer = IvfPqQuantizer.train(vectors.copy(), len(vectors), 0, 1, 10**8)
    index = IvfIndex([quantizer.serialize_index(*quantizer.encode(vectors), 0)])
    finds_itself = [
        row in index.find_candidates(vectors[row], 3000, SearchParameters(3, 0))[0]
        for row in range(0, 3000, 30)
    ]
    assert np.mean(finds_itself) >= 0.95
