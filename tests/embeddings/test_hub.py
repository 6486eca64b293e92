"""Model downloads, with the real client and a hub on the loopback interface."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants, hf_hub_download, snapshot_download
from numpy.testing import assert_allclose

import simindex
from simindex.embeddings.embedders import StoredEmbedder, create_embedder
from simindex.errors import MissingFileError
from tests.onnx_models import MEAN, TABLE, compute_mean_vector, write_model

MODEL = "acme/model"
FIRST_COMMIT, SECOND_COMMIT = "a" * 40, "b" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append((path, self.headers["User-Agent"]))
        if hub.stalled_path and hub.stalled_path in path:
            hub.stopped.wait()
            return
        _, _, suffix = path.partition(f"{MODEL}/")
        endpoint, revision, filename = [*suffix.split("/", 2), "", ""][:3]
        commit = hub.head if revision in ("", "main") else revision
        root = hub.commits / commit
        if endpoint == "resolve":
            body = (root / filename).read_bytes()
        elif endpoint == "tree":
            listing = [
                {"type": "file", "path": file.relative_to(root).as_posix(), "size": 1, "oid": "0"}
                for file in root.rglob("*.*")
            ]
            body = json.dumps(listing).encode()
        else:
            body = json.dumps({"id": MODEL, "sha": commit}).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.commits, server.cache, server.head = tmp_path / "hub", tmp_path / "cache", FIRST_COMMIT
    server.requests, server.stalled_path, server.stopped = [], None, threading.Event()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.stalled_path = None
    server.stopped.set()
    for thread in threading.enumerate():
        if thread.name == "simindex-hub":
            thread.join()
    server.shutdown()
    server.server_close()


def assert_embeds_ink(embedder):
    assert_allclose(embedder.embed_queries(["ink"])[0], compute_mean_vector("ink"), atol=1e-6)


@pytest.mark.parametrize("stalled_path", ["/", "/tree/"])
def test_a_hub_that_never_responds_times_out(hub, tmp_path, monkeypatch, stalled_path):
    monkeypatch.setattr("simindex.embeddings.hub._LISTING_TIMEOUT", 0.3)
    write_model(hub.commits / FIRST_COMMIT)
    hub.stalled_path = stalled_path
    with pytest.raises(MissingFileError, match=r"acme/model.*timeout"):
        simindex.build(tmp_path / "index.h5", ["red ink"], encoder=MODEL)
    assert not (tmp_path / "index.h5").exists()


def test_a_cached_model_sends_no_request(hub, tmp_path):
    write_model(hub.commits / FIRST_COMMIT)
    identity = create_embedder(MODEL, 1).identity
    assert identity["revision"] == FIRST_COMMIT
    hub.requests.clear()
    assert create_embedder(MODEL, 1).identity == identity
    assert_embeds_ink(StoredEmbedder(identity, None, tmp_path, 1))
    assert hub.requests == []


def test_an_empty_cache_gets_the_stored_revision_with_its_external_data(hub, tmp_path):
    write_model(hub.commits / FIRST_COMMIT, external_data="shard-1.bin")
    identity = create_embedder(MODEL, 1).identity
    write_model(hub.commits / SECOND_COMMIT, table=-TABLE)
    hub.head = SECOND_COMMIT
    shutil.rmtree(hub.cache)
    assert_embeds_ink(StoredEmbedder(identity, None, tmp_path, 1))


@pytest.mark.parametrize("has_cached_listing", [False, True])
def test_a_partially_cached_model_is_completed(hub, has_cached_listing):
    configs = MEAN | {"sentence_bert_config.json": {"max_seq_length": 512}}
    write_model(hub.commits / FIRST_COMMIT, configs)
    for filename in ("tokenizer.json", "onnx/model.onnx"):
        if has_cached_listing:
            snapshot_download(MODEL, allow_patterns=filename)
        else:
            hf_hub_download(MODEL, filename)
    text = "red " * 256 + "ink " * 256
    actual = create_embedder(MODEL, 1).embed_queries([text])[0]
    assert_allclose(actual, compute_mean_vector(text), atol=1e-5)


def test_client_telemetry_is_off_unless_the_variable_is_set(hub, monkeypatch):
    write_model(hub.commits / FIRST_COMMIT)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    create_embedder(MODEL, 1)
    assert constants.HF_HUB_DISABLE_TELEMETRY
    assert all(MODEL in path and "agent/" not in user_agent for path, user_agent in hub.requests)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    constants.HF_HUB_DISABLE_TELEMETRY = False
    create_embedder(MODEL, 1)
    assert not constants.HF_HUB_DISABLE_TELEMETRY
