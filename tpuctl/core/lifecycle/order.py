"""An order: a spec with its name and zones, once all has been checked that can be without asking the API."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tpuctl.core.cluster.listing import Tier
from tpuctl.core.errors import InputError, quoted
from tpuctl.core.gcp.names import ALL_ZONES
from tpuctl.core.lifecycle import fittings
from tpuctl.core.lifecycle.sizing import Size, checked_size
from tpuctl.core.limits import MAX_SLICES
from tpuctl.core.tpu_spec import TIER_FIELDS, TpuSpec

_TIERS: dict[str, Tier] = {
    "spot": "spot",
    "reserved": "reserved",
    "reservation": "reserved",
    "flex_start": "flex-start",
}
_LONGEST_FLEX_START = 7 * 86_400
_FLEX_START_GENERATIONS = ("v5e", "v5p", "v6e")


@dataclass(frozen=True, kw_only=True)
class Order:
    """What is not here is sent as `spec` has it."""

    name: str
    project: str
    zones: tuple[str, ...]
    spec: TpuSpec
    size: Size
    slices: int
    tier: Tier
    scopes: tuple[str, ...]
    disks: tuple[fittings.Disk, ...]
    metadata: Mapping[str, str] = field(repr=False)

    @property
    def is_queued(self) -> bool:
        return not self.spec.no_queue

    @property
    def workers(self) -> int | None:
        """The most that it can have, where the catalog knows. A slice of 8 chips may be one host or two."""
        accelerator = self.size.accelerator
        return self.slices * max(1, accelerator.topology.chips // 4) if accelerator else None


def checked_order(name: str, project: str, zones: Sequence[str], spec: TpuSpec) -> Order:
    slices = 1 if spec.slices is None else spec.slices
    if not 1 <= slices <= MAX_SLICES:
        raise InputError(f"`slices` should be from 1 to {MAX_SLICES:,}", "Correct it.")
    if not re.fullmatch(fittings.NAME, name if slices == 1 else f"{name}-{slices - 1}") or name.endswith("-"):
        raise InputError(
            f"{quoted(name)} cannot be a new TPU's name",
            "Use up to 63 small letters, digits and dashes, with a letter first; a slice's number counts too.",
        )
    size = checked_size(spec)
    _check_zones(zones)
    tier = _checked_tier(spec, size)
    _check_queueing(spec, slices)
    _check_zonal_things(spec, zones)
    fittings.check_labels(spec.labels)
    fittings.check_texts(spec, zones)
    disks = tuple(fittings.checked_disk(disk, project, zones[0]) for disk in spec.data_disks)
    if slices > 1 and not all(disk.is_read_only for disk in disks):
        raise InputError("a disk can be written by one slice only", "Add mode=read-only to it.")
    return Order(
        name=name,
        project=project,
        zones=tuple(zones),
        spec=spec,
        size=size,
        slices=slices,
        tier=tier,
        scopes=tuple(map(fittings.checked_scope, spec.scopes)),
        disks=disks,
        metadata=fittings.checked_metadata(spec),
    )


def _check_zones(zones: Sequence[str]) -> None:
    if ALL_ZONES in zones:
        raise InputError("no zone is set, and a new TPU needs one", "Give `zone`, or several with commas between.")
    for zone in zones:
        if re.fullmatch(r"[a-z]+-[a-z]+[0-9]+", zone):
            raise InputError(f"{zone} is a region, not a zone", f"Give one of its zones, such as {zone}-a.")


def _checked_tier(spec: TpuSpec, size: Size) -> Tier:
    given = [name for name in TIER_FIELDS if name in spec.said]
    if len(given) > 1:
        raise InputError(f"`{given[0]}` cannot be combined with `{given[1]}`", "A TPU has one kind of capacity.")
    if spec.flex_start is not None:
        if not 1 <= spec.flex_start <= _LONGEST_FLEX_START:
            raise InputError("`flex_start` should be from a second to 7 days", "Correct it.")
        if size.accelerator and size.accelerator.generation.name not in _FLEX_START_GENERATIONS:
            cause = f"there is no flex-start for {size.accelerator.generation.name}"
            raise InputError(cause, f"It is for {', '.join(_FLEX_START_GENERATIONS)}.")
    return _TIERS[given[0]] if given else "on-demand"


def _check_queueing(spec: TpuSpec, slices: int) -> None:
    if spec.valid_for is not None and spec.valid_for < 1:
        raise InputError("`valid_for` should be at least a second", "Give a longer one, or leave it out.")
    for name, is_given in {"slices": slices > 1, "valid_for": spec.valid_for, "flex_start": spec.flex_start}.items():
        if spec.no_queue and is_given:
            raise InputError(f"`no_queue` cannot be combined with `{name}`", "Only a queued resource can have that.")


def _check_zonal_things(spec: TpuSpec, zones: Sequence[str]) -> None:
    for what, is_given in {"reservation": spec.reservation, "disk": spec.data_disks}.items():
        if len(zones) > 1 and is_given:
            raise InputError(f"a {what} is in one zone, but {len(zones)} are given", "Give only that one as `zone`.")
