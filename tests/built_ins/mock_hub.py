"""A Hub on loopback that serves folders. It must start before huggingface_hub is imported."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

COMMIT = "c0ffee00" * 5
models: dict[str, Path] = {}
downloads: list[str] = []


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        if "/resolve/" in self.path:
            downloads.append(self.path.rpartition("/")[2])
        self.wfile.write(self._answer())

    def _answer(self):
        model, _, rest = self.path[1:].partition("/resolve/")
        name, body = rest.partition("/")[2], b""
        if model == "mock/gated":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif model == "mock/busy":
            status, headers = 503, {}
        elif model not in models:
            status, headers = 401, {"X-Error-Code": "RepoNotFound"}
        elif not (models[model] / name).is_file():
            status, headers = 404, {"X-Error-Code": "EntryNotFound"}
        else:
            body = (models[model] / name).read_bytes()
            status, headers = 200, {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        self.send_response(status)
        for header in (headers | {"X-Repo-Commit": COMMIT, "Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


def start():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in [name for name in os.environ if name.startswith("HF_")]:
        del os.environ[name]
    os.environ.update(
        HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
        HF_HOME=str(Path("hub-home").resolve()),
        no_proxy="127.0.0.1",
    )
