"""Where the lab's programs are, and how they are called."""

import json
import subprocess

from tests.support.command import CLOSED, ROOT

PROGRAMS = ROOT / ".peers/lab"
IMAGE = "lab.invalid/python:1"
PAUSE = "sleep 2147483647"  # what holds a pod's namespaces
_ENV = {
    "PATH": f"{PROGRAMS}/bin:{PROGRAMS}/debian/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "GCE_METADATA_HOST": CLOSED,
    "GCE_METADATA_IP": CLOSED,
    "KUBECONFIG": "kubeconfig",
}


def sh(script, cwd=None):
    return subprocess.check_output(["sh", "-ec", script], cwd=cwd, env=_ENV, stdin=subprocess.DEVNULL, text=True)


def write(path, value):
    path.write_text(json.dumps(value))
