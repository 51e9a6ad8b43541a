"""Whatever is placed is valid, and reads back from every format that `verify` takes."""

import math

from hypothesis import assume, given, settings, strategies

from tpuctl.core import InputError, PlacementError, PlacementRequest, assign, find_slices
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.hardware.stated import stated_hardware
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.placement.verify.rules import verify_file
from tpuctl.render.formats import ASSIGN_FORMATS
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.screen import Screen

KINDS = ["v2-8", "v3-32", "v4-64", "v5e-8", "v5e-64", "v5p-128", "v6e-1", "v6e-128", "tpu7x-32", "tpu7x-128"]


@strategies.composite
def requests(draw):
    kind = draw(strategies.sampled_from(KINDS))
    (part,) = find_slices(kind)
    if lost := draw(strategies.sets(strategies.sampled_from(list(part.hosts)), max_size=min(2, len(part.hosts) - 1))):
        kept = tuple(device for device in part.devices if device.host not in lost)
        part = Slice(part.topology, part.devices_per_chip, kept, part.generation, measured=True)
    sizes = []
    for _ in range(draw(strategies.integers(1, 4))):
        room = len(part.devices) // math.prod(sizes)
        sizes.append(
            draw(strategies.integers(1, room) | strategies.sampled_from([n for n in (1, 2, 4, 8) if n <= room]))
        )
    request = PlacementRequest(
        mesh=",".join(map(str, sizes)),
        allow_partial=True,
        strategy=draw(strategies.sampled_from(["auto", "tensorflow", "xla"])),
        prefer=draw(strategies.sampled_from(["gather", "shift"])),
    )
    return kind, part, request


@settings(max_examples=250)
@given(requests())
def test_round_trips(case):
    kind, part, request = case
    try:
        assignment = assign(part, request)
    except PlacementError:
        assert request.strategy == "tensorflow"  # the others place all that fits
        assume(False)
    assert len(set(assignment.devices)) == assignment.mesh.size and set(assignment.devices) <= set(part.devices)
    view = AssignmentView(assignment=assignment)
    for name in ("json", "yaml", "tpu-replicate", "tpu-replicate-2017", "xla-text", "xla-proto"):
        try:
            saved = ASSIGN_FORMATS[name].write(view, Screen())
        except InputError:
            assert name == "tpu-replicate-2017"
            continue
        file = InputFile(name, saved if isinstance(saved, bytes) else saved.encode())
        report = verify_file(file, stated_hardware(None if name in ("json", "yaml") else kind), {})
        assert report.violations == ()
        assert [device.position for device in report.assignment.devices] == [d.position for d in assignment.devices]
        if name == "json":
            assert report.assignment.costs == assignment.costs
