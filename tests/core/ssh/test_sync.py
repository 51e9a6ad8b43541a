"""`--sync`."""

import os
import re
import shutil

from tests.support.command import wait_until, write_script
from tests.support.workers import KILL_THE_SHELL, bash, by_rank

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
    assert set(NAMES) < set(tpuctl("run train --sync code --dry-run -- true").json["sync"][0]["send"])
    result = tpuctl("run train --sync code/ -- ./go.sh")
    assert by_rank(result.out) == {rank: [str(copy_on(worker))] for rank, worker in enumerate(pod.workers)}
    assert [contents(copy_on(worker)) for worker in pod.workers] == [wanted] * 2
    assert tpuctl("run train --sync code -- true").err == ""


def test_only_changes_are_sent_and_only_earlier_copies_are_deleted(tpuctl, pod):
    for name in ("same", "touched", "edited", "removed there", "gone", "old/gone", "kept/gone", "file", "folder/x"):
        tpuctl.write(f"code/{name}", "one")
    code = tpuctl.folder / "code"
    tpuctl("run train --sync code", bash("touch checkpoint kept/result; [ $TPUCTL_RANK = 0 ] || rm 'removed there'"))
    before = (code / "edited").stat().st_mtime_ns
    os.utime(tpuctl.write("code/edited", "two"), ns=(before + 1000, before + 1000))
    os.utime(code / "touched", (5, 5))
    (code / "same").chmod(0o700)
    for name in ("old", "kept", "folder"):
        shutil.rmtree(code / name)
    (code / "gone").unlink()
    (code / "file").unlink()
    tpuctl.write("code/file/now-a-folder", "")
    tpuctl.write("code/folder", "now a file")
    (plan, other) = tpuctl("run train --sync code --dry-run -- true").json["sync"]
    assert (
        plan["send"] == ["edited", "file", "file/now-a-folder", "folder", "same"] and "removed there" in other["send"]
    )
    said = tpuctl("run train --sync code -- true").err
    assert "copying 5 files" in said and "copying 6 files" in said and "changed" not in said
    for worker in pod.workers:
        found = contents(copy_on(worker))
        assert found.keys() - contents(code).keys() == {"checkpoint", "kept", "kept/result"}
        assert contents(code).items() <= found.items()
    assert tpuctl("run train --sync code -- true").err == ""


def test_what_a_worker_wrote_stays_or_is_set_aside(tpuctl, pod):
    names = ("only-there", "both", "gone-here", "same-size-and-time", "checked-out-again")
    for name in names:
        tpuctl.write(f"code/{name}", "ours\n")
    line = "touch -r same-size-and-time then; echo job! > same-size-and-time; touch -r then same-size-and-time; "
    line += "for each in only-there both gone-here checked-out-again new-on-both; do echo job >> $each; done"
    tpuctl("run train --sync code --workers 1", bash(line))
    for name in ("both", "new-on-both", "same-size-and-time"):
        tpuctl.write(f"code/{name}", "newer\n")
    tpuctl.write("code/checked-out-again", "ours\n")
    (tpuctl.folder / "code/gone-here").unlink()
    before = contents(pod.folder / "w0/home"), contents(pod.folder / "w1/home")
    fresh, plan = tpuctl("run train --sync code --dry-run -- touch marker").json["sync"]
    both, kept = ["both", "new-on-both", "same-size-and-time"], ["checked-out-again", "gone-here", "only-there"]
    assert plan == {
        "ranks": [1],
        "folder": "~/tpuctl-work/code",
        "keep": kept,
        "send": both,
        "set_aside": both,
        "delete": [],
    }
    assert len(fresh["send"]) == 5 and before == (contents(pod.folder / "w0/home"), contents(pod.folder / "w1/home"))

    said = tpuctl("run train --sync code -- true").err
    assert f"what changed only on rank 1 stays: {', '.join(kept)}" in said and "is kept there as both.worker-" in said
    found = {re.sub(r"-\d+-\d+$", "", path.name): path.read_text() for path in copy_on(pod.workers[1]).iterdir()}
    assert found == {
        **dict.fromkeys(both, "newer\n"),
        **dict.fromkeys([*kept, "both.worker"], "ours\njob\n"),
        "new-on-both.worker": "job\n",
        "same-size-and-time.worker": "job!\n",
        "then": "",
    }


def test_a_workers_link_stays_and_nothing_goes_through_it(tpuctl, pod):
    for name in ("data/precious", "lib/module", "lib/same"):
        tpuctl.write(f"code/{name}", "ours")
    tpuctl("run train --sync code", bash("mv data lib ~ && mkdir ~/disk && ln -s ~/data ~/lib ~/disk ."))
    shutil.rmtree(tpuctl.folder / "code/data")
    tpuctl.write("code/lib/module", "newer")
    tpuctl.write("code/disk/sample", "ours")
    assert "stays: data, disk, lib" in tpuctl("run train --sync code -- true").err
    assert (
        pod.files("data/precious") == pod.files("lib/module") == ["ours"] * 2 and pod.files("disk/sample") == [None] * 2
    )
    assert [path.is_symlink() for path in copy_on(pod.workers[0]).iterdir()] == [True] * 3


def test_a_change_during_the_copy_is_not_lost(tpuctl, pod):
    tpuctl.write("code/notes", "one\n")
    tpuctl("run train --sync code -- true")
    tpuctl.write("code/notes", "two\n")
    write_script(pod.workers[0].folder / "bin/tar", 'rm "$0"; echo theirs >> notes; exec /usr/bin/tar "$@"')
    tpuctl("run train --sync code -- true")
    assert sorted(path.read_text() for path in copy_on(pod.workers[0]).iterdir()) == ["one\ntheirs\n", "two\n"]


def test_a_file_that_is_edited_here_meanwhile_arrives_whole(tpuctl, pod):
    tpuctl.write("code/a", "one")
    tpuctl("run train --sync code -- true")
    for name in ("a", "swap"):
        tpuctl.write(f"code/{name}", "two")
    edit = f"cd {tpuctl.folder}/code; rm -f swap; echo three and more > a"
    for worker in pod.workers:  # between the listing and the reading
        write_script(
            worker.folder / "bin/uniq", f'/usr/bin/uniq "$@"; [ ! -e {tpuctl.folder}/code/swap ] || {{ {edit}; }}'
        )
    tpuctl("run train --sync code -- true")
    assert (
        pod.files("tpuctl-work/code/a") == ["three and more\n"] * 2 and pod.files("tpuctl-work/code/swap") == [None] * 2
    )


def test_two_folders_of_one_name_have_a_copy_each(tpuctl, pod):
    def folders(source, options=""):
        tpuctl.write(f"{source}/train.py", source)
        return by_rank(
            tpuctl(f"run train --sync {source} {options}", bash("touch ran-$(cut -c1 train.py); ls; pwd")).out
        )

    first = folders("a/src", "--workers 0")
    second = folders("b/src")
    assert first[0] == ["ran-a", "train.py", f"{pod.workers[0].home}/tpuctl-work/src"]
    assert second[0][:2] == ["ran-b", "train.py"] and len({os.path.basename(each[2]) for each in second.values()}) == 1
    assert folders("a/src")[0] == first[0] and folders("b/src") == second


def test_no_file_changes_under_a_running_job(tpuctl, pod):
    for name in ("a/code/train.py", "a/code/consumed", "b/code/train.py"):
        tpuctl.write(name, "one")
    line = bash("rm -f consumed; cd /; exec sleep 300")
    job = tpuctl("run train --sync a/code --workers 1 --detach", line).out.strip()
    tpuctl.write("a/code/train.py", "one")
    tpuctl("run train --sync a/code -- true")
    assert pod.files("tpuctl-work/code/consumed") == ["one", None]
    tpuctl.write("a/code/train.py", "two")
    assert f"job {job} is running in ~/tpuctl-work/code" in tpuctl.fails(5, "run train --sync a/code -- touch ~/marker")
    assert pod.files("tpuctl-work/code/train.py") == ["one"] * 2
    other = tpuctl.start("run train --sync b/code --workers 1", line)  # which is not that job's command
    wait_until(lambda: pod.count("sleep 300") == 2)
    other.terminate()
    tpuctl(f"cancel train --job {job}")
    tpuctl("run train --sync a/code -- true")
    assert pod.files("tpuctl-work/code/train.py") == ["two"] * 2


def test_a_lost_connection_does_not_end_a_sync(tpuctl, pod):
    tpuctl.write("code/a", "a")
    write_script(pod.workers[1].folder / "bin/tar", f'rm "$0"; {KILL_THE_SHELL}')
    assert "lost the connection to rank 1 while copying" in tpuctl("run train --sync code -- true").err
    assert [contents(copy_on(worker)) for worker in pod.workers] == [contents(tpuctl.folder / "code")] * 2


def test_workers_that_share_the_folder(tpuctl, pod):
    wait = "touch ~/moving; until [ -e {}/moving ]; do sleep 0.01; done"  # so both find that the folder is missing
    for worker, other in zip(pod.workers, reversed(pod.workers), strict=True):
        write_script(worker.folder / "bin/mv", f'{wait.format(other.home)}; exec /usr/bin/mv "$@"')
    for text in ("one", "two!"):
        tpuctl.write("code/deep/a", text)
        tpuctl(f"run train --sync code --workdir {pod.folder}/shared -- true")
        assert contents(pod.folder / "shared") == contents(tpuctl.folder / "code")


def test_the_credentials_in_use_are_left_out_and_taken_back(tpuctl, pod):
    tpuctl.write("code/gha-creds.json", {"type": "external_account", "credential_source": {"file": "code/jwt"}})
    for name in ("train.py", "jwt", "gcloud/credentials.db"):
        tpuctl.write(f"code/{name}", f"the text of {name}")
    tpuctl("run train --sync code -- true")
    shutil.copy(pod.key, tpuctl.folder / "code/deploy-key")
    env = {"GOOGLE_APPLICATION_CREDENTIALS": "code/gha-creds.json", "CLOUDSDK_CONFIG": "code/gcloud"}
    said = tpuctl("run train --sync code -- true", env=env).err
    assert "gha-creds.json is not copied, since it holds credentials (GOOGLE_APPLICATION_CREDENTIALS)" in said
    assert list(contents(copy_on(pod.workers[0]))) == ["train.py"]


def test_the_home_can_be_the_working_folder(tpuctl, pod):
    tpuctl.write("code/a", "a")
    tpuctl("run train --sync code --workdir ~ -- cp a theirs")
    (tpuctl.folder / "code/a").unlink()
    tpuctl("run train --sync code --workdir . -- true")
    assert (pod.files("a"), pod.files("theirs")) == ([None] * 2, ["a"] * 2)


def test_a_failed_copy_starts_nothing_and_none_of_it_is_taken_for_commands(tpuctl, pod):
    tpuctl.write("code/x", b"\ntouch marker\n".join(os.urandom(1000) for _ in range(3000)))
    pod.give_small_disk(1, "256k")
    assert "copying failed on rank 1 " in tpuctl.fails(9, "run train --sync code -- touch marker")
    assert not list(pod.folder.rglob("marker")) and tpuctl("run train --workers 1 -- ls -A tpuctl-work/code").out == ""
