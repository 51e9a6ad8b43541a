"""What is refused before anything is sent."""

import pytest

from tpuctl.core import Settings, TpuQuery
from tpuctl.core.backends.cloud_tpu.bodies import runtime_of
from tpuctl.core.base.errors import InputError
from tpuctl.core.settings.tpu_spec import TpuSpec
from tpuctl.core.usecases.create import Creation

TWO_ZONES = ["us-east5-a", "europe-west4-a"]


def order(name="train", zones=("us-east5-a",), source=None, until="ready", **spec):
    query = TpuQuery(names=name, project="demo", zone=",".join(zones), source=source)
    return Creation(query, TpuSpec(**{"accelerator_type": "v6e-16"} | spec), Settings(), until).orders[0]


def on_compute(**spec):
    return {"accelerator_type": "tpu7x-32"} | spec


@pytest.mark.parametrize(
    ("given", "words"),
    [
        *(({"name": name}, "cannot be a new TPU's name") for name in ("Train", "a_b", "a-", "1a", "a" * 64, "a/b")),
        ({"name": "a" * 62, "slices": 2}, "slice's number"),
        ({"zones": ["-"]}, "no zone"),
        *(({"zones": [place], "reservation": "r"}, "in one zone") for place in ("us-east5", "any")),
        ({"zones": ["any"], "subnetwork": "regions/us-east5/subnetworks/s"}, "any is not"),
        ({"accelerator_type": "v6e-16,"}, "an empty type"),
        ({"accelerator_type": "v6e-16, v6e-12"}, "there is no v6e-12"),
        ({"accelerator_type": "v6e-16," * 20}, "limit of 16"),
        ({"accelerator_type": "v6e-16,v6e-8", "topology": "4x4"}, "several types"),
        ({"queue": "q"}, "`queue` is for a workload"),
        ({"image": "python:3.12"}, "not a VM image"),
        ({"image": "mine"}, "`image` does not apply to the Cloud TPU API"),
        ({"accelerator_type": "tpu7x-8,v6e-8", "boot_disk_size": 200}, "`boot_disk_size` does not apply"),
        ({"reservation": "projects/other/reservations/r"}, "a path as `reservation`"),
        ({"accelerator_type": "tpu7x-8", "source": "tpu"}, "not in the Cloud TPU API"),
        ({"source": "gke"}, "workload"),
        *(({"accelerator_type": kind, "source": "compute"}, "does not have") for kind in ("v5e-16", "v4-8")),
        (on_compute(slices=2), "`slices` does not apply"),
        (on_compute(reserved=True), "`reserved` does not apply"),
        (on_compute(runtime_version="x"), "`runtime_version` does not apply"),
        (on_compute(no_queue=True), "`no_queue` does not apply"),
        (on_compute(accelerator_type="tpu7x-8", no_queue=True, flex_start=600), "`no_queue` does not apply"),
        (on_compute(accelerator_type="v5p", topology="4x4x8_twisted", source="compute"), "a twist"),
        (on_compute(accelerator_type="v6e-4x2", source="compute"), "`topology` cannot be chosen"),
        (on_compute(flex_start=599), "at least 10 minutes"),
        *((on_compute(boot_disk_size=size), "from 10 to") for size in (0, 9, 10**6)),
        (on_compute(data_disks=["d"]), "several VMs"),
        (on_compute(name="a" * 59), "too long for a group"),
        (on_compute(valid_for=60, until="queued"), "`valid_for` needs `wait`"),
        (on_compute(accelerator_type="tpu7x-8", valid_for=60), "`valid_for` does not apply"),
        (on_compute(accelerator_type="tpu7x-8", valid_for=7201, flex_start=600), "at most 2 hours"),
        ({"accelerator_type": None}, "no type"),
        ({"accelerator_type": "v6e-12"}, "v6e-8, v6e-16"),
        ({"accelerator_type": "v5-8"}, "Did you mean v5e-8 or v5p-8"),
        ({"accelerator_type": "v5p"}, "names no size"),
        ({"topology": "2x4"}, "has no topology"),
        ({"accelerator_type": "v9x-8"}, "runtime_version"),
        ({"accelerator_type": "v9x-8", "runtime_version": "x", "topology": "2x4"}, "unknown generation"),
        ({"runtime_version": "a b"}, "not a runtime version"),
        ({"slices": 5000}, "1,024"),
        ({"spot": True, "reserved": True}, "one kind of capacity"),
        ({"reservation": "r", "flex_start": 60}, "one kind of capacity"),
        *(({"flex_start": seconds}, "7 days") for seconds in (0.0, 8 * 86_400)),
        ({"flex_start": 60, "accelerator_type": "v4-8"}, "no flex-start for v4"),
        ({"valid_for": 0.0}, "at least a second"),
        *(({"no_queue": True, name: 2}, "Only a queued") for name in ("slices", "valid_for", "flex_start")),
        ({"zones": TWO_ZONES, "reservation": "r"}, "in one zone"),
        ({"zones": TWO_ZONES, "data_disks": ["d"]}, "in one zone"),
        ({"zones": TWO_ZONES, "subnetwork": "regions/us-east5/subnetworks/s"}, "europe-west4-a is not"),
        ({"data_disks": ["source=projects/demo/zones/us-west4-a/disks/d"]}, "is in us-west4-a"),
        ({"data_disks": ["d,mode=ro"]}, "is not a disk"),
        ({"data_disks": ["d"], "slices": 2}, "one slice only"),
        ({"labels": {"tpuctl-owner": "me"}}, "tpuctl's own"),
        *(({"labels": labels}, "not a label") for labels in ({"Team": "a"}, {"a": "b c"}, {"": ""}, {"1": "a"})),
        ({"labels": {f"k{number}": "" for number in range(61)}}, "limit of 60"),
        ({"scopes": ["storage-ro"]}, "scope's URL"),
        ({"service_account": "me"}, "service account"),
        ({"network": "a b"}, "network's name"),
        ({"tags": ["A"]}, "network tag"),
        ({"description": "x" * 513}, "512"),
        ({"metadata": {"the secret": "x"}}, "a key of"),
        ({"metadata": {"k": "the secret" * 30_000}}, "256 KiB"),
        ({"metadata": {"startup-script": "the secret"}, "startup_script": "file"}, "both give"),
        ({"startup_script": "missing"}, "cannot read"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(InputError) as caught:
        order(**given)
    said = f"{caught.value} {caught.value.hint}"
    assert words in said and "the secret" not in said


@pytest.mark.parametrize(
    ("spec", "size"),
    [
        ({"accelerator_type": "V5E-16"}, ("v5litepod-16", "v2-alpha-tpuv5-lite", None)),
        ({"accelerator_type": "v5p", "topology": "4x4x8_twisted"}, ("v5p-256", "v2-alpha-tpuv5", "4x4x8_twisted")),
        ({"accelerator_type": "v6e-2x8"}, ("v6e-16", "v2-alpha-tpuv6e", "2x8")),
        ({"accelerator_type": "v9x-8", "runtime_version": "new"}, ("v9x-8", "new", None)),
    ],
)
def test_sizes(spec, size):
    checked = order(**spec)
    assert (checked.size.accelerator_type, runtime_of(checked), checked.size.topology) == size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_start_up_script_as_an_editor_on_windows_saves_it(tpuctl, encoding):
    path = tpuctl.write("start.sh", "#!/bin/sh\r\necho é\r\n".encode(encoding))
    assert order(startup_script=str(path)).metadata == {"startup-script": "#!/bin/sh\necho é\n"}
