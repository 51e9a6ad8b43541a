"""An assignment as TensorFlow, XLA and input pipelines take it."""

import base64
from typing import Any

from tpuctl.core.inputs import SCHEMA
from tpuctl.core.placement.formats import exports
from tpuctl.core.placement.formats.input_feeds import FedReplica, input_feeds
from tpuctl.core.placement.formats.saved.writer import host_order
from tpuctl.render.placement.view import AssignmentView


def tpu_replicate(view: AssignmentView, *, layout_2017: bool) -> dict[str, Any]:
    attributes = exports.replicate_attributes(view.assignment, layout_2017=layout_2017)
    return attributes | {"topology": base64.b64encode(attributes["topology"]).decode()}


def xla_as_text(view: AssignmentView) -> str:
    return exports.xla_text(view.assignment) + "\n"


def xla_as_proto(view: AssignmentView) -> bytes:
    return exports.xla_proto(view.assignment)


def topology_as_proto(view: AssignmentView) -> bytes:
    return exports.topology_proto(view.assignment)


def inputs(view: AssignmentView) -> dict[str, Any]:
    shown = {placed.device for placed in view.shown}
    shown_tasks = {device.task for device in shown}
    hosts = []
    for feed in input_feeds(view.assignment, view.batch_size, view.job_name, batch_axes=view.batch_axes):
        replicas = [_fed(fed, view.job_name) for fed in feed.replicas if not shown.isdisjoint(fed.devices)]
        if view.only_host in (None, feed.task) and (replicas or feed.task in shown_tasks):
            where = {"slice": feed.slice, "host": feed.host, "task": feed.task}
            hosts.append({**where, "input_device": feed.input_device, "replicas": replicas})
    return {
        "schema": SCHEMA,
        **({"partial": True} if view.is_partial else {}),
        "host_order": host_order(view.assignment.slices),
        "batch_size": view.batch_size,
        "hosts": hosts,
        **({"batch_axes": view.batch_axes} if view.batch_axes else {}),
    }


def _fed(fed: FedReplica, job_name: str) -> dict[str, Any]:
    batch = {"batch": {"start": fed.batch.start, "stop": fed.batch.stop}} if fed.batch else {}
    return {"replica": fed.replica, **batch, "devices": [device.tpu_device(job_name) for device in fed.devices]}
