"""Servers on loopback for Arrow's real clients: a gate before another server, and a small GCS."""

import http.client
import json
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

S3_CODES = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown", 507: "XMinioStorageFull"}
DROP = "drop"  # the connection is closed, and the request has no effect
TORN = "torn"  # the connection is closed halfway through the answer
UNANSWERED = "unanswered"  # the connection is closed after the request has had its effect


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        request = Request(self.command, self.path, dict(self.headers), self.body())
        if (answer := self.server.answer(request)) is None:
            self.close_connection = True
            return
        status, headers, body = answer
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(answer):
    """Yield the address of a server that calls `answer` with each request."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Gate:
    """Passes requests on, but for those to which `fault` gives a status or a failure above."""

    def __init__(self, upstream):
        self._upstream = upstream
        self.fault = lambda request: None
        self.refused = []

    def __call__(self, request):
        if fault := self.fault(request):
            self.refused.append(request)
        if fault in S3_CODES:
            error = f"<Error><Code>{S3_CODES[fault]}</Code><Message>Refused</Message></Error>"
            return fault, {}, error.encode()
        answer = None if fault == DROP else self._upstream(request)
        if fault == TORN:
            status, headers, body = answer
            torn = {"Content-Length": len(body), "Connection": "close"}
            return status, headers | torn, body[: len(body) // 2]
        return None if fault else answer


def forwarding(address):
    """Return an `answer` that asks the server at `address`."""

    def forward(request):
        hop = ("expect", "transfer-encoding", "connection", "date", "server")
        headers = {k: v for k, v in request.headers.items() if k.lower() not in hop}
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request(request.method, request.target, request.body, headers)
            response = connection.getresponse()
            headers = {k.title(): v for k, v in response.getheaders() if k.lower() not in hop}
            return response.status, headers, response.read()

    return forward


def gcs_uri(address, path):
    return f"gs://anonymous@{path}?scheme=http&endpoint_override={address}"


class Gcs:
    """The part of GCS's JSON API that Arrow uses, for one bucket, named "bucket"."""

    def __init__(self):
        self.objects = {}

    def __call__(self, request):
        place, _, name = request.path.partition("/b/bucket/o")
        name, query = name.removeprefix("/") or request.query.get("name"), request.query
        if place == request.path:
            return self._json({"error": {"code": 404, "message": "No such bucket"}}, 404)
        if request.method == "POST":
            name = name or json.loads(request.body)["name"]
            return (
                200,
                {"Location": f"http://{request.headers['Host']}{place}/b/bucket/o/{quote(name)}"},
                b"",
            )
        if request.method == "PUT":
            self.objects[name] = request.body
        if not name:
            prefix, flat = query.get("prefix", ""), "delimiter" in query
            names = (n for n in sorted(self.objects) if n.startswith(prefix))
            items = [n for n in names if not (flat and "/" in n.removeprefix(prefix))]
            return self._json({"items": list(map(self._described, items))})
        if (content := self.objects.get(name)) is None:
            return self._json({"error": {"code": 404, "message": "No such object"}}, 404)
        if request.method == "DELETE":
            del self.objects[name]
            return 204, {}, b""
        return (
            (200, {}, content) if query.get("alt") == "media" else self._json(self._described(name))
        )

    def _described(self, name):
        size = len(self.objects.get(name, b""))
        return {"bucket": "bucket", "name": name, "size": str(size), "generation": "1"}

    @staticmethod
    def _json(value, status=200):
        return status, {"Content-Type": "application/json"}, json.dumps(value).encode()
