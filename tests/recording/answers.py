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
from tests.support.programs import link_bandwidth, recorded_mesh, recorded_programs
from tpuctl.core import find_slices
from tpuctl.jax.strategy import DEVICE_KINDS

HERE = Path(__file__).parent
REQUEST = ("type", "computation_shape", "computation_stride", "replicas", "order")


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


def jaxs_answers(tpuctl, kinds_and_meshes):
    return ask(tpuctl, "jax", [HERE / "in_jax.py"], [mesh_question(*each) for each in kinds_and_meshes], LIBTPU)


def mesh_question(kind, sizes):
    if has_libtpu():
        return {"mesh": sizes, **for_libtpu(kind)}
    (tpu_slice,) = find_slices(kind)
    name = DEVICE_KINDS[tpu_slice.generation.name]
    devices = (device for on_host in tpu_slice.hosts.values() for device in on_host)  # the order matters on v3
    return {"mesh": sizes, "fake_devices": [(each.id, each.host, each.coords, each.core, name) for each in devices]}


def record_meshes(tpuctl, rows):
    """`best_known` stays as it is, since it is only a mark to beat."""
    fresh = []
    for row, answer in zip(rows, jaxs_answers(tpuctl, [(row["type"], row["mesh"]) for row in rows]), strict=True):
        (tpu_slice,) = find_slices(row["type"])
        chips = [tpu_slice.devices[device_id].coords for device_id in answer["jax_ids"]]
        figures = scorer.score(row["mesh"], chips, tpu_slice.topology.shape, tpu_slice.topology.wrap)
        fresh.append(row | answer | {"jax": figures})
    return fresh


def record_step_times(tpuctl, rows):
    """JAX's placements, and their times from the scorer. Any `best_known` stays as it is."""
    programs, fresh = recorded_programs(), []
    answers = jaxs_answers(tpuctl, [(row["type"], recorded_mesh(programs[row["program"]][0]).sizes) for row in rows])
    for row, answer in zip(rows, answers, strict=True):
        (tpu_slice,) = find_slices(row["type"])
        chips = [tpu_slice.devices[device_id].coords for device_id in answer["jax_ids"]]
        grid = scorer.Grid(tpu_slice.topology.shape, tpu_slice.topology.wrap)
        time = scorer.step_time(programs[row["program"]][1], chips, grid, floor=4.5e-6 * link_bandwidth(tpu_slice))
        fresh.append(row | answer | {"jax": round(time)})
    return fresh


def record_architectures(tpuctl, rows):
    configs = [row["config"] for row in rows]
    answers = ask(tpuctl, "transformers", [HERE / "in_transformers.py"], configs, {"HF_HUB_OFFLINE": "1"})
    return [{"config": config} | answer for config, answer in zip(configs, answers, strict=True)]


RECORDERS = {
    "slices.jsonl": record_slices,
    "tensorflow_assignments.jsonl": record_tensorflow_assignments,
    "wire.jsonl": record_wire,
    "meshes.jsonl": record_meshes,
    "step_times.jsonl": record_step_times,
    "architectures.jsonl": record_architectures,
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
