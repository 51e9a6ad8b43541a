"""The fitted constants, and the errors that were measured with them. `make fit` writes this file."""

from tpuctl.core.planning.constants import Constants, Error, Serving, Training

FITTED = Constants(
    Training(
        v4=0.793,
        v5e=0.958,
        v5p=0.834,
        v6e=0.725,
        tpu7x=0.844,
        eight_bit_gain=1.76,
        expert_share=0.951,
        attention_share=0.554,
        wasted_keys=1570.0,
        routing_trips=14.6,
        exposed_weights=1.04,
        exposed_activations=0.415,
        dcn_slowdown=3.14,
    ),
    Serving(
        prefill_share=0.146,
        server_seconds=0.00996,
        sequence_seconds=7.74e-07,
        routing_seconds=4.58e-05,
    ),
)
_ERRORS = (
    Error("decoding alone", runs=14, median=0.076, worst=0.466),
    Error("dense training", runs=50, median=0.052, worst=0.321),
    Error("serving", runs=20, median=0.132, worst=0.647),
    Error("training with experts", runs=14, median=0.125, worst=0.416),
)
ERRORS = {each.kind: each for each in _ERRORS}
