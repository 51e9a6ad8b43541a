"""Project ids and zones from outside, checked before they reach a URL or a header."""

import re
from collections.abc import Iterable

from tpuctl.core.base.errors import InputError, quoted

ALL_ZONES = "-"
ANY_ZONE = "any"  # the same to a search, but a new TPU goes anywhere only if that was said


def is_resource_id(text: str) -> bool:
    """Whether the text can stand as one part of a resource's path. This is looser than any API's own rule."""
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", text) is not None


def checked_project(project: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.:_-]{0,127}", project):
        raise InputError(
            f"{quoted(project)} is not a project id",
            "Use the id, in lower case and with no spaces, and not the display name: see `gcloud projects list`.",
        )
    return project


def checked_zone(zone: str) -> str:
    if zone != ALL_ZONES and not is_resource_id(zone):
        raise InputError(f"{quoted(zone)} is not a zone", "Give one such as us-east5-a, a region, or any.")
    return zone.lower()


def checked_zones(zones: str) -> str:
    """One, or several with commas between.

    >>> checked_zones("us-east5-b, Europe-West4-a,us-east5-b")
    'us-east5-b,europe-west4-a'
    """
    each = dict.fromkeys(checked_zone(zone.strip()) for zone in zones.split(","))
    return ALL_ZONES if ALL_ZONES in each else ",".join(each)


def is_one_zone(place: str) -> bool:
    """As against a region, or all zones."""
    return place not in (ALL_ZONES, ANY_ZONE) and not re.fullmatch(r"[a-z]+-[a-z]+[0-9]+", place)


def region_of(place: str) -> str:
    return place.rpartition("-")[0] if is_one_zone(place) else place


def is_among(zone: str, places: Iterable[str]) -> bool:
    """Each place is a zone, a region, or all zones.

    >>> [is_among("us-east5-a", [place]) for place in ("us-east5-a", "us-east5", "any", "us-east5-b", "us-east1")]
    [True, True, True, False, False]
    """
    return any(
        place in (ALL_ZONES, ANY_ZONE, zone) or (place == region_of(zone) and not is_one_zone(place))
        for place in places
    )


def may_be_same_project(first: str | None, second: str | None) -> bool:
    """Google's servers may give a project's number in place of its id, and nothing here can compare the two."""
    if first is None or second is None or first.isdigit() != second.isdigit():
        return True
    return first == second
