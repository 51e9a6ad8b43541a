"""A workload that is asked for, once all that can be checked here has been."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from tpuctl.core.backends.gke.names import JOB, JOBSET, OBJECT_NAME, Name
from tpuctl.core.backends.gke.run.patches import Patch, read_patches
from tpuctl.core.base.errors import InputError, blaming, quoted
from tpuctl.core.cluster import OUR_LABELS
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.hardware.catalog import HOST_SHAPE, Accelerator
from tpuctl.core.hardware.gke import MachineFamily, family_for
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.provision.order import checked_size, checked_slices, checked_tier
from tpuctl.core.settings.tpu_spec import WORKLOAD_FIELDS, TpuSpec

SLICES = "slice"  # the name of a JobSet's one replicated Job
_LONGEST_NAME = 63
_TAKEN = ("accelerator_type", "topology", "slices", "spot", "reservation", "flex_start", "service_account", "labels")
_LABEL = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_ALL_PODS = "A workload runs on all of its pods, and ends with any of them. Without `create`, this works in live pods."


class Shape(NamedTuple):
    """Of one slice, as GKE's nodes have it."""

    family: MachineFamily
    topology: str
    hosts: int
    chips: int  # of each host


@dataclass(frozen=True)
class Order:
    name: Name
    spec: TpuSpec
    accelerator: Accelerator
    slices: int
    tier: Tier
    patches: tuple[Patch, ...]

    @property
    def shape(self) -> Shape:
        accelerator = self.accelerator
        x, y, z = accelerator.host_block()
        hosts = accelerator.topology.chips // (x * y * z)
        if (family := family_for(accelerator.generation.name, hosts)) is None:
            raise InputError(f"GKE does not have {accelerator.generation.name}", "`tpuctl types` shows what it has.")
        return Shape(family, str(replace(accelerator.topology, twisted=False)), hosts, x * y * z)

    @property
    def pods(self) -> int:
        return self.slices * self.shape.hosts

    @property
    def has_two_shapes(self) -> bool:
        """A slice of eight chips may be one host or two."""
        return self.accelerator.chips_per_host is None and self.shape.chips > math.prod(HOST_SHAPE)

    def on_hosts_of(self, chips: int) -> "Order":
        return replace(self, accelerator=replace(self.accelerator, chips_per_host=chips))

    def check_shape(self) -> None:
        shape, name = self.shape, self.name
        if self.slices > 1 and (shape.hosts == 1 or shape.family.generation == "v3"):
            what = "v3" if shape.hosts > 1 else f"a {self.accelerator.name} of one host"
            raise InputError(f"GKE makes no multislice of {what}", "Submit a workload for each slice.")
        # A Job's Service has a dash and six digits more, and so has a pod.
        suffix = f"-{SLICES}-{self.slices - 1}-{shape.hosts - 1}" if name.kind is JOBSET else f"-{shape.hosts - 1}"
        longest = _LONGEST_NAME - len(suffix) - 6
        if len(name.name) > longest or not re.fullmatch(r"[a-z](?:[a-z0-9-]*[a-z0-9])?", name.name):
            hint = f"Use up to {longest} small letters, digits and dashes, with a letter first."
            raise InputError(f"{quoted(name.name)} cannot be a new {name.kind.title}'s name", hint)


def checked_order(name: Name, spec: TpuSpec, request: JobRequest) -> Order:
    if name.kind not in (JOB, JOBSET):
        raise InputError(f"tpuctl does not submit a {name.kind.title}", "Name it jobset/NAME or job/NAME.")
    _check_spec(spec)
    _check_request(name, request)
    slices, accelerator = checked_slices(spec), checked_size(spec).accelerator
    assert accelerator  # only a runtime version lets an unknown type through
    if accelerator.topology.twisted and not accelerator.topology.is_twist_assumed:
        raise InputError("GKE's node selectors cannot ask for a twist", "Give the plain shape as `topology`.")
    if slices > 1 and name.kind is JOB:
        raise InputError("a Job is one slice", f"For several, name it jobset/{name.name}.")
    with blaming("manifest_patch"):
        patches = read_patches(spec.manifest_patch, name.kind) if spec.manifest_patch is not None else ()
    return Order(name, spec, accelerator, slices, checked_tier(spec), patches)


def _check_spec(spec: TpuSpec) -> None:
    if "," in (spec.accelerator_type or ""):
        raise InputError("a workload has one type, and not a list of them", "Give one as `accelerator_type`.")
    if spec.reserved:
        raise InputError("GKE takes a reservation only by its name", "Give that as `reservation`.")
    for option in spec.said.keys() - {*_TAKEN, "image", *WORKLOAD_FIELDS}:
        hint = "The node pool decides that. `manifest_patch` adds anything else to the pods."
        raise InputError(f"`{option}` does not apply on GKE", hint)
    if not spec.image:
        raise InputError("a workload needs an image", "Give `image`: any that has bash and tar, such as python:3.12.")
    forms = {
        "image": r"[!-~]{1,512}",
        "queue": _LABEL,
        "reservation": _LABEL,
        "service_account": OBJECT_NAME,
    }
    for option, form in forms.items():
        if (value := getattr(spec, option)) is not None and not re.fullmatch(form, value, re.ASCII):
            what = "a Kubernetes service account" if option == "service_account" else f"any {option}"
            raise InputError(f"`{option}`: {quoted(value)} is not the name of {what}", "Correct it.")
    for key, value in spec.labels.items():
        if key.startswith(OUR_LABELS):
            raise InputError(f"labels that begin with {OUR_LABELS} are tpuctl's own", "Use another key.")
        if not re.fullmatch(f"(?:{OBJECT_NAME}/)?{_LABEL}=(?:{_LABEL})?", f"{key}={value}", re.ASCII):
            hint = "A key and a value are each up to 63 letters, digits, dots, - and _."
            raise InputError(f"{quoted(f'{key}={value}')} is not a label that Kubernetes takes", hint)


def _check_request(name: Name, request: JobRequest) -> None:
    plain = JobRequest(command=request.command)
    hints = dict.fromkeys(("workers", "keep_going", "independent", "silence_limit"), _ALL_PODS)
    hints |= {"no_startup_wait": "A pod has no start-up script.", "self_contained": "GKE sets those variables itself."}
    for option, hint in hints.items():
        if getattr(request, option) != getattr(plain, option):
            raise InputError(f"`{option}` does not apply to a workload that is submitted", hint)
    if name.kind is JOB:
        request.check_needs_no_client("Nothing starts a Job again; a JobSet is started again by Kubernetes.")
    if request.detach and request.retries and request.max_preemptions is not None:
        cause = "`detach` cannot be combined with both `retries` and `max_preemptions`"
        raise InputError(cause, "A JobSet counts only one kind of restart by itself.")
    for word in (*request.command, request.workdir or "", request.sync or ""):
        if word != word.encode(errors="replace").decode():
            raise InputError(f"{quoted(word)} is not UTF-8, which a manifest needs", "Put it in a file, or in `env`.")
