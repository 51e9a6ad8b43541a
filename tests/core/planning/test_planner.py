"""The search and the estimates, through the library."""

import itertools
import math
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from tpuctl.core import InputError, PlanRequest, plan
from tpuctl.core.planning import REMATS
from tpuctl.core.planning.chips import CHIPS
from tpuctl.core.planning.models.known import KNOWN

GIB = 1 << 30


def best(model, **request):
    return plan(model, PlanRequest(**request)).plans[0]


@pytest.mark.parametrize(
    ("model", "kind", "devices", "batch"),
    [("llama3.1-8b", "v6e-16", 16, 64), ("mixtral-8x7b", "v5p-32", 16, 16), ("qwen3-32b", "tpu7x-32", 32, 8)],
)
def test_no_mesh_remat_or_accumulation_that_fits_beats_the_search(model, kind, devices, batch):
    request = PlanRequest(types=kind, batch=batch, seq=8192)
    times = []
    for data, context, tensor, expert in itertools.product((1, 2, 4), repeat=4):
        mesh = {"data": data, "fsdp": -1, "context": context, "tensor": tensor, "expert": expert}
        for remat, accumulate in itertools.product(REMATS, (1, 2, 4)) if data * context * tensor * expert <= 8 else ():
            with suppress(InputError):
                (one,) = plan(model, replace(request, mesh=mesh, remat=remat, accumulate=accumulate)).plans
                times += [one.step_seconds] * (one.verdict == "fits")
    found = plan(model, request).plans[0]
    assert len(times) > 20 and found.verdict == "fits" and found.step_seconds <= 1.02 * min(times)


def test_no_type_beats_the_cheapest_or_is_smaller_than_the_smallest():
    request = PlanRequest(seq=4096, batch=64, types=["v5e", "v6e"])
    by_reason = {reason: each for each in plan("qwen3-14b", request).plans for reason in each.reasons}
    kinds = [f"{name}-{chips}" for name in ("v5e", "v6e") for chips in (1, 4, 8, 16, 32, 64, 128, 256)]
    each_best = (plan("qwen3-14b", replace(request, types=kind)).plans[0] for kind in kinds)
    fitting = [each for each in each_best if each.verdict == "fits"]
    assert by_reason["smallest"].chips == min(each.chips for each in fitting) == 16
    assert by_reason["cheapest"].cost_per_million_tokens <= 1.02 * min(each.cost_per_million_tokens for each in fitting)
    assert by_reason["fastest"].step_seconds <= 1.07 * min(each.step_seconds for each in fitting)


@pytest.mark.parametrize("seed", range(12))
def test_every_plan_divides_and_is_the_same_when_it_is_asked_for(seed):
    chance = random.Random(seed)
    name, serve = chance.choice(list(KNOWN)), seed % 3 == 0
    batch, seq = chance.choice([None, 48, 256, 1280]), chance.choice([1024, 8192, 65536])
    request = PlanRequest(serve=serve, seq=seq, batch=batch, types=chance.choice(list(CHIPS)))
    planning = plan(name, request)
    for each in planning.plans:
        size = dict.fromkeys(("pipeline", "data", "fsdp", "context", "tensor", "expert"), 1) | each.mesh
        assert math.prod(size.values()) == each.devices and math.prod(each.dcn.values()) == each.slices
        assert all(layer.attention.heads % size["tensor"] == 0 for layer in planning.model.layers)
        assert (planning.model.experts or 1) % size["expert"] == 0 and seq % size["context"] == 0
        parts = (
            size["data"] if serve else size["pipeline"] * size["data"] * size["fsdp"] * size["expert"] * each.accumulate
        )
        assert each.batch % parts == 0 and each.batch == (batch or each.batch)
        assert sum(each.time_parts.values()) == pytest.approx(each.step_seconds)
        assert (each.verdict == "fits") == (each.memory_bytes <= 0.9 * each.hbm_bytes)
        given = {key: getattr(each, key) for key in ("slices", "mesh", "batch", "remat", "accumulate")}
        (again,) = plan(name, replace(request, types=each.type, **given)).plans
        assert replace(again, reasons=each.reasons) == each


def test_no_step_beats_the_peak_flops_or_the_links():
    one = best("llama3.1-70b", types="v5p-128", mesh="fsdp=64", seq=8192, batch=256, remat="none", accumulate=1)
    assert one.step_seconds > 6 * 69.5e9 * 8192 * 256 / (64 * 459e12) and one.bound == "compute"
    # 141 GB of weights go three times over six links of 100 GB/s, however few tokens there are.
    starved = best("llama3.1-70b", types="v5p-128", mesh="fsdp=64", seq=128, batch=64)
    assert starved.step_seconds > 3 * 141e9 * 63 / 64 / 600e9 and starved.bound == "ici"
    assert best("llama3.1-8b", types="v6e-4", slices=4, mesh="fsdp=16", seq=512, batch=16).bound == "dcn"


def test_what_each_setting_does_to_the_memory():
    job = {"types": "v5p-64", "mesh": "fsdp=32", "seq": 4096, "batch": 64, "accumulate": 1}
    by_remat = [best("llama3.1-8b", **job, remat=remat) for remat in REMATS]
    assert [each.memory_bytes for each in by_remat] == sorted({each.memory_bytes for each in by_remat}, reverse=True)
    assert by_remat[0].step_seconds < by_remat[2].step_seconds < by_remat[3].step_seconds
    full = by_remat[3].memory_parts
    assert full["activations"] == 2 * 4096 * 32 * 8192

    def state(**changes):
        parts = best("llama3.1-8b", **job | changes, remat="full").memory_parts
        return sum(parts.get(name, 0) for name in ("weights", "optimizer", "gradients")) * 32 / 8_030_261_248

    assert [state(), state(optimizer="adamw-bf16"), state(optimizer="adafactor"), state(precision="int8")] == [
        16,
        8,
        4,
        16,
    ]
    assert [state(mesh="data=4,fsdp=8"), state(mesh="fsdp=8,tensor=4"), state(accumulate=2)] == [64, 16, 20]


def test_what_the_host_cannot_hold_stays_in_hbm():
    job = {"types": "v5p-256", "mesh": "fsdp=128", "seq": 8192, "remat": "offload", "accumulate": 1}
    small, medium, large = (best("llama3.1-70b", **job, batch=batch) for batch in (128, 1024, 2048))
    assert [each.offloads_projections for each in (small, medium, large)] == [True, False, False]
    assert "activations" not in medium.memory_parts and large.memory_parts["activations"] > 70 * GIB


@pytest.mark.parametrize(
    ("model", "mesh", "expected"),
    [
        ("llama3.1-8b", "tensor=8", 32 * 2 * 128 * 2 * 8192),
        ("qwen3-30b-a3b", "tensor=8", 48 * 2 * 128 * 2 * 8192),  # its 4 heads of keys are copied
        ("gemma3-27b", "tensor=8", 2 * 2 * 128 * 2 * (10 * 8192 + 52 * 1024)),
        ("gpt-oss-20b", "tensor=8", 2 * 64 * 2 * 12 * (8192 + 128)),
        ("deepseek2-16b", "tensor=8", 27 * (512 + 64) * 2 * 8192),
        ("deepseek2-16b", "tensor=2,expert=4", 27 * (512 + 64) * 2 * 8192 / 4),
        ("qwen3.5-9b", "data=2,tensor=4", (8 * 2 * 256 * 2 * 8192 + 24 * 32 * 128 * 128 * 4 / 4) / 2),
        ("gemma4-e2b", "tensor=8", 2 * 2 * (12 * 256 * 512 + 3 * 512 * 8192)),  # 20 of its layers borrow
    ],
)
def test_the_cache_of_one_sequence_on_a_device(model, mesh, expected):
    assert best(model, serve=True, types="v6e-8", mesh=mesh, seq=8192, batch=8).cache_bytes == 8 * expected


def test_the_most_sequences_fit_and_more_wait():
    job = {"serve": True, "types": "v6e-8", "mesh": "tensor=8", "seq": 8192, "prompt": 8000}
    most = best("llama3.1-70b", **job).most_sequences
    full, over, queued, hopeless = (
        best("llama3.1-70b", **job, batch=each) for each in (most, most + 1, 2 * most, 9 * most)
    )
    assert [each.verdict for each in (full, over, queued, hopeless)] == ["fits", "tight", "tight", "too-big"]
    assert queued.tokens_per_second == pytest.approx(full.tokens_per_second, rel=0.02)
    assert full.tokens_per_second == pytest.approx(most / full.step_seconds)
    assert best("llama3.1-70b", **job, cache_precision="fp8").most_sequences // 2 == most


def test_a_replica_with_no_sequence_adds_nothing():
    one, two = (
        best("llama3.1-8b", serve=True, types=f"v6e-{4 * data}", mesh=f"data={data},tensor=4", batch=1)
        for data in (1, 2)
    )
    assert two.tokens_per_second == pytest.approx(one.tokens_per_second, rel=0.01)


def test_a_long_prompt_slows_the_output():
    job = {"serve": True, "types": "v6e-4", "seq": 9216, "batch": 32}
    bare, short, long = (best("qwen3-8b", **job, prompt=prompt) for prompt in (None, 1024, 8192))
    assert bare.step_seconds < short.step_seconds < long.step_seconds / 1.5
    assert (bare.error.kind, long.error.kind) == ("decoding alone", "serving")


@pytest.mark.parametrize(
    ("given", "mesh", "slices"),
    [
        ({"types": "v6e-64", "mesh": "data=2,fsdp=64"}, {"data": 2, "fsdp": 64}, 2),
        ({"types": "v6e-64", "mesh": "tensor=4"}, {"fsdp": 16, "tensor": 4}, 1),
        ({"types": "v6e-64", "mesh": {"tensor": 2, "data": 1, "fsdp": -1}}, {"fsdp": 32, "tensor": 2}, 1),
        ({"types": "v6e-64", "slices": 2}, {"data": 2, "fsdp": 64}, 2),
        ({"mesh": "fsdp=32,tensor=2"}, {"fsdp": 32, "tensor": 2}, 1),
    ],
)
def test_a_mesh_may_be_whole_or_in_part(given, mesh, slices):
    plans = plan("llama3.1-8b", PlanRequest(seq=8192, batch=256, **given)).plans
    assert all((each.mesh, each.slices) == (mesh, slices) for each in plans)


@pytest.mark.parametrize(
    ("model", "job"),
    [
        ("qwen3-0.6b", {"mesh": "tensor=4"}),
        ("llama3.1-70b", {"mesh": "fsdp=16"}),
        ("qwen3-0.6b", {"mesh": "fsdp=4", "tokens": 1e11, "within": 86_400}),
    ],
)
def test_with_no_type_a_mesh_is_completed_unless_it_will_do_as_a_whole(model, job):
    planning = plan(model, PlanRequest(batch=256, types="v6e", **job))
    axis, size = job["mesh"].split("=")
    assert all(each.mesh[axis] == int(size) and each.verdict == "fits" for each in planning.plans)
    assert not planning.problem and any(len(each.mesh) > 1 for each in planning.plans)


def test_a_deadline_adds_slices_to_a_named_type():
    job = {"types": "v6e-64", "seq": 8192, "batch": 1024, "tokens": 1e11}
    assert best("llama3.1-8b", **job).slices == 1
    in_time = best("llama3.1-8b", **job, within=86_400)
    assert in_time.slices == 4 and in_time.days <= 1


def test_where_nothing_is_sure_to_fit_the_plan_is_tight():
    planning = plan("llama2-13b", PlanRequest(types="v6e-8", seq=8192, batch=24, accumulate=1))
    assert [(each.verdict, each.remat) for each in planning.plans] == [("tight", "offload")] and not planning.problem


@pytest.mark.parametrize(
    "wrong",
    [{"seq": 0}, {"seq": "8"}, {"batch": 2**30}, {"remat": "some"}, {"tokens": math.nan}, {"prices": {"v6e": 0}}],
)
def test_the_library_checks_its_arguments(wrong):
    with pytest.raises(InputError, match=f"`{next(iter(wrong))}"):
        PlanRequest(**wrong)
