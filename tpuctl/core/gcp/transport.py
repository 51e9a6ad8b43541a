"""HTTP connections: with a timeout, no redirects, a proxy where one is set, and no token in the clear."""

import errno
import ipaddress
from typing import Any
from urllib.parse import urlsplit

from tpuctl.core.errors import InputError, quoted

ATTEMPT_SECONDS = 20.0


def new_http(url: str) -> Any:
    """A connection for one thread. A proxy would carry plain HTTP off this machine, so loopback never uses one."""
    import httplib2

    http = httplib2.Http(timeout=ATTEMPT_SECONDS)
    if _is_plain(url) and _is_loopback(url):
        http.proxy_info = None
    http.follow_redirects = False
    return http


class SingleUseHttp:
    """A connection for one write. Left alone, httplib2 would silently send any request again after a lost reply."""

    def __init__(self, url: str) -> None:
        self.has_connected = False
        self._http = new_http(url)

    def request(self, url: str, *args: Any, **kwargs: Any) -> Any:
        import httplib2

        usual: Any = httplib2.HTTPConnectionWithTimeout if _is_plain(url) else httplib2.HTTPSConnectionWithTimeout

        def connect_once(connection: Any) -> None:
            if self.has_connected:
                raise ConnectionResetError(errno.ECONNRESET, "the reply was lost")
            usual.connect(connection)
            self.has_connected = True

        connection_type = type("SingleUseConnection", (usual,), {"connect": connect_once})
        return self._http.request(url, *args, connection_type=connection_type, **kwargs)

    def close(self) -> None:
        self._http.close()


def checked_url(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "@" in url:
        raise InputError(f"{what} holds a user name or password", "Leave them out; tpuctl sends a token instead.")
    if not usable or not url.isprintable() or " " in url:
        raise InputError(f"{what} {quoted(url)} is not an http or https URL", "Write it as https://HOST[:PORT].")
    return url


def check_safe_for_tokens(url: str) -> None:
    if _is_plain(url) and not _is_loopback(url):
        raise InputError(
            f"a token is never sent over plain HTTP to {urlsplit(url).hostname}",
            "Use https, or add `no_auth=True` if that server needs no credentials.",
        )


def _is_plain(url: str) -> bool:
    return urlsplit(url).scheme != "https"


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
