"""A made-up /sys and /dev with TPU chips in them."""


def add_chips(root, device, groups, subsystem="0x0000", vendor="0x1ae0"):
    """A PCI function for each IOMMU group, in PCI order."""
    (root / "dev/vfio").mkdir(parents=True, exist_ok=True)
    bus = root / "sys/bus/pci/devices"
    first = len(list(bus.glob("*")))
    for number, group in enumerate(groups):
        function = bus / f"0000:00:{first + number + 4:02x}.0"
        function.mkdir(parents=True)
        for name, value in (("vendor", vendor), ("device", device), ("subsystem_device", subsystem)):
            (function / name).write_text(f"{value}\n")
        (function / "iommu_group").symlink_to(f"../../../kernel/iommu_groups/{group}")
        (root / f"dev/vfio/{group}").touch()
        (root / f"dev/accel{number}").touch()
