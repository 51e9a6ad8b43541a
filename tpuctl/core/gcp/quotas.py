"""A project's quota of TPUs, from the Cloud Quotas API."""

from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.gcp.faults import Api, read_reply
from tpuctl.core.gcp.names import region_of
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Request
from tpuctl.core.inputs.fields import Field

QUOTAS_API = Api(
    service="cloudquotas.googleapis.com",
    endpoint_parameter="CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDQUOTAS",
    permission_pattern=r"cloudquotas\.quotas\.",
    permission_hint="Ask for roles/cloudquotas.viewer on the project.",
)


class Quota(NamedTuple):
    """`family` picks among the entries of one that serves several generations."""

    service: str
    id: str
    family: str | None = None
    units_per_chip: int = 1


def chips_allowed(
    session: HttpSession, endpoint: str, project: str, quota: Quota, zones: Sequence[str]
) -> list[int | None]:
    """For each zone, its limit or its region's, whatever is in use. None where none is stated."""
    path = f"projects/{project}/locations/global/services/{quota.service}/quotaInfos/{quota.id}"
    entries = read_reply(session.read(Request(f"{endpoint}/v1/{path}"), path), path)["dimensionsInfos"].items()
    entries.sort(key=lambda entry: -len(entry["dimensions"].texts()))  # so that a default comes last
    limits = (
        next((each["details"]["value"] for each in entries if _applies(each, quota, zone)), None) for zone in zones
    )
    return [limit.integer() // quota.units_per_chip if limit and limit.integer() >= 0 else None for limit in limits]


def _applies(entry: Field, quota: Quota, zone: str) -> bool:
    dimensions = entry["dimensions"].texts()
    if dimensions.get("tpu_family", "").lower() not in ("", str(quota.family).lower()):
        return False
    place = dimensions.get("zone") or dimensions.get("region")
    places = [place] if place else [each.text() for each in entry["applicableLocations"].items()]
    return not places or not {zone, region_of(zone), "global"}.isdisjoint(places)
