"""What logging in to any of Google's machines takes: host keys in guest attributes, and a user's key in metadata."""

import re
from collections.abc import Callable, Mapping

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.messages import news
from tpuctl.core.cluster.source import HostIdentity, PublishedKey
from tpuctl.core.gcp.faults import ConflictError, UnconfirmedWriteError
from tpuctl.core.gcp.os_login import OsLogin
from tpuctl.core.inputs.fields import Field

SECONDS_FOR_IDENTITIES = 15.0
Metadata = Mapping[str, str]
_KEYS = "ssh-keys"
_HOST_KEY = r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) [A-Za-z0-9+/]+=*"
_INSTANCE = r"[a-z][a-z0-9-]{0,62}"
_CONFLICTS_UNTIL_SAID = 3
_WRITES, _BETWEEN_WRITES = 5, Backoff(first=0.5, growth=2, longest=8, jitter=0.5)


def read_identity(attributes: Field) -> HostIdentity:
    """Anything on a worker can write these, so only what has the right form is taken."""
    items = attributes["queryValue"]["items"].items()
    pairs = [(item["key"].optional_text(), item["value"].optional_text() or "") for item in items]
    keys = (f"{key} {value}" for key, value in pairs)
    names = (value.partition(".")[0] for key, value in pairs if key == "hostname")
    return HostIdentity(
        host_keys=tuple(key for key in keys if re.fullmatch(_HOST_KEY, key)),
        instance=next((name for name in names if re.fullmatch(_INSTANCE, name)), None),
    )


def publish_by_os_login(os_login: OsLogin, project: str, public_key: str, *, may_write: bool) -> PublishedKey:
    name, account = os_login.add_key(project, public_key, may_write=may_write)
    return PublishedKey(name, account and f"the OS Login profile of {account}")


def has_key(metadata: Metadata, user: str, public_key: str) -> bool:
    """One that the console added does not count, since those expire within minutes."""
    lines = (line for line in metadata.get(_KEYS, "").splitlines() if "expireOn" not in line)
    return any(line.split()[:2] == f"{user}:{public_key}".split() for line in lines)


def with_login(metadata: Metadata, login: str) -> Metadata:
    """`login` is USER:KEY. The line is as gcloud writes it."""
    lines = [*metadata.get(_KEYS, "").splitlines(), f"{login} {login.partition(':')[0]}"]
    return {**metadata, _KEYS: "\n".join(lines)}


def add_key(
    user: str, public_key: str, *, read: Callable[[], Metadata], write: Callable[[Metadata], None], deadline: Deadline
) -> None:
    """Both APIs take only the whole of the metadata. So each write starts from a fresh read, and is checked.

    Another update may last for minutes, so a conflict is waited out until the deadline.
    """

    def attempt() -> None:
        metadata = read()
        if has_key(metadata, user, public_key):  # a write whose reply was lost did take effect
            return
        write(with_login(metadata, f"{user}:{public_key}"))
        if not has_key(read(), user, public_key):
            raise ConflictError("the key did not stay in the TPU's metadata", "Try again.")

    def goes_on(error: TpuctlError, failures: int) -> bool:
        if not isinstance(error, ConflictError):
            return isinstance(error, UnconfirmedWriteError) and failures < _WRITES
        error.args = (f"the key was not published, since the TPU is being changed by somebody else: {error}",)
        error.hint = "Try again once that is over, or raise `timeout`."
        if failures == _CONFLICTS_UNTIL_SAID:
            news("waiting to publish the key until another change of the TPU is over")
        return True

    deadline.retry(attempt, _BETWEEN_WRITES, goes_on)
