"""A workload's live pods as workers that give a shell, through `kubectl exec`."""

import re
import shlex
from collections.abc import Sequence
from functools import cached_property

from tpuctl.core.backends.gke.kubectl import Kubectl, failure
from tpuctl.core.backends.gke.objects import Workload
from tpuctl.core.backends.gke.pod_groups import SUSPENDED
from tpuctl.core.backends.gke.run.places import NOWHERE, Place, places_in
from tpuctl.core.backends.gke.run.target import NamedWorkload
from tpuctl.core.base.errors import AccessError, GoneError, InputError, NotReadyError, TpuctlError
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster.model import check_ranks
from tpuctl.core.jobs.model import OutOfReachError
from tpuctl.core.jobs.runner import Lookup
from tpuctl.core.ssh.connecting import Connector, Reached
from tpuctl.core.ssh.failures import last_error_line
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.runner import ShellRunner
from tpuctl.core.ssh.shell import Host, Shell
from tpuctl.core.ssh.transport import Workers

HOST_KEY = "pod"  # a pod's name, which its files are kept under, already tells it from any earlier one
_ENDED = r"completed pod|container not found|\(NotFound\)|not running|stopped state"
# The port stays open for as long as the command runs, as under ssh.
_FORWARDING = """exec 3<&0; {forward} > /dev/null & forward=$!; {command} <&3 & command=$!
trap 'kill $forward $command 2> /dev/null' EXIT; trap 'exit 130' INT; trap 'exit 143' TERM HUP; wait $command"""


def in_pods(lookup: Lookup, options: SshOptions) -> ShellRunner:
    check_has_no_ssh_options(options)
    return ShellRunner(lookup, PodWorkers(NamedWorkload(lookup)))


def check_has_no_ssh_options(options: SshOptions) -> None:
    if options != SshOptions():
        raise InputError("pods are reached through kubectl, so the options of ssh do not apply", "Leave them out.")


class PodWorkers(Workers):
    """They are those of one look. A rank can be reached while its own container runs, whatever the others do."""

    handshakes_at_once = 16
    seconds_to_answer = 45
    advice = FrozenDict(
        chips="`kubectl describe node` shows what its node offers. If that is wrong too, the pool needs a repair.",
        holders="If that is the workload's own program, `tpuctl logs NAME` shows where each rank is.",
        versions="Name the image by its digest, since a node keeps an older one of the same tag.",
        memlock="A container has its node's limit, which only the pool's owner can raise.",
        disk="Write large files to a bucket or a volume, since a node evicts pods when its disk is full.",
    )

    def __init__(self, target: NamedWorkload) -> None:
        super().__init__(target.lookup)
        self._target = target

    def check_programs(self) -> None:
        _ = self._target.name, self._target.place

    def hosts(self, ranks: Sequence[int] | None = None) -> list[Host]:
        check_ranks(ranks or (), len(self._places))
        return [_host(rank, self._places[rank]) for rank in ranks or range(len(self._places))]

    def running_ranks(self) -> list[int]:
        return [rank for rank, place in enumerate(self._places) if place and place.is_running]

    def open_shell(self, host: Host, scripts: Sequence[str]) -> Shell:
        command = self._exec(host.rank, ["--stdin"], ["bash", "-s"])
        return self.pool.add(Shell(host, command, scripts, ["pod", "busybox"], self._kubectl.environment))

    def failure_of(self, shell: Shell) -> TpuctlError:
        said = shell.recent_errors
        if re.search(r"bash\W.{0,40}(not found|no such file)", said):
            return InputError(
                f"the image of {shell.host} has no bash", "Use one that has, or enter it with kubectl itself."
            )
        if re.search(_ENDED, said):
            return GoneError(f"the container of {shell.host} has ended", "`tpuctl logs NAME` has its output.")
        if isinstance(error := failure(said, 1), AccessError):
            return AccessError(f"{shell.host} cannot be entered: {error}", "That takes the right to create pods/exec.")
        return OutOfReachError(
            f"{shell.host} cannot be reached: {last_error_line(shell)}", "Check its node, and the network."
        )

    def login_command(
        self, rank: int, command: Sequence[str], ports: Sequence[tuple[int, int]], *, is_attended: bool
    ) -> list[str]:
        (host,) = self.hosts([rank])
        if not self._runs(host):
            raise self._not_running(host)
        words = self._exec(rank, ["--stdin", *["--tty"] * is_attended], command or ["bash"])
        if not ports:
            return words
        pairs = [f"{here}:{there}" for here, there in ports]
        forward = self._kubectl.command(
            ["port-forward", "--address=127.0.0.1", f"pod/{self._place(rank).pod.name}", *pairs]
        )
        if not (command or is_attended):
            return forward
        return ["sh", "-c", _FORWARDING.format(forward=shlex.join(forward), command=shlex.join(words))]

    def _connect(self, hosts: Sequence[Host], scripts: Sequence[str], *, needs_all: bool, may_write: bool) -> Reached:
        absent = {host.rank: self._not_running(host) for host in hosts if not self._runs(host)}
        running = [host for host in hosts if host.rank not in absent and not (absent and needs_all)]
        connector = Connector(self, self._lookup.deadline, lambda: None)
        shells, failures = connector.connect(running, scripts, needs_all=needs_all)
        return Reached(shells, absent | failures)

    @cached_property
    def _kubectl(self) -> Kubectl:
        return self._target.kubectl()

    @cached_property
    def _workload(self) -> Workload:
        return self._target.fetch()

    @cached_property
    def _places(self) -> list[Place | None]:
        parts = self._target.name.parts  # first, since a wrong name needs no request
        return places_in(self._workload, parts)

    def _place(self, rank: int) -> Place:
        place = self._places[rank]
        assert place
        return place

    def _runs(self, host: Host) -> bool:
        return bool((place := self._places[host.rank]) and place.is_running)

    def _exec(self, rank: int, flags: Sequence[str], command: Sequence[str]) -> list[str]:
        place = self._place(rank)
        return self._kubectl.command(["exec", *flags, place.pod.name, f"--container={place.container}"], command)

    def _not_running(self, host: Host) -> TpuctlError:
        place, name = self._places[host.rank], self._target.name
        state = self._workload.state
        if (place and place.pod.has_ended) or (state and state.state != SUSPENDED):
            return GoneError(
                f"rank {host.rank} of {name} has ended, and its files with it", "`tpuctl logs NAME` has its output."
            )
        reason = (place and place.pod.obstacle) or self._workload.waiting_reason
        return NotReadyError(
            f"rank {host.rank} of {name} is not running" + (f": {reason}" if reason else ""), "Try again later."
        )


def _host(rank: int, place: Place | None) -> Host:
    if place is None:
        return Host(rank, NOWHERE[0], NOWHERE[1], HOST_KEY)
    suffix = f"-{place.container}" if len(place.pod.containers) > 1 else ""
    return Host(rank, place.pod.name + suffix, place.address, HOST_KEY)
