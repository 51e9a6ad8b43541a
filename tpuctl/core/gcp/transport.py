"""One HTTP exchange: within the deadline, with no redirects, and with a limit on the reply's size.

It goes through `requests`, as gcloud's do, so the same proxies work. A request that fails is not sent again.
"""

import math
import re
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError, TransientApiError
from tpuctl.core.base.limits import MAX_REPLY_BYTES
from tpuctl.core.gcp.faults import UnreachableError, WrongServerError
from tpuctl.core.gcp.urls import is_plain
from tpuctl.core.settings import Settings

PATIENCE_SECONDS = 20.0  # for a connection; and for a reply, before it is also asked for on another
LONGEST_REPLY_SECONDS = 600.0
_CHUNK_BYTES = 1 << 16
_TRUST = "If a proxy signs it, name that authority's file in SSL_CERT_FILE or gcloud's core/custom_ca_certs_file."


class Request(NamedTuple):
    """A request that is ready to send. Those that google-api-python-client builds have the same attributes."""

    uri: str
    method: str = "GET"
    headers: Mapping[str, str] = {}
    body: str | bytes | None = None


class Reply(NamedTuple):
    """It has the attributes that google-auth expects of one."""

    status: int
    headers: Mapping[str, str]
    data: bytes


class Transport:
    """Threads may share a transport. Each request has a connection of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._context: ssl.SSLContext | None = None
        self._unusable_authorities: list[str] = []

    def send(self, request: Request, deadline: Deadline, hint: str, *, is_repeatable: bool) -> Reply:
        """The reply, whatever its status. `hint` is for a connection that fails."""
        from tpuctl.core.gcp.network import proxy_for  # slow, with `requests` behind it

        proxy = proxy_for(request.uri, self._settings)
        if not is_plain(request.uri) or (proxy and not is_plain(proxy)):
            self._load_authorities()
        try:
            return deadline.run(
                lambda: self._exchange(request, proxy, deadline),
                f"waiting for a reply from {_without_query(request.uri)}",
                LONGEST_REPLY_SECONDS,
                repeat_after=PATIENCE_SECONDS if is_repeatable else math.inf,
            )
        except (OSError, ValueError) as error:  # those of `requests` are among these
            raise self._failure(error, request.uri, proxy, hint) from None

    def _load_authorities(self) -> None:
        from tpuctl.core.gcp.network import tls_context

        with self._lock:
            if self._context is None:
                self._context, self._unusable_authorities = tls_context(self._settings)

    def _exchange(self, request: Request, proxy: str | None, deadline: Deadline) -> Reply:
        import requests

        from tpuctl.core.gcp.network import Adapter

        # An adapter is used without a session, which would follow redirects and put ~/.netrc in the token's place.
        prepared = requests.Request(request.method, request.uri, dict(request.headers), data=request.body).prepare()
        seconds = min(deadline.remaining + 0.05, LONGEST_REPLY_SECONDS)  # so that no thread outlives the deadline
        timeouts, proxies = (min(seconds, PATIENCE_SECONDS), seconds), {"all": proxy} if proxy else {}
        with (
            closing(Adapter(self._context)) as adapter,
            adapter.send(prepared, stream=True, timeout=timeouts, proxies=proxies) as response,
        ):
            content = bytearray()
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                if deadline.has_passed:
                    raise TimeoutError
                if len(content) > MAX_REPLY_BYTES:
                    cause = f"the reply from {_without_query(request.uri)} is past the limit of {MAX_REPLY_BYTES >> 20}"
                    raise WrongServerError(f"{cause} MiB", "Check the address, and any proxy in between.")
        # HTTP cannot tell the end of the headers from a connection that closed among them.
        if not content and "content-length" not in response.headers and response.status_code != 204:
            raise ConnectionResetError("the reply was cut short")
        return Reply(response.status_code, response.headers, bytes(content))

    def _failure(self, error: Exception, url: str, proxy: str | None, hint: str) -> TpuctlError:
        from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

        causes = list(_chain(error))
        where = _without_query(url)
        if proxy:
            where += f" through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}"
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                problems = [f"the certificate of {where} is not trusted: {cause.verify_message}"]
                return WrongServerError("; ".join(problems + self._unusable_authorities), _TRUST)
        detail = _in_words(causes[-1])
        is_tunnel_refused = detail.startswith("Tunnel connection failed")
        if is_tunnel_refused or any(isinstance(cause, (NewConnectionError, ConnectTimeoutError)) for cause in causes):
            return UnreachableError(f"{where} cannot be reached: {detail}", hint)
        if getattr(causes[-1], "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return UnreachableError(f"{where} cannot be reached: what answered does not speak TLS", hint)
        return TransientApiError(f"the connection to {where} failed: {detail}", hint)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and all that it wraps, the first cause last. urllib3 keeps a cause as an argument or a `reason`."""
    while error is not None:
        yield error
        wrapped = (*error.args, getattr(error, "reason", None), getattr(error, "socket_err", None), error.__cause__)
        error = next((each for each in wrapped if isinstance(each, BaseException)), None)


def _in_words(error: BaseException) -> str:
    """Only the text of the system's errors is used. Others may quote a header, and so a token."""
    is_systems = isinstance(error, OSError) and not type(error).__module__.startswith("requests")
    return (is_systems and (getattr(error, "strerror", None) or str(error))) or type(error).__name__


def _without_query(url: str) -> str:
    return re.split(r"[?#]", url)[0]
