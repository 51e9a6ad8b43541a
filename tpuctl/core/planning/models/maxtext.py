"""MaxText's settings as a model, by way of a Hugging Face config, and a model as MaxText's settings.

The keys and their defaults are those of MaxText 0.2.7. `make peers` has it build what is read and written here.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tpuctl.core.base.errors import InputError, TpuctlError, quoted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.limits import MAX_MODEL_SIZE
from tpuctl.core.inputs.fields import Field
from tpuctl.core.planning.models.architectures import ARCHITECTURES
from tpuctl.core.planning.models.hugging_face import TEXT_ONLY, UNCOUNTED_HINT, Config, build
from tpuctl.core.planning.models.known import KNOWN, NOT_IN_MAXTEXT, known_model
from tpuctl.core.planning.models.model import Model

Settings = dict[str, str]
# MaxText's key, Hugging Face's, and the value in base.yml.
_SIZES = (
    ("base_emb_dim", "hidden_size", 2048),
    ("base_num_decoder_layers", "num_hidden_layers", 16),
    ("base_num_query_heads", "num_attention_heads", 16),
    ("base_num_kv_heads", "num_key_value_heads", 16),
    ("head_dim", "head_dim", 128),
    ("base_mlp_dim", "intermediate_size", 7168),
    ("vocab_size", "vocab_size", 32000),
    ("trainable_position_size", "n_positions", None),
    ("sliding_window_size", "sliding_window", None),
    ("chunk_attn_window_size", "attention_chunk_size", None),
    ("num_experts", "num_experts", 1),
    ("num_experts_per_tok", "num_experts_per_tok", 1),
    ("base_moe_mlp_dim", "moe_intermediate_size", None),
    ("shared_experts", "n_shared_experts", 0),
    ("first_num_dense_layers", "first_k_dense_replace", 0),
    ("interleave_moe_layer_step", "interleave_moe_layer_step", 1),
    ("q_lora_rank", "q_lora_rank", 0),
    ("kv_lora_rank", "kv_lora_rank", 512),
    ("qk_nope_head_dim", "qk_nope_head_dim", 128),
    ("qk_rope_head_dim", "qk_rope_head_dim", 64),
    ("v_head_dim", "v_head_dim", 128),
    ("indexer_n_heads", "index_n_heads", 64),
    ("indexer_head_dim", "index_head_dim", 128),
    ("gdn_num_key_heads", "linear_num_key_heads", 16),
    ("gdn_num_value_heads", "linear_num_value_heads", 32),
    ("gdn_key_head_dim", "linear_key_head_dim", 128),
    ("gdn_value_head_dim", "linear_value_head_dim", 128),
    ("gdn_conv_kernel_dim", "linear_conv_kernel_dim", 4),
    ("global_head_dim", "global_head_dim", 0),
    ("global_num_kv_heads", "num_global_key_value_heads", 0),
    ("hidden_size_per_layer_input", "hidden_size_per_layer_input", 0),
    ("vocab_size_per_layer_input", "vocab_size_per_layer_input", 0),
    ("num_kv_shared_layers", "num_kv_shared_layers", 0),
)
_FLAGS = {
    "logits_via_embedding": "tie_word_embeddings",
    "share_kv_projections": "attention_k_eq_v",
    "use_double_wide_mlp": "use_double_wide_mlp",
}
_OTHERS = {"rope_max_timescale": "rope_theta", "normalization_layer_epsilon": "rms_norm_eps"}
# Each `decoder_block` that can be counted, with the architecture that it is read as, and others that it serves.
_BLOCKS = {
    "llama2": ("llama",),
    "default": ("llama",),
    "mistral": ("mistral",),
    "mixtral": ("mixtral",),
    "deepseek": ("deepseek_v3", "deepseek_v2", "deepseek_v32", "kimi_k2"),
    "glm5": ("glm_moe_dsa",),
    "gemma": ("gemma",),
    "gemma2": ("gemma2",),
    "gemma3": ("gemma3_text",),
    "gemma4": ("gemma4_text",),
    "gemma4_small": ("gemma4_text",),
    "gpt3": ("gpt2",),
    "gpt_oss": ("gpt_oss",),
    "llama4": ("llama4_text",),
    "olmo3": ("olmo3",),
    "qwen2": ("qwen2",),
    "qwen3": ("qwen3",),
    "qwen3_moe": ("qwen3_moe",),
    "qwen3_next": ("qwen3_next",),
    "qwen3_5": ("qwen3_5_moe_text", "qwen3_5_text"),
}
# Settings that add parts which are not counted, unless they have one of these values.
_UNCOUNTED = dict.fromkeys(
    ("engram_layers", "mtp_num_layers", "moba", "use_m3_model", "use_ple_layer"), ("0", "false", "[]")
)
_UNCOUNTED |= dict.fromkeys(
    ("mhc_expansion_rate", "hc_count", "attention_output_dim", "moe_expert_input_dim"), ("1", "-1", "0")
)
_LEFT_OUT = "^(base_config|ici_|dcn_)|audio|image|multimodal|vision|_vit$"
_PLAIN_WORD = r"[\w.,:/+\[\]-]+"  # which a shell passes on as it is
_SAME_SHAPE = 0.001  # as a share of the parameters


def is_maxtext_file(document: Field) -> bool:
    signs = ("base_emb_dim", "base_num_decoder_layers", "decoder_block", "global_parameter_scale", "model_name")
    return any(key in document for key in signs)


def read_maxtext(document: Field, name: str) -> Model:
    block = (document["decoder_block"].optional_text() or "llama2").lower()
    if block not in _BLOCKS:
        raise InputError(f"{document.origin}: the decoder block {quoted(block)} cannot be counted", UNCOUNTED_HINT)
    _refuse_uncounted(document)
    keys: dict[str, Any] = {theirs: _size(document[ours], usual) for ours, theirs, usual in _SIZES}
    keys |= {theirs: document[ours].flag() for ours, theirs in _FLAGS.items()}
    _scale(keys, document["global_parameter_scale"])
    model_type = _adapt(keys, block, name, document)
    architecture = ARCHITECTURES[model_type]
    is_latent = architecture.attention in ("latent", "indexed")
    if (document["attention_type"].optional_text() or "global") != ("mla" if is_latent else "global"):
        raise document["attention_type"].error(f"cannot be counted in a {block} block", UNCOUNTED_HINT)
    activations = len(document["mlp_activations"].items(limit=2)) or 2
    config = Config(_Renamed(keys, document.origin), architecture.defaults)
    windows = architecture.windows if architecture.windows in ("pattern", "chunks") else "none"
    as_built = architecture._replace(is_gated=activations == 2, windows=windows, ends_global=False)
    model = build(config, name, model_type, as_built)
    has_more = document["use_multimodal"].flag() or document["use_audio"].flag() or document["audio_decoder_block"]
    return replace(model, maxtext=FrozenDict(_plain_settings(document)), notes=(TEXT_ONLY,) if has_more else ())


class _Renamed(Field):
    """A config that was made from MaxText's settings, whose errors name those."""

    def error(self, problem: str, hint: str = "Correct that value.") -> TpuctlError:
        key = next((ours for ours, theirs, _ in _SIZES if theirs == self.path), self.path)
        return InputError(f"{self.origin}: {key} {problem}", hint)


def _refuse_uncounted(document: Field) -> None:
    for key, harmless in _UNCOUNTED.items():
        if document[key] and str(document[key].value).lower() not in harmless:
            raise document[key].error("adds a part that cannot be counted", UNCOUNTED_HINT)
    if (name := document["model_name"].optional_text() or "default") != "default":
        raise document["model_name"].error(f"takes the shape from {quoted(name)}", "Give that name, or its file.")
    if not (parent := document["base_config"].optional_text() or "base.yml").endswith("base.yml"):
        raise document["base_config"].error(f"takes settings from {quoted(parent)}", "Give one file that has them all.")


def _size(field: Field, usual: int | None) -> int | None:
    """MaxText writes -1 for a size that is not set, and may put underscores in a number."""
    if not field:
        return usual
    size = field.with_value(field.value.replace("_", "") if isinstance(field.value, str) else field.value)
    return usual if size.integer(-1, MAX_MODEL_SIZE) == -1 else size.integer()


def _scale(keys: dict[str, Any], field: Field) -> None:
    """In turn, each doubling of the scale doubles heads and MLPs, then the hidden size, then the layers."""
    scale = _size(field, 1) or 0
    if scale.bit_count() != 1:
        raise field.expected("a power of two")
    rounds, more = divmod(scale.bit_length() - 1, 3)
    for key in ("num_attention_heads", "num_key_value_heads", "intermediate_size", "moe_intermediate_size"):
        keys[key] = keys[key] and keys[key] << (rounds + (more > 0))
    keys["hidden_size"] <<= rounds + (more > 1)
    keys["num_hidden_layers"] <<= rounds


def _adapt(keys: dict[str, Any], block: str, name: str, document: Field) -> str:
    """Put in the keys what MaxText has in a block's code, and return its architecture."""
    has_experts, width = keys["num_experts"] > 1, keys["moe_intermediate_size"] or keys["intermediate_size"]
    keys |= {"moe_intermediate_size": width, "enable_moe_block": has_experts}
    keys["shared_expert_intermediate_size"] = width if keys["n_shared_experts"] and block != "qwen3_moe" else 0
    keys["global_head_dim"] = keys["global_head_dim"] or keys["head_dim"]
    if block == "gemma2":  # one of its layers is a sliding and a global one
        keys["num_hidden_layers"] *= 2
    elif block == "gemma4_small" and name == "gemma4-e2b":
        keys["sliding_window_pattern"] = 5
    elif block in ("llama4", "mixtral", "gpt_oss"):
        keys |= {"intermediate_size_mlp": keys["intermediate_size"], "intermediate_size": width}
    if block == "deepseek" and document["use_indexer"].flag():
        return "deepseek_v32"
    return _BLOCKS[block][block == "qwen3_5" and not has_experts]


def _plain_settings(document: Field) -> Settings:
    """Those of the text model that can be passed on as words of a command line. A plan has a mesh of its own."""
    texts = {key: _word(each.value) for key, each in document.entries() if each and not re.search(_LEFT_OUT, key)}
    return {key: text for key, text in texts.items() if re.fullmatch(rf"\w+={_PLAIN_WORD}", f"{key}={text}", re.ASCII)}


def _word(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_word, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def model_settings(model: Model) -> tuple[Settings, list[str]]:
    """What tells MaxText to build this model, and warnings. InputError if it cannot build one of this shape."""
    named: Settings = {}
    if model.name in KNOWN and model.name not in NOT_IN_MAXTEXT and _is_alike(model, known_model(model.name)):
        named = {"model_name": model.name} | ({"override_model_config": "true"} if model.maxtext else {})
    if named or model.maxtext:
        return dict(model.maxtext) | named | _needs(model), []
    block = _block_for(model)
    settings = _shape_settings(model, block)
    relative = _nearest_relative(model, block) if model.architecture in _BLOCKS[block] else None
    built = None
    with suppress(InputError):
        built = read_maxtext(Field(_parsed(settings), "MaxText"), relative or "")
    if not built or not _is_alike(model, built) or (block == "llama4" and model.config.get("num_experts_per_tok") != 1):
        raise InputError(f"MaxText cannot build a {model.architecture} model of this shape", "Use another trainer.")
    settings |= {ours: repr(model.config[theirs]) for ours, theirs in _OTHERS.items() if theirs in model.config}
    if relative:
        settings = {"model_name": relative, "override_model_config": "true"} | settings | _needs(model)
        notes = [f"what changes no size, such as the scaling of positions, is as in MaxText's {relative}"]
    else:
        notes = [f"MaxText has no {model.architecture}, so this is a model of the same size in {block} blocks"]
    if [each.attention.window for each in built.layers] != [each.attention.window for each in model.layers]:
        notes.append("in MaxText, its layers do not have the sliding windows that the config gives them")
    return settings, notes


def _needs(model: Model) -> Settings:
    """MaxText cannot loop over layers that borrow from each other, and its usual attention cannot follow an index."""
    block = _block_for(model)
    if block == "deepseek" and "index_n_heads" in model.config:
        return {"attention": "flash", "use_tokamax_splash": "true"}
    return {"scan_layers": "false"} if block == "gemma4_small" else {}


def _is_alike(first: Model, second: Model) -> bool:
    sizes = ((each.parameters, each.active_parameters, len(each.layers), each.hidden) for each in (first, second))
    return all(abs(ours - theirs) <= _SAME_SHAPE * ours for ours, theirs in zip(*sizes, strict=True))


def _block_for(model: Model) -> str:
    """Its own, or else the plainest that could have its shape."""
    if model.config.get("hidden_size_per_layer_input") or model.config.get("num_kv_shared_layers"):
        return "gemma4_small"
    own = (block for block, architectures in _BLOCKS.items() if model.architecture in architectures)
    return next(own, "deepseek" if "kv_lora_rank" in model.config else "mixtral" if model.experts else "llama2")


def _shape_settings(model: Model, block: str) -> Settings:
    keys, last = dict(model.config), model.layers[-1]
    if last.experts:
        keys["moe_intermediate_size"] = last.expert_width
        keys["intermediate_size"] = keys.get("intermediate_size_mlp") or keys.get(
            "intermediate_size", last.expert_width
        )
        keys.setdefault("n_shared_experts", int(last.width > 0))
    else:
        keys["num_experts"] = 1
    keys.setdefault("num_key_value_heads", last.attention.heads)
    keys["num_hidden_layers"] //= 2 if block == "gemma2" else 1
    values: dict[str, object] = {"decoder_block": block}
    values |= {ours: keys[theirs] for ours, theirs, _ in _SIZES if theirs in keys}
    values |= {ours: keys[theirs] for ours, theirs in _FLAGS.items() if theirs in keys}
    if "kv_lora_rank" in keys:
        values |= {"attention_type": "mla", "use_indexer": "index_n_heads" in keys}
    if not last.is_gated:
        values["mlp_activations"] = ["gelu"]
    return {key: _word(value) for key, value in values.items()}


def _parsed(settings: Mapping[str, str]) -> dict[str, object]:
    return {key: text.strip("[]").split(",") if text.startswith("[") else text for key, text in settings.items()}


def _nearest_relative(model: Model, block: str) -> str:
    """MaxText keeps some of an architecture under its models' names, so a new one must go by the name of another."""

    def distance(other: Model) -> tuple[bool, bool, int]:
        scales_alike = other.config.get("rope_type") == model.config.get("rope_type")
        return other.architecture != model.architecture, not scales_alike, abs(other.parameters - model.parameters)

    names = (name for name in KNOWN if KNOWN[name]["model_type"] in _BLOCKS[block] and name not in NOT_IN_MAXTEXT)
    return min((each for each in map(known_model, names) if _block_for(each) == block), key=distance).name
