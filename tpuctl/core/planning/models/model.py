"""A model's shape: its layers, and what each of them holds and computes.

Biases and the norms inside attention are left out. They are a tenth of a percent of GPT-2, and less of a larger model.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tpuctl.core.base.frozen import FrozenDict

LANES = 128  # a TPU pads the last dimension of an array to a multiple of this


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


@dataclass(frozen=True)
class GroupedAttention:
    """Attention whose heads share `kv_heads` keys and values. A `window` is a sliding one, or the size of a chunk."""

    heads: int
    kv_heads: int
    head_size: int
    window: int | None = None
    is_chunked: bool = False
    has_gate: bool = False  # which doubles the query's matrix
    kv_matrices: int = 2  # 1 where keys serve as values too, and 0 where both are an earlier layer's

    @property
    def projected(self) -> int:
        """The width of queries, keys and values together."""
        return self.head_size * (self.heads * (1 + self.has_gate) + self.kv_heads * self.kv_matrices)

    @property
    def output(self) -> int:
        return self.heads * self.head_size

    @property
    def keys_and_values(self) -> int:
        return 2 * self.kv_heads * self.head_size

    def parameters(self, hidden: int) -> int:
        return hidden * (self.projected + self.output)

    def flops(self, seq: int, wasted_keys: float) -> float:
        """For one token, on average, under a causal mask. Each key takes a product for its score and one for its value.

        >>> [GroupedAttention(1, 1, 128, window).flops(1000, 0) / (4 * 128) for window in (None, 100)]
        [500.0, 95.0]
        """
        window = min(self.window or seq, seq)
        keys = window / 2 if self.is_chunked else window * (1 - window / (2 * seq))
        return 4 * self.heads * padded(self.head_size) * min(keys + wasted_keys, seq)

    def cached(self, tensor: int) -> int:
        """The values that one of `tensor` devices keeps for a token. vLLM copies heads, and pads any size but 64."""
        size = self.head_size if self.head_size == LANES // 2 else padded(self.head_size)
        return 2 * -(-self.kv_heads // tensor) * size if self.kv_matrices else 0


@dataclass(frozen=True)
class LatentAttention:
    """DeepSeek's attention, whose keys and values come from one short vector. Its index is taken to skip no key."""

    heads: int
    query_rank: int  # 0 for a plain matrix
    rank: int
    plain_size: int
    rotary_size: int
    value_size: int
    index_heads: int = 0
    index_size: int = 0
    window = None

    @property
    def key_size(self) -> int:
        return self.plain_size + self.rotary_size

    @property
    def projected(self) -> int:
        return self.heads * self.key_size + self.keys_and_values

    @property
    def output(self) -> int:
        return self.heads * self.value_size

    @property
    def keys_and_values(self) -> int:
        return self.heads * (self.key_size + self.value_size)

    def parameters(self, hidden: int) -> int:
        queries = self.heads * self.key_size + self.index_heads * self.index_size
        from_input = self.query_rank + self.rank + self.rotary_size + self.index_heads + self.index_size
        expanded = self.rank * self.heads * (self.plain_size + self.value_size)
        return hidden * (from_input + self.output) + (self.query_rank or hidden) * queries + expanded

    def flops(self, seq: int, wasted_keys: float) -> float:
        for_each_key = self.heads * (padded(self.key_size) + padded(self.value_size))
        return 2 * (for_each_key + self.index_heads * self.index_size) * min(seq / 2 + wasted_keys, seq)

    def cached(self, tensor: int) -> int:
        """Every head needs the whole vector, so each device has a copy."""
        return self.rank + self.rotary_size + self.index_size


@dataclass(frozen=True)
class LinearAttention:
    """A gated delta net, which keeps a state of fixed size in place of keys and values."""

    heads: int  # of values
    kv_heads: int  # of keys
    key_size: int
    value_size: int
    kernel: int
    window = None
    keys_and_values = 0

    @property
    def projected(self) -> int:
        return 2 * (self.kv_heads * self.key_size + self.output + self.heads)

    @property
    def output(self) -> int:
        return self.heads * self.value_size

    @property
    def state(self) -> int:
        return self.output * self.key_size

    def parameters(self, hidden: int) -> int:
        return hidden * (self.projected + self.output) + self.kernel * (2 * self.kv_heads * self.key_size + self.output)

    def flops(self, seq: int, wasted_keys: float) -> float:
        """The state decays, is read for the key, is updated, and is read for the query."""
        return 8 * self.state

    def cached(self, tensor: int) -> int:
        return 0


Attention = GroupedAttention | LatentAttention | LinearAttention


@dataclass(frozen=True)
class Layer:
    """`width` is that of the MLPs that every token takes, shared experts included. A token takes `chosen` `experts`."""

    attention: Attention
    width: int
    is_gated: bool = True
    experts: int = 0
    chosen: int = 0
    expert_width: int = 0

    @property
    def inner(self) -> int:
        """The values that a token has inside its MLPs."""
        return (1 + self.is_gated) * (self.width + self.chosen * self.expert_width)

    def dense_parameters(self, hidden: int) -> int:
        """With its router and its two norms."""
        return self.attention.parameters(hidden) + hidden * ((2 + self.is_gated) * self.width + self.experts + 2)

    def expert_parameters(self, hidden: int) -> int:
        """Of one expert."""
        return hidden * (2 + self.is_gated) * self.expert_width


@dataclass(frozen=True)
class Model:
    """The text model alone. `config` has each key of Hugging Face's that it was made from, with its value."""

    name: str
    architecture: str
    hidden: int
    vocabulary: int
    is_tied: bool
    layers: tuple[Layer, ...] = field(repr=False)
    other_tables: int = 0  # parameters that are only looked up: positions, and Gemma 4's inputs for each layer
    other_matrices: int = 0
    config: Mapping[str, Any] = field(default_factory=FrozenDict, repr=False, compare=False)
    maxtext: Mapping[str, str] = field(default_factory=FrozenDict, repr=False, compare=False)  # if it came from there
    quantization: str | None = field(default=None, compare=False)  # of the checkpoint
    notes: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def kinds(self) -> Mapping[Layer, int]:
        """How many layers there are of each kind."""
        return Counter(self.layers)

    def total(self, of_layer: Callable[[Layer], float]) -> float:
        return sum(count * of_layer(layer) for layer, count in self.kinds.items())

    @property
    def table(self) -> int:
        return self.vocabulary * self.hidden

    @cached_property
    def layer_parameters(self) -> int:
        """Those outside the tables that every token takes."""
        return int(self.total(lambda layer: layer.dense_parameters(self.hidden))) + self.other_matrices + self.hidden

    @cached_property
    def dense_parameters(self) -> int:
        """All but the routed experts."""
        return self.layer_parameters + self.table * (2 - self.is_tied) + self.other_tables

    @cached_property
    def expert_parameters(self) -> int:
        return int(self.total(lambda layer: layer.experts * layer.expert_parameters(self.hidden)))

    @cached_property
    def chosen_parameters(self) -> int:
        """Those of the experts that one token takes."""
        return int(self.total(lambda layer: layer.chosen * layer.expert_parameters(self.hidden)))

    @property
    def parameters(self) -> int:
        return self.dense_parameters + self.expert_parameters

    @property
    def active_parameters(self) -> int:
        return self.dense_parameters + self.chosen_parameters

    @cached_property
    def experts(self) -> int:
        """In each layer that has any."""
        return max(layer.experts for layer in self.kinds)
