"""The launch settings that join slices, and the ports on which the slices talk."""

from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster import MEGASCALE_PORT
from tpuctl.core.cluster.model import Cluster, Worker, host_port
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.runtime_vars import Variables

_LAST_PORT = 65535


def slice_count(cluster: Cluster) -> int:
    return cluster.member_of.slices if cluster.member_of else len(cluster.slices)


def megascale_variables(
    cluster: Cluster, slice_index: int, worker: Worker, port: int | None, states_one_slice: bool
) -> Variables:
    """For one slice they are unset, because stale ones make a job wait for others."""
    variables: Variables = dict.fromkeys(runtime_vars.MEGASCALE)
    member_of, count = cluster.member_of, slice_count(cluster)
    if count > 1 or states_one_slice:
        variables[runtime_vars.MEGASCALE_NUM_SLICES] = str(count)
        variables[runtime_vars.MEGASCALE_SLICE_ID] = str(member_of.slice_id if member_of else slice_index)
    if count > 1:
        per_host, host = cluster.slices[slice_index].processes_per_host, cluster.coordinator_host
        own, coordinators = _ports(cluster, worker, per_host, port)
        if own > _LAST_PORT:
            cause = f"the {per_host} processes of a host each need a port between slices, and {own} is past the last"
            raise InputError(cause, "Give a lower `megascale_port`.")
        is_one_port = per_host == 1 and own == coordinators
        variables[runtime_vars.MEGASCALE_COORDINATOR] = host if is_one_port else host_port(host, coordinators)
        variables[runtime_vars.MEGASCALE_PORT] = str(own)
    return variables


def _ports(cluster: Cluster, worker: Worker, per_host: int, given: int | None) -> tuple[int, int]:
    """The worker's, and the coordinator's. The processes of a host share an address, so they count up from one port."""
    place, member_of = worker.worker % per_host, cluster.member_of
    if given:
        return given + place, given
    if not (member_of and member_of.port):
        first = cluster.slices[0].workers[0].megascale_port or MEGASCALE_PORT
        return worker.megascale_port or MEGASCALE_PORT + place, first
    # Only this process's own variables are known, and its port may be no more than the coordinator's.
    this_place = (cluster.this_rank or 0) % per_host
    first_here = member_of.port if member_of.port == member_of.coordinator_port else max(1, member_of.port - this_place)
    return first_here + place, member_of.coordinator_port or first_here
