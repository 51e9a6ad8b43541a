"""Servers on Unix sockets, and the API over HTTP, as an administrator or `kubectl proxy` sees it."""

import json
import socket
import threading
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from tests.support.kubernetes.fake.store import Unknown
from tests.support.kubernetes.rest import MERGE_PATCH, Refusal


class Listener:
    """It calls `serve(connection)` in a thread. Unlike socketserver's, it closes at once, and its connections too."""

    def __init__(self, path, serve):
        self._serve, self._open = serve, set()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(str(path))
        except OSError:
            self._socket.close()
            raise
        self._socket.listen(1024)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in (self._socket, *self._open):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with self._socket, suppress(OSError):
            while True:
                connection = self._socket.accept()[0]
                self._open.add(connection)
                threading.Thread(target=self._carry, args=(connection,), daemon=True).start()

    def _carry(self, connection):
        with connection, suppress(OSError):
            self._serve(connection)
        self._open.discard(connection)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, cluster, is_admin, connection):
        self._cluster, self._is_admin = cluster, is_admin
        super().__init__(connection, ("", 0), None)

    def log_message(self, *_):
        pass

    def _handle(self):
        cluster, (path, _, query) = self._cluster, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self._is_admin:
            cluster.requests.append((self.command, self.path))
            if self.headers["Host"].partition(":")[0] not in ("localhost", "127.0.0.1"):  # the proxy's own filter
                return self._reply(403, "Forbidden\n")
            if cluster.is_cut:
                return self._reply(500, "EOF\n")
        try:
            if self.command == "PATCH" and self.headers["Content-Type"] != MERGE_PATCH:
                raise Unknown(self.headers["Content-Type"])
            request = self.command, path, dict(parse_qsl(query)), json.loads(body or "null")
            with cluster.changed:
                answer, cuts = cluster.api.answer(*request, is_admin=self._is_admin), cluster.cuts
        except Refusal as refusal:
            status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": refusal.code}
            status |= {"message": refusal.message} | ({"reason": refusal.reason} if refusal.reason else {})
            return self._reply(refusal.code, status if refusal.reason or refusal.code != 404 else refusal.message)
        except Exception:
            cluster.problems.append(f"{self.command} {self.path}: {traceback.format_exc()}")
            return self._reply(501, "the fake cluster does not know this request\n")
        if answer is None:
            return self._reply(204, "")
        if isinstance(answer, dict):
            return self._reply(201 if self.command == "POST" else 200, answer)
        return self._stream(answer, "text/plain" if path.endswith("/log") else "application/json", cuts)

    do_GET = do_POST = do_PATCH = do_DELETE = do_PUT = _handle

    def _reply(self, code, answer):
        is_text = isinstance(answer, str)
        data = (answer if is_text else json.dumps(answer)).encode()
        self._begin(code, "text/plain" if is_text else "application/json", "Content-Length", len(data))
        self.wfile.write(data)

    def _begin(self, code, content_type, *framing):
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header(*framing)
        self.end_headers()

    def _stream(self, chunks, content_type, cuts):
        cluster = self._cluster
        self._begin(200, content_type, "Transfer-Encoding", "chunked")
        while True:
            with cluster.changed:
                if cluster.is_closed or (cluster.cuts != cuts and not self._is_admin):
                    self.close_connection = True
                    return
                if (chunk := next(chunks, b"")) is None:
                    cluster.changed.wait()
                    continue
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if not chunk:
                return
