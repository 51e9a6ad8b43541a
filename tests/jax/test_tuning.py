"""`tune_mesh`, on objects that pass for TPUs, and in several real processes on CPUs."""

import gc
import json
import sys
import time
import weakref
from dataclasses import replace

import jax
import pytest

import tpuctl.jax as ours
from tests.support import loaders, tuning
from tests.support.fake_devices import fake_devices, ids
from tpuctl.core import InputError, PlacementError, warnings_to
from tpuctl.jax.tuning import beats

NAMES = ("fsdp", "tensor")


class Steps:
    """Each candidate's step is slow, but for the one with the number `quick`."""

    def __init__(self, quick=None, failing=()):
        self.meshes, self._quick, self._failing = [], quick, failing

    def __call__(self, mesh):
        if mesh not in self.meshes:
            self.meshes.append(mesh)
        number = self.meshes.index(mesh)
        if number in self._failing:
            raise MemoryError("no room")
        return lambda: time.sleep(0 if number == self._quick else 0.01)


@pytest.fixture(autouse=True)
def steady_clock(monkeypatch):
    """Only sleeping moves it."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))


@pytest.fixture(autouse=True)
def quick_collections():
    """They would otherwise walk all that earlier tests have left."""
    gc.freeze()
    yield
    gc.unfreeze()


def tuned(steps, kind="v6e-16", shape=(4, 4), **options):
    return ours.tune_mesh(shape, NAMES, steps, **{"devices": fake_devices(kind)} | options)


def test_jaxs_mesh_is_first_and_stays_on_a_tie_and_all_keep_its_hosts():
    steps = Steps()
    mesh, jaxs = tuned(steps), jax.make_mesh((4, 4), NAMES, devices=fake_devices("v6e-16"))
    assert mesh == jaxs == steps.meshes[0] and len(steps.meshes) == 6
    assert all(
        (loaders.processes_of(each.devices) == loaders.processes_of(jaxs.devices)).all() for each in steps.meshes
    )


@pytest.mark.parametrize("quick", [1, 4])
def test_a_quicker_candidate_wins(quick):
    steps = Steps(quick)
    assert tuned(steps) == steps.meshes[quick]


def test_a_leader_must_win_twice():
    made = []

    def make_step(mesh):
        made.append(mesh)
        seconds = 0.02 if len(made) == 1 else 0.01  # the machines were cold
        return lambda: time.sleep(seconds)

    assert tuned(make_step, candidates=2) == made[0] and made[2:] == made[:2]


@pytest.mark.parametrize(
    ("times", "expected"),
    [([0.9] * 7, True), ([0.995] * 7, False), ([0.7, 0.8, 0.85, 0.9, 0.95, 1.0, 1.1], False), ([0.9] * 6 + [5], True)],
    ids=["a clear gain", "under 1%", "within the spread", "one outlier"],
)
def test_a_gain_must_be_beyond_the_noise(times, expected):
    assert beats(times, [1.0] * 7) == expected


def test_where_jax_refuses_the_hosts_are_those_of_make_mesh_unless_they_are_given_up():
    kept, free, usual = Steps(), Steps(), ours.make_mesh((16, 4), NAMES, devices=fake_devices("v6e-64"))
    assert tuned(kept, "v6e-64", (16, 4)) == usual and len(kept.meshes) > 2
    assert all(
        (loaders.processes_of(each.devices) == loaders.processes_of(usual.devices)).all() for each in kept.meshes
    )
    split = ours.originals.create_device_mesh((16, 4), fake_devices("v6e-64"), allow_split_physical_axes=True)
    assert ids(tuned(free, "v6e-64", (16, 4), keep_hosts=False).devices) == ids(split) and usual in free.meshes


def test_several_slices_cross_along_dcn():
    steps = Steps(1)
    mesh = tuned(steps, shape=(4, 8), devices=fake_devices("v6e-16", slices=2), dcn=(1, 2))
    assert mesh == steps.meshes[1] and [each.slice_index for each in mesh.devices[0]] == [0] * 4 + [1] * 4


def test_a_failure_leaves_out_only_that_candidate():
    steps, said = Steps(failing={0, 2}), []
    with warnings_to(said.append):
        assert tuned(steps) == steps.meshes[1]
    assert len(said) == 2 and "jax is left out, since it failed on process 0: MemoryError: no room" in said[0]
    with pytest.raises(PlacementError, match="failed on every candidate") as raised:
        tuned(Steps(failing=range(6)))
    assert isinstance(raised.value.__cause__, MemoryError)


@pytest.mark.parametrize("fails", [False, True])
def test_only_one_candidates_state_lives_at_a_time(fails):
    class State:
        def step(self):
            assert not fails or len(counts) == 1

    alive, counts = weakref.WeakSet(), []

    def make_step(mesh):
        counts.append(len(alive))
        alive.add(state := State())
        return state.step

    tuned(make_step)
    assert counts == [0] * 6


def test_a_restart_on_another_slice_does_not_tune_again(tpuctl):
    cache, steps, unused = tpuctl.folder / "new/tuned.json", Steps(3), Steps()
    first = tuned(steps, cache=cache)
    tuned(Steps(), "v5p-32", cache=cache)
    renumbered = [
        replace(each, id=15 - each.id, process_index=3 - each.process_index) for each in fake_devices("v6e-16")
    ]
    again = tuned(unused, devices=renumbered, cache=cache)
    assert [each.coords for each in again.devices.flat] == [each.coords for each in first.devices.flat]
    assert unused.meshes == [] and first == steps.meshes[3]
    saved = json.loads(cache.read_text())
    assert (saved["schema"], len(saved["tuned_meshes"])) == (1, 2)


def test_a_saved_mesh_that_would_move_rows_is_tuned_again(tpuctl):
    cache, steps = tpuctl.folder / "tuned.json", Steps()
    free = tuned(Steps(1), cache=cache, keep_hosts=False)
    assert tuned(steps, cache=cache) == steps.meshes[0] != free


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"loss": 1}', "not a file of tuned meshes"), ('{"schema": 2, "tuned_meshes": []}', "reads 1"), ('{"a', "notes")],
)
def test_another_file_is_never_overwritten(tpuctl, content, cause):
    path = tpuctl.write("notes.json", content)
    with pytest.raises(InputError, match=cause):
        tuned(Steps(), cache=path)
    assert path.read_text() == content


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tpuctl):
    steps, said = Steps(1), []
    with warnings_to(said.append):
        assert tuned(steps, cache=tpuctl.write("file", "") / "tuned.json") == steps.meshes[1]
    assert "was not saved" in said[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rounds": 2}, "at least 3"),
        ({"shape": (4, 8)}, "32 devices, but there are 16"),
        ({"dcn": (3, 1)}, "a factor of each"),
        ({"dcn": (2, 1)}, "crosses 2 slices"),
        ({"weights": {"fsbp": 1}}, "not an axis"),
    ],
)
def test_wrong_arguments(options, cause):
    with pytest.raises(InputError, match=cause):
        tuned(Steps(), **options)


def test_real_processes_give_one_answer_whatever_fails_on_one(tpuctl):
    tuning.check_one_answer(tpuctl, sys.executable, processes=2)


def test_devices_that_wait_for_a_failed_process_are_an_error_everywhere(tpuctl):
    tuning.check_stuck_step(tpuctl, sys.executable)
