"""A stand-in for the Hugging Face hub, on loopback."""

import contextlib
import hashlib
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class LocalHub(ThreadingHTTPServer):
    """Serves `files`, keyed by repository and name; or else answers `status`, or stays silent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}
        self.requests = []
        self.status = None
        self.silent = False
        self.stopped = threading.Event()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        repository, _, name = self.path[1:].partition("/resolve/main/")
        if hub.silent and name:
            hub.stopped.wait()
            return b""
        content = b"" if hub.status else hub.files.get((repository, name), b"")
        self.send_response(hub.status or (200 if content else 404))
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def local_hub(home):
    """Point huggingface_hub at a new `LocalHub`, with `home` for its cache."""
    hub = LocalHub()
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    # The client reads its environment once, on import.
    imported = _forget_client()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("HF_", "HUGGING")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        patch.delenv("TRANSFORMERS_OFFLINE", raising=False)
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        patch.setenv("HF_HOME", str(home))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            yield hub
        finally:
            hub.stop()
            _forget_client()
            sys.modules.update(imported)


def _forget_client():
    names = [name for name in sys.modules if name.partition(".")[0] == "huggingface_hub"]
    return {name: sys.modules.pop(name) for name in names}
