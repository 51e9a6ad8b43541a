"""From a cluster to machines that ssh can reach, and letting a key in where they refuse it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from tpuctl.core.cluster.model import Cluster, Tpu, Worker
from tpuctl.core.cluster.sources.base import Gatekeeper, HostIdentity
from tpuctl.core.errors import ApiError, InputError, NotFoundError, TpuctlError
from tpuctl.core.messages import Listener, warn
from tpuctl.core.remote.ssh.client import Machine, SshClient
from tpuctl.core.remote.ssh.failures import RefusedError
from tpuctl.core.remote.ssh.keys import key_exists, make_key, usable_public_key
from tpuctl.core.remote.ssh.options import checked_user
from tpuctl.core.remote.ssh.tpu_folder import TpuFolder
from tpuctl.core.settings import Settings
from tpuctl.core.threads import all_in_parallel, in_parallel

# In which a worker's guest agent should have put a key in place. One that was published before may still be on its way.
_SECONDS_FOR_A_NEW_KEY, _SECONDS_FOR_A_KNOWN_KEY = 45, 15


class Access:
    """Each slice has a gatekeeper, or none has. With none, host keys are accepted on first use and no key is published.

    Where the options name no route, a worker's external address is used if it has one, as gcloud does.
    """

    def __init__(
        self, cluster: Cluster, gatekeepers: Mapping[Tpu, Gatekeeper], client: SshClient, settings: Settings
    ) -> None:
        cluster.check_whole()
        self._cluster = cluster
        self._gatekeepers = gatekeepers
        self._client = client
        self._settings = settings
        self._route = client.options.ssh_route

    @cached_property
    def machines(self) -> list[Machine]:
        """One for each worker, in rank order."""
        self._cluster.addresses(external=self._route == "external")  # which refuses a private TPU
        self._client.check_tunnels()
        slices, gatekeepers = self._cluster.slices, self._gatekeepers
        answers = in_parallel(lambda tpu: gatekeepers[tpu].identities(tpu) if gatekeepers else (), slices)
        return [machine for tpu, answer in zip(slices, answers, strict=True) for machine in self._of_slice(tpu, answer)]

    def admit(self, refusing: Sequence[Machine], news: Listener, *, may_write: bool) -> float:
        """For how many seconds it is worth trying again. A key that the caller chose is never published."""
        client, gatekeepers = self._client, self._gatekeepers
        if not key_exists(client.key):
            if not (gatekeepers and may_write):
                return 0
            make_key(client.key)
            news(f"made the key {client.key}, which gcloud will use too")
        public_key = usable_public_key(client.key)
        if client.options.ssh_key or not gatekeepers:
            return 0

        def admit_to_slice(machine: Machine) -> float:
            tpu = self._cluster.slices[self._cluster.locate(machine.rank)[0]]
            user_before = client.user_of(machine)
            if machine.tpu.user:  # OS Login may have been switched off since it gave that name
                machine.tpu.store_user(None)
            admission = gatekeepers[tpu].admit(tpu, client.user_of(machine), public_key, may_write=may_write)
            machine.tpu.store_user(admission.user and checked_user(admission.user))
            if admission.news:
                news(f"{tpu.title} refused the key {client.key}, so it was added to {admission.news}")
            if admission.user and client.user_of(machine) != admission.user:
                cause = f"OS Login is on, and its user name is {admission.user}, not {client.user_of(machine)}"
                raise RefusedError(cause, "Leave out `ssh_user`.")
            if admission.news:
                return _SECONDS_FOR_A_NEW_KEY
            return _SECONDS_FOR_A_KNOWN_KEY if may_write or client.user_of(machine) != user_before else 0

        return max(all_in_parallel(admit_to_slice, list({machine.tpu: machine for machine in refusing}.values())))

    def _of_slice(self, tpu: Tpu, answer: Sequence[HostIdentity] | TpuctlError) -> list[Machine]:
        if isinstance(answer, TpuctlError):
            if self._route == "iap":
                raise answer
            if not isinstance(answer, NotFoundError):
                warn(f"the host keys of {tpu.title} are not known, and will be accepted on first use: {answer}")
            answer = ()
        identities = answer or [HostIdentity()] * len(tpu.workers)
        folder = TpuFolder(tpu.name or "tpu", _identity(tpu), self._settings)
        folder.store_published({worker: identity.host_keys for worker, identity in enumerate(identities)})
        return [self._machine(tpu, *each, folder) for each in zip(tpu.workers, identities, strict=True)]

    def _machine(self, tpu: Tpu, worker: Worker, identity: HostIdentity, folder: TpuFolder) -> Machine:
        route = self._route or ("external" if worker.external_ip else "internal")
        return Machine(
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
        if not self._gatekeepers:
            raise InputError("a tunnel through IAP needs names that only the API has", "Name the TPU.")
        if not identity.instance:
            cause = f"the API does not name the VM of worker {worker.worker} of {tpu.title}, which IAP needs"
            raise ApiError(cause, "A new TPU publishes that once it has started: try again.")
        flags = ["--listen-on-stdin", f"--project={tpu.project}", f"--zone={tpu.zone}", "--verbosity=warning"]
        return " ".join(["gcloud compute start-iap-tunnel", identity.instance, "%p", *flags])


def _identity(tpu: Tpu) -> str:
    """Without an id, the addresses tell a TPU from an earlier one of its name, unless it was given the same."""
    return f"{tpu.zone} {tpu.id}" if tpu.id else f"{tpu.zone} {[worker.internal_ip for worker in tpu.workers]}"
