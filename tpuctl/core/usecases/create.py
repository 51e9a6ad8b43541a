"""Creating: making sure that a TPU exists, or showing what that would send."""

import os
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Literal, NamedTuple

from tpuctl.core.backends.registry import Backends, are_workloads
from tpuctl.core.backends.secrets import redacted
from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, ApiError, InputError
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.targets import named_targets, with_alias
from tpuctl.core.gcp.names import checked_project, checked_zones
from tpuctl.core.provision import MINUTES_FOR_A_WAIT
from tpuctl.core.provision.driver import Driver, NameLock, RunJob, drive, seconds_for_an_action
from tpuctl.core.provision.order import checked_order
from tpuctl.core.provision.provider import Allocation, Ask, Delete, Look, Provider, Unread, Write
from tpuctl.core.provision.supervisor import acquiring, machine
from tpuctl.core.provision.supervisor.state import Goal, State
from tpuctl.core.settings import Settings
from tpuctl.core.settings.tpu_spec import TpuSpec


class CreateResult(NamedTuple):
    """The TPU's full name and its state; or for a dry run, only the `requests`."""

    name: str | None = None
    state: str | None = None
    requests: tuple[Write, ...] = ()


def create(
    query: TpuQuery, spec: TpuSpec | None = None, settings: Settings | None = None, *, dry_run: bool = False
) -> CreateResult:
    """Make sure that the TPU which `query` names exists, and if the query says to wait, that it is ready."""
    query = arguments.instance_of(TpuQuery)("query", query)
    spec = arguments.instance_or_default("spec", spec, TpuSpec)
    settings = arguments.instance_or_default("settings", settings, Settings)
    dry_run = arguments.flag("dry_run", dry_run)
    creation = Creation(query, spec, settings, "ready" if query.wait else "queued")
    if dry_run:
        return CreateResult(requests=creation.dry_run())
    held = creation.run().held
    assert held
    return CreateResult(held.target.full_name, held.state)


class Creation:
    """Making it checks the order, and sends nothing. `spec` outranks that of an alias."""

    def __init__(
        self, query: TpuQuery, spec: TpuSpec, settings: Settings, until: Literal["queued", "ready", "job-done"]
    ) -> None:
        backends, targets = backends_for(query, settings), named_targets(query, settings)
        if len(targets) != 1:
            raise InputError(f"one name is needed, not {len(targets)}", "For a multislice, give one with `slices`.")
        if are_workloads(targets, query.source):
            hint = "`tpuctl run NAME --create` submits one, with its command."
            raise InputError("a workload on GKE is a job, and is not made by itself", hint)
        (target,), spec = targets, with_alias(spec, query, settings)
        project = checked_project(target.project or backends.default_place.project)
        zones = target.among or checked_zones(target.zone or backends.default_place.zones).split(",")
        self.order = order = checked_order(target.name, project, zones, spec)
        self._provider = backends.provider(order)
        self._settings = settings
        self.goal = Goal(
            target=self._provider.check(),
            zones=order.zones,
            until=until,
            run_id=new_run_id(),
            timeout=seconds_for_a_wait(query, (spec.valid_for or 0) * len(zones)),
            valid_for=spec.valid_for,
            term=spec.flex_start,
            recovers_without_end=query.timeout is None,
        )
        self.driver: Driver | None = None  # whose state says how far it has come, whatever ended it
        self.has_found_it_ready = False  # in a dry run

    def run(self, run_job: RunJob | None = None) -> State:
        self._provider.connect()
        with closing(NameLock(self.order.project, self.order.name, self._settings)) as lock:
            state = machine.start(self.goal, time.monotonic(), lock.pending_zone())
            self.driver = Driver(state, self._provider, lock=lock, run_job=run_job)
            drive([self.driver])
        return self.driver.state

    def dry_run(self) -> tuple[Write, ...]:
        """The writes that would be sent if no zone had a TPU to give. It reads, and so finds what is in the way."""
        goal = self.goal
        seen = self._provider.find(Look(goal.target, goal.zones), seconds_for_an_action(goal.timeout))
        if isinstance(seen, Unread):
            if not isinstance(seen.error, (AccessError, ApiError)):
                raise seen.error
            warn(f"the name is taken to be free, since the API could not be read: {seen.error}")
        state = machine.start(goal, 0)._replace(known=() if isinstance(seen, Unread) else seen.allocations)
        if allocation := acquiring.usable(state):
            news(f"{allocation.condition}, and would be used as it is")
            self.has_found_it_ready = allocation.status == "ready"
            return ()
        if obstacle := acquiring.obstacle(state):
            raise obstacle
        if len(goal.zones) > 1:
            news("each zone would be asked only after the one before it had failed, and been cleared")
        asks = (acquiring.ask_in(zone, goal, number, goal.timeout) for number, zone in enumerate(goal.zones, 1))
        return shown_writes(self._provider, state.known, asks)


def shown_writes(provider: Provider, to_delete: Iterable[Allocation], asks: Iterable[Ask] = ()) -> tuple[Write, ...]:
    """Those of a dry run, without their secrets. What cannot be deleted in its present state has none."""
    actions: list[Ask | Delete] = [*(Delete(each, each.identity) for each in to_delete if each.removal), *asks]
    writes = (write for action in actions for write in provider.next_writes(action))
    return tuple(Write(*map(redacted, write)) for write in writes)


def backends_for(query: TpuQuery, settings: Settings) -> Backends:
    """Their deadline is for the settings and the credentials. It is started again for each action."""
    if query.paths:
        raise InputError("TPUs cannot be made or deleted with `from_file`", "A file only describes them: give a name.")
    return Backends(query, settings, Deadline(seconds_for_an_action(seconds_for_a_wait(query))))


def seconds_for_a_wait(query: TpuQuery, seconds_in_queues: float = 0) -> float:
    return query.timeout or 60 * MINUTES_FOR_A_WAIT + seconds_in_queues


def new_run_id() -> str:
    return os.urandom(8).hex()
