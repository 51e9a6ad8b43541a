"""What an order has besides its hardware: labels, metadata, the network, the account and disks, each checked."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.cluster import OUR_LABELS
from tpuctl.core.errors import InputError, blaming, quoted
from tpuctl.core.inputs.files import read_script
from tpuctl.core.lifecycle.model import region_of
from tpuctl.core.limits import MAX_LABELS, MAX_METADATA_BYTES, MAX_METADATA_VALUE_BYTES
from tpuctl.core.tpu_spec import TpuSpec

NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"  # Google's rule for most things that are named
STARTUP_SCRIPT = "startup-script"
_PROJECT = r"(?:https://[\w.]+/compute/\w+/)?(?P<project>projects/[a-z0-9][a-z0-9.:-]*)"
_SCOPES = "https://www.googleapis.com/auth/"
_LONGEST_DESCRIPTION = 512


class Disk(NamedTuple):
    path: str
    is_read_only: bool


def check_labels(labels: Mapping[str, str]) -> None:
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


def checked_metadata(spec: TpuSpec) -> dict[str, str]:
    """With the start-up script in it. No message quotes any of it."""
    metadata = dict(spec.metadata)
    if spec.startup_script is not None:
        if STARTUP_SCRIPT in metadata:
            raise InputError("`startup_script` and `metadata` both give a start-up script", "Give one of them.")
        with blaming("startup_script"):
            metadata[STARTUP_SCRIPT] = read_script(spec.startup_script, MAX_METADATA_VALUE_BYTES)
    if not all(re.fullmatch(r"[\w-]{1,128}", key, re.ASCII) for key in metadata):
        raise InputError("a key of `metadata` is not up to 128 letters, digits, - and _", "Write it as KEY=VALUE.")
    sizes = [len(value.encode(errors="replace")) for value in metadata.values()]
    if max(sizes, default=0) > MAX_METADATA_VALUE_BYTES or sum(sizes) > MAX_METADATA_BYTES:
        limits = f"{MAX_METADATA_VALUE_BYTES >> 10} KiB for a value and {MAX_METADATA_BYTES >> 10} KiB in all"
        raise InputError(f"the metadata is past the limit of {limits}", "Have a short script fetch the rest.")
    return metadata


def check_texts(spec: TpuSpec, zones: Sequence[str]) -> None:
    """Those that are sent as they were given."""
    if spec.network is not None:
        _matched(spec.network, f"(?:{_PROJECT}/global/networks/)?{NAME}", "a network's name or path")
    if spec.subnetwork is not None:
        path = f"(?:(?:{_PROJECT}/)?regions/(?P<region>{NAME})/subnetworks/)?{NAME}"
        region = _matched(spec.subnetwork, path, "a subnetwork's name or path")["region"]
        if outside := [zone for zone in zones if region not in (None, region_of(zone))]:
            raise InputError(f"the subnetwork is in {region}, and {outside[0]} is not", "Give zones of its region.")
    if spec.service_account is not None:
        _matched(spec.service_account, r"[\w.+-]+@[\w.-]+", "a service account's address")
    if spec.reservation is not None:
        _matched(spec.reservation, NAME, "a reservation's name")
    for tag in spec.tags:
        _matched(tag, NAME, "a network tag")
    if len(spec.description or "") > _LONGEST_DESCRIPTION:
        raise InputError(f"the description is past the limit of {_LONGEST_DESCRIPTION} characters", "Shorten it.")


def checked_scope(scope: str) -> str:
    """gcloud's other short names are not the ends of their URLs, so they are not guessed at."""
    url = f"{_SCOPES}{scope}" if scope == "cloud-platform" else scope
    return _matched(url, r"https://[\w./-]+", f"cloud-platform or a scope's URL, such as {_SCOPES}logging.write")[0]


def checked_disk(text: str, project: str, zone: str) -> Disk:
    """In gcloud's form, where `source=` may be left out and a name may stand for a path.

    >>> checked_disk("data,mode=read-only", "demo", "us-east5-a")
    Disk(path='projects/demo/zones/us-east5-a/disks/data', is_read_only=True)
    """
    parts = sorted((part.strip() for part in text.split(",")), key=lambda part: part.startswith("mode="))
    source = f"(?:source=)?(?:{_PROJECT}/zones/(?P<zone>{NAME})/disks/)?(?P<name>{NAME})"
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
