"""HTTP for the API client: a timeout, no redirects, a proxy where one is set, and no token in the clear."""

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
            "Use https, or add --no-auth if that server needs no credentials.",
        )


def _is_plain(url: str) -> bool:
    return urlsplit(url).scheme != "https"


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
