"""A cluster for the tools that run a command on each host: hosts, an ssh config, an Ansible inventory."""

import re

from tpuctl.render.cluster.view import ClusterView
from tpuctl.render.text import lines


def hosts(view: ClusterView) -> str:
    addresses = _addresses(view)
    return lines(addresses[host.rank] for tpu in view.cluster.slices for host in tpu.hosts)


def ssh_config(view: ClusterView) -> str:
    addresses = _addresses(view)
    return "\n".join(
        f"Host {name}-w{host.worker}\n  HostName {addresses[host.rank]}\n"
        for name, tpu in zip(_names(view), view.cluster.slices, strict=True)
        for host in tpu.hosts
    )


def ansible(view: ClusterView) -> str:
    """A group for each slice, and all of them in the group `tpu`."""
    addresses = _addresses(view)
    output = []
    for index, (name, tpu) in enumerate(zip(_names(view), view.cluster.slices, strict=True)):
        output.append(f"[slice_{index}]")
        output += [
            f"{name}-w{host.worker} ansible_host={addresses[host.rank]} "
            f"tpu_rank={host.rank} tpu_slice={index} tpu_worker={host.worker}"
            for host in tpu.hosts
        ]
        output.append("")
    return lines([*output, "[tpu:children]", *(f"slice_{index}" for index in range(len(view.cluster.slices)))])


def _addresses(view: ClusterView) -> list[str]:
    view.cluster.check_whole()
    return view.cluster.addresses(external=view.external)


def _names(view: ClusterView) -> list[str]:
    """For each slice, a word that neither file can read as syntax. If two are the same, all get their index."""
    names = [re.sub(r"^-|[^a-z0-9_-]", "_", (tpu.name or "tpu").lower()) for tpu in view.cluster.slices]
    return names if len(set(names)) == len(names) else [f"{name}-s{index}" for index, name in enumerate(names)]
