"""What exists under a name, and why a request came to nothing, in terms that belong to no one API."""

import shlex
from typing import Literal, NamedTuple

from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import TpuctlError

# What the states of a request and its nodes come to:
#   new      the API has not said yet whether it will be had
#   waiting  it is in the queue
#   making   it was granted, and is being made
#   ready    every slice can be used
#   unwell   it was made, and may come back by itself: repair, maintenance, or a slice that cannot be seen
#   stopped  it stays as it is until somebody starts it
#   unknown  its state is new to us or says too little, and so is a reason for nothing
#   dying    its machines are being taken away
#   dead     it will never run again, and holds quota
#   going    it is being deleted
Standing = Literal["new", "waiting", "making", "ready", "unwell", "stopped", "unknown", "dying", "dead", "going"]
LIVE: tuple[Standing, ...] = ("new", "waiting", "making", "ready", "unwell")
OVER: tuple[Standing, ...] = ("dying", "dead", "going")


class Refusal(NamedTuple):
    """Why a change was not made. With an `error`, asking again or elsewhere would not help."""

    reason: str
    error: TpuctlError | None = None
    is_regional: bool = False  # it holds for the region's other zones too


class Holding(NamedTuple):
    """A queued resource with its nodes, or a node by itself, as it was at one look."""

    target: Target
    standing: Standing
    state: str  # in the API's own words
    identity: str  # which tells it from an earlier one of its name
    removal: Literal["plain", "forced"] | None = None  # how it can be deleted in this state, if it can
    nodes: tuple[Target, ...] = ()
    hardware: str = ""  # for people
    token: str | None = None  # from its ownership label, which only what tpuctl made has
    give_back: str | None = None  # from the label that names the command which is to give it back
    by_person: bool = False  # a person ended it, and not the service
    failure: Refusal | None = None  # why a request failed
    has_survivors: bool = False  # it is dead as a whole, but some of its slices are not
    differences: tuple[str, ...] = ()  # from what is wanted
    part_of: Target | None = None  # the queued resource that a node came from

    def __str__(self) -> str:
        return f"{self.target} in {self.target.zone}"

    @property
    def zone(self) -> str:
        return str(self.target.zone)

    @property
    def condition(self) -> str:
        return f"{self} is {self.state}"

    @property
    def deleting_command(self) -> str:
        return deleting_command(self.part_of or self.target)


def deleting_command(target: Target) -> str:
    name, project, zone = (shlex.quote(str(word)) for word in (target.name, target.project, target.zone))
    return f"`tpuctl delete {name} --project {project} --zone {zone}`"


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
