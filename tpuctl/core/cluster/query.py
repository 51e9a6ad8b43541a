"""What is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tpuctl.core.cluster import API_VERSIONS
from tpuctl.core.errors import InputError, quoted, suggest


@dataclass(frozen=True, kw_only=True)
class TpuQuery:
    """The options that name a TPU. `service` is a built API client, and `credentials` come from google-auth."""

    names: str | Sequence[str] = ()
    project: str | None = None
    zone: str | None = None
    from_file: str | None = None
    queued_resource: bool = False
    wait: bool = False
    require_healthy: bool = False
    timeout: float | None = None
    api_endpoint: str | None = None
    api_version: str | None = None
    discovery_url: str | None = None
    no_auth: bool = False
    service: Any = None
    credentials: Any = None

    def __post_init__(self) -> None:
        if self.api_version not in (None, *API_VERSIONS):
            raise InputError(f"unknown API version {quoted(self.api_version)}", suggest("", API_VERSIONS))
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"a timeout of {self.timeout:g} s leaves no time", "Give a number of seconds above 0.")
