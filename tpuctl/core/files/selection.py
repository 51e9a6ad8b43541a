"""What is synced of a folder's listing: all but the credentials in use, and what tpuctl itself has written there."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_CONFIG_BYTES
from tpuctl.core.base.messages import warn
from tpuctl.core.files import RESULTS
from tpuctl.core.files.entries import FILE, Tree, reading
from tpuctl.core.files.listing import IF_UNREADABLE, read_tree
from tpuctl.core.inputs.files import read_file
from tpuctl.core.settings import Settings

_JOB_ID = r"\d{8}-\d{6}-[0-9a-f]{6}"  # the name of a folder of results, wherever they were fetched to
_SECONDS_OF_A_LISTING = 2


class SyncedFolder:
    """`tree` is its latest listing. `keys` are more files of credentials, and `left_out` any others not to copy."""

    def __init__(
        self,
        path: str,
        settings: Settings,
        keys: Sequence[str] = (),
        log_dir: str | None = None,
        left_out: Sequence[str] = (),
    ) -> None:
        self.path = path
        self._select = partial(_select, path, settings, keys, log_dir, left_out)
        self._named: set[str] = set()
        self._expiry = Deadline(0)
        self._list()

    def take_listing(self) -> Tree:
        """A listing serves once, and not for long, since people edit while they wait."""
        if self._expiry.has_passed:
            self._list()
        self._expiry = Deadline(0)
        return self.tree

    def _list(self) -> None:
        (self.tree, credentials), self._expiry = self._select(), Deadline(_SECONDS_OF_A_LISTING)
        for path in sorted(credentials.keys() - self._named):
            warn(f"{path} is not copied, since it holds credentials ({credentials[path]})")
        self._named.update(credentials)


def _select(
    folder: str, settings: Settings, keys: Sequence[str], log_dir: str | None, left_out: Sequence[str]
) -> tuple[Tree, dict[str, str]]:
    """And the credentials that were left out, each with what names it. A copy under another name is one too."""
    tree, root = read_tree(folder, settings), os.path.realpath(folder)
    by_content: dict[bytes, str] = {}
    secret_folders: dict[str, str] = {}
    for path, origin in (*_credentials(settings), *((key, "the ssh key") for key in keys)):
        if os.path.isdir(path):
            secret_folders[os.path.relpath(os.path.realpath(path), root)] = origin
        elif os.path.isfile(path):
            with suppress(InputError):  # which its own reader reports
                by_content.setdefault(read_file(path, MAX_CONFIG_BYTES).content, origin)
    sizes = set(map(len, by_content)) - {0}
    logs = os.path.relpath(os.path.realpath(log_dir), root) if log_dir else None
    unwanted = {os.path.relpath(os.path.realpath(path), root) for path in left_out}
    selected: Tree = {}
    credentials, entered = {}, {""}
    with reading(IF_UNREADABLE):
        for path, entry in tree.items():
            parent, _, name = path.rpartition("/")
            if parent not in entered or path in unwanted:
                continue
            secret = secret_folders.get(path)
            if entry.kind != FILE and (name == RESULTS or re.fullmatch(_JOB_ID, name)):
                continue
            if entry.kind == FILE and entry.size in sizes:
                secret = by_content.get(Path(root, path).read_bytes())
            if secret:
                credentials[path] = secret
            elif not (logs == (parent or ".") and re.fullmatch(r"\d+\.log", name)):
                selected[path] = entry
                entered.add(path)
    return selected, credentials


def _credentials(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each file or folder, with what names it."""
    yield settings.gcloud_folder, "gcloud's folder"
    yield os.path.join(settings.home, ".ssh"), "ssh's folder"
    for path in (settings.variable("KUBECONFIG") or os.path.join(settings.home, ".kube/config")).split(os.pathsep):
        yield path, "kubectl's config"
    default = os.path.join(settings.gcloud_folder, "application_default_credentials.json")
    named = [(settings.variable(name), name) for name in ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_GHA_CREDS_PATH")]
    named += [settings.gcloud_property("auth", key) for key in ("credential_file_override", "access_token_file")]
    for file, origin in (*named, (default, "the application default credentials")):
        if file and os.path.isfile(file):
            yield file, origin
            with suppress(InputError):  # workload identity keeps its token in a second file
                yield read_file(file, MAX_CONFIG_BYTES).document()["credential_source"]["file"].text(), origin
