"""Unpacks the lab's Debian packages, and builds the one image that its nodes have."""

import hashlib
import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.support.command import ROOT
from tests.support.kubernetes.lab_shell import IMAGE, PAUSE, PROGRAMS, sh, write


def unpack_packages(folder):
    lines = (ROOT / "tests/peers/requirements/lab_debian.txt").read_text().splitlines()
    download = ["apt-get", "-qq", "download", *(line for line in lines if not line.startswith("#"))]
    if subprocess.run(download, cwd=folder).returncode:  # a new machine has no lists of packages
        subprocess.run(["apt-get", "-qq", "update"], check=True)
        subprocess.run(download, cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, PROGRAMS / "debian"], check=True)


def build_image(folder):
    """BusyBox, with Debian's bash and Python. It sleeps by default, so it serves as the pause image too."""
    library = sh("/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))'").strip()
    linked = re.findall(r"(/\S+) \(0x", sh(f"ldd /usr/bin/python3 /bin/bash {library}/lib-dynload/*.so"))
    sh(f"mkdir -p root/bin root/etc; mkdir -m 1777 root/tmp; cp {PROGRAMS}/debian/bin/busybox root/bin", folder)
    sh("for name in $(./busybox --list); do [ -e $name ] || ln -s busybox $name; done", folder / "root/bin")
    (folder / "root/etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
    with tarfile.open(folder / "layer.tar", "w") as layer:
        layer.add(folder / "root", ".")
        layer.add(library, filter=lambda entry: None if re.search("/(test|config-.*)$", entry.name) else entry)
        for path in {"/usr/bin/python3", "/bin/bash", *linked}:
            layer.add(os.path.realpath(path), path)
    digest = hashlib.sha256((folder / "layer.tar").read_bytes()).hexdigest()
    config = {
        "os": "linux",
        "architecture": sh("dpkg --print-architecture").strip(),
        "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": PAUSE.split()},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    write(folder / "config.json", config)
    write(folder / "manifest.json", [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}])
    sh(f"tar cf {PROGRAMS}/image.tar manifest.json config.json layer.tar", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        unpack_packages(Path(name))
        build_image(Path(name))
