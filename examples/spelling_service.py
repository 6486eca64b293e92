"""A spelling service over HTTP, whose threads share one index.

It sends itself three requests and stops. Pass a port to keep it running:

    python spelling_service.py 8000
    curl 'localhost:8000/correct?q=pasword'
"""

import json
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import simindex

ROUTES = {
    "/correct": lambda text: index.correct(text).text,
    "/suggest": lambda word: [suggestion.word for suggestion in index.suggest(word, topn=1)],
    "/complete": lambda prefix: index.complete(prefix, topn=2),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path not in ROUTES:
            return self.send_error(404)
        result = ROUTES[url.path](parse_qs(url.query).get("q", [""])[0])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())


port = int(sys.argv[1]) if len(sys.argv) > 1 else 0
tickets = simindex.read(Path(__file__).with_name("tickets.csv"))
with TemporaryDirectory() as directory, ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
    index = simindex.build(f"{directory}/spelling.h5", tickets, replacements={"pw": "password"})
    if port:
        server.serve_forever()
    Thread(target=server.serve_forever, daemon=True).start()
    for path in "/correct?q=Scaner+XR-200+forgot+my+pw", "/suggest?q=invoce", "/complete?q=pri":
        connection = HTTPConnection("127.0.0.1", server.server_port)
        connection.request("GET", path)
        print(path, json.load(connection.getresponse()))
    server.shutdown()
