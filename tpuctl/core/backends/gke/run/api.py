"""Requests to the API server, through one `kubectl proxy` on a socket that only we can open.

A kubectl for each pod's log would take gigabytes on a large slice, and each call would pay for its start.
"""

import http.client
import json
import os
import shlex
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from tpuctl.core.backends.gke.kubectl import Kubectl, failure
from tpuctl.core.backends.gke.pods import one_line
from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import (
    AccessError,
    ApiError,
    GarbledReplyError,
    InputError,
    NotFoundError,
    TpuctlError,
    TransientApiError,
)
from tpuctl.core.gcp.faults import is_transient, json_object, read_reply
from tpuctl.core.inputs.fields import Field
from tpuctl.core.settings import Settings

PAUSES = Backoff(first=0.2, growth=2, longest=5, jitter=0.25)
_SECONDS_TO_ANSWER = 30
_CHUNK_BYTES = 1 << 16
_LONGEST_FOLDER = 64  # a socket's path has at most 104 bytes on macOS
# The proxy ends with us, however we end, since only we can write to this input. Its last line is run first.
_KEEPER = """folder=$1; shift
"$@" < /dev/null 2> "$folder/errors" & exec > /dev/null 2>&1
while read -r line && [ "$line" != leave ]; do last=$line; done
rm -r "$folder"; eval "$last"; [ $$ -gt 1 ] && kill -s TERM -- -$$"""


class ConflictError(ApiError):
    """The name is taken, or another object has it now."""


class ForbiddenError(AccessError):
    """A role, a quota or a policy refuses it."""


def path_of(version: str, plural: str, namespace: str | None, *names: str) -> str:
    """
    >>> path_of("v1", "pods", "a", "b", "log"), path_of("batch/v1", "jobs", "a")
    ('/api/v1/namespaces/a/pods/b/log', '/apis/batch/v1/namespaces/a/jobs')
    """
    parts = [*version.split("/"), *(["namespaces", namespace] if namespace else []), plural, *names]
    return "/".join(["/apis" if "/" in version else "/api", *(quote(part, safe="") for part in parts)])


def collection_of(record: Field, namespace: str) -> str:
    return path_of(record["apiVersion"].text(), f"{record['kind'].text().lower()}s", namespace)


def own_path(record: Field) -> str:
    """Of an object that the server has."""
    metadata = record["metadata"]
    return f"{collection_of(record, metadata['namespace'].text())}/{quote(metadata['name'].text(), safe='')}"


class Api:
    """Threads may share it. Once the cluster has answered, a fault that may pass is tried again for `seconds`."""

    def __init__(self, kubectl: Kubectl, settings: Settings, seconds: float) -> None:
        self._kubectl, self._settings, self._seconds = kubectl, settings, seconds
        self._patience = seconds
        self._keeper: subprocess.Popen[bytes] | None = None
        self._socket_path = self._last_word = ""
        self._lock = threading.RLock()
        self._has_answered = self._is_closed = False

    def request(
        self, method: str, path: str, body: object = None, seconds: float | None = None, **query: object
    ) -> Field:
        """A PATCH is a merge patch."""

        def attempt() -> Field:
            with self.opened(method, path, body, min(self._seconds, _SECONDS_TO_ANSWER), **query) as chunks:
                document = json_object(b"".join(chunks))
            if document is None:
                raise GarbledReplyError(f"the cluster gave no JSON for {path}", "Check that kubectl works by itself.")
            return read_reply(document, path)

        deadline = Deadline(self._patience if seconds is None else min(seconds, self._patience))
        return deadline.retry(attempt, PAUSES, lambda error, _: self._may_pass(error))

    @contextmanager
    def patiently(self, seconds: float) -> Iterator[None]:
        """Within the block, such a fault is tried again for so long."""
        self._patience = seconds
        try:
            yield
        finally:
            self._patience = self._seconds

    def find(self, path: str, seconds: float | None = None) -> Field | None:
        with suppress(NotFoundError):
            return self.request("GET", path, None, seconds)
        return None

    @contextmanager
    def opened(
        self, method: str, path: str, body: object = None, seconds: float | None = None, **query: object
    ) -> Iterator[Iterator[bytes]]:
        """The reply as it comes, with no second try. `seconds` bounds each silence."""
        url = f"{path}?{urlencode(query)}" if query else path
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self._settings.log(f"{method} {url}")
        with closing(http.client.HTTPConnection("localhost")) as connection:
            with _as_api_errors():
                connection.sock = self._connect()
                connection.sock.settimeout(seconds)
                content = None if body is None else json.dumps(body).encode()
                connection.request(method, url, content, {"Content-Type": kind})
                reply = connection.getresponse()
            with reply:
                if reply.status >= http.HTTPStatus.MULTIPLE_CHOICES:
                    raise _refusal(reply.status, b"".join(_chunks(reply)))
                self._has_answered = True
                yield _chunks(reply)

    def leave_word(self, words: Sequence[str]) -> None:
        """kubectl is called with these if this process is killed. With none, it is not."""
        with self._lock:
            self._last_word = shlex.join(self._kubectl.command(words)) if words else ""
            self._tell_the_keeper(self._last_word)

    def close(self) -> None:
        """This also ends every reply that is still being read."""
        with self._lock:
            self._is_closed = True
            self._stop_proxy()

    def _may_pass(self, error: TpuctlError) -> bool:
        return isinstance(error, TransientApiError) and self._has_answered and not self._is_closed

    def _connect(self) -> socket.socket:
        with self._lock:
            if self._is_closed:
                raise ConnectionAbortedError("it is closed")
            if self._keeper:
                with suppress(ConnectionError, FileNotFoundError):
                    return _socket_to(self._socket_path)
                self._stop_proxy()
            self._start_proxy()
            return _socket_to(self._socket_path)

    def _start_proxy(self) -> None:
        usual = tempfile.gettempdir()
        folder = tempfile.mkdtemp(prefix="tpuctl-", dir=usual if len(os.fsencode(usual)) < _LONGEST_FOLDER else "/tmp")
        self._socket_path = os.path.join(folder, "socket")
        # In a session of its own, Ctrl-C reaches only us, and the proxy lasts until the job has been stopped.
        self._keeper = keeper = subprocess.Popen(
            [
                "sh",
                "-c",
                _KEEPER,
                "sh",
                folder,
                *self._kubectl.command(["proxy", f"--unix-socket={self._socket_path}"]),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=self._kubectl.environment,
            start_new_session=True,
        )
        assert keeper.stdout
        if not keeper.stdout.readline():
            said = Path(folder, "errors").read_text(errors="replace")
            self._stop_proxy()
            raise failure(said, 1)
        self._tell_the_keeper(self._last_word)

    def _stop_proxy(self) -> None:
        if keeper := self._keeper:
            self._tell_the_keeper("\nleave")
            self._keeper = None
            assert keeper.stdin and keeper.stdout
            keeper.stdin.close()
            keeper.stdout.close()
            keeper.wait()

    def _tell_the_keeper(self, line: str) -> None:
        if self._keeper and self._keeper.stdin:
            with suppress(BrokenPipeError):
                self._keeper.stdin.write(os.fsencode(f"{line}\n"))


def _socket_to(path: str) -> socket.socket:
    connected = socket.socket(socket.AF_UNIX)
    try:
        connected.connect(path)
    except OSError:
        connected.close()
        raise
    return connected


def _chunks(reply: http.client.HTTPResponse) -> Iterator[bytes]:
    with _as_api_errors():
        while chunk := reply.read1(_CHUNK_BYTES):
            yield chunk


@contextmanager
def _as_api_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        what = "did not answer in time" if isinstance(error, TimeoutError) else f"broke off its answer ({error})"
        raise TransientApiError(f"the cluster {what}", "Check `context` and the network.") from None


def _refusal(status: int, body: bytes) -> TpuctlError:
    """The server's own word is a Status. Any other text is the proxy's, and is worded as kubectl's failures are."""
    document = read_reply(json_object(body) or {}, "a request")
    said = one_line(document["message"] or document.with_value(body.decode(errors="replace"))) or f"HTTP {status}"
    if status == http.HTTPStatus.NOT_FOUND:
        return NotFoundError(said, "Check `namespace` and `context`; `tpuctl list --source gke` shows what is there.")
    if status == http.HTTPStatus.CONFLICT:
        return ConflictError(said, "Try again.")
    if status == http.HTTPStatus.FORBIDDEN:
        return ForbiddenError(
            said, "Check `namespace`, or ask for a role that allows it, such as roles/container.developer."
        )
    if status == http.HTTPStatus.UNAUTHORIZED:
        return failure(f"error: (Unauthorized): {said}", 1)
    if not is_transient(status):
        return InputError(f"the cluster refuses it: {said}", "Correct the option, or the `manifest_patch`.")
    error = failure(said, 1)
    return TransientApiError(str(error), error.hint) if type(error) is ApiError and "x509" not in said else error
