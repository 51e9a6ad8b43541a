"""The options that several commands have."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tpuctl.cli import completers, values
from tpuctl.cli.base import FINDING, OUTPUT, F, Invocation, options
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import warn
from tpuctl.core.cluster import API_VERSIONS, COMPUTE, COORDINATOR_PORT, FRAMEWORKS, MEGASCALE_PORT, SOURCES, TPU_API
from tpuctl.core.selector import DEFAULT_STATE_DIR

if TYPE_CHECKING:
    from tpuctl.core.selector.pool import Pool


def format_option(formats: Iterable[str]) -> Callable[[F], F]:
    default, *others = names = list(formats)
    option = click.option(
        "-o",
        "--format",
        "format_name",
        type=values.choice(names),
        default=default,
        metavar="FORMAT",
        help=f"{default} (the default), {', '.join(others)}.",
    )
    return options(option, heading=OUTPUT)


def type_option(help_text: str) -> Callable[[F], F]:
    return click.option("-t", "--accelerator-type", metavar="TYPE", shell_complete=completers.types, help=help_text)


def program_option(help_text: str) -> Callable[[F], F]:
    return click.option("--program", type=click.Path(readable=False, allow_dash=True), metavar="FILE", help=help_text)


def refuse_together(first: str, others: Mapping[str, object], reason: str) -> None:
    """`others` maps each option that cannot go with `first` to its value."""
    for name, value in others.items():
        if value is not None and value is not False:
            raise InputError(f"{first} cannot be combined with {name}", reason)


def warn_of_idle(options: dict[str, object], reason: str) -> None:
    """`options` maps each option to whether it has an effect. Those that were given and have none get a warning."""
    ctx = click.get_current_context()
    for parameter in ctx.command.params:
        flag = parameter.opts[-1]
        is_given = ctx.get_parameter_source(str(parameter.name)) is click.core.ParameterSource.COMMANDLINE
        if is_given and not options.get(flag, True):
            warn(f"{flag} has no effect {reason}")


def as_mapping(repeated: str) -> Callable[[click.Context, click.Parameter, Sequence[tuple[str, float]]], object]:
    """The callback of an option that gives a name its number. `repeated` is the error for a name that comes twice."""

    def callback(ctx: click.Context, parameter: click.Parameter, pairs: Sequence[tuple[str, float]]) -> object:
        if len(dict(pairs or ())) < len(pairs or ()):
            raise click.BadParameter(repeated)
        return dict(pairs or ())

    return callback


def _add_to_query(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    ctx.ensure_object(Invocation).query_options[str(parameter.name)] = value


def _add_paths_to_query(ctx: click.Context, parameter: click.Parameter, paths: Sequence[str]) -> None:
    _add_to_query(ctx, parameter, paths or None)


def query_option(*declarations: str, **attributes: Any) -> Callable[[F], F]:
    """An option that is a field of TpuQuery. The command gets it from `Invocation.query()`."""
    return click.option(*declarations, expose_value=False, callback=_add_to_query, **attributes)


def _add_to_ssh(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value not in (None, ()):
        ctx.ensure_object(Invocation).ssh_options[str(parameter.name)] = value


def _choose_route(ctx: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given:
        route = ctx.ensure_object(Invocation).ssh_options.setdefault("ssh_route", parameter.name)
        if route != parameter.name and not ctx.resilient_parsing:
            refuse_together(f"--{route}", {f"--{parameter.name}": True}, "Give one of them.")


def ssh_options(
    external: str = "Reach the workers by external address. [default: if they have one]",
) -> Callable[[F], F]:
    """The fields of SshOptions. The command gets them from `Invocation.ssh()`."""
    option = partial(click.option, expose_value=False, callback=_add_to_ssh)
    route = partial(click.option, is_flag=True, expose_value=False, callback=_choose_route)
    return options(
        option("--ssh-user", metavar="USER", help="Who logs in. [default: as gcloud would]"),
        option(
            "--ssh-key", type=click.Path(readable=False), metavar="FILE", help="A key that the workers already have."
        ),
        option("--ssh-port", type=values.PORT, help="The port of the workers' sshd."),
        option(
            "--ssh-option", "ssh_options", metavar="K=V", multiple=True, help="An option for ssh; it may be repeated."
        ),
        route("--internal", help="Reach the workers by internal address."),
        route("--external", help=external),
        route("--iap", help="Reach the workers through IAP tunnels, which needs gcloud."),
        heading="SSH",
    )


def open_pool(invocation: Invocation, accelerator_type: str | None, state_dir: str | None) -> "Pool":
    """What the options of `host_options` name."""
    if os.name != "posix":
        raise InputError("leases need Linux or macOS", "Run this on the TPU host.")
    from tpuctl.core.selector.pool import Pool

    return Pool(accelerator_type, state_dir, invocation.settings())


def place_options(
    timeout: str, zone: str = "Zones or regions, with commas between. With none known, or with any or -, all zones."
) -> Callable[[F], F]:
    """With the help of the two options whose meaning depends on the command."""
    return options(
        query_option("--project", metavar="ID", help="The Google Cloud project."),
        query_option("--zone", metavar="ZONE", shell_complete=completers.zones, help=zone),
        query_option("--timeout", type=values.TIMEOUT, help=timeout),
        heading=FINDING,
    )


def names_argument(metavar: str, completer: completers.Completer = completers.names) -> Callable[[F], F]:
    return click.argument(
        "names",
        metavar=metavar,
        nargs=-1,
        expose_value=False,
        callback=_add_to_query,
        shell_complete=completer,
    )


def maker_option(help_text: str) -> Callable[[F], F]:
    return query_option("--source", type=values.choice((TPU_API, COMPUTE)), help=help_text)


def search_all_zones(invocation: Invocation) -> None:
    """What `all_zones_option` stands for."""
    from tpuctl.core.gcp.names import ALL_ZONES

    refuse_together("--all-zones", {"--zone": invocation.query_options["zone"]}, "Give one of them.")
    invocation.query_options["zone"] = ALL_ZONES


all_zones_option = click.option("--all-zones", is_flag=True, help="Look in every zone, as --zone - does.")
kubectl_options = options(
    query_option("--context", metavar="NAME", help="kubectl's context. [default: its current one]"),
    query_option("--namespace", metavar="NAME", help="The workload's namespace. [default: the context's]"),
    heading=FINDING,
)
api_options = options(
    query_option("--api-endpoint", metavar="URL", help="Another address for the Cloud TPU API."),
    query_option("--compute-endpoint", metavar="URL", help="Another address for Compute Engine's API."),
    query_option(
        "--api-version",
        type=values.choice(API_VERSIONS),
        help=f"The version of the Cloud TPU API. [default: {API_VERSIONS[0]}]",
    ),
    query_option(
        "--discovery-url",
        metavar="URL|FILE",
        shell_complete=completers.files,
        help="An API definition in place of the bundled one.",
    ),
    query_option("--no-auth", is_flag=True, help="Look up and send no credentials, for a local endpoint."),
    heading="API",
)
looking_options = options(
    place_options(timeout="A bound on finding and reaching TPUs. [default: 60s; 30m to wait]"), kubectl_options
)
source_options = options(
    looking_options,
    click.option(
        "--from",
        "from_file",
        multiple=True,
        expose_value=False,
        callback=_add_paths_to_query,
        type=click.Path(readable=False, allow_dash=True),
        metavar="FILE",
        help="Read a saved description, or standard input for -. It may be repeated.",
    ),
    query_option("--queued-resource", is_flag=True, help="NAME is a queued resource."),
    query_option("--source", type=values.choice(SOURCES), help="Look for NAME only here."),
    heading=FINDING,
)
tpu_options = options(names_argument("[NAME]..."), source_options)
topology_option = click.option(
    "--topology", metavar="AxBxC", shell_complete=completers.topologies, help="A shape other than the type's default."
)
weight_option = click.option(
    "--weight",
    "weights",
    type=values.WEIGHT,
    multiple=True,
    callback=as_mapping("an axis is given two weights."),
    help="How busy an axis is; the others then weigh 1. [default: each 4 times the one before]",
)
all_to_all_option = click.option(
    "--all-to-all", metavar="AXIS", multiple=True, help="This axis carries all-to-all, as one named expert always does."
)
launch_options = options(
    click.option(
        "--framework",
        type=values.choice(FRAMEWORKS),
        default=FRAMEWORKS[0],
        show_default=True,
        help="Whose variables to set.",
    ),
    click.option("--self-contained", is_flag=True, help="Add the variables that replace the metadata server."),
    click.option("--coordinator-port", type=values.PORT, help=f"JAX's coordinator port. [default: {COORDINATOR_PORT}]"),
    click.option("--megascale-port", type=values.PORT, help=f"The port between slices. [default: {MEGASCALE_PORT}]"),
    heading="Launch settings",
)
job_name_option = click.option(
    "--job-name", type=values.JOB_NAME, default="worker", show_default=True, help="TensorFlow's name for the job."
)
host_options = options(
    type_option("Describe the host, where it has no chips to detect."),
    click.option(
        "--state-dir",
        type=click.Path(file_okay=False, readable=False),
        metavar="DIR",
        help=f"The ledger's folder. [default: {DEFAULT_STATE_DIR}]",
    ),
    heading="Host",
)
