"""A cluster for the tools that run a command on each host: hosts, an ssh config, an Ansible inventory."""

import re
import shlex
from collections.abc import Sequence

from tpuctl.core.errors import InputError, quoted
from tpuctl.render.cluster.view import ClusterView
from tpuctl.render.text import lines

# Ansible has variables of its own for these, which other parts of it read too.
_ANSIBLE_VARIABLES = {"user": "ansible_user", "port": "ansible_port"}


def hosts(view: ClusterView) -> str:
    addresses = _addresses(view)
    return lines(addresses[host.rank] for tpu in view.cluster.slices for host in tpu.hosts)


def ssh_config(view: ClusterView) -> str:
    addresses = _addresses(view)
    return "\n".join(
        f"Host {name}-w{host.worker}\n  HostName {addresses[host.rank]}\n"
        + lines(f"  {keyword} {value}" for keyword, value in view.logins.get(host.rank, ()))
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
            + _ansible_login(view.logins.get(host.rank, ()))
            for host in tpu.hosts
        ]
        output.append("")
    return lines([*output, "[tpu:children]", *(f"slice_{index}" for index in range(len(view.cluster.slices)))])


def _ansible_login(settings: Sequence[tuple[str, str]]) -> str:
    """Ansible splits a host's line as a shell would, and then the arguments for ssh again."""
    variables: dict[str, str] = {}
    arguments = []
    for keyword, value in settings:
        if re.search(r"\{[{%#]", value):
            raise InputError(f"Ansible would take {quoted(value)} for a template", "Use a value with no {{ in it.")
        if name := _ANSIBLE_VARIABLES.get(keyword.lower()):
            variables.setdefault(name, value)
        else:
            arguments += ["-o", f"{keyword}={value}"]
    if arguments:
        variables["ansible_ssh_common_args"] = shlex.join(arguments)
    return "".join(f" {name}={shlex.quote(value)}" for name, value in variables.items())


def _addresses(view: ClusterView) -> list[str]:
    view.cluster.check_whole()
    return view.cluster.addresses(external=view.external)


def _names(view: ClusterView) -> list[str]:
    """For each slice, a word that neither file can read as syntax. If two are the same, all get their index."""
    names = [re.sub(r"^-|[^a-z0-9_-]", "_", (tpu.name or "tpu").lower()) for tpu in view.cluster.slices]
    return names if len(set(names)) == len(names) else [f"{name}-s{index}" for index, name in enumerate(names)]
