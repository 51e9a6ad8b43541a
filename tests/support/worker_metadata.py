"""A metadata server for each simulated worker, on loopback ports that one thread serves."""

import re
import selectors
import socket
import threading
from contextlib import suppress

NO_NOTICE = {"preempted": "FALSE", "maintenance-event": "NONE"}
PREEMPTED = {"preempted": "TRUE"}
MAINTENANCE = {"maintenance-event": "TERMINATE_ON_HOST_MAINTENANCE"}


class WorkerMetadata:
    def __init__(self, count):
        self._listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        self.ports = [listener.getsockname()[1] for listener in self._listeners]
        self._wake, self._woken = socket.socketpair()
        self._selector = selectors.DefaultSelector()

    def serve(self, values):
        """Each worker's, by key under `instance/`. They may change, and a key that is missing is a 404."""
        for listener, each in zip(self._listeners, values, strict=True):
            self._selector.register(listener, selectors.EVENT_READ, (each, None))
        self._selector.register(self._woken, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._wake.close()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def _run(self):
        while True:
            for key, _ in self._selector.select():
                if key.fileobj is self._woken:
                    return
                values, request = key.data
                if request is None:
                    self._selector.register(key.fileobj.accept()[0], selectors.EVENT_READ, (values, bytearray()))
                elif not self._reads_on(key.fileobj, values, request):
                    self._selector.unregister(key.fileobj)
                    key.fileobj.close()

    def _reads_on(self, connection, values, request):
        with suppress(OSError):
            request += (chunk := connection.recv(4096))
            if chunk and b"\r\n\r\n" not in request:
                return True
            asked = re.match(r"(?s)GET /computeMetadata/v1/instance/(\S+) .*Metadata-Flavor: Google", request.decode())
            value = asked and values.get(asked[1])
            connection.sendall(f"HTTP/1.0 {'200 OK' if value else '404 Not Found'}\r\n\r\n{value or ''}".encode())
        return False
