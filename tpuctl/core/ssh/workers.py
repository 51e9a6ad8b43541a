"""A TPU's workers as ssh reaches them: their hosts, a shell on each, and publishing a key where they refuse it."""

from collections.abc import Sequence
from functools import cached_property, partial

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import ApiError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.messages import news, step, warn
from tpuctl.core.base.threads import all_in_parallel, in_parallel
from tpuctl.core.cluster.model import Tpu, Worker, check_ranks
from tpuctl.core.cluster.source import HostIdentity, LoginKeys
from tpuctl.core.jobs.runner import Lookup
from tpuctl.core.jobs.sightings import check_not_gone
from tpuctl.core.ssh.client import SshClient, SshHost
from tpuctl.core.ssh.connecting import Connector, Reached, open_shell
from tpuctl.core.ssh.failures import RefusedError
from tpuctl.core.ssh.keys import key_exists, make_key, usable_public_key
from tpuctl.core.ssh.options import SshOptions, checked_user
from tpuctl.core.ssh.pool import ShellPool, raise_file_limit
from tpuctl.core.ssh.shell import Shell
from tpuctl.core.ssh.tpu_folder import TpuFolder

# In which a worker's guest agent should have put a key in place. One that was published before may still be on its way.
_SECONDS_FOR_A_NEW_KEY, _SECONDS_FOR_A_KNOWN_KEY = 45, 15
_SECONDS_TO_PUBLISH = 300  # added to the default timeout, since a change of metadata reaches every worker
_SECONDS_TO_RECONNECT = 300


class SshWorkers:
    """With no API to ask, host keys are accepted on first use and no key is published.

    Where the options name no route, a worker's external address is used if it has one, as gcloud does.
    """

    def __init__(self, lookup: Lookup, options: SshOptions) -> None:
        self.client = SshClient(options.completed(lookup.settings), lookup.settings)
        self._lookup = lookup
        self._may_need_os_login = False

    @cached_property
    def pool(self) -> ShellPool:
        return ShellPool()

    def close(self) -> None:
        self.pool.close()

    def hosts(self, ranks: Sequence[int] | None = None) -> list[SshHost]:
        """Those of these ranks, or all."""
        check_ranks(ranks or (), len(self._lookup.cluster.workers))
        return [self._hosts[rank] for rank in ranks] if ranks else self._hosts

    def connect(
        self, hosts: Sequence[SshHost], scripts: Sequence[str], *, needs_all: bool, may_write: bool = True
    ) -> Reached:
        """Without `may_write`, no key is made or published."""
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
        all_in_parallel(self.client.stop_sharing, hosts if logs_in else ())
        self.restart_timeout(deadline)
        return self._connect(hosts, shells[0].scripts, needs_all=True, may_write=False)

    def restart_timeout(self, deadline: Deadline | None) -> None:
        """For reaching the workers again, long after they were first reached."""
        usual = self._lookup.given_timeout or _SECONDS_TO_RECONNECT
        self._lookup.deadline.restart(deadline.remaining if deadline else usual)

    def _connect(
        self, hosts: Sequence[SshHost], scripts: Sequence[str], *, needs_all: bool, may_write: bool
    ) -> Reached:
        publish, check = partial(self._publish_key, may_write=may_write), partial(check_not_gone, self._lookup)
        try:
            connector = Connector(self.pool, self.client, self._lookup.deadline, publish, check)
            reached = connector.connect(hosts, scripts, needs_all=needs_all)
        finally:
            step()
        for failure in reached.failures.values():
            if isinstance(failure, RefusedError):
                failure.hint = self._why_not_published(may_write) or failure.hint
        return reached

    def reopen(self, lost: Shell) -> Shell:
        """One like it, which is not connected yet."""
        return open_shell(self.pool, self.client, lost.host, lost.scripts)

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
        return None if may_write else "`tpuctl ssh` and `tpuctl run` publish the key."

    def _publish_key(self, refusing: Sequence[SshHost], *, may_write: bool) -> float:
        """For how many seconds it is worth trying again. A key that the caller chose is never published."""
        step("publishing the key" if may_write else "asking the API")
        if self._lookup.query.timeout is None:
            self._lookup.deadline.extend(_SECONDS_TO_PUBLISH)
        client, login_keys = self.client, self._login_keys
        if not key_exists(client.key):
            if not (login_keys and may_write):
                return 0
            make_key(client.key)
            news(f"made the key {client.key}, which gcloud will use too")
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

        return max(all_in_parallel(publish_to_slice, list({host.tpu: host for host in refusing}.values())))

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
