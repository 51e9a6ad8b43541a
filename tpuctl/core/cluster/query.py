"""The query: everything that a caller may say about which TPUs it means, and how to ask for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tpuctl.core.base.arguments import check_fields, flag, number, optional, path, sequence_of, text, wrong_argument
from tpuctl.core.cluster import API_VERSIONS, SOURCES

DEFAULT_SECONDS = 60
_DEFAULT_SECONDS_WAITING = 30 * 60


def source_name(name: str, value: Any) -> str:
    if text(name, value) not in SOURCES:
        raise wrong_argument(name, f"one of {', '.join(SOURCES)}", value)
    return text(name, value)


@dataclass(frozen=True, kw_only=True)
class TpuQuery:
    """The options that name a TPU, as for `tpuctl resolve`.

    `names` is one name or several, and `from_file` one path or several. `timeout` is in seconds, or `math.inf`.
    `credentials` come from google-auth, and `service` is a client from `googleapiclient.discovery.build`, with its own
    connection and credentials.
    """

    names: str | Sequence[str] = ()
    project: str | None = None
    zone: str | None = None
    from_file: str | Sequence[str] | None = None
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
    source: str | None = None
    compute_endpoint: str | None = None
    context: str | None = None
    namespace: str | None = None

    def __post_init__(self) -> None:
        check_fields(
            self,
            names=text if isinstance(self.names, str) else sequence_of(text),
            project=optional(text),
            zone=optional(text),
            from_file=sequence_of(path) if isinstance(self.from_file, (list, tuple)) else optional(path),
            queued_resource=flag,
            wait=flag,
            require_healthy=flag,
            timeout=optional(number),
            api_endpoint=optional(text),
            api_version=optional(text),
            discovery_url=optional(path),
            no_auth=flag,
            source=optional(source_name),
            compute_endpoint=optional(text),
            context=optional(text),
            namespace=optional(text),
        )
        if self.api_version not in (None, *API_VERSIONS):
            raise wrong_argument("api_version", f"one of {', '.join(API_VERSIONS)}", self.api_version)
        if self.timeout is not None and not self.timeout > 0:  # which also refuses nan
            raise wrong_argument("timeout", "a number of seconds above 0", self.timeout)
        if self.service is not None and not hasattr(self.service, "projects"):
            raise wrong_argument("service", "an API client from googleapiclient", type(self.service))
        # Only the type is quoted, since the likeliest mistake is to give a token.
        if self.credentials is not None and not hasattr(self.credentials, "apply"):
            raise wrong_argument("credentials", "an object from google-auth", type(self.credentials))

    @property
    def paths(self) -> Sequence[str]:
        """Those of `from_file`, which may be one or several."""
        return [self.from_file] if isinstance(self.from_file, str) else self.from_file or ()

    @property
    def seconds(self) -> float:
        """The time that the whole query may take."""
        return self.timeout or (_DEFAULT_SECONDS_WAITING if self.wait else DEFAULT_SECONDS)
