"""A TPU's workers as ssh reaches them: their hosts, a shell on each, and publishing a key where they refuse it."""

import shlex
from collections.abc import Sequence
from functools import cached_property, partial

from tpuctl.core.base.errors import ApiError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.messages import news, step, warn
from tpuctl.core.base.threads import all_in_parallel, in_parallel
from tpuctl.core.cluster.model import Tpu, Worker, check_ranks
from tpuctl.core.cluster.source import HostIdentity, LoginKeys
from tpuctl.core.jobs.runner import Lookup
from tpuctl.core.jobs.sightings import check_not_gone
from tpuctl.core.ssh.client import SshClient, SshHost
from tpuctl.core.ssh.connecting import Connector, Reached
from tpuctl.core.ssh.failures import RefusedError, combined_failure, connection_failure
from tpuctl.core.ssh.keys import UnusableKeyError, key_exists, make_key, usable_public_key
from tpuctl.core.ssh.options import SshOptions, checked_user
from tpuctl.core.ssh.shell import Host, Shell
from tpuctl.core.ssh.tpu_folder import TpuFolder
from tpuctl.core.ssh.transport import Workers

# In which a worker's guest agent should have put a key in place. One that was published before may still be on its way.
_SECONDS_FOR_A_NEW_KEY, _SECONDS_FOR_A_KNOWN_KEY = 45, 15
_SECONDS_TO_PUBLISH = 300  # added to the default timeout, since a change of metadata reaches every worker
_HANDSHAKES, _TUNNELS = 32, 8  # at once; each tunnel starts a gcloud
_LOGIN_SECONDS = 35  # beyond the time to connect; by then a shared connection that has died is known to be dead
_UNATTENDED = (("BatchMode", "yes"), ("RequestTTY", "no"), ("RemoteCommand", "none"))
_REMOTE_COMMAND = "exec bash -s"  # which every login shell reads alike


class SshWorkers(Workers):
    """With no API to ask, host keys are accepted on first use and no key is published.

    Where the options name no route, a worker's external address is used if it has one, as gcloud does.
    """

    def __init__(self, lookup: Lookup, options: SshOptions) -> None:
        super().__init__(lookup)
        self.client = SshClient(options.completed(lookup.settings), lookup.settings)
        self._may_need_os_login = False

    @property
    def keys(self) -> Sequence[str]:
        return self.client.keys

    @property
    def handshakes_at_once(self) -> int:
        return _TUNNELS if self.client.options.ssh_route == "iap" else _HANDSHAKES

    @property
    def seconds_to_answer(self) -> float:
        return self.client.connect_seconds + _LOGIN_SECONDS

    def check_programs(self) -> None:
        self.client.check_programs()

    def check_takes_jobs(self) -> None:
        self._lookup.cluster.check_one_process_per_host("a job started over ssh")

    def hosts(self, ranks: Sequence[int] | None = None) -> list[SshHost]:
        check_ranks(ranks or (), len(self._lookup.cluster.workers))
        return [self._hosts[rank] for rank in ranks] if ranks else self._hosts

    def open_shell(self, host: Host, scripts: Sequence[str]) -> Shell:
        command = self.client.command(self._hosts[host.rank], _UNATTENDED)
        return self.pool.add(Shell(host, [*command, _REMOTE_COMMAND], scripts))

    def failure_of(self, shell: Shell) -> TpuctlError:
        return connection_failure(self._hosts[shell.host.rank], shell)

    def offer_one_key(self) -> bool:
        offered_all, self.client.offers_one_key = not self.client.offers_one_key, True
        return offered_all

    def login_command(
        self, rank: int, command: Sequence[str], ports: Sequence[tuple[int, int]], *, is_attended: bool
    ) -> list[str]:
        """The worker is reached first, so that a key is published if need be, and the command finds a connection open.

        At a terminal, ssh may ask for a passphrase.
        """
        (host,) = self.hosts([rank])
        failures = self.connect([host], (), needs_all=True).failures
        if failures and not (is_attended and isinstance(failures[rank], UnusableKeyError)):
            raise combined_failure(failures)
        more = [("RemoteCommand", "none"), ("RequestTTY", "yes" if is_attended else "no")] if command else []
        flags = ["-N"] if ports and not (command or is_attended) else []
        for here, there in ports:
            more.append(("ExitOnForwardFailure", "yes"))
            flags += ["-L", f"127.0.0.1:{here}:localhost:{there}"]
        # A shared connection would keep a port open after the command had ended.
        words = self.client.command(host, more, flags, is_shared=not ports)
        # ssh joins its arguments with spaces for the remote shell to split again.
        return [*words, shlex.join(command)] if command else words

    def _forget_logins(self, hosts: Sequence[Host]) -> None:
        all_in_parallel(self.client.stop_sharing, [self._hosts[host.rank] for host in hosts])

    def _connect(self, hosts: Sequence[Host], scripts: Sequence[str], *, needs_all: bool, may_write: bool) -> Reached:
        publish, check = partial(self._publish_key, may_write=may_write), partial(check_not_gone, self._lookup)
        reached = Connector(self, self._lookup.deadline, check, publish).connect(hosts, scripts, needs_all=needs_all)
        for failure in reached.failures.values():
            if isinstance(failure, RefusedError):
                failure.hint = self._why_not_published(may_write) or failure.hint
        return reached

    @cached_property
    def _login_keys(self) -> dict[Tpu, LoginKeys]:
        """For every slice, or for none."""
        return {tpu: keys for tpu in self._lookup.cluster.slices if (keys := self._lookup.source.login_keys(tpu))}

    @cached_property
    def _hosts(self) -> list[SshHost]:
        cluster, keys = self._lookup.cluster, self._login_keys
        cluster.check_whole()
        cluster.addresses(external=self.client.options.ssh_route == "external")  # which refuses a private TPU
        self.client.check_tunnels()
        answers = in_parallel(lambda tpu: keys[tpu].identities(tpu) if keys else (), cluster.slices)
        return [host for each in zip(cluster.slices, answers, strict=True) for host in self._of_slice(*each)]

    def _why_not_published(self, may_write: bool) -> str | None:
        if self.client.options.ssh_key:
            return "A key that is given as `ssh_key` is never published: add it to the TPU, or check `ssh_user`."
        if not self._login_keys:
            return "Name the TPU, so that the key can be published; or give `ssh_user` and `ssh_key`."
        if self._may_need_os_login and may_write:
            return (
                "The project may have OS Login on, which it takes compute.projects.get to see. Ask for that permission."
            )
        return None if may_write else "`tpuctl ssh NAME -- true` publishes the key."

    def _publish_key(self, refusing: Sequence[Host], *, may_write: bool) -> float:
        """For how many seconds it is worth trying again. A key that the caller chose is never published."""
        step("publishing the key" if may_write else "asking the API")
        if self._lookup.query.timeout is None:
            self._lookup.deadline.extend(_SECONDS_TO_PUBLISH)
        client, login_keys = self.client, self._login_keys
        if not key_exists(client.key):
            if not (login_keys and may_write):
                return 0
            make_key(client.key)
        public_key = usable_public_key(client.key)
        if client.options.ssh_key or not login_keys:
            return 0

        def publish_to_slice(host: SshHost) -> float:
            tpu = self._lookup.cluster.slices[self._lookup.cluster.locate(host.rank)[0]]
            user_before = client.user_of(host)
            if host.tpu.user:  # OS Login may have been switched off since it gave that name
                host.tpu.store_user(None)
            published = login_keys[tpu].publish(tpu, client.user_of(host), public_key, may_write=may_write)
            host.tpu.store_user(published.user and checked_user(published.user))
            self._may_need_os_login |= published.is_in_doubt
            if published.news:
                news(f"{tpu.title} refused the key {client.key}, so it was added to {published.news}")
            if published.user and client.user_of(host) != published.user:
                cause = f"OS Login is on, and its user name is {published.user}, not {client.user_of(host)}"
                raise RefusedError(cause, "Leave out `ssh_user`.")
            if published.news:
                return _SECONDS_FOR_A_NEW_KEY
            return _SECONDS_FOR_A_KNOWN_KEY if may_write or client.user_of(host) != user_before else 0

        return max(
            all_in_parallel(publish_to_slice, list({host.key: self._hosts[host.rank] for host in refusing}.values()))
        )

    def _of_slice(self, tpu: Tpu, answer: Sequence[HostIdentity] | TpuctlError) -> list[SshHost]:
        if isinstance(answer, TpuctlError):
            if self.client.options.ssh_route == "iap":
                raise answer
            if not isinstance(answer, NotFoundError):
                warn(f"the host keys of {tpu.title} are not known, and will be accepted on first use: {answer}")
            answer = ()
        identities = answer or [HostIdentity()] * len(tpu.workers)
        folder = TpuFolder(tpu.name or "tpu", _identity(tpu), self._lookup.settings)
        folder.store_published({worker: identity.host_keys for worker, identity in enumerate(identities)})
        return [self._host(tpu, *each, folder) for each in zip(tpu.workers, identities, strict=True)]

    def _host(self, tpu: Tpu, worker: Worker, identity: HostIdentity, folder: TpuFolder) -> SshHost:
        route = self.client.options.ssh_route or ("external" if worker.external_ip else "internal")
        return SshHost(
            rank=worker.rank,
            key=folder.key,
            worker=worker.worker,
            name=f"{tpu.name or 'tpu'}-w{worker.worker}",
            address=str(worker.external_ip) if route == "external" else worker.internal_ip,
            route=route,
            tpu=folder,
            tunnel=self._tunnel(tpu, worker, identity) if route == "iap" else None,
        )

    def _tunnel(self, tpu: Tpu, worker: Worker, identity: HostIdentity) -> str:
        """ssh gives this line to a shell. Each name in it has been held to letters, digits and a few marks."""
        if not self._login_keys:
            raise InputError("a tunnel through IAP needs names that only the API has", "Name the TPU.")
        if not identity.instance:
            cause = f"the API does not name the VM of worker {worker.worker} of {tpu.title}, which IAP needs"
            raise ApiError(cause, "A new TPU publishes that once it has started: try again.")
        flags = ["--listen-on-stdin", f"--project={tpu.project}", f"--zone={tpu.zone}", "--verbosity=warning"]
        return " ".join(["gcloud compute start-iap-tunnel", identity.instance, "%p", *flags])


def _identity(tpu: Tpu) -> str:
    """Without an id, the addresses tell a TPU from an earlier one of its name, unless it was given the same."""
    return f"{tpu.zone} {tpu.id}" if tpu.id else f"{tpu.zone} {[worker.internal_ip for worker in tpu.workers]}"
