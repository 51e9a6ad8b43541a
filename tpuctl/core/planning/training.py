"""The time of a training step, and the remat, accumulation and batch that make it least.

A step is the sum of a device's own work, the part of its collectives that this does not hide, and the traffic between
slices. constants.py says what each fitted number means.

- Products: 6 FLOPs for each active parameter and token, and 2 for each that remat repeats, at a fitted share of the
  generation's peak. Experts and 8-bit products have fitted factors.
- Attention: The keys that a query sees under its mask or window, and a fitted number that the kernel's blocks waste, at
  a fitted share of that rate.
- HBM: Each activation is written and read once in a pass. Weights are read in each pass and updated once. Routing takes
  a fitted number of trips.
- Weights' traffic: Two gathers and a scatter for each pass along `fsdp`, `context` and `expert`, and one all-reduce
  along `data`, times a fitted factor.
- Activations' traffic: Four collectives along `tensor` in each pass of a layer, and the keys and values along
  `context`, times a fitted factor. Two all-to-alls along `expert` take 1.5 times the model's time.
- Between slices: A device's share of the gradients, or of the weights if `fsdp` crosses, times a fitted factor.
- Waiting: The bubble of MaxText's circular pipeline, and any time that the host link needs beyond the step's own.

Collectives are timed on the placement that `assign` gives the mesh by default. A step is never shorter than 1.25 times
its traffic.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from tpuctl.core.placement.factors import divisors
from tpuctl.core.placement.program.timing import LATENCY_FLOOR
from tpuctl.core.planning import REMATS
from tpuctl.core.planning.chips import BF16, Chip
from tpuctl.core.planning.constants import Training
from tpuctl.core.planning.estimate import Estimate, Floor
from tpuctl.core.planning.layout import AXES, Hardware, Layout, Sizes
from tpuctl.core.planning.models.model import Model
from tpuctl.core.planning.request import PlanRequest
from tpuctl.core.planning.training_memory import HOST_SHARE, STATE_BYTES, TrainingMemory

MOST_STEP_TOKENS = 1 << 24  # in a batch that is chosen here; Llama 3's largest had as many
_ATTENTION_PASSES = 3.5  # the backward pass works out the scores again
_LINK_SLOWDOWN = 1.25  # published gathers of 16 MiB and more take 1.12 to 1.35 times the model's time
_ALL_TO_ALL_SLOWDOWN = 1.5  # as published; the experts wait for their tokens, so none of it is hidden


def batch_shards(mesh: Sizes) -> int:
    """The parts that a pass's sequences are cut into. A pipeline has a microbatch for each stage."""
    return mesh.pipeline * mesh.data * mesh.fsdp * mesh.expert


class TrainingEstimator:
    def __init__(self, model: Model, request: PlanRequest, constants: Training) -> None:
        self.kind = "training with experts" if model.experts else "dense training"
        self._model, self._request, self._constants = model, request, constants
        self._optimizer = request.optimizer or "adamw"
        self._memory = TrainingMemory(model, self._optimizer)
        hidden, total = model.hidden, model.total
        # The rest is for one token. Products are counted in parameters, with an expert's for what they take in time.
        experts = model.chosen_parameters / constants.expert_share
        self._products = model.layer_parameters + model.table + experts
        self._projections = total(lambda each: each.attention.parameters(hidden) - hidden * each.attention.output)
        widening = hidden * total(lambda each: (1 + each.is_gated) * each.width) + experts * 2 / 3
        # No gradient needs a dense layer's last product, so the compiler drops it from a repeated pass.
        whole = model.layer_parameters + experts - hidden * total(lambda each: 0 if each.experts else each.width)
        self._repeated = {"none": 0, "minimal": 0, "partial": widening, "full": whole, "offload": whole}
        self._attention = total(lambda each: each.attention.flops(request.seq, constants.wasted_keys))
        self._routed = BF16 * hidden * total(lambda each: each.chosen)
        self._keys_and_values = BF16 * total(lambda each: each.attention.keys_and_values)
        self._exposed = dict.fromkeys(AXES, constants.exposed_activations) | {"expert": _ALL_TO_ALL_SLOWDOWN}
        self._exposed |= dict.fromkeys(("fsdp", "data"), constants.exposed_weights)
        self._token_times = cache(self._times_of_a_token)

    def floor(self, hardware: Hardware) -> Floor:
        remat = self._request.remat or "none"
        least = sum(self._token_times(hardware.chip, remat, remat == "offload").values())
        return Floor(self._memory.least_state(hardware.devices) / hardware.chip.hbm, least / hardware.devices)

    def best(self, layout: Layout, room: float) -> Estimate:
        allowed = room * layout.hardware.chip.hbm
        passes, found = self._passes(layout.mesh), []
        # MaxText's pipeline cannot do without remat.
        remats = [self._request.remat] if self._request.remat else REMATS[layout.mesh.pipeline > 1 :]
        for remat in remats:
            if (fitting := self._first_that_fits(layout, remat, passes, allowed)) < len(passes):
                found.append(self.estimate(layout, remat, *self._cut(layout.mesh, passes[fitting])))
                if fitting == 0 and remat != "full":  # the rest repeat more, except that offload may beat full
                    break
        if found:
            return min(found, key=lambda each: each.token_seconds)
        ends = (self.estimate(layout, remats[-1], *self._cut(layout.mesh, passes[end])) for end in (0, -1))
        return min(ends, key=lambda each: each.fill)

    def _passes(self, mesh: Sizes) -> Sequence[int]:
        """The sequences that each shard of the batch could have in one pass, from the most down."""
        batch, accumulate, shards = self._request.batch, self._request.accumulate, batch_shards(mesh)
        if batch is None:
            return range(max(1, MOST_STEP_TOKENS // (shards * self._request.seq * (accumulate or 1))), 0, -1)
        return [batch // shards // accumulate] if accumulate else divisors(batch // shards)[::-1]

    def _cut(self, mesh: Sizes, sequences: int) -> tuple[int, int]:
        """The batch and the accumulation that go with one of those."""
        in_pass = sequences * batch_shards(mesh)
        batch = self._request.batch or in_pass * (self._request.accumulate or 1)
        return batch, batch // in_pass

    def _first_that_fits(self, layout: Layout, remat: str, passes: Sequence[int], allowed: float) -> int:
        def fits(sequences: int) -> bool:
            batch, accumulate = self._cut(layout.mesh, sequences)
            tokens = self._request.seq * batch / accumulate / layout.hardware.devices
            return sum(self._memory.parts(layout, remat, tokens, accumulate).values()) <= allowed

        if fits(passes[0]):  # apart, since it alone has no sum of gradients to keep
            return 0
        if len(passes) == 1 or not fits(passes[-1]):
            return len(passes)
        return bisect_left(passes, True, 1, len(passes) - 1, key=fits)

    def estimate(self, layout: Layout, remat: str, batch: int, accumulate: int) -> Estimate:
        chip, step_tokens = layout.hardware.chip, self._request.seq * batch
        tokens = step_tokens / layout.hardware.devices
        offloads_more = remat == "offload" and self._can_offload_projections(chip, tokens / accumulate)
        time = {name: tokens * each for name, each in self._token_times(chip, remat, offloads_more).items()}
        time |= self._weight_times(layout, accumulate)
        own = sum(time.values())
        time |= self._link_times(layout, remat, tokens, accumulate, own)
        # MaxText's circular schedule: each stage takes as many turns as there are layers, and waits for the first.
        time["bubble"] = own * (layout.mesh.pipeline - 1) / len(self._model.layers)
        time["dcn"] = self._constants.dcn_slowdown * self._crossing_bytes(layout, tokens, accumulate) / chip.dcn_rate
        if remat == "offload":
            time["offload"] = max(0, 2 * tokens * self._memory.inputs / chip.host_rate - own)
        memory = self._memory.parts(layout, remat, tokens / accumulate, accumulate)
        lean = self._memory.lean(memory, remat, tokens / accumulate)
        return Estimate(layout, batch, memory, lean, time, step_tokens, remat, accumulate, offloads_more)

    def _rates(self, chip: Chip) -> tuple[float, float]:
        """The FLOPs a second of products and of attention."""
        rate = chip.flops * getattr(self._constants, chip.generation)
        gain = self._constants.eight_bit_gain if self._request.precision in chip.faster_precisions else 1
        return rate * gain, rate * self._constants.attention_share

    def _times_of_a_token(self, chip: Chip, remat: str, offloads_projections: bool) -> dict[str, float]:
        product_rate, attention_rate = self._rates(chip)
        passes = 3 + bool(self._repeated[remat])
        return {
            "products": 2 * 3 * self._products / product_rate,
            "recompute": 2 * (self._repeated[remat] - self._projections * offloads_projections) / product_rate,
            "attention": (_ATTENTION_PASSES + (remat != "none")) * self._attention / attention_rate,
            "activations": passes * 2 * self._memory.kept["none"] / chip.hbm_rate,  # each is written, and then read
            "routing": passes * self._constants.routing_trips * self._routed / chip.hbm_rate,
        }

    def _can_offload_projections(self, chip: Chip, tokens: float) -> bool:
        """Queries, keys and values go to the host too, if it has room and their way there and back can be hidden."""
        moved = self._memory.inputs + self._memory.projections
        is_hidden = 2 * moved / chip.host_rate <= 2 * 3 * self._products / chip.flops
        return is_hidden and moved * tokens <= HOST_SHARE * chip.host_memory

    def _weight_times(self, layout: Layout, accumulate: int) -> dict[str, float]:
        """What HBM takes however few tokens there are. An update reads the state and a gradient, and writes the state.

        Each further pass reads its gradients and their sum, and writes the sum.
        """
        model, mesh, rate = self._model, layout.mesh, layout.hardware.chip.hbm_rate
        used = BF16 * (model.dense_parameters + model.expert_parameters / mesh.expert) / mesh.tensor
        weight, moments = STATE_BYTES[self._optimizer]
        updated = (3 * accumulate * weight + 2 * moments) * self._memory.held(layout)
        return {"weights": 3 * accumulate * used / rate, "optimizer": updated / rate}

    def _link_times(self, layout: Layout, remat: str, tokens: float, accumulate: int, own: float) -> dict[str, float]:
        """Weights are gathered twice and gradients scattered once. A layer's pass has four collectives along tensor."""
        model, mesh, links, chip = self._model, layout.mesh, layout.links, layout.hardware.chip
        passes, inputs = 2 + bool(self._repeated[remat]), tokens * self._memory.inputs
        weights = model.dense_parameters * links.weights + model.expert_parameters / mesh.expert * links.expert_weights
        # For each axis: its collectives in a layer, and their bytes in a step, times the link model's figure.
        traffic = {
            "fsdp": (3, 3 * accumulate * BF16 * weights / mesh.tensor),
            "data": (0, 2 * BF16 * self._memory.held(layout) * links.data),
            "tensor": (4 * passes, 4 * passes * inputs * mesh.tensor * links.tensor),
            "expert": (2 * passes, 2 * passes * tokens * self._routed * links.expert),
            "context": (passes, passes * tokens * self._keys_and_values * mesh.context * links.context),
            "pipeline": (2, 2 * inputs * links.pipeline),
        }
        latency = accumulate * len(model.layers) * LATENCY_FLOOR
        peak = {axis: max(load / chip.link_rate, count * latency) for axis, (count, load) in traffic.items() if load}
        if mesh.tensor > 1:  # even between a chip's two devices, the gathered values go through HBM
            peak["tensor"] = max(peak.get("tensor", 0), 4 * passes * inputs * mesh.tensor / chip.hbm_rate)
        exposed = {axis: seconds * self._exposed[axis] for axis, seconds in peak.items()}
        # However much is hidden, a step cannot be shorter than its traffic.
        stretch = max(1, (_LINK_SLOWDOWN * sum(peak.values()) - own) / (sum(exposed.values()) or 1))
        return {axis: seconds * stretch for axis, seconds in exposed.items()}

    def _crossing_bytes(self, layout: Layout, tokens: float, accumulate: int) -> float:
        """That a device sends to other slices. A slice's devices share that work, as in `assign --program`."""
        crossing, hardware = layout.crossing, layout.hardware
        if hardware.slices == 1:
            return 0
        part = BF16 * self._model.parameters * crossing.data / hardware.devices
        gradients, weights = 2 * (1 - 1 / crossing.data) * part, 3 * accumulate * (crossing.fsdp - 1) * part
        return gradients + weights + 2 * tokens * self._memory.inputs * (crossing.pipeline > 1)
