import inspect
import os
import socket

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.indexing import InMemoryRecordManager
from langchain_core.indexing import index as run_indexing
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance
from langchain_tests.integration_tests import VectorStoreIntegrationTests
from numpy import array, random

import simindex
from simindex.errors import InputError, InputTypeError
from simindex.langchain import SimIndexVectorStore

VECTORS = {"east": [1, 0], "far east": [1, 0.01], "northeast": [1, 1], "west": [-1, 0]}
QUERY_VECTORS = {"sunrise": [1, -0.1]}
# A valid value for each required parameter of `VectorStore`'s methods.
REQUIRED_ARGUMENTS = {
    "texts": ["east"],
    "documents": [Document("east")],
    "query": "sunrise",
    "search_type": "mmr",
    "embedding": [1, 0],
    "args": "sunrise",
}
METHODS_WITH_KEYWORDS = [
    name
    for name, method in inspect.getmembers(VectorStore, callable)
    if not name.startswith("_") and "kwargs" in inspect.signature(method).parameters
]


class TestStandardSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        return SimIndexVectorStore(tmp_path / "store.h5", self.get_embeddings())


class LookupEmbeddings(Embeddings):
    def __init__(self, vectors=VECTORS):
        self.vectors = vectors

    def embed_documents(self, texts):
        return [self.vectors[text] for text in texts]

    def embed_query(self, text):
        return QUERY_VECTORS[text]


def create_store(directory):
    documents = [Document(text, id=text, metadata={"letters": len(text)}) for text in VECTORS]
    path = directory / "store.h5"
    return SimIndexVectorStore.from_documents(documents, LookupEmbeddings(), path=path)


@pytest.fixture
def store(tmp_path):
    return create_store(tmp_path)


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return create_store(tmp_path_factory.mktemp("langchain"))


def get_ids(documents):
    return [document.id for document in documents]


def test_searches_rank_by_cosine_and_apply_filters(shared_store):
    store = shared_store
    results = store.similarity_search_with_score("sunrise")
    assert get_ids(document for document, _ in results) == list(VECTORS)
    assert results[-1][1] == pytest.approx(-(1.01**-0.5), abs=1e-3)
    assert get_ids(store.similarity_search("sunrise", filter={"letters": 4})) == ["east", "west"]
    assert get_ids(store.similarity_search_by_vector([-2, 0], 1)) == ["west"]
    retriever = store.as_retriever(
        search_type="similarity_score_threshold", search_kwargs={"score_threshold": 0.9}
    )
    assert get_ids(retriever.invoke("sunrise")) == ["east", "far east"]


def test_mmr_skips_a_near_duplicate(shared_store):
    by_text = shared_store.max_marginal_relevance_search("sunrise", 2, 3, 0.3)
    by_vector = shared_store.max_marginal_relevance_search_by_vector([1, -0.1], 2, 3, 0.3)
    assert get_ids(by_text) == get_ids(by_vector) == ["east", "northeast"]


def test_mmr_matches_langchain_reference(tmp_path):
    query, *vectors = random.default_rng(0).normal(size=(13, 6)).tolist()
    texts = [f"text {number}" for number in range(len(vectors))]
    embedding = LookupEmbeddings(dict(zip(texts, vectors, strict=True)))
    store = SimIndexVectorStore.from_texts(texts, embedding, ids=texts, path=tmp_path / "store.h5")
    for weight in 0, 0.3, 0.7, 1:
        expected = maximal_marginal_relevance(array(query), vectors, weight, 6)
        actual = store.max_marginal_relevance_search_by_vector(query, 6, 12, weight)
        assert get_ids(actual) == [texts[position] for position in expected]
    with pytest.raises(InputError, match="lambda_mult"):
        store.max_marginal_relevance_search_by_vector(query, lambda_mult=float("nan"))


def test_searches_without_an_embedding_correct_typos(tmp_path):
    texts = ["Reset my password", "The printer is offline", "The printer needs toner", "Wrong bill"]
    simindex.build(tmp_path / "plain.h5", texts)
    store = SimIndexVectorStore(tmp_path / "plain.h5")
    assert store.similarity_search("pasword", 1)[0].page_content == texts[0]
    for query, options in ("printr", {}), ("pri", {"prefix": True}):
        documents = store.max_marginal_relevance_search(query, 2, lambda_mult=0.9, **options)
        assert {document.page_content for document in documents} == set(texts[1:3])
    assert store.max_marginal_relevance_search("zzqqxx") == []


def test_a_second_store_sees_each_deletion(store):
    other = SimIndexVectorStore(store.path, LookupEmbeddings())
    store.delete([])
    store.delete([], filter={"letters": 4})
    store.delete(["west", "northeast"], filter={"letters": 4})
    assert get_ids(other.similarity_search("sunrise")) == ["east", "far east", "northeast"]
    store.delete(None, filter={"letters": 4})
    assert get_ids(other.similarity_search("sunrise")) == ["far east", "northeast"]
    store.delete(["far east"], filter=None)
    assert get_ids(other.similarity_search("sunrise")) == ["northeast"]
    store.delete()
    assert other.similarity_search("sunrise") == []


async def test_adelete_without_arguments_deletes_all(store):
    await store.adelete()
    assert len(store.index) == 0


@pytest.mark.parametrize(
    "arguments",
    [
        {"where": {"letters": 4}},
        {"id": "east"},
        {"ids": None},
        {"ids": "east"},
        {"filter": None},
        {"filter": {}},
        {"ids": None, "filter": None},
    ],
    ids=str,
)
async def test_an_ambiguous_deletion_is_refused(shared_store, arguments):
    with pytest.raises(InputError):
        shared_store.delete(**arguments)
    with pytest.raises(InputError):
        await shared_store.adelete(**arguments)
    assert list(shared_store.index.documents) == list(VECTORS)


@pytest.mark.parametrize("name", METHODS_WITH_KEYWORDS)
@pytest.mark.parametrize("index_exists", [True, False])
async def test_every_method_refuses_unknown_keywords(shared_store, tmp_path, name, index_exists):
    path = shared_store.path if index_exists else tmp_path / "new.h5"
    method = getattr(SimIndexVectorStore(path, LookupEmbeddings()), name)
    parameters = inspect.signature(method).parameters
    arguments = [REQUIRED_ARGUMENTS[key] for key in parameters if key in REQUIRED_ARGUMENTS]
    options = {"path": path} if "from_" in name else {}

    async def call_method():
        if inspect.isawaitable(result := method(*arguments, where={"letters": 4}, **options)):
            await result

    with pytest.raises(InputTypeError, match="unexpected keyword argument 'where'"):
        await call_method()
    assert list(shared_store.index.documents) == list(VECTORS)
    assert path.exists() == index_exists


@pytest.mark.parametrize("keyword", ["langauge", "overwrite", "encoder"])
def test_the_constructor_refuses_settings_that_it_cannot_apply(shared_store, keyword):
    with pytest.raises(InputTypeError, match=keyword):
        SimIndexVectorStore(shared_store.path, **{keyword: True})


def test_langchain_indexing_api_adds_and_cleans_up(tmp_path):
    store = SimIndexVectorStore(tmp_path / "store.h5", LookupEmbeddings())
    manager = InMemoryRecordManager("test")
    for texts in ["east", "west"], ["west", "northeast"]:
        run_indexing(map(Document, texts), manager, store, cleanup="full", key_encoder="sha256")
        assert [document.text for document in store.index.documents.values()] == texts


def test_each_missing_id_gets_its_own_uuid(store):
    ids = store.add_texts(["east", "west", "northeast"], ids=["", "", None])
    texts = [document.page_content for document in store.get_by_ids(ids)]
    assert texts == ["east", "west", "northeast"]


@pytest.mark.parametrize(("ids", "message"), [(["1"], "2 texts, but 1 ids"), ("12", "a list")])
def test_ids_must_be_a_list_with_one_id_per_text(shared_store, ids, message):
    with pytest.raises(InputError, match=message):
        shared_store.add_texts(["east", "west"], ids=ids)


def test_a_retriever_uses_no_network_by_default(shared_store, monkeypatch):
    from langchain_core.tracers.langchain import wait_for_all_tracers

    attempts = []

    def record_attempt(*arguments, **_):
        attempts.append(arguments)
        raise OSError("the network is disabled in this test")

    for name in [name for name in os.environ if name.startswith(("LANGCHAIN_", "LANGSMITH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", record_attempt)
    monkeypatch.setattr(socket.socket, "connect", record_attempt)
    assert shared_store.as_retriever().invoke("sunrise")
    wait_for_all_tracers()
    assert attempts == []


def test_a_retrieved_document_with_a_generated_id_can_be_updated(tmp_path):
    simindex.build(tmp_path / "x.h5", ["printer jams", "scanner is broken"])
    store = SimIndexVectorStore(tmp_path / "x.h5")
    documents = [*store.get_by_ids(["0"]), *store.similarity_search("scanner", 1)]
    for document in documents:
        document.page_content += " again"
    assert store.add_documents(documents) == ["0", "1"]
    assert store.get_by_ids(["0", "1"]) == documents
    with pytest.raises(InputError, match="coincidence"):
        store.add_texts(["an unrelated row"], ids=["1"])
