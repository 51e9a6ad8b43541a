"""What the sources that ask Google share for one query: the endpoints, the transport, and one set of credentials."""

from functools import cached_property

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.gcp.compute import COMPUTE_API, compute_endpoint
from tpuctl.core.gcp.credentials import Authorizer
from tpuctl.core.gcp.faults import Api
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.gcp.os_login import OsLogin
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Transport
from tpuctl.core.gcp.urls import check_safe_for_tokens, checked_url, other_endpoint
from tpuctl.core.settings import Settings

_ATTEMPTS_WHILE_WAITING = 5  # then the next look takes over, so that news of other slices is not held up


class Connection:
    """Making it reads and sends nothing."""

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline, metadata: Metadata) -> None:
        self.query = query
        self.settings = settings
        self._deadline = deadline
        self._transport = Transport(settings)
        self._authorizer = Authorizer(settings, deadline, metadata, self._transport, query.credentials)

    @property
    def tpu_definition(self) -> str | None:
        """The URL or path of a definition of the TPU API, in place of the bundled one."""
        return self.query.discovery_url or self.settings.variable("TPU_API_DISCOVERY_URL")

    @cached_property
    def tpu_endpoint(self) -> str | None:
        """None for the one in the definition. A definition that was given outranks gcloud's endpoint."""
        endpoint = self.settings.get("api_endpoint", self.query.api_endpoint, check=_checked_endpoint)
        if endpoint or self.tpu_definition:
            return endpoint
        gclouds = self.settings.gcloud_property("api_endpoint_overrides", "tpu")
        return self.settings.take("api_endpoint", gclouds, _checked_endpoint)

    @cached_property
    def compute_endpoint(self) -> str | None:
        """None where Compute Engine must not be asked."""
        return compute_endpoint(self.query.compute_endpoint, self.settings, is_redirected=self._is_tpu_redirected)

    def session(self, api: Api, endpoint: str | None) -> HttpSession:
        """With a token, unless the query says otherwise. Missing credentials are reported here."""
        if self.query.no_auth:
            return self.anonymous_session(api)
        if endpoint:
            check_safe_for_tokens(endpoint)
        session = self._session(api, self._transport, self._authorizer)
        session.check_credentials()
        return session

    def anonymous_session(self, api: Api) -> HttpSession:
        return self._session(api, self._transport)

    def callers_session(self, api: Api) -> HttpSession:
        """For the requests of the query's own `service`, which bring their connection with them."""
        return self._session(api, transport=None)

    def os_login(self, session: HttpSession) -> OsLogin:
        """For a TPU that was found through this session."""
        is_redirected = self._is_any_redirected if session.api is COMPUTE_API else self._is_tpu_redirected
        return OsLogin(session, self.compute_endpoint, is_redirected=is_redirected)

    def other_api(self, api: Api) -> tuple[HttpSession, str] | None:
        """A session and an endpoint for one that has no TPUs, or None where it must not be asked."""
        endpoint = other_endpoint(api.service, self.settings, is_redirected=self._is_any_redirected)
        return (self.session(api, endpoint), endpoint) if endpoint else None

    @property
    def is_only_compute_redirected(self) -> bool:
        return self._is_any_redirected and not self._is_tpu_redirected

    @property
    def _is_any_redirected(self) -> bool:
        return self._is_tpu_redirected or not str(self.compute_endpoint).startswith(f"https://{COMPUTE_API.service}/")

    @property
    def _is_tpu_redirected(self) -> bool:
        return bool(self.query.service or self.tpu_endpoint or self.tpu_definition)

    def _session(self, api: Api, transport: Transport | None, authorizer: Authorizer | None = None) -> HttpSession:
        attempts = _ATTEMPTS_WHILE_WAITING if self.query.wait else None
        return HttpSession(api, self.settings, self._deadline, transport, authorizer, max_attempts=attempts)


def _checked_endpoint(url: str) -> str:
    return checked_url(url, "the API endpoint").rstrip("/") + "/"
