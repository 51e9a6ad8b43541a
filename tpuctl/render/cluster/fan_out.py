"""A cluster for the tools that run a command on each worker: hosts, an ssh config, an Ansible inventory."""

import re

from tpuctl.render.cluster.view import ClusterView
from tpuctl.render.text import lines


def hosts(view: ClusterView) -> str:
    return lines(_addresses(view))


def ssh_config(view: ClusterView) -> str:
    aliases = [
        f"{name}-w{worker.worker}"
        for name, tpu in zip(_names(view), view.cluster.slices, strict=True)
        for worker in tpu.workers
    ]
    return "\n".join(
        f"Host {alias}\n  HostName {address}\n" for alias, address in zip(aliases, _addresses(view), strict=True)
    )


def ansible(view: ClusterView) -> str:
    """A group for each slice, and all of them in the group `tpu`."""
    addresses = _addresses(view)
    output = []
    for index, (name, tpu) in enumerate(zip(_names(view), view.cluster.slices, strict=True)):
        output.append(f"[slice_{index}]")
        output += [
            f"{name}-w{worker.worker} ansible_host={addresses[worker.rank]} "
            f"tpu_rank={worker.rank} tpu_slice={index} tpu_worker={worker.worker}"
            for worker in tpu.workers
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
