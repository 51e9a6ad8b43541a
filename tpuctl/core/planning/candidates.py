"""The candidates of a search: the hardware that a request allows, and on each the meshes that divide the job.

The search tries up to 64 slices. In training, `tensor` goes up to 16, divides the heads of keys, and leaves each MLP
512 wide. `context` leaves a device 2,048 tokens of a sequence, and `pipeline` only crosses slices. `fsdp` is as large
as divides the hidden size, or one chip, or 1. In serving, `tensor` goes up to 64. With no batch and no type, only sizes
that are powers of two are tried. A mesh that is given may lie outside all of these bounds.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.hardware.catalog import Accelerator, chip_counts, types_of
from tpuctl.core.placement.factors import divisors
from tpuctl.core.placement.mesh import mesh_text
from tpuctl.core.placement.request import FILL
from tpuctl.core.planning.layout import Hardware, Sizes, crossing_of
from tpuctl.core.planning.models.model import LatentAttention, Model
from tpuctl.core.planning.request import PlanRequest
from tpuctl.core.planning.training import MOST_STEP_TOKENS, batch_shards
from tpuctl.core.planning.wanted import Wanted

# The bounds of a search. A size that is given may lie outside them.
_MOST_SLICES = 64
_MOST_TRAINING_TENSOR, _MOST_SERVING_TENSOR = 16, 64
_NARROWEST_PRODUCT = 512  # of an MLP in training, on one device; the matrix unit is 256 wide, and idles on less
_FEWEST_CONTEXT_TOKENS = 2048  # of a sequence, on one device


class Candidates:
    """If the `given` axes are `whole`, the others are 1. Otherwise those are searched."""

    def __init__(
        self, model: Model, request: PlanRequest, wanted: Sequence[Wanted], given: Mapping[str, int], *, whole: bool
    ) -> None:
        self._model, self._request, self._wanted, self._given, self._is_whole = model, request, wanted, given, whole
        self._named = {each.accelerator for each in wanted}
        attentions = [layer.attention for layer in model.kinds]
        self._heads = math.gcd(*(each.heads for each in attentions))
        self._kv_heads = {each.heads if isinstance(each, LatentAttention) else each.kv_heads for each in attentions}
        narrowest = min(layer.expert_width or layer.width for layer in model.kinds)
        self._most_tensor = (
            _MOST_SERVING_TENSOR if request.serve else min(_MOST_TRAINING_TENSOR, narrowest // _NARROWEST_PRODUCT or 1)
        )
        self._devices = math.prod(given.values()) if whole and FILL not in given.values() else None

    @cached_property
    def hardware(self) -> list[Hardware]:
        found = dict.fromkeys(
            (accelerator, slices)
            for each in self._wanted
            for accelerator in ([each.accelerator] if each.accelerator else types_of(each.generation))
            for slices in self._slice_counts(accelerator)
        )
        return [
            each for each in itertools.starmap(Hardware, found) if each.devices <= MAX_DEVICES and self._may_have(each)
        ]

    def _slice_counts(self, accelerator: Accelerator) -> Sequence[int]:
        """Several slices are slower than one as large, so they need a reason: there is none, or a named one is late."""
        generation, is_named = accelerator.generation, accelerator in self._named
        is_largest = generation.dimensions == 2 and accelerator.topology.chips == chip_counts(generation)[-1]
        if self._request.slices:
            return [self._request.slices]
        if self._devices and (is_named or is_largest):
            return [max(1, self._devices // Hardware(accelerator, 1).devices)]
        return range(1, _MOST_SLICES + 1) if is_largest or (is_named and self._request.within) else [1]

    def _may_have(self, hardware: Hardware) -> bool:
        if self._devices:
            return hardware.devices == self._devices
        if (batch := self._request.batch) and not (self._request.serve or self._given):
            return batch * self._heads * self._request.seq % hardware.devices == 0  # each axis divides one of those
        if self._request.batch or self._given or hardware.accelerator in self._named:
            return True
        # Where the batch is ours to choose, other sizes would add thousands of plans that differ in little.
        return (hardware.chips // (self._request.slices or 1)).bit_count() == 1

    def meshes(self, hardware: Hardware, *, only_plainest: bool = False) -> list[tuple[Sizes, Sizes]]:
        """Each with the factors that cross slices. The plainest need the fewest of context, tensor and expert."""
        found = []
        for meshes in self._by_plainness(hardware):
            crossings = ((mesh, crossing_of(mesh, hardware.slices)) for mesh in meshes if not self.problem(mesh))
            found += [(mesh, crossing) for mesh, crossing in crossings if crossing]
            if found and only_plainest:
                break
        return found

    def _by_plainness(self, hardware: Hardware) -> Iterator[Iterable[Sizes]]:
        """Those that fill the hardware, with one of those axes at most, then with two, and then with all three."""
        if self._is_whole:
            rest = hardware.devices // abs(math.prod(self._given.values()))
            mesh = Sizes(**{name: rest if size == FILL else size for name, size in self._given.items()})
            yield [mesh] if math.prod(mesh) == hardware.devices else []
            return
        choices = list(itertools.product(*self._choices(hardware)))
        for unused in ((2, 3), (1,), (0,)):
            yield (mesh for each in choices if each[1:].count(1) in unused for mesh in self._filling(hardware, *each))

    def _filling(self, hardware: Hardware, pipeline: int, context: int, tensor: int, expert: int) -> Iterator[Sizes]:
        rest, spare = divmod(hardware.devices, pipeline * context * tensor * expert)
        for fsdp in () if spare else self._fsdp_choices(hardware, rest, pipeline, context * expert):
            mesh = Sizes(pipeline, rest // fsdp, fsdp, context, tensor, expert)
            is_as_given = rest % fsdp == 0 and self._given.get("data", mesh.data) == mesh.data
            if is_as_given and self._is_sensible(hardware, mesh):
                yield mesh

    def _choices(self, hardware: Hardware) -> list[Sequence[int]]:
        """For pipeline, context, tensor and expert. Within a slice, the links are too quick for a pipeline to pay."""
        model, request, in_slice = self._model, self._request, hardware.devices // hardware.slices
        # MaxText cannot copy the heads of keys, and balances a causal mask by giving each device two pieces.
        heads = self._heads if request.serve else math.gcd(self._heads, *self._kv_heads)
        pieces = divisors(math.gcd(in_slice, request.seq // 2 or 1))
        searched = {
            "pipeline": divisors(math.gcd(hardware.slices, len(model.layers) if len(model.kinds) == 1 else 1)),
            "context": [size for size in pieces if size == 1 or request.seq // size >= _FEWEST_CONTEXT_TOKENS],
            "tensor": [size for size in divisors(math.gcd(in_slice, heads)) if size <= self._most_tensor],
            "expert": divisors(math.gcd(in_slice, model.experts or 1)),
        }
        if request.serve:
            searched |= {"pipeline": [1], "context": [1]}
        return [[self._given[name]] if name in self._given else sizes for name, sizes in searched.items()]

    def _fsdp_choices(self, hardware: Hardware, rest: int, pipeline: int, other_parts: int) -> list[int]:
        """As large as it can be, within a slice or over all; or within a chip; or 1. Sizes between gather no faster.

        It shares the hidden size with context and expert, and an array's parts must be equal.
        """
        if self._request.serve or "fsdp" in self._given or "data" in self._given:
            return [1 if self._request.serve else self._given.get("fsdp") or max(1, rest // self._given["data"])]
        most, spare = divmod(self._model.hidden, other_parts)
        if spare and not self._given:
            return []
        in_slice = rest * pipeline // hardware.slices or 1
        sizes = (rest, in_slice, hardware.accelerator.generation.devices_per_chip, 1)
        return list(dict.fromkeys(math.gcd(size, rest, most) for size in sizes))

    def _is_sensible(self, hardware: Hardware, mesh: Sizes) -> bool:
        """With no batch to share, more devices only make a larger one, so they must be asked for."""
        request = self._request
        if request.batch:
            return not request.serve or "data" in self._given or request.batch % mesh.data == 0
        if hardware.accelerator in self._named and (hardware.slices == 1 or request.slices):
            return True
        if request.serve:
            return mesh.data == self._given.get("data", request.slices or 1) or bool(request.within)
        return batch_shards(mesh) * request.seq * (request.accumulate or 1) <= MOST_STEP_TOKENS

    def problem(self, mesh: Sizes) -> str | None:
        """What does not divide."""
        model, request = self._model, self._request
        if self._heads % mesh.tensor:
            return f"tensor={mesh.tensor} does not divide the model's {counted(self._heads, 'head')}"
        if odd := [heads for heads in self._kv_heads if heads % mesh.tensor and mesh.tensor % heads]:
            return f"tensor={mesh.tensor} neither divides the model's {odd[0]} heads of keys, nor is a multiple of them"
        if (model.experts or 1) % mesh.expert:
            return (
                f"expert={mesh.expert} does not divide the model's experts, of which it has {model.experts or 'none'}"
            )
        if len(model.layers) % mesh.pipeline:
            return f"pipeline={mesh.pipeline} does not divide the model's {counted(len(model.layers), 'layer')}"
        if request.seq % mesh.context:
            return f"context={mesh.context} does not divide a sequence of {request.seq}"
        if request.batch and not request.serve and request.batch // (request.accumulate or 1) % batch_shards(mesh):
            passes = f" in {request.accumulate} passes" if (request.accumulate or 1) > 1 else ""
            return f"a batch of {request.batch}{passes} cannot be cut into the {batch_shards(mesh)} parts of the mesh"
        return None

    def refusal(self) -> InputError:
        """Why there is no candidate."""
        request, given = self._request, self._given
        if problem := self.problem(Sizes(**{name: abs(size) for name, size in given.items()})):
            return InputError(problem, "Change that size in `mesh`, or leave it out to have it searched for.")
        where = " or ".join(each.name for each in self._wanted)
        where = f"{request.slices} slices of {where}" if (request.slices or 1) > 1 else where
        first = self._wanted[0]
        devices = Hardware(first.accelerator or types_of(first.generation)[0], request.slices or 1).devices
        if devices > MAX_DEVICES:
            return InputError(f"{where} would be past the limit of {MAX_DEVICES:,} devices", "Ask for fewer `slices`.")
        has = f", which has {counted(devices, 'device')}," if first.accelerator and len(self._wanted) == 1 else ""
        mesh = f"mesh with {mesh_text(list(given), list(given.values()))}" if given else "mesh"
        job = f"the model and a batch of {request.batch}" if request.batch else "the model"
        hint = "The sizes must multiply to the devices of all slices, and only pipeline, data and fsdp cross slices."
        if not given:
            hint = (
                f"Make `batch` a multiple of {devices * (request.accumulate or 1)}, or leave it out, or give a `mesh`."
            )
        return InputError(f"no {mesh} fills {where}{has} and divides {job}", hint)
