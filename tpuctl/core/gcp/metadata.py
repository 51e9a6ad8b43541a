"""The metadata server of a Google Cloud VM. Anywhere else, the first request shows quickly that there is none."""

from typing import Literal

from tpuctl.core.deadline import Backoff, Deadline
from tpuctl.core.errors import ApiError
from tpuctl.core.limits import MAX_CONFIG_BYTES
from tpuctl.core.settings import Settings

_ADDRESS = "169.254.169.254"  # its name would cost a DNS timeout off Google Cloud
_PROBE_SECONDS = 0.7  # for the first request, which off Google Cloud is never answered
_REQUEST_SECONDS = 5.0
_BACKOFF = Backoff(first=0.2, growth=2, longest=0.4)
_ATTEMPTS = 3


class Metadata:
    """Values from the server, if there is one.

    Its presence is unknown until the first request, which settles it: any reply means present, and a failure means
    absent. Once it is present a failure is an error, and is never taken for a missing value.
    """

    def __init__(self, settings: Settings, deadline: Deadline) -> None:
        self._host = settings.variable("GCE_METADATA_HOST") or settings.variable("GCE_METADATA_IP") or _ADDRESS
        is_switched_off = (settings.variable("NO_GCE_CHECK") or "").lower() == "true"
        self._presence: Literal["unknown", "present", "absent"] = "absent" if is_switched_off else "unknown"
        self._log = settings.log
        self._deadline = deadline
        self._known: dict[str, str | None] = {}

    def project(self) -> str | None:
        return self.get("project/project-id")

    def zone(self) -> str | None:
        return (self.get("instance/zone") or "").rpartition("/")[2] or None

    def get(self, path: str) -> str | None:
        """A value that does not change. None where there is no such value, or no such server."""
        if path not in self._known:
            self._known[path] = self.fetch(path)
        return self._known[path]

    def fetch(self, path: str) -> str | None:
        """As `get`, but asked afresh each time."""
        if self._presence == "absent":
            return None
        return self._deadline.retry(lambda: self._attempt(path), _BACKOFF, lambda _, failures: failures < _ATTEMPTS)

    def _attempt(self, path: str) -> str | None:
        import http.client

        seconds = _REQUEST_SECONDS if self._presence == "present" else _PROBE_SECONDS
        try:
            status, text = self._deadline.run(lambda: self._request(path), "asking the metadata server", seconds)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._log(f"GET metadata {path}: {error}")
            if self._presence == "present":
                raise _failure(path, str(error)) from None
            self._presence = "absent"
            return None
        self._log(f"GET metadata {path}: HTTP {status}")
        self._presence = "present"
        if status == 404:
            return None
        if status != 200:
            raise _failure(path, f"HTTP {status}")
        return text.strip() or None

    def _request(self, path: str) -> tuple[int, str]:
        import http.client

        connection = http.client.HTTPConnection(self._host, timeout=_REQUEST_SECONDS)
        try:
            connection.request("GET", f"/computeMetadata/v1/{path}", headers={"Metadata-Flavor": "Google"})
            reply = connection.getresponse()
            if reply.headers["Metadata-Flavor"] != "Google" and self._presence != "present":
                raise ValueError("another kind of server answered")  # other clouds use the same address
            return reply.status, reply.read(MAX_CONFIG_BYTES).decode(errors="replace")
        finally:
            connection.close()


def _failure(path: str, problem: str) -> ApiError:
    return ApiError(f"the metadata server failed on {path}: {problem}", "Try again in a moment.")
