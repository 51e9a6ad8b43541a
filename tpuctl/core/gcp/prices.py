"""List prices of TPUs, from the Cloud Billing API's catalog."""

import re
from urllib.parse import urlencode

from tpuctl.core.gcp.faults import Api, read_reply
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.gcp.transport import Request

BILLING_API = Api(
    service="cloudbilling.googleapis.com",
    endpoint_parameter="CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDBILLING",
    permission_pattern=r"billing\.\w+\.\w+",
    permission_hint="The catalog is public, but its API must be on in the project.",
)
_SKUS = "services/6F81-5844-456A/skus"  # Compute Engine's, which has the Cloud TPU API's chips too
_FIELDS = "skus(description,serviceRegions,pricingInfo/pricingExpression),nextPageToken"
# From its start, since the descriptions of commitments and reservations have these words in them.
_DESCRIPTIONS = {
    "on-demand": "{} running in ",
    "spot": "{} attached to Spot Preemptible VMs",
    "flex-start": "DWS Defined Duration {}\\b",
}


def chip_hour_prices(session: HttpSession, endpoint: str, project: str, generation: str, tier: str) -> dict[str, float]:
    """In US dollars, by region. The catalog has no filter, so all of its pages are read."""
    wanted = re.compile(_DESCRIPTIONS[tier].format(f"(?:tpu-?)?{generation.removeprefix('tpu')}"), re.IGNORECASE)

    def request_for(token: str | None) -> Request:
        return Request(
            f"{endpoint}/v1/{_SKUS}?{urlencode({'fields': _FIELDS} | ({'pageToken': token} if token else {}))}"
        )

    prices: dict[str, float] = {}
    path = f"projects/{project}/{_SKUS}"
    for page in session.read_pages(request_for, path):
        for sku in read_reply(page, path)["skus"].items():
            if not wanted.match(sku["description"].optional_text() or ""):
                continue
            for pricing in (each["pricingExpression"] for each in sku["pricingInfo"].items()[-1:]):
                for rate in pricing["tieredRates"].items()[-1:] if pricing["usageUnit"].value == "h" else ():
                    units, nanos = (rate["unitPrice"][part] for part in ("units", "nanos"))
                    dollars = (units.integer() if units else 0) + (nanos.integer() if nanos else 0) / 1e9
                    prices |= {region.text(): dollars for region in sku["serviceRegions"].items()}
    return prices
