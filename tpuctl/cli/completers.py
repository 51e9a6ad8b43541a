"""The completers: what Tab offers.

The program starts afresh at each Tab, so these use no network, and stay quiet on any error.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from tpuctl.cli.base import Invocation
from tpuctl.core.base.errors import TpuctlError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(candidates: Callable[[click.Context], Iterable[str]]) -> Completer:
    def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        try:
            offered = [word for word in candidates(ctx) if word.startswith(typed.lower())]
        except (TpuctlError, OSError):
            return []
        # The shell puts a word on the command line as it is, and fish cuts it at a comma.
        return [word for word in offered if all(letter.isalnum() or letter in "._-" for letter in word)]

    return complete


@_completer
def types(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.hardware.catalog import type_names

    return type_names()


@_completer
def generations_and_types(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.hardware.catalog import type_names
    from tpuctl.core.hardware.generations import GENERATIONS

    return [*(generation.name for generation in GENERATIONS), *type_names()]


@_completer
def topologies(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.hardware.catalog import find_accelerator, shapes_of
    from tpuctl.core.hardware.topology import shape_text

    accelerator = find_accelerator(_typed_type(ctx) or "")
    generation = accelerator.generation
    return [shape_text(shape, generation.dimensions) for shape in shapes_of(generation, accelerator.topology.chips)]


def _typed_type(ctx: click.Context) -> str | None:
    return ctx.params.get("accelerator_type") or ctx.ensure_object(Invocation).spec_options.get("accelerator_type")


def baselines(ctx: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    from tpuctl.core.placement import BASELINES

    return _names_or_files(BASELINES, typed)


def models(ctx: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    from tpuctl.core.planning.models.known import KNOWN

    return _names_or_files(KNOWN, typed)


def _names_or_files(names: Iterable[str], typed: str) -> "list[CompletionItem]":
    """The shells offer either words or files, so files come once no name fits."""
    from click.shell_completion import CompletionItem

    fitting = [CompletionItem(name) for name in names if name.startswith(typed)]
    return fitting or [CompletionItem(typed, type="file")]


@_completer
def aliases(ctx: click.Context) -> Iterable[str]:
    config = ctx.ensure_object(Invocation).settings().config
    return config.clusters if config else ()


@_completer
def request_ids(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.selector.pool import Pool

    pool = Pool(None, ctx.params.get("state_dir"), ctx.ensure_object(Invocation).settings())
    with pool.transaction(write=False, lock_seconds=1) as transaction:
        return [str(request_id) for request_id in transaction.entries]
