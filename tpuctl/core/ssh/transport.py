"""Workers that give a shell, however it is carried: by ssh to a VM, or by kubectl to a pod."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.jobs.runner import Lookup
from tpuctl.core.ssh.connecting import Dialler, Reached
from tpuctl.core.ssh.pool import ShellPool, raise_file_limit
from tpuctl.core.ssh.shell import Host, Shell

_SECONDS_TO_RECONNECT = 300


class Workers(Dialler, ABC):
    """Those of one query. `advice` takes the place of the doctor's own, by check, where that is for a VM."""

    advice: Mapping[str, str] = FrozenDict()

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup

    @cached_property
    def pool(self) -> ShellPool:
        return ShellPool()

    @property
    def keys(self) -> Sequence[str]:
        """The files of those that open its workers, which are never copied to them."""
        return ()

    @abstractmethod
    def check_programs(self) -> None:
        """Those that reaching any worker takes."""

    @abstractmethod
    def hosts(self, ranks: Sequence[int] | None = None) -> Sequence[Host]:
        """Those of these ranks, or all."""

    @abstractmethod
    def login_command(
        self, rank: int, command: Sequence[str], ports: Sequence[tuple[int, int]], *, is_attended: bool
    ) -> list[str]:
        """What a caller runs for a shell or a command there. Where somebody `is_attended`, it gets a terminal.

        Each of `ports` is one here and one there. With those, no command and no terminal, it only forwards.
        """

    @abstractmethod
    def _connect(self, hosts: Sequence[Host], scripts: Sequence[str], *, needs_all: bool, may_write: bool) -> Reached:
        """Without `may_write`, no key is made or published."""

    def check_takes_jobs(self) -> None:
        """Raise unless each rank has a shell of its own."""

    def _forget_logins(self, hosts: Sequence[Host]) -> None:
        """For a transport that shares its connections."""

    def connect(
        self, hosts: Sequence[Host], scripts: Sequence[str], *, needs_all: bool, may_write: bool = True
    ) -> Reached:
        raise_file_limit(len(hosts))
        shells, failures = self._connect(hosts, scripts, needs_all=needs_all, may_write=may_write)
        if failures or not (stale := [shell for shell in shells if shell.is_stale]):
            return Reached(shells, failures)
        renewed, failures = self.reconnect(stale, logs_in=True)
        return Reached(sorted([*set(shells) - set(stale), *renewed], key=lambda shell: shell.host.rank), failures)

    def reconnect(self, shells: Sequence[Shell], deadline: Deadline | None = None, *, logs_in: bool = False) -> Reached:
        """Others in their place, with a timeout of their own. If it `logs_in`, it uses no connection that is open."""
        hosts = [shell.host for shell in shells]
        for shell in shells:
            if not shell.is_lost:
                self.pool.drop(shell)
        self._forget_logins(hosts if logs_in else ())
        self.restart_timeout(deadline)
        return self._connect(hosts, shells[0].scripts, needs_all=True, may_write=False)

    def restart_timeout(self, deadline: Deadline | None) -> None:
        """For reaching the workers again, long after they were first reached."""
        usual = self._lookup.given_timeout or _SECONDS_TO_RECONNECT
        self._lookup.deadline.restart(deadline.remaining if deadline else usual)

    def close(self) -> None:
        self.pool.close()
