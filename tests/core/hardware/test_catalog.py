import re

import pytest

from tests.support.command import recorded
from tpuctl.core import find_slices


@pytest.mark.parametrize("row", recorded("slices.jsonl"), ids=lambda row: f"{row['type']} {row['topology']}")
def test_numbering_is_libtpus(row):
    (part,) = find_slices(row["type"], row["topology"])
    assert [[d.id, d.host, d.ordinal, *d.position] for d in part.devices] == sorted(row["devices"])


@pytest.mark.parametrize(
    ("options", "name", "topology", "wrap", "hosts"),
    [
        ("-t V5E-8", "v5litepod-8", "2x4", [False, False], 1),
        ("-t v5litepod-128", "v5litepod-128", "8x16", [False, True], 32),
        ("-t v3-1024", "v3-1024", "16x32", [False, True], 128),
        ("-t v4-64", "v4-64", "2x4x4", [False] * 3, 8),
        ("-t v5p-1024", "v5p-1024", "8x8x8", [True] * 3, 128),
        ("-t v5p --topology 4X4X32", "v5p-1024", "4x4x32", [True] * 3, 128),
        ("-t v4-256 --topology 4x4x8_twisted", "v4-256", "4x4x8_twisted", [False, False, True], 32),
        ("-t v6e-4x4", "v6e-16", "4x4", [False] * 2, 4),
        ("-t tpu7x-4x4x4", "tpu7x-128", "4x4x4", [True] * 3, 16),
        ("-t v5p-4x4x8 --topology 4x4x8_twisted", "v5p-256", "4x4x8_twisted", [False, False, True], 32),
        ("-t v5litepod-2x8", "v5litepod-16", "2x8", [False] * 2, 4),
        ("-t v6e-16 --topology 2x8", "v6e-16", "2x8", [False] * 2, 4),
        ("-t tpu-v3-8", "v3-8", "2x2", [False] * 2, 1),
        ("-t tpu-v5litepod-8", "v5litepod-8", "2x4", [False] * 2, 1),
        ("-t v7x-8", "tpu7x-8", "2x2x1", [False] * 3, 1),
        ("-t v5lite-4", "v5litepod-4", "2x2", [False] * 2, 1),
        ("-t TPU-V6E --topology 4x8", "v6e-32", "4x8", [False] * 2, 8),
        ("-t TPU-v4-16-head", "v4-16", "2x2x2", [False] * 3, 2),
        ("-t tpuv5:2x2x2", "v5p-16", "2x2x2", [False] * 3, 2),
        ("-t tpu-v6e-slice --topology 16x16", "v6e-256", "16x16", [True] * 2, 64),
        ("-t tpu-v5-lite-podslice --topology 2x4", "v5litepod-8", "2x4", [False] * 2, 1),
        ("-t ct6e-standard-4t --topology 2x4", "v6e-8", "2x4", [False] * 2, 2),
        ("-t ct6e-standard-8t", "v6e-8", "2x4", [False] * 2, 1),
        ("-t tpu7x-standard-4t --topology 2x2x2", "tpu7x-16", "2x2x2", [False] * 3, 2),
        ("-t tpu7x-2", "tpu7x-2", "1x1x1", [False] * 3, 1),
    ],
)
def test_types_and_shapes(tpuctl, options, name, topology, wrap, hosts):
    described = tpuctl(f"assign {options} -o json").json["slice"]
    assert [described[key] for key in ("accelerator_type", "topology", "wrap", "hosts")] == [
        name,
        topology,
        wrap,
        hosts,
    ]


@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        ("-t v5p-48", "v5p-32, v5p-64"),
        ("-t v6e-512", "v6e-256"),
        ("-t v5pp-128", "Did you mean v5p-128?"),
        ("-t v5p-256 --topology 2x8x8", "4x4x8"),
        ("-t v6e-16 --topology 1x16", "2x8"),
        ("-t v5p-128 --topology 4x4x4_twisted", "4x4x8"),
        ("-t tpu-v3-9", "v3-8, v3-32"),
        ("-t v5-8", "Did you mean v5e-8 or v5p-8?"),
        ("-t v6e-4x4 --topology 8x8", "has the shape 4x4"),
        ("-t v6e-3x3", "2x4"),
        ("-t ct6e-standard-8t --topology 4x4", "tpuctl types v6e-4x4"),
        ("-t tpu-v6e-slice", "--topology"),
        ("--topology 4x4", "needs a generation"),
        ("-t v4 --topology 99999x99999x99999", "limit"),
    ],
)
def test_an_impossible_slice_names_real_ones(tpuctl, options, nearest):
    assert nearest in tpuctl.fails(2, f"assign {options}")


@pytest.mark.parametrize(
    ("typed", "suggested"),
    [("tpuu-v3-8", ["v3-8"]), ("v6-16", ["v6e-16"]), ("v8-8", []), ("tpu8t-384", []), ("v6p-384", []), ("a100-8", [])],
)
def test_a_hint_never_crosses_generations(tpuctl, typed, suggested):
    hint = tpuctl.fails(2, f"assign -t {typed}").splitlines()[-1]
    assert re.findall(r"\w+-\d+", hint) == suggested
