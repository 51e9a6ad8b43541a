"""MaxText loads the settings of our plans, and builds from them the model and the state that were planned for."""

import shlex

import pytest

from tests.support.command import ROOT, recorded
from tests.support.peers import ask, installed_version
from tests.support.published_runs import MODELS
from tpuctl.core import InputError, PlanRequest, plan
from tpuctl.core.hardware.catalog import chip_counts
from tpuctl.core.hardware.generations import GENERATIONS
from tpuctl.core.planning.chips import CHIPS
from tpuctl.core.planning.exports import compile_settings, has_compile_topology
from tpuctl.core.planning.models.known import KNOWN, NOT_IN_MAXTEXT
from tpuctl.core.planning.models.reader import find_model

pytestmark = pytest.mark.skipif(not installed_version("maxtext", "maxtext"), reason="MaxText needs Python 3.12")
OFF_THE_CLOUD = {"DECOUPLE_GCLOUD": "TRUE", "HF_HUB_OFFLINE": "1"}
ONE_SLICE = PlanRequest(types="v5p-16", mesh="fsdp=8", batch=8, remat="full")


def maxtext(tpuctl, settings, build=True):
    questions = [{"words": words, "build": build} for words in settings]
    return ask(tpuctl, "maxtext", [ROOT / "tests/peers/in_maxtext.py"], questions, OFF_THE_CLOUD)


def wrongly_built(tpuctl, plannings):
    """By name, MaxText's refusal, or its parameters over ours."""
    answers = maxtext(tpuctl, [compile_settings(each, each.plans[0]).words for each in plannings.values()])
    found = {
        name: answer.get("refused") or answer["parameters"] / planning.model.parameters
        for (name, planning), answer in zip(plannings.items(), answers, strict=True)
    }
    return "\n".join(f"{name}: {each}" for name, each in found.items() if each != pytest.approx(1, rel=0.005))


JOBS = [
    "llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 7d",
    "llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 3d",
    "llama3.1-405b --seq 8192 --batch 2048",
    "llama3.1-8b -t v6e-8 --seq 8192 --batch 24 --remat full --accumulate 1",
    "llama3.1-8b -t v5e-16 --mesh fsdp=4,tensor=4 --batch 8 --accumulate 2 --remat partial --precision int8",
    "llama3.1-8b -t v4-32 --mesh data=4,fsdp=4 --batch 64 --remat none --optimizer adamw-bf16",
    "llama3.1-70b -t tpu7x-512 --seq 131072 --batch 64 --precision fp8",
    "llama3.1-8b -t v6e-16 --slices 4 --mesh pipeline=2,data=2,fsdp=16 --batch 128 --remat minimal",
    "llama3.1-8b -t v5p-16 --mesh pipeline=4,fsdp=2 --batch 16",
    "qwen3-480b-a35b -t v5p-384 --mesh fsdp=24,tensor=4,expert=2 --batch 48",
    "deepseek3-671b --seq 4096 --batch 2048",
    "mixtral-8x22b -t v6e-256 --mesh fsdp=64,expert=4 --seq 4096 --batch 2048",
    "gpt-oss-120b --seq 8192 --batch 1280",
    "gemma4-26b -t tpu7x-512 --seq 4096 --batch 2048",
    "gemma3-27b",
    "qwen3-0.6b -t v6e-1",
]


def test_its_loader_takes_our_settings_and_finds_the_job_that_was_planned(tpuctl):
    plans, settings = [], []
    for job in JOBS:
        document = tpuctl("plan", job, "-o json").json
        best = document["plans"][0] | {"seq": document["job"]["seq"]}
        where = (
            f"compile_topology={best['type'].replace('v5litepod', 'v5e')} compile_topology_num_slices={best['slices']}"
        )
        command = best["compile_command"] or f"python -m compile {tpuctl('plan', job, '-o maxtext').out} {where}"
        plans.append(best)
        settings.append(shlex.split(command)[3:])
    assert {"fits", "tight"} == {each["verdict"] for each in plans}
    for job, ours, theirs in zip(JOBS, plans, maxtext(tpuctl, settings), strict=True):
        assert "refused" not in theirs, job
        sizes = {
            name.replace("stage", "pipeline"): (theirs["within"].get(name, 1), theirs["between"].get(name, 1))
            for name in theirs["within"] | theirs["between"]
        }
        assert {name: a * b for name, (a, b) in sizes.items()} == {k: v for k, v in ours["mesh"].items() if v > 1}, job
        assert {name: b for name, (_, b) in sizes.items() if b > 1} == ours["dcn"], job
        assert (theirs["batch"], theirs["seq"]) == (ours["batch"], ours["seq"]), job
        state = ours["memory_parts"]["weights"] + ours["memory_parts"]["optimizer"]
        assert theirs["state_bytes"] == pytest.approx(state, rel=0.05), job


def test_the_loader_refuses_what_is_wrong(tpuctl):
    answers = maxtext(tpuctl, [["ici_fsdp_paralelism=8"], ["model_name=llama3.2-1b"]], build=False)
    assert all("refused" in each for each in answers)


def test_a_compile_command_is_given_for_exactly_the_types_that_it_knows(peer):
    script = "from maxtext.utils import accelerator_to_spec_map as known\n"
    script += "print(json.dumps(list(known.UserFacingNameToSystemCharacteristics)))"
    theirs = peer("maxtext", script, env=OFF_THE_CLOUD)
    for generation in (each for each in GENERATIONS if each.name in CHIPS):
        for chips in chip_counts(generation):
            name = f"{generation.name}-{chips * generation.counted_per_chip}"
            assert has_compile_topology(generation.name, chips) == (name in theirs), name


def test_every_known_model_is_the_one_that_it_builds(tpuctl):
    assert not (wrong := wrongly_built(tpuctl, {name: plan(name, ONE_SLICE) for name in KNOWN})), wrong


def test_it_builds_the_shape_of_each_config_that_is_not_refused(tpuctl):
    configs = [row["config"] for row in [*MODELS.values(), *recorded("architectures.jsonl")]]
    plannings = {}
    for number, config in enumerate(configs):
        planning = plan(tpuctl.write("config.json", config), ONE_SLICE)
        try:
            compile_settings(planning, planning.plans[0])
            plannings[f"{number} {config['model_type']}"] = planning
        except InputError:
            assert number >= len(MODELS)
    assert len(plannings) > 0.8 * len(configs)
    assert not (wrong := wrongly_built(tpuctl, plannings)), wrong


def test_its_own_files_are_counted_as_it_builds_them_or_are_refused(tpuctl):
    (folder,) = (ROOT / ".peers/maxtext").glob("lib/*/site-packages/maxtext/configs")
    plannings = {}
    for path in [folder / "base.yml", *sorted(folder.glob("models/**/*.yml"))]:
        try:
            model = find_model(str(path))
        except InputError as refusal:
            assert "cannot be counted" in str(refusal) and path.stem not in KNOWN
            continue
        if path.stem in KNOWN:
            assert model.layers == find_model(path.stem).layers and path.stem not in NOT_IN_MAXTEXT
        if model.parameters > 1e8:  # in its toy models, the biases count
            plannings[path.stem] = plan(path, ONE_SLICE)
    assert len(plannings) > 60
    assert not (wrong := wrongly_built(tpuctl, plannings)), wrong
