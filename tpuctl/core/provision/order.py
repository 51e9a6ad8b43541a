"""An order: one type of a spec, with its name and places, once all that holds for every backend has been checked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, advising, blaming, quoted
from tpuctl.core.base.limits import MAX_LABELS, MAX_METADATA_BYTES, MAX_METADATA_VALUE_BYTES, MAX_SLICES, MAX_TYPES
from tpuctl.core.cluster import OUR_LABELS
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.gcp.names import ALL_ZONES, is_one_zone, region_of
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator, parse_type
from tpuctl.core.hardware.spellings import near_spellings, read_spelling
from tpuctl.core.inputs.files import read_script
from tpuctl.core.settings.tpu_spec import TIER_FIELDS, WORKLOAD_FIELDS, TpuSpec

_TIERS: dict[str, Tier] = {
    "spot": "spot",
    "reserved": "reserved",
    "reservation": "reserved",
    "flex_start": "flex-start",
}
_LONGEST_FLEX_START = 7 * 86_400
_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"  # Google's rule for most things that are named
_STARTUP_SCRIPT = "startup-script"
_PROJECT = r"(?:https://[\w.]+/compute/\w+/)?(?P<project>projects/[a-z0-9][a-z0-9.:-]*)"
_SCOPES = "https://www.googleapis.com/auth/"
ALL_SCOPES = f"{_SCOPES}cloud-platform"
_LONGEST_DESCRIPTION = 512


class Size(NamedTuple):
    """One slice. `topology` is there if one was asked for, and `accelerator` if the catalog has the generation."""

    accelerator_type: str
    topology: str | None = None
    accelerator: Accelerator | None = None

    def __str__(self) -> str:
        return f"{self.accelerator_type} ({self.topology})" if self.topology else self.accelerator_type

    @property
    def generation(self) -> str | None:
        return self.accelerator.generation.name if self.accelerator else None


class Disk(NamedTuple):
    path: str
    is_read_only: bool


@dataclass(frozen=True, kw_only=True)
class Order:
    """What is not here is sent as `spec` has it. `places` are zones, regions, or any. `login` is USER:KEY."""

    name: str
    project: str
    places: tuple[str, ...]
    spec: TpuSpec
    size: Size
    slices: int
    tier: Tier
    scopes: tuple[str, ...]
    disks: tuple[Disk, ...]
    metadata: Mapping[str, str] = field(repr=False)
    login: str | None = None

    @property
    def has_startup_script(self) -> bool:
        return any(key in self.metadata for key in (_STARTUP_SCRIPT, f"{_STARTUP_SCRIPT}-url"))

    @property
    def workers(self) -> int | None:
        """The most that it can have, where the catalog knows. A slice of 8 chips may be one host or two."""
        accelerator = self.size.accelerator
        return self.slices * max(1, accelerator.topology.chips // 4) if accelerator else None


def checked_orders(name: str, project: str, places: Sequence[str], spec: TpuSpec) -> list[Order]:
    """One for each of the spec's types, in their order."""
    for option in WORKLOAD_FIELDS:
        if option in spec.said:
            raise InputError(f"`{option}` is for a workload on GKE", "Leave it out, or name the workload jobset/NAME.")
    slices = checked_slices(spec)
    if not re.fullmatch(_NAME, name if slices == 1 else f"{name}-{slices - 1}") or name.endswith("-"):
        raise InputError(
            f"{quoted(name)} cannot be a new TPU's name",
            "Use up to 63 small letters, digits and dashes, with a letter first; a slice's number counts too.",
        )
    sizes = _checked_sizes(spec)
    if ALL_ZONES in places:
        hint = "Give `zone`: a zone, a region or any, or several with commas between."
        raise InputError("no zone is set, and a new TPU needs one", hint)
    tier = checked_tier(spec)
    if spec.valid_for is not None and spec.valid_for < 1:
        raise InputError("`valid_for` should be at least a second", "Give a longer one, or leave it out.")
    _check_zonal_things(spec, places)
    _check_labels(spec.labels)
    _check_texts(spec, places)
    disks = tuple(_checked_disk(disk, project, places[0]) for disk in spec.data_disks)
    if slices > 1 and not all(disk.is_read_only for disk in disks):
        raise InputError("a disk can be written by one slice only", "Add mode=read-only to it.")
    first = Order(
        name=name,
        project=project,
        places=tuple(places),
        spec=spec,
        size=sizes[0],
        slices=slices,
        tier=tier,
        scopes=tuple(map(_checked_scope, spec.scopes)),
        disks=disks,
        metadata=_checked_metadata(spec),
    )
    return [replace(first, size=size) for size in sizes]


def checked_slices(spec: TpuSpec) -> int:
    slices = 1 if spec.slices is None else spec.slices
    if not 1 <= slices <= MAX_SLICES:
        raise InputError(f"`slices` should be from 1 to {MAX_SLICES:,}", "Correct it.")
    return slices


def checked_tier(spec: TpuSpec) -> Tier:
    given = [name for name in TIER_FIELDS if name in spec.said]
    if len(given) > 1:
        raise InputError(f"`{given[0]}` cannot be combined with `{given[1]}`", "A TPU has one kind of capacity.")
    if spec.flex_start is not None and not 1 <= spec.flex_start <= _LONGEST_FLEX_START:
        raise InputError("`flex_start` should be from a second to 7 days", "Correct it.")
    return _TIERS[given[0]] if given else "on-demand"


def _check_zonal_things(spec: TpuSpec, places: Sequence[str]) -> None:
    for what, is_given in {"reservation": spec.reservation, "disk": spec.data_disks}.items():
        if is_given and not (len(places) == 1 and is_one_zone(places[0])):
            raise InputError(f"a {what} is in one zone, but `zone` is {','.join(places)}", "Give only that one.")


def _checked_sizes(spec: TpuSpec) -> list[Size]:
    types = [each.strip() for each in (spec.accelerator_type or "").split(",")]
    if len(types) > MAX_TYPES:
        raise InputError(f"{len(types):,} types are past the limit of {MAX_TYPES}", "Give fewer.")
    if len(types) > 1 and not all(types):
        raise InputError(f"{quoted(spec.accelerator_type)} has an empty type", "Put one comma between two types.")
    if len(types) > 1 and spec.topology:
        raise InputError("`topology` cannot be for several types", "Write a type with its shape, as in v5p-4x4x8.")
    sizes = (checked_size(replace(spec, accelerator_type=each)) for each in types)
    return list({str(size): size for size in sizes}.values())


def checked_size(spec: TpuSpec) -> Size:
    if not spec.accelerator_type:
        raise InputError("no type of TPU is given", "Give `accelerator_type`, such as v6e-8; `tpuctl types` has all.")
    runtime = spec.runtime_version
    if runtime is not None and not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,127}", runtime, re.ASCII):
        raise InputError(f"{quoted(runtime)} is not a runtime version", "Give one such as v2-alpha-tpuv6e.")
    if read_spelling(spec.accelerator_type) is None and (size := _newer_than_the_catalog(spec)):
        return size
    name = parse_type(spec.accelerator_type)
    accelerator = find_accelerator(spec.accelerator_type, spec.topology)
    topology = str(accelerator.topology) if name.topology_with(spec.topology) else None
    return Size(accelerator.name, topology, accelerator)


def _newer_than_the_catalog(spec: TpuSpec) -> Size | None:
    """None for what is no type at all, or more likely a typo for one of ours."""
    text = str(spec.accelerator_type).strip().lower()
    if not re.fullmatch(r"[a-z][a-z0-9]{0,31}-[1-9][0-9]{0,5}", text):
        return None
    if not spec.runtime_version:
        if near_spellings(text):
            return None
        raise InputError(
            f"{text} is of a generation that tpuctl does not know, so it has no runtime for it",
            "Check it against `tpuctl types`. If it is right, give `runtime_version`, and it is sent as it is.",
        )
    if spec.topology:
        raise InputError(f"a shape cannot be asked for with {text}, an unknown generation", "Leave out `topology`.")
    return Size(text)


def _check_labels(labels: Mapping[str, str]) -> None:
    for key, value in labels.items():
        if key.startswith(OUR_LABELS):
            raise InputError(f"labels that begin with {OUR_LABELS} are tpuctl's own", "Use another key.")
        is_well_formed = re.fullmatch(r"[^\W\d_][\w-]{0,62}", key) and re.fullmatch(r"[\w-]{0,63}", value)
        if not is_well_formed or f"{key}{value}" != f"{key}{value}".lower():
            raise InputError(
                f"{quoted(f'{key}={value}')} is not a label that Google takes",
                "A key and a value are each up to 63 small letters, digits, - and _, and a key begins with a letter.",
            )
    if len(labels) > MAX_LABELS:
        raise InputError(f"{len(labels)} labels are past the limit of {MAX_LABELS}", "Give fewer.")


def _checked_metadata(spec: TpuSpec) -> dict[str, str]:
    """With the start-up script in it. No message quotes any of it."""
    metadata = dict(spec.metadata)
    if spec.startup_script is not None:
        if _STARTUP_SCRIPT in metadata:
            raise InputError("`startup_script` and `metadata` both give a start-up script", "Give one of them.")
        with blaming("startup_script"):
            metadata[_STARTUP_SCRIPT] = read_script(spec.startup_script, MAX_METADATA_VALUE_BYTES)
    if not all(re.fullmatch(r"[\w-]{1,128}", key, re.ASCII) for key in metadata):
        raise InputError("a key of `metadata` is not up to 128 letters, digits, - and _", "Write it as KEY=VALUE.")
    sizes = [len(value.encode(errors="replace")) for value in metadata.values()]
    if max(sizes, default=0) > MAX_METADATA_VALUE_BYTES or sum(sizes) > MAX_METADATA_BYTES:
        limits = f"{MAX_METADATA_VALUE_BYTES >> 10} KiB for a value and {MAX_METADATA_BYTES >> 10} KiB in all"
        raise InputError(f"the metadata is past the limit of {limits}", "Have a short script fetch the rest.")
    return metadata


def _check_texts(spec: TpuSpec, places: Sequence[str]) -> None:
    """Those that are sent as they were given."""
    if spec.network is not None:
        _matched(spec.network, f"(?:{_PROJECT}/global/networks/)?{_NAME}", "a network's name or path")
    if spec.subnetwork is not None:
        path = f"(?:(?:{_PROJECT}/)?regions/(?P<region>{_NAME})/subnetworks/)?{_NAME}"
        region = _matched(spec.subnetwork, path, "a subnetwork's name or path")["region"]
        if outside := [place for place in places if region not in (None, region_of(place))]:
            raise InputError(f"the subnetwork is in {region}, and {outside[0]} is not", "Give zones of its region.")
    if spec.service_account is not None:
        _matched(spec.service_account, r"[\w.+-]+@[\w.-]+", "a service account's address")
    if spec.reservation is not None:
        path = f"(?:{_PROJECT}/reservations/)?{_NAME}(?:/reservationBlocks/{_NAME})?"
        _matched(spec.reservation, path, "a reservation's name or path")
    if spec.image is not None:
        with advising("Correct it. For a container's image, name the workload jobset/NAME."):
            _matched(spec.image, f"(?:{_PROJECT}/global/images/)?(?:family/)?{_NAME}", "a VM image's name or path")
    for tag in spec.tags:
        _matched(tag, _NAME, "a network tag")
    if len(spec.description or "") > _LONGEST_DESCRIPTION:
        raise InputError(f"the description is past the limit of {_LONGEST_DESCRIPTION} characters", "Shorten it.")


def _checked_scope(scope: str) -> str:
    """gcloud's other short names are not the ends of their URLs, so they are not guessed at."""
    url = ALL_SCOPES if scope == "cloud-platform" else scope
    return _matched(url, r"https://[\w./-]+", f"cloud-platform or a scope's URL, such as {_SCOPES}logging.write")[0]


def _checked_disk(text: str, project: str, zone: str) -> Disk:
    """In gcloud's form, where `source=` may be left out and a name may stand for a path.

    >>> _checked_disk("data,mode=read-only", "demo", "us-east5-a")
    Disk(path='projects/demo/zones/us-east5-a/disks/data', is_read_only=True)
    """
    parts = sorted((part.strip() for part in text.split(",")), key=lambda part: part.startswith("mode="))
    source = f"(?:source=)?(?:{_PROJECT}/zones/(?P<zone>{_NAME})/disks/)?(?P<name>{_NAME})"
    form = f"{source}(?:,mode=(?i:read[-_](?P<mode>only|write)))?"
    disk = _matched(",".join(parts), form, "a disk, such as source=data,mode=read-only")
    if disk["zone"] not in (None, zone):
        raise InputError(f"the disk {disk['name']} is in {disk['zone']}, not in {zone}", "Give its zone as `zone`.")
    path = f"{disk['project'] or f'projects/{project}'}/zones/{zone}/disks/{disk['name']}"
    return Disk(path, is_read_only=(disk["mode"] or "").lower() == "only")


def _matched(text: str, pattern: str, what: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text, re.ASCII):
        return match
    raise InputError(f"{quoted(text)} is not {what}", "Correct it, or leave it out.")
