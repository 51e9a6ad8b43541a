"""Readers for a pod, and for the template that it is made from. No variable's value leaves here but a number."""

import re
from typing import NamedTuple

from tpuctl.core.base.limits import MAX_HOST_CHIPS
from tpuctl.core.cluster.addresses import read_address
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import Worker
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.gke import ACCELERATOR_LABEL, TOPOLOGY_LABEL
from tpuctl.core.inputs.fields import Field

TPU_RESOURCE = "google.com/tpu"
_SLICE_TOPOLOGY = "cloud.google.com/gke-tpu-slice-topology"  # an annotation, which outranks the node's label
_TIER_LABELS: dict[str, Tier] = {
    "cloud.google.com/gke-spot": "spot",
    "cloud.google.com/gke-preemptible": "spot",
    "cloud.google.com/gke-flex-start": "flex-start",
    "cloud.google.com/gke-queued": "flex-start",
    "cloud.google.com/reservation-name": "reserved",
}


class Hardware(NamedTuple):
    """What a pod asks for, or a node has. `family` is GKE's word for the generation, or a machine type."""

    chips: int
    family: str | None
    topology: str | None
    tier: Tier


class Template:
    """Anything with a pod's `metadata` and `spec`. `containers` are those that have TPUs."""

    def __init__(self, record: Field) -> None:
        self.record = record
        self.labels = record["metadata"]["labels"]
        self.containers = [each for each in record["spec"]["containers"].items() if _chips_of(each)]

    def stated(self, key: str) -> Field:
        """A label, or else the annotation of that name: controllers differ in which they set."""
        return self.labels[key] or self.record["metadata"]["annotations"][key]

    def has_variable(self, name: str) -> bool:
        return any(_variable(container, name) is not None for container in self.containers)

    def number_in(self, name: str, container: int = 0) -> int | None:
        """A variable's value, if that is a number and is written out."""
        value = _variable(self.containers[container], name) or ""
        return int(value) if re.fullmatch("[0-9]{1,5}", value) else None

    def hardware(self) -> Hardware:
        selected = self._selected_labels()
        topology = self.stated(_SLICE_TOPOLOGY) or selected[TOPOLOGY_LABEL]
        family = selected[ACCELERATOR_LABEL].optional_text()
        return Hardware(sum(map(_chips_of, self.containers)), family, topology.optional_text(), tier_in(selected))

    def _selected_labels(self) -> Field:
        """Those that its node must have, by a selector or by an affinity with one choice."""
        spec = self.record["spec"]
        required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        terms = required["nodeSelectorTerms"].items()
        labels = {
            each["key"].text(): values[0].value
            for each in (terms[0]["matchExpressions"].items() if len(terms) == 1 else [])
            if each["operator"].value == "In" and len(values := each["values"].items()) == 1
        }
        selector = spec["nodeSelector"]
        return selector.with_value(labels | {key: value.value for key, value in selector.entries()})


class Pod(Template):
    def __init__(self, record: Field) -> None:
        super().__init__(record)
        self.name = record["metadata"]["name"].text()
        self.phase = (record["status"]["phase"].optional_text() or "Pending").upper()
        self.is_terminating = bool(record["metadata"]["deletionTimestamp"])  # though its phase stays Running

    @property
    def has_ended(self) -> bool:
        return self.phase in ("SUCCEEDED", "FAILED")

    @property
    def is_live(self) -> bool:
        return not (self.has_ended or self.is_terminating)

    @property
    def is_running(self) -> bool:
        """It need not be Ready, since its probe may be waiting for its peers."""
        return self.phase == "RUNNING" and bool(self.record["status"]["podIP"])

    @property
    def node_name(self) -> str | None:
        return self.record["spec"]["nodeName"].optional_text()

    @property
    def waiting_reason(self) -> str | None:
        """Why it does not run yet."""
        status = self.record["status"]
        if unscheduled := condition(status, "PodScheduled", "False"):
            return explanation(unscheduled)
        containers = [*status["initContainerStatuses"].items(), *status["containerStatuses"].items()]
        return next(filter(None, (each["state"]["waiting"]["reason"].optional_text() for each in containers)), None)

    @property
    def disruption(self) -> str | None:
        coming = condition(self.record["status"], "DisruptionTarget")
        return f"pod {self.name} is about to be ended ({coming['reason'].optional_text()})" if coming else None

    def workers(self, host: int, first_port: int) -> list[Worker]:
        """One for each container with TPUs. Where there are several, each has a port of its own."""
        spec, count = self.record["spec"], len(self.containers)
        address, name = read_address(self.record["status"]["podIP"]), read_address(self.record["metadata"]["name"])
        hostname = None
        if spec["hostname"] and spec["subdomain"]:
            hostname = f"{read_address(spec['hostname'])}.{read_address(spec['subdomain'])}"
        workers = []
        for index, number in enumerate(range(host * count, (host + 1) * count)):
            port = (self.number_in(runtime_vars.PROCESS_PORT, index) or first_port + index) if count > 1 else None
            workers.append(Worker(number, number, address, process_port=port, name=name, hostname=hostname))
        return workers


def condition(status: Field, kind: str, value: str = "True") -> Field | None:
    """The entry of that type among an object's conditions, if it has this value."""
    of_kind = (each for each in status["conditions"].items() if each["type"].optional_text() == kind)
    return next((each for each in of_kind if str(each["status"].value).strip().title() == value), None)


def explanation(entry: Field) -> str | None:
    return entry["message"].optional_text() or entry["reason"].optional_text()


def tier_in(labels: Field) -> Tier:
    stated = (tier for key, tier in _TIER_LABELS.items() if labels[key] and str(labels[key].value).lower() != "false")
    return next(stated, "on-demand")


def _chips_of(container: Field) -> int:
    resources = container["resources"]
    wanted = resources["limits"][TPU_RESOURCE] or resources["requests"][TPU_RESOURCE]
    return wanted.integer(0, MAX_HOST_CHIPS) if wanted else 0


def _variable(container: Field, name: str) -> str | None:
    """Empty for one that comes from elsewhere, by `valueFrom`. The list is read as it is, so no error can quote it."""
    entries = container["env"].value
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and entry.get("name") == name:
            return str(entry.get("value", "")).strip()
    return None
