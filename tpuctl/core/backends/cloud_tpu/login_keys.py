"""Logging in to a node's workers: the host keys in its guest attributes, and a user's key in its metadata."""

from collections.abc import Sequence
from functools import partial

from tpuctl.core.backends import logins
from tpuctl.core.backends.cloud_tpu.client import TpuClient
from tpuctl.core.backends.connection import Connection
from tpuctl.core.base.errors import AccessError
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.source import HostIdentity, LoginKeys, PublishedKey
from tpuctl.core.cluster.targets import Target


class NodeLoginKeys(LoginKeys):
    def __init__(self, client: TpuClient, connection: Connection) -> None:
        self._client = client
        self._connection = connection

    def identities(self, tpu: Tpu) -> Sequence[HostIdentity]:
        """A worker's number is its position in the reply, so a list of another length says nothing."""
        listed = self._client.guest_attributes(_target(tpu), logins.SECONDS_FOR_IDENTITIES)["guestAttributes"].items()
        return [logins.read_identity(each) for each in listed] if len(listed) == len(tpu.workers) else []

    def publish(self, tpu: Tpu, user: str, public_key: str, *, may_write: bool) -> PublishedKey:
        node, session = _target(tpu), self._client.session
        metadata, os_login = self._metadata(node), self._connection.os_login(session)
        if is_on := os_login.is_on(str(tpu.project), metadata):
            return logins.publish_by_os_login(os_login, str(tpu.project), public_key, may_write=may_write)
        if not may_write or logins.has_key(metadata, user, public_key):
            return PublishedKey(is_in_doubt=is_on is None)
        read, write = partial(self._metadata, node), partial(self._set_metadata, node)
        logins.add_key(user, public_key, read=read, write=write, deadline=session.deadline)
        return PublishedKey(news=f"the metadata of {tpu.title}, for the user {user}", is_in_doubt=is_on is None)

    def _metadata(self, node: Target) -> logins.Metadata:
        """Exactly as it is, since it is written back. No message quotes it: it holds scripts and secrets."""
        field = self._client.get(node)["metadata"]
        metadata = field.value or {}
        if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
            raise field.error("is not a mapping of texts")
        return metadata

    def _set_metadata(self, node: Target, metadata: logins.Metadata) -> None:
        try:
            self._client.set_metadata(node, metadata)
        except AccessError as error:
            error.hint = "Publishing a key takes tpu.nodes.update. Or give one that the TPU has, as `ssh_key`."
            raise


def _target(tpu: Tpu) -> Target:
    return Target(str(tpu.name), tpu.project, tpu.zone)
