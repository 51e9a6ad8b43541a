"""The reader for JAX's devices as it prints them: a list or a mesh, alone or among the lines of a log.

Only the devices and the brackets that hold them count. So this is one list of two:

    [INFO] Devices: [TpuDevice(id=0, process_index=0, coords=(0,0,0), core_on_chip=0),
    [INFO]   TPU_1(process=0,(1,0,0,0))] (2 in all)

Each device becomes the record that a JSON dump has for it, and `jax_dump` reads those.
"""

import re
from typing import Any

from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_LIST, MAX_NESTING

_NUMBER = "[0-9]{1,9}"
_PROCESS = r"(?:process_index|process|host_id|host|task_id|task)"
_REPR = (
    rf"TpuDevice\( id = (?P<id>{_NUMBER}) , {_PROCESS} = (?P<process>{_NUMBER}) ,"
    rf" coords = [(\[](?P<coords>[0-9,\s]{{1,60}})[)\]] , core_on_chip = (?P<core>{_NUMBER})"
    rf"(?: , slice_(?:index|id) = (?P<slice>{_NUMBER}))? \)"
)
_STR = rf"TPU_(?P<str_id>{_NUMBER})\( {_PROCESS} = (?P<str_process>{_NUMBER}) , \((?P<position>[0-9,\s]{{1,60}})\) \)"
_WRAPPER = r"MegaScalePjRtDevice\( wrapped ="
_DEVICE = rf"(?P<wrapper>{_WRAPPER} )?(?:{_REPR}|{_STR})(?(wrapper) , slice_id = (?P<wrapper_slice>{_NUMBER}) \))"
_START = rf"TpuDevice\(|TPU_{_NUMBER}\(|MegaScalePjRtDevice\("
_TOKEN = (
    rf"(?P<device>{_DEVICE})|(?P<broken>{_START})|(?P<escape>\x1b\[[0-9;?]*[a-z])|\[|\]|(?P<dots>(?<![\w.])\.\.\.|…)"
)
_PRINT_WHOLE = "Print it whole: for a mesh, first call numpy.set_printoptions(threshold=sys.maxsize)."

Record = dict[str, Any]


def has_printed_devices(text: str) -> bool:
    return re.search(_START, text, re.IGNORECASE) is not None


def read_printed_lists(text: str, file_name: str) -> list[list[Any]]:
    """Each different list, nested as it was printed. Devices that stand in no brackets make one list."""
    outside = _Group()
    opened = [outside]
    for count, token in enumerate(re.finditer(_TOKEN.replace(" ", r"\s*"), text, re.IGNORECASE)):
        group = opened[-1]
        if token["device"]:
            group.items.append(_record(token))
        elif token["broken"]:
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f"{file_name} has a device on line {line} that is cut or malformed", _PRINT_WHOLE)
        elif token["dots"]:
            group.has_dots = True
        elif token[0] == "[":
            opened.append(_Group())
        elif token[0] == "]" and len(opened) > 1:
            if (closed := opened.pop()).items:
                opened[-1].items.append(closed.whole(file_name))
        elif token[0] == "]" and any(isinstance(item, dict) for item in outside.items):
            raise _cut(file_name, "its opening bracket is missing")
        if count > MAX_LIST or len(opened) > MAX_NESTING:
            limits = f"{MAX_LIST:,} devices and brackets, or {MAX_NESTING} levels of them"
            raise InputError(f"{file_name} is past the limit of {limits}", "Keep only the list in it.")
    if any(group.items for group in opened[1:]):
        raise _cut(file_name, "its closing bracket is missing")
    lists = [item for item in outside.items if isinstance(item, list)]
    if not lists:  # otherwise a device outside them is only a mention of one
        lists = [outside.whole(file_name)]
    return list({repr(each): each for each in lists}.values())


class _Group:
    """What stands between two brackets."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.has_dots = False

    def whole(self, file_name: str) -> list[Any]:
        if self.has_dots:
            raise _cut(file_name, "it has ... in place of some devices")
        return self.items


def _record(token: re.Match[str]) -> Record:
    if token["position"]:
        *coords, core = token["position"].split(",")
    else:
        coords, core = token["coords"].split(","), token["core"]
    return {
        "id": token["id"] or token["str_id"],
        "process_index": token["process"] or token["str_process"],
        "coords": [side.strip() for side in coords],
        "core_on_chip": core.strip(),
        "slice_index": token["wrapper_slice"] or token["slice"],
    }


def _cut(file_name: str, sign: str) -> InputError:
    return InputError(f"the list of devices in {file_name} is cut: {sign}", _PRINT_WHOLE)
