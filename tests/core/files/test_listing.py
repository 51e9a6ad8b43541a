"""git is the judge of what is ignored."""

import os
import random
import shutil

import pytest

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
        tpuctl.program("git", "-C", folder, "ls-files", "-z", "--others", "--exclude-standard").out.split("\0")[:-1]
    )


@needs_git
def test_random_rules_in_nested_files(tpuctl):
    repository, chance = tpuctl.folder / "repository", random.Random(14)
    for name in (folder + file for folder in FOLDERS for file in FILES):
        tpuctl.write(f"repository/{name}", "")
    tpuctl.program("git", "init", repository)
    places = [
        "home/.config/git/ignore",
        *(f"repository/{each}" for each in (".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore")),
    ]
    for _ in range(150):
        rules = {
            place: [
                chance.choice(["", "", "!"]) + chance.choice(PATTERNS) for _ in range(chance.choice([0, 0, 1, 2, 4]))
            ]
            for place in places
        }
        for place, lines in rules.items():
            tpuctl.write(place, chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(lines))
        assert ours(repository) == gits(tpuctl, repository), rules


def test_a_folder_inside_a_repository_has_its_rules_unless_it_is_ignored_itself(tpuctl):
    for name in (".git/HEAD", "src/a.py", "src/a.log", "build/a.py"):
        tpuctl.write(f"repository/{name}", "")
    tpuctl.write("repository/.gitignore", "*.log\nbuild/\n")
    assert ours(tpuctl.folder / "repository/src") == ours(tpuctl.folder / "repository/build") == {"a.py"}


def test_too_many_files(tpuctl, monkeypatch):
    monkeypatch.setattr(listing, "MAX_SYNCED_FILES", 2)
    for name in "abc":
        tpuctl.write(f"code/{name}", "")
    with pytest.raises(InputError, match="past the limit of 2 files"):
        ours(os.path.join(tpuctl.folder, "code"))
