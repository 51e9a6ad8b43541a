"""The metadata server of a Google Cloud VM. Anywhere else, the first request shows quickly that there is none."""

import re
from typing import Literal, NamedTuple

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import quoted
from tpuctl.core.base.limits import MAX_CONFIG_BYTES
from tpuctl.core.base.messages import warn
from tpuctl.core.gcp.faults import UnreachableError, is_transient, json_object
from tpuctl.core.settings import Settings

METADATA = "this VM's metadata"  # as messages call it
_ADDRESS = "169.254.169.254"  # its name would cost a DNS timeout off Google Cloud
_ROOT = "/computeMetadata/v1/"
_TOKEN = "instance/service-accounts/default/token"
_CONNECT_SECONDS = 0.7  # for the first request, which off Google Cloud is never answered
_FIRST_REPLY_SECONDS = 1.3  # something that took the connection is worth a little longer
_REPLY_SECONDS = 30.0
_REPEAT_AFTER = 5.0
_BACKOFF = Backoff(first=0.2, growth=2, longest=0.4)
_ATTEMPTS = 3


class _Reply(NamedTuple):
    status: int
    text: str


class Metadata:
    """Values from the server, if there is one.

    Its presence is unknown until the first request, which settles it: any reply means present, and a failure means
    absent. Once it is present a failure is an error, and is never taken for a missing value.
    """

    def __init__(self, settings: Settings, deadline: Deadline) -> None:
        named = map(settings.variable, ("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"))
        self._host = next(filter(None, named), _ADDRESS)
        is_switched_off = (settings.variable("NO_GCE_CHECK") or "").lower() == "true"
        self._presence: Literal["unknown", "present", "absent"] = "absent" if is_switched_off else "unknown"
        self._settings = settings
        self._deadline = deadline
        self._stated_seconds: float | None = None
        self._known: dict[str, str | None] = {}

    def project(self) -> str | None:
        return self.get("project/project-id")

    def zone(self) -> str | None:
        return (self.get("instance/zone") or "").rpartition("/")[2] or None

    def get(self, path: str) -> str | None:
        """A value that does not change. None where there is no such value, or no such server."""
        if path not in self._known:
            reply = self._fetch(_ROOT + path)
            if reply and reply.status not in (200, 404):
                raise _failure(path, f"HTTP {reply.status}")
            self._known[path] = reply.text if reply and reply.status == 200 and reply.text else None
        return self._known[path]

    def token(self) -> tuple[str | None, str | None]:
        """A token, or else the server's reason for giving none. Neither where there is no server."""
        if self._presence == "unknown":
            self._fetch("/")  # a token may take seconds, which is too long to wait for a server that is not there
        reply = self._fetch(_ROOT + _TOKEN)
        if reply is None:
            return None, None
        if reply.status != 200:
            return None, f"HTTP {reply.status}: {' '.join(reply.text.split())}".removesuffix(": ")[:400]
        token = (json_object(reply.text) or {}).get("access_token")
        if not (token and isinstance(token, str)):
            raise _failure(_TOKEN, "the reply holds no token")
        return token, None

    def _fetch(self, path: str) -> _Reply | None:
        if self._presence == "absent":
            return None
        return self._deadline.retry(lambda: self._attempt(path), _BACKOFF, lambda _, failures: failures < _ATTEMPTS)

    def _attempt(self, path: str) -> _Reply | None:
        import http.client

        name = path.removeprefix(_ROOT)
        to_connect, in_all = self._timeouts()
        try:
            reply = self._deadline.run(
                lambda: self._request(path, to_connect, in_all), "asking the metadata server", in_all, _REPEAT_AFTER
            )
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._settings.log(f"GET metadata {name}: {error}")
            if self._presence == "present":
                raise _failure(name, str(error)) from None
            self._presence = "absent"
            return None
        self._settings.log(f"GET metadata {name}: HTTP {reply.status}")
        self._presence = "present"
        if is_transient(reply.status):
            raise _failure(name, f"HTTP {reply.status}")
        return reply

    def _timeouts(self) -> tuple[float, float]:
        """The seconds for connecting, and for the whole request."""
        if self._presence == "present":
            seconds = max(self._stated_seconds or 0, _REPLY_SECONDS)
            return seconds, seconds
        stated = self._settings.variable("GCE_METADATA_TIMEOUT")
        if stated and re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", stated) and float(stated) > 0:
            self._stated_seconds = float(stated)
        elif stated:
            warn(f"GCE_METADATA_TIMEOUT is {quoted(stated)}, which is not a number of seconds, and is not used")
        return self._stated_seconds or _CONNECT_SECONDS, self._stated_seconds or _FIRST_REPLY_SECONDS

    def _request(self, path: str, to_connect: float, in_all: float) -> _Reply:
        import http.client

        connection = http.client.HTTPConnection(self._host, timeout=to_connect)
        try:
            connection.request("GET", path, headers={"Metadata-Flavor": "Google"})
            connection.sock.settimeout(min(in_all, self._deadline.remaining + 0.05))
            reply = connection.getresponse()
            # Other clouds use the same address. A reply that was cut in its headers may lack this one too.
            if reply.headers["Metadata-Flavor"] != "Google" and (self._presence != "present" or reply.status == 200):
                raise ValueError("another kind of server answered")
            content = reply.read(MAX_CONFIG_BYTES)
            if reply.length or (not content and reply.length is None and not reply.chunked):
                raise ValueError("the reply was cut short")
            return _Reply(reply.status, content.decode(errors="replace").strip())
        finally:
            connection.close()


def _failure(path: str, problem: str) -> UnreachableError:
    return UnreachableError(f"the metadata server failed on {path}: {problem}", "Try again in a moment.")
