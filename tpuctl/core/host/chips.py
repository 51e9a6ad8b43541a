"""The chips of this host: found in sysfs, or described by an accelerator type."""

import math
import os
from dataclasses import dataclass, replace

from tpuctl.core.errors import InputError, counted
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.generations import GENERATIONS, Generation
from tpuctl.core.settings import Settings

_GOOGLE = "1ae0"


@dataclass(frozen=True)
class Host:
    """Chips are numbered in PCI order. `ids` are the runtime's names for them, and `nodes` their device files."""

    generation: Generation
    ids: tuple[int, ...]
    nodes: tuple[tuple[str, ...], ...] = ()
    out_of_service: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return f"{self.generation.name} host of {counted(self.chips, 'chip')}"

    @property
    def chips(self) -> int:
        return len(self.ids)

    @property
    def cores(self) -> int:
        return self.chips * self.generation.devices_per_chip

    def chips_of(self, cores: range) -> range:
        per_chip = self.generation.devices_per_chip
        return range(cores[0] // per_chip, cores[-1] // per_chip + 1)


def plain_host(generation: Generation, chips: int) -> Host:
    return Host(generation, tuple(range(chips)))


def find_host(accelerator_type: str | None, settings: Settings) -> Host | None:
    """This host's chips, or where it has none, one host of `accelerator_type`."""
    detected = _detect(settings.get("sysroot") or "/")
    settings.log(f"sysfs shows {f'a {detected}' if detected else 'no TPU chips'}")
    if accelerator_type is None:
        return detected
    accelerator = find_accelerator(accelerator_type)
    described = plain_host(accelerator.generation, math.prod(accelerator.host_block()))
    if detected and str(detected) != str(described):
        raise InputError(f"-t describes a {described}, but this is a {detected}", "Leave out -t.")
    return detected or described


def configured(host: Host, settings: Settings) -> Host:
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
            "Use the numbers that `tpuctl cores` shows.",
        )
    return replace(host, ids=config.chip_ids or host.ids, out_of_service=frozenset(config.out_of_service))


def _detect(sysroot: str) -> Host | None:
    bus = os.path.join(sysroot, "sys/bus/pci/devices")
    addresses = sorted(os.listdir(bus)) if os.path.isdir(bus) else []
    functions = {path: found for address in addresses if (found := _generation(path := os.path.join(bus, address)))}
    if not functions:
        return None
    generation, *others = dict.fromkeys(functions.values())
    chips, spare = divmod(len(functions), generation.pci_functions)
    if others or spare:
        names = " and ".join(known.name for known in (generation, *others))
        raise InputError(
            f"{bus} shows {counted(len(functions), 'PCI function')} of {names}, which are not whole chips of one kind",
            "Check the host's devices, and TPUCTL_SYSROOT.",
        )
    numbers = [_iommu_group(path) if generation.vfio else number for number, path in enumerate(functions)]
    prefix = os.path.join(os.path.realpath(sysroot), "dev/vfio/" if generation.vfio else "dev/accel")
    step = generation.pci_functions
    nodes = tuple(tuple(f"{prefix}{n}" for n in numbers[chip * step : (chip + 1) * step]) for chip in range(chips))
    # No mapping from VFIO groups to ids is published for chips of several functions.
    return Host(generation, tuple(numbers if step == 1 else range(chips)), nodes)


def _generation(function: str) -> Generation | None:
    if _pci_id(function, "vendor") != _GOOGLE:
        return None
    device = _pci_id(function, "device")
    ids = (device, f"{device}:{_pci_id(function, 'subsystem_device')}")
    return next((generation for generation in GENERATIONS if generation.pci_id in ids), None)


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
