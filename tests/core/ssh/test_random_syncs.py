"""Random edits here and on a worker between syncs, of which some are killed midway."""

import itertools
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.command import wait_until, write_script
from tests.support.workers import KILL_THE_SHELL
from tpuctl.core import JobRequest, TpuctlError, TpuQuery, run

PATHS = ["a", "b", "d", "d/a", "d/e", "d/e/a", "f/a", "f/b"]
# It stands in for each program that changes files, and strikes at the call that the file `countdown` says.
STRIKE = """
if read -r left victim < ~/countdown; then
    echo $((left - 1)) $victim > ~/countdown
    [ $left = 0 ] && case $victim in
        program) [ ${{0##*/}} = tar ] && head -c 5000 | /usr/bin/tar "$@"; exit 137;;
        shell) {kill};;
        client) touch ~/reached; while [ -e ~/reached ]; do sleep 0.01; done;;
    esac
fi
exec /usr/bin/${{0##*/}} "$@"
"""


class Side:
    """Each line that it writes is new, and a file is whole if it ends with a line."""

    def __init__(self, folder, name, chance):
        self.folder, self._name, self._chance, self._numbers = folder, name, chance, itertools.count()

    def edit(self):
        path, action = self.folder / self._chance.choice(PATHS), self._chance.choice("wwwaarlt")
        if any(each.is_symlink() for each in path.parents):
            return
        if action in "rl" or (action == "w" and not path.is_file()) or path.is_symlink():
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        with suppress(OSError):  # a file may stand where its folder should
            path.parent.mkdir(parents=True, exist_ok=True)
            if action == "l":
                path.symlink_to(f"{self._name}-link-{next(self._numbers)}")
            elif action == "t":
                os.utime(path)
            elif action != "r":
                with path.open(action) as file:
                    file.write(f"{self._name}-{next(self._numbers):04}-{self._chance.randbytes(5000).hex()}\n")

    def files(self):
        """The text or the target of each."""
        paths = (each for each in self.folder.rglob("*") if ".tpuctl-incoming" not in str(each))
        return {
            str(path.relative_to(self.folder)): f"{os.readlink(path)}\n" if path.is_symlink() else path.read_text()
            for path in paths
            if path.is_symlink() or path.is_file()
        }

    def lines(self, name):
        return {line for text in self.files().values() for line in text.splitlines() if line.startswith(name)}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNC_SEEDS", "2"))))
def test_nothing_that_a_worker_wrote_is_lost_and_every_file_is_whole(tpuctl, make_pod, seed):
    pod, chance = make_pod({"train": 1}), random.Random(seed)
    (worker,) = pod.workers
    here = Side(tpuctl.write("code/first", "here\n").parent, "here", chance)
    there, countdown = Side(worker.home / "tpuctl-work/code", "there", chance), worker.home / "countdown"
    for program in ("tar", "sort", "rm", "mv"):
        write_script(worker.folder / "bin" / program, STRIKE.format(kill=KILL_THE_SHELL))
    last_synced, is_disturbed = {}, False  # after a kill, a worker may take a file of ours for its own
    for victim in (*[None] * 7, *chance.sample([None, "program", "shell"] * 3 + ["client"], 10), None):
        for side in chance.choices([here, there], k=chance.randint(2, 7)):
            side.edit()
        here.folder.joinpath("first").write_text(f"here-{chance.random()}\n")  # so there is always something to send
        written = there.lines("there")
        countdown.write_text(f"{chance.randint(1, 3 if victim == 'client' else 6)} {victim}\n" if victim else "")
        if victim == "client":
            client = tpuctl.start("run train --sync code -- true")
            wait_until((worker.home / "reached").exists)
            client.kill()
            client.wait()
            (worker.home / "reached").unlink()
            wait_until(lambda: not pod.processes_of(0))
        else:
            with suppress(*[TpuctlError] * (victim == "program")):
                run(JobRequest(command=["true"], sync=here.folder), TpuQuery(names="train"), tpuctl.settings())
        assert there.lines("there") == written
        ours, theirs = here.files(), there.files()
        assert all(text.endswith("\n") for text in theirs.values())
        if not victim:
            for path, text in ours.items():
                is_kept = path not in theirs or theirs[path] != text
                assert not is_kept or is_the_workers_own(path, there, theirs), path
                is_new_file = last_synced.get(path) != text and "link" not in text and not is_disturbed
                assert not (is_kept and is_new_file and path in theirs), path
            assert not [path for path in theirs if path not in ours and is_stale(path, theirs) and not is_disturbed]
            last_synced = ours
        is_disturbed |= bool(victim)


def is_the_workers_own(path, there, theirs):
    """It, or what stands in the place of a folder above it."""
    above = [path, *map(str, list(Path(path).parents)[:-1])]
    return any("there" in theirs.get(each, "") for each in above) or (there.folder / path).is_dir()


def is_stale(path, theirs):
    return ".worker-" not in path and "there" not in theirs[path]
