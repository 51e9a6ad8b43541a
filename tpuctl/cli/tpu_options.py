"""The options of the commands that make TPUs and reach their workers. The other commands start without them."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from tpuctl.cli import completers, values
from tpuctl.cli.base import Invocation, common_options, options
from tpuctl.cli.options import api_options, ssh_options, tpu_options
from tpuctl.cli.output import emit
from tpuctl.core.provision import BOOT_DISK_GB, MINUTES_IN_A_ZONE

if TYPE_CHECKING:
    from tpuctl.core import SyncPlan, Write


def _add_to_spec(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value is not False and value not in (None, ()):
        ctx.ensure_object(Invocation).spec_options[str(parameter.name)] = value


def _add_pairs(ctx: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> None:
    """Labels may have commas between them, as for gcloud. Metadata may hold commas, and no error quotes it."""
    if parameter.name == "labels":
        texts = [part.strip() for text in texts for part in text.split(",")]
    elif not all("=" in text for text in texts):
        raise click.BadParameter("it takes KEY=VALUE.")
    pairs = [(key, value) for key, _, value in (text.partition("=") for text in texts)]
    if len(dict(pairs)) < len(set(pairs)):
        raise click.BadParameter("a key is given two values.")
    _add_to_spec(ctx, parameter, dict(pairs) or None)


_option = partial(click.option, expose_value=False, callback=_add_to_spec)
_flag = partial(_option, is_flag=True)
_hardware_options = options(
    _option(
        "-t",
        "--accelerator-type",
        metavar="TYPE",
        shell_complete=completers.type_lists,
        help="The type, such as v6e-16. Several, with commas between, are tried in order.",
    ),
    _option(
        "--topology", metavar="AxBxC", shell_complete=completers.topologies, help="A shape other than the default."
    ),
    _option("--slices", type=values.COUNT, help="Ask for a multislice, whose slices are NAME-0, NAME-1 and so on."),
    _flag("--no-queue", help="Ask for a node directly, and not through a queued resource."),
    _option(
        "--valid-for",
        type=values.DURATION,
        help=f"The longest wait in one zone's queue. [default: {MINUTES_IN_A_ZONE}m with several zones or types]",
    ),
    _flag("--spot", help="Use spot capacity, which may be preempted."),
    _flag("--reserved", help="Use any of the project's reservations."),
    _option("--reservation", metavar="NAME", help="Use this reservation."),
    _option("--flex-start", type=values.DURATION, help="Use flex-start capacity for this long, at most 7d."),
    heading="Hardware and capacity",
)
_settings_options = options(
    _option(
        "--runtime-version",
        metavar="VERSION",
        shell_complete=completers.runtimes,
        help="The image, on the Cloud TPU API. [default: the generation's]",
    ),
    _option(
        "--image", metavar="IMAGE", help="A VM's image, on Compute Engine; or the pods', which needs bash and tar."
    ),
    _option(
        "--boot-disk-size",
        type=values.GIGABYTES,
        help=f"The boot disk's size, on Compute Engine. [default: {BOOT_DISK_GB}]",
    ),
    _option("--network", metavar="NAME", help="The VPC network. [default: default]"),
    _option("--subnetwork", metavar="NAME", help="Its subnetwork. [default: the network's, in the zone's region]"),
    _flag("--internal-ips", help="Give the workers no external addresses."),
    _option("--tags", type=values.WORDS, help="Network tags, for firewall rules."),
    _option(
        "--service-account",
        metavar="EMAIL",
        help="The workers' account, by default Compute Engine's. On GKE, the name of a Kubernetes one.",
    ),
    _option("--scopes", type=values.WORDS, help="That account's scopes, as URLs."),
    _flag("--secure-boot", help="Turn on Shielded VM's secure boot."),
    _option("--description", metavar="TEXT", help="A note on the TPU."),
    _option(
        "--label", "labels", metavar="K=V", multiple=True, callback=_add_pairs, help="A label; it may be repeated."
    ),
    _option(
        "--metadata", metavar="K=V", multiple=True, callback=_add_pairs, help="A metadata entry; it may be repeated."
    ),
    _option("--startup-script", type=click.Path(readable=False), metavar="FILE", help="Run as root at each boot."),
    _option(
        "--data-disk",
        "data_disks",
        metavar="source=DISK[,mode=read-only]",
        multiple=True,
        help="A disk to attach; it may be repeated.",
    ),
    heading="A new TPU's settings",
)
spec_options = options(_hardware_options, _settings_options)
workload_options = options(
    _option("--queue", metavar="NAME", help="The LocalQueue of Kueue to wait in."),
    _option("--manifest-patch", type=click.Path(readable=False), metavar="FILE", help="YAML to add to the pods."),
    heading="A new workload on GKE",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Print the requests as JSON, and change nothing.")
reaching_options = options(tpu_options, ssh_options(), api_options, common_options)
job_option = click.option("--job", "job_id", metavar="ID", help="The job's id. [default: the latest]")
workers_option = click.option("--workers", type=values.RANKS, help="Only these ranks, such as 0,2-5.")


def show_dry_run(writes: "Sequence[Write]", syncs: "Sequence[SyncPlan] | None" = None) -> None:
    from tpuctl.render.documents import to_json
    from tpuctl.render.jobs import dry_run

    emit(to_json(dry_run(writes, syncs)))
