"""Readers for a pod, and for the template that it is made from. No variable's value leaves here but a number."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tpuctl.core.backends.gke.names import POOL
from tpuctl.core.base.limits import MAX_HOST_CHIPS
from tpuctl.core.cluster.addresses import read_address
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import Worker
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.gke import ACCELERATOR_LABEL, TOPOLOGY_LABEL
from tpuctl.core.inputs.fields import Field

TPU_RESOURCE = "google.com/tpu"
_SLICE_TOPOLOGY = "cloud.google.com/gke-tpu-slice-topology"  # an annotation, which outranks the node's label
PROVISIONING_LABEL = "cloud.google.com/gke-provisioning"
EXCLUSIVE_TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_SETTING_UP = ("ContainerCreating", "PodInitializing")  # a container waits with these when all is well, too
_TIER_LABELS: dict[str, Tier] = {
    "cloud.google.com/gke-spot": "spot",
    "cloud.google.com/gke-preemptible": "spot",
    "cloud.google.com/gke-flex-start": "flex-start",
    "cloud.google.com/gke-queued": "flex-start",
    "cloud.google.com/reservation-name": "reserved",
}
ALL_CHIPS = 0  # as a count: as many as the node has
# From a pod or a template, the chips that each of its containers claims, or None for one that claims no TPU.
ClaimReader = Callable[[Field], Sequence[int | None]]


class Hardware(NamedTuple):
    """What a pod asks for, or a node has. `family` is GKE's word for the generation, or a machine type."""

    chips: int
    family: str | None
    topology: str | None
    tier: Tier


class Template:
    """Anything with a pod's `metadata` and `spec`. `containers` are those that have TPUs."""

    def __init__(self, record: Field, claims: ClaimReader | None = None) -> None:
        self.record = record
        self.labels = record["metadata"]["labels"]
        containers = record["spec"]["containers"].items()
        chips: Sequence[int | None] = [_chips_of(each) or None for each in containers]
        if claims and not any(chips) and record["spec"]["resourceClaims"]:
            chips = claims(record)
        self.containers = [each for each, count in zip(containers, chips, strict=True) if count is not None]
        self._chips = sum(filter(None, chips))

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
        return Hardware(self._chips, family, topology.optional_text(), tier_in(selected))

    @property
    def may_span_pools(self) -> bool:
        """A slice that is put together on request is made of parts of several."""
        return bool(self.stated(_SLICE_TOPOLOGY))

    @property
    def is_kept_in_one_pool(self) -> bool:
        """By a selector, by JobSet, or by an affinity for its peers."""
        terms = self.record["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        keys = [self.stated(EXCLUSIVE_TOPOLOGY).value, *(term["topologyKey"].value for term in terms.items())]
        return POOL.label in keys or bool(self._selected_labels()[POOL.label])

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
    def __init__(self, record: Field, claims: ClaimReader | None = None) -> None:
        super().__init__(record, claims)
        self.name = record["metadata"]["name"].text()
        self.phase = (record["status"]["phase"].optional_text() or "Pending").upper()
        self.is_terminating = bool(record["metadata"]["deletionTimestamp"])  # though its phase stays Running

    @property
    def has_ended(self) -> bool:
        return self.phase in ("SUCCEEDED", "FAILED")

    @property
    def is_live(self) -> bool:
        return not (self.has_ended or self.is_terminating)

    @cached_property
    def is_running(self) -> bool:
        """Its containers with TPUs run. It need not be Ready, since its probe may be waiting for its peers."""
        has_started = self.phase == "RUNNING" and bool(self.record["status"]["podIP"])
        states = (status["state"] for _, status in self._with_tpus)
        return has_started and not any(state["waiting"] or state["terminated"] for state in states)

    @property
    def is_ready(self) -> bool:
        """Kubernetes takes this back when the pod's node stops answering."""
        return condition(self.record["status"], "Ready") is not None

    @property
    def seems_stranded(self) -> bool:
        """Whether it was marked as not Ready from outside, as it is when its node is lost."""
        status = self.record["status"]
        gates = (gate["conditionType"].text() for gate in self.record["spec"]["readinessGates"].items())
        is_marked = condition(status, "Ready", "False") and condition(status, "ContainersReady")
        return bool(is_marked) and all(condition(status, gate) for gate in gates)

    @property
    def node_name(self) -> str | None:
        return self.record["spec"]["nodeName"].optional_text()

    @property
    def final_exit(self) -> tuple[int, str] | None:
        """The code and the story of a container with TPUs that will not be started again. A failure comes first."""
        exits = []
        for container, status in self._with_tpus:
            if (ended := status["state"]["terminated"]) and not container["restartPolicyRules"]:
                code = ended["exitCode"].integer() if ended["exitCode"] else 0
                policy = (container["restartPolicy"] or self.record["spec"]["restartPolicy"]).optional_text() or ""
                if policy.lower() == "never" or (policy.lower() == "onfailure" and code == 0):
                    exits.append((code, f"{self._called(status)} {_exit_in(ended)}"))
        return max(exits, key=lambda each: each[0] != 0, default=None)

    @property
    def obstacle(self) -> str | None:
        """What its own status says is keeping it from running: the scheduler, an image or a crash."""
        if unscheduled := condition(self.record["status"], "PodScheduled", "False"):
            return explanation(unscheduled)
        return next(self._troubles(), None)

    @property
    def waiting_reason(self) -> str | None:
        """Why it does not run, even if that is only that it is being set up."""
        reasons = (status["state"]["waiting"]["reason"].optional_text() for status in self._statuses())
        return self.obstacle or next(filter(None, reasons), None)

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
            port = (self._port_in(runtime_vars.PROCESS_PORT, index) or first_port + index) if count > 1 else None
            stated = self._port_in(runtime_vars.MEGASCALE_PORT, index)
            workers.append(
                Worker(number, number, address, process_port=port, name=name, hostname=hostname, megascale_port=stated)
            )
        return workers

    def _port_in(self, name: str, container: int) -> int | None:
        number = self.number_in(name, container)
        return number if number and number < 2**16 else None

    @cached_property
    def _with_tpus(self) -> list[tuple[Field, Field]]:
        """Each container with TPUs that has a status, and that status."""
        statuses = self.record["status"]["containerStatuses"].items()
        by_name = {status["name"].optional_text(): status for status in statuses}
        return [(each, by_name[name]) for each in self.containers if (name := each["name"].optional_text()) in by_name]

    def _statuses(self) -> list[Field]:
        """Those of all its containers, with the ones that have TPUs first."""
        status = self.record["status"]
        others = [*status["initContainerStatuses"].items(), *status["containerStatuses"].items()]
        return [*(each for _, each in self._with_tpus), *others]

    def _troubles(self) -> Iterator[str]:
        for place, status in enumerate(self._statuses()):
            waiting, ended = status["state"]["waiting"], status["state"]["terminated"]
            if ended and (ended["exitCode"].value or place < len(self._with_tpus)):
                yield f"{self._called(status)} {_exit_in(ended)}"
            elif (reason := one_line(waiting["reason"])) and reason not in _SETTING_UP:
                last, message = status["lastState"]["terminated"], one_line(waiting["message"])
                has_crashed = last and (reason == "CrashLoopBackOff" or not message)
                detail = f", and last {_exit_in(last)}" if has_crashed else f": {message}" if message else ""
                yield f"{self._called(status)} is in {reason}{detail}"

    def _called(self, status: Field) -> str:
        return f"container {one_line(status['name'])} of pod {self.name}"


def condition(status: Field, kind: str, value: str = "True") -> Field | None:
    """The entry of that type among an object's conditions, if it has this value."""
    of_kind = (each for each in status["conditions"].items() if each["type"].optional_text() == kind)
    return next((each for each in of_kind if str(each["status"].value).strip().title() == value), None)


def explanation(entry: Field) -> str | None:
    return one_line(entry["message"]) or one_line(entry["reason"])


def one_line(field: Field) -> str | None:
    """Outside text for a message of ours, in which backticks would name a parameter."""
    text = (field.optional_text() or "").replace("`", "'")
    return " ".join("".join(each if each.isprintable() else " " for each in text).split()) or None


def tier_in(labels: Field) -> Tier:
    if str(labels[PROVISIONING_LABEL].value).strip().lower() in ("spot", "preemptible"):
        return "spot"
    stated = (tier for key, tier in _TIER_LABELS.items() if labels[key] and str(labels[key].value).lower() != "false")
    return next(stated, "on-demand")


def _exit_in(ended: Field) -> str:
    code, reason = one_line(ended["exitCode"]), one_line(ended["reason"])
    return "exited" + (f" with code {code}" if code else "") + (f" ({reason})" if reason else "")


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
