"""The well-known models, under MaxText's names where it has them, as the keys of a Hugging Face config."""

import re
from typing import Any

from tpuctl.core.inputs.fields import Field
from tpuctl.core.planning.models.hugging_face import read_config
from tpuctl.core.planning.models.model import Model

Keys = dict[str, Any]
_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "intermediate_size")


def _family(model_type: str, vocabulary: int, shared: Keys, members: dict[str, tuple[Any, ...]]) -> dict[str, Keys]:
    """A member is its `_SIZES`, and then any mappings of other keys."""
    return {
        name: {"model_type": model_type, "vocab_size": vocabulary, **shared, **dict(zip(_SIZES, row, strict=False))}
        | {key: value for more in row[len(_SIZES) :] for key, value in more.items()}
        for name, row in members.items()
    }


def _experts(count: int, chosen: int, width: int | None = None) -> Keys:
    return {"num_experts": count, "num_experts_per_tok": chosen, "moe_intermediate_size": width}


def _deepseek(count: int, chosen: int, width: int, *, shared: int, dense_layers: int) -> Keys:
    return _experts(count, chosen, width) | {"n_shared_experts": shared, "first_k_dense_replace": dense_layers}


def _hybrid(value_heads: int) -> Keys:
    sizes = {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_conv_kernel_dim": 4}
    return sizes | {"linear_num_key_heads": 16, "linear_num_value_heads": value_heads}


def _with_shared(count: int, chosen: int, width: int) -> Keys:
    return _experts(count, chosen, width) | {"shared_expert_intermediate_size": width}


_TIED, _HEAD_128 = {"tie_word_embeddings": True}, {"head_dim": 128}
_LLAMA_8B, _LLAMA_70B = (4096, 32, 32, 8, 14336), (8192, 80, 64, 8, 28672)
_LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
_DEEPSEEK_3 = (7168, 61, 128, 128, 18432, _deepseek(256, 8, 2048, shared=1, dense_layers=3))
_WIDER_VOCABULARY = {"vocab_size": 152064}
_GEMMA4_LARGE = {"sliding_window": 1024, "attention_k_eq_v": True, "hidden_size_per_layer_input": 0}
_GEMMA4_E2B = {"num_kv_shared_layers": 20, "use_double_wide_mlp": True, "sliding_window_pattern": 5}
_GEMMA4_26B = _experts(128, 8, 704) | {"enable_moe_block": True, "num_global_key_value_heads": 2}
# fmt: off
KNOWN = {
    **_family("llama", 32000, {}, {
        "llama2-7b": (4096, 32, 32, 32, 11008),
        "llama2-13b": (5120, 40, 40, 40, 13824),
        "llama2-70b": _LLAMA_70B,
    }),
    **_family("llama", 128256, {}, {"llama3-8b": _LLAMA_8B, "llama3-70b": _LLAMA_70B}),
    **_family("llama", 128256, {"rope_scaling": {"rope_type": "llama3"}}, {
        "llama3.1-8b": _LLAMA_8B,
        "llama3.1-70b": _LLAMA_70B,
        "llama3.1-405b": (16384, 126, 128, 8, 53248),
        "llama3.2-1b": (2048, 16, 32, 8, 8192, _TIED),
        "llama3.2-3b": (3072, 28, 24, 8, 8192, _TIED),
        "llama3.3-70b": _LLAMA_70B,
    }),
    **_family("llama4_text", 202048, {"intermediate_size_mlp": 16384}, {
        "llama4-17b-16e": (5120, 48, 40, 8, 8192, _experts(16, 1)),
        "llama4-17b-128e": (5120, 48, 40, 8, 8192, _experts(128, 1), {"interleave_moe_layer_step": 2}),
    }),
    **_family("mistral", 32000, {"sliding_window": None}, {"mistral-7b": _LLAMA_8B}),
    **_family("mixtral", 32000, _experts(8, 2), {
        "mixtral-8x7b": _LLAMA_8B,
        "mixtral-8x22b": (6144, 56, 48, 8, 16384, {"vocab_size": 32768}),
    }),
    **_family("deepseek_v2", 102400, _LATENT, {
        "deepseek2-16b": (
            2048, 27, 16, 16, 10944, _deepseek(64, 6, 1408, shared=2, dense_layers=1), {"q_lora_rank": 0},
        ),
        "deepseek2-236b": (5120, 60, 128, 128, 12288, _deepseek(160, 6, 1536, shared=2, dense_layers=1)),
    }),
    **_family("deepseek_v3", 129280, _LATENT, {"deepseek3-671b": _DEEPSEEK_3}),
    **_family("deepseek_v32", 129280, _LATENT | {"index_n_heads": 64, "index_head_dim": 128}, {
        "deepseek3.2-671b": _DEEPSEEK_3,
    }),
    **_family("kimi_k2", 163840, _LATENT, {
        "kimi-k2-1t": (7168, 61, 64, 64, 18432, _deepseek(384, 8, 2048, shared=1, dense_layers=1)),
    }),
    **_family("glm_moe_dsa", 154880, _LATENT | {"index_n_heads": 32, "index_head_dim": 128}, {
        "glm5.1-744b": (
            6144, 78, 64, 64, 12288, _deepseek(256, 8, 2048, shared=1, dense_layers=3),
            {"qk_nope_head_dim": 192, "v_head_dim": 256},
        ),
    }),
    **_family("gemma", 256000, {}, {"gemma-2b": (2048, 18, 8, 1, 16384), "gemma-7b": (3072, 28, 16, 16, 24576)}),
    **_family("gemma2", 256000, {}, {
        "gemma2-2b": (2304, 26, 8, 4, 9216),
        "gemma2-9b": (3584, 42, 16, 8, 14336),
        "gemma2-27b": (4608, 46, 32, 16, 36864, _HEAD_128),
    }),
    **_family("gemma3_text", 262144, {"sliding_window": 1024}, {
        "gemma3-1b": (1152, 26, 4, 1, 6912, {"sliding_window": 512}),
        "gemma3-4b": (2560, 34, 8, 4, 10240),
        "gemma3-12b": (3840, 48, 16, 8, 15360),
        "gemma3-27b": (5376, 62, 32, 16, 21504, _HEAD_128),
    }),
    **_family("gemma4_text", 262144, {}, {
        "gemma4-e2b": (1536, 35, 8, 1, 6144, _GEMMA4_E2B),
        "gemma4-e4b": (2560, 42, 8, 2, 10240, {"num_kv_shared_layers": 18}),
        "gemma4-26b": (2816, 30, 16, 8, 2112, _GEMMA4_LARGE, _GEMMA4_26B),
        "gemma4-31b": (5376, 60, 32, 16, 21504, _GEMMA4_LARGE, {"num_global_key_value_heads": 4}),
    }),
    **_family("gpt2", 50257, {"n_positions": 1024}, {
        "gpt2": (768, 12, 12, 12, 3072),
        "gpt3-175b": (12288, 96, 96, 96, 49152, {"vocab_size": 50304, "n_positions": 16384}),
    }),
    **_family("gpt_oss", 201088, {}, {
        "gpt-oss-20b": (2880, 24, 64, 8, 2880, _experts(32, 4)),
        "gpt-oss-120b": (2880, 36, 64, 8, 2880, _experts(128, 4)),
    }),
    **_family("olmo3", 100278, {}, {"olmo3-7b": (4096, 32, 32, 32, 11008), "olmo3-32b": (5120, 64, 40, 8, 27648)}),
    **_family("qwen2", 151936, {}, {
        "qwen2.5-0.5b": (896, 24, 14, 2, 4864, _TIED),
        "qwen2.5-1.5b": (1536, 28, 12, 2, 8960, _TIED),
        "qwen2.5-3b": (2048, 36, 16, 2, 11008, _TIED),
        "qwen2.5-7b": (3584, 28, 28, 4, 18944, _WIDER_VOCABULARY),
        "qwen2.5-14b": (5120, 48, 40, 8, 13824, _WIDER_VOCABULARY),
        "qwen2.5-32b": (5120, 64, 40, 8, 27648, _WIDER_VOCABULARY),
        "qwen2.5-72b": (8192, 80, 64, 8, 29568, _WIDER_VOCABULARY),
    }),
    **_family("qwen3", 151936, {}, {
        "qwen3-0.6b": (1024, 28, 16, 8, 3072, _TIED),
        "qwen3-1.7b": (2048, 28, 16, 8, 6144, _TIED),
        "qwen3-4b": (2560, 36, 32, 8, 9728, _TIED),
        "qwen3-8b": (4096, 36, 32, 8, 12288),
        "qwen3-14b": (5120, 40, 40, 8, 17408),
        "qwen3-32b": (5120, 64, 64, 8, 25600),
    }),
    **_family("qwen3_moe", 151936, _HEAD_128, {
        "qwen3-30b-a3b": (2048, 48, 32, 4, None, _experts(128, 8, 768)),
        "qwen3-235b-a22b": (4096, 94, 64, 4, None, _experts(128, 8, 1536)),
        "qwen3-480b-a35b": (6144, 62, 96, 8, None, _experts(160, 8, 2560)),
    }),
    **_family("qwen3_next", 151936, _hybrid(32), {
        "qwen3-next-80b-a3b": (2048, 48, 16, 2, None, _with_shared(512, 10, 512)),
    }),
    **_family("qwen3_5_text", 248320, _hybrid(32), {"qwen3.5-9b": (4096, 32, 16, 4, 12288)}),
    **_family("qwen3_5_moe_text", 248320, {}, {
        "qwen3.5-35b-a3b": (2048, 40, 16, 2, None, _hybrid(32), _with_shared(256, 8, 512)),
        "qwen3.5-397b-a17b": (4096, 60, 32, 2, None, _hybrid(64), _with_shared(512, 10, 1024)),
    }),
}
# fmt: on
NOT_IN_MAXTEXT = (
    *("llama3.2-1b", "llama3.2-3b", "gemma3-1b", "gpt2"),
    *("qwen2.5-0.5b", "qwen2.5-3b", "qwen2.5-32b", "qwen2.5-72b"),
)
_ALIASES = {
    "deepseek-r1": "deepseek3-671b",
    "deepseek-v2": "deepseek2-236b",
    "deepseek-v2-lite": "deepseek2-16b",
    "deepseek-v3": "deepseek3-671b",
    "deepseek-v3.1": "deepseek3-671b",
    "deepseek-v3.2": "deepseek3.2-671b",
    "gemma4-26b-a4b": "gemma4-26b",
    "glm5.1": "glm5.1-744b",
    "kimi-k2": "kimi-k2-1t",
    "llama4-maverick": "llama4-17b-128e",
    "llama4-maverick-17b-128e": "llama4-17b-128e",
    "llama4-scout": "llama4-17b-16e",
    "llama4-scout-17b-16e": "llama4-17b-16e",
    "qwen3-coder-30b-a3b": "qwen3-30b-a3b",
    "qwen3-coder-480b-a35b": "qwen3-480b-a35b",
}
_PUBLISHERS = "allenai|deepseek-ai|google|meta-llama|mistralai|moonshotai|openai|openai-community|qwen|zai-org"


def _spelling(name: str) -> str:
    """What a model's name here and its names on Hugging Face have in common. A dash between digits stays.

    >>> {_spelling(name) for name in ("llama3.1-8b", "meta-llama/Meta-Llama-3.1-8B-Instruct", "llama_3.1_8b")}
    {'llama3.1-8b'}
    """
    text = re.sub(r"[ _]", "-", name.strip().lower())
    bare = re.sub(rf"^(({_PUBLISHERS})/)?(meta-)?|(-(base|chat|hf|instruct|it|pt|thinking|v0\.[1-3]|2507))+$", "", text)
    return re.sub(r"(?<=[a-z])-|-(?=[a-z])", "", bare)


def known_name(text: str) -> str | None:
    names = {_spelling(each): name for each, name in (*zip(KNOWN, KNOWN, strict=True), *_ALIASES.items())}
    return names.get(_spelling(text))


def known_model(name: str) -> Model:
    return read_config(Field(KNOWN[name], name), name)
