"""What a caller says about the TPU that it wants, and the same as the config's aliases have it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tpuctl.core.base import arguments
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.inputs.fields import Field

TIER_FIELDS = ("spot", "reserved", "reservation", "flex_start")  # the kinds of capacity, of which a spec has one
WORKLOAD_FIELDS = ("queue", "manifest_patch")
_PATHS = ("startup_script", "manifest_patch")
_NUMBERS = ("slices", "boot_disk_size")
_FLAGS = ("no_queue", "spot", "reserved", "internal_ips", "secure_boot")
_DURATIONS, _LISTS = ("valid_for", "flex_start"), ("tags", "scopes", "data_disks")


@dataclass(frozen=True, kw_only=True)
class TpuSpec:
    """The options of `tpuctl create`, under the same names. Only their types are checked here.

    Times are in seconds, sizes in GB, and paths are on this machine. Several types have commas between them, and
    `data_disks` are written as for the flag. `queue` and `manifest_patch` are for a workload on GKE.
    """

    accelerator_type: str | None = None
    topology: str | None = None
    slices: int | None = None
    no_queue: bool = False
    valid_for: float | None = None
    runtime_version: str | None = None
    spot: bool = False
    reserved: bool = False
    reservation: str | None = None
    flex_start: float | None = None
    network: str | None = None
    subnetwork: str | None = None
    internal_ips: bool = False
    tags: Sequence[str] = ()
    service_account: str | None = None
    scopes: Sequence[str] = ()
    secure_boot: bool = False
    description: str | None = None
    labels: Mapping[str, str] = field(default_factory=FrozenDict)
    metadata: Mapping[str, str] = field(default_factory=FrozenDict, repr=False)
    startup_script: str | None = None
    data_disks: Sequence[str] = ()
    image: str | None = None
    boot_disk_size: int | None = None
    queue: str | None = None
    manifest_patch: str | None = None

    def __post_init__(self) -> None:
        checks: dict[str, arguments.Check[object]] = {
            **{each.name: arguments.optional(arguments.text) for each in fields(self)},
            **dict.fromkeys(_FLAGS, arguments.flag),
            **dict.fromkeys(_DURATIONS, arguments.optional(arguments.number)),
            **dict.fromkeys(_LISTS, arguments.collection_of(arguments.text)),
            **dict.fromkeys(_NUMBERS, arguments.optional(arguments.whole_number)),
            "labels": arguments.mapping_of(arguments.text),
            "metadata": arguments.mapping_of(arguments.secret_text),
            **dict.fromkeys(_PATHS, arguments.optional(arguments.path)),
        }
        arguments.check_fields(self, **checks)

    @property
    def said(self) -> dict[str, Any]:
        """The fields that were given."""
        return {name: value for name, value in vars(self).items() if value is not False and value not in (None, (), {})}

    def over(self, other: "TpuSpec") -> "TpuSpec":
        """This one, with what it leaves out taken from `other`. A type brings its own shape, and one tier counts.

        >>> TpuSpec(spot=True, labels={"a": "1"}).over(TpuSpec(reserved=True, network="n", labels={"b": "2"})).said
        {'spot': True, 'network': 'n', 'labels': {'b': '2', 'a': '1'}}
        """
        said = self.said
        replaced = [
            *(TIER_FIELDS if said.keys() & TIER_FIELDS else ()),
            *(["topology"] if self.accelerator_type else []),
        ]
        kept = {name: value for name, value in other.said.items() if name not in replaced}
        joined: dict[str, Any] = {
            name: {**getattr(other, name), **getattr(self, name)} for name in ("labels", "metadata")
        }
        return TpuSpec(**kept | said | joined)


SPEC_KEYS = (*(each.name for each in fields(TpuSpec)), "type")  # the last is short for the first


def read_spec(alias: Field) -> TpuSpec:
    """From an alias of the config. A file's path is relative to the config's own folder."""
    if alias["type"] and alias["accelerator_type"]:
        raise alias["type"].error("is a duplicate key", "Keep it or accelerator_type.")
    readers: dict[str, Callable[[Field], Any]] = {
        **dict.fromkeys(_FLAGS, Field.flag),
        **dict.fromkeys(_DURATIONS, _seconds),
        **dict.fromkeys(_LISTS, one_or_more),
        **dict.fromkeys(_NUMBERS, Field.integer),
        **dict.fromkeys(("accelerator_type", "type"), lambda types: ",".join(one_or_more(types))),
        "labels": lambda labels: FrozenDict((key, value.optional_text() or "") for key, value in labels.entries()),
        "metadata": _metadata,
        **dict.fromkeys(
            _PATHS, lambda path: os.path.join(os.path.dirname(path.origin), os.path.expanduser(path.text()))
        ),
    }
    given = {key: readers.get(key, Field.text)(alias[key]) for key in SPEC_KEYS if alias[key]}
    return TpuSpec(**{"accelerator_type" if key == "type" else key: value for key, value in given.items()})


def one_or_more(texts: Field) -> tuple[str, ...]:
    """A list of texts, or one alone."""
    return (texts.text(),) if texts and isinstance(texts.value, str) else tuple(each.text() for each in texts.items())


def _seconds(duration: Field) -> float:
    try:
        return arguments.seconds(duration.text())
    except ValueError:
        raise duration.expected("a duration such as 90s, 15m, 2h or 7d") from None


def _metadata(metadata: Field) -> Mapping[str, str]:
    """Values are kept exactly, and no message quotes one."""
    if not isinstance(metadata.value, dict) or not all(isinstance(value, str) for value in metadata.value.values()):
        raise metadata.error("is not a mapping of texts")
    return FrozenDict((key, value.value) for key, value in metadata.entries())
