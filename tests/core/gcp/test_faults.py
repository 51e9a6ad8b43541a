"""What a refusal is taken to mean."""

import pytest

from tests.support.cloud import ZONE, Fault


@pytest.mark.parametrize(
    ("fault", "hint"),
    [
        (Fault(403, "Cloud TPU API is off", "SERVICE_DISABLED"), "gcloud services enable"),
        (Fault(403, f"Permission 'tpu.nodes.get' denied on 'projects/demo/locations/{ZONE}/nodes/a'"), "tpu.viewer"),
        (Fault(403, "Request had insufficient authentication scopes."), "cloud-platform scope"),
        (Fault(403, "Permission denied on resource project demo.", "CONSUMER_INVALID"), "display name"),
        (Fault(403, f"Permission denied on 'locations/{ZONE}' (or it may not exist)."), "--zone"),
        (Fault(403, f"Location {ZONE} is not found or access is unauthorized."), "--zone"),
        (Fault(403, "The caller may not use that project", "USER_PROJECT_DENIED"), "serviceUsageConsumer"),
        (Fault(403, "The API requires a quota project, which is not set.", "SERVICE_DISABLED"), "set-quota-project"),
        (Fault(403, "The API has not been used in project payer before.", "SERVICE_DISABLED"), "--project payer"),
        (Fault(403, "Request is prohibited by organization's policy.", "SECURITY_POLICY_VIOLATED"), "perimeter"),
        (Fault(403, "This API method requires billing to be enabled.", "BILLING_DISABLED"), "billing projects link"),
    ],
)
def test_each_cause_of_a_403_has_its_hint(tpuctl, cloud, fault, hint):
    cloud.add(fault, name="a")
    assert hint in tpuctl.fails(4, "resolve a").splitlines()[-1]
