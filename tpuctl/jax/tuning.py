"""`tune_mesh`: timing a few orders of the live devices with the caller's own step, and choosing one for all processes.

Only one candidate's step lives at a time, since a real model's state fills most of the memory. So the machines may have
changed between two candidates' timings, and the fastest must win twice: among all, and once more against the first.
"""

import gc
import hashlib
import itertools
import math
import os
import statistics
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, PlacementError, counted
from tpuctl.core.base.messages import warn
from tpuctl.core.placement.cost.figures import LEAST_GAIN
from tpuctl.core.placement.formats.saved.tuned import Place, read_tuned, save_tuned
from tpuctl.core.placement.mesh import default_axis_name, make_mesh
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.task import crossing_factors
from tpuctl.jax import originals
from tpuctl.jax.candidates import Candidate, Order, find_candidates, have_same_processes
from tpuctl.jax.devices import JaxDevice, slice_count, slice_of
from tpuctl.jax.ordering import LOG, Wanted, Weights, device_array
from tpuctl.jax.processes import FailedError, Processes

if TYPE_CHECKING:
    from tpuctl.core.usecases.programs import ProgramSource

_FEWEST_ROUNDS = 3  # from which a spread can be told


def tune_mesh(
    axis_shapes: Sequence[int],
    axis_names: Sequence[Any],
    make_step: Callable[[Any], Callable[[], Any]],
    *,
    axis_types: Any = None,
    devices: Sequence[JaxDevice] | None = None,
    dcn: Sequence[int] | None = None,
    weights: Weights | None = None,
    program: "ProgramSource | None" = None,
    keep_hosts: bool = True,
    candidates: int = 6,
    rounds: int = 7,
    cache: str | os.PathLike[str] | None = None,
    timeout: float = 1800,
) -> Any:
    """As `make_mesh`, but the order is the quickest of a few on the live devices. Every process must call it.

    `make_step(mesh)` returns a function that runs one step and returns its arrays. If the step donates its arguments,
    it must keep the new ones for its next call. `dcn` has each axis's factor that crosses slices. Up to `candidates`
    meshes are timed for `rounds` steps each, JAX's first. It stays unless another's median is lower by 1%, and by more
    than the sum of their interquartile ranges. One process that has the `cache` file is enough.

    A candidate that fails on any process is left out, and if all do, this raises `PlacementError`. Processes whose
    candidates differ raise `InputError`. A process waits `timeout` seconds for the others. After a failure inside a
    collective it waits 45 s plus ten times the longest step, and then raises `TpuctlError`; without
    `jax.distributed.initialize`, it can hang there instead.
    """
    arguments.function("make_step", make_step)
    sizes = arguments.sequence_of(arguments.positive_count)("axis_shapes", axis_shapes)
    most, rounds = arguments.positive_count("candidates", candidates), arguments.whole_number("rounds", rounds)
    if rounds < _FEWEST_ROUNDS:
        raise arguments.wrong_argument("rounds", f"at least {_FEWEST_ROUNDS}", rounds)
    if not arguments.number("timeout", timeout) > 0:
        raise arguments.wrong_argument("timeout", "some seconds", timeout)
    path = arguments.optional(arguments.path)("cache", cache)
    used = _first_devices(math.prod(sizes), devices)
    model = originals.make_mesh((1,) * len(sizes), axis_names, axis_types=axis_types, devices=used[:1])
    crossing, keep_hosts = live_dcn(sizes, dcn, used), arguments.flag("keep_hosts", keep_hosts)
    places = _Places(used)
    cache_key = {
        "sizes": list(sizes),
        "names": list(map(str, model.axis_names)),
        "dcn": list(crossing),
        "device_kind": used[0].device_kind,
        "bounds": places.bounds,
    }

    def as_mesh(order: Order) -> Any:
        return jax.sharding.Mesh(device_array(order, sizes), model.axis_names, axis_types=model.axis_types)

    def prepare() -> tuple[list[Candidate], Order | None]:
        from tpuctl.core.usecases.programs import read_program

        step = None if program is None else read_program(program)
        wanted = Wanted(sizes, crossing, model.axis_names, weights, step, keep_hosts)
        chosen = _distinct(wanted, used, most)
        saved = places.order(read_tuned(path, cache_key)) if path else None
        return chosen, saved if saved and (not keep_hosts or have_same_processes(saved, chosen[0].order)) else None

    def report(prepared: tuple[list[Candidate], Order | None]) -> list[Any]:
        chosen, saved = prepared
        digest = hashlib.sha256(repr(([places.of(each.order) for each in chosen], rounds)).encode()).hexdigest()
        return [digest, saved and places.of(saved)]

    processes = Processes(timeout)
    try:
        (chosen, _), reports = processes.together(prepare, report)
    except FailedError as failure:
        raise InputError(f"tune_mesh failed {failure}", failure.hint) from failure.__cause__
    if len({digest for digest, _ in reports}) > 1:
        cause = "the processes do not have the same candidates to time"
        raise InputError(cause, "Give each the same arguments, and the same versions of JAX and tpuctl.")
    order = places.order(next((saved for _, saved in reports if saved), None))
    if order:
        LOG.info("took the mesh from an earlier tuning")
    else:
        order = _Timing(processes, lambda each: make_step(as_mesh(each.order)), rounds).quickest(chosen).order
    if path:
        try:
            save_tuned(path, cache_key, places.of(order))
        except (OSError, InputError) as error:  # the job has its mesh, and the other processes go on with it
            warn(f"the tuned mesh was not saved in {path}, so a restart will tune again: {error}")
    return as_mesh(order)


def _first_devices(count: int, given: Sequence[JaxDevice] | None) -> list[JaxDevice]:
    devices = list(jax.devices() if given is None else given)
    if len(devices) < count:
        cause = f"the mesh has {counted(count, 'device')}, but there are {len(devices)}"
        raise InputError(cause, "Make its sizes multiply to the number of devices.")
    return devices[:count]


def live_dcn(sizes: Sequence[int], dcn: Sequence[int] | None, devices: Sequence[JaxDevice]) -> tuple[int, ...]:
    """Those of `dcn`, or else the leading axes cross the slices."""
    if dcn is None:
        mesh = make_mesh(list(map(default_axis_name, range(len(sizes)))), sizes)
        return crossing_factors(mesh, PlacementRequest(), slice_count(devices) if devices[0].platform == "tpu" else 1)
    factors = arguments.sequence_of(arguments.positive_count)("dcn", dcn)
    if len(factors) != len(sizes) or any(map(int.__mod__, sizes, factors)):
        raise arguments.wrong_argument("dcn", "a factor of each axis's size", dcn)
    return factors


def beats(times: Sequence[float], other: Sequence[float]) -> bool:
    """Whether the median is lower by 1%, and by more than the two ranges between the quartiles."""
    (low, median, high), (other_low, other_median, other_high) = map(statistics.quantiles, (times, other))
    return other_median - median > max(LEAST_GAIN * other_median, high - low + other_high - other_low)


def _distinct(wanted: Wanted, devices: Sequence[JaxDevice], most: int) -> list[Candidate]:
    """The first is the one that stays unless another beats it."""
    jaxs, ours, others = find_candidates(wanted, devices)
    # A timing must not choose between meshes on which a loader makes different batches.
    is_comparable = jaxs and (not wanted.keep_hosts or have_same_processes(jaxs.order, ours.order))
    chosen: dict[tuple[int, ...], Candidate] = {}
    for each in itertools.chain([jaxs] if jaxs and is_comparable else [], [ours], others):
        chosen.setdefault(tuple(map(id, each.order)), each)
        if len(chosen) == most:
            break
    return [
        each._replace(name=f"{each.name} {number}") if each.name == "other" else each
        for number, each in enumerate(chosen.values())
    ]


class _Places:
    """Where the devices are, which outlasts their ids: a new slice may number its devices and processes otherwise."""

    def __init__(self, devices: Sequence[JaxDevice]) -> None:
        self._at: dict[Place, JaxDevice]
        if devices[0].platform == "tpu":
            self._at = {(slice_of(each), *each.coords, each.core_on_chip): each for each in devices}
        else:
            self._at = {(number,): each for number, each in enumerate(sorted(devices, key=lambda each: each.id))}
        self._of = {id(device): place for place, device in self._at.items()}
        self.bounds = [max(column) + 1 for column in zip(*self._at, strict=True)]

    def of(self, order: Order) -> list[Place]:
        return [self._of[id(device)] for device in order]

    def order(self, places: Sequence[Sequence[int]] | None) -> Order | None:
        """None unless they are those of just these devices."""
        if places is None or sorted(map(tuple, places)) != sorted(self._at):
            return None
        return tuple(self._at[tuple(place)] for place in places)


class _Timing:
    """Every process sees the same times and the same failures, so all of them take the same way through this."""

    def __init__(self, processes: Processes, step_for: Callable[[Candidate], Any], rounds: int) -> None:
        self._processes = processes
        self._step_for = step_for
        self._rounds = rounds
        self._failure: FailedError | None = None

    def quickest(self, candidates: Sequence[Candidate]) -> Candidate:
        if len(candidates) == 1:
            LOG.info("timed nothing, since there is only one candidate")
            return candidates[0]
        timed = [(each, times) for each in candidates if (times := self._times(each))]
        while timed:
            (first, first_times), (fastest, times) = timed[0], min(timed, key=lambda each: statistics.median(each[1]))
            if not beats(times, first_times):
                return _announced(first)
            first_times, times = self._times(first), self._times(fastest)
            if first_times and times:
                return _announced(fastest if beats(times, first_times) else first)
            failed = [each.name for each, again in ((first, first_times), (fastest, times)) if not again]
            timed = [each for each in timed if each[0].name not in failed]
        failure = self._failure
        assert failure
        cause = f"the step failed on every candidate, and last {failure}"
        raise PlacementError(cause, "Check that `make_step` works on the mesh of `make_mesh`.") from failure.__cause__

    def _times(self, candidate: Candidate) -> list[float]:
        """Empty if it failed on any process."""
        self._failure = None  # its frames hold the last candidate's arrays
        gc.collect()
        try:
            step, _ = self._processes.together(lambda: arguments.function("make_step(mesh)", self._step_for(candidate)))
            times = self._processes.times(step, self._rounds)
        except FailedError as failure:
            self._failure = failure
            warn(f"the candidate {candidate.name} is left out, since it failed {failure}")
            return []
        LOG.info(
            "%s: a step takes %.4g s (%.4g to %.4g)", candidate.name, statistics.median(times), min(times), max(times)
        )
        return times


def _announced(winner: Candidate) -> Candidate:
    LOG.info("chose the candidate %s", winner.name)
    return winner
