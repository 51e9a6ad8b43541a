"""A TPU VM's own slice, from its metadata."""

import re

from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.cluster.sources.this_machine import local_cluster
from tpuctl.core.inputs.fields import Field

_SOURCE = "this VM's metadata"


def find(lookup: Lookup) -> Cluster | None:
    def attribute(name: str) -> Field:
        return Field(lookup.metadata.get(f"instance/attributes/{name}"), _SOURCE, name)

    endpoints = attribute("worker-network-endpoints")
    if not endpoints:
        return None
    lookup.settings.log(f"workers: from {_SOURCE}")
    # An entry is `unknown:unknown:ADDRESS`, or a bare host name.
    addresses = endpoints.holding([entry.split(":", 2)[-1] for entry in endpoints.text().split(",")]).items()
    lines = dict(re.findall(r"(?m)^\s*(\w+):[ \t]*'?(.*?)'?\s*$", attribute("tpu-env").optional_text() or ""))
    own = Field(lines, _SOURCE, "tpu-env")
    tpu = Tpu(
        workers=(),
        name=(attribute("instance-id") or own["NODE_ID"]).optional_text(),
        project=own["CONSUMER_PROJECT_ID"].optional_text() or lookup.metadata.project(),
        zone=own["ZONE"].optional_text() or lookup.metadata.zone(),
        accelerator_type=attribute("accelerator-type").optional_text(),
    )
    variables = own.holding({**lines, **{f"TPU_{key}": value for key, value in lines.items()}})
    variables.value["TPU_TOPOLOGY_WRAP"] = lines.get("WRAP")
    return local_cluster(tpu, addresses, attribute("agent-worker-number") or own["WORKER_ID"], variables)
