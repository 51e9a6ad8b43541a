"""Runs in transformers' environment. It reads configs as JSON, and prints what it builds from each."""

import copy
import json
import re
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

NOT_TEXT = re.compile(r"vision|visual|audio|multi_modal")


def answer(keys):
    keys = copy.deepcopy(keys)
    # Kimi K2 brings DeepSeek's code with it, under a name of its own.
    config = AutoConfig.for_model(keys.pop("model_type").replace("kimi_k2", "deepseek_v3"), **keys)
    text = config.get_text_config()
    with torch.device("meta"):
        model = (AutoModelForCausalLM if text is config else AutoModelForImageTextToText).from_config(config)
    sizes = {name: each.numel() for name, each in model.named_parameters() if not NOT_TEXT.search(name)}
    window = getattr(text, "attention_chunk_size", None) or getattr(text, "sliding_window", None)
    kinds = getattr(text, "layer_types", None) or ["sliding_attention" if window else ""] * text.num_hidden_layers
    return {
        "parameters": sum(sizes.values()),
        "expert_parameters": sum(size for name, size in sizes.items() if ".experts." in name),
        "windows": [window if kind in ("sliding_attention", "chunked_attention") else None for kind in kinds],
        "linear_layers": kinds.count("linear_attention"),
    }


print(json.dumps([answer(each) for each in json.load(sys.stdin)]))
