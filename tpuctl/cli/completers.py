"""The completers: what Tab offers.

The program starts afresh at each Tab, so these use no network, and stay quiet on any error.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import click

from tpuctl.cli.base import Invocation
from tpuctl.core.base.errors import TpuctlError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from tpuctl.core.settings.config import Alias

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(candidates: Callable[[click.Context], Iterable[str]]) -> Completer:
    def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        try:
            offered = [word for word in candidates(ctx) if word.lower().startswith(typed.lower())]
        except (TpuctlError, OSError):
            return []
        # The shell puts a word on the command line as it is.
        return [word for word in offered if word and all(letter.isalnum() or letter in "._-/=" for letter in word)]

    return complete


def _with_commas(complete_one: Completer) -> Completer:
    def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        earlier, comma, last = typed.rpartition(",")
        return [earlier + comma + word for word in complete_one(ctx, parameter, last)]

    return complete


@_completer
def types(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.hardware.catalog import type_names

    return type_names()


type_lists = _with_commas(types)


@_completer
def runtimes(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.hardware.specs import SPECS

    return dict.fromkeys(each.default_runtime for each in SPECS.values() if each.default_runtime)


@_completer
def priced_generations(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.planning.chips import CHIPS

    return (f"{name}=" for name in CHIPS)


@_with_commas
@_completer
def planned_axes(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.planning.layout import AXES

    return (f"{name}=" for name in AXES)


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


def files(ctx: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    return _names_or_files((), typed)


def _names_or_files(words: Iterable[str], typed: str) -> "list[CompletionItem]":
    """The shells offer either words or files, so files come once no name fits."""
    from click.shell_completion import CompletionItem

    fitting = [CompletionItem(name) for name in words if name.startswith(typed)]
    return fitting or [CompletionItem(typed, type="file")]


def _aliases(ctx: click.Context) -> "Mapping[str, Alias]":
    config = ctx.ensure_object(Invocation).settings().config
    return config.clusters if config else {}


aliases = _completer(_aliases)


@_completer
def names(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.backends.registry import name_prefixes

    return [*_aliases(ctx), *name_prefixes()]


@_with_commas
@_completer
def zones(ctx: click.Context) -> Iterable[str]:
    """Only the API knows all the zones, so these are the ones that the user's own settings name."""
    default = ctx.ensure_object(Invocation).settings().get("zone")
    named = [default, *(alias.zone for alias in _aliases(ctx).values())]
    return dict.fromkeys([*(zone.strip() for each in named if each for zone in each.split(",")), "any"])


@_completer
def states(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.backends.registry import known_states

    return known_states()


@_completer
def request_ids(ctx: click.Context) -> Iterable[str]:
    from tpuctl.core.selector.pool import Pool

    pool = Pool(None, ctx.params.get("state_dir"), ctx.ensure_object(Invocation).settings())
    with pool.transaction(write=False, lock_seconds=1) as transaction:
        return [str(request_id) for request_id in transaction.entries]
