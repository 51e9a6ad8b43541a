"""The memory of training, on one device. None of it is fitted.

State and gradients are divided by every axis but `data`. All else grows with a device's tokens. The peak comes either
within a layer or at the loss, so only the larger of those counts.

Llama 3.1 8B with AdamW, fsdp=8, full remat and 16,384 tokens on each device, in GB:

    weights, moments, gradients   16 bytes x 8.03e9 / 8                 16.1
    each layer's input            2 bytes x 4096 x 32 x 16,384           4.3
    two gathered layers           2 x 2 bytes x 218e6                    0.9
    logits                        3 bytes x 128,256 x 16,384             6.3     more than a layer's working values

>>> from tpuctl.core import PlanRequest, plan
>>> request = PlanRequest(types="v6e-8", mesh="fsdp=8", seq=8192, batch=16, remat="full")
>>> round(plan("llama3.1-8b", request).plans[0].memory_bytes / 1e9, 1)
27.5

The *lean* estimate has a tiled loss, bf16 gradients, one gathered layer and a third of the working values, and is then
divided by 1.1. A plan is too big only if that exceeds HBM. What does not fit in 80% of the host's memory is not
offloaded.
"""

from tpuctl.core.planning.chips import BF16
from tpuctl.core.planning.layout import Layout
from tpuctl.core.planning.models.model import Layer, Model

STATE_BYTES = {"adamw": (4, 8), "adamw-bf16": (2, 4), "adafactor": (2, 0)}  # of a weight, and of its moments
HOST_SHARE = 0.8  # of a host's memory, which offloaded values may take
_PASSING_BYTES = 3  # of a logit or a working value: it is in bf16, and so is its gradient for part of the time
_ROUTED_COPIES = 5  # of a token's values for each of its experts: sorted, put out, unsorted, and gradients
_LEAN_SHARE = 1 / 3  # of the working values
_LEAN_ERROR = 1.1  # by which even the lean estimate may be too high


class TrainingMemory:
    def __init__(self, model: Model, optimizer: str) -> None:
        self._model, hidden = model, model.hidden
        self._weight, self._moments = STATE_BYTES[optimizer]
        self.inputs = BF16 * hidden * len(model.layers)  # these are all in bytes for one token
        self.projections = BF16 * model.total(lambda layer: layer.attention.projected)
        partial = 2 * self.inputs + self.projections
        minimal = partial + BF16 * model.total(lambda layer: layer.inner + layer.chosen * hidden)
        everything = minimal + BF16 * model.total(self._last_inputs)
        self.kept = {"none": everything, "minimal": minimal, "partial": partial, "full": self.inputs, "offload": 0}
        self._working = _PASSING_BYTES * max(map(self._working_values, model.kinds))
        self._logits = _PASSING_BYTES * model.vocabulary
        self._layers = [
            (BF16 * layer.dense_parameters(hidden), BF16 * layer.experts * layer.expert_parameters(hidden))
            for layer in model.kinds
        ]

    def _last_inputs(self, layer: Layer) -> int:
        """What `minimal` works out again from the products that it keeps: the inputs of the next ones."""
        return layer.attention.output + layer.width + layer.chosen * (layer.expert_width + self._model.hidden)

    def _working_values(self, layer: Layer) -> int:
        return (4 + _ROUTED_COPIES * layer.chosen) * self._model.hidden + 2 * layer.attention.projected + layer.inner

    def least_state(self, devices: int) -> float:
        return (2 * self._weight + self._moments) * self._model.parameters / devices

    def held(self, layout: Layout) -> float:
        """The parameters of a device. Each stage of a pipeline has the tables."""
        model, mesh = self._model, layout.mesh
        tables = model.dense_parameters - model.layer_parameters
        return (model.parameters + tables * (mesh.pipeline - 1)) * mesh.data / layout.hardware.devices

    def parts(self, layout: Layout, remat: str, tokens: float, accumulate: int) -> dict[str, float]:
        """For so many `tokens` on a device in each pass."""
        mesh, hardware = layout.mesh, layout.hardware
        held = self.held(layout)
        kept = self.kept[remat] * tokens
        if remat == "offload":
            kept = max(0, self.inputs * tokens - HOST_SHARE * hardware.chip.host_memory)
        return {
            "weights": self._weight * held,
            "optimizer": self._moments * held,
            "gradients": self._weight * held * min(accumulate, 2),  # one pass's, and the sum so far
            "activations": kept,
            "gathered": 2 * max(dense + experts / mesh.expert for dense, experts in self._layers) / mesh.tensor,
            "logits" if self._logits > self._working else "working": max(self._logits, self._working) * tokens,
        }

    def lean(self, parts: dict[str, float], remat: str, tokens: float) -> float:
        """With a tiled loss, one bf16 copy of the gradients, one gathered layer, and the least `partial` can mean."""
        state = parts["weights"] * (1 + BF16 / self._weight) + parts["optimizer"]
        kept = 2 * self.inputs * tokens if remat == "partial" else parts["activations"]
        return (state + kept + parts["gathered"] / 2 + _LEAN_SHARE * self._working * tokens) / _LEAN_ERROR
