"""What tpuctl made on Compute Engine that is of no more use, for a listing: dead TPUs, and parts with no group."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.backends.compute import resources
from tpuctl.core.backends.compute.allocations import Reader, is_dead
from tpuctl.core.backends.compute.client import ComputeClient
from tpuctl.core.backends.compute.names import GROUPS, POLICIES, TEMPLATES
from tpuctl.core.backends.compute.ownership import PART_NAMES, Mark, mark_on
from tpuctl.core.backends.compute.slices import LEFTOVER
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.messages import detail
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.cluster import COMPUTE
from tpuctl.core.cluster.listing import ListedTpu
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision import OWNER_LABEL


class Part(NamedTuple):
    mark: Mark
    created: str | None


def marked_parts(client: ComputeClient, project: str, scopes: Sequence[str]) -> list[Part]:
    """Somebody who may not list them could not have made one."""

    def listed(where: tuple[str, str]) -> list[Part]:
        try:
            records = client.list_all(project, *where, f"name eq {PART_NAMES}").records
        except (AccessError, NotFoundError) as error:
            detail(f"leftover parts are not looked for: {error}")
            return []
        regional = (each for each in records if each["region"] and re.fullmatch(PART_NAMES, each["name"].text()))
        marks = ((mark_on(each, resources.resource_of(each, where[1])), each) for each in regional)
        return [Part(mark, record["creationTimestamp"].optional_text()) for mark, record in marks if mark]

    lists = [(scope, collection) for scope in scopes for collection in (TEMPLATES, POLICIES)]
    return [part for found in all_in_parallel(listed, lists) for part in found]


def leftover_rows(project: str, parts: Sequence[Part], groups: Sequence[Field]) -> list[ListedTpu]:
    """One for each slice of which only parts are there, under the name that `delete` takes."""
    marks = (mark_on(each, resources.resource_of(each, GROUPS)) for each in groups if each["description"])
    in_use = {mark.owner for mark in marks if mark}
    left = {(part.mark.name, part.mark.zone): part for part in parts if part.mark.owner not in in_use}
    return [
        ListedTpu(
            name=name,
            project=project,
            zone=zone,
            state=LEFTOVER,
            health=None,
            accelerator_type=None,
            topology=None,
            workers=0,
            spot=False,
            maintenance=None,
            labels=FrozenDict({OWNER_LABEL: part.mark.owner}),
            phase="gone",
            created=part.created,
            chips=0,
            dead=True,
            source=COMPUTE,
        )
        for (name, zone), part in left.items()
    ]


def with_deaths(client: ComputeClient, rows: Sequence[ListedTpu]) -> list[ListedTpu]:
    """Each of ours that is not ready is read as `delete` would read it."""

    def judged(row: ListedTpu) -> ListedTpu:
        try:
            found = Reader(client).at(Target(row.name, row.project, row.zone))
        except TpuctlError as error:
            detail(f"it is not known whether {row.name} is dead: {error}")
            return row
        is_over = any(is_dead(each) for each in found if each.status != "partial")
        return replace(row, dead=True, phase="gone") if is_over else row

    in_doubt = [row for row in rows if OWNER_LABEL in row.labels and row.phase != "ready"]
    return [row for row in rows if row not in in_doubt] + all_in_parallel(judged, in_doubt)
