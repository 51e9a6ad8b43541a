"""The zones of a search, in the order in which they are tried."""

from collections.abc import Sequence

from tpuctl.core.gcp.names import is_among, is_one_zone, region_of


def zones_to_try(places: Sequence[str], offering: Sequence[str], home: str = "") -> list[str]:
    """A zone that is named is always tried. A region, or any, stands for those that are `offering` the type.

    Data is mostly near where people work, and moving it costs money. So the first place, or else `home`, comes first,
    then the rest of its region, and then its continent.

    >>> zones_to_try(["any"], ["us-east5-a", "us-east5-b"], home="us-east5-b")
    ['us-east5-b', 'us-east5-a']
    >>> zones_to_try(["us-east5-b", "any"], ["asia-east1-c", "us-central1-a", "us-east5-a", "us-east5-b"])
    ['us-east5-b', 'us-east5-a', 'us-central1-a', 'asia-east1-c']
    """
    near = places[0] if "-" in places[0] else home

    def distance(zone: str) -> tuple[bool, bool, bool, str]:
        return zone != near, region_of(zone) != region_of(near), zone.partition("-")[0] != near.partition("-")[0], zone

    ranked = sorted(offering, key=distance)
    groups = (
        [place] if is_one_zone(place) else [zone for zone in ranked if is_among(zone, [place])] for place in places
    )
    return list(dict.fromkeys(zone for group in groups for zone in group))
