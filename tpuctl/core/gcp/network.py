"""The way out of this machine: the proxy for a URL and the authorities to trust, found where gcloud finds them."""

import os
import ssl
from typing import Any
from urllib.parse import quote, urlsplit

import certifi
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, select_proxy

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.gcp.urls import is_loopback, is_plain
from tpuctl.core.settings import Candidate, Settings

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPLIB2_CA_CERTS")
# By gcloud's proxy/type: the scheme where this machine looks up names, and where the proxy does.
_PROXY_SCHEMES = {
    "http": ("http", "http"),
    "http_no_tunnel": ("http", "http"),
    "socks4": ("socks4", "socks4a"),
    "socks5": ("socks5", "socks5h"),
}


class Adapter(HTTPAdapter):
    """Connections that share one TLS context. Left alone, each would load every authority again."""

    def __init__(self, context: ssl.SSLContext | None) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        return super().build_connection_pool_key_attributes(request, verify, cert)[0], {"ssl_context": self._context}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.startswith("https:"):
            options["proxy_ssl_context"] = self._context
        return super().proxy_manager_for(proxy, **options)  # type: ignore[no-untyped-call, unused-ignore]

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """The context verifies certificates and host names."""


def tls_context(settings: Settings) -> tuple[ssl.SSLContext, list[str]]:
    """A context that trusts the public authorities and all that the settings add, and which of those were unusable.

    They add up because each variable is there for some other program, and must not hide another's authority.
    """
    context = ssl.create_default_context(cafile=certifi.where())
    candidates: list[Candidate] = [(settings.variable(name), name) for name in _CA_VARIABLES]
    unusable = []
    for path, origin in [settings.gcloud_property("core", "custom_ca_certs_file"), *candidates]:
        if not path:
            continue
        try:
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
            settings.log(f"certificates {path}: from {origin}")
        except (OSError, ValueError):
            unusable.append(f"{origin} names {quoted(path)}, which is not a readable file of PEM certificates")
    return context, unusable


def proxy_for(url: str, settings: Settings) -> str | None:
    """The URL of gcloud's proxy, or else of the one that the usual variables give for this `url`."""
    if is_plain(url) and is_loopback(url):  # a proxy would carry it off this machine in the clear
        return None
    proxy, origin = _gclouds_proxy(settings), "gcloud's proxy"
    if proxy is None:
        proxy, origin = select_proxy(url, get_environ_proxies(url)), f"{urlsplit(url).scheme}_proxy"
    if not proxy:
        return None
    proxy = proxy.strip() if "://" in proxy else f"http://{proxy.strip()}"
    try:
        parts = urlsplit(proxy)
        is_usable = parts.scheme in ("http", "https", "socks4", "socks4a", "socks5", "socks5h") and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or not parts.hostname:  # it is not quoted, since it may hold a password
        raise InputError(
            f"{origin} is not the address of a proxy",
            "Write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with the password percent-encoded.",
        )
    return proxy


def _gclouds_proxy(settings: Settings) -> str | None:
    kind, address, port, user, password, rdns = (
        settings.gcloud_property("proxy", key)[0] or ""
        for key in ("type", "address", "port", "username", "password", "rdns")
    )
    if not (kind or address or port):
        return None
    if not (address and port and kind.lower() in _PROXY_SCHEMES):
        raise InputError(
            "gcloud's proxy needs all of proxy/type, proxy/address and proxy/port",
            f"Set each, as with `gcloud config set proxy/type http`; the type is one of {', '.join(_PROXY_SCHEMES)}.",
        )
    local_lookup, remote_lookup = _PROXY_SCHEMES[kind.lower()]
    scheme = local_lookup if rdns.lower() in ("false", "0", "no", "n", "off") else remote_lookup
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    return f"{scheme}://{login}{address}:{port}"
