"""Resolving for other programs that log in: the cluster, with the ssh settings that we would use ourselves."""

from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.options import Setting, SshOptions
from tpuctl.core.usecases.resolve import Resolution


class Export(NamedTuple):
    cluster: Cluster
    uses_external_addresses: bool
    logins: dict[int, list[Setting]]  # by rank


def resolve_with_logins(query: TpuQuery, settings: Settings, ssh: SshOptions) -> Export:
    """With no SSH option there are no settings. The external route does not count as one: it only picks addresses."""
    resolution = Resolution(query, settings)
    complete = ssh.completed(settings)
    is_external = complete.ssh_route == "external"
    if (replace(complete, ssh_route=None) if is_external else complete) == SshOptions():
        return Export(resolution.cluster, is_external, {})
    from tpuctl.core.ssh.workers import SshWorkers  # which is slow to import
    from tpuctl.core.usecases.ssh import workers_of

    if not isinstance(workers := workers_of(resolution, ssh), SshWorkers):
        raise InputError("pods are reached through kubectl, so the settings of ssh do not apply", "Leave them out.")
    logins = {host.rank: workers.client.login_settings(host) for host in workers.hosts()}
    return Export(resolution.cluster, is_external, logins)
