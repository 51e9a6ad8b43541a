"""`--sync` and `--setup`."""

import os
import shutil

import pytest

from tests.support.workers import bash, by_rank

NAMES = ["a b", "-rf", "new\nline", "$(touch marker)", "é", "\udcff", "*", "deep/" * 30 + "file"]


def contents(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.is_file() and (path.read_bytes(), path.stat().st_mode))
        for path in folder.rglob("*")
    }


def copy_on(worker):
    return worker.home / "tpuctl-work/code"


def test_the_copy_is_the_folder_without_what_git_ignores(tpuctl, pod):
    for name in NAMES:
        tpuctl.write(f"code/{name}", os.fsencode(name))
    tpuctl.write("code/.gitignore", "*.log\n")
    tpuctl.write("code/go.sh", "#!/bin/sh\npwd\n").chmod(0o750)
    code = tpuctl.folder / "code"
    (code / "empty").mkdir()
    (code / "link").symlink_to("../outside")
    wanted = contents(code)
    tpuctl.write("code/deep/big.log", "ignored")
    tpuctl.write("code/.git/config", "never")
    os.mkfifo(code / "fifo")
    result = tpuctl("run train --sync code/ -- ./go.sh")
    assert by_rank(result.out) == {rank: [str(copy_on(worker))] for rank, worker in enumerate(pod.workers)}
    assert [contents(copy_on(worker)) for worker in pod.workers] == [wanted] * 2
    assert tpuctl("run train --sync code -- true").err == ""


def test_only_changes_are_sent_and_only_earlier_copies_are_deleted(tpuctl, pod):
    for name in ("same", "edited", "tampered", "gone", "old/gone", "kept/gone", "file", "folder/x"):
        tpuctl.write(f"code/{name}", "one")
    code = tpuctl.folder / "code"
    tpuctl(
        "run train --sync code", bash("touch checkpoint kept/result; [ $TPUCTL_RANK = 0 ] || echo -n two > tampered")
    )
    before = (code / "edited").stat().st_mtime_ns
    os.utime(tpuctl.write("code/edited", "two"), ns=(before + 1000, before + 1000))
    for name in ("old", "kept", "folder"):
        shutil.rmtree(code / name)
    (code / "gone").unlink()
    (code / "file").unlink()
    tpuctl.write("code/file/now-a-folder", "")
    tpuctl.write("code/folder", "now a file")
    said = tpuctl("run train --sync code -- true").err
    assert "copying 3 files" in said and "copying 4 files" in said
    for worker in pod.workers:
        found = contents(copy_on(worker))
        assert found.keys() - contents(code).keys() == {"checkpoint", "kept", "kept/result"}
        assert contents(code).items() <= found.items()


def test_nothing_outside_the_folder_is_deleted_or_written(tpuctl, pod):
    for name in ("data/precious", "lib/module", "lib/same"):
        tpuctl.write(f"code/{name}", "ours")
    tpuctl("run train --sync code", bash("mv data lib ~ && ln -s ~/data ~/lib ."))
    shutil.rmtree(tpuctl.folder / "code/data")
    tpuctl.write("code/lib/module", "newer")
    tpuctl("run train --sync code -- true")
    assert pod.files("data/precious") == pod.files("lib/module") == ["ours"] * 2
    assert contents(copy_on(pod.workers[0])) == contents(tpuctl.folder / "code")


def test_the_home_can_be_the_working_folder(tpuctl, pod):
    tpuctl.write("code/a", "a")
    tpuctl("run train --sync code --workdir ~ -- cp a theirs")
    (tpuctl.folder / "code/a").unlink()
    tpuctl("run train --sync code --workdir . -- true")
    assert (pod.files("a"), pod.files("theirs")) == ([None] * 2, ["a"] * 2)


def test_a_failed_copy_starts_nothing_and_none_of_it_is_taken_for_commands(tpuctl, pod):
    tpuctl.write("code/x\ntouch marker\n", os.urandom(500_000))
    (copy_on(pod.workers[1]) / "x\ntouch marker\n/in-the-way").mkdir(parents=True)
    assert "failed on rank 1 " in tpuctl.fails(9, "run train --sync code -- touch marker")
    assert not list(pod.folder.rglob("marker"))


def test_setup_runs_once_for_each_tpu_and_content(tpuctl, cloud, pod):
    tpuctl.write("code/needs", "x")
    line = "run train --sync code --setup setup.sh --env A=a --workdir w -- sh -c", ["echo job >> ~/log"]
    script = 'echo "$(cat needs)$A$TPUCTL_RANK" >> ~/log; echo installed\n'
    tpuctl.write("setup.sh", script)
    assert sorted(tpuctl(*line).lines) == ["[0] installed", "[1] installed"]
    tpuctl.write("setup.sh", f"\ufeff{script}".replace("\n", "\r\n"))  # the same script, saved on Windows
    assert tpuctl(*line).out == ""
    cloud.add(pod.node(id="5678"))
    tpuctl(*line)
    tpuctl.write("setup.sh", "#!/usr/bin/awk -f\nBEGIN { print 6 * 7 }")
    assert "[1] 42" in tpuctl(*line).lines
    assert pod.files("log")[1].split() == ["xa1", "job", "job", "xa1", "job", "job"]


@pytest.mark.parametrize("options", ["--keep-going", "--keep-going --detach"])
def test_a_failed_setup_starts_no_job_and_is_tried_again(tpuctl, pod, options):
    tpuctl.write("setup.sh", "echo ran >> log; [ $TPUCTL_RANK = 0 ] || [ -e mended ]")
    assert "the setup setup.sh failed first on rank 1 " in tpuctl.fails(
        9, f"run train {options} --setup setup.sh -- touch job"
    )
    assert pod.files("job") == [None, None]
    (pod.workers[1].home / "mended").touch()
    tpuctl("run train --setup setup.sh -- true")
    assert pod.files("log") == ["ran\n", "ran\nran\n"]
