import gzip
import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.client.cases import document


class Handler(BaseHTTPRequestHandler):
    """Answers as the gateway does, from attributes of its server that a test may change."""

    def do_GET(self):
        self.server.paths.append(self.path)
        body = json.dumps({"policies": self.server.policies}).encode()
        etag = f'"{zlib.crc32(body)}"'
        if refusal := self.refusal():
            self.answer(refusal)
        elif self.headers["If-None-Match"] == etag:
            self.answer(304)
        else:
            self.answer(200, gzip.compress(body), {"ETag": etag, "Content-Encoding": "gzip"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        # Asked once, or a test's change in between would acknowledge what was not kept.
        if not (refusal := self.refusal()):
            self.server.posted.append(body)
        self.answer(refusal or 200)

    def refusal(self):
        return 401 if self.headers["Authorization"] != "Bearer key" else self.server.failing

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.policies = [document({"red": 1}, version=2)]
        server.failing, server.paths, server.posted = None, [], []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
