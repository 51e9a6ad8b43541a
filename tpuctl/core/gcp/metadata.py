"""The metadata server of a Google Cloud VM. Anywhere else, the first request shows quickly that there is none."""

from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import ApiError
from tpuctl.core.limits import MAX_CONFIG_BYTES
from tpuctl.core.settings import Settings

_ADDRESS = "169.254.169.254"  # its name would cost a DNS timeout off Google Cloud
_FIRST_SECONDS = 0.7
_LATER_SECONDS = 5.0
_ATTEMPTS = 3


class Metadata:
    def __init__(self, settings: Settings, deadline: Deadline) -> None:
        self._host = settings.variable("GCE_METADATA_HOST") or settings.variable("GCE_METADATA_IP") or _ADDRESS
        self._exists = False if (settings.variable("NO_GCE_CHECK") or "").lower() == "true" else None
        self._log = settings.log
        self._deadline = deadline
        self._known: dict[str, str | None] = {}

    def project(self) -> str | None:
        return self.get("project/project-id")

    def zone(self) -> str | None:
        return (self.get("instance/zone") or "").rpartition("/")[2] or None

    def get(self, path: str) -> str | None:
        """None where there is no such value, or no such server."""
        if path not in self._known:
            self._known[path] = self.fetch(path)
        return self._known[path]

    def fetch(self, path: str) -> str | None:
        import http.client

        for attempt in range(_ATTEMPTS):
            if self._exists is False:
                return None
            self._deadline.sleep(0.2 * attempt)
            seconds = _LATER_SECONDS if self._exists else _FIRST_SECONDS
            try:
                status, text = self._deadline.run(lambda: self._request(path), "asking the metadata server", seconds)
            except (OSError, ValueError, http.client.HTTPException) as error:
                status, problem = 0, str(error)
            else:
                problem = f"HTTP {status}"
            self._exists = self._exists or status > 0
            self._log(f"GET metadata {path}: {problem}")
            if status in (200, 404):
                return text.strip() or None if status == 200 else None
        raise ApiError(f"the metadata server failed on {path}: {problem}", "Try again in a moment.")

    def _request(self, path: str) -> tuple[int, str]:
        import http.client

        connection = http.client.HTTPConnection(self._host, timeout=_LATER_SECONDS)
        try:
            connection.request("GET", f"/computeMetadata/v1/{path}", headers={"Metadata-Flavor": "Google"})
            reply = connection.getresponse()
            if reply.headers["Metadata-Flavor"] != "Google" and not self._exists:
                raise ValueError("another kind of server answered")
            return reply.status, reply.read(MAX_CONFIG_BYTES).decode(errors="replace")
        finally:
            connection.close()
