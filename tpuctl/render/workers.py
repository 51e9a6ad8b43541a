"""A cluster as a table, a document, launch settings, or a list of hosts for ssh and Ansible."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tpuctl.core.base.errors import InputError, counted, quoted
from tpuctl.core.base.messages import warn
from tpuctl.core.cluster.launch import launch_environment, tf_config, without_unsetting
from tpuctl.core.cluster.model import Cluster, Tpu, is_healthy
from tpuctl.core.cluster.saved import cluster_document
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.render.colours import BAD, GOOD, PHASES, styled
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines, printable
from tpuctl.render.variables import dotenv_lines, shell_lines

_HEADINGS = ("rank", "slice", "name", "worker", "internal_ip", "external_ip", "port", "host")
_GITLAB_BYTES = 5 * 1024
# Ansible has variables of its own for these, which other parts of it read too.
_ANSIBLE_VARIABLES = {"user": "ansible_user", "port": "ansible_port"}


class ClusterView(NamedTuple):
    """The cluster, and the options that say how to show it."""

    cluster: Cluster
    rank: int | None
    framework: str
    self_contained: bool
    external: bool
    job_name: str
    megascale_port: int | None
    inherited: Mapping[str, str]  # the environment that launch settings will be added to
    logins: Mapping[int, Sequence[tuple[str, str]]]  # by rank, the settings with which ssh reaches a worker


def table(view: ClusterView, screen: Screen) -> str:
    cluster = view.cluster
    cluster.check_whole()
    headings = _HEADINGS if any(worker.name for worker in cluster.workers) else _HEADINGS[:-1]
    rows = [
        (worker.rank, index, tpu.name, worker.worker, worker.internal_ip, worker.external_ip, worker.port, worker.name)
        for index, tpu in enumerate(cluster.slices)
        for worker in tpu.workers
    ]
    coordinator = f"coordinator {cluster.coordinator}"
    if cluster.this_rank is not None:
        coordinator += f"; this machine is rank {cluster.this_rank}"
    summaries = (_summary(tpu, screen) for tpu in cluster.slices)
    cells = (row[: len(headings)] for row in rows)
    return lines([*summaries, coordinator]) + padded_table(headings, cells, screen, spare=("worker", "slice", "port"))


def document(view: ClusterView) -> dict[str, Any]:
    return cluster_document(view.cluster)


def health_style(health: str | None) -> str:
    return GOOD if is_healthy(health) else BAD


def _summary(tpu: Tpu, screen: Screen) -> str:
    """As much as is known of: `train: v5p-16 (2x2x2), 2 workers, demo/us-east5-a, READY, HEALTHY`."""
    hardware = " ".join(filter(None, (tpu.accelerator_type, tpu.topology and f"({tpu.topology})")))
    place = "/".join(filter(None, (tpu.project, tpu.zone)))
    size = counted(len(tpu.workers), "worker")
    if tpu.processes_per_host > 1:
        size += f" on {counted(len(tpu.hosts), 'host')}"
    facts = [printable(fact) for fact in (hardware, size, place) if fact]
    if tpu.state:
        facts.append(styled(printable(tpu.state), PHASES[tpu.phase], screen.colour))
    if tpu.health:
        facts.append(styled(printable(tpu.health), health_style(tpu.health), screen.colour))
    if tpu.worker_order == "assumed":
        facts.append("worker order assumed")
    return f"{printable(tpu.name)}: {', '.join(facts)}" if tpu.name else ", ".join(facts)


def cluster_spec(view: ClusterView) -> str:
    return json.dumps(view.cluster.cluster_spec(view.job_name)) + "\n"


def tf_config_json(view: ClusterView) -> str:
    return json.dumps(tf_config(view.cluster, view.rank, job_name=view.job_name)) + "\n"


def env(view: ClusterView) -> str:
    return shell_lines(_variables(view))


def dotenv(view: ClusterView) -> str:
    text = dotenv_lines(without_unsetting(_variables(view), view.framework, view.inherited))
    if len(text.encode()) > _GITLAB_BYTES:
        warn(f"this is {len(text.encode()):,} bytes, and GitLab takes a dotenv report of 5 KB at most by default")
    return text


def _variables(view: ClusterView) -> Variables:
    return launch_environment(
        view.cluster,
        view.rank,
        framework=view.framework,
        self_contained=view.self_contained,
        megascale_port=view.megascale_port,
        job_name=view.job_name,
        inherited=view.inherited,
    )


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
