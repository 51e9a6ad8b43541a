"""The peers that `make lab` installs: xpk, whose manifests ours can be compared with, and JAX for pods."""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.command import CLOSED
from tests.support.kubernetes.cluster import host_folder
from tests.support.peers import OFFLINE, python_of


def xpk_manifest(tpuctl, kind, slices=1, *flags, name="train", image="trainer", command="true"):
    """The JobSet of xpk's dry run, which is given no network."""
    path = tpuctl.folder / "xpk.yaml"
    offline = ["unshare", "--net", *(["--map-current-user"] if os.getuid() else [])]
    words = ["workload", "create", "--dry-run", "--project=demo", "--zone=us-east5-b", "--cluster=tpus"]
    words += [f"--workload={name}", f"--tpu-type={kind}", f"--num-slices={slices}", f"--docker-image={image}"]
    words += [f"--command={command}", f"--output-manifest-file={path}", *flags]
    result = tpuctl.program(*offline, python_of("xpk").with_name("xpk"), *words)
    assert result.code == 0, result.out + result.err
    return yaml.safe_load(path.read_text())


class PodPython(NamedTuple):
    python: str
    volumes: list
    mounts: list
    env: list


def jax_for_pods():
    """What a pod needs to run real JAX on CPUs: this machine's own files, read only and at the same paths."""
    folder = python_of("jax").parents[1].resolve()
    python = folder / "bin/python"
    base = subprocess.check_output([python, "-c", "import sys; print(sys.base_prefix)"], text=True).strip()
    libraries = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    paths = {"jax": folder, "jax-python": base, "jax-libraries": libraries}
    volumes, mounts = zip(*(host_folder(name, path, read_only=True) for name, path in paths.items()), strict=True)
    variables = OFFLINE | {"GCE_METADATA_HOST": CLOSED, "GCE_METADATA_IP": CLOSED}
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return PodPython(str(python), list(volumes), list(mounts), env)
