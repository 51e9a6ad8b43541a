"""How a VM or a template is set up, for comparing it with an order."""

from collections.abc import Sequence

from tpuctl.core.backends.compute import resources
from tpuctl.core.cluster.model import Tpu, with_assumed_topology
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision.differences import Setup


def setup_of(record: Field, slices: Sequence[Tpu]) -> Setup:
    """`record` is a VM, or the `properties` of a template. Only the second says which image it boots."""
    machine, absent = resources.read_machine(record), record.with_value(None)
    interface, account = (next(iter(record[key].items()), absent) for key in ("networkInterfaces", "serviceAccounts"))
    disks = record["disks"].items()
    boot = next((each for each in disks if each["boot"].flag()), absent)
    options = {
        "reservation": next(iter(record["reservationAffinity"]["values"].items()), absent),
        "runtime_version": absent,
        "network": interface["network"],
        "subnetwork": interface["subnetwork"],
        "service_account": account["email"],
        "description": record["description"],
        "boot_disk_size": boot["initializeParams"]["diskSizeGb"] or boot["diskSizeGb"],
    }
    if image := boot["initializeParams"]["sourceImage"]:
        options["image"] = image
    return Setup(
        slices=list(map(with_assumed_topology, slices)),
        tier=machine.tier,
        options={name: field.value for name, field in options.items()},
        has_external_ips=bool(interface["accessConfigs"].items()),
        has_secure_boot=record["shieldedInstanceConfig"]["enableSecureBoot"].flag(),
        labels=machine.labels,
        tags=[each.text() for each in record["tags"]["items"].items()],
        scopes=[each.text() for each in account["scopes"].items()],
        disks={str(each["source"].value): each["mode"].value == "READ_ONLY" for each in disks if each is not boot},
        metadata=machine.metadata,
    )
