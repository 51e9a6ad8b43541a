"""`resolve` as a library call."""

import os

import httplib2
import pytest
from google.oauth2.credentials import Credentials
from googleapiclient import discovery

import tpuctl.core as library
from tests.support.cloud import ZONE, node, pointing_at
from tpuctl.core import TpuQuery


def test_a_ready_service_or_credentials(cloud):
    for name in "ab":
        cloud.add(node(name))
    place = {"names": ["a", "b"], "project": "demo", "zone": ZONE}
    service = discovery.build("tpu", "v2", http=httplib2.Http(), client_options={"api_endpoint": cloud.url})
    cluster = library.resolve(TpuQuery(service=service, **place))
    assert library.launch_environment(cluster, 3)["MEGASCALE_SLICE_ID"] == "1"
    assert library.resolve(TpuQuery(credentials=Credentials("mine"), api_endpoint=cloud.url, **place)) == cluster
    assert [seen.headers.get("authorization") for seen in cloud.seen] == [None, None, "Bearer mine", "Bearer mine"]


def test_an_error_carries_each_slices_state_and_phase(cloud):
    states = {"a": "READY", "b": "PREEMPTED", "c": "STOPPED", "d": "REPAIRING"}
    for name, state in states.items():
        cloud.add(node(name, state=state))
    with pytest.raises(library.GoneError) as caught:
        library.resolve(TpuQuery(names=list(states)), library.Settings(environ=os.environ | pointing_at(cloud)))
    assert {tpu.name: tpu.state for tpu in caught.value.slices} == states
    assert [tpu.phase for tpu in caught.value.slices] == ["ready", "gone", "stopped", "pending"]


def test_hints_name_parameters_and_the_command_names_flags(tpuctl, cloud):
    cloud.add(node("a", state="CREATING"))
    with pytest.raises(library.NotReadyError) as caught:
        library.resolve(TpuQuery(names="a"), library.Settings(environ=os.environ | pointing_at(cloud)))
    assert caught.value.hint == "Try again later, or add `wait=True`."
    assert tpuctl.fails(5, "resolve a").endswith("hint: Try again later, or add --wait.\n")
