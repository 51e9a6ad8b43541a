"""What a caller says about a job."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tpuctl.core.errors import InputError, quoted
from tpuctl.core.remote import GRACE_SECONDS, SILENCE_SECONDS

_READ_ONLY_IN_BASH = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID")
_OUR_OWN = "TPUCTL_JOB_MARK"


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """Times are in seconds. `sync` and `setup` are paths on this machine, and `workdir` is one on the workers."""

    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    sync: str | None = None
    workdir: str | None = None
    setup: str | None = None
    keep_going: bool = False
    detach: bool = False
    time_limit: float | None = None
    grace: float = GRACE_SECONDS
    silence_limit: float = SILENCE_SECONDS
    attempt: int = 0

    def __post_init__(self) -> None:
        if not self.command or not self.command[0]:
            raise InputError("there is no command to run", "Give one, as in `tpuctl run train -- python train.py`.")
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise InputError(f"{quoted(name)} is not a variable's name", "Use letters, digits and underscores.")
            if name in (*_READ_ONLY_IN_BASH, _OUR_OWN):
                raise InputError(f"`env` cannot set {name}, which is kept for the worker's shell", "Use another name.")
        for name in ("sync", "workdir", "setup"):
            if getattr(self, name) == "":
                raise InputError(f"`{name}` is empty", "Give it a path, or leave it out.")
        if self.time_limit == 0:
            raise InputError("`time_limit` should be above 0", "Give a longer one, or leave it out.")
        if self.silence_limit < 1:
            raise InputError("`silence_limit` should be at least a second", "Give a longer one, or leave it out.")

    @property
    def grace_in_tenths(self) -> int:
        return math.ceil(self.grace * 10)
