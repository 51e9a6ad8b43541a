"""Deleting: finding exactly what a name or `dead` stands for, and then seeing each of those to its 404."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from tpuctl.core.cluster.listing import ListedQueuedResource, dead_ones
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.tpu_api import resources
from tpuctl.core.cluster.sources.tpu_api.all_zones import SECONDS_FOR_A_HINT, AllZones
from tpuctl.core.cluster.sources.tpu_api.client import Change, TpuClient
from tpuctl.core.cluster.targets import Target, named_targets, not_a_name
from tpuctl.core.errors import InputError, TpuctlError
from tpuctl.core.gcp.names import ALL_ZONES, checked_zone, is_resource_id
from tpuctl.core.lifecycle.driver import Driver, drive
from tpuctl.core.lifecycle.model import Holding
from tpuctl.core.lifecycle.supervisor import machine
from tpuctl.core.lifecycle.supervisor.signals import Delete
from tpuctl.core.lifecycle.supervisor.state import Goal
from tpuctl.core.lifecycle.tpu_api import bodies
from tpuctl.core.lifecycle.tpu_api.provider import Provider
from tpuctl.core.messages import warn
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.settings import Settings
from tpuctl.core.usecases.lifecycle.api import new_run_id, seconds_for_a_wait, sources_for


class Deletion:
    """With `dead`, it is of all that holds quota for nothing, and else of the query's names."""

    def __init__(self, query: TpuQuery, settings: Settings, listener: JobListener, *, dead: bool) -> None:
        self._query = query
        self._settings = settings
        self._listener = listener
        self._dead = dead
        self._version = bodies.api_version_for(None, query.api_version)
        self._sources = sources_for(query, settings, self._version)

    @cached_property
    def holdings(self) -> list[Holding]:
        """What would be deleted. A mistake in any name is found before anything is."""
        found = self._dead_ones() if self._dead else self._named_ones()
        return list({holding.identity: holding for holding in found}.values())

    def rehearse(self) -> list[Change]:
        for holding in self.holdings:
            if not holding.removal:
                self._listener.news(f"{holding.condition}, which would be waited out first")
        deletable = (holding for holding in self.holdings if holding.removal)
        return [bodies.deletion(Delete(holding, holding.identity), self._version) for holding in deletable]

    def carry_out(self) -> None:
        drivers = []
        for holding in self.holdings:
            target, run_id = holding.target, new_run_id()
            goal = Goal(
                name=target.name,
                project=str(target.project),
                zones=(holding.zone,),
                until="dead-deleted" if self._dead else "deleted",
                run_id=run_id,
                timeout=seconds_for_a_wait(self._query),
            )
            state = machine.start_deleting(goal, holding, time.monotonic())
            drivers.append(Driver(state, self._provider(target), self._listener))
        drive(drivers, self._listener)

    def _dead_ones(self) -> Iterator[Holding]:
        listing = self._sources.tpu_api.listing()
        warn(*listing.notes)
        for row in dead_ones(listing):
            target = Target(row.name, row.project, checked_zone(str(row.zone)), isinstance(row, ListedQueuedResource))
            if is_resource_id(row.name):
                yield from (each for each in self._at(target) if each.target == target and each.standing == "dead")

    def _named_ones(self) -> Iterator[Holding]:
        found = [holding for target in named_targets(self._query, self._settings) if (holding := self._find(target))]
        named = {holding.target for holding in found}
        for holding in found:
            whole = holding.part_of and next((each for each in self._at(holding.part_of) if each.target.queued), None)
            # A slice that is deleted by itself takes the others with it, and leaves its request holding the quota.
            if whole and whole.target not in named and not named.issuperset(whole.nodes):
                cause = f"{holding.target} is one of the {len(whole.nodes)} slices of {whole.target}"
                raise InputError(cause, f"They go together: {whole.deleting_command} deletes them all.")
            yield whole or holding

    def _find(self, given: Target) -> Holding | None:
        if not is_resource_id(given.name):
            hint = "Give the name of a node or a queued resource. Use gcloud or kubectl for Compute Engine and GKE."
            raise InputError(str(not_a_name(given.name)), hint)
        target = self._sources.default_place.placed(given)
        zones = target.among or (self._zones_with(target) if target.zone == ALL_ZONES else [str(target.zone)])
        found = [each for zone in zones for each in self._at(replace(target, zone=checked_zone(zone)))]
        if target.queued:
            found = [each for each in found if each.target.queued]
        elif target.is_full_name:
            found = [each for each in found if not each.target.queued] or [
                each for each in found if each.removal != "plain" and each.nodes == (target,)
            ]
        if len(found) > 1:
            cause = f"several have the name {target.name}: {', '.join(each.target.full_name for each in found)}"
            raise InputError(cause, "Give one of these full names, or `zone`.")
        if not found:
            self._say_it_is_gone(target, zones)
        return found[0] if found else None

    def _say_it_is_gone(self, target: Target, zones: Sequence[str]) -> None:
        """A wrong zone must not pass for a TPU that is gone."""
        self._listener.news(f"nothing in {' or '.join(zones) or 'any zone'} has the name {target.name}")
        with suppress(TpuctlError):
            if zones and (others := set(self._zones_with(target, SECONDS_FOR_A_HINT)) - set(zones)):
                warn(f"there is one named {target.name} in {', '.join(sorted(others))}, which is left: see `zone`")
        if not (target.queued or target.is_full_name) and (found := self._sources.zones_on_compute(target)):
            warn(f"Compute Engine has a TPU named {target.name} in {', '.join(found)}, which only gcloud deletes")

    def _zones_with(self, target: Target, seconds: float | None = None) -> list[str]:
        everywhere = Place(str(target.project), ALL_ZONES)
        pages = [self._client.list_all(everywhere, queued=queued, seconds=seconds) for queued in (False, True)]
        search = AllZones(resources.joined(pages))
        if not (zones := search.zones_of(target)):
            search.check_is_absent(target.name)
        return zones

    def _at(self, target: Target) -> list[Holding]:
        provider = self._provider(target)
        provider.allow(seconds_for_a_wait(self._query))
        return provider.holdings_in(str(target.zone))

    def _provider(self, target: Target) -> Provider:
        return Provider(self._client, self._version, str(target.project), target.name)

    @property
    def _client(self) -> TpuClient:
        return self._sources.tpu_api.client
