"""No value makes the ledger unreadable, and a ledger that the first release left so can be repaired."""

import enum
import sqlite3
import sys
from contextlib import closing
from fractions import Fraction

import pytest

from tests.support.leases import SELECT, states, status
from tests.support.releases import FIRST_RELEASE, format_1_checksum, install_ledger, recorded_boot, stored_checksum
from tpuctl.core import CoreRequest, Cores, InputError, OrdinalSelector

Size = enum.IntEnum("Size", "ONE TWO")
# A lease ends with its boot, and these ledgers cannot be edited, so the command is told that it is still that boot.
IN_BOOT = """
import sys, tpuctl.cli.main, tpuctl.core.host.processes as processes
boot = sys.argv.pop(1)
processes.boot_id = lambda: boot
tpuctl.cli.main.main()
"""


class ForeignInteger(bytes):
    """Like a NumPy integer, it is no int, and SQLite takes it for a blob."""

    def __index__(self):
        return self[0]


@pytest.mark.parametrize("two", [8 / 4, Size.TWO, ForeignInteger([2]), Fraction(2)], ids=repr)
def test_any_kind_of_whole_number_is_a_lease(tpuctl, two):
    assert Cores("v6e-4").acquire(CoreRequest(cores_per_replica=two, ordinal=two)).chips == (2, 3)
    assert states(tpuctl) == ["free", "free", "leased", "leased"]


@pytest.mark.parametrize("parameter", ["cores_per_replica", "ordinal", "owner"])
@pytest.mark.parametrize("value", [True, 1.5, "2", float("nan"), float("inf")])
def test_anything_else_is_refused_by_name(parameter, value):
    with pytest.raises(InputError, match=parameter):
        CoreRequest(**{parameter: value})


def test_a_clock_that_gives_floats(tpuctl):
    selector = OrdinalSelector(accelerator_type="v6e-4", state_dir=tpuctl.folder / "state", clock=lambda: 12.0)
    with closing(selector), selector.select():
        assert states(tpuctl)[0] == "shared"


def test_a_label_reads_the_same_in_an_ascii_locale(tpuctl):
    tpuctl(f"{SELECT} --label café")
    assert "café" in tpuctl("cores", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}).out


def in_recorded_boot(tpuctl, name):
    ledger = install_ledger(tpuctl, FIRST_RELEASE / f"ledger-after-{name}.sqlite")
    boot = recorded_boot(ledger)
    return ledger, lambda command: tpuctl.program(sys.executable, "-c", IN_BOOT, boot, *command.split())


@pytest.mark.parametrize(
    ("name", "chips", "next_ordinal"),
    [("float", [2, 3], 1), ("numpy", [2, 3], 1), ("bool", [1], 2), ("enum", [2, 3], 1)],
)
def test_a_ledger_that_the_first_release_left_unreadable_is_repaired_with_its_leases(tpuctl, name, chips, next_ordinal):
    ledger, run = in_recorded_boot(tpuctl, name)
    assert "tpuctl cores --repair" in run("select-core").err
    holders = {chip["chip"]: each for chip in run("cores --repair -o json").json["chips"] for each in chip["holders"]}
    assert {chip: holder["request_id"] for chip, holder in holders.items()} == {0: 1} | dict.fromkeys(chips, 2)
    assert holders[chips[0]]["cores_per_replica"] == len(chips)
    assert run("select-core --no-wait").out == f"{next_ordinal}\n"
    with closing(sqlite3.connect(ledger)) as connection:
        assert format_1_checksum(connection) == stored_checksum(connection)
        assert connection.execute("SELECT DISTINCT typeof(cores) FROM requests").fetchall() == [("integer",)]


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM requests WHERE id = 1",
        "UPDATE requests SET first_core = 0",
        "UPDATE requests SET first_core = NULL WHERE id = 1",
        "UPDATE requests SET core_count = 1",
        "UPDATE requests SET cores = 'two'",
    ],
)
def test_a_repair_never_hides_a_lost_or_doubled_lease(tpuctl, damage):
    for _ in range(2):
        tpuctl(f"{SELECT} --cores-per-replica 2")
    assert tpuctl("cores --repair -o json").json["counts"] == status(tpuctl)["counts"]
    with closing(sqlite3.connect(tpuctl.folder / "state/ledger.sqlite")) as connection, connection:
        connection.execute(damage)
    error = tpuctl.fails(1, "cores --repair")
    assert "damaged" in error and "--repair" not in error
