"""What the well-known messages of a failed rank mean, and what to do about each."""

import re

from tpuctl.core.jobs.model import RankResult

_NOT_FOUND = 127
_MISSING_PROGRAM = (
    r"(?m)command not found: (\S+)$|([^\s:]+): (?:command )?not found$"
    r"|([^\s:]+): (?:bad interpreter|cannot execute: required file not found|No such file or directory$)"
)
_KNOWN = {
    r"TPU is already in use|libtpu\.so already in use|open\(/dev/(vfio/|accel)\d+\): Device or resource busy": (
        "Another process has the chips of rank {rank}. `tpuctl doctor NAME` names it, and `tpuctl cancel NAME` ends an "
        "earlier job."
    ),
    r"libtpu multi-process lockfile": (
        "libtpu cannot take its lock on rank {rank}: another process has it, or the file is another user's. "
        "`tpuctl doctor NAME` says which."
    ),
    r"(?i)out of memory in memory space hbm|exceeded hbm capacity"
    r"|RESOURCE_EXHAUSTED.{0,300}(\bhbm\b|Attempting to (allocate|reserve))": (
        "The program ran out of HBM, the chips' own memory. Use a smaller batch or sequence, more rematerialization, "
        "or sharding over more chips."
    ),
    r"(?is)DEADLINE_EXCEEDED.{0,1500}(coordinat|RegisterTask|barrier)"
    r"|(coordinat|distributed service).{0,1500}DEADLINE_EXCEEDED": (
        "Not every rank met at JAX's coordinator, on rank 0, before its deadline. Start the program on all the "
        "workers, and check that rank 0 gets as far and that the firewall admits its port. `tpuctl doctor NAME` says "
        "which while the job waits."
    ),
}


def advice_for(result: RankResult) -> str | None:
    """From the end of its output. Of several messages, the last counts."""
    for output in (result.stderr, result.stdout):
        text = output.decode(errors="replace")
        if result.status == _NOT_FOUND and (missing := re.findall(_MISSING_PROGRAM, text[-2000:])):
            return (
                f"The command {''.join(missing[-1])} was not found on rank {result.rank}. Check its name, install it "
                "with `setup`, or give its path: PATH has ~/.local/bin, but no virtual environment is active."
            )
        found = [(match.end(), advice) for pattern, advice in _KNOWN.items() for match in re.finditer(pattern, text)]
        if found:
            return max(found)[1].format(rank=result.rank)
    return None
