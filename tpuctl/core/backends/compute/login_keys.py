"""Logging in to TPU VMs: the host keys in each one's guest attributes, and a user's key in its metadata."""

import time
from collections.abc import Sequence

from tpuctl.core.backends import logins
from tpuctl.core.backends.compute.client import ComputeClient
from tpuctl.core.backends.compute.names import Resource, vms_of
from tpuctl.core.backends.compute.resources import GUEST_ATTRIBUTES, read_metadata
from tpuctl.core.backends.connection import Connection
from tpuctl.core.backends.secrets import without_metadata
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import all_in_parallel, in_parallel
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.source import HostIdentity, LoginKeys, PublishedKey
from tpuctl.core.gcp.faults import BadRequestError
from tpuctl.core.provision import OWNER_LABEL

_SECONDS_TO_BOOT, _WHILE_BOOTING = 90, Backoff(first=0.5, growth=1.5, longest=5)
_MAY_NOT_PUBLISH = (
    "Publishing a key takes compute.instances.setMetadata, and roles/iam.serviceAccountUser on the VMs' account. "
    "Or give a key that they have, as `ssh_key`."
)


class VmLoginKeys(LoginKeys):
    def __init__(self, client: ComputeClient, connection: Connection) -> None:
        self._client = client
        self._connection = connection

    def identities(self, tpu: Tpu) -> Sequence[HostIdentity]:
        """Guest attributes are off unless a VM or its project turns them on, and the API then has none."""
        vms, deadline = vms_of(tpu), self._client.session.deadline
        patience = deadline.within(min(_SECONDS_TO_BOOT, deadline.remaining / 2))

        def host_keys(vm: Resource) -> tuple[str, ...]:
            client = self._client.best_effort(logins.SECONDS_FOR_IDENTITIES)
            return logins.read_identity(client.get(f"{vm.path}/getGuestAttributes", queryPath="hostkeys/")).host_keys

        def once_booted(vm: Resource) -> tuple[str, ...]:
            def goes_on(error: TpuctlError, failures: int) -> bool:
                return isinstance(error, NotFoundError) and OWNER_LABEL in tpu.labels and self._is_booting(vm)

            return patience.retry(lambda: host_keys(vm), _WHILE_BOOTING, goes_on)

        answers = in_parallel(once_booted, vms)
        errors = (each for each in answers if isinstance(each, TpuctlError))
        if error := next((each for each in errors if not _means_none(each)), None):
            warn(f"the host keys of {tpu.title} are not known, and will be accepted on first use: {error}")
        return [
            HostIdentity(() if isinstance(keys, TpuctlError) else keys, vm.name)
            for vm, keys in zip(vms, answers, strict=True)
        ]

    def publish(self, tpu: Tpu, user: str, public_key: str, *, may_write: bool) -> PublishedKey:
        """To each VM's own metadata, and never to the project's, which would open every machine in it."""
        vms, os_login = vms_of(tpu), self._connection.os_login(self._client.session)
        records = all_in_parallel(lambda vm: self._client.get(vm.path), vms)
        metadata = list(map(read_metadata, records))
        effective = records[0]["resourceStatus"]["effectiveInstanceMetadata"]["enableOsloginMetadataValue"]
        if is_on := os_login.is_on(str(tpu.project), metadata[0]) if effective.value is None else effective.flag():
            return logins.publish_by_os_login(os_login, str(tpu.project), public_key, may_write=may_write)
        lacking = [vm for vm, own in zip(vms, metadata, strict=True) if not logins.has_key(own, user, public_key)]
        if not (may_write and lacking):
            return PublishedKey(is_in_doubt=is_on is None)
        all_in_parallel(lambda vm: self._add_key(vm, user, public_key), lacking)
        return PublishedKey(news=f"the metadata of {tpu.title}, for the user {user}", is_in_doubt=is_on is None)

    def _is_booting(self, vm: Resource) -> bool:
        """RUNNING comes before a VM has published its keys. Going on then would take the first key that is offered."""
        record = self._client.best_effort(logins.SECONDS_FOR_IDENTITIES).get(vm.path)
        started = timestamp(record["lastStartTimestamp"].optional_text()) or 0
        publishes = read_metadata(record).get(GUEST_ATTRIBUTES, "").upper() == "TRUE"
        return publishes and time.time() < started + _SECONDS_TO_BOOT

    def _add_key(self, vm: Resource, user: str, public_key: str) -> None:
        fingerprint = ""

        def read() -> logins.Metadata:
            nonlocal fingerprint
            record = self._client.get(vm.path)
            fingerprint = record["metadata"]["fingerprint"].text()
            return read_metadata(record)

        def write(metadata: logins.Metadata) -> None:
            try:
                self._client.set_metadata(vm, metadata, fingerprint)
            except TpuctlError as error:
                error.args = (without_metadata(str(error), metadata.values()),)
                error.hint = _MAY_NOT_PUBLISH if isinstance(error, AccessError) else error.hint
                raise

        logins.add_key(user, public_key, read=read, write=write, deadline=self._client.session.deadline)


def _means_none(error: TpuctlError) -> bool:
    return isinstance(error, (NotFoundError, BadRequestError)) or "disabled" in str(error)
