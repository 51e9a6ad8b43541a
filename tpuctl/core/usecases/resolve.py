"""Resolving: from a query to a cluster."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from tpuctl.core.backends.registry import Backends, are_workloads, runner_class, workload_runner_class
from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import GoneError, InputError, NotFoundError, NotReadyError, TpuctlError, blaming
from tpuctl.core.base.limits import MAX_FILES
from tpuctl.core.base.messages import Listener, ignore, listening, warn, warnings_to
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.resolver import choose_source, keep_trying, resolve_cluster
from tpuctl.core.cluster.source import Source
from tpuctl.core.cluster.targets import UNNAMED, Target, named_targets, targets_from_variables
from tpuctl.core.inputs.files import InputFile, read_file
from tpuctl.core.inputs.kinds import naming_wrong_kinds
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.jobs.runner import Runner, Sighting
    from tpuctl.core.jobs.workloads import WorkloadRunner
    from tpuctl.core.ssh.options import SshOptions

T = TypeVar("T")
_SECONDS_FOR_A_LOOK = 15


def resolve(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    progress: Listener | None = None,
    *,
    find_rank: bool = False,
) -> Cluster:
    """The workers of the TPUs that `query` names, or with no query, of this machine's own.

    `progress` hears of each change during a wait. `find_rank` fills in `this_rank` if this machine is one of the
    workers, which may take a request to the metadata server.
    """
    resolution, find_rank = Resolution(query, settings), arguments.flag("find_rank", find_rank)
    with listening(waiting=arguments.optional(arguments.function)("progress", progress)):
        return resolution.with_this_rank(resolution.cluster) if find_rank else resolution.cluster


class Resolution:
    """One query in progress. Its steps share one deadline, and standard input is read only once."""

    def __init__(self, query: TpuQuery | None, settings: Settings | None) -> None:
        self.query = arguments.instance_or_default("query", query, TpuQuery)
        self.settings = arguments.instance_or_default("settings", settings, Settings)
        self.deadline = Deadline(self.query.seconds)
        self.given_timeout = self.query.timeout
        self._backends = Backends(self.query, self.settings, self.deadline)

    @cached_property
    def files(self) -> list[InputFile]:
        paths = self.query.paths
        with blaming("from_file"):
            if len(paths) > MAX_FILES or paths.count("-") > 1:
                raise InputError(f"there may be {MAX_FILES} files at most, and standard input once", "Give fewer.")
            return [self.deadline.run(partial(read_file, path), f"reading {path}") for path in paths]

    @property
    def source(self) -> Source:
        return self._source_and_targets[0]

    @property
    def targets(self) -> list[Target]:
        return self._source_and_targets[1]

    @cached_property
    def cluster(self) -> Cluster:
        with naming_wrong_kinds(self.files, "resolve"):
            return self.find_cluster()

    def find_cluster(self) -> Cluster:
        query, (source, targets) = self.query, self._source_and_targets
        cluster = resolve_cluster(
            source, targets, self.deadline, wait=query.wait, require_healthy=query.require_healthy
        )
        warn(*cluster.notes)
        return cluster

    def look_again(self) -> "Sighting":
        from tpuctl.core.jobs.runner import Sighting

        names = list(dict.fromkeys(map(self.source.full_name, self.cluster.slices)))
        query = replace(self.query, names=names, queued_resource=False, wait=False, timeout=_SECONDS_FOR_A_LOOK)
        try:
            with warnings_to(ignore):  # they were given at the first look
                now = Resolution(query, self.settings).cluster.slices
        except (GoneError, NotFoundError) as error:
            return Sighting("gone", error)
        except NotReadyError as error:
            return Sighting("stopped" if any(tpu.phase == "stopped" for tpu in error.slices) else "pending", error)
        except TpuctlError as error:
            return Sighting(None, error)
        if replaced := [old for old, new in zip(self.cluster.slices, now, strict=False) if _differ(old, new)]:
            return Sighting("gone", GoneError(f"another TPU has the name {replaced[0].title} now"), is_replaced=True)
        last = max(filter(None, (tpu.last_maintenance for tpu in now)), default=None)
        return Sighting("ready", None, False, any(tpu.is_under_maintenance for tpu in now), last)

    def runner(self, ssh: "SshOptions | None") -> "Runner":
        """It is chosen from the target, so before any wait. Only a file has to be read to tell what it describes."""
        options = _checked_for_workers(ssh)
        sources = [tpu.source for tpu in self.cluster.slices] if self.files else [self.source.name]
        return runner_class(sources)(self, options)

    def workload_runner(self, ssh: "SshOptions | None") -> "WorkloadRunner | None":
        """None unless the query names a target that is a job by itself."""
        if self.query.paths or not are_workloads(named_targets(self.query, self.settings), self.query.source):
            return None
        options = _checked_for_workers(ssh)
        return workload_runner_class()(self, options)

    def planned_slices(self) -> Sequence[Tpu]:
        """The hardware that is asked for, where the query is about requests alone."""
        source, targets = self._source_and_targets
        return source.planned_slices(targets)

    def with_this_rank(self, cluster: Cluster) -> Cluster:
        if cluster.this_rank is not None:
            return cluster
        if len(cluster.workers) == 1:  # the settings of a lone worker are wanted wherever they are asked for
            return replace(cluster, this_rank=0)
        return self._keep_trying(lambda: self._backends.this_machine.placed_in(cluster))

    @cached_property
    def _source_and_targets(self) -> tuple[Source, list[Target]]:
        targets = self._keep_trying(self._targets)
        sources = self._backends.sources(targets, self.files)
        source = self._keep_trying(lambda: choose_source(sources, targets))
        for option in source.ignored_options(targets):
            if getattr(self.query, option):
                warn(f"`{option}` has no effect on {source.takes}")
        return source, targets

    def _keep_trying(self, step: Callable[[], T]) -> T:
        """For the steps before and after a wait, which may ask the metadata server."""
        return keep_trying(step, self.deadline) if self.query.wait else step()

    def _targets(self) -> list[Target]:
        targets = named_targets(self.query, self.settings)
        if not targets and not self.files:
            targets = targets_from_variables(self.query, self.settings, self._backends.this_machine.is_meant_by)
        return targets or [UNNAMED]


def _checked_for_workers(ssh: "SshOptions | None") -> "SshOptions":
    if os.name != "posix":
        raise InputError("reaching workers needs Linux or macOS", "On Windows, use WSL.")
    from tpuctl.core.ssh.options import SshOptions

    return arguments.instance_or_default("ssh", ssh, SshOptions)


def _differ(old: Tpu, new: Tpu) -> bool:
    """A slice of pods has no id, but a new pod has a new name."""
    return old.id != new.id if old.id else [each.name for each in old.workers] != [each.name for each in new.workers]
