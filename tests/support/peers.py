"""The environments that `make peers` installs real clients in. All of them are pointed at loopback."""

import json
import shutil
from functools import cache
from importlib import metadata

import pytest

from tests.support.command import ROOT
from tpuctl.core import find_slices

OFFLINE = {"TPU_SKIP_MDS_QUERY": "1", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}
OFFLINE["OPENBLAS_NUM_THREADS"] = "1"  # or numpy's idle threads spin while JAX is imported
OURS = {"PYTHONPATH": str(ROOT)}  # lets a peer import tpuctl, and the tests' support
# libtpu wants these even to describe a slice.
LIBTPU = {"TPU_ACCELERATOR_TYPE": "v4-8", "TPU_WORKER_HOSTNAMES": "localhost", "TPU_WORKER_ID": "0"}
GCLOUD = shutil.which("gcloud")  # found before a test's own PATH hides it
OFFLINE_GCLOUD = {
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
}


def gcloud_at(cloud):
    """The variables that send real gcloud to the fake, with no credentials."""
    return OFFLINE_GCLOUD | {
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{cloud.url}/",
        "CLOUDSDK_AUTH_ACCESS_TOKEN": None,
        "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
        "no_proxy": "127.0.0.1",
    }


def python_of(peer):
    return ROOT / ".peers" / peer / "bin/python"


@cache
def installed_version(peer, package):
    """None if the peer's environment does not have the package."""
    folders = [str(folder) for folder in (ROOT / ".peers" / peer).glob("lib/*/site-packages")]
    return next((found.version for found in metadata.distributions(name=package, path=folders)), None)


def has_libtpu():
    return installed_version("jax", "libtpu") is not None


needs_libtpu = pytest.mark.skipif(
    not has_libtpu(), reason="libtpu could not be installed here, so nothing is checked against the TPU compiler"
)
needs_recorded_jax = pytest.mark.skipif(
    installed_version("jax", "jax") != "0.12.1", reason="the meshes are JAX 0.12.1's, which needs Python 3.12"
)


def ask(tpuctl, peer, arguments, given, env=None):
    """Run the peer's Python with `given` as JSON on its standard input. Its last line of output is JSON."""
    result = tpuctl.program(
        python_of(peer), *arguments, stdin=json.dumps(given), env=OFFLINE | (env or {}), timeout=3600
    )
    assert result.code == 0, result.err[-3000:]
    return json.loads(result.lines[-1])


def for_libtpu(kind, topology=None):
    """The name and options with which libtpu describes a slice."""
    (tpu_slice,) = find_slices(kind, topology)
    options = {"wrap": tpu_slice.topology.wrap}
    if tpu_slice.generation.name in ("v4", "v5p"):
        options["chip_config_name"] = "megacore"
    if len(tpu_slice.hosts) == 1:
        options["chips_per_host_bounds"] = tpu_slice.topology.shape
    return {"name": f"{tpu_slice.generation.name}:{tpu_slice.topology}", "options": options}
