"""The Hugging Face Hub's protocol for reading, on loopback. Usage: hub.py FOLDER

A commit is FOLDER/TYPEs/ORG/NAME/COMMIT/, and a branch is a link to one. A repository with a file
"gated" beside its commits serves files only for the token in that. It prints its port, and then
each request.
"""

import hashlib
import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

API = r"/api/(?P<type>\w+)/(?P<repo>[^/]+/[^/]+)(/(?P<verb>revision|tree)/(?P<ref>[^/]+))?$"
FILE = r"/((?P<type>datasets)/)?(?P<repo>[^/]+/[^/]+)/(?P<verb>resolve)/(?P<ref>[^/]+)/(?P<path>.+)"


def entry(commit, file):
    data = file.read_bytes()
    listed = {"type": "file", "path": str(file.relative_to(commit)), "size": len(data), "oid": "0"}
    large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 0}
    return {**listed, "lfs": large} if file.suffix == ".safetensors" else listed


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        path = urlparse(self.path).path
        asked = re.match(API, path) or re.match(FILE, path)
        repo = asked and Path(sys.argv[1], asked["type"] or "models", asked["repo"])
        if not repo or not repo.exists():
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        commit = (repo / unquote(asked["ref"] or "main")).resolve()
        if not commit.exists():
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if asked["verb"] == "tree":
            files = [entry(commit, file) for file in commit.rglob("*") if file.is_file()]
            return 200, {}, json.dumps(files).encode()
        if asked["verb"] != "resolve":
            info = {"id": asked["repo"], "sha": commit.name, "cardData": {"license": "mit"}}
            return 200, {}, json.dumps(info).encode()
        gate, file = repo / "gated", commit / unquote(asked["path"])
        if gate.exists() and self.headers["Authorization"] != f"Bearer {gate.read_text().strip()}":
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if not file.exists():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        data = file.read_bytes()
        return 200, {"X-Repo-Commit": commit.name, "ETag": hashlib.sha256(data).hexdigest()}, data

    def do_GET(self):
        status, headers, body = self.answer()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_request(self, *_):
        print(self.command, self.path, flush=True)


server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
print(server.server_port, flush=True)
server.serve_forever()
