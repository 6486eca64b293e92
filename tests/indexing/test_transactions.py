import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

import simindex
from simindex import Document
from simindex.errors import InputError, NotFoundError
from simindex.indexing import merge_policy, pending_documents
from tests.live_index import (
    CORPUS,
    MODES,
    add_documents,
    build_small_index,
    delete_documents,
    get_ids,
    iter_index_states,
)
from tools.faults.history import WORDS, force_faiss, generate_records, generate_text


@pytest.fixture
def index(tmp_path):
    return build_small_index(tmp_path, auto_retrain=False)


def test_an_exception_rolls_a_transaction_back(index):
    def fail_midway():
        with index.writer() as writer:
            writer.upsert(["scanner jammed"])
            writer.delete(["t0"])
            writer.replace({"pw": "password"})
            raise OSError("the caller's own")

    before = index.path.read_bytes()
    with pytest.raises(OSError, match=r"^the caller's own$"):
        fail_midway()
    assert index.path.read_bytes() == before
    assert len(index.documents) == len(CORPUS)
    assert index.info["replacements"] == {}


def test_a_call_that_raises_changes_nothing_and_the_transaction_continues(index):
    with index.writer() as writer:
        with pytest.raises(InputError, match="document 1"):
            writer.upsert(["scanner jammed", 5])
        with pytest.raises(NotFoundError, match="t99"):
            writer.delete(["t0", "t99"])
        with pytest.raises(InputError, match="list of ids"):
            writer.delete("t0")
        writer.delete(["t1"])
    assert set(index.documents) == {row["id"] for row in CORPUS} - {"t1"}
    with pytest.raises(InputError, match="has ended"):
        writer.delete(["t2"])


def test_a_reader_keeps_its_state_until_it_refreshes(index):
    reader = simindex.open(index.path)
    delete_documents(index, "t0")
    index.compact()
    simindex.build(index.path, ["scanner jammed"], overwrite=True)
    assert "t0" in get_ids(reader.search("printer"))
    reader.refresh()
    assert [item.text for item in reader.documents.values()] == ["scanner jammed"]


def test_a_document_of_new_words_is_found(index):
    [id] = add_documents(index, "scanner jammed")
    for state in iter_index_states(index):
        hits = state.search("scanner")
        assert (hits[0].id, hits.corrected) == (id, None)
        assert state.suggest("scaner")[0].word == "scanner"
        assert state.correct("Scaner jammed").text == "Scanner jammed"
        assert state.complete("scan") == ["scanner"]


@pytest.fixture(params=[False, True])
def with_faiss(request):
    with force_faiss() if request.param else nullcontext():
        yield request.param


def test_changes_show_in_every_mode_and_filter(tmp_path, with_faiss):
    index = simindex.build(tmp_path / "i.h5", generate_records(2400 if with_faiss else 200), dim=16)
    new = {
        "id": "new",
        "text": f"{generate_text(5000)} zebra",
        "team": "t1",
        "size": 7.5,
        "own": "yes",
    }
    add_documents(index, new, {"id": "d4", "text": "replaced"})
    delete_documents(index, "d7")
    filters = [None, {"team": "t1"}, {"team": ["t1", "t2"]}, {"size": {"gt": 3}}, {"own": "yes"}]
    for state in iter_index_states(index):
        assert bool(state._state.segments[0].manifest.calibration) == with_faiss
        for mode in MODES:
            for where in filters:
                assert state.search(new["text"], 3, mode=mode, where=where)[0].id == "new"
            assert "new" not in get_ids(state.search(new["text"], mode=mode, where={"team": "t0"}))
            for number in (4, 7):
                assert f"d{number}" not in get_ids(
                    state.search(generate_text(number), 3, mode=mode)
                )
            assert state.search(generate_text(8), 3, mode=mode)[0].id == "d8"
        state.verify()


def test_a_new_word_gets_a_vector_from_its_subwords_or_contexts(tmp_path):
    index = simindex.build(tmp_path / "i.h5", generate_records(600), dim=32)
    topic = WORDS[:30]
    add_documents(index, f"zebra {' '.join(topic[:9])}", f"{topic[0]}ing {WORDS[-1]}")
    for _ in ("in the journal", "merged"):
        assert index.most_similar("zebra", topn=1)[0].word in topic
        assert index.most_similar(f"{topic[0]}ing", topn=1)[0].word == topic[0]
        assert np.linalg.norm(index.vector("zebra")) == pytest.approx(1)
        index.compact()


def test_info_says_when_retraining_is_due(index):
    add_documents(index, "reset")
    assert not index.info["retrain_due"]
    add_documents(index, *["scanner jammed again"] * 10)
    assert [state.info["retrain_due"] for state in iter_index_states(index)] == [
        True,
        True,
        True,
        False,
    ]
    assert "scanner" in index.words


def test_texts_ids_and_metadata_round_trip(index):
    unusual_text = 'nul\0 "quoted"\n\u2028 \ud800 \ud83d\ude00 😀 end'
    documents = [
        Document(
            unusual_text, unusual_text, {unusual_text: [unusual_text, 1, 2.0, None, {"a": True}]}
        ),
        Document("", "e"),
    ]
    add_documents(index, *documents)
    for state in iter_index_states(index):
        assert [state.documents[item.id] for item in documents] == documents
        assert state.search("quoted", where={unusual_text: unusual_text})[0].text == unusual_text


def test_the_result_of_read_can_be_added(index, tmp_path):
    (tmp_path / "note.txt").write_text("The tray is empty. The scanner jammed.")
    frame = pd.DataFrame({"body": ["toner low"], "day": [date(2024, 5, 1)], "n": [np.int32(3)]})
    with index.writer() as writer:
        writer.upsert(simindex.read(tmp_path / "note.txt"))
        writer.upsert(simindex.read(frame, text="body"))
    for state in iter_index_states(index):
        assert state.search("scanner")[0].span == (19, 38)
        [hit] = state.search("toner", where={"day": {"gte": "2024-01-01"}})
        assert hit.metadata == {"day": "2024-05-01", "n": 3}


@pytest.mark.parametrize("words_only", [False, True])
def test_spelling_rules_persist(tmp_path, words_only):
    index = build_small_index(tmp_path, words_only=words_only, protected=["invoce"])
    with index.writer() as writer:
        writer.protect(["Kubernetes", "printr"])
        writer.replace({"pw": "password"})
    for _ in ("in the journal", "merged"):
        for state in (index, simindex.open(index.path)):
            corrected = state.correct("Kubernetes pw printr invoce ofline").text
            assert corrected == "Kubernetes password printr invoce offline"
        index.compact()


def test_an_index_of_words_takes_no_documents(tmp_path):
    index = build_small_index(tmp_path, words_only=True)
    for change in (
        lambda: add_documents(index, "a"),
        lambda: delete_documents(index, "t0"),
        index.retrain,
    ):
        with pytest.raises(InputError, match="words_only"):
            change()


def test_generated_ids_are_never_reused(tmp_path):
    index = simindex.build(tmp_path / "i.h5", ["first text", "second text"])
    delete_documents(index, "1")
    generated_ids = []
    for state in iter_index_states(index):
        generated_ids += add_documents(state, "third text")
        delete_documents(state, generated_ids[-1])
    assert generated_ids == ["2", "3", "4", "5"]
    assert add_documents(index, "a", {"id": 9, "text": "b"}, "c") == ["auto-0", "9", "auto-1"]
    delete_documents(index, "auto-1")
    index.compact()
    assert add_documents(index, "c") == ["auto-2"]
    assert add_documents(index, "d", {"id": "auto-3", "text": "e"}) == ["auto-4", "auto-3"]


@pytest.mark.parametrize("together", [False, True])
def test_a_generated_id_avoids_the_callers_sequence(tmp_path, together):
    explicit_rows = [{"id": n, "text": f"own {n}"} for n in range(1, 4)]
    index = simindex.build(tmp_path / "i.h5", [*explicit_rows[:2], *["unnamed"] * together])
    if not together:
        add_documents(index, "unnamed")
    add_documents(index, explicit_rows[2], {"id": 0, "text": "own 0"})
    assert {id: item.text for id, item in index.documents.items()} == {
        **{str(n): f"own {n}" for n in range(4)},
        "auto-0": "unnamed",
    }


def test_only_an_id_from_the_index_replaces_a_document_with_a_generated_id(tmp_path):
    index = simindex.build(tmp_path / "i.h5", ["first text", "second text"], auto_retrain=False)
    (tmp_path / "t.csv").write_text("id,text\n1,mine\n")
    for state in iter_index_states(index):
        for document in (
            {"id": 1, "text": "mine"},
            {"id": "1", "text": "mine"},
            *simindex.read(tmp_path / "t.csv"),
        ):
            with pytest.raises(InputError, match="'1' was generated"):
                add_documents(state, "unnamed", document)
        with pytest.raises(InputError, match="'1' was generated"):
            state.sync(tmp_path / "t.csv")
        id_sources = [
            state.documents["1"].id,
            list(state.documents)[-1],
            state.search("second")[0].id,
        ]
        for number, id in enumerate(id_sources):
            assert add_documents(state, {"id": id, "text": f"second text {number}"}) == ["1"]
        assert [state.documents[id].text for id in "01"] == ["first text", "second text 2"]
    assert add_documents(index, {"id": "0", "text": "first text", "team": "it"}, "third") == [
        "0",
        "2",
    ]
    with index.writer() as writer:
        writer.delete(["0"])
        writer.upsert([{"id": 0, "text": "mine"}])
    add_documents(index, {"id": 0, "text": "mine again"})
    assert index.documents["0"].text == "mine again"


def test_threads_share_a_writer(index):
    def add_batches(thread_number):
        return [
            id for number in range(300) for id in writer.upsert([f"{thread_number} {number}"] * 3)
        ]

    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with index.writer() as writer, ThreadPoolExecutor(4) as pool:
            ids = [id for batch in pool.map(add_batches, range(4)) for id in batch]
    finally:
        sys.setswitchinterval(switch_interval)
    assert len(set(ids)) == len(index) - len(CORPUS) == 3600


@pytest.mark.parametrize("vector", [[1, 2, 3], [1, float("nan")], "none", None])
def test_upsert_refuses_a_bad_vector_and_the_transaction_continues(tmp_path, vector):
    index = simindex.build(tmp_path / "i.h5", embeddings="v")
    with index.writer() as writer:
        writer.upsert([{"id": "a", "text": "printer", "v": [1, 0]}])
        with pytest.raises(InputError, match="'bad'"):
            writer.upsert(
                [
                    {"id": "b", "text": "tray", "v": [0, 1]},
                    {"id": "bad", "text": "ink", "v": vector},
                ]
            )
    assert list(index.documents) == ["a"]


@pytest.mark.parametrize("where", [{}, {"team": {"prefix": ""}}])
def test_a_deletion_filter_without_a_condition_is_refused(index, where):
    with pytest.raises(InputError), index.writer() as writer:
        writer.delete(where=where)
    assert len(index) == len(CORPUS)


def test_alternating_filters_and_upserts_encode_each_record_a_few_times(index, monkeypatch):
    encoded_counts = []

    class CountingDocuments(pending_documents.PendingDocuments):
        def __init__(self, records_by_id):
            encoded_counts.append(len(records_by_id))
            super().__init__(records_by_id)

    monkeypatch.setattr(pending_documents, "PendingDocuments", CountingDocuments)
    rng, teams = random.Random(0), {row["id"]: "it" for row in CORPUS}
    with index.writer() as writer:
        for number in range(300):
            team = rng.choice(["it", *map(str, range(200))])
            expected_ids = [id for id in teams if teams[id] == team]
            assert writer.delete(where={"team": team}) == expected_ids
            id = f"t{rng.randrange(number + 9)}"
            teams = {key: value for key, value in teams.items() if value != team and key != id}
            teams[id] = team
            writer.upsert([{"id": id, "text": "printer", "team": team}])
    assert list(index.documents) == list(teams)
    assert sum(encoded_counts) < 10 * 300


@pytest.mark.parametrize("split", ["sentence", "line", "paragraph", "section", "none", 4, (4, 1)])
def test_a_document_that_is_reinserted_has_the_same_passages(index, tmp_path, split):
    def list_passages(state):
        hits = state.search("tray", 99, mode="wmd")
        return sorted((hit.span, hit.section or "") for hit in hits if hit.id == "note.md")

    note = "# Tray\n\nIt is empty. Fill it.\nThen wait.\n\nCall us.\n\n# Lamp\n\nIt is dim."
    (tmp_path / "note.md").write_text(note)
    add_documents(index, *simindex.read(tmp_path / "note.md"))
    add_documents(index, replace(index.documents["note.md"], split=split))
    first = list_passages(index)
    assert (len(first) > 1) == (split != "none")
    for state in iter_index_states(index):
        assert add_documents(state, state.documents["note.md"]) == ["note.md"]
        assert (state.documents["note.md"].split, list_passages(state)) == (split, first)


@pytest.mark.parametrize("location", ["file", "journal"])
def test_a_filter_works_after_deleting_the_last_document_with_its_field(tmp_path, location):
    old = {"id": "old", "text": "printer", "archived": True}
    stored = [*CORPUS, *[old] * (location == "file")]
    index = simindex.build(tmp_path / "i.h5", stored, auto_retrain=False)
    if location == "journal":
        add_documents(index, old)
    delete_documents(index, "old")
    for _ in range(merge_policy.TIER_FACTOR):
        add_documents(index, "tray")
    for state in iter_index_states(index):
        result = state.search("printer", mode="keyword", where={"archived": None})
        assert get_ids(result) == ["t0", "t3", "t6"]
        assert state.search("printer", where={"archived": True}) == []
        with pytest.raises(NotFoundError, match="archivd"):
            state.search("printer", where={"archivd": None})
    assert index.info["fields"] == ["team"]
    assert b"archived" not in index.path.read_bytes()


def test_a_deleted_word_is_no_longer_suggested(index):
    [id] = add_documents(index, "Ask Wojciechowski")
    assert index.complete("woj") == ["wojciechowski"]
    delete_documents(index, id, "t2", "t5", "t8")
    for state in iter_index_states(index):
        assert state.complete("woj") == []
        assert "wojciechowski" not in [item.word for item in state.suggest("wojciechowsky")]
        assert state.search("wojciechowsky").corrected is None
        assert state.search("pasword").corrected is None


def test_metadata_that_could_not_be_read_back_is_refused(index):
    nested = []
    for _ in range(600):
        nested = [nested]
    with pytest.raises(InputError, match="nest"):
        add_documents(index, {"text": "printer", "deep": nested})
    assert len(index) == len(CORPUS)


@pytest.mark.parametrize("merge", ["compact", "retrain"])
@pytest.mark.parametrize("operation", ["deleted", "replaced"])
@pytest.mark.parametrize("location", ["file", "journal"])
def test_a_merge_erases_deleted_content(tmp_path, merge, operation, location):
    secret = {"id": "xyzzy-id", "text": "printer xyzzyword " * 9, "xyzzy-key": "xyzzy-value"}
    live_row = {"id": "kept", "text": "tray", "blank": None, "floor": 3}
    stored = [*CORPUS, *[secret] * (location == "file"), live_row]
    index = simindex.build(tmp_path / "i.h5", stored, auto_retrain=False)
    if location == "journal":
        add_documents(index, secret)
    if operation == "deleted":
        delete_documents(index, secret["id"])
    else:
        add_documents(index, {"id": secret["id"], "text": "printer"})
    assert b"xyzzyword" in index.path.read_bytes()
    getattr(index, merge)()
    assert index.path.read_bytes().count(b"xyzzy") == (
        operation == "replaced"
    )  # The replacement has that id.
    assert index.search("xyzzyword") == index.complete("xyz") == []
    assert "xyzzyword" not in [result.word for result in index.suggest("xyzzywor")]
    assert index.info["fields"] == ["team", "blank", "floor"]
    assert get_ids(index.search("tray", where={"floor": 3})) == ["kept"]
    assert "xyzzyword" not in dict(index.most_similar("printer", topn=99))


@pytest.mark.parametrize("auto_retrain", [False, True])
def test_an_index_can_be_emptied_and_filled_again(tmp_path, auto_retrain):
    index = build_small_index(tmp_path, auto_retrain=auto_retrain)
    delete_documents(index, *index.documents)
    for _ in ("in the journal", "merged"):
        assert [index.search("printer", mode=mode) for mode in MODES] == [[]] * len(MODES)
        assert index.duplicates() == []
        index.compact()
    with pytest.raises(InputError, match="no text to train on"):
        index.retrain()
    added = add_documents(index, "scanner jammed")
    for state in iter_index_states(index):
        assert get_ids(state.search("scanner")) == added
        state.verify()


def test_imported_vectors_survive_merges(tmp_path):
    (tmp_path / "v.txt").write_text("3 2\ntoner 1 0\nink 0.8 0.6\nprinter 0 1\n")
    index = build_small_index(tmp_path, vectors=tmp_path / "v.txt")
    delete_documents(index, "t0", "t3", "t6")
    added = add_documents(index, "toner")
    for state in iter_index_states(index):
        assert list(state.words) == ["toner", "ink", "printer"]
        assert state.similarity("toner", "ink") == pytest.approx(0.8)
        assert get_ids(state.search("toner", 1, mode="vector")) == added


def test_a_merge_does_not_record_an_encoder_that_was_passed_for_queries(tmp_path):
    rows = [{**row, "v": [1, n]} for n, row in enumerate(CORPUS)]
    path = simindex.build(tmp_path / "i.h5", rows, embeddings="v").path
    index = simindex.open(path, encoder=lambda texts: [[1, 0]] * len(texts))
    delete_documents(index, "t3")
    for state in iter_index_states(index):
        assert sorted(get_ids(simindex.open(state.path).search("printer", 2))) == ["t0", "t6"]
    assert get_ids(index.search("anything", 1, mode="vector")) == ["t0"]


def test_an_encoder_index_takes_updates_and_merges(tmp_path):
    index = build_small_index(tmp_path, encoder="Xenova/all-MiniLM-L6-v2")
    with index.writer() as writer:
        writer.upsert([{"id": "pet", "text": "stale"}, {"id": "empty", "text": ""}, "brief"])
        writer.upsert([Document("Taxes are due. My dog is ill.", "pet", split="sentence")])
        writer.delete(["t0", "0"])
    add_documents(index, {"id": "t1", "text": "It rains all day"})
    queries = {"sick puppy": "My dog is ill.", "wet weather": "It rains all day"}
    for state in iter_index_states(index):
        for query, passage in queries.items():
            [hit] = state.search(query, 1, mode="vector", correct=False)
            a, b = state.embed([query, passage])
            assert (hit.text, hit.score) == (passage, pytest.approx(a @ b, abs=1e-4))
