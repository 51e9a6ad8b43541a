"""Warnings leave by one route, and the library prints none of them."""

import logging
import os
import sys

import pytest

import tpuctl.core as library
from tests.support.cloud import node, pointing_at
from tests.support.command import ROOT
from tpuctl.core import PlacementRequest, TpuQuery, find_slices, warnings_to


def placed(**options):
    return library.assign(find_slices("v6e-16"), PlacementRequest(**options))


CALLS = {
    "resolve": (lambda settings: library.resolve(TpuQuery(names="sick"), settings), "health TIMEOUT"),
    "find_slices": (lambda settings: find_slices(query=TpuQuery(names="sick"), settings=settings), "health TIMEOUT"),
    "list_tpus": (lambda settings: library.list_tpus(None, settings), "far-1 could not be reached"),
    "assign": (lambda _: placed(replicas=7), "regular groups were given up"),
    "compare": (lambda _: library.compare(find_slices("v6e-16"), PlacementRequest(replicas=7)), "given up"),
    "verify": (lambda _: library.verify(ROOT / "examples/signature.yaml"), "no wraparound is assumed"),
    "topology_proto": (lambda _: library.topology_proto(placed()), "host order is assumed"),
    "replicate_attributes": (lambda _: library.replicate_attributes(placed()), "host order is assumed"),
    "input_feeds": (lambda _: library.input_feeds(placed()), "host order is assumed"),
}


@pytest.fixture
def settings(cloud):
    cloud.add(node("sick", health="TIMEOUT"))
    cloud.unreachable = ["far-1"]
    return library.Settings(environ=os.environ | pointing_at(cloud))


@pytest.mark.parametrize("name", CALLS)
def test_each_warning_is_heard_once_by_a_listener_or_else_by_the_logger(settings, caplog, name):
    (call, expected), heard = CALLS[name], []
    with warnings_to(heard.append):
        call(settings)
    assert len(heard) == 1 and expected in heard[0] and caplog.record_tuples == []
    call(settings)
    assert [each for each in caplog.record_tuples if each[0] == "tpuctl"] == [("tpuctl", logging.WARNING, heard[0])]


def test_find_slices_still_takes_a_listener_of_its_own(settings):
    heard = []
    find_slices(query=TpuQuery(names="sick"), settings=settings, warn=heard.append)
    assert len(heard) == 1 and "TIMEOUT" in heard[0]


def test_a_program_that_has_not_asked_for_them_prints_nothing(tpuctl):
    script = "from tpuctl.core import *; print(len(assign(find_slices('v6e-16'), PlacementRequest(replicas=7)).notes))"
    result = tpuctl.program(sys.executable, "-W", "error", "-c", script)
    assert (result.out, result.err) == ("1\n", "")


def test_each_kind_goes_to_the_innermost_block_that_takes_it(cloud):
    cloud.add(node("a", state="CREATING"), node("a", health="TIMEOUT"))
    outer, inner, waits = [], [], []
    with library.listening(warning=outer.append, waiting=outer.append, detail=outer.append), warnings_to(inner.append):
        library.resolve(
            TpuQuery(names="a", wait=True), library.Settings(environ=os.environ | pointing_at(cloud)), waits.append
        )
    assert "CREATING" in waits[0] and "TIMEOUT" in inner[0] and len(waits + inner) == 2
    assert any("TPUCTL_PROJECT" in line for line in outer) and not set(outer) & {*waits, *inner}
