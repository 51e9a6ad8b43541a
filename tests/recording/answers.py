"""Records the files in tests/data again: `python -m tests.recording.answers [FILE]...`, or `make record`.

Each row holds a question and a peer's answer. The questions are kept, and every answer is asked for afresh, so a new
case is a line with only its question. tpuctl's catalog says which chips a type has; it gives no answer.
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import scorer
from tests.support.command import ROOT, Command, recorded
from tests.support.peers import LIBTPU, ask, for_libtpu, has_libtpu
from tpuctl.core import find_slices

HERE = Path(__file__).parent
REQUEST = ("type", "computation_shape", "computation_stride", "replicas", "order")
# v3 is left out: on stand-ins, JAX orders most of its meshes otherwise than on libtpu's own devices.
DEVICE_KINDS = {"v4": "TPU v4", "v5e": "TPU v5 lite", "v5p": "TPU v5", "v6e": "TPU v6 lite", "tpu7x": "TPU7x"}


def picked(row, keys):
    return {key: row[key] for key in keys if key in row}


def tensorflows_answers(tpuctl, rows):
    questions = []
    for row in rows:
        if row.get("layout", "catalog") == "catalog":
            (tpu_slice,) = find_slices(row["type"])
            coordinates = [[device.position for device in devices] for devices in tpu_slice.hosts.values()]
            topology = {"mesh_shape": tpu_slice.bounds, "coordinates": coordinates}
        else:  # hosts that were shuffled or removed are part of the question
            topology = picked(row, ["topology_proto"])
        questions.append(picked(row, REQUEST) | topology)
    return ask(tpuctl, "tensorflow", [HERE / "in_tensorflow.py"], questions)


def record_tensorflow_assignments(tpuctl, rows):
    answers = zip(rows, tensorflows_answers(tpuctl, rows), strict=True)
    return [picked(row, REQUEST) | picked(answer, ["ids", "refused"]) for row, answer in answers]


def record_wire(tpuctl, rows):
    answers = zip(rows, tensorflows_answers(tpuctl, rows), strict=True)
    return [picked(row, REQUEST) | {"ids": answer["ids"], "layout": row["layout"]} | answer for row, answer in answers]


def record_slices(tpuctl, rows):
    answers = ask(
        tpuctl, "jax", [HERE / "in_jax.py"], [for_libtpu(row["type"], row["topology"]) for row in rows], LIBTPU
    )
    return [row | answer for row, answer in zip(rows, answers, strict=True)]


def record_meshes(tpuctl, rows):
    """A row that cannot be asked here stays as it is. So does `best_known`, which is only a mark to beat."""
    questions = {number: question for number, row in enumerate(rows) if (question := mesh_question(row))}
    answers = ask(tpuctl, "jax", [HERE / "in_jax.py"], list(questions.values()), LIBTPU)
    fresh = list(rows)
    for number, answer in zip(questions, answers, strict=True):
        row = rows[number]
        (tpu_slice,) = find_slices(row["type"])
        chips = [tpu_slice.devices[device_id].coords for device_id in answer["jax_ids"]]
        figures = scorer.score(row["mesh"], chips, tpu_slice.topology.shape, tpu_slice.topology.wrap)
        fresh[number] = row | answer | {"jax": figures}
    return fresh


def mesh_question(row):
    if has_libtpu():
        return {"mesh": row["mesh"], **for_libtpu(row["type"])}
    (tpu_slice,) = find_slices(row["type"])
    if kind := DEVICE_KINDS.get(tpu_slice.generation.name):
        stand_ins = [(device.id, device.host, device.coords, device.core, kind) for device in tpu_slice.devices]
        return {"mesh": row["mesh"], "stand_ins": stand_ins}
    return None


RECORDERS = {
    "slices.jsonl": record_slices,
    "tensorflow_assignments.jsonl": record_tensorflow_assignments,
    "wire.jsonl": record_wire,
    "meshes.jsonl": record_meshes,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RECORDERS:
        if name == "slices.jsonl" and not has_libtpu():
            print(f"left {name} as it is: only libtpu can record it, and that is not installed")
            continue
        with tempfile.TemporaryDirectory() as folder, closing(Command(Path(folder))) as command:
            lines = [json.dumps(row, separators=(",", ":")) for row in RECORDERS[name](command, recorded(name))]
        (ROOT / "tests/data" / name).write_text("".join(f"{line}\n" for line in lines))
        print(f"recorded {name}")
