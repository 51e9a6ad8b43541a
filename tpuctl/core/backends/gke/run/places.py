"""Which container of which pod each of a workload's ranks has."""

import re
from typing import NamedTuple

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.objects import Workload
from tpuctl.core.backends.gke.pods import Pod
from tpuctl.core.inputs.fields import Field

NOWHERE = ("no pod", "no address")  # in place of a rank's name and address


class Place(NamedTuple):
    """Where a rank runs."""

    pod: Pod
    container: str

    @property
    def uid(self) -> str:
        return self.pod.record["metadata"]["uid"].text()

    @property
    def address(self) -> str:
        return self.pod.record["status"]["podIP"].optional_text() or NOWHERE[1]

    @property
    def status(self) -> Field:
        """The container's."""
        statuses = self.pod.record["status"]["containerStatuses"]
        return next(
            (each for each in statuses.items() if each["name"].value == self.container), statuses.with_value({})
        )

    @property
    def last_mark(self) -> re.Match[str] | None:
        """Our wrapper leaves its command's status and reason in the container's status too."""
        return re.search(r": ended (\d+) (\S+)$", self.status["state"]["terminated"]["message"].optional_text() or "")

    @property
    def is_running(self) -> bool:
        return self.status["state"]["running"].value is not None and not self.pod.has_ended


def places_in(workload: Workload, parts: tuple[str, ...] = ()) -> list[Place | None]:
    """By rank, whatever the pods are doing. Of several pods with one number, a live one counts, and then the newest."""
    places: list[Place | None] = []
    for group in (each for each in workload.pod_groups if each.own_parts[: len(parts)] == parts):
        by_number = dict(sorted(group.pods, key=lambda each: (each[1].is_live, created(each[1].record))))
        for number in range(pod_groups.pod_count(group, workload.hardware(group))):
            pod = by_number.get(number)
            containers = (pod or group.template).containers
            places += [Place(pod, each["name"].text()) if pod else None for each in containers]
    if not places:
        workload.reports(parts)  # which says what there is instead
    return places


def created(record: Field) -> str:
    return record["metadata"]["creationTimestamp"].optional_text() or ""
