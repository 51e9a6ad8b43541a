"""Searching a project's zones for a name."""

from collections import defaultdict

from tpuctl.core.cluster.sources.tpu_api import resources
from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import InputError, NotFoundError, TransientApiError
from tpuctl.core.inputs.fields import Field

SECONDS_FOR_A_HINT = 5.0  # for a search that only says where else a name is


class AllZones:
    """A project's nodes or queued resources, by name."""

    def __init__(self, page: resources.Page) -> None:
        self.unreachable = ", ".join(page.unreachable)
        self._by_name: dict[str, list[Field]] = defaultdict(list)
        for resource in page.resources:
            self._by_name[resources.short_name(resource)].append(resource)  # the rest is read only if it is asked for

    def zones_of(self, target: Target) -> list[str]:
        return sorted({str(resources.target_of(match).zone) for match in self._by_name.get(target.name, [])})

    def find(self, target: Target) -> Field:
        matches = self._by_name.get(target.name, [])
        if target.among:
            matches = [match for match in matches if resources.target_of(match).zone in target.among]
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause = f"{target} is in several zones: {', '.join(self.zones_of(target))}"
            raise InputError(cause, "Choose one with `zone`.")
        self.check_is_absent(str(target))
        raise not_found(target, " or ".join(target.among) or "any zone")

    def check_is_absent(self, what: str) -> None:
        """Not finding something shows that it is absent only if every zone could be searched."""
        if self.unreachable:
            cause = f"{what} was not found, but some zones could not be searched: {self.unreachable}"
            raise TransientApiError(cause, "Try again, or give `zone`.")


def not_found(target: Target, where: str) -> NotFoundError:
    return NotFoundError(
        f"{target} was not found in project {target.project}, in {where}",
        "`tpuctl list --all` shows every TPU within reach. On GKE, name a workload, as in jobset/NAME.",
    )
