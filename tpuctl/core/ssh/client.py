"""The ssh command for each worker: who logs in, how the host is known, and which connection is shared.

Everything is given with -o, so the user's own config still supplies whatever is not said here.
"""

import getpass
import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tpuctl.core.base.errors import InputError
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.keys import gclouds_key, key_exists
from tpuctl.core.ssh.options import Setting, SshOptions, checked_user, path_value
from tpuctl.core.ssh.shell import Host
from tpuctl.core.ssh.tpu_folder import TpuFolder

_KEPT_SECONDS = 300  # that an idle connection waits for the next call
_CONNECT_SECONDS, _TUNNEL_SECONDS = 10, 30
_KEEP_ALIVES, _SECONDS_BETWEEN_KEEP_ALIVES = 3, 10  # after which a silent connection is given up
# A socket's path has at most 104 bytes on macOS, and ssh adds 17 to it while it is being made.
_LONGEST_SOCKET_FOLDER, _SOCKET_NAME_LENGTH = 64, 20


@dataclass(frozen=True)
class SshHost(Host):
    """A worker, as ssh sees it. `name` is NAME-wN, and `tunnel` a ProxyCommand."""

    worker: int
    route: str
    tpu: TpuFolder
    tunnel: str | None = None


class SshClient:
    """`options` are complete."""

    def __init__(self, options: SshOptions, settings: Settings) -> None:
        self.options = options
        self.key = options.ssh_key or gclouds_key(settings)
        self.offers_one_key = False  # else an agent's other keys are offered too
        self._settings = settings
        self._default_users: dict[TpuFolder, str | None] = {}

    @property
    def connect_seconds(self) -> int:
        return _TUNNEL_SECONDS if self.options.ssh_route == "iap" else _CONNECT_SECONDS

    @property
    def keys(self) -> list[str]:
        """The files of those that we name to ssh."""
        return [self.key, *(value for name, value in self.options.extra_settings if name.lower() == "identityfile")]

    def check_programs(self) -> None:
        """Those that reaching any worker takes."""
        _ = self._program
        self.check_tunnels()

    def check_tunnels(self) -> None:
        if self.options.ssh_route == "iap" and not shutil.which("gcloud", path=self._settings.variable("PATH")):
            raise InputError("a tunnel through IAP needs gcloud, which is not installed", "Install it.")

    def login_settings(self, host: SshHost) -> list[Setting]:
        """Those that any program needs in order to reach this worker as we do."""
        known_hosts, is_published = host.tpu.known_hosts(host.worker)
        settings = {
            "User": self.options.ssh_user or host.tpu.user or self._gclouds_user(host),
            "Port": self.options.ssh_port,
            "IdentityFile": key_exists(self.key) and path_value(self.key),
            "HostKeyAlias": host.tpu.alias(host.worker),
            "UserKnownHostsFile": path_value(known_hosts),
            "StrictHostKeyChecking": "yes" if is_published else "accept-new",
            "CheckHostIP": "no",
            "UpdateHostKeys": "no",
            "ProxyCommand": host.tunnel,
        }
        return [*self.options.extra_settings, *((name, str(value)) for name, value in settings.items() if value)]

    def command(
        self, host: SshHost, more: Sequence[Setting] = (), flags: Sequence[str] = (), *, is_shared: bool = True
    ) -> list[str]:
        """Up to the address, after which the remote command may follow."""
        settings = [
            *self.login_settings(host),
            ("ServerAliveInterval", str(_SECONDS_BETWEEN_KEEP_ALIVES)),
            ("ServerAliveCountMax", str(_KEEP_ALIVES)),
        ]
        # A connection is shared only among calls that would have made the same one.
        name = hashlib.sha256(repr((host.address, settings)).encode()).hexdigest()[:_SOCKET_NAME_LENGTH]
        settings += [
            ("ControlMaster", "auto"),
            ("ControlPath", path_value(os.path.join(self._socket_folder, name)) if is_shared else "none"),
            ("ControlPersist", str(_KEPT_SECONDS)),
            ("ConnectTimeout", str(self.connect_seconds)),
            ("LogLevel", "ERROR"),
            *([("IdentitiesOnly", "yes")] if self.offers_one_key else []),
            *more,
        ]
        return [self._program, *(f"-o{keyword}={value}" for keyword, value in settings), *flags, "--", host.address]

    def stop_sharing(self, host: SshHost) -> None:
        """The next command logs in anew. Whoever is using the shared connection keeps it."""
        subprocess.run(self.command(host, flags=["-O", "stop"]), stdin=subprocess.DEVNULL, capture_output=True)

    def user_of(self, host: SshHost) -> str:
        """The one who logs in, which may be the ssh config's choice."""
        return checked_user(self._configured_user(self.command(host)[1:]))

    def _gclouds_user(self, host: SshHost) -> str | None:
        """gcloud believes $USER, and ssh the password file. Where they differ and the config is silent, gcloud wins."""
        if host.tpu not in self._default_users:
            import pwd

            self._default_users[host.tpu] = None
            with suppress(KeyError, InputError):
                own, gclouds = pwd.getpwuid(os.getuid()).pw_name, checked_user(getpass.getuser())
                if gclouds != own and self._configured_user(["--", host.address]) == own:
                    self._default_users[host.tpu] = gclouds
        return self._default_users[host.tpu]

    def _configured_user(self, arguments: Sequence[str]) -> str:
        done = subprocess.run(
            [self._program, "-G", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        return next((line[5:] for line in done.stdout.splitlines() if line.startswith("user ")), "")

    @cached_property
    def _program(self) -> str:
        program = shutil.which("ssh", path=self._settings.variable("PATH"))
        if not program:
            raise InputError("ssh is not installed", "Install OpenSSH's client, such as the package openssh-client.")
        return program

    @cached_property
    def _socket_folder(self) -> str:
        """Whoever can open a socket in it is logged in on a worker, so it must be ours alone."""
        parents = filter(None, map(self._settings.variable, ("XDG_RUNTIME_DIR", "TMPDIR")))
        folders = [os.path.join(each, f"tpuctl-ssh-{os.getuid()}") for each in (*parents, "/tmp")]
        *preferred, last_resort = map(os.path.abspath, folders)
        fitting = (each for each in preferred if len(os.fsencode(each)) <= _LONGEST_SOCKET_FOLDER)
        folder = next((each for each in fitting if os.access(os.path.dirname(each), os.W_OK)), last_resort)
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise InputError(
                f"{folder} is for shared connections, but it is not a folder that only you can use",
                "Remove it, or set XDG_RUNTIME_DIR to a folder of your own.",
            )
        return folder
