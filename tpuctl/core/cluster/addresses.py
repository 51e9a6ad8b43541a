"""Addresses from outside, checked before they reach a launch setting or another tool's file."""

import ipaddress
import re

from tpuctl.core.cluster import WORKER_PORT
from tpuctl.core.cluster.model import Worker
from tpuctl.core.inputs.fields import Field

_LOOKS_LIKE_IP = r"[0-9.]+|[0-9A-Fa-f:.]*:[0-9A-Fa-f:.]*"
_HOST_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}"


def is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def read_address(field: Field) -> str:
    """An IP address or a host name."""
    text = field.text()
    if re.fullmatch(_LOOKS_LIKE_IP, text):
        if not is_ip(text):
            raise field.expected("an IP address")
    elif not re.fullmatch(_HOST_NAME, text):
        raise field.expected("an IP address or a host name")
    return text


def read_port(field: Field) -> int | None:
    return field.integer(1, 65535) if field else None


def read_endpoint(field: Field) -> tuple[str, int | None]:
    """HOST or HOST:PORT, with an IPv6 address in brackets if it has a port."""
    text = field.text()
    match = re.fullmatch(r"\[(.*)\](?::(.+))?", text) or re.fullmatch(r"([^:]*):([^:]+)", text)
    host, port = match.groups() if match else (text, None)
    return read_address(field.with_value(host)), read_port(field.with_value(port))


def read_worker(number: int, *, internal: Field, external: Field, port: Field, name: str | None = None) -> Worker:
    """Its rank is its number until the slices are joined."""
    return Worker(
        worker=number,
        rank=number,
        internal_ip=read_address(internal),
        external_ip=read_address(external) if external else None,
        port=read_port(port) or WORKER_PORT,
        name=name,
    )
