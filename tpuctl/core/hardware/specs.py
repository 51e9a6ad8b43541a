"""What a chip of each generation can do, and where each figure comes from."""

from typing import NamedTuple

_JAX = "JAX 0.12.1, jax/_src/tpu_info.py"
_TPU_INFO = "tpu-info 0.14.2, device.py, which gives it for each of a chip's two cores"
_BOOK = 'the JAX team\'s "How to Scale Your Model", jax-ml/scaling-book, tpus.md'
_RUNTIMES = "cloud.google.com/tpu/docs/runtimes"
SHAPES_SOURCE = (
    "xpk's system_characteristics.py and the Cloud TPU documentation; the wraparound of v2 and v3 is assumed"
)
GKE_SOURCE = "xpk 1.16.0, system_characteristics.py, and the machine types of GKE's cluster autoscaler"
# Where no source gives a generation's own: of one link, and of one chip to other slices.
USUAL_GB_PER_SECOND = 100
USUAL_DCN_GB_PER_SECOND = 6.25


class Specs(NamedTuple):
    """A figure that no source gives is None. `sources` has one for each of the others, by its name."""

    hbm_gib: int
    bf16_tflops: int
    link_gb_per_second: int | None  # one link, one way
    default_runtime: str | None  # for JAX and PyTorch, in the Cloud TPU API
    sources: dict[str, str]
    dcn_gb_per_second: float | None = None  # one chip, to other slices


def _from_page(name: str, dcn_page: str | None = None) -> dict[str, str]:
    page = f"cloud.google.com/tpu/docs/{name}"
    dcn = {"dcn_gb_per_second": f"cloud.google.com/tpu/docs/{dcn_page}"} if dcn_page else {}
    return {"hbm_gib": page, "bf16_tflops": page, "link_gb_per_second": _BOOK, **dcn, "default_runtime": _RUNTIMES}


_OLDER_RUNTIME = "tpu-ubuntu2204-base"
_TPU7X_PAGE = "cloud.google.com/tpu/docs/tpu7x"
SPECS = {
    "v2": Specs(
        16, 46, None, _OLDER_RUNTIME, {"hbm_gib": _TPU_INFO, "bf16_tflops": _JAX, "default_runtime": _RUNTIMES}
    ),
    "v3": Specs(32, 123, 100, _OLDER_RUNTIME, _from_page("v3")),
    "v4": Specs(32, 275, 45, _OLDER_RUNTIME, _from_page("v4")),
    "v5e": Specs(16, 197, 50, "v2-alpha-tpuv5-lite", _from_page("v5e", "v5e"), 3.125),
    "v5p": Specs(95, 459, 100, "v2-alpha-tpuv5", _from_page("v5p", "v5p"), 6.25),
    "v6e": Specs(32, 918, 100, "v2-alpha-tpuv6e", _from_page("tpu7x", "v6e"), 12.5),  # the first compares the two
    "tpu7x": Specs(
        192,
        2307,
        100,
        None,
        {
            "hbm_gib": _TPU7X_PAGE,
            "bf16_tflops": _TPU7X_PAGE,
            "link_gb_per_second": f"{_TPU7X_PAGE}: 1,200 GB/s for a chip's six links, both ways",
            "dcn_gb_per_second": _BOOK,
        },
        12.5,
    ),
}
