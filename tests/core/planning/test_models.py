"""Reading models: against what transformers builds, and from files as people have them."""

import json

import pytest

from tests.support.command import ROOT, recorded
from tests.support.published_runs import MODELS, model_of
from tpuctl.core import InputError, LinearAttention, PlanRequest, plan
from tpuctl.core.inputs.fields import Field
from tpuctl.core.planning.models.architectures import ARCHITECTURES
from tpuctl.core.planning.models.hugging_face import read_config
from tpuctl.core.planning.models.known import KNOWN, known_model
from tpuctl.core.planning.models.reader import find_model

BUILT = recorded("architectures.jsonl")
LLAMA = MODELS["llama3.1-8b"]["config"]
GEMMA2_FILE = """\
base_emb_dim: 4608
base_num_query_heads: 32
base_num_kv_heads: 16
base_mlp_dim: 36864
base_num_decoder_layers: 23 # half of them
mlp_activations: ["gelu","linear"]
vocab_size: 256_000
decoder_block: "gemma2"
logits_via_embedding: True
sliding_window_size: 4096
"""


@pytest.fixture
def read(tpuctl):
    return lambda content, name="config.json": find_model(str(tpuctl.write(name, content)))


def test_published_models_have_the_parameters_that_transformers_counts():
    for name, row in MODELS.items():
        model = model_of(name)
        expected = row["parameters"], row["active_parameters"] or row["parameters"]
        assert (model.parameters, model.active_parameters) == pytest.approx(expected, rel=0.0005), name
    assert model_of("llama3.1-8b").parameters == 8_030_261_248


def test_every_architecture_is_read_as_transformers_builds_it():
    seen = set()
    for row in BUILT:
        model = read_config(Field(row["config"], "config.json"), "model")
        seen.add(model.architecture)
        counts = row["parameters"], row["expert_parameters"]
        assert (model.parameters, model.expert_parameters) == pytest.approx(counts, rel=0.001), row["config"]
        assert [layer.attention.window for layer in model.layers] == row["windows"], row["config"]
        assert sum(isinstance(layer.attention, LinearAttention) for layer in model.layers) == row["linear_layers"]
        assert bool(model.notes) == ("text_config" in row["config"])
    assert seen == set(ARCHITECTURES)


def test_the_manual_lists_the_architectures_and_the_names():
    words = set((ROOT / "docs/reference/catalog.md").read_text().split("`"))
    assert {*ARCHITECTURES, *KNOWN} - words == set()


def test_a_known_model_is_its_published_config():
    shared = KNOWN.keys() & MODELS.keys()
    assert len(shared) > 25
    for name in shared:
        assert (known_model(name).layers, known_model(name).parameters) == (
            model_of(name).layers,
            model_of(name).parameters,
        )


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Llama-3.1-8B", "llama3.1-8b"),
        ("meta-llama/Meta-Llama-3-70B-Instruct", "llama3-70b"),
        ("meta-llama/Llama-2-7b-chat-hf", "llama2-7b"),
        ("Qwen/Qwen3-235B-A22B-Instruct-2507", "qwen3-235b-a22b"),
        ("mistralai/Mixtral-8x7B-v0.1", "mixtral-8x7b"),
        ("google/gemma-3-27b-it", "gemma3-27b"),
        ("gemma-2-2b", "gemma2-2b"),
        ("gemma-2b", "gemma-2b"),
        ("DeepSeek-R1", "deepseek3-671b"),
    ],
)
def test_names_as_people_write_them(typed, name):
    assert find_model(typed).name == name


@pytest.mark.parametrize("typed", ["llama3.1-9b", "llama31-8b", "someone/llama3.1-8b", "gemma-22b", ""])
def test_a_name_is_never_guessed(typed):
    with pytest.raises(InputError, match="neither a file nor the name"):
        find_model(typed)


def test_a_folder_wins_over_a_name_only_if_it_has_a_config(tpuctl):
    tpuctl.write("qwen3-8b/log.txt", "")
    assert tpuctl("plan qwen3-8b -t v6e-8 -o json").json["model"]["architecture"] == "qwen3"
    tpuctl.write("qwen3-8b/config.json", LLAMA)
    assert tpuctl("plan qwen3-8b -t v6e-8 -o json").json["model"]["architecture"] == "llama"
    tpuctl.write("empty/log.txt", "")
    assert "cannot read empty/config.json" in tpuctl.fails(2, "plan empty")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (LLAMA | {"model_type": "mamba2"}, "the architecture 'mamba2' cannot be counted"),
        ({"model_type": "mllama", "text_config": LLAMA | {"model_type": "mllama_text_model"}}, "'mllama_text_model'"),
        ({"architectures": ["T5Model"], "hidden_size": 8}, "model_type is missing, so 'T5Model' cannot be counted"),
        (LLAMA | {"layer_types": ["mamba"] * 32}, r"layer_types\[0\] is 'mamba'"),
        (LLAMA | {"layer_types": ["full_attention"]}, "has 1 entries, for 32 layers"),
        (LLAMA | {"num_local_experts": 8}, "num_local_experts gives experts to an architecture that has none"),
        (LLAMA | {"per_layer_config": {"3": {"head_dim": 64}}}, "per_layer_config gives layers sizes"),
        (LLAMA | {"add_cross_attention": True}, "attention to an encoder"),
        ({key: LLAMA[key] for key in LLAMA if key != "vocab_size"}, "vocab_size is missing"),
        (LLAMA | {"intermediate_size": None}, "intermediate_size is missing"),
        (LLAMA | {"hidden_size": 0}, "hidden_size should be at least 1"),
        (LLAMA | {"num_hidden_layers": 10**9}, "num_hidden_layers should be at most 1,024"),
        (LLAMA | {"num_key_value_heads": 5}, "does not divide the 32 heads"),
        (MODELS["mixtral-8x7b"]["config"] | {"num_experts_per_tok": 9}, "num_experts_per_tok should be at most 8"),
        (MODELS["gemma4-e2b"]["config"] | {"num_kv_shared_layers": 35}, "num_kv_shared_layers should be at most 34"),
        ({"weight_map": {}}, "is a checkpoint's file, but not its config"),
        ({"networkEndpoints": []}, "is a TPU's description, which tpuctl plan cannot use"),
        ([1, 2], "does not give a model's shape"),
        ("version https://git-lfs.github.com/spec/v1\n", "is a pointer of Git LFS"),
        (" " * (5 << 20), "larger than the limit of 4 MiB"),
    ],
    ids=lambda each: "config" if not isinstance(each, str) else each[:30],
)
def test_what_cannot_be_counted_is_refused_by_name(read, config, cause):
    with pytest.raises(InputError, match=cause):
        read(config)


def test_a_config_as_windows_saves_it(read):
    text = json.dumps(LLAMA | {"tie_word_embeddings": "False", "hidden_size": 4096.0}, indent="\t").replace(
        "\n", "\r\n"
    )
    assert read(text.encode("utf-16")).layers == read(text.encode("utf-8-sig")).layers == model_of("llama3.1-8b").layers


def test_a_maxtext_file_has_half_of_gemma_2s_layers_and_the_defaults_of_its_base(read):
    model = read(GEMMA2_FILE, "mine.yml")
    assert (model.layers, model.parameters) == (model_of("gemma2-27b").layers, model_of("gemma2-27b").parameters)


@pytest.mark.parametrize("scale", [16, 32, 64, 128, 1024])
def test_maxtexts_scale(read, scale):
    base = "base_emb_dim: 2560\nbase_num_query_heads: 8\nbase_num_kv_heads: 8\nbase_mlp_dim: 8192\nhead_dim: 256\n"
    rest = "vocab_size: 32_768\nmlp_activations: [relu]\nlogits_via_embedding: true\n"
    model = read(f"{base}{rest}global_parameter_scale: {scale}\n", "scaled.yml")
    assert model.parameters == MODELS[f"maxtext-{scale}b"]["parameters"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("decoder_block: deepseek4", "the decoder block 'deepseek4' cannot be counted"),
        ("mtp_num_layers: 1", "mtp_num_layers adds a part"),
        ("attention_type: mla", "attention_type cannot be counted in a llama2 block"),
        ("num_experts: 8", "num_experts gives experts"),
        ("global_parameter_scale: 3", "should be a power of two"),
        ("base_num_kv_heads: 0", "base_num_kv_heads should be at least 1"),
        ("model_name: llama2-7b", "takes the shape from 'llama2-7b'"),
        ("base_config: other.yml", "takes settings from 'other.yml'"),
    ],
)
def test_what_a_maxtext_file_cannot_say(read, line, cause):
    with pytest.raises(InputError, match=cause):
        read(f"base_emb_dim: 1024\n{line}\n", "model.yml")


def test_only_a_checkpoint_in_fp8_is_served_so_unasked(tpuctl):
    def served(method):
        path = tpuctl.write("config.json", LLAMA | {"quantization_config": {"quant_method": method}})
        planning = plan(path, PlanRequest(serve=True, types="v6e-4"))
        return planning.request.precision, planning.request.cache_precision, planning.notes

    assert served("fp8") == ("fp8", "bf16", ())
    assert served("awq") == (
        "bf16",
        "bf16",
        ("the checkpoint is quantized (awq), and its weights are counted as bf16",),
    )
