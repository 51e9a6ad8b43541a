"""The library's edge: a wrong type or value is an InputError that names its parameter."""

import dataclasses
import inspect
from contextlib import closing

import pytest

import tpuctl.core as library
from tests.support.command import ROOT
from tpuctl.core import CoreRequest, Cores, InputError, OrdinalSelector, PlacementRequest, TpuQuery, find_slices

SLICES = find_slices("v6e-8")
PLACED = library.assign(SLICES)
CLUSTER = library.resolve(
    TpuQuery(names="grpc://a"), library.Settings(environ={"HOME": "/nonexistent", "NO_GCE_CHECK": "true"})
)
ON_LOOPBACK = TpuQuery(names="grpc://127.0.0.1")
# Each public function and constructor, with valid values for the parameters that it requires.
CALLABLES = [
    (library.resolve, {}),
    (library.list_tpus, {}),
    (library.launch_environment, {"cluster": CLUSTER}),
    (library.tf_config, {"cluster": CLUSTER}),
    (library.find_slices, {"accelerator_type": "v6e-8"}),
    (library.assign, {"slices": SLICES}),
    (library.compare, {"slices": SLICES}),
    (library.verify, {"path": ROOT / "examples/signature.yaml"}),
    (library.input_feeds, {"assignment": PLACED}),
    (library.replicate_attributes, {"assignment": PLACED}),
    (library.topology_proto, {}),
    (library.xla_proto, {}),
    (library.xla_text, {}),
    (library.run, {"request": library.JobRequest(command=["true"])}),
    (library.logs, {"query": ON_LOOPBACK}),
    (library.cancel, {"query": ON_LOOPBACK}),
    (library.doctor, {"query": ON_LOOPBACK}),
    (library.create, {"query": ON_LOOPBACK}),
    (library.delete, {"query": ON_LOOPBACK}),
    (library.JobRequest, {"command": ["true"]}),
    (library.SshOptions, {}),
    (library.TpuSpec, {}),
    (library.Settings, {}),
    (TpuQuery, {}),
    (PlacementRequest, {}),
    (CoreRequest, {}),
    (Cores, {}),
    (OrdinalSelector, {}),
    (CLUSTER.locate, {}),
    (CLUSTER.with_ports, {}),
    (CLUSTER.addresses, {}),
    (CLUSTER.cluster_spec, {}),
    (PLACED.select, {}),
    (PLACED.replicas_on, {}),
    (PLACED.device_id, {"replica": 0, "logical_core": 0}),
]


@pytest.mark.parametrize(("function", "valid"), CALLABLES, ids=[function.__name__ for function, _ in CALLABLES])
@pytest.mark.parametrize("wrong", [object(), 1j, [object()], {1: object()}], ids=["object", "complex", "list", "dict"])
def test_every_parameter_refuses_a_wrong_type_by_name(function, valid, wrong):
    for name in inspect.signature(function).parameters:
        with pytest.raises(InputError, match=f"`{name}"):
            function(**valid | {name: wrong})


def test_the_selectors_methods_do_too():
    cores = Cores("v6e-4")
    with closing(OrdinalSelector(accelerator_type="v6e-4")) as selector:
        methods = [cores.acquire, cores.preview, cores.release, selector.get_ordinal]
        for method, valid in [
            *((method, {}) for method in methods),
            (selector.dequeue, {"ordinal": 0, "request_id": 1}),
        ]:
            for name in inspect.signature(method).parameters:
                with pytest.raises(InputError, match=f"`{name}`"):
                    method(**valid | {name: object()})


def placing(**options):
    return lambda: library.assign(SLICES, PlacementRequest(**options))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("slices", lambda: library.assign([])),
        ("slices", lambda: library.assign("v6e-8")),
        ("count", lambda: find_slices("v6e-8", count=0)),
        ("count", lambda: find_slices("v6e-8", count=5000)),
        ("accelerator_type", lambda: find_slices("v6e-7")),
        ("topology", lambda: find_slices("v6e-8", "3x3")),
        ("topology", lambda: find_slices(topology="2x4")),
        ("replicas", placing(replicas=0)),
        ("replicas", placing(replicas=True)),
        ("replicas", placing(replicas=10**5000)),
        ("cores_per_replica", placing(cores_per_replica="2")),
        ("mesh", placing(mesh=8)),
        ("mesh", placing(mesh=())),
        ("mesh", placing(mesh={2, 4})),
        ("mesh", placing(mesh=(2, 0))),
        ("mesh", placing(mesh=(2, 2.5))),
        ("mesh", placing(mesh=(-1, -1))),
        ("mesh", placing(mesh={"a=b": 8})),
        ("mesh", placing(mesh="8,,")),
        ("allow_partial", placing(allow_partial="no")),
        ("strategy", placing(strategy="best")),
        ("prefer", placing(prefer="speed")),
        ("computation_shape", placing(computation_shape=(2, 2))),
        ("within_host", placing(within_host=3)),
        ("weights", placing(weights={"nobody": 1})),
        ("weights", placing(weights={"replica": float("nan")})),
        ("batch_size", lambda: library.input_feeds(PLACED, 0)),
        ("logical_core", lambda: PLACED.device_id(0, 1)),
        ("timeout", lambda: TpuQuery(timeout=0)),
        ("api_version", lambda: TpuQuery(api_version="v9")),
        ("from_file", lambda: library.resolve(TpuQuery(from_file="absent.json"))),
        ("path", lambda: library.verify("a\0b")),
        ("states", lambda: library.list_tpus(states="READY")),
        ("megascale_port", lambda: library.launch_environment(CLUSTER, megascale_port=70000)),
        ("ttl", lambda: CoreRequest(ttl=0)),
    ],
)
def test_a_wrong_value_names_its_parameter(name, call):
    with pytest.raises(InputError, match=f"`{name}") as caught:
        call()
    assert caught.value.hint


def test_a_token_given_as_credentials_is_not_repeated():
    with pytest.raises(InputError) as caught:
        TpuQuery(credentials="hidden")
    assert "hidden" not in str(caught.value)


def test_a_request_does_not_change_with_what_it_was_made_from():
    weights, names = {"replica": 2}, ["a"]
    request, query = PlacementRequest(weights=weights), TpuQuery(names=names)
    weights["replica"] = 9
    names.append("b")
    assert (request.weights, query.names) == ({"replica": 2}, ("a",))
    assert dataclasses.replace(request) == request
