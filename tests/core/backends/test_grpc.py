"""Lists of endpoints."""

import pytest


def test_grpc_lists_need_no_api(tpuctl):
    spec = tpuctl("resolve grpc://10.0.0.5:8471,grpc://host-b grpc://[fd00::1]:9 -o cluster-spec").json
    assert spec == {"worker": ["10.0.0.5:8471", "host-b:8470", "[fd00::1]:9"]}


@pytest.mark.parametrize(
    "name", ["grpc://", "grpc://a:0", "grpc://a:x", "grpc://a,,b", "grpc://a;b", "grpc://a,a", "grpc://1.2.3"]
)
def test_bad_grpc_lists(tpuctl, name):
    tpuctl.fails(2, "resolve", name)
