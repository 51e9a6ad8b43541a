"""The command `tpuctl plan`: which slice a model fits on, with which mesh, and how fast it will run."""

from typing import Any

import click

from tpuctl import core
from tpuctl.cli import completers, values
from tpuctl.cli.base import OUTPUT, Command, Invocation, common_options, options
from tpuctl.cli.options import as_mapping, format_option
from tpuctl.cli.output import show
from tpuctl.core.base.errors import PlacementError
from tpuctl.core.planning import CACHE_PRECISIONS, DEFAULT_SEQ, OPTIMIZERS, PRECISIONS, REMATS
from tpuctl.render.formats import PLAN_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl plan config.json --seq 8192 --batch 512 --tokens 100e9 --within 7d
        tpuctl plan llama3.1-70b --seq 8192 --batch 512 -t v6e-256 -o explain
        tpuctl plan llama3.1-70b --seq 8192 --batch 512 -t v6e-256 -o maxtext
        tpuctl plan qwen3-32b --serve --seq 4096 --prompt 3072 --batch 64 -o vllm
    """,
    common="--seq --batch --tokens --within --serve --prompt -t --mesh -o",
)
@click.argument("model", shell_complete=completers.models)
@options(
    click.option("--serve", is_flag=True, help="Plan for serving, and not for training."),
    click.option(
        "--seq", type=values.COUNT, default=str(DEFAULT_SEQ), show_default=True, help="The tokens of a sequence."
    ),
    click.option("--prompt", type=values.INDEX, help="With --serve, the input tokens of a sequence."),
    click.option(
        "--batch",
        type=values.COUNT,
        help="The sequences of one step. That is over all slices; with --serve, those served at once.",
    ),
    click.option("--tokens", type=values.AMOUNT, help="The tokens of the whole job, such as 100e9 or 100B."),
    click.option("--within", type=values.DURATION, help="The time that the job may take."),
    click.option(
        "--optimizer", type=values.choice(OPTIMIZERS), help="The optimizer, whose state takes memory. [default: adamw]"
    ),
    click.option(
        "--precision",
        type=values.choice(PRECISIONS),
        help="The precision of products, or of served weights. [default: bf16]",
    ),
    click.option(
        "--cache-precision",
        type=values.choice(CACHE_PRECISIONS),
        help="The precision of the KV cache. [default: as wide as --precision]",
    ),
    heading="Job",
)
@options(
    click.option(
        "-t",
        "--accelerator-type",
        "types",
        metavar="TYPE|GENERATION",
        multiple=True,
        shell_complete=completers.generations_and_types,
        help="Consider only this hardware. It may be repeated.",
    ),
    click.option("--slices", type=values.COUNT, help="The number of slices."),
    click.option(
        "--mesh",
        metavar="NAME=SIZE,...",
        shell_complete=completers.planned_axes,
        help="Sizes of data, fsdp, tensor, expert, context and pipeline.",
    ),
    click.option("--remat", type=values.choice(REMATS), help="What is computed again in place of being kept."),
    click.option("--accumulate", type=values.COUNT, help="The passes whose gradients make one step."),
    heading="Searched for unless given",
)
@options(
    format_option(PLAN_FORMATS),
    click.option(
        "--price",
        "prices",
        type=values.PRICE,
        shell_complete=completers.priced_generations,
        multiple=True,
        callback=as_mapping("a generation is given two prices."),
        help="Dollars for a chip and an hour; it may be repeated.",
    ),
    heading=OUTPUT,
)
@common_options
@click.pass_obj
def plan(invocation: Invocation, /, model: str, format_name: str, **request_options: Any) -> None:
    """Find the slices and meshes that a model fits on, with their time and cost.

    MODEL is a Hugging Face config.json or its folder, a MaxText model file, or a name such as llama3.1-8b. The type,
    slices, mesh, remat, accumulation and batch are searched for unless they are given. It needs no network.
    """
    invocation.settings()  # nothing here needs one, but a config that was named and is bad is still an error
    planning = core.plan(model, core.PlanRequest(**request_options))
    show(PLAN_FORMATS[format_name], planning)
    if planning.problem:
        raise PlacementError(planning.problem, "Allow more hardware, or ask for less. -o explain says what would help.")
