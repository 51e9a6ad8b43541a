"""Reading a module: every form of a collective, and every way in which a file can be the wrong one."""

import gzip
import itertools
import math
import random
import re
from contextlib import suppress

import numpy
import pytest
from hypothesis import given, settings, strategies

from tests.support.command import ROOT
from tests.support.programs import collective, module
from tpuctl.core import InputError, read_program
from tpuctl.core.base.limits import MAX_GROUP_MEMBERS, MAX_PROGRAM_BYTES

EXAMPLE = (ROOT / "examples/step.hlo").read_text()
PAIRS = "replica_groups={{0,1},{2,3}}"
SIDES = strategies.lists(strategies.integers(1, 4), min_size=1, max_size=4).filter(lambda sides: math.prod(sides) > 1)


def totals(text):
    return [(each.kind, each.count, each.bytes) for each in read_program(text).collectives]


def groups_read(written, devices):
    collectives = read_program(module(devices, collective("all-gather", written))).collectives
    return {frozenset(group) for each in collectives for group in each.groups}


def as_sets(rows):
    return {frozenset(row) for row in rows.tolist() if len(row) > 1}


def computation(name, *instructions):
    body = "".join(f"  %{name}.{number} = {text}\n" for number, text in enumerate(instructions))
    return f"%{name} (p: f32[8]) -> f32[8] {{\n{body}}}\n"


def loop(body, trips):
    config = "" if trips is None else f', backend_config={{"known_trip_count":{{"n":"{trips}"}}}}'
    return f"f32[8] while(%p), condition=%stop, body=%{body}{config}"


STOP = computation("stop", "pred[] constant(false)")


@given(SIDES, strategies.data())
def test_an_iota_and_its_list_are_what_numpy_makes(sides, data):
    order = data.draw(strategies.permutations(range(len(sides))))
    devices = math.prod(sides)
    size = data.draw(strategies.sampled_from([size for size in range(1, devices + 1) if devices % size == 0]))
    rows = numpy.arange(devices).reshape(sides).transpose(order).reshape(-1, size)
    written = f"[{devices // size},{size}]<={sides}T({','.join(map(str, order))})"
    assert groups_read(written, devices) == groups_read(rows.tolist(), devices) == as_sets(rows)


@given(strategies.lists(SIDES.map(lambda sides: sides[:3]), min_size=1, max_size=2), strategies.data())
def test_parts_of_a_meshs_axes_are_what_numpy_makes(parts_by_axis, data):
    sides = list(itertools.chain(*parts_by_axis))
    names = [
        f"'a{axis}':({math.prod(parts[:at])}){part}" if len(parts) > 1 else f"'a{axis}'"
        for axis, parts in enumerate(parts_by_axis)
        for at, part in enumerate(parts)
    ]
    along = data.draw(strategies.lists(strategies.sampled_from(range(len(sides))), min_size=1, unique=True))
    ids, device_ids = list(range(math.prod(sides))), ""
    if data.draw(strategies.booleans()):
        random.Random(len(ids)).shuffle(ids)
        device_ids = f", device_ids=({','.join(map(str, ids))})"
    rows = numpy.moveaxis(numpy.reshape(ids, sides), along, range(-len(along), 0))
    axes = ",".join(f"'a{axis}'={math.prod(parts)}" for axis, parts in enumerate(parts_by_axis))
    written = f"mesh[{axes}]{device_ids} {{{','.join(names[at] for at in along)}}}"
    assert groups_read(written, len(ids)) == as_sets(rows.reshape(-1, math.prod(sides[at] for at in along)))


def test_no_groups_are_everyone_and_device_ids_may_be_an_iota():
    assert groups_read("{}", 4) == {frozenset(range(4))}
    assert groups_read("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", 4) == {frozenset({0, 2}), frozenset({1, 3})}


@given(strategies.lists(strategies.integers(0, 50), min_size=1, max_size=5), strategies.integers(1, 10**6))
def test_nested_loops_multiply(trips, size):
    before = STOP + computation("level0", collective("all-reduce", "{}", size))
    before += "".join(computation(f"level{at + 1}", loop(f"level{at}", count)) for at, count in enumerate(trips))
    text = module(4, f"f32[8] call(%p), to_apply=%level{len(trips)}", before=before)
    runs = math.prod(trips)
    assert totals(text) == ([("all-reduce", runs, runs * size)] if runs else [])


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ([f"bf16[8,128]{{1,0:T(8,128)(2,1)}} all-gather(%p), {PAIRS}"], ("all-gather", 1, 2048)),
        ([f"f32[4] reduce-scatter(%p), {PAIRS}"], ("reduce-scatter", 1, 32)),
        ([f"(f32[2], /*index=1*/s4[6], pred[3]) all-reduce(%p, %p, %p), {PAIRS}"], ("all-reduce", 1, 14)),
        ([f"(f8e4m3fn[8], f8e4m3fn[8]) all-to-all(%p, %p), {PAIRS}"], ("all-to-all", 1, 16)),
        ([f"f32[8] ragged-all-to-all(%p, %p, %p, %p, %p, %p), {PAIRS}"], ("ragged-all-to-all", 1, 32)),
        ([f"(f32[8], f32[16]) all-gather-start(%p), {PAIRS}", "f32[16] all-gather-done(%v0)"], ("all-gather", 1, 64)),
        ([f"f32[8] all-reduce-start(%p), {PAIRS}", "f32[8] all-reduce-done(%v0)"], ("all-reduce", 1, 32)),
        (
            [
                "(f32[8], f32[8], u32[]{:S(2)}, u32[]) collective-permute-start(%p), source_target_pairs={{0,1}}",
                "f32[8] collective-permute-done(%v0)",
            ],
            ("collective-permute", 1, 32),
        ),
        (
            ["((f32[8]), f32[16]) async-start(%p), calls=%inner", "f32[16] async-done(%v0), calls=%inner"],
            ("all-gather", 1, 64),
        ),
        (["f32[16] fusion(%p), kind=kCustom, calls=%inner"] * 2, ("all-gather", 2, 128)),
        (
            [f'f32[8] all-reduce(%p), metadata={{op_name=" all-gather(b), replica_groups={{}}"}}, {PAIRS}'],
            ("all-reduce", 1, 32),
        ),
    ],
)
def test_each_form_counts_once(instructions, expected):
    inner = computation("inner", f"f32[16] all-gather(%p), {PAIRS}")
    assert totals(module(4, *instructions, before=inner)) == [expected]


def test_a_fused_collective_that_is_written_in_three_computations_counts_once():
    gather = f"f32[16] all-gather(%p), {PAIRS}"
    parts = {
        "begin": [gather, 'f32[16] custom-call(%p), custom_call_target="AsyncCollectiveStart"'],
        "async_collective_fusion.1": [gather],
        "end": [gather, 'f32[16] custom-call(%p), custom_call_target="AsyncCollectiveDone"'],
    }
    fusions = (f"f32[16] fusion(%p), kind=kCustom, calls=%{name}" for name in parts)
    before = "".join(computation(name, *instructions) for name, instructions in parts.items())
    assert totals(module(4, *fusions, before=before)) == [("all-gather", 1, 64)]


@pytest.mark.parametrize(
    ("in_start", "in_done", "done_calls"),
    [(True, True, "end"), (True, False, "end"), (False, True, "end"), (True, True, "begin")],
)
def test_a_pair_of_asynchronous_fusions_counts_once_whichever_has_the_collective(in_start, in_done, done_calls):
    gather, idle = f"f32[16] all-gather(%p), channel_id=1, {PAIRS}", "f32[16] broadcast(%p)"
    before = computation("begin", gather if in_start else idle) + computation("end", gather if in_done else idle)
    fusions = (f"f32[16] fusion(%p), kind=kCustom, calls=%{name}" for name in ("begin", done_calls))
    text = module(4, *fusions, gather, before=before)
    text = text.replace("%v0 =", "%async-collective-start.3 =").replace("%v1 =", "%async-collective-done.3 =")
    assert totals(text) == [("all-gather", 2, 128)]


@pytest.mark.parametrize(
    ("name", "last", "call", "kind"),
    [
        ("all-reduce-scatter.2.clone.clone", "copy", "fusion(%p), kind=kCustom, calls", "reduce-scatter"),
        ("fused", "dynamic-slice", "fusion(%p), kind=kCustom, calls", "reduce-scatter"),
        ("fused", "copy", "fusion(%p), kind=kCustom, calls", "all-reduce"),
        ("called", "dynamic-slice", "call(%p), to_apply", "all-reduce"),
    ],
)
def test_a_fusion_that_keeps_a_slice_of_a_sum_is_a_reduce_scatter(name, last, call, kind):
    before = computation(name, f"f32[8] all-reduce(%p), {PAIRS}", f"f32[4] {last}(%{name}.0, %at)")
    before = before.replace(f"  %{name}.1", f"  ROOT %{name}.1")
    assert totals(module(4, f"f32[4] {call}=%{name}", before=before)) == [(kind, 1, 32)]


@pytest.mark.parametrize(
    ("instruction", "note"),
    [
        (loop("inner", None), "whose count is not a constant, so its body is counted once"),
        ("f32[8] conditional(%p, %p), branch_computations={%inner}", "branches of a conditional"),
        (f"f32[8] collective-broadcast(%p), {PAIRS}", r"leaves out each collective-broadcast .*of 32 bytes"),
        ("(f32[8], u32[], token[]) send(%p, %p), channel_id=2", "leaves out each send"),
        ('f32[8] custom-call(%p), backend_config={"has_communication":true}', "leaves out each communicating kernel"),
        (f"f32[8] ragged-all-to-all(%p), {PAIRS}", "timed as an even all-to-all"),
        ("f32[8] add(%p, %p)", "no collective to time"),
    ],
)
def test_what_is_assumed_or_left_out_is_said(instruction, note):
    text = module(4, instruction, before=STOP + computation("inner", collective("all-gather", "{}")))
    assert re.search(note, " ".join(read_program(text).notes))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("module @jit_step attributes {mhlo.num_partitions = 4} {\n  func.func @main() {\n", "not partitioned yet"),
        (module(4, 'f32[8] custom-call(%p), custom_call_target="Sharding"'), "not partitioned yet"),
        (module(4, "f32[8] add(%p, %p)").replace("is_scheduled=true, ", ""), "not partitioned yet"),
        ("some\nnotes", "not an XLA module"),
        (EXAMPLE * 2, "holds 2 modules"),
        (module(4, collective("all-gather", [[0, 4]])), "line 6: a group has partition 4"),
        (module(4, collective("all-gather", [[0, 1], [1, 2]])), "a partition twice"),
        (module(4, collective("all-gather", "[2,4]<=[4]")), "do not hold 4 partitions"),
        (module(4, collective("all-gather", "[1,999999999]<=[999999999]")), "but the module has 4"),
        (module(4, collective("all-gather", "mesh['a'=4] {'b'}")), "not an axis of their mesh"),
        (module(4, collective("all-gather", "ring(4)")), "no form that tpuctl knows"),
        (module(4, collective("collective-permute", [[0, 1, 2]])), "not a list of pairs"),
        (module(4, f"f32[?] all-gather(%p), {PAIRS}"), "is not known"),
        (module(10**9), "the limit is from 1 to 131,072"),
        (module(4, "f32[8] call(%p), to_apply=%a", before=computation("a", "f32[8] call(%p), to_apply=%a")), "itself"),
    ],
)
def test_a_wrong_module_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_program(text)


@given(strategies.integers(EXAMPLE.index("\n") + 1, EXAMPLE.rindex("}")))
def test_a_module_cut_anywhere_is_refused(length):
    with pytest.raises(InputError, match="cut short"):
        read_program(EXAMPLE[:length])


@settings(max_examples=150)
@given(strategies.data())
def test_damage_to_a_collective_gives_a_program_or_an_error(data):
    line = data.draw(strategies.sampled_from(list(re.finditer(r"(?m)^.*(replica_groups|while\().*", EXAMPLE))))
    start = data.draw(strategies.integers(line.start(), line.end()))
    damage = data.draw(strategies.text("{}[](),:='\"%<T019 \n", max_size=4))
    with suppress(InputError):
        program = read_program(EXAMPLE[:start] + damage + EXAMPLE[start + data.draw(strategies.integers(0, 6)) :])
        assert all(0 <= member < 64 for each in program.collectives for group in each.groups for member in group)


def test_a_file_reads_the_same_however_it_was_saved(tpuctl):
    clean = read_program(EXAMPLE).collectives
    assert [(each.kind, each.count) for each in clean] == [("all-gather", 128), ("all-reduce", 32), ("all-reduce", 64)]
    for content in (
        EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        gzip.compress(EXAMPLE.encode()),
        f"compiling...\n{EXAMPLE}done\n",
        EXAMPLE.replace("%", ""),
    ):
        assert read_program(tpuctl.write("step.hlo", content)).collectives == clean


def test_input_past_a_limit_is_refused(tpuctl):
    megabyte = gzip.compress(bytes(1 << 20))
    with pytest.raises(InputError, match="256 MiB"):
        read_program(tpuctl.write("step.hlo.gz", megabyte * (MAX_PROGRAM_BYTES // (1 << 20) + 1)))
    devices = 100_000
    many = (collective("all-gather", [[0, other]]) for other in range(1, MAX_GROUP_MEMBERS // devices + 3))
    with pytest.raises(InputError, match="limit of 4,000,000 members"):
        read_program(module(devices, *many))
