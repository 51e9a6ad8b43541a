"""The requests that are written out are those that Google's API client builds."""

import json
from types import SimpleNamespace

import pytest

from tpuctl.core.backends.cloud_tpu.client import open_client
from tpuctl.core.cluster.targets import Target


@pytest.mark.parametrize("version", ["v2", "v2alpha1"])
@pytest.mark.parametrize("endpoint", [None, "http://127.0.0.1:9/prefix/"])
def test_the_two_common_reads(version, endpoint):
    sent = []
    session = SimpleNamespace(read=lambda request, path: sent.append(request) or {}, best_effort=lambda _: session)
    connection = SimpleNamespace(query=SimpleNamespace(service=None), tpu_endpoint=endpoint, tpu_definition=None)
    connection.session = connection.anonymous_session = lambda *_: session
    written_out, built = open_client(connection, version), open_client(connection, version)
    built._root = None
    for client in (written_out, built):
        for queued in (False, True):
            client.get(Target("train", "example.com:demo", "us-east5-a", queued))
        client.guest_attributes(Target("train", "demo", "us-east5-a"), 1)
    parts = [
        (each.method, each.uri, json.loads(each.body or "null"), each.headers.get("content-type")) for each in sent
    ]
    assert parts[:3] == parts[3:] and type(sent[0]) is not type(sent[3])
