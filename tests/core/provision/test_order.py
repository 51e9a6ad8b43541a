"""What is refused before anything is sent."""

import pytest

from tpuctl.core import Settings, TpuQuery
from tpuctl.core.backends.cloud_tpu.bodies import runtime_of
from tpuctl.core.base.errors import InputError
from tpuctl.core.provision.order import checked_order
from tpuctl.core.settings.tpu_spec import TpuSpec
from tpuctl.core.usecases.create import backends_for

TWO_ZONES = ["us-east5-a", "europe-west4-a"]


def order(name="train", zones=("us-east5-a",), **spec):
    checked = checked_order(name, "demo", zones, TpuSpec(**{"accelerator_type": "v6e-16"} | spec))
    backends_for(TpuQuery(), Settings()).provider(checked).check()
    return checked


@pytest.mark.parametrize(
    ("given", "words"),
    [
        *(({"name": name}, "cannot be a new TPU's name") for name in ("Train", "a_b", "a-", "1a", "a" * 64, "a/b")),
        ({"name": "a" * 62, "slices": 2}, "slice's number"),
        ({"zones": ["-"]}, "no zone"),
        ({"zones": ["us-east5"]}, "is a region"),
        ({"accelerator_type": None}, "no type"),
        ({"accelerator_type": "v6e-12"}, "v6e-8, v6e-16"),
        ({"accelerator_type": "v5-8"}, "Did you mean v5e-8 or v5p-8"),
        ({"accelerator_type": "v5p"}, "names no size"),
        ({"topology": "2x4"}, "has no topology"),
        *(({"accelerator_type": kind, "runtime_version": "x"}, "GKE") for kind in ("tpu7x-8", "v7x-4x4x4")),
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
