"""Serves a folder on loopback, and ranges of the files that have "ranged" in their names.

It prints its port, and then "PATH BYTES" for each answer to GET.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = Path(sys.argv[1] + self.path)
        path = path / "index.html" if path.is_dir() else path
        if not path.is_file():
            self.send_error(404)
            return b""
        body, ranged = path.read_bytes(), "ranged" in path.name
        wanted = ranged and self.headers["Range"]
        if wanted:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            body = body[first : last + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Accept-Ranges", "bytes" if ranged else "none")
        self.send_header("Content-Type", "text/html" if path.suffix == ".html" else "binary/data")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        sys.stdout.write(f"{self.path} {len(body)}\n")
        sys.stdout.flush()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
