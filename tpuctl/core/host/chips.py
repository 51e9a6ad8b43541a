"""The chips of this host: found in sysfs, or described by an accelerator type, and adjusted by the config."""

import math
import os
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, NotFoundError, counted
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware.generations import NEWER_CHIPS, Generation, generation_of_function
from tpuctl.core.settings import Settings

_GOOGLE = "1ae0"  # its PCI vendor id
_BUS = "sys/bus/pci/devices"


class HostKind(NamedTuple):
    """What makes two hosts the same to a ledger, whatever their chips' ids and device files."""

    generation: Generation
    chips: int

    def __str__(self) -> str:
        return f"{self.generation.name} host of {counted(self.chips, 'chip')}"


class Host(NamedTuple):
    """One host's chips, numbered in PCI order. Its cores are numbered chip by chip.

    For each chip, `ids` has the runtime's name for it, and `device_files` its files under /dev. A host that was only
    described has no files.
    """

    generation: Generation
    ids: tuple[int, ...]
    device_files: tuple[tuple[str, ...], ...] = ()
    out_of_service: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return str(self.kind)

    @property
    def kind(self) -> HostKind:
        return HostKind(self.generation, self.chips)

    @property
    def chips(self) -> int:
        return len(self.ids)

    @property
    def cores(self) -> int:
        return self.chips * self.generation.devices_per_chip

    def chips_of(self, cores: range) -> range:
        per_chip = self.generation.devices_per_chip
        return range(cores[0] // per_chip, cores[-1] // per_chip + 1)

    def cores_of(self, chip: int) -> range:
        per_chip = self.generation.devices_per_chip
        return range(chip * per_chip, (chip + 1) * per_chip)


def described_host(kind: HostKind) -> Host:
    return Host(kind.generation, tuple(range(kind.chips)))


def find_host(accelerator_type: str | None, settings: Settings) -> Host | None:
    """This machine's chips; or where it has none, one host of that type."""
    kind = None if accelerator_type is None else _kind_of(accelerator_type)
    detected = _detect(_sysroot(settings))
    settings.log(f"sysfs shows {f'a {detected}' if detected else 'no TPU chips'}")
    if detected and detected.chips not in detected.generation.host_sizes:
        sizes = " or ".join(map(str, detected.generation.host_sizes))
        warn(
            f"sysfs shows a {detected}, but no such host is made: they have {sizes}. "
            "A chip may have failed, and then the chips of a group may not be neighbours"
        )
    if kind is None:
        return detected
    if not detected and (newer := _newer_chips(settings)):
        warn(f"{newer}; the host that `accelerator_type` describes is used")
    if detected and detected.kind != kind:
        raise InputError(
            f"`accelerator_type` describes a {kind}, but this is a {detected}", "Leave out `accelerator_type`."
        )
    return detected or described_host(kind)


def no_host_error(settings: Settings) -> NotFoundError:
    """For when `find_host` finds nothing."""
    if newer := _newer_chips(settings):
        return NotFoundError(newer, "Upgrade tpuctl, or describe a host that is like it with `accelerator_type`.")
    return NotFoundError("this machine has no TPU chips", "Describe a host, as in `accelerator_type='v6e-8'`.")


def with_config(host: Host, settings: Settings) -> Host:
    """The host with the config's own chip ids, and its chips out of service."""
    config = settings.config
    if config is None:
        return host
    if config.chip_ids and len(config.chip_ids) != host.chips:
        raise InputError(
            f"the config's host.chip_ids has {counted(len(config.chip_ids), 'id')}, but this is a {host}",
            "List an id for each chip, in PCI order.",
        )
    if max(config.out_of_service, default=0) >= host.chips:
        raise InputError(
            f"the config's host.out_of_service names chip {max(config.out_of_service)}, but this is a {host}",
            f"Its chips are numbered from 0 to {host.chips - 1}, in PCI order.",
        )
    return host._replace(ids=config.chip_ids or host.ids, out_of_service=frozenset(config.out_of_service))


def _kind_of(accelerator_type: str) -> HostKind:
    """A type of one host needs no catalog, which is slow to import."""
    from tpuctl.core.hardware.spellings import read_spelling

    if (spelling := read_spelling(accelerator_type)) and spelling.number:
        chips, spare = divmod(spelling.number, spelling.generation.counted_per_chip)
        if not spare and chips in spelling.generation.host_sizes:
            return HostKind(spelling.generation, chips)
    from tpuctl.core.hardware.stated import stated_hardware

    stated = stated_hardware(accelerator_type)
    assert stated
    return HostKind(stated.accelerator.generation, math.prod(stated.accelerator.host_block()))


def _detect(sysroot: str) -> Host | None:
    functions = {path: generation for path in _google_functions(sysroot) if (generation := _generation(path))}
    if not functions:
        return None
    generation, *others = dict.fromkeys(functions.values())
    per_chip = generation.pci_functions
    if others or len(functions) % per_chip:
        names = " and ".join(known.name for known in (generation, *others))
        raise InputError(
            f"{os.path.join(sysroot, _BUS)} shows {counted(len(functions), 'PCI function')} of {names}, "
            "which are not whole chips of one kind",
            "Check the host's devices, and TPUCTL_SYSROOT.",
        )
    if generation.vfio:
        prefix, numbers = "dev/vfio/", [_iommu_group(path) for path in functions]
    else:
        prefix, numbers = "dev/accel", list(range(len(functions)))
    paths = [os.path.join(os.path.realpath(sysroot), f"{prefix}{number}") for number in numbers]
    device_files = tuple(tuple(paths[first : first + per_chip]) for first in range(0, len(paths), per_chip))
    # No mapping from VFIO groups to ids is published for chips of several functions.
    ids = numbers if per_chip == 1 else range(len(device_files))
    return Host(generation, tuple(ids), device_files)


def _newer_chips(settings: Settings) -> str | None:
    """What to say of them, if there are any."""
    for function in _google_functions(_sysroot(settings)):
        if name := NEWER_CHIPS.get(_pci_id(function, "device")):
            return f"this machine has {name} chips, a generation that tpuctl does not know yet"
    return None


def _sysroot(settings: Settings) -> str:
    return settings.get("sysroot") or "/"


def _google_functions(sysroot: str) -> list[str]:
    """The folder of each of Google's PCI functions, in PCI order. Its network cards are among them."""
    bus = os.path.join(sysroot, _BUS)
    functions = (os.path.join(bus, address) for address in (sorted(os.listdir(bus)) if os.path.isdir(bus) else ()))
    return [function for function in functions if _pci_id(function, "vendor") == _GOOGLE]


def _generation(function: str) -> Generation | None:
    return generation_of_function(_pci_id(function, "device"), _pci_id(function, "subsystem_device"))


def _pci_id(function: str, name: str) -> str:
    try:
        with open(os.path.join(function, name), "rb") as stream:
            return stream.read(32).decode(errors="replace").strip().lower().removeprefix("0x")
    except OSError:
        return ""


def _iommu_group(function: str) -> int:
    try:
        return int(os.path.basename(os.readlink(os.path.join(function, "iommu_group"))))
    except (OSError, ValueError):
        raise InputError(
            f"{function} is a TPU chip with no iommu_group, so its id is unknown",
            "Check that the vfio-pci driver has it, and that all of /sys is mounted.",
        ) from None
