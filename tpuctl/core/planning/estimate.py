"""An estimate: the memory and the time of one job on one layout, in their parts."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from tpuctl.core.planning.layout import Hardware, Layout

FITS, TIGHT, TOO_BIG = "fits", "tight", "too-big"
SAFE_SHARE = 0.9  # of HBM; the rest is for the program, and for what the estimate misses
# Each part of a step: what it waits for, and what it is.
TIME_PARTS = {
    "products": ("compute", "matrix products"),
    "recompute": ("compute", "products that remat repeats"),
    "attention": ("compute", "attention"),
    "bubble": ("compute", "stages that wait for the pipeline to fill"),
    "prefill": ("compute", "reading the prompts of new requests"),
    "activations": ("hbm", "writing and reading activations"),
    "routing": ("hbm", "sorting tokens by expert"),
    "weights": ("hbm", "reading weights"),
    "optimizer": ("hbm", "updating the weights"),
    "cache": ("hbm", "reading the cache"),
    "fsdp": ("ici", "gathering weights and scattering gradients"),
    "data": ("ici", "summing the replicas' gradients"),
    "tensor": ("ici", "collectives along tensor"),
    "expert": ("ici", "sending tokens to their experts"),
    "context": ("ici", "gathering keys and values"),
    "pipeline": ("ici", "passing activations between stages"),
    "dcn": ("dcn", "traffic between slices"),
    "offload": ("host", "waiting for the link to the host"),
    "kernels": ("overhead", "starting kernels, for each sequence and each layer of experts"),
    "server": ("overhead", "the server's scheduling and sampling"),
}
MEMORY_PARTS = {
    "weights": "weights",
    "optimizer": "the optimizer's state",
    "gradients": "gradients",
    "activations": "activations that remat keeps",
    "gathered": "two layers' weights in bf16",
    "working": "one layer's working values",
    "logits": "logits",
    "cache": "the cache",
}


class Estimate(NamedTuple):
    """Memory is in bytes on one device. `lean` is the least that a careful program could need."""

    layout: Layout
    batch: int
    memory: Mapping[str, float]
    lean: float
    time: Mapping[str, float]
    tokens: float  # that one step trains on, or puts out
    remat: str | None = None
    accumulate: int | None = None
    offloads_projections: bool = False
    most_sequences: int | None = None

    @property
    def seconds(self) -> float:
        return sum(self.time.values())

    @property
    def token_seconds(self) -> float:
        return self.seconds / self.tokens

    @property
    def fill(self) -> float:
        return sum(self.memory.values()) / self.layout.hardware.chip.hbm

    @property
    def verdict(self) -> str:
        return FITS if self.fill <= SAFE_SHARE else TIGHT if self.lean <= self.layout.hardware.chip.hbm else TOO_BIG


class Floor(NamedTuple):
    """What no mesh on some hardware could beat."""

    fill: float
    token_seconds: float


class Estimator(Protocol):
    """One job, of training or of serving. Its `kind` says which measured error applies."""

    kind: str

    def best(self, layout: Layout, room: float) -> Estimate:
        """With the fastest settings that take at most `room` of HBM; failing that, with those that take least."""

    def floor(self, hardware: Hardware) -> Floor: ...
