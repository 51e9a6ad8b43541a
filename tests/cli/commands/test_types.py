"""The catalog, as `tpuctl types` shows it."""

import pytest

from tpuctl.core import find_slices
from tpuctl.core.usecases.types import describe_types

GENERATIONS = ["v2", "v3", "v4", "v5e", "v5p", "v6e", "tpu7x"]


def test_every_figure_has_its_source_beside_the_table(tpuctl):
    generations, table = tpuctl("types -o json").json["generations"], tpuctl("types").out
    assert [each["name"] for each in generations] == GENERATIONS
    for each in generations:
        for key in ("hbm_gib", "bf16_tflops", "link_gb_per_second", "default_runtime"):
            figure, source = each.get(key) or each.get(f"{key}_per_chip"), each["sources"].get(key)
            assert (figure is None) == (source is None) and (source or "") in table


def test_a_generations_sizes(tpuctl):
    sizes = tpuctl("types TPU-V6E -o json").json["types"]
    assert [each["chips"] for each in sizes] == [1, 4, 8, 16, 32, 64, 128, 256]
    assert tpuctl("types v6e").lines[7].split() == ["v6e-128", "8x16", "y", "128", "32", "128", "4096", "117504"]


def test_one_type(tpuctl):
    assert tpuctl("types v5p-256 -o json").json["type"] == {
        "name": "v5p-256",
        "topology": "4x4x8",
        "wrap": [True, True, True],
        "chips": 128,
        "hosts": 32,
        "devices": 128,
        "hbm_gib": 128 * 95,
        "bf16_tflops": 128 * 459,
        "chips_per_host": 4,
        "shapes": [{"topology": "4x4x8", "wrap": [True, True, True], "can_twist": True}],
        "gke": {
            "machine_type": "ct5p-hightpu-4t",
            "node_selectors": {
                "cloud.google.com/gke-tpu-accelerator": "tpu-v5p-slice",
                "cloud.google.com/gke-tpu-topology": "4x4x8",
            },
        },
    }
    table = tpuctl("types v5p-256").out
    assert all(fact in table for fact in ("12,160 GiB", "100 GB/s", "v2-alpha-tpuv5\n", "tpu-v5p-slice", "Sources:"))


@pytest.mark.parametrize("generation", GENERATIONS)
def test_what_it_says_of_a_type_is_what_assign_places_on(generation):
    for size in describe_types(generation)["types"][:9]:
        described = describe_types(size["name"])["type"]
        spellings = [(size["name"], None)]
        if described["gke"]:
            label, topology = described["gke"]["node_selectors"].values()
            spellings += [(label, topology), (described["gke"]["machine_type"], topology)]
        for spelling in spellings:
            (placed_on,) = find_slices(*spelling)
            found = (placed_on.accelerator_type, len(placed_on.hosts), len(placed_on.devices))
            assert found == (size["name"], size["hosts"], size["devices"])
        assert (described["gke"] is None) == (generation == "v2")


def test_a_type_that_there_is_not(tpuctl):
    assert "v5p-32, v5p-64" in tpuctl.fails(2, "types v5p-48")
    assert "tpu7x" in tpuctl.fails(2, "types tpu8t")
