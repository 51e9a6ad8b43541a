"""A Hugging Face config as a model. What cannot be counted is refused, and no size is guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.limits import MAX_LAYERS, MAX_MODEL_SIZE
from tpuctl.core.inputs.fields import Field
from tpuctl.core.planning.models.architectures import ARCHITECTURES, SAME_AS, Architecture
from tpuctl.core.planning.models.model import (
    Attention,
    GroupedAttention,
    LatentAttention,
    Layer,
    LinearAttention,
    Model,
)

_NESTINGS = ("thinker_config", "text_config", "llm_config", "language_config")
_OTHER_SPELLINGS = {
    "hidden_size": ("n_embd", "n_embed"),
    "num_hidden_layers": ("n_layer",),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner",),
    "n_positions": ("max_position_embeddings",),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("top_k_experts", "experts_per_token"),
}
_FULL, _SLIDING, _CHUNKED, _LINEAR = (f"{kind}_attention" for kind in ("full", "sliding", "chunked", "linear"))
_INDEXED = ("indexed_attention", "deepseek_sparse_attention")
TEXT_ONLY = "only the text model is counted, and no encoder of images or sound"
UNCOUNTED_HINT = "No figure is guessed. docs/reference/catalog.md lists the architectures that can be counted."


class Config:
    """The keys of a text model, under any of their spellings and with its architecture's defaults.

    It notes each value that is read in `used`, from which the same model can be made again.
    """

    def __init__(self, document: Field, defaults: Mapping[str, Any]) -> None:
        self.document = document
        self.used: dict[str, Any] = {}
        self._defaults = defaults

    def __getitem__(self, key: str) -> Field:
        given = [self.document[name] for name in (key, *_OTHER_SPELLINGS.get(key, ())) if name in self.document]
        return next(filter(None, given), given[0]) if given else self.document[key].with_value(self._defaults.get(key))

    def size(self, key: str, *, usual: int | None = None, least: int = 1, most: int = MAX_MODEL_SIZE) -> int:
        """With a `usual` value, the key may be missing or null."""
        self.used[key] = size = self[key].integer(least, most) if self[key] or usual is None else usual
        return size

    def size_or_rule(self, key: str, usual: int) -> int:
        """The `usual` rule holds only for an architecture that has it."""
        return self.size(key, usual=usual if key in self._defaults else None)

    def count(self, key: str) -> int:
        return self.size(key, usual=0, least=0)

    def flag(self, key: str) -> bool:
        self.used[key] = value = self[key].flag()
        return value

    def for_each_layer(self, key: str, layers: int) -> list[Field]:
        items = self[key].items(MAX_LAYERS)
        if items and len(items) != layers:
            raise self[key].error(f"has {len(items)} entries, for {layers} layers")
        return items


def is_hugging_face_config(document: Field) -> bool:
    return any(key in document for key in ("model_type", "architectures", "hidden_size", *_NESTINGS))


def read_config(document: Field, name: str) -> Model:
    text = document
    for key in _NESTINGS:
        text = text[key] or text
    model_type = _model_type(text, document)
    architecture = ARCHITECTURES[model_type]
    defaults = dict(architecture.defaults)
    if text is not document:
        defaults |= architecture.nested_defaults
        if document["tie_word_embeddings"]:
            defaults["tie_word_embeddings"] = document["tie_word_embeddings"].flag()
    model = build(Config(text, defaults), name, model_type, architecture)
    quantization = (document["quantization_config"] or text["quantization_config"])["quant_method"]
    return replace(
        model,
        config=FrozenDict({**model.config, **_other_settings(text)}),
        quantization=quantization.optional_text(),
        notes=(TEXT_ONLY,) if text is not document or document["vision_config"] else (),
    )


def _model_type(text: Field, document: Field) -> str:
    stated = text["model_type"] or document["model_type"]
    if not stated:
        classes = " or ".join(quoted(each.text()) for each in document["architectures"].items()[:2])
        raise stated.error(f"is missing, so {classes or 'the model'} cannot be counted", UNCOUNTED_HINT)
    model_type = SAME_AS.get(stated.text().lower(), stated.text().lower())
    if model_type not in ARCHITECTURES:
        raise InputError(
            f"{document.origin}: the architecture {quoted(stated.text())} cannot be counted", UNCOUNTED_HINT
        )
    return model_type


def _other_settings(text: Field) -> dict[str, Any]:
    """Those that change no size, but that a trainer must be told."""
    rope = text["rope_parameters"] or text["rope_scaling"]
    found = {"rope_theta": text["rope_theta"] or rope["rope_theta"], "rms_norm_eps": text["rms_norm_eps"]}
    numbers = {key: each.value for key, each in found.items() if type(each.value) in (int, float)}
    return numbers | ({"rope_type": "llama3"} if rope["rope_type"].value == "llama3" else {})


def build(config: Config, name: str, model_type: str, architecture: Architecture) -> Model:
    hidden, count = config.size("hidden_size"), config.size("num_hidden_layers", most=MAX_LAYERS)
    layers = _with_mlps(config, architecture, _attentions(config, architecture, count))
    tables = config.size("n_positions") * hidden if architecture.has_positions else 0
    matrices = 0
    if architecture.attention == "gemma4" and (inputs := count * config.count("hidden_size_per_layer_input")):
        tables, matrices = inputs * config.size("vocab_size_per_layer_input"), 3 * inputs * hidden
    for key in ("add_cross_attention", "is_encoder_decoder"):
        if config[key].flag():
            raise config[key].error("is true, and attention to an encoder cannot be counted", UNCOUNTED_HINT)
    if architecture.attention != "gemma4" and config["per_layer_config"].entries():
        raise config["per_layer_config"].error("gives layers sizes that cannot be counted", UNCOUNTED_HINT)
    vocabulary, is_tied = config.size("vocab_size"), config.flag("tie_word_embeddings")
    return Model(name, model_type, hidden, vocabulary, is_tied, layers, tables, matrices, FrozenDict(config.used))


def _attentions(config: Config, architecture: Architecture, count: int) -> list[Attention]:
    heads = config.size("num_attention_heads")
    kinds: dict[str, Attention]
    if architecture.attention in ("latent", "indexed"):
        kinds = dict.fromkeys((_FULL, *_INDEXED), _latent(config, heads, architecture.attention == "indexed"))
    else:
        kinds = _grouped_kinds(config, architecture, heads)
    stated = config.for_each_layer("layer_types", count)
    if unknown := [each for each in stated if each.text() not in kinds]:
        raise unknown[0].error(f"is {quoted(unknown[0].text())}, which cannot be counted here", UNCOUNTED_HINT)
    names = [each.text() for each in stated] or _usual_kinds(config, architecture, count)
    if architecture.ends_global:
        names[-1] = _FULL
    if architecture.attention == "gemma4":
        return _gemma4_attentions(config, names, kinds)
    return [kinds[name] for name in names]


def _latent(config: Config, heads: int, has_index: bool) -> LatentAttention:
    sizes = map(config.size, ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))
    index = map(config.size, ("index_n_heads", "index_head_dim") if has_index else ())
    return LatentAttention(heads, config.count("q_lora_rank"), *sizes, *index)


def _grouped_kinds(config: Config, architecture: Architecture, heads: int) -> dict[str, Attention]:
    kv_heads = config.size_or_rule("num_key_value_heads", heads)
    if heads % kv_heads:
        raise config["num_key_value_heads"].error(f"is {kv_heads}, which does not divide the {heads} heads")
    head_size = config.size("head_dim", usual=max(1, config.size("hidden_size") // heads))
    full = GroupedAttention(heads, kv_heads, head_size, has_gate=architecture.attention == "hybrid")
    if architecture.attention == "hybrid":
        sizes = ("num_value_heads", "num_key_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim")
        return {_FULL: full, _LINEAR: LinearAttention(*(config.size(f"linear_{size}") for size in sizes))}
    if architecture.windows == "chunks":
        return {
            _FULL: full,
            _CHUNKED: replace(full, window=config.count("attention_chunk_size") or None, is_chunked=True),
        }
    slides = architecture.windows in ("all", "pattern") or config["use_sliding_window"].flag()
    return {_FULL: full, _SLIDING: replace(full, window=config.count("sliding_window") or None) if slides else full}


def _usual_kinds(config: Config, architecture: Architecture, count: int) -> list[str]:
    def pattern(kind: str, period: int) -> list[str]:
        return [kind if number % period else _FULL for number in range(1, count + 1)]

    if architecture.attention == "hybrid":
        return pattern(_LINEAR, config.size("full_attention_interval"))
    if architecture.windows == "pattern":
        return pattern(_SLIDING, config.size("sliding_window_pattern"))
    if architecture.windows == "chunks":
        stated = [_CHUNKED if each.integer() else _FULL for each in config.for_each_layer("no_rope_layers", count)]
        return stated or pattern(_CHUNKED, config.size("no_rope_layer_interval", usual=4))
    first = {"all": 0, "later": config.size("max_window_layers", usual=28, least=0)}.get(architecture.windows, count)
    return [_SLIDING if number >= first else _FULL for number in range(count)]


def _gemma4_attentions(config: Config, names: Sequence[str], kinds: Mapping[str, Attention]) -> list[Attention]:
    """Global layers have heads of their own, which newer configs give layer by layer. The last layers may borrow."""
    has_one_matrix, first_borrower = (
        config.flag("attention_k_eq_v"),
        len(names) - config.size("num_kv_shared_layers", usual=0, least=0, most=len(names) - 1),
    )
    by_layer = {key.lstrip("0"): value for key, value in config["per_layer_config"].entries()}
    attentions: list[Attention] = []
    for number, name in enumerate(names):
        attention = kinds[name]
        assert isinstance(attention, GroupedAttention)
        if own := by_layer.get(str(number).lstrip("0")):
            own.allow_only(("head_dim", "num_key_value_heads"))
            sizes = Config(own, {"head_dim": attention.head_size, "num_key_value_heads": attention.kv_heads})
            attention = replace(attention, head_size=sizes.size("head_dim"), kv_heads=sizes.size("num_key_value_heads"))
        elif name == _FULL and not config["per_layer_config"]:
            kv_heads = config.count("num_global_key_value_heads") * has_one_matrix or attention.kv_heads
            attention = replace(attention, head_size=config.size("global_head_dim"), kv_heads=kv_heads)
        if name == _FULL:
            config.used |= {"global_head_dim": attention.head_size, "num_global_key_value_heads": attention.kv_heads}
        matrices = 0 if number >= first_borrower else 1 if has_one_matrix and name == _FULL else 2
        attentions.append(replace(attention, kv_matrices=matrices))
    return attentions


def _with_mlps(config: Config, architecture: Architecture, attentions: Sequence[Attention]) -> tuple[Layer, ...]:
    routed = _routed_layers(config, architecture, len(attentions))
    layers = []
    for number, attention in enumerate(attentions):
        if number in routed:
            layer = _routed_layer(config, architecture, attention)
        elif architecture.experts == "llama4":
            layer = Layer(attention, config.size("intermediate_size_mlp"))
        else:
            width = config.size_or_rule("intermediate_size", 4 * config.size("hidden_size"))
            layer = Layer(attention, width, architecture.is_gated)
        if isinstance(attention, GroupedAttention) and not attention.kv_matrices and config.flag("use_double_wide_mlp"):
            layer = replace(layer, width=2 * layer.width)
        layers.append(layer)
    return tuple(layers)


def _routed_layers(config: Config, architecture: Architecture, count: int) -> set[int]:
    def every(step: int) -> set[int]:
        return set(range(step - 1, count, step))

    match architecture.experts:
        case "every":
            return every(1)
        case "gemma4":
            return every(1) if config.flag("enable_moe_block") else set()
        case "qwen":
            return every(config.size("decoder_sparse_step", usual=1)) - set(config["mlp_only_layers"].integers())
        case "llama4":
            usual = every(config.size("interleave_moe_layer_step", usual=1))
            return set(config["moe_layers"].integers()) if config["moe_layers"] else usual
        case "deepseek":
            first, step = config.count("first_k_dense_replace"), config.size("moe_layer_freq", usual=1)
            if stated := config.for_each_layer("mlp_layer_types", count):
                return {number for number, kind in enumerate(stated) if kind.text() != "dense"}
            return {number for number in range(first, count) if number % step == 0}
    if config["num_experts"] and config["num_experts"].integer() > 1:
        raise config["num_experts"].error("gives experts to an architecture that has none", UNCOUNTED_HINT)
    return set()


def _routed_layer(config: Config, architecture: Architecture, attention: Attention) -> Layer:
    kind, experts = architecture.experts, config.size("num_experts")
    chosen = config.size("num_experts_per_tok", most=experts)
    width = config.size("intermediate_size" if kind in ("every", "llama4") else "moe_intermediate_size")
    shared = 0
    if kind == "qwen":
        shared = config.size("shared_expert_intermediate_size", least=0)
    elif kind == "deepseek":
        shared = width * config.size(
            "n_shared_experts", least=0, usual=0 if "n_shared_experts" in config.document else None
        )
    elif kind != "every":
        shared = config.size("intermediate_size")
    return Layer(attention, shared, architecture.is_gated, experts, chosen, width)
