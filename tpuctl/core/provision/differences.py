"""How a TPU that exists differs from what is ordered."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.base.errors import counted, quoted
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.provision.order import Order

_PATHS = ("reservation", "network", "subnetwork", "image")  # an API may give a whole path for a name


class Setup(NamedTuple):
    """How a TPU was made. `options` are by their names in a spec, and lack those that its API does not show."""

    slices: Sequence[Tpu]
    tier: Tier
    options: Mapping[str, object]
    has_external_ips: bool
    has_secure_boot: bool
    labels: Mapping[str, str]
    tags: Collection[str]
    scopes: Collection[str]
    disks: Mapping[str, bool]  # whether each is read-only, by its name or path
    metadata: Mapping[str, object]


def differences(setup: Setup, orders: Sequence[Order]) -> tuple[str, ...]:
    """From the nearest order. The hardware and the tier always count, and the rest only if they were given."""
    hardware = min((list(_in_hardware(setup, order, orders)) for order in orders), key=len)
    return (*hardware, *_in_settings(setup, orders[0]))


def _in_hardware(setup: Setup, order: Order, orders: Sequence[Order]) -> Iterator[str]:
    size, slices = order.size, setup.slices
    if len(slices) != order.slices:
        yield f"it has {counted(len(slices), 'slice')}, not {order.slices}"
    if other := next((tpu for tpu in slices if tpu.accelerator_type != size.accelerator_type), None):
        yield f"its type is {other.accelerator_type}, not {' or '.join(str(each.size) for each in orders)}"
    elif other := next((tpu for tpu in slices if size.topology not in (None, tpu.topology)), None):
        yield f"its topology is {other.topology}, not {size.topology}"
    if setup.tier != order.tier:
        yield f"it is {setup.tier}, not {order.tier}"


def _in_settings(setup: Setup, order: Order) -> Iterator[str]:
    spec = order.spec
    for option, theirs in setup.options.items():
        ours, compared = getattr(spec, option), _last_part if option in _PATHS else str
        if ours and compared(ours).strip() != compared(theirs).strip():
            shown = quoted(compared(theirs)) if theirs else "not set"
            yield f"its {option.replace('_', ' ')} is {shown}, not {quoted(compared(ours))}"
    if spec.internal_ips and setup.has_external_ips:
        yield "it has external addresses"
    if spec.secure_boot and not setup.has_secure_boot:
        yield "it has no secure boot"
    for key, value in spec.labels.items():
        if setup.labels.get(key) != value:
            yield f"it lacks the label {key}={value}"
    for tag in set(spec.tags).difference(setup.tags):
        yield f"it lacks the tag {tag}"
    for scope in set(order.scopes).difference(setup.scopes):
        yield f"it lacks the scope {scope}"
    attached = {_last_part(path): is_read_only for path, is_read_only in setup.disks.items()}
    for disk in order.disks:
        if attached.get(name := _last_part(disk.path)) != disk.is_read_only:
            yield f"it lacks the disk {name} as {'read-only' if disk.is_read_only else 'read-write'}"
    # Keys for ssh are added to the metadata later. Nothing of it is quoted.
    if any(setup.metadata.get(key) != value for key, value in order.metadata.items() if key != "ssh-keys"):
        yield "its metadata or start-up script is another"


def _last_part(path: object) -> str:
    return str(path).rpartition("/")[2]
