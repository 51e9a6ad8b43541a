"""Resolving for other programs that log in: the cluster, with the ssh settings that we would use ourselves."""

from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.cluster.model import Cluster
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.messages import Listener
from tpuctl.core.remote.ssh.options import Setting, SshOptions
from tpuctl.core.settings import Settings
from tpuctl.core.usecases.resolving import resolve


class Export(NamedTuple):
    cluster: Cluster
    uses_external_addresses: bool
    logins: dict[int, list[Setting]]  # by rank


def resolve_with_logins(query: TpuQuery, settings: Settings, ssh: SshOptions, progress: Listener) -> Export:
    """With no SSH option there are no settings. The external route does not count as one: it only picks addresses."""
    complete = ssh.completed(settings)
    is_external = complete.ssh_route == "external"
    if (replace(complete, ssh_route=None) if is_external else complete) == SshOptions():
        return Export(resolve(query, settings, progress), is_external, {})
    from tpuctl.core.usecases.workers.reaching import Pod  # which needs a POSIX system

    pod = Pod(query, settings, ssh, progress)
    logins = {machine.rank: pod.client.login_settings(machine) for machine in pod.machines()}
    return Export(pod.cluster, is_external, logins)
