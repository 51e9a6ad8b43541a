"""Why a worker was not reached, from what ssh said."""

import re
from collections.abc import Mapping

from tpuctl.core.base.errors import AccessError, InputError, TpuctlError, counted
from tpuctl.core.jobs.model import OutOfReachError
from tpuctl.core.ssh.client import SshHost
from tpuctl.core.ssh.shell import Shell

_SSHS_OWN_STATUS = 255
_HINTS = {
    "iap": "Check that the firewall admits 35.235.240.0/20 to ssh's port, and that you have "
    "roles/iap.tunnelResourceAccessor.",
    "external": "Check that the firewall admits ssh. From inside its network use `ssh_route='internal'`, and from "
    "outside `ssh_route='iap'`.",
    "internal": "An internal address is reached only from inside its network; from outside, use `ssh_route='iap'`.",
}


class RefusedError(AccessError):
    """The worker accepted none of the keys."""


class TooManyKeysError(RefusedError):
    """The worker hung up after too many keys, perhaps before ours was offered."""


def connection_failure(host: SshHost, shell: Shell) -> TpuctlError:
    """For a shell that was lost before its first answer."""
    said, reason = shell.recent_errors, last_error_line(shell)
    if re.search("Host key verification failed|HOST IDENTIFICATION HAS CHANGED", said):
        file, is_published = host.tpu.known_hosts(host.worker)
        expected = "the API publishes" if is_published else "it had when it was first reached"
        return AccessError(
            f"{host} has another host key than {expected}",
            f"Something else may be answering at that address. If the worker was rebuilt, remove {file}.",
        )
    if "Too many authentication failures" in said:
        return TooManyKeysError(f"{host} refused the key", "Check `ssh_user` and `ssh_key`.")
    if "Permission denied (" in said:
        return RefusedError(f"{host} refused the key: {reason}", "Check `ssh_user` and `ssh_key`.")
    if found := re.search(r"(?m)^(command-line|.* line \d+): .*|^Bad owner or permissions.*", said):
        return InputError(f"ssh refuses its settings: {found[0].strip()}", "Correct `ssh_options`, or the ssh config.")
    if shell.exit_status is not None and 0 <= shell.exit_status < _SSHS_OWN_STATUS:
        cause = f"{host} accepted the login, but gave no shell: {reason}"
        return AccessError(cause, "The account needs a login shell, and bash on its PATH.")
    return OutOfReachError(f"{host} cannot be reached: {reason}", _HINTS[host.route])


def lost_connection(shell: Shell) -> OutOfReachError:
    return OutOfReachError(f"the connection to {shell.host} was lost", "`tpuctl doctor NAME` checks each worker.")


def last_error_line(shell: Shell) -> str:
    lines = shell.recent_errors.splitlines()
    return lines[-1].strip().removeprefix("ssh: ") if lines else "it gave no answer"


def combined_failure(failures: Mapping[int, TpuctlError]) -> TpuctlError:
    """One error for all the ranks that failed. What trying again cannot fix comes first.

    A refusal comes next: its key may just have been published, and not tried again because of another rank's failure.
    """

    def order(rank: int) -> tuple[bool, bool, int]:
        return isinstance(failures[rank], OutOfReachError), isinstance(failures[rank], RefusedError), rank

    first = min(failures, key=order)
    error, others = failures[first], len(failures) - 1
    if not others or isinstance(error, InputError):
        return error
    return type(error)(f"{str(error).rstrip('.')}; {counted(others, 'other worker')} failed too", error.hint)
