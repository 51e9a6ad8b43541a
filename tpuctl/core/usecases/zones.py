"""Where a type is offered, with the project's quota and the list price there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from tpuctl.core.backends.registry import Backends
from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import InputError, TpuctlError
from tpuctl.core.base.messages import detail, warn
from tpuctl.core.base.threads import all_in_parallel, in_parallel
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.source import NotConfiguredError
from tpuctl.core.gcp.faults import Api
from tpuctl.core.gcp.names import ANY_ZONE, checked_zones, region_of
from tpuctl.core.gcp.prices import BILLING_API, chip_hour_prices
from tpuctl.core.gcp.quotas import QUOTAS_API, chips_allowed
from tpuctl.core.gcp.session import HttpSession
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.provision.order import Size
from tpuctl.core.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Offer:
    """`quota` is the project's limit in chips. Prices are in US dollars, and the first is for the whole slice."""

    zone: str
    source: str
    quota: int | None
    price_per_hour: float | None
    price_per_chip_hour: float | None


def list_zones(
    accelerator_type: str,
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    spot: bool = False,
    flex_start: bool = False,
) -> tuple[Offer, ...]:
    """By zone. Only the query's own `zone` and `source` narrow it. What cannot be read is None, with a warning."""
    accelerator = find_accelerator(arguments.text("accelerator_type", accelerator_type))
    query = arguments.instance_or_default("query", query, TpuQuery)
    settings = arguments.instance_or_default("settings", settings, Settings)
    spot, flex_start = arguments.flag("spot", spot), arguments.flag("flex_start", flex_start)
    if spot and flex_start:
        raise InputError("`spot` cannot be combined with `flex_start`", "A TPU has one kind of capacity.")
    tier: Tier = "spot" if spot else "flex-start" if flex_start else "on-demand"
    size, backends = Size(accelerator.name, None, accelerator), Backends(query, settings, Deadline(query.seconds))
    project, places = backends.default_place.project, checked_zones(ANY_ZONE if query.zone is None else query.zone)
    offering = _offering(backends, size, places.split(","), query.seconds)

    def quotas_of(source: str) -> Sequence[int | None]:
        quota, zones = backends.provider(source).quota_for(size, tier), offering[source]
        unknown = [None] * len(zones)
        if not quota:
            return unknown
        read = partial(chips_allowed, project=project, quota=quota, zones=zones)
        return _if_readable(backends, QUOTAS_API, f"the quota of the source {source}", read) or unknown

    if not offering:
        warn(f"no zone that was searched offers {size}")
        return ()
    quotas = dict(zip(offering, all_in_parallel(quotas_of, list(offering)), strict=True))
    read_prices = partial(chip_hour_prices, project=project, generation=accelerator.generation.name, tier=tier)
    prices = _if_readable(backends, BILLING_API, "the price", read_prices) or {}
    offers = []
    for source, zones in offering.items():
        for zone, quota in zip(zones, quotas[source], strict=True):
            price = prices.get(region_of(zone))
            whole = None if price is None else round(price * accelerator.topology.chips, 6)
            offers.append(Offer(zone, source, quota, whole, price))
    return tuple(sorted(offers, key=lambda offer: offer.zone))


def _offering(backends: Backends, size: Size, places: Sequence[str], seconds: float) -> Mapping[str, list[str]]:
    """The zones of each source that has any. One source that answers is enough."""
    if not (sources := backends.makers_of(size)):
        raise InputError(f"the source {backends.makers[0]} does not have {size.generation}", "Leave out `source`.")
    providers = [backends.provider(source) for source in sources]
    answers = in_parallel(lambda provider: provider.zones_offering([size], places, seconds)[0], providers)
    errors = {source: each for source, each in zip(sources, answers, strict=True) if isinstance(each, TpuctlError)}
    if len(errors) == len(sources):
        raise errors[sources[0]]
    for source, error in errors.items():
        (detail if isinstance(error, NotConfiguredError) else warn)(f"the source {source} is left out: {error}")
    return {source: each for source, each in zip(sources, answers, strict=True) if isinstance(each, list) and each}


def _if_readable(backends: Backends, api: Api, what: str, read: Callable[[HttpSession, str], T]) -> T | None:
    try:
        if opened := backends.connection.other_api(api):
            return read(*opened)
        detail(f"{what} is not asked for, since {api.endpoint_parameter} is not set and another endpoint is")
    except TpuctlError as error:
        warn(f"{what} is not known: {error}. {error.hint}")
    return None
