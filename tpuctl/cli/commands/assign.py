"""The command `tpuctl assign`: which device runs which replica."""

import os
from typing import TYPE_CHECKING, Any

import click

from tpuctl.cli import completers, values
from tpuctl.cli.base import OUTPUT, Command, Invocation, common_options, options
from tpuctl.cli.options import (
    all_to_all_option,
    api_options,
    format_option,
    job_name_option,
    program_option,
    refuse_together,
    topology_option,
    tpu_options,
    type_option,
    warn_of_idle,
    weight_option,
)
from tpuctl.cli.output import show
from tpuctl.core.base.errors import InputError
from tpuctl.core.placement import BASELINES, ORDERS, PREFERENCES, STRATEGIES
from tpuctl.render.formats import ASSIGN_FORMATS, COMPARE_FORMATS
from tpuctl.render.screen import STDOUT

if TYPE_CHECKING:
    from tpuctl.core.hardware.slices import Slice

_ABOUT_A_TPU = [
    f"--{name}"
    for name in (
        *("project", "zone", "queued-resource", "source", "context", "namespace"),
        *("api-endpoint", "api-version", "discovery-url", "no-auth", "compute-endpoint"),
    )
]


@click.command(
    cls=Command,
    examples="""
        tpuctl assign -t v5p-32 --replicas 4 --cores-per-replica 4
        tpuctl assign -t v6e-64 --mesh data=-1,model=8 -o grid
        tpuctl assign -t v5p-128 --cores-per-replica 4 --keep-hosts
        tpuctl assign train --mesh data=4,fsdp=8,model=4 --compare
        tpuctl assign -t v6e-256 --slices 2 --mesh data=2,fsdp=256 --dcn data=2 -o summary
        tpuctl assign -t v5p-512 --mesh fsdp=64,tensor=4 --program step.hlo --baseline jax
        tpuctl assign --from topology.pb --computation-shape 2,2,1,1 -o tpu-replicate
    """,
    common="-t --replicas --cores-per-replica --mesh --slices --keep-hosts --program --compare -o",
)
@options(
    type_option("The slice's accelerator type, such as v5p-32."),
    topology_option,
    click.option("--slices", type=values.COUNT, help="The number of slices of this type."),
    click.option("--within-host", type=values.INDEX, help="Use only this host's devices."),
    heading="Hardware",
)
@options(
    click.option("--replicas", type=values.COUNT, help="The number of replicas. [default: as many as fit]"),
    click.option("--cores-per-replica", type=values.COUNT, help="The devices of one replica. [default: 1]"),
    click.option("--mesh", metavar="NAME=SIZE,...", help="Named axes, with the busiest last. One size may be -1."),
    click.option("--dcn", metavar="NAME=SIZE,...", help="The factor of each axis that crosses slices."),
    click.option("--allow-partial", is_flag=True, help="Let --mesh leave devices unused."),
    heading="Mesh",
)
@options(
    click.option("--strategy", type=values.choice(STRATEGIES), help="How the devices are chosen. [default: auto]"),
    click.option(
        "--keep-hosts",
        is_flag=True,
        help="Give each host a box of the mesh. A replica that fits in one host stays there.",
    ),
    click.option(
        "--baseline",
        metavar=f"{'|'.join(BASELINES)}|FILE",
        shell_complete=completers.baselines,
        help="Let no axis cost more than in this placement.",
    ),
    click.option(
        "--prefer",
        type=values.choice(PREFERENCES),
        default=PREFERENCES[0],
        show_default=True,
        help="shift ranks load and hops ahead of gather.",
    ),
    heading="Placement",
)
@options(
    weight_option,
    all_to_all_option,
    program_option("Place for this compiled XLA module. Its collectives replace the weights."),
    heading="Traffic",
)
@options(
    click.option("--computation-shape", type=values.BLOCK, help="A replica's block; implies --strategy tensorflow."),
    click.option("--computation-stride", type=values.BLOCK, help="The spacing of cores within that block."),
    click.option("--order", type=values.choice(ORDERS), help="TensorFlow's device order. [default: auto]"),
    heading="TensorFlow's strategy",
)
@options(
    format_option(ASSIGN_FORMATS),
    click.option("--compare", is_flag=True, help="Put the strategies' figures side by side."),
    click.option("--only-replica", type=values.INDEX, help="Show only this replica."),
    click.option("--only-logical-core", type=values.INDEX, help="Show only this core of each replica."),
    click.option("--only-host", type=values.INDEX, help="Show only what this host runs."),
    click.option("--batch-size", type=values.COUNT, help="With -o inputs, the global batch to divide."),
    click.option("--batch-axes", type=values.AXES, help="With -o inputs, the axes that it is split over."),
    job_name_option,
    click.option("--draw", metavar="AXIS", help="With -o grid or svg, the axis to colour. [default: the busiest]"),
    heading=OUTPUT,
)
@tpu_options
@api_options
@common_options
@click.pass_obj
def assign(
    invocation: Invocation,
    /,
    accelerator_type: str | None,
    topology: str | None,
    slices: int | None,
    program: str | None,
    baseline: str | None,
    compare: bool,
    only_replica: int | None,
    only_logical_core: int | None,
    only_host: int | None,
    batch_size: int | None,
    batch_axes: tuple[str, ...] | None,
    job_name: str,
    draw: str | None,
    format_name: str,
    **request_options: Any,
) -> None:
    """Print which device runs which replica.

    The slice comes from -t, from a TPU's NAME, or --from a description, a TopologyProto or jax.devices() as text.
    With none of these, it is the one that `tpuctl resolve` finds.
    """
    from tpuctl.core.placement.request import PlacementRequest, strategy_name
    from tpuctl.core.usecases import assign as use_case
    from tpuctl.core.usecases.slices import find_slices
    from tpuctl.render.placement.view import AssignmentView

    cuts = {"--only-replica": only_replica, "--only-logical-core": only_logical_core, "--only-host": only_host}
    _check_output(format_name, cuts, compare=compare)
    _refuse_unless(format_name, ["inputs"], {"--batch-size": batch_size, "--batch-axes": batch_axes})
    _refuse_unless(format_name, ["grid", "svg"], {"--draw": draw})
    names_a_tpu = invocation.query_options["names"] or invocation.query_options["from_file"] is not None
    query = invocation.query() if names_a_tpu or accelerator_type is None else None
    found = find_slices(accelerator_type, topology, slices, query=query, settings=invocation.settings())
    request = PlacementRequest(**request_options, **_named_files(program, baseline, found[0]))
    warn_of_idle(dict.fromkeys(_ABOUT_A_TPU, query is not None), "where -t alone gives the slice")
    warn_of_idle({"--job-name": format_name in ("json", "yaml", "inputs") and not compare}, "on this output")
    warn_of_idle({"--prefer": compare or strategy_name(request) == "auto"}, "on any strategy but auto")
    warn_of_idle({"--allow-partial": request.mesh is not None}, "without --mesh")
    if compare:
        show(COMPARE_FORMATS[format_name], use_case.compare(found, request))
        return
    view = AssignmentView(
        assignment=use_case.assign(found, request),
        only_replica=only_replica,
        only_logical_core=only_logical_core,
        only_host=only_host,
        job_name=job_name,
        batch_size=batch_size,
        batch_axes=batch_axes,
        draw=draw,
    )
    show(ASSIGN_FORMATS[format_name], view)


def _named_files(program: str | None, baseline: str | None, tpu_slice: "Slice") -> dict[str, Any]:
    """The request's two fields that the command line gives as paths. Their readers are imported only if needed."""
    fields: dict[str, Any] = {}
    if program is not None:
        from tpuctl.core.usecases.programs import read_program

        fields["program"] = read_program(program)
    if baseline is not None and baseline.lower() in BASELINES:
        fields["baseline"] = baseline.lower()
    elif baseline is not None:
        from tpuctl.core.usecases.baselines import read_baseline

        fields["baseline"] = read_baseline(baseline, tpu_slice)
    return fields


def _check_output(name: str, cuts: dict[str, Any], *, compare: bool) -> None:
    if compare:
        refuse_together("--compare", cuts, "It compares whole assignments.")
        if name not in COMPARE_FORMATS:
            raise InputError(f"--compare has no format {name}", f"Use one of: {', '.join(COMPARE_FORMATS)}.")
    if ASSIGN_FORMATS[name].needs_whole:
        refuse_together(f"-o {name}", cuts, "That format describes one whole assignment.")
    if ASSIGN_FORMATS[name].is_binary and os.isatty(STDOUT):
        raise InputError(f"{name} is binary, and the output is a terminal", "Redirect it to a file or a pipe.")


def _refuse_unless(name: str, formats: list[str], given: dict[str, object]) -> None:
    for option, value in given.items():
        if value is not None and name not in formats:
            raise InputError(f"{option} has no effect on -o {name}", f"Use it with -o {' or '.join(formats)}.")
