"""Resolving: from a query to a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from tpuctl.core import arguments
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.resolver import choose_source, patiently, resolve_cluster
from tpuctl.core.cluster.sources.base import Gatekeeper, Source
from tpuctl.core.cluster.sources.registry import Sources
from tpuctl.core.cluster.targets import UNNAMED, Target, named_targets, targets_from_variables
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import InputError, blaming
from tpuctl.core.inputs.files import InputFile, read_file
from tpuctl.core.inputs.kinds import naming_wrong_kinds
from tpuctl.core.limits import MAX_FILES
from tpuctl.core.messages import Listener, ignore, listener_or_ignore, warn
from tpuctl.core.settings import Settings

T = TypeVar("T")


def resolve(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    progress: Listener = ignore,
    *,
    find_rank: bool = False,
) -> Cluster:
    """The workers of the TPUs that `query` names, or with no query, of this machine's own.

    `progress` hears of each change during a wait. `find_rank` fills in `this_rank` if this machine is one of the
    workers, which may take a request to the metadata server.
    """
    query = arguments.instance_or_default("query", query, TpuQuery)
    settings = arguments.instance_or_default("settings", settings, Settings)
    resolution = Resolution(query, settings, listener_or_ignore("progress", progress))
    find_rank = arguments.flag("find_rank", find_rank)
    with naming_wrong_kinds(resolution.files, "resolve"):
        cluster = resolution.cluster()
    return resolution.with_this_rank(cluster) if find_rank else cluster


class Resolution:
    """One query in progress. Its steps share one deadline, and standard input is read only once."""

    def __init__(self, query: TpuQuery, settings: Settings, progress: Listener = ignore) -> None:
        self._query = query
        self._progress = progress
        self._settings = settings
        self.deadline = Deadline(query.seconds)
        self._sources = Sources(query, settings, self.deadline)

    @cached_property
    def files(self) -> list[InputFile]:
        paths = self._query.paths
        with blaming("from_file"):
            if len(paths) > MAX_FILES or paths.count("-") > 1:
                raise InputError(f"there may be {MAX_FILES} files at most, and standard input once", "Give fewer.")
            return [self.deadline.run(partial(read_file, path), f"reading {path}") for path in paths]

    @property
    def source_name(self) -> str | None:
        """Where it is known before the first look."""
        return self._source_and_targets[0].name

    def cluster(self) -> Cluster:
        source, targets = self._source_and_targets
        cluster = resolve_cluster(
            source,
            targets,
            self.deadline,
            wait=self._query.wait,
            require_healthy=self._query.require_healthy,
            progress=self._progress,
        )
        warn(*cluster.notes)
        return cluster

    def planned_slices(self) -> Sequence[Tpu]:
        """The hardware that is asked for, where the query is about requests alone."""
        source, targets = self._source_and_targets
        return source.planned_slices(targets)

    def gatekeeper(self, tpu: Tpu) -> Gatekeeper | None:
        return self._source_and_targets[0].gatekeeper(tpu)

    def with_this_rank(self, cluster: Cluster) -> Cluster:
        if cluster.this_rank is not None:
            return cluster
        if len(cluster.workers) == 1:  # the settings of a lone worker are wanted wherever they are asked for
            return replace(cluster, this_rank=0)
        return self._patiently(lambda: self._sources.this_machine.placed_in(cluster))

    @cached_property
    def _source_and_targets(self) -> tuple[Source, list[Target]]:
        targets = self._patiently(self._targets)
        sources = self._sources.in_order(targets, self.files)
        source = self._patiently(lambda: choose_source(sources, targets))
        for option in source.ignored_options(targets):
            if getattr(self._query, option):
                warn(f"`{option}` has no effect on {source.takes}")
        return source, targets

    def _patiently(self, step: Callable[[], T]) -> T:
        """For the steps before and after a wait, which may ask the metadata server."""
        return patiently(step, self.deadline, self._progress) if self._query.wait else step()

    def _targets(self) -> list[Target]:
        targets = named_targets(self._query, self._settings)
        if not targets and not self.files:
            targets = targets_from_variables(self._query, self._settings, self._sources.this_machine.is_meant_by)
        return targets or [UNNAMED]
