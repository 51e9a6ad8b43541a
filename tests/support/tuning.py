"""Checks of `tune_mesh` and `--measure` in real processes, for any Python that has JAX."""

from tests.support.jax_cluster import JOIN, answers, on_each_process

STEP = """
import tpuctl.jax
from jax.sharding import NamedSharding, PartitionSpec
seen, shape = [], (jax.device_count() // 2, 2)

def summing(mesh):
    spread = NamedSharding(mesh, PartitionSpec(("a", "b")))
    ones = jax.make_array_from_callback((mesh.size,), spread, lambda _: numpy.ones(1, "float32"))
    compiled = jax.jit(lambda array: array.sum()).lower(ones).compile()
    if (order := [device.id for device in mesh.devices.flat]) not in seen:
        seen.append(order)
    return seen.index(order), lambda: compiled(ones)
"""
# Only process 1 sees anything amiss. By its own times, process 0 would have no reason to leave JAX's mesh.
ONE_ANSWER = """
def make_step(mesh):
    number, add_up = summing(mesh)
    if (me, number) == (1, 1):
        raise MemoryError("no room")
    def step():
        total = add_up().block_until_ready()
        if (me, number) == (1, 2):
            raise ValueError("a bad step")
        time.sleep(0.3 if (me, number) == (1, 0) else 0)
        return total
    return step

def tuned(make_step, **options):
    mesh = tpuctl.jax.tune_mesh(shape, ("a", "b"), make_step, **{"candidates": 4, "rounds": 3} | options)
    return [device.id for device in mesh.devices.flat]

answer = {"chosen": tuned(make_step, cache=f"cache{me}.json"), "seen": seen}
if me == 0:
    os.remove("cache0.json")
answer["restarted"] = tuned(lambda mesh: 1 / 0, cache=f"cache{me}.json")
try:
    tuned(make_step, rounds=3 + me)
except tpuctl.core.InputError as error:
    answer["disagreement"] = str(error)
tpuctl.jax.processes._coordination_service = lambda: None  # as on a TPU whose job has none
answer["through_devices"] = tuned(make_step)
"""
STUCK = """
import tpuctl.core, tpuctl.jax.processes
tpuctl.jax.processes.GRACE_SECONDS = 1

def make_step(mesh):
    number, add_up = summing(mesh)
    return lambda: 1 / 0 if (me, number) == (1, 1) else add_up()

try:
    tpuctl.jax.tune_mesh(shape, ("a", "b"), make_step, rounds=3)
except tpuctl.core.TpuctlError as error:
    print(error, flush=True)
jax._src.distributed.global_state.client.wait_at_barrier("printed", 60_000)
time.sleep(0.5 * (me == 0))
os._exit(0)
"""
KINDS = ["all-gather", "reduce-scatter", "all-reduce", "all-to-all", "collective-permute"]


def check_one_answer(tpuctl, python, processes):
    first, *others = answers(tpuctl, python, STEP + ONE_ANSWER, processes, devices_each=2)
    assert others == [first] * (processes - 1) and len(first["seen"]) == 4
    assert first["seen"][0] == sorted(first["chosen"]) and "same candidates" in first["disagreement"]
    assert first["chosen"] == first["restarted"] == first["through_devices"] == first["seen"][3]


def check_stuck_step(tpuctl, python):
    for result in on_each_process(tpuctl, [python, "-c", JOIN + STEP + STUCK], processes=2, devices_each=2):
        assert "still wait for a step that failed on process 1: ZeroDivisionError" in result.out, result.err


def check_measuring(tpuctl, python, processes):
    words = [python, "-m", "tpuctl.jax", "--measure", "--mesh", "one=1,data=-1,model=2", "--bytes", 5000, "-o", "json"]
    first, *others = on_each_process(tpuctl, words, processes, devices_each=2)
    assert first.code == 0 and [(each.code, each.out) for each in others] == [(0, "")] * len(others), first.err
    assert (first.json["schema"], first.json["processes"], first.json["same_order"]) == (1, processes, True)
    rows = first.json["collectives"]
    assert [(row["axis"], row["kind"]) for row in rows] == [
        (axis, kind) for axis in ("data", "model") for kind in KINDS
    ]
    assert (rows[-1]["group_size"], rows[-1]["bytes"]) == (2, 5120)
    assert all(
        row[side]["seconds"] > 0 and not row[side]["model_seconds"] for row in rows for side in ("jax", "tpuctl")
    )
