"""The Cloud Quotas API and the Cloud Billing catalog, behind the fake cloud."""

from tests.support.cloud import validator


def sku(description, dollars, region="us-east5"):
    price = {"currencyCode": "USD", "units": str(int(dollars)), "nanos": round(dollars % 1 * 1e9)}
    pricing = {"pricingExpression": {"usageUnit": "h", "tieredRates": [{"unitPrice": price}]}}
    return {"description": description, "serviceRegions": [region], "pricingInfo": [pricing]}


def limit(value, *locations, **dimensions):
    details = {} if value is None else {"value": str(value)}
    return {"dimensions": dimensions, "applicableLocations": list(locations), "details": details}


def serve(cloud, quotas, skus):
    """`quotas` has the entries of each, by its id. It returns the variables that send tpuctl there."""

    def page(match, query, body):
        start = int(query.get("pageToken", 0))
        reply = {"skus": skus[start : start + 3], "nextPageToken": str(start + 3) if start + 3 < len(skus) else ""}
        validator("v1", "ListSkusResponse", "cloudbilling").validate(reply)
        return reply

    def quota(match, query, body):
        return {"quotaId": match[1], "dimensionsInfos": quotas[match[1]]} if match[1] in quotas else None

    cloud.routes["GET /v1/services/6F81-5844-456A/skus"] = page
    cloud.routes["GET /v1/projects/demo/locations/global/services/[^/]+/quotaInfos/(.+)"] = quota
    return {f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api}": f"{cloud.url}/" for api in ("CLOUDQUOTAS", "CLOUDBILLING")}
