"""Logging in to a node's workers: the host keys in its guest attributes, and a user's key in its metadata."""

import re
from collections.abc import Mapping, Sequence

from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.sources.base import Admission, Gatekeeper, HostIdentity
from tpuctl.core.cluster.sources.tpu_api.client import TpuClient
from tpuctl.core.cluster.targets import Target
from tpuctl.core.deadline import Backoff
from tpuctl.core.errors import AccessError, TpuctlError
from tpuctl.core.gcp.faults import ConflictError, UnconfirmedWriteError
from tpuctl.core.gcp.os_login import OsLogin
from tpuctl.core.inputs.fields import Field

_KEYS = "ssh-keys"
_HOST_KEY = r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) [A-Za-z0-9+/]+=*"
_INSTANCE = r"[a-z][a-z0-9-]{0,62}"
_SECONDS_FOR_IDENTITIES = 15.0
_WRITES, _BETWEEN_WRITES = 5, Backoff(first=0.5, growth=2, longest=8, jitter=0.5)


class NodeGatekeeper(Gatekeeper):
    def __init__(self, client: TpuClient) -> None:
        self._client = client
        self._os_login = OsLogin(client.session, is_redirected=client.is_redirected)

    def identities(self, tpu: Tpu) -> Sequence[HostIdentity]:
        """A worker's number is its position in the reply, so a list of another length says nothing."""
        listed = self._client.guest_attributes(_target(tpu), _SECONDS_FOR_IDENTITIES)["guestAttributes"].items()
        return [_identity(each) for each in listed] if len(listed) == len(tpu.workers) else []

    def admit(self, tpu: Tpu, user: str, public_key: str, *, may_write: bool) -> Admission:
        node = _target(tpu)
        metadata = self._metadata(node)
        if self._os_login.is_on(str(tpu.project), metadata):
            name, account = self._os_login.admit(str(tpu.project), public_key, may_write=may_write)
            return Admission(name, account and f"the OS Login profile of {account}")
        if not may_write or _has_key(metadata, user, public_key):
            return Admission()
        self._add_key(node, user, public_key)
        return Admission(news=f"the metadata of {tpu.title}, for the user {user}")

    def _add_key(self, node: Target, user: str, public_key: str) -> None:
        """The API takes only the whole map, and has no etag. So each write starts from a fresh read, and is checked."""

        def attempt() -> None:
            metadata = self._metadata(node)
            if _has_key(metadata, user, public_key):  # a write whose reply was lost did take effect
                return
            lines = [*metadata.get(_KEYS, "").splitlines(), f"{user}:{public_key} {user}"]
            try:
                self._client.set_metadata(node, {**metadata, _KEYS: "\n".join(lines)})
            except AccessError as error:
                error.hint = "Publishing a key takes tpu.nodes.update. Or give one that the TPU has, as `ssh_key`."
                raise
            if not _has_key(self._metadata(node), user, public_key):
                raise ConflictError(f"the key did not stay in the metadata of {node}", "Try again.")

        def goes_on(error: TpuctlError, failures: int) -> bool:
            return isinstance(error, (ConflictError, UnconfirmedWriteError)) and failures < _WRITES

        self._client.session.deadline.retry(attempt, _BETWEEN_WRITES, goes_on)

    def _metadata(self, node: Target) -> dict[str, str]:
        """Exactly as it is, since it is written back. No message quotes it: it holds scripts and secrets."""
        field = self._client.get(node)["metadata"]
        metadata = field.value or {}
        if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
            raise field.error("is not a mapping of texts")
        return metadata


def _target(tpu: Tpu) -> Target:
    return Target(str(tpu.name), tpu.project, tpu.zone)


def _has_key(metadata: Mapping[str, str], user: str, public_key: str) -> bool:
    """One that the console added does not count, since those expire within minutes."""
    lines = (line for line in metadata.get(_KEYS, "").splitlines() if "expireOn" not in line)
    return any(line.split()[:2] == f"{user}:{public_key}".split() for line in lines)


def _identity(attributes: Field) -> HostIdentity:
    """Anything on a worker can write these, so only what has the right form is taken."""
    items = attributes["queryValue"]["items"].items()
    pairs = [(item["key"].optional_text(), item["value"].optional_text() or "") for item in items]
    keys = (f"{key} {value}" for key, value in pairs)
    names = (value.partition(".")[0] for key, value in pairs if key == "hostname")
    return HostIdentity(
        host_keys=tuple(key for key in keys if re.fullmatch(_HOST_KEY, key)),
        instance=next((name for name in names if re.fullmatch(_INSTANCE, name)), None),
    )
