"""A file that cannot be used is named for what it is."""

import gzip
import json

import pytest

from tests.support.captures import dump
from tests.support.cloud import node

RESOLVE, ASSIGN, VERIFY = "resolve --from -", "assign --from -", "verify -"
TABLE = "NAME  ZONE  ACCELERATOR_TYPE  TYPE  TOPOLOGY  STATUS\na     z-1   v3-8              V3    2x2       READY\n"


@pytest.mark.parametrize(
    ("command", "content", "named", "remedy"),
    [
        (RESOLVE, TABLE, "gcloud's table", "--format=json"),
        (ASSIGN, TABLE.replace("\n", "\r\n").encode("utf-16"), "gcloud's table", "--format=json"),
        (RESOLVE, "NAME: a\nZONE: z-1\nACCELERATOR_TYPE: v3-8\n\nNAME: b\n", "gcloud's table", "--format=json"),
        (RESOLVE, "name: a\nnetworkEndpoints[0].port: 8470\nstate: READY\n", "flattened", "--format=json"),
        (RESOLVE, "ERROR: (gcloud.compute.tpus.tpu-vm.describe) NOT_FOUND: no\n", "an error from gcloud", "again"),
        (RESOLVE, '{"error": {"code": 403}}', "an error from a Google API", "describe"),
        (ASSIGN, "<!DOCTYPE html>\n<html></html>", "a web page", "file itself"),
        (RESOLVE, "NAME  READY  STATUS   AGE\np-0   1/1    Running  5m\n", "kubectl", "-o json"),
        (VERIFY, '{"apiVersion": "v1", "kind": "List", "items": []}', "Kubernetes", "for `tpuctl resolve --from -` or"),
        (RESOLVE, "NAME  ZONE  MACHINE_TYPE\nvm-1  z-1   ct6e-standard-4t\n", "Compute Engine", "--format=json"),
        (RESOLVE, '{"type": "service_account", "private_key": "hidden"}', "credentials", "describe"),
        (RESOLVE, "TPU_WORKER_ID=1\nTPU_WORKER_HOSTNAMES=a,b\n", "variables", "exported"),
        (RESOLVE, json.dumps(dump("v4-8")), "JAX's devices", "`tpuctl assign --from -` or `tpuctl verify -`"),
        (ASSIGN, "[CpuDevice(id=0), CpuDevice(id=1)]", "not TPUs", "jax.devices()"),
        (VERIFY, "Mesh('data': 4, 'model': 2, axis_types=(Auto, Auto))", "no coordinates", "mesh.devices"),
        (VERIFY, "HloModule jit_step, is_scheduled=true\n", "an XLA program", "--program -`"),
        (VERIFY, "mesh_shape: 2\nmesh_shape: 2\n", "a TopologyProto", "for `tpuctl assign --from -`"),
        (ASSIGN, "Computations: 1 Replicas: 1\nComputation 0: 0 \n", "an XLA assignment", "for `tpuctl verify -`"),
        (VERIFY, json.dumps(node("a")), "a TPU's description", "for `tpuctl resolve --from -` or"),
        (ASSIGN, gzip.compress(b"{}", mtime=0), "gzip", "Unpack"),
    ],
    ids=range(20),
)
def test_other_tools_files(tpuctl, command, content, named, remedy):
    cause, hint = tpuctl.fails(2, command, stdin=content).splitlines()
    assert named in cause and remedy in hint and "hidden" not in cause + hint


@pytest.mark.parametrize(
    ("made_by", "command", "named"),
    [
        ("resolve a", RESOLVE, "the table of tpuctl resolve"),
        ("list", RESOLVE, "the table of tpuctl list"),
        ("list -o json", RESOLVE, "no addresses"),
        ("list -o csv", ASSIGN, "CSV"),
        ("assign -t v4-8", VERIFY, "a table of tpuctl assign"),
        ("assign -t v4-8 -o yaml", RESOLVE, "a placement"),
        ("assign -t v4-8 -o tpu-replicate", ASSIGN, "TPUReplicate"),
    ],
)
def test_our_own_output(tpuctl, cloud, made_by, command, named):
    cloud.add(node("a"))
    assert named in tpuctl.fails(2, command, stdin=tpuctl(made_by).raw)


def test_a_file_of_the_right_kind_keeps_its_own_error(tpuctl):
    described = node("a", ["not an address"], metadata={"startup-script": "apiVersion: v1\nTPU_NAME=x\nMesh(1)"})
    assert "ipAddress" in tpuctl.fails(2, RESOLVE, stdin=json.dumps(described))
