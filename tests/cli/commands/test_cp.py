import io
import os
import tarfile

import pytest

from tests.core.ssh.test_sync import NAMES, contents
from tests.support.command import wait_until, write_script

LARGE = 12 << 20


def put(worker, name, content):
    (path := worker.home / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_a_folder_goes_to_every_worker_and_comes_back_from_each(tpuctl, pod):
    for name in (*NAMES, "back\\slash", "empty file"):
        tpuctl.write(f"data/{name}", os.fsencode(name) * (name != "empty file"))
    tpuctl.write("data/large", os.urandom(LARGE)).chmod(0o750)
    data = tpuctl.folder / "data"
    (data / "empty").mkdir()
    (data / "deep/latest").symlink_to("../a b")
    assert "copying 12 files (12.6 MB) to ~ on ranks 0-1" in tpuctl("cp data train:").err
    assert [contents(worker.home / "data") for worker in pod.workers] == [contents(data)] * 2
    put(pod.workers[1], "data/a b", "its own")
    assert tpuctl("cp -r train:data got").out == ""
    assert contents(tpuctl.folder / "got/0/data") == contents(data)
    assert contents(tpuctl.folder / "got/1/data") == contents(pod.workers[1].home / "data") != contents(data)
    assert (tpuctl.folder / "got/0/data/large").stat().st_mtime_ns == (data / "large").stat().st_mtime_ns


def test_it_is_spelled_as_scp_is(tpuctl, pod):
    for name in ("a", "dir/b", "dir/c:d"):
        tpuctl.write(name, name)
    for line in ("a train:renamed", "a dir/c:d train:new", "dir train:other", "dir/. train:~/flat", "a train:x/y/"):
        tpuctl("cp --workers 1", line)
    found = {name for name, content in contents(pod.workers[1].home).items() if content}
    assert found == {"renamed", "new/a", "new/c:d", "other/b", "other/c:d", "flat/b", "flat/c:d", "x/y/a"}
    (tpuctl.folder / "got").mkdir()
    absolute = f"projects/demo/locations/us-east5-a/nodes/train:{pod.workers[1].home}/renamed got"
    for line in ("train:renamed got/file", "train:other got/folder", "train:new/* got/matches", absolute):
        tpuctl("cp --workers 1", line)
    found = {name for name, content in contents(tpuctl.folder / "got").items() if content}
    assert found == {"file", "folder/b", "folder/c:d", "matches/a", "matches/c:d", "renamed"}
    assert contents(pod.workers[0].home) == {}


def test_a_file_that_only_looks_the_same_is_copied(tpuctl, pod):
    for rank, worker in enumerate(pod.workers):
        os.utime(put(worker, "loss", f"0.{rank}"), (5, 5))
    for rank in range(2):
        tpuctl(f"cp train:loss . --workers {rank}")
    tpuctl("cp loss train:")
    assert (tpuctl.folder / "loss").read_text() == "0.1" and pod.files("loss") == ["0.1"] * 2


def test_mistakes(tpuctl, pod):
    tpuctl.write("a/same", "")
    tpuctl.write("b/same", "")
    put(pod.workers[0], "a/same", "one")
    put(pod.workers[0], "b/same", "two")
    assert "there is no a/same on rank 1" in tpuctl("cp train:a/same got").err
    assert "there is no $(touch marker) on ranks 0-1" in tpuctl.fails(3, "cp", ["train:$(touch marker)"], "got")
    assert "would both be copied to same" in tpuctl.fails(2, "cp train:*/same other")
    assert "would both be copied to same" in tpuctl.fails(2, "cp a/same b/same train:")
    assert "absent is not a file" in tpuctl.fails(2, "cp absent train:")
    assert "cannot write a/same/0" in tpuctl.fails(1, "cp train:a a/same")
    for folder in (tpuctl.folder, pod.workers[0].home):
        os.mkfifo(folder / "pipe")
    for line in (
        "a/same train:pipe",
        "train:a/same pipe --workers 0",
        "a b",
        "train:a train:b",
        "train:a b c",
        "train:a other:a b",
    ):
        tpuctl.fails(2, "cp", line)
    assert not list(pod.folder.rglob("marker")) and not (tpuctl.folder / "other").exists()


def test_a_full_disk_there_leaves_the_old_file(tpuctl, pod):
    pod.give_small_disk(1, "1m")
    tpuctl.write("large", "old")
    tpuctl("cp large train:")
    tpuctl.write("large", b"\ntouch marker\n" * (1 << 20))
    assert "No space left on device" in tpuctl.fails(9, "cp large train:")
    assert tpuctl("ssh train --worker 1", ["--", "sh", "-c", "cd; cat large; ls -A"]).out == "oldlarge\n"


@pytest.mark.parametrize("line", ["cp large train:", "cp train:large got"])
def test_it_goes_on_from_where_a_connection_was_lost(tpuctl, pod, relay, line):
    content, is_upload = os.urandom(LARGE), line.endswith(":")
    tpuctl.write("large", content) if is_upload else put(pod.workers[0], "large", content)
    relay.cut_after(LARGE * 3 // 4)
    assert "lost the connection to rank 0 while copying" in tpuctl(line, "--workers 0").err
    folder, name = (pod.workers[0].home, "large") if is_upload else (tpuctl.folder, "got")
    assert (folder / name).read_bytes() == content and not list(folder.glob(".tpuctl-*"))
    assert relay.carried < LARGE * 1.5


def test_a_later_call_goes_on_too_unless_the_file_has_changed(tpuctl, pod, relay):
    for changes in (False, True):
        content = put(pod.workers[0], "large", os.urandom(LARGE)).read_bytes()
        relay.cut_after(LARGE * 3 // 4, stays_down=True)
        killed = tpuctl.start("cp train:large . --workers 0")
        assert any("lost the connection" in line for line in killed.stderr)
        killed.kill()
        wait_until(lambda: not pod.connections())
        content = put(pod.workers[0], "large", content[::-1] if changes else content).read_bytes()
        relay.restore()
        before = relay.carried
        tpuctl("cp train:large . --workers 0")
        assert (tpuctl.folder / "large").read_bytes() == content and (relay.carried - before > LARGE) == changes


def test_no_link_leads_out_of_the_destination(tpuctl, pod):
    outside, home = tpuctl.write("outside/precious", "ours").parent, pod.workers[0].home
    put(pod.workers[0], "out/d/file", "")
    for name, target in {"absolute": outside, "up": "../../../outside", "d/top": "..", "chain": "d/top/../.."}.items():
        (home / "out" / name).symlink_to(target)
    assert "links that lead out of what was copied are left out" in tpuctl("cp train:out got").err
    assert [name for name, content in contents(tpuctl.folder / "got").items() if isinstance(content, str)] == [
        "0/out/d/top"
    ]
    (tpuctl.folder / "got/0/out/ours").symlink_to(outside)
    (tpuctl.folder / "got/0/out/file").symlink_to(outside / "precious")
    put(pod.workers[0], "out/file", "theirs")
    tpuctl("cp train:out got")
    put(pod.workers[0], "out/ours/precious", "theirs")
    assert "is a link or a file, and the worker has a folder there" in tpuctl.fails(1, "cp train:out got")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("precious", "ours")]


@pytest.mark.parametrize(
    ("listed", "packed"),
    [
        (["./out/../../1/marker"], None),
        (["./out//marker"], None),
        (["./.bashrc"], None),
        (["./out/a"], "./out/../../1/marker"),
    ],
)
def test_a_name_that_was_not_asked_for_is_refused(tpuctl, pod, listed, packed):
    worker = pod.workers[0]
    put(worker, "out/a", "a")
    put(worker, "listing", "d 755 0 1 1 ./out\0\0" + "".join(f"f 644 1 1 1 {name}\0\0" for name in listed))
    with tarfile.open(worker.home / "archive", "w", format=tarfile.GNU_FORMAT) as archive:
        (member := tarfile.TarInfo(packed or listed[0])).size = 1
        archive.addfile(member, io.BytesIO(b"x"))
    write_script(worker.folder / "bin/find", "cat ~/listing")
    write_script(worker.folder / "bin/tar", "cat > /dev/null; cat ~/archive")
    tpuctl.fails(9, "cp train:out got")
    assert not [path for path in (tpuctl.folder / "got").rglob("*") if path.is_file()]
