"""The user's key: gcloud's, made here if there is none."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tpuctl.core.base.errors import AccessError, TpuctlError, command
from tpuctl.core.base.messages import news
from tpuctl.core.settings import Settings

_SECONDS = 30


class UnusableKeyError(AccessError):
    """ssh cannot sign with the key without asking somebody, so a refusal says nothing about the worker."""


def gclouds_key(settings: Settings) -> str:
    return os.path.join(settings.home, ".ssh", "google_compute_engine")


def key_exists(path: str) -> bool:
    return os.path.exists(path) or os.path.exists(f"{path}.pub")


def make_key(path: str) -> None:
    """With no passphrase. If another call makes one at the same moment, both use the one that came first."""
    folder = Path(path).parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        done = _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{scratch}/key")
        if done.returncode:
            raise TpuctlError(f"ssh-keygen made no key: {done.stderr.strip()}", "Make one, and give it as `ssh_key`.")
        with suppress(FileExistsError):
            os.link(f"{scratch}/key", path)
            os.replace(f"{scratch}/key.pub", f"{path}.pub")
    news(f"made the key {path}, which gcloud will use too")


def public_key(path: str) -> str:
    """The type and the key, whether or not ssh could sign with it just now."""
    with suppress(OSError):
        if public := _public_half(path):
            return public
    return usable_public_key(path)


def usable_public_key(path: str) -> str:
    """The type and the key, with no comment. It must be one that ssh can sign with unattended."""
    done = _run("ssh-keygen", "-y", "-P", "", "-f", path)
    if done.returncode == 0:
        return _without_comment(done.stdout)
    with suppress(OSError):
        public = _public_half(path)
        if public and public in _run("ssh-add", "-L").stdout:
            return public
    if "passphrase" in done.stderr:
        raise UnusableKeyError(
            f"the key {path} has a passphrase, and no agent holds it", f"Run {command('ssh-add', path)}."
        )
    reason = done.stderr.strip().rpartition("\n")[2]
    raise UnusableKeyError(f"the key {path} cannot be used: {reason}", "Give a private key that only you can read.")


def _public_half(path: str) -> str:
    return _without_comment(Path(f"{path.removesuffix('.pub')}.pub").read_text(errors="replace"))


def _without_comment(line: str) -> str:
    return " ".join(line.split()[:2])


def _run(*words: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_SECONDS
    )
