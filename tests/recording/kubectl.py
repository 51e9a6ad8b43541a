"""Records what real kubectl answers to tpuctl's questions, for `make record-kubectl`."""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.command import ROOT, Command, write_script
from tests.support.kubernetes import scene
from tests.support.kubernetes.replay import RECORDING
from tests.support.kubernetes.server import Server

# It stands before the real one, and writes each question and answer to a file of its own.
_TAP = """
import json, subprocess, sys, tempfile
folder, real, *words = sys.argv[1:]
done = subprocess.run([real, *words], capture_output=True, text=True)
row = {"args": " ".join(words), "code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}
with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
    json.dump(row, file)
print(done.stdout, end="")
print(done.stderr, end="", file=sys.stderr)
sys.exit(done.returncode)
"""


def record(tpuctl, server):
    server.install(tpuctl)
    taps, real = tpuctl.folder / "taps", (tpuctl.folder / "bin/kubectl").rename(tpuctl.folder / "real")
    taps.mkdir()
    write_script(
        tpuctl.folder / "bin/kubectl", f'exec {sys.executable} {tpuctl.write("tap.py", _TAP)} {taps} {real} "$@"'
    )
    tpuctl(f"resolve {scene.BEFORE_ANY_CONTROLLER}", code=None)
    scene.populate(server)
    for command in [*(f"resolve {case}" for case in [*scene.READY, *scene.REFUSED]), *scene.LISTINGS]:
        tpuctl(command, code=None)
    tpuctl.program("kubectl", *scene.SAVING.split())
    calls = {row["args"]: row for row in (json.loads(path.read_text()) for path in taps.iterdir())}
    objects = {}

    def uid(item):
        return objects.setdefault(item["metadata"]["uid"], item)["metadata"]["uid"]

    for _, row in sorted(calls.items()):
        output = json.loads(row["stdout"] or "null")
        if output:
            output = output | {"items": [uid(item) for item in output["items"]]} if "items" in output else uid(output)
        yield row | {"stdout": output}
    yield from ({"object": each} for each in objects.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder))) as cluster:
        lines = [json.dumps(row, separators=(",", ":")) for row in record(Command(Path(folder)), cluster)]
    (ROOT / "tests/data" / RECORDING).write_text("".join(f"{line}\n" for line in lines))
    print(f"recorded {RECORDING}")
