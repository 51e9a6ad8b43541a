"""What travels to the pods in Secrets: the synced folder, the variables, the setup, and our own package."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_PACKED_BYTES, MAX_SECRET_BYTES
from tpuctl.core.files.entries import FILE, Entry, nul_separated, reading, size_text, some_of
from tpuctl.core.files.listing import IF_UNREADABLE
from tpuctl.core.files.packing import Member, pack
from tpuctl.core.jobs.runner import JobPlan
from tpuctl.core.ssh.placing import package_files
from tpuctl.core.ssh.setup import as_it_is_run

Payload = dict[str, bytes]  # by file in the pod, which is one Secret
_PART_BYTES = 1_000_000  # a Secret holds 1 MiB


def payload_of(plan: JobPlan) -> Payload:
    """Each thing is cut into parts, such as `code.00` and `code.01`, which the pod joins again."""
    request, contents = plan.request, {}
    if request.sync:
        if sum(entry.size for entry in plan.files.values()) > MAX_PACKED_BYTES:
            raise _too_large(plan, f"{MAX_PACKED_BYTES >> 20} MiB before it is compressed")
        folder = request.sync
        contents["code"] = _archive(Member(name, os.path.join(folder, name), each) for name, each in plan.files.items())
    if request.place:
        contents["place"] = _archive(Member(name, str(path), Entry(FILE)) for name, path in package_files().items())
    if request.env:
        contents["env"] = nul_separated(f"{name}={value}" for name, value in request.env.items())
    if plan.setup is not None:
        contents["setup"] = as_it_is_run(plan.setup).encode()
    if sum(map(len, contents.values())) > MAX_SECRET_BYTES:
        raise _too_large(plan, f"{MAX_SECRET_BYTES >> 20} MiB once it is compressed")
    return {
        f"{name}.{start // _PART_BYTES:02}": content[start : start + _PART_BYTES]
        for name, content in contents.items()
        for start in range(0, len(content), _PART_BYTES)
    }


def _archive(members: Iterable[Member]) -> bytes:
    with tempfile.NamedTemporaryFile() as archive, reading(IF_UNREADABLE):
        pack(archive.name, members, {}, compresses=True)
        return Path(archive.name).read_bytes()


def _too_large(plan: JobPlan, limit: str) -> InputError:
    largest = sorted(plan.files.items(), key=lambda each: -each[1].size)[:3]
    named = some_of([f"{name} ({size_text(entry.size)})" for name, entry in largest])
    hint = f"Have git ignore data, and keep it in a bucket or the image. The largest files are {named}."
    return InputError(f"what goes to the pods in Secrets is past the limit of {limit}", hint if named else "Send less.")
