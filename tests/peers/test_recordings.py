"""The recorders still give what tests/data holds."""

import pytest

from tests.recording.answers import RECORDERS
from tests.support.command import recorded
from tests.support.peers import needs_libtpu, needs_recorded_jax


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("slices.jsonl", marks=needs_libtpu),
        "tensorflow_assignments.jsonl",
        "wire.jsonl",
        "architectures.jsonl",
        pytest.param("meshes.jsonl", marks=needs_recorded_jax),
        pytest.param("step_times.jsonl", marks=needs_recorded_jax),
    ],
)
def test_recording_again_changes_nothing(tpuctl, name):
    assert RECORDERS[name](tpuctl, recorded(name)) == recorded(name)
