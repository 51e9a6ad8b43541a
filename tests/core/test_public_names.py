"""What the library returns can be imported, listed, hashed and sent to another process."""

import copy
import dataclasses
import json
import os
import pickle
import sys
from collections.abc import Mapping
from contextlib import closing

import pytest

import tpuctl.core as library
from tests.support.cloud import node, pointing_at
from tests.support.command import ROOT
from tests.support.sysfs import add_chips


@pytest.fixture
def results(tpuctl, cloud):
    """One of everything, with every optional part filled in."""
    cloud.add(node("a", labels={"team": "vision"}))
    add_chips(tpuctl.folder / "sysroot", "0x006f", [0, 1, 2, 3])
    tpuctl.write("bad.json", {"num_replicas": 0})
    api = library.Settings(environ=os.environ | pointing_at(cloud))
    pod = {"TPU_WORKER_HOSTNAMES": "a", "TPU_HOST_BOUNDS": "1,1,1", "MEGASCALE_COORDINATOR_ADDRESS": "a"}
    pod = library.Settings(environ=os.environ | pod | {"MEGASCALE_NUM_SLICES": "2", "MEGASCALE_SLICE_ID": "0"})
    query, request = library.TpuQuery(names=["a"]), library.PlacementRequest(mesh={"a": 2, "b": 4}, weights={"a": 2})
    cluster, assignment = library.resolve(query, api), library.assign(library.find_slices("v6e-8"), request)
    program = library.read_program(ROOT / "examples/step.hlo")
    timed = library.assign(library.find_slices("v6e-64"), library.PlacementRequest(program=program, baseline="xla"))
    cores = library.Cores()
    with (
        closing(library.OrdinalSelector()) as selector,
        open(tpuctl.folder / "sysroot/dev/vfio/3"),
    ):
        selecting = [library.CoreRequest(), cores.acquire(), cores.status(), selector.get_ordinal()]
    return [
        *(query, cluster, cluster.slices[0].accelerator(), library.resolve(None, pod), library.list_tpus(None, api)),
        *(request, assignment, *assignment.costs, *assignment.select(), *library.input_feeds(assignment, 8)),
        *(library.verify(ROOT / "examples/signature.yaml"), library.verify(tpuctl.folder / "bad.json")),
        *(timed, timed.step),
        *(library.plan(name, library.PlanRequest(types="v5p-8")) for name in ("deepseek2-16b", "qwen3.5-9b")),
        library.Settings(ROOT / "examples/config.yaml").config,
        *selecting,
    ]


def parts(value):
    yield value
    if dataclasses.is_dataclass(value):
        children = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        children = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else ()
    for child in children:
        yield from parts(child)


def test_every_type_that_is_returned_can_be_imported(results):
    kinds = {type(part) for result in results for part in parts(result) if not isinstance(part, Mapping)}
    ours = {kind for kind in kinds if kind.__module__.startswith("tpuctl")}
    assert len(ours) > 25 and [kind for kind in ours if getattr(library, kind.__name__, None) is not kind] == []


def test_values_are_frozen_all_the_way_down(results):
    for result in results:
        assert {result, pickle.loads(pickle.dumps(result)), copy.deepcopy(result)} == {result}
    mappings = [part for result in results for part in parts(result) if isinstance(part, Mapping)]
    for mapping in mappings:
        for change in (lambda each: each.update(a=1), lambda each: each.__setitem__("a", 1), lambda each: each.clear()):
            with pytest.raises(TypeError, match="frozen"):
                change(mapping)
    assert len(mappings) > 8


def test_frozen_mappings_still_serve_as_dicts(results):
    _, lease, status, _ = results[-4:]
    assert json.loads(json.dumps(lease.env)) == lease.env and ({} | lease.env)["TPUCTL_REQUEST_ID"] == "1"
    assert json.loads(json.dumps(dataclasses.asdict(status)))["counts"]["held"] == 1


def test_the_names_are_listed_before_any_is_loaded(tpuctl):
    script = "import json, sys, tpuctl.core as core; print(json.dumps([dir(core), list(sys.modules)]))"
    listed, loaded = tpuctl.program(sys.executable, "-c", script).json
    assert {"resolve", "Listing", "HostStatus", "AxisCost"} < set(listed) == set(library.__all__)
    assert [name for name in loaded if name.startswith("tpuctl.core.")] == []
