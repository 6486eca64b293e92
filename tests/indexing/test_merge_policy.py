"""Automatic maintenance during commits: tier merges, full merges and retraining."""

import math

import numpy as np
import pytest

import simindex
from simindex.indexing import merge_policy
from tests.corpora import WORDS, generate_topical_texts
from tests.live_index import MODES, add_documents, delete_documents, get_ids

TEXTS = generate_topical_texts(1200, words=120, topics=4)


def make_records(texts, start=0):
    return [
        {"id": f"d{number}", "text": text, "n": number} for number, text in enumerate(texts, start)
    ]


def get_inode(index):
    """A rewrite changes the inode number, as the new file is created while the old one exists."""
    return index.path.stat().st_ino


def get_keyword_scores(index, word):
    return {hit.id: hit.score for hit in index.search(word, 9999, mode="keyword", correct=False)}


def test_small_commits_merge_in_tiers_and_only_append(make_index):
    index = make_index(make_records(TEXTS[:1000]), dim=8, auto_retrain=False)
    reader, inode, segments = simindex.open(index.path), get_inode(index), []
    live_records = {record["id"]: record for record in make_records(TEXTS[:1000])}
    rng = np.random.default_rng(0)
    for number in range(1000, 1090):
        deleted_id, edited_id = map(str, rng.choice(list(live_records)[-60:], 2, replace=False))
        changes = [
            *make_records([TEXTS[number]], number),
            {**live_records.pop(edited_id), "text": TEXTS[-number]},
        ]
        with index.writer() as writer:
            writer.delete([live_records.pop(deleted_id)["id"]])
            writer.upsert(changes)
        live_records |= {record["id"]: record for record in changes}
        segments.append(index.info["segments"])
        assert get_inode(index) == inode
        if number % 7 == 0:
            reader.refresh()
            assert list(reader.documents) == list(live_records)
    assert (
        3
        < max(segments)
        <= merge_policy.TIER_FACTOR * math.log(len(segments), merge_policy.TIER_FACTOR)
    )
    rebuilt_index = make_index(live_records.values(), dim=8)
    for state in (index, simindex.open(index.path)):
        assert list(state.documents.values()) == list(rebuilt_index.documents.values())
        for word in WORDS[:120:10]:
            assert (
                get_keyword_scores(state, word).keys()
                == get_keyword_scores(rebuilt_index, word).keys()
            )
            assert {*state.complete(word[:2], 99)} == {*rebuilt_index.complete(word[:2], 99)}
        state.verify()


def test_scores_do_not_depend_on_segmentation(make_index):
    index = make_index(make_records(TEXTS[:500]), dim=8, auto_retrain=False)
    for start, end in ((500, 600), (600, 620), (620, 621), (621, 622)):
        add_documents(index, *make_records(TEXTS[start:end], start))
    assert index.info["segments"] == 5
    queries = [(text, mode) for text in TEXTS[616:622] for mode in MODES]
    unmerged_scores = [
        [hit.score for hit in index.search(text, 5, mode=mode)] for text, mode in queries
    ]
    index.compact()
    for (text, mode), scores in zip(queries, unmerged_scores, strict=True):
        merged_scores = [hit.score for hit in index.search(text, 5, mode=mode)]
        assert merged_scores == pytest.approx(scores, abs=2e-3), (text, mode)


def test_refresh_loads_only_the_new_segment(make_index):
    index = make_index(make_records(TEXTS), dim=8)
    add_documents(index, *TEXTS[:50])
    loaded_segments = (reader := simindex.open(index.path))._state.segments
    add_documents(index, "scanner jammed")
    reader.refresh()
    assert reader._state.segments[:-1] == loaded_segments


def test_file_with_mostly_garbage_is_rewritten_with_the_same_model(make_index, monkeypatch):
    monkeypatch.setattr(merge_policy, "_GARBAGE_ALLOWANCE_BYTES", 1 << 15)
    monkeypatch.setattr(merge_policy, "_CHANGE_ALLOWANCE_BYTES", 1 << 11)
    index = make_index(make_records(TEXTS[:50]), dim=4, auto_retrain=False)
    vectors, sizes = index.vectors.copy(), [index.info["bytes"]]
    while len(sizes) < 2 or sizes[-1] > sizes[-2]:
        add_documents(index, {"id": "d0", "text": TEXTS[len(sizes)]})
        sizes.append(index.info["bytes"])
        assert sizes[-1] < 5 * sizes[0]
    assert (len(index), index.documents["d0"].text) == (50, TEXTS[len(sizes) - 1])
    assert np.array_equal(index.vectors, vectors)


def test_growing_index_retrains_at_increasing_intervals(make_index):
    index, retraining_sizes = make_index(dim=8), []
    assert (len(index), len(index.words)) == (0, 0)
    for mode in MODES:
        assert index.search("anything", mode=mode, where={"any": 1}) == []
    for start in range(0, 400, 10):
        inode = get_inode(index)
        add_documents(index, *make_records(TEXTS[start : start + 10], start))
        assert not index.info["retrain_due"]
        if get_inode(index) != inode:
            retraining_sizes.append(len(index))
            vectors = index.vectors.copy()
    # All retraining together reads a small multiple of the final text.
    assert retraining_sizes[0] == 10
    assert retraining_sizes[-1] > len(index) / 1.5
    assert sum(retraining_sizes) < 6 * len(index)
    assert np.array_equal(
        vectors, make_index(make_records(TEXTS[: retraining_sizes[-1]]), dim=8).vectors
    )


@pytest.mark.parametrize("auto_retrain", [False, True])
def test_vocabulary_drift_retrains_before_the_model_is_stale(make_index, auto_retrain):
    index = make_index(TEXTS[:1000], dim=8, auto_retrain=auto_retrain)
    vectors = index.vectors.copy()
    add_documents(index, *TEXTS[1000:1060])
    assert np.array_equal(index.vectors, vectors)
    add_documents(index, *["kettle boils water", "teapot holds water", "kettle fills teapot"] * 20)
    assert ("kettle" in index.words) == auto_retrain
    assert not index.info["retrain_due"]


def test_vectors_survive_a_full_merge_without_auto_retrain(make_index):
    index = make_index(TEXTS[:50], dim=8, auto_retrain=False)
    vectors, embedded, inode = index.vectors.copy(), index.embed(TEXTS[:5]), get_inode(index)
    add_documents(index, *TEXTS * 2)
    assert get_inode(index) != inode
    assert np.array_equal(index.vectors, vectors)
    assert index.embed(TEXTS[:5]) == pytest.approx(embedded, abs=1e-6)
    assert index.info["retrain_due"]


def test_empty_index_without_auto_retrain_finds_added_documents(make_index):
    index = make_index(auto_retrain=False)
    [id, _] = add_documents(index, "scanner jammed", "tray empty")
    for _ in ("appended", "merged"):
        assert get_ids(index.search("scaner", 1)) == [id]
        assert (index.info["vectors"], index.info["retrain_due"]) == ("none", True)
        index.compact()
    index.retrain()
    assert "scanner" in index.words


@pytest.mark.parametrize("auto_retrain", [False, True])
@pytest.mark.parametrize("rewritten", [False, True])
def test_deleting_and_adding_all_documents_keeps_the_vectors(
    make_index, monkeypatch, auto_retrain, rewritten
):
    if rewritten:
        monkeypatch.setattr(merge_policy, "_GARBAGE_ALLOWANCE_BYTES", 0)
        monkeypatch.setattr(merge_policy, "_CHANGE_ALLOWANCE_BYTES", 0)
    documents = make_records(TEXTS[:300])
    index = make_index(documents, dim=8, auto_retrain=auto_retrain)
    words, vectors, inode = list(index.words), index.vectors.copy(), get_inode(index)
    delete_documents(index, *index.documents)
    assert (len(index), get_inode(index) != inode) == (0, rewritten)
    for batch in (documents[:5], documents[5:]):
        add_documents(index, *batch)
        assert list(index.words) == words
        assert np.array_equal(index.vectors, vectors)
    assert index.search(TEXTS[7], 1, mode="vector")[0].score == pytest.approx(1, abs=0.01)
