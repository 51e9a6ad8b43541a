"""The fitted constants, and the errors that were measured with them. `make fit` writes this file."""

from tpuctl.core.planning.constants import Constants, MeasuredError, Serving, Training

FITTED = Constants(
    Training(
        v4=0.792,
        v5e=0.971,
        v5p=0.895,
        v6e=0.764,
        tpu7x=0.861,
        eight_bit_gain=1.91,
        expert_share=0.886,
        attention_share=0.579,
        wasted_keys=2960.0,
        routing_trips=10.9,
        exposed_weights=1.12,
        exposed_activations=0.782,
        dcn_slowdown=3.05,
    ),
    Serving(
        prefill_trips=129.0,
        server_seconds=0.0101,
        sequence_seconds=7.73e-07,
        routing_seconds=4.57e-05,
    ),
)
_ERRORS = (
    MeasuredError("decoding alone", runs=14, median=0.056, worst=0.467),
    MeasuredError("dense training", runs=50, median=0.055, worst=0.321),
    MeasuredError("serving", runs=20, median=0.104, worst=0.676),
    MeasuredError("training with experts", runs=14, median=0.13, worst=0.413),
)
ERRORS = {each.kind: each for each in _ERRORS}
