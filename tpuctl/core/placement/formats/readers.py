"""Telling apart the kinds of file that hold a topology or a placement, and handing each to its reader."""

from tpuctl.core.errors import InputError
from tpuctl.core.hardware.capture import slice_from_topology
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.placement.formats.claims import Claim
from tpuctl.core.placement.formats.jax_dump import dumped_slices, is_jax_dump, jax_mesh_claim
from tpuctl.core.placement.formats.protos import from_base64, read_topology_proto
from tpuctl.core.placement.formats.replicate import is_replicate_attributes, replicate_claim
from tpuctl.core.placement.formats.saved.reader import is_saved_assignment, saved_claim, saved_slices
from tpuctl.core.placement.formats.xla import read_xla_proto, read_xla_text, xla_claim


def read_slices(file: InputFile, stated: StatedHardware | None) -> tuple[Slice, ...] | None:
    """The slices in a TopologyProto, a device dump or a saved assignment; None for any other document."""
    if proto := _proto(file):
        return (slice_from_topology(read_topology_proto(proto, file.name), stated, file.name),)
    if len(file.documents) != 1:
        return None
    document = file.document()
    if is_saved_assignment(document):
        return saved_slices(document, stated)
    return dumped_slices(document, stated) if is_jax_dump(document) else None


def read_claim(file: InputFile, stated: StatedHardware | None) -> tuple[Claim, Field | None]:
    """The placement in a file, and its `signature` field if it has one."""
    proto = _proto(file)
    xla_assignment = read_xla_proto(proto, file.name) if proto else read_xla_text(file.text(), file.name)
    if xla_assignment:
        return xla_claim(xla_assignment, stated, file.name), None
    document = file.document()
    if is_saved_assignment(document):
        claim = saved_claim(document, stated)
    elif is_replicate_attributes(document):
        claim = replicate_claim(document, stated)
    elif is_jax_dump(document):
        claim = jax_mesh_claim(document, stated)
    else:
        raise InputError(
            f"{file.name} holds no placement that tpuctl knows",
            "Give the JSON or YAML of tpuctl assign, TPUReplicate attributes, an XLA assignment or a JAX mesh dump.",
        )
    return claim, document["signature"] if "signature" in document else None


def _proto(file: InputFile) -> bytes | None:
    return file.content if file.is_binary else from_base64(file.text(), file.name)
