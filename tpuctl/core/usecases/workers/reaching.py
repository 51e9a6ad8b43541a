"""Reaching: from a query to a shell on each worker, and back to the API when something fails."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import GoneError, InputError, NotFoundError, NotReadyError, TpuctlError, WorkerError, counted
from tpuctl.core.inputs.kinds import naming_wrong_kinds
from tpuctl.core.messages import Listener, ignore, warn, warnings_to
from tpuctl.core.remote import SILENCE_SECONDS
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ssh.client import Machine, SshClient
from tpuctl.core.remote.ssh.connecting import Connector, Reached
from tpuctl.core.remote.ssh.failures import OutOfReachError, RefusedError
from tpuctl.core.remote.ssh.options import SshOptions
from tpuctl.core.remote.ssh.switchboard import Switchboard, make_room_for
from tpuctl.core.settings import Settings
from tpuctl.core.usecases.resolving import Resolution
from tpuctl.core.usecases.workers.access import Access

_SECONDS_TO_PUBLISH = 300  # added to the default timeout, since a change of metadata reaches every worker
_SECONDS_FOR_A_LOOK = 15
_SECONDS_FOR_NEWS_OF_A_LOSS = 5  # a worker goes before the API says so
_SECONDS_BETWEEN_LOOKS = 1.5


class Pod:
    """A TPU that has been looked up, once. `progress` hears of a wait for it.

    If it `judges_failures`, it asks the API after one whether the TPU went away. A supervisor does that itself.
    """

    def __init__(
        self,
        query: TpuQuery,
        settings: Settings,
        ssh: SshOptions,
        progress: Listener = ignore,
        *,
        silence: float = SILENCE_SECONDS,
        judges_failures: bool = True,
    ) -> None:
        self._judges_failures = judges_failures
        self.settings = settings
        self.client = SshClient(ssh.completed(settings), settings, silence)
        self._query = query
        self._resolution = Resolution(query, settings, progress)
        _check_takes_ssh([self._resolution.source_name])  # before any wait
        with naming_wrong_kinds(self._resolution.files, "resolve"):
            self.cluster = self._resolution.cluster()
        _check_takes_ssh([tpu.source for tpu in self.cluster.slices])
        self._gatekeepers = {tpu: each for tpu in self.cluster.slices if (each := self._resolution.gatekeeper(tpu))}
        self._access = Access(self.cluster, self._gatekeepers, self.client, settings)

    def machines(self, workers: Sequence[int] | None = None) -> list[Machine]:
        """Those of the ranks in `workers`, or all."""
        self.check_ranks(workers or ())
        return [self._access.machines[rank] for rank in workers] if workers else self._access.machines

    def check_ranks(self, ranks: Sequence[int]) -> None:
        count = len(self.cluster.workers)
        if max(ranks, default=0) >= count:
            cause = f"there is no rank {max(ranks)} among {counted(count, 'worker')}"
            raise InputError(cause, f"The ranks are 0 to {count - 1}, counted across all the slices.")

    @contextmanager
    def connected(
        self,
        machines: Sequence[Machine],
        scripts: Sequence[str],
        listener: JobListener,
        *,
        needs_all: bool,
        may_write: bool = True,
    ) -> Iterator[tuple[Switchboard, Reached]]:
        """Without `may_write`, no key is made or published. A failure in the block may turn into a GoneError."""
        make_room_for(len(machines))
        deadline = self._resolution.deadline

        def admit(refusing: Sequence[Machine]) -> float:
            listener.progress("publishing the key" if may_write else "asking the API", 0, 0)
            if self._query.timeout is None:
                deadline.extend(_SECONDS_TO_PUBLISH)
            return self._access.admit(refusing, listener.news, may_write=may_write)

        try:
            with closing(Switchboard()) as board:
                connector = Connector(board, self.client, deadline, listener, admit, self._check_still_there)
                reached = connector.connect(machines, scripts, needs_all=needs_all)
                listener.settled()
                self._advise(reached, may_write)
                yield board, reached
        except (OutOfReachError, WorkerError) as failure:
            raise self._if_gone(failure) or failure from None
        finally:
            listener.settled()

    def _advise(self, reached: Reached, may_write: bool) -> None:
        """Say why a refused key was not published."""
        if self.client.options.ssh_key:
            hint = "A key that is given as `ssh_key` is never published: add it to the TPU, or check `ssh_user`."
        elif not self._gatekeepers:
            hint = "Name the TPU, so that the key can be published; or give `ssh_user` and `ssh_key`."
        elif not may_write:
            hint = "`tpuctl ssh` and `tpuctl run` publish the key."
        else:
            return
        for failure in reached.failures.values():
            if isinstance(failure, RefusedError):
                failure.hint = hint

    def _if_gone(self, failure: TpuctlError) -> GoneError | None:
        """Only the API's own word counts. If it cannot be asked, the failure stands."""
        if not (self._gatekeepers and self._judges_failures):
            return None
        patience = Deadline(_SECONDS_FOR_NEWS_OF_A_LOSS if isinstance(failure, OutOfReachError) else 0)
        while not isinstance(news := self._look_again(), (GoneError, NotFoundError)):
            if patience.has_passed:
                if isinstance(news, NotReadyError):
                    warn(str(news))
                return None
            patience.sleep(_SECONDS_BETWEEN_LOOKS)
        return _went_away(f"{news}; {failure}")

    def _check_still_there(self) -> None:
        if self._gatekeepers and isinstance(news := self._look_again(), (GoneError, NotFoundError)):
            raise _went_away(str(news))

    def _look_again(self) -> TpuctlError | None:
        """What stands in the way of the same slices now."""
        names = [gatekeeper.full_name(tpu) for tpu, gatekeeper in self._gatekeepers.items()]
        query = replace(self._query, names=names, queued_resource=False, wait=False, timeout=_SECONDS_FOR_A_LOOK)
        try:
            with warnings_to(ignore):  # they were given at the first look
                now = Resolution(query, self.settings).cluster()
        except TpuctlError as error:
            return error
        replaced = (old for old, new in zip(self.cluster.slices, now.slices, strict=True) if old.id != new.id)
        return next((GoneError(f"another TPU has the name {old.title} now") for old in replaced), None)


def _check_takes_ssh(sources: Sequence[str | None]) -> None:
    if GKE in sources:
        raise InputError(
            "this TPU is on GKE, where Kubernetes starts every process, so tpuctl does not log in to it",
            "Start a job with `kubectl apply -f` or xpk, get a shell with `kubectl exec -it POD -- bash`, and find why "
            "it hangs with `kubectl logs` and `kubectl describe`. `tpuctl resolve` names the pods.",
        )


def _went_away(news: str) -> GoneError:
    return GoneError(f"the TPU went away: {news}", "Request a new one, and run the job again.")
