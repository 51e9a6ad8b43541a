"""TensorFlow's TopologyProto and XLA's DeviceAssignmentProto, as the protobuf library reads and writes them."""

import base64
import binascii
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tpuctl.core.errors import InputError
from tpuctl.core.limits import MAX_DEVICES

_MAX_PROTO_BYTES = 64 * MAX_DEVICES
_SCHEMA = """
name: "tpuctl.proto" syntax: "proto3"
message_type { name: "TopologyProto"
  field { number: 1 name: "mesh_shape" type: TYPE_INT32 label: LABEL_REPEATED }
  field { number: 2 name: "num_tasks" type: TYPE_INT32 }
  field { number: 3 name: "num_tpu_devices_per_task" type: TYPE_INT32 }
  field { number: 4 name: "device_coordinates" type: TYPE_INT32 label: LABEL_REPEATED }
  field { number: 5 name: "tpu_hardware_feature" type: TYPE_BYTES oneof_index: 0 }
  oneof_decl { name: "feature" } }
message_type { name: "ComputationDevice"
  field { number: 1 name: "replica_device_ids" type: TYPE_INT64 label: LABEL_REPEATED } }
message_type { name: "DeviceAssignmentProto"
  field { number: 1 name: "replica_count" type: TYPE_INT32 }
  field { number: 2 name: "computation_count" type: TYPE_INT32 }
  field { number: 3 name: "computation_devices" type_name: ".ComputationDevice" label: LABEL_REPEATED } }
"""


@dataclass(frozen=True)
class TopologyMessage:
    mesh_shape: Sequence[int]
    tasks: int
    devices_per_task: int
    coordinates: Sequence[int]
    hardware_feature: bytes | None = None

    def serialized(self) -> bytes:
        message = _message_class("TopologyProto")(
            mesh_shape=self.mesh_shape,
            num_tasks=self.tasks,
            num_tpu_devices_per_task=self.devices_per_task,
            device_coordinates=self.coordinates,
            tpu_hardware_feature=self.hardware_feature,
        )
        return bytes(message.SerializeToString())


@dataclass(frozen=True)
class XlaMessage:
    """`ids` has a list a computation, with a device id a replica."""

    replicas: int
    computations: int
    ids: Sequence[Sequence[int]]

    def serialized(self) -> bytes:
        message = _message_class("DeviceAssignmentProto")(
            replica_count=self.replicas,
            computation_count=self.computations,
            computation_devices=[{"replica_device_ids": ids} for ids in self.ids],
        )
        return bytes(message.SerializeToString())

    def text(self) -> str:
        lists = " ".join(f"Computation{number}{{{' '.join(map(str, ids))}}}" for number, ids in enumerate(self.ids))
        return f"DeviceAssignment{{replica_count={self.replicas}, computation_count={self.computations}, {lists}}}"


def parse_topology_proto(content: bytes, source: str) -> TopologyMessage:
    message = _parse("TopologyProto", content, source)
    feature = message.tpu_hardware_feature if message.HasField("tpu_hardware_feature") else None
    return TopologyMessage(
        list(message.mesh_shape),
        message.num_tasks,
        message.num_tpu_devices_per_task,
        message.device_coordinates,
        feature,
    )


def parse_xla_proto(content: bytes, source: str) -> XlaMessage:
    message = _parse("DeviceAssignmentProto", content, source)
    _check_count(len(message.computation_devices), source)
    ids = [computation.replica_device_ids for computation in message.computation_devices]
    if not ids:
        raise _not_a("DeviceAssignmentProto", source)
    _check_count(sum(map(len, ids)), source)
    return XlaMessage(message.replica_count, message.computation_count, ids)


def parse_xla_text(text: str, source: str) -> XlaMessage | None:
    """None if the text does not begin as an XLA assignment does."""
    if not re.match(r"\s*DeviceAssignment\s*\{", text, re.IGNORECASE):
        return None
    _check_count(len(text) // 64, source)
    number = r"-?[0-9]{1,18}"
    head = re.fullmatch(
        rf"DeviceAssignment ?\{{ ?replica_count ?= ?({number}) ?, ?computation_count ?= ?({number}) ?,?(.*)\}}",
        " ".join(text.split()),
        re.IGNORECASE,
    )
    pieces = re.split(r"(?i)Computation ?([0-9]{1,9}) ?\{([^{}]*)\}", head[3]) if head else ["?"]
    lists = [listed.split() for listed in pieces[2::3]]
    in_order = [int(label) for label in pieces[1::3]] == list(range(len(lists)))
    numeric = all(re.fullmatch(number, word) for words in lists for word in words)
    if not head or "".join(pieces[::3]).strip() or not in_order or not numeric:
        raise InputError(
            f"{source} is a cut or malformed XLA assignment",
            "It should read DeviceAssignment{replica_count=2, computation_count=1, Computation0{0 1}}.",
        )
    _check_count(sum(map(len, lists)), source)
    return XlaMessage(int(head[1]), int(head[2]), [[int(word) for word in words] for words in lists])


def from_base64(text: str, source: str) -> bytes | None:
    """None unless the text is made of base64's characters alone."""
    if not re.fullmatch(r"[\sA-Za-z0-9+/=]+", text) or text.isspace():
        return None
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except binascii.Error:
        raise InputError(
            f"{source} is neither JSON, YAML nor complete base64", "Check that it was saved whole."
        ) from None


def _check_count(devices: int, source: str) -> None:
    if devices > MAX_DEVICES:
        raise InputError(f"{source} is past the limit of {MAX_DEVICES:,} devices", "Check that it is the right file.")


def _not_a(kind: str, source: str) -> InputError:
    return InputError(
        f"{source} is not a whole {kind}: it is cut short, or another kind of message",
        "Save it again in binary mode, or as base64.",
    )


def _parse(kind: str, content: bytes, source: str) -> Any:
    from google.protobuf import message, unknown_fields

    _check_count(len(content) * MAX_DEVICES // _MAX_PROTO_BYTES, source)
    try:
        parsed = _message_class(kind).FromString(content)
    except message.DecodeError:
        raise _not_a(kind, source) from None
    # A field of ours with another wire type is kept as unknown; later fields may be added upstream.
    unknown: Any = unknown_fields.UnknownFieldSet(parsed)
    if any(field.field_number in parsed.DESCRIPTOR.fields_by_number for field in unknown):
        raise _not_a(kind, source)
    return parsed


@cache
def _message_class(kind: str) -> Any:
    """From a pool of our own, so that a program that also imports TensorFlow meets no clash."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(kind))
