"""URLs from outside, checked before anything is sent to them."""

import ipaddress
from urllib.parse import urlsplit

from tpuctl.core.base.errors import InputError, coming_from, quoted
from tpuctl.core.settings import Settings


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


def other_endpoint(service: str, settings: Settings, *, is_redirected: bool) -> str | None:
    """For an API that has no TPUs. If one that has them `is_redirected`, it is asked only if gcloud's settings
    redirect it too. So an endpoint for tests never leads to a request to Google.
    """
    url, origin = settings.gcloud_property("api_endpoint_overrides", service.partition(".")[0])
    if not url:
        return None if is_redirected else f"https://{service}"
    with coming_from(origin):
        return checked_url(url, "the endpoint").rstrip("/")


def check_safe_for_tokens(url: str) -> None:
    if is_plain(url) and not is_loopback(url):
        raise InputError(
            f"a token is never sent over plain HTTP to {urlsplit(url).hostname}",
            "Use https, or add `no_auth=True` if that server needs no credentials.",
        )


def is_plain(url: str) -> bool:
    return urlsplit(url).scheme != "https"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
