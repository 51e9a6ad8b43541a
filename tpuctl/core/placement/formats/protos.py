"""TensorFlow's TopologyProto and XLA's DeviceAssignmentProto, as the protobuf library reads and writes them."""

import base64
import binascii
import re
from functools import cache
from typing import Any

from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_LIST, MAX_WIRE_BYTES
from tpuctl.core.hardware.capture import CapturedTopology

TOPOLOGY, ASSIGNMENT = "TopologyProto", "DeviceAssignmentProto"
_SCHEMA = """
name: "tpuctl.proto" syntax: "proto3"
message_type { name: "TopologyProto"
  field { number: 1 name: "mesh_shape" type: TYPE_INT32 label: LABEL_REPEATED }
  field { number: 2 name: "num_tasks" type: TYPE_INT32 }
  field { number: 3 name: "num_tpu_devices_per_task" type: TYPE_INT32 }
  field { number: 4 name: "device_coordinates" type: TYPE_INT32 label: LABEL_REPEATED }
  field { number: 5 name: "tpu_hardware_feature" FEATURE_TYPE oneof_index: 0 }
  oneof_decl { name: "feature" } }
message_type { name: "TPUHardwareFeature"
  field { number: 1 name: "embedding_feature" type_name: "EmbeddingFeature" }
  field { number: 2 name: "num_embedding_devices_per_chip" type: TYPE_INT32 }
  enum_type { name: "EmbeddingFeature"
    value { number: 0 name: "UNSUPPORTED" } value { number: 1 name: "V1" } value { number: 2 name: "V2" } } }
message_type { name: "ComputationDevice"
  field { number: 1 name: "replica_device_ids" type: TYPE_INT64 label: LABEL_REPEATED } }
message_type { name: "DeviceAssignmentProto"
  field { number: 1 name: "replica_count" type: TYPE_INT32 }
  field { number: 2 name: "computation_count" type: TYPE_INT32 }
  field { number: 3 name: "computation_devices" type_name: ".ComputationDevice" label: LABEL_REPEATED } }
"""
_FIRST_FIELDS = {
    TOPOLOGY: "mesh_shape|num_tasks|num_tpu_devices_per_task|device_coordinates|tpu_hardware_feature",
    ASSIGNMENT: "replica_count|computation_count|computation_devices",
}


def write_topology_proto(captured: CapturedTopology) -> bytes:
    return serialize(
        TOPOLOGY,
        mesh_shape=captured.mesh_shape,
        num_tasks=captured.tasks,
        num_tpu_devices_per_task=captured.devices_per_task,
        device_coordinates=captured.coordinates,
        tpu_hardware_feature=captured.hardware_feature,
    )


def read_topology_proto(content: bytes, file_name: str) -> CapturedTopology:
    message = parse(TOPOLOGY, content, file_name)
    return CapturedTopology(
        mesh_shape=list(message.mesh_shape),
        tasks=message.num_tasks,
        devices_per_task=message.num_tpu_devices_per_task,
        coordinates=message.device_coordinates,
        hardware_feature=message.tpu_hardware_feature if message.HasField("tpu_hardware_feature") else None,
    )


def serialize(kind: str, **fields: object) -> bytes:
    return bytes(_message_class(kind)(**fields).SerializeToString())


def parse(kind: str, content: bytes, file_name: str) -> Any:
    from google.protobuf import message, unknown_fields

    check_length(content, file_name)
    try:
        parsed = _message_class(kind).FromString(content)
    except message.DecodeError:
        raise not_a(kind, file_name) from None
    # A field of ours with another wire type is kept as unknown; later fields may be added upstream.
    unknown: Any = unknown_fields.UnknownFieldSet(parsed)
    if any(field.field_number in parsed.DESCRIPTOR.fields_by_number for field in unknown):
        raise not_a(kind, file_name)
    return parsed


def from_text_format(kind: str, text: str, file_name: str) -> bytes | None:
    """None unless the text begins, after any comments, with one of the message's fields."""
    if not re.match(rf"\s*(?:#.*\n\s*)*(?:{_FIRST_FIELDS[kind]})\s*[:{{<]", text):
        return None
    from google.protobuf import text_format

    check_length(text, file_name)
    if text.count(",") + text.count(":") > MAX_LIST:  # the text parser is far slower than the binary one
        raise InputError(
            f"{file_name} is past the limit of {MAX_LIST:,} values for a proto as text", "Give it in binary."
        )
    try:
        return bytes(text_format.Parse(text, _message_class(kind, for_text=True)()).SerializeToString())
    except text_format.ParseError as error:
        raise InputError(f"{file_name} is not a whole {kind} as text: {error}", "Print it again, whole.") from None


def from_base64(text: str, file_name: str) -> bytes | None:
    """None unless the text is made of base64's characters alone."""
    if not re.fullmatch(r"[\sA-Za-z0-9+/=]+", text) or text.isspace():
        return None
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except binascii.Error:
        raise InputError(
            f"{file_name} is neither JSON, YAML nor complete base64", "Check that it was saved whole."
        ) from None


def check_length(content: bytes | str, file_name: str) -> None:
    """Far below the limit on files, because a byte or two here can unpack into a whole object."""
    if len(content) > MAX_WIRE_BYTES:
        cause = f"{file_name} is past the limit of {MAX_WIRE_BYTES >> 20} MiB for a proto or an XLA assignment"
        raise InputError(cause, "Check that it is the right file.")


def not_a(kind: str, file_name: str) -> InputError:
    return InputError(
        f"{file_name} is not a whole {kind}: it is cut short, or another kind of message",
        "Save it again in binary mode, or as base64.",
    )


@cache
def _message_class(kind: str, for_text: bool = False) -> Any:
    """From a pool of our own, so that a program that also imports TensorFlow meets no clash.

    The hardware feature is carried as bytes, so that fields which are added to it survive. Text has to name them.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()
    schema = _SCHEMA.replace("FEATURE_TYPE", 'type_name: ".TPUHardwareFeature"' if for_text else "type: TYPE_BYTES")
    pool.Add(text_format.Parse(schema, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(kind))
