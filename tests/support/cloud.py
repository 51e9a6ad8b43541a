"""A fake Cloud TPU API, metadata server and token server on loopback.

Its replies are checked against the discovery documents, and it records any request that nobody expected.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from googleapiclient.discovery_cache import get_static_doc

ZONE = "us-east5-a"
DROP, HANG, ENDLESS = "drop", "hang", "endless"
TOKEN_PATH = "instance/service-accounts/default/token"
_SCHEMAS = {"nodes": "Node", "queuedResources": "QueuedResource"}


def node(name, addresses=("10.0.0.9", "10.0.0.2"), zone=ZONE, kind="v5p-16", **fields):
    """A field given as None is left out."""
    endpoints = [
        {"ipAddress": address, "port": 8470, "accessConfig": {"externalIp": f"203.0.113.{address.split('.')[-1]}"}}
        for address in addresses
    ]
    whole = {
        "name": f"projects/demo/locations/{zone}/nodes/{name}",
        "acceleratorType": kind,
        "state": "READY",
        "health": "HEALTHY",
        "networkEndpoints": endpoints,
        "metadata": {"startup-script": "the-secret"},
    }
    return {key: value for key, value in (whole | fields).items() if value is not None}


def queued(name, state, *specs, zone=ZONE, **status):
    resource = f"projects/demo/locations/{zone}/queuedResources/{name}"
    return {"name": resource, "state": {"state": state, **status}, "tpu": {"nodeSpec": list(specs)}}


@dataclass
class Fault:
    status: int
    message: str = "it failed"
    reason: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes | None = None

    @property
    def content(self):
        error = {"code": self.status, "message": self.message, "details": [{"reason": self.reason}]}
        return json.dumps({"error": error}).encode() if self.body is None else self.body


@dataclass
class Raw:
    """Bytes that are sent as they are, after which the connection closes."""

    content: bytes


@dataclass
class Slow:
    seconds: float
    reply: object


def html(status):
    return Fault(status, body=b"<html>Sign in to use this network</html>")


@dataclass
class Seen:
    path: str
    headers: dict
    time: float
    method: str = "GET"
    body: bytes = b""


@cache
def discovery(api, version):
    return json.loads(get_static_doc(api, version))


@cache
def _definitions(api, version):
    def converted(schema):
        if "$ref" in schema:
            return {"$ref": f"#/$defs/{schema['$ref']}"}
        result = {key: schema[key] for key in ("type", "enum") if schema.get(key) not in (None, "any")}
        if "items" in schema:
            result["items"] = converted(schema["items"])
        if schema.get("type") == "object":
            result["properties"] = {key: converted(value) for key, value in schema.get("properties", {}).items()}
            result["additionalProperties"] = (
                converted(extra) if (extra := schema.get("additionalProperties")) else False
            )
        return result

    return {key: converted(schema) for key, schema in discovery(api, version)["schemas"].items()}


@cache
def validator(version, name, api="tpu"):
    import jsonschema  # only where schemas are checked, since the sandbox runs without it

    return jsonschema.Draft202012Validator({"$defs": _definitions(api, version), "$ref": f"#/$defs/{name}"})


def _failed_checks():
    import jsonschema

    return AssertionError, KeyError, jsonschema.ValidationError


class FakeCloud(ThreadingHTTPServer):
    """A resource has a script of replies, whose last one repeats: a resource, None for 404, or a way to fail.

    A list is a script in `metadata` too, and `tokens` is the token server's, in which None mints one. With a `tls`
    context it serves HTTPS. `routes` has a function for each further "METHOD /path" pattern, which takes the match, the
    query and the parsed body. Without `checks_schemas` it needs no jsonschema, and any exception is a problem.
    """

    request_queue_size = 256

    def __init__(self, tls=None, *, checks_schemas=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.tls = tls
        self.checks_schemas = checks_schemas
        self.problem_types = _failed_checks() if checks_schemas else Exception
        self.tokens = [None]
        self.scripts = {}
        self.routes = {}
        self.metadata = None
        self.unreachable = []
        self.accepted_token = None
        self.expects_unknown_names = False
        self.page_size = 100
        self.delay = 0
        self.seen = []
        self.problems = []
        self.closing = threading.Event()
        self._checked = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, *replies, name=None):
        name = name or next(reply["name"] for reply in replies if isinstance(reply, dict))
        self.scripts[name if "/" in name else f"projects/demo/locations/{ZONE}/nodes/{name}"] = list(replies)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, client_address)

    def handle_error(self, request, client_address):
        """A client that gave up is no fault of the fake's."""

    def route(self, method, path, query, headers, body):
        for pattern, function in self.routes.items():
            if match := re.fullmatch(pattern, f"{method} {path}"):
                return function(match, query, json.loads(body or "null"))
        assert method not in ("PATCH", "DELETE")
        return self.answer(path, query, headers)

    def answer(self, path, query, headers):
        if path.startswith("/computeMetadata/v1/") and self.metadata is not None:
            assert headers["metadata-flavor"] == "Google"
            value = self.metadata.get(path.removeprefix("/computeMetadata/v1/"))
            return _next(value) if isinstance(value, list) else value
        if path == "/" and self.metadata is not None:
            return "computeMetadata/"
        if path == "/token":
            return _next(self.tokens) or {"access_token": f"minted-{len(self.seen)}", "expires_in": 3600}
        if path.endswith(":generateAccessToken"):
            return {"accessToken": "token-impersonated", "expireTime": "2999-01-01T00:00:00Z"}
        if match := re.fullmatch(r"/discovery/tpu/(\w+)", path):
            return json.loads(get_static_doc("tpu", match[1])) | {"rootUrl": f"{self.url}/"}
        match = re.fullmatch(
            r"/(v1|v2|v2alpha1)/(projects/[^/]+/locations/([^/]+)/(nodes|queuedResources)(/[^/]+)?)", path
        )
        assert match, "not a path of the API"
        version, name, zone, collection, single = match.groups()
        if self.accepted_token and headers.get("authorization") != f"Bearer {self.accepted_token}":
            return Fault(401, f"not accepted: {headers.get('authorization')}")
        # A queued resource is asked for after any name that no node has.
        if single and (collection == "queuedResources" or self.expects_unknown_names) and name not in self.scripts:
            return None
        reply = _next(self.scripts[name]) if single or name in self.scripts else self._page(zone, collection, query)
        schema = _SCHEMAS[collection] if single else f"List{_SCHEMAS[collection]}sResponse"
        if self.checks_schemas and isinstance(reply, dict) and self._checked.get((version, name)) is not reply:
            validator(version, schema).validate(reply)
            self._checked[version, name] = reply
        return reply

    def _page(self, zone, collection, query):
        names = [name for name in self.scripts if f"/{collection}/" in name and zone in ("-", name.split("/")[3])]
        start = int(query.get("pageToken", 0))
        end = start + self.page_size
        page = {
            collection: [reply for name in names[start:end] if isinstance(reply := _next(self.scripts[name]), dict)],
            "nextPageToken": str(end) if end < len(names) else "",
            "unreachable": self.unreachable,
        }
        return {key: value for key, value in page.items() if value}


def _next(script):
    return script.pop(0) if len(script) > 1 else script[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        cloud, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        cloud.seen.append(Seen(url.path, headers, time.monotonic(), self.command, body))
        time.sleep(cloud.delay)
        try:
            reply = cloud.route(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        except cloud.problem_types as problem:
            cloud.problems.append(f"{self.command} {self.path}: {problem!r}")
            reply = Fault(418)
        if isinstance(reply, Slow):
            cloud.closing.wait(reply.seconds)
            reply = reply.reply
        if reply == HANG:
            cloud.closing.wait()
        elif reply == ENDLESS:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not cloud.closing.is_set():
                self.wfile.write(b" " * 65536)
        elif isinstance(reply, Raw):
            self.wfile.write(reply.content)
        elif reply != DROP:
            self._send(Fault(404, "not found") if reply is None else reply)

    do_POST = do_PATCH = do_DELETE = do_GET

    def do_CONNECT(self):
        """As a proxy, it notes where a client wants to go, and refuses."""
        self.server.seen.append(Seen(f"CONNECT {self.path}", dict(self.headers), time.monotonic()))
        self._send(Fault(403))

    def _send(self, reply):
        if not isinstance(reply, Fault):
            reply = Fault(200, body=(reply if isinstance(reply, str) else json.dumps(reply)).encode())
        body = reply.content
        kind = "application/json" if body.startswith(b"{") else "text/plain"
        self.send_response(reply.status)
        for name, value in {"Content-Type": kind, "Metadata-Flavor": "Google", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def pointing_at(cloud):
    """The variables that send tpuctl to the fake."""
    return {
        "TPUCTL_API_ENDPOINT": cloud.url,
        "TPUCTL_PROJECT": "demo",
        "TPUCTL_ZONE": ZONE,
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "token-from-variable",
    }


def as_metadata_server(cloud, values):
    cloud.metadata = values
    return {"GCE_METADATA_HOST": cloud.address, "GCE_METADATA_IP": cloud.address}
