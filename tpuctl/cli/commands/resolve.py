"""The command `tpuctl resolve`: a TPU's workers, or one worker's launch settings."""

import os
from contextlib import nullcontext

import click

from tpuctl.cli import values
from tpuctl.cli.base import FINDING, Command, Invocation, common_options, options
from tpuctl.cli.options import (
    api_options,
    format_option,
    job_name_option,
    launch_options,
    query_option,
    ssh_options,
    tpu_options,
    warn_of_idle,
)
from tpuctl.cli.output import show
from tpuctl.core.base.messages import warn
from tpuctl.render.formats import RESOLVE_FORMATS

_CARRYING_SSH = ("ssh-config", "ansible")


@click.command(
    cls=Command,
    examples="""
        tpuctl resolve train --project demo --zone us-east5-a
        tpuctl resolve my-request --queued-resource --wait -o json > cluster.json
        tpuctl resolve jobset/train --namespace research
        tpuctl resolve --from cluster.json --rank 3 -o env
        gcloud compute tpus tpu-vm describe train | tpuctl resolve --from - -o hosts
    """,
    common="--project --zone --from --wait --rank --framework -o",
)
@options(
    tpu_options,
    query_option("--wait", is_flag=True, help="Poll until every slice is ready, or one never will be."),
    query_option("--require-healthy", is_flag=True, help="Count a READY but unhealthy TPU as not ready."),
    heading=FINDING,
)
@format_option(RESOLVE_FORMATS)
@options(
    click.option(
        "--rank", type=values.INDEX, help="The worker that env, dotenv or tf-config is for. [default: this one]"
    ),
    launch_options,
    job_name_option,
    click.option("--port", type=values.PORT, help="The workers' port, in place of the one reported."),
    heading="Launch settings",
)
@ssh_options(external="Use external addresses in hosts, ssh-config and ansible.")
@api_options
@common_options
@click.pass_obj
def resolve(
    invocation: Invocation,
    rank: int | None,
    framework: str,
    self_contained: bool,
    job_name: str,
    port: int | None,
    coordinator_port: int | None,
    megascale_port: int | None,
    format_name: str,
) -> None:
    """Print a TPU's workers, or one worker's launch settings.

    NAME is a Cloud TPU, a queued resource, or a VM or group of Compute Engine, by its short or full name. On GKE it is
    KIND/NAME, where KIND is job, jobset, lws, raycluster, rayjob, rayservice, pathwaysjob, deployment, pod or nodepool.
    It may also be a grpc:// list, or an alias from the config. Several names make one multislice cluster. With none,
    the TPU comes from TensorFlow's variables, or is this pod's or this VM's own.
    """
    from tpuctl.core.usecases import resolve as use_case
    from tpuctl.render.workers import ClusterView

    chosen, query = RESOLVE_FORMATS[format_name], invocation.query()
    external = invocation.ssh_options.get("ssh_route") == "external"
    logins: dict[int, list[tuple[str, str]]] = {}
    with invocation.showing() if query.wait else nullcontext():
        if format_name in _CARRYING_SSH:
            from tpuctl.core.usecases.ssh_config import resolve_with_logins

            cluster, external, logins = resolve_with_logins(query, invocation.settings(), invocation.ssh())
        else:
            find_rank = chosen.is_for_one_worker and rank is None
            cluster = use_case.resolve(query, invocation.settings(), find_rank=find_rank)
    cluster = cluster.with_ports(worker=port, coordinator=coordinator_port)
    # Both are checked whatever the format, so that a wrong value is never passed over.
    cluster.addresses(external=external)
    if rank is not None:
        cluster.locate(rank)
    if external and chosen.is_for_launch:
        warn(f"{format_name} keeps internal addresses: workers reach each other by those")
    _warn_of_idle_options(format_name, framework, is_multislice=bool(cluster.member_of) or len(cluster.slices) > 1)
    view = ClusterView(
        cluster=cluster,
        rank=rank,
        framework=framework,
        self_contained=self_contained,
        external=external,
        job_name=job_name,
        megascale_port=megascale_port,
        inherited=os.environ,
        logins=logins,
    )
    show(chosen, view)


def _warn_of_idle_options(format_name: str, framework: str, *, is_multislice: bool) -> None:
    chosen = RESOLVE_FORMATS[format_name]
    is_variables, is_description = format_name in ("env", "dotenv"), format_name in ("table", "json", "yaml")
    is_for_tensorflow = framework == "tensorflow" if is_variables else chosen.is_for_launch
    by_format: dict[str, object] = {
        "--rank": chosen.is_for_one_worker,
        "--framework": is_variables or (is_for_tensorflow and framework == "tensorflow"),
        "--self-contained": is_variables,
        "--external": not is_description,
        **dict.fromkeys(
            ("--ssh-user", "--ssh-key", "--ssh-port", "--ssh-option", "--iap"), format_name in _CARRYING_SSH
        ),
        "--job-name": is_for_tensorflow,
        "--port": is_description or is_for_tensorflow,
        "--coordinator-port": is_description or (is_variables and framework == "jax"),
        "--megascale-port": is_variables,
    }
    warn_of_idle(by_format, f"on -o {format_name}{f' for {framework}' if is_variables else ''}")
    warn_of_idle({"--megascale-port": is_multislice or not is_variables}, "on one slice")
