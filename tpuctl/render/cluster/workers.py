"""A resolved cluster, for people and for launching."""

import json
from dataclasses import dataclass
from typing import Any

from tpuctl.core.cluster.launch import Environment, launch_environment, tf_config
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.errors import counted
from tpuctl.render.documents import SCHEMA
from tpuctl.render.text import lines, padded_table, printable
from tpuctl.render.variables import dotenv_lines, shell_lines

_SLICE_FIELDS = ("name", "project", "zone", "state", "health", "accelerator_type", "topology")


@dataclass(frozen=True)
class ClusterView:
    cluster: Cluster
    rank: int | None
    framework: str
    self_contained: bool
    external: bool
    job_name: str
    megascale_port: int | None
    colour: bool

    @property
    def environment(self) -> Environment:
        return launch_environment(
            self.cluster,
            self.rank,
            framework=self.framework,
            self_contained=self.self_contained,
            megascale_port=self.megascale_port,
            job_name=self.job_name,
        )


def table(view: ClusterView) -> str:
    cluster = view.cluster
    cluster.check_whole()
    rows = [
        (worker.rank, index, tpu.name, worker.worker, worker.internal_ip, worker.external_ip, worker.port)
        for index, tpu in enumerate(cluster.slices)
        for worker in tpu.workers
    ]
    this = f"; this machine is rank {cluster.this_rank}" if cluster.this_rank is not None else ""
    summary = lines([*map(_summary, cluster.slices), f"coordinator {cluster.coordinator}{this}"])
    headings = ("rank", "slice", "name", "worker", "internal_ip", "external_ip", "port")
    return summary + padded_table(headings, rows, view.colour)


def document(view: ClusterView) -> dict[str, Any]:
    cluster = view.cluster
    cluster.check_whole()
    slices = [
        {name: getattr(tpu, name) for name in _SLICE_FIELDS}
        | {"workers": [dict(vars(worker)) for worker in tpu.workers]}
        for tpu in cluster.slices
    ]
    this = {} if cluster.this_rank is None else {"this_rank": cluster.this_rank}
    return {"schema": SCHEMA, "master": cluster.master, "coordinator": cluster.coordinator, **this, "slices": slices}


def cluster_spec(view: ClusterView) -> str:
    return json.dumps(view.cluster.cluster_spec(view.job_name)) + "\n"


def tf_config_json(view: ClusterView) -> str:
    return json.dumps(tf_config(view.cluster, view.rank, job_name=view.job_name)) + "\n"


def env(view: ClusterView) -> str:
    return shell_lines(view.environment)


def dotenv(view: ClusterView) -> str:
    return dotenv_lines(view.environment)


def _summary(tpu: Tpu) -> str:
    facts = (
        " ".join(filter(None, (tpu.accelerator_type, tpu.topology and f"({tpu.topology})"))),
        counted(len(tpu.workers), "worker"),
        "/".join(filter(None, (tpu.project, tpu.zone))),
        tpu.state,
        tpu.health,
    )
    return printable((f"{tpu.name}: " if tpu.name else "") + ", ".join(filter(None, facts)))
