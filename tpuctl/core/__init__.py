"""The public library: every name here, and nothing else, keeps working from release to release.

Names load on first use, so that a command pays only for the part that it needs.
"""

from typing import TYPE_CHECKING, Any

_HOMES = {
    "usecases.api": ("find_slices", "list_tpus", "resolve", "verify"),
    "cluster.launch": ("launch_environment", "tf_config"),
    "cluster.model": ("Cluster", "Tpu", "Worker"),
    "cluster.query": ("TpuQuery",),
    "errors": (
        "AccessError",
        "ApiError",
        "GoneError",
        "InputError",
        "LedgerError",
        "NotFoundError",
        "NotReadyError",
        "PlacementError",
        "TpuctlError",
    ),
    "hardware.slices": ("Device", "Slice"),
    "placement.formats.exports": ("replicate_attributes", "topology_proto", "xla_proto", "xla_text"),
    "placement.formats.feeding": ("input_feeds",),
    "placement.model": ("Assignment", "PlacementRequest"),
    "placement.placer": ("assign", "compare"),
    "placement.verify.rules": ("Report",),
    "selector": ("DEFERRED_ORDINAL",),
    "selector.facade": ("Cores", "OrdinalSelector"),
    "selector.model": ("CoreRequest", "Lease"),
    "settings": ("Settings",),
}

if TYPE_CHECKING:
    from tpuctl.core.cluster.launch import launch_environment as launch_environment, tf_config as tf_config
    from tpuctl.core.cluster.model import Cluster as Cluster, Tpu as Tpu, Worker as Worker
    from tpuctl.core.cluster.query import TpuQuery as TpuQuery
    from tpuctl.core.errors import (
        AccessError as AccessError,
        ApiError as ApiError,
        GoneError as GoneError,
        InputError as InputError,
        LedgerError as LedgerError,
        NotFoundError as NotFoundError,
        NotReadyError as NotReadyError,
        PlacementError as PlacementError,
        TpuctlError as TpuctlError,
    )
    from tpuctl.core.hardware.slices import Device as Device, Slice as Slice
    from tpuctl.core.placement.formats.exports import (
        replicate_attributes as replicate_attributes,
        topology_proto as topology_proto,
        xla_proto as xla_proto,
        xla_text as xla_text,
    )
    from tpuctl.core.placement.formats.feeding import input_feeds as input_feeds
    from tpuctl.core.placement.model import Assignment as Assignment, PlacementRequest as PlacementRequest
    from tpuctl.core.placement.placer import assign as assign, compare as compare
    from tpuctl.core.placement.verify.rules import Report as Report
    from tpuctl.core.selector import DEFERRED_ORDINAL as DEFERRED_ORDINAL
    from tpuctl.core.selector.facade import Cores as Cores, OrdinalSelector as OrdinalSelector
    from tpuctl.core.selector.model import CoreRequest as CoreRequest, Lease as Lease
    from tpuctl.core.settings import Settings as Settings
    from tpuctl.core.usecases.api import (
        find_slices as find_slices,
        list_tpus as list_tpus,
        resolve as resolve,
        verify as verify,
    )
else:
    __all__ = [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> Any:
        import importlib

        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
