"""The memory of serving, and the time of a step, in which each sequence puts out one token.

A replica is `tensor` x `expert` devices. All of them share the experts. `tensor` divides the other weights and the
heads, and `expert` divides the sequences, so each of its members has those weights whole.

With a prompt, the job is a server under a steady load: caches are at every length from the prompt's to the full one,
and each step also reads its share of new prompts. With none, it is a bare loop that fills its caches from empty.

In serving, a device holds its part of the weights and of the cache. A token takes two values for each dimension of each
head of keys, or latent attention's one vector on every device. As in vLLM, heads are copied when `tensor` exceeds them,
and their size is padded to 128 unless it is 64. A sliding layer keeps only its window, and a linear layer a fixed
state.

The devices take the longer of reading the weights and multiplying by them, where a batch reads only the experts that it
would touch at random. They add the reading of each cache at its mean length, two all-reduces in each layer, and fitted
times for each sequence in each layer and for each layer of experts.

With `--prompt`, each step also has its share of the prefill: its FLOPs at half the peak, and a fitted amount of other
work for each token. The server's host takes a fitted time that overlaps the devices' in part, so the step is the root
of the sum of their squares.
"""

import math

from tpuctl.core.placement.program.timing import LATENCY_FLOOR
from tpuctl.core.planning.chips import BF16, Chip
from tpuctl.core.planning.constants import Serving
from tpuctl.core.planning.estimate import SAFE_SHARE, Estimate, Floor
from tpuctl.core.planning.layout import Hardware, Layout
from tpuctl.core.planning.models.model import Layer, LinearAttention, Model
from tpuctl.core.planning.request import PlanRequest

MOST_SEQUENCES = 256  # for a replica, in a batch that is chosen here; no published run has more
_STATE_BYTES = 4  # linear attention keeps its state in f32
_PREFILL_SHARE = 0.5  # of the peak FLOPs, about as in training; too few runs have long prompts to fit it
_QUEUED_SHARE = 0.5  # of the batch, which may have to wait for room before the plan is too big


def _value_bytes(precision: str | None) -> int:
    return BF16 if precision in (None, "bf16") else 1


def cache_bytes(model: Model, request: PlanRequest, length: float, tensor: int, *, uses_windows: bool = True) -> float:
    """Of one sequence, on one of `tensor` devices."""

    def of_layer(layer: Layer) -> float:
        if isinstance(attention := layer.attention, LinearAttention):
            return _STATE_BYTES * attention.state / tensor
        kept = min(length, attention.window) if attention.window and uses_windows else length
        return _value_bytes(request.cache_precision) * attention.cached(tensor) * kept

    return model.total(of_layer)


class ServingEstimator:
    def __init__(self, model: Model, request: PlanRequest, constants: Serving) -> None:
        self.kind = "serving" if request.prompt else "decoding alone"
        self._model, self._request, self._constants = model, request, constants
        self._weight = _value_bytes(request.precision)
        prompt = request.prompt or 0
        self._mean_length = (prompt + request.seq) / 2
        self._prompt_tokens = prompt / (request.seq - prompt)  # for each token that is put out
        self._server = constants.server_seconds if prompt else 0
        self._prefill_attention = model.total(lambda each: each.attention.flops(prompt or 1, 0))
        # A sequence twice as long has, on average, as many keys as this one has now.
        self._attention = model.total(lambda each: each.attention.flops(round(2 * self._mean_length), 0))
        self._routed_layers = model.total(lambda each: each.experts > 0)
        self._routed = BF16 * model.hidden * model.total(lambda each: each.chosen)

    def floor(self, hardware: Hardware) -> Floor:
        model, chip, devices = self._model, hardware.chip, hardware.devices
        read = self._weight * (model.layer_parameters + model.chosen_parameters) / devices / chip.hbm_rate
        token_seconds = max(self._server, read) / (self._request.batch or MOST_SEQUENCES * devices)
        return Floor(self._weight * model.parameters / devices / chip.hbm, token_seconds)

    def best(self, layout: Layout, room: float) -> Estimate:
        model, request, mesh, hbm = self._model, self._request, layout.mesh, layout.hardware.chip.hbm
        weights = self._weight * (model.dense_parameters + model.expert_parameters / mesh.expert) / mesh.tensor
        full, mean = (cache_bytes(model, request, each, mesh.tensor) for each in (request.seq, self._mean_length))

        def room_for(each: float, share: float = SAFE_SHARE) -> int:
            """The sequences of a replica."""
            return max(0, math.floor((share * hbm - weights) / each)) * mesh.expert

        batch = request.batch or mesh.data * max(1, min(room_for(full, room), MOST_SEQUENCES))
        own = math.ceil(batch / mesh.data / mesh.expert)
        running = min(math.ceil(batch / mesh.data), max(1, room_for(mean)))  # a server queues the others
        return Estimate(
            layout,
            batch,
            memory={"weights": weights, "cache": own * full},
            lean=weights + max(full, (1 - _QUEUED_SHARE) * own * mean),
            time=self._times(layout, running, mean),
            tokens=min(batch, running * mesh.data),
            most_sequences=room_for(full) * mesh.data,
        )

    def _times(self, layout: Layout, sequences: float, cache: float) -> dict[str, float]:
        """For one replica's `sequences`, each with that much `cache` on a device."""
        model, mesh, chip, constants = self._model, layout.mesh, layout.hardware.chip, self._constants
        devices, own, layers = mesh.tensor * mesh.expert, math.ceil(sequences / mesh.expert), len(model.layers)
        dense, prefill = model.layer_parameters + model.table, sequences * self._prompt_tokens
        touched = model.total(lambda each: self._touched(each, sequences))
        reading = self._weight * (dense / mesh.tensor + touched / devices) / chip.hbm_rate
        products = 2 * (own * dense / mesh.tensor + sequences * model.chosen_parameters / devices) / self._rate(chip)
        cached, attention = own * cache / chip.hbm_rate, own * self._attention / mesh.tensor / chip.flops
        # A layer has two all-reduces, which are two gathers each, and a layer of experts has two all-to-alls.
        reduced = 4 * layers * BF16 * model.hidden * (own + prefill / mesh.expert) * layout.links.tensor
        sent = 2 * self._routed * (sequences + prefill) / devices * layout.links.expert
        times = {
            # Products run as their operands arrive, so only the slower of the two counts.
            "weights" if reading > products else "products": max(reading, products),
            "cache" if cached > attention else "attention": max(cached, attention),
            "prefill": prefill * self._prefill_seconds(chip, mesh.tensor) / mesh.expert,
            "tensor": max(reduced / chip.link_rate, 2 * layers * LATENCY_FLOOR * (mesh.tensor > 1)),
            "expert": max(sent / chip.link_rate, 2 * self._routed_layers * LATENCY_FLOOR * (mesh.expert > 1)),
            "kernels": own * layers * constants.sequence_seconds
            + self._routed_layers * constants.routing_seconds * max(1, math.log2(devices)),
        }
        # The host prepares the next step while the devices run this one, so a long step hides most of its work.
        on_devices = sum(times.values())
        return times | {"server": math.hypot(on_devices, self._server) - on_devices}

    def _prefill_seconds(self, chip: Chip, tensor: int) -> float:
        """Of one token of a prompt. Between the products, each of the `tensor` devices has all of its values."""
        model = self._model
        products = 2 * (model.layer_parameters + model.chosen_parameters) / self._rate(chip)
        moved = self._constants.prefill_trips * BF16 * model.hidden * len(model.layers)
        return (products + self._prefill_attention / chip.flops) / _PREFILL_SHARE / tensor + moved / chip.hbm_rate

    def _touched(self, layer: Layer, tokens: float) -> float:
        """The parameters of the experts that some token chooses, if each chooses at random."""
        if not layer.experts:
            return 0
        idle: float = (1 - layer.chosen / layer.experts) ** tokens
        return layer.experts * (1 - idle) * layer.expert_parameters(self._model.hidden)

    def _rate(self, chip: Chip) -> float:
        return chip.flops * (2 if self._request.precision in chip.faster_precisions else 1)
