"""Telling apart the kinds of file that hold a topology or a placement, and handing each to its reader."""

from contextlib import suppress

from tpuctl.core.base.errors import InputError
from tpuctl.core.hardware.capture import slice_from_topology
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.placement.formats import protos
from tpuctl.core.placement.formats.jax_dump import dumped_slices, is_jax_dump, parse_jax_mesh, without_repeats
from tpuctl.core.placement.formats.parsed import ParsedPlacement
from tpuctl.core.placement.formats.printed import has_printed_devices, read_printed_lists
from tpuctl.core.placement.formats.replicate import is_replicate_attributes, parse_replicate
from tpuctl.core.placement.formats.saved.reader import is_saved_assignment, parse_saved, saved_slices
from tpuctl.core.placement.formats.xla import parse_xla, read_xla_proto, read_xla_text


def read_slices(file: InputFile, stated: StatedHardware | None) -> tuple[Slice, ...] | None:
    """The slices in a TopologyProto, JAX's devices or a saved assignment; None for any other document."""
    if proto := _proto(file, protos.TOPOLOGY):
        return (slice_from_topology(protos.read_topology_proto(proto, file.name), stated, file.name),)
    if lists := _printed_lists(file):
        return dumped_slices(lists[0] if len(lists) == 1 else without_repeats(lists), stated)
    if len(file.documents) != 1:
        return None
    document = file.document()
    if is_saved_assignment(document):
        return saved_slices(document, stated)
    return dumped_slices(document, stated) if is_jax_dump(document) else None


def parse_placement(file: InputFile, stated: StatedHardware | None) -> tuple[ParsedPlacement, Field | None]:
    """The placement in a file, and its `signature` field if it has one."""
    proto = _proto(file, protos.ASSIGNMENT)
    xla_assignment = read_xla_proto(proto, file.name) if proto else read_xla_text(file.text(), file.name)
    if xla_assignment:
        return parse_xla(xla_assignment, stated, file.name), None
    if lists := _printed_lists(file):
        return parse_jax_mesh(_the_mesh(lists, file.name), stated), None
    document = file.document()
    if is_saved_assignment(document):
        parsed = parse_saved(document, stated)
    elif is_replicate_attributes(document):
        parsed = parse_replicate(document, stated)
    elif is_jax_dump(document):
        parsed = parse_jax_mesh(document, stated)
    else:
        raise InputError(
            f"{file.name} holds no placement that tpuctl knows",
            "Give the JSON or YAML of tpuctl assign, TPUReplicate attributes, an XLA assignment or a JAX mesh.",
        )
    return parsed, document["signature"] if "signature" in document else None


def _proto(file: InputFile, kind: str) -> bytes | None:
    if file.is_binary:
        return file.content
    text = file.text()
    return protos.from_text_format(kind, text, file.name) or protos.from_base64(text, file.name)


def _printed_lists(file: InputFile) -> list[Field]:
    """There are none where the devices are only quoted in a document of another kind, such as a start-up script."""
    text = file.text()
    if not has_printed_devices(text):
        return []
    with suppress(InputError):
        for document in file.documents[:1]:
            if _is_description(document) or is_jax_dump(document) or is_saved_assignment(document):
                return []
    return [Field(each, file.name) for each in read_printed_lists(text, file.name)]


def _is_description(document: Field) -> bool:
    """Whether its first record is a TPU. A key alone does not tell: `TPU: [...]` in a log is YAML too."""
    for key in ("nodes", "queuedResources"):
        if key in document:
            document = document[key]
    first = document.items()[0] if isinstance(document.value, list) and document.value else document
    return "networkEndpoints" in first or "kind" in first or ("name" in first and "state" in first)


def _the_mesh(lists: list[Field], file_name: str) -> Field:
    """A log often has the flat list of all devices beside the mesh."""
    meshes = [each for each in lists if isinstance(each.value[0], list)] or lists
    if len(meshes) > 1:
        raise InputError(f"{file_name} has {len(meshes)} different lists of devices", "Keep only the mesh to check.")
    return meshes[0]
