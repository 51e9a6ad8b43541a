"""Agreement with TensorFlow's recorded answers."""

from tests.support.command import recorded
from tpuctl.core import PlacementError, PlacementRequest, assign, find_slices


def test_every_recorded_assignment_and_refusal():
    for row in recorded("tensorflow_assignments.jsonl"):
        blocks = {name: tuple(row[name]) for name in ("computation_shape", "computation_stride")}
        request = PlacementRequest(replicas=row["replicas"], order=row["order"], **blocks)
        try:
            ids = [[device.id for device in replica] for replica in assign(find_slices(row["type"]), request).replicas]
        except PlacementError:
            ids = None
        assert ids == row.get("ids"), row
