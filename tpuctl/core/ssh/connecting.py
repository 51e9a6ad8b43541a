"""Opening a shell on every worker. Until that is over nothing has run, so it is safe to try again.

It goes in rounds. Each tries all the workers that are not reached yet, a few handshakes at a time. Between rounds a
refused key may be published, or there is a pause in which a new TPU's sshd may come up.
"""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import TpuctlError, counted
from tpuctl.core.base.messages import news, step
from tpuctl.core.jobs.model import OutOfReachError
from tpuctl.core.ssh.failures import RefusedError, TooManyKeysError
from tpuctl.core.ssh.pool import ShellPool
from tpuctl.core.ssh.shell import Host, Shell

_PAUSES = Backoff(first=0.2, growth=2, longest=5, jitter=0.25)
_QUICK_ROUNDS = 2
_SECONDS_BETWEEN_CHECKS = 10


class Dialler(Protocol):
    """What opens shells."""

    @property
    def pool(self) -> ShellPool: ...

    @property
    def handshakes_at_once(self) -> int: ...

    @property
    def seconds_to_answer(self) -> float: ...

    def open_shell(self, host: Host, scripts: Sequence[str]) -> Shell:
        """It is in the pool, and not connected yet."""

    def failure_of(self, shell: Shell) -> TpuctlError:
        """For one that was lost before its first answer."""

    def offer_one_key(self) -> bool:
        """From now on. It is false if that changes nothing."""
        return False


class Reached(NamedTuple):
    """The shells in rank order, and the error of each rank that has none."""

    shells: list[Shell]
    failures: dict[int, TpuctlError]


class Connector:
    """`on_refusal` is told of refusals once, and says for how many seconds further ones may pass by themselves.

    `check` is called now and then during a long wait, and raises if the TPU has gone meanwhile.
    """

    def __init__(
        self,
        dialler: Dialler,
        deadline: Deadline,
        check: Callable[[], None],
        on_refusal: Callable[[Sequence[Host]], float] = lambda _: 0,
    ) -> None:
        self._pool = dialler.pool
        self._dialler = dialler
        self._deadline = deadline
        self._on_refusal = on_refusal
        self._check = check
        self._asked_about: set[object] = set()  # the TPUs that `on_refusal` has heard of
        self._refusals_pass_until = -math.inf
        self._shells: dict[int, Shell] = {}
        self._failures: dict[int, TpuctlError] = {}

    def connect(self, hosts: Sequence[Host], scripts: Sequence[str], *, needs_all: bool) -> Reached:
        """If it `needs_all`, it waits until the deadline, and gives up as soon as one will never be reached."""
        try:
            self._rounds(hosts, scripts, needs_all=needs_all)
        finally:
            step()
        return Reached([self._shells[rank] for rank in sorted(self._shells)], self._failures)

    def _rounds(self, hosts: Sequence[Host], scripts: Sequence[str], *, needs_all: bool) -> None:
        pending, has_said_why = list(hosts), False
        next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        for rounds in itertools.count(1):
            self._round(pending, scripts, len(hosts))
            failed = [host for host in hosts if host.rank in self._failures]
            may_recover = self._handle_refusals(failed)
            waits = needs_all or rounds < _QUICK_ROUNDS
            passing = (*([RefusedError] if may_recover else []), *([OutOfReachError] if waits else []))
            pending = [host for host in failed if isinstance(self._failures[host.rank], passing)]
            if not pending or (needs_all and len(pending) < len(failed)):
                break
            first = self._failures[pending[0].rank]
            if rounds >= _QUICK_ROUNDS and not has_said_why:
                has_said_why = True
                news(f"waiting for {counted(len(pending), 'worker')}: {first}")
            if time.monotonic() >= next_check:
                self._check()
                next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
            self._deadline.sleep(_PAUSES.pause_after(rounds))
            if self._deadline.has_passed:
                break

    def _handle_refusals(self, failed: Sequence[Host]) -> bool:
        """Whether those that refused may yet accept the key."""
        refusals = {each: error for each in failed if isinstance(error := self._failures[each.rank], RefusedError)}
        if any(isinstance(error, TooManyKeysError) for error in refusals.values()) and self._dialler.offer_one_key():
            return True
        if new := [host for host in refusals if host.key not in self._asked_about]:
            self._asked_about.update(host.key for host in new)
            try:
                patience = self._on_refusal(new)
                self._refusals_pass_until = time.monotonic() + patience
            except TpuctlError as error:
                self._failures |= dict.fromkeys((host.rank for host in refusals), error)
        return time.monotonic() < self._refusals_pass_until

    def _round(self, hosts: Sequence[Host], scripts: Sequence[str], total: int) -> None:
        waiting = deque(hosts)
        trying: dict[Shell, Deadline] = {}
        at_once = self._dialler.handshakes_at_once
        while waiting or trying:
            step("connecting", len(self._shells), total)
            if waiting and len(trying) < at_once:
                host = waiting.popleft()
                if self._deadline.has_passed:
                    cause = f"{host} was not tried before the timeout"
                    self._failures.setdefault(host.rank, OutOfReachError(cause, "Raise `timeout`."))
                    continue
                shell = self._dialler.open_shell(host, scripts)
                trying[shell] = self._deadline.within(self._dialler.seconds_to_answer)
                self._pool.poll(0)
            else:
                self._pool.poll()
            for shell, deadline in list(trying.items()):
                if not shell.is_busy or deadline.has_passed:
                    del trying[shell]
                    self._settle(shell)

    def _settle(self, shell: Shell) -> None:
        rank = shell.host.rank
        if shell.answer.status is not None:
            self._shells[rank] = shell
            self._failures.pop(rank, None)
        elif shell.is_lost:
            self._failures[rank] = self._dialler.failure_of(shell)
        else:
            self._pool.drop(shell)
            # An earlier reason says more than a timeout.
            self._failures.setdefault(rank, self._dialler.failure_of(shell))
