"""A cluster as launch settings, for a shell, a CI system or TensorFlow."""

import json

from tpuctl.core.cluster.launch import launch_environment, tf_config, without_unsetting
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.messages import warn
from tpuctl.render.cluster.view import ClusterView
from tpuctl.render.variables import dotenv_lines, shell_lines

_GITLAB_BYTES = 5 * 1024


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
