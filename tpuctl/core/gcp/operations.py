"""Long-running operations, which a write returns in place of its result."""

import itertools
import re
from collections.abc import Callable

from tpuctl.core.base.deadline import Backoff, Deadline, TimedOutError
from tpuctl.core.base.errors import AccessError, ApiError, TpuctlError
from tpuctl.core.gcp.faults import ConflictError
from tpuctl.core.inputs.fields import Field

_POLLING = Backoff(first=0.25, growth=1.5, longest=5)
_NAME = r"projects/[\w.:-]+/locations/[\w-]+/operations/[\w-]+"
_KINDS: dict[int, type[TpuctlError]] = {7: AccessError, 10: ConflictError}  # by gRPC's codes: denied, and aborted


def wait_for(
    operation: Field, name_if_running: Callable[[Field], str | None], look: Callable[[str], Field], deadline: Deadline
) -> None:
    """Until it is done. `name_if_running` raises its error, which the first reply may already hold."""
    for looks in itertools.count(1):
        name = name_if_running(operation)
        if name is None:
            return
        deadline.sleep(_POLLING.pause_after(looks))
        if deadline.has_passed:
            raise TimedOutError(f"timed out after {deadline.seconds:g} s, with {name} still running", "Try again.")
        operation = look(name)


def name_if_running(operation: Field) -> str | None:
    """For the form that most APIs share. Compute Engine has one of its own."""
    if error := operation["error"]:
        kind = _KINDS.get(error["code"].integer() if error["code"] else 0, ApiError)
        raise kind(f"the change failed: {error['message'].optional_text() or 'no reason is given'}", "Try again.")
    return None if operation["done"].flag() else name_of(operation)


def name_of(operation: Field) -> str:
    """Checked, since it goes into a URL."""
    name = operation["name"].text()
    if not re.fullmatch(_NAME, name, re.ASCII):
        raise operation["name"].expected("an operation's name")
    return name
