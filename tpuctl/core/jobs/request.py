"""What is asked for: the options of `run`, checked."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tpuctl.core.base import arguments
from tpuctl.core.base.arguments import flag, number, optional, path
from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster.launch import framework_name
from tpuctl.core.jobs import GRACE_SECONDS
from tpuctl.core.settings.tpu_spec import TpuSpec

_UNWATCHED = "Nothing watches a job that is detached."
_RESERVED = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID", "TPUCTL_JOB_MARK")


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """The options of `tpuctl run`, under the same names.

    Times are in seconds. `workdir` and `fetch` are on the workers, and other paths are here. `create` is the TPU to
    make, and an empty spec takes everything from an alias. `show` has the ranks whose output a listener gets.
    `no_sync` has local paths that `sync` leaves out.
    """

    command: Sequence[str]
    workers: Sequence[int] | None = None
    env: Mapping[str, str] = field(default_factory=FrozenDict, repr=False)
    sync: str | None = None
    workdir: str | None = None
    setup: str | None = None
    framework: str = "jax"
    self_contained: bool = False
    coordinator_port: int | None = None
    megascale_port: int | None = None
    show: Sequence[int] | None = None
    log_dir: str | None = None
    keep_going: bool = False
    detach: bool = False
    time_limit: float | None = None
    grace: float = GRACE_SECONDS
    silence_limit: float = math.inf
    create: TpuSpec | None = None
    delete_after: bool = False
    max_preemptions: int | None = None
    retries: int | None = None
    dry_run: bool = False
    independent: bool = False
    place: bool = False
    fetch: Sequence[str] = ()
    fetch_to: str | None = None
    no_fetch: bool = False
    no_startup_wait: bool = False
    no_sync: Sequence[str] = ()

    def __post_init__(self) -> None:
        arguments.check_fields(
            self,
            command=arguments.sequence_of(path),  # which refuses NUL
            workers=chosen_ranks,
            env=arguments.mapping_of(arguments.secret_text),
            framework=framework_name,
            show=optional(arguments.collection_of(arguments.whole_number)),
            create=optional(arguments.instance_of(TpuSpec)),
            **dict.fromkeys(("fetch", "no_sync"), arguments.sequence_of(path)),
            **dict.fromkeys(("sync", "workdir", "setup", "log_dir", "fetch_to"), optional(path)),
            **dict.fromkeys(("independent", "place", "no_fetch", "no_startup_wait"), flag),
            **dict.fromkeys(("self_contained", "keep_going", "detach", "delete_after", "dry_run"), flag),
            **dict.fromkeys(("coordinator_port", "megascale_port"), optional(arguments.port)),
            **dict.fromkeys(("max_preemptions", "retries"), optional(arguments.whole_number)),
            **dict.fromkeys(("grace", "silence_limit"), number),
            time_limit=optional(number),
        )
        if not self.command or not self.command[0]:
            raise InputError("there is no command to run", "Give one, as in `tpuctl run train -- python train.py`.")
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise InputError(f"{quoted(name)} is not a variable's name", "Use letters, digits and underscores.")
            if name in _RESERVED:
                raise InputError(f"`env` cannot set {name}, which is kept for the worker's shell", "Use another name.")
        for name in ("sync", "workdir", "setup", "fetch_to"):
            if getattr(self, name) == "":
                raise InputError(f"`{name}` is empty", "Give it a path, or leave it out.")
        for name in ("time_limit", "grace", "max_preemptions", "retries"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise arguments.wrong_argument(name, "finite, and not negative", getattr(self, name))
        if self.time_limit == 0:
            raise InputError("`time_limit` should be above 0", "Give a longer one, or leave it out.")
        if not self.silence_limit >= 1:
            raise InputError("`silence_limit` should be at least a second", "Give a longer one, or leave it out.")
        if any(not each or each.startswith("~") for each in self.fetch):
            raise InputError("`fetch` needs a path in the working folder, or an absolute one", "Correct the path.")
        self._check_combinations()

    @property
    def fetches(self) -> bool:
        """Whether any results are copied back."""
        return bool(self.fetch) or (self.delete_after and not self.no_fetch)

    def check_needs_no_client(self, hint: str = _UNWATCHED) -> None:
        """For a job that only we would start again."""
        for name in ("max_preemptions", "retries"):
            if self.detach and getattr(self, name) is not None:
                raise InputError(f"`detach` cannot be combined with `{name}`", hint)

    def _check_combinations(self) -> None:
        for name in ("delete_after", "max_preemptions", "retries", "fetch"):
            if (value := getattr(self, name)) not in (None, ()) and value is not False:
                if self.create is None and name != "fetch":
                    raise InputError(f"`{name}` needs `create`", "Add it, or leave that out.")
                if self.detach and name in ("delete_after", "fetch"):
                    raise InputError(f"`detach` cannot be combined with `{name}`", _UNWATCHED)
        if self.dry_run and not (self.create or self.sync):
            raise InputError("`dry_run` needs `create` or `sync`", "Add one of them, or leave that out.")
        if self.no_fetch and self.fetch:
            raise InputError("`no_fetch` cannot be combined with `fetch`", "Give one of them.")
        if self.place and self.framework != "jax":
            raise InputError(f"`place` is for JAX, and not for {self.framework}", "Leave it out.")


def chosen_ranks(name: str, value: Any) -> tuple[int, ...] | None:
    """None stands for all. An empty choice is refused, so that it is never taken for that."""
    if value is None:
        return None
    if ranks := arguments.collection_of(arguments.whole_number)(name, value):
        return tuple(sorted(set(ranks)))
    raise arguments.wrong_argument(name, "at least one rank", value)
