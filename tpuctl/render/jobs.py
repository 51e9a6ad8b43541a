"""A job's output and report, and the requests of a dry run."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tpuctl.core.inputs import SCHEMA

if TYPE_CHECKING:
    from tpuctl.core import JobResult, RunResult, SyncPlan, Write

# Tab and NUL are harmless. The rest are the ASCII and Latin-1 controls, Unicode's line breaks, and direction marks.
_ASCII_CONTROLS = bytes({*range(1, 32), 127} - set(b"\t\n\r"))
_OTHER_CONTROLS = [*range(0x80, 0xA0), 0x061C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ANY_OTHER_CONTROL = re.compile(f"[{''.join(map(chr, _OTHER_CONTROLS))}]")
_COLOUR = re.compile(rb"\x1b\[[0-9;:]*m")


def labelled(lines: bytes, label: str) -> bytes:
    r"""A worker's output behind its label, in which nothing can move the cursor, and so pass for another worker's.

    A carriage return starts a new labelled line. Colours are dropped, and other control characters are shown as
    escapes. Each step is done in C over many lines, since a worker may write gigabytes.

    >>> print(labelled(b"50%\r[1] done\r\n\x1b[31mred\x1b[0m \x1b[2Aup", "[0] ").decode(), end="")
    [0] 50%
    [0] [1] done
    [0] red \x1b[2Aup
    """
    if b"\r" in lines:
        lines = re.sub(rb"\r+\n?", b"\n", re.sub(rb"(?m)^\r+(?=[^\r\n])", b"", lines))
    if b"\x1b" in lines:
        lines = _COLOUR.sub(b"", lines)
    for code in _ASCII_CONTROLS:
        if code in lines:
            lines = lines.replace(bytes([code]), b"\\x%02x" % code)
    if not lines.isascii():
        text = lines.decode(errors="backslashreplace")
        lines = _ANY_OTHER_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text).encode()
    start = label.encode()
    spaced = memoryview(lines.replace(b"\n", b"\n" + start))
    return b"".join([start, spaced[: -len(start) - 1] if lines.endswith(b"\n") else spaced, b"\n"])


def report(result: "RunResult", *, is_supervised: bool) -> dict[str, Any]:
    account = {
        "preemptions": result.preemptions,
        "retries": result.retries,
        "left": [{"name": each.name, "state": each.state} for each in result.left],
        "attempts": result.attempts,
        "seconds_waited": round(result.seconds_waited, 1),
        "seconds_run": round(result.seconds_run, 1),
    }
    return {
        "schema": SCHEMA,
        "job": result.job and result.job.id,
        "first_failed": result.first_failed and result.first_failed.rank,
        "workers": worker_records(result),
        **({"results": result.results} if result.results else {}),
        **(account if is_supervised else {}),
    }


def worker_records(result: "JobResult") -> list[dict[str, Any]]:
    fields = ("rank", "status", "outcome", "name", "address", "interruption")
    return [{name: getattr(worker, name) for name in fields} for worker in result.workers]


def dry_run(writes: "Sequence[Write]", syncs: "Sequence[SyncPlan] | None" = None) -> dict[str, Any]:
    fields = ("method", "path", "query", "body")
    document = {"schema": SCHEMA, "requests": [{name: getattr(write, name) for name in fields} for write in writes]}
    return document if syncs is None else document | {"sync": [each._asdict() for each in syncs]}
