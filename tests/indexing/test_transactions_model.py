"""An index and a dict take the same changes, and must always agree."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import simindex
from simindex import Document
from simindex.errors import InputError
from tests.live_index import MODES, get_ids

WORDS = ["toner", "paper", "invoice", "zebra", "quartz"]
IDS = st.sampled_from(["a", "b", "c", "0", "7"])
DOCUMENTS = st.builds(
    Document,
    st.lists(st.sampled_from(WORDS), max_size=3).map(" ".join),
    st.none() | IDS,
    st.dictionaries(st.sampled_from(["team", "floor"]), st.integers(1, 2)),
)


class IndexAgainstDict(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()

    @initialize(size=st.sampled_from([2, 0]), auto_retrain=st.booleans())
    def build(self, size, auto_retrain):
        initial_documents = [
            Document("toner paper", "a", {"team": 1}),
            Document("invoice paper", "b"),
        ][:size]
        self.model = {document.id: document for document in initial_documents}
        self.used_ids, self.generated_ids = set(self.model), set()
        path = Path(self.directory.name, "i.h5")
        self.index = simindex.build(path, initial_documents, auto_retrain=auto_retrain)
        self.reader = simindex.open(path)

    def teardown(self):
        self.directory.cleanup()

    @rule(changes=st.lists(DOCUMENTS | st.integers(0, 9), min_size=1, max_size=4))
    def run_transaction(self, changes):
        with self.index.writer() as writer:
            for change in changes:
                if isinstance(change, Document):
                    try:
                        [id] = writer.upsert([change])
                    except InputError:
                        assert change.id in self.generated_ids
                        continue
                    assert id == change.id if change.id else id not in self.used_ids
                    if not change.id:
                        self.generated_ids.add(id)
                    self.used_ids.add(id)
                    self.model.pop(id, None)
                    self.model[id] = Document(change.text, id, change.metadata)
                elif self.model:
                    writer.delete([id := list(self.model)[change % len(self.model)]])
                    del self.model[id]
                    self.generated_ids.discard(id)

    @rule(documents=st.lists(DOCUMENTS, min_size=3, max_size=6))
    def commit_one_by_one(self, documents):
        for document in documents:
            self.run_transaction([document])

    @rule()
    def compact(self):
        self.index.compact()

    @precondition(lambda self: any(document.text for document in self.model.values()))
    @rule()
    def retrain(self):
        self.index.retrain()

    @rule()
    def reopen(self):
        self.index = simindex.open(self.index.path)

    @invariant()
    def check_documents(self):
        assert list(self.index.documents.items()) == list(self.model.items())
        assert len(self.index.documents) == self.index.info["documents"] == len(self.model)
        sizes = [len(document.text.split()) for document in self.model.values() if document.text]
        assert (self.index.info["passages"], self.index.info["tokens"]) == (len(sizes), sum(sizes))
        assert {id for id in self.used_ids if id in self.index.documents} == set(self.model)

    @invariant()
    def check_word_counts_after_refresh(self):
        self.reader.refresh()
        assert list(self.reader.documents) == list(self.model)
        counts = Counter(word for document in self.model.values() for word in document.text.split())
        assert (
            Counter({word: self.reader._state.vocabulary.get_count(word) for word in WORDS})
            == counts
        )

    @invariant()
    def check_searches(self):
        team_ids = {id for id, document in self.model.items() if document.metadata.get("team") == 1}
        for word in WORDS:
            matching_ids = {
                id for id, document in self.model.items() if word in document.text.split()
            }
            hits_by_mode = {
                mode: self.index.search(word, 999, mode=mode, correct=False) for mode in MODES
            }
            assert sorted(get_ids(hits_by_mode["keyword"])) == sorted(matching_ids)
            assert matching_ids <= set(get_ids(hits_by_mode["hybrid"])) & set(
                get_ids(hits_by_mode["wmd"])
            )
            for hit in (hit for hits in hits_by_mode.values() for hit in hits):
                assert Document(hit.text, hit.id, hit.metadata) == self.model[hit.id]
            if team_ids:
                hits = self.index.search(word, 999, mode="keyword", where={"team": 1})
                assert set(get_ids(hits)) & matching_ids == matching_ids & team_ids
                assert set(get_ids(hits)) <= team_ids


TestIndexAgainstDict = IndexAgainstDict.TestCase
TestIndexAgainstDict.settings = settings(max_examples=8, stateful_step_count=15)
