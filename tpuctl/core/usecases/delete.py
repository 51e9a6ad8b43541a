"""Deleting: finding exactly what a name or `dead` stands for, and then waiting until each of those is gone."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import news
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.targets import named_targets
from tpuctl.core.provision.driver import Driver, drive, seconds_for_an_action
from tpuctl.core.provision.provider import Allocation, Choice, Provider, Resource, Write
from tpuctl.core.provision.providers import Providers
from tpuctl.core.provision.supervisor import machine
from tpuctl.core.provision.supervisor.state import Goal
from tpuctl.core.settings import Settings
from tpuctl.core.usecases import deletable
from tpuctl.core.usecases.create import backends_for, new_run_id, seconds_for_a_wait, shown_writes
from tpuctl.core.usecases.resolve import Resolution

if TYPE_CHECKING:
    from tpuctl.core.jobs.workloads import WorkloadRunner


class DeleteResult(NamedTuple):
    """What was deleted; or for a dry run, what would be, with the `requests`."""

    deleted: tuple[Resource, ...] = ()
    requests: tuple[Write, ...] = ()


def delete(
    query: TpuQuery,
    settings: Settings | None = None,
    *,
    dead: bool = False,
    dry_run: bool = False,
    confirm: Callable[[tuple[Resource, ...]], bool] | None = None,
) -> DeleteResult:
    """Delete the TPUs that `query` names, or all that are `dead`. A mistake in any name is found before that begins.

    Nobody is asked unless `confirm` is given. It gets a tuple of `Resource`, and must return true. Only those
    very TPUs are deleted, however long it takes to answer.
    """
    query = arguments.instance_of(TpuQuery)("query", query)
    settings = arguments.instance_or_default("settings", settings, Settings)
    dry_run, confirm = arguments.flag("dry_run", dry_run), arguments.optional(arguments.function)("confirm", confirm)
    if arguments.flag("dead", dead) == bool(query.names):
        raise InputError("give either names or `dead=True`", "Give one of them.")
    if not dead and (runners := _workload_runners(query, settings)):
        with ExitStack() as stack:
            return _delete_workloads([stack.enter_context(closing(each)) for each in runners], query, dry_run, confirm)
    backends, timeout = backends_for(query, settings), seconds_for_a_wait(query)
    providers, seconds = {name: backends.provider(name) for name in backends.makers}, seconds_for_an_action(timeout)
    named = {} if dead else deletable.find_named(backends, providers, named_targets(query, settings), seconds)
    found = deletable.find_dead(providers, seconds) if dead else [each for its in named.values() for each in its]
    allocations = list({each.identity: each for each in found}.values())
    resources = tuple(map(_resource, allocations))
    if dry_run:
        for allocation in allocations:
            if not allocation.removal:
                news(f"{allocation.condition}, which would be waited out first")
        result = DeleteResult(resources, shown_writes(Providers(providers), allocations))
    elif resources and confirm and not confirm(resources):
        return DeleteResult()
    else:
        if dead and not resources:
            news("nothing is dead")
        result = _delete_all(providers, allocations, timeout, dead=dead)
    if named:
        anywhere = backends_for(replace(query, source=None), settings) if query.source else backends
        names = (name for name in anywhere.makers if name in providers or anywhere.may_ask_unbidden(name))
        deletable.report_namesakes({name: anywhere.provider(name) for name in names}, named, must_be_gone=not dry_run)
    return result


def _delete_all(
    providers: Mapping[str, Provider], allocations: Sequence[Allocation], timeout: float, *, dead: bool
) -> DeleteResult:
    drivers = []
    for each in allocations:
        choice = Choice(each.hardware, each.whole)
        goal = Goal((choice,), "dead-deleted" if dead else "deleted", new_run_id(), timeout)
        its_own = Providers({each.target.source: providers[each.target.source]})
        drivers.append(Driver(machine.start_deleting(goal, each, time.monotonic()), its_own))
    drive(drivers)
    remaining = {each.identity for driver in drivers for each in driver.state.known}  # no longer dead, and so left
    return DeleteResult(tuple(_resource(each) for each in allocations if each.identity not in remaining))


def _workload_runners(query: TpuQuery, settings: Settings) -> list["WorkloadRunner"]:
    """One for each name, or none."""
    names = [query.names] if isinstance(query.names, str) else query.names
    runners = [Resolution(replace(query, names=name), settings).workload_runner(None) for name in dict.fromkeys(names)]
    if any(runners) and not all(runners):
        raise InputError("workloads cannot be deleted together with TPUs", "Give only one kind.")
    return list(filter(None, runners))


def _delete_workloads(
    runners: Sequence["WorkloadRunner"],
    query: TpuQuery,
    dry_run: bool,
    confirm: Callable[[tuple[Resource, ...]], bool] | None,
) -> DeleteResult:
    found = {}
    for runner in runners:
        if seen := runner.find():
            found[runner] = Resource(runner.name, *seen)
        else:
            news(f"there is no {runner.name}")
    resources = tuple(found.values())
    if dry_run:
        requests = ((runner.name, *runner.deletion()) for runner in found)
        return DeleteResult(resources, tuple(Write(name, "DELETE", path, {}, body) for name, path, body in requests))
    if resources and confirm and not confirm(resources):
        return DeleteResult()
    all_in_parallel(lambda runner: runner.delete(seconds_for_a_wait(query)), list(found))
    for runner in found:
        news(f"{runner.name} is deleted")
    return DeleteResult(resources)


def _resource(allocation: Allocation) -> Resource:
    state = f"{allocation.state}, in project {allocation.target.project}{allocation.with_its_parts}"
    description = f"{allocation}: {allocation.hardware}, {state}"
    return Resource(allocation.target.full_name, allocation.state, description)
