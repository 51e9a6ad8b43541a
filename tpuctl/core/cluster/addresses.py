"""Addresses from outside, checked before they reach a launch setting or another tool's file."""

import ipaddress
import re

from tpuctl.core.cluster import WORKER_PORT
from tpuctl.core.cluster.model import Worker
from tpuctl.core.inputs.fields import Field


def read_address(field: Field) -> str:
    """An IP address or a host name."""
    text = field.text()
    if re.fullmatch(r"[0-9.]+|[0-9A-Fa-f:.]*:[0-9A-Fa-f:.]*", text):
        try:
            ipaddress.ip_address(text)
        except ValueError:
            raise field.expected("an IP address") from None
    elif not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}", text):
        raise field.expected("an IP address or a host name")
    return text


def read_port(field: Field) -> int | None:
    return field.integer(1, 65535) if field else None


def read_endpoint(field: Field) -> tuple[str, int | None]:
    """HOST or HOST:PORT, with an IPv6 address in brackets if it has a port."""
    match = re.fullmatch(r"\[(.*)\](?::(.+))?|([^:]*):([^:]+)", field.text())
    host, port = (match[1] or match[3], match[2] or match[4]) if match else (field.value, None)
    return read_address(field.holding(host)), read_port(field.holding(port))


def read_worker(number: int, internal: Field, external: Field, port: Field) -> Worker:
    inside, outside = read_address(internal), read_address(external) if external else None
    return Worker(number, number, inside, outside, read_port(port) or WORKER_PORT)
