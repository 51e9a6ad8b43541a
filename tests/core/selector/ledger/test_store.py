"""The ledger as a file that users share, and that things happen to."""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.leases import SELECT, running, states, status
from tpuctl.core import OrdinalSelector
from tpuctl.core.selector.pool import Pool

# Everything is imported first, because the interpreter may be in a folder that only root can read.
AS_USER = """
import os, pkgutil, pwd, shlex, signal, sys, tpuctl
for module in pkgutil.walk_packages(tpuctl.__path__, "tpuctl."):
    if any(part in module.name for part in ("selector", "host", "render", "stated")):
        __import__(module.name)
import difflib, locale, tpuctl.cli.main
os.umask(0o077)
os.setgroups([])
os.setgid(int(sys.argv[1]))
os.setuid(int(sys.argv.pop(1)))
tpuctl.cli.main.main()
"""


@pytest.fixture
def ledger(tpuctl):
    tpuctl(f"{SELECT} --label first-lease")
    return tpuctl.folder / "state/ledger.sqlite"


def rewrite_entries(**changes):
    with Pool().ledger.transaction(5, write=True) as transaction:
        for entry in list(transaction.entries.values()):
            transaction.put(entry._replace(**{name: change(entry) for name, change in changes.items()}))


@pytest.mark.skipif(os.getuid() != 0, reason="becoming other users needs root")
@pytest.mark.parametrize("folder", ["tpuctl", "."], ids=["in a folder of its own", "in a sticky one"])
def test_two_users(tpuctl, folder):
    def run(uid, command):
        env = {"TPUCTL_STATE_DIR": f"{shared}/{folder}", "TPUCTL_SYSROOT": shared, "HOME": shared}
        return tpuctl.program(sys.executable, "-c", AS_USER, uid, *command.split(), env=env)

    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o1777)
        assert [run(uid, SELECT).out for uid in (60001, 60002)] == ["0\n", "1\n"]
        refused = run(60002, "release-core --request 1")
        assert refused.code == 4 and "60001" in refused.err
        assert run(0, "release-core --ordinal 0").code == 4
        assert run(60001, f"{SELECT} -- /bin/true").code == 0
        assert run(60002, "release-core --request 1 --force").code == 0
        assert run(60002, f"{SELECT} --cores-per-replica 2").out == "2\n"


def test_a_reused_pid_does_not_keep_a_lease(tpuctl):
    tpuctl(f"{SELECT} --owner {os.getpid()}")
    assert states(tpuctl)[0] == "leased"
    rewrite_entries(process=lambda entry: entry.process._replace(started=entry.process.started - 1))
    assert states(tpuctl)[0] == "free"


def test_a_reboot_ends_every_lease(tpuctl, ledger):
    tpuctl(f"{SELECT} --owner {os.getpid()}")
    rewrite_entries(boot=lambda entry: "an earlier boot")
    assert tpuctl(f"{SELECT} --cores-per-replica 4 --no-wait -o json").json["request_id"] == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: b"not a database" * 100,
        lambda content: content[:4096] + bytes(4096) + content[8192:],
        lambda content: content.replace(b"first-lease", b"other-lease"),
    ],
    ids=["emptied", "cut", "replaced", "a page lost", "a row changed"],
)
def test_damage_is_an_error_and_never_a_grant(tpuctl, ledger, damage):
    damaged = damage(ledger.read_bytes())
    ledger.write_bytes(damaged)
    assert "damaged" in tpuctl.fails(1, SELECT)
    assert "damaged" in tpuctl.fails(125, f"{SELECT} -- true")
    assert ledger.read_bytes() == damaged


def test_a_later_format(tpuctl, ledger):
    with closing(sqlite3.connect(ledger)) as connection:
        connection.execute("PRAGMA user_version = 2")
    assert "Upgrade" in tpuctl.fails(1, "cores")


def test_a_full_disk(tpuctl, ledger):
    full = tpuctl.program("sh", "-c", f"ulimit -f 0; tpuctl {SELECT}")
    assert (full.code, full.out) == (1, "") and "full disk" in full.err
    assert tpuctl(SELECT).out == "1\n"


def test_a_kill_in_the_middle_of_a_write(tpuctl, ledger):
    script = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")
connection.execute("DELETE FROM requests")
connection.execute("INSERT INTO facts VALUES ('spilled to the file', zeroblob(1000000))")
os.kill(os.getpid(), 9)
"""
    tpuctl.program(sys.executable, "-c", script, ledger)
    assert Path(f"{ledger}-journal").exists()
    assert tpuctl(SELECT).out == "1\n"


@pytest.mark.parametrize("name", ["ledger.sqlite", "ledger.sqlite-journal", "ledger.sqlite.new", "1.job"])
@pytest.mark.parametrize("plant", [os.symlink, os.link])
def test_no_planted_link_is_followed(tpuctl, name, plant):
    victim = tpuctl.write("victim", "precious")
    (tpuctl.folder / "state").mkdir()
    plant(victim, tpuctl.folder / "state" / name)
    tpuctl(f"{SELECT} -- true", code=125 if name == "ledger.sqlite" else 0)
    assert victim.read_text() == "precious" and victim.stat().st_mode & 0o002 == 0


def test_the_folder_is_not_a_link_either(tpuctl):
    (tpuctl.folder / "state").symlink_to(tpuctl.folder / "home")
    assert "symbolic link" in tpuctl.fails(1, SELECT)
    assert list((tpuctl.folder / "home").iterdir()) == []


def test_no_argument_variable_or_key_is_stored(tpuctl):
    running(tpuctl, "--key hidden-key", "echo started; cat # hidden-argument", env={"TOKEN": "hidden-value"})
    assert not any(b"hidden" in path.read_bytes() for path in (tpuctl.folder / "state").iterdir())


def test_it_stays_bounded(tpuctl, ledger, monkeypatch):
    monkeypatch.setattr("tpuctl.core.selector.ledger.transaction.MAX_LEDGER_KEYS", 16)
    for _ in range(3):
        tpuctl(f"{SELECT} -- true")
    with closing(OrdinalSelector(state_dir=ledger.parent)) as selector:
        for key in range(26):
            selector.dequeue(*selector.get_ordinal(key))
    with closing(sqlite3.connect(ledger)) as connection:
        rows = [connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("requests", "keys")]
    assert rows == [1, 16]
    assert sorted(os.listdir(ledger.parent)) == ["creation.lock", "ledger.spare", "ledger.sqlite"]
    assert status(tpuctl)["counts"]["granted"] == 30


def test_releasing_a_shared_core_ends_your_own_request_and_not_an_older_one(tpuctl):
    tpuctl(f"{SELECT} --shared --ordinal 0")
    rewrite_entries(uid=lambda entry: entry.uid + 1)
    tpuctl(f"{SELECT} --shared --ordinal 0")
    tpuctl("release-core --ordinal 0")
    assert [holder["request_id"] for holder in status(tpuctl)["chips"][0]["holders"]] == [1]
