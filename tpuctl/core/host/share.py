"""This process's share of its host: a container may have only some device nodes, and Ray may name some chips."""

import os
from collections.abc import Iterable

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.host.chips import Host
from tpuctl.core.settings import Settings

_VISIBLE = (runtime_vars.VISIBLE_CHIPS, runtime_vars.VISIBLE_DEVICES)


def withheld_chips(host: Host, settings: Settings, *, past_own_lease: bool = True) -> dict[int, str]:
    """The chips that are not ours to grant, each with the reason.

    A job may ask for chips besides those of its lease, so `past_own_lease` only the limits that others set count.
    """
    withheld = {}
    name = share_variable(settings) if past_own_lease else _first_set(_VISIBLE, settings)
    if name:
        visible = _ids(name, settings)
        # TPUCTL_HOST_SHARE only passes on what the runtime's variable said.
        shown = name if name in _VISIBLE else runtime_vars.VISIBLE_CHIPS
        reason = f"outside {shown}={runtime_vars.list_text(visible)}"
        withheld = {chip: reason for chip, chip_id in enumerate(host.ids) if chip_id not in visible}
    for chip, paths in enumerate(host.device_files):
        if missing := [path for path in paths if not os.path.exists(path)]:
            withheld[chip] = f"no device node {missing[0]}"
    return withheld


def share_variable(settings: Settings) -> str | None:
    """The name of the variable that lists the chips which somebody else gave us, if any does."""
    name = _first_set(_VISIBLE, settings)
    if name and settings.variable(name) != settings.variable(runtime_vars.LEASE_CHIPS):  # or a lease set it
        return name
    return _first_set([runtime_vars.LEASE_HOST_SHARE], settings)


def _first_set(names: Iterable[str], settings: Settings) -> str | None:
    return next(filter(settings.variable, names), None)


def _ids(name: str, settings: Settings) -> list[int]:
    text = settings.variable(name) or ""
    try:
        return [int(word) for word in text.split(",") if word.strip()]
    except ValueError:
        raise InputError(
            f"{name} is {quoted(text)}, which is not a list of chip ids such as 2,3", "Correct it, or unset it."
        ) from None
