"""A search service over HTTP. Its threads share one index, and a new ticket is found at once.

It sends itself a few requests and stops. Pass a port to keep it running:

    python search_service.py 8000
    curl 'localhost:8000/search?q=printer&team=it'
    curl -X PUT localhost:8000/tickets/T-15 -d '{"text": "The projector flickers", "team": "it"}'
"""

import json
import sys
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit

import simindex

MAX_BODY_BYTES = 1 << 20


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.route("/search", self.search)

    def do_PUT(self) -> None:
        self.route("/tickets/", self.put_ticket)

    def search(self) -> object:
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        where = {"team": parameters["team"]} if "team" in parameters else None
        index.refresh()  # Other processes may have committed.
        hits = index.search(parameters.get("q", ""), int(parameters.get("n", 3)), where=where)
        return {
            "corrected": hits.corrected,
            "hits": [{"id": hit.id, "text": hit.text} for hit in hits],
        }

    def put_ticket(self) -> object:
        if not 0 < (size := int(self.headers.get("Content-Length", 0))) <= MAX_BODY_BYTES:
            raise ValueError(f"the body must have 1 to {MAX_BODY_BYTES:,} bytes")
        ticket = {**json.loads(self.rfile.read(size)), "id": unquote(self.path.split("/", 2)[2])}
        with index.writer() as writer:
            return {"stored": writer.upsert([ticket])}

    def route(self, prefix: str, handler: Callable[[], object]) -> None:
        try:
            status, body = (200, handler()) if self.path.startswith(prefix) else (404, {})
        except (ValueError, TypeError) as error:  # simindex's InputError is a ValueError.
            status, body = 400, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def send_request(method: str, path: str, body: object = None) -> None:
    connection = HTTPConnection("127.0.0.1", server.server_port)
    connection.request(method, path, json.dumps(body) if body else None)
    with connection.getresponse() as response:
        print(method, path, response.status, json.load(response))


port = int(sys.argv[1]) if len(sys.argv) > 1 else 0
tickets = simindex.read(Path(__file__).with_name("tickets.csv"))
with TemporaryDirectory() as directory, ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
    index = simindex.build(f"{directory}/tickets.h5", tickets)
    if port:
        server.serve_forever()
    Thread(target=server.serve_forever, daemon=True).start()
    send_request("GET", "/search?q=printr&team=facilities&n=1")
    send_request("PUT", "/tickets/T-15", {"text": "The projector flickers", "team": "it"})
    send_request("GET", "/search?q=projector&n=1")
    send_request("GET", "/search?q=projector&n=0")
    server.shutdown()
