"""The architectures that can be counted, by Hugging Face's `model_type`, and what their configs leave unsaid.

`make peers` builds each of them with transformers, and compares the parameters and the kinds of layer.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from tpuctl.core.base.frozen import FrozenDict


class Architecture(NamedTuple):
    """`defaults` has the keys that a config may leave out, where None stands for the usual rule.

    `nested_defaults` has the sizes that transformers leaves out of a `text_config`, if they are those of its class.
    """

    defaults: Mapping[str, Any] = FrozenDict()
    nested_defaults: Mapping[str, int] = FrozenDict()
    is_gated: bool = True
    has_positions: bool = False  # a learned table of them
    attention: Literal["grouped", "latent", "indexed", "hybrid", "gemma4"] = "grouped"
    # Which layers slide if there is no `layer_types`: all, all but the last of each pattern, or the later ones.
    windows: Literal["none", "all", "pattern", "later", "chunks"] = "none"
    ends_global: bool = False  # whatever the config says of the last layer
    experts: Literal["none", "every", "qwen", "deepseek", "llama4", "gemma4"] = "none"


def _sizes(hidden: int, layers: int, heads: int, width: int, vocabulary: int) -> dict[str, int]:
    return {
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": width,
        "vocab_size": vocabulary,
    }


_UNGROUPED = {"num_key_value_heads": None}
_TIED = {"tie_word_embeddings": True}
_HEAD_128 = {"head_dim": 128}
_FOUR_TIMES = _UNGROUPED | {"intermediate_size": None}
_GEMMA = _TIED | {"head_dim": 256}
_GEMMA2 = _GEMMA | {"num_key_value_heads": 4, "sliding_window": 4096}
_ONE_IN_FOUR = {"sliding_window": 4096, "sliding_window_pattern": 4}
_HYBRID = {"head_dim": 256, "full_attention_interval": 4}
_LLAMA = Architecture(_UNGROUPED, _sizes(4096, 32, 32, 11008, 32000))
_MISTRAL = Architecture(
    {"num_key_value_heads": 8, "sliding_window": 4096}, _sizes(4096, 32, 32, 14336, 32000), windows="all"
)
_QWEN2 = Architecture({}, _sizes(4096, 32, 32, 22016, 151936), windows="later")
_QWEN3 = Architecture(_HEAD_128, windows="later")
_PLAIN = Architecture(_UNGROUPED, is_gated=False)
_DEEPSEEK = Architecture({"q_lora_rank": 1536, "first_k_dense_replace": 3}, attention="latent", experts="deepseek")

ARCHITECTURES = {
    "apertus": _PLAIN,
    "arcee": _PLAIN,
    "bloom": Architecture(_FOUR_TIMES | _TIED, is_gated=False),
    "cohere": Architecture(_UNGROUPED | _TIED),
    "cohere2": Architecture(_UNGROUPED | _TIED | _ONE_IN_FOUR, windows="pattern"),
    "deepseek_v2": _DEEPSEEK._replace(defaults={"q_lora_rank": 1536, "first_k_dense_replace": 0}),
    "deepseek_v3": _DEEPSEEK,
    "deepseek_v32": _DEEPSEEK._replace(attention="indexed"),
    "ernie4_5": Architecture(_TIED | _HEAD_128),
    "gemma": Architecture(_GEMMA, _sizes(3072, 28, 16, 24576, 256000)),
    "gemma2": Architecture(
        _GEMMA2 | {"sliding_window_pattern": 2}, _sizes(2304, 26, 8, 9216, 256000), windows="pattern"
    ),
    "gemma3_text": Architecture(
        _GEMMA2 | {"sliding_window_pattern": 6}, _sizes(2304, 26, 8, 9216, 262208), windows="pattern"
    ),
    "gemma4_text": Architecture(
        _GEMMA2
        | {"sliding_window": 512, "sliding_window_pattern": 6, "global_head_dim": 512}
        | {"hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144},
        attention="gemma4",
        windows="pattern",
        ends_global=True,
        experts="gemma4",
    ),
    "glm": Architecture(_HEAD_128),
    "glm4": Architecture(_HEAD_128),
    "glm4_moe": Architecture({"first_k_dense_replace": 1}, experts="deepseek"),
    "glm4_moe_lite": _DEEPSEEK._replace(defaults={"q_lora_rank": 768, "first_k_dense_replace": 1}),
    "glm_moe_dsa": _DEEPSEEK._replace(defaults={"q_lora_rank": 2048, "first_k_dense_replace": 3}, attention="indexed"),
    "gpt2": Architecture(_FOUR_TIMES | _TIED, is_gated=False, has_positions=True),
    "gpt_neox": _PLAIN,
    "gpt_oss": Architecture(
        {"head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2}, windows="pattern", experts="every"
    ),
    "gptj": Architecture(_FOUR_TIMES, is_gated=False),
    "granite": Architecture(_UNGROUPED),
    "granitemoe": Architecture(_UNGROUPED, experts="every"),
    "kimi_k2": _DEEPSEEK,
    "llama": _LLAMA,
    "llama4_text": Architecture(_HEAD_128 | {"attention_chunk_size": 8192}, windows="chunks", experts="llama4"),
    "minimax_m2": Architecture(_HEAD_128, experts="every"),
    "ministral": _MISTRAL,
    "ministral3": Architecture(_HEAD_128, windows="all"),
    "mistral": _MISTRAL,
    "mixtral": Architecture(windows="all", experts="every"),
    "nemotron": Architecture(is_gated=False),
    "olmo": Architecture(_UNGROUPED),
    "olmo2": Architecture(_UNGROUPED),
    "olmo3": Architecture(_UNGROUPED | _ONE_IN_FOUR, windows="pattern"),
    "olmoe": Architecture(_UNGROUPED, experts="every"),
    "phi": _PLAIN,
    "phi3": Architecture(_UNGROUPED, windows="all"),
    "phimoe": Architecture(windows="all", experts="every"),
    "qwen2": _QWEN2,
    "qwen2_moe": Architecture(experts="qwen"),
    "qwen3": _QWEN3,
    "qwen3_5_moe_text": Architecture(_HYBRID, attention="hybrid", experts="qwen"),
    "qwen3_5_text": Architecture(_HYBRID, attention="hybrid"),
    "qwen3_moe": Architecture({"shared_expert_intermediate_size": 0}, experts="qwen"),
    "qwen3_next": Architecture(_HYBRID, attention="hybrid", experts="qwen"),
    "seed_oss": Architecture(_HEAD_128),
    "smollm3": Architecture(_TIED),
    "stablelm": Architecture(),
    "starcoder2": Architecture(_TIED, is_gated=False, windows="all"),
}
# Multimodal models whose text model is one of those, under another name.
SAME_AS = {
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "llama4": "llama4_text",
    "qwen2_5_vl": "qwen2",
    "qwen2_5_vl_text": "qwen2",
    "qwen2_vl": "qwen2",
    "qwen2_vl_text": "qwen2",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
    "qwen3_vl_moe_text": "qwen3_moe",
    "qwen3_vl_text": "qwen3",
}
