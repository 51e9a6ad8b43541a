"""`tpuctl plan`, and the commands and settings that it leads to."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.cloud import ZONE
from tests.support.published_runs import MODELS

JOB = "plan config.json --seq 8192 --batch 512 --tokens 100e9 --within 7d"
TIGHT = "plan llama3.1-8b -t v6e-8 --seq 8192 --batch 24 --remat full --accumulate 1"
SERVING = "plan qwen3-32b --serve --seq 4096 --prompt 3072 --batch 64 -t v6e-8 --mesh tensor=8"


@pytest.fixture(autouse=True)
def config(tpuctl):
    tpuctl.write("config.json", MODELS["llama3.1-70b"]["config"])


def test_a_few_plans_that_are_in_time_with_the_cheapest_first(tpuctl):
    result = tpuctl(JOB, "-o json")
    document, plans = result.json, result.json["plans"]
    assert (document["schema"], document["problem"], result.err) == (1, None, "")
    assert document["model"]["parameters"] == document["model"]["active_parameters"] == 70_553_706_496
    by_reason = {reason: each for each in plans for reason in each["reasons"]}
    assert by_reason["cheapest"] == plans[0] == min(plans, key=lambda each: each["cost"])
    assert by_reason["fastest"] == min(plans, key=lambda each: each["days"]) and 3 <= len(plans) <= 4
    assert by_reason["smallest"] == min(plans, key=lambda each: each["chips"])
    assert (plans[0]["type"], plans[0]["slices"], plans[0]["mesh"]) == ("v6e-256", 1, {"fsdp": 256})
    for each in plans:
        assert each["verdict"] == "fits" and each["days"] <= 7 and each["price_date"] == "2026-10-15"
        assert each["tokens_per_second"] == pytest.approx(8192 * 512 / each["step_seconds"])
        assert each["days"] == pytest.approx(100e9 / each["tokens_per_second"] / 86_400)
        assert each["cost"] == pytest.approx(each["days"] * 24 * each["price_per_hour"])
    assert plans[0]["price_per_hour"] == pytest.approx(256 * 2.7)


def test_the_fields_of_the_json_and_of_the_yaml(tpuctl):
    document = tpuctl(SERVING, "-o json").json
    assert yaml.safe_load(tpuctl(SERVING, "-o yaml").out) == document
    assert list(document) == ["schema", "model", "job", "problem", "plans"]
    assert " ".join(document["plans"][0]) == (
        "reasons generation type topology slices chips devices mesh dcn batch remat offloads_projections accumulate "
        "verdict memory_bytes lean_memory_bytes hbm_bytes step_seconds tokens_per_second bound error days cost "
        "cost_per_million_tokens price_per_hour price_date cache_bytes most_sequences memory_parts time_parts "
        "compile_command"
    )


@pytest.mark.parametrize(
    "job",
    [
        "llama3.1-8b -t v5e-16",
        "llama3.1-8b -t v6e-16 --slices 4 --mesh data=2,fsdp=16,tensor=2",
        "mixtral-8x7b -t v5p-4x4x16 --mesh fsdp=32,expert=8",
        "llama3.1-70b -t v5p-4x4x8_twisted",
        "qwen3-0.6b -t v6e-1",
        "deepseek3-671b -t tpu7x-32 --serve --precision fp8",
    ],
)
def test_the_table_ends_with_commands_that_work(tpuctl, service, engine, job):
    best = tpuctl("plan", job, "-o json").json["plans"][0]
    assign, create = (shlex.split(line) for line in tpuctl("plan", job).lines[-2:])
    assert (assign[:2], create[:2]) == (["tpuctl", "assign"], ["tpuctl", "create"])
    placed = tpuctl(assign[1:], "-o json").json
    assert {axis["name"]: axis["size"] for axis in placed["axes"]} == best["mesh"]
    assert placed["slice"]["topology"] == best["topology"]
    assert tpuctl(create[1:], f"--zone {ZONE} --dry-run").out


def test_several_slices_of_tpu7x_lead_to_gke(tpuctl):
    last = tpuctl("plan llama3.1-8b -t tpu7x-16 --slices 2").lines[-1]
    assert last == "  tpuctl run jobset/train --create -t tpu7x-16 --slices 2 --image IMAGE -- COMMAND"


def test_times_have_their_error_and_prices_their_date(tpuctl):
    error = tpuctl(TIGHT, "-o json").json["plans"][0]["error"]
    for name in ("table", "explain", "svg"):
        text = tpuctl(TIGHT, "-o", name).out
        assert (
            f"median error was {error['median']:.0%} and the worst {error['worst']:.0%}" in text
            and "2026-10-15" in text
        )
    assert "of training with experts" in tpuctl("plan mixtral-8x7b -t v5p-64").out
    usual, unusual = (
        tpuctl("plan config.json -t v5p-512 --batch 256 --mesh", each).out
        for each in ("fsdp=256", "fsdp=32,context=2,tensor=4")
    )
    assert "Few or none" not in usual and "Few or none of them had a mesh of three or more axes." in unusual
    assert "give --prompt" in tpuctl("plan qwen3-8b --serve -t v6e-4").out


def test_a_price_changes_the_choice(tpuctl):
    job = "plan llama3.1-8b --batch 256 -t v6e-16 -t v5p-32 -o json"
    usual, cheap = (tpuctl(job, more).json["plans"] for more in ("", "--price V5P=$0.5"))
    assert [each["type"] for each in usual] == ["v6e-16", "v5p-32"] == [each["type"] for each in reversed(cheap)]
    assert [(each["price_per_hour"], each["price_date"]) for each in cheap] == [(8, None), (43.2, "2026-10-15")]


def test_a_tight_plan_gives_the_command_that_settles_it(tpuctl):
    command = tpuctl(TIGHT, "-o json").json["plans"][0]["compile_command"]
    assert command in tpuctl(TIGHT).out and command in tpuctl(TIGHT, "-o explain").out
    settings = tpuctl(TIGHT, "-o maxtext")
    assert command.split() == [
        *("python", "-m", "maxtext.trainers.pre_train.train_compile"),
        *(*settings.lines, "compile_topology=v6e-8", "compile_topology_num_slices=1"),
    ]
    assert "num_vocab_tiling=8" in settings.lines and "the plan is tight" in settings.err
    assert "but MaxText has no Adafactor" in tpuctl(TIGHT, "--batch 48 --optimizer adafactor").out
    odd = "plan llama3.1-8b -t v4-640 --mesh fsdp=320 --seq 8192 --batch 1920 --remat full --accumulate 1"
    assert "but MaxText cannot compile for a v4-640" in tpuctl(odd).out


def test_if_nothing_fits_the_nearest_plan_is_printed(tpuctl):
    result = tpuctl("plan config.json -t v6e-8 -o json", code=8)
    (nearest,) = result.json["plans"]
    assert nearest["verdict"] == "too-big" and f"error: {result.json['problem']}" in result.err
    assert "tpuctl create" not in tpuctl("plan config.json -t v6e-8", code=8).out
    assert re.search(
        "What would help:\n  v6e-64, .*: fits in", tpuctl("plan config.json -t v6e-8 -o explain", code=8).out
    )


def test_if_nothing_is_in_time_the_fastest_plan_is_printed(tpuctl):
    result = tpuctl(JOB, "--within 1d -t v6e-256 --slices 1 -o json", code=8)
    assert result.json["plans"][0]["verdict"] == "fits" and "no plan ends within 1d: the nearest takes " in result.err


def test_explain_has_each_part_and_advice_that_holds(tpuctl):
    best, text = tpuctl(TIGHT, "-o json").json["plans"][0], tpuctl(TIGHT, "-o explain").out
    assert all(f"\n  {part} " in text for part in (*best["memory_parts"], *best["time_parts"]))
    changes = re.findall(r"(?m)^  (--.*): fits in ([\d.]+) GiB, but it changes", text)
    assert len(changes) == 2
    for flags, gib in changes:
        after = tpuctl(TIGHT, flags, "-o json").json["plans"][0]
        assert (after["verdict"], f"{after['memory_bytes'] / 2**30:.1f}") == ("fits", gib)


def test_the_plot_has_time_to_the_right_and_cost_upward(tpuctl):
    name = "<b>&\x1b[31m.json"
    tpuctl.write(name, MODELS["llama3.1-8b"]["config"])
    job = ["plan", name, *["--batch", "512", "--tokens", "1T", "--within", "99d", "-t", "v6e"]]
    plans, picture = tpuctl(job, "-o json").json["plans"], ElementTree.fromstring(tpuctl(job, "-o svg").raw)
    dots = [(int(each.get("cx")), -int(each.get("cy"))) for each in picture.iterfind("{*}circle")][::-1]
    assert len(dots) == len(plans) >= 3 and picture.find("{*}title").text.startswith("<b>&\\x1b[31m.json: ")
    for axis, key in enumerate(("days", "cost")):
        along = [dot[axis] for _, dot in sorted(zip((each[key] for each in plans), dots, strict=True))]
        assert along == sorted(along) and along[0] < along[-1]
    assert "\x1b" not in tpuctl(job).out and ElementTree.fromstring(tpuctl(SERVING, "-o svg").raw) is not None


def test_maxtexts_settings(tpuctl):
    job = "-t v6e-16 --slices 4 --mesh data=2,fsdp=8,tensor=4 --batch 32 --accumulate 2 --seq 4096 --remat offload"
    assert tpuctl("plan llama3.1-8b", job, "--precision int8 --optimizer adamw-bf16 -o maxtext").variables == {
        "model_name": "llama3.1-8b",
        "ici_fsdp_parallelism": "4",
        "ici_tensor_parallelism": "4",
        "allow_split_physical_axes": "true",
        "dcn_data_parallelism": "2",
        "dcn_fsdp_parallelism": "2",
        "per_device_batch_size": "0.25",
        "gradient_accumulation_steps": "2",
        "max_target_length": "4096",
        "remat_policy": "custom",
        **dict.fromkeys(("decoder_layer_input", "query_proj", "key_proj", "value_proj"), "offload"),
        "weight_dtype": "bfloat16",
        "grad_dtype": "bfloat16",
        "quantization": "int8",
        "use_qwix_quantization": "true",
    }


def test_maxtext_is_told_the_shape_of_a_config_and_the_user_what_differs(tpuctl):
    llama = MODELS["llama3.1-8b"]["config"] | {"num_hidden_layers": 4, "rope_theta": 5e5}

    def settings(config):
        return tpuctl("plan - -t v6e-8 -o maxtext", stdin=json.dumps(config))

    scaled, plain = settings(llama | {"rope_scaling": {"rope_type": "llama3"}}), settings(llama)
    assert (scaled.variables["model_name"], plain.variables["model_name"]) == ("llama3.1-8b", "llama2-7b")
    expected = {"override_model_config": "true", "base_num_decoder_layers": "4", "rope_max_timescale": "500000.0"}
    assert expected.items() < plain.variables.items() and "is as in MaxText's llama2-7b" in plain.err
    other = settings(llama | {"model_type": "phi3", "sliding_window": 64})
    assert "model_name" not in other.variables and "MaxText has no phi3" in other.err and "sliding windows" in other.err
    uneven = MODELS["qwen3-30b-a3b"]["config"] | {"decoder_sparse_step": 2, "intermediate_size": 4096}
    assert "cannot build a qwen3_moe model" in tpuctl.fails(2, "plan - -t v6e-64 -o maxtext", stdin=json.dumps(uneven))


def test_a_maxtext_file_passes_on_its_plain_settings_and_no_shell_code(tpuctl):
    lines = ["base_emb_dim: 1024", "mlp_activations: [gelu, linear]", "ici_tensor_parallelism: 4", "rope_type: yarn"]
    tpuctl.write("my.yml", "\n".join([*lines, "prompt: $(touch marker)", "'a;touch marker': 1", "run_name: a b"]))
    found = tpuctl("plan my.yml -t v6e-8 --mesh fsdp=8 -o maxtext").variables
    expected = {
        "base_emb_dim": "1024",
        "mlp_activations": "[gelu,linear]",
        "rope_type": "yarn",
    }
    assert expected.items() < found.items() and not re.search("marker|run_name|tensor|model_name", str(found))
    own = "base_emb_dim: 4096\nbase_num_query_heads: 32\nbase_num_kv_heads: 32\nbase_mlp_dim: 11008\n"
    tpuctl.write("llama2-7b.yml", f"{own}base_num_decoder_layers: 32\nrope_max_timescale: 1_000_000\n")
    edited = tpuctl("plan llama2-7b.yml -t v6e-8 -o maxtext").variables
    expected = {"model_name": "llama2-7b", "override_model_config": "true", "rope_max_timescale": "1_000_000"}
    assert expected.items() < edited.items()


def test_vllms_settings(tpuctl):
    result = tpuctl(SERVING, "-o vllm")
    assert result.lines == [
        "--tensor-parallel-size=8",
        "--data-parallel-size=1",
        "--max-model-len=4096",
        "--max-num-seqs=64",
    ]
    assert result.err == ""
    result = tpuctl(
        "plan qwen3-30b-a3b --serve -t tpu7x-8 --mesh data=2,tensor=2,expert=2 --batch 64 --precision fp8 -o vllm"
    )
    strategy = "--additional-config.sharding.sharding_strategy"
    assert result.lines == [
        *("--tensor-parallel-size=4", "--data-parallel-size=2", "--enable-expert-parallel"),
        *(f"{strategy}.enable_dp_attention=true", f"{strategy}.attn_dp_size=2"),
        *("--max-model-len=2048", "--max-num-seqs=16", "--kv-cache-dtype=fp8"),
    ]
    assert "NEW_MODEL_DESIGN=1" in result.err and "for fp8 weights" in result.err
    assert "these settings are for v" in tpuctl("plan qwen3-8b --serve -o vllm").err


def test_the_table_for_serving(tpuctl):
    headings = tpuctl(SERVING).lines[1].split()
    assert {"CACHE_GIB", "MOST_SEQUENCES", "TOKEN", "TOKENS/S"} < set(headings) and "REMAT" not in headings


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-t v3-8", "no runs or prices are published for v3"),
        ("-t v6e-12", "there is no v6e-12"),
        ("--mesh model=4", "'model' is not an axis of a plan for training"),
        ("--serve --mesh fsdp=4", "'fsdp' is not an axis of a plan for serving"),
        ("--mesh tensor=3", "tensor=3 does not divide the model's 64 heads"),
        ("--mesh expert=2", "expert=2 does not divide the model's experts, of which it has none"),
        ("--mesh pipeline=3", "pipeline=3 does not divide the model's 80 layers"),
        ("--mesh context=3", "context=3 does not divide a sequence of 2048"),
        ("-t v6e-64 --mesh fsdp=64 --batch 96", "a batch of 96 cannot be cut into the 64 parts of the mesh"),
        ("-t v6e-64 --mesh fsdp=48", "no mesh with fsdp=48 fills v6e-64, which has 64 devices"),
        ("-t v6e-4 --slices 2 --mesh tensor=8", "only pipeline, data and fsdp cross slices"),
        ("-t v6e-256 --batch 100", "Make --batch a multiple of 256"),
        ("-t v5p-384 --batch 512", "Make --batch a multiple of 192"),
        ("-t v5p-8192 --slices 64", "past the limit of 131,072 devices"),
        ("--batch 10 --accumulate 4", "cannot be cut into 4 equal parts"),
        ("--within 7d", "--within needs --tokens"),
        ("--tokens lots", "is not a number such as 100e9"),
        ("--prompt 10", "--prompt is only for serving"),
        ("--serve --remat full", "--remat is only for training"),
        ("--serve --prompt 2048", "must be from 0 to 2047"),
        ("--price v6e-8=2", "v6e-8 is no generation"),
        ("--price v5e=1 --price v5litepod=2", "v5e is given two prices"),
        ("--price v6e=1 --price v6e=2", "is given two prices"),
        ("-t v6e-256 -o vllm", "vLLM's settings are for serving"),
        ("-t v6e-8 --serve -o maxtext", "MaxText's settings are for training"),
    ],
)
def test_a_request_that_makes_no_sense(tpuctl, options, cause):
    assert cause in tpuctl.fails(2, "plan config.json", options)
