"""Clustering with many centroids, and with fewer distinct passages than centroids."""

import pytest

from simindex.analytics import clusters
from simindex.errors import InputError
from tests.corpora import generate_topical_texts


def test_clusters_partition_the_passages_at_any_block_size(make_index, monkeypatch):
    index = make_index(generate_topical_texts(600), dim=8)
    expected = index.cluster(250)
    assert 200 < len(expected) <= 250
    assert sorted(document_id for cluster in expected for document_id in cluster.ids) == sorted(
        index.documents
    )
    monkeypatch.setattr(clusters, "_MAX_BLOCK_CELLS", 250 * 64)
    actual = index.cluster(250)
    assert [set(cluster.ids) for cluster in actual] == [set(cluster.ids) for cluster in expected]
    with pytest.raises(InputError, match="limit is 10,000"):
        index.cluster(10_001)


def test_duplicate_texts_reduce_the_cluster_count(make_index):
    actual = make_index(["toner tray"] * 5 + ["of the"] * 2).cluster(4)
    assert [(cluster.size, cluster.words) for cluster in actual] == [
        (5, ["toner tray"]),
        (2, ["of"]),
    ]
