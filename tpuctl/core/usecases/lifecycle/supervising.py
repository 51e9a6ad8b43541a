"""A job under the supervisor: each attempt at it on a TPU, and what the end of one means."""

import getpass
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.errors import (
    ApiError,
    GoneError,
    InputError,
    NotFoundError,
    NotReadyError,
    TpuctlError,
    WorkerError,
    counted,
)
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.lifecycle.order import Order
from tpuctl.core.lifecycle.supervisor.signals import Work, Worked
from tpuctl.core.remote.jobs.results import RankFailedError
from tpuctl.core.remote.ssh.client import SshClient
from tpuctl.core.remote.ssh.options import SshOptions
from tpuctl.core.settings import Settings
from tpuctl.core.usecases.workers.reaching import Pod
from tpuctl.core.usecases.workers.running import Run

_MAY_BE_THE_TPUS = (ApiError, GoneError, NotFoundError, NotReadyError, WorkerError)


def command_mark(name: str, command: Sequence[str]) -> str:
    """The same for the same user's same command, on any machine. It does not give the command away."""
    user = None
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return hashlib.sha256(json.dumps([user, name, list(command)]).encode()).hexdigest()[:32]


def check_can_run(order: Order, ssh: SshOptions, ranks: Sequence[int], settings: Settings) -> None:
    """What would otherwise show only once the TPU is there, and billing."""
    client = SshClient(ssh.completed(settings), settings)
    client.check_programs()
    if order.spec.internal_ips and client.options.ssh_route == "external":
        raise InputError("a TPU with `internal_ips` has no external address", "Drop one of that and `external`.")
    if order.workers is not None and max(ranks, default=0) >= order.workers:
        cause = f"there is no rank {max(ranks)} among at most {counted(order.workers, 'worker')}"
        raise InputError(cause, "The ranks are counted from 0, across all the slices.")


class Attempts:
    """The driver's worker. `variables_for` gives the ranks to run on, each with its launch settings."""

    def __init__(
        self,
        run: Run,
        query: TpuQuery,
        settings: Settings,
        ssh: SshOptions,
        variables_for: Callable[[Pod], Mapping[int, Variables]],
    ) -> None:
        self._run = run
        self._query = query
        self._settings = settings
        self._ssh = ssh
        self._variables_for = variables_for

    def __call__(self, work: Work, seconds: float) -> Worked:
        names = [node.full_name for node in work.holding.nodes]
        query = replace(self._query, names=names, zone=None, queued_resource=False, wait=False, timeout=seconds)
        try:
            self._run.renew()
            pod = Pod(query, self._settings, self._ssh, silence=self._run.request.silence_limit, judges_failures=False)
            if work.only_checks:
                return self._check(pod)
            self._run.on(pod, self._variables_for(pod))
        except TpuctlError as error:
            return self._after(error)
        return Worked("succeeded")

    def _check(self, pod: Pod) -> Worked:
        if jobs := self._run.others_on(pod):
            return Worked("busy", NotReadyError(f"the TPU is in use by another run: {jobs[0]}"))
        return Worked("idle")

    def _after(self, error: TpuctlError) -> Worked:
        outcome = error.result.outcome if isinstance(error, RankFailedError) else None
        if outcome == "cancelled" or not isinstance(error, _MAY_BE_THE_TPUS):
            return Worked("hopeless", error)
        if not self._run.has_reached:
            return Worked("unreached", error)
        return Worked("timed-out" if outcome == "timed-out" else "died", error)
