"""Creating: making sure that a TPU exists, or showing what that would send."""

import time
from contextlib import closing
from functools import cached_property
from typing import Literal

from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.tpu_api.client import Change
from tpuctl.core.cluster.targets import alias_of, named_targets
from tpuctl.core.errors import AccessError, ApiError, InputError
from tpuctl.core.gcp.names import checked_project, checked_zones
from tpuctl.core.lifecycle.driver import Driver, Worker, drive
from tpuctl.core.lifecycle.order import checked_order
from tpuctl.core.lifecycle.supervisor import machine, seeking
from tpuctl.core.lifecycle.supervisor.signals import Delete
from tpuctl.core.lifecycle.supervisor.state import Goal, State
from tpuctl.core.lifecycle.tpu_api import bodies
from tpuctl.core.lifecycle.tpu_api.provider import Provider
from tpuctl.core.lifecycle.turn import Turn
from tpuctl.core.messages import warn
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.settings import Settings
from tpuctl.core.tpu_spec import TpuSpec
from tpuctl.core.usecases.lifecycle.api import new_run_id, seconds_for_a_wait, sources_for


class Creation:
    """Making it checks the order, and sends nothing. `spec` outranks that of an alias."""

    def __init__(self, query: TpuQuery, spec: TpuSpec, settings: Settings) -> None:
        targets = named_targets(query, settings)
        if len(targets) != 1:
            raise InputError(f"one name is needed, not {len(targets)}", "For a multislice, give one with `slices`.")
        (target,), (given,) = targets, [query.names] if isinstance(query.names, str) else query.names
        if alias := alias_of(given, settings):
            spec = spec.over(alias.spec)
        place = sources_for(query, settings, None).default_place
        project = checked_project(target.project or place.project)
        zones = target.among or checked_zones(target.zone or place.zones).split(",")
        self.order = checked_order(target.name, project, zones, spec)
        self._version = bodies.api_version_for(self.order, query.api_version)
        self._query = query
        self._settings = settings
        self._driver: Driver | None = None

    @property
    def state(self) -> State | None:
        """How far it has come, whatever ended it."""
        return self._driver.state if self._driver else None

    def goal(self, until: Literal["queued", "ready", "job-done"]) -> Goal:
        order = self.order
        return Goal(
            name=order.name,
            project=order.project,
            zones=order.zones,
            until=until,
            run_id=new_run_id(),
            timeout=seconds_for_a_wait(self._query, (order.spec.valid_for or 0) * len(order.zones)),
            is_queued=order.is_queued,
            valid_for=order.spec.valid_for,
            is_for_a_term=order.tier == "flex-start",
        )

    def pursue(self, goal: Goal, listener: JobListener, worker: Worker | None = None) -> State:
        provider = self._provider
        with closing(Turn(goal.project, goal.name, self._settings)) as turn:
            state = machine.start(goal, time.monotonic(), turn.zone_in_doubt())
            self._driver = Driver(state, provider, listener, turn=turn, worker=worker)
            drive([self._driver], listener)
        return self._driver.state

    def rehearse(self, goal: Goal, listener: JobListener) -> list[Change]:
        """The writes that would be sent if no zone had a TPU to give. It reads, and so finds what is in the way."""
        state = machine.start(goal, 0)
        try:
            state = state._replace(
                known=tuple(each for zone in goal.zones for each in self._provider.holdings_in(zone))
            )
        except (AccessError, ApiError) as error:
            warn(f"the name is taken to be free, since the API could not be read: {error}")
        if holding := seeking.usable(state):
            listener.news(f"{holding.condition}, and would be used as it is")
            return []
        if obstacle := seeking.obstacle(state):
            raise obstacle
        if len(goal.zones) > 1:
            listener.news("each zone would be asked only after the one before it had failed, and been cleared")
        dead = [holding for holding in state.known if holding.removal]
        asks = [seeking.ask_in(zone, goal, number, goal.timeout) for number, zone in enumerate(goal.zones, 1)]
        return [
            *(bodies.deletion(Delete(holding, holding.identity), self._version) for holding in dead),
            *(bodies.creation(self.order, ask, self._version) for ask in asks),
        ]

    @cached_property
    def _provider(self) -> Provider:
        client = sources_for(self._query, self._settings, self._version).tpu_api.client
        return Provider(client, self._version, self.order.project, self.order.name, self.order)
