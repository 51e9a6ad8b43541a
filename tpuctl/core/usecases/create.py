"""Creating: making sure that a TPU exists, or showing what that would send."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from tpuctl.core.backends.registry import BACKENDS, Backends, are_workloads, taken_apart
from tpuctl.core.backends.secrets import redacted
from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, ApiError, InputError, TpuctlError, command
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.targets import named_targets, with_alias
from tpuctl.core.gcp.names import ANY_ZONE, checked_project, checked_zones, is_one_zone
from tpuctl.core.provision import MINUTES_FOR_A_WAIT
from tpuctl.core.provision.driver import Driver, NameLock, RunJob, drive, seconds_for_an_action
from tpuctl.core.provision.order import checked_orders
from tpuctl.core.provision.provider import (
    Allocation,
    Ask,
    Choice,
    Delete,
    Look,
    Provider,
    Seen,
    Unread,
    Write,
    zones_command,
)
from tpuctl.core.provision.providers import Providers
from tpuctl.core.provision.search import zones_to_try
from tpuctl.core.provision.supervisor import acquiring, machine
from tpuctl.core.provision.supervisor.state import Goal, State
from tpuctl.core.settings import Settings
from tpuctl.core.settings.tpu_spec import TpuSpec
from tpuctl.core.ssh.login import first_login
from tpuctl.core.ssh.options import SshOptions

_SECONDS_FOR_ANOTHER_API = 5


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
    """Making it checks the orders, and sends nothing. `spec` outranks that of an alias.

    `goal` gets its choices and its timeout only once it is known which zones offer each type.
    """

    def __init__(
        self,
        query: TpuQuery,
        spec: TpuSpec,
        settings: Settings,
        until: Literal["queued", "ready", "job-done"],
        ssh: SshOptions | None = None,
    ) -> None:
        targets = named_targets(query, settings)
        if len(targets) != 1:
            raise InputError(f"one name is needed, not {len(targets)}", "For a multislice, give one with `slices`.")
        if are_workloads(targets, query.source):
            hardware = ["-t", spec.accelerator_type or "TYPE"]
            hardware += ["--topology", spec.topology] if spec.topology else []
            hardware += ["--slices", str(spec.slices)] if spec.slices else []
            words = "run", targets[0].name, "--create", *hardware, "--image", "IMAGE", "--", "COMMAND"
            hint = f"{command('tpuctl', *words)} submits one, with its command."
            raise InputError("a workload on GKE is a job, and is not made by itself", hint)
        (target, source), spec = taken_apart(targets[0]), with_alias(spec, query, settings)
        self._query, self._settings, self._ssh = query, settings, ssh or SshOptions()
        self._backends = backends = backends_for(replace(query, source=query.source or source), settings)
        project = checked_project(target.project or backends.default_place.project)
        places = target.among or checked_zones(target.zone or backends.default_place.zones).split(",")
        self.orders = checked_orders(target.name, project, places, spec)
        # Where no source has a type, the first says why not.
        makers = [(backends.makers_of(order.size) or backends.makers)[0] for order in self.orders]
        self._choices = [
            backends.provider(maker, self.orders).check(order, waits=until != "queued")
            for maker, order in zip(makers, self.orders, strict=True)
        ]
        self.goal = Goal(
            choices=(),
            until=until,
            run_id=new_run_id(),
            timeout=0,
            valid_for=spec.valid_for,
            term=spec.flex_start,
            recovers_without_end=query.timeout is None,
            waiter=NameLock.mark(settings),
        )
        self.driver: Driver | None = None  # whose state says how far it has come, whatever ended it
        self.has_found_it_ready = False  # in a dry run

    def run(self, run_job: RunJob | None = None) -> State:
        providers, order = self._prepare(is_dry=False), self.orders[0]
        with closing(NameLock(order.project, order.name, self._settings)) as lock:
            state = machine.start(self.goal, time.monotonic(), lock.pending_zone())
            self.driver = Driver(state, providers, lock=lock, run_job=run_job)
            drive([self.driver])
        return self.driver.state

    def dry_run(self) -> tuple[Write, ...]:
        """The writes that would be sent if no zone had a TPU to give. It reads, and so finds what is in the way."""
        providers, goal = self._prepare(is_dry=True), self.goal
        seen = providers.find(Look(goal.target, goal.zones), seconds_for_an_action(goal.timeout))
        if isinstance(seen, Unread):
            if not isinstance(seen.error, (AccessError, ApiError)):
                raise seen.error
            warn(f"the name is taken to be free, since the API could not be read: {seen.error}")
            seen = Seen(())
        warn(*(f"{zone} would be passed over: {refusal.reason}" for (_, zone), refusal in seen.closed.items()))
        state = machine.start(goal, 0)._replace(known=seen.allocations)
        if allocation := acquiring.usable(state):
            news(f"{allocation.condition}, and would be used as it is")
            self.has_found_it_ready = allocation.status == "ready"
            return ()
        if obstacle := acquiring.obstacle(state):
            raise obstacle
        if len(goal.choices) > 1:
            news("each zone would be asked only after the one before it had failed, and been cleared")
        choices = (each for each in goal.choices if (each.target.source, each.zone) not in seen.closed)
        asks = (acquiring.ask_for(choice, goal, number, goal.timeout) for number, choice in enumerate(choices, 1))
        return shown_writes(providers, state.known, asks)

    def _prepare(self, *, is_dry: bool) -> Providers:
        sources = dict.fromkeys(choice.target.source for choice in self._choices)
        for source in () if is_dry else sources:
            self._backends.provider(source, self.orders).connect()  # before a key is made for nothing
        if any(BACKENDS[source].takes_key for source in sources):
            login = first_login(self._ssh, self._settings, may_make_key=not is_dry)
            self.orders = [replace(order, login=login) for order in self.orders]
        providers = {source: self._backends.provider(source, self.orders) for source in sources}
        choices = self._in_their_zones(providers)
        timeout = seconds_for_a_wait(self._query, (self.goal.valid_for or 0) * len(choices))
        self.goal = self.goal._replace(choices=choices, timeout=timeout)
        others = (source for source in self._backends.makers if source not in providers)
        return Providers(
            providers | {source: other for source in others if (other := self._if_it_has_the_name(source))}
        )

    def _in_their_zones(self, providers: Mapping[str, Provider]) -> tuple[Choice, ...]:
        places, seconds = self.orders[0].places, seconds_for_an_action(seconds_for_a_wait(self._query))
        offering: dict[Choice, Sequence[str]] = {}
        for source, provider in () if all(map(is_one_zone, places)) else providers.items():
            its = {
                each: order.size
                for each, order in zip(self._choices, self.orders, strict=True)
                if each.target.source == source
            }
            offering |= zip(its, provider.zones_offering(list(its.values()), places, seconds), strict=True)
        home = self._settings.get("zone") if places[0] == ANY_ZONE else None
        zones = {each: zones_to_try(places, offering.get(each, ()), home or "") for each in self._choices}
        if lacking := [
            f"{each.accelerator_type} from the source {each.target.source}" for each in zones if not zones[each]
        ]:
            where = "" if ANY_ZONE in places else f" of {' or '.join(places)}"
            cause = f"no zone{where} offers {' or '.join(lacking)}"
            if len(lacking) == len(zones):
                hint = f"{zones_command(next(iter(zones)))} shows where it is offered, and from which source."
                raise InputError(cause, hint)
            warn(cause)
        return tuple(each._replace(target=replace(each.target, zone=zone)) for each in zones for zone in zones[each])

    def _if_it_has_the_name(self, source: str) -> Provider | None:
        """For an API that nothing is asked of. A second TPU of the name would bill too, and pass for the first."""
        with suppress(TpuctlError):
            if self._backends.may_ask_unbidden(source):
                provider = self._backends.provider(source, self.orders)
                seen = provider.find(Look(self.goal.target, self.goal.zones), _SECONDS_FOR_ANOTHER_API)
                return provider if isinstance(seen, Seen) and seen.allocations else None
        return None


def shown_writes(providers: Providers, to_delete: Iterable[Allocation], asks: Iterable[Ask] = ()) -> tuple[Write, ...]:
    """Those of a dry run, without their secrets. What cannot be deleted in its present state has none."""
    actions: list[Ask | Delete] = [*(Delete(each, each.identity) for each in to_delete if each.removal), *asks]
    writes = (write for action in actions for write in providers.next_writes(action))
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
