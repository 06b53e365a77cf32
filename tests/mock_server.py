"""A loopback HTTP server, for the stand-ins of servers that cannot run in a test."""

import http.server
import threading
from contextlib import contextmanager


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, answer = self.server.answer(self, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(scheme, answer):
    """`answer` takes the request and its body, and gives a status and bytes."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.answer, running.script, running.accepted, running.bodies = answer, [], [], []
        running.url = f"{scheme}://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.05]).start()
        try:
            yield running
        finally:
            running.shutdown()
