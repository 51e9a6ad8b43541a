"""What both of Google's APIs have in common when they refuse a TPU: whether that holds in other zones too.

No code says so, and so it is told from the wording. That is from Google's glossary of errors and from users' logs;
docs/reference/unverified.md lists them.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.gcp.faults import ConflictError, NoQuotaError
from tpuctl.core.provision.provider import Accepted, Allocation, Refusal, Refused, Reply, Unconfirmed

CHECK_THE_SPEC = "Check the type, the zone and the other settings."
LONGEST_MESSAGE = 400
_NO_CAPACITY = (
    r"no more capacity|insufficient (reserved )?capacity|stockout|\bPREEMPTED\b|RESOURCE_POOL_EXHAUSTED"
    r"|does not have enough resources"
)
_NO_QUOTA = r"quota.{0,120}(exceeded|exhausted)|exceeded.{0,40}quota"
_EXPIRED = r"\bexpired\b|valid.?until"
_NO_RESERVATION = r"reservation.{0,120}not found"
_CLOSED = (
    r"location \S+ is not found or|LOCATION_POLICY|resourceLocations|unknown (zone|region)"
    r"|denied on .?locations/|resource .?projects/[^/]+/(zones|regions)/[\w-]+.? was not found"
)
_NO_SUBNET = r"no default subnet|subnet.{0,200}(not|cannot be) (found|exist)"
_OF_THIS_CHOICE = r"\b(in|for) (the |this )?(zone|location|region)\b|submit requests|machine.?types?\b"


def refusal_for(message: str, error: TpuctlError | None, *, is_reserved: bool = False) -> Refusal:
    """`error` is what the code would come to by itself, or None for one that puts no blame on the request."""
    # It is also how spot that has run out is told.
    is_short = _says(f"{_NO_CAPACITY}|{_NO_QUOTA}|{_EXPIRED}", message) or (
        _says(_NO_RESERVATION, message) and not is_reserved
    )
    if error is None or is_short:
        return Refusal(message, is_regional=_says("in region", message) and not _says("in zone", message))
    if _says(_NO_SUBNET, message):
        return Refusal(message, error, is_local=True, is_regional=True)
    is_local = _says(f"{_CLOSED}|{_NO_RESERVATION}|{_OF_THIS_CHOICE}", message) and not _says(r"\bnetwork\b", message)
    return Refusal(message, error, is_local)


def reply_after(error: TpuctlError, *, makes: bool, is_reserved: bool = False) -> Reply:
    """For a write that raised. One that `makes` something is refused only if it certainly is not being made."""
    said = words_of(error)
    # A rate limit is worded much like a quota, and the session has already told the two apart.
    if makes and (isinstance(error, NoQuotaError) or _says(_NO_CAPACITY, said)):
        return Refused(refusal_for(said, None))
    if isinstance(error, ApiError):
        return Unconfirmed(error, getattr(error, "retry_after", 0), isinstance(error, ConflictError))
    if not makes:
        return Accepted() if isinstance(error, NotFoundError) else Refused(Refusal(str(error), error))
    if isinstance(error, InputError):
        error.hint = CHECK_THE_SPEC
    return Refused(refusal_for(said, error, is_reserved=is_reserved))


def finished(
    operations: Sequence[str], outcome: Callable[[str], tuple[bool, Refusal | None]]
) -> dict[str, Refusal | None]:
    """`outcome` says whether one is done, and how it failed.

    One that may not be read counts as finished, and one that cannot be read for now as running.
    """
    found = {}
    for name in operations:
        try:
            is_done, refusal = outcome(name)
        except TpuctlError as error:
            is_done, refusal = not isinstance(error, ApiError), None
        if is_done:
            found[name] = refusal
    return found


def read_zones(
    read: Callable[[str], Iterable[Allocation]], zones: Sequence[str], source: str
) -> tuple[tuple[Allocation, ...], dict[tuple[str, str], Refusal]]:
    """All that is in the zones, and a refusal for each that the project may not use."""
    found: dict[str, Allocation] = {}
    closed = {}
    for zone, answer in zip(zones, in_parallel(read, zones), strict=True):
        if not isinstance(answer, TpuctlError):
            found = found | {each.identity: each for each in answer if each.identity not in found}
        elif is_closed(answer):
            closed[source, zone] = Refusal(words_of(answer), answer, is_local=True)
        else:
            raise answer
    return tuple(found.values()), closed


def read_open_zones(read: Callable[[str], Iterable[Allocation]], zones: Sequence[str], source: str) -> list[Allocation]:
    """For a delete, which takes the zones that a search took. It fails only if the project may use none of them."""
    found, closed = read_zones(read, zones, source)
    if closed and len(closed) == len(zones):
        raise next(refusal.error for refusal in closed.values() if refusal.error)
    return list(found)


def is_closed(error: TpuctlError) -> bool:
    """For a read that failed."""
    return isinstance(error, (AccessError, InputError)) and _says(_CLOSED, words_of(error))


def words_of(error: TpuctlError) -> str:
    """The API's own, without the path and the status that the session puts before them."""
    return re.sub(r"^.*?HTTP \d+, ", "", str(error))


def _says(pattern: str, message: str) -> bool:
    return re.search(pattern, message, re.IGNORECASE) is not None
