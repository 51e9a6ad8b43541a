"""Opening a shell on every worker. Until that is over nothing has run, so it is safe to try again.

It goes in rounds. Each tries all the workers that are not reached yet, a few handshakes at a time. Between rounds a
refused key may be published, or there is a pause in which a new TPU's sshd may come up.
"""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import TpuctlError, counted
from tpuctl.core.base.messages import news, step
from tpuctl.core.jobs.model import OutOfReachError
from tpuctl.core.ssh.client import SshClient, SshHost
from tpuctl.core.ssh.failures import RefusedError, TooManyKeysError, connection_failure
from tpuctl.core.ssh.pool import ShellPool
from tpuctl.core.ssh.shell import Shell

_HANDSHAKES, _TUNNELS = 32, 8  # at once; each tunnel starts a gcloud
_PAUSES = Backoff(first=0.2, growth=2, longest=5, jitter=0.25)
_QUICK_ROUNDS = 2
_SECONDS_BETWEEN_CHECKS = 10
_LOGIN_SECONDS = 35  # beyond the time to connect; by then a shared connection that has died is known to be dead
_UNATTENDED = (("BatchMode", "yes"), ("RequestTTY", "no"), ("RemoteCommand", "none"))


def open_shell(pool: ShellPool, client: SshClient, host: SshHost, scripts: Sequence[str]) -> Shell:
    """It does not wait for the connection."""
    return pool.add(Shell(host, client.command(host, _UNATTENDED), scripts))


def handshakes_at_once(host: SshHost) -> int:
    return _TUNNELS if host.tunnel else _HANDSHAKES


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
        pool: ShellPool,
        client: SshClient,
        deadline: Deadline,
        on_refusal: Callable[[Sequence[SshHost]], float],
        check: Callable[[], None],
    ) -> None:
        self._pool = pool
        self._client = client
        self._deadline = deadline
        self._on_refusal = on_refusal
        self._check = check
        self._asked_about: set[object] = set()  # the TPUs that `on_refusal` has heard of
        self._refusals_pass_until = -math.inf
        self._shells: dict[int, Shell] = {}
        self._failures: dict[int, TpuctlError] = {}

    def connect(self, hosts: Sequence[SshHost], scripts: Sequence[str], *, needs_all: bool) -> Reached:
        """If it `needs_all`, it waits until the deadline, and gives up as soon as one will never be reached."""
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
        return Reached([self._shells[rank] for rank in sorted(self._shells)], self._failures)

    def _handle_refusals(self, failed: Sequence[SshHost]) -> bool:
        """Whether those that refused may yet accept the key."""
        refusals = {each: error for each in failed if isinstance(error := self._failures[each.rank], RefusedError)}
        if any(isinstance(error, TooManyKeysError) for error in refusals.values()) and not self._client.offers_one_key:
            self._client.offers_one_key = True
            return True
        if new := [host for host in refusals if host.tpu not in self._asked_about]:
            self._asked_about.update(host.tpu for host in new)
            try:
                patience = self._on_refusal(new)
                self._refusals_pass_until = time.monotonic() + patience
            except TpuctlError as error:
                self._failures |= dict.fromkeys((host.rank for host in refusals), error)
        return time.monotonic() < self._refusals_pass_until

    def _round(self, hosts: Sequence[SshHost], scripts: Sequence[str], total: int) -> None:
        waiting = deque(hosts)
        trying: dict[Shell, Deadline] = {}
        at_once = handshakes_at_once(hosts[0])
        while waiting or trying:
            step("connecting", len(self._shells), total)
            if waiting and len(trying) < at_once:
                host = waiting.popleft()
                if self._deadline.has_passed:
                    cause = f"{host} was not tried before the timeout"
                    self._failures.setdefault(host.rank, OutOfReachError(cause, "Raise `timeout`."))
                    continue
                shell = open_shell(self._pool, self._client, host, scripts)
                trying[shell] = self._deadline.within(self._client.connect_seconds + _LOGIN_SECONDS)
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
            self._failures[rank] = connection_failure(shell)
        else:
            self._pool.drop(shell)
            self._failures.setdefault(rank, connection_failure(shell))  # an earlier reason says more than a timeout
