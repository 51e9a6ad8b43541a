"""Telling apart the kinds of file that hold a topology or a placement."""

from tpuctl.core.errors import InputError
from tpuctl.core.hardware.capture import (
    StatedType,
    check_distinct,
    dumped_devices,
    is_device_record,
    slice_from_proto,
    slices_from_dump,
)
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.placement.formats.claims import Claim, jax_mesh_claim, nested_records, replicate_claim, xla_claim
from tpuctl.core.placement.formats.saved import is_saved_assignment, saved_claim
from tpuctl.core.placement.formats.wire import from_base64, parse_topology_proto, parse_xla_proto, parse_xla_text


def read_slices(file: InputFile, stated: StatedType) -> tuple[Slice, ...] | None:
    """The slices in a TopologyProto, a device dump or a saved assignment; None for any other document."""
    if proto := _proto(file):
        return (slice_from_proto(parse_topology_proto(proto, file.name), stated, file.name),)
    if len(file.documents) != 1:
        return None
    document = file.document()
    if is_saved_assignment(document):
        slices = saved_claim(document, stated).slices
        if any(not part.devices for part in slices) or len(slices[0].devices) != document["slice"]["devices"].integer():
            raise InputError(
                f"{file.name} lists only some devices of its slice", "Give the topology that it was made from."
            )
        return slices
    if not _holds_devices(document):
        return None
    devices = dumped_devices(nested_records(_device_list(document))[0])
    check_distinct(devices, file.name)
    return slices_from_dump(devices, stated, file.name)


def read_claim(file: InputFile, stated: StatedType) -> tuple[Claim, Field]:
    """The placement in a file, and its `signature` field, which may be empty."""
    unsigned = Field(None, file.name)
    if proto := _proto(file):
        return xla_claim(parse_xla_proto(proto, file.name), stated, file.name), unsigned
    if message := parse_xla_text(file.text(), file.name):
        return xla_claim(message, stated, file.name), unsigned
    document = file.document()
    if is_saved_assignment(document):
        claim = saved_claim(document, stated)
    elif "num_replicas" in document:
        claim = replicate_claim(document, stated)
    elif _holds_devices(document):
        claim = jax_mesh_claim(document, stated)
    else:
        raise InputError(
            f"{file.name} holds no placement that tpuctl knows",
            "Give the JSON or YAML of tpuctl assign, TPUReplicate attributes, an XLA assignment or a JAX mesh dump.",
        )
    return claim, document["signature"] if "signature" in document else unsigned


def _proto(file: InputFile) -> bytes | None:
    return file.content if file.is_binary else from_base64(file.text(), file.name)


def _device_list(document: Field) -> Field:
    return document["devices"] if "devices" in document else document


def _holds_devices(document: Field) -> bool:
    first = _device_list(document).value
    while isinstance(first, list) and first:
        first = first[0]
    return is_device_record(Field(first, document.source))
