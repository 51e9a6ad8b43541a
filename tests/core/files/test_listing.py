"""git is the judge of what is ignored."""

import os
import random
import shutil

import pytest

from tests.support.command import need
from tpuctl.core import InputError, Settings
from tpuctl.core.files import listing

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
FOLDERS = ["", "a/", "b/", "a/b/", "a/b/a/", "b/c.log/", "a/d e/"]
FILES = ["x.log", "y.py", "c", "#z"]
PATTERNS = [
    *["*.log", "a", "b/", "/a", "/c", "a/b", "a/*", "a/**", "**/b", "a/**/c", "*", "*/", "?", "[xy].*", "/*", "b/*.py"],
    *[
        "\\#z",
        "#z",
        "c ",
        "d e",
        "c/",
        "**/a/",
        "y.py",
        "/b/",
        "a/*/",
        "**",
        "/",
        "!",
        "[",
        "[!x].*",
        "a\\",
        "a/**/",
        "{a,b}",
        "./c",
        "a//b",
    ],
]


def ours(folder):
    return {path for path, entry in listing.read_tree(str(folder), Settings()).items() if entry.kind != "d"}


def gits(tpuctl, folder):
    return set(
        tpuctl.program(
            "git",
            "-C",
            folder,
            "--git-dir=../judge",
            "--work-tree=.",
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
        ).out.split("\0")[:-1]
    )


@needs_git
def test_outside_a_repository_random_rules_mean_what_they_do_to_git(tpuctl):
    repository, chance = tpuctl.folder / "repository", random.Random(14)
    for name in (folder + file for folder in FOLDERS for file in FILES):
        tpuctl.write(f"repository/{name}", "")
    tpuctl.program("git", "init", "--bare", "judge")
    places = [
        "home/.config/git/ignore",
        *(f"repository/{each}" for each in (".gitignore", "a/.gitignore", "a/b/.gitignore")),
    ]
    for _ in range(100):
        rules = {
            place: [
                chance.choice(["", "", "!"]) + chance.choice(PATTERNS) for _ in range(chance.choice([0, 0, 1, 2, 4]))
            ]
            for place in places
        }
        for place, lines in rules.items():
            tpuctl.write(place, chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(lines))
        assert ours(repository) == gits(tpuctl, repository), rules


@pytest.fixture
def git(tpuctl):
    need("git")
    settings = '[user]\nname = a\nemail = a@example.com\n[protocol "file"]\nallow = always\n'
    tpuctl.write("home/.gitconfig", f"{settings}[core]\nexcludesFile = ~/ignored\n")
    tpuctl.write("home/ignored", ".env\n")

    def run(line):
        result = tpuctl.program("bash", "-ec", line)
        assert result.code == 0, result.err

    return run


def test_git_decides_in_a_repository_its_submodules_and_its_worktrees(tpuctl, git):
    git("""
        git init -q library; cd library; echo '*.bin' > .gitignore; touch a.py; git add .; git commit -qm a; cd ..
        git init -q main; cd main; echo '*.json' > .gitignore; mkdir src; touch tokenizer.json removed src/b.py
        git add -f .; git submodule -q add ../library vendor/library; git commit -qm a
        git worktree add -q ../tree; echo private >> .git/info/exclude
        git init -q nested; touch nested/c.py nested/.env vendor/library/{new.json,big.bin,.env}
        for each in . ../tree; do touch $each/{.env,private,key.json,'new
line'}; rm $each/removed; done
        mkdir -p empty/deeper only-ignored; touch only-ignored/a.json
    """)
    common = {".gitignore", ".gitmodules", "tokenizer.json", "src/b.py", "new\nline"}
    library = {f"vendor/library/{name}" for name in (".gitignore", "a.py", "new.json")}
    assert ours(tpuctl.folder / "main") == common | library | {"nested/c.py"}
    assert ours(tpuctl.folder / "tree") == common and ours(tpuctl.folder / "main/src") == {"b.py"}
    assert {"empty/deeper", "only-ignored"} < set(listing.read_tree(str(tpuctl.folder / "main"), Settings()))
    os.environ["GIT_DIR"] = str(tpuctl.folder / "library/.git")  # as in a hook
    assert ours(tpuctl.folder / "tree") == common


def test_a_tracked_path_is_not_read_through_a_link(tpuctl, git):
    git("git init -q main; cd main; mkdir data; touch data/a; git add .; mv data ..; ln -s ../data .")
    assert ours(tpuctl.folder / "main") == {"data"}


def test_a_folder_that_is_ignored_or_has_lost_its_repository_has_the_plain_rules(tpuctl, git):
    git("""
        git init -q main; echo build/ > main/.gitignore; mkdir -p main/build copy plain; echo 'gitdir: gone' > copy/.git
        for each in main/build copy; do echo '*.log' > $each/.gitignore; touch $each/{a.py,a.log,.env}; done
        cd plain; echo '*.log' > .gitignore; git init -q inner; echo mine > inner/.git/info/exclude
        touch inner/{a.py,a.log,mine}
    """)
    assert ours(tpuctl.folder / "main/build") == ours(tpuctl.folder / "copy") == {".gitignore", "a.py"}
    assert ours(tpuctl.folder / "plain") == {".gitignore", "inner/a.py"}
    git("cd main; git add -f build/a.log")
    assert ours(tpuctl.folder / "main/build") == {"a.log"}


def test_only_a_repository_needs_git(tpuctl, git):
    git("git init -q main; mkdir plain; echo a > plain/.gitignore; touch plain/{a,b}")
    os.environ["PATH"] = str(tpuctl.folder / "bin")
    assert ours(tpuctl.folder / "plain") == {".gitignore", "b"}
    with pytest.raises(InputError, match="git is not installed"):
        ours(tpuctl.folder / "main")


def test_too_many_files(tpuctl, monkeypatch):
    monkeypatch.setattr(listing, "MAX_SYNCED_FILES", 2)
    for name in "abc":
        tpuctl.write(f"code/{name}", "")
    with pytest.raises(InputError, match="past the limit of 2 files"):
        ours(os.path.join(tpuctl.folder, "code"))
