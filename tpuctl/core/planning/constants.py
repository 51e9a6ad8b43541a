"""What the fitted constants mean. `make fit` finds their values, and writes them in fitted.py with their errors."""

from typing import NamedTuple


class Training(NamedTuple):
    """The first five are the share of a generation's peak FLOPs that large matrix products reach."""

    v4: float
    v5e: float
    v5p: float
    v6e: float
    tpu7x: float
    eight_bit_gain: float  # of such products, on a chip whose peak doubles
    expert_share: float  # of that rate, for the smaller and ragged products of routed experts
    attention_share: float  # the same for attention, whose softmax keeps the matrix unit waiting
    wasted_keys: float  # that a query meets in the masked parts of the kernel's blocks
    routing_trips: float  # that a token's values make through HBM for each of its experts, in each pass
    exposed_weights: float  # the time that moving weights and gradients adds to a step, over its time at the peak rate
    exposed_activations: float  # the same for the collectives of tensor, expert and context
    dcn_slowdown: float  # the same between slices


class Serving(NamedTuple):
    prefill_trips: float  # the work on a prompt's token between the products of a layer, as trips through HBM
    server_seconds: float  # that its host takes for scheduling and sampling, in each step
    sequence_seconds: float  # for the attention kernel to start on one sequence, in each layer
    routing_seconds: float  # in each layer of experts, for each doubling of the devices that hold them


class Constants(NamedTuple):
    training: Training
    serving: Serving


class MeasuredError(NamedTuple):
    """How far the times of one `kind` were from those of published `runs`, as shares, with each model left out."""

    kind: str
    runs: int
    median: float
    worst: float
