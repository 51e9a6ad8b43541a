"""Where Compute Engine's API is, and what its hints say."""

from urllib.parse import urlsplit

from tpuctl.core.gcp.faults import Api
from tpuctl.core.gcp.urls import checked_url
from tpuctl.core.settings import Settings

COMPUTE_API = Api(
    service="compute.googleapis.com",
    endpoint_parameter="compute_endpoint",
    permission_pattern=r"\bcompute\.(?!googleapis)\w+\.\w+",
    permission_hint="Ask for roles/compute.viewer on the project, which lets you read its VMs and their groups.",
)
_PATH = "/compute/v1"


def compute_endpoint(given: str | None, settings: Settings, *, is_redirected: bool) -> str | None:
    """Where the TPU API `is_redirected` and this one is not, there is none: a test's endpoint never leads to Google."""
    return (
        settings.get("compute_endpoint", given, check=_checked_endpoint)
        or settings.take(
            "compute_endpoint", settings.gcloud_property("api_endpoint_overrides", "compute"), _checked_endpoint
        )
        or (None if is_redirected else f"https://{COMPUTE_API.service}{_PATH}")
    )


def _checked_endpoint(url: str) -> str:
    """gcloud's has the version's path at its end, and the TPU API's has none. Both forms are taken."""
    url = checked_url(url, "the Compute Engine endpoint").rstrip("/")
    return url if urlsplit(url).path else url + _PATH
