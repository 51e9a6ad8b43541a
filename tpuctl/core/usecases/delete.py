"""Deleting: finding exactly what a name or `dead` stands for, and then waiting until each of those is gone."""

import time
from collections.abc import Callable
from typing import NamedTuple

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import news
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.targets import named_targets
from tpuctl.core.provision.driver import Driver, drive, seconds_for_an_action
from tpuctl.core.provision.provider import Allocation, Resource, Write
from tpuctl.core.provision.supervisor import machine
from tpuctl.core.provision.supervisor.state import Goal
from tpuctl.core.settings import Settings
from tpuctl.core.usecases.create import backends_for, new_run_id, seconds_for_a_wait, shown_writes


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

    `confirm` is shown what was found. Only those very TPUs are deleted, however long it takes to answer.
    """
    query = arguments.instance_of(TpuQuery)("query", query)
    settings = arguments.instance_or_default("settings", settings, Settings)
    dry_run, confirm = arguments.flag("dry_run", dry_run), arguments.optional(arguments.function)("confirm", confirm)
    if arguments.flag("dead", dead) == bool(query.names):
        raise InputError("give either names or `dead=True`", "Give one of them.")
    backends, timeout = backends_for(query, settings), seconds_for_a_wait(query)
    provider, seconds, targets = backends.provider(), seconds_for_an_action(timeout), named_targets(query, settings)
    found = provider.find_dead(seconds) if dead else provider.find_named(targets, seconds)
    for target, allocation in zip(targets, found, strict=False):
        if allocation is None:
            backends.warn_if_undeletable(target)
    allocations = list({each.identity: each for each in found if each}.values())
    resources = tuple(map(_resource, allocations))
    if dry_run:
        for allocation in allocations:
            if not allocation.removal:
                news(f"{allocation.condition}, which would be waited out first")
        return DeleteResult(resources, shown_writes(provider, allocations))
    if dead and not resources:
        news("nothing is dead")
    if resources and confirm and not confirm(resources):
        return DeleteResult()
    drivers = []
    for each in allocations:
        goal = Goal(each.target, (each.zone,), "dead-deleted" if dead else "deleted", new_run_id(), timeout)
        drivers.append(Driver(machine.start_deleting(goal, each, time.monotonic()), provider))
    drive(drivers)
    remaining = {each.identity for driver in drivers for each in driver.state.known}  # no longer dead, and so left
    return DeleteResult(tuple(_resource(each) for each in allocations if each.identity not in remaining))


def _resource(allocation: Allocation) -> Resource:
    description = f"{allocation}: {allocation.hardware}, {allocation.state}, in project {allocation.target.project}"
    return Resource(allocation.target.full_name, allocation.state, description)
