"""The YAML config file, read into typed values. docs/reference/configuration.md lists its keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.settings.tpu_spec import SPEC_KEYS, TpuSpec, one_or_more, read_spec

SETTING_NAMES = (
    "project",
    "zone",
    "api_endpoint",
    "compute_endpoint",
    "context",
    "namespace",
    "state_dir",
    "sysroot",
    "ssh_user",
    "ssh_key",
    "ssh_port",
    "ssh_route",
)


@dataclass(frozen=True)
class Alias:
    """A short name for one or more TPUs, with the project and zone that they are in.

    `zone` may be several, with commas between, and `spec` says how such a TPU is made.
    """

    names: tuple[str, ...]
    project: str | None
    zone: str | None
    queued_resource: bool
    spec: TpuSpec = field(default_factory=TpuSpec)


@dataclass(frozen=True)
class Config:
    """A config file. `chip_ids`, `bounds` and `out_of_service` are its `host` section.

    `bounds` is by the chips in a lease, and each of `ssh_options` is KEYWORD=VALUE.
    """

    settings: Mapping[str, str] = field(default_factory=FrozenDict)
    clusters: Mapping[str, Alias] = field(default_factory=FrozenDict)
    chip_ids: tuple[int, ...] = ()
    bounds: Mapping[int, str] = field(default_factory=FrozenDict)
    out_of_service: tuple[int, ...] = ()
    ssh_options: tuple[str, ...] = ()


def parse_config(file: InputFile) -> Config:
    if not file.documents:
        return Config()
    document = file.document()
    document.allow_only(("schema", *SETTING_NAMES, "ssh_options", "clusters", "host"))
    document.check_schema()
    host = document["host"]
    host.allow_only(("chip_ids", "bounds", "out_of_service"))
    chip_ids = host["chip_ids"].integers(0)
    if len(set(chip_ids)) < len(chip_ids):
        raise host["chip_ids"].error("gives two chips one id")
    clusters: dict[str, Alias] = {}
    for name, alias in document["clusters"].entries():
        if name.lower() in clusters:
            raise alias.error("is a duplicate key", "Keep one of them.")
        clusters[name.lower()] = _alias(name, alias)
    return Config(
        settings=FrozenDict({name: document[name].text() for name in SETTING_NAMES if document[name]}),
        clusters=FrozenDict(clusters),
        chip_ids=tuple(chip_ids),
        bounds=FrozenDict(_bounds(chips, bounds) for chips, bounds in host["bounds"].entries()),
        out_of_service=tuple(host["out_of_service"].integers(0)),
        ssh_options=_ssh_options(document["ssh_options"]),
    )


def _ssh_options(options: Field) -> tuple[str, ...]:
    """A mapping, or a list for a keyword that is repeated."""
    if isinstance(options.value, list):
        return tuple(item.text() for item in options.items())
    return tuple(f"{keyword}={_ssh_value(value)}" for keyword, value in options.entries())


def _ssh_value(value: Field) -> str:
    return ("yes" if value.value else "no") if isinstance(value.value, bool) else value.text()


def _alias(name: str, alias: Field) -> Alias:
    alias.allow_only(("names", "project", "zone", "queued_resource", *SPEC_KEYS))
    names = one_or_more(alias["names"])
    if "names" in alias and not names:
        raise alias["names"].expected("a list of TPU names")
    return Alias(
        names=names or (name,),
        project=alias["project"].optional_text(),
        zone=",".join(one_or_more(alias["zone"])) or None,
        queued_resource=alias["queued_resource"].flag(),
        spec=read_spec(alias),
    )


def _bounds(chips: str, bounds: Field) -> tuple[int, str]:
    if chips not in ("1", "2", "4", "8"):
        raise bounds.error("is not for a size of lease", "The keys of host.bounds are 1, 2, 4 and 8.")
    text = ",".join(map(str, bounds.integers())) if isinstance(bounds.value, list) else bounds.text().replace(" ", "")
    sides = re.fullmatch(r"([1-8]),([1-8]),([1-8])", text)
    if not sides or int(sides[1]) * int(sides[2]) * int(sides[3]) != int(chips):
        raise bounds.expected(f"X,Y,Z with a product of {chips}")
    return int(chips), text
